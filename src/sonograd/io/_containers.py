"""What a file's own structure says: its format, and where it ends."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from sonograd.io import _ogg
from sonograd.io._source import Source

_Order = Literal["little", "big"]

#: What programs that write to a pipe put for a size that they do not know yet.
_PLACEHOLDERS = (2**31 - 1, 2**31, 2**32 - 1, 2**63 - 1, 2**64 - 1)

#: SoX's, for WAV and AIFF. It rounds them to whole frames.
_SOX_PLACEHOLDERS = (0x7FFFF000, 0x7F000008)

_EBML = b"\x1a\x45\xdf\xa3"

#: The most frames in a packet of MP3.
MP3_PACKET = 1152


def _number(source: Source, position: int, width: int, order: _Order = "big") -> int:
    return int.from_bytes(source.read_at(position, width), order)


def _end(source: Source, start: int, size: int) -> int | None:
    """Where the samples end, or ``None`` if they go on past a size that was never filled in, or that wrapped around."""
    is_unset = size in _PLACEHOLDERS or any(0 <= limit - size < 256 for limit in _SOX_PLACEHOLDERS)
    laps, rest = divmod(source.size - start - size, 2**32)
    is_unfinished = size == 0 and start < source.size and source.read_at(start, 4) != b"RIFF"
    if is_unfinished or (is_unset and start + size < source.size) or (laps > 0 and rest < 2**16):
        return None
    return min(start + size, source.size) if is_unset else start + size


class _Chunks(NamedTuple):
    """A list of chunks, each a name and a size followed by a body."""

    first: int
    order: _Order
    name_width: int = 4
    size_width: int = 4
    alignment: int = 2
    size_counts_header: bool = False
    audio: bytes = b"data"

    def end(self, source: Source) -> int | None:
        """Where the samples end, or the last whole chunk after them."""
        position, end, width = self.first, None, self.name_width + self.size_width
        while len(header := source.read_at(position, width)) == width and (name := header[:4]).strip(b"\0"):
            size, body = int.from_bytes(header[self.name_width :], self.order), position + width
            if self.size_counts_header and size not in _PLACEHOLDERS:
                size = max(size - width, 0)
            if end is None and name == self.audio:
                size = _number(source, 28, 8, "little") if source.read_at(0, 4) == b"RF64" else size
                end = _end(source, body, size) or 0
            elif end is not None:
                if body + size > source.size or not re.fullmatch(rb"(?i)(?!RIF|RF64|FORM|caff|data)[ -~]{4}", name):
                    break
                end = body + size
            position = body + size
            if end is None or not source.read_at(position, 1).isalpha():  # some programs forget to align a last chunk
                position += -size % self.alignment
        return end or None


def _au_end(source: Source) -> int | None:
    order: _Order = "big" if source.read_at(0, 1) == b"." else "little"
    return _end(source, _number(source, 4, 4, order), _number(source, 8, 4, order))


def _sphere_end(source: Source) -> int | None:
    header, size = source.read_at(0, 1024), 1
    for field in (b"sample_count", b"channel_count", b"sample_n_bytes"):
        found = re.search(field + rb" -\w+ (\d+)", header)
        size *= int(found[1]) if found else 0
    return _end(source, 1024, size) if size and b"embedded" not in header else None  # that marks compressed samples


def _mp3_end(source: Source) -> int | None:
    """The Xing header is optional, and so are its counts of packets and of bytes. With only the first, this is 0."""
    header = re.search(rb"(?:Xing|Info)\0\0\0(.)....(....)", source.read_at(0, 56), re.DOTALL)
    if header is None or not header[1][0] & 1:
        return None
    return int.from_bytes(header[2], "big") if header[1][0] & 2 else 0


def _mp4_end(source: Source) -> int | None:
    position, name = 0, b""
    while position + 8 <= source.size:
        size, name = _number(source, position, 4), source.read_at(position + 4, 4)
        size = _number(source, position + 8, 8) if size == 1 else size
        if size < 8:  # 0 stands for the rest of the file
            return None
        if (position and name == b"ftyp") or (position + size > source.size and name not in (b"mdat", b"moov")):
            break
        position += size
    return source.size + 1 if name == b"moof" else position


def _matroska_end(source: Source) -> int | None:
    position = 0
    while position < source.size and not (position and source.read_at(position, 4) == _EBML):
        # An element starts with an ID and a size. The leading zeros of each say how many more bytes it has.
        id_width = 9 - _number(source, position, 1).bit_length()
        width = 9 - _number(source, position + id_width, 1).bit_length()
        if id_width > 4 or width > 8:
            return source.size + 1 if id_width <= 4 and position + id_width >= source.size else None
        is_segment, unknown = source.read_at(position, 4) == b"\x18\x53\x80\x67", 2 ** (7 * width) - 1
        size = _number(source, position + id_width, width) & unknown
        position += id_width + width
        if size != unknown:  # a live recording leaves sizes open, and then the children tell
            position += size
            if is_segment:
                break
    return position


#: How a file starts, what a message calls it, and how to find its end.
_FORMATS: tuple[tuple[bytes, str, Callable[[Source], int | None] | None], ...] = (
    (rb"RIFF....WAVE", "WAV", _Chunks(12, "little").end),
    (rb"RIFX....WAVE", "WAV", _Chunks(12, "big").end),
    (rb"RF64", "RF64", _Chunks(12, "little").end),
    (rb"riff", "Wave64", _Chunks(40, "little", 16, 8, 8, size_counts_header=True).end),
    (rb"FORM....AIF", "AIFF", _Chunks(12, "big", audio=b"SSND").end),
    (rb"caff", "CAF", _Chunks(8, "big", 4, 8, 1).end),
    (rb"\.snd|dns\.", "AU", _au_end),
    (rb"NIST_1A", "SPHERE", _sphere_end),
    (rb"OggS.{24}\x7fFLAC", "Ogg FLAC", _ogg.end),
    (rb"OggS", "Ogg", _ogg.end),
    (rb"....(ftyp|moov|mdat)", "MP4 (M4A, AAC)", _mp4_end),
    (_EBML, "WebM (Matroska)", _matroska_end),
    (rb"fLaC", "FLAC", None),
    (rb"\xff[\xf0\xf1\xf8\xf9]", "AAC", None),
    (rb"\xff[\xe2-\xe7\xf2-\xf7\xfa-\xff]", "MP3", _mp3_end),
)


class Layout(NamedTuple):
    """A file, what its first bytes look like, and the size that its container states."""

    source: Source
    name: str | None = None
    end: int | None = None

    @property
    def is_cut_off(self) -> bool:
        """Whether the file ends before its container does."""
        return self.name != "MP3" and (self.end or 0) > self.source.size


def survey(source: Source) -> Layout:
    """Identify a file that has no tag in front."""
    opening = source.read_at(0, 256)
    for start, name, find_end in _FORMATS:
        if re.match(start, opening, re.DOTALL):
            return Layout(source, name, find_end(source) if find_end else None)
    return Layout(source)
