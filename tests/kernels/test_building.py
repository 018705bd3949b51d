"""Compiling a kernel leaves forks, logs and later processes unharmed."""

import logging
import shutil
from pathlib import Path

import pytest

import sonograd
from sonograd._runtime.building import building
from tests.measures import run_python

CALL = "import torch, sonograd\ndef call(): sonograd.functional.phaser(torch.zeros(1, 99), 16000)\n"

FORK = """
import os, signal, threading, time
from numba.core.compiler_lock import global_compiler_lock
from sonograd._runtime.building import building

def hold():
    with {lock}:
        is_held.set()
        time.sleep(1)

is_held = threading.Event()
threading.Thread(target=hold).start()
is_held.wait()
if (child := os.fork()) == 0:
    signal.alarm(100)
    call()
    os._exit(0)
call()
print(os.waitpid(child, 0)[1])
"""


@pytest.mark.parametrize("lock", ["building()", "global_compiler_lock"])
def test_a_fork_waits_for_a_thread_that_compiles(lock):
    result = run_python("-c", CALL + FORK.format(lock=lock), SONOGRAD_BACKEND="kernel")
    assert result.stdout == "0\n", result.stderr


def test_numba_stays_out_of_a_debug_log(tmp_path):
    script = (
        CALL + "import logging; logging.basicConfig(level='DEBUG'); call(); print(logging.getLogger('numba').level)"
    )
    result = run_python("-c", script, SONOGRAD_BACKEND="kernel", NUMBA_CACHE_DIR=str(tmp_path))
    assert result.stdout == "0\n", result.stderr
    assert "numba" not in result.stderr


def test_unless_it_is_asked_by_name(caplog):
    caplog.set_level(logging.DEBUG, "numba")
    with building():
        assert logging.getLogger("numba.core.ssa").isEnabledFor(logging.DEBUG)


@pytest.mark.slow
def test_an_upgrade_does_not_meet_code_that_was_compiled_before(tmp_path):
    package = Path(shutil.copytree(sonograd.__path__[0], tmp_path / "sonograd", ignore=shutil.ignore_patterns("__py*")))
    upgrade = f"open({str(package / '_core' / 'framing.py')!r}, 'a').write('# upgraded')\n"

    def count_cached(script):
        script = f"import sys; sys.path.insert(0, {str(tmp_path)!r})\n{CALL}{script}"
        result = run_python("-c", script, SONOGRAD_BACKEND="kernel", NUMBA_CACHE_DIR=str(tmp_path / "cache"))
        assert result.returncode == 0, result.stderr
        return len(list(tmp_path.rglob("*.nbi")))

    first = count_cached("call()")
    assert first > 0
    assert count_cached(upgrade + "call()") == first  # this process may be running both versions
    assert count_cached("call()") == 2 * first
