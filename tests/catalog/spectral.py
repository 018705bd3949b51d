"""The STFT and what is built on it."""

import torch

from tests.catalog.record import Case, Input, Operation, Refusal, lengths, noise, positive

WAVEFORM = {"waveform": noise(2, 2, 24)}
SPECGRAM = {"specgram": positive(2, 5, 6)}
SPECTROGRAM = {"spectrogram": noise(2, 5, 6, complex=True)}
LEVELS = {"x": Input((2, 2, 3, 4), lambda u: 10 ** (4 * u - 2))}
BATCH_OF_LEVELS = {"x": Input((2, 3, 4), lambda u: 10 ** (4 * u - 2))}
WINDOW = {"window": positive(6, role="table")}
SIZES = {"n_fft": 8, "hop_length": 3, "win_length": 6}
ITERATION = {"power": 2.0, "n_iter": 2, "momentum": 0.9, "length": None, "rand_init": True}
DECIBELS = {"multiplier": 10.0, "amin": 1e-10, "db_multiplier": 0.5}
BANK = {"n_freqs": 33, "f_min": 50.0, "f_max": 7000.0, "n_mels": 6, "sample_rate": 16000}

BAD_SIZES = [
    Refusal({"n_fft": 0}, ValueError, "n_fft must be at least 1, but got 0"),
    Refusal({"hop_length": 2.5}, TypeError, "hop_length must be an integer, but got 2.5"),
    Refusal({"hop_length": 0}, ValueError, "hop_length must be at least 1, but got 0"),
    Refusal({"win_length": 99}, ValueError, r"win_length must be at most n_fft \(\d+\), but got 99"),
]
BAD_WAVEFORMS = [
    Refusal({"waveform": torch.zeros(99, dtype=torch.int16)}, TypeError, r"int16; scale .* x.float\(\) / 2\*\*15"),
    Refusal({"waveform": torch.zeros(99, dtype=torch.uint8)}, TypeError, r"\(x.float\(\) - 128\) / 128"),
    Refusal({"waveform": torch.zeros(99, dtype=torch.complex64)}, TypeError, "waveform must be real"),
    Refusal({"waveform": [0.0] * 99}, TypeError, "waveform must be a torch.Tensor, but got list"),
    Refusal({"waveform": torch.zeros(())}, ValueError, r"waveform must have the shape \(..., time\), but got \[\]"),
    Refusal({"waveform": torch.zeros(2, 0)}, ValueError, "minimum length in samples is 1, but got 0"),
    Refusal({"waveform": torch.zeros(7), "center": False}, ValueError, r"minimum length in samples is \d+, but got 7"),
    Refusal({"power": 0.0}, ValueError, "power must be above 0, but got 0.0"),
    Refusal({"pad": 0.5}, TypeError, "pad must be an integer, but got 0.5"),
    Refusal({"pad_mode": "edge"}, ValueError, "pad_mode must be one of .*reflect.*, but got 'edge'"),
]
BAD_NORMALIZATION = [
    Refusal({"normalized": "yes"}, ValueError, "normalized must be one of .*frame_length.*, but got 'yes'"),
    Refusal({"normalized": 1}, TypeError, "normalized must be a bool, .* but got 1"),
]
BAD_WINDOWS = [
    Refusal({"window": torch.ones(5)}, ValueError, r"window must have the shape \[6\] of win_length, but got \[5\]"),
    Refusal({"window": "hann"}, TypeError, "window must be a torch.Tensor, but got str"),
    Refusal({"window": torch.ones(6) * 1j}, TypeError, "window must be real and floating-point"),
]
GAPS = Refusal({"hop_length": 9}, ValueError, r"hop_length must be at most win_length \(\d\) for an inverse, but got 9")
BAD_INVERSES = [
    GAPS,
    Refusal({"spectrogram": torch.ones(5, 6)}, ValueError, "spectrogram must be complex.* but got torch.float32"),
    Refusal({"spectrogram": torch.ones(4, 6) * 1j}, ValueError, r"\(..., 5, time\) for n_fft=8, but got \[4, 6\]"),
    Refusal({"spectrogram": torch.ones(5, 0) * 1j}, ValueError, "minimum length in frames is 1, but got 0"),
]
BAD_ITERATIONS = [
    GAPS,
    Refusal({"momentum": 1.0}, ValueError, "momentum must be at least 0 and below 1, but got 1.0"),
    Refusal({"momentum": float("nan")}, ValueError, "momentum must be a real number, but got nan"),
    Refusal({"power": None}, TypeError, "power must be a real number, but got None"),
    Refusal({"n_iter": -1}, ValueError, "n_iter must be at least 0, but got -1"),
    Refusal({"length": 0}, ValueError, "length must be at least 1, but got 0"),
    Refusal({"grad_iterations": 0}, ValueError, "grad_iterations must be at least 1, but got 0"),
    Refusal({"specgram": torch.ones(5, 6) * 1j}, TypeError, "specgram must be real"),
    Refusal({"specgram": torch.ones(6, 5)}, ValueError, r"\(..., 5, time\) for n_fft=8, but got \[6, 5\]"),
    Refusal({"specgram": torch.ones(5, 1)}, ValueError, "minimum length in frames is 2, but got 1"),
    Refusal({"initial_phase": torch.ones(5, 6)}, ValueError, r"same shape, but got \[2, 5, 6\] and \[5, 6\]"),
]
BAD_BANKS = [
    Refusal({"n_mels": 0}, ValueError, "n_mels must be at least 1, but got 0"),
    Refusal({"sample_rate": 0}, ValueError, "sample_rate must be above 0, but got 0"),
    Refusal({"f_min": -700.0}, ValueError, "f_min must be above -700, but got -700.0"),
    Refusal({"f_min": 9000.0}, ValueError, r"f_min must be below f_max \(\d+.0\), but got 9000.0"),
    Refusal({"norm": "l2"}, ValueError, "norm must be None or 'slaney', but got 'l2'"),
    Refusal({"mel_scale": "bark"}, ValueError, "mel_scale must be one of .*htk.*, but got 'bark'"),
]
COMPLEX_LEVELS = Refusal({"x": torch.ones(3) * 1j}, TypeError, "x must be real .* but got torch.complex64")
BAD_DECIBELS = [COMPLEX_LEVELS, Refusal({"top_db": -1.0}, ValueError, "top_db must be at least 0, but got -1.0")]

