"""What the pages of an Ogg file say, and libsndfile does not pass on."""

from sonograd.io._source import Source

# A page: "OggS", version, flags, time (8 bytes), serial number (4), page number (4), checksum (4), count of segments,
# the length of each, and the segments. One of less than 255 bytes ends a packet.
_HEADER = 27
_LONGEST_PAGE = _HEADER + 255 + 255 * 255
_CONTINUES_PACKET, _ENDS_STREAM = 1, 4
OPENING = b"OggS\0\2"


def _last_page(source: Source) -> bytes:
    """From the start of the last page to the end of the file."""
    tail = source.read_at(max(source.size - 2 * _LONGEST_PAGE, 0), 2 * _LONGEST_PAGE)
    start = tail.rfind(b"OggS\0")
    return tail[start:] if start >= 0 else b""


def _lengths(page: bytes) -> bytes:
    return page[_HEADER : _HEADER + page[_HEADER - 1]]


def _size(page: bytes) -> int:
    return _HEADER + page[_HEADER - 1] + sum(_lengths(page))


def _time(page: bytes) -> int:
    """When the last packet that ends on this page ends, or -1 if none does."""
    return int.from_bytes(page[6:14], "little", signed=True)


def frames_in_last_page(source: Source) -> int:
    """How much time the last page adds, or 0 unless it is whole and both it and the one before it state theirs."""
    before = last_time(source.part(0, source.size - len(_last_page(source))))
    return max(last_time(source) - before, 0) if before >= 0 and (end(source) or 0) <= source.size else 0


def end(source: Source) -> int | None:
    """Where the last page ends. That is past the file's end if it is incomplete, or not marked as the last."""
    if not (page := _last_page(source)):
        return None
    return source.size + (_size(page) - len(page) if len(page) >= _HEADER and page[5] & _ENDS_STREAM else 1)


def last_time(source: Source) -> int:
    """The time of the last page, or -1 if it states none or has audio of another stream than the first."""
    page = _last_page(source)
    if len(page) < _HEADER:
        return last_time(source.part(0, source.size - len(page))) if page else -1
    return _time(page) if page[14:18] == source.read_at(14, 4) or _time(page) == 0 else -1


def opus_mapping(source: Source) -> bytes:
    """0 for mono and stereo, 1 for surround, and more for channels without speakers."""
    return source.read_at(46, 1)


def _is_celt(page: bytes) -> bool:
    position, starts_packet = _HEADER + len(_lengths(page)), not page[5] & _CONTINUES_PACKET
    for length in _lengths(page):
        # The top bit of a packet is its mode. A shorter one is a pause, which the decoder fills from memory.
        if starts_packet and (length < 3 or page[position : position + 1] < b"\x80"):
            return False
        position, starts_packet = position + length, length < 255
    return True


def can_seek_opus(source: Source, duration: float, first: float, last: float) -> bool:
    """Whether decoding from ``first`` seconds before the end gives the right samples from ``last`` seconds before it.

    For that, Opus must be in its CELT mode in between, which soon forgets where decoding began. The speech mode may
    differ for good, by a percent of the signal. And time must start at zero, as it does not in a copied excerpt.
    """
    final, skipped = _last_page(source), int.from_bytes(source.read_at(38, 2), "little")
    if len(final) < _HEADER or opus_mapping(source) != b"\0" or abs(_time(final) - skipped - 48000 * duration) > 6:
        return False
    position, (begin, end) = 0, (_time(final) - 48000 * seconds for seconds in (first, last))
    while len(header := source.read_at(position, _HEADER + 255)) >= _HEADER and header.startswith(b"OggS"):
        if _time(header) >= begin and not _is_celt(source.read_at(position, _size(header))):
            return False
        if _time(header) >= end:
            return True
        position += _size(header)
    return False
