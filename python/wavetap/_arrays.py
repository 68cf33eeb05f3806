"""Lends the memory of arrays and tensors to a kernel. Neither NumPy nor PyTorch is ever imported for this."""

import re
import sys
from typing import Any

from wavetap._native import Argument

FORMATS = {
    "b": "int8",
    "h": "int16",
    "i": "int32",
    "l": "int64",
    "q": "int64",
    "?": "bool",
    "B": "uint8",
    "H": "uint16",
    "I": "uint32",
    "L": "uint64",
    "Q": "uint64",
    "e": "float16",
    "f": "float32",
    "d": "float64",
}
"""NumPy's name for each format of the buffer protocol that is a plain number."""

NUMBER_TYPES = {
    f"{name}{bits}": f"{letters}{bits}"
    for name, letters in [("int", "i"), ("uint", "u"), ("float", "f"), ("bfloat", "bf")]
    for bits in (8, 16, 32, 64)
}
"""How the command spells such a name: `f32` for `float32`."""


class Unusable(Exception):
    """A value cannot be an argument. The message goes on from "argument 1 is"."""


def is_instance(value: object, module: str, class_name: str) -> bool:
    """Like `isinstance`, for a class of a module that may not be loaded."""
    return isinstance(value, getattr(sys.modules.get(module), class_name, ()))


def describe(element: str, shape: tuple[int, ...] | None) -> str:
    return f"{element}{list(shape or ())}"


def lend_buffer(value: Any, owner: str, *, is_apart: bool = True) -> Argument:
    """Any object with the buffer protocol. `owner` is what findings call it, such as "argument 1"."""
    try:
        view = memoryview(value)
        element = FORMATS.get(view.format.lstrip("@=<"), "bytes")
    except TypeError:
        raise Unusable(f"of type {type(value).__name__}, which is no array and no number of a known size") from None
    except (ValueError, BufferError) as error:
        # The protocol has no format for some of NumPy's types, such as the bfloat16 of ml_dtypes.
        if not is_instance(value, "numpy", "ndarray") or value.dtype.hasobject:
            raise Unusable(f"a buffer that cannot be used: {error}") from None
        view, element = memoryview(value.view(f"V{value.itemsize}")), value.dtype.name

    text = describe(element, view.shape if element != "bytes" else (view.nbytes,))
    if element == "bytes":
        # The names of a struct's fields stand between colons.
        layout = re.sub(":[^:]*:", "", view.format)
        if "O" in layout:
            raise Unusable("an array of Python objects, which a kernel cannot use")
        # A "Z" before the code of a float means a complex number, and otherwise a pointer to a wide string.
        if re.search("[&PXz]|Z(?![efdg])", layout):
            raise Unusable("a pointer of the host, whose bounds are unknown; pass the array that it points to")
        if ">" in layout or "!" in layout:
            raise Unusable("an array of big-endian numbers, which the kernel would misread")
    if not view.c_contiguous:
        raise _not_contiguous(text, "np.ascontiguousarray(x)")
    return Argument.buffer(text, f"{owner} ({text})", view, NUMBER_TYPES.get(element), is_apart)


def lend_contiguous_tensor(tensor: Any, owner: str) -> Argument:
    """A tensor of PyTorch, for a kernel that is not told its strides."""
    argument = lend_tensor(tensor, owner, is_exact=True, is_typed=True)
    if not tensor.is_contiguous():
        raise _not_contiguous(describe(_element_of(tensor), tensor.shape), "x.contiguous()")
    if tensor.is_conj() or tensor.is_neg():
        raise Unusable("a lazily conjugated or negated tensor; pass x.resolve_conj().resolve_neg()")
    return argument


def lend_tensor(tensor: Any, owner: str, *, is_exact: bool, is_typed: bool = False) -> Argument:
    """A tensor of PyTorch with any strides.

    If `is_exact`, the kernel gets the bytes from its first element to its last, far from other tensors. Otherwise it
    gets all of the storage, at the address that the host uses.
    """
    if not tensor.is_cpu:
        raise Unusable(f"a tensor on the device {tensor.device}, but the emulator needs it on the CPU")
    try:
        pointer, storage = tensor.data_ptr(), tensor.untyped_storage()
        start, shape = storage.data_ptr(), tensor.shape
        end = start + storage.nbytes()
        last = sum((size - 1) * stride for size, stride in zip(shape, tensor.stride(), strict=True))
    except RuntimeError as error:
        raise Unusable(f"a tensor with no plain storage: {error}") from None
    extent = 0 if 0 in shape else (last + 1) * tensor.element_size()
    if extent and (start == 0 or pointer + extent > end):
        raise Unusable("a tensor whose storage has been freed or shrunk")

    element = _element_of(tensor)
    text = describe(element, shape)
    if is_exact or not extent:
        start, end = pointer, pointer + extent
    name = f"{owner} ({text})" if (start, end) == (pointer, pointer + extent) else f"the storage of {owner} ({text})"
    checked_element = NUMBER_TYPES.get(element) if is_typed else None
    return Argument.tensor(text, name, storage, (start, pointer, end), checked_element, is_exact)


def _element_of(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _not_contiguous(text: str, remedy: str) -> Unusable:
    return Unusable(
        f"{text}, whose elements are not contiguous in C order; it is used in place, so pass {remedy} and take the "
        "results from that copy"
    )
