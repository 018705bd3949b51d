"""First-order recurrences without a loop over their steps."""

import torch
from torch import Tensor


def linear_recurrence(kept: Tensor, added: Tensor, before: Tensor) -> Tensor:
    """``y[t] = kept[t] * y[t - 1] + added[t]`` along the first axis, where ``before`` is ``y[-1]``.

    Each step is an affine map. A round composes every map with the one ``span`` steps earlier, and doubles the span.
    """
    span = 1
    while span < added.shape[0]:
        added = torch.cat([added[:span], torch.addcmul(added[span:], kept[span:], added[:-span])])
        kept = torch.cat([kept[:span], kept[span:] * kept[:-span]])
        span *= 2
    return torch.addcmul(added, kept, before)
