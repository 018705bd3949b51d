"""Features that are made from spectra, and operations on them."""

import torch

from tests.catalog.record import Case, Input, Operation, Refusal, lengths, noise, positive
from tests.catalog.spectral import BAD_BANKS, BAD_SIZES, BAD_WINDOWS, SIZES, WAVEFORM, WINDOW

FEATURES = {"specgram": noise(2, 5, 6)}
BY_FRAME = {"specgram": noise(2, 11, 2, time_axis=-2)}
BINS = {"complex_specgrams": noise(2, 3, 6, complex=True)}
MEL = {"melkwargs": {"n_fft": 16, "n_mels": 4}, "n_mfcc": 3}
LINEAR = {"speckwargs": {"n_fft": 16}, "n_filter": 4, "n_lfcc": 3}
MASKS = {"n_time_masks": 2, "time_mask_param": 3, "n_freq_masks": 1, "freq_mask_param": 4}

PCM = Refusal({"waveform": torch.zeros(99, dtype=torch.int16)}, TypeError, r"int16; scale .* x.float\(\) / 2\*\*15")
NO_RATE = Refusal({"sample_rate": 0}, ValueError, "sample_rate must be above 0, but got 0")
NO_FILTERS = Refusal({"n_filter": 0}, ValueError, "n_filter must be at least 1, but got 0")
INTEGERS = Refusal({"specgram": torch.ones(3, 4, dtype=torch.int32)}, TypeError, "specgram must be real and floating")
BAD_DCT = [
    Refusal({"n_mfcc": 0}, ValueError, "n_mfcc must be at least 1, but got 0"),
    Refusal({"norm": "slaney"}, ValueError, "norm must be None or 'ortho', but got 'slaney'"),
]
BAD_DELTAS = [
    INTEGERS,
    Refusal({"win_length": 2}, ValueError, "win_length must be at least 3, but got 2"),
    Refusal({"mode": "edge"}, ValueError, "mode must be one of .*replicate.*, but got 'edge'"),
    Refusal({"specgram": torch.ones(3, 0)}, ValueError, "minimum length in frames is 1, but got 0"),
]
BAD_WINDOW_SIZES = [
    INTEGERS,
    Refusal({"cmn_window": 0}, ValueError, "cmn_window must be at least 1, but got 0"),
    Refusal({"specgram": torch.ones(3)}, ValueError, r"\(..., time, freq\), but got \[3\]"),
]
BAD_BINS = [
    Refusal({"complex_specgrams": torch.ones(2, 7, 9, 2)}, ValueError, r"pairs \(..., 3, time, 2\), or magnitudes"),
    Refusal({"complex_specgrams": torch.ones(3, 2).long()}, TypeError, "must be floating-point"),
    Refusal({"complex_specgrams": torch.ones(3) * 1j}, ValueError, r"\(..., freq, time\), but got \[3\]"),
]
BAD_FRACTION = Refusal({"p": 1.5}, ValueError, "p must be from 0 to 1, but got 1.5")
BAD_MASKS = [
    BAD_FRACTION,
    Refusal({"mask_param": None}, TypeError, "mask_param must be a real number, but got None"),
    Refusal({"axis": 0}, ValueError, "axis must be 1 for frequency or 2 for time, but got 0"),
]
TOO_FLAT = Refusal({"specgram": torch.ones(3)}, ValueError, r"\(..., freq, time\), but got \[3\]")

