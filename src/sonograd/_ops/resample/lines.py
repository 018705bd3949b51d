"""How the kernels cut rows into *lines*.

The weights repeat after ``n_in`` inputs and ``n_out`` outputs. A line is a whole number of such periods, so that all
lines take the same weights at the same places, and a kernel can work on many side by side.
"""

from typing import NamedTuple

from torch import Tensor


class Lines(NamedTuple):
    """Lines are numbered through all rows. The last of a row may reach past its end."""

    in_length: int
    out_length: int
    #: The inputs and outputs of a line.
    n_in: int
    n_out: int
    per_row: int
    n_lines: int


def cut_lines(signal: Tensor, n_in: int, n_out: int, length: int, least_outputs: int) -> Lines:
    """The shortest lines that have ``least_outputs``, for ``length`` outputs from each row of ``signal``."""
    periods = -(-least_outputs // n_out)
    per_row = -(-length // (periods * n_out))
    return Lines(signal.shape[1], length, periods * n_in, periods * n_out, per_row, len(signal) * per_row)
