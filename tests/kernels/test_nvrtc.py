"""The CUDA source compiles for real GPUs, which takes none."""

import pytest

from tests.catalog.kernels import names_on, trials

nvrtc = pytest.importorskip("sonograd._runtime.cuda.compile")

NAMES = names_on("cuda")
TINY = 'extern "C" __global__ void tiny_kernel(float* x) { *x = 1; }'


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize(("index", "capability"), list(enumerate([75, 80, 86])))
@pytest.mark.parametrize("name", NAMES)
def test_machine_code_for_older_gpus(name, index, capability):
    """``test_budgets`` compiles every variant for sm_90."""
    unit = trials(name)[index].unit()
    image = nvrtc.compile_image(unit.text, capability)
    assert image.startswith(b"\x7fELF")
    assert {kernel.encode() in image for kernel in unit.kernel_names()} == {True}


@pytest.mark.parametrize("name", NAMES)
def test_a_future_gpu_gets_ptx_without_atomics(name):
    unit = trials(name)[0].unit()
    ptx = nvrtc.compile_image(unit.text, 990)
    assert ptx.endswith(b"\0")
    assert ptx.count(b".entry") == len(unit.kernel_names())
    assert not {b"atom", b"red"} & {word.partition(b".")[0] for word in ptx.split()}


def test_an_error_shows_the_compilers_words():
    with pytest.raises(RuntimeError, match='"missing" is undefined'):
        nvrtc.compile_image(TINY.replace("1", "missing"), 90)


def test_the_cache_is_used_unless_it_is_damaged(tmp_path, monkeypatch):
    image = nvrtc.compile_image(TINY, 90)
    monkeypatch.setattr(nvrtc, "run_nvrtc", lambda *arguments: (b"compiled again", ""))
    assert nvrtc.compile_image(TINY, 90) == image
    (path,) = (tmp_path / "sonograd").iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    assert nvrtc.compile_image(TINY, 90) == b"compiled again"


def test_nowhere_to_cache(tmp_path):
    (tmp_path / "sonograd").touch()
    assert nvrtc.compile_image(TINY, 90).startswith(b"\x7fELF")
