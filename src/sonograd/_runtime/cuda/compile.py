"""Compiling with NVRTC, and keeping the result for later processes. None of this needs a GPU."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path
from typing import Any

from cuda.bindings import nvrtc

# Division and square roots are good to two units in the last place rather than correctly rounded. That is less than
# an FFT's own rounding, and spares each a branch to a slow path. NaNs and subnormals are kept.
OPTIONS = ["--std=c++17", "--fmad=false", "--prec-div=false", "--prec-sqrt=false"]


def checked(result: tuple[Any, ...]) -> Any:
    """The value of a call into ``cuda.bindings``, all of which return a status first."""
    status, *values = result
    if status.value != 0:
        raise RuntimeError(f"a call into CUDA failed with {status.name}")
    return values[0] if len(values) == 1 else values


def run_nvrtc(source: str, options: list[str], to_ptx: bool) -> tuple[bytes, str]:
    """The image, and what the compiler had to say."""
    program = checked(nvrtc.nvrtcCreateProgram(source.encode(), b"sonograd.cu", 0, [], []))

    def fetch(get_size: Any, get: Any) -> bytes:
        content = bytearray(checked(get_size(program)))
        checked(get(program, content))
        return bytes(content)

    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        log = fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).rstrip(b"\0").decode(errors="replace")
        if status.value != 0:
            raise RuntimeError(f"NVRTC failed with {status.name}: {log}")
        if to_ptx:
            return fetch(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX), log
        return fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN), log
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "sonograd"


def _read(path: Path) -> bytes | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    # The driver is not told an image's length, so it must never see one that is cut short.
    digest, image = content[:32], content[32:]
    return image if hashlib.sha256(image).digest() == digest else None


def _write(path: Path, image: bytes) -> None:
    with contextlib.suppress(OSError):  # without a cache, the next process merely compiles again
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(hashlib.sha256(image).digest() + image)
        os.replace(file.name, path)


def compile_image(source: str, capability: int) -> bytes:
    """What the driver loads on a GPU of this compute capability, such as 90.

    That is machine code, or PTX for the driver to finish if the GPU is newer than NVRTC.
    """
    known = checked(nvrtc.nvrtcGetSupportedArchs())
    nearest = max((each for each in known if each <= capability), default=capability)
    to_ptx = nearest != capability
    options = [f"--gpu-architecture={'compute' if to_ptx else 'sm'}_{nearest}", *OPTIONS]

    key = hashlib.sha256(repr((source, options, checked(nvrtc.nvrtcVersion()))).encode()).hexdigest()
    path = _cache_folder() / f"{key[:32]}.bin"
    image = _read(path)
    if image is None:
        image, _ = run_nvrtc(source, options, to_ptx)
        _write(path, image)
    return image
