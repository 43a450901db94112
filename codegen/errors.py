"""The errors that users see. Each message names its cause and needs no traceback."""

import difflib
from collections.abc import Iterable


class CodegenError(Exception):
    """Bad input or a bad environment."""


class ManifestError(CodegenError):
    """A manifest cannot be read or describes no valid op."""


class BundleError(CodegenError):
    """A bundle is missing, changed or malformed, or cannot be written."""


class CallError(CodegenError):
    """A kernel was given the wrong tensors, attributes or options."""


class AdapterError(CodegenError):
    """There is no such WebGPU adapter."""


class DeviceError(CodegenError):
    """The device refused a shader or a command, ran out of memory, was lost, or predates a fork."""


class HubError(CodegenError):
    """The Hub cannot be reached, refused a request, or does not hold what was expected."""


class ContractError(CodegenError):
    """Publishing a bundle would break the users of its version."""


def escape_unprintable(text: str) -> str:
    """Text from a bundle or a server, without the control characters that a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def describe_unknown(what: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is no known `what`, with the closest choice or else all of them."""
    choices = {choice.lower(): choice for choice in known}
    close = difflib.get_close_matches(str(name).lower(), choices, n=1)
    if close:
        return f"unknown {what} {name!r}; did you mean {choices[close[0]]!r}?"
    return f"unknown {what} {name!r}; known: {', '.join(choices.values()) or 'none'}"
