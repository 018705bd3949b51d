"""From a file to a tensor."""

import io
import os
from typing import Any, BinaryIO, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sonograd._core.checks import check_integer
from sonograd.io._files import File, check_backend, describe, path_of

_WAV_FORMATS = ("WAV", "WAVEX", "RF64")
_STORED_DTYPES = {"PCM_U8": "uint8", "PCM_16": "int16", "PCM_24": "int32", "PCM_32": "int32", "DOUBLE": "float64"}


#: The most frames in an Ogg Vorbis page: 255 packets, each of half a block of 8192.
_VORBIS_PAGE = 255 * 4096

#: The length that libsndfile reports when a header gives none.
_UNKNOWN_LENGTH = 2**63 - 1

#: libsndfile's code for "does not exist", which it also gives for an MP3 file that holds no audio.
_BAD_FILE = 7


def _source(uri: File) -> File | bytes:
    path = path_of(uri, "read")
    if path is not None:
        open(path, "rb").close()  # libsndfile reports a missing file as a "system error"
        return os.fsencode(path) if os.name == "posix" else path  # a POSIX name need not be UTF-8
    seekable = hasattr(uri, "seek") and getattr(uri, "seekable", lambda: True)()
    return uri if seekable else io.BytesIO(cast(BinaryIO, uri).read())


def _last_exact_seek(file: Any) -> int:
    """How far in libsndfile can be trusted to seek. From there on, frames are decoded and dropped."""
    if not file.seekable():  # codecs such as GSM
        return 0
    # Within the last page of a Vorbis stream, it lands some hundred frames off.
    return max(int(file.frames) - (_VORBIS_PAGE if file.subtype == "VORBIS" else 0), 0)


def _read(file: Any, frame_offset: int, num_frames: int, normalize: bool) -> NDArray[Any]:
    if file.frames == _UNKNOWN_LENGTH:
        raise ValueError("its header gives no length")
    dtype = "float32" if normalize or file.format not in _WAV_FORMATS else _STORED_DTYPES.get(file.subtype, "float32")
    start = min(frame_offset, file.frames)
    count = file.frames - start if num_frames == -1 else min(num_frames, file.frames - start)
    position = min(start, _last_exact_seek(file)) if count > 0 else start
    if count > 0 and position > 0:
        file.seek(position)
    samples: NDArray[Any] = file.read(start - position + count, "int16" if dtype == "uint8" else dtype, always_2d=True)
    if start > position:
        samples = samples[start - position :].copy()
    return ((samples >> 8) + 128).astype(np.uint8) if dtype == "uint8" else samples


def load(
    uri: File,
    frame_offset: int = 0,
    num_frames: int = -1,
    normalize: bool = True,
    channels_first: bool = True,
    format: str | None = None,
    buffer_size: int = 4096,
    backend: str | None = None,
) -> tuple[Tensor, int]:
    """Read an audio file: WAV, FLAC, Ogg Vorbis, Opus, MP3, AIFF, or any other that libsndfile knows.

    Args:
        uri: A path, or a file object in binary mode.
        frame_offset: Samples to skip in each channel.
        num_frames: The most samples to read from each channel, or -1 for all.
        normalize: Return float32, with full scale at 1. If false, a WAV file keeps the type that it stores: uint8,
            int16, int32 or float64, with 24 bits at the top of an int32. The volume is never changed.
        channels_first: Return ``(channel, time)`` rather than ``(time, channel)``.
        format: Has no effect: the content decides.
        buffer_size: Has no effect.
        backend: Has no effect.

    Returns:
        The samples, and their rate in Hz.

    Raises:
        OSError: The file cannot be opened.
        RuntimeError: Its content cannot be decoded.

    Example:
        >>> sonograd.save("noise.flac", 0.1 * torch.randn(2, 16000), 16000)
        >>> waveform, sample_rate = load("noise.flac", frame_offset=4000, num_frames=8000)
        >>> waveform.shape, sample_rate
        (torch.Size([2, 8000]), 16000)
    """
    import soundfile

    check_integer("frame_offset", frame_offset, 0)
    check_integer("num_frames", num_frames, -1)
    check_backend(backend)
    source = _source(uri)
    try:
        with soundfile.SoundFile(source) as file:
            samples, sample_rate = _read(file, int(frame_offset), int(num_frames), normalize), file.samplerate
    except (soundfile.LibsndfileError, MemoryError, TypeError, ValueError) as error:
        # The last three come from a header whose length is unset or absurd, or from a file that has no header.
        is_junk = getattr(error, "code", None) == _BAD_FILE
        reason = "Format not recognised." if is_junk else getattr(error, "error_string", error)
        raise RuntimeError(f"cannot read {describe(uri)} as audio: {reason}") from error
    waveform = torch.from_numpy(samples)
    return (waveform.T.contiguous() if channels_first else waveform), sample_rate
