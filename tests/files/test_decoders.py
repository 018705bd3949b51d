"""Every kind of file, through whichever decoder takes it."""

import io
import os
import sys
import tracemalloc

import pytest
import torch

import sonograd
from sonograd.io import _flac
from sonograd.io._source import Source
from tests.files.samples import KINDS, RATE, av, by_ffmpeg, by_sonograd, content_of, noise, soundfile, with_flac_length
from tests.measures import assert_near, run_python


def _load(content, *arguments, **options):
    return sonograd.load(io.BytesIO(content), *arguments, **options)[0]


@pytest.mark.parametrize("kind", KINDS)
def test_the_content_decides_and_info_agrees(kind, tmp_path):
    whole = _load(content_of(kind))
    assert whole.dtype == torch.float32
    assert whole.is_contiguous()
    assert 3 * RATE <= whole.shape[1] < 3 * RATE + 3000  # lossy encoders pad
    if KINDS[kind][2] >= 16:
        assert_near(whole, noise(3 * RATE), 1e-4)
    elif kind != "mp3-uncounted":
        assert_near(whole.std(1), noise(3 * RATE).std(1), 0.1)
    want = sonograd.AudioMetaData(RATE, whole.shape[1], 2, KINDS[kind][2], KINDS[kind][1])
    for name in ("é è.RAW", "a.gsm", "a.m3u8", "a"):
        (tmp_path / name).write_bytes(content_of(kind))
        with (tmp_path / name).open("rb") as file:
            for uri in (tmp_path / name, file):
                assert sonograd.info(uri) == want
                assert torch.equal(sonograd.load(uri, channels_first=False)[0], whole.T)


