"""Recursive filters and convolution."""

import torch

from tests.catalog.features import NO_RATE, PCM
from tests.catalog.record import Case, Input, Operation, Refusal, near, noise

WAVEFORM = {"waveform": noise(2, 2, 7)}
LOUD = {"waveform": Input((2, 7), lambda u: 8 * u - 4)}
A, B = [1.1, -0.5, 0.2], [0.4, 0.3, -0.2]
SECOND_ORDER = {"a_coeffs": near(A), "b_coeffs": near(B)}
THIRD_ORDER = {"a_coeffs": near([*A, 0.1]), "b_coeffs": near([*B, 0.3])}
BANK = {"a_coeffs": near([A, [0.9, 0.4, 0.3]]), "b_coeffs": near([B, [0.2, -0.3, 0.1]])}
SECTIONS = [B + A, [0.2, -0.3, 0.1, 0.9, 0.4, 0.3]]
CLIPPED = "Linear; clipped samples get no gradient"

BAD_COEFFICIENTS = [
    PCM,
    Refusal({"a_coeffs": A}, TypeError, "a_coeffs must be a torch.Tensor, but got list"),
    Refusal({"b_coeffs": torch.ones(3) * 1j}, TypeError, "b_coeffs must be real, but got torch.complex64"),
    Refusal({"b_coeffs": torch.ones(2)}, ValueError, r"same shape, but got \[3\] and \[2\]; fill"),
    Refusal(dict.fromkeys(BANK, torch.ones(1, 1, 3)), ValueError, r"a_coeffs must have the shape .* got \[1, 1, 3\]"),
    Refusal(dict.fromkeys(BANK, torch.ones(5, 3)), ValueError, r"waveform must have the shape \(..., 5, time\)"),
]
BAD_COEFF = [
    PCM,
    Refusal({"coeff": "high"}, TypeError, "coeff must be a real number, but got 'high'"),
    Refusal({"coeff": torch.ones(2)}, ValueError, r"coeff must be a single value, .*but got .*\[2\]"),
]
BAD_PAIRS = [
    Refusal({"mode": "circular"}, ValueError, "mode must be one of .*valid.*, but got 'circular'"),
    Refusal({"y": torch.ones(3)}, ValueError, r"x and y must have as many leading axes.* \[2, 2\] and \[\]"),
    Refusal({"y": torch.ones(2, 3, 3)}, ValueError, r"of the same size or of size 1, but got \[2, 2\] and \[2, 3\]"),
    Refusal({"y": torch.ones(2, 2, 0)}, ValueError, "y is too short: the minimum length in samples is 1, but got 0"),
    Refusal({"x": torch.ones(2, 2, 3, dtype=torch.int16)}, TypeError, "x must be floating-point"),
]


def _filter(name, cases, refusals, at_zero=CLIPPED, **traits):
    return Operation(name, cases, refusals, at_zero=at_zero, keeps_dtype=True, **traits)


def _recursive(label, inputs, options=None, **traits):
    return Case(label, inputs, options or {}, kernels=["iir"], recurs=True, **traits)


def _biquad(name, frequency, *variants, **settings):
    """One case with numbers, one with tensors, and one for each variant."""
    rate, settings = {"sample_rate": 8000}, {frequency: 900.0, "Q": 1.3} | settings
    cases = [
        _recursive("numbers", WAVEFORM, rate | settings),
        _recursive("tensors", WAVEFORM | {key: near(value) for key, value in settings.items()}, rate),
        *(_recursive(variant, WAVEFORM, rate | settings | {variant: True}) for variant in variants),
    ]
    refusals = [
        PCM,
        NO_RATE,
        Refusal({frequency: 4001.0}, ValueError, f"{frequency} must be from 0 to 4000.0, but got 4001.0"),
        Refusal({"Q": 0.0}, ValueError, "Q must be above 0, but got 0.0"),
    ]
    return _filter(f"functional.{name}_biquad", cases, refusals)


def _fixed_biquad(name):
    refusal = Refusal({"sample_rate": 16000}, ValueError, r"must be one of \[44100, 48000.*, but got 16000")
    return _filter(
        f"functional.{name}_biquad", [_recursive("48 kHz", WAVEFORM, {"sample_rate": 48000})], [PCM, refusal]
    )


def _convolution(name, *more):
    cases = [
        Case("full", {"x": noise(2, 2, 7), "y": noise(2, 1, 3, role="side")}),
        Case("same, longer y", {"x": noise(2, 4, role="side"), "y": noise(2, 7)}, {"mode": "same"}),
        *more,
    ]
    return _filter(name, cases, BAD_PAIRS, "Linear in each", kernels=["fir"])


