"""Resolutions as an operator can take them: one list for each field that the kernels read."""

from collections.abc import Sequence
from typing import Any

from sonograd._kernels.stft_loss.reference import Resolution

FIELDS = (
    "int[] n_fft, int[] hop_length, Tensor[] window, float[] power_floor, bool[] squared, float[] log_floor, "
    "float[] log_offset"
)
_IS_FLOAT = [field.startswith("float") for field in FIELDS.split(", ")]


def to_fields(resolutions: Sequence[Resolution]) -> list[list[Any]]:
    """The arguments that ``FIELDS`` declares."""
    columns = zip(_IS_FLOAT, zip(*resolutions, strict=True), strict=False)
    return [[float(value) if is_float else value for value in column] for is_float, column in columns]


def from_fields(fields: Sequence[list[Any]]) -> list[Resolution]:
    """The resolutions again, with contiguous windows."""
    resolutions = (Resolution(*values) for values in zip(*fields, strict=True))
    return [resolution._replace(window=resolution.window.contiguous()) for resolution in resolutions]
