"""The strength of each pitch class, whatever its octave."""

import math

from torch import Tensor

from sonograd._core.buffers import TableModule
from sonograd._core.checks import check_frequency, check_integer, check_positive, check_range
from sonograd._core.modes import is_plain
from sonograd._design.banks import check_bank, design_chroma_bank, design_octave_folding
from sonograd._design.constant_q import C1, count_most_bins
from sonograd.functional._chroma import check_norm, normalize_frames
from sonograd.functional._mel import analyse_bands, apply_bank
from sonograd.streaming._plan import reach_of
from sonograd.streaming._rules import Overlapping, Rule
from sonograd.transforms._constant_q import CQT
from sonograd.transforms._spectrogram import Spectrogram


class _Chroma(TableModule):
    fb: Tensor

    def __init__(self, bank: Tensor, norm: float | None) -> None:
        super().__init__()
        check_norm(norm)
        self.n_chroma, self.norm = bank.shape[1], norm
        self._register_table("fb", bank, persistent=False)

    def extra_repr(self) -> str:
        """The settings, for ``print(module)``."""
        return f"n_chroma={self.n_chroma}, norm={self.norm}"


class ChromaCQT(_Chroma):
    """Pitch classes from C upwards, summed over the octaves of a :class:`CQT`, which is held as ``cqt``.

    This is librosa's ``chroma_cqt`` with ``tuning=0``. Unlike :class:`ChromaSpectrogram`, it tells low notes apart.
    A silent frame gives zeros and gets no gradient. Under a ``norm``, that of a quiet frame is large.

    Args:
        sample_rate: Samples per second.
        hop_length: Samples from one frame to the next.
        f_min: The frequency of the lowest bin in Hz; by default the note C1. Move it to follow another tuning.
        n_octaves: The octaves that are added up.
        bins_per_octave: A multiple of ``n_chroma``.
        n_chroma: The classes in an octave.
        norm: Each frame is divided by this norm of its classes: ``math.inf`` for the largest, 1, 2, or ``None``.

    Example:
        >>> a4 = torch.sin(2 * torch.pi * 440 / 22050 * torch.arange(22050))
        >>> "C C# D D# E F F# G G# A A# B".split()[ChromaCQT()(a4)[:, 20].argmax()]
        'A'
    """

    def __init__(
        self,
        sample_rate: float = 22050,
        hop_length: int = 512,
        f_min: float = C1,
        n_octaves: int = 7,
        bins_per_octave: int = 36,
        *,
        n_chroma: int = 12,
        norm: float | None = math.inf,
    ) -> None:
        n_chroma, n_octaves = check_integer("n_chroma", n_chroma, 1, "bands"), check_integer("n_octaves", n_octaves)
        most = count_most_bins(sample_rate, f_min, bins_per_octave) // int(bins_per_octave)
        if bins_per_octave % n_chroma != 0:
            raise ValueError(f"bins_per_octave must be a multiple of n_chroma ({n_chroma}), but got {bins_per_octave}")
        if n_octaves > most:
            raise ValueError(
                f"n_octaves must be at most {most} for f_min={f_min:g}, or the top bin lies above the Nyquist "
                f"frequency ({sample_rate / 2:g} Hz), but got {n_octaves}"
            )
        cqt = CQT(sample_rate, hop_length, f_min, n_octaves * int(bins_per_octave), bins_per_octave)
        super().__init__(design_octave_folding(cqt.f_min, cqt.n_bins, cqt.bins_per_octave, n_chroma), norm)
        self.cqt = cqt

    def output_lengths(self, lengths: Tensor) -> Tensor:
        """The frames of clips that have these numbers of samples."""
        return self.cqt.output_lengths(lengths)

    def forward(self, waveform: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Transform ``(..., time)`` into ``(..., n_chroma, frame)``, for a padded batch up to its ``lengths``."""
        return normalize_frames(apply_bank(self.cqt(waveform, lengths), self.fb), self.norm)

    def streaming_rule(self) -> Rule:
        """That of the constant-Q transform."""
        return Overlapping(reach_of(self.cqt, CQT))


class ChromaSpectrogram(_Chroma):
    """Pitch classes from C upwards, gathered from a :class:`Spectrogram`, which is held as ``spectrogram``.

    This is librosa's ``chroma_stft`` for a given ``tuning``. A bin goes to the classes nearest to it, and counts most
    around 880 Hz. A silent frame gives zeros and gets no gradient. Under a ``norm``, that of a quiet frame is large.

    Args:
        sample_rate: Samples per second.
        n_fft: Samples in a frame.
        hop_length: Samples from one frame to the next.
        win_length: Samples in the Hann window; by default ``n_fft``.
        n_chroma: The classes in an octave.
        tuning: How far the note A lies above 440 Hz, as a fraction of a class.
        power: The exponent of the magnitude, applied before the classes are summed.
        center: Centre frame ``t`` on sample ``t * hop_length``.
        pad_mode: How centring pads: ``"constant"``, ``"reflect"``, ``"replicate"`` or ``"circular"``.
        norm: Each frame is divided by this norm of its classes: ``math.inf`` for the largest, 1, 2, or ``None``.

    Example:
        >>> ChromaSpectrogram(22050)(torch.randn(2, 22050)).shape
        torch.Size([2, 12, 44])
    """

    def __init__(
        self,
        sample_rate: float = 22050,
        n_fft: int = 2048,
        hop_length: int = 512,
        *,
        win_length: int | None = None,
        n_chroma: int = 12,
        tuning: float = 0.0,
        power: float = 2.0,
        center: bool = True,
        pad_mode: str = "constant",
        norm: float | None = math.inf,
    ) -> None:
        check_frequency("sample_rate", sample_rate)
        check_range("tuning", tuning, -1, 1)
        check_positive("power", power)
        spectrogram = Spectrogram(n_fft, win_length, hop_length, power=power, center=center, pad_mode=pad_mode)
        _, n_chroma = check_bank(spectrogram.n_fft // 2 + 1, "n_chroma", n_chroma)
        # Classes that are tuned up stand where the standard ones would if the clip were played more slowly.
        slower = float(sample_rate) * 2 ** (-float(tuning) / n_chroma)
        super().__init__(design_chroma_bank(spectrogram.n_fft, slower, n_chroma), norm)
        self.sample_rate, self.tuning, self.spectrogram = sample_rate, tuning, spectrogram

    def output_lengths(self, lengths: Tensor) -> Tensor:
        """The frames of clips that have these numbers of samples."""
        return self.spectrogram.output_lengths(lengths)

    def forward(self, waveform: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Transform ``(..., time)`` into ``(..., n_chroma, frame)``, for a padded batch up to its ``lengths``."""
        stft = self.spectrogram
        if is_plain(stft, Spectrogram):
            chroma = analyse_bands(waveform, stft.window, stft._settings(), lengths, self.fb, "fb")
        else:
            chroma = apply_bank(stft(waveform, lengths), self.fb)
        return normalize_frames(chroma, self.norm)

    def streaming_rule(self) -> Rule:
        """That of the spectrogram."""
        return Overlapping(reach_of(self.spectrogram, Spectrogram))
