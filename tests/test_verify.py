"""``python -m benchmarks.verify``, rehearsed on the CPU of a machine that has none of the peers."""

import json
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
import torch

import sonograd
from benchmarks.verify import modes, steps, workers
from benchmarks.verify.workers import Check, run_checks
from sonograd._runtime.fused import OPERATIONS
from tests.catalog.kernels import names_on
from tests.measures import run_python

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]

BARE = """
import sys
sys.modules.update(dict.fromkeys("torchaudio auraloss scipy librosa hypothesis soundfile tqdm matplotlib".split()))
"""

#: It runs its program, with what the test wants before and after.
SANITIZER = """#!/bin/sh
while [ "${1#--}" != "$1" ]; do shift 2; done
eval "$BEFORE"
"$@" || exit
eval "$AFTER"
"""


@pytest.fixture
def verify(tmp_path):
    """Gives the exit status, the report and the results by title. The ``setup`` runs first in every process."""

    def run(*arguments, setup="", **environment):
        (tmp_path / "sitecustomize.py").write_text(BARE + setup)
        sanitizer, out = tmp_path / "compute-sanitizer", tmp_path / "a folder; of results"
        sanitizer.write_text(SANITIZER)
        sanitizer.chmod(0o755)
        environment |= {"PYTHONPATH": f"{tmp_path}:{ROOT}", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
        command = "-m", "benchmarks.verify", "--device", "cpu", "--short", "--minutes", "20", "--out", out, *arguments
        done = run_python(*command, cwd=ROOT, **environment)
        report = (out / "report.txt").read_text()
        assert done.stdout.endswith(report), done.stderr
        results = map(json.loads, (out / "results.jsonl").read_text().splitlines())
        return done.returncode, report, {result["title"]: result for result in results}

    return run


def _titles(results, status):
    return sorted(title for title, result in results.items() if result["status"] == status)


def test_the_short_form_passes_and_takes_every_kernel(verify):
    status, report, results = verify()
    assert (status, _titles(results, "FAILED")) == (0, []), report
    assert all(title.endswith("graph capture") for title in _titles(results, "skipped"))
    for name in names_on("cpu"):
        assert sum(title.startswith((f"{name} ", f"{name},")) for title in _titles(results, "passed")) == 2 + 4, name
    assert "x plain PyTorch" in report
    assert "x our reference" in report
    assert "compute-sanitizer: 3 passed" in report
    assert len(report.splitlines()) < 30


PLANTED = """
import contextlib, os, torch
from tests.kernels.faults import planted
from sonograd._ops.iir import cpu as iir
from sonograd._ops.resample import cpu as resample

faults = contextlib.ExitStack()
faults.enter_context(planted("zeroed", "bands", "cpu"))
faults.enter_context(planted("wrong gradient", "stft_loss", "cpu"))
iir.forward = lambda *arguments: os._exit(11)

def unsteady(call, result, sound=resample.forward):
    sound(call, result)
    result[0, 0] *= 1 + 1e-5 * (1 + next(counts))

counts, resample.forward = iter(range(99)), unsteady
"""


def test_it_finds_planted_faults_and_goes_on(verify):
    only = r"^(bands 1024|iir 2|snake 2|Mel.*\d$|Loss, 1 x 8,192|resample in .*repeats)"
    status, report, results = verify("--only", only, setup=PLANTED)
    assert status == 1
    failed = [title.split()[0] for title in _titles(results, "FAILED")]
    assert failed == ["Loss,", "Mel", "bands", "iir", "resample"], report
    assert [title.split()[0] for title in _titles(results, "passed")] == ["snake"]
    assert "the process died with status 11" in report
    assert "5 FAILED" in report.splitlines()[-1]


@pytest.mark.parametrize(
    ("behaviour", "status", "finding"),
    [
        ({"AFTER": "echo ========= Invalid read; exit 99"}, "FAILED", "Invalid read; see memcheck.log"),
        ({"BEFORE": "exit 0"}, "skipped", "compute-sanitizer cannot start a program here; see memcheck.log"),
        ({"BEFORE": '"$@" | head -1; exit 0'}, "FAILED", "the trials broke off; see memcheck.log"),
    ],
    ids=["an error", "no start", "no end"],
)
def test_the_sanitizer_passes_only_what_it_watched_to_the_end(behaviour, status, finding, verify):
    result = verify("--only", "memcheck", **behaviour)[2]["memcheck"]
    assert (result["status"], result["finding"]) == (status, finding)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--device", "gpu"], "gpu"),
        (["--device", "cuda:99"], "sees no cuda:99"),
        (["--device", "cpu", "--only", "("], "unterminated"),
        (["--device", "cpu", "--out", "README.md"], "File exists"),
    ],
)
def test_a_wrong_call_is_refused_in_a_line(arguments, message):
    done = run_python("-m", "benchmarks.verify", *arguments, cwd=ROOT)
    assert done.returncode == 2
    assert message in done.stderr.splitlines()[-1]


def test_an_interrupted_run_reports_what_it_has(tmp_path):
    command = [sys.executable, "-m", "benchmarks.verify", "--device", "cpu", "--out", tmp_path]
    restore = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell ignores it in its background jobs
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, preexec_fn=restore) as process:
        assert process.stdout.readline().startswith(b"passed")
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 1
    assert "interrupted" in (tmp_path / "report.txt").read_text()


@pytest.mark.parametrize("name", [name for name in OPERATIONS if OPERATIONS[name].n_gradients])
def test_the_calls_of_the_third_step_are_not_mostly_padding(name):
    with sonograd.backend("kernel"):
        gradient = modes.Subject(steps._case_of(name), torch.device("cpu")).want[1]
    assert gradient.count_nonzero() > max(1000, gradient.numel() / 10)


def test_checks_that_were_not_made_do_not_count_as_passed(verify):
    status, report, results = verify("--minutes", "0")
    assert (status, len(_titles(results, "not run"))) == (1, len(results))
    assert "Raise --minutes" in report
    status, report, _ = verify("--only", "no such check")
    assert (status, "--only matches titles such as" in report) == (1, True)


def test_a_check_that_hangs_is_stopped_with_its_children_and_stops_no_other(monkeypatch, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    hang = partial(subprocess.run, ["sh", "-c", 'exec >"$0"; echo begun; exec sleep 600', pipe])
    statuses = []
    for outcome in run_checks(
        [Check("first", str), Check("hangs", hang), Check("last", str)], 1, time.monotonic() + 600
    ):
        statuses.append(outcome.status)
        monkeypatch.setattr(workers, "LONGEST", 1 if outcome.title == "first" else 120)
    assert statuses == ["passed", "FAILED", "passed"]
    assert [os.read(reader, 9) for _ in range(2)] == [b"begun\n", b""]  # a pipe ends when its last writer is gone


@pytest.mark.parametrize(("device", "may_take_minutes"), [("cpu", True), ("cuda", False)])
def test_a_long_timing_counts_as_hung_only_on_a_gpu(device, may_take_minutes, tmp_path):
    checks = steps._speed(steps.Plan(torch.device(device), tmp_path, is_short=False))
    assert {check.is_slow for check in checks} == {may_take_minutes}
