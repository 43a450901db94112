"""Verifies the modules of a session's bundles, and collects the report."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from codegen.progress import ProgressTracker, ignore_progress
from codegen.verify.browser.channel import Channel
from codegen.verify.browser.errors import BrowserError, ModuleError
from codegen.verify.browser.runner import BrowserRunner
from codegen.verify.browser.session import Session
from codegen.verify.parallel import Job, run_tasks
from codegen.verify.results import Result
from codegen.verify.verifier import verify_inputs_with_runner, verify_with_runner


@dataclass(frozen=True)
class ModuleFailure:
    """A module whose outputs could not be compared with the oracle."""

    op: str
    reason: str


@dataclass
class BrowserReport:
    name: str
    adapter: str
    results: list[Result] = field(default_factory=list)
    errors: list[ModuleFailure] = field(default_factory=list)

    @property
    def failed_ops(self) -> list[str]:
        wrong_ops = [result.op for result in self.results if not result.passed]
        return list(dict.fromkeys([error.op for error in self.errors] + wrong_ops))

    @property
    def passed(self) -> bool:
        return not self.failed_ops

    @property
    def summary(self) -> str:
        if self.passed:
            return f"Every JavaScript module passed in {self.name}."
        return f"The JavaScript module failed in {self.name}: {', '.join(self.failed_ops)}."

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "adapter": self.adapter,
            "passed": self.passed,
            "results": [result.to_json() for result in self.results],
            "errors": [asdict(error) for error in self.errors],
        }


def verify_modules(
    session: Session,
    jobs: Sequence[Job],
    inputs: Path | None = None,
    thorough: bool = False,
    track: ProgressTracker = ignore_progress,
) -> BrowserReport:
    """`jobs` has the session's bundles, in the same order."""
    tasks = [
        partial(_verify_module, session.url, *numbered, inputs, thorough) for numbered in enumerate(jobs)
    ]
    report = BrowserReport(session.page.browser, session.page.adapter)
    for outcome in run_tasks(tasks, thorough, track):
        if isinstance(outcome, ModuleFailure):
            report.errors.append(outcome)
        else:
            report.results += outcome
    # The report is complete even if the tab is closed now.
    with closing(Channel(session.url, len(jobs))) as channel, suppress(BrowserError):
        channel.exchange({"type": "finish", "passed": report.passed, "summary": report.summary})
    return report


def _verify_module(
    url: str, index: int, job: Job, inputs: Path | None, thorough: bool, track: ProgressTracker
) -> list[Result] | ModuleFailure:
    bundle, attrs = job
    outcome: list[Result] | ModuleFailure
    try:
        with closing(Channel(url, index)) as channel:
            try:
                runner = BrowserRunner(bundle, channel, attrs, is_full_suite=inputs is None)
                if inputs:
                    outcome = [verify_inputs_with_runner(bundle, runner, inputs, attrs)]
                else:
                    outcome = verify_with_runner(bundle, runner, attrs, thorough, track)
                passed = all(result.passed for result in outcome)
            except ModuleError as error:
                outcome, passed = ModuleFailure(bundle.op.id, str(error)), False
            channel.exchange({"type": "close", "passed": passed})
    except BrowserError as error:
        raise BrowserError(f"the browser did not finish {bundle.op.id}: {error}") from None
    return outcome
