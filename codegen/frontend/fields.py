"""What every table of a manifest has in common."""

import keyword
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from codegen.errors import describe_unknown
from codegen.validation import StrictModel, create_pattern_check


class Table(StrictModel):
    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", ser_json_inf_nan="strings")


def define_field(description: str, **options: Any) -> Any:
    """A key, with the description that editors show for it."""
    return Field(description=description, **options)


def create_choice_check(kind: str, *choices: str) -> BeforeValidator:
    def check_choice(value: object) -> object:
        if value not in choices:
            raise ValueError(describe_unknown(kind, value, choices))
        return value

    return BeforeValidator(check_choice)


def _reject_keyword(name: str) -> str:
    if keyword.iskeyword(name):
        raise ValueError(f"{name!r} is a Python keyword, so a formula could not name it")
    return name


_check_identifier = create_pattern_check(
    r"[A-Za-z][A-Za-z0-9_]{0,63}", "a name: an ASCII letter, then up to 63 letters, digits or _"
)
Identifier = Annotated[str, AfterValidator(_check_identifier), AfterValidator(_reject_keyword)]
