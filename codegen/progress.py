"""How long work reports its progress without knowing about terminals."""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

Item = TypeVar("Item")


class ProgressTracker(Protocol):
    def __call__(self, items: Sequence[Item], label: str) -> Iterable[Item]: ...


def ignore_progress(items: Sequence[Item], label: str) -> Iterable[Item]:
    return items
