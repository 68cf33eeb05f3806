"""Runs Triton's kernels on the emulator, compiled for an AMD GPU, with tensors on the CPU.

Triton is only imported by `activate`.
"""

from collections.abc import Iterable
from contextlib import ExitStack

from wavetap._errors import Error, UnsupportedError
from wavetap._loading import Checks, Paths, settings_of
from wavetap._native import Gpu, check_options
from wavetap._results import Result
from wavetap.triton._session import Session

__all__ = ["activate", "deactivate", "last_result"]

_installed = ExitStack()
_session: Session | None = None


def activate(
    gpu: str,
    *,
    check: Checks = False,
    suppressions: Paths = None,
    tool: str | Iterable[str] | None = None,
    threads: int | None = None,
    shuffle: int | None = None,
    timeout: float | None = None,
    cuda_is_cpu: bool = False,
) -> None:
    """Makes `kernel[grid](...)` compile for `gpu`, such as "gfx942", and run on the emulator.

    It can be called again, for another GPU or other options. The options are those of `wavetap.launch`, and apply to
    each launch. With `cuda_is_cpu`, PyTorch takes the device "cuda" for the CPU, so that code which names it runs
    unchanged.

    Raises:
        UnsupportedError: The emulator cannot be that GPU, or this version of Triton has another interface.
    """
    global _session
    session = Session(Gpu(gpu), settings_of(check, suppressions, tool, threads, shuffle), timeout, cuda_is_cpu)
    check_options(session.settings, timeout)
    try:
        import triton  # noqa: F401
    except ModuleNotFoundError as error:
        raise UnsupportedError(f"Triton cannot be imported ({error}); `pip install triton` installs it") from error
    from wavetap.triton._versions import install_driver

    deactivate()
    with ExitStack() as changes:
        changes.enter_context(install_driver(session))
        if cuda_is_cpu:
            from wavetap.triton._cuda import cuda_as_cpu

            changes.enter_context(cuda_as_cpu(session.gpu))
        _installed.push(changes.pop_all())
    _session = session


def deactivate() -> None:
    """Gives Triton its own driver back."""
    global _session
    _installed.close()
    _session = None


def last_result() -> Result:
    """The statistics, the warnings and the report of the last launch since `activate`."""
    if _session is None or _session.last_result is None:
        raise Error("no Triton kernel has run on the emulator since `activate`")
    return _session.last_result
