"""Signals, and files made from them. Importing this skips the caller if soundfile or PyAV is missing."""

import functools
import io

import pytest
import torch

import sonograd

av = pytest.importorskip("av")
soundfile = pytest.importorskip("soundfile")

RATE = 48000


def noise(n_frames, n_channels=2):
    """A tone in noise that swells and fades, which keeps an encoder changing its mind."""
    time = torch.arange(n_frames)
    hiss = torch.randn(n_channels, n_frames, generator=torch.Generator().manual_seed(0))
    return 0.04 * hiss * (1 + torch.sin(time / 9000)) + 0.3 * torch.sin(0.05 * time)


def by_sonograd(waveform, format, **options):
    file = io.BytesIO()
    sonograd.save(file, waveform, RATE, format=format, **options)
    return file.getvalue()


def by_ffmpeg(waveform, format, codec, rate=RATE, bit_rate=None, muxer=None, repeats=1, **options):
    """With ``repeats``, the packets are written that many times, which is quicker than encoding as much."""
    file, layout = io.BytesIO(), {1: "mono", 2: "stereo", 8: "7.1"}[len(waveform)]
    with av.open(file, "w", format=format, container_options=muxer) as container:
        stream = container.add_stream(codec, rate=rate, layout=layout, options=options)
        if bit_rate:
            stream.codec_context.bit_rate = bit_rate
        frame = av.AudioFrame.from_ndarray(waveform.T.reshape(1, -1).contiguous().numpy(), "flt", layout)
        frame.sample_rate, frame.pts = rate, 0
        packets = [*stream.encode(frame), *stream.encode(None)]
        if repeats == 1:
            container.mux(packets)
        else:
            whole = [(bytes(packet), packet.duration) for packet in packets[:-2]]
            for index, (content, duration) in enumerate(whole * repeats):
                packet = av.Packet(content)
                packet.stream, packet.time_base, packet.duration = stream, packets[0].time_base, duration
                packet.pts = packet.dts = index * duration
                container.mux(packet)
    return file.getvalue()


def with_flac_length(content, n_frames):
    """The count is the low 36 bits of these five bytes, and 0 stands for unknown."""
    return content[:21] + ((content[21] >> 4 << 36) | n_frames).to_bytes(5, "big") + content[26:]


def with_wav_sizes(content, riff, data):
    at = content.index(b"data") + 4
    return content[:4] + riff.to_bytes(4, "little") + content[8:at] + data.to_bytes(4, "little") + content[at + 4 :]


def _loud_then_silent(waveform):
    """A length estimated from the first bit rate falls far short."""
    return waveform * (torch.arange(waveform.shape[1]) < waveform.shape[1] // 4)


def _own(format, **options):
    return functools.partial(by_sonograd, format=format, **options)


def _other(format, codec, **options):
    return functools.partial(by_ffmpeg, format=format, codec=codec, **options)


#: How to make each kind of file, then the encoding and the bits that ``info`` is to report.
KINDS = {
    "wav": (_own("wav"), "PCM_F", 32),
    "wav-u8": (_own("wav", bits_per_sample=8), "PCM_U", 8),
    "wav-alaw": (_own("wav", encoding="ALAW"), "ALAW", 8),
    "wav-streamed": (lambda x: with_wav_sizes(by_sonograd(x, "wav"), 2**32 - 1, 2**32 - 1), "PCM_F", 32),
    "wav-unfinished": (lambda x: with_wav_sizes(by_sonograd(x, "wav", bits_per_sample=16), 36, 0), "PCM_S", 16),
    **{format: (_own(format), "PCM_S", 16) for format in ("aiff", "au", "caf", "nist", "rf64", "w64")},
    "flac": (_own("flac", bits_per_sample=24), "FLAC", 24),
    "flac-unset": (lambda x: with_flac_length(by_sonograd(x, "flac"), 0), "FLAC", 16),
    "vorbis": (_own("ogg"), "VORBIS", 0),
    "opus": (_own("opus"), "OPUS", 0),
    "opus-speech": (lambda x: by_ffmpeg(x, "ogg", "libopus", bit_rate=10000), "OPUS", 0),
    "mp3": (_own("mp3"), "MP3", 0),
    "mp3-starved": (_other("mp3", "libmp3lame", bit_rate=32000), "MP3", 0),
    "mp3-uncounted": (
        lambda x: by_ffmpeg(_loud_then_silent(x), "mp3", "libmp3lame", RATE, 128000, {"write_xing": "0"}, abr="1"),
        "MP3",
        0,
    ),
    "m4a": (_other("ipod", "aac", aac_coder="fast"), "AAC", 0),
    "m4a-fragments": (_other("ipod", "aac", muxer={"frag_duration": "500000"}, aac_coder="fast"), "AAC", 0),
    "alac": (_other("ipod", "alac"), "ALAC", 24),
    "adts": (_other("adts", "aac", aac_coder="fast"), "AAC", 0),
    "webm": (_other("webm", "libopus"), "OPUS", 0),
    "webm-live": (_other("webm", "libopus", muxer={"live": "1"}), "OPUS", 0),
    "ogg-flac": (_other("ogg", "flac"), "FLAC", 16),
}


@functools.cache
def content_of(kind, n_frames=3 * RATE):
    return KINDS[kind][0](noise(n_frames))
