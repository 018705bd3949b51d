"""The STFT loss on mel bands and on pitch classes."""

from typing import Any

from sonograd.losses._stft import STFTLoss


class MelSTFTLoss(STFTLoss):
    """:class:`STFTLoss` with ``scale="mel"`` and ``n_mels`` bands. It takes all other arguments of that class.

    Example:
        >>> target = torch.randn(4, 8000)
        >>> MelSTFTLoss(16000, n_mels=80)(2 * target, target)  # 1 + ln 2
        tensor(1.6931)
    """

    def __init__(
        self,
        sample_rate: float,
        fft_size: int = 1024,
        hop_size: int = 256,
        win_length: int = 1024,
        window: str = "hann_window",
        w_sc: float = 1.0,
        w_log_mag: float = 1.0,
        w_lin_mag: float = 0.0,
        w_phs: float = 0.0,
        n_mels: int = 128,
        **kwargs: Any,
    ) -> None:
        weights = w_sc, w_log_mag, w_lin_mag, w_phs
        super().__init__(fft_size, hop_size, win_length, window, *weights, sample_rate, "mel", n_mels, **kwargs)


class ChromaSTFTLoss(STFTLoss):
    """:class:`STFTLoss` with ``scale="chroma"`` and ``n_chroma`` classes. It takes all other arguments of that class.

    Example:
        >>> target = torch.randn(4, 8000)
        >>> ChromaSTFTLoss(16000)(2 * target, target)  # 1 + ln 2
        tensor(1.6931)
    """

    def __init__(
        self,
        sample_rate: float,
        fft_size: int = 1024,
        hop_size: int = 256,
        win_length: int = 1024,
        window: str = "hann_window",
        w_sc: float = 1.0,
        w_log_mag: float = 1.0,
        w_lin_mag: float = 0.0,
        w_phs: float = 0.0,
        n_chroma: int = 12,
        **kwargs: Any,
    ) -> None:
        weights = w_sc, w_log_mag, w_lin_mag, w_phs
        super().__init__(fft_size, hop_size, win_length, window, *weights, sample_rate, "chroma", n_chroma, **kwargs)
