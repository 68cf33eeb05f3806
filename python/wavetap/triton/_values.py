"""Turns the value of one parameter into the argument that its type in Triton calls for."""

import ctypes
import operator
import struct
from collections.abc import Callable
from typing import Any

from wavetap._arrays import Unusable, is_instance, lend_buffer, lend_tensor
from wavetap._native import Argument

_FLOATS: dict[str, Callable[[float], bytes]] = {
    "fp16": struct.Struct("<e").pack,
    # Triton's launcher cuts the low bits off, and does not round.
    "bf16": lambda value: bytes(ctypes.c_float(value))[2:],
    "fp32": lambda value: bytes(ctypes.c_float(value)),
    "f32": lambda value: bytes(ctypes.c_float(value)),
    "fp64": struct.Struct("<d").pack,
}
_INTEGER_SIZES = {f"{sign}{bits}": max(bits // 8, 1) for sign in "iu" for bits in (1, 8, 16, 32, 64)}


def scalar(kind: str, value: Any) -> Argument:
    try:
        if kind in _FLOATS:
            return Argument.raw(kind, _FLOATS[kind](value))
        size = _INTEGER_SIZES[kind]
        return Argument.raw(kind, (operator.index(value) % (1 << 8 * size)).to_bytes(size, "little"))
    except (KeyError, TypeError, OverflowError, struct.error):
        raise Unusable(f"{value!r}, which cannot be passed as {kind}") from None


def unwrap(value: Any) -> Any:
    """The tensor behind a result of `triton.reinterpret`."""
    while is_instance(value, "triton.runtime.jit", "TensorWrapper"):
        value = value.base
    return value


def pointer(name: str, value: Any, *, is_exact: bool) -> Argument:
    value = unwrap(value)
    if is_instance(value, "torch", "Tensor"):
        # Kernels test for a null pointer, which is what an empty tensor has.
        is_null = not is_exact and value.is_cpu and value.numel() == 0 and value.data_ptr() == 0
        return Argument.null() if is_null else lend_tensor(value, name, is_exact=is_exact)
    if value is None:
        return Argument.null()
    if isinstance(value, int):
        return scalar("u64", value)
    try:
        memoryview(value)
    except TypeError:
        raise Unusable(
            f"of type {type(value).__name__}, whose bounds are unknown; pass a tensor of PyTorch, or an object that has "
            "the buffer protocol besides `data_ptr` and `dtype`"
        ) from None
    return lend_buffer(value, name, is_apart=is_exact)
