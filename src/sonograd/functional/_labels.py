"""Checks of padded label sequences, for the transducer loss and for alignment."""

from torch import Tensor

from sonograd._core.checks import check_integer, check_integers, check_same_device


def check_blank(blank: int, least: int, n_classes: int) -> None:
    """Require the blank to be one of the classes."""
    check_integer("blank", blank, least)
    if blank >= n_classes:
        raise ValueError(f"blank must be below the number of classes ({n_classes}), but got {blank}")


def check_labels(name: str, scores: Tensor, targets: Tensor) -> None:
    """Require a row of labels for each item of ``scores``."""
    check_integers("targets", targets)
    check_same_device(name, scores, "targets", targets)
    if targets.dim() != 2 or targets.shape[0] != scores.shape[0]:
        raise ValueError(f"targets must have the shape ({scores.shape[0]}, label), but got {list(targets.shape)}")


def check_counts(name: str, scores: Tensor, counts_name: str, counts: Tensor) -> None:
    """Require a length for each item of ``scores``."""
    check_integers(counts_name, counts)
    check_same_device(name, scores, counts_name, counts)
    if counts.dim() != 1 or counts.shape[0] != scores.shape[0]:
        raise ValueError(f"{counts_name} must have the shape [{scores.shape[0]}], but got {list(counts.shape)}")
