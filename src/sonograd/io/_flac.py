"""The length of a FLAC file according to its last packets, for when its header gives none or a doubtful one."""

import itertools
import re

from sonograd.io._mp3 import after_tags
from sonograd.io._source import Source

#: Room for two packets of any usual size.
_TAIL = 2**18


def _checksum(content: bytes) -> int:
    """The remainder after division by x^8 + x^2 + x + 1."""
    remainder = 0
    for byte in content:
        remainder ^= byte
        for _ in range(8):
            remainder = remainder << 1 ^ (0x107 if remainder & 0x80 else 0)
    return remainder


def _packet_number(header: bytes) -> int | None:
    """The number follows four bytes, coded as in UTF-8. Then come an unusual size or rate, and a checksum."""
    n_bytes = 8 - (header[4] ^ 0xFF).bit_length()
    number = header[4] & 0x7F >> n_bytes
    for byte in header[5 : 4 + n_bytes]:
        number = number << 6 | byte & 0x3F
    extras = {6: 1, 7: 2}.get(header[2] >> 4, 0) + {12: 1, 13: 2, 14: 2}.get(header[2] & 15, 0)
    return number if _checksum(header[: 5 + max(n_bytes, 1) + extras]) == 0 else None


def least_frames(source: Source) -> int | None:
    """The frames before one of the last packets, if packets have one size and so are numbered."""
    tail = source.read_at(max(source.size - _TAIL, 0), _TAIL)
    headers = reversed(re.findall(rb"(?=(\xff\xf8.{14}))", tail, re.DOTALL))
    numbers = (number for number in map(_packet_number, headers) if number is not None)
    # Samples can look like a header by chance, but not like two in sequence.
    last = next((later for later, earlier in itertools.pairwise(numbers) if later == earlier + 1), None)
    return None if last is None else last * int.from_bytes(source.read_at(after_tags(source) + 8, 2), "big")
