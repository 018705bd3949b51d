"""PyTorch's layers and users' own modules stream beside the transforms."""

import pickle

import pytest
import torch
from torch import nn

from sonograd import streaming
from sonograd import transforms as T
from sonograd.streaming import Stream
from sonograd.streaming._pytorch import _ACTIVATIONS
from tests.measures import assert_near
from tests.streaming.setups import Residual, Setup, Smoother, draw_cuts, draw_setup, network, st

hypothesis = pytest.importorskip("hypothesis")


@hypothesis.given(data=st.data())
@hypothesis.settings(max_examples=200)
@pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")
def test_any_layer_and_any_chunks(device, data):
    setup, length = draw_setup(data, network), data.draw(st.integers(16, 50))
    module = setup.module.to(device, torch.float64)
    clip = setup.clip(length, data.draw(st.sampled_from([(), (3,)])), device=device).requires_grad_()
    got, want = setup.run(Stream(module), clip, draw_cuts(data, length)), module(clip)
    torch.testing.assert_close(got, want)
    leaves = [clip, *module.parameters()]
    torch.testing.assert_close(
        *(torch.autograd.grad(y.square().sum(), leaves, materialize_grads=True) for y in (got, want))
    )


@pytest.mark.parametrize("kind", _ACTIVATIONS)
def test_each_activation(kind):
    setup = Setup(kind(0.1, 2.0) if kind is nn.Threshold else kind())
    clip = setup.clip(9)
    torch.testing.assert_close(setup.run(Stream(setup.module), clip, [0, 4]), setup.module(clip))


def _model():
    torch.manual_seed(0)
    front_end = T.MelSpectrogram(n_mels=8, hop_length=160), T.AmplitudeToDB(), nn.BatchNorm1d(8)
    conv = nn.utils.parametrizations.weight_norm(nn.Conv1d(8, 2, 3, padding=1))
    return nn.Sequential(
        *front_end, conv, nn.PReLU(2), Residual(3), Smoother(), nn.ConvTranspose1d(2, 1, 8, 4, 2)
    ).eval()


def test_a_front_end_and_a_network_resume_from_a_snapshot():
    model, clip = _model(), torch.randn(2, 4000)
    first, second = Stream(model), Stream(_model())
    parts = [first.push(clip[:, :1700])]
    second.load_state_dict(first.state_dict())
    assert_near(torch.cat([*parts, second.push(clip[:, 1700:]), second.flush()], -1), model(clip), 1e-5)


def test_a_snapshot_of_another_stride_is_refused():
    stream = Stream(nn.Conv1d(1, 1, 3, 2))
    with pytest.raises(ValueError, match=r"stride=\(2,\) and this one has stride=\(1,\)"):
        Stream(nn.Conv1d(1, 1, 3)).load_state_dict(stream.state_dict())


def test_a_pickled_stream_goes_on():
    stream, chunk = Stream(nn.Sequential(T.Resample(3, 2), T.Deemphasis())), torch.randn(50)
    stream.push(chunk)
    assert torch.equal(pickle.loads(pickle.dumps(stream)).push(chunk), stream.push(chunk))


def test_a_linear_layer_follows_kaldis_frames():
    setup = Setup(nn.Sequential(T.KaldiFbank(), nn.Linear(23, 4), nn.ReLU()), (1,), output_dim=-2)
    clip = setup.clip(2000, dtype=torch.float32)
    assert_near(setup.run(Stream(setup.module), clip, [0, 700]), setup.module(clip), 1e-5)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Conv1d(1, 1, 3, padding=1, padding_mode="circular"), "padding_mode='circular'.*'zeros'"),
        (nn.Dropout(), r"training mode.*eval\(\)"),
        (nn.BatchNorm1d(2), r"training mode.*eval\(\)"),
        (nn.BatchNorm1d(2, track_running_stats=False).eval(), "track_running_stats=True"),
        (nn.ConstantPad1d((1, -1), 0.0), "cuts the clip"),
        (nn.Sequential(T.Spectrogram(), nn.Linear(3, 3)), "looks for time on axis -2"),
        (type("Causal", (nn.Conv1d,), {"_conv_forward": lambda *arguments: None})(1, 1, 3), "another _conv_forward"),
        (nn.GroupNorm(1, 2), r"streaming_rule\(\)"),
        (type("Other", (Residual,), {"forward": lambda self, x: x - x.mean()})(2), "another forward than Residual's"),
    ],
)
def test_what_would_give_other_numbers_is_refused(module, message):
    with pytest.raises(ValueError, match=f"cannot be streamed: .*{message}"):
        Stream(module)


def _with_rule(make_rule):
    return type("Mine", (nn.Conv1d,), {"streaming_rule": lambda self: make_rule()})(1, 1, 5)


def test_a_wrong_rule_is_named():
    with pytest.raises(TypeError, match=r"Mine.streaming_rule\(\) must return a rule .* but got None"):
        Stream(_with_rule(lambda: None))
    with pytest.raises(ValueError, match="hop must be at least 1, but got 0"):
        Stream(_with_rule(lambda: streaming.frames(5, 0)))
    with pytest.raises(ValueError, match=r"time_dim must count from the end.*but got 1"):
        Stream(_with_rule(lambda: streaming.pointwise(1)))
    with pytest.raises(ValueError, match=r"Mine cannot be streamed: by its rule.*gave fewer"):
        Stream(_with_rule(lambda: streaming.frames(3))).push(torch.ones(1, 9))


class _Difference(nn.Module):
    """Its state is a view of the chunk, inside a tuple."""

    def step(self, chunk, state):
        (before,) = state.get("before", (chunk[:1],))
        return chunk.diff(prepend=before), {"before": (chunk[-1:],)}

    def streaming_rule(self):
        return streaming.recurrent(self.step)


def test_a_recurrent_state_outlives_its_chunk_and_is_detached():
    stream, buffer = Stream(_Difference()), torch.tensor([0.0, 1.0])
    stream.push(buffer)
    assert stream.push(buffer.add_(2).requires_grad_()).tolist() == [1, 1]
    stream.detach()
    assert not stream.push(torch.ones(2)).requires_grad
