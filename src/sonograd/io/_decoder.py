"""What ``load`` and ``info`` ask of a decoder."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, TypeAlias

from numpy.typing import NDArray

#: Samples as ``(time, channel)``.
Block: TypeAlias = NDArray[Any]

_STORED = {"PCM_U8": "uint8", "PCM_S16": "int16", "PCM_S24": "int32", "PCM_S32": "int32", "PCM_F64": "float64"}
UNREAD = "decoding stops before the last bytes, which may be audio that its header does not count"


class UndecodableError(Exception):
    """A decoder can make nothing of a file."""


class Decoder(ABC):
    """One pass over one file."""

    sample_rate: int
    n_channels: int
    encoding: str
    bits_per_sample: int
    is_wav: bool

    #: The least frames that the header promises.
    promised = 0
    #: The number of frames in the file, once the pass has run into its end.
    end: int | None = None
    #: What went wrong during the pass.
    failure: str | None = None

    def kind(self) -> str:
        """What the links of a chain must have in common."""
        kind = f"{self.n_channels} channels at {self.sample_rate} Hz"
        return f"{kind}, as {self.dtype(False)}" if self.is_wav else kind

    def dtype(self, normalize: bool) -> str:
        """The type in which samples are returned."""
        is_kept = self.is_wav and not normalize
        return _STORED.get(f"{self.encoding}{self.bits_per_sample}", "float32") if is_kept else "float32"

    @abstractmethod
    def is_longer_than(self, n_frames: int) -> bool:
        """Whether the content, whatever the header says, shows this without being decoded. In doubt it does not."""

    @abstractmethod
    def blocks(self, start: int, stop: int, dtype: str) -> Iterator[Block]:
        """The frames from ``start`` up to ``stop``, as far as there are any."""

    @abstractmethod
    def close(self) -> None:
        """Release the file."""
