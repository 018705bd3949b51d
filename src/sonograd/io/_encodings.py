"""From torchaudio's ``format``, ``encoding`` and ``bits_per_sample`` to libsndfile's format and subtype."""

from typing import NamedTuple

import torch

from sonograd._core.checks import check_choice


class Subtype(NamedTuple):
    """One way of storing a sample, in both vocabularies."""

    name: str
    encoding: str | None = None
    bits: int | None = None


_U8, _S8 = Subtype("PCM_U8", "PCM_U", 8), Subtype("PCM_S8", "PCM_S", 8)
_S16, _S24, _S32 = (Subtype(f"PCM_{bits}", "PCM_S", bits) for bits in (16, 24, 32))
_F32, _F64 = Subtype("FLOAT", "PCM_F", 32), Subtype("DOUBLE", "PCM_F", 64)
_COMPANDED = Subtype("ULAW", "ULAW", 8), Subtype("ALAW", "ALAW", 8)

#: libsndfile's name of each format, and its subtypes. Of those that meet a request, the first is taken.
_FORMATS = {
    "wav": ("WAV", (_S32, _S24, _S16, _U8, _F32, _F64, *_COMPANDED)),
    "flac": ("FLAC", (_S16, _S24, _S8)),
    "ogg": ("OGG", (Subtype("VORBIS"),)),
    "opus": ("OGG", (Subtype("OPUS"),)),
    "mp3": ("MP3", (Subtype("MPEG_LAYER_III"),)),
    "sph": ("NIST", (_S32, _S24, _S16, _S8, *_COMPANDED)),
    "aiff": ("AIFF", (_S16, _S24, _S32, _S8, _F32, _F64, *_COMPANDED)),
    "au": ("AU", (_S16, _S24, _S32, _S8, _F32, _F64, *_COMPANDED)),
    "caf": ("CAF", (_S16, _S24, _S32, _S8, _F32, _F64, *_COMPANDED)),
    "rf64": ("RF64", (_S16, _S24, _S32, _U8, _F32, _F64, *_COMPANDED)),
    "w64": ("W64", (_S16, _S24, _S32, _U8, _F32, _F64, *_COMPANDED)),
}
_ALIASES = {"aif": "aiff", "nis": "sph", "nist": "sph", "oga": "ogg", "vorbis": "ogg"}

#: Left to itself, a WAV file stores what the tensor holds.
_WAV_DEFAULTS = {torch.uint8: _U8, torch.int16: _S16, torch.int32: _S32, torch.float64: _F64}


def choose(format: str, encoding: str | None, bits_per_sample: int | None, dtype: torch.dtype) -> tuple[str, Subtype]:
    """The format and subtype that libsndfile is to write."""
    format = _ALIASES.get(format.lower(), format.lower())
    check_choice("format", format, list(_FORMATS))
    name, subtypes = _FORMATS[format]
    if format == "wav" and encoding is None and bits_per_sample is None:
        return name, _WAV_DEFAULTS.get(dtype, _F32)
    for subtype in subtypes:
        if encoding in (None, subtype.encoding) and bits_per_sample in (None, subtype.bits):
            return name, subtype
    allowed = ", ".join(f"({subtype.encoding!r}, {subtype.bits})" for subtype in subtypes)
    raise ValueError(
        f"for {format}, (encoding, bits_per_sample) must be one of {allowed}, but got ({encoding!r}, {bits_per_sample})"
    )
