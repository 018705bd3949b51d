"""The CUDA source compiles for real GPUs, which takes none."""

from importlib import import_module
from itertools import cycle

import pytest
import torch

import sonograd
from sonograd._runtime.fused import OPERATIONS

nvrtc = pytest.importorskip("sonograd._runtime.cuda.compile")


def _unit(name, *variant, dtype=torch.float32):
    return import_module(f"sonograd._ops.{name}.cuda").units(dtype, *variant)[0]


def _sample_variant(operation):
    with sonograd.backend("kernel"):
        return operation.job(operation.call(*operation.sample(torch.zeros(2, 4000)))).variant


#: That of each operation's own sample, and then other sizes and variants.
SAMPLES = {name: _unit(name, *_sample_variant(each)) for name, each in OPERATIONS.items() if "cuda" in each.devices}
UNITS = SAMPLES | {
    f"{name} {n_fft} {traits}": _unit(name, n_fft, *traits)
    for name, traits in (
        ("stft_loss", [0]),
        ("stft_loss", [1]),
        ("bands", [1, 0, 0]),
        ("griffin_lim", []),
        ("stft", []),
    )
    for n_fft in (4, 32, 400, 1024, 1920, 4096)
}
UNITS |= {
    f"iir {order}": _unit("iir", order, dtype=dtype)
    for order, dtype in ((2, torch.float64), (3, torch.float32), (32, torch.float64))
}
UNITS |= {f"cleaned bands {n_fft}": _unit("bands", n_fft, int(n_fft == 512), 1, 1) for n_fft in (512, 400)}
UNITS |= {
    f"snake {ratio} {taps}": _unit("snake", ratio, taps, dtype=dtype)
    for ratio, taps, dtype in (
        (1, 1, torch.float16),
        (3, 17, torch.bfloat16),
        (8, 64, torch.float16),
        (1, 64, torch.float32),
    )
}
TINY = 'extern "C" __global__ void tiny_kernel(float* x) { *x = 1; }'


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "capability"), list(zip(UNITS, cycle([80, 90]), strict=False)))
def test_machine_code(name, capability):
    image = nvrtc.compile_image(UNITS[name].text, capability)
    assert image.startswith(b"\x7fELF")
    assert {kernel.encode() in image for kernel in UNITS[name].kernel_names()} == {True}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_future_gpu_gets_ptx_without_atomics(name):
    ptx = nvrtc.compile_image(UNITS[name].text, 990)
    assert ptx.endswith(b"\0")
    assert ptx.count(b".entry") == len(UNITS[name].kernel_names())
    assert not {b"atom", b"red"} & {word.partition(b".")[0] for word in ptx.split()}


def test_an_error_shows_the_compilers_words():
    with pytest.raises(RuntimeError, match='"missing" is undefined'):
        nvrtc.compile_image(TINY.replace("1", "missing"), 90)


def test_the_cache_is_used_unless_it_is_damaged(tmp_path, monkeypatch):
    image = nvrtc.compile_image(TINY, 90)
    monkeypatch.setattr(nvrtc, "_run_nvrtc", lambda *arguments: b"compiled again")
    assert nvrtc.compile_image(TINY, 90) == image
    (path,) = (tmp_path / "sonograd").iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    assert nvrtc.compile_image(TINY, 90) == b"compiled again"


def test_nowhere_to_cache(tmp_path):
    (tmp_path / "sonograd").touch()
    assert nvrtc.compile_image(TINY, 90).startswith(b"\x7fELF")
