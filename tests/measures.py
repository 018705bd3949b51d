"""Ways to look at results, and at what PyTorch did to get them."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


def error(got, want):
    """The Euclidean norm of the difference, relative to that of ``want``."""
    got, want = (torch.as_tensor(x).detach().cpu().to(torch.complex128) for x in (got, want))
    assert got.shape == want.shape
    return float((got - want).norm() / want.norm().clamp_min(1e-300))


def assert_near(got, want, tolerance):
    found = error(got, want)
    assert found <= tolerance, f"the relative error is {found:.2g}, and may be {tolerance:.2g}"


class Recorder(TorchDispatchMode):
    """Notes the name of each operation, the devices of its arguments, and how many bytes it returns."""

    def __init__(self):
        super().__init__()
        #: How many would start something on a GPU, which a view or an allocation does not.
        self.n_launches = 0
        self.names, self.mixed_devices, self.bytes, self.largest = [], [], 0, 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name = func.overloadpacket.__name__
        if name == "index_put_" and not any(args[3:]):  # without `accumulate`, nothing is added up
            name = "assignment"
        self.names.append(name)
        self.n_launches += not (func.is_view or "empty" in name)
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor) and x.dim() > 0]
        if len({x.device for x in tensors}) > 1:
            self.mixed_devices.append(name)
        result = func(*args, **(kwargs or {}))
        self.bytes += sum(x.nbytes for x in tree_leaves(result) if isinstance(x, torch.Tensor))
        sizes = (x.untyped_storage().nbytes() for x in tree_leaves(result) if isinstance(x, torch.Tensor))
        self.largest = max([self.largest, *sizes])
        return result

    @property
    def kernels(self):
        """The fused operators that ran."""
        return {
            name
            for name in self.names
            if name.endswith(("_forward", "_backward")) and hasattr(torch.ops.sonograd, name)
        }


@contextmanager
def profiled_kernels():
    """Gives a set, which afterwards holds the fused operators that ran. Unlike ``Recorder``, it sees compiled code."""
    names = set()
    with torch.autograd.profiler.profile() as profile:
        yield names
    events = (event.name.partition("::") for event in profile.function_events)
    names.update(name for space, _, name in events if space == "sonograd")


@contextmanager
def saved_for_backward():
    """Gives a list of the size in bytes of each tensor that autograd keeps, however often it keeps it."""
    sizes = []

    def pack(tensor):
        sizes.append(tensor.nbytes)
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        yield sizes


@contextmanager
def torch_threads(count, only_kernels=False):
    """The kernels then share out even a small call. PyTorch's own sums may depend on the count; the kernels' do not."""
    before = torch.get_num_threads()
    with ExitStack() as stack:
        stack.enter_context(mock.patch("sonograd._runtime.cpu.threads._LEAST_SHARE", 2**12))
        if only_kernels:
            stack.enter_context(mock.patch("torch.get_num_threads", return_value=count))
        else:
            torch.set_num_threads(count)
            stack.callback(torch.set_num_threads, before)
        yield


def run_python(*arguments, cwd=None, **environment):
    """Run a new interpreter, which finds what this one finds."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **environment}
    return subprocess.run([sys.executable, *arguments], env=environment, cwd=cwd, capture_output=True, text=True)


def assert_batched_backward(function, x):
    """Both of PyTorch's ways to batch a backward pass give what separate passes give."""
    result = function(x.requires_grad_())

    def pull(upstream, **options):
        return torch.autograd.grad(result, x, upstream, retain_graph=True, **options)[0]

    upstreams = torch.randn(2, *result.shape, dtype=result.dtype)
    want = torch.stack([pull(each) for each in upstreams])
    assert_near(pull(upstreams, is_grads_batched=True), want, 1e-5)
    assert_near(torch.vmap(pull)(upstreams), want, 1e-5)
