"""Ten times the signal takes no more operations, unless they go block by block, and about ten times the memory."""

import pytest

import sonograd
from tests.catalog import each_kernel, for_cases, is_static
from tests.measures import Recorder


@for_cases(is_static, quick=each_kernel)
@pytest.mark.parametrize("backend", ["kernel", "reference"])
def test_growth_is_linear(case, backend, device):
    def measure(factor):
        tensors = case.draw_longer(device, factor)
        with sonograd.backend(backend), Recorder() as recorder:
            case.run_with_gradients(target, tensors)
        return len(recorder.names), recorder.bytes

    target = case.build(device)
    (few_operations, few_bytes), (operations, n_bytes) = measure(20), measure(200)
    has_kernel = backend == "kernel" and case.kernels_on(device.type)
    if case.operation.loops or (case.recurs and not has_kernel):  # n log n is allowed
        assert operations <= 10 * few_operations
        assert n_bytes <= 16 * few_bytes
    else:
        # Resampling multiplies a short clip by a dense matrix, and a long one by blocks. From there it must level off.
        for factor in (2000, 20000):  # where there are several resamplers, each changes over at a length of its own
            if "resample" in case.kernels and operations > few_operations + 2:
                assert n_bytes <= 11 * few_bytes
                (few_operations, few_bytes), (operations, n_bytes) = (operations, n_bytes), measure(factor)
        assert operations <= few_operations + 2  # a reshape that is free at one length copies at another
        assert n_bytes <= 11 * few_bytes
