"""The transducer loss and forced alignment, at sizes where a block of CUDA threads must take turns."""

import pytest
import torch

import sonograd
from sonograd import functional as F
from sonograd._runtime.trial import worst_error
from tests.kernels.calls import step


@pytest.mark.parametrize(
    ("n_frames", "n_labels", "n_classes", "dtype"),
    [
        (132, 131, 3, torch.float32),
        (3, 300, 2, torch.bfloat16),
        (300, 0, 2, torch.float32),
        (2, 1, 1000, torch.float16),
    ],
)
def test_the_transducer_loss(n_frames, n_labels, n_classes, dtype, route):
    logits = (3 * torch.randn(2, n_frames, n_labels + 1, n_classes)).to(dtype)
    targets = torch.randint(n_classes - 1, (2, n_labels))
    counts = torch.tensor([[n_frames, n_frames // 2], [n_labels, n_labels // 3]])

    def loss_on(device):
        return lambda x: F.rnnt_loss(x, targets.to(device), *counts.to(device), reduction="none")

    got = step(loss_on(route), logits.to(route))
    with sonograd.backend("reference"):
        want = step(loss_on("cpu"), logits.double())
    assert got[1].dtype == dtype
    assert worst_error(got, want) < max(1e-4, torch.finfo(dtype).eps)


@pytest.mark.parametrize("n_labels", [300, 1023, 1024])  # the scores of 2,048 states fit in shared memory
def test_the_alignment_of_a_long_transcript(n_labels, route):
    log_probs, targets = torch.randn(2, n_labels * 3 // 2, 9).log_softmax(2), torch.randint(1, 9, (2, n_labels))
    inputs = log_probs, targets, torch.tensor([n_labels * 3 // 2, 200]), torch.tensor([n_labels, 100])
    got, _ = F.forced_align(*(x.to(route) for x in inputs))
    with sonograd.backend("reference"):
        assert torch.equal(got.cpu(), F.forced_align(*inputs)[0])
