"""The fused STFT and its inverse against their references, and the phase vocoder between them."""

import pytest
import torch

import sonograd
from sonograd import transforms as T
from tests.catalog.record import weighting
from tests.measures import Recorder, assert_near, saved_for_backward, torch_threads
from tests.randomized import randomized, st


def _transposed_in_memory(x):
    return x.mT.contiguous().mT


LAYOUTS = [torch.Tensor.contiguous, _transposed_in_memory, lambda x: torch.stack([x, x], -1)[..., 0]]


def _step(module, x, lay_out=torch.Tensor.contiguous, **options):
    result = module(leaf := x.detach().requires_grad_(), **options)
    upstream = lay_out(weighting(result)) if result.dim() > 1 else weighting(result)
    return result.detach(), torch.autograd.grad(result, leaf, upstream)[0]


def _assert_matches(name, module, x, *others, tolerance=3e-6, **options):
    with Recorder() as recorder:
        got = _step(module.to(x.device), x, *others, **options)
    assert recorder.kernels == {f"{name}_forward", f"{name}_backward"}
    want = _step(module, x.to(torch.complex128 if x.is_complex() else torch.float64), **options)
    for a, b in zip(got, want, strict=True):
        assert_near(a, b, tolerance)


@pytest.mark.parametrize("n_fft", [4, 6, 16, 20, 50, 400, 1024, 4096])
@pytest.mark.parametrize("lay_out", LAYOUTS[:2])
def test_sizes(n_fft, lay_out, route):
    sizes, n_frames = {"n_fft": n_fft, "hop_length": n_fft // 4}, 75 if n_fft < 400 else 21
    signal = torch.randn(2, n_frames * sizes["hop_length"]).to(route)
    _assert_matches("stft", T.Spectrogram(**sizes, power=None), signal, lay_out)
    spectra = torch.randn(2, n_fft // 2 + 1, n_frames, dtype=torch.complex64).to(route)
    _assert_matches("istft", T.InverseSpectrogram(**sizes), lay_out(spectra))


def _draw_options(data, most_hop):
    n_fft = data.draw(st.sampled_from([8, 20]))
    win_length = data.draw(st.integers(2, n_fft))
    return {
        "n_fft": n_fft,
        "win_length": win_length,
        "hop_length": data.draw(st.integers(1, most_hop(n_fft, win_length))),
        "window_fn": lambda n: 0.5 + torch.rand(n),
        "pad": data.draw(st.sampled_from([0, 0, 3])),
        "center": data.draw(st.booleans()),
        "pad_mode": data.draw(st.sampled_from(["reflect", "constant"])),
        "padding": data.draw(st.sampled_from([None, None, "same", "same_ceil", "same_reflect"])),
        "normalized": data.draw(st.booleans()),
    }


def _draw_lengths(data, x):
    """Lengths or none, and ``x`` with NaN past them."""
    if data.draw(st.booleans()):
        return None, x
    lengths = torch.tensor([data.draw(st.integers(0, x.shape[-1])) for _ in x], device=x.device)
    return lengths, x.masked_fill(torch.arange(x.shape[-1], device=x.device) >= lengths[:, None, None, None], torch.nan)


@randomized(150)
def test_any_analysis(route, data):
    module = T.Spectrogram(**_draw_options(data, lambda n_fft, win_length: n_fft), power=None)
    lengths, x = _draw_lengths(
        data, torch.randn(data.draw(st.integers(1, 3)), 2, 1, data.draw(st.integers(20, 400))).to(route)
    )
    _assert_matches("stft", module, x, data.draw(st.sampled_from(LAYOUTS)), lengths=lengths)


@randomized(150)
def test_any_synthesis(route, data):
    module = T.InverseSpectrogram(**_draw_options(data, lambda n_fft, win_length: win_length))
    shape = data.draw(st.integers(1, 3)), 2, module.n_fft // 2 + 1, data.draw(st.integers(2, 70))
    lengths, x = _draw_lengths(data, torch.randn(shape, dtype=torch.complex64).to(route))
    x, length = data.draw(st.sampled_from(LAYOUTS))(x), data.draw(st.none() | st.integers(1, 1500))
    _assert_matches("istft", module, x, length=length, lengths=lengths)


@pytest.mark.parametrize(("n_fft", "hop"), [(16, 4), (20, 5), (64, 9), (400, 100)])
def test_the_number_of_threads_changes_no_bit(n_fft, hop):
    forward, inverse = T.Spectrogram(n_fft, hop_length=hop, power=None), T.InverseSpectrogram(n_fft, hop_length=hop)
    signal, results = torch.randn(3, 20011), []
    for n_threads in (1, 2, 5):
        with sonograd.backend("kernel"), torch_threads(n_threads):
            results.append([*_step(forward, signal), *_step(inverse, forward(signal).contiguous())])
    assert all(all(map(torch.equal, results[0], other)) for other in results[1:])


def test_the_linear_ones_keep_no_signal(route):
    forward, inverse = T.Spectrogram(power=None).to(route), T.InverseSpectrogram().to(route)
    signal = torch.randn(8, 4000).to(route).requires_grad_()
    with saved_for_backward() as sizes:
        result = inverse(forward(signal))
    assert sum(sizes) == 2 * forward.window.nbytes + result[0].nbytes  # the last is the gain


@pytest.mark.parametrize("rate", [0.13, 0.7, 1.3, 2.0, 70.0])
@pytest.mark.parametrize("lay_out", LAYOUTS)
def test_the_phase_vocoder(rate, lay_out):
    spectra = torch.randn(2, 3, 9, 50, dtype=torch.complex64)
    spectra[0, :, :, 10:20], spectra[1, 0], spectra[1, 1, 3] = 0, 1e-20 * spectra[1, 0], -0.0
    with sonograd.backend("kernel"):
        module = T.TimeStretch(n_freq=9, fixed_rate=rate)
        for part in (spectra[0], spectra[1, :1], spectra[1, 1:]):
            _assert_matches("phase_vocoder", module, lay_out(part), lay_out)
