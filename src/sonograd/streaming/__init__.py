"""Running modules chunk by chunk, with outputs that add up to the offline result.

A module streams if it has a method ``streaming_rule()``, which returns one of the rules that the functions here make.
"""

from sonograd.streaming._rules import Rule, chain, frames, overlap_add, pointwise, recurrent
from sonograd.streaming._stream import Stream

__all__ = ["Rule", "Stream", "chain", "frames", "overlap_add", "pointwise", "recurrent"]
