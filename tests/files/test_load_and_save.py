"""Saving and loading."""

import io
import os
import tarfile
import tempfile
import wave

import numpy as np
import pytest
import torch

import sonograd
from tests.measures import assert_near

soundfile = pytest.importorskip("soundfile")

PCM = torch.tensor([[0, 1, -1, 32767, -32768], [100, 200, 300, 400, 500]], dtype=torch.int16)


def _tone(n_samples=8000):
    """Two channels that fade in and out, since lossy codecs smear a sudden end."""
    return 0.7 * torch.hann_window(n_samples) * torch.sin(torch.tensor([[0.1], [0.17]]) * torch.arange(n_samples))


@pytest.fixture
def pcm_file(tmp_path):
    """Written by the standard library, so that loading is tested apart from saving."""
    path = tmp_path / "café au lait.wav"
    with wave.open(str(path), "wb") as file:
        file.setparams((2, 2, 8000, 0, "NONE", ""))
        file.writeframes(PCM.T.numpy().astype("<i2").tobytes())
    return path


def test_load_scales_and_puts_channels_first(pcm_file):
    waveform, sample_rate = sonograd.load(pcm_file)
    assert (sample_rate, waveform.dtype, waveform.is_contiguous()) == (8000, torch.float32, True)
    assert torch.equal(waveform, PCM / 32768)
    assert torch.equal(sonograd.load(str(pcm_file), normalize=False, channels_first=False)[0], PCM.T)


@pytest.mark.parametrize(("offset", "count"), [(0, 2), (1, -1), (3, 100), (5, 1), (99, -1), (2, 0)])
def test_load_a_part(pcm_file, offset, count):
    want = PCM[:, offset:] if count == -1 else PCM[:, offset : offset + count]
    assert torch.equal(sonograd.load(pcm_file, offset, count, normalize=False)[0], want)


def test_load_a_part_of_a_codec_that_cannot_seek(tmp_path):
    soundfile.write(tmp_path / "a.wav", _tone()[0].numpy(), 8000, "GSM610")
    assert torch.equal(sonograd.load(tmp_path / "a.wav", 700, 50)[0], sonograd.load(tmp_path / "a.wav")[0][:, 700:750])


@pytest.mark.parametrize(
    ("name", "length"), [("a.ogg", 60001), ("a.ogg", 1_100_001), ("a.opus", 60001), ("a.flac", 60001)]
)
def test_a_part_of_a_compressed_file_is_a_slice_of_the_whole(name, length, tmp_path):
    sonograd.save(tmp_path / name, 0.1 * torch.randn(1, length), 48000)
    whole = sonograd.load(tmp_path / name)[0]
    for offset in (1, 30000, 59000, length - 3000, length - 100):
        assert_near(sonograd.load(tmp_path / name, offset, 500)[0], whole[:, offset : offset + 500], 1e-4)


def test_load_from_file_objects(pcm_file):
    class Pipe:
        read = io.BytesIO(pcm_file.read_bytes()).read

    with pcm_file.open("rb") as file:
        assert all(torch.equal(sonograd.load(source)[0], PCM / 32768) for source in (file, Pipe()))


@pytest.mark.parametrize("wrap", [bytes, bytearray, memoryview, lambda x: torch.tensor(list(x), dtype=torch.uint8)])
def test_load_the_content_itself(pcm_file, wrap):
    assert torch.equal(sonograd.load(wrap(pcm_file.read_bytes()), 1.0, 3.0)[0], PCM[:, 1:4] / 32768)
    assert sonograd.info(wrap(pcm_file.read_bytes())) == sonograd.info(pcm_file)


def test_bytes_may_still_be_a_path(pcm_file):
    sonograd.save(os.fsencode(pcm_file), PCM[:1], 8000)
    assert torch.equal(sonograd.load(os.fsencode(pcm_file), backend="sox_io")[0], PCM[:1] / 32768)
    with pytest.raises(FileNotFoundError):
        sonograd.load(os.fsencode(pcm_file) + b"x")


