"""The tables of one resolution of a loss."""

from torch import Tensor

from sonograd._core.buffers import TableModule
from sonograd.functional._spectrogram import choose_normalization, normalizer


class Scale(TableModule):
    """A window, with any normalisation in it, and perhaps a bank. They follow from the settings, and are not saved."""

    window: Tensor
    fb: Tensor | None

    def __init__(
        self, n_fft: int, hop_length: int, window: Tensor, normalized: bool | str, bank: Tensor | None = None
    ) -> None:
        super().__init__()
        self.n_fft, self.hop_length = n_fft, hop_length
        if normalization := choose_normalization(normalized if isinstance(normalized, str) else bool(normalized)):
            window = window / normalizer(window, normalization, n_fft)
        self._register_table("window", window, persistent=False)
        if bank is None:
            self.fb = None
        else:
            self._register_table("fb", bank, persistent=False)