OPERATIONS = [
    _filter(
        "functional.lfilter",
        [
            _recursive("second order", WAVEFORM | SECOND_ORDER),
            _recursive("third order, clipping", LOUD | THIRD_ORDER),
            _recursive("bank", WAVEFORM | BANK, {"clamp": False}),
            _recursive("bank for each row", LOUD | BANK, {"batching": False}),
        ],
        BAD_COEFFICIENTS,
    ),
    _filter(
        "functional.filtfilt",
        [
            _recursive("from rest", WAVEFORM | SECOND_ORDER),
            _recursive("odd", {"waveform": noise(2, 2, 10)} | BANK, {"padtype": "odd"}, has_oracle=False),
        ],
        [
            *BAD_COEFFICIENTS,
            Refusal({"padtype": "even"}, ValueError, "padtype must be None or 'odd', but got 'even'"),
            Refusal({"padtype": "odd"}, ValueError, "minimum length in samples is 10, but got 7"),
        ],
    ),
    Operation(
        "functional.sosfilt",
        [
            _recursive("cascade", LOUD | {"sos": near(SECTIONS)}, has_oracle=False),
            _recursive("bank", WAVEFORM | {"sos": near([SECTIONS[:1], SECTIONS[1:]])}, has_oracle=False),
        ],
        [PCM, Refusal({"sos": torch.ones(2, 5)}, ValueError, r"sos must have the shape \(section, 6\).* got \[2, 5\]")],
        at_zero="Linear",
        keeps_dtype=True,
        is_borrowed=False,
    ),
    Operation(
        "transforms.IIRFilter",
        [
            _recursive("loud", LOUD, {"a_coeffs": A, "b_coeffs": B}),
            _recursive("bank", WAVEFORM, {"a_coeffs": [[*A, 0.1], [*A, 0.0]], "b_coeffs": [[*B, 0.3], [0.0, *B]]}),
        ],
        [
            PCM,
            *BAD_COEFFICIENTS[2:],
            Refusal({"a_coeffs": ["1", "0"]}, TypeError, r"a_coeffs must hold real numbers, but got \['1', '0'\]"),
            Refusal({"a_coeffs": [0.0, 1.0, 0.5]}, ValueError, r"must not begin with zero, but got \[0.0, 1.0, 0.5\]"),
        ],
        at_zero="Linear",
        keeps_dtype=True,
        is_borrowed=False,
        has_state=True,  # unlike tables, its buffers are always float64; see operations/test_iir_filter.py
        streams=True,
    ),
    _filter(
        "functional.biquad",
        [
            _recursive("numbers", LOUD, dict(zip(["b0", "b1", "b2", "a0", "a1", "a2"], B + A, strict=True))),
            _recursive(
                "tensors", WAVEFORM | {"b1": near(0.3), "a0": near(1.1)}, {"b0": 1, "b2": 0, "a1": 0.5, "a2": 0}
            ),
        ],
        [PCM, Refusal({"a0": 0.0}, ValueError, "a0 must not be zero, but got 0.0")],
    ),
    _biquad("lowpass", "cutoff_freq"),
    _biquad("highpass", "cutoff_freq"),
    _biquad("bandpass", "central_freq", "const_skirt_gain"),
    _biquad("bandreject", "central_freq"),
    _biquad("allpass", "central_freq"),
    _biquad("band", "central_freq", "noise"),
    _biquad("equalizer", "center_freq", gain=5.0),
    _biquad("bass", "central_freq", gain=5.0),
    _biquad("treble", "central_freq", gain=-5.0),
    _fixed_biquad("deemph"),
    _fixed_biquad("riaa"),
    _filter("transforms.Preemphasis", [Case("default", WAVEFORM)], BAD_COEFF, "Linear", streams=True, exports=True),
    _filter(
        "functional.preemphasis",
        [Case("tensor", WAVEFORM | {"coeff": near(0.9)}, oracle_has_gradient=False)],
        BAD_COEFF,
        "Linear",
    ),
    _filter(
        "transforms.Deemphasis",
        [_recursive("clipping", LOUD), _recursive("unclamped", LOUD, {"clamp": False}, has_oracle=False)],
        BAD_COEFF,
        streams=True,
    ),
    _filter(
        "functional.deemphasis",
        [
            _recursive("number", WAVEFORM, {"coeff": 0.5}),
            _recursive("tensor", LOUD | {"coeff": near(0.5)}, has_oracle=False),
        ],
        BAD_COEFF,
    ),
    *map(_convolution, ("transforms.Convolve", "transforms.FFTConvolve")),
    _convolution(
        "functional.convolve",
        Case("complex", {"x": noise(2, 5, complex=True), "y": noise(2, 3, complex=True, role="side")}, kernels=[]),
    ),
    _convolution(
        "functional.fftconvolve",
        Case(
            "long",
            {"x": noise(2, 600), "y": noise(2, 130, role="side", time_axis=None)},
            {"mode": "valid"},
            is_large=True,
        ),
    ),
]
