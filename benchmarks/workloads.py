"""What is timed. Each workload makes the same call in sonograd and in a peer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module

import torch
from torch import Tensor

import sonograd

Step = Callable[[], list[Tensor]]


@dataclass(frozen=True)
class Workload:
    title: str
    #: A class in ``sonograd.losses`` or ``sonograd.transforms``.
    name: str
    batch: int
    length: int
    options: dict[str, object] = field(default_factory=dict)
    backward: bool = True
    #: How far the result, and then the gradient, may be from the peer's; see ``measure.differences``.
    tolerances: tuple[float, ...] = (1e-4, 1e-4)

    @property
    def is_loss(self) -> bool:
        return hasattr(sonograd.losses, self.name)

    @property
    def peer(self) -> str:
        return "auraloss" if self.is_loss else "torchaudio"

    def __str__(self) -> str:
        return f"{self.title}, {self.batch} x {self.length:,}" + ("" if self.backward else ", forward only")

    def _inputs(self, device: torch.device) -> list[Tensor]:
        torch.manual_seed(0)
        estimate, target = 0.1 * torch.randn(2, self.batch, 1, self.length).to(device)
        if self.is_loss:
            return [estimate, target]
        if self.name == "SlidingWindowCmn":
            return [estimate[:, 0].T.contiguous()]
        if self.name == "Vad":
            return [estimate[0]]
        if self.name in ("GriffinLim", "InverseSpectrogram", "TimeStretch"):
            power = 2.0 if self.name == "GriffinLim" else None
            return [sonograd.transforms.Spectrogram(**SIZES, power=power).to(device)(estimate)]
        return [estimate]

    def steps(self, device: torch.device, widen: bool = False) -> tuple[Step, Step]:
        """Ours and the peer's, in float64 if ``widen`` is set."""
        first, *others = (x.double() if widen else x for x in self._inputs(device))
        first.requires_grad_(self.backward)

        def step_of(namespace: str) -> Step:
            module = getattr(import_module(namespace), self.name)(**self.options).to(device)

            def step() -> list[Tensor]:
                result = module(first, *others)
                if not self.backward:
                    return [result]
                return [result.detach(), *torch.autograd.grad(result, first, result.detach())]

            return step

        if self.is_loss:
            return step_of("sonograd.losses"), step_of("auraloss.freq")
        return step_of("sonograd.transforms"), step_of("torchaudio.transforms")


SIZES = {"n_fft": 1024, "hop_length": 256}


def _resample(orig_freq: int, new_freq: int, batch: int, seconds: float, backward: bool) -> Workload:
    options = {"orig_freq": orig_freq, "new_freq": new_freq}
    return Workload(
        f"Resample {orig_freq} to {new_freq}", "Resample", batch, int(seconds * orig_freq), options, backward
    )


def _loss(title: str, batch: int, length: int, *sizes: int) -> Workload:
    options = {"fft_sizes": sizes, "hop_sizes": [size // 4 for size in sizes], "win_lengths": sizes} if sizes else {}
    return Workload(title, "MultiResolutionSTFTLoss", batch, length, options, tolerances=(1e-5, 1e-3))


def workloads(device: torch.device) -> list[Workload]:
    """The workloads that suit ``device``."""
    scale = 1 if device.type == "cpu" else 8
    mel = {**SIZES, "sample_rate": 22050, "n_mels": 80}
    return [
        _loss("Loss", 16, 8192),
        _loss("Loss", 16, 44100) if device.type == "cpu" else _loss("Loss", 64, 132300),
        _loss("Loss", scale, 441000),
        _loss("Loss", 128 * scale, 2048),
        _loss("Loss at 400, 960, 1920", 16 * scale, 24000, 400, 960, 1920),
        _loss("Loss at 32, 256, 4096", 16 * scale, 24000, 32, 256, 4096),
        Workload("Spectrogram", "Spectrogram", 8 * scale, 220500, SIZES),
        Workload("InverseSpectrogram", "InverseSpectrogram", 8 * scale, 220500, SIZES),
        Workload("MelSpectrogram", "MelSpectrogram", 8 * scale, 220500, mel, backward=False),
        Workload("MelSpectrogram", "MelSpectrogram", 8 * scale, 220500, mel),
        *(
            _resample(*rates, 8 * scale, 10, backward)
            for rates in ((44100, 16000), (48000, 16000), (16000, 44100), (48000, 44100))
            for backward in (False, True)
        ),
        _resample(44100, 16000, 1, 0.1, backward=False),
        Workload("SlidingWindowCmn", "SlidingWindowCmn", 80, 3000, backward=False),
        Workload("SlidingWindowCmn, norm_vars", "SlidingWindowCmn", 80, 3000, {"norm_vars": True}, backward=False),
        # torchaudio adds up phase in float32.
        Workload(
            "TimeStretch",
            "TimeStretch",
            8 * scale,
            220500,
            {"hop_length": 256, "n_freq": 513, "fixed_rate": 1.25},
            tolerances=(1e-2,),
        ),
        Workload(
            "Vad, no voice",
            "Vad",
            1,
            480000,
            {"sample_rate": 16000, "trigger_level": 20.0, "pre_trigger_time": 0.1},
            backward=False,
        ),
        # After 32 iterations, rounding has grown in the waveform, and rules the gradient.
        Workload("GriffinLim", "GriffinLim", 2 * scale, 110250, SIZES, backward=False, tolerances=(1e-3,)),
        Workload("GriffinLim", "GriffinLim", 2 * scale, 110250, SIZES, tolerances=(1e-3,)),
    ]
