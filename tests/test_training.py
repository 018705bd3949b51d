"""Training in two processes, and the example."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import sonograd
from tests.measures import assert_near, run_python
from tests.signals import SAMPLE_RATE, speech
from tests.two_ranks import gradients

EXAMPLE = Path(__file__).parents[1] / "examples" / "train_vocoder.py"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}


@pytest.mark.slow
def test_two_ranks_get_the_gradients_of_one(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        runs = pool.map(lambda rank: run_python("-m", "tests.two_ranks", tmp_path, rank, **ONE_THREAD), "01")
    assert [run.stderr for run in runs if run.returncode] == []
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in "01")
    assert all(map(torch.equal, first, second))
    plain, balanced, norms = gradients(slice(None))
    assert_near(first[0], plain, 1e-4)
    # A rank's mean is over half as many items, so its gradients are twice as large. Balancing takes that out, and DDP
    # then averages two halves of the batch.
    assert_near(first[2], 2 * norms, 1e-5)
    assert_near(first[1], balanced / 2, 1e-4)


@pytest.mark.slow
def test_the_example_learns_and_resumes_in_two_processes(tmp_path):
    pytest.importorskip("soundfile")
    pytest.importorskip("tqdm")
    (tmp_path / "clips").mkdir()
    for name, length in (("long.flac", 12000), ("short.wav", 1500)):
        sonograd.save(tmp_path / "clips" / name, speech()[0, :, 2000 : 2000 + length], SAMPLE_RATE)

    def history(out, steps, *launcher):
        options = f"clips --out {out} --steps {steps} --batch-size 4 --seconds 0.2 --workers 1".split()
        result = run_python(*launcher, EXAMPLE, *options, cwd=tmp_path, **ONE_THREAD)
        assert result.returncode == 0, result.stderr
        return torch.tensor(torch.load(tmp_path / out / "checkpoint.pt")["history"])

    whole, begun = history("whole", 12), history("parts", 6)
    resumed = history(
        "parts", 12, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"
    )
    assert whole[-3:].mean() < 0.8 * whole[:3].mean()
    assert torch.equal(begun, whole[:6])
    assert_near(resumed, whole, 0.02)  # bfloat16 rounds a half batch differently
    assert sonograd.info(tmp_path / "parts" / "estimate.wav").sample_rate == 24000
