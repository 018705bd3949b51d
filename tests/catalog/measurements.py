"""Measurements of clips, and of how well labels fit them."""

import torch

from tests.catalog.features import NO_RATE, PCM
from tests.catalog.record import Case, Input, Operation, Refusal, integers, lengths, noise

JOINT = {
    "logits": Input((2, 3, 3, 3), lambda u: 4 * u, time_axis=1),
    "targets": integers([[1, 1], [1, 0]], torch.int32),
    "logit_lengths": integers([3, 2], torch.int32, counts_time=True),
    "target_lengths": integers([2, 1], torch.int32),
}
EMISSIONS = Input((2, 6, 3), lambda u: -4 * u, time_axis=1)
MEAN = noise(3, role="table")
COVARIANCE = Input((3, 3), lambda u: (u - 0.5) @ (u - 0.5).T + 0.1 * torch.eye(3), time_axis=None)
PITCH = {"sample_rate": 1000, "frame_time": 0.008, "win_length": 3, "freq_low": 100, "freq_high": 400}


def _loudness(name, argument):
    refusals = [
        NO_RATE,
        Refusal({"sample_rate": 3000}, ValueError, "sample_rate must be above 3000, but got 3000"),
        Refusal({argument: torch.ones(2000)}, ValueError, r"\(..., channel, time\), but got \[2000\]"),
        Refusal({argument: torch.ones(7, 2000)}, ValueError, "at most 6 channels, but got 7"),
        Refusal({argument: torch.ones(1, 1599)}, ValueError, "minimum length in samples is 1600, but got 1599"),
    ]
    samples = Input((2, 4, 2000), lambda u: 0.4 * u - 0.2)  # torchaudio clips after each filter
    cases = [
        Case(
            "four channels",
            {argument: samples},
            {"sample_rate": 4000},
            kernels=["iir"],
            recurs=True,
            is_large=True,
        )
    ]
    return Operation(name, cases, refusals, at_zero="-70; zero gradient")


def _transducer(name):
    each = {"reduction": "none"}
    cases = [
        Case("each", JOINT, each, oracle_has_gradient=False),
        Case("log probabilities", JOINT, each | {"fused_log_softmax": False, "blank": 0}, oracle_has_gradient=False),
        Case("clamped", JOINT, each | {"clamp": 0.2}, surrogate=True, oracle_has_gradient=False),
    ]
    refusals = [
        Refusal({"reduction": "max"}, ValueError, "reduction must be one of .* but got 'max'"),
        Refusal({"blank": 3}, ValueError, r"blank must be below the number of classes \(3\), but got 3"),
        Refusal({"logits": torch.ones(2, 3, 3)}, ValueError, r"logits must have the shape .* but got \[2, 3, 3\]"),
        Refusal({"targets": torch.ones(2, 2)}, TypeError, "targets must hold integers, but got torch.float32"),
        Refusal({"targets": torch.ones(2, 3).int()}, ValueError, r"one label less than logits \(2\), but got 3"),
        Refusal({"targets": torch.full((2, 2), 3)}, ValueError, "targets must be from 0 to 2, but got 3"),
        Refusal({"logit_lengths": torch.tensor([3])}, ValueError, r"logit_lengths must have the shape \[2\]"),
        Refusal({"logit_lengths": torch.tensor([3, 4])}, ValueError, "logit_lengths must be from 0 to 3, but got 4"),
        Refusal(
            {"target_lengths": torch.tensor([2, -1])}, ValueError, "target_lengths must be from 0 to 2, but got -1"
        ),
    ]
    traits = {"loops": True, "has_leading_axes": False, "kernels": ["transducer"]}
    return Operation(name, cases, refusals, at_zero="As for equal classes", **traits)


