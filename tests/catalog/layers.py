"""Activations."""

import torch

from sonograd.layers import Snake
from tests.catalog.record import Case, Input, Operation, Refusal, lengths, near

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
