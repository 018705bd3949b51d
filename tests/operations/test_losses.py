"""The losses: analytic values, shapes and options."""

import math

import pytest
import torch

import sonograd
from sonograd.losses import MultiResolutionSTFTLoss, SpectralConvergenceLoss, STFTLoss, STFTMagnitudeLoss
from tests.measures import assert_near


@pytest.fixture(autouse=True, params=["kernel", "reference"])
def _backend(request):
    with sonograd.backend(request.param):
        yield


@pytest.mark.parametrize("shape", [(4000,), (2, 4000), (2, 3, 4000), (2, 1, 2, 4000)])
@pytest.mark.parametrize("per_item", [False, True])
def test_a_gain_has_an_analytic_loss_in_any_shape(shape, per_item):
    target = torch.randn(shape)
    assert_near(MultiResolutionSTFTLoss(per_item=per_item)(3 * target, target), 2 + math.log(3), 1e-5)
    rows = MultiResolutionSTFTLoss(per_item=per_item, reduction="none")(3 * target, target)
    assert_near(rows, torch.full(shape[:-1], 2 + math.log(3)), 1e-5)


def test_without_reduction_each_row_has_its_own_loss():
    estimate, target = torch.randn(2, 2, 2, 3000) * torch.rand(2, 2, 2, 1)
    alone = [
        MultiResolutionSTFTLoss()(*pair) for pair in zip(estimate.flatten(0, 1), target.flatten(0, 1), strict=True)
    ]
    assert_near(MultiResolutionSTFTLoss(reduction="none")(estimate, target), torch.stack(alone).view(2, 2), 1e-6)


@pytest.mark.parametrize("loss", [STFTLoss, MultiResolutionSTFTLoss])
def test_unreduced_values_average_to_the_loss_per_item(loss):
    signals = torch.randn(2, 2, 2, 3000) * torch.rand(2, 2, 2, 1)
    options = {"per_item": True, "w_lin_mag": 0.1, "w_phs": 0.2}
    assert_near(loss(reduction="none", **options)(*signals).mean(), loss(**options)(*signals), 1e-6)


def test_one_resolution_of_several_keeps_the_map():
    signals = torch.randn(2, 2, 3, 3000)
    got = MultiResolutionSTFTLoss([1024], [256], [1024], reduction="none")(*signals)
    assert got.shape == (6, 513, 12)
    assert torch.equal(got, STFTLoss(reduction="none")(*signals))


def test_a_sum_per_item_adds_the_items_own_losses():
    signals, loss = torch.randn(2, 3, 2, 3000), STFTLoss(reduction="sum", per_item=True, w_sc=1e4, w_phs=1e3)
    assert_near(loss(*signals), sum(loss(*signals[:, i, None]) for i in range(3)), 1e-6)


def test_resolutions_can_be_changed_one_by_one():
    signals, loss = torch.randn(2, 2, 3000), MultiResolutionSTFTLoss(output="full")
    loss.stft_losses[1].w_sc, loss.stft_losses[2].w_lin_mag, loss.stft_losses[2].hop_size = 0.0, 0.5, 77
    totals, *terms = zip(*(each(*signals) for each in loss.stft_losses), strict=True)
    torch.testing.assert_close(loss(*signals), (sum(totals) / 3, *map(list, terms)))


def test_no_weights_give_a_zero_that_back_propagates():
    estimate = torch.randn(3000, requires_grad=True)
    loss = STFTLoss(w_sc=0, w_log_mag=0)(estimate, torch.randn(3000))
    loss.backward()
    assert loss == 0
    assert not estimate.grad.any()


def test_scale_invariance_fits_each_channel():
    target = torch.randn(2, 2, 3000)
    assert STFTLoss(scale_invariance=True)(target * (0.1 + torch.rand(2, 2, 1)), target) < 1e-5


def test_wrapped_phase_sees_a_small_turn_as_small():
    target = torch.randn(16384, dtype=torch.float64)
    estimate = torch.fft.irfft(torch.fft.rfft(target) * torch.tensor(0.1j).exp())
    options = {"w_sc": 0, "w_log_mag": 0, "w_phs": 1}
    assert STFTLoss(wrap_phase=True, **options)(estimate, target) < 0.1 < STFTLoss(**options)(estimate, target)


