"""What is wrong with a kernel. The attributes are the keys that `--findings` writes."""

from dataclasses import dataclass, field
from typing import Literal

from wavetap._json import Json, adopt, adopt_key


@dataclass(frozen=True)
class Original:
    """Where an instruction of instrumented code comes from."""

    address: int
    inserted: bool


@dataclass(frozen=True)
class Frame:
    """One function of a call stack."""

    function: str | None
    file: str | None
    line: int | None
    address: int
    original: Original | None
    inlined: bool


@dataclass(frozen=True)
class Wave:
    """A wave of the launch, and perhaps one of its lanes. For Triton, `workgroup` holds the program IDs."""

    workgroup: list[int]
    index: int
    lane: int | None


@dataclass(frozen=True)
class BufferOffset:
    """An address, in bytes from the start of the array that it is in or near."""

    name: str
    offset: int
    size: int


@dataclass(frozen=True)
class Place:
    """An instruction of a running kernel. `file` and `line` are those of the innermost frame in the user's own code."""

    message: str
    kernel: str | None
    demangled: str | None
    uri: str | None
    address: int | None
    original: Original | None
    instruction: str | None
    file: str | None
    line: int | None
    frames: list[Frame]
    wave: Wave | None


@dataclass(frozen=True)
class Related(Place):
    """Another instruction that plays a part in a finding, such as the other access of a race."""


@dataclass(frozen=True)
class Finding(Place):
    """One problem in a kernel. `str()` gives the text that the command prints."""

    version: int
    kind: str
    severity: Literal["error", "warning"]
    count: int
    fault_address: int | None
    buffer: BufferOffset | None
    related: list[Related]
    notes: list[str]
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


def parse_finding(fields: Json) -> Finding:
    for place in [fields, *fields["related"]]:
        for located in [place, *place["frames"]]:
            adopt_key(located, "original", Original)
        adopt_key(place, "frames", Frame)
        adopt_key(place, "wave", Wave)
    adopt_key(fields, "related", Related)
    return adopt(Finding, adopt_key(fields, "buffer", BufferOffset))
