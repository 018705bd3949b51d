"""A file that is not whole gives an error that names it, or its readable part and a warning."""

import io
import random
import sys

import pytest
import torch

import sonograd
from tests.files.samples import KINDS, RATE, by_ffmpeg, content_of, noise, with_flac_length, with_wav_sizes
from tests.measures import assert_near

#: These state no length and have no packets to end in.
_UNTELLABLE = ("wav-streamed", "wav-unfinished")

#: These have their index at the end.
_LOST = ("m4a", "alac")


def _check_readable_part(path, whole):
    with pytest.warns(UserWarning, match=r"cut\.bin' is .*cut off"):
        part = sonograd.load(path)[0]
    with pytest.warns(UserWarning, match=r"cut\.bin' is .*cut off"):
        assert sonograd.info(path).num_frames == part.shape[1]
    assert 0 < part.shape[1] < whole.shape[1]
    intact = part.shape[1] - 2000  # the last packet may be garbled
    assert_near(part[:, :intact], whole[:, :intact], 1e-5)
    assert_near(sonograd.load(path, 3000, 200)[0], whole[:, 3000:3200], 1e-5)


@pytest.mark.parametrize("share", [0.61, 0.98])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in _UNTELLABLE + _LOST])
def test_a_cut_file_gives_its_readable_part(kind, share, tmp_path):
    content = content_of(kind)
    (tmp_path / "cut.bin").write_bytes(content[: int(share * len(content))])
    _check_readable_part(tmp_path / "cut.bin", sonograd.load(io.BytesIO(content))[0])


@pytest.mark.parametrize("kind", ["flac", "flac-unset", "mp3", "mp3-uncounted"])
def test_so_it_does_without_pyav(kind, tmp_path, monkeypatch):
    content = content_of(kind)
    (tmp_path / "cut.bin").write_bytes(content[: len(content) // 5])
    monkeypatch.setitem(sys.modules, "av", None)
    _check_readable_part(tmp_path / "cut.bin", sonograd.load(io.BytesIO(content))[0])


def test_a_cut_m4a_file_with_its_index_in_front(tmp_path):
    content = by_ffmpeg(noise(2 * RATE), "ipod", "aac", muxer={"moov_size": "4000"})
    (tmp_path / "cut.bin").write_bytes(content[: len(content) // 2])
    _check_readable_part(tmp_path / "cut.bin", sonograd.load(io.BytesIO(content))[0])


@pytest.mark.parametrize("kind", _LOST)
def test_a_cut_file_without_its_index(kind, tmp_path):
    (tmp_path / "cut.bin").write_bytes(content_of(kind)[:20000])
    with pytest.raises(RuntimeError, match=r"cannot read .*cut\.bin' as audio: it is cut off"):
        sonograd.load(tmp_path / "cut.bin")


@pytest.mark.parametrize("length", [0, 3, 30])
@pytest.mark.parametrize("kind", ["wav", "aiff", "nist", "flac", "vorbis", "opus", "mp3", "m4a", "webm"])
def test_a_file_cut_in_its_header(kind, length, tmp_path):
    (tmp_path / "cut.bin").write_bytes(content_of(kind)[:length])
    for call in (sonograd.load, sonograd.info):
        with pytest.raises(RuntimeError, match=r"cannot read .*cut\.bin' as audio"):
            call(tmp_path / "cut.bin")


@pytest.mark.parametrize("seed", range(8))
def test_random_bytes_are_not_audio(seed):
    with pytest.raises(RuntimeError, match="cannot read the file object as audio"):
        sonograd.load(io.BytesIO(random.Random(seed).randbytes(50000)))


@pytest.mark.parametrize(
    ("kind", "inflate"),
    [("flac", lambda x: with_flac_length(x, 2**36 - 1)), ("wav", lambda x: with_wav_sizes(x, 2**32 - 9, 2**32 - 99))],
)
def test_a_header_that_claims_hours(kind, inflate):
    file = io.BytesIO(inflate(content_of(kind)))
    with pytest.warns(UserWarning, match=f"cut off, and gives only {3 * RATE} frames"):
        assert torch.equal(sonograd.load(file)[0], sonograd.load(io.BytesIO(content_of(kind)))[0])
    with pytest.warns(UserWarning, match="cut off"):
        assert sonograd.load(file, 10**7, 10)[0].shape == (2, 0)


@pytest.mark.parametrize("size", [2**32 - 1, 2**31 - 1, 0x7FFFF000])
def test_a_size_left_open_is_no_damage(size):
    assert sonograd.info(io.BytesIO(with_wav_sizes(content_of("wav"), size, size))).num_frames == 3 * RATE


def test_ffmpeg_reads_on_where_libsndfile_gives_up():
    content = bytearray(content_of("mp3-starved"))
    content[4000:8000] = bytes(4000)
    with pytest.warns(UserWarning, match="cut off"):
        assert sonograd.load(io.BytesIO(content))[0].shape[1] > 1.8 * RATE


@pytest.mark.parametrize("percent", range(5, 100, 9))
def test_one_wrong_byte_in_flac_is_noticed(percent):
    content = bytearray(content_of("flac", 20000))
    content[len(content) * percent // 100] ^= 0x10
    with pytest.warns(UserWarning, match="damaged"):
        sonograd.load(io.BytesIO(content))


def test_a_stream_that_changes_its_rate():
    content = content_of("adts") + by_ffmpeg(noise(9000), "adts", "aac", rate=16000)
    with pytest.warns(UserWarning, match="changes to 2 channels at 16000 Hz"):
        assert torch.equal(sonograd.load(io.BytesIO(content))[0], sonograd.load(io.BytesIO(content_of("adts")))[0])
