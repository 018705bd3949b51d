"""Filter banks, presets, and the interface of Mozilla and Coqui TTS."""

import torch

from tests.catalog.features import NO_RATE, PCM
from tests.catalog.record import Case, Operation, Refusal, lengths, noise

CLIPS = {"waveform": noise(2, 21)}
PADDED = CLIPS | lengths(21, 13)
SMALL = {"sample_rate": 16000, "n_fft": 16, "hop_length": 4, "n_mels": 3}
SIZES = {"n_fft": 32, "hop_length": 7, "win_length": 25}
SEVERAL = {"fft_sizes": [32, 15], "hop_sizes": [8, 11], "win_lengths": [32, 12]}
BANDS = {"subbands": 3, "taps": 8, "cutoff_ratio": 0.2}
BAD_FRAMES = [
    Refusal({"frame_len": 6, "padding": "same"}, ValueError, "frame_len must be a multiple of 4 .* but got 6"),
    Refusal({"frame_len": 7}, ValueError, "frame_len must be even, but got 7"),
    Refusal({"padding": None}, ValueError, "padding must be one of .*center.*, but got 'None'"),
]


def _new(name, cases, refusals, at_zero="The floor; zero gradient", **traits):
    return Operation(name, cases, refusals, at_zero=at_zero, is_borrowed=False, **traits)


def _front_end(name, *cases, refusals=(), streams=True, **options):
    cases = [Case("padded", PADDED, SMALL | options), *cases]
    return _new(
        f"presets.{name}_mel",
        cases,
        [PCM, NO_RATE, *refusals],
        tolerance=3e-5,
        kernels=["bands"],
        streams=streams,
        exports=True,
    )


def _loss(name, arguments, options, refusal, output=None, n_channels=1, **traits):
    pair = {argument: noise(2, n_channels, 25) for argument in arguments.split()}
    cases = [Case("padded", pair | lengths(17, 25), options, **traits)]
    return _new(name, cases, [refusal], output=output, is_loss=True, tolerance=5e-5, kernels=["stft_loss"])


NO_HOP = Refusal({"hop_length": 0}, ValueError, "hop_length must be at least 1, but got 0")
NO_SIZES = Refusal({"fft_sizes": []}, ValueError, "fft_sizes must have one entry for each of one or more")
ONE_HOP = Refusal({"hop_lengths": [8]}, ValueError, r"hop_lengths must have one entry for each of 2 .* got \[8\]")
SCALES = {"n_ffts": [32, 15], "hop_lengths": [8, 11], "win_lengths": [32, 12]}

