"""`printf` and `assert` with no runtime, from Python and from the command."""

import os
import subprocess

import numpy as np
import pytest

import wavetap

pytestmark = pytest.mark.filterwarnings("error::wavetap.FindingWarning")


@pytest.mark.parametrize("target", ["gfx942", "gfx1100"])
def test_printf_gives_what_the_runtime_of_hip_prints(command, program, capsys, target):
    expected = command("run", "--gpu", target, "--", program)
    assert expected.count("\n") == 4
    wavetap.launch(program, "formats", target=target, grid=1, block=1, args=[np.int32(-7)], check=True)
    assert capsys.readouterr().out == expected
    options = f"--target {target} --kernel formats --grid 1 --block 1 i32:-7"
    assert command("launch", program, *options.split()) == expected


@pytest.mark.parametrize("options", [{}, {"check": True}, {"shuffle": 1}, {"tool": "profile"}])
def test_no_line_is_lost(program, capsys, options):
    for _ in range(2):
        wavetap.launch(program, "everyone", target="gfx1100", grid=40, block=100, **options)
        assert sorted(map(int, capsys.readouterr().out.split())) == list(range(4000))


def test_control_characters_stay_text(command, program, capsys):
    wavetap.launch(program, "escapes", target="gfx942", grid=1, block=1)
    printed = command("launch", program, *["--target", "gfx942", "--kernel", "escapes", "--grid", "1", "--block", "1"])
    assert capsys.readouterr().out == printed
    assert printed.strip().isprintable() and "[2J" in printed


def test_text_stays_out_of_a_result_on_standard_output(command, program):
    options = "--target gfx942 --kernel everyone --grid 1 --block 2 --stats -"
    assert command("launch", program, *options.split()).startswith("{")


def test_a_failed_assert_is_a_finding_with_its_message(program, capsys):
    message = "assertion `threadIdx.x != n' failed"
    with pytest.raises(wavetap.FindingError, match=message) as caught:
        wavetap.launch(program, "asserts", target="gfx942", grid=1, block=8, args=[np.int32(3)])
    assert caught.value.findings[0].kind == "trap"
    assert message in capsys.readouterr().err
    options = ["--target", "gfx942", "--kernel", "asserts", "--grid", "1", "--block", "8", "i32:3"]
    ended = subprocess.run(
        [os.environ["WAVETAP"], "launch", program, *options], check=False, capture_output=True, text=True
    )
    assert (ended.returncode, message in ended.stderr) == (3, True)
