"""The log-mel front ends of vocoders and codecs. Their arguments are those of ``MelSpectrogram``.

In the formulas, ``P`` is the power of the STFT under a Hann window, and ``B`` the mel bank.
"""

from typing import Any

from sonograd.presets._log_mel import Guard, LogMel
from sonograd.transforms import MelSpectrogram

_SLANEY: dict[str, Any] = {"norm": "slaney", "mel_scale": "slaney"}


def hifigan_mel(
    sample_rate: int = 22050,
    n_fft: int = 1024,
    win_length: int | None = None,
    hop_length: int = 256,
    f_min: float = 0.0,
    f_max: float | None = 8000.0,
    n_mels: int = 80,
) -> LogMel:
    """HiFi-GAN's ``mel_spectrogram`` (jik876/hifi-gan 4769534), by default with the settings of V1.

    It is ``ln max(B sqrt(P + 1e-9), 1e-5)``, with Slaney's bands and ``padding="same"``. HiFi-GAN's loss is 45 times
    the mean absolute difference of this with ``f_max=None``.

    Example:
        >>> hifigan_mel()(torch.randn(2, 8000)).shape
        torch.Size([2, 80, 31])
    """
    mel = MelSpectrogram(
        sample_rate, n_fft, win_length, hop_length, f_min, f_max, n_mels=n_mels, padding="same", **_SLANEY
    )
    return LogMel(mel, Guard(floor=1e-5), root_guard=Guard(offset=1e-9))


def bigvgan_mel(
    sample_rate: int = 24000,
    n_fft: int = 1024,
    win_length: int | None = None,
    hop_length: int = 256,
    f_min: float = 0.0,
    f_max: float | None = None,
    n_mels: int = 100,
) -> LogMel:
    """BigVGAN's ``mel_spectrogram`` (NVIDIA/BigVGAN 7d2b454): :func:`hifigan_mel`, by default for the 24 kHz models.

    Example:
        >>> bigvgan_mel()(torch.randn(2, 8000)).shape
        torch.Size([2, 100, 31])
    """
    return hifigan_mel(sample_rate, n_fft, win_length, hop_length, f_min, f_max, n_mels)


def vits_mel(
    sample_rate: int = 22050,
    n_fft: int = 1024,
    win_length: int | None = None,
    hop_length: int = 256,
    f_min: float = 0.0,
    f_max: float | None = None,
    n_mels: int = 80,
) -> LogMel:
    """VITS's ``wav_to_mel``, as Coqui has it (coqui-ai/TTS dbf1a08a).

    It is ``ln max(B sqrt(P + 1e-6), 1e-5)``, with Slaney's bands and ``padding="same"``.

    Example:
        >>> vits_mel()(torch.randn(2, 8000)).shape
        torch.Size([2, 80, 31])
    """
    mel = MelSpectrogram(
        sample_rate, n_fft, win_length, hop_length, f_min, f_max, n_mels=n_mels, padding="same", **_SLANEY
    )
    return LogMel(mel, Guard(floor=1e-5), root_guard=Guard(offset=1e-6))


def pwg_mel(
    sample_rate: int = 22050,
    n_fft: int = 1024,
    win_length: int | None = None,
    hop_length: int = 256,
    f_min: float = 80.0,
    f_max: float | None = 7600.0,
    n_mels: int = 80,
) -> LogMel:
    """Parallel WaveGAN's ``MelSpectrogram`` (kan-bayashi/ParallelWaveGAN 8674037).

    It is ``log10 max(B sqrt(max(P, 1e-10)), 1e-10)``, with Slaney's bands and centred frames.

    Example:
        >>> pwg_mel()(torch.randn(2, 8000)).shape
        torch.Size([2, 80, 32])
    """
    mel = MelSpectrogram(sample_rate, n_fft, win_length, hop_length, f_min, f_max, n_mels=n_mels, **_SLANEY)
    return LogMel(mel, Guard(floor=1e-10), base=10, root_guard=Guard(floor=1e-10))


def vocos_mel(
    sample_rate: int = 24000,
    n_fft: int = 1024,
    win_length: int | None = None,
    hop_length: int = 256,
    f_min: float = 0.0,
    f_max: float | None = None,
    n_mels: int = 100,
    *,
    padding: str | None = None,
) -> LogMel:
    """Vocos's ``MelSpectrogramFeatures`` (gemelo-ai/vocos c859e3b).

    It is ``ln max(B sqrt(P), 1e-7)``, with HTK's bands. ``padding`` is ``"same"``, or ``None`` or ``"center"`` for
    centred frames.

    Example:
        >>> vocos_mel()(torch.randn(2, 8000)).shape
        torch.Size([2, 100, 32])
    """
    mel = MelSpectrogram(
        sample_rate, n_fft, win_length, hop_length, f_min, f_max, n_mels=n_mels, power=1.0, padding=padding
    )
    return LogMel(mel, Guard(floor=1e-7))


def audiocraft_mel(
    sample_rate: int = 22050,
    n_fft: int = 1024,
    win_length: int | None = None,
    hop_length: int = 256,
    f_min: float = 0.0,
    f_max: float | None = None,
    n_mels: int = 80,
    *,
    normalized: bool = False,
) -> LogMel:
    """AudioCraft's ``MelSpectrogramWrapper`` (facebookresearch/audiocraft 896ec7c).

    It is ``log10(B P + 1e-5)``, with HTK's bands and ``padding="same_ceil"``. The original merges the channels with the
    bands, which is ``flatten(1, 2)`` of this.

    Example:
        >>> audiocraft_mel()(torch.randn(2, 8000)).shape
        torch.Size([2, 80, 32])
    """
    mel = MelSpectrogram(
        sample_rate,
        n_fft,
        win_length,
        hop_length,
        f_min,
        f_max,
        n_mels=n_mels,
        normalized=normalized,
        padding="same_ceil",
    )
    return LogMel(mel, Guard(offset=1e-5), base=10)
