"""Lets code that names the device "cuda" run with PyTorch on the CPU, as the tests of Triton kernels usually do.

Only the user's code sees the stand-ins. PyTorch's own modules still find that there is no GPU, and leave it alone.
"""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from wavetap._native import Gpu
from wavetap.triton._event import Event, Stream
from wavetap.triton._redirection import Redirection, is_gpu, is_users


@contextmanager
def cuda_as_cpu(gpu: Gpu) -> Iterator[None]:
    redirection = Redirection()
    of_torch: dict[str, Any] = {
        "Generator": _Generator,
        "get_default_device": lambda: redirection.default_device,
        "set_default_device": redirection.set_default_device,
        "autocast": _autocast,
        **_for_cpu(torch, "load", "is_autocast_enabled", "get_autocast_dtype"),
    }
    with ExitStack() as changes:
        for module, attributes in [
            (torch, of_torch),
            (torch.cuda, _cuda_functions(gpu)),
            (torch.cuda.nvtx, {"range_push": _returning(0), "range_pop": _returning(0), "mark": _returning(None)}),
            (torch.version, {"hip": "7.0.0"}),
            (torch.amp, {"autocast": _autocast, **_for_cpu(torch.amp, "custom_fwd", "custom_bwd")}),
            (torch.library, _for_cpu(torch.library, "custom_op")),
        ]:
            changes.enter_context(_stand_ins(module, attributes))
        changes.enter_context(redirection)
        yield


def _for_cpu(module: ModuleType, *names: str) -> dict[str, Callable[..., Any]]:
    """Those functions of `module`, with "cpu" in the place of any argument that names the GPU."""

    def replace(value: object) -> object:
        return "cpu" if isinstance(value, (str, torch.device)) and is_gpu(value) else value

    def wrap(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **kwargs: function(*map(replace, args), **{key: replace(it) for key, it in kwargs.items()})

    return {name: wrap(getattr(module, name)) for name in names if hasattr(module, name)}


def _autocast(device_type: str, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    """The CPU's own default is bfloat16."""
    if is_gpu(device_type):
        device_type, dtype = "cpu", dtype or torch.float16
    return torch.autocast(device_type, dtype, *args, **kwargs)


def _returning(value: object) -> Callable[..., object]:
    return lambda *args, **kwargs: value


class _GeneratorClass(type):
    def __call__(cls, device: Any = "cpu") -> Any:
        return torch._C.Generator("cpu" if is_gpu(device) else device)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch._C.Generator)


class _Generator(metaclass=_GeneratorClass):
    """The redirection does not see the constructor of `torch.Generator`."""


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

    stream = Stream()
    return {
        "is_available": _returning(True),
        "is_bf16_supported": _returning(True),
        "is_current_stream_capturing": _returning(False),
        "device_count": _returning(1),
        "current_device": _returning(0),
        "set_device": _returning(None),
        "synchronize": _returning(None),
        "device": _returning(nullcontext()),
        "stream": _returning(nullcontext()),
        "Stream": Stream,
        "current_stream": _returning(stream),
        "default_stream": _returning(stream),
        "Event": Event,
        "get_device_name": _returning(properties.name),
        "get_device_capability": _returning((major, minor)),
        "get_device_properties": _returning(properties),
        "manual_seed": torch.manual_seed,
        "manual_seed_all": torch.manual_seed,
    }


@contextmanager
def _stand_ins(module: ModuleType, attributes: Mapping[str, Any]) -> Iterator[None]:
    """Gives `module` other values for these attributes, when the user's code asks for them."""

    def stand_in(name: str, value: object) -> property:
        def get(module: ModuleType) -> object:
            return value if is_users(sys._getframe(1)) and vars(module)[name] is original else vars(module)[name]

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