OPERATIONS = [
    Operation(
        "transforms.InverseMelScale",
        [
            Case("full rank", {"melspec": positive(2, 4, 5)}, {"n_stft": 9, "n_mels": 4}),
            Case(
                "deficient",
                {"melspec": positive(2, 4, 3)},
                {"n_stft": 5, "n_mels": 4, "f_min": 1500.0, "f_max": 5000.0},
                has_oracle=False,
            ),
        ],
        [
            *BAD_BANKS,
            Refusal({"driver": "qr"}, ValueError, "driver must be one of .*gelsd.*, but got 'qr'"),
            Refusal({"melspec": torch.ones(5, 4)}, ValueError, r"melspec .* \(..., 4, time\) .* but got \[5, 4\]"),
        ],
        at_zero="Zero; bins that would be negative get no gradient",
        streams=True,
    ),
    Operation(
        "transforms.MFCC",
        [
            Case("decibels", WAVEFORM, MEL),
            Case("logarithm", WAVEFORM, MEL | {"log_mels": True, "norm": None}, streams=True),
            Case("per item", {"waveform": noise(2, 24)}, MEL | {"per_item": True}, has_oracle=False),
            Case("padded", {"waveform": noise(2, 24)} | lengths(24, 11), MEL),
            Case(
                "fused, padded",
                {"waveform": noise(2, 24)} | lengths(24, 17),
                MEL | {"melkwargs": {"n_fft": 32, "n_mels": 4}},
            ),
        ],
        [
            PCM,
            *BAD_DCT,
            Refusal({"dct_type": 3}, ValueError, "dct_type must be 2, but got 3"),
            Refusal({"n_mfcc": 5}, ValueError, r"n_mfcc must be at most n_mels \(4\), but got 5"),
        ],
        at_zero="The DCT of the floor; zero gradient",
        kernels=["bands"],
        exports=True,
    ),
    Operation(
        "functional.create_dct",
        [Case(str(norm), {}, {"n_mfcc": 5, "n_mels": 8, "norm": norm}) for norm in ("ortho", None)],
        BAD_DCT,
    ),
    Operation(
        "transforms.SpectralCentroid",
        [Case("padded", WAVEFORM, {"sample_rate": 8000, "n_fft": 8, "pad": 1})],
        [PCM, NO_RATE, *BAD_SIZES],
        at_zero="0 Hz; zero gradient",
        kernels=["bands"],
        streams=True,
    ),
    Operation(
        "functional.spectral_centroid",
        [Case("odd rate", WAVEFORM | WINDOW, SIZES | {"sample_rate": 11025, "pad": 0})],
        [PCM, NO_RATE, *BAD_SIZES, *BAD_WINDOWS],
        at_zero="0 Hz; zero gradient",
    ),
    Operation(
        "transforms.ComputeDeltas",
        [
            Case("replicate", FEATURES),
            Case("reflect", FEATURES, {"win_length": 8, "mode": "reflect"}),
            Case("short", FEATURES, {"win_length": 15, "mode": "circular"}, has_oracle=False, streams=False),
            Case("padded", FEATURES | lengths(6, 3), least_length=0),
        ],
        BAD_DELTAS,
        at_zero="Linear",
        streams=True,
        exports=True,
    ),
    Operation(
        "functional.compute_deltas",
        [Case("constant", FEATURES, {"win_length": 3, "mode": "constant"})],
        BAD_DELTAS,
        at_zero="Linear",
    ),
    Operation(
        "transforms.SlidingWindowCmn",
        [
            Case("mean", BY_FRAME, {"cmn_window": 4, "min_cmn_window": 2}),
            Case("variance", BY_FRAME, {"cmn_window": 5, "center": True, "norm_vars": True}, oracle_has_gradient=False),
            Case("padded", BY_FRAME | lengths(11, 7), {"cmn_window": 3, "min_cmn_window": 6}, least_length=0),
            Case(
                "padded, centred",
                {"specgram": noise(2, 2, 9, 1, time_axis=-2)} | lengths(6, 9),
                {"cmn_window": 4, "center": True, "norm_vars": True},
            ),
        ],
        BAD_WINDOW_SIZES,
        at_zero="Linear; with `norm_vars`, zero with zero gradient",
        streams=True,
    ),
    Operation(
        "functional.sliding_window_cmn",
        [
            Case("long start", BY_FRAME, {"cmn_window": 3, "min_cmn_window": 7}),
            Case("no start", BY_FRAME, {"min_cmn_window": 0, "norm_vars": True}, oracle_has_gradient=False),
        ],
        BAD_WINDOW_SIZES,
        at_zero="Linear; with `norm_vars`, zero with zero gradient",
    ),
    Operation(
        "transforms.TimeStretch",
        [
            Case("slower", BINS, {"n_freq": 3, "fixed_rate": 0.75}),
            Case("faster", BINS, {"n_freq": 3, "hop_length": 1}, {"overriding_rate": 1.25}),
            Case(
                "pairs",
                {"complex_specgrams": noise(2, 3, 6, 2, time_axis=-2)},
                {"n_freq": 3, "fixed_rate": 0.5},
                has_oracle=False,
            ),
        ],
        [
            *BAD_BINS,
            Refusal({"fixed_rate": None}, ValueError, "overriding_rate must be given"),
            Refusal({"fixed_rate": 0}, ValueError, "fixed_rate must be above 0, but got 0"),
            Refusal({"overriding_rate": -1.0}, ValueError, "rate must be above 0, but got -1.0"),
            Refusal({"n_freq": 1}, ValueError, "n_freq must be at least 2, but got 1"),
        ],
        at_zero="Zero; zero gradient",
        inert=("phase_advance",),
        kernels=["phase_vocoder"],
    ),
    Operation(
        "functional.phase_vocoder",
        [Case("faster", BINS | {"phase_advance": Input((3, 1), role="table")}, {"rate": 1.5})],
        [*BAD_BINS, Refusal({"rate": float("inf")}, ValueError, "rate must be finite, but got inf")],
        at_zero="Zero; zero gradient",
        inert=("phase_advance",),
        kernels=["phase_vocoder"],
    ),
    Operation(
        "transforms.LFCC",
        [
            Case("decibels", WAVEFORM, LINEAR),
            Case("logarithm", WAVEFORM, LINEAR | {"log_lf": True, "f_min": 100.0, "f_max": 7000.0}, streams=True),
            Case("per item", {"waveform": noise(2, 24)}, LINEAR | {"per_item": True}, has_oracle=False),
            Case("padded", {"waveform": noise(2, 24)} | lengths(24, 11), LINEAR | {"log_lf": True}, streams=True),
        ],
        [
            PCM,
            Refusal({"dct_type": 3}, ValueError, "dct_type must be 2, but got 3"),
            Refusal({"n_lfcc": 17}, ValueError, r"n_lfcc must be at most n_fft \(16\), but got 17"),
            NO_FILTERS,
        ],
        at_zero="The floor; zero gradient",
        kernels=["bands"],
        exports=True,
    ),
    Operation(
        "functional.linear_fbanks",
        [Case("bank", {}, {"n_freqs": 33, "f_min": 50.0, "f_max": 3900.0, "n_filter": 6, "sample_rate": 8000})],
        [NO_RATE, NO_FILTERS, Refusal({"f_max": 9.0}, ValueError, r"f_min must be below f_max \(9.0\), but got 50.0")],
    ),
    Operation(
        "transforms.SpecAugment",
        [
            Case("mean", FEATURES, MASKS | {"iid_masks": False}, pools_batch=True),
            Case("zero", FEATURES, MASKS | {"zero_masking": True, "p": 0.7}),
            Case("per item", FEATURES, MASKS | {"per_item": True}, has_oracle=False),
            Case("padded", FEATURES | lengths(6, 4), MASKS | {"iid_masks": False}),
        ],
        [
            TOO_FLAT,
            BAD_FRACTION,
            Refusal({"n_time_masks": 1.5}, TypeError, "n_time_masks must be an integer, but got 1.5"),
        ],
        at_zero="Linear",
        keeps_dtype=True,
    ),
    Operation(
        "transforms.FrequencyMasking",
        [
            Case("shared", FEATURES, {"freq_mask_param": 3}),
            Case("independent", FEATURES, {"freq_mask_param": 4, "iid_masks": True}, {"mask_value": -1.0}),
            Case("padded", FEATURES | lengths(6, 4), {"freq_mask_param": 4}, {"mask_value": 2.0}),
        ],
        [
            TOO_FLAT,
            Refusal({"mask_value": torch.tensor([6, 4])}, TypeError, "pass lengths as lengths="),
            Refusal({"freq_mask_param": None}, TypeError, "freq_mask_param must be a real number, but got None"),
        ],
        at_zero="Linear",
        keeps_dtype=True,
    ),
    Operation(
        "transforms.TimeMasking",
        [
            Case("shared", FEATURES, {"time_mask_param": 3}),
            Case("independent", FEATURES, {"time_mask_param": 9, "iid_masks": True, "p": 0.7}),
            Case("padded", FEATURES | lengths(6, 4), {"time_mask_param": 9, "p": 0.6}, {"mask_value": 2.0}),
        ],
        [
            TOO_FLAT,
            BAD_FRACTION,
            Refusal({"specgram": torch.ones(3, 4), "iid_masks": True}, ValueError, r"channel, freq, time\), but got"),
        ],
        at_zero="Linear",
        keeps_dtype=True,
    ),
    Operation(
        "functional.mask_along_axis",
        [Case("time", FEATURES, {"mask_param": 3, "mask_value": 0.5, "axis": 2})],
        [TOO_FLAT, *BAD_MASKS],
        at_zero="Linear",
        keeps_dtype=True,
    ),
    Operation(
        "functional.mask_along_axis_iid",
        [
            Case(
                "learned value",
                {"specgrams": noise(2, 5, 6), "mask_value": noise(1, role="table")},
                {"mask_param": 6, "axis": 2},
            )
        ],
        BAD_MASKS,
        at_zero="Linear",
        keeps_dtype=True,
    ),
]
