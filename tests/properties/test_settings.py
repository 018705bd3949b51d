"""A count may be any whole number, and an extreme setting gives a finite result or is refused by name."""

import inspect
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from sonograd import functional as F
from sonograd import losses
from sonograd import transforms as T
from sonograd._core.limits import limits
from tests.catalog import each_operation, for_cases
from tests.measures import Recorder, assert_near

#: Settings that the message calls by the name that they are passed on under.
PASSED_ON_AS = {"n_chroma": "n_bins", "ref_channel": "reference_channel", "mel_fmin": "f_min", "mel_fmax": "f_max"}


def _numbers(case, *kinds):
    defaults = {name: each.default for name, each in inspect.signature(case.operation.find()).parameters.items()}
    settings = (defaults | case.options).items()
    return {name: value for name, value in settings if type(value) in kinds and name not in case.inputs}


def _run_with(case, **changes):
    np.random.seed(0)
    case = replace(case, options=case.options | changes)
    return case.run(case.build(), case.draw())


@for_cases(lambda case: not case.is_python, quick=each_operation)
@pytest.mark.parametrize("wrap", [float, np.array, np.float32], ids=["float", "array", "float32"])
def test_a_count_may_be_any_whole_number(case, wrap):
    counts = {name: wrap(value) for name, value in _numbers(case, int).items() if name != "axis"}
    assert_near(_run_with(case, **counts), _run_with(case), case.tolerance)


@for_cases(lambda case: not case.is_python, quick=each_operation)
@pytest.mark.filterwarnings("ignore")
def test_an_extreme_setting_gives_a_finite_result_or_is_named(case):
    for name in _numbers(case, int, float).keys() - {"mask_value"}:
        for value in (10**12, 1e300, float("inf"), -1e300, float("nan")):
            if name == "coeff" and value == 10**12:  # a filter may be unstable
                continue
            try:
                outcome = _run_with(case, **{name: value})
            except (ValueError, TypeError) as error:
                outcome = str(error)
            if isinstance(outcome, str):
                names = (
                    name,
                    PASSED_ON_AS.get(name, name),
                    {"n_mels": "n_bins"}.get(name, "VTLN" if "vtln" in name else name),
                )
                assert any(each in outcome for each in names) or "too short" in outcome, (name, value)
            else:
                assert outcome.isfinite().all(), (name, value)


CLIP = torch.zeros(1, 1000)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("n_fft", lambda: T.Spectrogram(10**9)),
        ("n_fft", lambda: T.MelSpectrogram(n_fft=2**24, window_fn=lambda n: torch.ones(1).expand(n), win_length=8)),
        ("fft_size", lambda: losses.STFTLoss(10**9)),
        ("pad", lambda: T.Spectrogram(pad=10**9)),
        ("n_mfcc", lambda: F.create_dct(60000, 60000, None)),
        ("orig_freq", lambda: F.resample(CLIP, 10**7 + 1, 16000)),
        ("new_freq", lambda: T.Resample(16000, 10**7 + 1)),
        ("new_freq", lambda: F.resample(CLIP, 1, 10**6)),
        ("lowpass_filter_width", lambda: F.resample(CLIP, 44100, 16001, 5000)),
        ("rolloff", lambda: F.resample(CLIP, 3, 2, rolloff=1e-8)),
        ("beta", lambda: F.resample(CLIP, 3, 2, resampling_method="sinc_interp_kaiser", beta=1000.0)),
        ("factor", lambda: F.speed(CLIP, 10**6, 2e-6)),
        ("n_steps", lambda: F.pitch_shift(CLIP, 44100, 121)),
        ("rate", lambda: F.phase_vocoder(CLIP * 1j, 1e-7, CLIP[:, :1])),
        ("delay", lambda: F.flanger(CLIP, 48000, delay=1e8)),
        ("taps", lambda: T.PQMF(4, 10**8)),
        ("subbands", lambda: T.PQMF(60000)),
        ("n_iter", lambda: T.GriffinLim(n_iter=10**9)),
    ],
)
def test_a_size_past_its_limit_is_refused_before_anything_is_allocated(name, call):
    with Recorder() as recorder, pytest.raises(ValueError, match=f"{name}.* limit"):
        call()
    assert recorder.largest < 1e5


@pytest.mark.parametrize("rates", [(2822400, 44100), (768000, 44101), (1, 48000)])
def test_unusual_rates_are_within_the_limits(rates):
    assert F.resample(torch.zeros(10), *rates).shape == (-(-10 * rates[1] // rates[0]),)


def test_the_manual_states_every_limit():
    page = (Path(__file__).parents[2] / "docs" / "contract.md").read_text(encoding="utf-8").partition("## Limits")[2]
    stated = re.findall(r"^\|[^|]+\| (\d[\d,e]*)", page.partition("\n## ")[0], re.MULTILINE)
    assert [float(each.replace(",", "")) for each in stated] == list(limits().values())
