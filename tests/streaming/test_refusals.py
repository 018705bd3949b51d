"""What cannot be streamed is refused with the reason and the cure, and never gives other numbers than offline."""

import pytest
import torch
from torch import nn

from sonograd import presets
from sonograd import transforms as T
from sonograd.streaming import Stream
from tests.measures import assert_near

FEW = {"n_mels": 40}


def test_real_pairs_whose_last_axis_is_not_time():
    with pytest.raises(ValueError, match=r"must be complex.*view_as_complex"):
        Stream(T.InverseSpectrogram()).push(torch.randn(1, 201, 5, 2))


@pytest.mark.parametrize(
    ("build", "options", "cure", "message"),
    [
        (T.AmplitudeToDB, {"top_db": 80}, {"top_db": None}, "peak of the whole clip"),
        (T.MFCC, {"melkwargs": FEW}, {"log_mels": True}, "top_db=80.0 .* whole clip.*amplitude_to_DB.top_db = None"),
        (T.LFCC, {}, {"log_lf": True}, "top_db=80.0"),
        (presets.whisper_mel, {}, {"top_db": None}, "peak of the whole clip"),
        (presets.nemo_mel, {"dither": 0.0}, {"normalize": None}, "normalize='per_feature' .* whole clip"),
        (presets.nemo_mel, {"normalize": None}, {"dither": 0.0}, r"other noise.*eval\(\)"),
        (T.KaldiFbank, {"subtract_mean": True}, {"subtract_mean": False}, "mean of the whole clip"),
        (T.KaldiFbank, {"min_duration": 1.0}, {"min_duration": 0.0}, "length of the whole clip"),
        (T.KaldiFbank, {"dither": 1.0}, {"dither": 0.0}, "other noise"),
        (T.MelSpectrogram, FEW | {"pad_mode": "circular"}, {"pad_mode": "reflect"}, "end of the whole clip"),
        (T.ComputeDeltas, {"mode": "circular"}, {"mode": "reflect"}, "mode='circular'"),
    ],
)
def test_a_setting_that_needs_the_whole_clip_names_its_cure(build, options, cure, message):
    with pytest.raises(ValueError, match=f"cannot be streamed: .*{message}") as refusal:
        Stream(nn.Sequential(T.Preemphasis(), nn.Sequential(build(**options))))
    assert all(f"{name}={value!r}" in str(refusal.value) for name, value in cure.items())
    assert Stream(build(**options | cure)).latency >= 0


def test_circular_padding_that_pads_nothing_is_served():
    assert Stream(T.Spectrogram(8, center=False, pad_mode="circular")).latency == 7


def test_whisper_without_its_floor_differs_only_below_the_floor():
    waveform = torch.cat([torch.randn(3200), torch.zeros(3200)])
    floored, free = presets.whisper_mel()(waveform), presets.whisper_mel(top_db=None)(waveform)
    assert free.min() == -1.5
    assert_near(free.clamp_min(free.max() - 2), floored, 1e-6)


@pytest.mark.parametrize("module", [T.GriffinLim(), T.Fade(), T.Speed(8, 2), nn.Softmax(-1)], ids=type)
def test_an_unknown_module(module):
    with pytest.raises(ValueError, match=f"{type(module).__name__} cannot be streamed: it is not one of"):
        Stream(module)


def test_what_is_no_module():
    with pytest.raises(TypeError, match=r"module must be a torch\.nn\.Module, but got function"):
        Stream(lambda x: x)


def test_modules_that_disagree_about_the_time_axis():
    with pytest.raises(ValueError, match=r"ComputeDeltas .* on axis -1, but KaldiFbank puts it on axis -2"):
        Stream(nn.Sequential(T.KaldiFbank(), T.AmplitudeToDB(), T.ComputeDeltas()))


def _centred(x):
    return x - x.mean()


def _subclassed(method):
    def change(module):
        base = type(module)
        module.__class__ = type("Other", (base,), {method: lambda *args: _centred(getattr(base, method)(*args))})

    return change


