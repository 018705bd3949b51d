import pytest
import torch

import sonograd
from tests.kernels.host import cuda_on_host


@pytest.fixture(
    params=[
        "cpu",
        pytest.param("cuda on the host", marks=pytest.mark.slow),
        pytest.param("cuda", marks=pytest.mark.gpu),
    ]
)
def route(request):
    """Each way to run a kernel. The value is the device that tensors must be on."""
    with sonograd.backend("kernel"):
        if request.param == "cuda on the host":
            with cuda_on_host():
                yield torch.device("cpu")
        else:
            yield torch.device(request.param)
