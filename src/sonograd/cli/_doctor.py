"""Print versions, and which kernels work on this machine or why not."""

import argparse
import platform
from collections.abc import Callable
from importlib import metadata

import torch
from torch import Tensor

import sonograd
from sonograd import functional as F
from sonograd import transforms as T
from sonograd._kernels import dispatch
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


def _loss(signals: Tensor) -> Tensor:
    # The default sizes and every moment, but with a gradient that has no kinks and does not magnify rounding.
    loss: Tensor = sonograd.losses.MultiResolutionSTFTLoss(w_lin_mag=0.01, mag_distance="L2", eps=1.0)(*signals)
    return loss


def _griffin_lim(signals: Tensor) -> Tensor:
    sizes, phases = signals.view(2, 2, 40, 100)[:, :, :33]
    waveform: Tensor = T.GriffinLim(64, n_iter=1).to(signals.device)(1 + sizes.square(), initial_phase=phases)
    return waveform


def _alignment(signals: Tensor) -> Tensor:
    return F.forced_align(signals.view(1, -1, 8), torch.tensor([[1, 2, 2, 7]]))[1] * signals.view(1, -1, 8).sum(2)


#: A call that each kernel serves, for noise ``(2, 2, time)``.
_ON_ANY_DEVICE: dict[str, Callable[[Tensor], Tensor]] = {
    "STFT loss": _loss,
    "mel": lambda signals: T.MelSpectrogram(n_mels=40).to(signals.device)(signals),
    "Kaldi": lambda signals: T.KaldiFbank()(signals[:, :, None]),
    "Griffin-Lim": _griffin_lim,
    "filter": lambda signals: F.lowpass_biquad(signals, 16000, 1000.0, clamp=False),
    "resampling": lambda signals: F.resample(signals, 44100, 16000),
}
_ON_THE_CPU: dict[str, Callable[[Tensor], Tensor]] = {
    "delay line": lambda signals: F.flanger(0.1 * signals, 16000, regen=50.0),
    "alignment": _alignment,
}


def _try_kernel(call: Callable[[Tensor], Tensor], device: torch.device) -> str:
    """Run a kernel forward and backward, and compare it with the reference."""
    signals = torch.randn(2, 2, 4000, generator=torch.Generator().manual_seed(0)).to(device).requires_grad_()
    results = []
    for backend in ("kernel", "reference"):
        with sonograd.backend(backend):
            value = call(signals)
        results.append((value, *torch.autograd.grad(value, signals, value)))
    # Medians, since the routes may put a bin on different sides of the floor.
    errors = [(a - b).abs().median() / b.abs().median() for a, b in zip(*results, strict=True)]
    error = torch.stack(errors).max().item()
    if not error < 1e-4:
        raise RuntimeError(f"it differs from the reference by {error:.1e}; set SONOGRAD_BACKEND=reference")
    return f"works, and is within {error:.0e} of the reference"


def _show(label: str, text: str) -> None:
    print(f"{label:<28}{text}", flush=True)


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
    devices = [device for device in (torch.device("cpu"), *gpus) if dispatch.has_kernels(device)]
    status = 0
    for device in devices:
        if device.type == "cuda":
            _show(str(device), torch.cuda.get_device_name(device))
        for name, call in (_ON_ANY_DEVICE | (_ON_THE_CPU if device.type == "cpu" else {})).items():
            try:
                verdict = _try_kernel(call, device)
            except Exception as error:
                verdict, status = f"fails: {first_line(error.__cause__ or error)}", 1
            _show(f"{name} kernel, {device}", verdict)
    if len(devices) == 1:
        _show("STFT loss kernel, cuda", f"not used: {_why_no_cuda()}")
    return status
