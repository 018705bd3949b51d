"""How long a new process waits for the import and for the kernel: ``python -m benchmarks.startup [DEVICE]``.

A warm step should take as long in the process that compiled the kernel as in those that load it.
"""

import os
import subprocess
import sys
import tempfile

_SCRIPT = """
import sys, time, timeit, torch
signals = torch.randn(2, 16, 8192, device=sys.argv[1], requires_grad=True)
signals.sum().backward()
start = time.perf_counter()
import sonograd
imported = time.perf_counter()
criterion = sonograd.losses.MultiResolutionSTFTLoss()

def step():
    with sonograd.backend("kernel"):
        criterion(*signals).backward()
    signals.grad.sum().item()

step()
print(f"import {imported - start:.3f} s, first loss and gradient {time.perf_counter() - imported:.2f} s", end=", ")
print(f"a warm step {1e3 * min(timeit.repeat(step, number=1, repeat=30)):.1f} ms")
"""


def main(device: str = "cpu") -> None:
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "NUMBA_CACHE_DIR": cache, "XDG_CACHE_HOME": cache}
        for title in ("empty cache", "later process", "later process"):
            print(f"{title:<15}", end="", flush=True)
            subprocess.run([sys.executable, "-c", _SCRIPT, device], env=environment, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
