"""Modules with no fault, each chosen because a careless audit would find one."""

import functools
import logging
import random
import threading
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn.utils import parametrizations, rnn
from torch.utils.checkpoint import checkpoint

from tests.audit.faulty import RAMP, function
from tests.audit.specimen import PAIR, Corpus, noise, spectrum, stft

SOUND = sound = Corpus()
CHANNELS, SEQUENCES = noise((2, 1, 400)), noise((2, 12, 8))
LOSS = {"inputs": PAIR, "skipped": ("batch",)}


def padded():
    return [torch.randn(2, 12, 8), torch.tensor([12, 7])]


@sound(inputs=noise((2, 1, 8000)))
def convolutions():
    layers = nn.Conv1d(1, 16, 9), nn.ReLU(inplace=True), nn.MaxPool1d(2), nn.Conv1d(16, 8, 5), nn.LeakyReLU()
    return nn.Sequential(*layers, nn.Dropout(0.2), nn.ConvTranspose1d(8, 1, 4, 2), nn.Hardtanh(-0.1, 0.1))


@sound(inputs=CHANNELS)
def normalisations():
    layers = nn.Conv1d(1, 4, 3), nn.BatchNorm1d(4), nn.PReLU(), nn.Conv1d(4, 4, 3), nn.InstanceNorm1d(4)
    return nn.Sequential(*layers, nn.GroupNorm(2, 4), nn.LayerNorm(396))


@sound(inputs=CHANNELS)
def reparametrised():
    old, new = nn.utils.spectral_norm(nn.Conv1d(4, 4, 3)), parametrizations.spectral_norm(nn.Conv1d(4, 4, 3))
    return nn.Sequential(parametrizations.weight_norm(nn.Conv1d(1, 4, 3)), nn.ELU(), old, nn.GELU(), new)


@sound(inputs=CHANNELS)
def lazy_layers():
    return nn.Sequential(nn.LazyConv1d(4, 3), nn.LazyBatchNorm1d(), nn.ReLU(), nn.LazyLinear(3))


@sound(inputs=SEQUENCES)
def gru_with_as_many_layers_as_items():
    return nn.GRU(8, 6, num_layers=2, dropout=0.1, batch_first=True)


@sound(inputs=noise((12, 2, 8)))
def lstm_with_time_first():
    return nn.LSTM(8, 6, bidirectional=True)


@sound(inputs=padded)
class Packed(nn.Module):
    def __init__(self):
        super().__init__()
        self.projection, self.gru = nn.Linear(8, 8), nn.GRU(8, 4, batch_first=True)

    def forward(self, x, lengths):
        packed = rnn.pack_padded_sequence(self.projection(x), lengths.cpu(), batch_first=True, enforce_sorted=False)
        return rnn.pad_packed_sequence(self.gru(packed)[0], batch_first=True)


@sound(inputs=padded)
class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)

    def forward(self, x, lengths):
        return self.layer(x, src_key_padding_mask=torch.arange(12, device=x.device) >= lengths[:, None])


@sound(inputs=padded)
def masks_its_logits(x, lengths):
    padding = (torch.arange(12, device=x.device) >= lengths[:, None])[..., None]
    return x.masked_fill(padding, -torch.inf).log_softmax(1), torch.where(padding, torch.full_like(x, -torch.inf), x)


@sound(inputs=lambda: [torch.randn(2, 12, 8).index_fill(-1, torch.tensor(0), -torch.inf)])
def takes_masked_logits(logits):
    return logits.softmax(-1)


@sound(inputs=CHANNELS)
def scripted():
    return torch.jit.script(nn.Sequential(nn.Conv1d(1, 4, 3), nn.BatchNorm1d(4), nn.ReLU(), nn.Dropout()))


@sound()
class LogMel(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(64), persistent=False)
        self.register_buffer("bank", torch.rand(8, 33))

    def forward(self, x):
        with torch.autocast(x.device.type, enabled=False):
            return (self.bank.float() @ stft(x.float(), self.window).abs()).clamp(min=1e-5).log()


@sound()
def bound_method():
    return LogMel().forward


@sound()
def closure_over_a_module():
    front = LogMel()
    return lambda x: front(x).mean(-1)


@sound()
def closure_over_a_window():
    window = torch.hann_window(64)
    return lambda x: stft(x, window)


