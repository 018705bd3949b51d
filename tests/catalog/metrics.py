"""Metrics."""

import torch

from sonograd import metrics
from tests.catalog.record import Case, Input, Operation, Refusal, lengths, noise


def _pair(*shape):
    return {"estimate": noise(*shape), "target": noise(*shape)}


def _metric(name, cases, refusals, at_zero, **traits):
    bad_pairs = [
        Refusal({"target": torch.ones(2, 5)}, ValueError, "estimate and target must have the same shape"),
        Refusal({"estimate": torch.ones(2, 5, dtype=torch.int16)}, TypeError, r"estimate .* x.float\(\) / 2\*\*15"),
    ]
    return Operation(
        f"metrics.{name}", cases, bad_pairs + refusals, at_zero, is_borrowed=False, scripts=False, **traits
    )


def _ratio(name, kernel, refusals=(), **options):
    cases = [
        Case("plain", _pair(2, 2, 15), options),
        Case("padded", _pair(2, 15) | lengths(15, 9), options | {"zero_mean": True}, least_length=6),
    ]
    return _metric(name, cases, [*refusals], "-100 against silence; zero gradient", kernels=[kernel])


def _distance(name, refusals, **options):
    cases = [Case("padded", _pair(2, 37) | lengths(37, 20), options | {"n_fft": 16, "floor": 1e-3}, least_length=12)]
    refusals = [Refusal({"floor": -1.0}, ValueError, "floor must be at least 0, but got -1.0"), *refusals]
    return _metric(name, cases, refusals, "The floor; zero gradient", kernels=["bands"], tolerance=5e-5)


def _bursts(u):
    """Noise that swells and fades, and in places falls silent, as speech does."""
    return (u - 0.5) * (torch.sin(torch.arange(u.shape[-1]) / 200) + 0.9).clamp_min(1e-4)


SPEECH = {"estimate": noise(2, 4800), "target": Input((2, 4800), _bursts)}
SOURCES = _pair(2, 3, 12)

OPERATIONS = [
    _ratio("snr", "inner_products"),
    _ratio("si_sdr", "inner_products"),
    _ratio("sdr", "projection", [Refusal({"taps": 0}, ValueError, "taps must be at least 1, but got 0")], taps=3),
    _distance("log_spectral_distance", []),
    _distance(
        "mel_cepstral_distance",
        [Refusal({"n_mfcc": 4}, ValueError, r"n_mfcc must be below n_mels \(4\), but got 4")],
        sample_rate=8000,
        n_mels=4,
        n_mfcc=2,
    ),
    _metric(
        "stoi",
        [
            Case("resampled", SPEECH, {"sample_rate": 8000}, is_large=True),
            Case(
                "extended, padded",
                SPEECH | lengths(4800, 4700),
                {"sample_rate": 10000, "extended": True},
                kernels=["bands", "intelligibility"],
                is_large=True,
                least_length=4097,
            ),
        ],
        [
            Refusal(dict.fromkeys(SPEECH, torch.ones(3276)), ValueError, "minimum length in samples is 3277"),
            Refusal({"extended": [9, 9]}, TypeError, r"extended must be True or False, but got \[9, 9\]"),
            Refusal({"sample_rate": 0}, ValueError, "sample_rate must be above 0, but got 0"),
        ],
        "Zero; zero gradient",
        kernels=["resample", "bands", "intelligibility"],
        tolerance=5e-5,
    ),
    _metric(
        "pit",
        [
            Case("one matrix", SOURCES | lengths(12, 7), {"metric": metrics.si_sdr}, least_length=4),
            Case(
                "any metric",
                SOURCES | lengths(12, 7),
                {"metric": metrics.sdr, "taps": 2},
                kernels=["projection"],
                least_length=4,
            ),
        ],
        [
            Refusal(
                dict.fromkeys(SOURCES, torch.ones(2, 12)), ValueError, r"\(batch, source, time\), but got \[2, 12\]"
            ),
            Refusal(dict.fromkeys(SOURCES, torch.ones(2, 65, 12)), ValueError, "sources .* must be at most 64"),
            Refusal({"estimate": torch.ones(2, 1, 12)}, ValueError, r"got \[2, 1, 12\] for the target \[2, 3, 12\]"),
            Refusal({"sample_rate": 8000}, TypeError, r"si_sdr\(\) got an unexpected keyword argument 'sample_rate'"),
            Refusal({"metric": "si_sdr"}, TypeError, "metric must be a function such as si_sdr, but got str"),
            Refusal({"metric": lambda x, y, lengths: (x - y).sum()}, ValueError, r"for each row, \[2, 3\], but got"),
        ],
        "That of the metric",
        kernels=["inner_products"],
        output=0,
        has_leading_axes=False,
    ),
]
