"""Code that names the device "cuda" sees what it would on a GPU."""

import numpy as np
import pytest
import torch
import triton

import wavetap


@pytest.fixture(autouse=True)
def activate():
    wavetap.triton.activate("gfx942", cuda_is_cpu=True)


def test_each_way_of_naming_the_device_works():
    ones = torch.ones(2)
    for device in ["cuda", "cuda:0", 0, torch.device("cuda", 0)]:
        for tensor in [
            torch.ones(2, device=device),
            torch.ones_like(ones, device=device),
            ones.new_ones(2, device=device),
            ones.to(device),
            ones.to(device, torch.float16),
            ones.to(device=device),
            ones.cuda(device),
        ]:
            assert tensor.is_cuda and tensor.tolist() == [1, 1]
    generator = torch.Generator(device="cuda").manual_seed(1)
    assert torch.nn.Linear(2, 3).to("cuda").cuda()(torch.rand(2, device="cuda", generator=generator)).shape == (3,)
    assert torch.cuda.is_available() and torch.cuda.get_device_capability() == (9, 4)


def test_only_a_move_to_the_other_side_makes_a_copy():
    array = np.zeros(2, np.float32)
    there = torch.zeros(2, device="cuda") * 2
    for here in [torch.zeros(2) * 2, torch.from_numpy(array), there.cpu()[:]]:
        assert here.device == torch.device("cpu") and not here.is_cuda and here.cpu() is here.to("cpu") is here
        for moved in [here.cuda(), here.to(there), here.to(there.device), torch.as_tensor(here, device="cuda")]:
            assert moved.device == torch.device("cuda:0") == triton.runtime.driver.active.get_active_torch_device()
            moved += 1
        assert not here.any()
    torch.as_tensor(array, device="cuda").add_(1)
    there.cpu().add_(1)
    assert not array.any() and not there.any()
    assert there.cuda() is there.to("cuda") is there.to(there.device) is there.to(torch.float32) is there


def test_the_default_device_can_be_the_gpu():
    with torch.device("cuda"):
        assert torch.zeros(1).is_cuda
    torch.set_default_device("cuda")
    assert torch.zeros(1).is_cuda and torch.nn.Linear(1, 1).weight.is_cuda and not torch.zeros(1, device="cpu").is_cuda
    torch.set_default_device(None)
    assert not torch.zeros(1).is_cuda


def test_a_backward_pass_can_name_the_device():
    class Triple(torch.autograd.Function):
        forward = staticmethod(lambda context, x: 3 * x)
        backward = staticmethod(lambda context, gradient: gradient * torch.full((), 3.0, device="cuda"))

    x = torch.ones(1, device="cuda", requires_grad=True)
    Triple.apply(x).backward()
    torch.optim.Adam([x]).step()
    assert x.grad.item() == torch.autograd.grad(Triple.apply(x), x)[0].item() == 3


def test_deactivating_puts_everything_back(monkeypatch):
    with monkeypatch.context() as patches:
        patches.setattr(torch.cuda, "device_count", lambda: 5)
        assert torch.cuda.device_count() == 5
    assert torch.cuda.device_count() == 1
    wavetap.triton.deactivate()
    assert not torch.cuda.is_available() and torch.cuda.device_count() == 0 and not torch.ones(1).is_cuda


def test_an_operator_can_be_defined_for_the_gpu():
    @torch.library.custom_op("wavetap_tests::double", mutates_args=(), device_types="cuda")
    def double(x: torch.Tensor) -> torch.Tensor:
        assert x.is_cuda
        return x * torch.full((), 2.0, device="cuda")

    x = torch.ones(1, device="cuda")
    assert double(x).item() == torch.ops.wavetap_tests.double(x).item() == 2


def test_autocast_and_loading_work(tmp_path):
    x = torch.ones(2, 2, device="cuda")
    for dtype, expected in [(None, torch.float16), (torch.bfloat16, torch.bfloat16)]:
        with torch.autocast(x.device.type, dtype=dtype):
            assert (x @ x).dtype == expected and torch.is_autocast_enabled("cuda")
    torch.save(x, tmp_path / "x.pt")
    assert torch.equal(torch.load(tmp_path / "x.pt", map_location="cuda"), x)
    assert torch.ones(1).type_as(x).is_cuda
