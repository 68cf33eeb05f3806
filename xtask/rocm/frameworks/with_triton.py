"""Triton's own AMD driver with CuPy's arrays, against NumPy."""

import cupy
import numpy as np
import triton
import triton.language as tl
from numpy.testing import assert_allclose
from triton.backends.amd.driver import HIPDriver, HIPLauncher, HIPUtils
from triton.backends.compiler import GPUTarget


class Driver(HIPDriver):
    """Triton asks PyTorch for the device and the stream, and there is no PyTorch for ROCm here."""

    def __init__(self) -> None:
        self.utils, self.launcher_cls = HIPUtils(), HIPLauncher
        self.get_current_stream = lambda device: 0

    def get_current_device(self) -> int:
        return 0

    def get_current_target(self) -> GPUTarget:
        properties = self.utils.get_device_properties(0)
        return GPUTarget("hip", properties["arch"].split(":")[0], properties["warpSize"])


class Tensor:
    def __init__(self, values: np.ndarray) -> None:
        self.array, self.dtype = cupy.asarray(values), values.dtype

    def data_ptr(self) -> int:
        return self.array.data.ptr


@triton.jit
def softmax_of_product(out, a, b, N: tl.constexpr):
    rows, columns = tl.program_id(0) * 32 + tl.arange(0, 32), tl.arange(0, N)
    product = tl.dot(tl.load(a + rows[:, None] * N + columns), tl.load(b + columns[:, None] * N + columns))
    powers = tl.exp(product - tl.max(product, axis=1)[:, None])
    tl.store(out + rows[:, None] * N + columns, powers / tl.sum(powers, axis=1)[:, None])


triton.runtime.driver.set_active(Driver())
a, b = (np.random.default_rng(1).standard_normal((2, 64, 64)) / 2).astype(np.float16)
result = Tensor(np.zeros((64, 64), np.float32))
softmax_of_product[(2,)](result, Tensor(a), Tensor(b), 64)
expected = np.exp(a.astype(np.float64) @ b.astype(np.float64))
assert_allclose(result.array.get(), expected / expected.sum(axis=1, keepdims=True), atol=1e-5)
print("ok")
