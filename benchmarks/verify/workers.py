"""Running checks in other processes, so that one which crashes, hangs or breaks its GPU context stops no other."""

import multiprocessing
import os
import signal
import time
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Literal, NamedTuple

import torch

import sonograd
from sonograd._runtime.trust import describe

#: A check that takes this many seconds has hung.
LONGEST = 120.0


class Check(NamedTuple):
    title: str
    #: It can be pickled. It returns what it found, or else raises: ``Skip``, or anything that says what is wrong.
    run: Callable[[], str]
    #: Whether it may take all the time that is left.
    is_slow: bool = False


class Skip(Exception):
    """The check cannot be made here."""


class Outcome(NamedTuple):
    title: str
    status: Literal["passed", "FAILED", "skipped", "not run"]
    #: One line.
    finding: str
    seconds: float = 0.0
    traceback: str = ""
    #: Whether the check came to an end of its own, and so left its process fit for the next.
    is_clean: bool = False


def _attempt(check: Check) -> Outcome:
    start = time.monotonic()
    try:
        with sonograd.backend("kernel"):
            status, finding, details = "passed", check.run(), ""
    except (Skip, torch.OutOfMemoryError) as reason:
        status, finding, details = "skipped", str(reason), ""
    except AssertionError as error:
        status, finding, details = "FAILED", str(error), ""
    except Exception as error:
        status, finding, details = "FAILED", describe(error), traceback.format_exc()
    return Outcome(
        check.title, status, finding.partition("\n")[0][:240], time.monotonic() - start, details, not details
    )


def _serve(line: Connection, is_alone: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        os.setpgrp()  # so that what it starts can be stopped with it
    warnings.simplefilter("ignore")  # under the backend "kernel", sonograd raises where it would warn
    if not is_alone:
        torch.set_num_threads(1)
    with suppress(EOFError, ConnectionError):
        while True:
            line.send(_attempt(line.recv()))


class _Worker:
    def __init__(self, is_alone: bool) -> None:
        context = multiprocessing.get_context("spawn")
        self.line, other_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(other_end, is_alone))
        self._process.start()
        other_end.close()

    def begin(self, check: Check) -> None:
        self.check, self.since = check, time.monotonic()
        self.line.send(check)

    def outcome(self, deadline: float) -> Outcome | None:
        """That of its check, unless there is reason to wait for it."""
        title, now = self.check.title, time.monotonic()
        try:
            if self.line.poll():
                return self.line.recv()
        except (EOFError, OSError):
            self._process.join()
            return Outcome(title, "FAILED", f"the process died with status {self._process.exitcode}", now - self.since)
        if now - self.since > LONGEST and not self.check.is_slow:
            return Outcome(title, "FAILED", f"no answer came in {LONGEST:.0f} s", now - self.since)
        return Outcome(title, "not run", "time ran out while it ran", now - self.since) if now > deadline else None

    def stop(self) -> None:
        self.line.close()
        self._process.join(3)  # one that is killed leaves its semaphores behind
        if os.name == "posix":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.join()


def run_checks(checks: Sequence[Check], n_workers: int, deadline: float) -> Iterator[Outcome]:
    """The outcome of each check as it comes. They begin in order, and end by the ``time.monotonic()`` deadline."""
    waiting, idle, busy = list(checks), [], []
    try:
        while busy or (waiting and time.monotonic() < deadline):
            while waiting and len(busy) < n_workers and time.monotonic() < deadline:
                busy.append(idle.pop() if idle else _Worker(n_workers == 1))
                busy[-1].begin(waiting.pop(0))
            wait([worker.line for worker in busy], timeout=0.2)
            for worker in list(busy):
                if outcome := worker.outcome(deadline):
                    busy.remove(worker)
                    if outcome.is_clean:
                        idle.append(worker)
                    else:  # after an illegal access, for one, every later call into CUDA fails too
                        worker.stop()
                    yield outcome
    finally:
        for worker in idle + busy:
            worker.stop()
    yield from (Outcome(check.title, "not run", "time ran out") for check in waiting)
