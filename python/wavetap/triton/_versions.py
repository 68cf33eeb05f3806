"""Guards against versions of Triton whose interface for drivers differs. Triton does not keep that stable."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import triton

from wavetap._errors import UnsupportedError
from wavetap.triton._session import Session

TESTED_VERSIONS = ("3.9",)


@contextmanager
def install_driver(session: Session) -> Iterator[None]:
    """Makes the emulator Triton's driver. Under a version that was not tested, it first runs a small kernel."""
    if triton.knobs.runtime.interpret if hasattr(triton, "knobs") else False:
        raise UnsupportedError("TRITON_INTERPRET is set, so Triton would not compile its kernels; unset it")
    version = str(getattr(triton, "__version__", "of unknown version"))
    with ExitStack() as changes:
        try:
            from wavetap.triton._driver import as_active_driver

            changes.enter_context(as_active_driver(session))
            if ".".join(version.split(".")[:2]) not in TESTED_VERSIONS:
                from wavetap.triton._trial import run_trial

                run_trial(session.gpu)
        except Exception as error:
            raise UnsupportedError(
                f"wavetap cannot drive Triton {version} for {session.gpu.name}: {type(error).__name__}: {error}\n"
                f"It is tested with Triton {', '.join(TESTED_VERSIONS)}. To get that, run "
                f"`pip install 'triton=={TESTED_VERSIONS[-1]}.*'`."
            ) from error
        yield
