"""What is audited, and calls of fresh copies of it."""

import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from sonograd.testing._audit.graph import gradients_of, noise_like, same
from sonograd.testing._audit.report import CannotRun
from sonograd.testing._holdings import copied, held, holdings
from sonograd.testing._isolation import is_inexact, map_leaves

Tensors = dict[str, Tensor]

_TABLES = ("window", "coeff", "coef", "coefficient", "sos", "tap", "kernel", "filter", "weight", "mask")


def is_called(name: str, words: tuple[str, ...]) -> bool:
    """Whether the name of an argument holds one of ``words``, or its plural."""
    return any(word in words or word.removesuffix("s") in words for word in re.findall("[a-z]+", name.lower()))


def _argument_names(target: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(target.forward if isinstance(target, nn.Module) else target).parameters
    except (TypeError, ValueError):  # built-in and scripted functions show none
        return [f"inputs[{index}]" for index in range(count)]
    names = [name for name, p in parameters.items() if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [names[index] if index < len(names) else f"inputs[{index}]" for index in range(count)]


def _tensors_among(arguments: Mapping[str, Any]) -> Tensors:
    return {path: x for name, value in arguments.items() for path, x in held(Tensor, value, name, callable).items()}


def _outputs(result: Any) -> Tensors:
    """The tensors in a result. Floats and NumPy arrays count too, since that is how a graph often gets lost."""
    outputs = {}
    for path, part in holdings(result, "output", stop=callable):
        if isinstance(part, (Tensor, float)) or getattr(getattr(part, "dtype", None), "kind", None) in ("f", "c"):
            outputs[path] = part if isinstance(part, Tensor) else torch.tensor(part)
    return outputs


class Call:
    """A callable and its arguments, which a check is free to change and to use up."""

    def __init__(
        self, target: Callable[..., Any], args: dict[str, Any], kwargs: dict[str, Any], rewind: Callable[[], None]
    ) -> None:
        self.target, self.args, self.kwargs, self.rewind = target, args, kwargs, rewind
        #: After :meth:`track`, the leaf that collects the gradient of each input.
        self.leaves: Tensors = {}

    @property
    def inputs(self) -> Tensors:
        """The real and complex tensors among the positional arguments."""
        return {name: x for name, x in _tensors_among(self.args).items() if is_inexact(x) and x.numel()}

    @property
    def arguments(self) -> Tensors:
        """All tensors that are passed."""
        return _tensors_among(self.args | self.kwargs)

    @property
    def parts(self) -> tuple[Any, ...]:
        """The callable and each argument."""
        return self.target, *self.args.values(), *self.kwargs.values()

    @property
    def state(self) -> Tensors:
        """The tensors that the callable holds, by their paths, and those of callables that are passed to it."""
        passed = {name: value for name, value in (self.args | self.kwargs).items() if callable(value)}
        owners = {"": self.target, **passed}
        return {path: x for name, owner in owners.items() for path, x in held(Tensor, owner, name).items()}

    @property
    def parameters(self) -> Tensors:
        """The part of the state that trains."""
        return {f"parameter {path}": x for path, x in self.state.items() if x.requires_grad and x.is_leaf}

    def copy(self, copier: Callable[[Any], Any] = copied) -> Self:
        """The same call, on copies."""
        target, args, kwargs = copier((self.target, self.args, self.kwargs))
        return type(self)(target, args, kwargs, self.rewind)

    def given(self, values: Mapping[str, Tensor]) -> Self:
        """A copy with other values for some arguments or parameters."""
        call = self.copy()
        tensors = call.arguments | call.parameters if values else {}
        for name, value in values.items():
            tensors[name].data = value.detach().clone()
        return call

    def after(self, earlier: Self) -> Self:
        """A copy that goes on with the callable of an ``earlier`` one, and with whatever that has kept."""
        call = self.copy()
        call.target = earlier.target
        return call

    def plain(self) -> Tensors:
        """The outputs, with the same random draws each time."""
        self.rewind()
        return _outputs(self.target(*self.args.values(), **self.kwargs))

    def track(self) -> None:
        """Have autograd follow the inputs, if it does not yet."""
        for name, x in self.inputs.items():
            if name not in self.leaves:
                # As in a network, an input is no leaf, and so may be written to.
                self.leaves[name] = x.detach().clone().requires_grad_()
                x.copy_(self.leaves[name])

    def forward(self) -> Tensors:
        """The outputs, with autograd following the inputs."""
        self.track()
        return self.plain()

    def backward(self, outputs: Tensors, weights: Tensors | None = None) -> Tensors:
        """The gradient of each input and parameter that gets one, by default of a random mean of the outputs."""
        live = {name: y for name, y in outputs.items() if y.requires_grad}
        weights = weights or {name: noise_like(y, seed) / y.numel() for seed, (name, y) in enumerate(live.items())}
        gradients = gradients_of(list(live.values()), [weights[name] for name in live]) if live else {}
        return {name: gradients[id(x)] for name, x in (self.leaves | self.parameters).items() if id(x) in gradients}


class Subject:
    """The call under audit. It is only ever made on copies."""

    def __init__(
        self, target: Callable[..., Any], args: list[Any], kwargs: dict[str, Any], rewind: Callable[[], None]
    ) -> None:
        named = dict(zip(_argument_names(target, len(args)), args, strict=True))
        #: The inputs that came with ``requires_grad``, and so are certain to need a gradient.
        self.marked = {name for name, x in _tensors_among(named).items() if x.requires_grad}
        #: The state that is part of a graph, which its copies are not.
        self.computed = [path for path, x in held(Tensor, target).items() if not x.is_leaf and not x._is_view()]
        # A tensor that is passed twice becomes two.
        named, kwargs = map_leaves(lambda x: x.detach().clone() if isinstance(x, Tensor) else x, (named, kwargs))
        self.call = Call(target, named, kwargs, rewind).copy()
        for x in self.call.arguments.values():
            x.requires_grad_(False)
        if any(map(is_lazy, self.call.state.values())):
            self.call = self.call.after(first := self.call.copy())
            first.plain()

    def _attempt(self, step: Callable[[Call], object]) -> Exception | None:
        try:
            step(self.call.copy())
        except Exception as error:
            return error
        return None

    @cached_property
    def forward_error(self) -> Exception | None:
        """What the call raises when its inputs require gradients."""
        return self._attempt(Call.forward)

    @cached_property
    def training_error(self) -> Exception | None:
        """What a forward and a backward pass raise."""
        return self.forward_error or self._attempt(lambda call: call.backward(call.forward()))

    def require_backward(self) -> None:
        """Give up on a check that needs gradients, if there are none to be had."""
        if self.training_error is not None:
            raise CannotRun("it needs gradients, and the backward pass fails")

    def evaluate(self, call: Call | None = None) -> Tensors:
        """The outputs of ``call``, or of the call as it was given."""
        call = call or self.call.copy()
        with torch.set_grad_enabled(self.forward_error is None):
            return call.plain() if self.forward_error else call.forward()

    def step(self, call: Call, context: AbstractContextManager[Any] | None = None) -> Tensors:
        """The outputs of ``call``, computed in ``context``, and after them the gradients, if backward works at all."""
        with context or nullcontext():
            outputs = self.evaluate(call)
        gradients = {} if self.training_error else call.backward(outputs)
        return outputs | {f"the gradient of {name}": gradient for name, gradient in gradients.items()}

    @cached_property
    def signals(self) -> Tensors:
        """The inputs that are audio or features of it, the largest first, as against coefficients, gains and masks."""
        inputs = self.call.inputs
        inputs = {name: x for name, x in inputs.items() if not is_called(name, _TABLES)} or inputs
        ranked = sorted(inputs.items(), key=lambda item: -item[1].numel())
        if not ranked:
            return {}
        main = ranked[0][1]

        def is_signal(x: Tensor) -> bool:
            is_as_long = x.shape[-1:] == main.shape[-1:] and x.dim() >= min(main.dim(), 2)
            is_as_large = x.dim() == main.dim() and 4 * x.numel() > main.numel()
            is_mask = not x.is_complex() and x.any() and not x.frac().any()
            return x is main or ((is_as_long or is_as_large) and not is_mask)

        return {name: x for name, x in ranked if is_signal(x)}

    @cached_property
    def learners(self) -> list[str]:
        """The paths of the modules that update their buffers as they run, as BatchNorm and spectral_norm do."""

        def buffers(module: nn.Module) -> Tensors:
            return {name: x.detach().clone() for name, x in module.named_buffers(recurse=False)}

        call = self.call.copy()
        modules = held(nn.Module, call.parts)
        before = {path: buffers(module) for path, module in modules.items()}
        self.evaluate(call)
        after = {path: buffers(module) for path, module in modules.items()}
        return [
            path
            for path in modules
            if before[path].keys() != after[path].keys()
            or not all(same(x, after[path][name]) for name, x in before[path].items())
        ]

    def settled(self) -> Call:
        """The call with its ``learners`` in evaluation mode. What they learn from a batch is no fault."""
        call = self.call.copy()
        modules = held(nn.Module, call.parts)
        for path in self.learners:
            modules[path].training = False
        return call
