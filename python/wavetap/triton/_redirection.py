"""Keeps on the CPU the tensors that code puts on "cuda", and has them behave as if they were there.

It matters where a tensor is meant to be: a move to the other side makes a copy, and one to its own side does not. So
each storage that would be on the host gets a mark. All others count as on the GPU, which suits those that cannot be
followed from here, such as the gradients that PyTorch's own code makes.
"""

import re
import sys
from collections.abc import Iterable, Mapping
from types import FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from wavetap._errors import package_of

_CPU, _GPU = torch.device("cpu"), torch.device("cuda", 0)
_MARK = "_wavetap_is_on_host"

_ANSWERS = {
    torch.Tensor.device.__get__: _GPU,
    torch.Tensor.is_cuda.__get__: True,
    torch.Tensor.is_cpu.__get__: False,
    torch.Tensor.get_device: 0,
}
"""What the user's code is told about a tensor on the GPU."""


def is_gpu(device: object) -> bool:
    if isinstance(device, torch.device):
        return bool(device.type == "cuda")
    return type(device) is int or isinstance(device, str) and re.fullmatch(r"cuda(:\d+)?", device) is not None


def is_users(frame: FrameType) -> bool:
    # Other modes, such as that of `with torch.device(...)`, only pass a call on.
    while frame.f_back and frame.f_code.co_name == "__torch_function__":
        frame = frame.f_back
    return package_of(frame) not in ("torch", "wavetap")


class Redirection(TorchFunctionMode):
    """Sees each call of PyTorch on this thread."""

    default_device = _CPU

    def set_default_device(self, device: Any) -> None:
        """PyTorch's own function would add the device to a call after this mode has seen it."""
        self.default_device = _GPU if is_gpu(device) else torch.device(device or "cpu")
        torch.set_default_device(None if self.default_device in (_CPU, _GPU) else device)

    def __torch_function__(
        self, function: Any, types: object, args: tuple[Any, ...] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        __tracebackhide__ = True
        options = dict(kwargs or {})
        if function in _ANSWERS and is_users(sys._getframe(1)) and _is_on_gpu(args[0]):
            return _ANSWERS[function]
        if function in (torch.Tensor.cuda, torch.Tensor.cpu):
            layout = options.get("memory_format", torch.preserve_format)
            return _move(args[0], _GPU if function is torch.Tensor.cuda else _CPU, memory_format=layout)
        if function is torch.Tensor.to:
            return _to(args[0], args[1:], options)
        if function is torch.Tensor.pin_memory:
            return args[0]
        if function is torch.Tensor.type_as and len(args) == 2:
            return _to(args[0], args[1:], options)
        if _runs_users_code(function):
            return self._call_in_this_mode(function, types, args, options)
        if function in (torch.device, torch._C._nn._parse_to) or function.__name__ == "__get__":
            return function(*args, **options)
        return self._call(function, args, options)

    def _call(self, function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        __tracebackhide__ = True
        device, inputs = options.get("device"), _tensors_in([*args, *options.values()])
        if is_gpu(device):
            options["device"] = _CPU
        if options.get("pin_memory"):
            options["pin_memory"] = False
        result = function(*args, **options)

        if device is not None and function in (torch.as_tensor, torch.asarray):
            # This shares the memory of its argument, unless that is on the other side.
            is_shared = inputs and result is inputs[0] or not result.untyped_storage().resizable()
            if is_shared:
                return _move(result, device)
        if device is not None:
            is_on_host = not is_gpu(device)
        else:
            is_on_host = not any(map(_is_on_gpu, inputs)) if inputs else self.default_device == _CPU
        for tensor in _tensors_in([result]) if is_on_host else []:
            _mark_as_on_host(tensor)
        return result

    def _call_in_this_mode(self, function: Any, types: object, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """PyTorch turns a mode off for the calls that it handles. Older versions have no way to keep it on."""
        if not hasattr(torch.overrides, "redispatch_function"):
            return function(*args, **options)
        with self:
            return torch.overrides.redispatch_function(function, types, args, options)


def _runs_users_code(function: Any) -> bool:
    """Whether it is a backward pass, or an operator of `torch.library`."""
    if isinstance(function, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
        return not str(function).startswith("aten.")
    return function in (torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad)


def _to(tensor: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """`Tensor.to`, whose destination is a device, another tensor, or not given."""
    own_side = _GPU if _is_on_gpu(tensor) else tensor.device
    if args and isinstance(args[0], torch.Tensor):
        return _move(tensor, _GPU if _is_on_gpu(args[0]) else args[0].device, args[0].dtype, *args[1:], **options)
    if args and not isinstance(args[0], torch.dtype):
        options["device"], args = args[0], args[1:]
    device = options.pop("device", None)
    return _move(tensor, own_side if device is None else device, *args, **options)


def _move(tensor: Any, device: Any, *args: Any, **options: Any) -> Any:
    moved = tensor.to(_CPU if is_gpu(device) else device, *args, **options)
    if moved is tensor and _is_on_gpu(tensor) != is_gpu(device):
        moved = tensor.to(copy=True)
    if not is_gpu(device):
        _mark_as_on_host(moved)
    return moved


def _tensors_in(values: Iterable[Any]) -> list[Any]:
    """The tensors among the values, and in those that are lists of tensors."""
    tensors = []
    for value in values:
        is_list = isinstance(value, (list, tuple)) and value and isinstance(value[0], torch.Tensor)
        tensors += [it for it in (value if is_list else [value]) if isinstance(it, torch.Tensor)]
    return tensors


def _storage_of(tensor: Any) -> Any:
    """None for a tensor that is not in the CPU's memory, or has no plain storage."""
    try:
        return tensor.untyped_storage() if tensor.is_cpu else None
    except (RuntimeError, ValueError):
        return None


def _is_on_gpu(tensor: Any) -> bool:
    # A storage that cannot be resized is foreign memory, such as that of a NumPy array.
    storage = _storage_of(tensor)
    return storage is not None and storage.resizable() and not hasattr(storage, _MARK)


def _mark_as_on_host(tensor: Any) -> None:
    if (storage := _storage_of(tensor)) is not None:
        setattr(storage, _MARK, True)
