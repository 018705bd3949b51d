"""Exported graphs give what eager mode does at real sizes, with unusual settings, and in chains."""

from typing import NamedTuple

import pytest
import torch
from torch import nn

from sonograd import functional as F
from sonograd import layers, losses, presets
from sonograd import transforms as T
from sonograd.compliance import kaldi, tts
from tests.export.exporters import Calling, by_dynamo, by_export, by_strict_export, by_tracing, count_onnx_steps
from tests.measures import assert_near

pytestmark = [pytest.mark.slow, pytest.mark.recent]

FEW = {"n_mels": 40}


class Setup(NamedTuple):
    module: nn.Module
    #: The input, where "b" stands for the batch and "t" for time.
    shape: tuple = ("b", "t")
    #: The shortest input that has a result, other than the logarithm of a constant's rounding.
    shortest: int = 1
    is_complex: bool = False

    def draw(self, batch, length):
        return torch.randn([{"b": batch, "t": length}.get(size, size) for size in self.shape])


def _function(function, **options):
    return Calling(None, lambda _, x: function(x, **options))


CHANNEL, PAIRS = ("b", 1, "t"), ("b", 17, "t", 2)
SETUPS = {
    "spectrogram": Setup(T.Spectrogram(), ("b", 2, "t")),
    "short window": Setup(T.Spectrogram(512, 321, 160, pad=3, power=1.0, normalized=True, pad_mode="circular")),
    "sparse frames": Setup(T.Spectrogram(45, hop_length=60, power=0.5, center=False, onesided=False), shortest=45),
    "complex": Setup(T.Spectrogram(power=None, pad_mode="replicate"), is_complex=True),
    "mel": Setup(T.MelSpectrogram(hop_length=160, **FEW)),
    "MFCC": Setup(T.MFCC(melkwargs=FEW)),
    "LFCC": Setup(T.LFCC(n_filter=40, per_item=True)),
    "decibels": Setup(T.AmplitudeToDB(top_db=30.0), ("b", 5, "t")),
    "44100 to 16000": Setup(T.Resample(44100, 16000)),
    "48000 to 16000": Setup(T.Resample(48000, 16000), ("b", 2, "t")),
    "coprime rates": Setup(T.Resample(1009, 701)),
    "resample": Setup(_function(F.resample, orig_freq=2, new_freq=5, quality="high")),
    "fbank": Setup(T.KaldiFbank(num_mel_bins=80), CHANNEL, 400),
    "Kaldi's mfcc": Setup(_function(kaldi.mfcc, snip_edges=False, use_energy=True, window_type="hamming"), CHANNEL, 80),
    "whisper": Setup(presets.whisper_mel(), shortest=160),
    "nemo": Setup(presets.nemo_mel(normalize=None), shortest=160),
    "hifigan": Setup(presets.hifigan_mel(), shortest=256),
    "pwg": Setup(presets.pwg_mel(), shortest=300),
    "vocos": Setup(presets.vocos_mel(), shortest=300),
    "audiocraft": Setup(presets.audiocraft_mel()),
    "analysis": Setup(T.PQMF(), CHANNEL, 4),
    "synthesis": Setup(Calling(T.PQMF(), T.PQMF.synthesis), ("b", 4, "t")),
    "inverse": Setup(T.InverseSpectrogram(32, 30, 7, normalized=True), PAIRS, 2),
    "inverse of a view": Setup(
        Calling(T.InverseSpectrogram(32, padding="same"), lambda inverse, x: inverse(torch.view_as_complex(x), 9000)),
        PAIRS,
        is_complex=True,
    ),
    "dense frames": Setup(T.Spectrogram(101, hop_length=3), ("b", 2, "t")),
    "dense inverse": Setup(T.InverseSpectrogram(33, hop_length=1), PAIRS, 2),
    "bands": Setup(T.MelScale(5, n_stft=33), ("b", 33, "t")),
    "TorchSTFT": Setup(tts.TorchSTFT(256, 64, 200, True, sample_rate=8000, use_mel=True, n_mels=20, normalized=True)),
    "CQT": Setup(T.CQT(hop_length=441), ("b", 2, "t")),
    "dense CQT": Setup(_function(F.cqt, hop_length=16, n_bins=60, f_min=110.0, power=2.0)),
    "complex CQT": Setup(T.CQT(gamma=5.0, power=None), is_complex=True),
    "BigVGAN's CQT": Setup(presets.bigvgan_cqt(24000, 256, 36), is_complex=True),
    "chroma": Setup(T.ChromaCQT(norm=2)),
    "STFT chroma": Setup(T.ChromaSpectrogram(n_fft=512, hop_length=160)),
    "long low-pass": Setup(T.LowpassSinc(16000, 80), ("b", 2, "t")),
    "trained band": Setup(T.BandrejectSinc(16000, nn.Parameter(torch.tensor(300.0)), 900, n_taps=101), shortest=9),
    "eight bands": Setup(T.SplitBands(24000, 8)),
    "PCEN": Setup(nn.Sequential(T.Spectrogram(64), layers.TrainableMelScale(6, n_stft=33), layers.PCEN(6, 1e-3))),
    "SincNet": Setup(layers.SincConv(8, 251), CHANNEL, 251),
    "strided SincNet": Setup(layers.SincConv(8, 251, stride=10, padding="same"), CHANNEL),
    "chain": Setup(nn.Sequential(T.Resample(3, 2), T.Preemphasis(), T.MelSpectrogram(**FEW), T.ComputeDeltas())),
}
EXPORTERS = [by_export, by_dynamo, by_tracing]
LEAST = 1000


