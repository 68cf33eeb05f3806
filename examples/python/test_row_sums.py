"""A Triton kernel with a bug that its test cannot see."""

import torch
import triton
import triton.language as tl


@triton.jit
def row_sums_kernel(x, sums, width, stride, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    values = tl.load(x + row * stride + columns, mask=columns <= width)
    tl.store(sums + row, tl.sum(tl.where(columns < width, values, 0.0)))


def row_sums(x):
    rows, width = x.shape
    sums = torch.empty(rows, device=x.device)
    row_sums_kernel[(rows,)](x, sums, width, x.stride(0), triton.next_power_of_2(width))
    return sums


def test_row_sums():
    batch = torch.randn(2, 8, 100, device="cuda")
    torch.testing.assert_close(row_sums(batch[0]), batch[0].sum(dim=1))
