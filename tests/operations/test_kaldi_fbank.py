"""``KaldiFbank`` is Kaldi's ``fbank``, option by option."""

from inspect import signature

import pytest
import torch

from sonograd.compliance.kaldi import fbank
from sonograd.transforms import KaldiFbank

DEFAULTS = {name: each.default for name, each in signature(KaldiFbank).parameters.items()}
#: Settings under which every option has an effect.
BASE = {"use_energy": True, "vtln_warp": 1.1, "window_type": "blackman"}
OTHERS = {"channel": 1, "num_mel_bins": 30, "window_type": "hamming", "min_duration": 1.0, "energy_floor": 1e4}
OTHERS |= {"high_freq": 7800.0, "vtln_high": -2000.0, "dither": 0.1, "sample_frequency": 8000.0}


def test_the_options_and_defaults_are_the_functions():
    theirs = {name: each.default for name, each in signature(fbank).parameters.items()}
    assert theirs.keys() - DEFAULTS.keys() == {"waveform", "lengths"}
    assert DEFAULTS.items() <= theirs.items()


@pytest.mark.parametrize("name", DEFAULTS)
def test_each_option_reaches_the_function(name):
    value, waveform = (DEFAULTS | BASE)[name], torch.randn(2, 1000)
    options = BASE | {name: OTHERS[name] if name in OTHERS else not value if isinstance(value, bool) else 0.9 * value}
    module = KaldiFbank(**options)
    torch.manual_seed(1)
    got = module(waveform)
    torch.manual_seed(1)
    assert torch.equal(got, fbank(waveform, **options))
    assert not torch.equal(got, fbank(waveform, **BASE))
    assert module.output_lengths(1000) == len(got)


def test_a_bad_option_is_refused_at_construction():
    with pytest.raises(ValueError, match="window_type must be one of"):
        KaldiFbank(window_type="hann")
