"""What surrounds the audio: tags, padding, and the other links of a chain of joined files."""

import re
from collections.abc import Iterator

from sonograd.io import _flac, _ogg
from sonograd.io._containers import Layout, survey
from sonograd.io._source import Source

#: More than libsndfile reads ahead, and the most zeros that are padding rather than silence.
_NEAR, _PADDING = 2**14, 2**20


def _after_tags(source: Source, position: int) -> int:
    while True:
        header = source.read_at(position, 16).ljust(16)
        if header.startswith(b"ID3"):
            has_footer = bool(header[5] & 16)
            position += 10 + 10 * has_footer + sum(byte << 7 * place for place, byte in enumerate(header[9:5:-1]))
        elif header.startswith(b"APETAGEX"):
            position += 32 + int.from_bytes(header[12:], "little")
        elif header.startswith(b"TAG"):
            position += 128
        elif position and header[0] == 0 and header[4:8] != b"ftyp":  # MP4 opens with zeros
            piece = source.read_at(position, _PADDING)
            if (n_zeros := len(piece) - len(piece.lstrip(b"\0"))) == _PADDING:
                return position
            position += n_zeros
        else:
            return position


def leaves_audio(source: Source, position: int) -> bool:
    """Whether a decoder that has read up to ``position`` leaves more than tags, padding and a few stray bytes."""
    start = max(position - _NEAR, 0)
    if position < source.size and (tag := re.search(b"ID3[\2-\4]\0|APETAGEX", source.read_at(start, position - start))):
        position = max(position, _after_tags(source, start + tag.start()))
    rest = source.read_at(_after_tags(source, position), _NEAR)
    return len(rest) == _NEAR or (len(rest) > 8 and not re.search(b"APETAGEX|LYRICS", rest))  # tags with only a footer


def _next_link(layout: Layout) -> int | None:
    source, name, end = layout
    if name not in ("Ogg", "Ogg FLAC", "FLAC"):
        start = _after_tags(source, end or source.size)
        has_room = source.size - start > 1441 * (name == "MP3")  # the longest packet, which a size may leave out
        return start if has_room and survey(source.part(start)).name == name else None
    # These state no size. All is searched only if time runs backwards between places less than a factor of 2 apart.
    format, place, times = _flac if name == "FLAC" else _ogg, source.size, list[int]()
    while place > 2 * _NEAR and (name != "FLAC" or len(times) < 5):  # its count tells most
        times.append(format.last_time(source.part(0, place)))
        place = place * 5 // 8
    is_miscounted = name == "FLAC" and times and _flac.stated_frames(source) not in (0, times[0])
    stop = source.size if is_miscounted or times != sorted(times, reverse=True) else 4 * _NEAR
    for position in range(1, stop, 4 * _NEAR):
        for found in re.finditer(format.OPENING, source.read_at(position, 4 * _NEAR + 8)):
            if _ogg.last_time(source.part(0, position + found.start())) != 0:  # streams side by side open in a row
                return position + found.start()
    return None


def links(source: Source) -> Iterator[Layout]:
    """The files that were joined into this one, each without the tags in front of it."""
    layout = survey(source.part(_after_tags(source, 0)))
    while (start := _next_link(layout)) is not None:
        link = layout.source.part(0, start)
        link.descriptor = None  # which would read on
        yield survey(link)
        layout = survey(layout.source.part(start))
    yield layout
