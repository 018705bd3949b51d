"""From a file to a tensor."""

import sys

import numpy as np
import torch
from torch import Tensor

from sonograd._core.checks import check_integer
from sonograd.io._decoder import Block, Decoder
from sonograd.io._reading import read
from sonograd.io._source import Readable, describe


def _joined(blocks: list[Block], n_channels: int, dtype: str, channels_first: bool) -> Tensor:
    if len(blocks) == 1:
        return torch.from_numpy(np.ascontiguousarray(blocks[0].T if channels_first else blocks[0]))
    n_frames = sum(map(len, blocks))
    samples = np.empty((n_channels, n_frames) if channels_first else (n_frames, n_channels), dtype)
    if blocks:
        np.concatenate(blocks, out=samples.T if channels_first else samples)
    return torch.from_numpy(samples)


def load(
    uri: Readable,
    frame_offset: int = 0,
    num_frames: int = -1,
    normalize: bool = True,
    channels_first: bool = True,
    format: str | None = None,
    buffer_size: int = 4096,
    backend: str | None = None,
    *,
    max_bytes: int | None = 4 * 2**30,
) -> tuple[Tensor, int]:
    """Read an audio file: WAV, FLAC, Ogg Vorbis, Opus, MP3, AIFF and others, and with PyAV also M4A and WebM.

    Of a file that is cut off or damaged, the readable part is returned with a warning.

    Args:
        uri: A path, a file's content as bytes or a uint8 tensor, or a binary file object, which is left where it stood.
        frame_offset: Samples to skip in each channel.
        num_frames: The most samples to read from each channel, or -1 for all.
        normalize: Return float32, with full scale at 1. If false, a WAV file keeps the type that it stores: uint8,
            int16, int32 or float64, with 24 bits at the top of an int32. The volume is never changed.
        channels_first: Return ``(channel, time)`` rather than ``(time, channel)``.
        format: Has no effect: the content decides.
        buffer_size: Has no effect.
        backend: Has no effect.
        max_bytes: The largest tensor to return, or ``None`` for any.

    Returns:
        The samples, and their rate in Hz.

    Raises:
        OSError: The file cannot be opened.
        RuntimeError: Its content cannot be decoded, or takes more than ``max_bytes``.

    Example:
        >>> sonograd.save("noise.flac", 0.1 * torch.randn(2, 16000), 16000)
        >>> waveform, sample_rate = load("noise.flac", frame_offset=4000, num_frames=8000)
        >>> waveform.shape, sample_rate
        (torch.Size([2, 8000]), 16000)
    """
    offset, count = check_integer("frame_offset", frame_offset, 0), check_integer("num_frames", num_frames, -1)
    stop = offset + (sys.maxsize if count == -1 else count)
    limit = sys.maxsize if max_bytes is None else check_integer("max_bytes", max_bytes)

    def decode(decoder: Decoder, before: int) -> list[Block]:
        dtype, start = decoder.dtype(normalize), max(offset - before, 0)
        last = offset - before + int(limit) // (decoder.n_channels * np.dtype(dtype).itemsize)
        if stop - before <= last or not decoder.is_longer_than(last):
            blocks = list(decoder.blocks(start, min(stop - before, last + 1), dtype)) if num_frames else []
            if start + sum(map(len, blocks)) <= last:
                return blocks
        cure = "raise that, or read a part with frame_offset and num_frames"
        raise RuntimeError(f"{describe(uri)} decodes to more than max_bytes={limit}; {cure}")

    first, blocks, _ = read(uri, decode, is_whole=count == -1 and offset == 0)
    return _joined(blocks, first.n_channels, first.dtype(normalize), channels_first), first.sample_rate
