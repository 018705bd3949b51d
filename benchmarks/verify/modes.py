"""The ways in which a training run may make a call. Each must give what a plain call gives."""

from collections.abc import Callable

import torch
from torch import Tensor

from benchmarks.verify.workers import Skip
from sonograd._runtime.trial import worst_error
from tests.catalog.record import Case
from tests.measures import profiled_kernels


class Subject:
    """A case of the catalog, with signals that fill many blocks, and the results of a plain call."""

    def __init__(self, case: Case, device: torch.device) -> None:
        self.case, self.device, self.call = case, device, case.bind(case.build(device))
        self.tensors = case.draw_longer(device, 300)
        self.want = self.fused_step()
        torch.manual_seed(1)

    def step(self, call: Callable[..., Tensor] | None = None) -> list[Tensor]:
        """The result and the gradients."""
        floating = {} if self.case.discrete else self.case.floating(self.tensors)
        leaves = {name: x.detach().requires_grad_() for name, x in floating.items()}
        result = (call or self.call)(**self.tensors | leaves)
        if not leaves:
            return [result]
        gradients = torch.autograd.grad(result, list(leaves.values()), result.detach(), materialize_grads=True)
        return [result.detach(), *gradients]

    def fused_step(self, call: Callable[..., Tensor] | None = None) -> list[Tensor]:
        """The same from a fixed seed. It must take the kernels, or a check would say nothing of them."""
        torch.manual_seed(1)
        with profiled_kernels() as kernels:
            results = self.step(call)
        missing = self.case.operators_on(self.device.type) - kernels
        assert not missing, f"it went without {', '.join(sorted(missing))}"
        return results

    def expect(self, got: list[Tensor], tolerance: float = 0.0) -> str:
        error = worst_error(got, self.want)
        assert error <= tolerance, f"it differs from a plain call by {error:.1e}"
        return f"within {error:.0e}" if error else "the same bits"


def repeats(subject: Subject) -> str:
    for _ in range(10):
        torch.manual_seed(1)
        finding = subject.expect(subject.step())
    return finding


def side_stream(subject: Subject) -> str:
    """The inputs reach their places late, so that a kernel on another stream would read zeros."""
    streams, inputs = torch.get_device_module(subject.device), subject.tensors
    subject.tensors, stream = {name: torch.zeros_like(x) for name, x in inputs.items()}, streams.Stream()
    streams.synchronize()
    with streams.stream(stream):
        if subject.device.type == "cuda":
            torch.cuda._sleep(10**8)  # clock cycles
        for name, x in inputs.items():
            subject.tensors[name].copy_(x)
        got = subject.step()
    streams.synchronize()
    return subject.expect(got)


def graph_capture(subject: Subject) -> str:
    if subject.device.type != "cuda":
        raise Skip("only CUDA has graphs")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        got = subject.step()
    for _ in range(2):
        torch.manual_seed(1)
        graph.replay()
    return subject.expect(got)


def autocast(subject: Subject) -> str:
    for dtype in (torch.float16, torch.bfloat16):
        torch.manual_seed(1)
        finding = subject.expect(subject.step(torch.autocast(subject.device.type, dtype)(subject.call)))
    return finding


def compiled(subject: Subject, compiler: str) -> str:
    torch.compiler.reset()
    options = {"fallback_random": True} if compiler == "inductor" else None
    call = torch.compile(subject.call, fullgraph=True, backend=compiler, options=options)
    subject.step(call)
    return subject.expect(subject.fused_step(call), 1e-2)
