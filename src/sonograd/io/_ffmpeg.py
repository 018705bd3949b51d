"""The second decoder: FFmpeg, through PyAV. Importing this module imports PyAV."""

import itertools
from collections.abc import Generator, Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, cast

import av
import numpy as np
from av.audio.plane import AudioPlane
from av.container import InputContainer

from sonograd.io._containers import Layout
from sonograd.io._decoder import UNREAD, Block, Decoder, UndecodableError
from sonograd.io._links import leaves_audio
from sonograd.io._source import Cursor, Source

#: FFmpeg follows playlists, scripts and references to other files and to URLs. So it gets only the containers that hold
#: their own audio, and no protocol to open anything with.
_CONFINEMENT = {
    "format_whitelist": "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dsf,dts,eac3,flac,flv,loas,matroska,mov,mp3,mpc,mpc8,"
    "mpeg,mpegts,mxf,nistsphere,nut,ogg,rm,shn,tak,truehd,tta,voc,w64,wav,wv",
    "protocol_whitelist": "none",
}

#: Before version 19, PyAV by default refuses tags that are not UTF-8.
_LENIENCE: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}

_SAMPLE_TYPES = {"u8": "uint8", "s16": "int16", "s32": "int32", "s64": "int64", "flt": "float32", "dbl": "float64"}
_ENCODINGS = {"pcm_mulaw": ("ULAW", 8), "pcm_alaw": ("ALAW", 8)}
_LOSSLESS = ("flac", "alac", "ape", "mlp", "shorten", "tak", "truehd", "tta", "wavpack", "wmalossless")

#: The most frames that a packet is believed to hold before it is decoded.
_LONGEST_PACKET = 2**17


def _open(source: Source, is_endless_wav: bool) -> tuple[InputContainer, av.AudioStream]:
    file, options = cast(Any, Cursor(source)), dict(_CONFINEMENT)
    if is_endless_wav:  # if it could seek, it would look through the samples for chunks
        file, options = SimpleNamespace(read=file.read), options | {"ignore_length": "1", "max_size": str(2**20)}
    try:
        container = av.open(file, "r", container_options=options, **_LENIENCE)
    except av.FFmpegError as error:
        raise UndecodableError(error.strerror) from error
    stream = container.streams.best("audio")
    if stream is None or stream.codec_context is None:
        container.close()
        raise UndecodableError("it holds no audio in a known codec")
    return container, cast(av.AudioStream, stream)


def _describe(stream: av.AudioStream, frame: av.AudioFrame) -> tuple[str, int]:
    """The encoding and the bits of a sample."""
    name, setup = stream.codec_context.codec.canonical_name, stream.codec_context.extradata or b""
    if name in _ENCODINGS:
        return _ENCODINGS[name]
    if name.startswith("pcm_") and (bits := "".join(filter(str.isdigit, name))):
        return name[:5].upper(), int(bits)
    # These two decode 20 and 24 bits into 32, so only their setup has the true number.
    if name == "flac" and len(setup) >= 34:
        return "FLAC", (int.from_bytes(setup[12:14], "big") >> 4 & 31) + 1
    if name == "alac" and len(setup) >= 36:
        return "ALAC", setup[17]
    return name.upper(), frame.format.bits if name in _LOSSLESS else 0


def _samples(frame: av.AudioFrame, dtype: str) -> Block:
    n_channels, is_planar = frame.layout.nb_channels, frame.format.is_planar
    stored = np.dtype(_SAMPLE_TYPES[frame.format.packed.name])
    # Plane by plane, since PyAV's own conversion miscounts the planes of eight channels or more.
    count = frame.samples * (1 if is_planar else n_channels)
    planes = [AudioPlane(frame, index) for index in range(n_channels if is_planar else 1)]
    flat = np.concatenate([np.frombuffer(cast(bytes, plane), stored, count) for plane in planes])
    block: Block = flat.reshape(n_channels, -1).T if is_planar else flat.reshape(-1, n_channels)
    if stored.kind == "f" or stored == dtype:
        return block.astype(dtype, copy=False)
    return cast(Block, (block.astype(dtype) - 128 * (stored.kind == "u")) / 2.0 ** (8 * stored.itemsize - 1))


class FFmpeg(Decoder):
    """Always decodes from the start: timestamps are too coarse to seek by, and AAC's noise depends on all before it."""

    def __init__(self, layout: Layout) -> None:
        source, name, end = layout
        self._source = source if name == "MP3" else source.part(0, end)  # or it may take what follows for audio
        self._is_followed = leaves_audio(source, self._source.size)
        self._is_endless_wav = name == "WAV" and end is None
        self._container, self._stream = _open(self._source, self._is_endless_wav)
        if self._stream.codec_context.name == "flac":  # or else a damaged packet passes for audio
            self._stream.codec_context.options = {"err_detect": "crccheck+explode"}
        self._frames = self._decode()
        # A header can be wrong about the rate and the channels, as that of HE-AAC is by design.
        first = next(self._frames, None)
        if first is None:
            self.close()
            raise UndecodableError(self.failure or "it holds no samples")
        self._first, self.sample_rate, self.n_channels = first, first.sample_rate, first.layout.nb_channels
        self.encoding, self.bits_per_sample = _describe(self._stream, first)
        self.is_wav = self._container.format.name == "wav"

    def close(self) -> None:
        self._frames.close()
        self._container.close()

    def _decode(self) -> Generator[av.AudioFrame, None, None]:
        try:
            for packet in self._container.demux(self._stream):
                try:
                    yield from packet.decode()
                except av.FFmpegError as error:  # the packets after it may be sound
                    self.failure = error.strerror
        except av.FFmpegError as error:
            self.failure = error.strerror
        self.failure = self.failure or (UNREAD if self._is_followed else None)

    def is_longer_than(self, n_frames: int) -> bool:
        container, stream = _open(self._source, self._is_endless_wav)
        # Durations are rounded, and include what the encoder padded.
        left, scale = 1.02 * n_frames + 2**14, float(stream.time_base or 0) * self.sample_rate
        with container, suppress(av.FFmpegError):  # decoding will meet it again
            for packet in container.demux(stream):
                left -= min((packet.duration or 0) * scale, _LONGEST_PACKET)
                if left < 0:
                    return True
        return False

    def blocks(self, start: int, stop: int, dtype: str) -> Iterator[Block]:
        position = 0
        for frame in itertools.chain([self._first], self._frames):
            if (frame.sample_rate, frame.layout.nb_channels) != (self.sample_rate, self.n_channels):
                self.failure = f"it changes to {frame.layout.nb_channels} channels at {frame.sample_rate} Hz"
                break
            if position + frame.samples > start:
                yield _samples(frame, dtype)[max(start - position, 0) : stop - position]
            position += frame.samples
            if position >= stop:
                return
        self.end = position
