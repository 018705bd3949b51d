"""A CUDA kernel is compared with its reference before it is trusted. Here the kernels run on the host."""

import gc
import warnings
import weakref
from contextlib import nullcontext
from unittest import mock

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import sonograd
from sonograd._runtime import trial, trust
from sonograd._runtime.draw import Draw
from sonograd._runtime.fused import OPERATIONS
from tests.catalog.kernels import names_on
from tests.kernels import host
from tests.kernels.calls import CALLS, step
from tests.kernels.faults import FAULTS, planted
from tests.kernels.host import cuda_on_host
from tests.measures import Recorder, run_python


@pytest.fixture(autouse=True)
def _checked_on_the_host():
    with sonograd.backend("auto"), cuda_on_host(checked=True):
        yield


@pytest.fixture
def trials():
    with mock.patch.object(trial, "run", wraps=trial.run) as run:
        yield run


@pytest.fixture
def mel():
    return CALLS["mel"]("cpu")


def _clips():
    return torch.randn(2, 30000, generator=torch.Generator().manual_seed(0))


def _is_fused(call):
    with Recorder() as recorder:
        call(_clips())
    return bool(recorder.kernels)


def test_a_sound_kernel_is_tried_once_for_each_variant(mel, trials):
    assert _is_fused(mel)
    assert _is_fused(CALLS["mel"]("cpu"))
    assert trials.call_count == 1
    assert _is_fused(sonograd.transforms.Spectrogram(64))
    assert trials.call_count == 2


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_kernel_gives_one_warning_and_the_reference(fault, mel, trials):
    with sonograd.backend("reference"):
        want = step(mel, _clips())
    reason = (
        "LAUNCH_OUT_OF_RESOURCES"
        if fault == "refused launch"
        else r"differs from plain PyTorch .* variant \(64, 1, 0, 0\)"
    )
    with planted(fault, "bands", "cuda"), pytest.warns(RuntimeWarning, match=f"bands kernel .*{reason}") as caught:
        results = [step(mel, _clips()) for _ in range(2)]
    assert len(caught) == 1
    assert [each.args[0] for each in trials.call_args_list] == ["bands", "stft"]  # which the reference of bands calls
    assert all(trial.worst_error(got, want) < 1e-4 for got in results)
    with sonograd.backend("kernel"), pytest.raises(RuntimeError, match=reason):
        mel(_clips())


@pytest.mark.slow
@pytest.mark.parametrize("name", names_on("cuda"))
def test_every_operation_is_checked_in_both_passes(name):
    operation = OPERATIONS[name]
    arguments = operation.sample(Draw(operation.dtypes[0]))
    for fault in ["zeroed", "unwritten", "wrong gradient"][: 3 if operation.n_gradients else 2]:
        trust._faults.clear()
        with planted(fault, name, "cuda"), sonograd.backend("kernel"), pytest.raises(RuntimeError, match="differs"):
            operation.run(*arguments)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sound", "faulty"),
    [
        ("bands", "if (exponent == 2.0f) return guarded(z);", "if (exponent == 2.0f) return 100.0f * guarded(z);"),
        ("bands", "return 2.0f * of_level * z;", "return -2.0f * of_level * z;"),
        ("stft_loss", "*result = ", "*result = 0.0f * "),
        ("transducer", "slope > clamp ? clamp : slope;", "0.0f;"),
    ],
    ids=["powers", "their gradient", "the total of a loss", "a clamp"],
)
def test_a_fault_in_a_branch_of_the_source_is_found(name, sound, faulty):
    def build(unit, *arguments, build=host.built):
        assert unit.text.count(sound) == 1
        return build(unit._replace(text=unit.text.replace(sound, faulty)), *arguments)

    with mock.patch.object(host, "built", build):
        assert not trial.run(name, torch.device("cpu")).agrees


@pytest.mark.slow
@pytest.mark.parametrize("name", OPERATIONS)
def test_the_default_dtype_does_not_reach_the_sample(name):
    torch.set_default_dtype(torch.float64)
    try:
        assert trial.run(name, torch.device("cpu"), n_steps=9).agrees
    finally:
        torch.set_default_dtype(torch.float32)


def test_the_check_runs_in_a_thread_that_outlives_the_main_one():
    script = """if True:
        import threading, torch
        from sonograd._runtime import trial
        def late():
            threading.main_thread().join()
            print(trial.run("resample", torch.device("cpu"), n_steps=1).agrees)
        threading.Thread(target=late).start()
    """
    assert run_python("-c", script).stdout == "True\n"


def test_the_check_draws_no_random_number_of_the_users(mel, trials):
    before = torch.get_rng_state()
    mel(_clips())
    assert trials.called
    assert torch.equal(torch.get_rng_state(), before)


def _under(make_context):
    def run(call, x):
        with make_context():
            call(x)

    return run


@pytest.mark.parametrize(
    "run",
    [
        _under(lambda: torch.autocast("cpu")),
        _under(torch.inference_mode),
        _under(lambda: torch.device("meta")),
        lambda call, x: step(lambda y: checkpoint(call, y, use_reentrant=False), x),
        lambda call, x: step(torch.compile(call, fullgraph=True, backend="aot_eager"), x),
    ],
    ids=["autocast", "inference mode", "a default device", "checkpointing", "compiling"],
)
@pytest.mark.parametrize("fault", [None, "wrong gradient"])
def test_the_verdict_is_the_same_whatever_surrounds_the_first_call(run, fault, mel):
    torch.compiler.reset()
    with planted(fault, "bands", "cuda") if fault else nullcontext(), warnings.catch_warnings(action="ignore"):
        run(mel, _clips())
    assert [found is None for (name, *_), found in trust._faults.items() if name == "bands"] == [fault is None]


def test_while_a_graph_is_captured_the_check_waits_for_another_call(mel, trials):
    with mock.patch.object(trust, "_is_capturing", return_value=True):
        with pytest.warns(RuntimeWarning, match="make the call once before capturing"):
            assert not _is_fused(mel)
        assert not trials.called
    assert _is_fused(mel)
    with mock.patch.object(trust, "_is_capturing", return_value=True):
        assert _is_fused(mel)


@pytest.mark.parametrize(
    "failure", [torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB"), MemoryError()], ids=repr
)
def test_a_lack_of_memory_is_not_remembered(failure, mel):
    with mock.patch.object(trial, "run", side_effect=failure), pytest.warns(RuntimeWarning, match="MemoryError"):
        assert not _is_fused(mel)
    assert _is_fused(mel)


def test_a_failure_keeps_no_tensor_alive(mel):
    clips = _clips()
    watched = weakref.ref(clips)
    with planted("refused launch", "bands", "cuda"), pytest.warns(RuntimeWarning):
        mel(clips)
    del clips
    gc.collect()
    assert watched() is None


def test_without_the_bindings_the_warning_names_the_extra(mel):
    missing = ModuleNotFoundError("No module named 'cuda'", name="cuda")
    with (
        mock.patch("sonograd._runtime.backend.kernels", side_effect=missing),
        pytest.warns(RuntimeWarning, match=r'pip install "sonograd\[cuda\]"') as caught,
    ):
        assert not any(map(_is_fused, (mel, CALLS["resampling"]("cpu"))))
    assert len(caught) == 1
