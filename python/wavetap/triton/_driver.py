"""The emulator behind Triton's interface for drivers. Triton's own compiler for AMD makes the code."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from triton import backends, knobs
from triton.backends.amd.compiler import HIPBackend
from triton.backends.amd.driver import ty_to_cpp
from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase
from triton.runtime import Autotuner
from triton.runtime import driver as drivers

from wavetap._inspect import kernels
from wavetap._native import Gpu
from wavetap.triton._event import Event
from wavetap.triton._launcher import Binary, Launcher
from wavetap.triton._reachable import live_instances
from wavetap.triton._session import Session

_FIRST_DEVICE = 64
_devices: dict[str, int] = {}
"""Triton keeps compiled kernels by device number, so each chip gets its own, above those of real GPUs."""


@contextmanager
def as_active_driver(session: Session) -> Iterator[None]:
    """Puts the emulator in the place of the AMD backend's driver, which Triton's test helpers ask, and activates it."""
    backend, active = backends.backends["amd"], vars(drivers).copy()
    backends.backends["amd"] = backends.Backend(Compiler, Driver)
    driver = Driver(session)
    drivers.set_active(driver)
    # `reset_active` goes back to this one.
    drivers._default = drivers.active
    try:
        yield
    finally:
        backends.backends["amd"] = backend
        vars(drivers).update(active)
        # An autotuner remembers its choices whatever the GPU, and would not try the other configurations on the next.
        for autotuner in live_instances(Autotuner) if driver.has_tuned else []:
            autotuner.cache.clear()


class Compiler(HIPBackend):
    def hash(self) -> str:
        """Keeps what the autotuner has chosen on the emulator out of the cache for real GPUs."""
        return f"{super().hash()}-wavetap"


class Driver(DriverBase):
    launcher_cls = Launcher

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.has_tuned = False
        self.utils = Utilities(session.gpu)
        self._device = _devices.setdefault(session.gpu.name, _FIRST_DEVICE + len(_devices))

    @classmethod
    def is_active(cls) -> bool:
        return True

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("hip", knobs.runtime.override_arch or self.session.gpu.name, self.session.gpu.wave_size)

    def get_current_device(self) -> int:
        return self._device

    def set_current_device(self, device: object) -> None:
        """There is only one."""

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return self.session.gpu.version[:2]

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cuda", 0) if self.session.cuda_is_cpu else torch.device("cpu")

    def map_python_to_cpp_type(self, ty: str) -> str:
        return str(ty_to_cpp(ty))

    def get_benchmarker(self) -> Callable[..., Any]:
        return self._count_instructions

    def _count_instructions(
        self, kernel_call: Callable[[], object], *, quantiles: Sequence[float] | None = None, **_: object
    ) -> Any:
        """The autotuner's measure of a configuration. The emulator has no timings, and a count is the same each time."""
        before, self.has_tuned = self.session.wave_instructions, True
        kernel_call()
        cost = float(self.session.wave_instructions - before)
        return cost if quantiles is None else [cost] * len(quantiles)

    # `triton.testing.do_bench` needs the rest. What it measures is the emulator's own speed.

    def get_device_interface(self) -> SimpleNamespace:
        return SimpleNamespace(
            Event=Event, synchronize=lambda device=None: None, current_device=self.get_current_device
        )

    def get_empty_cache_for_benchmark(self) -> None:
        return None

    def clear_cache(self, cache: None) -> None:
        """The emulator has no cache to clear."""


class Utilities:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu

    def get_device_properties(self, device: object = None) -> dict[str, int | str]:
        gpu = self._gpu
        return {
            "arch": gpu.name,
            "warpSize": gpu.wave_size,
            "multiprocessor_count": gpu.compute_units,
            "max_shared_mem": gpu.max_lds,
            "max_num_regs": gpu.vgprs,
            "max_threads_per_sm": gpu.max_waves * gpu.wave_size,
            "cooperativeLaunch": 1,
        }

    def load_binary(self, name: str, code: bytes, shared: int, device: int) -> tuple[Binary, Binary, int, int, int]:
        """The module, the function, its registers, its spills and its largest workgroup. Loading waits for a launch."""
        (kernel,) = kernels(code, kernel=name)
        binary = Binary(code, name)
        return binary, binary, kernel.vgprs, kernel.scratch // 4, kernel.max_workgroup_size or 1024

    def unload_module(self, module: Binary) -> None:
        """Loaded kernels are dropped as others take their place."""

    def set_printf_fifo_size(self, size: int) -> None:
        """The emulator drops no text."""
