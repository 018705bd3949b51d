"""What modules that take ``lengths`` share."""

import torch
from torch import Tensor, nn

from sonograd.functional._lengths import as_lengths


class KeepsLength(nn.Module):
    """A module whose output has as many frames as its input."""

    @torch.jit.export
    def output_lengths(self, lengths: Tensor) -> Tensor:
        """The frames of the output, which are those of the input."""
        return as_lengths(lengths)
