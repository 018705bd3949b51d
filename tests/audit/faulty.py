"""Modules with one fault each."""

import os
import random

import numpy as np
import torch
from torch import nn
from torch.autograd.function import once_differentiable

from tests.audit.specimen import PAIR, Corpus, noise, spectrum, stft

FAULTY = faulty = Corpus()


def function(forward, backward):
    """An autograd.Function whose backward pass takes the incoming gradient and the inputs."""

    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *inputs):
            ctx.save_for_backward(*inputs)
            return forward(*inputs)

        @staticmethod
        def backward(ctx, upstream):
            return backward(upstream, *ctx.saved_tensors)

    return Custom.apply


@faulty("backward", says="in-place")
def divides_in_place(x):
    magnitude = spectrum(x).abs().add(1).sqrt()
    magnitude /= 64  # at fault
    return magnitude


@faulty("backward")
class InPlaceActivation(nn.Module):
    def __init__(self):
        super().__init__()
        self.activation = nn.ReLU(inplace=True)

    def forward(self, x):
        gate = torch.tanh(x)
        return self.activation(gate)  # at fault


@faulty("backward")
def overwrites_a_slice(x):
    y = 2 * x
    y += 1
    energy = y.square()
    y[:, :10] = 0  # at fault
    return y + energy


@faulty("backward")
def recursion_in_place(x):
    y = x[:, :8].clone()
    for n in range(1, 8):
        feedback = y[:, n - 1].sin()
        y[:, n] = y[:, n] + feedback  # at fault
    return y


@faulty("backward", says="not implemented")
def has_no_derivative(x):
    y = torch.special.zeta(2 + x.square(), 1.0)  # at fault
    return y + x


@faulty("backward", "device", says="once gradients are required")
def calls_numpy(x):
    y = np.tanh(x.numpy())  # at fault
    return torch.from_numpy(y)


