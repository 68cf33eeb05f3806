"""The package's exceptions and warnings."""

import json
import sys
import warnings
from types import FrameType

from wavetap._findings import Finding, parse_finding
from wavetap._results import Result


class Error(RuntimeError):
    """The base of wavetap's exceptions. By itself, it means that an input is damaged or has no such kernel."""

    __module__ = "wavetap"


class ArgumentError(Error, TypeError, ValueError):
    """A kernel's arguments, its grid or an option are wrong. Nothing has run."""

    __module__ = "wavetap"


class UnsupportedError(Error):
    """The input is valid, but wavetap cannot handle it."""

    __module__ = "wavetap"


class FindingError(Error):
    """A kernel has a bug, or could not finish. Its arrays hold what it had stored by then."""

    __module__ = "wavetap"

    def __init__(self, findings: list[Finding], result: Result | None = None) -> None:
        super().__init__(findings, result)
        self.findings = findings
        """The errors, in the order in which they happened, and then the warnings."""
        self.result = result
        """What was counted until then. None if the constructor of a device variable has failed."""
        self.context: str | None = None
        """For a Triton kernel, its grid and the values that it was compiled for."""

    def __str__(self) -> str:
        return "\n".join(map(str, [*self.findings, *filter(None, [self.context])])).removeprefix("wavetap: error: ")

    @classmethod
    def _of_constructor(cls, finding: str) -> "FindingError":
        return cls([parse_finding(json.loads(finding))])


class FindingWarning(RuntimeWarning):
    """A kernel has done something that it may have meant, but probably has not."""

    __module__ = "wavetap"


class Note(UserWarning):
    """A remark that the command would print as a note, such as that some code has no line table."""

    __module__ = "wavetap"


def package_of(frame: FrameType) -> str:
    """The top-level package whose code runs in `frame`."""
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def warn(warning: Warning) -> None:
    """Shows a warning for the innermost line of the user's own code."""
    level, frame = 1, sys._getframe()
    while frame.f_back and package_of(frame) in ("wavetap", "triton"):
        level, frame = level + 1, frame.f_back
    warnings.warn(warning, stacklevel=level)
