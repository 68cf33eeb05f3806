"""The pytest plugin, on a suite that was written for a GPU."""

import pytest

CONFTEST = """
import triton
TARGET = triton.runtime.driver.active.get_current_target()
"""

SUITE = """
import pytest, torch, triton, triton.language as tl
from conftest import TARGET

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

@triton.jit(debug=True)
def fill(x, n):
    tl.device_assert(n > 0)
    tl.store(x + tl.arange(0, 8), 1, tl.arange(0, 8) < n)

def run(n):
    x = torch.zeros(8, device="cuda")[:4]
    fill[(1,)](x, n)
    torch.cuda.synchronize()
    assert x.sum() == 4

def test_clean():
    assert TARGET.arch == "gfx1100"
    run(4)

def test_overrun():
    run(5)

def test_swallowed():
    try:
        run(5)
    except Exception:
        pytest.skip("no such kernel")

def test_expected():
    with pytest.raises(RuntimeError):
        run(5)

def test_assertion():
    try:
        run(0)
    except RuntimeError:
        pass

def test_clean_afterwards():
    run(4)
"""


@pytest.fixture
def failures(pytester):
    pytester.makeconftest(CONFTEST)
    pytester.makepyfile(test_suite=SUITE)

    def run(*options):
        result = pytester.runpytest_subprocess("--wavetap-gpu", "gfx1100", *options)
        names = {line.split("::")[1].split()[0] for line in result.outlines if line.startswith("FAILED")}
        result.assert_outcomes(failed=len(names), passed=6 - len(names))
        return names, result.stdout.str()

    return run


def test_a_finding_fails_the_test_that_caused_it(failures):
    names, printed = failures("--wavetap-check")
    assert names == {"test_overrun", "test_swallowed"}
    assert "test_suite.py:9 in fill" in printed


def test_it_works_in_the_workers_of_xdist(failures):
    assert failures("--wavetap-check", "-n", "1")[0] == {"test_overrun", "test_swallowed"}


def test_checks_are_off_unless_asked_for(failures):
    assert failures()[0] == {"test_expected"}


def test_without_a_gpu_it_does_nothing(pytester):
    pytester.makepyfile("import sys\ndef test_light(): assert not {'triton', 'torch', 'numpy'} & set(sys.modules)")
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
    for options, problem in [(["--wavetap-check"], "needs --wavetap-gpu"), (["--wavetap-gpu", "gfx9999"], "gfx9999")]:
        result = pytester.runpytest_subprocess(*options)
        assert result.ret == pytest.ExitCode.USAGE_ERROR and problem in result.stderr.str()
