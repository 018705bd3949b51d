"""What the first bytes of an MP3 file say about its length."""

import re
from typing import NamedTuple

from sonograd.io._source import Source

#: How a packet starts. AAC has the same eleven set bits, but a layer of 0.
SYNC = rb"\xff[\xe2-\xe7\xf2-\xf7\xfa-\xff]"

#: The most frames in a packet.
PACKET = 1152


def after_tags(source: Source) -> int:
    """Where the content starts, behind any ID3 tags."""
    position = 0
    while len(header := source.read_at(position, 10)) == 10 and header.startswith(b"ID3"):
        has_footer = bool(header[5] & 16)
        position += 10 + 10 * has_footer + sum(byte << 7 * place for place, byte in enumerate(header[:5:-1]))
    return position


class Length(NamedTuple):
    """How the Xing header, which is optional, compares with the file. For another format all are false."""

    is_uncounted: bool = False
    lacks_bytes: bool = False
    #: Another file has been appended.
    goes_on: bool = False


def length(source: Source) -> Length:
    """Read the header's flags, and the count of bytes that follows the count of packets."""
    start = after_tags(source)
    packet = source.read_at(start, 56)
    if not re.match(SYNC, packet):
        return Length()
    header = re.search(rb"(?:Xing|Info)\0\0\0(.)....(....)", packet, re.DOTALL)
    if header is None or not header[1][0] & 1:
        return Length(is_uncounted=True)
    if not header[1][0] & 2:
        return Length()
    end = start + int.from_bytes(header[2], "big")
    # Some encoders leave one packet out of the count.
    goes_on = source.size - end > 4096 and re.match(SYNC + rb"|ID3", source.read_at(end, 3)) is not None
    return Length(lacks_bytes=end > source.size, goes_on=goes_on)
