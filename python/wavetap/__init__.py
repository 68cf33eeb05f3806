"""Inspect AMD GPU code, and run its kernels on your own arrays, with no GPU and no ROCm.

>>> steps = np.zeros(1000, np.uint32)
>>> wavetap.launch("collatz.hsaco", grid=16, block=64, args=[steps, np.uint32(1000)], check=True)

`wavetap.triton.activate("gfx942")` does the same for Triton's kernels.
"""

from wavetap import triton
from wavetap._arguments import Lds
from wavetap._errors import ArgumentError, Error, FindingError, FindingWarning, Note, UnsupportedError
from wavetap._findings import BufferOffset, Finding, Frame, Original, Related, Wave
from wavetap._inspect import (
    CodeObject,
    Instruction,
    Kernel,
    KernelArgument,
    disassemble,
    instructions,
    kernels,
    objects,
)
from wavetap._launch import launch
from wavetap._native import VERSION as __version__
from wavetap._results import LineCounts, LineTraffic, Report, Result, Stats, Traffic

__all__ = [
    "ArgumentError",
    "BufferOffset",
    "CodeObject",
    "Error",
    "Finding",
    "FindingError",
    "FindingWarning",
    "Frame",
    "Instruction",
    "Kernel",
    "KernelArgument",
    "Lds",
    "LineCounts",
    "LineTraffic",
    "Note",
    "Original",
    "Related",
    "Report",
    "Result",
    "Stats",
    "Traffic",
    "UnsupportedError",
    "Wave",
    "__version__",
    "disassemble",
    "instructions",
    "kernels",
    "launch",
    "objects",
    "triton",
]
