"""tinygrad on the back end that `DEV` names, against NumPy."""

import os

import numpy as np
from numpy.testing import assert_allclose
from tinygrad import Device, Tensor, TinyJit

assert os.environ["DEV"].startswith(Device.DEFAULT)
random = np.random.default_rng(1)


@TinyJit
def layer(inputs: Tensor, weights: Tensor) -> Tensor:
    return (inputs @ weights).relu().sum(axis=1).realize()


# From the third call on, tinygrad replays packets that it has recorded.
for _ in range(4):
    a, b = random.standard_normal((2, 64, 64), dtype=np.float32)
    assert_allclose(layer(Tensor(a), Tensor(b)).numpy(), np.maximum(a @ b, 0).sum(axis=1), atol=1e-2)

x = Tensor(a)
(gradient,) = x.tanh().sum().gradient(x)
assert_allclose(gradient.numpy(), 1 - np.tanh(a) ** 2, atol=1e-4)
print("ok")
