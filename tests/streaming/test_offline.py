"""However a clip is cut, the joined outputs are the offline result, in values and gradients."""

import re

import pytest
import torch
from torch import nn

import sonograd
from sonograd import presets
from sonograd import transforms as T
from sonograd.streaming import Stream
from tests.catalog.record import weighting
from tests.measures import Recorder, assert_near
from tests.streaming.setups import Setup, draw_cuts, draw_setup, for_families, st

hypothesis = pytest.importorskip("hypothesis")


def _with_gradients(result, leaves):
    if not result.requires_grad:  # an empty result may leave the graph
        return [result, *map(torch.zeros_like, leaves)]
    return [result, *torch.autograd.grad(result, leaves, weighting(result), materialize_grads=True)]


def _train_tables(module):
    for name, table in list(module.named_buffers()):
        path, _, attribute = name.rpartition(".")
        setattr(module.get_submodule(path), attribute, nn.Parameter(table))


@for_families
@hypothesis.given(data=st.data())
@hypothesis.settings(max_examples=60)
def test_any_settings_and_any_chunks(family, device, data):
    setup = draw_setup(data, family)
    module, length = setup.module.to(device, torch.float64), data.draw(st.integers(0, 12) | st.integers(30, 120))
    if data.draw(st.booleans()):
        _train_tables(module)
    batch = data.draw(st.sampled_from([(), (2,), (2, 1, 3), (0,)]))
    clip, cuts = setup.clip(length, batch, device=device).requires_grad_(), draw_cuts(data, length)
    try:
        want = module(clip)
    except ValueError as error:
        with pytest.raises(ValueError, match=re.escape(str(error))):
            setup.run(Stream(module), clip, cuts)
        return
    got, leaves = setup.run(Stream(module), clip, cuts), [clip, *module.parameters()]
    for a, b in zip(_with_gradients(got, leaves), _with_gradients(want, leaves), strict=True):
        torch.testing.assert_close(a, b, rtol=1e-8, atol=1e-8)


def _log_mfcc():
    return T.MFCC(n_mfcc=13, log_mels=True, melkwargs={"n_mels": 40, "hop_length": 160})


def _round_trip():
    return nn.Sequential(T.Spectrogram(512, 400, 128, power=None), T.InverseSpectrogram(512, 400, 128))


REALISTIC = {
    "mel": lambda: Setup(T.MelSpectrogram(n_mels=80, hop_length=160)),
    "mfcc and deltas": lambda: Setup(nn.Sequential(T.Resample(44100, 16000), _log_mfcc(), T.ComputeDeltas())),
    "round trip": lambda: Setup(_round_trip()),
    "no common factor": lambda: Setup(T.Resample(44100, 16001)),
    "high quality": lambda: Setup(T.Resample(16000, 48000, quality="high")),
    "hifigan": lambda: Setup(presets.hifigan_mel()),
    "nemo": lambda: Setup(presets.nemo_mel(normalize=None).eval()),
    "kaldi": lambda: Setup(T.KaldiFbank(num_mel_bins=40, snip_edges=False), (1,), output_dim=-2),
    "deemphasis": lambda: Setup(T.Deemphasis()),
}
for_realistic = pytest.mark.parametrize("build", REALISTIC.values(), ids=REALISTIC)


@for_realistic
@hypothesis.given(data=st.data())
@hypothesis.settings(max_examples=6)
def test_usual_settings_in_float32(build, device, data):
    setup, length = build(), data.draw(st.integers(2000, 9000))
    module, clip = setup.module.to(device), setup.clip(length, (2,), torch.float32, device).requires_grad_()
    got, want = setup.run(Stream(module), clip, draw_cuts(data, length)), module(clip)
    for a, b in zip(_with_gradients(got, [clip]), _with_gradients(want, [clip]), strict=True):
        assert_near(a, b, 1e-5)


@for_realistic
@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_and_autocast(build, half, device):
    setup = build()
    module, clip = setup.module.to(device), setup.clip(3000, (2,), half, device)
    with torch.autocast(device.type, half):
        got, want = setup.run(Stream(module), clip, [0, 1, 700, 700, 2900]), module(clip)
    assert got.dtype == want.dtype
    assert_near(got, want, torch.finfo(half).eps / 10)  # a rare value rounds the other way


@for_realistic
def test_everything_stays_on_the_device_of_the_chunks(build):
    setup = build()
    module, clip = setup.module.to("meta"), setup.clip(3000, (2,), torch.float32, "meta")
    with Recorder() as recorder:
        got = setup.run(Stream(module), clip, [0, 1, 700, 2900])
    assert not recorder.mixed_devices
    assert (got.device, got.shape) == (clip.device, module(clip).shape)


def test_kernels_serve_chunks(device):
    setup = Setup(nn.Sequential(T.Deemphasis(), T.MelSpectrogram(n_mels=40)).to(device))
    clip = setup.clip(3000, (2,), torch.float32, device).requires_grad_()
    with sonograd.backend("kernel"), Recorder() as recorder:
        got = _with_gradients(setup.run(Stream(setup.module), clip, [1, 700, 2900]), [clip])
    assert {"bands_forward", "bands_backward"} <= recorder.kernels
    for a, b in zip(got, _with_gradients(setup.module(clip), [clip]), strict=True):
        assert_near(a, b, 1e-5)


@pytest.mark.parametrize("rates", [(44100, 16001), (1009, 1013), (48000, 7)], ids=str)
def test_resampling_does_not_drift_over_several_periods(rates):
    setup, length = Setup(T.Resample(*rates)), 3 * rates[0] + 5
    clip = setup.clip(length, dtype=torch.float32)
    assert_near(setup.run(Stream(setup.module), clip, range(0, length, length // 200)), setup.module(clip), 1e-5)


@pytest.mark.parametrize(("order", "cutoff", "kind"), [(2, 5, "lowpass"), (2, 5, "highpass"), (4, 200, "lowpass")])
def test_a_low_cutoff_survives_many_tiny_chunks(order, cutoff, kind):
    b, a = pytest.importorskip("scipy.signal").butter(order, cutoff, kind, fs=48000)
    setup = Setup(T.IIRFilter(a, b))
    clip = setup.clip(6000, dtype=torch.float32) + 0.5
    assert_near(setup.run(Stream(setup.module), clip, range(0, 6000, 5)), setup.module(clip), 1e-7)


def test_integer_codes_stream():
    setup = Setup(nn.Sequential(T.Preemphasis(), T.MuLawEncoding()))
    clip = setup.clip(50)
    assert torch.equal(setup.run(Stream(setup.module), clip, [0, 7]), setup.module(clip))


def test_second_derivatives_and_forward_mode_cross_chunks():
    setup = Setup(nn.Sequential(T.Deemphasis(clamp=False), T.Resample(5, 4), T.Spectrogram(6), T.ComputeDeltas(3)))

    def streamed(clip):
        return setup.run(Stream(setup.module), clip, [3, 9, 10])

    clip = setup.clip(16).requires_grad_()
    assert torch.autograd.gradcheck(streamed, clip, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(streamed, clip, fast_mode=True)
