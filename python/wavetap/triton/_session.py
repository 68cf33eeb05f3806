"""What one call of `activate` has asked for, and what has come of it."""

from collections.abc import Callable
from dataclasses import dataclass

from wavetap._errors import FindingError
from wavetap._loading import Settings
from wavetap._native import Gpu
from wavetap._results import Result

error_listeners: list[Callable[[FindingError], None]] = []
"""Told of each error before it is raised, so that the pytest plugin also learns of those that a test swallows."""


@dataclass
class Session:
    gpu: Gpu
    settings: Settings
    timeout: float | None
    cuda_is_cpu: bool = False
    last_result: Result | None = None
    wave_instructions: int = 0
    """The sum over all launches."""

    @property
    def is_checking(self) -> bool:
        return self.settings.checks != ()
