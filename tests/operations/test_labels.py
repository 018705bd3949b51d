"""The transducer loss and forced alignment, against torchaudio and against counting every path."""

import itertools
import math
from contextlib import nullcontext

import pytest
import torch

import sonograd
from sonograd import functional as F
from tests.kernels.host import cuda_on_host
from tests.measures import Recorder, assert_near, saved_for_backward


@pytest.fixture(params=["kernel", "reference", pytest.param("cuda on the host", marks=pytest.mark.slow)], autouse=True)
def _on_each_route(request):
    is_on_host = request.param == "cuda on the host" and not request.node.get_closest_marker("gpu")
    with (
        sonograd.backend("reference" if request.param == "reference" else "kernel"),
        cuda_on_host() if is_on_host else nullcontext(),
    ):
        yield


def _joint(device="cpu"):
    lengths = torch.tensor([[30, 1, 17, 25], [9, 4, 0, 12]], dtype=torch.int32, device=device)
    targets = torch.randint(1, 6, (4, 12), dtype=torch.int32).to(device)
    return (3 * torch.randn(4, 30, 13, 7)).to(device).requires_grad_(), targets, *lengths


def _with_gradient(function, logits, *others, **options):
    loss = function(logits, *others, **options)
    return loss, torch.autograd.grad(loss, logits, torch.arange(1.0, 1 + loss.numel()).view_as(loss).to(loss))[0]


@pytest.mark.parametrize("options", [{}, {"blank": 0, "reduction": "none", "clamp": 0.1}, {"reduction": "sum"}])
@pytest.mark.parametrize("fused", [True, False])
def test_transducer_agrees_with_torchaudio(options, fused, device):
    def loss_of(library):
        return lambda x, *others: library.rnnt_loss(
            x if fused else x.log_softmax(-1), *others, fused_log_softmax=fused, **options
        )

    inputs, oracle = _joint(device), pytest.importorskip("torchaudio").functional
    want = _with_gradient(loss_of(oracle), *(x.cpu() for x in inputs))
    for a, b in zip(_with_gradient(loss_of(F), *inputs), want, strict=True):
        assert_near(a, b, 2e-5)


def test_transducer_counts_its_paths():
    loss = F.rnnt_loss(
        torch.zeros(1, 50, 21, 8).double(), torch.ones(1, 20).long(), torch.tensor([50]), torch.tensor([20])
    )
    assert float(loss) == pytest.approx(70 * math.log(8) - math.log(math.comb(69, 20)), rel=1e-14)


@pytest.mark.parametrize("filler", [torch.nan, -torch.inf])
@pytest.mark.parametrize("clamp", [-1.0, 0.2])
def test_transducer_ignores_its_padding(filler, clamp, device):
    logits, targets, n_frames, n_labels = _joint(device)
    spoilt, wrong = logits.detach().clone(), targets.clone()
    for i in range(4):
        spoilt[i, n_frames[i] :] = spoilt[i, :, n_labels[i] + 1 :] = filler
        wrong[i, n_labels[i] :] = -100
    got = _with_gradient(F.rnnt_loss, spoilt.requires_grad_(), wrong, n_frames, n_labels, clamp=clamp)
    assert all(map(torch.equal, got, _with_gradient(F.rnnt_loss, logits, targets, n_frames, n_labels, clamp=clamp)))


def test_transducer_with_forbidden_classes():
    logits, *others = _joint()
    with torch.no_grad():
        logits[0, 3, :, -1] = -torch.inf  # no way past this frame
        logits[3, 5, 2, -1] = logits[3, ..., 0] = -torch.inf
    loss, gradient = _with_gradient(F.rnnt_loss, logits, *others, reduction="none")
    assert loss.isinf().tolist() == [True, False, False, False]
    assert gradient.isfinite().all()
    assert not gradient[0].any()


def test_transducer_where_every_class_is_masked_alike():
    logits, *others = _joint()
    masked, level = logits.detach().clone(), logits.detach().clone()
    masked[:, 0, 0], level[:, 0, 0] = torch.finfo(torch.float32).min, 0
    assert_near(F.rnnt_loss(masked, *others), F.rnnt_loss(level, *others), 1e-6)


