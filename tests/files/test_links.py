"""An early end is not taken for the end: joined files, headers that count too little, and tags."""

import io
import random
import struct
import sys

import pytest
import torch

import sonograd
from tests.files.samples import (
    KINDS,
    RATE,
    av,
    by_ffmpeg,
    by_sonograd,
    content_of,
    noise,
    with_flac_length,
    with_wav_sizes,
)
from tests.measures import assert_near


def _id3v2(size):
    return b"ID3\4\0\0" + bytes(size >> shift & 127 for shift in (21, 14, 7, 0)) + random.Random(0).randbytes(size)


def _ape(size, has_header=True):
    def frame(flags):
        return b"APETAGEX" + struct.pack("<4I8x", 2000, size + 32, 1, flags | has_header << 31)

    return frame(1 << 29) * has_header + random.Random(0).randbytes(size) + frame(0)


_ID3V1 = b"TAG" + b"title".ljust(125, b"\0")
_TRAILERS = (_ID3V1, _id3v2(99), _id3v2(70000), _ape(70000) + _ID3V1, _ape(50, False), bytes(70000), b"\n")
_COMMON = ["wav", "aiff", "au", "caf", "rf64", "flac", "vorbis", "opus", "mp3", "m4a", "webm"]


def _load(uri, *arguments):
    return sonograd.load(uri, *arguments)[0]


