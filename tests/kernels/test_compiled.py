"""Under ``torch.compile(dynamic=True)`` settings are symbols too: integer arguments, and nearly every float."""

from functools import partial

import pytest
import torch

import sonograd
from sonograd import functional as F
from sonograd import losses, presets
from sonograd import transforms as T
from sonograd.compliance import kaldi
from tests.kernels.calls import CALLS, step
from tests.measures import assert_near


def _mel_loss(device):
    loss = losses.STFTLoss(64, 16, 64, scale="mel", n_bins=4, sample_rate=16000, mag_distance="L2", eps=1.0).to(device)
    return lambda x: loss(x, x.detach().flip(-1))


def _kaldi_with_settings(device):
    module = T.KaldiFbank(frame_length=4.0, frame_shift=2.0, num_mel_bins=4, preemphasis_coefficient=0.5)
    return lambda x: module(x[:, None])


def _griffin_lim(x, window, n_fft, hop_length, momentum):
    power = 1 + x[:, : x.shape[1] // 17 * 17].unflatten(1, (17, -1)).square()
    return F.griffinlim(power, window, n_fft, hop_length, n_fft, 2.0, 2, momentum, None, False)


OTHERS = {
    "mel loss": _mel_loss,
    "Kaldi with settings": _kaldi_with_settings,
    "Kaldi's function": lambda device: lambda x: kaldi.spectrogram(x[:, None], snip_edges=False),
    "Griffin-Lim's function": lambda device: partial(
        _griffin_lim, window=torch.hann_window(32, device=device), n_fft=32, hop_length=8, momentum=0.5
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS | OTHERS)
def test_a_kernel_twice_in_a_graph(name, device):
    call = (CALLS | OTHERS)[name](device)

    def twice(x):
        return call(x) + call(0.5 * x)

    torch.compiler.reset()
    compiled, x = torch.compile(twice, fullgraph=True, dynamic=True, backend="aot_eager"), torch.randn(3, 700)
    with sonograd.backend("kernel"):
        for got, want in zip(step(compiled, x.to(device)), step(twice, x.to(device)), strict=True):
            assert_near(got, want, 1e-6)


def _against_itself(loss):
    return lambda x: loss(x, x.detach().flip(-1))


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        T.CQT,
        lambda: presets.bigvgan_cqt(3000, 64, 4, n_octaves=6),
        lambda: _against_itself(losses.MultiResolutionCQTLoss(8000, [4], f_min=100.0)),
        lambda: _against_itself(
            losses.MultiResolutionSTFTLoss(w_log_mag=0.0, perceptual_weighting=True, sample_rate=8000)
        ),
        lambda: T.SplitBands(16000, 4),
    ],
    ids=["CQT", "BigVGAN's CQT", "CQT loss", "STFT loss", "bands"],
)
def test_one_graph_serves_every_length_after_the_first(make):
    """Each octave has a size of its own, at which it would change its route, and a length that is odd or even."""
    call, graphs = make(), []
    torch.compiler.reset()
    compiled = torch.compile(call, fullgraph=True, backend=lambda graph, inputs: graphs.append(graph) or graph)
    for length in (8192, 9001, 3000, 12002, 12345, 50000, 200004):
        x = torch.randn(2, length)
        assert_near(compiled(x), call(x), 1e-5)
    assert len(graphs) == 2
