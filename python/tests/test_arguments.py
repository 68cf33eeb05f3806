"""What `launch` makes of each kind of value."""

import array
import ctypes
import mmap

import ml_dtypes
import numpy as np
import pytest
import torch

import wavetap


def saxpy(code, n, x, y, **options):
    return wavetap.launch(code, "saxpy", grid=2, block=64, args=[np.uint32(n), np.float32(2), x, y], **options)


def copy(code, source, destination, size):
    return wavetap.launch(code, "copy", grid=1, block=size, args=[source, destination])


@pytest.mark.parametrize("make", [np.array, torch.tensor, lambda values: array.array("f", values)])
def test_arrays_are_changed_in_place(code, make):
    values = np.arange(100, dtype=np.float32)
    x, y = make(values), make(values + 1)
    saxpy(code, 100, x, y)
    assert np.array_equal(y, 3 * values + 1)


def test_any_buffer_will_do(code):
    bfloats = np.ones(4, ml_dtypes.bfloat16)
    for destination in [bytearray(8), mmap.mmap(-1, 8), (ctypes.c_int * 2)(), np.zeros((), np.complex64), bfloats]:
        copy(code, b"abcdefgh", destination, 8)
        assert (destination.tobytes() if destination is bfloats else bytes(destination)) == b"abcdefgh"


def test_a_tuple_is_a_struct_that_can_hold_arrays(code):
    out = np.zeros(4, np.int32)
    wavetap.launch(code, "fill", grid=1, block=4, args=[(out, np.int16(-3), ctypes.c_double(10))])
    assert out.tolist() == [10, 7, 4, 1]


def test_an_array_can_be_passed_twice(code):
    x = np.ones(100, np.float32)
    saxpy(code, 100, x, x, check=True)
    assert (x == 3).all()


@pytest.mark.parametrize("check", [False, True])
@pytest.mark.parametrize("make", [np.zeros, torch.zeros])
def test_an_overrun_does_not_reach_the_array_next_to_it(code, line_of, make, check):
    both = make(200, dtype=np.float32 if make is np.zeros else torch.float32)
    with pytest.raises(wavetap.FindingError) as caught:
        saxpy(code, 101, both[100:] + 1, both[:100], check=check)
    with pytest.raises(wavetap.FindingError):
        wavetap.launch(code, "poke", grid=1, block=1, args=[(both[100:],), np.int64(-1)], check=check)
    finding = caught.value.findings[0]
    assert (finding.line, finding.buffer.offset, finding.buffer.size) == (line_of("saxpy", "kernels.cpp"), 400, 400)
    assert not both[100:].any()


@pytest.mark.filterwarnings("ignore:.*not writable")
def test_a_store_to_a_read_only_array_is_a_finding(code, tmp_path):
    frozen = np.zeros(8, np.uint8)
    view = frozen.view()
    view.flags.writeable = False
    frozen.tofile(tmp_path / "data")
    mapped = np.memmap(tmp_path / "data", mode="r")
    for destination in [view, bytes(8), mapped, torch.from_numpy(mapped)]:
        with pytest.raises(wavetap.FindingError, match="read-only memory"):
            copy(code, b"abcdefgh", destination, 8)
    # The other argument makes the same bytes writable, but not through this one.
    with pytest.raises(wavetap.FindingError, match="read-only memory"):
        copy(code, frozen, view, 8)
    assert not frozen.any()


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        (np.zeros(200, np.float32)[::2], "not contiguous"),
        (np.zeros((10, 10), np.float32).T, "not contiguous"),
        (torch.zeros(10, 10).T, "not contiguous"),
        (np.zeros(100), "holds float64, but argument 4 points to float32"),
        (torch.zeros(100, dtype=torch.float16), "holds float16"),
        (np.zeros(100, ">f4"), "big-endian"),
        (np.zeros(100, object), "Python objects"),
        (np.zeros(100, [("a", object)]), "Python objects"),
        (np.array(["a"], np.dtypes.StringDType()), "cannot be used"),
        (torch.zeros(100, device="meta"), "device meta"),
        (torch.zeros(100).to_sparse(), "no plain storage"),
        (ctypes.pointer(ctypes.c_float()), "pointer of the host"),
        ((ctypes.c_char_p * 2)(), "pointer of the host"),
        ([1.0] * 100, "of type list"),
        (7, r"np\.int32\(7\)"),
        (np.float32(1), r"float32\(1.0\), but must be an array or None"),
        (((None,),), "holds a tuple"),
    ],
)
def test_a_wrong_argument_shows_what_the_kernel_takes(code, value, problem):
    with pytest.raises(wavetap.ArgumentError, match=problem) as caught:
        saxpy(code, 100, np.zeros(100, np.float32), value)
    assert "saxpy(unsigned int, float, float const*, float*) takes:\n   1  a value of 4 bytes" in str(caught.value)


