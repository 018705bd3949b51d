"""Channels are in WAV's order, also in Vorbis and Opus, which have their own."""

import io

import pytest
import torch

import sonograd
from tests.files.samples import RATE, av, by_ffmpeg, by_sonograd, soundfile

#: The speakers in WAV's order, and in that of the Vorbis I specification, section 4.3.9, which Opus shares.
_ORDERS = {
    3: ("FL FR FC", "FL FC FR"),
    4: ("FL FR BL BR", "FL FR BL BR"),
    5: ("FL FR FC BL BR", "FL FC FR BL BR"),
    6: ("FL FR FC LFE BL BR", "FL FC FR BL BR LFE"),
    7: ("FL FR FC LFE BC SL SR", "FL FC FR SL SR BC LFE"),
    8: ("FL FR FC LFE BL BR SL SR", "FL FC FR SL SR BL BR LFE"),
    9: ("FL FR FC BL BR BC SL SR TC",) * 2,
}
_HERTZ = {"LFE": 60} | {name: 700 + 400 * index for index, name in enumerate(_ORDERS[9][0].split())}


def _tones(speakers):
    hertz = torch.tensor([_HERTZ[name] for name in speakers.split()])
    return 0.3 * torch.sin(2 * torch.pi * hertz[:, None] * torch.arange(RATE // 2) / RATE)


def _speakers(waveform):
    waveform = torch.as_tensor(waveform)
    assert waveform.std(1).min() > 0.15
    peaks = torch.fft.rfft(waveform, RATE).abs().argmax(1).tolist()
    return " ".join(min(_HERTZ, key=lambda name: abs(_HERTZ[name] - peak)) for peak in peaks)


def _as_matroska(content):
    """The same packets in a container that only FFmpeg reads."""
    file = io.BytesIO()
    with av.open(io.BytesIO(content)) as source, av.open(file, "w", format="matroska") as target:
        stream = target.add_stream_from_template(source.streams.audio[0])
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                target.mux(packet)
    return file.getvalue()


@pytest.mark.parametrize("n_channels", _ORDERS)
@pytest.mark.parametrize("format", ["ogg", "opus"])
def test_each_speaker_is_stored_in_its_place_and_comes_back(format, n_channels):
    ours, theirs = _ORDERS[n_channels]
    content = by_sonograd(_tones(ours), format)
    assert _speakers(soundfile.read(io.BytesIO(content))[0].T) == theirs  # libsndfile reorders nothing
    assert _speakers(sonograd.load(content)[0]) == ours
    assert _speakers(sonograd.load(_as_matroska(content))[0]) == ours


@pytest.mark.parametrize(("format", "n_channels"), [("ogg", 6), ("opus", 6), ("opus", 8)])
def test_treble_in_the_subwoofers_channel_is_warned_of(format, n_channels):
    with pytest.warns(UserWarning, match="fourth channel"):
        by_sonograd(_tones("FL " * n_channels), format)


def test_opus_channels_without_speakers_keep_their_order():
    content = by_ffmpeg(_tones(_ORDERS[8][0]), "ogg", "libopus", mapping_family="255")
    assert _speakers(sonograd.load(content)[0]) == _ORDERS[8][0]


@pytest.mark.parametrize("rate", [16000, RATE])
@pytest.mark.parametrize("n_channels", [3, 6, 8])
def test_surround_opus_keeps_its_treble(n_channels, rate):
    src, file = 0.1 * torch.randn(n_channels, rate // 2), io.BytesIO()
    src[3:4] = 0  # the subwoofer's
    sonograd.save(file, src, rate, format="opus")
    kept, had = (
        torch.fft.rfft(x[-1], rate)[rate // 3 : 3 * rate // 8].norm() for x in (sonograd.load(file.getvalue())[0], src)
    )
    assert kept > 0.7 * had
