"""The state is small and the stream's own, and can be detached, saved and restored."""

import copy
import io
import pickle

import numpy as np
import pytest
import torch
from torch import nn, tensor

from sonograd import presets
from sonograd import transforms as T
from sonograd.streaming import Stream
from tests.measures import Recorder, assert_near
from tests.streaming.setups import draw_setup, for_families, st

hypothesis = pytest.importorskip("hypothesis")


def _chain():
    return nn.Sequential(T.Deemphasis(0.5), T.Resample(441, 160), T.MelSpectrogram(n_mels=20), T.ComputeDeltas())


def _stored(state):
    file = io.BytesIO()
    torch.save(state, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def _held_bytes(stream):
    values = [stream._progress.layout, *(value for state in stream._progress.states for value in state.values())]
    return sum(value.untyped_storage().nbytes() for value in values if torch.is_tensor(value))


@for_families
@hypothesis.given(data=st.data())
@hypothesis.settings(max_examples=5)
def test_a_snapshot_goes_on_in_another_stream(family, data):
    setup = draw_setup(data, family)
    first, rest = setup.clip(900, (2,)).tensor_split([data.draw(st.integers(0, 900))], setup.input_dim)
    stream, other = Stream(setup.module), Stream(copy.deepcopy(setup.module))
    stream.push(first)
    snapshot, want = stream.state_dict(), setup.run(stream, rest, [5])
    for saved in (snapshot, snapshot, _stored(snapshot)):
        other.load_state_dict(saved)
        assert torch.equal(setup.run(other, rest, [5]), want)


def test_a_snapshot_shares_nothing_with_a_stream():
    stream, other = Stream(T.Preemphasis(1.0)), Stream(T.Preemphasis(1.0))
    stream.push(torch.ones(3, requires_grad=True))
    snapshot = stream.state_dict()
    other.load_state_dict(snapshot)
    assert not snapshot["stages"][0]["state"]["history"].zero_().requires_grad
    assert stream.push(torch.ones(1)) == other.push(torch.ones(1)) == 0


def test_a_new_and_an_ended_stream_are_saved_too():
    stream = Stream(T.Spectrogram(np.int64(8), normalized=True))
    new = _stored(stream.state_dict())
    stream.push(torch.ones(2, 9)), stream.flush()
    ended = _stored(stream.state_dict())
    stream.load_state_dict(new)
    assert stream.push(torch.ones(5)).shape == (5, 1)
    stream.load_state_dict(ended)
    with pytest.raises(RuntimeError, match="has ended the clip"):
        stream.push(torch.ones(2, 9))


def test_a_state_of_version_1_opens():
    """Never change this state. It is what version 1 saved after the first 10 samples."""
    saved = {
        "version": 1,
        "layout": torch.empty(0),
        "ended": False,
        "stages": [
            {
                "kind": "IIRFilter",
                "settings": {"a_coeffs.shape": [2], "b_coeffs.shape": [2]},
                "state": {"remainder": tensor([12.00292968750], dtype=torch.float64)},
            },
            {"kind": "Vol", "settings": {"gain": 0.5, "gain_type": "amplitude", "clamp": False}, "state": {}},
            {
                "kind": "Spectrogram",
                "settings": {
                    "n_fft": 4,
                    "win_length": 4,
                    "hop_length": 2,
                    "padding": None,
                    "pad": 0,
                    "power": 2.0,
                    "normalized": False,
                    "center": True,
                    "pad_mode": "reflect",
                    "onesided": True,
                    "window.shape": [4],
                },
                "state": {
                    "history": tensor([4.52343750000, 5.51171875000, 6.50585937500, 7.50292968750]),
                    "received": 10,
                    "returned": 5,
                },
            },
        ],
    }
    filters = T.IIRFilter([2.0, -1.0], [1.0, 1.0]), T.Vol(0.5, clamp=False)
    module, clip = nn.Sequential(*filters, T.Spectrogram(4, hop_length=2)), torch.arange(16.0)
    stream = Stream(module)
    stream.load_state_dict(saved)
    assert_near(torch.cat([stream.push(clip[10:]), stream.flush()], -1), module(clip)[:, 5:], 1e-6)


def test_a_state_opens_after_a_module_has_gained_an_option_and_a_table():
    old, new, clip = T.MelSpectrogram(n_mels=9), T.MelSpectrogram(n_mels=9), torch.randn(2, 2000)
    new.spectrogram.detrend = False
    new.register_buffer("weights", torch.ones(9))
    stream, resumed = Stream(old), Stream(new)
    stream.push(clip[:, :900])
    resumed.load_state_dict(_stored(stream.state_dict()))
    assert torch.equal(resumed.push(clip[:, 900:]), stream.push(clip[:, 900:]))


def test_the_presets_keep_the_kinds_that_version_1_saved():
    """Their classes are private, but to rename one would turn its saved states away."""
    modules = presets.hifigan_mel(), presets.whisper_mel(top_db=None), presets.nemo_mel(normalize=None).eval()
    assert [Stream(each).state_dict()["stages"][0]["kind"] for each in modules] == ["LogMel", "WhisperMel", "NeMoMel"]


@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        (T.Spectrogram(8), T.Spectrogram(10), "its Spectrogram had n_fft=10 and this one has n_fft=8"),
        (T.MelSpectrogram(n_mels=9), T.MelSpectrogram(n_mels=9, center=False), "had spectrogram.center=False"),
        (T.Resample(3, 2), T.Resample(3, 2, rolloff=0.9), "had rolloff=0.9"),
        (T.IIRFilter([1], [1]), T.IIRFilter([1, 0], [1, 1]), r"had a_coeffs.shape=\[2\]"),
        (T.Preemphasis(), T.Deemphasis(), r"a stream of \['Preemphasis'\], but got one of \['Deemphasis'\]"),
    ],
)
def test_a_state_of_other_settings_is_refused(ours, theirs, message):
    with pytest.raises(ValueError, match=message):
        Stream(ours).load_state_dict(Stream(theirs).state_dict())