def test_load_from_a_streamed_tar_file(pcm_file, tmp_path):
    with tarfile.open(tmp_path / "shard.tar", "w") as shard:
        shard.add(pcm_file, "clip.wav")
    with tarfile.open(tmp_path / "shard.tar", "r|") as shard:
        assert torch.equal(sonograd.load(shard.extractfile(shard.next()))[0], PCM / 32768)


def test_save_to_the_name_of_an_open_temporary_file(tmp_path):
    with tempfile.NamedTemporaryFile(suffix=".wav", dir=tmp_path) as file:
        sonograd.save(file.name, PCM, 8000)
        assert torch.equal(sonograd.load(io.BytesIO(file.read()))[0], PCM / 32768)


def test_load_names_the_file_that_it_cannot_read(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"missing\.wav"):
        sonograd.load(tmp_path / "missing.wav")
    for name, content in (
        ("empty.wav", b""),
        ("text.flac", b"not audio" * 99),
        ("bare.raw", bytes(99)),
        ("junk.mp3", b"junk"),
    ):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(RuntimeError, match=f"cannot read .*{name}' as audio: (?!File does not exist)"):
            sonograd.load(tmp_path / name)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"frame_offset": -1}, ValueError, "frame_offset must be at least 0, but got -1"),
        ({"num_frames": 1.5}, TypeError, "num_frames must be an integer, but got 1.5"),
        ({"max_bytes": 0}, ValueError, "max_bytes must be at least 1, but got 0"),
        ({"uri": io.StringIO()}, TypeError, "but got a file in text mode"),
        ({"uri": torch.zeros(9)}, TypeError, "but got Tensor"),
        ({"uri": 3}, TypeError, "uri must be a path or a binary file object, but got int"),
    ],
)
def test_load_refuses(pcm_file, options, error, message):
    with pytest.raises(error, match=message):
        sonograd.load(**{"uri": pcm_file, **options})


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.int32, torch.float32, torch.float64], ids=str)
def test_wav_keeps_every_dtype_exactly(dtype, tmp_path):
    if dtype.is_floating_point:
        src = 3 * torch.randn(2, 99, dtype=dtype)
    else:
        src = torch.tensor([[torch.iinfo(dtype).min, torch.iinfo(dtype).max, 0, 1, 77]], dtype=dtype)
    sonograd.save(tmp_path / "a.wav", src, 8000)
    got = sonograd.load(tmp_path / "a.wav", normalize=False)[0]
    assert got.dtype == dtype
    assert torch.equal(got, src)


@pytest.mark.parametrize(
    ("name", "options", "subtype", "tolerance"),
    [
        ("a.wav", {"encoding": "PCM_S"}, "PCM_32", 1e-7),
        ("a.wav", {"bits_per_sample": 8}, "PCM_U8", 1e-2),
        ("a.WAV", {"encoding": "PCM_S", "bits_per_sample": 24}, "PCM_24", 2e-7),
        ("a.wav", {"encoding": "PCM_F", "bits_per_sample": 64}, "DOUBLE", 0),
        ("a.wav", {"encoding": "ULAW"}, "ULAW", 2e-2),
        ("a.wav", {"encoding": "ALAW", "bits_per_sample": 8}, "ALAW", 2e-2),
        ("a.flac", {}, "PCM_16", 3e-5),
        ("a.flac", {"bits_per_sample": 8}, "PCM_S8", 1e-2),
        ("a.bin", {"format": "flac", "bits_per_sample": 24, "compression": 8}, "PCM_24", 2e-7),
        ("a.sph", {}, "PCM_32", 1e-7),
        *((f"a.{extension}", {}, "PCM_16", 3e-5) for extension in ("aif", "au", "caf", "nis", "rf64", "w64")),
        ("a.ogg", {}, "VORBIS", 0.1),
        ("a.opus", {}, "OPUS", 0.1),
        ("a.ogg", {"encoding": "opus"}, "OPUS", 0.1),
        ("a.mp3", {}, "MPEG_LAYER_III", 0.1),
    ],
)
def test_formats_and_encodings(name, options, subtype, tolerance, tmp_path):
    sonograd.save(tmp_path / name, _tone(), 16000, **options)
    assert soundfile.info(tmp_path / name).subtype == subtype
    waveform, sample_rate = sonograd.load(tmp_path / name)
    assert sample_rate == 16000
    assert_near(waveform, _tone(), tolerance)


