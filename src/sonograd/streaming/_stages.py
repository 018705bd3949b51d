"""The ways to run a module on a chunk.

A stage holds no state. ``step`` takes the one that its last call returned, or an empty one at the start of a clip, and
changes nothing in it. So a push that fails leaves the stream as it was.
"""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from sonograd._core.checks import check_waveform
from sonograd._core.convolution import convolve
from sonograd._core.framing import fit_length, pad, take
from sonograd._core.precision import restore, restore_clipped, scalar, widen, widest, working_dtype
from sonograd._core.tables import table_for
from sonograd.functional._filters import run_filter
from sonograd.streaming._reach import Reach
from sonograd.transforms import Deemphasis, IIRFilter, Resample

#: Tensors and integers. Their names and meanings are part of the saved format.
State: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Stage:
    """A module that treats each step alone, and so needs no state."""

    module: nn.Module
    reach: Reach = Reach()  # noqa: RUF009  # a tuple
    #: Where time is in the input and in the output, or ``None`` if the module treats all axes alike.
    dims: tuple[int, int] | None = (-1, -1)

    def step(self, chunk: Tensor, state: State, is_last: bool) -> tuple[Tensor, State]:
        """The outputs that ``chunk`` completes, which share no memory with it, and the next state."""
        output: Tensor = self.module(chunk)
        return output.clone() if output is chunk else output, state


class Overlapping(Stage):
    """A module of finite reach, which is run as it is on the end of the clip so far.

    It pads that excerpt as if it were a whole clip. Outputs that read padding are dropped, unless the excerpt's edge is
    the clip's own. So every option, table and kernel of the module is the offline one, at the price of a few outputs.

    The state is the ``history`` of inputs, with time last, and how many steps were ``received`` and ``returned``.
    """

    dims: tuple[int, int]

    def _run(self, excerpt: Tensor, start: int, stop: int | None) -> Tensor:
        outputs: Tensor = self.module(excerpt.movedim(-1, self.dims[0]))
        return outputs.movedim(self.dims[1], -1)[..., start:stop].movedim(-1, self.dims[1]).clone()

    def step(self, chunk: Tensor, state: State, is_last: bool) -> tuple[Tensor, State]:
        """See :meth:`Stage.step`."""
        reach, excerpt = self.reach, chunk.movedim(self.dims[0], -1)
        received, returned = state.get("received", 0) + excerpt.shape[-1], state.get("returned", 0)
        if state:
            excerpt = torch.cat([state["history"], excerpt], -1)
        begin = received - excerpt.shape[-1]
        skipped, ready = begin // reach.n_in * reach.n_out, reach.count_ready(received)

        if is_last:
            return self._run(excerpt, returned - skipped, None), {}
        if ready > returned:
            outputs = self._run(excerpt, returned - skipped, ready - skipped)
        else:  # the module still checks the chunk, and gives the shape, the dtype and a place in the graph
            outputs = self._run(fit_length(excerpt[..., :0], reach.count_needed(0)), 0, 0)
        # With all that the last output read, the history is long enough to be a clip, and to be reflected at its end.
        history = excerpt[..., reach.count_periods_before(ready - 1) * reach.n_in - begin :].clone()
        return outputs, {"history": history, "received": received, "returned": ready}


class Synthesis(Overlapping):
    """An inverse spectrogram. Offline it takes real pairs too, but their last axis is not time."""

    def step(self, chunk: Tensor, state: State, is_last: bool) -> tuple[Tensor, State]:
        """See :meth:`Stage.step`."""
        if not chunk.is_complex():
            raise ValueError(
                f"a stream's spectrogram must be complex, but got {chunk.dtype}; see torch.view_as_complex"
            )
        return super().step(chunk, state, is_last)


class Polyphase(Overlapping):
    """A resampler with a compact kernel; see ``_design.sinc``.

    The module computes whole periods, and where the rates have no common factor a period lasts a second. So outputs
    that are fewer than that are each taken from their own row of the kernel.
    """

    module: Resample

    def _run(self, excerpt: Tensor, start: int, stop: int | None) -> Tensor:
        kernel, n_in, n_out = self.module.kernel, self.reach.n_in, self.reach.n_out
        if kernel is None or stop is None or math.prod(excerpt.shape[:-1]) * (stop - start) >= n_out:
            return super()._run(excerpt, start, stop)
        check_waveform("waveform", excerpt)
        outputs, taps = torch.arange(start, stop, device=kernel.device), kernel.shape[1]
        weights = table_for("waveform", excerpt, "kernel", take(kernel, 0, outputs % n_out))
        places = (outputs * n_in // n_out)[:, None] + torch.arange(taps, device=kernel.device)
        inputs = take(pad(widen(excerpt), taps // 2 - 1, 0, "constant"), -1, places.flatten())
        return restore((torch.unflatten(inputs, -1, weights.shape) * weights).sum(-1), excerpt)


class Recursive(Stage):
    """A recursive filter, as a long division that is taken up where it stopped.

    The output ``Y`` is the quotient of ``B X`` by ``A``. Once it is known as far as the chunk goes, the ``remainder``
    ``B X - A Y`` is zero up to there, and has ``order`` more terms, which are added to the next chunk's ``B X``. This
    is the state of the transposed direct form. It comes from the outputs before they are rounded or clipped.
    """

    module: IIRFilter | Deemphasis

    def _filter(self, chunk: Tensor) -> tuple[Tensor, Tensor, bool]:
        """The numerator and the denominator, which begins with 1, and whether to clip."""
        if isinstance(self.module, Deemphasis):
            pole = scalar("coeff", self.module.coeff, chunk)
            one = torch.ones_like(pole)
            return torch.stack([one, 0 * one]), torch.stack([one, -pole]), self.module.clamp
        b, a = widest(self.module.b_coeffs).clone(), widest(self.module.a_coeffs).clone()
        return b / a[..., :1], a / a[..., :1], False

    def step(self, chunk: Tensor, state: State, is_last: bool) -> tuple[Tensor, State]:
        """See :meth:`Stage.step`."""
        if not state:
            self.module(chunk[..., :0])  # which checks the chunk
        b, a, clamp = self._filter(chunk)
        length, order = chunk.shape[-1], a.shape[-1] - 1
        dividend = convolve(widest(chunk), b, 0, length + order)
        if state:
            dividend = dividend + fit_length(state["remainder"], length + order)
        outputs = run_filter(dividend[..., :length], fit_length(a[..., :1], order + 1), a)
        remainder = dividend[..., length:] - convolve(outputs, a, length, order)
        return restore_clipped(outputs.to(working_dtype(chunk.dtype)), chunk, clamp), {"remainder": remainder}
