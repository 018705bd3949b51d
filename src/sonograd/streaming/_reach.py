"""Which inputs an output depends on, and what follows from that: when it is ready, what to keep, and the latency."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from sonograd._core.framing import Framing, count_samples, least_length

#: Only resamplers whose rates do not follow on from each other make a chain with a longer period, in outputs.
_LONGEST_PERIOD = 2**20


class Reach(NamedTuple):
    """Output ``j`` reads no input before ``(j * n_in + first) // n_out`` or after ``(j * n_in + last) // n_out``.

    A clip that has the last of these has output ``j``. Away from the ends, dropping a *period* of ``n_in`` inputs from
    the front of a clip drops ``n_out`` outputs, and leaves the others as they were.
    """

    n_in: int = 1
    n_out: int = 1
    first: int = 0
    last: int = 0
    #: No output is ready before this many inputs. A reflected start can need more than ``last`` says.
    least: int = 1

    def count_needed(self, output: int) -> int:
        """How many inputs make ``output`` ready."""
        return max((output * self.n_in + self.last) // self.n_out + 1, self.least)

    def count_ready(self, n_inputs: int) -> int:
        """How many outputs no later input can change."""
        return max(-((self.last - n_inputs * self.n_out) // self.n_in), 0) if n_inputs >= self.least else 0

    def count_periods_before(self, output: int) -> int:
        """How many whole periods lie before ``output`` and all that it reads."""
        return max((output * self.n_in + min(self.first, 0)) // (self.n_in * self.n_out), 0)

    def waiting_for(self, last: int) -> "Reach":
        """The same, for a module that makes an output only if the clip goes on as far as ``last``."""
        return self._replace(last=max(self.last, last))

    def in_groups(self, size: int) -> "Reach":
        """The same, for a module that repeats itself only every ``size`` periods."""
        return Reach(size * self.n_in, size * self.n_out, size * self.first, size * self.last, self.least)


def of_frames(framing: Framing, least: int = 1) -> Reach:
    """The reach of frames, in a module that takes no fewer than ``least`` inputs."""
    last = int(max(framing.size - framing.left, least_length(framing))) - 1
    return Reach(int(framing.hop), 1, int(min(-framing.left, last + 1 - least)), last, int(least))


def of_overlap_add(framing: Framing) -> Reach:
    """The reach of frames that are added up, and lose the framing's extensions."""
    # A sample also waits until it is sure not to lie in the closing extension.
    last = max(framing.left, -count_samples(0, framing))
    return Reach(1, int(framing.hop), int(framing.left - framing.size + framing.hop), int(last))


def latency(chain: Sequence[Reach]) -> int:
    """The most inputs by which an output of the whole chain comes after the input at which it stands."""
    rate, period = Fraction(1), 1
    for reach in reversed(chain):
        period = math.lcm(period, (rate / reach.n_out).denominator)
        rate *= Fraction(reach.n_in, reach.n_out)

    def delay(output: int) -> int:
        step = output
        for reach in reversed(chain):
            step = reach.count_needed(step) - 1
        return step - output * rate.numerator // rate.denominator

    # The delays repeat, except that `least` can make the first ones longer.
    return max(map(delay, range(min(period, _LONGEST_PERIOD))))
