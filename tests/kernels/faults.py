"""Faults to plant in the kernels of an operation. Each spoils one frame of a kernel's output, and no more."""

from contextlib import contextmanager
from importlib import import_module
from unittest import mock

import torch


def _middle(x):
    """A view of sixteen values from the middle of ``x``."""
    return x.view(-1)[x.numel() // 2 :][:16]


def _changed(change):
    def spoil(run, call, out, *others):
        run(call, out, *others)
        change(_middle(out))

    return spoil


def _unwritten(run, call, out, *others):
    before = _middle(out).clone()
    run(call, out, *others)
    _middle(out).copy_(before)


def _wrong_gradient(run, call, *tensors):
    run(call, *tensors)
    _middle(next(x for x in reversed(tensors) if x is not None)).neg_()


def _refused(run, call, *tensors):
    raise RuntimeError("a call into CUDA failed with CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES")


#: The pass that each is planted in, and what it does in the place of that.
FAULTS = {
    "zeroed": ("forward", _changed(torch.Tensor.zero_)),
    "too loud": ("forward", _changed(lambda x: x.mul_(100))),
    "a little off": ("forward", _changed(lambda x: x.mul_(1.02))),
    "NaN": ("forward", _changed(lambda x: x.fill_(torch.nan))),
    "unwritten": ("forward", _unwritten),
    "wrong gradient": ("backward", _wrong_gradient),
    "refused launch": ("backward", _refused),
}


@contextmanager
def planted(fault, operation, device_type):
    module, (name, spoil) = import_module(f"sonograd._ops.{operation}.{device_type}"), FAULTS[fault]
    run = getattr(module, name)
    with mock.patch.object(module, name, lambda *arguments: spoil(run, *arguments)):
        yield
