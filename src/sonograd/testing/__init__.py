"""Checks for your own tests. They work on any PyTorch function or module."""

from sonograd.testing._gradients import assert_grad

__all__ = ["assert_grad"]
