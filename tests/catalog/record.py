"""The form of a record, and the means to call what it describes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter

import torch

import sonograd


@dataclass(frozen=True)
class Input:
    """A recipe for a tensor argument."""

    shape: tuple[int, ...]
    #: Shapes uniform noise in [0, 1), which is float64 or complex128.
    values: Callable = lambda u: u - 0.5 * (1 + 1j if u.is_complex() else 1)
    complex: bool = False
    #: A "signal" scales with the audio, a "side" input has a batch axis too, and a "table" serves the whole batch.
    role: str = "signal"
    time_axis: int = -1

    def draw(self, generator, dtype, device):
        wide = torch.complex128 if self.complex else torch.float64
        if self.complex:
            dtype = wide if dtype == torch.float64 else torch.complex64
        values = self.values(torch.rand(self.shape, dtype=wide, generator=generator))
        return values.to(device, dtype if values.dtype == wide else None)


def noise(*shape, **traits):
    return Input(shape, **traits)


def positive(*shape, **traits):
    return Input(shape, lambda u: 0.1 + u, **traits)


@dataclass(frozen=True)
class Case:
    """One way to call an operation."""

    label: str
    #: Tensor arguments, by name.
    inputs: dict[str, Input]
    #: The arguments of a module's constructor, or the other arguments of a function.
    options: dict = field(default_factory=dict)
    #: The other arguments of a module's ``forward``.
    call_options: dict = field(default_factory=dict)
    #: Whether a fused kernel serves the call.
    kernel: bool = False
    #: Whether an item's result depends on the others, as it does in torchaudio or auraloss.
    pools_batch: bool = False
    #: Whether torchaudio or auraloss can make the same call.
    has_oracle: bool = True
    oracle_has_gradient: bool = True
    #: Whether the input or the result holds integers, so that there is no gradient.
    discrete: bool = False
    #: Whether the gradient is, on purpose, that of a smoother function.
    surrogate: bool = False
    #: Whether the result's shape depends on the values.
    reads_values: bool = False
    operation: "Operation | None" = None

    def __str__(self):
        return f"{self.operation.name}[{self.label}]"

    @property
    def is_module(self):
        return isinstance(self.operation.find(), type)

    @property
    def is_loss(self):
        return self.operation.name.startswith("losses.")

    @property
    def has_true_gradient(self):
        return not (self.discrete or self.surrogate)

    @property
    def tolerance(self):
        """How far two float32 computations of the same thing may be apart."""
        return self.operation.tolerance

    def names(self, *roles):
        return [name for name, recipe in self.inputs.items() if recipe.role in roles]

    def draw(self, device="cpu", dtype=torch.float32, seed=0):
        generator = torch.Generator().manual_seed(seed)
        return {name: recipe.draw(generator, dtype, device) for name, recipe in self.inputs.items()}

    def build(self, device="cpu", dtype=torch.float32, library=sonograd):
        """A new module, or the function."""
        found = self.operation.find(library)
        return found(**self.options).to(device, dtype) if self.is_module else found

    def bind(self, target):
        """``target`` as a function of the tensors alone."""
        return partial(target, **(self.call_options if self.is_module else self.options))

    def run(self, target, tensors):
        """The result, with any random draws the same each time."""
        torch.manual_seed(1)
        return self.bind(target)(**tensors)

    def run_with_gradients(self, target, tensors):
        """The result, followed by the gradient of each tensor under a fixed random weighting of it."""
        if self.discrete:
            return [self.run(target, tensors)]
        leaves = {name: x.detach().requires_grad_() for name, x in tensors.items()}
        result = self.run(target, leaves)
        gradients = torch.autograd.grad(result, list(leaves.values()), weighting(result), materialize_grads=True)
        return [result.detach(), *gradients]


def weighting(result):
    wide = torch.complex128 if result.is_complex() else torch.float64
    return torch.randn(result.shape, dtype=wide, generator=torch.Generator().manual_seed(2)).to(result)


@dataclass(frozen=True)
class Refusal:
    """Changes to the arguments of an operation's first case, and the error that they must cause."""

    changes: dict
    error: type[Exception]
    message: str


@dataclass
class Operation:
    """A public name, such as ``transforms.Spectrogram``."""

    name: str
    cases: list[Case]
    refusals: list[Refusal]
    #: The result and the gradient on silence, for the manual.
    at_zero: str = ""
    #: Whether half-precision input gives a half-precision result, and not float32.
    keeps_dtype: bool = False
    #: Whether the oracle computes a constant in float32, even for float64 input.
    oracle_rounds: bool = False
    #: Arguments and tables that cannot affect the result.
    inert: tuple[str, ...] = ()
    tolerance: float = 1e-5

    def __post_init__(self):
        self.cases = [replace(case, operation=self) for case in self.cases]

    def find(self, library=sonograd):
        return attrgetter(self.name)(library)
