"""Lets code that names the device "cuda" run with PyTorch on the CPU, as the tests of Triton kernels usually do.

Only the user's code sees the stand-ins. PyTorch's own modules still find that there is no GPU, and leave it alone.
"""

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from types import FrameType, ModuleType, SimpleNamespace
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from wavetap._errors import package_of
from wavetap._native import Gpu
from wavetap.triton._event import Event

_CPU = torch.device("cpu")
_IS_CUDA = torch.Tensor.is_cuda.__get__


@contextmanager
def cuda_as_cpu(gpu: Gpu) -> Iterator[None]:
    with ExitStack() as changes:
        changes.enter_context(_stand_ins(torch.cuda, _cuda_functions(gpu)))
        changes.enter_context(_stand_ins(torch.version, {"hip": "7.0.0"}))
        changes.enter_context(_stand_ins(torch, {"Generator": _Generator}))
        changes.enter_context(_Redirection())
        yield


def _is_cuda(device: object) -> bool:
    if isinstance(device, torch.device):
        return bool(device.type == "cuda")
    return type(device) is int or isinstance(device, str) and re.fullmatch(r"cuda(:\d+)?", device) is not None


def _is_users(frame: FrameType) -> bool:
    return package_of(frame) not in ("torch", "wavetap")


class _Redirection(TorchFunctionMode):
    """Sees each call of PyTorch on this thread, and changes its device."""

    def __torch_function__(
        self, function: Any, types: object, args: tuple[Any, ...] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        __tracebackhide__ = True
        options = dict(kwargs or {})
        if function == _IS_CUDA and _is_users(sys._getframe(1)):
            return args[0].is_cpu
        # A move to or from a GPU makes a copy, and tests rely on the two tensors being apart.
        if function in (torch.Tensor.cuda, torch.Tensor.cpu):
            return args[0].to(_CPU, copy=True, memory_format=options.get("memory_format", torch.preserve_format))
        if function is torch.Tensor.pin_memory:
            return args[0]
        if function in (torch.Tensor.to, torch._C._nn._parse_to):
            at = 1 if function is torch.Tensor.to else 0
            device = options.get("device", args[at] if len(args) > at else None)
            if _is_cuda(device) and "device" not in options:
                args = (*args[:at], _CPU, *args[at + 1 :])
            if at == 1 and len(args) < 5 and (_is_cuda(device) or isinstance(device, str) and device == "cpu"):
                options["copy"] = True
        if _is_cuda(options.get("device")) and function is not torch.device:
            options["device"] = _CPU
        if options.get("pin_memory"):
            options["pin_memory"] = False
        if function in (torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad):
            # PyTorch turns a mode off while it runs, but a backward pass calls the user's code.
            with self:
                return _redispatch(function, types, args, options)
        return function(*args, **options)


def _redispatch(function: Any, types: object, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Calls `function` without asking the mode about that call itself. An older PyTorch can only do so with no mode."""
    if hasattr(torch.overrides, "redispatch_function"):
        return torch.overrides.redispatch_function(function, types, args, options)
    with torch.overrides._pop_mode_temporarily():
        return function(*args, **options)


class _GeneratorClass(type):
    def __call__(cls, device: Any = "cpu") -> Any:
        return torch._C.Generator(_CPU if _is_cuda(device) else device)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch._C.Generator)


class _Generator(metaclass=_GeneratorClass):
    """The mode does not see the constructor of `torch.Generator`."""


def _cuda_functions(gpu: Gpu) -> dict[str, Any]:
    major, minor, _ = gpu.version
    properties = SimpleNamespace(
        name=f"AMD {gpu.name} (emulated)",
        gcnArchName=gpu.name,
        major=major,
        minor=minor,
        multi_processor_count=gpu.compute_units,
        warp_size=gpu.wave_size,
        shared_memory_per_block=gpu.max_lds,
        max_threads_per_multi_processor=gpu.max_waves * gpu.wave_size,
        regs_per_multiprocessor=gpu.vgprs,
        total_memory=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
    )

    def returning(value: object) -> Callable[..., object]:
        return lambda *args, **kwargs: value

    stream = SimpleNamespace(cuda_stream=0, synchronize=returning(None), wait_stream=returning(None))
    return {
        "is_available": returning(True),
        "is_bf16_supported": returning(True),
        "is_current_stream_capturing": returning(False),
        "device_count": returning(1),
        "current_device": returning(0),
        "set_device": returning(None),
        "synchronize": returning(None),
        "device": returning(nullcontext()),
        "stream": returning(nullcontext()),
        "Stream": returning(stream),
        "current_stream": returning(stream),
        "default_stream": returning(stream),
        "Event": Event,
        "get_device_name": returning(properties.name),
        "get_device_capability": returning((major, minor)),
        "get_device_properties": returning(properties),
        "manual_seed": torch.manual_seed,
        "manual_seed_all": torch.manual_seed,
    }


@contextmanager
def _stand_ins(module: ModuleType, attributes: Mapping[str, Any]) -> Iterator[None]:
    """Gives `module` other values for these attributes, when the user's code asks for them."""

    def stand_in(name: str, value: object) -> property:
        def get(module: ModuleType) -> object:
            return value if _is_users(sys._getframe(1)) and vars(module)[name] is original else vars(module)[name]

        # A test can still replace the attribute, as `monkeypatch` does, and put back what it found.
        def replace(module: ModuleType, new: object) -> None:
            vars(module)[name] = original if new is value else new

        original = vars(module)[name]
        return property(get, replace)

    plain = type(module)
    properties = {name: stand_in(name, value) for name, value in attributes.items() if name in vars(module)}
    module.__class__ = type("module", (plain,), properties)
    try:
        yield
    finally:
        module.__class__ = plain
