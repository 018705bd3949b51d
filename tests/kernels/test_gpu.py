"""What only a real GPU can show."""

import pytest
import torch

import sonograd
from sonograd.losses import MultiResolutionSTFTLoss
from tests.kernels.calls import step
from tests.kernels.moments import assert_matches_reference, resolution

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def _kernel():
    with sonograd.backend("kernel"):
        yield


def test_peak_memory_is_the_gradient_and_little_else():
    loss, (estimate, target) = MultiResolutionSTFTLoss().cuda(), torch.randn(2, 64, 132300, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    step(lambda x: loss(x, target), estimate)
    assert torch.cuda.max_memory_allocated() - before < 1.2 * estimate.nbytes


def test_the_last_gpu_while_the_first_is_current():
    device = torch.device("cuda", torch.cuda.device_count() - 1)
    assert_matches_reference(*torch.randn(2, 2, 999, device=device), [resolution(64, 16, 64, device)])
    assert torch.cuda.current_device() == 0
