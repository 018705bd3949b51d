"""The CUDA source compiles for real GPUs, which takes none."""

from itertools import cycle

import pytest

from sonograd._kernels.cuda.source import fft_unit

nvrtc = pytest.importorskip("sonograd._kernels.cuda.compile")
bands, iir, resample = (pytest.importorskip(f"sonograd._kernels.{name}.cuda") for name in ("bands", "iir", "resample"))

UNITS = {
    f"{name} {n_fft}": bands.unit(n_fft, False) if name == "bands" else fft_unit(name, n_fft)
    for name in ("stft_loss", "bands", "griffin_lim")
    for n_fft in (32, 400, 1024, 1920, 4096)
}
UNITS |= {f"iir {n_bytes} {order}": iir.unit(n_bytes, order) for n_bytes, order in ((4, 2), (8, 2), (4, 3), (8, 32))}
UNITS |= {f"cleaned bands {n_fft}": bands.unit(n_fft, True) for n_fft in (512, 400)}
UNITS |= {"resample": resample.unit()}
TINY = 'extern "C" __global__ void tiny_kernel(float* x) { *x = 1; }'


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.mark.parametrize(("name", "capability"), list(zip(UNITS, cycle([80, 90]), strict=False)))
def test_machine_code(name, capability):
    image = nvrtc.compile_image(UNITS[name].text, capability)
    assert image.startswith(b"\x7fELF")
    assert {kernel.encode() in image for kernel in UNITS[name].kernel_names()} == {True}


@pytest.mark.parametrize("name", ["stft_loss 32", "bands 32", "griffin_lim 32", "iir 4 2", "resample"])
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