OPERATIONS = [
    _loudness("transforms.Loudness", "wavefrom"),
    _loudness("functional.loudness", "waveform"),
    Operation(
        "functional.detect_pitch_frequency",
        [Case("noise", {"waveform": noise(2, 2, 60)}, PITCH, discrete=True)],
        [
            PCM,
            NO_RATE,
            Refusal({"freq_low": 500}, ValueError, "freq_low and freq_high must leave a range .* got 500 and 400"),
            Refusal({"win_length": 16}, ValueError, "minimum length in samples is 65, but got 60"),
        ],
        at_zero="The highest pitch",
    ),
    Operation(
        "functional.frechet_distance",
        [Case("three", {"mu_x": MEAN, "sigma_x": COVARIANCE, "mu_y": MEAN, "sigma_y": COVARIANCE}, has_batch=False)],
        [
            Refusal({"mu_y": torch.ones(4)}, ValueError, r"mu_x and mu_y must have the same shape, but got \[3\] and"),
            Refusal({"sigma_x": torch.eye(2), "sigma_y": torch.eye(2)}, ValueError, r"but got \[3\] and \[2, 2\]"),
        ],
        at_zero="The root is zero, with a zero gradient",
        waits=True,
    ),
    *map(_transducer, ("transforms.RNNTLoss", "functional.rnnt_loss")),
    Operation(
        "functional.forced_align",
        [
            Case(
                "padded",
                {"log_probs": EMISSIONS, "targets": integers([[1, 1, 2], [2, 1, 0]])}
                | {"input_lengths": integers([6, 4], counts_time=True), "target_lengths": integers([3, 2])},
                kernels=["alignment"],
                recurs=True,
                has_oracle=False,
            )
        ],
        [
            Refusal({"log_probs": torch.ones(6, 3)}, ValueError, r"\(batch, frame, class\), but got \[6, 3\]"),
            Refusal({"log_probs": torch.full((2, 6, 3), torch.nan)}, ValueError, "log_probs must not hold NaN"),
            Refusal({"targets": torch.ones(1, 3).int()}, ValueError, r"targets must have the shape \(2, label\)"),
            Refusal({"targets": torch.full((2, 3), 7)}, ValueError, "targets must be from 0 to 2, but got 7"),
            Refusal({"blank": 1}, ValueError, r"targets must not hold the blank \(1\), but item 0 does"),
            Refusal(
                {"input_lengths": torch.tensor([7, 6])}, ValueError, "input_lengths must be from 0 to 6, but got 7"
            ),
            Refusal({"input_lengths": torch.tensor([3, 6])}, RuntimeError, "item 0 needs 4 frames, but has 3"),
        ],
        at_zero="The path is discrete, and its scores are linear",
        output=1,
        has_leading_axes=False,
        waits=True,
    ),
    Operation(
        "functional.merge_tokens",
        [Case("runs", {}, {"tokens": torch.tensor([0, 1, 1, 0, 2]), "scores": torch.arange(5.0)}, is_python=True)],
        [Refusal({"scores": torch.ones(4)}, ValueError, r"one shape \(frame,\), but got \[5\] and \[4\]")],
    ),
    Operation(
        "functional.TokenSpan", [Case("span", {}, {"token": 3, "start": 2, "end": 7, "score": 0.5}, is_python=True)], []
    ),
    Operation(
        "functional.edit_distance",
        [Case("words", {}, {"seq1": "a quick fox", "seq2": "the quack box"}, is_python=True)],
        [],
    ),
]


def _leveling(name, target, refusal, options=None, **traits):
    options, clips = options or {}, {"waveform": noise(2, 2, 11)}
    targets = {"target": Input((2,), lambda u: target * (1 + u), role="side", time_axis=None)}
    cases = [
        Case("padded", clips | lengths(11, 7), options | {"target": target}, least_length=2, **traits),
        Case("a target for each", {"waveform": noise(2, 11)} | targets, options, **traits),
    ]
    too_many = Refusal({"target": torch.ones(3)}, ValueError, r"one for each of 2 items, but got \[3\]")
    traits = {"keeps_dtype": True, "is_borrowed": False, "scripts": False}
    return Operation(f"functional.normalize_{name}", cases, [PCM, refusal, too_many], "Unchanged", **traits)


NOT_DECIBELS = Refusal({"target": -3.0}, ValueError, "not in decibels, must be above 0, but got -3.0")

OPERATIONS += [
    _leveling("peak", 128.0, NOT_DECIBELS),
    _leveling("rms", 128.0, NOT_DECIBELS),
    _leveling("loudness", -16.0, NO_RATE, {"sample_rate": 4000}, kernels=["iir"], recurs=True),
]