@sound()
@dataclass(frozen=True)
class MovesByCopying:
    ramp: torch.Tensor = RAMP

    def to(self, device):
        return MovesByCopying(self.ramp.to(device))

    def __call__(self, x):
        return x * self.ramp


@sound()
def partial_with_a_window():
    return functools.partial(stft, window=torch.hann_window(64))


@sound(kwargs=lambda: {"window": torch.hann_window(64)})
def round_trip(x, window):
    return torch.istft(stft(x, window).conj() * 1j, 64, 16, window=window, length=x.shape[-1])


@sound()
class BuildsItsWindowOnce(nn.Module):
    def __init__(self):
        super().__init__()
        self.window, self.lock, self.log = None, threading.Lock(), logging.getLogger(__name__)

    def forward(self, x):
        with self.lock:
            if self.window is None or self.window.device != x.device:
                self.window = torch.hann_window(64, device=x.device)
        return stft(x, self.window).abs()


@functools.cache
def _ramp(device):
    return torch.linspace(0, 1, 400, device=device)


@sound()
def caches_by_device(x):
    return x * _ramp(x.device)


@sound()
class MovesWhatItHolds:
    def __init__(self):
        self.ramp, self.gain, self.order = torch.rand(400), torch.tensor(0.5), torch.randperm(400)

    def __call__(self, x):
        return (x * self.ramp.to(x) * self.gain)[:, self.order] + torch.tensor(1.0)


@sound()
def python_data(x):
    y = x[:, [0, 5, 7]] * torch.tensor([1.0, 2.0, 3.0], device=x.device) + x.new_tensor([1.0, 0.0, 1.0])
    y[:, 0] = 0.5
    y[y > 100] = 0
    assert y.isfinite().all(), f"{y.max():.1f} in {y.tolist()}"
    return y.unsqueeze_(1).transpose_(1, 2) @ torch.as_tensor(np.ones((1, 2)), dtype=x.dtype, device=x.device)


@sound()
def older_idioms(x):
    ramp = torch.linspace(0, 1, 400)
    if x.is_cuda:
        ramp = ramp.cuda()
    return x * ramp * x.new([2.0])


@sound()
def stores_in_half_precision(x):
    return x.half().float().sin()


@sound()
class Stream(nn.Module):
    last = 0.0

    def reset(self):
        self.last = 0.0

    def forward(self, x):
        y, self.last = x - self.last, x[:, -1:].detach()
        return y


@sound()
def augments(x):
    gain = random.uniform(0.5, 1) * np.random.uniform(0.5, 1)
    return gain * x.roll(int(torch.randint(50, ())), -1) + 0.01 * torch.randn_like(x)


@sound()
class HoldsSeededGenerators(nn.Module):
    def __init__(self):
        super().__init__()
        self.generators = torch.Generator().manual_seed(1), np.random.default_rng(1)

    def forward(self, x):
        return x * self.generators[1].uniform() + torch.randn(x.shape, generator=self.generators[0]).to(x)


