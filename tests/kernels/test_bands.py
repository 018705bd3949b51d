"""The fused bands against their reference, on the CPU, on a GPU, and as CUDA source run on the host."""

from functools import partial

import pytest
import torch

import sonograd
from sonograd import transforms
from sonograd._core.stft import Edges, choose_edges, least_length
from sonograd._kernels.bands import Analysis, Cleaning, fused_bands, is_served
from sonograd._kernels.bands.reference import bands_reference
from sonograd.compliance import kaldi
from tests.kernels.host import cuda_on_host
from tests.measures import Recorder, assert_near, saved_for_backward, torch_threads

hypothesis = pytest.importorskip("hypothesis")
st = hypothesis.strategies


def _bank(n_fft, n_bands):
    """Bands of any place and width, with holes, negative weights, and some that are empty."""
    bins, (first, last) = torch.arange(n_fft // 2 + 1)[:, None], torch.randint(-3, n_fft // 2 + 4, (2, n_bands))
    return torch.randn(len(bins), n_bands).round(decimals=1) * ((first <= bins) & (bins <= last))


def _with_gradient(route, signal, *others):
    bands = route(leaf := signal.detach().requires_grad_(), *others)
    weights = torch.randn(bands.shape, generator=torch.Generator().manual_seed(0)).to(bands)
    return bands.detach(), torch.autograd.grad(bands, leaf, weights)[0]


def _assert_matches(signal, window, bank, analysis, lengths=None):
    window, bank = window.to(signal.device), bank.to(signal.device)
    assert is_served(signal, window, bank, analysis)
    want = _with_gradient(bands_reference, signal.double(), window.double(), bank.double(), analysis, lengths)
    for a, b in zip(_with_gradient(fused_bands, signal, window, bank, analysis, lengths), want, strict=True):
        assert_near(a, b, 2e-5)


@pytest.mark.parametrize("n_fft", [32, 50, 400, 1024, 1920, 4096])
@pytest.mark.parametrize("use_power", [True, False])
def test_sizes(n_fft, use_power, route):
    analysis = Analysis(n_fft, n_fft // 4 + 1, Edges(n_fft // 2), use_power)
    _assert_matches(torch.randn(2, 9 * n_fft).to(route), 0.5 + torch.rand(n_fft - 3), _bank(n_fft, 83), analysis)


@hypothesis.given(data=st.data())
@hypothesis.settings(max_examples=150)
def test_any_framing_guard_and_lengths(route, data):
    n_fft = data.draw(st.sampled_from([32, 50]))
    hop, win_length = data.draw(st.integers(1, n_fft)), data.draw(st.integers(2, n_fft))
    mode, padding = (
        data.draw(st.sampled_from(["reflect", "constant"])),
        data.draw(st.sampled_from([None, "same", "same_ceil"])),
    )
    edges = choose_edges(n_fft, hop, data.draw(st.booleans()), mode, padding)
    guard = data.draw(st.sampled_from([(3.0, 0.0), (0.0, 0.5), (3.0, 0.5)]))
    n_rows, size = data.draw(st.integers(1, 4)), data.draw(st.integers(max(least_length(n_fft, hop, edges), 1), 400))
    signal, lengths = torch.randn(n_rows, size).to(route), None
    if data.draw(st.booleans()):
        lengths = torch.tensor(
            data.draw(st.lists(st.integers(0, size), min_size=n_rows, max_size=n_rows)), device=route
        )
        signal = signal.masked_fill(torch.arange(size, device=route) >= lengths[:, None], torch.nan)
    analysis = Analysis(n_fft, hop, edges, data.draw(st.booleans()), *guard)
    _assert_matches(
        signal, 0.5 + torch.rand(win_length), _bank(n_fft, data.draw(st.integers(1, 200))), analysis, lengths
    )


@hypothesis.given(data=st.data())
@hypothesis.settings(max_examples=60)
def test_any_cleaning(route, data):
    n_fft, hop = data.draw(st.sampled_from([32, 400])), data.draw(st.integers(1, 300))
    size, cleaning = data.draw(st.integers(2, n_fft)), data.draw(st.builds(Cleaning, st.booleans(), st.floats(0, 1)))
    lengths = torch.tensor(data.draw(st.lists(st.integers(0, 900), min_size=1, max_size=3)), device=route)
    signal = (1 + torch.randn(len(lengths), 900)).to(route)
    signal = signal.masked_fill(torch.arange(900, device=route) >= lengths[:, None], torch.nan)
    analysis = Analysis(n_fft, hop, Edges(0), data.draw(st.booleans()), 0.0, 0.1, cleaning)
    _assert_matches(signal, 0.5 + torch.rand(size), _bank(n_fft, 23), analysis, lengths)


@hypothesis.given(data=st.data())
@hypothesis.settings(max_examples=60)
def test_kaldis_features(route, data):
    feature = data.draw(st.sampled_from([kaldi.spectrogram, kaldi.fbank, kaldi.mfcc]))
    options = {name: data.draw(st.booleans()) for name in ("snip_edges", "remove_dc_offset", "raw_energy")}
    options |= {"frame_length": data.draw(st.integers(17, 32)), "frame_shift": data.draw(st.integers(1, 80))}
    options |= {"sample_frequency": 1000.0, "window_type": data.draw(st.sampled_from(["povey", "hamming"]))}
    if feature is not kaldi.spectrogram:
        options |= {"num_mel_bins": 13, "use_energy": data.draw(st.booleans())}
    x = torch.randn(2, 1, data.draw(st.integers(40, 300))).to(route)
    if data.draw(st.booleans()):
        options["lengths"] = torch.tensor([x.shape[-1], data.draw(st.integers(0, x.shape[-1]))])
    with Recorder() as recorder:
        got = _with_gradient(partial(feature, **options), x)
    assert recorder.kernels == {"bands_forward", "bands_backward"}
    want = _with_gradient(partial(feature, **options), x.double())
    assert_near(got[0], want[0], 1e-4)
    assert_near(got[1], want[1], 5e-3)  # the gradient of a logarithm is ruled by the weakest bins


@pytest.mark.parametrize(
    ("edges", "cleaning"),
    [(Edges(200), None), (Edges(0), None), (Edges(120, "constant", True), None), (Edges(0), Cleaning(True, 0.9))],
)
def test_neither_threads_nor_their_order_change_a_bit(edges, cleaning):
    signal, lengths = torch.randn(3, 12001), torch.tensor([12001, 700, 9000])
    arguments, on_cpu, on_host = (
        (signal, torch.rand(400), _bank(400, 40), Analysis(400, 160, edges, False, cleaning=cleaning), lengths),
        [],
        [],
    )
    for n_threads, downwards in ((1, False), (5, True)):
        with torch_threads(n_threads):
            on_cpu.append(_with_gradient(fused_bands, *arguments))
        with cuda_on_host(downwards):
            on_host.append(_with_gradient(fused_bands, *arguments))
    assert all(map(torch.equal, *on_cpu))
    assert all(map(torch.equal, *on_host))


def test_mel_never_holds_a_spectrogram(route):
    mel, x = transforms.MelSpectrogram(n_fft=1024, hop_length=256, n_mels=80).to(route), torch.randn(2, 50000).to(route)
    with Recorder() as recorder, saved_for_backward() as sizes:
        mel(x.requires_grad_()).sum().backward()
    assert recorder.largest <= x.nbytes
    assert sum(sizes) < x.nbytes + 1.1 * mel.mel_scale.fb.nbytes


def test_a_part_that_was_hooked_replaced_or_made_trainable_is_called():
    def is_fused(change):
        mel = transforms.MelSpectrogram(n_fft=32, n_mels=4)
        change(mel)
        with sonograd.backend("kernel"), Recorder() as recorder:
            mel(torch.randn(99))
        return bool(recorder.kernels)

    assert is_fused(lambda mel: None)
    assert not is_fused(lambda mel: mel.spectrogram.register_forward_hook(lambda *arguments: None))
    assert not is_fused(lambda mel: setattr(mel, "mel_scale", torch.nn.Identity()))
    assert not is_fused(lambda mel: mel.mel_scale.fb.requires_grad_())
    assert not is_fused(lambda mel: setattr(mel.spectrogram, "pad_mode", "circular"))


@pytest.mark.parametrize(
    ("part", "name", "value"),
    [
        ("mel_scale", "fb", torch.ones(17, 4, dtype=torch.int64)),
        ("mel_scale", "fb", torch.ones(17, 4, dtype=torch.complex64)),
        ("mel_scale", "fb", torch.ones(16, 4)),
        ("spectrogram", "window", torch.ones(32, dtype=torch.int64)),
        ("spectrogram", "window", torch.ones(31)),
        ("spectrogram", "n_fft", 32.0),
        ("spectrogram", "hop_length", 0),
        ("spectrogram", "hop_length", 8.5),
        ("spectrogram", "pad_mode", "mirror"),
        ("spectrogram", "normalized", "twice"),
    ],
)
def test_a_wrong_setting_is_refused_alike_on_both_routes(part, name, value):
    mel, messages = transforms.MelSpectrogram(n_fft=32, n_mels=4), []
    setattr(getattr(mel, part), name, value)
    for backend in ("kernel", "reference"):
        with sonograd.backend(backend), pytest.raises((TypeError, ValueError)) as caught:
            mel(torch.randn(99))
        messages.append(repr(caught.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize("compiler", ["aot_eager", "inductor"])
def test_compiled_mel_calls_the_kernel_at_any_length(compiler, device):
    mel = transforms.MelSpectrogram(n_fft=64, n_mels=8).to(device)
    torch.compiler.reset()
    compiled = torch.compile(mel, fullgraph=True, dynamic=True, backend=compiler)
    with sonograd.backend("kernel"):
        for x in (torch.randn(2, 300, device=device), torch.randn(3, 411, device=device)):
            assert all(map(torch.equal, _with_gradient(compiled, x), _with_gradient(mel, x)))
