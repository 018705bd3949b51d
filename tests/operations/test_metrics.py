"""The metrics against pystoi, mir_eval, SciPy and their formulas."""

import itertools
from functools import partial

import numpy as np
import pytest
import torch

import sonograd
from sonograd import functional as F
from sonograd import metrics
from tests.measures import Recorder, assert_near, run_python, saved_for_backward
from tests.signals import SAMPLE_RATE, speech

librosa, mir_eval, pystoi = map(pytest.importorskip, ["librosa", "mir_eval", "pystoi"])
linear_sum_assignment = pytest.importorskip("scipy.optimize").linear_sum_assignment

pytestmark = pytest.mark.filterwarnings("ignore:mir_eval.separation")

RATIOS = metrics.snr, metrics.si_sdr, metrics.sdr


@pytest.fixture(params=["kernel", "reference"])
def backend(request):
    with sonograd.backend(request.param):
        yield


def _noisy(clean, decibels):
    return clean + torch.randn_like(clean) * clean.square().mean(-1, keepdim=True).sqrt() * 10 ** (-decibels / 20)


def _pystoi(estimate, target, *settings):
    return [
        pystoi.stoi(y.double().numpy(), x.double().numpy(), *settings) for x, y in zip(estimate, target, strict=True)
    ]


@pytest.mark.parametrize("rate", [8000, 10000, 16000, 22050, 44100, 48000])
@pytest.mark.parametrize("extended", [False, True])
def test_stoi_agrees_with_pystoi(rate, extended, backend):
    clean = F.resample(speech()[:, 0], SAMPLE_RATE, rate)
    for estimate in (_noisy(clean, 0), F.lowpass_biquad(_noisy(clean, 30), rate, 700)):
        want = _pystoi(estimate, clean, rate, extended)
        assert min(want) > 0.01
        np.testing.assert_allclose(metrics.stoi(estimate, clean, rate, extended), want, rtol=0, atol=2e-4)
        np.testing.assert_allclose(metrics.stoi(estimate.double(), clean, rate, extended), want, rtol=0, atol=1e-8)


@pytest.mark.parametrize("length", [4097, 4224, 4225, 4352])
def test_stoi_leaves_out_a_last_frame_that_just_fits(length):
    clean = torch.randn(1, length)
    estimate = _noisy(clean, 0)
    np.testing.assert_allclose(metrics.stoi(estimate, clean, 10000), _pystoi(estimate, clean, 10000), atol=1e-6)


@pytest.mark.parametrize("extended", [False, True])
def test_stoi_of_silence_a_perfect_estimate_and_too_little_speech(extended, backend):
    clean = speech()[0, 0]
    brief, estimate = clean * (torch.arange(len(clean)) < 0.3 * SAMPLE_RATE), _noisy(clean, 5)
    x = torch.stack([estimate, clean, 0 * clean, estimate, estimate, estimate]).requires_grad_()
    y, lengths = torch.stack([clean, clean, clean, 0 * clean, brief, clean]), [len(clean)] * 5 + [1000]
    scores = metrics.stoi(x, y, SAMPLE_RATE, extended, lengths=lengths)
    torch.testing.assert_close(scores[0], metrics.stoi(estimate, clean, SAMPLE_RATE, extended))
    torch.testing.assert_close(scores[1:], torch.tensor([1.0, 0, 0, 0, 0]))
    (gradient,) = torch.autograd.grad(scores.sum(), x)
    assert gradient.isfinite().all()
    assert gradient[0].any()
    assert not gradient[2:].any()


@pytest.mark.parametrize("extended", [False, True])
def test_a_gap_of_silence_in_the_estimate_gives_stoi_no_gradient_of_rounding(extended, backend):
    clean = torch.randn(2 * SAMPLE_RATE).expand(8, -1)
    since = torch.arange(2 * SAMPLE_RATE) - torch.linspace(2000, 9000, 8)[:, None]
    gated = (_noisy(clean, 10) * ((since < 0) | (since > 0.6 * SAMPLE_RATE))).requires_grad_()
    scores = [metrics.stoi(x, clean, SAMPLE_RATE, extended) for x in (gated, gated.double())]
    assert_near(*scores, 1e-3)
    assert_near(*(torch.autograd.grad(each.sum(), gated)[0] for each in scores), 0.1)


