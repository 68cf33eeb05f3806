"""Code that names the device "cuda" sees what it would on a GPU."""

import pytest
import torch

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


def test_a_move_makes_a_copy():
    original = torch.zeros(2)
    for moved in [original.cuda(), original.to("cuda"), original.cpu(), original.to("cpu")]:
        moved += 1
    assert not original.any()
    assert original.to(original.device) is original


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
