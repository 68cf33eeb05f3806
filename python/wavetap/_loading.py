"""Keeps the kernels that were launched last, since loading and compiling one takes longer than a short launch."""

import os
import stat
import time
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import NamedTuple

from wavetap import _native
from wavetap._errors import ArgumentError
from wavetap._input import names, status_of

Checks = bool | str | Iterable[str]
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None

_MAX_IDLE = 128
_TIMESTAMP_TICK_NS = 20_000_000
"""A file that has changed within this time can change again and keep its timestamps."""

_idle: dict[Hashable, _native.Kernel] = {}
"""The least recently used come first. A kernel is taken out while it runs, so threads never share one."""


class Settings(NamedTuple):
    """The options that are fixed once a kernel is loaded."""

    checks: tuple[str, ...] | None
    """None for the checks that `wavetap check` makes by default."""
    suppressions: tuple[tuple[str, bytes], ...]
    """The name and the contents of each file."""
    tools: tuple[str, ...]
    threads: int | None
    shuffle: int | None
    stack: int


def settings_of(
    check: Checks,
    suppressions: Paths,
    tool: str | Iterable[str] | None,
    threads: int | None,
    shuffle: int | None,
    stack: int = _native.DEFAULT_STACK,
) -> Settings:
    checks = names(check) if isinstance(check, Iterable) else None if check else ()
    paths = [suppressions] if isinstance(suppressions, (str, os.PathLike)) else list(suppressions or ())
    if paths and checks == ():
        raise ArgumentError("suppressions only apply if the checks are on")
    if threads is not None:
        threads = whole_number("threads", threads, least=1)
    if shuffle is not None:
        shuffle = whole_number("shuffle", shuffle, bits=64)
    files = tuple((os.fspath(path), Path(path).read_bytes()) for path in paths)
    return Settings(checks, files, names(tool), threads, shuffle, whole_number("stack", stack))


def whole_number(option: str, value: int, *, least: int = 0, bits: int = 32) -> int:
    if not hasattr(value, "__index__") or not least <= int(value) < 1 << bits:
        raise ArgumentError(f"{option} is {value!r}, but must be an integer from {least} to 2^{bits} - 1")
    return int(value)


def take(
    code: str | bytes, target: str | None, kernel: str | None, settings: Settings, timeout: float | None
) -> tuple[_native.Kernel, Hashable]:
    """A loaded kernel, and the key under which it can be given back."""
    identity = code if isinstance(code, bytes) else _identity_of_file(code)
    key = None if identity is None else (identity, target, kernel, settings)
    return _idle.pop(key, None) or _native.Kernel(_native.Input(code, target, kernel, ()), settings, timeout), key


def give_back(kernel: _native.Kernel, key: Hashable) -> None:
    if key is None or kernel.is_spent:
        return
    _idle[key] = kernel
    if len(_idle) > _MAX_IDLE:
        # Other threads can take kernels meanwhile, which a copy of the keys is safe from.
        for oldest in list(_idle)[:-_MAX_IDLE]:
            _idle.pop(oldest, None)


def _identity_of_file(name: str) -> Hashable:
    """What changes if the code under this name does. None if nothing tells."""
    path = _native.file_of(name) if "://" in name and status_of(name) is None else name
    status = None if path is None else os.stat(path)
    if not status or not stat.S_ISREG(status.st_mode) or abs(time.time_ns() - status.st_ctime_ns) < _TIMESTAMP_TICK_NS:
        return None
    return name, status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns
