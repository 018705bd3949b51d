"""The CUDA source compiles for real GPUs, which takes none."""

import pytest

from sonograd._kernels.cuda.source import source

nvrtc = pytest.importorskip("sonograd._kernels.cuda.compile")

OPERATIONS = pytest.mark.parametrize("operation", ["stft_loss", "bands", "griffin_lim"])
TINY = 'extern "C" __global__ void tiny_kernel(float* x) { *x = 1; }'


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.mark.parametrize(("n_fft", "capability"), [(32, 80), (400, 90), (1024, 90), (1920, 80), (4096, 90)])
@OPERATIONS
def test_machine_code(operation, n_fft, capability):
    image = nvrtc.compile_image(source(operation, n_fft), capability)
    assert image.startswith(b"\x7fELF")
    assert b"forward_kernel" in image
    assert b"backward_kernel" in image


@OPERATIONS
def test_a_future_gpu_gets_ptx_without_atomics(operation):
    ptx = nvrtc.compile_image(source(operation, 64), 990)
    assert ptx.endswith(b"\0")
    assert b".entry backward_kernel" in ptx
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
