"""What a file's own structure says: its format, and whether it ends early, which the decoders keep to themselves."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from sonograd.io import _mp3, _ogg
from sonograd.io._source import Source

_Order = Literal["little", "big"]

#: What programs that write to a pipe put for a size that they do not know yet.
_PLACEHOLDERS = (2**31 - 1, 2**31, 2**32 - 1, 2**63 - 1, 2**64 - 1)

#: SoX's, for WAV and AIFF. It rounds them to whole frames.
_SOX_PLACEHOLDERS = (0x7FFFF000, 0x7F000008)


def _number(source: Source, position: int, width: int, order: _Order = "big") -> int:
    return int.from_bytes(source.read_at(position, width), order)


def _overruns(source: Source, start: int, size: int) -> bool:
    is_unset = size in _PLACEHOLDERS or any(0 <= limit - size < 256 for limit in _SOX_PLACEHOLDERS)
    return not is_unset and start + size > source.size


class _Chunks(NamedTuple):
    """A list of chunks, each a name and a size followed by a body."""

    first: int
    order: _Order
    name_width: int = 4
    size_width: int = 4
    alignment: int = 2
    size_counts_header: bool = False
    audio: bytes = b"data"

    def find_audio(self, source: Source) -> tuple[int, int] | None:
        """Where the samples' chunk has its body, and the size that it states."""
        position, header = self.first, self.name_width + self.size_width
        while position + header <= source.size and (name := source.read_at(position, 4)).strip(b"\0"):
            size = _number(source, position + self.name_width, self.size_width, self.order)
            if self.size_counts_header and size not in _PLACEHOLDERS:
                size = max(size - header, 0)
            if name == self.audio:
                return position + header, size
            position += header + size + -size % self.alignment
        return None

    def is_cut(self, source: Source) -> bool:
        found = self.find_audio(source)
        return found is not None and _overruns(source, *found)


_RIFF = _Chunks(12, "little")


def _rf64_is_cut(source: Source) -> bool:
    found = _RIFF.find_audio(source)
    return found is not None and _overruns(source, found[0], _number(source, 28, 8, "little"))


def _au_is_cut(source: Source) -> bool:
    order: _Order = "big" if source.read_at(0, 1) == b"." else "little"
    return _overruns(source, _number(source, 4, 4, order), _number(source, 8, 4, order))


def _sphere_is_cut(source: Source) -> bool:
    header, size = source.read_at(0, 1024), 1
    for field in (b"sample_count", b"channel_count", b"sample_n_bytes"):
        found = re.search(field + rb" -\w+ (\d+)", header)
        size *= int(found[1]) if found else 0
    return b"embedded" not in header and _overruns(source, 1024, size)  # "embedded" marks compressed samples


def _mp4_is_cut(source: Source) -> bool:
    position, name = 0, b""
    while position + 8 <= source.size:
        size, name = _number(source, position, 4), source.read_at(position + 4, 4)
        size = _number(source, position + 8, 8) if size == 1 else size
        if size < 8:  # 0 stands for the rest of the file
            return False
        position += size
    return name == b"moof" or (position > source.size and name in (b"mdat", b"moov"))


def _matroska_is_cut(source: Source) -> bool:
    position = 0
    while position < source.size:
        # An element starts with an ID and a size. The leading zeros of each say how many more bytes it has.
        id_width = 9 - _number(source, position, 1).bit_length()
        width = 9 - _number(source, position + id_width, 1).bit_length()
        if id_width > 4 or width > 8:
            return id_width <= 4 and position + id_width >= source.size
        is_segment, unknown = source.read_at(position, 4) == b"\x18\x53\x80\x67", 2 ** (7 * width) - 1
        size = _number(source, position + id_width, width) & unknown
        position += id_width + width
        if size != unknown:  # a live recording leaves sizes open, and then the children tell
            position += size
            if is_segment:
                break
    return position > source.size


#: How a file starts, what a message calls it, and the test of its end. FLAC and MP3 state a count of frames instead.
_FORMATS: tuple[tuple[bytes, str, Callable[[Source], bool] | None], ...] = (
    (rb"RIFF....WAVE", "WAV", _RIFF.is_cut),
    (rb"RIFX....WAVE", "WAV", _Chunks(12, "big").is_cut),
    (rb"RF64", "RF64", _rf64_is_cut),
    (rb"riff", "Wave64", _Chunks(40, "little", 16, 8, 8, size_counts_header=True).is_cut),
    (rb"FORM....AIF", "AIFF", _Chunks(12, "big", audio=b"SSND").is_cut),
    (rb"caff", "CAF", _Chunks(8, "big", 4, 8, 1).is_cut),
    (rb"\.snd|dns\.", "AU", _au_is_cut),
    (rb"NIST_1A", "SPHERE", _sphere_is_cut),
    (rb"OggS.{24}\x7fFLAC", "Ogg FLAC", _ogg.is_cut),
    (rb"OggS", "Ogg", _ogg.is_cut),
    (rb"....(ftyp|moov|mdat)", "MP4 (M4A, AAC)", _mp4_is_cut),
    (rb"\x1a\x45\xdf\xa3", "WebM (Matroska)", _matroska_is_cut),
    (rb"fLaC", "FLAC", None),
    (rb"\xff[\xf0\xf1\xf8\xf9]", "AAC", None),
    (_mp3.SYNC, "MP3", None),
    (rb"\x0b\x77", "AC-3", None),
    (rb"\x30\x26\xb2\x75", "WMA (ASF)", None),
    (rb"RIFF....AVI ", "AVI", None),
    (rb"#!AMR", "AMR", None),
    (rb"wvpk", "WavPack", None),
    (rb"MAC ", "Monkey's Audio", None),
    (rb"TTA1", "TTA", None),
    (rb"FLV", "FLV", None),
    (rb"\x47.{187}\x47", "MPEG-TS", None),
)


def _identify(source: Source) -> tuple[str | None, Callable[[Source], bool] | None]:
    opening = source.read_at(_mp3.after_tags(source), 256)
    return next(((name, test) for start, name, test in _FORMATS if re.match(start, opening, re.DOTALL)), (None, None))


def format_name(source: Source) -> str | None:
    """What the first bytes look like."""
    return _identify(source)[0]


def is_cut_off(source: Source) -> bool:
    """Whether the file ends before its container does."""
    test = _identify(source)[1]
    return test is not None and test(source)


def is_unfinished_wav(source: Source) -> bool:
    """Whether samples follow a header that was never updated, and so states that there are none."""
    found = _RIFF.find_audio(source) if source.read_at(0, 4) == b"RIFF" else None
    return found is not None and found[1] == 0 and 8 + _number(source, 4, 4, "little") <= found[0] < source.size