@pytest.mark.parametrize("decibels", [-10, 20, 44, 60])
def test_sdr_agrees_with_mir_eval(decibels, backend):
    tone = torch.sin(0.1 * torch.arange(SAMPLE_RATE))
    clean = torch.stack([*speech()[:, 0], F.lowpass_biquad(torch.randn(SAMPLE_RATE), SAMPLE_RATE, 300), tone])
    estimate = _noisy(F.preemphasis(clean, 0.5), decibels)
    pairs = zip(clean.double().numpy()[:, None], estimate.double().numpy()[:, None], strict=True)
    want = [mir_eval.separation.bss_eval_sources(y, x)[0][0] for y, x in pairs]
    np.testing.assert_allclose(metrics.sdr(estimate, clean), want, rtol=0, atol=2e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_sdr_of_a_target_whose_matrix_is_singular(dtype, backend):
    """A narrow band that fades in and out has nothing at other frequencies, down to the rounding of its dtype."""
    is_kept = torch.arange(6001) < torch.linspace(200, 5000, 16)[:, None]
    band = torch.fft.irfft(torch.fft.rfft(torch.randn(16, 12000, dtype=torch.float64)) * is_kept)
    clean = (band * torch.hann_window(12000, dtype=torch.float64) ** 4).to(dtype)
    assert (metrics.sdr(clean.roll(300, 1), clean) > 95).all()
    estimate = _noisy(clean, 20).requires_grad_()
    scores = metrics.sdr(estimate, clean)
    assert ((scores - 20).abs() < 0.4).all()
    assert torch.autograd.grad(scores.sum(), estimate)[0].isfinite().all()


@pytest.mark.parametrize("decibels", [-30, 0, 60, 90])
@pytest.mark.parametrize("level", [1e-20, 1.0, 32768.0])
def test_the_ratios_are_exact_at_any_level(decibels, level, backend):
    y = level * torch.randn(3, 4000)
    x = (y + level * 10 ** (-decibels / 20) * torch.randn(3, 4000)).requires_grad_()
    a, b = x.double(), y.double()
    fitted = b * (a * b).sum(1, keepdim=True) / b.square().sum(1, keepdim=True)
    for metric, signal in ((metrics.snr, b), (metrics.si_sdr, fitted)):
        got, want = metric(x, y), 20 * (signal.norm(dim=1) / (a - signal).norm(dim=1)).log10()
        torch.testing.assert_close(got, want.float(), rtol=0, atol=1e-4)
        assert_near(*(level * torch.autograd.grad(each.sum(), x, retain_graph=True)[0] for each in (got, want)), 1e-4)


@pytest.mark.parametrize("metric", RATIOS)
def test_the_ratios_at_their_limits(metric, backend):
    clean, silence = torch.randn(2000), torch.zeros(2000)
    x, y = torch.stack([clean, clean, silence, silence]).requires_grad_(), torch.stack([clean, silence, silence, clean])
    scores = metric(x, y)
    assert scores.tolist() == [100, -100, -100, 0 if metric is metrics.snr else -100]
    assert not torch.autograd.grad(scores.sum(), x)[0][:3].any()


@pytest.mark.parametrize("metric", RATIOS)
def test_zero_mean_forgives_an_offset(metric):
    clean = torch.randn(2000)
    assert metric(clean + 1, clean) < 3
    assert metric(clean + 1, clean, zero_mean=True) == 100


@pytest.mark.parametrize("metric", RATIOS)
def test_the_ratios_save_little_more_than_their_inputs(metric):
    x, y = torch.randn(4, 32000, requires_grad=True), torch.randn(4, 32000)
    with saved_for_backward() as sizes:
        metric(x, y)
    assert sum(sizes) < 2.1 * x.nbytes


def test_the_distances_follow_their_formulas():
    clean = speech()[0, 0].double()
    estimate = _noisy(clean, 20)
    p, q = (np.abs(librosa.stft(x.numpy(), n_fft=512, pad_mode="reflect")) ** 2 for x in (estimate, clean))
    want = np.sqrt(np.mean((10 * np.log10(np.maximum(p, 1e-10) / np.maximum(q, 1e-10))) ** 2, 0)).mean()
    assert_near(metrics.log_spectral_distance(estimate, clean, n_fft=512), want, 1e-9)

    bank = librosa.filters.mel(sr=SAMPLE_RATE, n_fft=512, n_mels=40, dtype=np.float64)
    cosines = np.cos(np.pi * np.outer(np.arange(1, 14), np.arange(40) + 0.5) / 40) / 40
    c, d = (cosines @ np.log(np.maximum(bank @ each, 1e-10)) for each in (p, q))
    want = np.mean(10 / np.log(10) * np.sqrt(2 * np.sum((c - d) ** 2, 0)))
    assert_near(metrics.mel_cepstral_distance(estimate, clean, SAMPLE_RATE, n_fft=512, n_mels=40), want, 1e-9)


def _minus_l1(x, y):
    return -(x - y).abs().mean(-1)


@pytest.mark.parametrize(
    ("metric", "best"),
    [
        (metrics.si_sdr, max),
        (partial(metrics.snr, zero_mean=True), max),
        (partial(metrics.sdr, taps=8), max),
        (partial(metrics.log_spectral_distance, n_fft=32), min),
        (_minus_l1, max),
    ],
)
@pytest.mark.parametrize("count", [1, 2, 4])
def test_pit_finds_the_best_of_all_orders(metric, best, count):
    x, y = torch.randn(5, count, 200, requires_grad=True), torch.randn(5, count, 200)
    scores, order = metrics.pit(metric, x, y)
    orders = list(map(list, itertools.permutations(range(count))))
    assert order.tolist() == [best(orders, key=lambda p, b=b: metric(x[b, p], y[b]).mean()) for b in range(5)]
    want = metric(x[torch.arange(5)[:, None], order], y).mean(1)
    assert_near(scores, want, 1e-5)
    assert_near(*(torch.autograd.grad(each.sum(), x)[0] for each in (scores, want)), 1e-5)


def test_pit_gives_each_item_its_own_order_also_for_a_cycle_of_three():
    y, shuffles = torch.randn(3, 3, 2, 100), torch.tensor([[1, 2, 0], [2, 0, 1], [0, 2, 1]])
    x, items = y[torch.arange(3)[:, None], shuffles], torch.arange(3)[:, None]
    for estimate, target in ((x, y), (x[:, :, 0], y[:, :, 0])):
        scores, order = metrics.pit(metrics.si_sdr, estimate, target)
        assert scores.tolist() == [100] * 3
        assert torch.equal(estimate[items, order], target)
    assert torch.equal(metrics.pit(lambda x, y: -_minus_l1(x, y), x, y, higher_is_better=False)[1], order)


@pytest.mark.parametrize("count", [10, 24])
@pytest.mark.parametrize("has_ties", [False, True])
def test_pit_of_many_sources_agrees_with_scipy_in_few_steps(count, has_ties):
    table = torch.randint(4, (20, count, count)).float() if has_ties else torch.randn(20, count, count)
    with Recorder() as recorder:
        scores, order = metrics.pit(torch.linalg.vecdot, table, torch.eye(count).expand_as(table))
    assert len(recorder.names) < 40 * count**2
    assert (order.sort().values == torch.arange(count)).all()
    assert_near(scores, [each[linear_sum_assignment(each, maximize=True)].mean() for each in table.numpy()], 1e-6)


def test_pit_is_told_which_way_a_module_points():
    y, loss = torch.randn(1, 3, 100), sonograd.losses.SISDRLoss(reduction="none")
    with pytest.raises(TypeError, match="higher_is_better must be given for SISDRLoss"):
        metrics.pit(loss, y, y)
    assert metrics.pit(loss, y[:, [1, 2, 0]], y, higher_is_better=False)[1].tolist() == [[2, 0, 1]]


def test_pit_keeps_a_nan_to_its_item():
    x, y = torch.randn(2, 2, 3, 50)
    x[0, 1, 7] = torch.nan
    scores, order = metrics.pit(metrics.si_sdr, x, y)
    assert scores.isnan().tolist() == [True, False]
    assert (order.sort().values == torch.arange(3)).all()


def test_the_reference_of_sdr_survives_a_change_of_the_number_of_threads():
    script = "import torch, sonograd; torch.set_num_threads(2); sonograd.metrics.sdr(*torch.randn(2, 8, 600))"
    script = f"import faulthandler; faulthandler.dump_traceback_later(120, exit=True); {script}"
    result = run_python("-c", script, SONOGRAD_BACKEND="reference")
    assert (result.returncode, result.stdout) == (0, "")
