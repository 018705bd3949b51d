"""The first decoder: libsndfile, through soundfile."""

import functools
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from sonograd.io import _flac, _ogg
from sonograd.io._containers import MP3_PACKET, Layout
from sonograd.io._decoder import UNREAD, Block, Decoder, UndecodableError
from sonograd.io._encodings import OGG_CHANNELS, describe_subtype
from sonograd.io._links import leaves_audio
from sonograd.io._source import Cursor, Source

#: Samples in one read, over all channels.
_BLOCK = 2**16

#: The length that libsndfile reports when a header gives none.
_UNKNOWN_LENGTH = 2**63 - 1

#: The longest block of Vorbis, and the most frames in a page: 255 packets, each of half a block.
_VORBIS_BLOCK = 8192
_VORBIS_PAGE = 255 * _VORBIS_BLOCK // 2


@functools.cache
def sound_file() -> Any:
    """``SoundFile``, with two faults mended."""
    import soundfile

    class SoundFile(soundfile.SoundFile):  # type: ignore[misc]
        _was_closed = False

        def seekable(self) -> bool:
            return False  # or it seeks after each read, which garbles MP3 and fails on FLAC of unset length

        def close(self) -> None:
            if not self._was_closed:  # after an interrupt, it would free its memory twice
                self._was_closed = True
                super().close()

    return SoundFile


class _Overstated(Cursor):
    """Claims to be far longer than it is.

    Without a count of frames, libsndfile divides an MP3 file's size by its first bit rate, and stops reading at that
    estimate. Bit rates differ by less than 64 times, so this way the audio ends first.
    """

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._end = 64 * source.size + 128

    def read(self, count: int) -> bytes:
        # The decoder looks for a tag in the last 128 bytes, and will not seek if it cannot read them.
        return bytes(count) if self._position == self._end - 128 else super().read(count)


