"""Beamforming with an array of microphones."""

import torch

from tests.catalog.record import Case, Input, Operation, Refusal, noise, positive


def _covariance(u):
    centred = u - 0.5 - 0.5j
    return centred @ centred.mH + 0.1 * torch.eye(u.shape[-1])


ARRAY = {"specgram": noise(2, 2, 2, 4, complex=True)}
MASK = positive(2, 2, 4, role="side")
MASKS = {"mask_s": MASK, "mask_n": MASK}
COVARIANCE = Input((2, 2, 2, 2), _covariance, complex=True, time_axis=None)
VECTOR = noise(2, 2, 2, complex=True, role="side", time_axis=None)
BOTH = {"psd_s": COVARIANCE, "psd_n": COVARIANCE}
STEERED = {"rtf": VECTOR, "psd_n": COVARIANCE}
MIXED = {"reference_channel": positive(2, 2, role="side", time_axis=None)}
SECOND = {"reference_channel": 1}

FLAT = Refusal({"specgram": torch.ones(2, 4) * 1j}, ValueError, r"\(..., channel, freq, time\), but got \[2, 4\]")
BAD_MASK = Refusal({"mask": torch.ones(2, 4)}, ValueError, r"mask must have the shape \[2, 2, 4\] .* but got \[2, 4\]")
BAD_NOISE = [
    Refusal({"psd_n": torch.ones(2, 2, 2, 2)}, TypeError, "psd_n must be complex, but got torch.float32"),
    Refusal({"psd_n": torch.ones(2, 2) * 1j}, ValueError, r"psd_n must have the shape \(..., freq, channel, channel\)"),
    Refusal({"psd_n": torch.ones(2, 2, 2) * 1j}, ValueError, r"psd_n must have the shape \[2, 2, 2, 2\] to match"),
    Refusal({"diag_eps": -1.0}, ValueError, "diag_eps must be at least 0, but got -1.0"),
    Refusal({"reference_channel": 2}, ValueError, "reference_channel must be below 2, but got 2"),
    Refusal({"reference_channel": 0.5}, TypeError, "reference_channel must be an integer, but got 0.5"),
    Refusal({"reference_channel": torch.ones(3)}, ValueError, r"an int or \(..., 2\), but got \[3\]"),
]
BAD_SPEECH = [
    Refusal({"psd_s": torch.ones(2, 2, 2, 2)}, TypeError, "psd_s must be complex, but got torch.float32"),
    Refusal({"psd_s": torch.ones(2, 2, 3) * 1j}, ValueError, r"channel, channel\), but got \[2, 2, 3\]"),
]

OPERATIONS = [
    Operation(
        "functional.psd",
        [Case("masked", ARRAY | {"mask": MASK}), Case("plain", ARRAY)],
        [FLAT, BAD_MASK],
        at_zero="Zero",
    ),
    Operation(
        "transforms.PSD",
        [
            Case("not normalised", ARRAY | {"mask": MASK}, {"normalize": False}),
            Case("a mask each", ARRAY | {"mask": positive(2, 2, 2, 4, role="side")}, {"multi_mask": True}),
        ],
        [FLAT, BAD_MASK],
        at_zero="Zero",
    ),
    Operation(
        "transforms.MVDR",
        [
            Case("Souden", ARRAY | MASKS),
            Case("eigenvector", ARRAY | MASKS, {"solution": "stv_evd", "ref_channel": 1}),
            Case("power", ARRAY | MASKS, {"solution": "stv_power", "diag_loading": False}),
        ],
        [
            FLAT,
            Refusal({"specgram": torch.ones(2, 2, 2, 4)}, ValueError, "specgram must be complex"),
            Refusal({"solution": "gev"}, ValueError, "solution must be one of .* but got 'gev'"),
        ],
        at_zero="Zero",
        has_state=True,
    ),
    Operation(
        "transforms.RTFMVDR", [Case("second", ARRAY | STEERED, call_options=SECOND)], BAD_NOISE, at_zero="Linear"
    ),
    Operation("transforms.SoudenMVDR", [Case("mixed", ARRAY | BOTH | MIXED)], BAD_NOISE + BAD_SPEECH, at_zero="Linear"),
    Operation(
        "functional.mvdr_weights_souden",
        [Case("loaded", BOTH, SECOND), Case("not loaded", BOTH | MIXED, {"diagonal_loading": False})],
        BAD_NOISE + BAD_SPEECH,
        at_zero="Zero for silent speech",
    ),
    Operation(
        "functional.mvdr_weights_rtf",
        [Case("no reference", STEERED), Case("mixed", STEERED | MIXED)],
        [*BAD_NOISE, Refusal({"rtf": torch.ones(2, 2, 2)}, TypeError, "rtf must be complex")],
        at_zero="As for white noise",
    ),
    Operation(
        "functional.rtf_evd",
        [Case("three", {"psd_s": Input((2, 1, 3, 3), _covariance, complex=True, time_axis=None)}, has_oracle=False)],
        BAD_SPEECH,
        at_zero="The first channel; zero gradient",
    ),
    Operation(
        "functional.rtf_power",
        [Case("thrice", BOTH, SECOND), Case("twice", BOTH | MIXED, {"n_iter": 2})],
        [*BAD_NOISE, *BAD_SPEECH, Refusal({"n_iter": 0}, ValueError, "n_iter must be at least 1, but got 0")],
        at_zero="Zero for silent speech",
    ),
    Operation(
        "functional.apply_beamforming",
        [Case("weights", ARRAY | {"beamform_weights": VECTOR})],
        [
            FLAT,
            Refusal({"specgram": torch.ones(2, 2, 2, 4)}, TypeError, "specgram must be complex"),
            Refusal({"beamform_weights": torch.ones(2, 2) * 1j}, ValueError, r"shape \[2, 2, 2\] to match specgram"),
        ],
        at_zero="Linear",
    ),
]