CHANGES = {
    "forward": _subclassed("forward"),
    "__call__": _subclassed("__call__"),
    "patched": lambda module: setattr(module, "forward", _centred),
    "hook": lambda module: module.register_forward_hook(lambda _, inputs, output: _centred(output)),
    "pre-hook": lambda module: module.register_forward_pre_hook(lambda _, inputs: _centred(inputs[0])),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_any_part_that_does_more_than_its_class_is_refused_even_later(change):
    def build():
        mfcc = T.MFCC(melkwargs=FEW)
        mfcc.amplitude_to_DB.top_db = None
        return nn.Sequential(T.LFCC(log_lf=True), presets.vocos_mel(), nn.Sequential(mfcc))

    for path in dict(build().named_modules()).keys() - {"0.amplitude_to_DB"}:  # which is never called
        module = build()
        stream = Stream(module)
        change(module.get_submodule(path))
        with pytest.raises(ValueError, match="it has hooks, or another forward"):
            Stream(module)
        with pytest.raises(ValueError, match="it has hooks, or another forward"):
            stream.push(torch.ones(9))


def test_a_subclass_that_keeps_forward_is_served():
    module, clip = T.Spectrogram(8), torch.randn(30)
    nn.utils.parametrize.register_parametrization(module, "window", nn.Softplus())
    stream = Stream(module)
    assert_near(torch.cat([*map(stream.push, clip.split(7)), stream.flush()], -1), module(clip), 1e-6)


def test_sizes_may_change_between_clips_only():
    module = T.Spectrogram(8)
    stream = Stream(module)
    module.hop_length = 1
    assert stream.push(torch.ones(9)).shape == (5, 6)
    module.hop_length = 2
    with pytest.raises(RuntimeError, match="changed in the middle of a clip"):
        stream.push(torch.ones(9))


@pytest.mark.parametrize(
    ("chunk", "error", "message"),
    [
        ([0.0], TypeError, "chunk must be a torch.Tensor, but got list"),
        (torch.ones(()), ValueError, r"chunk must have the shape \(..., time\), but got \[\]"),
        (torch.ones(1, 9), ValueError, r"the shape \[2, time\] of the clip so far, but got \[1, 9\]; call reset"),
        (torch.ones(2, 9).double(), TypeError, "dtype torch.float32 of the clip so far, but got torch.float64"),
        (torch.ones(2, 9, device="meta"), RuntimeError, r"is on cpu, but chunk is on meta; .*chunk.to\('cpu'\)"),
    ],
)
def test_a_chunk_that_does_not_continue_the_clip_changes_nothing(chunk, error, message):
    stream = Stream(T.Deemphasis(1.0, clamp=False))
    stream.push(torch.ones(2, 3))
    with pytest.raises(error, match=message):
        stream.push(chunk)
    assert stream.push(torch.ones(2, 1)).tolist() == [[4], [4]]


@pytest.mark.parametrize("module", [T.Spectrogram(), T.Resample(3, 2), T.IIRFilter([1], [1])], ids=type)
def test_the_module_checks_even_a_chunk_that_gives_no_output(module):
    stream = Stream(module)
    with pytest.raises(TypeError, match="scale such PCM"):
        stream.push(torch.ones(1, dtype=torch.int16))
    with pytest.raises(RuntimeError, match=r"move it with module.to\('meta'\)"):
        stream.push(torch.ones(1, device="meta"))


def test_a_clip_that_is_too_short_stays_open():
    module, clip = nn.Sequential(T.Resample(2, 1), T.Spectrogram(20, center=False)), torch.randn(80)
    stream = Stream(module)
    outputs = [stream.push(clip[:30])]
    with pytest.raises(ValueError, match="minimum length in samples is 20, but got 15"):
        stream.flush()
    assert_near(torch.cat([*outputs, stream.push(clip[30:]), stream.flush()], -1), module(clip), 1e-6)


def test_flush_ends_the_clip_until_reset():
    stream = Stream(T.Spectrogram(8))
    assert stream.flush().shape == (0,)
    for clip in (torch.randn(2, 20), torch.randn(30).double()):
        for call in (stream.flush, lambda clip=clip: stream.push(clip)):
            with pytest.raises(RuntimeError, match=r"has ended the clip; call reset\(\)"):
                call()
        stream.reset()
        assert_near(torch.cat([stream.push(clip), stream.flush()], -1), T.Spectrogram(8)(clip), 1e-6)
