"""The types of the extension module, whose source is in `crates/python`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import final

from typing_extensions import Self

__all__ = [
    "DEFAULT_STACK",
    "VERSION",
    "Argument",
    "Gpu",
    "Input",
    "Kernel",
    "check_options",
    "disassemble",
    "file_of",
    "kernels",
    "objects",
]

VERSION: str
DEFAULT_STACK: int

@final
class Input:
    def __new__(
        cls, code: str | bytes, target: str | None, kernel: str | None, excluded_paths: Sequence[str]
    ) -> Self: ...

def check_options(settings: object, timeout: float | None) -> None: ...
def file_of(uri: str) -> Path | None: ...
def objects(input: Input) -> list[str]: ...
def kernels(input: Input, block: int | None, lds: int) -> list[str]: ...
def disassemble(input: Input, *, json: bool, line_numbers: bool, source: bool, live: bool) -> bytes: ...

@final
class Gpu:
    def __new__(cls, name: str) -> Self: ...
    @property
    def name(self) -> str: ...
    @property
    def version(self) -> tuple[int, int, int]: ...
    @property
    def wave_size(self) -> int: ...
    @property
    def compute_units(self) -> int: ...
    @property
    def max_lds(self) -> int: ...
    @property
    def vgprs(self) -> int: ...
    @property
    def max_waves(self) -> int: ...

@final
class Argument:
    @staticmethod
    def null() -> Argument: ...
    @staticmethod
    def scalar(text: str, bytes: bytes, number: str | None) -> Argument: ...
    @staticmethod
    def raw(text: str, bytes: bytes) -> Argument: ...
    @staticmethod
    def lds(size: int) -> Argument: ...
    @staticmethod
    def structure(members: Sequence[Argument]) -> Argument: ...
    @staticmethod
    def buffer(text: str, name: str, view: memoryview, element: str | None, is_apart: bool) -> Argument: ...
    @staticmethod
    def tensor(
        text: str, name: str, owner: object, addresses: tuple[int, int, int], element: str | None, is_apart: bool
    ) -> Argument: ...

@final
class Kernel:
    def __new__(cls, input: Input, settings: object, timeout: float | None) -> Self: ...
    @property
    def is_spent(self) -> bool: ...
    def refuse_argument(self, problem: str) -> Exception: ...
    def launch(
        self,
        shape: tuple[Sequence[int], Sequence[int], int],
        arguments: Sequence[Argument],
        timeout: float | None,
        find_reachable: Callable[[], Sequence[Argument]] | None,
    ) -> str: ...
