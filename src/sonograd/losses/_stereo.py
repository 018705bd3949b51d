"""The STFT loss of a stereo image."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from sonograd._core.checks import check_choice, check_trainable, check_waveform
from sonograd._design.windows import WindowChoice
from sonograd.functional._pairs import widened
from sonograd.losses._multi_resolution import MultiResolutionSTFTLoss


class SumAndDifference(nn.Module):
    """From left and right to mid and side."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Turn ``(..., 2, time)`` into two signals ``(..., 1, time)``."""
        if x.dim() < 2 or x.shape[-2] != 2:
            raise ValueError(f"input must be stereo, (..., 2, time), but got the shape {list(x.shape)}")
        left, right = x[..., :1, :], x[..., 1:, :]
        return left + right, left - right


class SumAndDifferenceSTFTLoss(nn.Module):
    """The mean of a :class:`MultiResolutionSTFTLoss` on left plus right, and one on left minus right.

    The difference of a mono target is silent, so spectral convergence is very large there unless ``sc_floor`` is set.

    Args:
        fft_sizes: Samples in a frame, for each resolution.
        hop_sizes: Samples from one frame to the next, for each resolution.
        win_lengths: Samples in the window, for each resolution.
        window: A function that makes a window from its length, or the name of one of PyTorch's.
        w_sum: The weight of the sum's loss.
        w_diff: The weight of the difference's.
        output: ``"loss"`` returns the loss. ``"full"`` returns it followed by those two, unweighted.
        **kwargs: Further arguments of the loss, which it holds as ``mrstft``.

    Example:
        >>> target = torch.randn(4, 2, 8000)
        >>> SumAndDifferenceSTFTLoss([512, 128], [128, 32], [512, 128])(2 * target, target)  # 1 + ln 2
        tensor(1.6931)
    """

    def __init__(
        self,
        fft_sizes: Sequence[int],
        hop_sizes: Sequence[int],
        win_lengths: Sequence[int],
        window: WindowChoice = "hann_window",
        w_sum: float = 1.0,
        w_diff: float = 1.0,
        output: str = "loss",
        **kwargs: Any,
    ) -> None:
        super().__init__()
        check_trainable("w_sum", w_sum)
        check_trainable("w_diff", w_diff)
        check_choice("output", output, ["loss", "full"])
        self.w_sum, self.w_diff, self.output = w_sum, w_diff, output
        self.sd = SumAndDifference()
        self.mrstft = MultiResolutionSTFTLoss(fft_sizes, hop_sizes, win_lengths, window, **kwargs)

    def forward(self, input: Tensor, target: Tensor, lengths: Tensor | None = None) -> Any:
        """Compare an estimate with a target, ``(..., 2, time)``. A padded batch's ``lengths`` imply ``per_item``."""
        check_waveform("input", input)
        check_waveform("target", target)
        (mid, side), (true_mid, true_side) = map(self.sd, widened("input", input, "target", target))
        if lengths is not None and input.dim() == 2:
            raise ValueError(f"with lengths, input must have a batch axis in front, but got {list(input.shape)}")
        of_sum, of_difference = self.mrstft(mid, true_mid, lengths), self.mrstft(side, true_side, lengths)
        total = (self.w_sum * of_sum + self.w_diff * of_difference) / 2
        return total if self.output == "loss" else (total, of_sum, of_difference)
