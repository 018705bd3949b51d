"""Time sonograd beside its peers in one process, and check that the results agree."""

import argparse
import re
import warnings
from importlib.util import find_spec

import torch

from benchmarks.measure import differences, median_seconds, peak_bytes
from benchmarks.workload import Workload
from benchmarks.workloads import workloads

_COLUMNS = (
    "Work",
    "Threads",
    "Peer",
    "Ours, ms",
    "Peer, ms",
    "Ratio",
    "Floors",
    "Ours, MiB",
    "Peer, MiB",
    "Differences",
    "Other peers",
)
_WIDTHS = (58, 7, 13, 8, 8, 5, 6, 9, 9, 12, 16)

#: Rivals need only do the same work. julius, for one, scales its filter to a gain of exactly 1.
_RIVAL_TOLERANCE = 1e-2


def _print_row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:<{width}}" for cell, width in zip(cells, _WIDTHS, strict=True)), "|", flush=True)


def _compare(workload: Workload, device: torch.device, budget: float) -> bool:
    """Print a row against the fastest peer, and say whether the results agree."""
    steps = workload.steps(device)
    ours = steps["sonograd"]
    # In float32, auraloss's own sums over a large batch drift by more than the tolerance.
    truth = (workload.steps(device, widen=True) if workload.is_loss else steps)[workload.peer]
    gaps = differences(ours, truth)[: len(workload.tolerances)]
    agree = all(gap <= tolerance for gap, tolerance in zip(gaps, workload.tolerances, strict=False))
    agree &= all(max(differences(ours, steps[name])) <= _RIVAL_TOLERANCE for name in steps.keys() & workload.rivals)

    times = dict(zip(steps, median_seconds(list(steps.values()), device, budget), strict=True))
    own_time = times.pop("sonograd")
    fastest, *others = sorted(times, key=times.get)
    (floor,) = median_seconds([workload.floor(device, ours())], device, budget / 10)
    _print_row(
        str(workload),
        torch.get_num_threads(),
        fastest,
        f"{1e3 * own_time:.2f}",
        f"{1e3 * times[fastest]:.2f}",
        f"{times[fastest] / own_time:.1f}",
        f"{own_time / floor:.1f}",
        *(f"{peak_bytes(step, device) / 2**20:.0f}" for step in (ours, steps[fastest])),
        ", ".join(f"{gap:.0e}" for gap in gaps) + ("" if agree else " TOO LARGE"),
        ", ".join(f"{name} {times[name] / own_time:.1f}" for name in others),
    )
    return agree


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--only", default="", metavar="REGEX", help="the work to time")
    parser.add_argument("--seconds", type=float, default=3.0, help="time for each row (default: %(default)s)")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", ".*mel (bands|filterbank)")  # the settings are those of well-known models
    device, all_threads = options.device, torch.get_num_threads()

    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else torch.backends.cpu.get_cpu_capability()
    print(f"torch {torch.__version__} on {device} ({hardware}), float32, forward and backward unless stated\n")
    missing = {name for workload in workloads(device) for name in workload.rivals if not find_spec(name)}
    missing |= {workload.peer for workload in workloads(device) if not workload.has_peer}
    if missing:
        print(f"These peers are not installed: {', '.join(sorted(missing))}\n")
    _print_row(*_COLUMNS)
    _print_row(*("-" * width for width in _WIDTHS))
    verdicts = []
    for workload in workloads(device):
        if workload.has_peer and re.search(options.only, str(workload)):
            for n_threads in (
                sorted({1, 1 if workload.is_serial else all_threads}) if device.type == "cpu" else [all_threads]
            ):
                torch.set_num_threads(n_threads)
                verdicts.append(_compare(workload, device, options.seconds))
    return 0 if all(verdicts) else 1


raise SystemExit(main())
