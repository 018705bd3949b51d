"""The interfaces of other projects."""

from sonograd.compliance import kaldi, tts

__all__ = ["kaldi", "tts"]
