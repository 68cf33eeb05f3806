"""Lists code objects and kernels, and disassembles them. The attributes are the keys of the commands' JSON."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from io import BytesIO

from wavetap import _native
from wavetap._input import Code, name_or_bytes, names, status_of
from wavetap._json import adopt, adopt_key


@dataclass(frozen=True)
class CodeObject:
    """A row of `wavetap ls`. Every function of the package takes its `uri` as code."""

    uri: str
    kind: str
    target: str
    size: int
    version: int | None
    bundle: int
    container: str
    member: str | None
    path: str | None
    id: str | None


@dataclass(frozen=True)
class KernelArgument:
    """What a kernel's metadata says about one of its explicit or hidden arguments."""

    offset: int
    size: int
    kind: str
    name: str | None
    type_name: str | None
    address_space: str | None
    access: str | None


@dataclass(frozen=True)
class Kernel:
    """A row of `wavetap kernels`. The attributes from `entry` on are None unless `kernel=` has chosen it."""

    uri: str
    target: str
    name: str
    demangled: str
    vgprs: int
    agprs: int | None
    sgprs: int
    vgpr_spills: int
    sgpr_spills: int
    lds: int
    scratch: int
    dynamic_stack: bool
    wave_size: int
    waves_per_simd: int
    limiter: str
    code_size: int
    entry: int | None = None
    descriptor_address: int | None = None
    kernarg_size: int | None = None
    max_workgroup_size: int | None = None
    required_workgroup_size: list[int] | None = None
    arguments: list[KernelArgument] | None = None
    descriptor: dict[str, int] | None = None
    notes: list[str] | None = None


@dataclass(frozen=True)
class Instruction:
    """A row of `wavetap disasm --json`. The attributes from `function` on are only set where they apply."""

    uri: str
    address: int
    bytes: str
    text: str
    function: str | None = None
    reference: str | None = None
    relocation: str | None = None
    file: str | None = None
    line: int | None = None
    live: list[str] | None = None
    live_vgprs: int | None = None
    live_agprs: int | None = None
    live_sgprs: int | None = None
    peak: bool = False


Globs = str | Iterable[str] | None


def _input(code: Code, target: str | None, kernel: str | None, exclude_path: Globs) -> _native.Input:
    source = name_or_bytes(code)
    if isinstance(source, str):
        status_of(source)
    return _native.Input(source, target, kernel, names(exclude_path))


def objects(
    code: Code, *, target: str | None = None, kernel: str | None = None, exclude_path: Globs = None
) -> list[CodeObject]:
    """The code objects in a file, a package, a directory or bytes, as `wavetap ls` lists them."""
    arrays = _native.objects(_input(code, target, kernel, exclude_path))
    return [adopt(CodeObject, row) for array in arrays for row in json.loads(array)]


def kernels(
    code: Code,
    *,
    target: str | None = None,
    kernel: str | None = None,
    exclude_path: Globs = None,
    block: int | None = None,
    lds: int = 0,
) -> list[Kernel]:
    """The kernels and what they need, as `wavetap kernels` lists them.

    `block` is the number of work-items in a workgroup, and `lds` its dynamic LDS. The occupancy depends on both.
    """
    arrays = _native.kernels(_input(code, target, kernel, exclude_path), block, lds)
    return [adopt(Kernel, adopt_key(row, "arguments", KernelArgument)) for array in arrays for row in json.loads(array)]


def disassemble(
    code: Code,
    *,
    target: str | None = None,
    kernel: str | None = None,
    exclude_path: Globs = None,
    line_numbers: bool = False,
    source: bool = False,
    live: bool = False,
) -> str:
    """The listing that `wavetap disasm` prints."""
    searched = _input(code, target, kernel, exclude_path)
    return _native.disassemble(searched, json=False, line_numbers=line_numbers, source=source, live=live).decode()


def instructions(
    code: Code,
    *,
    target: str | None = None,
    kernel: str | None = None,
    exclude_path: Globs = None,
    line_numbers: bool = False,
    live: bool = False,
) -> Iterator[Instruction]:
    """The instructions of that listing, one by one."""
    searched = _input(code, target, kernel, exclude_path)
    lines = _native.disassemble(searched, json=True, line_numbers=line_numbers, source=False, live=live)
    return (adopt(Instruction, json.loads(line)) for line in BytesIO(lines))
