"""Snake and its anti-aliased form against their formulas, with other projects' checkpoints, and inside networks."""

import numpy as np
import pytest
import torch
from torch import nn

from sonograd import functional as F
from sonograd.layers import AntiAliased, Snake
from sonograd.streaming import Stream
from sonograd.testing import assert_grad
from tests.export.exporters import by_dynamo, by_tracing
from tests.measures import assert_near, saved_for_backward

signal = pytest.importorskip("scipy.signal")


def _perturbed(module):
    for parameter in module.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return module


def _oversampled(activate, x, taps, ratio):
    """By SciPy, on a clip whose edges repeat."""
    size, edge = len(taps), len(taps)
    high = signal.upfirdn(ratio * taps, np.pad(x, edge, "edge"), up=ratio)[edge * ratio + (size - ratio) // 2 :]
    high = np.pad(activate(high[: ratio * len(x)]), ((size - 1) // 2, size // 2), "edge")
    return np.correlate(high, taps)[::ratio]


def test_the_taps_are_bigvgans():
    layer, half = AntiAliased(nn.Identity()), [0.00202897, 0.00938946, -0.02554346, -0.05765738, 0.12857261, 0.44320980]
    for taps in layer.buffers():
        assert_near(taps, [[half + half[::-1]]], 1e-7)


@pytest.mark.parametrize(("ratio", "taps"), [(2, 12), (3, 18), (4, 13), (1, 6)])
@pytest.mark.parametrize("length", [1, 2, 7, 100])
def test_the_formula(ratio, taps, length):
    snake, x = _perturbed(Snake(1, beta=True, log_scale=True)), torch.randn(1, 1, length, dtype=torch.float64)
    a, b = (float(each.detach().double().exp()) for each in (snake.alpha, snake.beta))
    for activation, formula in ((snake, lambda u: u + np.sin(a * u) ** 2 / (b + 1e-9)), (nn.Tanh(), np.tanh)):
        layer = AntiAliased(activation, ratio, taps).double()
        assert_near(
            layer(x)[0, 0], _oversampled(formula, x[0, 0].numpy(), layer.upsample.filter[0, 0].numpy(), ratio), 1e-12
        )


@pytest.mark.parametrize("alpha", [0.0, 1e-12, -0.01, 0.03])
def test_derivatives_at_and_near_a_frequency_of_zero(alpha):
    x, frequency = (
        torch.randn(2, 1, 5, dtype=torch.float64),
        torch.tensor([alpha], dtype=torch.float64, requires_grad=True),
    )
    assert_grad(F.snake, [x, frequency])
    assert_near(F.snake(x, frequency), x + alpha * x**2 * torch.sinc(alpha * x / torch.pi) ** 2, 1e-15)
    if alpha == 0:
        assert_near(torch.autograd.grad(F.snake(x, frequency).sum(), frequency)[0], [x.square().sum()], 1e-15)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("length", [50, 5000])
def test_only_the_input_is_saved_on_any_route(dtype, length):
    x = torch.randn(2, 4, length).to(dtype).requires_grad_()
    for layer in (Snake(4), AntiAliased(Snake(4, beta=True))):
        with saved_for_backward() as sizes:
            result = layer(x)
        assert result.dtype == dtype
        assert x.nbytes <= sum(sizes) <= x.nbytes + 256
        result.relu_().sum().backward()


@pytest.mark.parametrize("shape", [(5,), (1, 5, 1), (5, 1)], ids=["BigVGAN", "DAC", "RAVE"])
@pytest.mark.parametrize("assign", [False, True])
def test_parameters_load_as_they_are_shaped(shape, assign):
    model, alpha, x = nn.Sequential(Snake(5)), 0.5 + torch.rand(shape), torch.randn(2, 5, 9)
    model.load_state_dict({"0.alpha": alpha}, assign=assign)
    assert_near(model(x), x + (alpha.view(5, 1) * x).sin().square() / alpha.view(5, 1), 1e-6)
    assert_near(F.snake(x, alpha), model(x), 0)
    with pytest.raises(RuntimeError, match="size mismatch"):
        model.load_state_dict({"0.alpha": torch.ones(1, 4, 1)})


def test_the_keys_are_bigvgans():
    shapes = {name: x.shape for name, x in AntiAliased(Snake(5, beta=True)).state_dict().items()}
    filters = dict.fromkeys(["upsample.filter", "downsample.lowpass.filter"], (1, 1, 12))
    assert shapes == {"act.alpha": (5,), "act.beta": (5,)} | filters
    assert list(Snake(5).state_dict()) == ["alpha"]


@pytest.mark.parametrize("log_scale", [False, True])
def test_a_layer_that_was_built_on_meta_starts_like_any_other(log_scale):
    with torch.device("meta"):
        layer = Snake(2, beta=True, log_scale=log_scale)
    layer.to_empty(device="cpu").reset_parameters()
    x = torch.randn(1, 2, 9)
    assert_near(layer(x), x + x.sin().square(), 1e-6)


def test_a_hook_or_a_subclass_is_not_fused_away():
    class Doubled(Snake):
        def forward(self, x):
            return 2 * super().forward(x)

    layer, x, seen = AntiAliased(Snake(2)), torch.randn(1, 2, 9), []
    want = layer(x)
    assert_near(AntiAliased(Doubled(2))(x), 2 * want, 1e-6)
    layer.act.register_forward_hook(lambda module, inputs, output: seen.append(output.shape))
    assert_near(layer(x), want, 1e-6)
    assert seen == [(1, 2, 18)]


def test_an_activation_with_parameters_in_half_precision():
    layer, x = AntiAliased(nn.PReLU(2)), torch.randn(1, 2, 50)
    want = layer(x)
    assert_near(layer.bfloat16()(x.bfloat16()), want, 1e-2)


def _network():
    layers = nn.Conv1d(1, 4, 3, padding=1), AntiAliased(Snake(4, beta=True, log_scale=True)), Snake(4)
    return _perturbed(nn.Sequential(*layers, AntiAliased(nn.ELU(), 3, 17), nn.Conv1d(4, 1, 1)))


def test_a_network_streams():
    network, x = _network().double(), torch.randn(2, 1, 60, dtype=torch.float64)
    stream = Stream(network)
    assert Stream(network[1]).latency == 5
    assert_near(torch.cat([*map(stream.push, x.split(1, -1)), stream.flush()], -1), network(x), 1e-12)
    with pytest.raises(ValueError, match="does not treat each step alone"):
        Stream(AntiAliased(nn.Conv1d(1, 1, 3, padding=1)))


@pytest.mark.slow
@pytest.mark.recent
@pytest.mark.parametrize("exporter", [by_dynamo, by_tracing])
def test_a_network_exports_even_with_a_frequency_of_zero(exporter):
    network = _network()
    network[2].alpha.data[0] = 0
    graph = exporter(network, (torch.randn(2, 1, 50),))
    for x in (torch.randn(1, 1, 1), torch.randn(3, 1, 333)):
        assert_near(graph(x), network(x), 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [None, torch.bfloat16], ids=str)
def test_a_network_trains_alike_when_it_is_compiled(dtype):
    def gradients(model):
        with torch.autocast("cpu", dtype, enabled=dtype is not None):
            result = model(x)
        return torch.cat(
            [each.flatten() for each in torch.autograd.grad(result.float().square().sum(), network.parameters())]
        )

    network, x = _network(), torch.randn(2, 1, 9000)
    assert_near(gradients(torch.compile(network, fullgraph=True, backend="aot_eager")), gradients(network), 1e-5)
