"""The length of a FLAC file according to its last packets."""

from sonograd.io._source import Source

OPENING = b"fLaC[\0\x80]\0\0\x22"


def _checksum(content: bytes) -> int:
    """The remainder after division by x^8 + x^2 + x + 1."""
    remainder = 0
    for byte in content:
        remainder ^= byte
        for _ in range(8):
            remainder = remainder << 1 ^ (0x107 if remainder & 0x80 else 0)
    return remainder


def _span(header: bytes, usual: int) -> range | None:
    """A packet's frames. Its number follows four bytes, coded as in UTF-8. Then come an unusual size or rate."""
    n_bytes, code = 8 - (header[4] ^ 0xFF).bit_length(), header[2] >> 4
    number, after = header[4] & 0x7F >> n_bytes, 4 + max(n_bytes, 1)
    for byte in header[5:after]:
        number = number << 6 | byte & 0x3F
    width = {6: 1, 7: 2}.get(code, 0)
    size = int.from_bytes(header[after : after + width], "big") + 1 if width else (144 if code < 6 else 1) << code
    is_sound = _checksum(header[: after + width + {12: 1, 13: 2, 14: 2}.get(header[2] & 15, 0) + 1]) == 0
    return range(number * usual, number * usual + size) if is_sound else None


def stated_frames(source: Source) -> int:
    return int.from_bytes(source.read_at(21, 5), "big") % 2**36


def last_time(source: Source) -> int:
    """The frames up to the end of the last packet, or -1 unless packets have one size and so are numbered."""
    header = source.read_at(8, 10)
    usual, room = int.from_bytes(header[:2], "big"), 3 * min(int.from_bytes(header[7:], "big") or 2**17, 2**17)
    tail = source.read_at(max(source.size - room, 0), room)
    position, later = len(tail), None
    while (position := tail.rfind(b"\xff\xf8", 0, position)) >= 0:
        if span := _span(tail[position : position + 16].ljust(16), usual):
            if later and later.start == span.stop:  # samples can look like a header, but not like two in sequence
                return later.stop
            later = span
    return -1