def _check(content, want, path):
    """From a path and from memory, whole and in parts."""
    path.write_bytes(content)
    length = want.shape[1]
    for uri in (path, content):
        assert torch.equal(_load(uri), want)
        assert sonograd.info(uri).num_frames == length
    for offset in (length // 5, length // 2 - 1000, length - 3000, length + 1):
        assert torch.equal(_load(path, offset, 4000), want[:, offset : offset + 4000]), offset


@pytest.fixture
def no_pyav(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)


@pytest.mark.parametrize("kind", [*_COMMON, "w64", "nist", "webm-live", "ogg-flac", "opus-speech"])
def test_joined_files_give_each_one_exactly(kind, tmp_path):
    pieces = [content_of(kind, n_frames) for n_frames in (5001, 30001, 30001)]
    _check(b"".join(pieces), torch.cat([_load(piece) for piece in pieces], 1), tmp_path / "a")


@pytest.mark.parametrize("kind", ["wav", "flac", "vorbis", "mp3"])
@pytest.mark.usefixtures("no_pyav")
def test_joined_files_with_their_tags_need_no_pyav(kind, tmp_path):
    pieces = [content_of(kind), content_of(kind, 30001)]
    content = b"".join(_id3v2(20000) + piece + _ID3V1 for piece in pieces)
    _check(content, torch.cat([_load(piece) for piece in pieces], 1), tmp_path / "a")


@pytest.mark.parametrize("copies", [2, 3, 5])
@pytest.mark.parametrize("kind", ["flac", "flac-unset", "vorbis"])
def test_long_links_that_have_the_same_numbers(kind, copies, tmp_path):
    content = content_of(kind, 7 * RATE if kind == "vorbis" else RATE)
    _check(content * copies, _load(content).repeat(1, copies), tmp_path / "a")


def test_links_with_other_codebooks(tmp_path):
    pieces = [by_sonograd(noise(20000), "ogg", compression=quality) for quality in (0, 9)]
    _check(b"".join(pieces), torch.cat([_load(piece) for piece in pieces], 1), tmp_path / "a")


def test_the_limit_counts_all_links():
    content = content_of("flac", 30001) * 2
    assert sonograd.load(content, max_bytes=60002 * 8)[0].shape == (2, 60002)
    with pytest.raises(RuntimeError, match="max_bytes"):
        sonograd.load(content, max_bytes=60002 * 8 - 1)


@pytest.mark.parametrize(("n_channels", "rate"), [(1, RATE), (2, 16000)])
@pytest.mark.parametrize("format", ["wav", "au", "flac", "ogg", "opus", "mp3"])
def test_a_link_of_another_kind_ends_the_file_with_a_warning(format, n_channels, rate):
    first, second = by_sonograd(noise(9000), format), io.BytesIO()
    sonograd.save(second, noise(20000, n_channels), rate, format=format)
    message = f"after 9000 frames, but it changes to {n_channels} channels at {rate} Hz"
    with pytest.warns(UserWarning, match=message):
        assert torch.equal(_load(first + second.getvalue()), _load(first))
    with pytest.warns(UserWarning, match=message):
        assert sonograd.info(first + second.getvalue()).num_frames == 9000


def test_a_link_that_cannot_be_read_does_not_lose_those_before_it():
    with pytest.warns(UserWarning, match="goes on as another file"):
        assert torch.equal(_load(content_of("wav") + content_of("wav")[:30]), _load(content_of("wav")))


@pytest.mark.parametrize("kind", [*_COMMON, "mp3-uncounted"])
def test_tags_and_padding_change_nothing(kind, tmp_path):
    content = content_of(kind, 30001)
    want = _load(content)
    for tagged in (*(content + tag for tag in _TRAILERS), _id3v2(70000) + _id3v2(9) + content, _ape(50) + content):
        (tmp_path / "a").write_bytes(tagged)
        assert torch.equal(_load(tmp_path / "a"), want)
        assert torch.equal(_load(tagged), want)
        assert sonograd.info(tagged).num_frames == want.shape[1]


@pytest.mark.parametrize("alignment", [b"\0", b"\x80", b""])
def test_chunks_after_an_odd_number_of_bytes_are_no_audio(alignment):
    content = by_sonograd(noise(999, 1), "wav", bits_per_sample=8)
    chunks = (
        b"LIST" + struct.pack("<I", 20) + b"INFOINAM\10\0\0\0a title\0" + b"id3 " + struct.pack("<I", 60) + _id3v2(50)
    )
    assert torch.equal(_load(content[: 44 + 999] + alignment + chunks), _load(content))


@pytest.mark.parametrize("gain", [1, 0])
@pytest.mark.parametrize("riff", [0, 36, 2**32 - 1])
def test_a_wav_file_whose_header_counts_nothing(riff, gain):
    content = by_sonograd(gain * noise(9000), "wav", bits_per_sample=16)
    assert torch.equal(_load(with_wav_sizes(content, riff, 0)), _load(content))


@pytest.mark.parametrize("call", [sonograd.load, sonograd.info])
def test_bytes_that_no_decoder_takes_are_warned_of(call):
    undercounted = with_wav_sizes(by_sonograd(noise(9000), "wav", bits_per_sample=16), 4036, 4000)
    for content in (undercounted, *(content_of(kind) + content_of("au") for kind in ("wav", "flac", "m4a"))):
        with pytest.warns(UserWarning, match="stops before the last bytes"):
            call(content)


@pytest.mark.parametrize("stated", [4096, 30000])
def test_ffmpeg_reads_flac_past_a_count_that_is_too_small(stated):
    content = content_of("flac", 30001)
    with pytest.warns(UserWarning, match="damaged"):
        assert torch.equal(_load(with_flac_length(content, stated)), _load(content))


def _mp3_that_counts_too_few():
    content = content_of("mp3")
    at = content.index(b"Xing") + 8
    return content[:at] + struct.pack(">I", 40) + content[at + 4 :]


def test_ffmpeg_reads_mp3_past_a_count_that_is_too_small():
    whole, want = _load(content := _mp3_that_counts_too_few()), _load(content_of("mp3"))
    assert sonograd.info(content).num_frames == whole.shape[1] >= want.shape[1] - 1152
    assert_near(whole[:, :40000], want[:, :40000], 1e-5)
    assert_near(whole[:, -9000:].std(), want[:, -9000:].std(), 0.05)


@pytest.mark.parametrize("call", [sonograd.load, sonograd.info])
@pytest.mark.usefixtures("no_pyav")
def test_without_pyav_the_warning_names_it(call):
    for content in (_mp3_that_counts_too_few(), with_flac_length(content_of("flac"), 9000)):
        with pytest.warns(UserWarning, match="stops before the last bytes.*needs PyAV"):
            call(content)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files")
@pytest.mark.parametrize(("stated", "true"), [(8000, 2**32 + 8000), (0x7FFFF000, 2**31 + 8000)])
def test_a_wav_file_that_outgrew_its_size(stated, true, tmp_path):
    content = by_sonograd(noise(1000), "wav", bits_per_sample=16)
    with (tmp_path / "a.wav").open("wb") as file:
        file.write(with_wav_sizes(content, 36 + stated, stated)[:44])
        file.seek(44 + true - 4000)
        file.write(content[44:])
    try:
        assert torch.equal(sonograd.load(tmp_path / "a.wav", true // 4 - 1000)[0], _load(content))
    finally:
        (tmp_path / "a.wav").unlink()


def test_joined_mp3_files_without_counts_that_differ_in_rate():
    second = by_ffmpeg(noise(20000), "mp3", "libmp3lame", 44100, muxer={"write_xing": "0", "id3v2_version": "0"})
    with pytest.warns(UserWarning, match="damaged"):
        _load(KINDS["mp3-uncounted"][0](noise(20000)) + second)


def test_damaged_opus_keeps_its_rate():
    file = io.BytesIO()
    sonograd.save(file, noise(5 * 16000), 16000, format="opus")
    content = bytearray(file.getvalue())
    content[len(content) // 2] ^= 255
    with pytest.warns(UserWarning, match="damaged"):
        assert sonograd.load(content)[1] == sonograd.load(content, 0, 100)[1] == 16000


@pytest.mark.parametrize("seconds", [2, 12])
def test_a_quiet_flac_clip_of_the_same_length_behind_a_loud_one(seconds):
    loud, quiet = (by_sonograd(gain * noise(seconds * RATE), "flac") for gain in (1, 0))
    assert torch.equal(_load(loud + quiet), torch.cat([_load(loud), _load(quiet)], 1))


def test_a_long_joined_flac_file_is_noticed_by_info_and_by_a_part():
    first, second = (by_sonograd(gain * noise(12 * RATE), "flac") for gain in (1, 0.002))
    assert len(first) > 2**20
    assert sonograd.info(first + second).num_frames == 24 * RATE
    assert torch.equal(sonograd.load(first + second, 13 * RATE, 99)[0], sonograd.load(second, RATE, 99)[0])


@pytest.mark.parametrize(
    "between",
    [b"LYRICSBEGIN" + b"la " * 99 + b"000308LYRICS200", by_sonograd(noise(0), "wav")],
    ids=["lyrics", "empty"],
)
def test_lyrics_or_an_empty_file_between_two_links(between):
    content = by_sonograd(noise(999), "wav")
    assert torch.equal(_load(content + between + content), torch.cat([_load(content)] * 2, 1))


def test_a_large_tag_that_has_only_a_footer():
    assert torch.equal(_load(content_of("mp3") + _ape(50000, has_header=False)), _load(content_of("mp3")))


@pytest.mark.parametrize(("format", "codec"), [("flac", "flac"), ("ogg", "libopus")])
@pytest.mark.filterwarnings("ignore:.*cut off")
def test_a_part_of_an_excerpt_that_was_copied_without_decoding(format, codec):
    file = io.BytesIO()
    with av.open(io.BytesIO(by_ffmpeg(noise(8 * RATE), format, codec))) as whole, av.open(file, "w", format) as excerpt:
        stream = excerpt.add_stream_from_template(whole.streams[0])
        for packet in whole.demux():
            if packet.pts is not None and packet.pts > RATE:
                packet.stream = stream
                excerpt.mux(packet)
    part, whole = sonograd.load(file.getvalue(), 4 * RATE, 999)[0], sonograd.load(file.getvalue())[0]
    assert_near(part, whole[:, 4 * RATE : 4 * RATE + 999], 1e-4)
