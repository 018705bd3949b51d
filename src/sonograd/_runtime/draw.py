"""Random arguments for the sample call of an operation."""

from dataclasses import dataclass, field
from typing import TypeVar

import torch
from torch import Tensor

from sonograd._core.framing import Framing, centred

_Option = TypeVar("_Option")


@dataclass
class Draw:
    """Tensors on the CPU that are the same in every process, and leave PyTorch's own random numbers alone.

    A sample should be well conditioned and have no kinks, so that float32 and float64 agree on it in every value.
    """

    #: That of the operation's first argument.
    dtype: torch.dtype
    n_rows: int = 2
    #: How long the signals are, in *steps*. Each sample chooses a step such that this many fill several CUDA blocks.
    n_steps: int = 40
    #: A sample is drawn once for each *take*, and there are as many as ``one_of`` was ever given options.
    take: int = 0
    n_takes: int = field(default=1, init=False)
    _generator: torch.Generator = field(default_factory=lambda: torch.Generator().manual_seed(0))

    def one_of(self, *options: _Option) -> _Option:
        """This take's option. Between them, the takes of a sample must reach every branch of its kernels."""
        self.n_takes = max(self.n_takes, len(options))
        return options[self.take % len(options)]

    def noise(self, *shape: int) -> Tensor:
        """Normal noise, whose gradient is to be compared."""
        return torch.randn(shape, dtype=self.dtype, device="cpu", generator=self._generator, requires_grad=True)

    def length(self, step: int) -> int:
        """A number of samples that is no multiple of the step."""
        return self.n_steps * step + 3

    def signal(self, step: int) -> Tensor:
        """Noise ``(row, time)``."""
        return self.noise(self.n_rows, self.length(step))

    def table(self, *shape: int) -> Tensor:
        """Constants from 0.5 to 1.5 in float32. As a window, they have no symmetry and no zeros to hide a fault."""
        return 0.5 + torch.rand(shape, dtype=torch.float32, device="cpu", generator=self._generator)

    def integers(self, low: int, high: int, *shape: int) -> Tensor:
        """From ``low`` to ``high``, with both."""
        return torch.randint(low, high + 1, shape, device="cpu", generator=self._generator)

    def lengths(self, most: int) -> Tensor:
        """A length for each row. The first is full, and the others more than half full."""
        lengths = self.integers(most // 2 + 1, most, self.n_rows)
        lengths[0] = most
        return lengths

    def any_lengths(self, most: int) -> Tensor | None:
        """The same in the first take, and none in the second."""
        return self.one_of(self.lengths(most), None)

    def frames(self, n_fft: int) -> tuple[Tensor, Tensor, Framing]:
        """A signal, a window and their framing, for an FFT of this size."""
        framing = centred(n_fft, n_fft // 4 + 1, self.one_of("reflect", "constant"))
        return self.signal(max(n_fft, 256) // 4), self.table(n_fft - n_fft // 4), framing

    def bank(self, n_fft: int) -> Tensor:
        """Weights ``(bin, band)``, for overlapping bands of which the last is empty."""
        n_bins, n_bands = n_fft // 2 + 1, min(n_fft // 8 + 2, 150)
        places = torch.arange(n_bins, device="cpu")[:, None] * (n_bands - 2) // n_bins
        gaps = torch.arange(n_bands, device="cpu") - places
        bank = self.table(n_bins, n_bands) * ((gaps == 0) | (gaps == 1))
        return self.one_of(bank, bank.T.contiguous().T)
