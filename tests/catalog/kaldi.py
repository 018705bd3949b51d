"""Kaldi's features."""

import torch

from tests.catalog.record import Case, Input, Operation, Refusal, lengths

CLIP = {"waveform": Input((2, 2, 20), lambda u: 4 * u - 2)}
ONE_CLIP = {"waveform": Input((2, 20), lambda u: 4 * u - 2)}
SMALL = {"sample_frequency": 2000.0, "frame_length": 6.0, "frame_shift": 2.0}
FUSED = {"frame_length": 8.5, "frame_shift": 1.5, "window_type": "hamming"}
BANDS = SMALL | {"num_mel_bins": 4}
WARP = {
    "vtln_low_cutoff": 100.0,
    "vtln_high_cutoff": 700.0,
    "low_freq": 50.0,
    "high_freq": 900.0,
    "vtln_warp_factor": 1.2,
}
FREQUENCIES = Input((2, 9), lambda u: 1000 * u, role="side")
BANK = {"num_bins": 5, "window_length_padded": 32, "sample_freq": 8000.0, "low_freq": 20.0, "high_freq": -100.0}
VTLN = {"vtln_low": 100.0, "vtln_high": -500.0, "vtln_warp_factor": 0.9}

BAD_FRAMES = [
    Refusal({"waveform": torch.ones(99)}, ValueError, r"\(..., channel, time\), but got \[99\]"),
    Refusal({"waveform": torch.ones(1, 99, dtype=torch.int16)}, TypeError, "waveform must be floating-point"),
    Refusal({"channel": 2}, ValueError, "channel must be below the 2 channels of waveform, but got 2"),
    Refusal({"sample_frequency": 0.0}, ValueError, "sample_frequency must be above 0, but got 0.0"),
    Refusal({"frame_length": 0.5}, ValueError, r"frame_length must be at least two samples \(1.0\), but got 0.5"),
    Refusal({"frame_shift": 0.1}, ValueError, r"frame_shift must be at least one sample \(0.5\), but got 0.1"),
    Refusal({"frame_length": 5.5, "round_to_power_of_two": False}, ValueError, "even number of samples.* but got 11"),
    Refusal({"preemphasis_coefficient": 2.0}, ValueError, "preemphasis_coefficient must be from 0 to 1, but got 2.0"),
    Refusal({"window_type": "hann"}, ValueError, "window_type must be one of .*hanning.*, but got 'hann'"),
]
BAD_BANDS = [
    Refusal({"low_freq": -1.0}, ValueError, "low_freq must be from 0 to .*, but got -1.0"),
    Refusal({"high_freq": 9000.0}, ValueError, "high_freq must be from .*, but got 9000.0"),
    Refusal({"high_freq": 10.0}, ValueError, r"low_freq must be below high_freq \(10.0\), but got 20.0"),
]
BAD_WARPS = [
    Refusal({"vtln_low_cutoff": 10.0}, ValueError, "cutoffs must lie between .* are 10.0 and 700.0"),
    Refusal({"vtln_warp_factor": 0.0}, ValueError, "vtln_warp_factor must be above 0, but got 0.0"),
]


def _feature(name, plain, other, refusals):
    cases = [
        Case(
            "padded",
            CLIP | lengths(20, 17),
            plain | {"snip_edges": name == "fbank", "subtract_mean": name == "mfcc"},
            least_length=0,
        ),
        Case("plain", ONE_CLIP, plain | {"channel": 1}, has_batch=False),
        Case("options", ONE_CLIP, plain | other, has_batch=False),
        Case("fused", ONE_CLIP, plain | FUSED, has_batch=False),
        Case(
            "fused, padded",
            CLIP | lengths(20, 18),
            plain | FUSED | {"snip_edges": False},
            least_length=0,
        ),
    ]
    return Operation(
        f"compliance.kaldi.{name}",
        cases,
        refusals,
        at_zero="The floor; zero gradient",
        oracle_error=2e-6,
        kernels=["bands"],
        exports=True,
        tolerance=2e-5,
    )


def _scale(name, argument, options=None, refusals=()):
    refusals = [Refusal({argument: 1.0}, TypeError, f"{argument} must be a torch.Tensor, but got float"), *refusals]
    cases = [Case("tensor", {argument: FREQUENCIES}, options or {})]
    return Operation(f"compliance.kaldi.{name}", cases, refusals, at_zero="Zero; the true slope")


OPERATIONS = [
    _feature(
        "spectrogram",
        SMALL,
        {"dither": 0.1, "snip_edges": False, "raw_energy": False, "energy_floor": 0.0, "window_type": "hamming"},
        BAD_FRAMES,
    ),
    _feature(
        "fbank",
        BANDS,
        {"use_power": False, "use_energy": True, "htk_compat": True, "vtln_warp": 1.1, "window_type": "blackman"},
        [
            *BAD_FRAMES,
            *BAD_BANDS,
            Refusal({"num_mel_bins": 0}, ValueError, "num_mel_bins must be at least 1, but got 0"),
        ],
    ),
    _feature(
        "mfcc",
        BANDS | {"num_ceps": 3},
        {"htk_compat": True, "subtract_mean": True, "round_to_power_of_two": False, "remove_dc_offset": False},
        [*BAD_FRAMES, *BAD_BANDS, Refusal({"num_ceps": 5}, ValueError, r"at most num_mel_bins \(4\), but got 5")],
    ),
    Operation(
        "transforms.KaldiFbank",
        [
            Case("padded", CLIP | lengths(20, 17), BANDS | {"snip_edges": False}, least_length=0),
            Case("whole numbers", CLIP, BANDS | {"sample_frequency": 2000, "low_freq": 0, "use_energy": True}),
            Case("fused", CLIP, BANDS | FUSED),
        ],
        [*BAD_FRAMES, *BAD_BANDS],
        at_zero="The floor; zero gradient",
        tolerance=2e-5,
        is_borrowed=False,
        kernels=["bands"],
        streams=True,
        exports=True,
        output_time_axis=-2,
    ),
    _scale("mel_scale", "freq"),
    _scale("inverse_mel_scale", "mel_freq"),
    _scale("vtln_warp_freq", "freq", WARP, BAD_WARPS),
    _scale("vtln_warp_mel_freq", "mel_freq", WARP, BAD_WARPS),
    Operation("compliance.kaldi.mel_scale_scalar", [Case("number", {}, {"freq": 440.0}, is_python=True)], []),
    Operation(
        "compliance.kaldi.inverse_mel_scale_scalar", [Case("number", {}, {"mel_freq": 440.0}, is_python=True)], []
    ),
    Operation(
        "compliance.kaldi.output_lengths",
        [Case("counts", {}, {"lengths": torch.tensor([16000, 399])}, is_python=True)],
        [Refusal({"hop_length": 160}, TypeError, r"must be arguments of spectrogram, .* but got \['hop_length'\]")],
        is_borrowed=False,
    ),
    Operation(
        "compliance.kaldi.get_mel_banks",
        [Case("warped", {}, BANK | VTLN)],
        [
            *BAD_BANDS,
            Refusal({"window_length_padded": 33}, ValueError, "window_length_padded must be even, but got 33"),
        ],
        output=0,
    ),
]
