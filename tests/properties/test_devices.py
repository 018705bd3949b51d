"""Tables follow ``.to()``, and nothing else moves. The meta device, which has no values to wait for, plays a GPU."""

from functools import partial

import pytest
import torch

import sonograd
from tests.catalog import each_operation, for_cases, has_gradient, has_tables, is_static
from tests.measures import Recorder, assert_near

OTHER_DEVICES = ["meta", pytest.param("cuda:0", marks=pytest.mark.gpu)]


def _must_move(recipe):
    """A number need not, and nor need lengths."""
    return bool(recipe.shape) and recipe.role != "lengths"


@for_cases(is_static, quick=each_operation)
def test_everything_stays_on_the_device_of_the_input(case):
    target, tensors = case.build("meta"), case.draw("meta")
    with Recorder() as recorder:
        result, *gradients = case.run_with_gradients(target, tensors)
    assert not recorder.mixed_devices
    assert all(x.is_meta for x in (result, *gradients))
    assert result.shape == case.run(case.build(), case.draw()).shape


@for_cases(lambda case: case.is_module)
def test_a_module_holds_no_loose_tensors(case):
    assert not [name for part in case.build().modules() for name, x in vars(part).items() if torch.is_tensor(x)]


@for_cases(lambda case: has_tables(case) and not case.is_loss)
@pytest.mark.parametrize("other", OTHER_DEVICES)
def test_a_module_left_behind_says_how_to_move_it(case, other):
    with pytest.raises(RuntimeError, match=rf"is on {other}, but \w+ is on cpu; move it with module.to\('{other}'\)"):
        case.run(case.build(), case.draw(other))


@for_cases(lambda case: sum(map(_must_move, case.inputs.values())) > 1)
@pytest.mark.parametrize("other", OTHER_DEVICES)
def test_an_argument_left_behind_is_not_moved(case, other):
    *_, last = (name for name, recipe in case.inputs.items() if _must_move(recipe))
    with pytest.raises(RuntimeError, match=rf"is on {other}, but {last} is on cpu; .*{last}.to\('{other}'\)"):
        case.run(case.build(other), case.draw(other) | {last: case.draw()[last]})


@for_cases(lambda case: case.is_loss)
@pytest.mark.parametrize("other", OTHER_DEVICES)
def test_a_loss_needs_no_move(case, other):
    loss = case.build()
    assert case.run(loss, case.draw(other)).device == torch.device(other)
    assert all(table.is_cpu for table in loss.buffers())


@for_cases(has_tables)
def test_a_module_built_on_meta_is_filled_when_it_gets_memory(case, device):
    with torch.device("meta"):
        module = case.construct()
    assert all(table.is_meta for table in module.buffers())
    for _ in range(2):  # the second time it already has memory
        module.to_empty(device=device)
        assert all(map(torch.equal, module.buffers(), case.build(device).buffers()))


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@for_cases(has_gradient, is_static, lambda case: not case.operation.waits)
def test_nothing_waits_for_the_gpu(case):
    target, tensors = case.build("cuda"), case.draw("cuda")
    leaves = [x.requires_grad_() for x in case.floating(tensors).values()]
    case.run_with_gradients(target, tensors)
    torch.cuda.set_sync_debug_mode("error")
    try:
        result = case.bind(target)(**tensors)
        result.backward(torch.ones_like(result))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(x.grad.is_cuda for x in leaves)


def _drawn_on_the_cpu(draw, *args, device="cpu", **kwargs):
    return draw(*args, **kwargs).to(device)


@pytest.mark.gpu
@for_cases()
def test_a_gpu_agrees_with_the_cpu(case, monkeypatch):
    target, tensors = case.build("cuda"), case.draw("cuda")
    want = case.run_with_gradients(case.build(), case.draw())
    for name in ("rand", "randn"):  # the two devices draw different numbers from one seed
        monkeypatch.setattr(torch, name, partial(_drawn_on_the_cpu, getattr(torch, name)))
    for a, b in zip(case.run_with_gradients(target, tensors), want, strict=True):
        assert_near(a, b, case.tolerance)


def test_only_cuda_is_not_waited_for_when_lengths_go_to_it(monkeypatch):
    """Apple's MPS would read them when their memory is gone. The meta device stands for it."""
    module, to, waived = sonograd.transforms.Spectrogram().to("meta"), torch.Tensor.to, []

    def watched(x, *arguments, **options):
        waived.append(options.get("non_blocking", False))
        return to(x, *arguments, **options)

    monkeypatch.setattr(torch.Tensor, "to", watched)
    module(torch.empty(2, 900, device="meta"), torch.tensor([900, 700]))
    assert waived
    assert not any(waived)
