"""The listing functions give what the commands print, which their own tests hold against LLVM's tools."""

import dataclasses
import json
import os
import zipfile

import pytest

import wavetap


def assert_same(values, printed):
    rows = [json.loads(line) for line in printed.splitlines()]
    assert rows
    for value, row in zip(values, rows, strict=True):
        fields = dataclasses.asdict(value)
        assert {key: fields.pop(key) for key in row} == row
        assert not any(fields.values())


def test_objects_and_kernels_have_the_keys_of_the_json(command, program):
    assert_same(wavetap.objects(program), command("ls", "--json", program))
    assert_same(wavetap.kernels(program), command("kernels", "--json", program))
    options = ["--json", "--target", "gfx1100", "--kernel", "formats", "--block", "128", "--lds", "40000"]
    chosen = wavetap.kernels(program, target="gfx1100", kernel="formats", block=128, lds=40000)
    assert_same(chosen, command("kernels", *options, program))
    assert (chosen[0].demangled, chosen[0].arguments[0].size) == ("formats(int)", 4)


def test_the_listing_is_that_of_disasm(command, code):
    assert wavetap.disassemble(code, source=True, live=True) == command("disasm", "-S", "--live", code)
    printed = command("disasm", "--json", "-l", "--live", "--kernel", "saxpy", code)
    assert_same(wavetap.instructions(code, kernel="saxpy", line_numbers=True, live=True), printed)


def test_code_can_be_bytes_a_uri_or_a_package(program, tmp_path):
    with zipfile.ZipFile(tmp_path / "app.whl", "w", zipfile.ZIP_DEFLATED) as package:
        package.write(program, "app/printing")
    (chosen,) = wavetap.objects(program, target="gfx942")
    names = {"formats(int)", "everyone()", "escapes()", "asserts(int)"}
    for code in [program.read_bytes(), bytearray(program.read_bytes()), chosen.uri, tmp_path / "app.whl", tmp_path]:
        assert {kernel.demangled for kernel in wavetap.kernels(code, target="gfx942")} == names


def test_bad_input_names_its_cause(code, program, tmp_path):
    with pytest.raises(FileNotFoundError):
        wavetap.kernels(tmp_path / "missing")
    with pytest.raises(wavetap.Error, match="no AMD GPU code"):
        wavetap.objects(b"plain text")
    with pytest.raises(wavetap.Error, match="no code for gfx90a; the input has gfx1100, gfx942"):
        wavetap.kernels(program, target="gfx90a")
    with pytest.raises(wavetap.ArgumentError, match="not int"):
        wavetap.disassemble(7)


def test_a_damaged_file_is_not_left_out_silently(code, tmp_path):
    (tmp_path / "good.hsaco").write_bytes(code.read_bytes())
    (tmp_path / "cut.hsaco").write_bytes(code.read_bytes()[:2000])
    with pytest.raises(wavetap.Error, match="cut.hsaco"):
        wavetap.kernels(tmp_path)
    assert len(wavetap.objects(tmp_path, exclude_path="cut.*")) == 1


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_child_of_a_fork_can_search(program):
    count = len(wavetap.kernels(program))
    if (child := os.fork()) == 0:
        os._exit(len(wavetap.kernels(program)))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == count
