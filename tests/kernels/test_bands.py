"""The fused bands against their reference, on the CPU, on a GPU, and as CUDA source run on the host."""

from functools import partial

import pytest
import torch

import sonograd
from sonograd import transforms
from sonograd._core.framing import Framing, centred, choose_framing, least_length
from sonograd._ops.bands import Cleaning, Level, bands
from sonograd._runtime import backend
from sonograd.compliance import kaldi
from tests.kernels.host import cuda_on_host
from tests.measures import Recorder, assert_near, saved_for_backward, torch_threads
from tests.randomized import randomized, st


def _bank(n_fft, n_bands):
    """Bands of any place and width, with holes, negative weights, and some that are empty."""
    bins, (first, last) = torch.arange(n_fft // 2 + 1)[:, None], torch.randint(-3, n_fft // 2 + 4, (2, n_bands))
    return torch.randn(len(bins), n_bands).round(decimals=1) * ((first <= bins) & (bins <= last))


def _with_gradient(route, signal, *others):
    result = route(leaf := signal.detach().requires_grad_(), *others)
    weights = torch.randn(result.mT.shape, generator=torch.Generator().manual_seed(0)).to(result).mT
    return result.detach(), torch.autograd.grad(
        result, leaf, weights if signal.shape[-1] % 2 else weights.contiguous()
    )[0]


def _assert_matches(signal, window, bank, lengths, *settings):
    tables = [None if x is None else x.to(signal.device) for x in (window, bank)]
    with Recorder() as recorder:
        got = _with_gradient(bands, signal, *tables, lengths, *settings)
    assert recorder.kernels == {"bands_forward", "bands_backward"}
    want = _with_gradient(
        bands, signal.double(), *(None if x is None else x.double() for x in tables), lengths, *settings
    )
    for a, b in zip(got, want, strict=True):
        assert_near(a, b, 2e-5)


@pytest.mark.parametrize("n_fft", [32, 50, 400, 1024, 1920, 4096])
@pytest.mark.parametrize("power", [2.0, 1.0])
def test_sizes(n_fft, power, route):
    settings = centred(n_fft, n_fft // 4 + 1), Level(power), Cleaning()
    _assert_matches(torch.randn(2, 9 * n_fft).to(route), 0.5 + torch.rand(n_fft - 3), _bank(n_fft, 83), None, *settings)


@pytest.mark.parametrize("scale", [2.0**-100, 2.0**-60, 2.0**100])
def test_a_magnitude_is_exact_at_any_level(scale, route):
    module, x = transforms.Spectrogram(32, power=1.0).to(route), torch.randn(2, 300).to(route)
    (got, got_gradient), (want, want_gradient) = _with_gradient(module, scale * x), _with_gradient(module, x)
    assert_near(got / scale, want, 1e-6)
    assert_near(got_gradient, want_gradient, 1e-6)


@pytest.mark.parametrize("power", [1.0, 2.0])
def test_a_spectrogram_saves_only_its_input(power, route):
    module, x = transforms.Spectrogram(power=power).to(route), torch.randn(2, 9000).to(route)
    with saved_for_backward() as sizes:
        module(x.requires_grad_())
    assert sum(sizes) == x.nbytes + module.window.nbytes


@randomized(150)
def test_any_framing_guard_and_lengths(route, data):
    n_fft = data.draw(st.sampled_from([32, 50]))
    hop, win_length = data.draw(st.integers(1, n_fft)), data.draw(st.integers(2, n_fft))
    mode, padding = (
        data.draw(st.sampled_from(["reflect", "constant"])),
        data.draw(st.sampled_from([None, "same", "same_ceil", "same_reflect"])),
    )
    framing = choose_framing(n_fft, hop, data.draw(st.booleans()), mode, padding)
    guard = data.draw(st.sampled_from([(3.0, 0.0), (0.0, 0.5), (3.0, 0.5)]))
    n_rows, size = data.draw(st.integers(1, 4)), data.draw(st.integers(max(least_length(framing), 1), 400))
    signal, lengths = torch.randn(n_rows, size).to(route), None
    if data.draw(st.booleans()):
        lengths = torch.tensor(
            data.draw(st.lists(st.integers(0, size), min_size=n_rows, max_size=n_rows)), device=route
        )
        signal = signal.masked_fill(torch.arange(size, device=route) >= lengths[:, None], torch.nan)
    level, n_bands = Level(data.draw(st.sampled_from([1.0, 2.0])), *guard), data.draw(st.none() | st.integers(1, 200))
    bank = n_bands and _bank(n_fft, n_bands)
    _assert_matches(signal, 0.5 + torch.rand(win_length), bank, lengths, framing, level, Cleaning())


@randomized(60)
def test_any_cleaning(route, data):
    n_fft, hop = data.draw(st.sampled_from([32, 400])), data.draw(st.integers(1, 300))
    size, cleaning = (
        data.draw(st.integers(2, n_fft)),
        Cleaning(n_fft, data.draw(st.booleans()), data.draw(st.floats(0, 1))),
    )
    lengths = torch.tensor(data.draw(st.lists(st.integers(0, 900), min_size=1, max_size=3)), device=route)
    signal = (1 + torch.randn(len(lengths), 900)).to(route)
    signal = signal.masked_fill(torch.arange(900, device=route) >= lengths[:, None], torch.nan)
    level = Level(data.draw(st.sampled_from([1.0, 2.0])), 0.0, 0.1)
    _assert_matches(signal, 0.5 + torch.rand(size), _bank(n_fft, 23), lengths, Framing(size, hop), level, cleaning)


@randomized(60)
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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("framing", "cleaning"),
    [
        (centred(400, 160), Cleaning()),
        (Framing(400, 160), Cleaning()),
        (Framing(400, 160, 120, 120, fill=159), Cleaning()),
        (Framing(400, 160), Cleaning(400, True, 0.9)),
    ],
)
def test_neither_threads_nor_their_order_change_a_bit(framing, cleaning):
    signal, lengths = torch.randn(3, 12001), torch.tensor([12001, 700, 9000])
    arguments, on_cpu, on_host = (
        (signal, torch.rand(400), _bank(400, 40), lengths, framing, Level(1.0), cleaning),
        [],
        [],
    )
    for n_threads, downwards in ((1, False), (5, True)):
        with sonograd.backend("kernel"), torch_threads(n_threads):
            on_cpu.append(_with_gradient(bands, *arguments))
        with sonograd.backend("kernel"), cuda_on_host(downwards):
            on_host.append(_with_gradient(bands, *arguments))
    assert all(map(torch.equal, *on_cpu))
    assert all(map(torch.equal, *on_host))


def test_mel_never_holds_a_spectrogram(route):
    mel = transforms.MelSpectrogram(n_fft=1024, hop_length=256, n_mels=80).to(route)
    tables = [mel.spectrogram.window.nbytes, mel.mel_scale.fb.nbytes]
    if backend.is_cuda_source(backend.kernels("bands", route)):
        tables.append(2 * mel.mel_scale.fb.nbytes + 8 * (513 + 80))  # by band and by bin, with a range for each
    x = torch.randn(2, 50000).to(route)
    with Recorder() as recorder, saved_for_backward() as sizes:
        mel(x.requires_grad_()).sum().backward()
    assert recorder.largest <= x.nbytes
    assert sum(sizes) == x.nbytes + sum(tables)


def test_a_part_that_was_hooked_replaced_or_made_trainable_is_called():
    def is_fused(change):
        mel = transforms.MelSpectrogram(n_fft=32, n_mels=4)
        change(mel)
        with sonograd.backend("kernel"), Recorder() as recorder:
            n_bands = mel(torch.randn(99)).shape[0]
        return n_bands == 4 and bool(recorder.kernels) and "mm" not in recorder.names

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
        ("spectrogram", "n_fft", 32.5),
        ("spectrogram", "hop_length", 0),
        ("spectrogram", "hop_length", 8.5),
        ("spectrogram", "pad_mode", "mirror"),
        ("spectrogram", "normalized", "twice"),
    ],
)
def test_a_wrong_setting_is_refused_alike_on_both_routes(part, name, value):
    mel, messages = transforms.MelSpectrogram(n_fft=32, n_mels=4), []
    setattr(getattr(mel, part), name, value)
    for choice in ("kernel", "reference"):
        with sonograd.backend(choice), pytest.raises((TypeError, ValueError)) as caught:
            mel(torch.randn(99))
        messages.append(repr(caught.value))
    assert messages[0] == messages[1]


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["aot_eager", "inductor"])
def test_compiled_mel_calls_the_kernel_at_any_length(compiler, device):
    mel = transforms.MelSpectrogram(n_fft=64, n_mels=8).to(device)
    torch.compiler.reset()
    compiled = torch.compile(mel, fullgraph=True, dynamic=True, backend=compiler)
    with sonograd.backend("kernel"):
        for x in (torch.randn(2, 300, device=device), torch.randn(3, 411, device=device)):
            assert all(map(torch.equal, _with_gradient(compiled, x), _with_gradient(mel, x)))
