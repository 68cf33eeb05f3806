"""Four common Triton kernels, for the benchmark and the tests. PyTorch's own operators judge their results."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import triton
import triton.language as tl


class Workload(NamedTuple):
    launch: Callable[[], object]
    result: torch.Tensor
    expected: torch.Tensor

    def check(self) -> None:
        torch.testing.assert_close(self.result.float(), self.expected, atol=4e-3, rtol=4e-3)


@triton.jit
def matmul_kernel(a, b, c, m, n, k, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr):
    rows = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    columns = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, k, BLOCK_K):
        inner = start + tl.arange(0, BLOCK_K)
        left = tl.load(a + rows * k + inner[None, :], (rows < m) & (inner[None, :] < k), 0.0)
        right = tl.load(b + inner[:, None] * n + columns, (inner[:, None] < k) & (columns < n), 0.0)
        total = tl.dot(left, right, total)
    tl.store(c + rows * n + columns, total.to(c.dtype.element_ty), (rows < m) & (columns < n))


def matmul(m: int, n: int, k: int, block: int = 64) -> Workload:
    a, b, c = torch.randn(m, k).half(), torch.randn(k, n).half(), torch.empty(m, n).half()
    grid = triton.cdiv(m, block), triton.cdiv(n, block)
    return Workload(lambda: matmul_kernel[grid](a, b, c, m, n, k, block, block, 32), c, a.float() @ b.float())


@triton.jit
def softmax_kernel(x, y, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    offsets, inside = tl.program_id(0) * width + columns, columns < width
    row = tl.load(x + offsets, inside, -float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(y + offsets, powers / tl.sum(powers), inside)


def softmax(rows: int, width: int) -> Workload:
    x, y, block = torch.randn(rows, width) * 4, torch.empty(rows, width), triton.next_power_of_2(width)
    return Workload(lambda: softmax_kernel[(rows,)](x, y, width, block), y, x.softmax(1))


@triton.jit
def layer_norm_kernel(x, y, weight, bias, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    offsets, inside = tl.program_id(0) * width + columns, columns < width
    row = tl.load(x + offsets, inside, 0.0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row) / width, 0.0)
    normal = centred / tl.sqrt(tl.sum(centred * centred) / width + 1e-5)
    tl.store(y + offsets, normal * tl.load(weight + columns, inside) + tl.load(bias + columns, inside), inside)


def layer_norm(rows: int, width: int) -> Workload:
    x, y = torch.randn(rows, width).half() + 2, torch.empty(rows, width).half()
    weight, bias, block = torch.rand(width).half(), torch.rand(width).half(), triton.next_power_of_2(width)
    expected = torch.nn.functional.layer_norm(x.float(), (width,), weight.float(), bias.float())
    return Workload(lambda: layer_norm_kernel[(rows,)](x, y, weight, bias, width, block), y, expected)


@triton.jit
def attention_kernel(q, k, v, out, length, scale, WIDTH: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr):
    head = tl.program_id(1) * length * WIDTH + tl.arange(0, WIDTH)[None, :]
    own = head + (tl.program_id(0) * QUERIES + tl.arange(0, QUERIES))[:, None] * WIDTH
    queries = tl.load(q + own)
    highest = tl.full((QUERIES,), -float("inf"), tl.float32)
    weight, total = tl.zeros((QUERIES,), tl.float32), tl.zeros((QUERIES, WIDTH), tl.float32)
    for start in range(0, length, KEYS):
        others = head + (start + tl.arange(0, KEYS))[:, None] * WIDTH
        scores = tl.dot(queries, tl.trans(tl.load(k + others))) * scale
        new_highest = tl.maximum(highest, tl.max(scores, 1))
        powers, decay = tl.exp(scores - new_highest[:, None]), tl.exp(highest - new_highest)
        total = tl.dot(powers.to(tl.float16), tl.load(v + others), total * decay[:, None])
        highest, weight = new_highest, weight * decay + tl.sum(powers, 1)
    tl.store(out + own, (total / weight[:, None]).to(tl.float16))


def attention(heads: int, length: int, width: int) -> Workload:
    q, k, v, out = (torch.randn(heads, length, width).half() for _ in range(4))
    expected = torch.nn.functional.scaled_dot_product_attention(q.float(), k.float(), v.float())
    grid = length // 64, heads
    return Workload(lambda: attention_kernel[grid](q, k, v, out, length, width**-0.5, width, 64, 32), out, expected)
