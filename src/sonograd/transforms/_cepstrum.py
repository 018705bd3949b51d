"""Cepstral coefficients."""

from typing import Any

from torch import Tensor

from sonograd._core.tables import TableModule
from sonograd._design.dct import design_dct
from sonograd.functional._mel import apply_bank
from sonograd.transforms._decibels import AmplitudeToDB
from sonograd.transforms._mel import MelSpectrogram


class MFCC(TableModule):
    """Mel-frequency cepstral coefficients: the DCT of a mel spectrogram in decibels.

    The decibels stop 80 below their peak, which is taken over channels, bands and time. So, as in torchaudio, the items
    of a ``(batch, time)`` input affect each other unless ``per_item`` is set. To do without that floor, set
    ``amplitude_to_DB.top_db`` to ``None``. On silence the gradient is zero.

    Args:
        sample_rate: Samples per second.
        n_mfcc: The number of coefficients, at most that of the bands.
        dct_type: Must be 2.
        norm: ``"ortho"`` for the orthonormal DCT, or ``None``.
        log_mels: Take ``ln(mel + 1e-6)`` instead of decibels.
        melkwargs: Further arguments of the :class:`MelSpectrogram`.
        per_item: Take the peak of each index of the first axis alone.

    Example:
        >>> MFCC(n_mfcc=13, melkwargs={"n_mels": 40, "hop_length": 160}, per_item=True)(torch.randn(2, 16000)).shape
        torch.Size([2, 13, 101])
    """

    __constants__ = ("sample_rate", "n_mfcc", "dct_type", "top_db", "log_mels")
    dct_mat: Tensor

    def __init__(
        self,
        sample_rate: int = 16000,
        n_mfcc: int = 40,
        dct_type: int = 2,
        norm: str | None = "ortho",
        log_mels: bool = False,
        melkwargs: dict[str, Any] | None = None,
        *,
        per_item: bool = False,
    ) -> None:
        super().__init__()
        if dct_type != 2:
            raise ValueError(f"dct_type must be 2, but got {dct_type}")
        self.sample_rate = sample_rate
        self.n_mfcc = n_mfcc
        self.dct_type = dct_type
        self.norm = norm
        self.log_mels = log_mels
        self.top_db = 80.0
        self.amplitude_to_DB = AmplitudeToDB(top_db=self.top_db, per_item=per_item)
        self.MelSpectrogram = MelSpectrogram(sample_rate, **(melkwargs or {}))
        n_mels = self.MelSpectrogram.n_mels
        self._register_table("dct_mat", design_dct(n_mfcc, n_mels, norm))
        if n_mfcc > n_mels:
            raise ValueError(f"n_mfcc must be at most n_mels ({n_mels}), but got {n_mfcc}")

    def forward(self, waveform: Tensor) -> Tensor:
        """Transform ``(..., time)`` into ``(..., n_mfcc, time)``."""
        bands = self.MelSpectrogram(waveform)
        levels = (bands + 1e-6).log() if self.log_mels else self.amplitude_to_DB(bands)
        return apply_bank(levels, self.dct_mat, "waveform", "dct_mat")
