"""The interfaces of other projects."""

from sonograd.compliance import kaldi

__all__ = ["kaldi"]
