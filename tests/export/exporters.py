"""PyTorch's exporters, called as a user would, with a dynamic batch and length. Each gives something to call."""

import io
import warnings
from contextlib import contextmanager

import pytest
import torch
from torch.export import Dim


class Calling(torch.nn.Module):
    """A module whose ``forward`` is ``call(inner, x)``."""

    def __init__(self, inner, call):
        super().__init__()
        self.inner, self.call = inner, call

    def forward(self, x):
        return self.call(self.inner, x)


@contextmanager
def _quiet():
    """The exporters warn of their own deprecations, and the tracer of each check of a shape."""
    with warnings.catch_warnings():
        for category in (DeprecationWarning, FutureWarning, torch.jit.TracerWarning):
            warnings.simplefilter("ignore", category)
        warnings.filterwarnings("ignore", "Constant folding|.*axis name.* will not be used")
        yield


def _named_dims(examples, time_axis, least):
    batch, time = Dim("batch"), Dim("time", min=least)
    return tuple({0: batch} | ({time_axis % x.dim(): time} if x.dim() > 1 and time_axis else {}) for x in examples)


def _in_runtime(model):
    runtime = pytest.importorskip("onnxruntime")
    settings = runtime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    session = runtime.InferenceSession(model, settings, providers=["CPUExecutionProvider"])

    def call(*inputs):
        pairs = (torch.view_as_real(x) if x.is_complex() else x for x in inputs)
        feed = {slot.name: x.numpy() for slot, x in zip(session.get_inputs(), pairs, strict=True)}
        return torch.from_numpy(session.run(None, feed)[0])

    return call


def by_export(module, examples, time_axis=-1, least=None, strict=False):
    shapes = _named_dims(examples, time_axis, least)
    return torch.export.export(module.eval(), examples, dynamic_shapes=shapes, strict=strict).module()


def by_strict_export(*arguments, **options):
    return by_export(*arguments, **options, strict=True)


def by_dynamo(module, examples, time_axis=-1, least=None):
    pytest.importorskip("onnxscript")
    with _quiet():
        shapes = _named_dims(examples, time_axis, least)
        program = torch.onnx.export(module.eval(), examples, dynamic_shapes=shapes, dynamo=True, verbose=False)
    return _in_runtime(program.model_proto.SerializeToString())


def count_onnx_steps(module, example):
    pytest.importorskip("onnxscript")
    with _quiet():
        return len(torch.onnx.export(module.eval(), (example,), dynamo=True, verbose=False).model.graph)


def by_tracing(module, examples, time_axis=-1, least=None):
    pytest.importorskip("onnx")
    file, names = io.BytesIO(), [f"input{i}" for i in range(len(examples))]
    shapes = _named_dims(examples, time_axis, least)
    axes = {name: {axis: dim.__name__ for axis, dim in dims.items()} for name, dims in zip(names, shapes, strict=True)}
    module.eval()
    with _quiet():
        torch.onnx.export(module, examples, file, input_names=names, dynamic_axes=axes, opset_version=17, dynamo=False)
    return _in_runtime(file.getvalue())
