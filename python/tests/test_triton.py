"""Triton's kernels on the emulator. PyTorch judges their results."""

import subprocess
import sys

import pytest
import torch
import triton
import triton.language as tl
import triton_kernels
from triton.tools.tensor_descriptor import TensorDescriptor

import wavetap

pytestmark = pytest.mark.filterwarnings("error::wavetap.FindingWarning")


@pytest.fixture(params=[False, True], ids=["plain", "check"])
def check(request):
    wavetap.triton.activate("gfx942", check=request.param)
    return request.param


@pytest.mark.parametrize("gpu", ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"])
def test_common_kernels_are_right_and_have_no_findings(gpu):
    wavetap.triton.activate(gpu, check=True)
    for workload in [
        triton_kernels.matmul(70, 50, 40),
        triton_kernels.softmax(5, 781),
        triton_kernels.layer_norm(3, 300),
        triton_kernels.attention(1, 64, 32),
    ]:
        compiled = workload.launch()
        workload.check()
        assert wavetap.objects(compiled.asm["hsaco"])[0].target == gpu


@triton.jit
def add_2d(x, y, x_row, x_column, y_row, y_column, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows, columns = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
    targets = y + rows * y_row + columns * y_column
    tl.store(targets, tl.load(targets) + tl.load(x + rows * x_row + columns * x_column))


@pytest.mark.parametrize(
    "views",
    [
        lambda whole: (whole[1:9, 3:19], whole[20:36, 1:17:2].T),
        lambda whole: (whole[:8, :16], whole[:8, 16:32]),
        lambda whole: (whole[39, :16].expand(8, 16), whole[:8, :16]),
        lambda whole: (whole[:8, :16], whole[:8, :16]),
    ],
    ids=["strided", "interleaved", "broadcast", "same"],
)
def test_views_can_share_a_storage(check, views):
    ours = torch.randn(40, 40)
    expected = ours.clone()
    x, y = views(ours)
    add_2d[(1,)](x, y, *x.stride(), *y.stride(), 8, 16)
    x, y = views(expected)
    y += x.clone()
    assert torch.equal(ours, expected)


@triton.jit
def store_each(out, values):
    for index in tl.static_range(len(values)):
        tl.store(out + index, values[index].to(tl.float64))


@triton.jit
def store_narrow(out, half: tl.float16, brain: tl.bfloat16, byte: tl.int8, flag: tl.int1, double: tl.float64, unused):
    store_each(out, (half, brain, byte, flag, double))


def test_scalars_of_each_type_arrive(check):
    out, values = torch.zeros(5, dtype=torch.float64), (-3, 2**40, 2**63, 0.25, True)
    store_each[(1,)](out, (*values[:4], 7))
    assert out.tolist() == [*values[:4], 7]
    store_narrow[(1,)](out, 1.5, -2.5, -100, True, 0.1, None)
    assert out.tolist() == [1.5, -2.5, -100, 1, 0.1]


@triton.jit
def transpose_tile(source, out, SIZE: tl.constexpr):
    index = tl.arange(0, SIZE)
    tl.store(out + index[None, :] * SIZE + index[:, None], source.load([8, 16]))


def test_a_descriptor_can_be_made_on_the_host(check):
    x, out = torch.randn(24, 32), torch.empty(16, 16)
    transpose_tile[(1,)](TensorDescriptor.from_tensor(x, [16, 16]), out, 16)
    assert torch.equal(out, x[8:, 16:].T)


@triton.jit
def double_each(table, extra):
    index = tl.arange(0, 4)
    pointers = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32)) + index + extra
    tl.store(pointers, tl.load(pointers) * 2)


def test_pointers_in_a_tensor_lead_to_other_tensors(check):
    tensors = [torch.full((4,), float(value)) for value in range(3)]
    # Neither a storage within another nor a tensor that has none may get in the way.
    tensors[2] = torch.full((64,), 2.0)[60:]
    _others = torch.from_numpy(tensors[2]._base.numpy()[8:16]), torch.nn.LazyLinear(1)
    table = torch.tensor([tensor.data_ptr() for tensor in tensors])
    double_each[(3,)](table, 0)
    assert [tensor.tolist() for tensor in tensors] == [[0] * 4, [2] * 4, [4] * 4]
    with pytest.raises(wavetap.FindingError, match="offset 16 in a tensor that a pointer leads to"):
        double_each[(1,)](table, 1)


@triton.jit
def put(pointers, values, mask):
    tl.store(pointers, values, mask)  # overrun


