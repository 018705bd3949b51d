"""Operations from samples to samples."""

import torch

from tests.catalog.features import NO_RATE, PCM
from tests.catalog.record import Case, Input, Operation, Refusal, lengths, noise

WAVEFORM = {"waveform": noise(2, 2, 13)}
SAMPLES = {"x": Input((2, 9), lambda u: 2 * u - 1)}
CODES = {"x_mu": Input((2, 9), lambda u: (256 * u).long(), role="side")}
UNROUNDED_CODES = {"x_mu": Input((2, 9), lambda u: 255 * u, role="side")}
ONSET = {"waveform": Input((1, 110), lambda u: (u - 0.5) * torch.where(torch.arange(110) < 60, 1e-6, 1.0))}
FAST_VAD = {"sample_rate": 1000, "measure_freq": 100.0, "boot_time": 0.02, "trigger_time": 0.01, "search_time": 0.03}

BAD_RATES = [
    PCM,
    Refusal({"orig_freq": 0}, ValueError, "orig_freq must be above 0, but got 0"),
    Refusal({"new_freq": 2.5}, ValueError, "new_freq must be a whole number, but got 2.5"),
    Refusal({"lowpass_filter_width": 0}, ValueError, "lowpass_filter_width must be above 0, but got 0"),
    Refusal({"rolloff": torch.ones((), requires_grad=True)}, TypeError, "rolloff must be .* it gets no gradient"),
    Refusal({"rolloff": 0.0}, ValueError, "rolloff must be above 0, but got 0.0"),
    Refusal({"resampling_method": "cubic"}, ValueError, "resampling_method must be one of .* but got 'cubic'"),
    Refusal({"quality": "best"}, ValueError, "quality must be None or 'high', but got 'best'"),
    Refusal({"quality": "high", "rolloff": 0.9}, ValueError, "quality='high' sets .*rolloff"),
]
ONE_CODE = Refusal({"quantization_channels": 1}, ValueError, "quantization_channels must be at least 2, but got 1")
BAD_ENCODINGS = [ONE_CODE, Refusal({"x": torch.ones(3, dtype=torch.int16)}, TypeError, "x must be floating.* scale")]
BAD_DECODINGS = [ONE_CODE, Refusal({"x_mu": torch.ones(3) * 1j}, TypeError, "x_mu must be real")]
BAD_VADS = [
    PCM,
    NO_RATE,
    Refusal({"waveform": torch.full((99,), torch.nan)}, ValueError, "waveform must be finite"),
    Refusal({"trigger_time": 0.0}, ValueError, "trigger_time must be above 0, but got 0.0"),
    Refusal({"measure_freq": 0.0}, ValueError, "measure_freq must be above 0, but got 0.0"),
    Refusal({"pre_trigger_time": -1.0}, ValueError, "pre_trigger_time must be at least 0, but got -1.0"),
    Refusal({"hp_lifter_freq": 900.0}, ValueError, "hp_lifter_freq and lp_lifter_freq must leave a range"),
    Refusal({"lp_filter_freq": 10.0}, ValueError, "hp_filter_freq and lp_filter_freq must leave a range"),
]
KAISER = {"resampling_method": "sinc_interp_kaiser", "lowpass_filter_width": 3, "rolloff": 0.9}


def _encoding(name):
    options = {"quantization_channels": 64}
    return Operation(
        name,
        [
            Case("codes", SAMPLES, options, discrete=True),
            Case("straight through", SAMPLES, options | {"straight_through": True}, surrogate=True, has_oracle=False),
        ],
        BAD_ENCODINGS,
        at_zero="The middle code; with `straight_through`, the compander's slope",
        streams=True,
    )


def _decoding(name):
    options = {"quantization_channels": 256}
    cases = [Case("floating", UNROUNDED_CODES, options), Case("integer", CODES, options, discrete=True)]
    return Operation(name, cases, BAD_DECODINGS, at_zero="The true slope", keeps_dtype=True, streams=True)


def _vad(name):
    cases = [Case("onset", ONSET, FAST_VAD, reads_values=True)]
    return Operation(name, cases, BAD_VADS, at_zero="An empty result", keeps_dtype=True)


OPERATIONS = [
    Operation(
        "transforms.Resample",
        [
            Case("down", WAVEFORM, {"orig_freq": 12000, "new_freq": 8000}),
            Case("up", WAVEFORM, {"orig_freq": 2, "new_freq": 5, "beta": 8.0} | KAISER),
            Case("many phases", WAVEFORM, {"orig_freq": 48000, "new_freq": 44100}),
            Case("high", WAVEFORM, {"orig_freq": 2, "new_freq": 1, "quality": "high"}, has_oracle=False),
            Case("padded", WAVEFORM | lengths(13, 6), {"orig_freq": 3, "new_freq": 2}, least_length=0),
        ],
        BAD_RATES,
        at_zero="Linear",
        keeps_dtype=True,
        kernels=["resample"],
        streams=True,
        exports=True,
    ),
    Operation(
        "functional.resample",
        [
            Case("kaiser", WAVEFORM, {"orig_freq": 16000, "new_freq": 6000} | KAISER),
            Case("coprime", WAVEFORM, {"orig_freq": 1009, "new_freq": 701, "lowpass_filter_width": 2}),
        ],
        BAD_RATES,
        at_zero="Linear",
        keeps_dtype=True,
        oracle_error=2e-7,
        tolerance=5e-5,  # torchaudio's function designs its kernel in float32
        kernels=["resample"],
        exports=True,
    ),
    *map(_encoding, ("transforms.MuLawEncoding", "functional.mu_law_encoding")),
    *map(_decoding, ("transforms.MuLawDecoding", "functional.mu_law_decoding")),
    *map(_vad, ("transforms.Vad", "functional.vad")),
    Operation(
        "transforms.Fade",
        [
            Case(shape, WAVEFORM, {"fade_in_len": 9, "fade_out_len": 6, "fade_shape": shape})
            for shape in ("linear", "exponential", "logarithmic", "quarter_sine", "half_sine")
        ],
        [
            PCM,
            Refusal({"fade_in_len": -1}, ValueError, "fade_in_len must be at least 0, but got -1"),
            Refusal({"fade_out_len": 14}, ValueError, "minimum length in samples is 14, but got 13"),
            Refusal({"fade_shape": "sine"}, ValueError, "fade_shape must be one of .*half_sine.*, but got 'sine'"),
        ],
        oracle_error=2e-7,
        at_zero="Linear",
        keeps_dtype=True,
    ),
    Operation(
        "transforms.Vol",
        [
            Case("clipping", WAVEFORM, {"gain": 3}),
            Case("decibels", WAVEFORM, {"gain": -6.0, "gain_type": "db"}),
            Case("unclamped", WAVEFORM, {"gain": 9.0, "gain_type": "power", "clamp": False}, has_oracle=False),
        ],
        [
            PCM,
            Refusal({"gain": -1.0}, ValueError, "gain must be at least 0, but got -1.0"),
            Refusal({"gain_type": "dB"}, ValueError, "gain_type must be one of .*db.*, but got 'dB'"),
        ],
        at_zero="Linear; clipped samples get no gradient",
        keeps_dtype=True,
        streams=True,
    ),
    Operation(
        "functional.gain",
        [Case("louder", WAVEFORM, {"gain_db": 12.0})],
        [PCM, Refusal({"gain_db": "3"}, TypeError, "gain_db must be a real number, but got '3'")],
        at_zero="Linear",
        keeps_dtype=True,
    ),
]
