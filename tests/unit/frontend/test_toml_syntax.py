import pytest

from codegen import ManifestError
from codegen.frontend.catalogue import read_manifest
from tests.helpers import SCALE_MANIFEST

LONG_KEY = ".".join("a" * 17)


def read_text(tmp_path, text):
    (tmp_path / "op.toml").write_text(text, encoding="utf-8")
    return read_manifest(tmp_path / "op.toml")


@pytest.mark.parametrize("line", ["%s = 1", "[%s]", "[[%s]]", "t = { %s = 1 }", 't = ["""#"""", { %s = 1 }]'])
@pytest.mark.parametrize(
    "key",
    [LONG_KEY, ".".join("a" * 40_000), " .\t".join(['"\\"#"', "'\\'", '""', "1-_"] * 5)],
    ids=["17 parts", "80 kB", "quoted"],
)
def test_an_overlong_key_is_rejected_with_its_line_and_the_limit(tmp_path, line, key):
    with pytest.raises(ManifestError, match="line 2: a dotted key may have at most 16 parts"):
        read_text(tmp_path, f'# It\'s """ a comment\n{line % key}\n')


def test_a_key_at_the_limit_reaches_the_parser(tmp_path):
    with pytest.raises(ManifestError, match="unknown key 'a'"):
        read_text(tmp_path, f"{LONG_KEY[2:]} = 1")


@pytest.mark.parametrize("string", ['"\\" %s"', "'%s'", '"""\n"" \\"""\n%s"""', "'''\n''\n%s'''"])
def test_dots_in_strings_and_comments_are_not_keys(tmp_path, string):
    text = SCALE_MANIFEST.replace('"Scales."', f"{string % LONG_KEY} # {LONG_KEY}")
    assert read_text(tmp_path, text).summary.endswith(LONG_KEY)


@pytest.mark.parametrize(("line", "expected"), [("a =\xa01", r"'a =\xa01'"), ("```toml", "'```toml'")])
def test_a_syntax_error_quotes_its_line(tmp_path, line, expected):
    with pytest.raises(ManifestError) as caught:
        read_text(tmp_path, f"b = 1\n{line}\n")
    assert str(caught.value).endswith(f"): {expected}")