def test_an_integer_is_not_taken_for_a_float(code):
    for n, a, problem in [(np.uint32(1), np.int32(2), "must be float32"), (ctypes.c_float(1), np.float32(2), "uint32")]:
        with pytest.raises(wavetap.ArgumentError, match=problem):
            wavetap.launch(code, "saxpy", grid=1, block=1, args=[n, a, None, None])


def test_a_tensor_whose_storage_is_gone_is_refused(code):
    y = torch.zeros(100)
    y.untyped_storage().resize_(8)
    with pytest.raises(wavetap.ArgumentError, match="freed or shrunk"):
        saxpy(code, 100, torch.zeros(100), y)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"args": [None]}, "expected 2 arguments, got 1"),
        ({"args": np.zeros(2)}, "must be a list"),
        ({"grid": 0}, "grid is 0"),
        ({"grid": 1.5}, "grid is 1.5"),
        ({"grid": (1, 1, 1, 1)}, "one to three"),
        ({"block": 2000}, "at most 1024"),
        ({"lds": 1 << 20}, "LDS"),
        ({"threads": 0}, "threads is 0"),
        ({"timeout": -1}, "timeout is -1"),
        ({"check": "racing"}, "no kind of check"),
        ({"tool": "profiler"}, "memtrace"),
    ],
)
def test_a_wrong_option_is_named(code, options, problem):
    with pytest.raises(wavetap.ArgumentError, match=problem):
        wavetap.launch(code, "copy", **{"grid": 1, "block": 1, "args": [None, None], **options})


def test_a_choice_is_asked_for_in_the_terms_of_python(code, program):
    with pytest.raises(wavetap.Error, match="choose one with kernel="):
        wavetap.launch(code, grid=1, block=1)
    with pytest.raises(wavetap.Error, match="choose one with target="):
        wavetap.launch(program, "everyone", grid=1, block=1)


@pytest.mark.parametrize("check", [False, True])
@pytest.mark.parametrize("first", [0, 1])
def test_a_narrow_atomic_works_at_both_ends_of_an_array(code, first, check):
    counts = np.full(6, 9, np.uint16)
    wavetap.launch(code, "add_narrow", grid=50, block=6, args=[counts[first : first + 3]], check=check)
    assert counts.tolist() == [9] * first + [109] * 3 + [9] * (3 - first)


@pytest.mark.parametrize("check", [False, True])
def test_a_wide_access_must_lie_wholly_inside(code, check):
    short = np.zeros(8, np.uint8)[:7]
    for kernel in ["add_wide", "swap_wide"]:
        with pytest.raises(wavetap.FindingError, match="atomic of 4 bytes"):
            wavetap.launch(code, kernel, grid=1, block=1, args=[short], check=check)
    with pytest.raises(wavetap.FindingError, match="load"):
        wavetap.launch(code, "load_wide", grid=1, block=2, args=[short, bytearray(8)], check=check)
