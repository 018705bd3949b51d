"""The time and the memory that a step takes."""

import ctypes
import re
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import torch

from benchmarks.workload import Step

_LEAST_ROUNDS = 5


def _wait(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def median_seconds(steps: Sequence[Step], device: torch.device, budget: float) -> list[float]:
    """The steps take turns for about ``budget`` seconds, so that a busy spell slows them alike."""
    for step in steps:
        step()
    times: list[list[float]] = [[] for _ in steps]
    deadline = time.perf_counter() + budget
    while len(times[0]) < _LEAST_ROUNDS or time.perf_counter() < deadline:
        for step, record in zip(steps, times, strict=True):
            _wait(device)
            start = time.perf_counter()
            step()
            _wait(device)
            record.append(time.perf_counter() - start)
    return [statistics.median(record) for record in times]


def _resident_bytes(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kibibytes)


def peak_bytes(step: Step, device: torch.device) -> float:
    """The most memory that one step adds to its inputs, or NaN on a host that is not Linux with glibc.

    On the CPU this is resident memory, which also counts what Numba, NumPy and the FFT library take.
    """
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        step()
        return torch.cuda.max_memory_allocated(device) - before
    try:
        ctypes.CDLL("libc.so.6").malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    except OSError:
        return float("nan")
    before = _resident_bytes("VmRSS")
    step()
    return _resident_bytes("VmHWM") - before
