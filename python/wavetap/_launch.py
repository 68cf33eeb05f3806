"""Runs one kernel on the emulator."""

from collections.abc import Iterable, Sequence
from typing import Any

from wavetap import _loading
from wavetap._arguments import convert
from wavetap._arrays import Unusable
from wavetap._errors import ArgumentError, FindingError, FindingWarning, warn
from wavetap._input import Code, name_or_bytes
from wavetap._loading import Checks, Paths, settings_of, whole_number
from wavetap._native import DEFAULT_STACK
from wavetap._results import Result, parse_result


def launch(
    code: Code,
    kernel: str | None = None,
    *,
    grid: int | Sequence[int],
    block: int | Sequence[int],
    args: Sequence[Any] = (),
    target: str | None = None,
    lds: int = 0,
    stack: int = DEFAULT_STACK,
    check: Checks = False,
    suppressions: Paths = None,
    tool: str | Iterable[str] | None = None,
    threads: int | None = None,
    shuffle: int | None = None,
    timeout: float | None = None,
) -> Result:
    """Runs a kernel on the emulator, as `wavetap launch` does, and waits for it. Arrays are used in place.

    Args:
        code: A path, a URI or bytes.
        kernel: Its name, unless the code has only one.
        grid: The number of workgroups, in up to three dimensions.
        block: The number of work-items in a workgroup.
        args: Arrays, CPU tensors and other buffers; None; numbers of a fixed size, such as `np.uint32(7)`; and tuples of
            these for structs.
        target: The GPU, if there is code for several.
        lds: The bytes of dynamic LDS.
        stack: The bytes of stack for each lane, if the kernel recurses or calls through pointers.
        check: True for the checks of `wavetap check`, or the kinds to look for.
        suppressions: Files that name the findings to leave out.
        tool: "profile", "memtrace" or both. The result then has a report.
        threads: The most host threads to use. With one, a launch repeats exactly.
        shuffle: A seed for another order of workgroups and waves.
        timeout: The seconds after which the kernel is stopped.

    Raises:
        FindingError: The kernel has a bug, or did not finish.
        ArgumentError: The kernel takes other arguments.
    """
    shape = dimensions("grid", grid), dimensions("block", block), whole_number("lds", lds)
    settings = settings_of(check, suppressions, tool, threads, shuffle, stack)
    loaded, key = _loading.take(name_or_bytes(code), target, kernel, settings, timeout)
    try:
        if not isinstance(args, (list, tuple)):
            raise loaded.refuse_argument(f"args must be a list or a tuple, not {type(args).__name__}")
        arguments = []
        for number, value in enumerate(args, 1):
            try:
                arguments.append(convert(value, f"argument {number}"))
            except Unusable as problem:
                raise loaded.refuse_argument(f"argument {number} is {problem}") from None
        return conclude(loaded.launch(shape, arguments, timeout, None))
    finally:
        _loading.give_back(loaded, key)


def dimensions(option: str, sizes: int | Sequence[int]) -> list[int]:
    given = list(sizes) if isinstance(sizes, Iterable) else [sizes]
    if not 1 <= len(given) <= 3:
        raise ArgumentError(f"{option} must have one to three dimensions, not {len(given)}")
    return [whole_number(f"a dimension of the {option}", size, least=1) for size in given] + [1] * (3 - len(given))


def conclude(native_result: str) -> Result:
    """Raises the errors among a launch's findings, or else shows its warnings."""
    __tracebackhide__ = True
    result = parse_result(native_result)
    if any(finding.severity == "error" for finding in result.findings):
        raise FindingError(sorted(result.findings, key=lambda finding: finding.severity != "error"), result)
    for finding in result.findings:
        warn(FindingWarning(str(finding).removeprefix("wavetap: warning: ")))
    return result