def test_what_is_no_state_is_refused():
    stream = Stream(T.Spectrogram())
    with pytest.raises(ValueError, match="must have the version 1, but got 2; upgrade"):
        stream.load_state_dict({"version": 2})
    with pytest.raises(ValueError, match=r"must come from Stream.state_dict\(\), but got the keys \['window'\]"):
        stream.load_state_dict(T.Spectrogram().state_dict())
    with pytest.raises(TypeError, match="state_dict must be a dictionary, but got str"):
        stream.load_state_dict("state.pt")


def test_a_stream_is_copied_and_pickled():
    stream, chunk = Stream(_chain()), torch.randn(2000)
    stream.push(chunk)
    copies, want = (copy.deepcopy(stream), pickle.loads(pickle.dumps(stream))), stream.push(chunk)
    assert all(torch.equal(each.push(chunk), want) for each in copies)


def test_detach_cuts_the_graph_and_keeps_the_values():
    linked, cut = Stream(_chain()), Stream(_chain())
    first, second = (torch.randn(3000, requires_grad=True) for _ in range(2))
    linked.push(first), cut.push(first), cut.detach()
    want, got = linked.push(second), cut.push(second)
    assert torch.equal(got, want)
    assert torch.autograd.grad(want.sum(), first)[0].any()
    assert torch.autograd.grad(got.sum(), first, allow_unused=True)[0] is None


def test_training_goes_chunk_by_chunk():
    coeff = nn.Parameter(tensor(0.0))
    stream = Stream(nn.Sequential(T.Deemphasis(coeff, clamp=False), T.Spectrogram(16, power=1.0)))
    teacher = Stream(nn.Sequential(T.Deemphasis(0.5, clamp=False), T.Spectrogram(16, power=1.0)))
    optimizer = torch.optim.SGD([coeff], 1e-3)
    for chunk in torch.randn(1000).split([1, 7, 32] * 25):  # the first outputs are empty
        optimizer.zero_grad()
        (stream.push(chunk) - teacher.push(chunk)).square().sum().backward()
        optimizer.step(), stream.detach()
    assert coeff.item() == pytest.approx(0.5, abs=0.01)


def test_a_clip_begun_in_inference_mode_goes_on_with_gradients():
    stream, chunk = Stream(_chain()), torch.randn(3000, requires_grad=True)
    with torch.inference_mode():
        stream.push(torch.randn(3000))
    assert torch.autograd.grad(stream.push(chunk).sum(), chunk)[0].any()


@for_families
@hypothesis.given(data=st.data())
@hypothesis.settings(max_examples=3)
def test_the_caller_may_overwrite_chunks_and_outputs(family, data):
    setup = draw_setup(data, family)
    clip, stream, outputs = setup.clip(900), Stream(setup.module), []
    buffer = setup.clip(300)
    with torch.no_grad():
        for chunk in clip.split(300, setup.input_dim):
            output = stream.push(buffer.copy_(chunk))
            buffer.fill_(torch.nan)
            outputs.append(output.clone())
            output.fill_(torch.nan)
    torch.testing.assert_close(torch.cat([*outputs, stream.flush()], setup.output_dim), setup.module(clip))


