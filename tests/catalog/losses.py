"""The losses. Even sizes take the fused kernel, and odd ones the reference."""

import torch

from tests.catalog.record import Case, Input, Operation, Refusal, lengths, noise, positive

PAIR = {"input": noise(2, 1, 37), "target": noise(2, 1, 37)}
STEREO = {"input": noise(2, 2, 21), "target": noise(2, 2, 21)}
X_AND_Y = {"x": noise(2, 1, 37), "y": noise(2, 1, 37)}
MAGNITUDES = {"x_mag": positive(2, 3, 4), "y_mag": positive(2, 3, 4)}
FUSED = {"fft_size": 32, "hop_size": 7, "win_length": 25}
PLAIN = {"fft_size": 15, "hop_size": 4, "win_length": 12}
SEVERAL = {"fft_sizes": [32, 60], "hop_sizes": [8, 11], "win_lengths": [32, 40]}
SHORT = {"input": noise(2, 1, 14), "target": noise(2, 1, 14)}
WEIGHTED = {"perceptual_weighting": True, "sample_rate": 16000}
FILTERED = ["fir", "stft_loss"]
ONE = {"fft_sizes": [32], "hop_sizes": [8], "win_lengths": [20]}
SCALES = {"sample_rate": 8000, "fft_sizes": [16, 32]}
COMPRESSED = {"exponent": 0.3, "window": torch.hamming_window}
SPECTRUM = {"spectrum": noise(2, 5, 5, complex=True)}
PHASES = dict.fromkeys(["estimate_phase", "target_phase"], Input((2, 3, 4), lambda u: 9 * u))
MEL = {"scale": "mel", "sample_rate": 16000}


def _bad_pairs(name, other, shape):
    return [
        Refusal(
            {other: torch.ones(*shape[:-1], 1)}, ValueError, rf"{name} and {other} must have the same shape, but got \["
        ),
        Refusal({other: torch.ones(7, *shape[1:])}, ValueError, "must have the same shape"),
        Refusal({name: torch.ones(shape) * 1j}, TypeError, f"{name} must be real"),
        Refusal({other: None}, TypeError, f"{other} must be a torch.Tensor, but got NoneType"),
    ]


def _bad_waveforms(name, other):
    return [
        *_bad_pairs(name, other, (2, 1, 37)),
        Refusal({other: torch.ones(2, 1, 37, dtype=torch.int32)}, TypeError, rf"{other} .* x.float\(\) / 2\*\*31"),
        Refusal({name: torch.ones(2, 0), other: torch.ones(2, 0)}, ValueError, "minimum length in samples is 1"),
    ]


BAD_REDUCTION = Refusal({"reduction": "max"}, ValueError, "reduction must be one of .*mean.*, but got 'max'")
BAD_COMPARISONS = [
    BAD_REDUCTION,
    Refusal({"exponent": 0.0}, ValueError, "exponent must be above 0, but got 0.0"),
    Refusal({"distance": "l1"}, ValueError, "distance must be one of .*L2.*, but got 'l1'"),
]
BAD_OPTIONS = [
    BAD_REDUCTION,
    Refusal({"window": "hann"}, ValueError, "window must be one of .*hann_window.*, but got 'hann'"),
    Refusal({"mag_distance": "l1"}, ValueError, "mag_distance must be one of .*L2.*, but got 'l1'"),
    Refusal({"output": "all"}, ValueError, "output must be one of .*full.*, but got 'all'"),
    Refusal({"eps": -1.0}, ValueError, "eps must be at least 0, but got -1.0"),
    Refusal({"w_sc": None}, TypeError, "w_sc must be a real number, but got None"),
    Refusal({"scale": "bark"}, ValueError, "scale must be one of .*mel.*, but got 'bark'"),
    Refusal({"scale": "mel"}, ValueError, "scale='mel' needs a sample_rate and n_bins, but got None and None"),
    Refusal({"perceptual_weighting": True}, ValueError, "perceptual_weighting=True needs a sample_rate"),
    Refusal({"sc_floor": -1.0}, ValueError, "sc_floor must be at least 0, but got -1.0"),
]


def _spectral(name, cases, refusals):
    at_zero = "The floor; zero gradient"
    return Operation(f"losses.{name}", cases, refusals, tolerance=5e-5, at_zero=at_zero, kernels=["stft_loss"])


def _on_samples(name, at_zero, **options):
    pair = {"input": noise(2, 2, 6), "target": noise(2, 2, 6)}
    cases = [Case("each", pair, options | {"reduction": "none"}), Case("padded", pair | lengths(4, 6), least_length=3)]
    return Operation(
        f"losses.{name}",
        cases,
        [BAD_REDUCTION, *_bad_waveforms("input", "target")],
        at_zero=at_zero,
        is_zero_if_equal=name in ("ESRLoss", "DCLoss", "LogCoshLoss"),
    )


