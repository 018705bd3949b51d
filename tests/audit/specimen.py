"""A module or function to audit, and what the audit must say of it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass

import torch

from sonograd.testing import audit


def noise(*shapes, dtype=None):
    """A recipe for one input of each shape."""
    return lambda: [0.3 * torch.randn(shape, dtype=dtype) for shape in shapes]


CLIPS, PAIR = noise((2, 400)), noise((2, 400), (2, 400))


def stft(x, window):
    return torch.stft(x, 64, 16, window=window, return_complex=True)


def spectrum(x):
    return stft(x, torch.hann_window(64, device=x.device))


@dataclass
class Specimen:
    #: A class, a function of no arguments that builds the subject, or else the subject itself.
    source: Callable
    #: The checks that must have findings. No other may.
    checks: tuple[str, ...]
    inputs: Callable
    kwargs: Callable
    #: The checks that may be skipped, if it is sound.
    skipped: tuple[str, ...]
    #: Words that the first finding must hold.
    says: str

    def __str__(self):
        return self.source.__name__

    def audit(self):
        builds = inspect.isclass(self.source) or not inspect.signature(self.source).parameters
        return audit(self.source() if builds else self.source, self.inputs(), kwargs=self.kwargs())

    def marked_line(self):
        """The line that ends in ``# at fault``, if any does."""
        lines, start = inspect.getsourcelines(self.source)
        marked = [start + offset for offset, line in enumerate(lines) if line.rstrip().endswith("# at fault")]
        return f"{inspect.getfile(self.source)}:{marked[0]}" if marked else None


class Corpus(list):
    """Specimens, and the decorator that adds one."""

    def __call__(self, *checks, inputs=CLIPS, kwargs=dict, skipped=(), says=""):
        def add(source):
            self.append(Specimen(source, checks, inputs, kwargs, skipped, says))
            return source

        return add
