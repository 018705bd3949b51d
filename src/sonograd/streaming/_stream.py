"""A module that is fed one chunk at a time."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from sonograd._core.checks import check_same_device, check_tensor
from sonograd.streaming import _saved
from sonograd.streaming._plan import Stage, plan, time_dim
from sonograd.streaming._reach import latency
from sonograd.streaming._saved import Progress


class Stream:
    """Run a module on a clip that arrives in chunks of any size.

    The outputs of all pushes and of the flush, joined along time, are the module's result for the whole clip, in values
    and in gradients. Time is the axis that it is offline: the last, except that it is the one before in the output of
    ``KaldiFbank`` and on both sides of ``SlidingWindowCmn``.

    The stream calls the module itself, not a copy, so move, cast and train that as usual. Several streams may share it.

    Args:
        module: One that needs only a part of the clip at a time: a transform or preset, one of PyTorch's activations
            or one-dimensional convolutions, a module with a ``streaming_rule()``, or an ``nn.Sequential`` of such.

    Raises:
        ValueError: The module needs the whole clip, or might. The message gives the setting that cures it, if any does.

    Example:
        >>> mel, waveform = sonograd.transforms.MelSpectrogram(n_mels=40, hop_length=160), torch.randn(2, 4800)
        >>> stream = Stream(mel)
        >>> parts = [stream.push(chunk) for chunk in waveform.split(1600, -1)] + [stream.flush()]
        >>> [part.shape[-1] for part in parts], stream.latency
        ([9, 10, 10, 2], 200)
        >>> torch.testing.assert_close(torch.cat(parts, -1), mel(waveform))
    """

    _stages: list[Stage]
    _progress: Progress

    def __init__(self, module: nn.Module) -> None:
        if not isinstance(module, nn.Module):
            raise TypeError(f"module must be a torch.nn.Module, but got {type(module).__name__}")
        self._module = module
        self.reset()

    @property
    def latency(self) -> int:
        """The most input steps by which an output is late.

        With ``r`` input steps to an output step, output ``j`` stands at input ``floor(j * r)``. At the latest, it is
        returned by the push that brings input ``floor(j * r) + latency``. No smaller number has that property.
        """
        return latency([stage.rule._reach for stage in plan(self._module)])

    def push(self, chunk: Tensor) -> Tensor:
        """Take the next steps of the clip, and return the outputs that they complete, which may be none.

        Args:
            chunk: Any number of steps, even zero. Its other axes, dtype and device are those of the clip's first chunk.
                The stream copies what it needs, so the memory may be written to afterwards.
        """
        self._check_open()
        dim, layout = time_dim(self._stages), self._progress.layout
        check_tensor("chunk", chunk, -dim, "(..., time)" if dim == -1 else "(..., time, freq)")
        if layout is None:
            layout = chunk.new_empty(chunk.narrow(dim, 0, 0).shape)
        _check_continues(chunk, layout, dim)
        return self._advance(chunk, layout, is_last=False)

    def flush(self) -> Tensor:
        """End the clip, and return the outputs that waited for its end. Call :meth:`reset` before the next clip.

        A clip that is too short for the module raises the module's error, and stays open. If there was no push, there
        is no shape either, and the result is ``torch.empty(0)``.
        """
        self._check_open()
        layout = self._progress.layout
        if layout is None:
            self._progress = self._progress._replace(ended=True)
            return torch.empty(0)
        return self._advance(layout, layout, is_last=True)

    def reset(self) -> None:
        """Forget the clip. The next may have another shape, dtype or device."""
        self._stages = plan(self._module)
        self._progress = Progress([{} for _ in self._stages])

    def detach(self) -> None:
        """Cut the state from the autograd graph, so that later outputs send no gradient to earlier chunks."""
        self._progress = self._progress.detached()

    def state_dict(self) -> dict[str, Any]:
        """A detached snapshot of the clip's state, which ``torch.load(weights_only=True)`` can read back.

        The module's own tables and parameters are not in it.
        """
        self._follow_module()
        return _saved.save(self._stages, self._progress)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from a snapshot. Its tensors keep their device.

        Raises:
            ValueError: It comes from a stream of other settings, or is damaged. This stream then stays as it was.
        """
        stages = plan(self._module)
        self._stages, self._progress = stages, _saved.load(stages, state_dict)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_stages"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The module may hold this stream, and so be unfinished: its stages are found on the next call.
        vars(self).update(state, _stages=[])

    def _follow_module(self) -> None:
        """Look at the module again, since hooks and settings can change at any time."""
        stages = plan(self._module)
        if self._stages and stages != self._stages:
            if self._progress.layout is not None:
                raise RuntimeError("the module's parts or sizes have changed in the middle of a clip; call reset()")
            self.reset()
        self._stages = stages

    def _check_open(self) -> None:
        if self._progress.ended:
            raise RuntimeError("flush() has ended the clip; call reset() to begin another")
        self._follow_module()

    def _advance(self, steps: Tensor, layout: Tensor, is_last: bool) -> Tensor:
        states = list(self._progress.states)
        for index, (module, rule) in enumerate(self._stages):
            steps, states[index] = rule._step(module, steps, states[index], is_last)
        self._progress = Progress(states, layout, is_last)
        return steps


def _check_continues(chunk: Tensor, layout: Tensor, dim: int) -> None:
    if chunk.narrow(dim, 0, 0).shape != layout.shape:
        sizes = [str(size) for size in layout.shape]
        sizes[dim] = "time"
        raise ValueError(
            f"chunk must have the shape [{', '.join(sizes)}] of the clip so far, but got {list(chunk.shape)}; "
            "call reset() to begin another"
        )
    if chunk.dtype != layout.dtype:
        raise TypeError(f"chunk must have the dtype {layout.dtype} of the clip so far, but got {chunk.dtype}")
    check_same_device("the clip so far", layout, "chunk", chunk)
