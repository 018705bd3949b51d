"""Print versions, and which kernels work on this machine or why not."""

import argparse
import platform
from importlib import metadata

import torch

import sonograd
from sonograd._runtime import trial
from sonograd._runtime.backend import has_kernels
from sonograd._runtime.fused import OPERATIONS
from sonograd._runtime.trust import describe
from sonograd.cli._errors import checked_backend, first_line

_PACKAGES = ("numpy", "numba", "soundfile", "av", "cuda-bindings", "matplotlib")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """There are none."""


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def _audio_files() -> str:
    try:
        import soundfile
    except (ImportError, OSError) as error:
        return f"unavailable: {first_line(error)}"
    return f"libsndfile {soundfile.__libsndfile_version__}"


def _why_no_cuda() -> str:
    if torch.version.hip is not None:
        return "this PyTorch is built for ROCm"
    return "this PyTorch is built without CUDA" if torch.version.cuda is None else "PyTorch sees no GPU"


def _cuda_versions() -> str:
    try:
        from sonograd._runtime.cuda.launch import versions

        return versions()
    except Exception as error:
        return f"unavailable: {describe(error)}"


def _try_kernel(name: str, device: torch.device) -> tuple[bool, str]:
    """Whether a kernel agrees with the reference on its sample, forward and backward, and what to say of it."""
    try:
        verdict = trial.run(name, device)
    except Exception as error:
        return False, "fails: " + describe(error).partition("\n")[0]
    if verdict.agrees:
        return True, f"works, and every value is within {verdict.error:.0e} of the reference"
    return False, f"fails: it differs from the reference by {verdict.error:.1e}; set SONOGRAD_BACKEND=reference"


def _show(label: str, text: str) -> None:
    print(f"{label:<30}{text}", flush=True)


def run(options: argparse.Namespace) -> int:
    """Print the report. The status is 1 if a kernel fails on a device that is present."""
    _show("sonograd", sonograd.__version__)
    _show("python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")
    _show("torch", f"{torch.__version__}, {torch.get_num_threads()} threads")
    for package in _PACKAGES:
        _show(package, _version(package))
    _show("audio files", _audio_files())
    _show("backend", checked_backend())

    gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    devices = [device for device in (torch.device("cpu"), *gpus) if has_kernels(device)]
    status = 0
    for device in devices:
        if device.type == "cuda":
            _show(str(device), f"{torch.cuda.get_device_name(device)}, {_cuda_versions()}")
        for name, operation in sorted(OPERATIONS.items()):
            if device.type in operation.devices:
                works, verdict = _try_kernel(name, device)
                status |= not works
                _show(f"{name} kernel, {device}", verdict)
    if len(devices) == 1:
        _show("every kernel, cuda", f"not used: {_why_no_cuda()}")
    return status
