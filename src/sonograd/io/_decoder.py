"""What ``load`` and ``info`` ask of a decoder."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, TypeAlias

from numpy.typing import NDArray

#: Samples as ``(time, channel)``.
Block: TypeAlias = NDArray[Any]

UNREAD = "it stops before the last bytes, which may be audio"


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
        return f"{self.n_channels} channels at {self.sample_rate} Hz, as {self.dtype(False)}"

    def dtype(self, normalize: bool) -> str:
        """The type in which samples are returned."""
        stored = {("PCM_U", 8): "uint8", ("PCM_S", 16): "int16", ("PCM_S", 24): "int32", ("PCM_S", 32): "int32"}
        stored["PCM_F", 64] = "float64"
        if normalize or not self.is_wav:
            return "float32"
        return stored.get((self.encoding, self.bits_per_sample), "float32")

    @abstractmethod
    def is_longer_than(self, n_frames: int) -> bool:
        """Whether the content, whatever the header says, shows this without being decoded. In doubt it does not."""

    @abstractmethod
    def blocks(self, start: int, stop: int, dtype: str) -> Iterator[Block]:
        """The frames from ``start`` up to ``stop``, as far as there are any."""

    @abstractmethod
    def close(self) -> None:
        """Release the file."""