def _assert_same(got, want):
    assert_near(got, torch.view_as_real(want) if want.is_complex() and not got.is_complex() else want, 1e-5)


@pytest.mark.parametrize(
    ("name", "exporter"),
    [(name, each) for name in SETUPS for each in EXPORTERS if not (each is by_tracing and SETUPS[name].is_complex)]
    + [(name, by_strict_export) for name in ("MFCC", "fbank", "resample", "inverse")],
)
def test_any_batch_length_and_level(name, exporter):
    setup = SETUPS[name]
    graph = exporter(setup.module, (setup.draw(2, 4000),), setup.shape.index("t"), LEAST)
    shortest = LEAST if exporter in (by_export, by_strict_export) else setup.shortest  # ONNX knows of no least
    for batch, length, level in ((1, 7321, 1), (3, 1600, 2e-5), (2, 2001, 0), (2, shortest, 1), (1, shortest + 150, 1)):
        x = level * setup.draw(batch, length)
        _assert_same(graph(x), setup.module(x))


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize(
    "name", ["MFCC", "44100 to 16000", "fbank", "TorchSTFT", "normalised", "chroma", "eight bands"]
)
def test_a_padded_batch(name, exporter):
    setup, lengths = SETUPS.get(name, Setup(presets.nemo_mel())), [3000, 4000] if exporter is by_export else [3000]
    graph = exporter(setup.module, (setup.draw(len(lengths), 4000), torch.tensor(lengths)), -1, LEAST)
    inputs = setup.draw(3, 5003), torch.tensor([1700, 5003, 0])
    _assert_same(graph(*inputs), setup.module(*inputs))


@pytest.mark.parametrize("exporter", [by_dynamo, by_tracing])
@pytest.mark.parametrize("module", [layers.SincConv(2, 101, stride=10), T.Spectrogram(101, None, 10, center=False)])
def test_a_padded_item_that_is_too_short_has_no_frame(module, exporter):
    graph = exporter(module, (torch.randn(2, 1, 4000), torch.tensor([4000, 3000])), -1, LEAST)
    inputs = torch.randn(2, 1, 1300), torch.tensor([1300, 95])
    _assert_same(graph(*inputs), module(*inputs))


class _WithCutoffs(nn.Module):
    def forward(self, x, cutoffs):
        return F.highpass_sinc(x, 16000, cutoffs, n_taps=201)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_a_cutoff_for_each_item(exporter):
    graph = exporter(_WithCutoffs(), (torch.randn(2, 4000), torch.tensor([300.0, 900.0])), -1, LEAST)
    inputs = torch.randn(3, 5003), torch.tensor([1700.0, 100.0, 7000.0])
    _assert_same(graph(*inputs), _WithCutoffs()(*inputs))


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_the_constant_q_loss(exporter):
    loss = losses.MultiResolutionCQTLoss(8000, [6, 12], f_min=100.0)
    graph, inputs = exporter(loss, (torch.randn(2, 4000), torch.randn(2, 4000)), -1, LEAST), torch.randn(2, 3, 5003)
    _assert_same(graph(*inputs), loss(*inputs))


