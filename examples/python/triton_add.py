"""Adds two tensors with Triton on two emulated GPUs."""

import torch
import triton
import triton.language as tl

import wavetap


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = index < n
    tl.store(out + index, tl.load(x + index, inside) + tl.load(y + index, inside), inside)


for gpu in ["gfx942", "gfx1201"]:
    wavetap.triton.activate(gpu, check=True)
    x, y, out = torch.rand(1000), torch.rand(1000), torch.empty(1000)
    add[(4,)](x, y, out, 1000, BLOCK=256)
    print(gpu, torch.equal(out, x + y), "in", wavetap.triton.last_result().stats.waves, "waves")