OPERATIONS = [
    Operation(
        "transforms.Spectrogram",
        [
            Case("power", WAVEFORM, {"n_fft": 8}),
            Case("magnitude", WAVEFORM, {"n_fft": 20, "hop_length": 5, "power": 1.0, "pad_mode": "constant"}),
            Case(
                "complex",
                WAVEFORM,
                {**SIZES, "power": None, "normalized": "frame_length", "pad_mode": "circular"},
                kernels=[],
                streams=False,
            ),
            Case("magnitude, odd", WAVEFORM, {"n_fft": 9, "power": 1, "pad": 2, "pad_mode": "replicate"}, kernels=[]),
            Case(
                "compressed",
                WAVEFORM,
                {**SIZES, "power": 0.3, "center": False, "normalized": True},
                kernels=["stft"],
                seed=3,
            ),
            Case("two-sided", {"waveform": noise(2, 20, complex=True)}, {"n_fft": 8, "onesided": False}, kernels=[]),
            Case("short", {"waveform": noise(2, 5)}, {"n_fft": 32, "hop_length": 2}, has_oracle=False),
            Case(
                "padded",
                {"waveform": noise(2, 2, 12)} | lengths(12, 5),
                {"n_fft": 8, "hop_length": 3, "power": None},
                least_length=0,
                kernels=["stft"],
            ),
            Case(
                "padded, circular",
                {"waveform": noise(2, 12)} | lengths(7, 12),
                {"n_fft": 7, "hop_length": 2, "pad_mode": "circular", "pad": 1},
                kernels=[],
                streams=False,
            ),
            Case(
                "padded, not centred",
                {"waveform": noise(2, 12)} | lengths(11, 12),
                {"n_fft": 7, "hop_length": 2, "center": False},
                kernels=[],
            ),
            Case(
                "same", {"waveform": noise(2, 13)}, {"n_fft": 8, "hop_length": 2, "padding": "same"}, has_oracle=False
            ),
        ],
        [
            *BAD_SIZES,
            *BAD_WAVEFORMS,
            *BAD_NORMALIZATION,
            Refusal({"window_fn": "hann"}, TypeError, "window_fn must be a function .* but got 'hann'"),
        ],
        at_zero="Zero; zero gradient, or linear with `power=None`",
        kernels=["bands"],
        streams=True,
        exports=True,
    ),
    Operation(
        "functional.spectrogram",
        [
            Case("power", WAVEFORM | WINDOW, {**SIZES, "pad": 0, "power": 2.0, "normalized": False}),
            Case("normalized", WAVEFORM | WINDOW, {**SIZES, "pad": 1, "power": 1.0, "normalized": "window"}),
        ],
        [*BAD_SIZES, *BAD_WAVEFORMS, *BAD_NORMALIZATION, *BAD_WINDOWS],
        at_zero="Zero; zero gradient, or linear with `power=None`",
    ),
    Operation(
        "transforms.InverseSpectrogram",
        [
            Case("centred", SPECTROGRAM, {"n_fft": 8}),
            Case("padded", SPECTROGRAM, {**SIZES, "pad": 2, "normalized": True}, {"length": 12}),
            Case(
                "two-sided, odd", SPECTROGRAM, {"n_fft": 5, "onesided": False, "normalized": "frame_length"}, kernels=[]
            ),
            Case("pairs", {"spectrogram": noise(2, 5, 6, 2, time_axis=-2)}, {"n_fft": 8}, has_oracle=False),
            Case("uncentred", SPECTROGRAM, {"n_fft": 8, "hop_length": 2, "center": False}, has_oracle=False),
            Case(
                "same, padded",
                {"spectrogram": noise(2, 5, 4, complex=True)} | lengths(4, 2),
                {"n_fft": 8, "hop_length": 2, "padding": "same"},
                has_oracle=False,
            ),
        ],
        [*BAD_SIZES, *BAD_INVERSES, *BAD_NORMALIZATION],
        keeps_dtype=True,
        at_zero="Linear",
        kernels=["istft"],
        streams=True,
        exports=True,
    ),
    Operation(
        "functional.inverse_spectrogram",
        [Case("normalized", SPECTROGRAM | WINDOW, {**SIZES, "length": 16, "pad": 0, "normalized": True})],
        [*BAD_SIZES, *BAD_INVERSES, *BAD_WINDOWS, Refusal({"length": -1}, ValueError, "length must be at least 0")],
        keeps_dtype=True,
        at_zero="Linear",
    ),
    Operation(
        "transforms.GriffinLim",
        [
            Case("random start", SPECGRAM, {"n_fft": 8, "n_iter": 3}),
            Case("zero start", SPECGRAM, {**SIZES, "n_iter": 2, "power": 1, "rand_init": False, "length": 17}),
            Case("no momentum", SPECGRAM, {"n_fft": 9, "n_iter": 1, "momentum": 0, "power": 0.5}, kernels=[]),
            Case(
                "given start",
                SPECGRAM | {"initial_phase": Input((2, 5, 6), lambda u: 6 * u, role="side")},
                {"n_fft": 8, "n_iter": 2},
                has_oracle=False,
            ),
            Case(
                "fused",
                {"specgram": positive(2, 17, 3)},
                {"n_fft": 32, "n_iter": 2},
                is_large=True,
            ),
        ],
        [*BAD_SIZES, *BAD_ITERATIONS],
        keeps_dtype=True,
        tolerance=1e-4,  # each iteration magnifies rounding
        at_zero="Zero; zero gradient",
        kernels=["istft", "griffin_lim"],
    ),
    Operation(
        "functional.griffinlim",
        [Case("learned window", SPECGRAM | WINDOW, SIZES | ITERATION)],
        [*BAD_SIZES, *BAD_ITERATIONS, *BAD_WINDOWS],
        keeps_dtype=True,
        tolerance=1e-4,
        at_zero="Zero; zero gradient",
    ),
    Operation(
        "transforms.MelScale",
        [
            Case("htk", SPECGRAM, {"n_mels": 2, "n_stft": 5}),
            Case("slaney", SPECGRAM, {"n_mels": 2, "n_stft": 5, "f_min": 90, "norm": "slaney", "mel_scale": "slaney"}),
        ],
        [
            *BAD_BANKS,
            Refusal({"n_stft": 0}, ValueError, "n_stft must be at least 1, but got 0"),
            Refusal({"specgram": torch.ones(6, 5)}, ValueError, r"\(..., 5, time\) to match .* but got \[6, 5\]"),
            Refusal({"specgram": torch.ones(5)}, ValueError, r"\(..., freq, time\), but got \[5\]"),
        ],
        at_zero="Linear",
        streams=True,
        exports=True,
    ),
    Operation(
        "transforms.MelSpectrogram",
        [
            Case("power", WAVEFORM, {"n_fft": 16, "n_mels": 3}),
            Case("magnitude", WAVEFORM, {**SIZES, "n_mels": 2, "power": 1.0, "norm": "slaney", "center": False}),
            Case(
                "padded",
                {"waveform": noise(2, 21)} | lengths(9, 21),
                {"n_fft": 16, "hop_length": 4, "n_mels": 4, "padding": "same"},
            ),
            Case(
                "fused",
                {"waveform": noise(2, 1, 25)},
                {"n_fft": 32, "hop_length": 9, "n_mels": 4, "power": 1.0, "normalized": True},
            ),
        ],
        [*BAD_SIZES, *BAD_WAVEFORMS, *BAD_BANKS, Refusal({"power": None}, TypeError, "power must be a real number")],
        at_zero="Zero; zero gradient",
        kernels=["bands"],
        streams=True,
        exports=True,
    ),
    Operation(
        "functional.melscale_fbanks",
        [Case("htk", {}, BANK), Case("slaney", {}, BANK | {"norm": "slaney", "mel_scale": "slaney"})],
        BAD_BANKS,
    ),
    Operation(
        "transforms.AmplitudeToDB",
        [
            Case("power", LEVELS, streams=True),
            Case("top_db", LEVELS, {"stype": "magnitude", "top_db": 30}),
            Case("shared peak", BATCH_OF_LEVELS, {"top_db": 15.0}, pools_batch=True),
            Case("per item", BATCH_OF_LEVELS, {"top_db": 15.0, "per_item": True}, has_oracle=False),
            Case("padded", {"x": positive(2, 3, 5)} | lengths(5, 3), {"top_db": 5.0}),
        ],
        BAD_DECIBELS,
        at_zero="The floor; zero gradient",
        exports=True,
    ),
    Operation(
        "functional.amplitude_to_DB",
        [Case("top_db", LEVELS, DECIBELS | {"top_db": 15.0}), Case("no floor", LEVELS, DECIBELS | {"amin": 0.0})],
        [*BAD_DECIBELS, Refusal({"amin": -1.0}, ValueError, "amin must be at least 0, but got -1.0")],
        at_zero="The floor; zero gradient",
    ),
    Operation(
        "functional.DB_to_amplitude",
        [Case("magnitude", {"x": Input((2, 7), lambda u: 40 * u - 30, role="side")}, {"ref": 2.0, "power": 0.5})],
        [COMPLEX_LEVELS],
        at_zero="Smooth",
    ),
]


def _polar(name, at_zero, refusal, options=None, takes_real=True):
    cases = [Case("complex", {"spectrum": noise(2, 3, 4, complex=True)}, options or {})]
    cases += [Case("real", {"spectrum": noise(2, 3, 4)}, options or {})] * takes_real
    not_a_tensor = Refusal({"spectrum": 1j}, TypeError, "spectrum must be a torch.Tensor, but got complex")
    return Operation(f"functional.{name}", cases, [refusal, not_a_tensor], at_zero, is_borrowed=False)


OPERATIONS += [
    _polar(
        "magnitude", "Zero; zero gradient", Refusal({"power": 0}, ValueError, "power must be above 0"), {"power": 0.3}
    ),
    _polar(
        "power_law",
        "Zero; zero gradient",
        Refusal({"exponent": 0}, ValueError, "exponent must be above 0"),
        {"exponent": 0.3},
    ),
    _polar(
        "phase",
        "0 or ±π; zero gradient",
        Refusal({"spectrum": torch.ones(3)}, TypeError, "must be complex"),
        takes_real=False,
    ),
]
