"""How code is given: as a path, a URI or bytes."""

import os
from collections.abc import Iterable

from wavetap._errors import ArgumentError

Code = str | os.PathLike[str] | bytes | bytearray | memoryview


def name_or_bytes(code: Code) -> str | bytes:
    if isinstance(code, (bytes, bytearray, memoryview)):
        return bytes(code)
    if isinstance(code, (str, os.PathLike)):
        return os.fsdecode(code)
    raise ArgumentError(f"code must be a path, a URI or bytes, not {type(code).__name__}")


def status_of(name: str) -> os.stat_result | None:
    """The status of the file that a path names, or None for a URI. A missing file raises Python's usual error."""
    return None if "://" in name and not os.path.exists(name) else os.stat(name)


def names(value: str | Iterable[str] | None) -> tuple[str, ...]:
    """An option that takes one name or several."""
    if value is None:
        return ()
    return (value,) if isinstance(value, str) else tuple(value)
