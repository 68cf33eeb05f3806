"""What the tests share. `cargo xtask python` runs them, and names the command in $WAVETAP."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import wavetap

pytest_plugins = ["pytester"]

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
sys.path.append(str(ROOT / "bench"))


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="session")
def command():
    """Runs `wavetap`, and returns what it prints."""
    return lambda *arguments: output_of(os.environ["WAVETAP"], *arguments)


@pytest.fixture(scope="session")
def code(tmp_path_factory):
    path = tmp_path_factory.mktemp("code") / "kernels.hsaco"
    flags = "-O2 -g --target=amdgcn-amd-amdhsa -mcpu=gfx942 -nogpulib -nostdlib"
    output_of("clang-22", *flags.split(), HERE / "kernels.cpp", "-o", path)
    return path


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    """A HIP program with code for two GPUs."""
    path, hipcc = tmp_path_factory.mktemp("program") / "printing", output_of(ROOT / "scripts/rocm-stack").strip()
    output_of(f"{hipcc}/bin/hipcc", "-O2", "-g", "--offload-arch=gfx942,gfx1100", HERE / "printing.hip", "-o", path)
    return path


@pytest.fixture
def line_of(request):
    """The number of the line that ends with this comment, in the test's own file or in another beside it."""

    def find(comment, file=request.path.name):
        lines = (HERE / file).read_text().splitlines()
        (number,) = (number for number, line in enumerate(lines, 1) if line.endswith((f"# {comment}", f"// {comment}")))
        return number

    return find


@pytest.fixture(scope="session", autouse=True)
def fresh_triton_cache(tmp_path_factory):
    """A kernel from the cache would have the paths of another checkout."""
    os.environ["TRITON_CACHE_DIR"] = str(tmp_path_factory.mktemp("triton"))


@pytest.fixture(autouse=True)
def deactivate_triton():
    yield
    wavetap.triton.deactivate()
