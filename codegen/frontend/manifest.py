"""The schema of a manifest. A bundle's op.json holds the same thing."""

import itertools
import operator
from typing import Annotated, Any, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from codegen.frontend.attributes import Argument, Attribute
from codegen.frontend.example import Example
from codegen.frontend.fields import Identifier, Table, define_field
from codegen.frontend.flatten import MAX_STEPS
from codegen.frontend.ports import Input, Output, Row
from codegen.ir.dtypes import DEFAULT_DTYPES
from codegen.validation import DTypeName, Entries, Items, NonNegative, create_pattern_check

MANIFEST_FORMAT = 1
# So that the uniform block fits the 512 bytes that the JavaScript runtime gives it.
MAX_ATTRIBUTES = 32

OpId = Annotated[
    str,
    Field(max_length=96),
    AfterValidator(
        create_pattern_check(
            r"[a-z][a-z0-9]*(\.[A-Za-z][A-Za-z0-9_]*)+", "an id of the form domain.Name, as in acme.MyOp"
        )
    ),
]
Version = Annotated[int, Field(ge=1, lt=2**31)]
License = Annotated[
    str, AfterValidator(create_pattern_check(r"[A-Za-z0-9][A-Za-z0-9.+-]{0,63}", "an SPDX identifier"))
]


class Manifest(Table):
    """An operator for wgsl-codegen."""

    model_config = ConfigDict(title="Op")

    format: int = define_field("The manifest format.", default=MANIFEST_FORMAT, ge=1)
    id: OpId = define_field("domain.Name, as in acme.MyOp.")
    summary: str = define_field("Plain text for the card.", min_length=1)
    version: Version = define_field(
        "The contract's version. Raise it for a change that breaks calls.", default=1
    )
    opset: Version | None = define_field("The ONNX opset, for the card.", default=None)
    license: License | None = define_field("An SPDX identifier. Publishing needs one.", default=None)
    dtypes: Items[DTypeName] = define_field(
        "The dtypes to build. By default, all but float64.",
        default_factory=lambda: list(DEFAULT_DTYPES),
        min_length=1,
    )
    max_ulp: Entries[DTypeName, NonNegative] = define_field(
        "Error bounds by dtype, which verify enforces on top of the derived tolerance.", default_factory=dict
    )
    row: Row | None = define_field("The axes that reductions take. By default, the last.", default=None)
    inputs: Entries[Identifier, Input] = define_field("The tensors that it reads, by name.", min_length=1)
    attributes: Entries[Identifier, Attribute] = define_field(
        "Its settings, by name.", default_factory=dict, max_length=MAX_ATTRIBUTES
    )
    args: Entries[Identifier, Argument] = define_field(
        "Optional numbers that a call may pass as hints. No formula reads them.",
        default_factory=dict,
        max_length=MAX_ATTRIBUTES,
        exclude_if=operator.not_,
    )
    let: Entries[Identifier, str] = define_field(
        "Named steps. Each may use those before it.", default_factory=dict, max_length=MAX_STEPS
    )
    outputs: Entries[Identifier, Output] = define_field("The tensors that it writes, by name.", min_length=1)
    # A bundle keeps these in test.json.
    examples: Items[Example] = define_field("Pinned inputs and results.", default_factory=list, exclude=True)

    @model_validator(mode="wrap")
    @classmethod
    def _reject_newer_format(cls, data: Any, validate: Any) -> Any:
        # First of all, since a newer format's keys would read as typos.
        number = data.get("format") if isinstance(data, dict) else None
        if isinstance(number, int) and number > MANIFEST_FORMAT:
            raise ValueError(f"format {number} is newer than this release reads; upgrade wgsl-codegen")
        return validate(data)

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        # Formulas never name an output, so an output collides only with an input.
        for tables in (("inputs", "attributes", "let"), ("inputs", "outputs", "args")):
            for first, second in itertools.combinations(tables, 2):
                for name in sorted(getattr(self, first).keys() & getattr(self, second).keys()):
                    raise ValueError(f"{second}.{name}: this name is already used in [{first}]")
        if len(set(self.dtypes)) < len(self.dtypes):
            raise ValueError("dtypes: a dtype is listed twice")
        for dtype in self.max_ulp.keys() - self.dtypes:
            raise ValueError(f"max_ulp: {dtype} is not among the op's dtypes")
        if all(port.optional for port in self.outputs.values()):
            raise ValueError("outputs: at least one must not be optional")
        return self
