"""What the command prints at its end, for a user to paste into a bug report."""

import platform
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import distributions

import torch

import sonograd
from benchmarks.verify.steps import Step
from benchmarks.verify.workers import Outcome

_PACKAGES = "numba", "cuda-bindings", "triton", "torchaudio", "auraloss", "flashmel"
_MOST_FAILURES_SHOWN = 6


def heading(device: torch.device) -> list[str]:
    """The versions and the device. This raises if a GPU cannot be reached through the bindings and NVRTC."""
    python = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    packages = [f"{name} {each.version}" for name in _PACKAGES for each in [*distributions(name=name)][:1]]
    lines = [f"sonograd {sonograd.__version__}, torch {torch.__version__}, {python}", ", ".join(packages)]
    if device.type == "cpu":
        return [*lines, f"cpu: {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"]
    from sonograd._runtime.cuda.launch import versions

    card = torch.cuda.get_device_properties(device)
    return [*lines, f"{device}: {card.name}, sm_{card.major}{card.minor}, {card.total_memory >> 30} GiB, {versions()}"]


def line(outcome: Outcome) -> str:
    return f"{outcome.status:<8}{outcome.title}: {outcome.finding}"


def _tally(outcomes: list[Outcome]) -> str:
    counts = Counter(outcome.status for outcome in outcomes)
    return ", ".join(f"{count} {status}" for status, count in sorted(counts.items())) or "no check was made"


def summary(step: Step, outcomes: list[Outcome]) -> Iterator[str]:
    yield f"{step.title}: {_tally(outcomes)}"
    failures = [outcome for outcome in outcomes if outcome.status == "FAILED"][:_MOST_FAILURES_SHOWN]
    yield from (f"  {line(outcome)}" for outcome in (outcomes if step.is_timed else failures))
    if not step.is_timed:
        reasons = dict.fromkeys(each.finding.partition("; ")[0] for each in outcomes if each.status == "skipped")
        yield from (f"  skipped because {reason}" for reason in reasons)


def verdict(outcomes: list[Outcome], seconds: float) -> str:
    advice = " Raise --minutes to make them all." * any(outcome.status == "not run" for outcome in outcomes)
    advice += " --only matches titles such as 'stft_loss 1024' and 'Resample'." * (not outcomes)
    return f"In {seconds:.0f} s: {_tally(outcomes)}.{advice}"
