"""Which route a call takes, and what happens when a kernel cannot be had."""

import io
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import sonograd
from sonograd._runtime import backend as dispatch
from sonograd.losses import STFTLoss
from tests.measures import Recorder, assert_near, run_python

SMALL, LARGE = (2, 2, 2000), (2, 8, 8192)
CALL = "import torch, sonograd; print(float(sonograd.losses.STFTLoss()(torch.ones(8, 8192), torch.ones(8, 8192))))"


@pytest.fixture(autouse=True)
def _auto():
    with sonograd.backend("auto"):
        yield


def _is_fused(shape, dtype=torch.float32, **options):
    with Recorder() as recorder:
        STFTLoss(**options)(*torch.randn(shape, dtype=dtype))
    return bool(recorder.kernels)


@pytest.mark.parametrize(("backend", "small", "large"), [("auto", 0, 1), ("kernel", 1, 1), ("reference", 0, 0)])
def test_size_and_backend_decide(backend, small, large):
    with sonograd.backend(backend):
        assert (_is_fused(SMALL), _is_fused(LARGE)) == (small, large)


@pytest.mark.parametrize(
    ("call", "least"),
    [
        (lambda n: sonograd.functional.deemphasis(torch.ones(n)), 1024),
        (lambda n: sonograd.transforms.MelSpectrogram(n_mels=40)(torch.ones(n)), 32600),
        (lambda n: STFTLoss()(torch.ones(n), torch.ones(n)), 7936),
        (lambda n: sonograd.transforms.GriffinLim(64, n_iter=n)(torch.ones(33, 32)), 8),
        (lambda n: sonograd.functional.resample(torch.ones(n), 3, 2), 4096),
    ],
    ids=["filter", "mel", "loss", "Griffin-Lim", "resampling"],
)
def test_each_kernel_starts_where_the_manual_says(call, least):
    for size in (least - 1, least):
        with Recorder() as recorder:
            call(size)
        assert bool(recorder.kernels) == (size == least)


def test_what_no_kernel_supports_takes_the_reference():
    with sonograd.backend("kernel"):
        assert _is_fused(SMALL, torch.bfloat16)
        assert not _is_fused(SMALL, torch.float64)
        assert not any(_is_fused(SMALL, fft_size=size, win_length=16) for size in (17, 448, 683, 8192))


def test_blocks_nest_and_survive_errors():
    with sonograd.backend("reference"):
        with pytest.raises(ZeroDivisionError), sonograd.backend("kernel"):
            _ = 1 / 0
        assert dispatch.current_backend() == "reference"
    assert dispatch.current_backend() == "auto"


def test_a_block_holds_for_its_own_thread():
    with ThreadPoolExecutor(1) as pool:
        before = pool.submit(dispatch.current_backend).result()
        with sonograd.backend("kernel" if before == "reference" else "reference"):
            assert pool.submit(dispatch.current_backend).result() == before


@pytest.mark.parametrize("backend", ["auto", "kernel", "reference"])
def test_a_block_inside_a_checkpointed_function(backend):
    def loss(estimate):
        with sonograd.backend(backend):
            return STFTLoss()(estimate, target)

    estimate, target = torch.randn(LARGE)
    values = loss(estimate.requires_grad_()), checkpoint(loss, estimate, use_reentrant=False)
    assert torch.equal(*(torch.autograd.grad(value, estimate)[0] for value in values))


def test_an_unknown_backend():
    with pytest.raises(ValueError, match=r"must be one of .*reference.*, but got 'fast'"), sonograd.backend("fast"):
        pass
    failure = run_python("-c", CALL, SONOGRAD_BACKEND="fast").stderr
    assert "SONOGRAD_BACKEND must be one of ['auto', 'kernel', 'reference'], but got 'fast'" in failure


@pytest.mark.recent  # on PyTorch 2.7 it passes alone, but after the tests with threads nothing is compiled
def test_compiled_code_follows_the_backend():
    def count_kernels(graph, inputs):
        traced.append(sum("sonograd" in str(node.target) for node in graph.graph.nodes))
        return graph

    traced = []
    torch.compiler.reset()
    compiled = torch.compile(STFTLoss(), fullgraph=True, backend=count_kernels)
    for backend in ("kernel", "reference", "kernel"):
        with sonograd.backend(backend):
            compiled(*torch.randn(SMALL))
    assert traced == [1, 0]


@pytest.mark.recent
@pytest.mark.torchscript
def test_exported_and_traced_graphs_are_plain_pytorch():
    loss, example, other = STFTLoss(), tuple(torch.randn(LARGE)), torch.randn(LARGE)
    for strict in (False, True):
        program = torch.export.export(loss, example, strict=strict)
        assert not any("sonograd" in str(node.target) for node in program.graph.nodes)
        assert_near(program.module()(*other), loss(*other), 1e-5)
    with pytest.warns(torch.jit.TracerWarning):
        traced = torch.jit.trace(loss, example)
    assert_near(torch.jit.load(io.BytesIO(traced.save_to_buffer()))(*other), loss(*other), 1e-5)


def test_without_pytorchs_private_names_the_reference_serves(monkeypatch):
    monkeypatch.setattr("sonograd._core.modes._CAN_SEE_TRANSFORMS", False)
    assert not _is_fused(LARGE)


def test_a_kernel_that_cannot_be_built(monkeypatch):
    def broken(operation, device):
        raise ImportError("no compiler")

    for name, value in (("backend.kernels", broken), ("trust._faults", {}), ("trust._warned", set())):
        monkeypatch.setattr(f"sonograd._runtime.{name}", value)
    with pytest.warns(RuntimeWarning, match="cannot use its stft_loss kernel on cpu .*no compiler") as caught:
        assert not any(_is_fused(LARGE, fft_size=size) for size in (1024, 1024, 2048))
    assert len(caught) == 1
    with pytest.raises(RuntimeError, match="no compiler"), sonograd.backend("kernel"):
        _is_fused(SMALL)


def test_import_and_small_calls_load_nothing_heavy():
    script = (
        "import sys, torch; before = set(sys.modules); import sonograd;"
        "sonograd.losses.STFTLoss()(torch.ones(2000, requires_grad=True), torch.ones(2000)).backward();"
        "print(*(set(sys.modules) - before))"
    )
    result = run_python("-W", "error", "-c", script, SONOGRAD_BACKEND="")
    assert (result.returncode, result.stderr) == (0, "")
    heavy = ("numba", "llvmlite", "cuda", "soundfile", "tqdm", "matplotlib", "torch._dynamo")
    assert not [name for name in result.stdout.split() if name.startswith(heavy)]


@pytest.mark.slow
def test_numba_with_narrow_vectors_and_nowhere_to_cache():
    script = (
        "from numba.core import caching; caching.CacheImpl._locator_classes = [];"
        "import torch; from sonograd._runtime.cpu.simd import LANES; from tests.kernels.moments import *;"
        "assert_matches_reference(*torch.randn(2, 3, 999), [resolution(n, 37, n - 5) for n in (32, 120, 1024)]);"
        "print(LANES)"
    )
    result = run_python("-c", script, SONOGRAD_BACKEND="kernel", NUMBA_CPU_NAME="generic")
    assert result.stdout == "8\n", result.stderr


def test_numba_switched_off():
    result = run_python("-c", CALL, SONOGRAD_BACKEND="auto", NUMBA_DISABLE_JIT="1")
    assert result.stdout == "0.0\n"
    assert "NUMBA_DISABLE_JIT" in result.stderr
