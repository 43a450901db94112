"""Verifies bundles before publish, and reports what was and was not checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import click

from codegen.bundle.reader import Bundle
from codegen.cli import terminal
from codegen.cli.browser import print_browser_report, verify_in_browser
from codegen.errors import escape_unprintable
from codegen.runtime.device import describe_adapter, get_baseline_device
from codegen.verify.browser.chromium import find_chromium
from codegen.verify.browser.errors import BrowserUnavailableError
from codegen.verify.browser.verifier import BrowserReport
from codegen.verify.parallel import Job, verify_all
from codegen.verify.results import Result


@dataclass
class PublishChecks:
    adapter: str
    results: list[Result]
    browser_report: BrowserReport | None = None
    # Why there is no browser report.
    skip_reason: str = ""

    @classmethod
    def verify_bundles(
        cls, bundles: Sequence[Bundle], adapter_name: str | None, browser: bool | None
    ) -> Self:
        """`browser` requires or skips the browser check. If it is None, the check runs where it can."""
        executable = None if browser is False else find_chromium()
        adapter = get_baseline_device(adapter_name).adapter
        jobs: list[Job] = [(bundle, {}) for bundle in bundles]
        checks = cls(describe_adapter(adapter), verify_all(jobs, adapter_name, track=terminal.track_progress))
        if checks.failure:
            checks.skip_reason = "the WGSL files failed first"
        elif browser is False:
            checks.skip_reason = "--no-browser was given"
        else:
            try:
                if not executable:
                    raise BrowserUnavailableError(
                        "no Chromium-family browser was found; set CHROMIUM to one, "
                        "or run `codegen verify --browser` and open its URL"
                    )
                checks.browser_report = verify_in_browser(jobs, executable, adapter)
            except BrowserUnavailableError as error:
                if browser:
                    raise
                checks.skip_reason = str(error)
        return checks

    @property
    def failure(self) -> str | None:
        if self.browser_report and not self.browser_report.passed:
            op_id, browser = self.browser_report.failed_ops[0], self.browser_report.name
            return f"the JavaScript module of {op_id} failed verify in {browser}"
        return next((f"{result.op} failed verify" for result in self.results if not result.passed), None)

    @property
    def checked(self) -> list[str]:
        checked = [f"the WGSL files, on {self.adapter}"]
        if report := self.browser_report:
            checked.append(f"the JavaScript module and its shaders, in {report.name} on {report.adapter}")
        return checked

    @property
    def not_checked(self) -> list[str]:
        skipped = [] if self.browser_report else [f"the JavaScript module ({self.skip_reason})"]
        return [*skipped, "loading with @huggingface/kernels"]

    def print_scope(self) -> None:
        for label, items in (("Verified", self.checked), ("Not verified", self.not_checked)):
            for item in items:
                click.echo(escape_unprintable(f"{label}: {item}"), err=True)

    def print_failures(self) -> None:
        if self.browser_report:
            print_browser_report(self.browser_report)
        else:
            terminal.print_results(self.adapter, self.results)

    def to_json(self) -> dict[str, Any]:
        report = self.browser_report
        results = self.results + (report.results if report else [])
        return {
            "adapter": self.adapter,
            "failures": [result.to_json() for result in results if not result.passed],
            "browser": report and report.to_json(),
            "checked": self.checked,
            "not_checked": self.not_checked,
        }
