"""Modules of every kind that streams, with settings that Hypothesis draws, and the means to feed them."""

import warnings
from dataclasses import dataclass

import pytest
import torch
from torch import nn

from sonograd import presets, streaming
from sonograd import transforms as T

st = pytest.importorskip("hypothesis").strategies


@dataclass
class Setup:
    module: nn.Module
    #: The axes of the input, apart from the batch and time.
    axes: tuple[int, ...] = ()
    input_dim: int = -1
    output_dim: int = -1
    is_complex: bool = False
    #: Input steps to an output step, as two integers.
    rate: tuple[int, int] = (1, 1)

    def clip(self, length, batch=(), dtype=torch.float64, device="cpu", seed=0):
        wide, generator = torch.complex128 if self.is_complex else torch.float64, torch.Generator().manual_seed(seed)
        values = 0.4 * torch.randn(*batch, *self.axes, length, dtype=wide, generator=generator)
        return values.movedim(-1, self.input_dim).to(device, dtype.to_complex() if self.is_complex else dtype)

    def run(self, stream, clip, cuts):
        """The joined outputs for a clip that is cut at these places."""
        chunks = clip.tensor_split(sorted(cuts), self.input_dim)
        return torch.cat([*map(stream.push, chunks), stream.flush()], self.output_dim)


def _pick(draw, *values):
    return draw(st.sampled_from(values))


def _flag(draw):
    return draw(st.booleans())


def _framing(draw, invertible=False):
    n_fft = draw(st.integers(2, 17))
    win_length, padding = (
        draw(st.integers(2, n_fft)),
        _pick(draw, None, None, "center", "same", "same_ceil", "same_reflect"),
    )
    return {
        "n_fft": n_fft,
        "win_length": win_length,
        "hop_length": draw(st.integers(1, win_length if invertible else n_fft if padding else n_fft + 5)),
        "pad": _pick(draw, 0, 0, 1, 3, 20),
        "window_fn": _pick(draw, torch.hamming_window, torch.hann_window),
        "normalized": _pick(draw, False, True, "frame_length"),
        "center": _flag(draw),
        "pad_mode": _pick(draw, "reflect", "constant", "replicate"),
        "padding": padding,
    }


def _framed(module, options, **traits):
    return Setup(module, rate=(options["hop_length"], 1), **traits)


def spectrogram(draw):
    options, onesided = _framing(draw), _flag(draw)
    module = T.Spectrogram(**options, power=_pick(draw, None, 1.0, 2.0), onesided=onesided)
    return _framed(module, options, is_complex=not onesided and _flag(draw))


def inverse_spectrogram(draw):
    options, onesided = _framing(draw, invertible=True), _flag(draw)
    n_bins = options["n_fft"] // 2 + 1 if onesided else options["n_fft"]
    module = T.InverseSpectrogram(**options, onesided=onesided)
    return Setup(module, (n_bins,), is_complex=True, rate=(1, options["hop_length"]))


def round_trip(draw):
    options = _framing(draw, invertible=True)
    return Setup(nn.Sequential(T.Spectrogram(**options, power=None), T.InverseSpectrogram(**options)))


def mel(draw):
    options = _framing(draw)
    return _framed(T.MelSpectrogram(**options, n_mels=3), options)


def cepstrum(draw):
    options, natural_log = _framing(draw), _flag(draw)
    if _flag(draw):
        module = T.MFCC(n_mfcc=2, log_mels=natural_log, melkwargs=options | {"n_mels": 3})
    else:
        module = T.LFCC(n_filter=3, n_lfcc=2, log_lf=natural_log, speckwargs=options)
    module.amplitude_to_DB.top_db = 80.0 if natural_log else None
    return _framed(module, options)


def centroid(draw):
    options = {name: value for name, value in _framing(draw).items() if name in ("n_fft", "hop_length", "pad")}
    return _framed(T.SpectralCentroid(4, window_fn=torch.hamming_window, **options), options)


def _preset_sizes(draw):
    n_fft = draw(st.integers(8, 17))
    return {"n_fft": n_fft, "hop_length": draw(st.integers(1, n_fft)), "n_mels": 3}


def vocoder_mel(draw):
    name, options = _pick(draw, "hifigan", "bigvgan", "vits", "pwg", "vocos", "audiocraft"), _preset_sizes(draw)
    return _framed(getattr(presets, f"{name}_mel")(**options), options)


def recognition_mel(draw):
    options = _preset_sizes(draw)
    if _flag(draw):
        return _framed(presets.whisper_mel(**options, top_db=None), options)
    module = presets.nemo_mel(**options, win_length=options["n_fft"], normalize=None, pad_to=_pick(draw, 0, 3, 16))
    nn.init.ones_(module.spectrogram.window)  # so that the first sample of a frame counts
    return _framed(module.eval(), options)


def kaldi(draw):
    frame, hop = draw(st.integers(4, 17)), draw(st.integers(1, 20))
    fbank = T.KaldiFbank(
        sample_frequency=1000,
        frame_length=frame + 0.5,
        frame_shift=hop + 0.5,
        num_mel_bins=3,
        channel=_pick(draw, -1, 1),
        snip_edges=_flag(draw),
        use_energy=_flag(draw),
        window_type="hamming",
    )
    module = _pick(draw, fbank, nn.Sequential(T.Preemphasis(), fbank, T.Vol(0.1), T.SlidingWindowCmn(4, 2)))
    return Setup(module, (2,), output_dim=-2, rate=(hop, 1))


def sliding_mean(draw):
    module = T.SlidingWindowCmn(draw(st.integers(1, 9)), draw(st.integers(0, 12)), _flag(draw))
    return Setup(module, (2,), -2, -2)


