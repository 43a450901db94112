"""`verify --browser --no-open`, with its URL opened as a user would open it."""

import json
from contextlib import contextmanager

from playwright.sync_api import expect

from tests.cli.mutant_modules import NEVER_SETTLES, build_mutant_bundles, edit_definition, wrap_kernel
from tests.cli.subprocesses import start_cli

TIMEOUT_MS = 120_000


@contextmanager
def start_verify(dist):
    with start_cli("verify", "--dist", dist, "--browser", "--no-open", "--json") as process:
        assert "Open this URL" in process.stderr.readline()
        yield process, process.stderr.readline().strip()


def expect_text(tab, selector, text):
    expect(tab.locator(selector)).to_contain_text(text, timeout=TIMEOUT_MS)


def test_a_missing_webgpu_is_explained_and_another_browser_then_passes(browser, tmp_path):
    build_mutant_bundles(tmp_path, ["Double"])
    with start_verify(tmp_path) as (process, url):
        with browser.new_page() as tab:
            tab.add_init_script("delete Navigator.prototype.gpu")
            tab.goto(url)
            expect_text(tab, "#status", "WebGPU is missing or disabled. Use a current")
        assert "Still waiting for a browser with WebGPU" in process.stderr.readline()
        with browser.new_page() as tab:
            tab.goto(url)
            expect_text(tab, "#status", "Every JavaScript module passed")
            expect_text(tab, "#modules", "test.Double: passed")
            environment = tab.inner_text("#environment")
        report = json.loads(process.communicate(timeout=120)[0])
    assert (process.returncode, report["passed"]) == (0, True)
    assert environment == f"{report['browser']['name']}, on {report['browser']['adapter']}"


def test_a_shader_that_needs_a_missing_feature_is_shown_as_not_run(browser, tmp_path):
    variant = '{ ...op.variants[0], features: ["unknown-feature"], passes: [{ shader: "extra.wgsl" }] }'
    edit_definition(build_mutant_bundles(tmp_path, ["Double"])["Double"], f"op.variants.unshift({variant})")
    with start_verify(tmp_path) as (process, url), browser.new_page() as tab:
        tab.goto(url)
        expect_text(tab, "#modules", "test.Double: passed")
        assert tab.locator("#unsupported li").all_inner_texts() == [
            "test.Double: extra.wgsl: not run, since the device lacks a feature that it needs"
        ]
        process.communicate(timeout=120)


def test_a_second_tab_is_rejected_and_closing_the_first_ends_the_command(browser, tmp_path):
    wrap_kernel(build_mutant_bundles(tmp_path, ["Pending"])["Pending"], NEVER_SETTLES)
    with start_verify(tmp_path) as (process, url), browser.new_context() as context:
        first, second = context.new_page(), context.new_page()
        first.goto(url)
        expect_text(first, "#modules", "test.Pending: running")
        second.goto(url)
        expect_text(second, "#status", "Another tab has already used this URL")
        first.close(run_before_unload=True)
        _, errors = process.communicate(timeout=120)
    assert process.returncode == 2
    assert errors.endswith(
        "did not finish test.Pending: the page was closed or reloaded before it finished\n"
    )
