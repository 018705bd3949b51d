"""Calls on the kernels that take an input of any size. Each treats the rows of ``(row, time)`` apart."""

import torch

from sonograd import functional as F
from sonograd import losses
from sonograd import transforms as T


def _loss(device):
    # Without kinks, and with a floor, so that rounding is not magnified.
    loss = losses.STFTLoss(64, 50, 64, mag_distance="L2", eps=1.0, per_item=True, reduction="sum").to(device)
    return lambda x: loss(x, x.detach().flip(-1))


def _griffin_lim(device):
    module = T.GriffinLim(32, hop_length=16, n_iter=1, rand_init=False).to(device)
    return lambda x: module(1 + x[:, : x.shape[1] // 17 * 17].unflatten(1, (17, -1)).square())


def _filter(order):
    def make(device):
        a = 0.3 ** torch.arange(order + 1, dtype=torch.float64, device=device)
        return lambda x: F.lfilter(x, a, a.flip(0), clamp=False)

    return make


#: Given a device, each makes its call.
CALLS = {
    "loss": _loss,
    "mel": lambda device: T.MelSpectrogram(n_fft=64, hop_length=50, n_mels=4).to(device),
    "Kaldi": lambda device: lambda x: T.KaldiFbank(frame_length=4.0, num_mel_bins=4)(x[:, None]),
    "Griffin-Lim": _griffin_lim,
    "STFT": lambda device: T.Spectrogram(64, hop_length=50, power=None).to(device),
    "second order": _filter(2),
    "fifth order": _filter(5),
    "resampling": lambda device: T.Resample(3, 2).to(device),
}


def step(call, x):
    """The result and a gradient."""
    leaf = x.detach().requires_grad_()
    result = call(leaf)
    return result.detach(), *torch.autograd.grad(result, leaf, result.detach())
