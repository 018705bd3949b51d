"""Print versions, and which kernels work on this machine or why not."""

import argparse
import platform
from importlib import metadata

import torch

import sonograd
from sonograd._runtime.backend import has_kernels
from sonograd._runtime.fused import OPERATIONS, Operation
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


def _try_kernel(operation: Operation, device: torch.device) -> str:
    """Run a kernel on its sample, forward and backward, and compare it with the reference."""
    noise = torch.randn(2, 4000, generator=torch.Generator().manual_seed(0)).to(device).requires_grad_()
    results = []
    for backend in ("kernel", "reference"):
        with sonograd.backend(backend):
            value = operation.run(*operation.sample(noise))
        results.append((value, *(torch.autograd.grad(value, noise, value) if value.requires_grad else ())))
    error = torch.stack([(a - b).abs().max() / b.abs().max() for a, b in zip(*results, strict=True)]).max().item()
    if not error < 1e-3:
        raise RuntimeError(f"it differs from the reference by {error:.1e}; set SONOGRAD_BACKEND=reference")
    return f"works, and is within {error:.0e} of the reference"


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
            _show(str(device), torch.cuda.get_device_name(device))
        for name, operation in sorted(OPERATIONS.items()):
            if device.type not in operation.devices:
                continue
            try:
                verdict = _try_kernel(operation, device)
            except Exception as error:
                verdict, status = f"fails: {first_line(error.__cause__ or error)}", 1
            _show(f"{name} kernel, {device}", verdict)
    if len(devices) == 1:
        _show("every kernel, cuda", f"not used: {_why_no_cuda()}")
    return status
