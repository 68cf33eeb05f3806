"""The build backend: maturin, which builds the extension module, and one more step that adds the `wavetap` command.

The command must be an executable of its own, and no script that calls the module, because `wavetap run` preloads that
very file into other programs.
"""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import maturin
from maturin import (
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]

Settings = Mapping[str, Any] | None

# Otherwise maturin warns that it is not the backend.
os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"


def build_wheel(wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None) -> str:
    with _command_as_data():
        return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    with _command_as_data():
        return str(maturin.build_editable(wheel_directory, config_settings, metadata_directory))


@contextmanager
def _command_as_data() -> Iterator[None]:
    """maturin puts the folder `MODULE.data` into the wheel, and installers move its `scripts` to their `bin`."""
    executable, data = _build_command(), Path("wavetap._native.data")
    (data / "scripts").mkdir(parents=True, exist_ok=True)
    try:
        shutil.copy(executable, data / "scripts")
        yield
    finally:
        shutil.rmtree(data)


def _build_command() -> str:
    if shutil.which("cargo") is None:
        raise SystemExit("Building wavetap from its source needs Rust 1.95 or later, and `cargo` was not found.")
    packages = "--package wavetap --package wavetap-python --features wavetap-python/wheel"
    command = f"cargo build --release --locked {packages} --bin wavetap --message-format json-render-diagnostics"
    lines = subprocess.run(command.split(), check=True, stdout=subprocess.PIPE).stdout.splitlines()
    return next(str(message["executable"]) for message in map(json.loads, lines) if message.get("executable"))
