"""The stub of the extension module says what the module has."""

import subprocess
import sys


def test_the_stub_matches_the_module(tmp_path):
    ended = subprocess.run(
        [sys.executable, "-m", "mypy.stubtest", "wavetap._native"], cwd=tmp_path, check=False, capture_output=True
    )
    assert ended.returncode == 0, ended.stdout.decode()