def test_neither_state_nor_work_grows():
    stream, sizes = Stream(_chain()), []
    for _ in range(4):
        stream.push(torch.randn(441 * 1000))  # ten seconds, of which no view may stay
        with Recorder() as recorder:
            stream.push(torch.randn(441 * 5))
        sizes.append((_held_bytes(stream), recorder.bytes))
    assert len(set(sizes)) == 1
    assert sizes[0][0] < 8000


def test_a_short_chunk_does_not_cost_a_whole_period_of_the_resampler():
    module = T.Resample(44100, 16001)
    stream = Stream(module)
    stream.push(torch.randn(20000))
    with Recorder() as recorder:
        stream.push(torch.randn(441))
    assert recorder.bytes < module.kernel.nbytes / 2


def _state(saved, index):
    return saved["stages"][index]["state"]


def _changed(name, change):
    return lambda saved: _state(saved, 2).update({name: change(_state(saved, 2)[name])})


#: What shows even in a snapshot of the first release, which has no outline.
IMPOSSIBLE = {
    "no history": lambda saved: _state(saved, 2).pop("history"),
    "no count": lambda saved: _state(saved, 1).pop("returned"),
    "empty state": lambda saved: _state(saved, 2).clear(),
    "no state": lambda saved: saved["stages"][2].pop("state"),
    "no kind": lambda saved: saved["stages"][0].pop("kind"),
    "no stages": lambda saved: saved.update(stages=None),
    "no layout": lambda saved: saved.update(layout=None),
    "samples in the layout": lambda saved: saved.update(layout=torch.ones(2, 5)),
    "a word for ended": lambda saved: saved.update(ended="no"),
    "negative count": _changed("received", lambda n: -n),
    "float count": _changed("received", float),
    "a frame ahead": _changed("returned", lambda n: n + 1),
    "a sample short": _changed("history", lambda x: x[..., 1:]),
    "a hop short": _changed("history", lambda x: x[..., 200:]),
    "a list": _changed("history", torch.Tensor.tolist),
}
ALTERED = {
    "rounded": _changed("history", torch.Tensor.half),
    "an item short": _changed("history", lambda x: x[:1]),
    "a filter at rest": lambda saved: _state(saved, 0).clear(),
    "ended": lambda saved: saved.update(ended=True),
    "a hop later": lambda saved: _state(saved, 2).update(
        received=_state(saved, 2)["received"] + 200, returned=_state(saved, 2)["returned"] + 1
    ),
}


@pytest.mark.parametrize("damage", IMPOSSIBLE | ALTERED)
def test_a_damaged_snapshot_is_refused_and_changes_nothing(damage):
    stream, twin, chunk = Stream(_chain()), Stream(_chain()), torch.randn(2, 5000)
    stream.push(chunk), twin.push(chunk)
    saved = stream.state_dict()
    (IMPOSSIBLE | ALTERED)[damage](saved)
    without_outline = {name: value for name, value in saved.items() if name != "outline"}
    for each in [saved, without_outline] if damage in IMPOSSIBLE else [saved]:
        with pytest.raises(ValueError, match="state_dict is damaged"):
            stream.load_state_dict(each)
    assert torch.equal(stream.push(chunk), twin.push(chunk))


def test_a_snapshot_under_pqmfs_former_cutoff_opens():
    old, stream, clip = Stream(T.PQMF(2, cutoff_ratio=0.142)), Stream(T.PQMF(2)), torch.randn(1, 400)
    n_returned = old.push(clip[:, :200]).shape[-1]
    with pytest.raises(ValueError, match="cutoff_ratio"):
        stream.load_state_dict(old.state_dict())
    stream.load_state_dict({name: value for name, value in old.state_dict().items() if name != "outline"})
    assert_near(torch.cat([stream.push(clip[:, 200:]), stream.flush()], -1), T.PQMF(2)(clip)[:, n_returned:], 1e-6)


@pytest.mark.parametrize("change", [torch.Tensor.half, lambda x: x[:1]])
def test_the_first_history_must_match_the_layout_even_without_an_outline(change):
    stream = Stream(T.SlidingWindowCmn(10**12, 5))
    stream.push(torch.randn(2, 9, 3))
    saved = {name: value for name, value in stream.state_dict().items() if name != "outline"}
    assert saved["stages"][0]["settings"]["cmn_window"] == 10**12
    stream.load_state_dict(saved)
    _state(saved, 0)["history"] = change(_state(saved, 0)["history"])
    with pytest.raises(ValueError, match="state_dict is damaged"):
        stream.load_state_dict(saved)