def test_an_empty_mel_band_adds_zero():
    target = torch.randn(2, 3000)
    loss = STFTLoss(64, 16, 64, w_sc=0, scale="mel", n_bins=60, sample_rate=44100)
    filled = (loss.fb.sum(-1) > 0).float().mean()
    assert filled < 0.7
    assert_near(loss(2 * target, target), filled * math.log(2), 1e-5)


def test_the_two_arguments_may_differ_in_precision():
    estimate, target = torch.randn(2, 3000)
    assert torch.equal(STFTLoss()(estimate.half(), target), STFTLoss()(estimate.half().float(), target))
    assert STFTLoss()(estimate, target.double()).dtype == torch.float64


def test_the_floors_of_the_magnitude_losses():
    ones, zeros = torch.ones(3, 4), torch.zeros(3, 4)
    assert_near(SpectralConvergenceLoss()(ones, zeros), 1e10, 1e-6)
    assert_near(STFTMagnitudeLoss()(zeros, ones), 30 * math.log(10), 1e-6)
    assert SpectralConvergenceLoss()(zeros, zeros) == STFTMagnitudeLoss()(zeros, zeros) == 0


def test_the_parts_add_up_to_the_loss():
    signals, loss = torch.randn(2, 2, 3000), STFTLoss(w_lin_mag=1.0, per_item=True, mag_distance="L2")
    magnitudes = [loss.stft(signal)[0] for signal in signals]
    assert_near(
        sum(part(*magnitudes) for part in (loss.spectralconv, loss.logstft, loss.linstft)), loss(*signals), 1e-5
    )


@pytest.mark.parametrize("level", [1e-24, 1e-12, 1e25])
def test_convergence_is_the_same_at_any_level(level):
    target = level * torch.rand(3, 4)
    assert_near(SpectralConvergenceLoss()(0.5 * target, target), 0.5, 1e-6)


class _Doubled(STFTLoss):
    def forward(self, input, target):
        return 2 * super().forward(input, target)


@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize("change", ["subclass", "hook"])
def test_a_resolution_with_its_own_behaviour_is_called(change, reduction):
    signals, options = torch.randn(2, 2, 2, 3000), {"reduction": reduction, "per_item": True}
    loss = MultiResolutionSTFTLoss([1024, 1024], [256, 256], [1024, 1024], **options)
    plain = loss(*signals)
    if change == "subclass":
        loss.stft_losses[1] = _Doubled(**options)
    else:
        loss.stft_losses[1].register_forward_hook(lambda module, inputs, output: 2 * output)
    assert_near(loss(*signals), 1.5 * plain, 1e-6)


@pytest.mark.parametrize(("name", "part"), [("logstft", torch.nn.MSELoss()), ("stft", lambda x: (x, x))])
def test_a_replaced_part_is_not_silently_ignored(name, part):
    loss = MultiResolutionSTFTLoss()
    setattr(loss.stft_losses[2], name, part)
    with pytest.raises(NotImplementedError, match=f"does not call {name}; to change it, override forward"):
        loss(*torch.randn(2, 3000))


def test_full_output_can_be_added_up_in_place():
    estimate = torch.randn(3000, requires_grad=True)
    total, convergences, distances, _, _ = MultiResolutionSTFTLoss(output="full")(estimate, torch.randn(3000))
    running = convergences[0]
    for term in convergences[1:] + distances:
        running += term
    assert_near(*(torch.autograd.grad(value, estimate, retain_graph=True)[0] for value in (running, 3 * total)), 1e-5)


@pytest.mark.parametrize("start", [0.0, 1.0])
def test_each_learned_weight_gets_its_own_gradient(start):
    loss, signals = MultiResolutionSTFTLoss([32, 64], [8, 16], [32, 64], output="full"), torch.randn(2, 2, 200)
    for part in loss.stft_losses:
        part.w_sc = torch.nn.Parameter(torch.tensor(start))
    total, convergences, *_ = loss(*signals)
    gradients = torch.autograd.grad(total, [part.w_sc for part in loss.stft_losses])
    assert_near(torch.stack(gradients), torch.stack(convergences) / 2, 1e-6)
