"""Verify every kernel on a device: its values, its speed, the ways to call it, and its use of memory."""

import argparse
import json
import os
import re
import time
import warnings
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import torch

from benchmarks.verify import report
from benchmarks.verify.steps import STEPS, Plan, Step
from benchmarks.verify.workers import Outcome, run_checks
from sonograd._runtime.backend import has_kernels
from sonograd._runtime.trust import describe

#: Each holds a context of its own on the GPU.
_MOST_WORKERS = 4


def _prepare() -> tuple[argparse.Namespace, list[str]]:
    """The options and the heading of the report. What would fail every check is refused here, in one line."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.verify", description=__doc__)
    parser.add_argument("--device", default="cuda", help="cuda (the default), cuda:N or cpu")
    parser.add_argument("--out", type=Path, default="sonograd-verify", metavar="FOLDER", help="default: %(default)s")
    parser.add_argument("--only", default="", metavar="REGEX", help="the checks to make, by title")
    parser.add_argument("--minutes", type=float, default=7.5, help="when to stop (default: %(default)s)")
    parser.add_argument("--short", action="store_true", help="take fewer and smaller inputs")
    options = parser.parse_args()
    try:
        re.compile(options.only)
        options.device = torch.device("cuda:0" if options.device == "cuda" else options.device)
        if options.device.type == "cuda" and options.device.index >= torch.cuda.device_count():
            parser.error(f"PyTorch sees no {options.device}; with --device cpu, the same steps run on the CPU")
        if not has_kernels(options.device):
            parser.error(f"sonograd has no kernels for {options.device}")
        heading = report.heading(options.device)
        options.out.mkdir(parents=True, exist_ok=True)
        (options.out / "report.txt").unlink(missing_ok=True)
    except Exception as error:
        parser.error(describe(error))
    heading += ["This is the short form, whose times mean little."] * options.short
    return options, heading + [f"Only the checks that match {options.only} were chosen."] * bool(options.only)


def _outcomes(options: argparse.Namespace, start: float) -> Iterator[tuple[Step, Outcome]]:
    plan = Plan(options.device, options.out, options.short)
    for step in STEPS:
        checks = [check for check in step.checks(plan) if re.search(options.only, check.title)]
        n_workers = 1 if step.is_timed else min(torch.get_num_threads(), _MOST_WORKERS)
        with closing(run_checks(checks, n_workers, start + 60 * options.minutes * step.end)) as outcomes:
            yield from ((step, outcome) for outcome in outcomes)


def main() -> int:
    """The status is 0 if checks passed, none failed, and none was left unmade for want of time."""
    start, (options, lines) = time.monotonic(), _prepare()
    warnings.filterwarnings("ignore", ".*mel (bands|filterbank)")  # the settings are those of well-known models
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the workers' profiler prints at each start and stop
    by_step, is_complete = {step: [] for step in STEPS}, True
    with (options.out / "results.jsonl").open("w", buffering=1, encoding="utf-8") as results:
        try:
            for step, outcome in _outcomes(options, start):
                print(json.dumps({"step": step.title, **outcome._asdict()}), file=results)
                print(report.line(outcome), flush=True)
                by_step[step].append(outcome)
        except KeyboardInterrupt:
            lines, is_complete = [*lines, "The run was interrupted."], False

    outcomes = [outcome for own in by_step.values() for outcome in own]
    lines += ["", *(line for each in by_step.items() for line in report.summary(*each)), ""]
    text = "\n".join([*lines, report.verdict(outcomes, time.monotonic() - start), ""])
    (options.out / "report.txt").write_text(text, "utf-8")
    print(f"\nThis report, and each result with any traceback, are in {options.out}\n\n{text}", end="")
    return 0 if is_complete and {outcome.status for outcome in outcomes} - {"skipped"} == {"passed"} else 1


raise SystemExit(main())