class Libsndfile(Decoder):
    """Seeks as close to the wanted frames as gives the same samples as reading from the start."""

    def __init__(self, layout: Layout) -> None:
        import soundfile

        self._layout, self._source, self._error = layout, layout.source, soundfile.LibsndfileError
        self._is_overstated = layout.name == "MP3" and layout.end is None
        # A descriptor spares a call to Python for each few kB, but only two formats may start in the middle of one.
        starts_well = self._source.origin == 0 or layout.name in ("MP3", "FLAC")
        self._descriptor = self._source.descriptor if starts_well and not self._is_overstated else None
        file = self._open()
        self._file: Any = file
        self._is_fresh = True
        self.sample_rate, self.n_channels, self._frames = file.samplerate, file.channels, int(file.frames)
        self.encoding, self.bits_per_sample = describe_subtype(file.format, file.subtype)
        self.is_wav = file.format in ("WAV", "WAVEX", "RF64")
        self._can_seek = soundfile.SoundFile.seekable(file)  # codecs such as GSM cannot
        self._is_mpeg = file.subtype.startswith("MPEG")
        self._is_plain = self.encoding in ("PCM_S", "PCM_U", "PCM_F", "ULAW", "ALAW")
        if not self._is_overstated and self._frames != _UNKNOWN_LENGTH:
            # Some MP3 encoders count the packet that holds the count.
            self.promised = self._frames - MP3_PACKET * (self._is_mpeg and (layout.end or 0) <= self._source.size)
        is_surround = file.subtype == "VORBIS" or (file.subtype == "OPUS" and _ogg.opus_mapping(layout.source) == b"\1")
        self._order = OGG_CHANNELS.get(self.n_channels) if is_surround else None

    def _open(self) -> Any:
        self._cursor = (_Overstated if self._is_overstated else Cursor)(self._source)
        if self._descriptor is not None:
            os.lseek(self._descriptor, self._source.origin, os.SEEK_SET)
        try:
            return sound_file()(self._cursor if self._descriptor is None else os.dup(self._descriptor))
        except self._error as error:
            # It says "does not exist", which is code 7, of an MP3 file that holds no audio.
            raise UndecodableError("Format not recognised" if error.code == 7 else error.error_string) from error

    def close(self) -> None:
        file, self._file = self._file, None  # its finaliser must run while dropped interrupts are caught
        if file is not None:
            file.close()

    def _check_rest(self) -> None:
        """Once it has stopped, look at the bytes that it has not read."""
        source, name, stated = self._layout
        position = self._cursor.tell()
        if self._descriptor is not None:
            position = os.lseek(self._descriptor, 0, os.SEEK_CUR) - source.origin
        if self._is_overstated and position < source.size and not leaves_audio(source, position):
            self.failure = None  # it gave up in padding
        if name in ("MP3", "Ogg"):  # three packets of average size, and a page's header, may hold only padding
            position += 64 + 3 * MP3_PACKET * position // max(self._frames, 1)
        elif position < source.size:  # chunks may follow the samples
            position = stated or position
        is_undercounted = _flac.last_time(source) > self._frames if name == "FLAC" else not (stated or self._frames)
        if not self._layout.is_cut_off and (is_undercounted or leaves_audio(source, position)):
            self.failure = self.failure or UNREAD

    def _seek(self, position: int) -> bool:
        """Start anew from ``position``. A decoder that has been used keeps state, and one that failed stays broken."""
        if not self._is_fresh:
            self.close()
            self._file = self._open()
        self._is_fresh = False
        with suppress(self._error):
            return position == 0 or bool(self._file.seek(position) == position)
        return False

    def _landing(self, start: int) -> int:
        """Where to seek for the frames from ``start`` on. Those in between are decoded and dropped."""
        # An excerpt that was copied out of a FLAC file keeps that file's positions, so it has none for its start.
        if not self._can_seek or start == 0 or (self.encoding == "FLAC" and not self._seek(1)):
            return 0
        if self.encoding == "VORBIS":  # within the last page, a seek lands some hundred frames off
            last_page = _ogg.frames_in_last_page(self._source) or _VORBIS_PAGE
            return max(min(start, self._frames - last_page - _VORBIS_BLOCK), 0)
        if self._is_mpeg:
            # A packet can borrow bits from up to 255 before it, and the filter bank rounds in a cycle of 16.
            return max(start // (16 * MP3_PACKET) - 17, 0) * 16 * MP3_PACKET
        if self.encoding == "OPUS":
            return max(start - 2 * self.sample_rate, 0)
        return start

    def _read(self, count: int, dtype: str) -> Block:
        """The next frames. If there are fewer than ``count``, there are no more."""
        block = np.empty((count, self.n_channels), "int16" if dtype == "uint8" else dtype)
        if not self._is_plain:  # soundfile does not say how far a read got before it failed
            block.fill(np.nan)
        try:
            filled = len(self._file.read(out=block))
        except self._error as error:
            self.failure = error.error_string
            filled = 0 if self._is_plain else int((~np.isnan(block[:, -1])).sum())
        block = block if filled == count else block[:filled].copy()
        block = block if self._order is None else block[:, self._order]
        return ((block >> 8) + 128).astype(np.uint8) if dtype == "uint8" else block

    def _blocks_from(self, landing: int, start: int, stop: int, dtype: str) -> Iterator[Block]:
        position, step = landing, max(_BLOCK // self.n_channels, 1)
        # Plain samples take a byte or more each, so the file's size bounds what a header can make us allocate.
        stride = max(step, self._source.size // self.n_channels) if self._is_plain else step
        has_landed = self._seek(landing)
        while has_landed and position < min(stop, self._frames):
            is_wanted = position >= start
            count = min(stride, stop - position) if is_wanted else min(step, start - position)
            count = min(count, self._frames - position)
            block = self._read(count, dtype)
            position += len(block)
            if is_wanted and len(block):
                yield block
            if len(block) < count or self.failure:
                break
        if position == landing > 0:  # the file ends before that, and only reading it can tell where
            self.failure = None
            yield from self._blocks_from(0, start, stop, dtype)
        elif position < stop:
            self.end = position
            self._check_rest()

    def is_longer_than(self, n_frames: int) -> bool:
        if self._frames <= n_frames or not self._can_seek:
            return self._frames > n_frames
        # In FLAC, a seek that is steered by a wrong length may fail, or decode all on the way.
        if self.encoding == "FLAC" and (last := _flac.last_time(self._source)) >= 0:
            return last > n_frames
        with suppress(self._error):
            return self._seek(n_frames) and len(self._file.read(1)) == 1
        return False

    def blocks(self, start: int, stop: int, dtype: str) -> Iterator[Block]:
        if start >= self._frames:
            return self._blocks_from(self._landing(max(self.promised - 1, 0)), _UNKNOWN_LENGTH, _UNKNOWN_LENGTH, dtype)
        landing = self._landing(start)
        if self.encoding == "OPUS" and landing > 0:
            before_end = ((self._frames - position) / self.sample_rate for position in (0, landing, start))
            landing = landing if _ogg.can_seek_opus(self._source, *before_end) else 0
        return self._blocks_from(landing, start, stop, dtype)
