"""A gradient in JAX with its default autotuning, against the derivative in NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose

assert jax.default_backend() == "gpu"
random = np.random.default_rng(1)
weights, inputs = random.standard_normal((2, 64, 64), dtype=np.float32) / 4


def loss(weights: jax.Array, inputs: jax.Array) -> jax.Array:
    return jnp.sum(jnp.tanh(inputs @ weights) ** 2)


outputs = np.tanh(inputs @ weights)
# JAX may multiply with a mantissa of ten bits.
assert_allclose(jax.jit(jax.grad(loss))(weights, inputs), inputs.T @ (2 * outputs * (1 - outputs**2)), atol=2e-2)
print("ok")
