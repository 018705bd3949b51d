import pytest
import torch

import sonograd
from tests.kernels.host import cuda_on_host

ROUTES = {"cpu": (), "cuda on the host": pytest.mark.slow, "cuda": pytest.mark.gpu}


@pytest.fixture(params=[pytest.param(route, marks=marks) for route, marks in ROUTES.items()])
def route(request):
    """Each way to run a kernel. The value is the device that tensors must be on."""
    with sonograd.backend("kernel"):
        if request.param == "cuda on the host":
            with cuda_on_host():
                yield torch.device("cpu")
        else:
            yield torch.device("cuda", 0) if request.param == "cuda" else torch.device("cpu")