@triton.jit
def copy(x, out, n, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    put(out + index, tl.load(x + index, index < n), index < n)  # call


def test_an_overrun_into_the_next_tensor_is_found_at_its_line(line_of):
    wavetap.triton.activate("gfx942", check=True)
    both = torch.arange(201.0)
    with pytest.raises(wavetap.FindingError) as caught:
        copy[(2,)](both[100:], both[:100], 101, 64)
    (finding,) = caught.value.findings
    assert (finding.kind, finding.file, finding.line) == ("out-of-bounds", __file__, line_of("overrun"))
    assert [frame.line for frame in finding.frames] == [line_of("overrun"), line_of("call")]
    assert (finding.buffer.name, finding.buffer.offset, finding.wave.workgroup) == (
        "out (float32[100])",
        400,
        [1, 0, 0],
    )
    assert both[100] == 100


@triton.jit
def gather(x, indices, out):
    index = tl.arange(0, 4)
    tl.store(out + index, tl.load(x + tl.load(indices + index)))


@pytest.mark.parametrize("kinds", [True, "out-of-bounds"])
@pytest.mark.parametrize("gpu", ["gfx942", "gfx1201"])
def test_a_negative_index_is_found_though_the_gpu_would_drop_the_access(gpu, kinds):
    wavetap.triton.activate(gpu, check=kinds)
    with pytest.raises(wavetap.FindingError, match="before the start") as caught:
        gather[(1,)](torch.zeros(8), torch.tensor([0, 7, -2, 1], dtype=torch.int32), torch.zeros(4))
    assert caught.value.findings[0].buffer.offset == -8


def test_with_no_checks_a_kernel_still_cannot_leave_its_storages():
    wavetap.triton.activate("gfx942")
    with pytest.raises(wavetap.FindingError, match=r"offset 800 in the storage of out \(float32\[100\]\)"):
        copy[(4,)](torch.zeros(256), torch.zeros(200)[:100], 256, 64)


@triton.jit
def update(x, out, FROM: tl.constexpr, SIZE: tl.constexpr, SPREAD: tl.constexpr):
    index = tl.arange(0, SIZE)
    old = tl.load(x + index + FROM)
    tl.store(x + index, old + 1)
    if SPREAD:
        tl.store(out + tl.arange(0, 256), tl.broadcast_to(old, (256,)))


@triton.jit
def divide_by_last(x):
    index = tl.arange(0, 256)
    tl.store(x + index, tl.load(x + index) / tl.load(x + 255))


@pytest.mark.parametrize("shuffle", [None, 1, 2, 3])
@pytest.mark.parametrize("gpu", ["gfx942", "gfx1100"])
def test_an_update_in_place_is_no_race_though_several_waves_load_each_element(gpu, shuffle):
    wavetap.triton.activate(gpu, check=True, shuffle=shuffle)
    for size in (1, 32, 64):
        x = torch.zeros(64)
        update[(1,)](x, None, 0, size, False)
        assert x.sum() == size


@pytest.mark.parametrize("kinds", [True, "race"])
def test_true_races_between_the_waves_of_a_program_are_found(kinds):
    wavetap.triton.activate("gfx942", check=kinds)
    for launch in [
        lambda x: update[(1,)](x, torch.empty(256), 0, 1, True),
        lambda x: update[(1,)](x, None, 1, 256, False),
        lambda x: divide_by_last[(1,)](x),
    ]:
        with pytest.raises(wavetap.FindingError, match="another wave of the workgroup"):
            launch(torch.ones(257))


@triton.jit
def large_tile(a, b, c, k):
    rows, inner = tl.arange(0, 256), tl.arange(0, 64)
    a, b = a + rows[:, None] * k + inner[None, :], b + inner[:, None] + rows[None, :] * k
    total = tl.zeros((256, 256), tl.float32)
    for start in range(0, k, 64):
        total = tl.dot(tl.load(a + start), tl.load(b + start), total)
    tl.store(c + rows[:, None] * 256 + rows[None, :], total)


def test_waves_that_the_compiler_staggers_are_no_finding():
    wavetap.triton.activate("gfx942", check=True)
    a, b, c = torch.randn(256, 256).half(), torch.randn(256, 256).half(), torch.empty(256, 256)
    assert "cond_barrier" in large_tile[(1,)](a, b, c, 256, num_warps=8, num_stages=2).asm["ttgir"]
    torch.testing.assert_close(c, a.float() @ b.float().T, atol=1e-3, rtol=1e-3)


@triton.jit
def add_ones(x):
    tl.atomic_add(x + tl.arange(0, 4), 1, tl.arange(0, 4) < 3)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_atomics_on_halves_reach_the_ends_of_a_tensor(check, dtype):
    for x in [torch.zeros(3, dtype=dtype), torch.zeros(4, dtype=dtype)[1:]]:
        add_ones[(20,)](x)
        assert x.tolist() == [20] * 3


@triton.jit
def count_programs(counts, REPEATS: tl.constexpr):
    tl.atomic_add(counts + tl.arange(0, 128), 1)
    tl.store(counts + 128 + tl.program_id(0) // REPEATS, tl.program_id(0))


@pytest.mark.parametrize("gpu", ["gfx942", "gfx1201"])
def test_programs_can_share_atomics_but_not_stores(gpu):
    wavetap.triton.activate(gpu, check=True)
    counts = torch.zeros(132)
    count_programs[(4,)](counts, 1)
    assert counts.tolist() == [4] * 128 + [0, 1, 2, 3]
    with pytest.raises(
        wavetap.FindingError, match=r"use tl.atomic_add\nthe launch had the grid \(4, 1, 1\), REPEATS=2"
    ):
        count_programs[(4,)](counts, 2)


@triton.jit(debug=True)
def report(x):
    values = tl.load(x + tl.arange(0, 2))
    tl.device_print("value", values)
    tl.device_assert(values >= 0, "negative")  # assert


def test_device_print_and_device_assert(check, capsys, line_of):
    report[(1,)](torch.tensor([3, 4]), num_warps=1)
    assert set(capsys.readouterr().out.splitlines()) == {f"pid (0, 0, 0) idx ({at}) value: {3 + at}" for at in (0, 1)}
    with pytest.raises(RuntimeError, match="device assertion failed: 'negative'") as caught:
        report[(1,)](torch.tensor([3, -4]), num_warps=1)
    assert caught.value.findings[0].line == line_of("assert")


def test_the_autotuner_runs_each_configuration_and_takes_the_fewest_instructions(check):
    ran = []
    configs = [
        triton.Config({"BLOCK": size}, pre_hook=lambda args: ran.append(args["BLOCK"])) for size in (16, 512, 64)
    ]
    tuned = triton.autotune(configs, key=["n"])(copy)
    x, out = torch.randn(1000), torch.empty(1000)
    tuned[lambda meta: (triton.cdiv(1000, meta["BLOCK"]),)](x, out, 1000)
    assert torch.equal(x, out)
    assert ran == [16, 512, 64, 512]
    wavetap.triton.activate("gfx1100")
    tuned[lambda meta: (triton.cdiv(1000, meta["BLOCK"]),)](x, out, 1000)
    assert ran[4:7] == [16, 512, 64]


def test_tools_and_benchmarks_work(line_of):
    wavetap.triton.activate("gfx942", tool="memtrace")
    x, out = torch.randn(1000), torch.empty(1000)
    assert triton.testing.do_bench(lambda: copy[(4,)](x, out, 1000, 256), warmup=1, rep=1) > 0
    by_line = {row.line: row.waves for row in wavetap.triton.last_result().report.traffic_by_line}
    assert by_line[line_of("overrun")] == by_line[line_of("call")] == 16


def test_bad_arguments_and_an_empty_grid(check):
    class Foreign:
        dtype = torch.float32

        def data_ptr(self):
            return 4096

    copy[(0,)](torch.empty(0), torch.empty(0), 0, 64)
    copy[(1,)](torch.empty(0), torch.empty(0), 0, 64)
    with pytest.raises(
        wavetap.ArgumentError, match=r"out is of type Foreign(.|\n)*copy takes \(x: \*fp32, out: \*fp32"
    ):
        copy[(1,)](torch.zeros(4), Foreign(), 4, 64)
    with pytest.raises(wavetap.ArgumentError, match="grid is -1"):
        copy[(-1,)](torch.zeros(4), torch.zeros(4), 4, 64)


@pytest.mark.parametrize(
    ("gpu", "problem"), [("gfx9999", "gfx9999"), ("gfx803", "gfx803"), ("gfx11-generic", "runs on gfx1100")]
)
def test_a_gpu_that_cannot_be_emulated_is_refused(gpu, problem):
    with pytest.raises(wavetap.Error, match=problem):
        wavetap.triton.activate(gpu)


@pytest.mark.parametrize("options", [{"check": "races"}, {"timeout": 0}, {"tool": "prof"}, {"threads": 0}])
def test_a_wrong_option_is_refused_at_once(options):
    with pytest.raises(wavetap.ArgumentError):
        wavetap.triton.activate("gfx942", **options)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("pass", "works"),
        ("del triton.backends.driver.DriverBase", "cannot drive Triton 4.1.0"),
        ("triton.compiler.CompiledKernel.run = lambda *args: None", "a trial kernel gave"),
        ("triton.compiler.compiler.max_shared_mem = lambda device: triton.runtime.driver.active.lds", "triton==3.9"),
    ],
)
def test_an_untested_version_works_or_says_why_not(change, expected):
    script = f"import triton, wavetap\ntriton.__version__ = '4.1.0'\n{change}\nwavetap.triton.activate('gfx942')"
    ended = subprocess.run(
        [sys.executable, "-c", f"{script}\nprint('works')"], check=False, capture_output=True, text=True
    )
    assert expected in (ended.stderr.partition("wavetap.UnsupportedError")[2] if ended.returncode else ended.stdout)