def test_integer_encodings_round_and_clip(tmp_path):
    src = torch.tensor([2.0, -2.0, 0.6 / 32768, -0.4 / 32768])
    with pytest.warns(UserWarning, match=r"clipping 2 samples in .*a\.wav': the peak is 2,"):
        sonograd.save(tmp_path / "a.wav", src, 8000, bits_per_sample=16)
    assert sonograd.load(tmp_path / "a.wav", normalize=False)[0].tolist() == [[32767, -32768, 1, 0]]
    with pytest.warns(UserWarning, match="clipping 2 samples"):
        sonograd.save(tmp_path / "a.wav", src, 8000, encoding="ULAW")
    assert_near(sonograd.load(tmp_path / "a.wav")[0][0], src.clamp(-1, 1), 0.03)


@pytest.mark.parametrize("format", ["flac", "ogg", "opus", "mp3"])
def test_only_samples_past_full_scale_are_warned_of(format):
    loud, clipped = io.BytesIO(), io.BytesIO()
    with pytest.warns(UserWarning, match="clipping"):
        sonograd.save(loud, 1e30 * _tone(), 16000, format=format)
    sonograd.save(clipped, (1e30 * _tone()).clamp(-1, 1), 16000, format=format)
    assert torch.equal(*(sonograd.load(io.BytesIO(file.getvalue()))[0] for file in (loud, clipped)))


def test_pcm_is_scaled_for_a_floating_encoding():
    file = io.BytesIO()
    sonograd.save(file, PCM.T, np.int64(8000), channels_first=False, format="wav", encoding="PCM_F")
    file.seek(0)
    assert torch.equal(sonograd.load(file)[0], PCM / 32768)


def test_save_takes_what_a_model_returns(device, tmp_path):
    src = _tone().to(device, torch.bfloat16).requires_grad_()
    sonograd.save(tmp_path / "a.wav", src, 8000)
    assert torch.equal(sonograd.load(tmp_path / "a.wav")[0], src.float().cpu())


@pytest.mark.parametrize("rate", [8e3, np.float32(8000), torch.tensor(8000.0)])
def test_a_whole_sample_rate_of_any_type(rate, tmp_path):
    sonograd.save(tmp_path / "a.wav", PCM, rate)
    assert sonograd.info(tmp_path / "a.wav").sample_rate == 8000


@pytest.mark.parametrize(
    ("name", "rate", "asked", "want"),
    [
        *(("a.mp3", 48000, bits, bits) for bits in (32000, 128000, 320000)),
        *(("a.mp3", rate, 24000, 24000) for rate in (8000, 16000)),
        ("a.mp3", 16000, 320000, 160000),
        *(("a.opus", 48000, bits, bits) for bits in (32000, 192000.0)),
    ],
)
def test_compression_is_a_bit_rate(name, rate, asked, want, tmp_path):
    sonograd.save(tmp_path / name, 0.1 * torch.randn(2, 3 * rate), rate, compression=asked)
    assert 8 * (tmp_path / name).stat().st_size / 3 == pytest.approx(want, rel=0.15)
    assert sonograd.info(tmp_path / name).num_frames == 3 * rate


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.mp3", {"encoding": "PCM_S", "bits_per_sample": 16}, r"mp3 has no .* \('PCM_S', 16\); using \('MP3'"),
        ("a.opus", {"bits_per_sample": 16}, "opus has no"),
        ("a.flac", {"encoding": "PCM_F"}, r"using \('PCM_S', 16\)"),
        ("a.flac", {"compression": 128000}, "no effect on FLAC"),
        ("a.mp3", {"compression": 5}, "no effect on MP3"),
    ],
)
def test_options_that_a_format_lacks_give_its_default_and_a_warning(name, options, message, tmp_path):
    sonograd.save(tmp_path / name, _tone(), 16000)
    want = sonograd.load(tmp_path / name)[0]
    with pytest.warns(UserWarning, match=message):
        sonograd.save(tmp_path / name, _tone(), 16000, **options)
    assert torch.equal(sonograd.load(tmp_path / name)[0], want)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg", "a.mp3"])
