"""Launches one compiled kernel, with its arguments laid out as Triton's own launcher for HIP does it."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from triton.runtime import _allocation
from triton.runtime import driver as drivers

from wavetap import _loading
from wavetap._arrays import Unusable
from wavetap._errors import ArgumentError, FindingError, UnsupportedError
from wavetap._launch import conclude, dimensions
from wavetap._native import Argument
from wavetap.triton import _values
from wavetap.triton._reachable import reachable_tensors
from wavetap.triton._session import Session, error_listeners

Hook = Callable[[object], object] | None


class Binary(NamedTuple):
    code: bytes
    kernel: str


class Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self._names = [str(name) for name in source.signature]
        self._types = list(source.signature.values())
        self._metadata = metadata
        self._constants = getattr(source, "constants", {})
        if metadata.num_ctas > 1:
            raise UnsupportedError(f"num_ctas is {metadata.num_ctas}, but the emulator has no clusters of workgroups")

    def __call__(
        self,
        x: int,
        y: int,
        z: int,
        stream: object,
        binary: Binary,
        packed_metadata: object,
        launch_metadata: object,
        enter_hook: Hook,
        exit_hook: Hook,
        *args: object,
    ) -> None:
        __tracebackhide__ = True
        if enter_hook is not None:
            enter_hook(launch_metadata)
        if 0 not in (x, y, z):
            self._launch(drivers.active.session, binary, dimensions("grid", (x, y, z)), args)
        if exit_hook is not None:
            exit_hook(launch_metadata)

    def _launch(self, session: Session, binary: Binary, grid: list[int], args: Sequence[object]) -> None:
        __tracebackhide__ = True
        metadata = self._metadata
        if len(args) != len(self._names):
            raise self._refuse(f"expected {len(self._names)} arguments, got {len(args)}")
        values = [*_flatten(self._names, self._types, args), *self._scratch(math.prod(grid))]
        arguments = [self._convert(name, kind, value, session) for name, kind, value in values]
        shape = grid, [metadata.num_warps * metadata.warp_size, 1, 1], metadata.shared

        def find_reachable() -> list[Argument]:
            return reachable_tensors(value for _, _, value in values)

        loaded, key = _loading.take(binary.code, session.gpu.name, binary.kernel, session.settings, session.timeout)
        try:
            session.last_result = conclude(loaded.launch(shape, arguments, session.timeout, find_reachable))
            session.wave_instructions += session.last_result.stats.wave_instructions
        except FindingError as error:
            session.last_result = error.result
            error.context = self._describe(grid)
            for listener in error_listeners:
                listener(error)
            raise
        finally:
            _loading.give_back(loaded, key)

    def _convert(self, name: str, kind: str, value: object, session: Session) -> Argument:
        try:
            if kind.startswith("*"):
                return _values.pointer(name, value, is_exact=session.is_checking)
            return _values.scalar(kind, value)
        except Unusable as problem:
            raise self._refuse(f"{name} is {problem}") from None

    def _scratch(self, programs: int) -> Iterator[tuple[str, str, object]]:
        """The two pointers that the compiler adds after the kernel's own parameters."""
        for kind, allocator in [("global", "_allocator"), ("profile", "_profile_allocator")]:
            size, memory = programs * (getattr(self._metadata, f"{kind}_scratch_size", 0) or 0), None
            if size:
                align = getattr(self._metadata, f"{kind}_scratch_align")
                is_default = kind == "profile" and not _allocation.has_profile_allocator()
                memory = bytearray(size) if is_default else getattr(_allocation, allocator).get()(size, align, 0)
            yield f"the {kind} scratch", "*i8", memory

    def _describe(self, grid: list[int]) -> str:
        """Tells which of an autotuner's configurations this is."""
        constants = [f"{self._names[path[0]]}={value!r}" for path, value in self._constants.items() if len(path) == 1]
        return (
            f"the launch had {', '.join([f'the grid {tuple(grid)}', *constants])}, num_warps={self._metadata.num_warps}"
        )

    def _refuse(self, problem: str) -> ArgumentError:
        parameters = ", ".join(f"{name}: {kind}" for name, kind in zip(self._names, self._types, strict=True))
        return ArgumentError(f"{problem}\n{self._metadata.name} takes ({parameters})")


def _flatten(names: Iterable[str], types: Iterable[Any], values: Iterable[Any]) -> Iterator[tuple[str, str, object]]:
    """The name, the type and the value of each parameter that is left once the kernel is compiled."""
    for name, kind, value in zip(names, types, values, strict=False):
        if isinstance(kind, tuple):
            yield from _flatten((f"{name}[{index}]" for index in range(len(kind))), kind, value)
        elif kind.startswith("tensordesc"):
            from triton.backends.driver import decompose_descriptor, expand_signature

            parts = expand_signature([kind], None, "tensordesc")
            yield from _flatten([name] * len(parts), parts, decompose_descriptor(value))
        elif kind != "constexpr":
            yield name, kind, value
