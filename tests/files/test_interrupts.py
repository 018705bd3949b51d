"""An exception in code that a decoder or an encoder calls is raised, and no damaged result is kept."""

import contextlib
import errno
import io
import itertools
import sys
import threading

import pytest
import torch

import sonograd
from tests.files.samples import RATE, by_ffmpeg, content_of, noise, soundfile
from tests.measures import run_python


@contextlib.contextmanager
def _raising_in_callback(index, error):
    """Raise on entering a callback, before any ``try`` in it, as the handler of a signal does."""
    count, raised = itertools.count(), []

    def trace(frame, *_):
        is_callback = frame.f_code.co_qualname.startswith("Cursor.") or frame.f_code.co_name.startswith("vio_")
        if is_callback and frame.f_code.co_name != "__init__" and next(count) == index:
            raised.append(error)
            raise error

    previous, hook = sys.gettrace(), sys.unraisablehook
    sys.settrace(trace)
    try:
        yield raised
    finally:
        sys.settrace(previous)
    assert sys.unraisablehook is hook


def _interrupt_throughout(call, error):
    """At the first callbacks, at ever larger steps, and at the very last."""
    n_raised, step = 0, 1
    index = 0
    while step:
        caught = None
        with _raising_in_callback(index, error) as raised:
            try:
                call()
            except error as exception:
                caught = exception
        assert bool(caught) == bool(raised), index
        if raised:
            n_raised += 1
            yield
            step = 1 + index // 3 if step > 0 else 0
        else:
            step = -1
        index += step
    assert n_raised > 2


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
@pytest.mark.parametrize("format", ["wav", "flac", "ogg", "opus", "mp3"])
def test_save_raises_and_leaves_the_old_file(format, error, tmp_path):
    path, src = tmp_path / f"a.{format}", noise(3000)

    def save():
        path.write_bytes(b"old")
        sonograd.save(path, src, RATE)

    for _ in _interrupt_throughout(save, error):
        assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])


@pytest.mark.parametrize("error", [KeyboardInterrupt, TimeoutError])
@pytest.mark.parametrize("kind", ["wav", "flac", "vorbis", "mp3", "mp3-uncounted", "m4a", "webm"])
def test_load_and_info_raise(kind, error):
    file = io.BytesIO(content_of(kind, 9000))
    want = sonograd.load(file)[0]
    for call in (sonograd.load, sonograd.info):
        for _ in _interrupt_throughout(lambda call=call: call(file), error):
            assert file.tell() == 0
    assert torch.equal(sonograd.load(file)[0], want)


def test_a_sound_file_is_freed_once(monkeypatch):
    calls, close = [], soundfile.SoundFile.close

    def interrupted(self):
        calls.append(close(self))
        raise KeyboardInterrupt

    monkeypatch.setattr(soundfile.SoundFile, "close", interrupted)
    with pytest.raises(KeyboardInterrupt):
        sonograd.load(content_of("wav", 9000))
    assert len(calls) == 1


def test_what_others_drop_goes_to_their_hook(monkeypatch):
    class Faulty:
        def __init__(self, error):
            self.error = error

        def __del__(self):
            raise self.error

    class File(io.BytesIO):
        def read(self, count):
            if not seen:
                Faulty(ValueError)
                (thread := threading.Thread(target=Faulty, args=[KeyboardInterrupt])).start()
                thread.join()
            return super().read(count)

    seen, content = [], content_of("wav", 9000)
    monkeypatch.setattr(sys, "unraisablehook", lambda report: seen.append(report.exc_type))
    assert sonograd.load(File(content))[0].shape == (2, 9000)
    assert seen == [ValueError, KeyboardInterrupt]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_real_lack_of_memory(tmp_path):
    script = """import resource, torch, sonograd
torch.set_num_threads(1)
sonograd.save("a.wav", torch.zeros(9), 8000)
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + 2**26, resource.getrlimit(resource.RLIMIT_AS)[1]))
try:
    sonograd.save("a.wav", torch.zeros(1, dtype=torch.int32).expand(2**27), 8000)
except MemoryError:
    print(sonograd.info("a.wav").num_frames)"""
    result = run_python("-c", script, cwd=tmp_path)
    assert result.stdout == "9\n", result.stderr


class _Unbuffered(io.RawIOBase):
    """Takes 700 bytes at a time. Once it is full, it gives the answer that it was told to."""

    def __init__(self, room, answer=None):
        self.content, self.room, self.answer = b"", room, answer

    def write(self, content):
        taken = bytes(content[: min(700, self.room - len(self.content))])
        self.content += taken
        if not taken and isinstance(self.answer, OSError):
            raise self.answer
        return len(taken) or self.answer


def test_short_writes_are_continued():
    sonograd.save(file := _Unbuffered(10**6), noise(3000), RATE, format="wav")
    assert torch.equal(sonograd.load(file.content)[0], noise(3000))


@pytest.mark.parametrize("answer", [0, None, OSError(errno.ENOSPC, "full")])
def test_a_file_object_that_takes_no_more(answer):
    with pytest.raises(OSError, match=r"full|took only 1000 of"):
        sonograd.save(_Unbuffered(1000, answer), noise(3000), RATE, format="wav")


def test_a_file_object_that_returns_no_count():
    class Collector(list):
        write = list.append

    sonograd.save(pieces := Collector(), noise(3000), RATE, format="wav")
    assert torch.equal(sonograd.load(b"".join(pieces))[0], noise(3000))


class _FailingOnce(io.BytesIO):
    """Its read number ``left`` raises."""

    left = -1

    def read(self, *arguments):
        self.left -= 1
        if self.left == 0:
            raise OSError(errno.EIO, "the network is down")
        return super().read(*arguments)


def fail_each_read(format):
    content = by_ffmpeg(noise(3000), format, "pcm_s16le")  # with a chunk that names the encoder
    sonograd.load(counter := _FailingOnce(content))
    for index in range(1, -counter.left):
        file = _FailingOnce(content)
        file.left = index
        with pytest.raises(OSError, match="network"):
            sonograd.load(file)


def test_any_read_that_fails_is_raised_and_does_not_hang():
    script = "import signal; from tests.files.test_interrupts import *; signal.alarm(120); "
    result = run_python("-c", script + "fail_each_read('wav'); fail_each_read('caf')")
    assert result.returncode == 0, result.stderr
