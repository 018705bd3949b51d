"""The checks, in four steps, with the most valuable first. Kernels and their calls come from the tests' catalog."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.util import find_spec
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

import torch

from benchmarks.compare import compare
from benchmarks.verify import modes
from benchmarks.verify.workers import Check, Skip
from benchmarks.workload import PLAIN, Workload
from benchmarks.workloads import workloads
from tests.catalog import CASES, is_static
from tests.catalog.kernels import Trial, names_on, trials
from tests.catalog.record import Case


@dataclass(frozen=True)
class Plan:
    device: torch.device
    #: Where the sanitizer's logs go.
    folder: Path
    #: Whether to take fewer and smaller inputs, and leave Inductor out.
    is_short: bool

    def use_device(self) -> torch.device:
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)
            torch.cuda.empty_cache()
        return self.device


def _trials(plan: Plan, count: int | None) -> list[Trial]:
    """The kernels take turns, so that each has had some if time runs out."""
    rounds = zip_longest(*(trials(name)[:count] for name in names_on(plan.device.type)))
    return [each for turn in rounds for each in turn if each]


def _try(plan: Plan, trial: Trial) -> str:
    verdict = trial.run(plan.use_device())
    assert verdict.agrees, f"it differs from the reference by {verdict.error:.1e}"
    return f"within {verdict.error:.0e}"


def _values(plan: Plan) -> Iterator[Check]:
    return (Check(str(each), partial(_try, plan, each)) for each in _trials(plan, 2 if plan.is_short else None))


def _shrunk(workload: Workload) -> Workload:
    *middle, last = workload.shape[1:]
    return replace(workload, shape=(1, *middle, last if last < 10_000 else last // 8))


def _headlines(plan: Plan) -> list[Workload]:
    return [_shrunk(each) if plan.is_short else each for each in workloads(plan.device) if each.goal]


def _time(plan: Plan, index: int) -> str:
    workload = _headlines(plan)[index]
    found = compare(workload, plan.use_device(), 0.0 if plan.is_short else 2.0)
    errors = f"{max(found.median_errors):.0e} in the median, and {found.worst_error:.0e} at worst"
    assert found.agrees, f"it differs from a peer; from {workload.peer} by {errors}"
    ratios = [f"{ratio:.1f} x {'plain ' * (name == PLAIN)}{name}" for name, ratio in found.ratios().items()]
    memory = " MiB against ".join(f"{mib:.0f}" for mib in found.peak_mib)
    finding = f"{1e3 * found.seconds['sonograd']:.2f} ms, {', '.join(ratios)}; {memory}"
    if plan.device.type == "cuda" and not plan.is_short:
        finding += f"; the goal on an H100 is {workload.goal} x {workload.wanted_peer}"
    return finding


def _speed(plan: Plan) -> Iterator[Check]:
    # The sizes are chosen for a GPU. On a CPU, a peer's rounds can take minutes without having hung.
    is_slow = plan.device.type == "cpu"
    return (Check(str(each), partial(_time, plan, i), is_slow) for i, each in enumerate(_headlines(plan)))


@cache
def _case_of(name: str) -> Case:
    """A public call that takes this kernel and as few others as may be, with as many tables as may be."""

    def rank(case: Case) -> tuple[int, int]:
        return len(case.kernels), -len(list(case.build().buffers())) if case.is_module else 0

    return min((case for case in CASES if name in case.kernels and is_static(case)), key=rank)


def _call(plan: Plan, name: str, mode: Callable[[modes.Subject], str]) -> str:
    return mode(modes.Subject(_case_of(name), plan.use_device()))


def _has_inductor(device: torch.device) -> bool:
    return bool(shutil.which("g++") and (device.type == "cpu" or find_spec("triton")))


def _modes(plan: Plan) -> Iterator[Check]:
    compiler = "inductor" if _has_inductor(plan.device) and not plan.is_short else "aot_eager"
    for title, mode in {
        "repeats": modes.repeats,
        "a side stream": modes.side_stream,
        "graph capture": modes.graph_capture,
        "autocast": modes.autocast,
        f"torch.compile with {compiler}": partial(modes.compiled, compiler=compiler),
    }.items():
        for name in names_on(plan.device.type):
            case = _case_of(name)
            if not (mode is modes.graph_capture and case.operation.waits):
                yield Check(f"{name} in {case.operation.name}, {title}", partial(_call, plan, name, mode))


_BEGUN, _ENDED = "The trials begin", "The trials have ended"


def run_trials(device: str, count: str) -> None:
    """This is the program that the sanitizer watches."""
    plan = Plan(torch.device(device), Path(), False)
    for trial in _trials(plan, int(count)):
        print(trial, _try(plan, trial), flush=True)
    print(_ENDED, flush=True)


def _sanitize(plan: Plan, tool: str) -> str:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    sanitizer = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    if sanitizer is None:
        raise Skip("compute-sanitizer is not installed")
    options = {
        "--tool": tool,
        "--error-exitcode": "99",
        "--launch-timeout": "0",
        "--require-cuda-init": "yes" if plan.device.type == "cuda" else "no",
        "--report-api-errors": "no",  # the bindings ask the driver for functions that it may lack
        "--kernel-name-exclude": "kns=_Z",  # PyTorch's kernels have mangled names, and ours do not
    }
    script = f"print({_BEGUN!r}, flush=True); import sys, {__name__} as steps; steps.run_trials(*sys.argv[1:])"
    program = [sys.executable, "-c", script, str(plan.device), "1" if plan.is_short else "3"]
    # Within PyTorch's pool of memory, a step past the end of a tensor would go unseen.
    environment = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    path = plan.folder / f"{tool}.log"
    with path.open("wb") as file:
        done = subprocess.run(
            [sanitizer, *chain(*options.items()), *program], stdout=file, stderr=file, env=environment
        )
    lines = path.read_text("utf-8", "replace").splitlines()
    if _BEGUN not in lines:
        raise Skip(f"compute-sanitizer cannot start a program here; see {path.name}")
    findings = [line.strip("= ") for line in lines if line.startswith("=====") and "COMPUTE-SANITIZER" not in line]
    assert done.returncode != 99, f"{''.join(findings[:1])}; see {path.name}"
    assert _ENDED in lines, f"the trials broke off; see {path.name}"
    assert done.returncode == 0, f"it ended with status {done.returncode}; see {path.name}"
    return "no error"


def _sanitizer(plan: Plan) -> Iterator[Check]:
    return (
        Check(tool, partial(_sanitize, plan, tool), is_slow=True) for tool in ("memcheck", "racecheck", "synccheck")
    )


class Step(NamedTuple):
    title: str
    checks: Callable[[Plan], Iterator[Check]]
    #: The part of all the time by which it must end. What a step does not use goes to the next.
    end: float
    #: Whether its checks are timings, which need the machine to themselves and belong in the report.
    is_timed: bool = False


STEPS = (
    Step("Kernels against their references", _values, 0.5),
    Step("Speed and peak memory", _speed, 0.75, is_timed=True),
    Step("Repeats, streams, graphs, autocast and compiling", _modes, 0.9),
    Step("compute-sanitizer", _sanitizer, 1.0),
)
