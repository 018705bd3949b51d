"""What surrounds the audio: tags, padding, and the other links of a chain of joined files."""

import re
from collections.abc import Iterator

from sonograd.io import _flac, _ogg
from sonograd.io._containers import Layout, survey
from sonograd.io._source import Source

#: More than libsndfile reads ahead.
_NEAR = 2**14

#: The most zeros that are padding rather than silence; also the size up to which a file is always searched.
_MIB = 2**20

#: The longest packet of MP3, in bytes. Some encoders leave one out of the size that they state.
_MP3_BYTES = 1441


def _after_tags(source: Source, position: int) -> int:
    while True:
        header = source.read_at(position, 16).ljust(16)
        if header.startswith(b"ID3"):
            frame = 20 if header[5] & 16 else 10  # with a footer or without
            position += frame + sum(byte << 7 * place for place, byte in enumerate(header[9:5:-1]))
        elif header.startswith(b"APETAGEX"):
            position += 32 + int.from_bytes(header[12:], "little")
        elif header.startswith(b"LYRICS") and (end := re.search(b"LYRICS(200|END)", source.read_at(position, _MIB))):
            position += end.end()
        elif header.startswith(b"TAG"):
            position += 128
        elif position and header[0] == 0 and header[4:8] != b"ftyp":  # MP4 opens with zeros
            piece = source.read_at(position, _MIB)
            if (n_zeros := len(piece) - len(piece.lstrip(b"\0"))) == _MIB:
                return position
            position += n_zeros
        else:
            return position


def leaves_audio(source: Source, position: int) -> bool:
    """Whether a decoder that has read up to ``position`` leaves more than tags, padding and a few stray bytes."""
    start = max(position - _NEAR, 0)
    if position < source.size and (tag := re.search(b"ID3[\2-\4]\0|APETAGEX", source.read_at(start, position - start))):
        position = max(position, _after_tags(source, start + tag.start()))
    position, tail = _after_tags(source, position), source.read_at(max(source.size - 160, 0), 160)
    footer = tail.rfind(b"APETAGEX")  # of a tag that may have no header, and may stand before one of ID3v1
    tagged = 0 if footer < 0 else len(tail) - footer - 32 + int.from_bytes(tail[footer + 12 : footer + 16], "little")
    return source.size - tagged - position > 8


def _keeps_time(layout: Layout) -> bool:
    """Whether time runs forwards over a few places in FLAC or Ogg, as it does unless a link starts it anew."""
    source, codec = layout.source, _flac if layout.name == "FLAC" else _ogg
    times = [codec.last_time(source.part(0, int(share * source.size))) for share in (0.1, 0.3, 0.6, 0.8, 0.95, 1)]
    return times == sorted(times) and (codec is _ogg or _flac.stated_frames(source) in (0, times[-1]))


def _next_link(layout: Layout, is_whole: bool) -> int | None:
    source, name, end = layout
    if name not in ("Ogg", "Ogg FLAC", "FLAC"):
        start = _after_tags(source, end or source.size)
        has_room = source.size - start > (_MP3_BYTES if name == "MP3" else 0)
        return start if has_room and survey(source.part(start)).name == name else None
    # These state no size, so they are searched. A short read of a long file is spared that, unless there is a sign.
    stop = source.size if is_whole or source.size <= _MIB or not _keeps_time(layout) else 4 * _NEAR
    for position in range(1, stop, 4 * _NEAR):
        for found in re.finditer((_flac if name == "FLAC" else _ogg).OPENING, source.read_at(position, 4 * _NEAR + 8)):
            start = position + found.start()
            if name == "FLAC" or _ogg.last_time(source.part(0, start)) != 0:  # streams side by side open in a row
                return start
    return None


def links(source: Source, is_whole: bool) -> Iterator[Layout]:
    """The files that were joined into this one, without the tags in front. ``is_whole`` says that all will be read."""
    layout = survey(source.part(_after_tags(source, 0)))
    while (start := _next_link(layout, is_whole)) is not None:
        link = layout.source.part(0, start)
        link.descriptor = None  # which would read on
        yield survey(link)
        layout = survey(layout.source.part(start))
    yield layout