def deltas(draw):
    return Setup(T.ComputeDeltas(draw(st.integers(3, 9)), _pick(draw, "replicate", "reflect", "constant")), (2,))


def resample(draw):
    rates = draw(st.integers(1, 30)), draw(st.integers(1, 30))
    module = T.Resample(*rates, _pick(draw, "sinc_interp_hann", "sinc_interp_kaiser"), draw(st.integers(1, 3)))
    if module.kernel is not None and _flag(draw):  # in torchaudio's layout, and trained to have no zeros
        shape = len(module.kernel), 1, rates[0] // module.gcd + 2 * module.width
        module.kernel = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    return Setup(module, rate=rates)


def emphasis(draw):
    coeff = _pick(draw, 0.97, nn.Parameter(torch.tensor(0.9)))
    return Setup(_pick(draw, T.Preemphasis(coeff), T.Deemphasis(coeff), T.Deemphasis(coeff, clamp=False)))


def iir_filter(draw):
    shape = *_pick(draw, (), (2,)), _pick(draw, 1, 2, 3, 4, 7, 20, 140)
    a, b = torch.randn(2, *shape, generator=torch.Generator().manual_seed(0))
    a[..., 0] = 1.1 * a.abs().sum(-1)  # which makes it stable
    return Setup(T.IIRFilter(a, b), shape[:-1])


def filter_bank(draw):
    size, padding = 4 * draw(st.integers(1, 4)), _pick(draw, "same", "center")
    n_bands = draw(st.integers(1, 6))
    return _pick(
        draw,
        Setup(T.MDCT(size, padding), rate=(size // 2, 1)),
        Setup(T.InverseMDCT(size, padding), (size // 2,), rate=(1, size // 2)),
        Setup(T.PQMF(n_bands, size // 2, 0.142), (1,), rate=(n_bands, 1)),
    )


def chain(draw):
    resampler, options = resample(draw), _framing(draw)
    n_bins = options["n_fft"] // 2 + 1
    bands = nn.Sequential(T.Spectrogram(**options), T.MelScale(3, n_stft=n_bins), nn.Identity(), T.AmplitudeToDB())
    module = nn.Sequential(resampler.module, nn.Sequential(), emphasis(draw).module, bands, deltas(draw).module)
    return Setup(module, rate=(resampler.rate[0] * options["hop_length"], resampler.rate[1]))


def stepwise(draw):
    companded = nn.Sequential(T.Vol(2.0), T.MuLawEncoding(straight_through=True), T.MuLawDecoding())
    return _pick(draw, Setup(companded), Setup(nn.Sequential()), Setup(T.InverseMelScale(9, 3), (3,)))


def _convolution(draw):
    size, dilation, padding = draw(st.integers(1, 5)), draw(st.integers(1, 3)), _pick(draw, "same", "valid", 0, 1, 2, 7)
    stride, mode = 1 if padding == "same" else draw(st.integers(1, 4)), _pick(draw, "zeros", "reflect", "replicate")
    return Setup(
        nn.Conv1d(2, 2, size, stride, padding, dilation, _pick(draw, 1, 2), padding_mode=mode), rate=(stride, 1)
    )


def _transposed(draw):
    size, stride, dilation = draw(st.integers(1, 8)), draw(st.integers(1, 4)), draw(st.integers(1, 2))
    paddings = draw(st.integers(0, size)), draw(st.integers(0, stride - 1))
    return Setup(nn.ConvTranspose1d(2, 2, size, stride, *paddings, dilation=dilation), rate=(1, stride))


def _padding(draw):
    sides = draw(st.integers(0, 5)), draw(st.integers(0, 5))
    return Setup(_pick(draw, nn.ZeroPad1d, nn.ReflectionPad1d, nn.ReplicationPad1d)(sides))


class Residual(nn.Module):
    """A user's causal block."""

    def __init__(self, size):
        super().__init__()
        self.size, self.conv = size, nn.Conv1d(2, 2, size)

    def forward(self, x):
        return x + self.conv(nn.functional.pad(x.tanh(), (self.size - 1, 0)))

    def streaming_rule(self):
        return streaming.frames(self.size, left=self.size - 1)


class Smoother(nn.Module):
    """A user's recurrent layer, which takes no empty input."""

    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(2, 2, batch_first=True)

    def step(self, chunk, state):
        outputs, hidden = self.gru(chunk.mT, state.get("hidden"))
        return outputs.mT, {"hidden": hidden}

    def forward(self, x):
        return self.step(x, {})[0]

    def streaming_rule(self):
        return streaming.recurrent(self.step)


def network(draw):
    torch.manual_seed(0)
    layer = _pick(draw, _convolution, _transposed, _padding)(draw)
    activation = _pick(draw, nn.ReLU(inplace=True), nn.GELU(), nn.PReLU(), nn.Dropout().eval())
    last = _pick(draw, nn.Identity(), Residual(draw(st.integers(1, 4))), Smoother())
    return Setup(nn.Sequential(layer.module, activation, last), (2,), rate=layer.rate)


FAMILIES = [spectrogram, inverse_spectrogram, round_trip, mel, cepstrum, centroid, vocoder_mel, recognition_mel, kaldi]
FAMILIES += [sliding_mean, deltas, resample, emphasis, iir_filter, filter_bank, chain, stepwise]
for_families = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)


def draw_setup(data, family):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* mel bands hold none")
        return family(data.draw)


def draw_cuts(data, length):
    """Places to cut a clip at. They may coincide, which makes empty chunks, and come in runs of single steps."""
    start = data.draw(st.integers(0, length))
    run = range(start, min(start + data.draw(st.integers(0, 6)), length))
    return [*run, *data.draw(st.lists(st.integers(0, length), max_size=6))]
