"""The interface of a host that runs cases, and the sentinels that every host writes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from codegen.ir.dtypes import Tensor
from codegen.runtime.plan import Launch
from codegen.verify.case import Case

# An unlikely result in every dtype. A NaN would pass wherever NaN is expected.
SENTINEL_BYTE = 0xE9
GUARD_BYTES = 256
# With so low a limit, small tensors fold into y as those of more than 65,535 workgroups do.
FOLDED_LIMITS = {"maxComputeWorkgroupsPerDimension": 3}


@dataclass(frozen=True)
class Run:
    launch: Launch
    # Flat.
    outputs: dict[str, Tensor]
    # The outputs past whose last word something was written.
    overrun_outputs: list[str]


RunHandler = Callable[[Case, list[Run]], None]


class CaseRunner(Protocol):
    """Runs one bundle's cases on some host."""

    @property
    def workgroup_sizes(self) -> Sequence[int]:
        """The sizes whose shaders this host runs."""

    @property
    def features(self) -> frozenset[str]:
        """The device features with which this host chooses variants."""

    def run_cases(self, cases: Iterable[Case], handle_runs: RunHandler) -> None:
        """Calls `handle_runs` once for each case, in order."""


def is_sentinel(element: Tensor) -> bool:
    return set(element.tobytes()) == {SENTINEL_BYTE}
