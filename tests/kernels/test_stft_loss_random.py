"""The fused loss against its reference, on inputs that Hypothesis chooses."""

import pytest
import torch

from sonograd._core.framing import choose_framing, least_length
from sonograd._ops.stft_loss import Pooling
from sonograd._runtime.fft_plan import SIZES
from tests.kernels.moments import assert_matches_reference, exact, fused, resolution

hypothesis = pytest.importorskip("hypothesis")
st = hypothesis.strategies


@st.composite
def _signals(draw, device):
    n_rows, length = draw(st.integers(1, 4)), draw(st.integers(1, 1500))
    generator = torch.Generator().manual_seed(draw(st.integers(0, 2**16)))
    signals = []
    for _ in range(2):
        step = draw(st.integers(1, 3))
        block = torch.randn(n_rows, length * step + 1, generator=generator).to(device)
        if draw(st.booleans()):
            block = block.T.contiguous().T
        signal = block[:, 1::step]
        signal[:, draw(st.slices(length).map(lambda s: slice(s.start, s.stop)))] = 0
        signals.append(signal[:1].expand(n_rows, -1) if draw(st.booleans()) else signal)
    return signals


@st.composite
def _resolutions(draw, device):
    n_fft = draw(st.sampled_from(sorted(size for size in SIZES if 32 <= size <= 512)))
    hop_length, win_length = draw(st.integers(n_fft // 16, 2 * n_fft)), draw(st.integers(1, n_fft))
    return resolution(n_fft, hop_length, win_length, device, squared=draw(st.booleans()))


@hypothesis.given(data=st.data())
def test_any_lengths_strides_and_silences(route, data):
    resolutions = data.draw(st.lists(_resolutions(route), min_size=1, max_size=3))
    assert_matches_reference(*data.draw(_signals(route)), resolutions)


@hypothesis.given(data=st.data())
@hypothesis.settings(max_examples=60)
def test_rows_of_their_own_lengths(route, data):
    resolutions = data.draw(st.lists(_resolutions(route), min_size=1, max_size=2))
    estimate, target = data.draw(_signals(route))
    n_rows, size = estimate.shape
    lengths = torch.tensor(data.draw(st.lists(st.integers(1, size), min_size=n_rows, max_size=n_rows)), device=route)
    is_padding = torch.arange(size, device=route) >= lengths[:, None]
    assert_matches_reference(*(x.masked_fill(is_padding, torch.nan) for x in (estimate, target)), resolutions, lengths)


@hypothesis.given(data=st.data())
@hypothesis.settings(max_examples=40)
def test_a_nan_reaches_the_same_moments(route, data):
    settings = data.draw(_resolutions(route))
    # The reference also spreads a NaN that only the zeros around a window meet, so every sample must be under one.
    resolutions = [settings._replace(window=torch.ones(settings.framing.size, device=route))]
    signals = [signal.clone() for signal in data.draw(_signals(route))]
    spoilt = signals[data.draw(st.integers(0, 1))]
    spoilt[tuple(data.draw(st.integers(0, size - 1)) for size in spoilt.shape)] = torch.nan
    assert torch.equal(fused(*signals, resolutions)[0].isnan(), exact(*signals, resolutions)[0].isnan())


@hypothesis.given(data=st.data())
@hypothesis.settings(max_examples=80)
def test_any_bands_edges_and_pooling(route, data):
    resolutions = []
    for n_fft in data.draw(st.lists(st.sampled_from([8, 50]), min_size=1, max_size=2)):
        hop, padding = (
            data.draw(st.integers(1, n_fft)),
            data.draw(st.sampled_from([None, "same", "same_ceil", "same_reflect"])),
        )
        plain = resolution(n_fft, hop, data.draw(st.integers(4, n_fft)), route, data.draw(st.booleans()))
        bank = torch.rand(n_fft // 2 + 1, data.draw(st.integers(1, n_fft))).sub(0.5).relu().to(route)
        level = plain.level._replace(power=data.draw(st.sampled_from([1.0, 2.0])))
        framing = choose_framing(n_fft, hop, True, "reflect", padding)
        resolutions.append(plain._replace(bank=data.draw(st.sampled_from([bank, None])), framing=framing, level=level))
    group, least = data.draw(st.integers(1, 3)), max(1, *(least_length(each.framing) for each in resolutions))
    lengths = torch.tensor(data.draw(st.lists(st.integers(least, 300), min_size=1, max_size=3))).repeat_interleave(
        group
    )
    pooling = Pooling(
        data.draw(st.sampled_from([0.0, 2.0])), data.draw(st.sampled_from([0.0, 9.0])), group, data.draw(st.booleans())
    )
    assert_matches_reference(*torch.randn(2, len(lengths), 300).to(route), resolutions, lengths.to(route), pooling)
