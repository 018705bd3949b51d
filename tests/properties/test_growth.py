"""Ten times the signal takes no more operations, and about ten times the memory."""

import torch

from tests.catalog import for_cases, is_static
from tests.measures import Recorder


@for_cases(is_static)
def test_growth_is_linear(case, device):
    def measure(factor):
        tensors = case.draw(device)
        for name in case.names("signal", "side"):
            if (axis := case.inputs[name].time_axis) is not None:
                tensors[name] = torch.cat([tensors[name]] * factor, axis)
        with Recorder() as recorder:
            case.run_with_gradients(target, tensors)
        return len(recorder.names), recorder.bytes

    target = case.build(device)
    (few_operations, few_bytes), (operations, n_bytes) = measure(20), measure(200)
    assert operations <= few_operations + 2  # a reshape that is free at one length copies at another
    assert n_bytes <= 11 * few_bytes
