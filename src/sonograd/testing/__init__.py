"""Checks for your own tests. They work on any PyTorch function or module."""

from sonograd.testing._audit import audit
from sonograd.testing._audit.report import Finding, Report
from sonograd.testing._gradients import assert_grad

__all__ = ["Finding", "Report", "assert_grad", "audit"]
