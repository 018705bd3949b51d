"""The constant-Q transform, chroma, and what is built on them."""

import torch

from tests.catalog.features import NO_RATE, PCM
from tests.catalog.record import Case, Operation, Refusal, lengths, noise

CLIPS = {"waveform": noise(2, 21)}
PADDED = CLIPS | lengths(21, 13)
PAIR = {"input": noise(2, 1, 15), "target": noise(2, 1, 15)}
#: At an odd hop, with bins at each of three rates; and down to a hop of 1.
SMALL = {"sample_rate": 100, "hop_length": 7, "f_min": 1.5, "n_bins": 5, "bins_per_octave": 1}
DENSE = {"sample_rate": 100, "hop_length": 2, "f_min": 2.0, "n_bins": 7, "bins_per_octave": 2, "gamma": 0.1}
NEW = {"is_borrowed": False, "scripts": False}
STRIDED = ["resample", "strided_fir"]
ALL = ["fir", *STRIDED]
EMPTY = Refusal({"waveform": torch.ones(2, 0)}, ValueError, "minimum length in samples is 1, but got 0")
BAD_NORM = Refusal({"norm": "max"}, ValueError, "norm must be 1, 2, math.inf or None, but got 'max'")
CHROMA = {"sample_rate": 100, "hop_length": 7, "f_min": 3.0, "n_octaves": 3, "bins_per_octave": 2, "n_chroma": 2}
BIGVGAN = {"sample_rate": 300, "hop_length": 4, "bins_per_octave": 2, "n_octaves": 3}
LOSS = {"sample_rate": 100, "bins_per_octave": [1, 2], "f_min": 2.0}

OPERATIONS = [
    *(
        Operation(
            name,
            [
                Case("odd hop", CLIPS, SMALL, kernels=STRIDED),
                Case("variable Q, complex, padded", PADDED, DENSE | {"power": None}, kernels=ALL),
                Case("power, one rate", CLIPS, SMALL | {"f_min": 20.0, "n_bins": 2, "power": 2.0}, kernels=STRIDED[1:]),
            ],
            [
                PCM,
                NO_RATE,
                EMPTY,
                Refusal(
                    {"n_bins": 7}, ValueError, r"n_bins must be at most 6 .* Nyquist frequency \(50 Hz\), but got 7"
                ),
                Refusal(
                    {"f_min": 60.0}, ValueError, r"f_min must be at most half the sample_rate \(50.0\), but got 60"
                ),
                Refusal({"f_min": 1e-6}, ValueError, "the longest window for this f_min .* limit"),
                Refusal({"hop_length": 0}, ValueError, "hop_length must be at least 1, but got 0"),
                Refusal({"hop_length": 2**23}, ValueError, "the decimator for this hop_length .* limit"),
                Refusal({"gamma": -1.0}, ValueError, "gamma must be at least 0, but got -1.0"),
                Refusal({"power": 0}, ValueError, "power must be above 0, but got 0"),
            ],
            "Zero; zero gradient",
            streams=True,
            exports=True,
            **NEW,
        )
        for name in ("transforms.CQT", "functional.cqt")
    ),
    Operation(
        "transforms.ChromaCQT",
        [Case("peak", CLIPS, CHROMA), Case("Euclidean, padded", PADDED, CHROMA | {"norm": 2})],
        [
            PCM,
            NO_RATE,
            BAD_NORM,
            Refusal({"n_octaves": 5}, ValueError, r"n_octaves must be at most 4 .* \(50 Hz\), but got 5"),
            Refusal({"n_chroma": 3}, ValueError, r"bins_per_octave must be a multiple of n_chroma \(3\), but got 2"),
        ],
        "Zero; zero gradient",
        kernels=STRIDED,
        streams=True,
        exports=True,
        **NEW,
    ),
    Operation(
        "transforms.ChromaSpectrogram",
        [
            Case("peak", CLIPS, {"sample_rate": 4000, "n_fft": 16, "hop_length": 5, "n_chroma": 4}),
            Case("sum, padded", PADDED, {"n_fft": 16, "hop_length": 4, "tuning": 0.3, "power": 1.0, "norm": 1}),
        ],
        [PCM, NO_RATE, BAD_NORM, Refusal({"tuning": 30}, ValueError, "tuning must be from -1 to 1, but got 30")],
        "Zero; zero gradient",
        kernels=["bands"],
        streams=True,
        exports=True,
        **NEW,
    ),
    Operation(
        "losses.MultiResolutionCQTLoss",
        [
            Case("padded", PAIR | lengths(15, 8), LOSS),
            Case("each row", PAIR, LOSS | {"hop_sizes": 2, "n_bins": [3, None], "gamma": 0.1, "reduction": "none"}),
        ],
        [
            NO_RATE,
            Refusal({"bins_per_octave": 12}, TypeError, "bins_per_octave must be a sequence"),
            Refusal({"hop_sizes": [4]}, ValueError, r"hop_sizes must have one entry for each of 2 resolutions"),
            Refusal({"target": torch.ones(2, 1, 9)}, ValueError, "input and target must have the same shape"),
        ],
        "The floor; zero gradient",
        kernels=ALL,
        tolerance=5e-5,
        **NEW,
    ),
    Operation(
        "presets.bigvgan_cqt",
        [Case("three octaves", CLIPS, BIGVGAN), Case("padded", PADDED, BIGVGAN)],
        [
            PCM,
            NO_RATE,
            EMPTY,
            Refusal({"sample_rate": 100}, ValueError, "sample_rate must be at least 185 for the top bin .* got 100"),
            Refusal({"hop_length": 6}, ValueError, "hop_length must be a multiple of 4 for n_octaves=3, but got 6"),
            Refusal({"sample_rate": 2000, "hop_length": 8}, ValueError, "the original decimates first"),
        ],
        "Linear",
        kernels=ALL,
        streams=True,
        **NEW,
    ),
]
