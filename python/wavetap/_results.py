"""What comes of a launch."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from wavetap._findings import Finding, parse_finding
from wavetap._json import adopt, adopt_key


@dataclass(frozen=True)
class Stats:
    """What a kernel has executed. The attributes are the keys that `--stats` writes."""

    version: int
    waves: int
    wave_instructions: int
    lane_instructions: int
    tiers: dict[str, int]
    fallbacks: int


@dataclass(frozen=True)
class LineCounts:
    """The instructions that ran for one source line."""

    file: str
    line: int
    wave_instructions: int
    lane_instructions: int
    lane_slots: int


@dataclass(frozen=True)
class Traffic:
    """The sums over some accesses of memory."""

    waves: int
    bytes: int
    cache_lines: int
    cached_waves: int
    bank_conflicts: int
    lds_waves: int


@dataclass(frozen=True)
class LineTraffic(Traffic):
    """The accesses of one source line."""

    file: str
    line: int


@dataclass(frozen=True)
class Report:
    """What the tools have counted. The attributes of a tool that did not run are None."""

    tools: list[str]
    partial: bool
    json: str = field(repr=False)
    """The whole report, as `--report` writes it."""
    wave_instructions: int | None = None
    lane_instructions: int | None = None
    lane_slots: int | None = None
    lines: list[LineCounts] | None = None
    traffic: Traffic | None = None
    traffic_by_line: list[LineTraffic] | None = None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file for `wavetap report`."""
        Path(path).write_text(self.json, encoding="utf-8")


@dataclass(frozen=True)
class Result:
    """What came of a launch."""

    stats: Stats
    findings: list[Finding]
    """Only warnings, unless the result is that of a `FindingError`."""
    report: Report | None
    """What `tool` has counted."""
    unchecked: list[str]
    """Sentences about what `check` could not cover."""


def parse_result(text: str) -> Result:
    fields = adopt_key(json.loads(text), "stats", Stats)
    fields["findings"] = [parse_finding(finding) for finding in fields["findings"]]
    if fields["report"] is not None:
        report = json.loads(fields["report"]) | {"json": fields["report"]}
        for key, cls in [("lines", LineCounts), ("traffic", Traffic), ("traffic_by_line", LineTraffic)]:
            adopt_key(report, key, cls)
        fields["report"] = adopt(Report, report)
    return adopt(Result, fields)
