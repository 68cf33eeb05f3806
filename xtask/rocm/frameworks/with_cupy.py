"""CuPy's own kernels, its compiler and the libraries behind it, against NumPy."""

import cupy
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

random = np.random.default_rng(1)
a, b = random.standard_normal((2, 96, 96), dtype=np.float32)
device_a, device_b = cupy.asarray(a), cupy.asarray(b)

assert_allclose((cupy.tanh(device_a) * device_b + 1).get(), np.tanh(a) * b + 1, atol=1e-5)
assert_allclose(device_a.sum(axis=0).get(), a.sum(axis=0), atol=1e-4)
assert_allclose(cupy.cumsum(device_a).get(), np.cumsum(a, dtype=np.float64), atol=1e-3)
assert_array_equal(cupy.sort(device_a.ravel()).get(), np.sort(a.ravel()))
assert_allclose((device_a @ device_b).get(), a @ b, atol=1e-3)
assert_allclose(cupy.fft.fft(device_a[0, :64]).get(), np.fft.fft(a[0, :64]), atol=1e-3)

square = cupy.RawKernel('extern "C" __global__ void square(float *x) { x[threadIdx.x] *= x[threadIdx.x]; }', "square")
for pool in cupy.cuda.MemoryPool(cupy.cuda.malloc_managed), cupy.cuda.MemoryPool():
    with cupy.cuda.using_allocator(pool.malloc):
        row = cupy.asarray(a[1])
        square((1,), (96,), (row,))
        assert_array_equal(row.get(), a[1] * a[1])
print("ok")