def test_save_takes_what_info_reports(name, tmp_path):
    sonograd.save(path := tmp_path / name, _tone(), 16000)
    metadata = sonograd.info(path)
    sonograd.save(path, _tone(), 16000, encoding=metadata.encoding, bits_per_sample=metadata.bits_per_sample)
    assert sonograd.info(path) == metadata


def test_a_long_ogg_file_and_its_quality(tmp_path):
    src = 0.1 * torch.randn(1, 2_200_000)
    sonograd.save(tmp_path / "long.ogg", src, 44100)
    assert soundfile.info(tmp_path / "long.ogg").frames == src.shape[1]
    for quality in (0, 10):
        sonograd.save(tmp_path / f"{quality}.ogg", src[:, :44100], 44100, compression=quality)
    assert (tmp_path / "10.ogg").stat().st_size > 2 * (tmp_path / "0.ogg").stat().st_size


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"src": torch.zeros(1, 1, 9)}, ValueError, r"src must have the shape .* but got \[1, 1, 9\]"),
        ({"src": torch.zeros(9, dtype=torch.int64)}, ValueError, "src must be floating-point, .* but got torch.int64"),
        ({"src": torch.full((9,), torch.nan), "bits_per_sample": 16}, ValueError, "src must be finite"),
        ({"src": torch.tensor([0, torch.nan, 0])}, ValueError, "src must be finite"),
        ({"src": torch.tensor([0, torch.nan]).double(), "format": "ogg"}, ValueError, "src must be finite"),
        ({"src": torch.tensor([0, -torch.inf]).half()}, ValueError, "src must be finite"),
        ({"src": torch.zeros(1).expand(2**30)}, ValueError, "less than 4 GiB for WAV; rf64"),
        ({"src": torch.zeros(8000, 2)}, ValueError, "1 to 1024 channels for WAV, but got 8000; is channels_first"),
        ({"src": torch.zeros(256, 2), "format": "ogg"}, ValueError, "1 to 255 channels for OGG, but got 256"),
        ({"sample_rate": 200001, "format": "ogg"}, ValueError, "at most 200000 for Vorbis, but got 200001"),
        ({"sample_rate": 44100, "format": "opus"}, RuntimeError, "cannot write 2 channels at 44100 Hz"),
        ({"src": torch.zeros(1, 0), "format": "flac"}, ValueError, "at least one sample for FLAC"),
        ({"sample_rate": 0}, ValueError, "sample_rate must be .*, but got 0"),
        ({"sample_rate": 8000.5}, ValueError, "sample_rate must be a whole number"),
        ({"sample_rate": 2**31}, ValueError, "sample_rate must be at most"),
        ({"format": "m4a"}, ValueError, "format must be one of .*flac.*, but got 'm4a'"),
        ({"format": "flac", "compression": 9}, ValueError, "compression must be from 0 to 8, but got 9"),
        ({"uri": io.BytesIO()}, ValueError, "format must be given"),
    ],
)
def test_save_refuses_and_leaves_the_file_alone(pcm_file, options, error, message):
    before = pcm_file.read_bytes()
    with pytest.raises(error, match=message):
        sonograd.save(**{"uri": pcm_file, "src": _tone(), "sample_rate": 8000, **options})
    assert pcm_file.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "encoding", "bits", "want"),
    [("a.flac", None, 32, ("FLAC", 24)), ("a.wav", "PCM_S", 8, ("PCM_U", 8)), ("a.ogg", "OPUS", 16, ("OPUS", 0))],
)
def test_a_pair_that_a_format_lacks_gives_the_nearest(name, encoding, bits, want, tmp_path):
    with pytest.warns(UserWarning, match="has no"):
        sonograd.save(tmp_path / name, _tone(), 16000, encoding=encoding, bits_per_sample=bits)
    found = sonograd.info(tmp_path / name)
    assert (found.encoding, found.bits_per_sample) == want


@pytest.mark.parametrize("options", [{"encoding": "PCM16"}, {"bits_per_sample": 12}])
def test_one_that_no_format_has_is_refused(options, tmp_path):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        sonograd.save(tmp_path / "a.wav", _tone(), 16000, **options)
