"""Loaders and wrappers that go round a module's hooks: Hugging Face's from_pretrained, and FSDP's casts."""

import copy
import pickle

import pytest
import torch
import torchaudio
import transformers

from sonograd import losses
from sonograd import transforms as T
from tests.catalog import each_operation, for_cases, has_tables
from tests.measures import assert_near

with_tables = for_cases(has_tables, quick=each_operation)

HIGHPASS = [1.0, -1.99260, 0.99263], [0.99631, -1.99262, 0.99631]  # 40 Hz at 48 kHz


class Config(transformers.PretrainedConfig):
    model_type = "with_a_part"


class Model(transformers.PreTrainedModel):
    config_class = Config

    def __init__(self, config, build):
        super().__init__(config)
        self.layer, self.part = torch.nn.Linear(1, 1), build()
        self.post_init()


@pytest.fixture
def restore(tmp_path):
    """What ``build`` makes inside a model, restored from the checkpoint of one that held ``saved``."""

    def run(saved, build, **options):
        Model(Config(), lambda: saved).save_pretrained(tmp_path)
        return Model.from_pretrained(tmp_path, build, **options).part

    torch.use_deterministic_algorithms(True)  # which fills unwritten memory with NaN
    yield run
    torch.use_deterministic_algorithms(False)


def _assert_same_buffers(module, other):
    assert dict(module.named_buffers()).keys() == dict(other.named_buffers()).keys()
    for a, b in zip(module.buffers(), other.buffers(), strict=True):
        assert a.dtype == b.dtype
        assert torch.equal(a, b)


def _cast_data(module, dtype):
    for buffer in module.buffers():
        buffer.data = buffer.to(dtype)
    return module


@with_tables
@pytest.mark.parametrize("has_keys", [True, False])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_from_pretrained_gives_exact_tables(case, restore, has_keys, dtype):
    saved = case.build() if has_keys else torch.nn.Identity()
    module = restore(saved, case.construct, dtype=dtype)
    _assert_same_buffers(module, case.build(dtype=dtype))


@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    "build",
    [
        lambda library: library.MelSpectrogram(n_mels=40),
        lambda library: library.Resample(44100, 16000),
        lambda library: library.Resample(1, 2),
        lambda library: library.Speed(16000, 1.1),
    ],
    ids=["mel", "down", "up", "speed"],
)
def test_from_pretrained_takes_torchaudios_checkpoint(restore, build, stored):
    module = restore(build(torchaudio.transforms).to(stored), lambda: build(T))
    _assert_same_buffers(module.double(), build(T).double())


def test_from_pretrained_keeps_a_changed_table(restore):
    mel, resample = T.MelSpectrogram(n_mels=40), torchaudio.transforms.Resample(3, 2)
    mel.mel_scale.fb.mul_(1.5)
    resample.kernel.add_(0.1)
    _assert_same_buffers(restore(mel, lambda: T.MelSpectrogram(n_mels=40)), mel)
    x = torch.randn(300)
    assert_near(restore(resample, lambda: T.Resample(3, 2))(x), resample(x), 1e-6)


def test_from_pretrained_still_notices_another_size(restore):
    with pytest.raises(RuntimeError, match="mismatch"):
        restore(T.Resample(5, 2), lambda: T.Resample(3, 2))
    module = restore(T.Resample(5, 2), lambda: T.Resample(3, 2), ignore_mismatched_sizes=True)
    _assert_same_buffers(module, T.Resample(3, 2))


def _edited():
    loss = losses.STFTLoss()
    loss.window.sqrt_()
    return loss


def _with_window(device):
    loss = losses.STFTLoss()
    loss.window = torch.hamming_window(1024, device=device)
    return loss


@pytest.mark.parametrize(
    "build",
    [lambda: losses.STFTLoss(device="cpu"), lambda: _with_window("cpu"), lambda: losses.Balancer({"mel": 1.0})],
    ids=["moved", "assigned", "state"],
)
def test_from_pretrained_keeps_what_the_constructor_made(restore, build):
    _assert_same_buffers(restore(torch.nn.Identity(), build), build())


@pytest.mark.parametrize(
    "build",
    [
        lambda: _with_window(None),
        lambda: _with_window(None).float(),
        _edited,
        lambda: T.IIRFilter(*map(torch.tensor, HIGHPASS)),
    ],
    ids=["window", "cast", "edited", "filter"],
)
def test_from_pretrained_refuses_a_table_that_nobody_has(restore, build):
    with pytest.raises(RuntimeError, match="device='cpu'"):
        restore(torch.nn.Identity(), build)


def test_a_table_that_is_assigned_on_meta_is_used():
    with torch.device("meta"):
        module = T.Spectrogram(16)
    module.window = window = torch.rand(16)
    assert module.window is window