@pytest.mark.parametrize("kind", KINDS)
def test_a_part_is_a_slice_of_the_whole(kind, tmp_path):
    is_sought_with_care = kind.startswith(("mp3", "opus", "vorbis"))
    (path := tmp_path / "a").write_bytes(content_of(kind, 1_200_001) if is_sought_with_care else content_of(kind))
    whole = sonograd.load(path)[0]
    length = whole.shape[1]
    for offset in (0, 1, *range(length // 7, length, length // 7), length - 3000, length - 100, length, 10**20):
        assert torch.equal(sonograd.load(path, offset, 2500)[0], whole[:, min(offset, length) :][:, :2500]), offset
    assert torch.equal(sonograd.load(path, 70000)[0], whole[:, 70000:])
    assert sonograd.load(path, 5, 0)[0].shape == (2, 0)


@pytest.mark.parametrize("kind", ["mp3", "mp3-starved", "vorbis", "opus"])
def test_blocks_join_up_as_one_read(kind):
    want = soundfile.read(io.BytesIO(content_of(kind)), dtype="float32")[0]
    assert_near(_load(content_of(kind)), want.T, 1e-6)


def test_an_mp3_file_without_a_count_is_read_to_its_end(monkeypatch):
    content = content_of("mp3-uncounted")
    with av.open(io.BytesIO(content)) as container:
        length = sum(frame.samples for frame in container.decode(audio=0))
    monkeypatch.setitem(sys.modules, "av", None)
    assert _load(content).shape[1] == length


@pytest.mark.parametrize(("format", "codec"), [("ipod", "aac"), ("webm", "libopus")])
def test_tags_need_not_be_utf8(format, codec):
    content = by_ffmpeg(noise(9000), format, codec)
    assert b"Lavf" in content  # the name of the program, in a tag
    assert torch.equal(_load(content.replace(b"Lavf", b"caf\xe9")), _load(content))


def test_eight_planes():
    waveform = (128 * noise(9000, 8)).round() / 128  # the encoder's default is 8 bits
    assert torch.equal(_load(by_ffmpeg(waveform, "wv", "wavpack")), waveform)


def test_ffmpeg_too_keeps_the_type_of_a_wav_file():
    assert torch.equal(_load(content_of("wav-unfinished"), normalize=False), _load(content_of("au")).mul(2**15).short())


@pytest.mark.parametrize("kind", ["wav", "m4a"])
def test_a_file_object_is_read_from_where_it_stands_and_left_there(kind):
    file = io.BytesIO(b"prefix" + content_of(kind))
    file.seek(6)
    assert torch.equal(sonograd.load(file)[0], _load(content_of(kind)))
    assert file.tell() == 6


@pytest.mark.parametrize("kind", ["wav", "m4a"])
def test_what_a_file_object_raises_comes_through(kind):
    class Failing(io.BytesIO):
        def read(self, count):
            if 10000 < self.tell() < 40000:
                raise OSError("the disk is gone")
            return super().read(min(count, 5000))

    with pytest.raises(OSError, match="the disk is gone"):
        sonograd.load(Failing(content_of(kind)))


@pytest.mark.parametrize(
    ("kind", "name"), [("m4a", "M4A"), ("webm", "WebM"), ("ogg-flac", "Ogg FLAC"), ("adts", "AAC")]
)
@pytest.mark.parametrize("call", [sonograd.load, sonograd.info])
def test_without_pyav_the_message_says_what_to_install(kind, name, call, tmp_path, monkeypatch):
    (tmp_path / "a.wav").write_bytes(content_of(kind))
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(RuntimeError, match=rf"a\.wav.*{name}.*sonograd\[av\]"):
        call(tmp_path / "a.wav")


def test_the_decoders_are_imported_only_when_needed(tmp_path):
    script = """import sys, torch, sonograd
assert not {"av", "soundfile"} & set(sys.modules)
sonograd.save("a.flac", torch.zeros(9), 8000)
sonograd.load("a.flac")
assert "av" not in sys.modules"""
    result = run_python("-c", script, cwd=tmp_path)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "script",
    [
        "ffconcat version 1.0\nfile other.aac\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{path}\n#EXT-X-ENDLIST\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nfile://{path}\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("name", ["list.m3u8", "list.m4a"])
def test_a_playlist_opens_nothing(script, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.aac").write_bytes(content_of("adts"))
    for path in (tmp_path / name, tmp_path / "control.m3u8"):
        path.write_text(script.format(path=tmp_path / "other.aac"))
    with av.open("control.m3u8") as container:  # left to itself, FFmpeg does follow it
        assert next(container.decode(audio=0)).samples > 0
    with pytest.raises(RuntimeError, match=f"cannot read '{name}'"):
        sonograd.load(name)


def _peak(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", ["wav", "flac-unset", "vorbis", "opus-speech", "mp3", "m4a", "webm"])
def test_a_second_takes_the_memory_of_a_second(kind, tmp_path):
    (path := tmp_path / "a").write_bytes(content_of(kind, 1_200_001))
    sonograd.load(path, 0, 1)
    assert _peak(lambda: (sonograd.load(path, 1_100_000, RATE), sonograd.info(path))) < 3 * RATE * 2 * 4


@pytest.mark.parametrize("kind", ["wav", "flac", "flac-unset", "mp3-uncounted", "m4a", "webm"])
def test_the_limit_is_the_size_of_the_result(kind):
    whole = _load(content_of(kind), max_bytes=None)
    assert torch.equal(_load(content_of(kind), max_bytes=whole.nbytes), whole)
    assert torch.equal(_load(content_of(kind), whole.shape[1] - 10, max_bytes=80), whole[:, -10:])
    with pytest.raises(RuntimeError, match=f"more than max_bytes={whole.nbytes - 1}; .* num_frames"):
        _load(content_of(kind), max_bytes=whole.nbytes - 1)


@pytest.mark.parametrize(
    "make",
    [
        lambda: by_sonograd(torch.zeros(2, 2**22), "flac"),
        lambda: with_flac_length(by_sonograd(torch.zeros(2, 2**22), "flac"), 0),
        lambda: with_flac_length(by_sonograd(torch.zeros(2, 2**22), "flac"), 2**36 - 1),
        lambda: by_ffmpeg(torch.zeros(2, RATE), "ipod", "aac", repeats=90),
        lambda: by_ffmpeg(torch.zeros(2, RATE), "webm", "libopus", repeats=90),
    ],
    ids=["flac", "flac-unset", "flac-overstated", "m4a", "webm"],
)
def test_a_small_file_of_long_silence_is_refused_undecoded(make):
    content = make()
    assert _load(content, 10**6, 100, max_bytes=2**24).shape == (2, 100)

    def refuse():
        with pytest.raises(RuntimeError, match="max_bytes"):
            _load(content, max_bytes=2**24)

    assert _peak(refuse) < 2**20


@pytest.mark.parametrize("length", [10_000, 600_000, 9_000_000])  # numbers of one, two and three bytes
def test_the_last_packets_of_flac_tell_its_length(length):
    content = by_sonograd(noise(length, 1) if length < 10**6 else torch.zeros(length), "flac")
    assert _flac.last_time(Source(io.BytesIO(content), None, [])) == length


@pytest.mark.filterwarnings("ignore:.*cut off")
def test_a_header_that_claims_days_allocates_nothing_for_them():
    content = with_flac_length(content_of("flac"), 2**36 - 1)
    assert _peak(lambda: _load(content)) < 4 * _load(content).nbytes


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="cannot count open files")
def test_no_file_stays_open(tmp_path):
    for kind in ("flac-unset", "m4a", "ogg-flac"):
        (tmp_path / kind).write_bytes(content_of(kind))
        before = len(os.listdir("/dev/fd"))
        sonograd.load(tmp_path / kind)
        assert len(os.listdir("/dev/fd")) <= before
