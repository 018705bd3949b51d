"""Chunk-by-chunk forms of the transforms, whose outputs add up to the offline result."""

from sonograd.streaming._stream import Stream

__all__ = ["Stream"]
