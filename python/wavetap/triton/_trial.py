"""A small kernel that shows whether a version of Triton loads and launches kernels as the driver expects."""

from array import array
from typing import Any

import triton
import triton.language as tl

from wavetap._loading import settings_of
from wavetap._native import Gpu
from wavetap.triton._driver import as_active_driver
from wavetap.triton._session import Session


class _Integers(array):  # type: ignore[type-arg]
    """All that Triton needs of a tensor."""

    dtype = "int32"

    def data_ptr(self) -> int:
        return self.buffer_info()[0]


def _fill(out, first, SIZE: tl.constexpr, step):  # type: ignore[no-untyped-def]
    index = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
    tl.store(out + index, first + index * step)


def run_trial(gpu: Gpu) -> None:
    kernel: Any = triton.jit(_fill)
    out, expected = _Integers("i", [0] * 8), list(range(5, 29, 3))
    with as_active_driver(Session(gpu, settings_of(False, None, None, None, None), None)):
        kernel[(2,)](out, 5, 4, 3)
    if out.tolist() != expected:
        raise RuntimeError(f"a trial kernel gave {out.tolist()} in place of {expected}")
