"""Between torchaudio's options for a file and libsndfile's."""

import warnings
from typing import NamedTuple

import numpy as np
import torch

from sonograd._core.checks import check_choice, check_number, check_range


class Subtype(NamedTuple):
    """One way of storing a sample, in both vocabularies."""

    name: str
    encoding: str
    bits: int | None = None


_U8, _S8 = Subtype("PCM_U8", "PCM_U", 8), Subtype("PCM_S8", "PCM_S", 8)
_S16, _S24, _S32 = (Subtype(f"PCM_{bits}", "PCM_S", bits) for bits in (16, 24, 32))
_F32, _F64 = Subtype("FLOAT", "PCM_F", 32), Subtype("DOUBLE", "PCM_F", 64)
_COMPANDED = Subtype("ULAW", "ULAW", 8), Subtype("ALAW", "ALAW", 8)
_SIGNED, _UNSIGNED = ((_S16, _S24, _S32, byte, _F32, _F64, *_COMPANDED) for byte in (_S8, _U8))
_VORBIS, _OPUS, _MP3 = Subtype("VORBIS", "VORBIS"), Subtype("OPUS", "OPUS"), Subtype("MPEG_LAYER_III", "MP3")

#: libsndfile's name of each format, and its subtypes. Of those that meet a request, the first is taken.
_FORMATS = {
    "wav": ("WAV", (_S32, _S24, _S16, _U8, _F32, _F64, *_COMPANDED)),
    "flac": ("FLAC", (_S16, _S24, _S8)),
    "ogg": ("OGG", (_VORBIS, _OPUS)),
    "opus": ("OGG", (_OPUS,)),
    "mp3": ("MP3", (_MP3,)),
    "sph": ("NIST", (_S32, _S24, _S16, _S8, *_COMPANDED)),
    "nist": ("NIST", (_S16, _S24, _S32, _S8, *_COMPANDED)),
    **{format: (format.upper(), _SIGNED) for format in ("aiff", "au", "caf")},
    **{format: (format.upper(), _UNSIGNED) for format in ("rf64", "w64")},
}
_ALIASES = {"aif": "aiff", "nis": "nist", "oga": "ogg", "vorbis": "ogg"}

#: Left to itself, a WAV file stores what the tensor holds.
_WAV_DEFAULTS = {torch.uint8: _U8, torch.int16: _S16, torch.int32: _S32, torch.float64: _F64}

#: Where Vorbis and Opus keep each of WAV's channels: the centre is second, and the subwoofer last.
_ORDERS = [0, 2, 1], [0, 2, 1, 3, 4], [0, 2, 1, 5, 3, 4], [0, 2, 1, 6, 5, 3, 4], [0, 2, 1, 7, 5, 6, 3, 4]
OGG_CHANNELS = {len(order): order for order in _ORDERS}

_ENCODINGS = ["PCM_S", "PCM_U", "PCM_F", "ULAW", "ALAW", "FLAC", "VORBIS", "OPUS", "MP3"]


def choose(format: str, encoding: str | None, bits: int | None, dtype: torch.dtype) -> tuple[str, Subtype]:
    """The format and subtype that libsndfile is to write."""
    format = _ALIASES.get(format.lower(), format.lower())
    check_choice("format", format, list(_FORMATS))
    name, subtypes = _FORMATS[format]
    if not encoding and not bits:
        return name, _WAV_DEFAULTS.get(dtype, _F32) if format == "wav" else subtypes[0]
    if encoding:
        check_choice("encoding", encoding.upper(), _ENCODINGS)
    if bits not in (None, 0, 8, 16, 24, 32, 64):
        raise ValueError(f"bits_per_sample must be 8, 16, 24, 32 or 64, but got {bits}")

    def distance(subtype: Subtype) -> tuple[int, bool]:
        has_encoding = not encoding or encoding.upper() in (subtype.encoding, name)
        return abs(bits - (subtype.bits or 0)) if bits else 0, not has_encoding

    best = min(subtypes, key=distance)
    if any(distance(best)):
        warnings.warn(f"{format} has no encoding and bits of {encoding, bits}; using {best[1:]}", stacklevel=3)
    return name, best


def choose_level(compression: float | None, codec: str, rate: int, n_channels: int) -> tuple[float | None, str | None]:
    """The level, from 0 for the largest file to 1, and the mode. From 1000 on, ``compression`` is in bit/s."""
    # Unless it is given a bit rate, the surround encoder drops the treble.
    kbps = 64.0 * n_channels if codec == "OPUS" and 3 <= n_channels <= 8 else 0
    if compression is not None:
        check_number("compression", compression)
        if compression < 1000 and codec in ("FLAC", "VORBIS"):
            check_range("compression", compression, *((0, 8) if codec == "FLAC" else (-1, 10)))
            return compression / 8 if codec == "FLAC" else 1 - max(compression, 0) / 10, None
        if compression >= 1000 and codec in ("MP3", "OPUS"):
            kbps = compression / 1000
        else:
            warnings.warn(f"compression={compression} has no effect on {codec}", stacklevel=3)
    if codec != "MP3" or not kbps:
        return np.interp(kbps / n_channels, (6, 256), (1, 0)) if kbps else None, None
    least, most = (32, 320) if rate >= 32000 else (8, 160) if rate >= 16000 else (8, 64)
    # At a constant rate, a packet must have room for the 192 bytes of the header that gives the exact length. It has
    # 144 or 72 times the bits of a sample. libsndfile rounds the bit rate down.
    mode = "CONSTANT" if kbps * 1000 * (144 if rate >= 32000 else 72) >= 192 * rate else "AVERAGE"
    return np.interp(max(kbps, least) + 0.5, (least, most), (1, 0)), mode


def describe_subtype(format: str, name: str) -> tuple[str, int]:
    """The encoding and the bits of a sample, which are 0 for a lossy codec."""
    for subtype in (subtype for _, subtypes in _FORMATS.values() for subtype in subtypes):
        if subtype.name == name:
            return "FLAC" if format == "FLAC" else subtype.encoding, subtype.bits or 0
    family, _, bits = name.partition("_")
    if family in ("ALAC", "DPCM", "DWVW") and bits.isdigit():
        return family, int(bits)
    return {"MPEG_LAYER_I": "MP1", "MPEG_LAYER_II": "MP2"}.get(name, name), 0