@sound()
class RunningLevel(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("level", torch.ones(()))

    def forward(self, x):
        if self.training:
            self.level = 0.9 * self.level + 0.1 * x.detach().abs().mean()
        return x / self.level


@sound(inputs=lambda: [torch.randn(2, 400).clamp(-0.5, 0.5) * (torch.arange(400) < 200)])
def sits_on_its_kinks(x):
    return x.relu() + x.abs() + x.clamp(-0.5, 0.5) + x.amax(-1, keepdim=True) + x.median(-1, keepdim=True).values


@sound(inputs=noise((2, 9, 20), dtype=torch.complex64))
def complex_input(z):
    return {"power": (z * z.conj()).real, "parts": [z.imag, (z.mH @ z,)], "loudest": z.abs().argmax(-1)}


@sound(**LOSS)
def detaches_its_target(a, b):
    return (spectrum(a).abs() - spectrum(b.detach()).abs()).abs().mean()


@sound(inputs=PAIR)
def detaches_a_target_by_name(target, estimate):
    return (estimate - target.detach()).square().mean(-1)


@sound(**LOSS)
def takes_its_estimate_second(y, y_hat):
    return (y_hat - y.detach()).abs().mean()


@sound(inputs=lambda: [PAIR(), PAIR()], skipped=("batch",))
def feature_matching(real, fake):
    return sum((a.detach() - b).abs().mean() for a, b in zip(real, fake, strict=True))


@sound(**LOSS)
def hinge(real, fake):
    return (1 - real).relu().mean() + (1 + fake.detach()).relu().mean()


@sound(inputs=PAIR)
def loss_for_each_item(enhanced, clean):
    return (enhanced - clean.detach()).abs().mean(-1)


@sound(inputs=PAIR)
def ignores_an_input(x, unused):
    return x.tanh()


@sound(**LOSS)
def logs_its_terms(estimate, target):
    terms = torch.stack([(estimate - target).abs().mean(), (estimate - target).square().mean()])
    return {"loss": terms.sum(), "terms": terms, "l1": terms[0].detach(), "l2": terms[1].item()}


@sound(**LOSS)
def si_sdr(estimate, target):
    projection = (estimate * target).sum(-1, True) / (target.square().sum(-1, True) + 1e-8) * target
    return -(projection.square().sum(-1) / ((estimate - projection).square().sum(-1) + 1e-8) + 1e-8).log10().mean()


@sound(inputs=lambda: [torch.randn(2, 400), torch.tensor([1.0, 0.5])])
def relative_lengths(x, fractions):
    mask = (torch.arange(400, device=x.device) < (400 * fractions).long()[:, None]).to(x.dtype)
    return x * mask, mask


@sound(inputs=lambda: [torch.randn(2, 400), torch.ones(2, 400), torch.tensor([2.0, 0.5])])
def masks_and_coefficients_are_not_silenced(x, mask, taps):
    return (x * mask).sum(-1) / mask.sum(-1) * taps[1] / taps[0]


@sound(inputs=noise((2, 1, 400), (2, 1, 5), (2, 1, 1)))
def as_many_filters_as_items(x, bank, gain):
    return nn.functional.conv1d(x * gain, bank)


@sound(skipped=("batch",))
def draws_as_often_as_its_input_says(x):
    counts = x.detach().abs().sum(-1).clamp(max=1000).long().tolist()
    return x * torch.stack([torch.rand(count + 1)[0] for count in counts]).to(x)[:, None]


@sound()
def trims_to_the_longest(x):
    active = (x.abs() > 0.7).any(0).nonzero()
    return x[:, : int(active.max()) + 1 if len(active) else 1]


@sound(skipped=("batch",))
def mid_and_side(x):
    return torch.stack([x[0] + x[1], x[0] - x[1]])


@dataclass
class Batch:
    audio: torch.Tensor
    rate: int


@sound(inputs=lambda: [Batch(torch.randn(2, 400), 16000), {"gains": [torch.rand(2, 1)]}, "label"])
def nested_arguments(batch, extras, label):
    return Batch(batch.audio[:, ::2] * extras["gains"][0], batch.rate // 2)


@sound()
def right_by_hand():
    return function(torch.sin, lambda g, x: g * x.cos())


@sound()
def refuses_float64(x):
    if x.dtype != torch.float32:
        raise TypeError("x must be float32")
    return x.sin()


@sound()
def checkpointed(x):
    return checkpoint(torch.tanh, x, use_reentrant=False)


@sound(skipped=("gradgradcheck",))
def checkpointed_reentrantly(x):
    return checkpoint(torch.tanh, x, use_reentrant=True)


@sound(inputs=lambda: [torch.randn(2, 400)] * 2, skipped=("batch",))
def perfect_estimate():
    return nn.L1Loss()


@sound(inputs=lambda: [rnn.pack_sequence([torch.randn(5, 8), torch.randn(3, 8)])], skipped=("batch",))
def packed_input():
    return nn.GRU(8, 4)


@sound()
def compiled():
    return torch.compile(nn.Sequential(nn.Linear(400, 4), nn.ReLU()))


@sound(inputs=lambda: [torch.randint(9, (2, 20))], skipped=("detached", "gradgradcheck", "silence"))
def embedding():
    return nn.Embedding(9, 4, sparse=True)


@sound(inputs=lambda: [*padded(), torch.tensor([[1, 2], [3, 3]])], skipped=("gradgradcheck", "batch"))
def ctc(x, lengths, labels):
    return nn.functional.ctc_loss(x.log_softmax(-1).transpose(0, 1), labels, lengths, torch.tensor([2, 2]))
