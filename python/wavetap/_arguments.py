"""What each kind of Python value means as the argument of a kernel."""

import ctypes
from dataclasses import dataclass
from typing import Any

from wavetap._arrays import FORMATS, NUMBER_TYPES, Unusable, is_instance, lend_buffer, lend_contiguous_tensor
from wavetap._native import Argument


@dataclass(frozen=True)
class Lds:
    """The argument for an OpenCL `local` pointer to this many bytes."""

    size: int


def convert(value: Any, owner: str, *, is_member: bool = False) -> Argument:
    """`owner` is what findings call the value, such as "argument 1"."""
    if value is None:
        return Argument.null()
    if is_instance(value, "numpy", "void"):
        return Argument.raw("a structured scalar", value.tobytes())
    if is_instance(value, "numpy", "generic"):
        name = type(value).__name__
        return Argument.scalar(f"{name}({value})", value.tobytes(), NUMBER_TYPES.get(name))
    if is_instance(value, "torch", "Tensor"):
        return lend_contiguous_tensor(value, owner)
    if isinstance(value, bool):
        return Argument.scalar(str(value), bytes([value]), None)
    if isinstance(value, (int, float)):
        example = f"np.{'int32' if isinstance(value, int) else 'float32'}({value})"
        raise Unusable(f"a Python {type(value).__name__}, which has no fixed size; give its type, as in {example}")
    if isinstance(value, ctypes._SimpleCData):
        return Argument.scalar(
            repr(value), bytes(value), NUMBER_TYPES.get(FORMATS.get(memoryview(value).format[-1], ""))
        )
    if isinstance(value, (ctypes.Structure, ctypes.Union)):
        return Argument.raw(f"a {type(value).__name__}", bytes(value))
    if not isinstance(value, (tuple, Lds)):
        return lend_buffer(value, owner)

    if is_member:
        raise Unusable("a tuple that holds a tuple or an Lds; list the members of an inner struct one by one")
    if isinstance(value, Lds):
        if not 0 <= value.size < 1 << 32:
            raise Unusable(f"{value}, which is no size")
        return Argument.lds(value.size)
    members = [convert(member, f"member {number} of {owner}", is_member=True) for number, member in enumerate(value, 1)]
    return Argument.structure(members)
