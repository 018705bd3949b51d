"""The generator and the discriminators of a vocoder after BigVGAN (Lee et al., 2023)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm

from sonograd import layers, presets, transforms


class Size(NamedTuple):
    """How large the networks are."""

    #: The generator's channels at the frame rate. Each upsampling halves them.
    width: int
    #: The factors of those upsamplings, whose product is the hop.
    rates: tuple[int, ...]
    #: Each rate has a residual stack for each of these kernels.
    kernels: tuple[int, ...]
    #: The channels of a discriminator's first layer.
    judge_width: int


SIZES = {
    "tiny": Size(128, (8, 8, 4), (3, 7), 4),
    "base": Size(512, (8, 8, 2, 2), (3, 7, 11), 32),
    "large": Size(1536, (4, 4, 2, 2, 2, 2), (3, 7, 11), 32),
}


def _activation(width: int) -> nn.Module:
    return layers.AntiAliased(layers.Snake(width, beta=True, log_scale=True))


def _convolution(n_in: int, n_out: int, kernel: int, dilation: int = 1) -> nn.Module:
    return weight_norm(nn.Conv1d(n_in, n_out, kernel, dilation=dilation, padding=dilation * (kernel // 2)))


class Residual(nn.Sequential):
    """Adds the result of two activations and two convolutions to its input."""

    def __init__(self, width: int, kernel: int, dilation: int) -> None:
        dilated, plain = _convolution(width, width, kernel, dilation), _convolution(width, width, kernel)
        super().__init__(_activation(width), dilated, _activation(width), plain)

    def forward(self, x: Tensor) -> Tensor:
        """``x`` is ``(batch, width, time)``."""
        return x + super().forward(x)


class Stage(nn.Module):
    """Raises the rate, and averages residual stacks that see different spans of time."""

    def __init__(self, width: int, rate: int, kernels: Sequence[int]) -> None:
        super().__init__()
        self.upsample = weight_norm(nn.ConvTranspose1d(2 * width, width, 2 * rate, rate, rate // 2))
        self.stacks = nn.ModuleList(nn.Sequential(*(Residual(width, k, d) for d in (1, 3, 5))) for k in kernels)

    def forward(self, x: Tensor) -> Tensor:
        """From ``(batch, 2 * width, time)`` to ``(batch, width, rate * time)``."""
        x = self.upsample(x)
        first, *others = (stack(x) for stack in self.stacks)
        return sum(others, first) / len(self.stacks)


def make_generator(size: Size, n_mels: int) -> nn.Module:
    """From log-mel features ``(batch, n_mels, frame)`` to a waveform ``(batch, 1, time)``."""
    stages = [Stage(size.width >> (i + 1), rate, size.kernels) for i, rate in enumerate(size.rates)]
    last = size.width >> len(stages)
    return nn.Sequential(
        _convolution(n_mels, size.width, 7), *stages, _activation(last), _convolution(last, 1, 7), nn.Tanh()
    )


class Judge(nn.Module):
    """Runs a stack of convolutions over a picture of the waveform."""

    def __init__(self, view: nn.Module, convolutions: Sequence[nn.Conv2d]) -> None:
        super().__init__()
        self.view, self.convolutions = view, nn.ModuleList(map(weight_norm, convolutions))

    def forward(self, waveform: Tensor) -> list[Tensor]:
        """The features of each layer. The last are the verdicts, which are to be 1 for real audio and 0 for made."""
        *hidden, last = self.convolutions
        x, features = self.view(waveform), []
        for convolution in hidden:
            x = nn.functional.leaky_relu(convolution(x), 0.1, inplace=True)
            features.append(x)
        return [*features, last(x)]


class Folded(nn.Module):
    """Writes a waveform in lines of ``period`` samples, so that a column holds one phase of that period."""

    def __init__(self, period: int) -> None:
        super().__init__()
        self.period = period

    def forward(self, waveform: Tensor) -> Tensor:
        """From ``(batch, 1, time)`` to ``(batch, 1, line, period)``."""
        return nn.functional.pad(waveform, (0, -waveform.shape[-1] % self.period)).unflatten(-1, (-1, self.period))


def _period_judge(period: int, width: int) -> Judge:
    widths = [width * factor for factor in (1, 4, 16, 32)]
    strided = [nn.Conv2d(n_in, n_out, (5, 1), (3, 1), (2, 0)) for n_in, n_out in pairwise([1, *widths])]
    top = widths[-1]
    return Judge(
        Folded(period), [*strided, nn.Conv2d(top, top, (5, 1), 1, (2, 0)), nn.Conv2d(top, 1, (3, 1), 1, (1, 0))]
    )


def _picture_judge(view: nn.Module, n_channels: int, width: int) -> Judge:
    wide = [
        nn.Conv2d(n_channels, width, (3, 9), 1, (1, 4)),
        *(nn.Conv2d(width, width, (3, 9), (1, 2), (1, 4)) for _ in range(3)),
    ]
    return Judge(view, [*wide, nn.Conv2d(width, width, 3, 1, 1), nn.Conv2d(width, 1, 3, 1, 1)])


def _spectral_judge(n_fft: int, win_length: int, hop_length: int, width: int) -> Judge:
    view = transforms.Spectrogram(n_fft, win_length, hop_length, window_fn=torch.ones, power=1.0, padding="same")
    return _picture_judge(view, 1, width)


class ConstantQ(nn.Module):
    """Shows the complex constant-Q transform of a waveform at 24 kHz as a picture with two channels."""

    def __init__(self, hop_length: int, bins_per_octave: int) -> None:
        super().__init__()
        self.cqt = presets.bigvgan_cqt(24000, hop_length, bins_per_octave)

    def forward(self, waveform: Tensor) -> Tensor:
        """From ``(batch, 1, time)`` to ``(batch, 2, frame, bin)``."""
        return torch.view_as_real(self.cqt(waveform[:, 0])).transpose(1, 3)


class Discriminator(nn.Module):
    """Judges a waveform at five periods, and its spectrum at three resolutions.

    The spectra are magnitude spectrograms, as in the first BigVGAN, or with ``cqt`` the constant-Q transforms of v2.
    """

    def __init__(self, size: Size, cqt: bool = False) -> None:
        super().__init__()
        width = size.judge_width
        self.judges = nn.ModuleList(_period_judge(period, width) for period in (2, 3, 5, 7, 11))
        if cqt:
            self.judges.extend(_picture_judge(ConstantQ(*each), 2, width) for each in ((512, 24), (256, 36), (256, 48)))
        else:
            resolutions = (1024, 600, 120), (2048, 1200, 240), (512, 240, 50)
            self.judges.extend(_spectral_judge(*each, width) for each in resolutions)

    def forward(self, waveform: Tensor) -> list[list[Tensor]]:
        """Each judge's features."""
        return [judge(waveform) for judge in self.judges]
