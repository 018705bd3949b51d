"""``latency`` is the worst delay that can be observed."""

import math

import pytest
from torch import nn

from sonograd import presets
from sonograd import transforms as T
from sonograd.streaming import Stream
from tests.streaming.setups import draw_setup, for_families, st

hypothesis = pytest.importorskip("hypothesis")


@for_families
@hypothesis.given(data=st.data())
@hypothesis.settings(max_examples=8)
def test_latency_is_the_worst_delay_of_single_steps(family, data):
    setup = draw_setup(data, family)
    stream, (n_in, n_out), delays = Stream(setup.module), setup.rate, []
    length = stream.latency + n_in // math.gcd(n_in, n_out) + 40  # which covers a whole period
    hypothesis.assume(length < 300)
    for step, chunk in enumerate(setup.clip(length).split(1, setup.input_dim)):
        count = stream.push(chunk).shape[setup.output_dim]
        delays += [step - output * n_in // n_out for output in range(len(delays), len(delays) + count)]
    assert max(delays) == stream.latency
    assert len(delays) * n_in // n_out + stream.latency >= length  # the next output is not overdue


@pytest.mark.parametrize(
    ("build", "latency"),
    [
        (lambda: T.Spectrogram(400), 200),
        (lambda: T.Spectrogram(400, pad_mode="constant"), 200),
        (lambda: T.Spectrogram(400, center=False), 399),
        (lambda: T.InverseSpectrogram(400, hop_length=100), 2),
        (lambda: nn.Sequential(T.Spectrogram(400, power=None), T.InverseSpectrogram(400)), 399),
        (presets.hifigan_mel, 639),
        (T.KaldiFbank, 399),
        (lambda: T.KaldiFbank(snip_edges=False), 279),
        (lambda: T.Resample(48000, 16000), 19),
        (T.ComputeDeltas, 2),
        (T.Preemphasis, 0),
        (T.Deemphasis, 0),
    ],
)
def test_latency_of_usual_settings(build, latency):
    assert Stream(build()).latency == latency
