"""The results and failures that verify reports."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from codegen.ir.attribute import AttributeValue

_MAX_FAILURES = 3


@dataclass(frozen=True)
class Failure:
    reason: str
    case: str
    variant: str
    shaders: list[str]
    # Such as y[3, 0], or empty if the failure is not in one element.
    element: str = ""
    inputs: Mapping[str, str] = field(default_factory=dict)
    expected: str = ""
    actual: str = ""


@dataclass
class Result:
    """One op in one dtype, at one setting of its attributes."""

    op: str
    dtype: str
    attrs: Mapping[str, AttributeValue]
    # The manifest's max_ulp, where it applies.
    max_ulp: float | None
    worst_ulp: float = 0.0
    # The largest error as a share of what the oracle allows. Over 1 fails.
    tolerance_share: float = 0.0
    elements: int = 0
    # Of the elements whose error was measured, how many there were and how many were not correctly rounded.
    measured: int = 0
    misrounded: int = 0
    shaders: set[str] = field(default_factory=set)
    # The first of each variant, up to a few.
    failures: list[Failure] = field(default_factory=list)
    # The required features of each variant that this host could not run.
    variants_not_run: dict[str, list[str]] = field(default_factory=dict)
    # Fingerprints of the inputs and results that have passed.
    accepted_fingerprints: set[bytes] = field(default_factory=set, repr=False)

    @property
    def passed(self) -> bool:
        return not self.failures

    def add_failure(self, failure: Failure) -> None:
        if len(self.failures) < _MAX_FAILURES and all(
            (f.variant or f.reason) != (failure.variant or failure.reason) for f in self.failures
        ):
            self.failures.append(failure)

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        del fields["accepted_fingerprints"]
        if not self.variants_not_run:
            del fields["variants_not_run"]
        return fields | {"shaders": sorted(self.shaders), "passed": self.passed}