OPERATIONS = [
    _new(
        "transforms.PQMF",
        [
            Case("analysis", {"x": noise(2, 2, 14)}, BANDS),
            Case("padded", {"x": noise(2, 1, 14)} | lengths(14, 8), BANDS),
        ],
        [
            Refusal({"x": torch.ones(14)}, ValueError, r"x must have the shape \(..., channel, time\), but got \[14\]"),
            Refusal({"x": torch.ones(1, 2)}, ValueError, "minimum length in samples is 3, but got 2"),
            Refusal({"taps": 7}, ValueError, "taps must be even, but got 7"),
            Refusal({"cutoff_ratio": 1.5}, ValueError, "cutoff_ratio must be from 0 to 1, but got 1.5"),
        ],
        "Linear",
        keeps_dtype=True,
        inert=("synthesis_filter",),
        kernels=["strided_fir"],
        streams=True,
        exports=True,
    ),
    _new(
        "transforms.MDCT",
        [Case("same", CLIPS, {"frame_len": 8}), Case("padded", PADDED, {"frame_len": 6, "padding": "center"})],
        [PCM, *BAD_FRAMES, Refusal({"waveform": torch.ones(3)}, ValueError, "minimum length in samples is 4")],
        "Linear",
        streams=True,
    ),
    _new(
        "transforms.InverseMDCT",
        [
            Case("center", {"coefficients": noise(2, 3, 4)}, {"frame_len": 6, "padding": "center"}),
            Case("padded", {"coefficients": noise(2, 4, 4)} | lengths(4, 2), {"frame_len": 8}),
        ],
        [*BAD_FRAMES, Refusal({"coefficients": torch.ones(4, 3)}, ValueError, r"\(..., 3, time\) for frame_len=6")],
        "Linear",
        keeps_dtype=True,
        streams=True,
    ),
    *map(_front_end, ("bigvgan", "vits", "pwg")),
    _front_end("hifigan", Case("fused", PADDED, SMALL | {"n_fft": 32})),
    _front_end("vocos", refusals=[Refusal({"padding": "valid"}, ValueError, "padding must be None, .* got 'valid'")]),
    _front_end("audiocraft", normalized=True),
    _front_end(
        "whisper",
        Case("plain", CLIPS, SMALL),
        Case("no floor", CLIPS, SMALL | {"top_db": None}, streams=True),
        refusals=[Refusal({"top_db": -1.0}, ValueError, "top_db must be at least 0, but got -1.0")],
        streams=False,
    ),
    _front_end(
        "nemo",
        Case("raw", CLIPS, SMALL | {"win_length": 12, "normalize": None, "dither": 0.0, "pad_to": 2}, streams=True),
        Case("pooled", CLIPS, SMALL | {"win_length": 12, "normalize": "all_features", "dither": 0.0, "pad_to": 0}),
        refusals=[Refusal({"normalize": "none"}, ValueError, "normalize must be one of .* but got 'none'")],
        win_length=12,
        dither=0.0,
        pad_to=4,
        streams=False,
    ),
    _loss("presets.pwg_stft_loss", "x y", SEVERAL, NO_SIZES, output=0),
    _loss("presets.audiocraft_stft_loss", "x y", SEVERAL, NO_SIZES, seed=4),
    _loss(
        "presets.audiocraft_mel_loss",
        "input target",
        {"sample_rate": 8000, "fft_sizes": [8, 16], "n_mels": 9},
        NO_SIZES,
        kernels=["stft_loss", "bands"],
    ),
    _loss("presets.dac_stft_loss", "input target", {"fft_sizes": [32]}, NO_SIZES, seed=4),
    _loss(
        "presets.dac_mel_loss",
        "input target",
        {"sample_rate": 8000, "fft_sizes": [32], "n_mels": 5},
        NO_RATE,
    ),
    _loss("presets.bigvgan_mel_loss", "input target", {"sample_rate": 8000, "fft_sizes": [16], "n_mels": 3}, NO_RATE),
    _loss("presets.ddsp_stft_loss", "input target", {"fft_sizes": [16, 8]}, NO_SIZES, seed=1),
    _loss("presets.rave_stft_loss", "x y", {"fft_sizes": [16, 8]}, NO_SIZES, seed=1),
    _loss(
        "presets.roformer_stft_loss",
        "input target",
        {"win_lengths": [32, 8], "hop_size": 5, "least_fft_size": 16},
        Refusal({"input": torch.ones(2, 1, 26)}, ValueError, "input and target must have the same shape"),
    ),
    _loss(
        "presets.stable_audio_stft_loss",
        "input target",
        {"sample_rate": 16000, "fft_sizes": [16], "eps": 1e-3},
        Refusal(dict.fromkeys(["input", "target"], torch.ones(2, 3, 25)), ValueError, "must be mono or stereo"),
        n_channels=2,
        kernels=["fir", "stft_loss"],
    ),
    _new(
        "compliance.tts.TorchSTFT",
        [
            Case("plain", {"x": noise(2, 2, 15)}, {"n_fft": 8, "hop_length": 4, "win_length": 8}),
            Case(
                "fused",
                {"x": noise(2, 1, 21)},
                SIZES | {"sample_rate": 8000, "n_mels": 4, "use_mel": True},
            ),
            Case(
                "every step",
                {"x": noise(2, 21)} | lengths(21, 9),
                SMALL | {"win_length": 12, "power": 1.5} | dict.fromkeys(["pad_wav", "use_mel", "do_amp_to_db"], True),
                kernels=["stft"],
            ),
        ],
        [NO_HOP, Refusal({"use_mel": True}, ValueError, "mel bands need a sample_rate, but got None")],
        kernels=["bands"],
        exports=True,
    ),
    _loss("compliance.tts.STFTLoss", "y_hat y", SIZES, NO_HOP, output=0),
    _loss("compliance.tts.MultiScaleSTFTLoss", "y_hat y", SCALES, ONE_HOP, output=1),
    _loss("compliance.tts.MultiScaleSubbandSTFTLoss", "y_hat y", SCALES, ONE_HOP, output=0, seed=4),
    _loss("compliance.tts.L1SpecLoss", "y_hat y", SIZES | {"sample_rate": 8000, "n_mels": 4}, NO_HOP),
]
