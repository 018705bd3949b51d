"""The fused loss against its reference, on the CPU, on a GPU, and as CUDA source run on the host."""

import pytest
import torch

import sonograd
from sonograd._core.framing import Framing
from sonograd._ops.bands import Level
from sonograd._ops.stft_loss import Distances
from sonograd._runtime.fft_plan import SIZES
from sonograd._runtime.fused import OPERATIONS
from sonograd.losses import MultiResolutionSTFTLoss, STFTLoss
from tests.kernels.host import cuda_on_host
from tests.kernels.moments import EACH_ROW, assert_matches_reference, exact, fused, resolution, smooth_pair
from tests.measures import Recorder, assert_near, error, profiled_kernels, saved_for_backward, torch_threads


def _pair(*shape, device="cpu"):
    return torch.randn(2, *shape).to(device).unbind()


def _loss_and_gradient(loss, estimate, target):
    estimate = estimate.detach().requires_grad_()
    value = loss(estimate, target)
    return value.detach(), *torch.autograd.grad(value, estimate)


def test_the_sizes_are_the_even_ones_with_small_factors():
    smooth = {2**a * 3**b * 5**c for a in range(1, 13) for b in range(8) for c in range(6)}
    assert {n for n in smooth if 4 <= n <= 4096} == SIZES


