"""Runs the kernel of collatz.c on a NumPy array, and then on one that is too short."""

import numpy as np

import wavetap

CODE = "examples/collatz.hsaco"

for kernel in wavetap.kernels(CODE):
    print(f"{kernel.demangled} for {kernel.target} uses {kernel.vgprs} VGPRs")

steps = np.zeros(1000, np.uint32)
wavetap.launch(CODE, grid=16, block=64, args=[steps, np.uint32(1000)])
print(f"27 takes {steps[26]} steps")

try:
    wavetap.launch(CODE, grid=16, block=64, args=[steps[:999], np.uint32(1000)], check=True)
except wavetap.FindingError as error:
    for finding in error.findings:
        print(f"{finding.file}:{finding.line}: {finding.message}")
