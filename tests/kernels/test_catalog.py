"""What holds for every kernel, on the calls that the catalog says it serves."""

import pytest
import torch

import sonograd
from sonograd._runtime import schema
from sonograd._runtime.fused import OPERATIONS
from tests.catalog import each_kernel, for_cases, is_static, none, one
from tests.kernels.host import cuda_on_host
from tests.measures import Recorder, assert_near, torch_threads


@pytest.fixture(autouse=True)
def _kernel():
    with sonograd.backend("kernel"):
        yield


def _has_cuda(case):
    return case.kernels_on("cuda")


def _first_of_each_kernel():
    seen = set()

    def is_first(case):
        is_new = case.has_batch and is_static(case) and not seen.issuperset(case.kernels)
        seen.update(case.kernels if is_new else ())
        return is_new

    return is_first


def _is_identical(results, others):
    return all(map(torch.equal, results, others))


@for_cases(lambda case: case.kernels, quick=each_kernel)
def test_the_number_of_threads_changes_no_bit(case):
    target, tensors, results = case.build(), case.draw_longer("cpu", 301), []
    for n_threads in (1, 5):
        with torch_threads(n_threads, only_kernels=True):
            results.append(case.run_with_gradients(target, tensors))
    assert _is_identical(*results)


@for_cases(_has_cuda, quick=one)
def test_the_cuda_source_agrees_with_the_reference_in_either_order_of_threads(case):
    target, tensors, results = case.build(), case.draw(), []
    for downwards in (False, True):
        with cuda_on_host(downwards):
            results.append(case.run_with_gradients(target, tensors))
    assert _is_identical(*results)
    with sonograd.backend("reference"):
        for a, b in zip(results[0], case.run_with_gradients(target, tensors), strict=True):
            assert_near(a, b, case.tolerance)


@for_cases(_has_cuda, quick=none)
def test_the_cuda_source_has_no_race(case):
    with cuda_on_host(watched=True), Recorder() as recorder:
        case.run_with_gradients(case.build(), case.draw_longer("cpu", 1 if case.is_large else 60))
    assert {f"{name}_backward" for name in case.kernels} <= recorder.kernels


@for_cases(lambda case: not case.is_large, _first_of_each_kernel(), quick=none)
def test_more_rows_than_the_second_axis_of_a_cuda_grid_may_have(case, device):
    target, tensors = case.build(device), case.draw(device)
    many = tensors | {name: torch.cat([tensors[name]] * 35000) for name in case.names("signal", "side", "lengths")}
    got = case.run_with_gradients(target, many)
    with sonograd.backend("reference"):
        want = case.run_with_gradients(target, many)
    for a, b in zip(got, want, strict=True):
        assert_near(a[-9:] if a.dim() else a, b[-9:] if b.dim() else b, 10 * case.tolerance)


@for_cases(_first_of_each_kernel(), quick=none)
def test_twice_in_a_graph_whose_sizes_and_settings_are_symbols(case, device):
    def twice(**tensors):
        return call(**tensors) + call(**tensors | {name: 0.5 * tensors[name] for name in case.names("signal")})

    call, tensors = case.bind(case.build(device)), case.draw(device)
    torch.compiler.reset()
    results = []
    for each in (torch.compile(twice, fullgraph=True, dynamic=True, backend="aot_eager"), twice):
        leaves = {name: x.detach().requires_grad_() for name, x in case.floating(tensors).items()}
        torch.manual_seed(1)
        result = each(**tensors | leaves)
        results.append(
            [result, *torch.autograd.grad(result, list(leaves.values()), result.detach(), materialize_grads=True)]
        )
    for a, b in zip(*results, strict=True):
        assert_near(a, b, 1e-6)


@pytest.mark.parametrize("name", [name for name, each in OPERATIONS.items() if each.devices])
@pytest.mark.slow
def test_the_operators_are_registered_soundly(name, device):
    operation, ops = OPERATIONS[name], torch.ops.sonograd
    device = device if device.type in operation.devices else "cpu"
    leaves = schema.flatten(operation.sample(torch.randn(2, 4000, device=device)))
    calls = [(getattr(ops, f"{name}_forward"), (True, *leaves))]
    if operation.n_gradients:
        result, *trail = calls[0][0](*calls[0][1])
        wanted = [True] + [False] * (operation.n_gradients - 1)
        calls += [(getattr(ops, f"{name}_backward"), (result, next(iter(trail), None), wanted, *leaves))]
    for operator, arguments in calls:
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


@pytest.mark.gpu
@for_cases(_has_cuda, is_static, lambda case: not case.names("lengths"))
def test_a_side_stream_and_a_graph_give_the_same_bits(case):
    def step():
        result = call(**tensors)
        return result.detach(), *torch.autograd.grad(result, leaves, result.detach(), materialize_grads=True)

    call, tensors = case.bind(case.build("cuda")), case.draw_longer("cuda", 1000)
    leaves = [x.requires_grad_() for x in case.floating(tensors).values()]
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        torch.manual_seed(1)
        on_stream = step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        replayed = step()
    torch.manual_seed(1)
    graph.replay()
    torch.manual_seed(1)
    want = step()
    assert _is_identical(on_stream, want)
    assert _is_identical(replayed, want)