OPERATIONS = [
    _spectral(
        "MelSTFTLoss",
        [Case("bands", PAIR, FUSED | {"sample_rate": 8000, "n_mels": 4}, pools_batch=True)],
        [BAD_REDUCTION],
    ),
    _spectral(
        "ChromaSTFTLoss",
        [Case("classes", PAIR, FUSED | {"sample_rate": 8000}, pools_batch=True, has_oracle=False)],
        [BAD_REDUCTION],
    ),
    _spectral(
        "SumAndDifferenceSTFTLoss",
        [
            Case("weighted", STEREO, ONE | {"w_diff": 0.5}, pools_batch=True),
            Case("padded", STEREO | lengths(21, 12), ONE, seed=3),
        ],
        [Refusal(dict.fromkeys(STEREO, torch.ones(2, 1, 21)), ValueError, r"must be stereo.* \[2, 1, 21\]")],
    ),
    _spectral(
        "RandomResolutionSTFTLoss",
        # It changes with each call, so it has tests of its own.
        [Case("drawn", {}, {"max_fft_size": 32}, has_oracle=False)],
        [
            Refusal({"max_fft_size": 16}, ValueError, "max_fft_size must be at least 32, but got 16"),
            Refusal({"windows": ["hann"]}, ValueError, "window must be one of .* but got 'hann'"),
        ],
    ),
    Operation(
        "losses.Balancer",
        [Case("two", {}, {"weights": {"a": 1.0, "b": 2.0}})],
        [Refusal({"ema_decay": 2.0}, ValueError, "ema_decay must be from 0 to 1, but got 2.0")],
        is_borrowed=False,
    ),
    Operation(
        "losses.MultiScaleMelLoss",
        [
            Case(
                "mixed",
                PAIR,
                SCALES | {"n_mels": [4, None], "lin_distance": "L2", "w_lin_mag": [1.0, 0.5], "reduction": "none"},
            )
        ],
        [
            BAD_REDUCTION,
            Refusal(
                {"n_mels": [4]}, ValueError, r"n_mels must have one entry for each of 2 resolutions, but got \[4\]"
            ),
            Refusal({"power": 3.0}, ValueError, "power must be 1 or 2, but got 3.0"),
            Refusal({"sample_rate": None}, ValueError, "mel bands need a sample_rate, but got None"),
            Refusal({"padding": "same", "hop_sizes": 99}, ValueError, r"at most n_fft \(16\) for padding='same'"),
        ],
        tolerance=5e-5,
        at_zero="The floor; zero gradient",
        is_borrowed=False,
        kernels=["stft_loss"],
    ),
    Operation(
        "losses.ComplexSTFTLoss",
        [
            Case("linear", STEREO | lengths(21, 12), SEVERAL),
            Case("linear, L2", PAIR, {"fft_sizes": [16], "distance": "L2", "normalized": True, "reduction": "none"}),
            Case("compressed", PAIR | lengths(20, 37), ONE | COMPRESSED, kernels=["stft"], least_length=17),
        ],
        [
            *BAD_COMPARISONS,
            *_bad_waveforms("input", "target"),
            Refusal({"hop_sizes": 0}, ValueError, "hop_sizes must be at least 1, but got 0"),
        ],
        at_zero="Zero where they are equal; zero gradient",
        tolerance=5e-5,
        is_borrowed=False,
        kernels=["stft_loss"],
    ),
    Operation(
        "losses.ConsistencyLoss",
        [
            Case("plain", SPECTRUM, {"fft_size": 8, "reduction": "none"}),
            Case("padded", SPECTRUM | lengths(5, 3), {"fft_size": 8, "win_length": 6, "hop_size": 2} | COMPRESSED),
        ],
        [
            *BAD_COMPARISONS,
            Refusal({"hop_size": 9}, ValueError, r"hop_size must be at most win_length \(8\) for an inverse"),
            Refusal({"spectrum": torch.ones(5, 5)}, TypeError, "spectrum must be complex, but got torch.float32"),
            Refusal({"fft_size": 10}, ValueError, r"\(..., 6, time\) for fft_size=10, but got \[2, 5, 5\]"),
        ],
        at_zero="Zero; zero gradient",
        tolerance=5e-5,
        is_borrowed=False,
        kernels=["istft", "stft"],
    ),
    Operation(
        "losses.AntiWrappingLoss",
        [Case("each", PHASES, {"reduction": "none"}), Case("padded", PHASES | lengths(4, 2))],
        [BAD_REDUCTION, *_bad_pairs(*PHASES, (2, 3, 4))],
        at_zero="Zero where they are equal; zero gradient",
        is_borrowed=False,
        output=2,
    ),
    *(
        _on_samples(name, "80 dB against silence; zero gradient", zero_mean=False)
        for name in ("SNRLoss", "SISDRLoss", "SDSDRLoss")
    ),
    *(_on_samples(name, "Zero if both are; large against a silent target") for name in ("ESRLoss", "DCLoss")),
    _on_samples("LogCoshLoss", "`eps`; zero gradient", a=3.0),
    Operation(
        "losses.STFTLoss",
        [
            Case("fused", PAIR, FUSED, pools_batch=True, seed=1),
            Case(
                "fused, L2, sum",
                PAIR,
                FUSED | {"w_lin_mag": 0.5, "mag_distance": "L2", "reduction": "sum", "window": "hamming_window"},
                pools_batch=True,
                seed=2,
            ),
            Case(
                "fused, per item",
                STEREO,
                FUSED | {"per_item": True, "eps": 0.0},
                has_oracle=False,
            ),
            Case("plain", PAIR, PLAIN | {"w_sc": 2.0, "w_lin_mag": 0.5}, pools_batch=True, kernels=[]),
            Case("map", PAIR, PLAIN | {"reduction": "none", "w_lin_mag": 1.0}, pools_batch=True, kernels=[]),
            Case("map, per item", PAIR, PLAIN | {"reduction": "none", "per_item": True}, has_oracle=False, kernels=[]),
            Case("mel", PAIR, FUSED | MEL | {"n_bins": 4}, pools_batch=True),
            Case("empty bands", PAIR, PLAIN | MEL | {"n_bins": 30}, pools_batch=True, has_oracle=False, kernels=[]),
            Case(
                "scale and phase",
                PAIR,
                PLAIN | {"scale_invariance": True, "w_phs": 0.5, "wrap_phase": True, "per_item": True, "eps": 0.0},
                has_oracle=False,
                kernels=[],
            ),
            Case(
                "fused, padded",
                STEREO | lengths(12, 21),
                FUSED | {"reduction": "sum", "w_lin_mag": 1.0, "log_eps": 0.1},
            ),
            Case(
                "padded map",
                SHORT | lengths(9, 14),
                PLAIN | {"reduction": "none", "w_phs": 0.5, "wrap_phase": True, "scale_invariance": True},
                least_length=8,  # a shorter clip repeats within a frame, whose bins then have no phase to speak of
                kernels=[],
            ),
            Case(
                "fused map",
                PAIR,
                FUSED | {"reduction": "none", "w_lin_mag": 1.0},
                kernels=["stft_loss", "bands"],
                pools_batch=True,
                seed=1,
            ),
            Case("A-weighted", SHORT, PLAIN | WEIGHTED | {"eps": 1e-3}, pools_batch=True, kernels=["fir"]),
        ],
        [
            *BAD_OPTIONS,
            *_bad_waveforms("input", "target"),
            Refusal({"hop_size": 0}, ValueError, "hop_size must be at least 1, but got 0"),
            Refusal({"win_length": 33}, ValueError, r"win_length must be at most fft_size \(32\), but got 33"),
        ],
        tolerance=5e-5,  # the logarithm's gradient divides by the smallest bins
        at_zero="The floor; zero gradient",
        kernels=["stft_loss"],
    ),
    Operation(
        "losses.MultiResolutionSTFTLoss",
        [
            Case("fused", X_AND_Y, SEVERAL, pools_batch=True),
            Case("fused, rows", X_AND_Y, SEVERAL | {"reduction": "none"}, has_oracle=False),
            Case("A-weighted", X_AND_Y, SEVERAL | WEIGHTED | {"eps": 1e-3}, pools_batch=True, kernels=FILTERED),
            Case("partly fused", X_AND_Y, SEVERAL | {"fft_sizes": [32, 43]}, pools_batch=True),
            Case(
                "mel",
                X_AND_Y,
                SEVERAL | MEL | {"n_bins": [3, 5], "per_item": True},
                has_oracle=False,
            ),
            Case(
                "padded, A-weighted",
                X_AND_Y | lengths(37, 20),
                ONE | WEIGHTED | {"sc_floor": 1.0},
                kernels=FILTERED,
            ),
        ],
        [
            *BAD_OPTIONS,
            *_bad_waveforms("x", "y"),
            Refusal({"hop_sizes": [8]}, ValueError, r"hop_sizes must have one entry for each of 2 .* but got \[8\]"),
            Refusal({"fft_sizes": []}, ValueError, "fft_sizes must have one entry for each of one or more"),
            Refusal({"fft_sizes": 32}, TypeError, "fft_sizes must be a sequence .* but got 32"),
        ],
        tolerance=5e-5,
        at_zero="The floor; zero gradient",
        kernels=["stft_loss"],
    ),
    Operation(
        "losses.SpectralConvergenceLoss",
        [
            Case("batch", MAGNITUDES, pools_batch=True),
            Case("per item", MAGNITUDES, {"per_item": True}, has_oracle=False),
            Case("padded", MAGNITUDES | lengths(4, 2), {"sc_floor": 0.65}),
        ],
        _bad_pairs("x_mag", "y_mag", (2, 3, 4)),
        at_zero="Zero if both are; large against a silent target",
    ),
    Operation(
        "losses.STFTMagnitudeLoss",
        [
            Case("log", MAGNITUDES),
            Case("log, L2", MAGNITUDES, {"distance": "L2", "reduction": "none"}),
            Case("linear", MAGNITUDES, {"log": False, "reduction": "sum"}),
            Case("padded", MAGNITUDES | lengths(4, 2)),
        ],
        [
            BAD_REDUCTION,
            *_bad_pairs("x_mag", "y_mag", (2, 3, 4)),
            Refusal({"distance": "L3"}, ValueError, "distance must be one of .*L2.*, but got 'L3'"),
        ],
        at_zero="The floor; zero gradient",
    ),
]