@with_tables
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32], ids=str)
def test_a_cast_through_data_changes_no_result(case, dtype, device):
    tensors = case.draw(device)
    expected = case.run(case.build(device), tensors)
    module = _cast_data(case.build(device), dtype)
    for each in (copy.deepcopy(module), module):
        assert_near(case.run(each, tensors), expected, 0.0)


def test_a_table_that_is_restored_in_inference_mode_can_be_trained_through():
    module, x = _cast_data(T.Spectrogram(), torch.bfloat16), torch.randn(1000)
    with torch.inference_mode():
        module(x)
    assert not module.window.is_inference()


def test_a_cast_through_data_is_undone_under_the_compiler():
    module, x = _cast_data(T.IIRFilter(*HIGHPASS), torch.bfloat16), torch.randn(200)
    assert_near(torch.compile(module, backend="eager")(x), T.IIRFilter(*HIGHPASS)(x), 1e-6)


@pytest.mark.parametrize(
    "then",
    [
        lambda module: module,
        lambda module: _cast_data(module, torch.float64),
        lambda module: module.to("cpu"),
        copy.deepcopy,
        lambda module: pickle.loads(pickle.dumps(module)),
    ],
    ids=["at once", "cast back", "moved", "copied", "pickled"],
)
def test_a_changed_table_outlives_a_cast_through_data(then):
    module, expected, x = T.IIRFilter([1.0, 0, 0], [1.0, 0, 0]), T.IIRFilter(*HIGHPASS), torch.randn(1000)
    module.load_state_dict(expected.state_dict())
    assert torch.equal(then(_cast_data(module, torch.bfloat16))(x), expected(x))


def test_a_checkpoint_is_exact_after_a_cast_and_back_as_fsdp_makes_it():
    module = _cast_data(_cast_data(T.IIRFilter(*HIGHPASS), torch.bfloat16), torch.float64)
    assert module.state_dict()["a_coeffs"].tolist() == HIGHPASS[0]


def test_new_data_that_is_no_cast_is_used():
    module, window = T.Spectrogram(16), torch.rand(16)
    module.window.data = window
    assert torch.equal(module.window, window)


def test_a_rounded_table_that_is_swapped_in_is_restored_or_refused():
    """That is how accelerate casts."""
    module, exact = T.Spectrogram(), T.Spectrogram().window
    module._buffers["window"] = exact.bfloat16()
    assert torch.equal(module.window, exact)
    module._buffers["window"] = exact.sqrt().bfloat16()
    with pytest.raises(RuntimeError, match="keep buffers in float32"):
        module(torch.randn(1000))


def test_a_half_precision_table_may_be_assigned():
    module, window, x = T.Spectrogram(16), torch.rand(16).half(), torch.randn(100)
    module.window = window
    assert torch.equal(module(x), T.Spectrogram(16, window_fn=lambda n: window)(x))


def test_a_checkpoint_that_was_rounded_and_widened_again_gives_exact_tables():
    module = T.MelSpectrogram(n_mels=40)
    module.load_state_dict({name: table.bfloat16().float() for name, table in module.state_dict().items()})
    _assert_same_buffers(module, T.MelSpectrogram(n_mels=40))


def test_coefficients_near_a_filters_own_are_loaded_as_they_are():
    module = T.IIRFilter([1.0, -0.501], [1.0, 0.0])
    for pole in (-0.5, -0.50101):
        module.load_state_dict({"a_coeffs": torch.tensor([1.0, pole])})
        assert module.a_coeffs[1] == torch.tensor(pole).double()


def test_a_filter_of_the_first_release_gets_its_designs():
    module = T.IIRFilter(*HIGHPASS)
    state = {key: value for key, value in vars(module).items() if key not in ("_designs", "_roundings")}
    old = T.IIRFilter.__new__(T.IIRFilter)
    old.__setstate__(pickle.loads(pickle.dumps(state)))
    assert torch.equal(_cast_data(old, torch.bfloat16).a_coeffs, module.a_coeffs)


@for_cases(lambda case: case.is_module, quick=each_operation)
def test_share_memory_reaches_every_buffer(case):
    module = case.build()
    case.run(module, case.draw())
    assert [name for name, buffer in module.share_memory().named_buffers() if not buffer.is_shared()] == []


def test_a_balancers_sums_are_shared_and_outlive_a_cast_through_data():
    assert all(buffer.is_shared() for buffer in losses.Balancer({"mel": 1.0}).share_memory().buffers())
    balancer, x = _cast_data(losses.Balancer({"mel": 1.0}), torch.bfloat16), torch.ones(2, 3, requires_grad=True)
    balancer.backward({"mel": x.sum()}, x)
    assert balancer.counts.dtype == balancer.norm_sums.dtype == torch.float32
