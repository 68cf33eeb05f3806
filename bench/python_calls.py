"""Prints the seconds that calls of the package take, and the megabytes that they add, as JSON.

Usage: python_calls.py LIBRARY_TO_LIST LIBRARY_TO_DISASSEMBLE
"""

import json
import resource
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import torch
import triton

import wavetap

LAUNCHES = 5000


@triton.jit
def empty(unused):
    pass


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def measure_launches(code: Path) -> dict[str, float]:
    array = np.zeros(10**9, np.uint8)
    tensor = torch.from_numpy(array)
    wavetap.triton.activate("gfx942")
    code.write_bytes(empty[(1,)](tensor, num_warps=1).asm["hsaco"])
    launches = {
        # Triton gives each kernel two more pointers.
        "numpy": lambda: wavetap.launch(code, grid=1, block=64, args=[array, None, None]),
        "torch": lambda: wavetap.launch(code, grid=1, block=64, args=[tensor, None, None]),
        "check": lambda: wavetap.launch(code, grid=1, block=64, args=[array, None, None], check=True),
        "triton": lambda: empty[(1,)](tensor, num_warps=1),
    }
    figures = {}
    for name, launch in launches.items():
        before = peak_megabytes()
        figures[name] = timeit.timeit(launch, number=LAUNCHES) / LAUNCHES
        figures[f"{name}_growth"] = peak_megabytes() - before
    return figures


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        figures = measure_launches(Path(folder, "empty.hsaco"))
    listings = {
        "kernels": lambda: wavetap.kernels(sys.argv[1]),
        "disassemble": lambda: wavetap.disassemble(sys.argv[2], target="gfx90a:xnack-"),
    }
    figures |= {name: min(timeit.repeat(call, "gc.enable()", number=1, repeat=3)) for name, call in listings.items()}
    print(json.dumps(figures))
