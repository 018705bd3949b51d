"""What a file holds, without its samples."""

import sys
from dataclasses import dataclass

from sonograd.io._reading import read
from sonograd.io._source import Readable


@dataclass
class AudioMetaData:
    """What ``info`` returns.

    Attributes:
        sample_rate: Samples per second.
        num_frames: Samples in each channel.
        num_channels: The number of channels.
        bits_per_sample: The size of a stored sample, or 0 for a lossy codec.
        encoding: ``"PCM_S"``, ``"PCM_U"``, ``"PCM_F"``, ``"ULAW"``, ``"ALAW"``, ``"FLAC"``, ``"VORBIS"``, ``"OPUS"``,
            ``"MP3"``, or the name of another codec in capitals, such as ``"AAC"``.

    Example:
        >>> metadata = AudioMetaData(16000, 8000, 2, 16, "PCM_S")
        >>> metadata.num_frames / metadata.sample_rate
        0.5
    """

    sample_rate: int
    num_frames: int
    num_channels: int
    bits_per_sample: int
    encoding: str


def info(
    uri: Readable, format: str | None = None, buffer_size: int = 4096, backend: str | None = None
) -> AudioMetaData:
    """Describe an audio file as ``load`` would read it. Its arguments and errors are those of ``load``.

    The length in a header is checked against the end of the file. A file that states none or a wrong one, or that needs
    PyAV, is decoded to count its frames, which takes time but no memory.

    Example:
        >>> sonograd.save("noise.flac", 0.1 * torch.randn(2, 8000), 16000)
        >>> info("noise.flac")
        AudioMetaData(sample_rate=16000, num_frames=8000, num_channels=2, bits_per_sample=16, encoding='FLAC')
    """
    first, _, n_frames = read(uri, lambda decoder, _: list(decoder.blocks(sys.maxsize, sys.maxsize, "float32")))
    return AudioMetaData(first.sample_rate, n_frames, first.n_channels, first.bits_per_sample, first.encoding)
