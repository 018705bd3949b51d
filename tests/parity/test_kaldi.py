"""Kaldi's features against kaldi-native-fbank and torchaudio."""

import numpy as np
import pytest
import torch

from sonograd.compliance import kaldi
from tests.measures import assert_near
from tests.signals import SAMPLE_RATE, speech

native = pytest.importorskip("kaldi_native_fbank")
oracle = pytest.importorskip("torchaudio").compliance.kaldi

#: Where kaldi-native-fbank keeps the options that it has under other names, or in a group.
PLACES = {
    "sample_frequency": "frame_opts.samp_freq",
    "frame_length": "frame_opts.frame_length_ms",
    "frame_shift": "frame_opts.frame_shift_ms",
    "preemphasis_coefficient": "frame_opts.preemph_coeff",
    "num_mel_bins": "mel_opts.num_bins",
    **{name: f"mel_opts.{name}" for name in ("low_freq", "high_freq")},
    **{
        name: f"frame_opts.{name}"
        for name in (
            "dither",
            "snip_edges",
            "window_type",
            "blackman_coeff",
            "remove_dc_offset",
            "round_to_power_of_two",
        )
    },
}
SHARED = [
    {},
    {"num_mel_bins": 80, "snip_edges": False},
    {"use_energy": True, "window_type": "hamming", "low_freq": 100.0, "high_freq": -400.0},
    {"use_energy": True, "raw_energy": False, "htk_compat": True, "energy_floor": 0.0, "window_type": "hanning"},
    {"htk_compat": True, "window_type": "blackman", "blackman_coeff": 0.4, "remove_dc_offset": False},
    {"window_type": "rectangular", "frame_length": 20.0, "frame_shift": 45.0, "snip_edges": False},
    {"round_to_power_of_two": False, "preemphasis_coefficient": 0.0, "frame_length": 25.0, "sample_frequency": 8000.0},
]
CALLS = [
    *((name, options) for name in ("fbank", "mfcc") for options in SHARED),
    ("fbank", {"use_power": False, "use_log_fbank": False}),
    ("mfcc", {"num_ceps": 20, "cepstral_lifter": 0.0}),
]


def _native(name, samples, options):
    settings = getattr(native, f"{name.title()}Options")()
    for key, value in ({"dither": 0.0, "use_energy": False, "energy_floor": 1.0} | options).items():
        group, _, field = PLACES.get(key, key).rpartition(".")
        setattr(getattr(settings, group) if group else settings, field, value)
    online = getattr(native, f"Online{name.title()}")(settings)
    online.accept_waveform(settings.frame_opts.samp_freq, samples.tolist())
    online.input_finished()
    return np.array([online.get_frame(i) for i in range(online.num_frames_ready)])


@pytest.mark.parametrize(("name", "options"), CALLS)
def test_a_batch_agrees_with_kaldi_native_fbank(name, options, device):
    clips, options = (32768 * speech()).round(), {"sample_frequency": float(SAMPLE_RATE)} | options
    got = getattr(kaldi, name)(clips.to(device), **options)
    assert_near(got, np.stack([_native(name, clip[0], options) for clip in clips]), 1e-5)


@pytest.mark.parametrize("length", [80, 119, 239, 240, 399, 401])
def test_a_short_clip_is_mirrored_as_often_as_kaldi_does(length):
    x = 1000 * torch.randn(1, length)
    assert_near(kaldi.fbank(x, snip_edges=False), _native("fbank", x[0], {"snip_edges": False}), 1e-5)


@pytest.mark.parametrize(("name", "width"), [("spectrogram", 257), ("fbank", 23), ("mfcc", 13)])
def test_too_short_a_clip_has_no_frames(name, width):
    function = getattr(kaldi, name)
    assert function(torch.ones(1, 399), subtract_mean=True).shape == (0, width)
    assert function(torch.ones(3, 1, 0), snip_edges=False).shape == (3, 0, width)
    assert function(torch.ones(1, 800), min_duration=0.1).shape == (0,)


@pytest.mark.parametrize("name", ["spectrogram", "fbank", "mfcc"])
def test_speech_agrees_with_torchaudio(name):
    clip = speech()[1].double()
    options = {"subtract_mean": True} | ({} if name == "spectrogram" else {"vtln_warp": 0.85, "num_mel_bins": 40})
    assert_near(getattr(kaldi, name)(clip, **options), getattr(oracle, name)(clip, **options), 1e-5)


def test_constants_and_band_centres_are_torchaudios():
    assert all(getattr(kaldi, name) == value for name, value in vars(oracle).items() if name.isupper())
    assert all(kaldi._next_power_of_2(n) == oracle._next_power_of_2(n) for n in (0, 1, 2, 400, 512, 513))
    arguments = 40, 512, 16000.0, 20.0, 0.0, 100.0, -500.0, 1.1
    assert_near(kaldi.get_mel_banks(*arguments)[1], oracle.get_mel_banks(*arguments)[1], 1e-6)
