"""Windowed-sinc filters."""

import torch

from tests.catalog.features import NO_RATE, PCM
from tests.catalog.record import Case, Input, Operation, Refusal, lengths, near, noise

CLIPS = {"waveform": noise(2, 2, 9)}
PADDED = {"waveform": noise(2, 11)} | lengths(11, 4)
RATE = {"sample_rate": 100}
EACH_ITEM = Input((2,), lambda u: 20 + 20 * u, role="side", time_axis=None)
TRAITS = {"keeps_dtype": True, "is_borrowed": False, "scripts": False, "kernels": ["fir"], "streams": True}
BAD_FILTERS = [
    PCM,
    NO_RATE,
    Refusal({"waveform": torch.ones(2, 0)}, ValueError, "minimum length in samples is 1, but got 0"),
    Refusal({"zeros": 0}, ValueError, "zeros must be above 0, but got 0"),
]


def _filters(function, module, cutoffs, trained, *refusals):
    name = list(cutoffs)[-1]
    cases = [
        Case("short", CLIPS, RATE | cutoffs | {"zeros": 2}),
        Case("long, padded", PADDED, RATE | cutoffs | {"n_taps": 131}),
    ]
    refusals = [
        *BAD_FILTERS,
        Refusal({name: 51}, ValueError, rf"{name} must be at most half the sample_rate \(50.0\), but got 51"),
        Refusal({name: 0}, ValueError, f"{name} must be above 0, but got 0"),
        Refusal({"n_taps": 8}, ValueError, "n_taps must be odd, or the filter would have a delay, but got 8"),
        Refusal({name: torch.tensor(30.0)}, ValueError, f"{name} is a tensor, so n_taps must fix the length"),
        Refusal({name: torch.ones(3), "n_taps": 5}, ValueError, r"each item or row .* \[2, 2, 9\], but got .* \[3\]"),
        *refusals,
    ]
    of_tensors = Case("trained", CLIPS | trained, RATE | {"n_taps": 7})
    return [
        Operation(f"functional.{function}_sinc", [*cases, of_tensors], refusals, "Linear", exports=True, **TRAITS),
        Operation(f"transforms.{module}Sinc", cases, refusals, "Linear", exports=True, **TRAITS),
    ]


BAND = {"low_freq": 12.0, "high_freq": 30.0}, {"low_freq": near(12.0), "high_freq": EACH_ITEM}
REVERSED = Refusal({"high_freq": 5}, ValueError, r"high_freq must be at least low_freq \(12.0\), but got 5")

OPERATIONS = [
    *_filters("lowpass", "Lowpass", {"cutoff_freq": 20.0}, {"cutoff_freq": EACH_ITEM}),
    *_filters("highpass", "Highpass", {"cutoff_freq": 20.0}, {"cutoff_freq": near(30.0)}),
    *_filters("bandpass", "Bandpass", *BAND, REVERSED),
    *_filters("bandreject", "Bandreject", *BAND, REVERSED),
    Operation(
        "transforms.SplitBands",
        [
            Case("mel-spaced", CLIPS, RATE | {"n_bands": 3, "zeros": 2}),
            Case("given, padded", PADDED, RATE | {"cutoffs": [7.0, 30.0]}),
            Case("one band", PADDED, RATE | {"n_bands": 1}),
        ],
        [
            *BAD_FILTERS,
            Refusal({"cutoffs": [20.0]}, ValueError, r"either n_bands or cutoffs, but got n_bands=3 and cutoffs=\[20"),
            Refusal({"n_bands": None}, ValueError, "either n_bands or cutoffs, but got n_bands=None and cutoffs=None"),
            Refusal({"n_bands": None, "cutoffs": 20}, TypeError, "cutoffs must be a sequence .* but got 20"),
            Refusal({"n_bands": None, "cutoffs": "12"}, TypeError, "cutoffs must be a sequence .* but got '12'"),
            Refusal({"n_bands": None, "cutoffs": torch.ones(1).requires_grad_()}, ValueError, "cutoffs must be fixed"),
            Refusal({"n_bands": None, "cutoffs": [30, 20]}, ValueError, r"cutoffs\[1\] must be at least cutoffs\[0\]"),
        ],
        "Linear",
        exports=True,
        **TRAITS,
    ),
]
