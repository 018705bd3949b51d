"""Effects, and changes of speed and pitch."""

import torch

from tests.catalog.features import NO_RATE, PCM
from tests.catalog.filters import CLIPPED
from tests.catalog.record import Case, Input, Operation, Refusal, integers, noise

WAVEFORM = {"waveform": noise(2, 2, 9)}
SWEEP = {"sample_rate": 1000, "depth": 3.0, "speed": 90.0}
MIX = {"waveform": noise(2, 2, 5), "noise": noise(2, 1, 5), "snr": noise(2, 2, role="side", time_axis=None)}
LENGTHS = {"lengths": integers([[5, 3], [4, 5]])}
FASTER = {"orig_freq": 8000, "factor": 1.25}
SHIFT = {"sample_rate": 100, "n_fft": 8}
CLIP = {"waveform": noise(2, 14)}
NOT_FINITE = "must be finite, but got inf"

BAD_MIXES = [
    PCM,
    Refusal({"snr": 10.0}, TypeError, "snr must be a torch.Tensor, but got float"),
    Refusal({"snr": torch.ones(2)}, ValueError, r"waveform and snr must have as many .* \[2, 2\] and \[2\]"),
    Refusal({"lengths": torch.ones(2, 3)}, ValueError, r"waveform and lengths must .* \[2, 2\] and \[2, 3\]"),
    Refusal({"noise": torch.ones(2, 2, 4)}, ValueError, "noise must have the 5 samples of waveform, but got 4"),
]
BAD_SPEEDS = [
    PCM,
    Refusal({"orig_freq": 0}, ValueError, "orig_freq must be above 0, but got 0"),
    Refusal({"factor": 1e-9}, ValueError, "factor must be at least 1 / orig_freq .* but got 1e-09"),
]
BAD_SHIFTS = [
    PCM,
    NO_RATE,
    Refusal({"n_steps": -99}, ValueError, "n_steps must leave a sample rate of at least 1 Hz, but got -99"),
    Refusal({"bins_per_octave": 0}, ValueError, "bins_per_octave must be above 0, but got 0"),
    Refusal({"hop_length": 9}, ValueError, r"hop_length must be at most win_length \(8\)"),
]


def _effect(name, cases, refusals, at_zero, **traits):
    return Operation(name, cases, refusals, at_zero=at_zero, keeps_dtype=True, **traits)


def _add_noise(name):
    cases = [Case("whole", MIX), Case("lengths", MIX | LENGTHS)]
    return _effect(name, cases, BAD_MIXES, "Nothing is added")


def _speed(name, case, **traits):
    return _effect(name, [case], BAD_SPEEDS, "Linear", output=0, kernels=["resample"], **traits)


def _pitch_shift(name, *cases):
    # torchaudio's module is lazy, and its default window float32. They are compared in a test of their own.
    cases = [Case("up", CLIP, SHIFT | {"n_steps": 4}, has_oracle=False), *cases]
    # Phase is added up, and torchaudio's kernel and expected advance are float32.
    kernels = ["stft", "phase_vocoder", "istft", "resample"]
    return _effect(name, cases, BAD_SHIFTS, "Zero; zero gradient", kernels=kernels, tolerance=1e-4, oracle_error=2e-6)