@pytest.mark.parametrize("name", ["mel", "44100 to 16000", "TorchSTFT"])
def test_a_padded_batch_with_channels(name):
    module = SETUPS[name].module
    graph = by_export(module, (torch.randn(2, 2, 4000), torch.tensor([4000, 3000])), -1, LEAST)
    inputs = torch.randn(3, 2, 5003), torch.tensor([1700, 5003, 0])
    _assert_same(graph(*inputs), module(*inputs))


@pytest.mark.parametrize(
    "name",
    ["MFCC", "bands", "fbank", "48000 to 16000", "analysis", "synthesis", "inverse", "CQT", "eight bands", "PCEN"],
)
def test_an_example_of_one_item_leaves_the_batch_free(name):
    setup = SETUPS[name]
    graph, x = by_dynamo(setup.module, (setup.draw(1, 4000),), setup.shape.index("t")), setup.draw(3, 2001)
    _assert_same(graph(x), setup.module(x))


@pytest.mark.parametrize("module", [T.Spectrogram(1024, hop_length=1), T.InverseSpectrogram(1024, hop_length=1)])
def test_the_graph_does_not_grow_with_the_overlap(module):
    x = torch.randn(2, 600) if isinstance(module, T.Spectrogram) else torch.randn(2, 513, 5, 2)
    assert count_onnx_steps(module, x) < 200


def test_a_magnitude_follows_the_fft_of_a_long_frame():
    module, x = T.Spectrogram(8192, power=1.0), torch.randn(1, 20001)
    _assert_same(by_dynamo(module, (torch.randn(2, 9000),))(x), module(x))


@pytest.mark.parametrize("exporter", [by_dynamo, by_tracing])
@pytest.mark.parametrize("example", [7, 90])
def test_a_sliding_window_may_be_longer_or_shorter_than_the_clip(exporter, example):
    module = T.SlidingWindowCmn(30, 10)
    graph = exporter(module, (torch.randn(2, example, 3),), 1)
    for x in (torch.randn(3, 4, 3), torch.randn(1, 20, 3), torch.randn(2, 200, 3)):
        _assert_same(graph(x), module(x))


@pytest.mark.parametrize("exporter", [by_dynamo, by_tracing])
def test_log_mel_keeps_its_weak_bands(exporter):
    log_mel = Calling(T.MelSpectrogram(hop_length=160, n_mels=80), lambda mel, x: mel(x).clamp_min(1e-10).log10())
    graph = exporter(log_mel, (torch.randn(2, 4000),))
    x = 0.5 * torch.sin(0.1 * torch.arange(30000.0))[None] + 1e-4 * torch.randn(1, 30000)
    assert (graph(x) - log_mel(x.double())).abs().max() < 5e-3


@pytest.mark.parametrize("exporter", [by_dynamo, by_tracing])
@pytest.mark.parametrize("length", [1, 239, 399])
def test_a_clip_that_is_too_short_for_kaldi_has_no_frames(exporter, length):
    assert exporter(T.KaldiFbank(), (torch.randn(2, 1, 800),))(torch.randn(1, 1, length)).shape == (1, 0, 23)


def test_the_graph_holds_the_tables_as_they_are_and_trains():
    mel, x = T.MelSpectrogram(power=1.0, **FEW), torch.randn(2, 3000)
    mel.spectrogram.window.uniform_()
    mel.mel_scale.fb.uniform_()
    x[:, 1000:] = 0
    graph, x = by_export(mel, (torch.randn(2, 4000),), least=LEAST), x.requires_grad_()
    assert_near(*(torch.autograd.grad(each(x).square().sum(), x)[0] for each in (graph, mel)), 1e-5)


@pytest.mark.filterwarnings("ignore:The given buffer is not writable")  # of torch.export.load in PyTorch 2.11
def test_a_saved_program_runs_without_sonograd(tmp_path):
    module, x = nn.Sequential(T.Resample(3, 2), T.KaldiFbank()), torch.randn(2, 1, 50000)
    program = torch.export.export(module, (x,))
    assert not any("sonograd" in str(node.target) for node in program.graph.nodes)
    torch.export.save(program, tmp_path / "front_end.pt2")
    assert_near(torch.export.load(tmp_path / "front_end.pt2").module()(x), module(x), 1e-5)
