"""Distinguishes a browser that failed from a module that failed."""

from codegen.errors import CodegenError


class BrowserError(CodegenError):
    """The browser crashed, timed out or was closed."""


class BrowserUnavailableError(BrowserError):
    """The browser did not start or has no WebGPU, so no module was run."""


class ModuleError(CodegenError):
    """A bundle's module did not load, threw, or deviated from plan.json."""
