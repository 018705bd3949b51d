"""The loss of an RNN transducer."""

from torch import Tensor, nn

from sonograd.functional._transducer import check_settings, rnnt_loss


class RNNTLoss(nn.Module):
    """The RNN transducer loss; see :func:`sonograd.functional.rnnt_loss`.

    Args:
        blank: The class of the blank. A negative one counts from the end.
        clamp: If above zero, the gradient of each item's loss is clipped to this size.
        reduction: ``"mean"`` or ``"sum"`` over the batch, or ``"none"``.
        fused_log_softmax: If false, the logits are taken for log probabilities as they are.

    Example:
        >>> logits, targets = torch.randn(2, 50, 11, 30), torch.randint(29, (2, 10))
        >>> RNNTLoss(reduction="none")(logits, targets, torch.tensor([50, 42]), torch.tensor([7, 10])).shape
        torch.Size([2])
    """

    def __init__(
        self, blank: int = -1, clamp: float = -1.0, reduction: str = "mean", fused_log_softmax: bool = True
    ) -> None:
        super().__init__()
        check_settings(clamp, reduction)
        self.blank = blank
        self.clamp = float(clamp)
        self.reduction = reduction
        self.fused_log_softmax = fused_log_softmax

    def forward(self, logits: Tensor, targets: Tensor, logit_lengths: Tensor, target_lengths: Tensor) -> Tensor:
        """The loss of ``(batch, frame, label + 1, class)`` for the labels ``(batch, label)``."""
        lengths = logit_lengths, target_lengths
        return rnnt_loss(logits, targets, *lengths, self.blank, self.clamp, self.reduction, self.fused_log_softmax)
