"""The constant-Q transform."""

import torch
from torch import Tensor

from sonograd._core.buffers import TableModule
from sonograd._core.framing import count_each_frames
from sonograd._design.constant_q import C1, design_constant_q, plan_constant_q
from sonograd.functional._constant_q import analyse_constant_q, check_power, framing_of
from sonograd.functional._lengths import as_lengths
from sonograd.streaming._reach import of_frames
from sonograd.streaming._rules import Overlapping, Rule


class CQT(TableModule):
    """The constant-Q or variable-Q transform on librosa's scale; :func:`sonograd.functional.cqt` has its definition.

    The buffer ``filters`` follows from the settings, and is not saved in checkpoints. So the settings other than
    ``power`` can be read, but not changed.

    Args:
        sample_rate: Samples per second.
        hop_length: Samples from one frame to the next, any number. Frame ``t`` is centred on sample ``t * hop_length``.
        f_min: The frequency of the lowest bin in Hz; by default the note C1.
        n_bins: The number of bins. The highest must not lie above the Nyquist frequency.
        bins_per_octave: 12 gives a bin to each semitone.
        gamma: Hz to add to every bandwidth, which shortens the windows of the low bins.
        power: The exponent of the magnitude, above zero, or ``None`` for the complex transform.

    Example:
        >>> CQT(44100, hop_length=441, n_bins=8 * 24, bins_per_octave=24)(torch.randn(2, 44100)).shape
        torch.Size([2, 192, 101])
    """

    filters: Tensor

    sample_rate = property(lambda self: self._plan.sample_rate)
    hop_length = property(lambda self: self._plan.hop_length)
    f_min = property(lambda self: self._plan.tuning.f_min)
    n_bins = property(lambda self: self._plan.n_bins)
    bins_per_octave = property(lambda self: self._plan.tuning.bins_per_octave)
    gamma = property(lambda self: self._plan.tuning.gamma)

    def __init__(
        self,
        sample_rate: float = 22050,
        hop_length: int = 512,
        f_min: float = C1,
        n_bins: int = 84,
        bins_per_octave: int = 12,
        *,
        gamma: float = 0.0,
        power: float | None = 1.0,
    ) -> None:
        super().__init__()
        check_power(power)
        self._plan, self.power = plan_constant_q(sample_rate, hop_length, f_min, n_bins, bins_per_octave, gamma), power
        self._register_table("filters", design_constant_q(self._plan, torch.device("cpu")), persistent=False)

    def extra_repr(self) -> str:
        """The settings, for ``print(module)``."""
        names = "sample_rate", "hop_length", "f_min", "n_bins", "bins_per_octave", "gamma"
        return ", ".join(f"{name}={getattr(self, name):g}" for name in names) + f", power={self.power}"

    def output_lengths(self, lengths: Tensor) -> Tensor:
        """The frames of clips that have these numbers of samples."""
        return count_each_frames(as_lengths(lengths), framing_of(self._plan))

    def forward(self, waveform: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Transform ``(..., time)`` into ``(..., n_bins, frame)``, for a padded batch up to each item's ``lengths``."""
        return analyse_constant_q(waveform, self.filters, self._plan, self.power, lengths)

    def streaming_rule(self) -> Rule:
        """A frame waits for half of the longest window, and a little more for the decimators."""
        return Overlapping(of_frames(framing_of(self._plan)))
