"""Between torchaudio's ``format``, ``encoding`` and ``bits_per_sample`` and libsndfile's format and subtype."""

from typing import NamedTuple

import torch

from sonograd._core.checks import check_choice


class Subtype(NamedTuple):
    """One way of storing a sample, in both vocabularies."""

    name: str
    encoding: str
    bits: int | None = None


_U8, _S8 = Subtype("PCM_U8", "PCM_U", 8), Subtype("PCM_S8", "PCM_S", 8)
_S16, _S24, _S32 = (Subtype(f"PCM_{bits}", "PCM_S", bits) for bits in (16, 24, 32))
_F32, _F64 = Subtype("FLOAT", "PCM_F", 32), Subtype("DOUBLE", "PCM_F", 64)
_COMPANDED = Subtype("ULAW", "ULAW", 8), Subtype("ALAW", "ALAW", 8)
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
    "aiff": ("AIFF", (_S16, _S24, _S32, _S8, _F32, _F64, *_COMPANDED)),
    "au": ("AU", (_S16, _S24, _S32, _S8, _F32, _F64, *_COMPANDED)),
    "caf": ("CAF", (_S16, _S24, _S32, _S8, _F32, _F64, *_COMPANDED)),
    "rf64": ("RF64", (_S16, _S24, _S32, _U8, _F32, _F64, *_COMPANDED)),
    "w64": ("W64", (_S16, _S24, _S32, _U8, _F32, _F64, *_COMPANDED)),
}
_ALIASES = {"aif": "aiff", "nis": "nist", "oga": "ogg", "vorbis": "ogg"}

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
        if encoding in (None, subtype.encoding, subtype.encoding.lower()) and bits_per_sample in (None, subtype.bits):
            return name, subtype
    allowed = ", ".join(f"({subtype.encoding!r}, {subtype.bits})" for subtype in subtypes)
    raise ValueError(
        f"for {format}, (encoding, bits_per_sample) must be one of {allowed}, but got ({encoding!r}, {bits_per_sample})"
    )


def describe_subtype(format: str, name: str) -> tuple[str, int]:
    """The encoding and the bits of a sample, which are 0 for a lossy codec."""
    for subtype in (subtype for _, subtypes in _FORMATS.values() for subtype in subtypes):
        if subtype.name == name:
            return "FLAC" if format == "FLAC" else subtype.encoding, subtype.bits or 0
    family, _, bits = name.partition("_")
    if family in ("ALAC", "DPCM", "DWVW") and bits.isdigit():
        return family, int(bits)
    return {"MPEG_LAYER_I": "MP1", "MPEG_LAYER_II": "MP2"}.get(name, name), 0
