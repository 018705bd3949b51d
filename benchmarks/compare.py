"""One workload beside its peers: whether they agree, and what each takes.

Agreement has two measures. The *median* error is that of the work as it is timed. A mean would not do: the gradient of
a log magnitude is ruled by the few bins that are nearly zero, where float32 is wrong in any library. But a median hides
a wrong frame, so the *worst* error of any value is measured too, on the same work without such a weakness.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from benchmarks.measure import median_seconds, peak_bytes
from benchmarks.workload import Step, Workload
from sonograd._runtime.trial import worst_error

#: The worst error may be this many times what the median may be. A frame that is lost has one of 0.1 or more.
_WORST_OVER_MEDIAN, _MOST_WORST = 100, 0.05


@dataclass
class Comparison:
    #: Those of the result and any gradient.
    median_errors: list[float]
    worst_error: float
    agrees: bool
    #: By library: ours, and then the peers from the fastest on.
    seconds: dict[str, float]
    #: Ours, and the fastest peer's.
    peak_mib: list[float]
    #: See ``Workload.floor``.
    floor_seconds: float

    def ratios(self) -> dict[str, float]:
        """How many times as fast as each peer we are."""
        return {name: seconds / self.seconds["sonograd"] for name, seconds in list(self.seconds.items())[1:]}


def _seeded(step: Step) -> list[Tensor]:
    torch.manual_seed(0)
    return step()


def _median_errors(got: list[Tensor], want: list[Tensor]) -> list[float]:
    return [float((a - b).abs().median() / b[b != 0].abs().median()) for a, b in zip(got, want, strict=True)]


def _ours_and_truth(workload: Workload, device: torch.device) -> list[list[Tensor]]:
    steps = workload.steps(device)
    # In float32, auraloss's own sums over a large batch drift by more than the tolerance.
    truth = (workload.steps(device, widen=True) if workload.is_loss else steps)[workload.peer]
    ours = _seeded(steps["sonograd"])
    with torch.backends.cudnn.flags(enabled=False):  # by default, a peer's convolutions round to TF32
        return [results[: len(workload.tolerances)] for results in (ours, _seeded(truth))]


def _errors(workload: Workload, device: torch.device) -> tuple[list[float], float]:
    results = _ours_and_truth(workload, device)
    steady = _ours_and_truth(replace(workload, **workload.steadied), device) if workload.steadied else results
    return _median_errors(*results), worst_error(*steady)


def compare(workload: Workload, device: torch.device, budget: float) -> Comparison:
    """The libraries take turns for about ``budget`` seconds."""
    medians, worst = _errors(workload, device)
    agrees = all(error <= most for error, most in zip(medians, workload.tolerances, strict=False))
    agrees &= worst <= min(_WORST_OVER_MEDIAN * max(workload.tolerances), _MOST_WORST)
    steps = workload.steps(device)
    ours = steps["sonograd"]
    for name in steps.keys() & workload.rivals if workload.rival_tolerance else ():
        agrees &= max(_median_errors(_seeded(ours), _seeded(steps[name]))) <= workload.rival_tolerance

    times = dict(zip(steps, median_seconds(list(steps.values()), device, budget), strict=True))
    order = sorted(times, key=lambda name: (name != "sonograd", times[name]))
    (floor,) = median_seconds([workload.floor(device, ours())], device, budget / 10)
    peaks = [peak_bytes(steps[name], device) / 2**20 for name in order[:2]]
    return Comparison(medians, worst, agrees, {name: times[name] for name in order}, peaks, floor)
