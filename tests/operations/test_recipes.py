"""Presets, filter banks and the TTS interface, against their formulas in NumPy."""

import numpy as np
import pytest
import torch

from sonograd import presets, transforms
from sonograd.compliance import tts
from sonograd.testing import assert_grad
from tests.measures import assert_near
from tests.signals import speech

librosa, signal = map(pytest.importorskip, ("librosa", "scipy.signal"))

CLIPS = speech(5003)[:, 0].double()


def _power(x, n_fft=1024, hop=256, same=False, **options):
    x = np.pad(x, [(0, 0), ((n_fft - hop) // 2,) * 2], "reflect") if same else np.asarray(x)
    return (
        np.abs(librosa.stft(x, n_fft=n_fft, hop_length=hop, **{"center": not same, "pad_mode": "reflect"} | options))
        ** 2
    )


def _bank(rate, n_mels, n_fft=1024, htk=False, **options):
    return librosa.filters.mel(
        sr=rate, n_fft=n_fft, n_mels=n_mels, htk=htk, norm=None if htk else "slaney", dtype=float, **options
    )


def _whisper(x):
    logs = np.log10(np.maximum(_bank(16000, 80, 400) @ _power(x, 400, 160)[..., :-1], 1e-10))
    return (np.maximum(logs, logs.max((1, 2), keepdims=True) - 8) + 4) / 4


def _nemo(x):
    power = _power(
        signal.lfilter([1, -0.97], 1, x), 512, 160, window=np.hanning(320), win_length=320, pad_mode="constant"
    )
    logs = np.log(_bank(16000, 64, 512) @ power + 2**-24)[..., :-1]
    return np.pad(
        (logs - logs.mean(2, keepdims=True)) / (logs.std(2, ddof=1, keepdims=True) + 1e-5), [(0, 0), (0, 0), (0, 1)]
    )


def _audiocraft(x):
    x = np.pad(np.pad(x, [(0, 0), (384, 384)], "reflect"), [(0, 0), (0, -x.shape[1] % 256)])
    return np.log10(_bank(22050, 80, htk=True) @ _power(x, center=False) + 1e-5)


FORMULAS = {
    "hifigan": lambda x: np.log(np.maximum(_bank(22050, 80, fmax=8000) @ np.sqrt(_power(x, same=True) + 1e-9), 1e-5)),
    "bigvgan": lambda x: np.log(np.maximum(_bank(24000, 100) @ np.sqrt(_power(x, same=True) + 1e-9), 1e-5)),
    "vits": lambda x: np.log(np.maximum(_bank(22050, 80) @ np.sqrt(_power(x, same=True) + 1e-6), 1e-5)),
    "pwg": lambda x: np.log10(_bank(22050, 80, fmin=80, fmax=7600) @ np.sqrt(np.maximum(_power(x), 1e-10))),
    "vocos": lambda x: np.log(np.maximum(_bank(24000, 100, htk=True) @ np.sqrt(_power(x)), 1e-7)),
    "audiocraft": _audiocraft,
    "whisper": _whisper,
    "nemo": _nemo,
}


@pytest.mark.parametrize("name", FORMULAS)
def test_front_end(name):
    assert_near(getattr(presets, f"{name}_mel")().double().eval()(CLIPS), FORMULAS[name](CLIPS.numpy()), 1e-9)


def test_nemo_dithers_in_training_only_and_makes_nothing_of_silence():
    front_end, silence = presets.nemo_mel(), torch.zeros(2, 4000)
    assert front_end(silence).any()
    assert not front_end.eval()(silence).any()


@pytest.mark.parametrize(("n_fft", "hop", "win"), [(1024, 256, 1024), (64, 16, 48), (30, 10, 30)])
def test_same_padding_gives_a_frame_for_each_hop_and_back(n_fft, hop, win):
    x, sizes = torch.randn(2, 9 * hop), {"n_fft": n_fft, "hop_length": hop, "win_length": win, "padding": "same"}
    frames = transforms.Spectrogram(**sizes, power=None, center=False)(x)
    assert frames.shape[-1] == 9
    assert_near(transforms.InverseSpectrogram(**sizes)(frames), x, 1e-6)


def test_pqmf_follows_its_formula_and_reconstructs():
    pqmf, x, times = transforms.PQMF().double(), torch.randn(2, 1, 4003, dtype=torch.float64), np.arange(63) - 31
    prototype = signal.firwin(63, 0.142, window=("kaiser", 9.0), scale=False)
    filters = [2 * prototype * np.cos((2 * k + 1) * np.pi / 8 * times + (-1) ** k * np.pi / 4) for k in range(4)]
    bands = pqmf.analysis(x)
    assert_near(
        bands, np.array([[np.correlate(row[0], each, "same")[:4000:4] for each in filters] for row in x.numpy()]), 1e-12
    )
    assert_near(pqmf.synthesis(bands)[..., 64:-64], x[..., 64:3936], 1e-3)


@pytest.mark.torchscript
def test_pqmf_synthesis_keeps_the_contract():
    pqmf, bands = transforms.PQMF(3, 8, 0.3), torch.randn(2, 3, 4)
    assert_grad(pqmf.double().synthesis, bands)
    assert_near(torch.jit.script(pqmf).synthesis(bands), pqmf.synthesis(bands), 1e-6)
    assert pqmf.synthesis(bands.half()).dtype == torch.half
    assert pqmf.synthesis(bands[:0]).shape == (0, 1, 12)
    pqmf.load_state_dict(pqmf.state_dict() | {"updown_filter": torch.zeros(3, 3, 3)})
    with pytest.raises(ValueError, match=r"\(..., channels \* 3, time\) to match subbands"):
        pqmf.synthesis(bands[:, :2])


@pytest.mark.parametrize("n_bins", [1, 5, 256])
def test_mdct_projects_on_its_basis_and_comes_back(n_bins):
    x, n, k = torch.randn(2, 7 * n_bins), np.arange(2 * n_bins) + 0.5, np.arange(n_bins)[:, None] + 0.5
    basis = np.sqrt(2 / n_bins) * np.sin(np.pi * n / (2 * n_bins)) * np.cos(np.pi / n_bins * (n + n_bins / 2) * k)
    frames = torch.nn.functional.pad(x, (n_bins, n_bins)).unfold(1, 2 * n_bins, n_bins)
    coefficients = transforms.MDCT(2 * n_bins, "center")(x)
    assert_near(coefficients, basis @ frames.mT.numpy(), 1e-6)
    assert_near(transforms.InverseMDCT(2 * n_bins, "center")(coefficients), x, 1e-6)


def test_torch_stft_takes_coquis_steps_and_mozillas_window():
    options = {"sample_rate": 22050, "use_mel": True, "do_amp_to_db": True, "spec_gain": 20.0, "power": 1.5}
    got = tts.TorchSTFT(512, 128, 400, True, normalized=True, **options).double()(CLIPS[:, None])
    power = _power(CLIPS.numpy(), 512, 128, same=True, center=True, win_length=400) / 512
    assert_near(got, np.log(20 * np.maximum(_bank(22050, 80, 512) @ np.maximum(power, 1e-8) ** 0.75, 1e-5)), 1e-9)
    assert_near(tts.TorchSTFT(64, 16, 64, "hamming_window").window, torch.hamming_window(64), 1e-7)


@pytest.mark.parametrize("win_length", [64, 40])
@pytest.mark.parametrize("other", ["meta", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_torch_stft_follows_a_parents_move(win_length, other):
    parent = torch.nn.ModuleDict({"criterion": tts.L1SpecLoss(16000, 64, 16, win_length, n_mels=8)}).to(other)
    x = torch.randn(2, 300).to(other)
    assert parent["criterion"].stft.window.device == parent["criterion"].stft(x).device == x.device


def test_tts_checkpoint_keys():
    assert list(tts.MultiScaleSTFTLoss().state_dict()) == [f"loss_funcs.{i}.stft.window" for i in range(3)]
    assert list(tts.L1SpecLoss(22050, 1024, 256, 1024).state_dict()) == ["stft.window"]


def test_tts_and_pwg_return_their_terms_in_opposite_orders():
    x, y, sizes = CLIPS + 0.01 * torch.randn_like(CLIPS), CLIPS, ([683], [60], [300])
    for loss, floor, order in ((tts.MultiScaleSTFTLoss(*sizes), 1e-8, 1), (presets.pwg_stft_loss(*sizes), 1e-7, -1)):
        a, b = (np.sqrt(np.maximum(_power(each.numpy(), 683, 60, win_length=300), floor)) for each in (x, y))
        want = [np.abs(np.log(a / b)).mean(), np.linalg.norm(a - b) / np.linalg.norm(b)][::order]
        assert_near(torch.stack(loss.double()(x, y)), np.array(want), 1e-9)


def test_a_tts_loss_calls_a_replaced_part_or_says_that_it_does_not():
    class Constant(tts.STFTLoss):
        def forward(self, y_hat, y):
            return torch.tensor(4.0), torch.tensor(6.0)

    class Louder(tts.TorchSTFT):
        def forward(self, x):
            return 2 * super().forward(x)

    loss = tts.MultiScaleSTFTLoss([32, 64], [8, 16], [32, 64])
    loss.loss_funcs[0] = Constant(32, 8, 32)
    assert loss(CLIPS, CLIPS) == (2, 3)
    loss.loss_funcs[1].stft = Louder(64, 16, 64)
    with pytest.raises(NotImplementedError, match="do not call their stft"):
        loss(CLIPS, CLIPS)


def _round_trip_error(pqmf):
    x = torch.randn(1, 48000)
    return float((pqmf.synthesis(pqmf(x)) - x)[:, 1000:-1000].square().mean())


@pytest.mark.parametrize(
    ("subbands", "taps", "decibels"), [(1, 62, 60), (2, 62, 60), (3, 62, 60), (8, 62, 45), (8, 128, 60), (16, 256, 60)]
)
def test_pqmf_designs_its_cutoff(subbands, taps, decibels):
    assert _round_trip_error(transforms.PQMF(subbands, taps)) < 10 ** (-decibels / 10)


@pytest.mark.parametrize(("subbands", "taps", "cure"), [(16, 62, "taps=256"), (4, 126, "cutoff_ratio=0.1333")])
def test_pqmf_warns_of_a_poor_default_and_says_how_poor(subbands, taps, cure):
    with pytest.warns(UserWarning, match=cure) as caught:
        pqmf = transforms.PQMF(subbands, taps)
    assert f"only {-10 * np.log10(_round_trip_error(pqmf)):.0f} dB" in str(caught[0].message)


def test_pqmf_keeps_the_originals_cutoff_and_a_given_one():
    assert (transforms.PQMF().cutoff_ratio, transforms.PQMF(16, cutoff_ratio=0.1).cutoff_ratio) == (0.142, 0.1)


def test_pqmf_joins_a_padded_batch():
    pqmf, bands = transforms.PQMF(), torch.randn(2, 8, 30)
    bands[1, :, 17:] = torch.nan
    want = torch.nn.functional.pad(pqmf.synthesis(bands[1, :, :17]), (0, 52))
    assert_near(pqmf.synthesis(bands, [30, 17])[1], want, 1e-6)


def test_pqmf_takes_each_channel_alone():
    pqmf, x = transforms.PQMF(), torch.randn(2, 3, 400)
    bands = pqmf.analysis(x)
    assert_near(bands, torch.cat([pqmf.analysis(each) for each in x.split(1, 1)], 1), 1e-6)
    assert_near(pqmf.synthesis(bands), torch.cat([pqmf.synthesis(each) for each in bands.split(4, 1)], 1), 1e-6)


@pytest.mark.parametrize(("kind", "n_twiddles"), [(transforms.MDCT, 8), (transforms.InverseMDCT, 16)])
def test_the_mdct_loads_vocoss_checkpoint(kind, n_twiddles):
    head = torch.nn.Sequential(kind(16))
    twiddles = {"0.pre_twiddle": torch.ones(16, 2), "0.post_twiddle": torch.ones(n_twiddles, 2)}
    assert not any(head.load_state_dict(head.state_dict() | twiddles))
