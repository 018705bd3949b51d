"""Griffin-Lim: what it recovers, what it saves, and training through it."""

import pytest
import torch

import sonograd
from sonograd.transforms import GriffinLim, Spectrogram
from tests.measures import assert_near, error, saved_for_backward
from tests.signals import speech

SIZES = {"n_fft": 1024, "hop_length": 256}


def test_iterations_bring_the_magnitudes_closer(device):
    analyse = Spectrogram(**SIZES, power=1).to(device)
    specgram = analyse(speech().to(device))
    errors = [error(analyse(GriffinLim(**SIZES, n_iter=n, power=1).to(device)(specgram)), specgram) for n in (0, 4, 32)]
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 0.15


def test_the_true_phase_is_a_fixed_point():
    waveform = speech()
    bins = Spectrogram(**SIZES, power=None)(waveform)
    assert_near(GriffinLim(**SIZES, length=22050)(bins.abs().square(), initial_phase=bins.angle()), waveform, 1e-4)


def test_negative_power_counts_as_zero():
    specgram, module = torch.randn(33, 12, requires_grad=True), GriffinLim(64, n_iter=4, rand_init=False)
    waveform = module(specgram)
    waveform.square().sum().backward()
    assert torch.equal(waveform, module(specgram.relu()))
    assert torch.equal(specgram.grad != 0, specgram > 0)


def test_the_result_scales_with_very_quiet_input():
    specgram, module = torch.rand(33, 12), GriffinLim(64, n_iter=4, power=1, rand_init=False)
    assert_near(module(2.0**-80 * specgram) * 2.0**80, module(specgram), 1e-6)


@pytest.mark.parametrize("level", [0.0, 1e-24, 1e-12, 1.0])
@pytest.mark.parametrize("power", [1, 2])
def test_all_iterations_have_finite_gradients_around_silence(level, power, device):
    specgram = Spectrogram(power=power)(level * speech(8000)).to(device).requires_grad_()
    GriffinLim(power=power).to(device)(specgram).sum().backward()
    assert specgram.grad.isfinite().all()


@pytest.mark.parametrize(("length", "iterated"), [(100, 352), (360, 360), (500, 383)])
def test_a_length_that_does_not_fit_the_frames(length, iterated):
    specgram = torch.rand(33, 12)
    got, want = (GriffinLim(64, 3, length=size, rand_init=False)(specgram) for size in (length, iterated))
    assert torch.equal(got, torch.cat([want, torch.zeros(500)])[:length])


def test_backward_keeps_at_most_40_times_the_input(device):
    specgram = Spectrogram(**SIZES)(speech()).to(device).requires_grad_()
    with sonograd.backend("auto"), saved_for_backward() as sizes:
        GriffinLim(**SIZES).to(device)(specgram)
    assert sum(sizes) <= 40 * specgram.nbytes


@pytest.mark.parametrize("backend", ["auto", "reference"])
def test_grad_iterations_treats_the_earlier_ones_as_constant(backend):
    specgram = torch.rand(2, 33, 12, dtype=torch.float64, requires_grad=True)

    def run(*inputs, **options):
        with sonograd.backend(backend):
            waveform = GriffinLim(64, rand_init=False, **options).double()(*inputs)
        return waveform.detach(), torch.autograd.grad(waveform.sin().sum(), specgram)[0]

    whole = run(specgram, n_iter=5)
    assert torch.equal(run(specgram, n_iter=5, grad_iterations=2)[0], whole[0])
    assert all(map(torch.equal, run(specgram, n_iter=5, grad_iterations=9), whole))

    # Without momentum, the last two of five iterations are a start from the third's phase and one iteration more.
    phase = Spectrogram(64, power=None).double()(run(specgram, n_iter=3, momentum=0)[0]).angle()
    got, want = run(specgram, n_iter=5, momentum=0, grad_iterations=2), run(specgram, phase, n_iter=1, momentum=0)
    assert_near(got[1], want[1], 1e-9)


def test_a_linear_layer_trains_through_it(device):
    sizes = {"n_fft": 512, "hop_length": 160, "win_length": 320}
    waveform = torch.rand(1, 16000).to(device)
    specgram, rebuild = Spectrogram(**sizes).to(device)(waveform), GriffinLim(**sizes).to(device)
    layer = torch.nn.Linear(257, 257).to(device)
    optimizer, losses = torch.optim.Adam(layer.parameters()), []
    for _ in range(40):
        loss = torch.nn.functional.mse_loss(rebuild(layer(specgram.mT).mT), waveform)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert sum(losses[-5:]) < 0.9 * sum(losses[:5])
