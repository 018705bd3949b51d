"""What is timed. Each workload makes the same call in sonograd and in a peer."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from operator import attrgetter

import torch
from torch import Tensor

import sonograd

Step = Callable[[], list[Tensor]]

SIZES = {"n_fft": 1024, "hop_length": 256}
STFT = ((1024, 256),)


def _clip(noise: Tensor) -> list[Tensor]:
    return [noise]


@dataclass(frozen=True)
class Workload:
    title: str
    #: A class or function, such as ``transforms.Spectrogram``.
    name: str
    #: The shape of the noise that the inputs are made from.
    shape: tuple[int, ...]
    options: dict[str, object] = field(default_factory=dict)
    backward: bool = True
    #: How far the result, and then the gradient, may be from the peer's; see ``measure.differences``.
    tolerances: tuple[float, ...] = (1e-4, 1e-4)
    #: The tensor arguments, given the noise. The first one gets the gradient.
    inputs: Callable[[Tensor], list[Tensor]] = _clip

    #: The size and hop of each STFT, or its inverse or adjoint, that no method could do without.
    stfts: tuple[tuple[int, int], ...] = ()
    #: Makes the peer's call, given the device, if the peer has none of that name.
    formula: Callable[[torch.device], Callable[..., Tensor]] | None = None

    @property
    def is_loss(self) -> bool:
        return self.name.startswith("losses.")

    @property
    def peer(self) -> str:
        return "torch.stft" if self.formula else "auraloss" if self.is_loss else "torchaudio"

    def __str__(self) -> str:
        size = " x ".join(f"{size:,}" for size in self.shape)
        return f"{self.title}, {size}" + ("" if self.backward else ", forward only")

    def floor(self, device: torch.device, results: list[Tensor]) -> Step:
        """The least that the work could be: PyTorch's bare FFTs, or else moving the bytes of inputs and results."""
        if self.stfts:
            frames = {
                sizes: torch.randn(math.prod(self.shape) // sizes[1], sizes[0], device=device) for sizes in self.stfts
            }
            return lambda: [torch.fft.rfft(frames[sizes])[:0].clone() for sizes in self.stfts]
        n_bytes = sum(x.nbytes for x in (*self.inputs(torch.zeros(self.shape)), *results))
        source, target = torch.zeros(2, n_bytes // 2, dtype=torch.uint8, device=device)
        return lambda: [target.copy_(source)]

    def steps(self, device: torch.device, widen: bool = False) -> tuple[Step, Step]:
        """Ours and the peer's, in float64 if ``widen`` is set."""
        torch.manual_seed(0)
        first, *others = (
            x.to(device).double() if widen else x.to(device) for x in self.inputs(0.1 * torch.randn(self.shape))
        )
        first.requires_grad_(self.backward)

        def find(library: str, name: str) -> Callable[..., Tensor]:
            found = attrgetter(name)(import_module(library))
            makes_module = isinstance(found, type) or name.startswith("presets.")
            return found(**self.options).to(device) if makes_module else partial(found, **self.options)

        def step_of(call: Callable[..., Tensor]) -> Step:
            def step() -> list[Tensor]:
                result = call(first, *others)
                if not self.backward:
                    return [result[-1] if isinstance(result, tuple) else result]
                return [result.detach(), *torch.autograd.grad(result, first, result.detach())]

            return step

        theirs = self.formula(device) if self.formula else find(self.peer, self.name.replace("losses.", "freq."))
        return step_of(find("sonograd", self.name)), step_of(theirs)


def _loss(title: str, batch: int, length: int, *sizes: int) -> Workload:
    def pair(noise: Tensor) -> list[Tensor]:
        return [noise[:, None], 0.1 * torch.randn(batch, 1, length)]

    options = {"fft_sizes": sizes, "hop_sizes": [size // 4 for size in sizes], "win_lengths": sizes} if sizes else {}
    name = "losses.MultiResolutionSTFTLoss"
    stfts = [(size, size // 4) for size in sizes] or [(1024, 120), (2048, 240), (512, 50)]
    return Workload(title, name, (batch, length), options, tolerances=(1e-5, 1e-3), inputs=pair, stfts=3 * (*stfts,))


def _named(
    name: str, shape: tuple[int, ...], options: dict[str, object], title: str = "", **traits: object
) -> Workload:
    return Workload(title or name.rpartition(".")[2], name, shape, options, **traits)


def _dac_by_hand(device: torch.device) -> Callable[..., Tensor]:
    sizes = [32 << i for i in range(7)]
    windows = [torch.hann_window(n, device=device) for n in sizes]
    banks = [scale.fb.T.contiguous().to(device) for scale in sonograd.presets.dac_mel_loss(44100).scales]

    def logs(x: Tensor, window: Tensor, bank: Tensor) -> Tensor:
        spectrum = torch.stft(x, len(window), len(window) // 4, window=window, return_complex=True)
        return (bank @ spectrum.abs()).clamp_min(1e-5).log10()

    return lambda x, y: sum(
        (logs(x, *tables) - logs(y, *tables)).abs().mean() for tables in zip(windows, banks, strict=True)
    )


def _losses(scale: int) -> Iterator[Workload]:
    yield _loss("Loss", 16, 8192)
    yield _loss("Loss", 16, 44100) if scale == 1 else _loss("Loss", 64, 132300)
    yield _loss("Loss", scale, 441000)
    yield _loss("Loss", 128 * scale, 2048)
    yield _loss("Loss at 400, 960, 1920", 16 * scale, 24000, 400, 960, 1920)
    yield _loss("Loss at 32, 256, 4096", 16 * scale, 24000, 32, 256, 4096)
    traits = {"inputs": lambda noise: [noise, 0.1 * torch.randn_like(noise)], "formula": _dac_by_hand}
    traits["stfts"] = 3 * tuple((32 << i, 8 << i) for i in range(7))
    yield _named("presets.dac_mel_loss", (16, 44100), {"sample_rate": 44100}, tolerances=(1e-5, 1e-3), **traits)


def _spectral(scale: int) -> Iterator[Workload]:
    def spectrogram(power: float | None) -> Callable[[Tensor], list[Tensor]]:
        return lambda noise: [sonograd.transforms.Spectrogram(**SIZES, power=power)(noise)]

    clips, mel = (8 * scale, 220500), {**SIZES, "sample_rate": 22050, "n_mels": 80}
    yield _named("transforms.Spectrogram", clips, SIZES, stfts=2 * STFT)
    yield _named("transforms.InverseSpectrogram", clips, SIZES, inputs=spectrogram(None), stfts=2 * STFT)
    # torchaudio adds up phase in float32.
    stretch = {"hop_length": 256, "n_freq": 513, "fixed_rate": 1.25}
    yield _named("transforms.TimeStretch", clips, stretch, tolerances=(1e-2,), inputs=spectrogram(None))
    for backward in (False, True):
        yield _named(
            "transforms.MelSpectrogram", clips, mel, "Mel 1024/256/80", backward=backward, stfts=(1 + backward) * STFT
        )
    whisper = {"n_fft": 400, "hop_length": 160, "n_mels": 128}
    yield _named(
        "transforms.MelSpectrogram",
        (8 * scale, 480000),
        whisper,
        "Mel 400/160/128",
        backward=False,
        stfts=((400, 160),),
    )
    wide = {"sample_rate": 48000, "n_fft": 1920, "hop_length": 480, "power": 1.0}
    yield _named(
        "transforms.MelSpectrogram", (1, 2880000 * scale), wide, "Mel 1920/480/128, power 1", stfts=2 * ((1920, 480),)
    )
    for backward in (False, True):
        # After 32 iterations, rounding has grown in the waveform, and rules the gradient.
        traits = {"backward": backward, "tolerances": (1e-3,), "inputs": spectrogram(2.0)}
        yield _named("transforms.GriffinLim", (2 * scale, 110250), SIZES, stfts=64 * (1 + backward) * STFT, **traits)
    yield _named(
        "compliance.kaldi.fbank", (1, 160000), {"num_mel_bins": 80}, "Kaldi fbank", backward=False, stfts=((512, 160),)
    )
    yield _named("transforms.SlidingWindowCmn", (3000, 80), {}, backward=False)
    title = "SlidingWindowCmn, norm_vars"
    yield _named("transforms.SlidingWindowCmn", (3000, 80), {"norm_vars": True}, title, backward=False)


def _waveforms(scale: int) -> Iterator[Workload]:
    def resample(orig_freq: int, new_freq: int, shape: tuple[int, int], backward: bool) -> Workload:
        options, title = {"orig_freq": orig_freq, "new_freq": new_freq}, f"Resample {orig_freq} to {new_freq}"
        return _named("transforms.Resample", shape, options, title, backward=backward)

    def with_biquad(noise: Tensor) -> list[Tensor]:
        return [noise, torch.tensor([1.0, -1.1, 0.4]), torch.tensor([0.07, 0.14, 0.07])]

    for orig_freq, new_freq in ((44100, 16000), (48000, 16000), (16000, 44100), (48000, 44100)):
        for backward in (False, True):
            yield resample(orig_freq, new_freq, (8 * scale, 10 * orig_freq), backward)
    yield resample(44100, 16000, (1, 4410), backward=False)
    for backward in (False, True):
        yield _named(
            "functional.lfilter", (16, 441000), {}, "lfilter of order 2", backward=backward, inputs=with_biquad
        )
    for n_taps in (31, 4000):
        traits = {"inputs": lambda noise, n_taps=n_taps: [noise, torch.randn(1, n_taps)]}
        yield _named("functional.fftconvolve", (8 * scale, 160000), {}, f"fftconvolve with {n_taps} taps", **traits)
    yield _named("functional.loudness", (8 * scale, 2, 160000), {"sample_rate": 16000}, backward=False)
    yield _named("functional.flanger", (2, 44100), {"sample_rate": 44100, "regen": 50.0}, backward=False)
    yield _named("functional.phaser", (2, 44100), {"sample_rate": 44100}, backward=False)
    vad = {"sample_rate": 16000, "trigger_level": 20.0, "pre_trigger_time": 0.1}
    yield _named("transforms.Vad", (1, 480000), vad, "Vad, no voice", backward=False)


def _labels() -> Iterator[Workload]:
    def joint(noise: Tensor) -> list[Tensor]:
        batch, n_frames, n_nodes, n_classes = noise.shape
        counts = (torch.full((batch,), count, dtype=torch.int32) for count in (n_frames, n_nodes - 1))
        return [10 * noise, torch.randint(n_classes - 1, (batch, n_nodes - 1), dtype=torch.int32), *counts]

    def emissions(noise: Tensor) -> list[Tensor]:
        return [(10 * noise).log_softmax(-1), torch.randint(1, noise.shape[-1], (1, 60))]

    # torchaudio adds up paths in float32.
    yield _named("functional.rnnt_loss", (8, 400, 61, 500), {}, tolerances=(1e-5, 1e-2), inputs=joint)
    for n_classes in (500, 29):
        yield _named("functional.forced_align", (1, 400, n_classes), {}, backward=False, inputs=emissions)


def workloads(device: torch.device) -> list[Workload]:
    """The workloads that suit ``device``."""
    scale = 1 if device.type == "cpu" else 8
    return [*_losses(scale), *_spectral(scale), *_waveforms(scale), *_labels()]