@faulty("backward", "determinism", says="second step")
class KeepsItsGraph(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.level = nn.Parameter(torch.ones(())), 0.0

    def forward(self, x):
        self.level = 0.9 * self.level + (self.gain * x).square().mean(-1, keepdim=True)  # at fault
        return x * (1 + self.level)


@faulty("backward", "device", says="gain was computed from parameters")
class ComputesItsGainOnce(nn.Module):
    def __init__(self):
        super().__init__()
        self.log_gain = nn.Parameter(torch.zeros(400))
        self.gain = self.log_gain.exp()

    def forward(self, x):
        return x * self.gain  # at fault


@faulty("detached")
class DetachesBeforeALayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(400, 4)

    def forward(self, x):
        features = x.detach().tanh()  # at fault
        return self.layer(features)


@faulty("detached")
def goes_through_numpy(x):
    y = np.tanh(x.detach().cpu().numpy())  # at fault
    return torch.from_numpy(y).to(x)


@faulty("detached", inputs=PAIR, says="to other")
def mixes_in_a_copy(x, other):
    return x + torch.tensor(other.tolist(), device=x.device)  # at fault


@faulty("detached", says="output['envelope']")
def detaches_one_output(x):
    with torch.no_grad():
        envelope = x.abs()  # at fault
    return {"audio": 2 * x, "envelope": envelope}


@faulty("detached", inputs=PAIR)
def returns_a_float(estimate, target):
    return (estimate - target).abs().mean().item()  # at fault


@faulty("detached", inputs=PAIR, says="to estimate")
def detaches_the_estimate(estimate, target):
    return (estimate.detach() - target).abs().mean()  # at fault


@faulty("detached", inputs=PAIR, says="to output")
def detaches_what_follows_the_target(target, output):
    return (output.detach() - target).abs().mean()  # at fault


@faulty("detached", inputs=PAIR, says="to y_hat")
def detaches_an_estimate_by_name(y, y_hat):
    return (y_hat.detach() - y).abs().mean()  # at fault


@faulty("detached", inputs=PAIR, says="to clean")
def detaches_what_it_adds_noise_to(clean, noise):
    return clean.detach() + noise  # at fault


@faulty("detached")
def logs_after_the_cut(x):
    y = x.detach().tanh()  # at fault
    return y.view_as(x), x.mean().item()


@faulty("detached", says="zero everywhere")
def rounds(x):
    return (x * 128).round() / 128


@faulty("gradcheck", says="Custom.backward")
def is_off_by_half_a_percent():
    return function(torch.sin, lambda g, x: 1.005 * g * x.cos())


@faulty("gradcheck", inputs=noise((2, 16000)))
def forgets_the_last_sample():
    def backward(g, x):
        return torch.cat([g[:, :-1] - 0.97 * g[:, 1:], 0 * g[:, -1:]], -1)

    return function(lambda x: x - 0.97 * nn.functional.pad(x, (1, -1)), backward)


@faulty("gradcheck", inputs=noise((2, 9, 20), dtype=torch.complex64))
def forgets_the_conjugate():
    return function(torch.square, lambda g, z: 2 * g * z)


@faulty("gradcheck", says="parameter gain")
class WrongForAParameter(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers, self.gain = nn.Sequential(*(nn.Linear(400, 400) for _ in range(3))), nn.Parameter(torch.ones(1))
        self.scale = function(torch.mul, lambda g, x, gain: (g * gain, (g * x).mean()[None]))

    def forward(self, x):
        return self.scale(self.layers(x), self.gain)


@faulty("gradcheck")
def wrong_behind_relu_in_float32():
    wrong = function(torch.tanh, lambda g, x: g * (1 - x.square()))
    return lambda x: wrong(spectrum(x.float()).real.relu().float())


@faulty("gradcheck")
def wrong_and_refuses_float64():
    wrong = function(torch.sin, lambda g, x: 1.1 * g * x.cos())

    def strict(x):
        assert x.dtype == torch.float32
        return wrong(x)

    return strict


@faulty("gradcheck", says="detach()")
def detaches_its_gain(x):
    return x / (x.abs().amax(-1, keepdim=True).detach() + 1e-3)


@faulty("gradgradcheck", says="once_differentiable")
def differentiable_once():
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return 2 * x

        @staticmethod  # at fault
        @once_differentiable
        def backward(ctx, upstream):
            return 2 * upstream

    return Double.apply


@faulty("gradgradcheck", inputs=lambda: [1e-3 * torch.randn(2, 400)])
def detaches_a_small_term_in_backward():
    return function(torch.sin, lambda g, x: g * x.detach().cos())


@faulty("silence", says="the gradient of x")
def magnitude_by_root(x):
    z = spectrum(x)
    power = z.real.square() + z.imag.square()
    magnitude = power.sqrt()  # at fault
    return 2 * magnitude


@faulty("silence", says="infinity")
def logarithm(x):
    level = spectrum(x).abs().log()  # at fault
    return level + 1


@faulty("silence")
def phase(x):
    z = spectrum(x)
    return torch.atan2(z.imag, z.real)  # at fault


@faulty("silence")
def masks_too_late(x):
    root = x.abs().sqrt()  # at fault
    return torch.where(x != 0, root, 0)


@faulty("silence", says="amplitude")
def guards_only_exact_zeros(x):
    peak = x.abs().amax(-1, keepdim=True)
    scale = torch.where(peak > 0, x.square().mean(-1, keepdim=True), 1)
    return x / scale  # at fault


@faulty("silence", says="partly")
def guards_only_whole_silence(x):
    if not x.any():
        return x * 0
    return x.unfold(-1, 20, 20).square().sum(-1).sqrt()  # at fault


@faulty("silence", inputs=PAIR)
def divides_by_the_target(estimate, target):
    error = (estimate - target).square().sum()
    return error / target.square().sum()  # at fault


@faulty("silence", says="parameter exponent")
class NanInAParameter(nn.Module):
    def __init__(self):
        super().__init__()
        self.exponent = nn.Parameter(torch.tensor(2.0))

    def forward(self, x):
        level = x.abs().detach().log().clamp(max=-50)  # at fault
        return x + (self.exponent * level).exp()


@faulty("silence")
def after_a_harmless_infinity(x):
    weights = x.masked_fill(torch.arange(400, device=x.device) > 300, -torch.inf).softmax(-1)
    return weights / x.norm(dim=-1, keepdim=True)  # at fault


@faulty("silence", says="infinity")
def beside_a_mask(x):
    level = x.abs().log()  # at fault
    return level.masked_fill(torch.arange(400, device=x.device) > 300, -torch.inf)


@faulty("silence", says="NaN")
def masks_a_whole_row(x):
    scores = x.masked_fill(x == 0, -torch.inf)
    return scores.softmax(-1)  # at fault


@faulty("silence", says="infinity")
def answers_silence_with_infinity(x):
    return x.sum(-1).masked_fill(~x.any(-1), -torch.inf)


@faulty("batch")
def leaks_beside_a_mask(x):
    return (x - x.mean()).masked_fill(torch.arange(400, device=x.device) > 300, -torch.inf)


@faulty("determinism")
def makes_its_own_generator(x):
    return x + torch.from_numpy(np.random.default_rng().normal(size=x.shape)).to(x)


@faulty("determinism")
def asks_the_system(x):
    return x * (1 + 1e-3 * random.Random(os.urandom(8)).random())


@faulty("determinism", says="the gradient of")
def noisy_backward():
    return function(torch.clone, lambda g, x: g * (1 + 2e-5 * random.SystemRandom().random()))


@faulty("determinism", says="second call")
class CountsCalls(nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return x * self.calls


@faulty("determinism")
class HoldsAnUnseededGenerator(nn.Module):
    def __init__(self):
        super().__init__()
        self.generator = np.random.default_rng()

    def forward(self, x):
        return x * self.generator.uniform(0.5, 1)


@faulty("device", says="window stays on the CPU")
class LooseWindow(nn.Module):
    def __init__(self):
        super().__init__()
        self.window = torch.hann_window(64)

    def forward(self, x):
        return torch.stft(x, 64, window=self.window, return_complex=True).abs()  # at fault


@faulty("device", says="0.banks['mel'][1] stays")
def nested_table():
    class Project(nn.Module):
        def __init__(self):
            super().__init__()
            self.banks = {"mel": [None, torch.rand(8, 400)]}

        def forward(self, x):
            bank = 2 * self.banks["mel"][1].T
            return x @ bank  # at fault

    return nn.Sequential(Project())


@faulty("device", says="layers[0].weight")
class PlainListOfLayers(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = [nn.Conv1d(1, 2, 3, bias=False)]

    def forward(self, x):
        return self.layers[0](x[:, None])  # at fault


@faulty("device", says="taps stays")
class PlainCallable:
    def __init__(self):
        self.taps = torch.ones(1, 1, 5)

    def __call__(self, x):
        return nn.functional.conv1d(x[:, None], self.taps)  # at fault


RAMP = torch.linspace(0, 1, 400)


@faulty("device", says="RAMP stays")
class UsesAGlobal(nn.Module):
    def forward(self, x):
        return x * RAMP  # at fault


@faulty("device", says="ClassAttribute.ramp stays")
class ClassAttribute(nn.Module):
    ramp = torch.linspace(0, 1, 400)

    def forward(self, x):
        return x * self.ramp  # at fault


@faulty("device", says="made on the CPU")
def window_in_forward(x):
    window = torch.hann_window(64)  # at fault
    return stft(x, window).abs()


@faulty("device", inputs=lambda: [torch.randn(2, 400), torch.tensor([400, 250])])
def mask_from_arange(x, lengths):
    time = torch.arange(x.shape[-1])  # at fault
    return x * (time[None] < lengths[:, None])


@faulty("device")
def constant_from_a_list(x):
    taps = torch.tensor([[[-0.97, 1.0]]], dtype=x.dtype)  # at fault
    return nn.functional.conv1d(x[:, None], taps)


@faulty("device")
def constant_from_numpy(x):
    ramp = torch.from_numpy(np.linspace(0, 1, 400)).float()  # at fault
    return x * ramp


@faulty("device", says="output is on the CPU")
def fills_a_cpu_result(x):
    y = torch.zeros(x.shape, dtype=x.dtype)  # at fault
    y[:, 1:] = x[:, :-1]
    return y


@faulty("device")
def sums_into_a_cpu_number(x):
    total = torch.zeros(())  # at fault
    total += x.square().mean()
    return total


@faulty("device")
def only_in_backward():
    return function(torch.clone, lambda g, x: g * torch.ones(g.shape))  # at fault


@faulty("mutation", says="argument x")
def scales_its_input(x):
    x *= 0.5  # at fault
    return x


@faulty("mutation")
def clips_what_needs_no_clipping(x):
    x[:, :9].clamp_(-100, 100)  # at fault
    return 2 * x


@faulty("mutation", kwargs=lambda: {"lengths": torch.tensor([400, 250])}, says="argument lengths")
def shortens_the_lengths(x, lengths):
    lengths //= 2  # at fault
    return x[:, ::2], lengths


@faulty("mutation")
def reshapes_its_input(x):
    return x.unsqueeze_(1).tanh()  # at fault


@faulty("batch")
def normalises_by_the_batch(x):
    return x / (x.abs().max() + 1e-3)


@faulty("batch", says="louder")
def shares_a_floor(x):
    level = 10 * (x.square() + 1e-3).log10()
    return torch.maximum(level, level.max() - 80)


@faulty("batch")
def leaks_a_little(x):
    return x + 1e-8 * x.mean(0)


@faulty("batch", inputs=noise((3, 400)), says="Item 2")
def filters_across_items(x):
    flat = x.flatten()
    return (flat - 0.97 * nn.functional.pad(flat, (1, -1))).view_as(x)


@faulty("batch", inputs=noise((2, 12, 8)), says="batch_first")
def forgets_batch_first():
    return nn.GRU(8, 4)


@faulty("batch", inputs=noise((2, 8, 400), (2, 8)))
def normalises_all_speakers_together(x, speaker):
    return x + (speaker / (speaker.norm() + 1e-3))[..., None]


@faulty("batch", inputs=lambda: [torch.randint(9, (2, 20))])
class CentresAllTokens(nn.Embedding):
    def __init__(self):
        super().__init__(9, 4)

    def forward(self, tokens):
        vectors = super().forward(tokens)
        return vectors - vectors.mean()


@faulty("autocast", says="bfloat16")
class MixesDtypes(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(400, 400)

    def forward(self, x):
        y, loud = x.clone(), x.abs() > 0.5
        y[loud] = self.layer(x)[loud]  # at fault
        return y


@faulty("autocast", says="Under float16")
def overflows(x):
    energy = (100 * x[:, None]) @ (100 * x[..., None])  # at fault
    return energy.log1p()