def test_transducer_marks_what_it_cannot_refuse():
    logits, targets, n_frames, n_labels = _joint()
    targets[1, 0], n_frames[2] = 7, 31
    losses = torch.vmap(lambda x: F.rnnt_loss(x, targets, n_frames, n_labels, reduction="none"))(logits[None])
    assert losses[0].isnan().tolist() == [False, True, True, False]


def test_transducer_keeps_little_besides_the_logits():
    logits, others = torch.randn(4, 30, 13, 100, requires_grad=True), _joint()[1:]
    with sonograd.backend("auto"), saved_for_backward() as sizes:
        F.rnnt_loss(logits, *others)
    assert sum(sizes) < 1.1 * logits.nbytes


def _spelling(path):
    return [token for token, _ in itertools.groupby(path) if token != 0]


@pytest.mark.parametrize("labels", [[], [1], [1, 2], [2, 2], [1, 2, 1], [1, 1, 1], [1, 2, 1, 2, 1]], ids=str)
def test_alignment_is_the_best_of_all_paths(labels, device):
    paths = torch.tensor([path for path in itertools.product(range(3), repeat=5) if _spelling(path) == labels])
    log_probs = -torch.randint(3, (40, 5, 3)).float()  # with many ties
    log_probs[::2] *= torch.rand(20, 5, 3)
    found, scores = F.forced_align(log_probs.to(device), torch.tensor(labels, device=device).long().expand(40, -1))
    assert all(_spelling(path) == labels for path in found.tolist())
    assert_near(scores.sum(1), log_probs[:, torch.arange(5), paths].sum(2).amax(1), 1e-6)
    with sonograd.backend("reference"):
        assert torch.equal(found.cpu(), F.forced_align(log_probs, torch.tensor(labels).long().expand(40, -1))[0])


def test_a_padded_batch_aligns_as_torchaudio_aligns_each_item(device):
    oracle = pytest.importorskip("torchaudio").functional
    log_probs, targets = torch.randn(3, 120, 9).log_softmax(2), torch.randint(8, (3, 30), dtype=torch.int32)
    log_probs[0, 10:20, 3] = -torch.inf
    n_frames, n_labels = torch.tensor([120, 40, 77]), torch.tensor([30, 1, 25])
    log_probs[1, 40:], targets[1, 1:] = torch.nan, -1
    paths, scores = F.forced_align(*(x.to(device) for x in (log_probs, targets, n_frames, n_labels)), blank=8)
    for i, (length, count) in enumerate(zip(n_frames, n_labels, strict=True)):
        want = oracle.forced_align(log_probs[i, None, :length].clone(), targets[i, None, :count].clone(), blank=8)
        assert paths.dtype == want[0].dtype
        assert paths[i].tolist() == want[0][0].tolist() + [8] * (120 - length)
        assert scores[i].tolist() == want[1][0].tolist() + [0] * (120 - length)


def test_alignment_does_not_step_frame_by_frame():
    with Recorder() as recorder:
        F.forced_align(torch.randn(1, 5000, 4), torch.tensor([[1, 2, 3]]))
    assert len(recorder.names) < 1000


def test_a_sentence_of_characters_takes_the_kernel():
    with sonograd.backend("auto"), Recorder() as recorder:
        F.forced_align(torch.randn(1, 170, 29), torch.randint(1, 29, (1, 40)))
    assert recorder.kernels == {"alignment_forward"}


def test_alignment_marks_what_it_cannot_refuse():
    scores = torch.vmap(lambda x: F.forced_align(x, torch.tensor([[1, 1], [1, 2]]))[1])(torch.randn(1, 2, 2, 3))
    assert scores[0].isnan().all(1).tolist() == [True, False]


def test_merging_no_tokens():
    assert F.merge_tokens(torch.zeros(0), torch.zeros(0)) == F.merge_tokens(torch.zeros(3), torch.zeros(3)) == []
