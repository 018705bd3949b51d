"""Activations, and front ends that train."""

import torch

from sonograd.layers import Snake
from tests.catalog.record import Case, Input, Operation, Refusal, lengths, near, noise, positive

FEATURES = {"x": Input((2, 3, 7), lambda u: 4 * u - 2)}
PADDED = FEATURES | lengths(7, 4)
BAD_FEATURES = [
    Refusal({"x": torch.ones(9)}, ValueError, r"x must have the shape \(batch, channel, time\), but got \[9\]"),
    Refusal({"x": torch.ones(2, 9, 4)}, ValueError, r"alpha must have one value for each of the 9 channels .* \[3\]"),
    Refusal({"x": torch.ones(2, 3, 9, dtype=torch.int16)}, TypeError, "x must be real and floating-point"),
]
TRAITS = {"keeps_dtype": True, "is_borrowed": False, "scripts": False, "streams": True, "kernels": ["snake"]}
AT_ZERO = "Zero, with a slope of 1"

OPERATIONS = [
    Operation(
        "functional.snake",
        [
            Case("alpha", FEATURES | {"alpha": near([0.5, -2.0, 1e-3])}),
            Case("beta, padded", PADDED | {"alpha": near([0.5, -2.0, 3.0]), "beta": near([[1.0], [0.5], [-2.0]])}),
        ],
        [*BAD_FEATURES, Refusal({"beta": 1.0}, TypeError, "beta must be a torch.Tensor, but got float")],
        AT_ZERO,
        **TRAITS,
    ),
    Operation(
        "layers.Snake",
        [
            Case("plain", FEATURES, {"channels": 3}),
            Case("beta, padded", PADDED, {"channels": 3, "beta": True, "log_scale": True}),
        ],
        [*BAD_FEATURES, Refusal({"channels": 0}, ValueError, "channels must be at least 1, but got 0")],
        AT_ZERO,
        exports=True,
        **TRAITS,
    ),
    Operation(
        "layers.AntiAliased",
        [
            Case("BigVGAN", FEATURES, {"activation": Snake(3, beta=True, log_scale=True)}),
            Case("odd, padded", PADDED, {"activation": Snake(3), "ratio": 3, "taps": 7}),
            Case("tanh, padded", PADDED, {"activation": torch.nn.Tanh()}, kernels=["resample"], rounds_inside=True),
        ],
        [
            *BAD_FEATURES,
            Refusal({"x": torch.ones(2, 3, 0)}, ValueError, "minimum length in samples is 1, but got 0"),
            Refusal({"activation": torch.tanh}, TypeError, "activation must be a module"),
            Refusal({"ratio": 7}, ValueError, r"taps must be at least twice the ratio \(7\), but got 12"),
        ],
        "That of the activation",
        exports=True,
        **TRAITS,
    ),
]

ENERGIES = {"x": positive(2, 3, 7)}
SPECTROGRAM, BANK = {"specgram": positive(2, 9, 4)}, {"n_mels": 3, "n_stft": 9}
SINC_NET = {"out_channels": 3, "kernel_size": 7, "sample_rate": 1000}
LEARNED = {"is_borrowed": False, "scripts": False, "streams": True, "exports": True}

OPERATIONS += [
    Operation(
        "layers.PCEN",
        [
            Case("usual", ENERGIES, {"n_bands": 3}, recurs=True),
            Case("padded", ENERGIES | lengths(7, 4), {"n_bands": 3, "smoothing": 0.5, "bias": 0.1}, recurs=True),
        ],
        [
            Refusal({"x": torch.ones(2, 7, 3)}, ValueError, r"shape \(..., 3, time\) to match n_bands, but got \[2, 7"),
            Refusal({"x": torch.ones(3, 4) * 1j}, TypeError, "x must be real and floating-point"),
            Refusal({"x": torch.ones(3, 0)}, ValueError, "minimum length in frames is 1, but got 0"),
            Refusal({"gain": 1.5}, ValueError, "gain must be from 0 to 1, but got 1.5"),
            Refusal({"bias": 0.0}, ValueError, "bias must be from 1e-06 to"),
        ],
        "Zero, with a finite slope; a negative energy counts as zero",
        kernels=["pcen"],
        **LEARNED,
    ),
    Operation(
        "layers.SincConv",
        [
            Case("valid", {"x": noise(2, 1, 12)}, SINC_NET, kernels=["fir"]),
            Case(
                "same, padded", {"x": noise(2, 1, 12)} | lengths(12, 5), SINC_NET | {"padding": "same"}, kernels=["fir"]
            ),
            Case("valid, padded", {"x": noise(2, 1, 12)} | lengths(12, 8), SINC_NET, kernels=["fir"]),
            Case(
                "strided, padded",
                {"x": noise(2, 1, 14)} | lengths(14, 9),
                SINC_NET | {"stride": 3},
                kernels=["strided_fir"],
            ),
        ],
        [
            Refusal({"x": torch.ones(2, 12)}, ValueError, r"\(..., 1, time\), with one channel, but got \[2, 12\]"),
            Refusal({"x": torch.ones(2, 1, 6)}, ValueError, "minimum length in samples is 7, but got 6"),
            Refusal({"kernel_size": 8}, ValueError, "kernel_size must be odd, but got 8"),
            Refusal({"padding": "full"}, ValueError, "padding must be one of .*valid.*, but got 'full'"),
            Refusal({"min_low_hz": 450}, ValueError, "must be below 470 for sample_rate=1000, but got 450"),
        ],
        "Linear",
        keeps_dtype=True,
        **LEARNED,
    ),
    Operation(
        "layers.TrainableMelScale",
        [Case("plain", SPECTROGRAM, BANK), Case("padded", SPECTROGRAM | lengths(4, 2), BANK)],
        [
            Refusal({"specgram": torch.ones(2, 8, 4)}, ValueError, r"specgram must have the shape \(..., 9, time\)"),
            Refusal({"f_min": 9000.0}, ValueError, r"f_min must be below f_max \(8000\), but got 9000"),
        ],
        "Linear",
        **LEARNED,
    ),
]