@pytest.mark.parametrize("n_fft", sorted(SIZES))
def test_each_size(n_fft, route):
    settings = resolution(n_fft, n_fft // 3 + 1, max(n_fft - n_fft % 7, 3), route, squared=n_fft % 3 == 0)
    assert_matches_reference(*smooth_pair((2, 2 * n_fft + 1), settings), [settings])


@pytest.mark.parametrize("length", [1, 2, 3, 15, 16, 17, 31, 32, 33, 48])
@pytest.mark.parametrize("hop_length", [1, 16, 100])
def test_clips_shorter_than_the_padding(length, hop_length, route):
    assert_matches_reference(*_pair(3, length, device=route), [resolution(32, hop_length, 32, route)])


def test_many_rows_and_long_rows(route):
    resolutions = [resolution(32, 13, 20, route), resolution(60, 25, 60, route)]
    assert_matches_reference(*_pair(300, 41, device=route), resolutions)
    assert_matches_reference(*_pair(1, 40001, device=route), resolutions)


@pytest.mark.parametrize("level", [1e-3, 1.0, 32768.0])
def test_default_loss_is_as_accurate_as_float32_allows(level, route):
    # Noise that falls with frequency, like audio, between stretches of silence.
    estimate, target = (level * x.cumsum(-1).sin() * 0.1 for x in _pair(2, 6001, device=route))
    estimate[0, :2500], target[:, 5000:] = 0, 0
    loss = MultiResolutionSTFTLoss().to(route)
    value, gradient = _loss_and_gradient(loss, estimate, target)
    with sonograd.backend("reference"):
        _, plain_gradient = _loss_and_gradient(loss, estimate, target)
        true_value, true_gradient = _loss_and_gradient(loss.double(), estimate.double(), target.double())
    assert_near(value, true_value, 1e-6)
    assert error(gradient, true_gradient) < max(4 * error(plain_gradient, true_gradient), 1e-4)


def test_a_constant_spectrum_does_not_drift(route):
    estimate, silence = torch.zeros(2, 1, 9000, device=route)
    estimate[:, ::4096] = 1 / 3
    resolutions = [resolution(4096, 2048, 4096, route)._replace(level=Level(1.0, 1e-8))]
    got, want = fused(estimate, silence, resolutions)[0], exact(estimate, silence, resolutions)[0]
    torch.testing.assert_close(got.double(), want, rtol=1e-6, atol=0)


@pytest.mark.parametrize("distance", ["L1", "L2"])
def test_equal_signals_have_exactly_no_loss_and_no_gradient(distance, route):
    signal = torch.randn(2, 3000, device=route)
    assert not any(
        x.any() for x in _loss_and_gradient(MultiResolutionSTFTLoss(mag_distance=distance), signal, signal.clone())
    )


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
@pytest.mark.parametrize("side", [0, 1])
def test_a_bad_sample_spoils_its_own_row_only(value, side, route):
    signals, resolutions = _pair(3, 200, device=route), [resolution(32, 8, 20, route, squared=False)]
    clean = fused(*signals, resolutions)
    signals[side][1, -1] = value
    result, *gradients = fused(*signals, resolutions)
    assert not result[0, 1].isfinite().any()
    assert all(gradient[1, -1].isnan() for gradient in gradients)
    assert all(torch.equal(a[..., ::2, :], b[..., ::2, :]) for a, b in zip([result, *gradients], clean, strict=True))


def test_levels_whose_ratio_would_overflow(route):
    loud = 32768 * torch.randn(1, 300, device=route)
    settings = resolution(32, 8, 32, route)._replace(level=Level(2.0, 1e-30), distances=Distances())
    for signals in ((loud, 0 * loud), (0 * loud, loud)):
        assert_near(fused(*signals, [settings])[0][..., 1], exact(*signals, [settings])[0][..., 1], 1e-6)


def test_tables_may_be_rewritten_before_the_backward_pass(route):
    """DistributedDataParallel does that to buffers."""
    loss, (estimate, target) = (
        sonograd.losses.MelSTFTLoss(8000, 64, 16, 64, n_mels=4).to(route),
        _pair(2, 300, device=route),
    )
    _, want = _loss_and_gradient(loss, estimate, target)
    value = loss(estimate.requires_grad_(), target)
    for table in loss.buffers():
        table.zero_()
    assert torch.equal(torch.autograd.grad(value, estimate)[0], want)


def test_little_more_than_the_inputs_is_saved(route):
    estimate, target = _pair(2, 8192, device=route)
    with saved_for_backward() as sizes:
        (loss := MultiResolutionSTFTLoss())(estimate.requires_grad_(), target)
    windows = sum(window.nbytes for window in loss.buffers())
    assert 2 * estimate.nbytes <= sum(sizes) - windows < 2.01 * estimate.nbytes


def test_a_window_of_any_strides(route):
    settings = resolution(32, 8, 50, route)
    assert_matches_reference(*_pair(2, 99, device=route), [settings._replace(window=settings.window[::2])])


@pytest.mark.parametrize("shape", [(1, 70001), (7, 9001), (900, 50)])
def test_the_number_of_threads_changes_no_bit(shape):
    signals, resolutions = _pair(*shape), [resolution(512, 50, 240), resolution(96, 200, 96), resolution(64, 9, 3)]
    results, lengths = [], torch.randint(1, shape[1], shape[:1])
    for n_threads in (1, 2, 5):
        with torch_threads(n_threads):
            results.append(fused(*signals, resolutions) + fused(*signals, resolutions, lengths))
    assert all(all(map(torch.equal, results[0], other)) for other in results[1:])


@pytest.mark.slow
@pytest.mark.parametrize("n_fft", [32, 50, 400, 1024, 1920, 4096])
def test_the_order_of_cuda_threads_changes_no_bit(n_fft):
    signals, resolutions = _pair(2, 3 * n_fft), [resolution(n_fft, n_fft // 5, n_fft - 3)]
    results = []
    for downwards in (False, True):
        with sonograd.backend("kernel"), cuda_on_host(downwards):
            results.append(fused(*signals, resolutions))
    assert all(map(torch.equal, *results))


@pytest.mark.slow
def test_cuda_blocks_that_take_many_turns(monkeypatch):
    """Only a very large input gives a block much to do, unless few blocks count as enough."""
    signals, resolutions = _pair(2, 9001), [resolution(512, 50, 240), resolution(32, 5, 32)]
    with sonograd.backend("kernel"), cuda_on_host(downwards=True):
        monkeypatch.setattr("sonograd._runtime.cuda.sharing._ENOUGH_BLOCKS", 1)
        assert_matches_reference(*signals, resolutions)


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["aot_eager", "inductor"])
def test_compiled_code_calls_the_kernel_at_any_length(compiler, device):
    loss = STFTLoss(64, 16, 64).to(device)
    torch.compiler.reset()
    compiled = torch.compile(loss, fullgraph=True, dynamic=True, backend=compiler)
    with sonograd.backend("kernel"):
        for shape in ((2, 300), (3, 411)):
            signals = _pair(*shape, device=device)
            _loss_and_gradient(compiled, *signals)
            with profiled_kernels() as kernels:
                got = _loss_and_gradient(compiled, *signals)
            assert {"stft_loss_forward", "stft_loss_backward"} <= kernels
            for a, b in zip(got, _loss_and_gradient(loss, *signals), strict=True):
                assert_near(a, b, 1e-5)
        same = signals[0].requires_grad_()
        assert compiled(same, same) == 0


def _recorded(loss):
    estimate, target = _pair(2, 1, 20000)
    with Recorder() as recorder:
        loss(estimate.requires_grad_(), target).backward()
    return recorder


def test_a_weighting_runs_once_unless_a_filter_was_changed():
    def build(count):
        return MultiResolutionSTFTLoss(
            *([size] * count for size in (64, 16, 64)), sample_rate=8000, perceptual_weighting=True
        )

    assert sum(name.startswith("fir_") for name in _recorded(build(7)).names) == 3  # both signals, and one gradient
    loss, signals = build(3), _pair(2, 900)
    loss.stft_losses[1].prefilter.fir.weight.data[..., 50] += 1
    assert_near(loss(*signals), torch.stack([each(*signals) for each in loss.stft_losses]).mean(), 1e-6)


@pytest.mark.parametrize("backend", ["kernel", "reference"])
@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("fft_size", 32, r"win_length must be at most n_fft \(32\), but got 64"),
        ("fft_size", 128, r"must have 65 bins for n_fft=128, but got \[33, 4\]"),
        ("fb", torch.ones(1, 4, 999), r"must have 33 bins for n_fft=64, but got \[999, 4\]"),
        ("hop_size", 0, "hop_length must be at least 1, but got 0"),
    ],
)
def test_settings_that_were_overwritten_are_checked(name, value, message, backend):
    loss = sonograd.losses.MelSTFTLoss(8000, 64, 16, 64, n_mels=4)
    setattr(loss, name, value)
    with sonograd.backend(backend), pytest.raises(ValueError, match=message):
        loss(*_pair(2, 300))


@pytest.mark.parametrize(
    "change",
    [
        {"window": torch.ones(99)},
        {"bank": torch.ones(99, 4)},
        {"bank": torch.ones(3, 4)},
        {"framing": Framing(32, 8, 1, 1)},
        {"framing": Framing(32, 0, 16, 16)},
    ],
)
def test_no_kernel_is_given_what_would_take_it_out_of_bounds(change):
    operation, signals = OPERATIONS["stft_loss"], _pair(2, 20)
    jobs = [
        operation.job(operation.call(*signals, None, [resolution(32, 8, 32)._replace(**each)], EACH_ROW))
        for each in ({}, change)
    ]
    assert [job is None for job in jobs] == [False, True]