OPERATIONS = [
    _effect(
        "functional.contrast",
        [Case("default", WAVEFORM)],
        [PCM, Refusal({"enhancement_amount": 101.0}, ValueError, "must be from 0 to 100, but got 101.0")],
        "Zero; the true slope",
    ),
    _effect(
        "functional.dcshift",
        [
            Case("clipping", WAVEFORM, {"shift": 0.7}),
            Case("limiter", WAVEFORM, {"shift": -0.9, "limiter_gain": 0.05}, oracle_has_gradient=False),
        ],
        [PCM, Refusal({"shift": float("inf")}, ValueError, f"shift {NOT_FINITE}")],
        "The shift; clipped samples get no gradient",
    ),
    _effect(
        "functional.overdrive",
        [
            Case(
                "driven",
                WAVEFORM,
                {"gain": 8.0, "colour": 30.0},
                kernels=["iir"],
                recurs=True,
                oracle_has_gradient=False,
            )
        ],
        [PCM, Refusal({"colour": float("inf")}, ValueError, f"colour {NOT_FINITE}")],
        "A decaying offset; the true slope",
    ),
    _effect(
        "functional.dither",
        [
            Case("shaped", WAVEFORM, {"noise_shaping": True}, discrete=True),
            Case("one pick", WAVEFORM, {"density_function": "RPDF"}, discrete=True, pools_batch=True),
        ],
        [PCM, Refusal({"density_function": "tpdf"}, ValueError, "density_function must be one of .* but got 'tpdf'")],
        "Up to one step; zero gradient",
    ),
    _effect(
        "functional.flanger",
        [
            Case("linear", WAVEFORM, SWEEP, kernels=["delay_line"], recurs=True),
            Case(
                "feedback",
                WAVEFORM,
                SWEEP | {"delay": 1.0, "regen": -60.0, "modulation": "triangular", "interpolation": "quadratic"},
                kernels=["delay_line"],
                recurs=True,
            ),
        ],
        [
            NO_RATE,
            Refusal({"waveform": torch.ones(9)}, ValueError, r"\(..., channel, time\), but got \[9\]"),
            Refusal({"waveform": torch.ones(5, 9)}, ValueError, "at most 4 channels, but got 5"),
            Refusal({"depth": -1.0}, ValueError, "depth must be at least 0, but got -1.0"),
            Refusal({"delay": float("inf")}, ValueError, f"delay {NOT_FINITE}"),
            Refusal({"regen": 150.0}, ValueError, "regen must be from -100 to 100, but got 150.0"),
            Refusal({"speed": 0.0}, ValueError, "speed must be above 0, but got 0.0"),
            Refusal({"modulation": "sine"}, ValueError, "modulation must be one of .* but got 'sine'"),
            Refusal({"interpolation": "cubic"}, ValueError, "interpolation must be one of .* but got 'cubic'"),
        ],
        CLIPPED,
        oracle_error=2e-7,
    ),
    _effect(
        "functional.phaser",
        [Case("sine", WAVEFORM, {"sample_rate": 1000, "mod_speed": 110.0}, kernels=["delay_line"], recurs=True)],
        [
            PCM,
            NO_RATE,
            Refusal({"delay_ms": 0.1}, ValueError, r"delay_ms must be at least half a sample \(0.5\), but got 0.1"),
            Refusal({"decay": 1.5}, ValueError, "decay must be from -1 to 1, but got 1.5"),
            Refusal({"mod_speed": 0.0}, ValueError, "mod_speed must be above 0, but got 0.0"),
        ],
        CLIPPED,
    ),
    *map(_add_noise, ("transforms.AddNoise", "functional.add_noise")),
    _speed("transforms.Speed", Case("faster", WAVEFORM, FASTER, {"lengths": torch.tensor([9, 4])})),
    _speed("functional.speed", Case("faster", WAVEFORM, FASTER), oracle_error=2e-7),
    _effect(
        "transforms.SpeedPerturbation",
        [Case("drawn", WAVEFORM, {"orig_freq": 8000, "factors": [1.0, 0.8]}, reads_values=True, kernels=["resample"])],
        [PCM, Refusal({"factors": []}, ValueError, r"factors must hold at least one speed, but got \[\]")],
        "Linear",
        output=0,
    ),
    _pitch_shift("transforms.PitchShift"),
    _pitch_shift(
        "functional.pitch_shift",
        Case(
            "down",
            CLIP | {"window": Input((6,), lambda u: 0.5 + u, role="table")},
            SHIFT | {"n_steps": -3, "win_length": 6},
            kernels=["phase_vocoder", "resample"],
        ),
    ),
]
