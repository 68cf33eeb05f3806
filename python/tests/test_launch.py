"""Results, findings, and how a launch gets on with the interpreter."""

import dataclasses
import json
import os
import pickle
import random
import shutil
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wavetap


def test_a_finding_has_the_keys_and_the_text_of_the_command(code, tmp_path):
    (tmp_path / "in").write_bytes(bytes(64))
    arguments = ["--kernel", "copy", "--grid", "1", "--block", "64", "in:in", "out:out:63", "--findings", "findings"]
    printed = subprocess.run(
        [os.environ["WAVETAP"], "check", code, *arguments], cwd=tmp_path, check=False, capture_output=True
    )
    with pytest.raises(wavetap.FindingError) as caught:
        wavetap.launch(code, "copy", grid=1, block=64, args=[bytes(64), bytearray(63)], check=True)
    (finding,) = pickle.loads(pickle.dumps(caught.value)).findings

    ours, theirs = dataclasses.asdict(finding), json.loads((tmp_path / "findings").read_text())
    assert ours.pop("text").replace("uint8[63]", "out:out:63") in printed.stderr.decode()
    for fields in (ours, theirs):
        del fields["fault_address"], fields["buffer"]["name"]
    assert ours == theirs


def test_the_report_and_the_statistics_are_those_of_the_command(command, code, tmp_path):
    options = [
        "--kernel",
        "copy",
        "--grid",
        "2",
        "--block",
        "40",
        "--tool",
        "profile",
        "--tool",
        "memtrace",
        "--report",
        "-",
    ]
    printed = command("launch", code, *options, f"out:{tmp_path}/a:80", f"out:{tmp_path}/b:80")
    for _ in range(2):
        arrays = [np.zeros(208, np.uint8) for _ in range(2)]
        aligned = [array[-array.ctypes.data % 128 :][:80] for array in arrays]
        result = wavetap.launch(code, "copy", grid=2, block=40, args=aligned, tool=["profile", "memtrace"])
        assert json.loads(result.report.json) == json.loads(printed)
    assert result.stats.waves == 2
    assert result.report.traffic.bytes >= 160
    assert sum(line.lane_instructions for line in result.report.lines) == result.report.lane_instructions
    result.report.save(tmp_path / "report.json")
    assert "copy" in command("report", tmp_path / "report.json")


def test_checks_and_tools_go_together(code):
    options = {"grid": 2, "block": 64, "check": True, "tool": ["profile", "memtrace"]}
    result = wavetap.launch(code, "copy", args=[bytes(128), bytearray(128)], **options)
    assert (result.findings, result.report.partial) == ([], False)
    with pytest.raises(wavetap.FindingError) as caught:
        wavetap.launch(code, "copy", args=[bytes(128), bytearray(127)], **options)
    assert [finding.kind for finding in caught.value.findings] == ["out-of-bounds"]


def test_a_warning_does_not_raise(code):
    with pytest.warns(wavetap.FindingWarning, match="same value") as warnings:
        result = wavetap.launch(code, "vote", grid=2, block=1, args=[bytearray(4)], check=True)
    assert [finding.severity for finding in result.findings] == ["warning"]
    assert warnings[0].filename == __file__


def test_checks_can_be_chosen_and_suppressed(code, tmp_path):
    def shift(**options):
        data = np.zeros(129, np.uint8)
        return wavetap.launch(code, "copy", grid=1, block=128, args=[data[1:], data[:-1]], **options)

    with pytest.raises(wavetap.FindingError, match=r"\[race\]"):
        shift(check="race")
    assert shift(check=["out-of-bounds", "uninitialized"]).findings == []
    (tmp_path / "known").write_text("version 1\nrace kernel:copy\n")
    assert shift(check=True, suppressions=tmp_path / "known").findings == []


def test_each_launch_starts_afresh(code):
    out, loaded = np.zeros(1, np.int32), code.read_bytes()
    for _ in range(3):
        wavetap.launch(loaded, "count", grid=1, block=1, args=[out])
        assert out[0] == 41
    for size in (5, 9):
        with pytest.raises(wavetap.FindingError, match=f"which has {size} bytes"):
            wavetap.launch(loaded, "copy", grid=1, block=10, args=[bytes(10), bytearray(size)], check=True)


@pytest.mark.parametrize("pause", [0, 0.05])
def test_a_rewritten_file_is_loaded_again(code, tmp_path, pause):
    path, out = tmp_path / "kernels.hsaco", np.zeros(1, np.int32)
    shutil.copy(code, path)
    sections = subprocess.run(["readelf", "-SW", path], check=False, capture_output=True, text=True).stdout
    offset = int(sections.partition(" .data ")[2].split()[2], 16)
    for start in range(3):
        with open(path, "r+b") as file:
            os.pwrite(file.fileno(), np.int32(start).tobytes(), offset)
        time.sleep(pause)
        wavetap.launch(path, "count", grid=1, block=1, args=[out])
        assert out[0] == start + 1


def test_no_pointer_leads_outside_the_arrays(code):
    victim, own, generator = bytearray(16), np.zeros(16, np.uint8), random.Random(1)
    near = np.frombuffer(victim, np.uint8).ctypes.data - own.ctypes.data
    offsets = [near, *(near + (step << 37) for step in range(-3, 4)), -1, 16, -own.ctypes.data]
    for offset in offsets + [generator.getrandbits(bits) + 16 for bits in range(1, 63)]:
        with pytest.raises(wavetap.FindingError):
            wavetap.launch(code, "poke", grid=1, block=1, args=[own, np.int64(offset)])
    assert not any(victim)


def spin(code, flags, **options):
    return wavetap.launch(code, "spin", grid=8, block=1, args=[flags, np.uint32(7)], **options)


def when_spinning(flags, action):
    def wait_and_act():
        while not flags[1]:
            time.sleep(0.01)
        action()

    threading.Thread(target=wait_and_act, daemon=True).start()


def test_other_threads_run_meanwhile(code):
    flags = np.zeros(10, np.uint32)
    when_spinning(flags, lambda: flags.put(0, 1))
    assert spin(code, flags, timeout=60).stats.waves == 8


def test_threads_can_launch_one_kernel_at_once(code):
    def copy(seed):
        source, destination = random.Random(seed).randbytes(6400), bytearray(6400)
        wavetap.launch(code, "copy", grid=100, block=64, args=[source, destination])
        return source == destination

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(copy, range(200)))


def test_a_timeout_says_where_the_waves_are(code):
    with pytest.raises(wavetap.FindingError) as caught:
        spin(code, np.zeros(10, np.uint32), timeout=0.2)
    assert (caught.value.findings[0].kind, caught.value.findings[0].kernel) == ("timeout", "spin")


@pytest.mark.parametrize("threads", [1, 2, 4, 8])
def test_ctrl_c_stops_a_kernel(code, threads):
    flags = np.zeros(10, np.uint32)
    when_spinning(flags, lambda: os.kill(os.getpid(), signal.SIGINT))
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        spin(code, flags, threads=threads, timeout=60)
    assert time.monotonic() - start < 60, "it was the time limit that stopped the kernel"
