"""Time a whole training step of the example GAN vocoder, against the same networks with their DSP in plain PyTorch."""

import argparse
import weakref
from collections import Counter
from copy import deepcopy
from functools import partial

import torch
from torch import Tensor

from benchmarks import plain
from benchmarks.measure import median_seconds
from benchmarks.workload import Step
from examples.gan_networks import SIZES, Discriminator, make_generator
from examples.gan_step import HOP, N_MELS, SAMPLE_RATE, Trainer


def _saved_bytes(step: Step, trainer: Trainer) -> tuple[int, int]:
    """The most memory that autograd holds for backward passes at any time in a step, and all that it saves in turn.

    Parameters do not count, and memory that several saved tensors share counts once.
    """
    networks = trainer.generator, trainer.discriminator
    parameters = {x.untyped_storage().data_ptr() for network in networks for x in network.parameters()}
    holders, sizes, most, total = Counter(), {}, 0, 0

    def pack(x: Tensor) -> Tensor:
        nonlocal most, total
        saved, address = x.detach(), x.untyped_storage().data_ptr()
        if address not in parameters:
            sizes[address] = x.untyped_storage().nbytes()
            total += 0 if holders[address] else sizes[address]
            holders[address] += 1
            weakref.finalize(saved, holders.subtract, [address])
            most = max(most, sum(sizes[held] for held in +holders))
        return saved

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda saved: saved):
        step()
    return most, total


def _whole_step(trainer: Trainer, real: Tensor) -> list[Tensor]:
    return [trainer.step(real)]


def _generator_alone(trainer: Trainer, real: Tensor) -> list[Tensor]:
    made = trainer.generator(trainer.features(real[:, 0]))
    return [made.detach(), *torch.autograd.grad(made, trainer.generator.parameters(), real)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.vocoder", description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--size", choices=SIZES, default="base")
    parser.add_argument("--batch-size", type=int, default=4, help="BigVGAN has 4 on each GPU (default: %(default)s)")
    parser.add_argument("--samples", type=int, default=8192, help=f"a multiple of {HOP} (default: %(default)s)")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    device, size = options.device, SIZES[options.size]
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)

    networks = make_generator(size, N_MELS).to(device), Discriminator(size).to(device)
    theirs = Trainer(*(plain.replace_in(deepcopy(network)) for network in networks), 1e-4, device)
    theirs.features, theirs.mel_loss = (
        plain.LogMel(SAMPLE_RATE, 1024, HOP, N_MELS).to(device),
        plain.MelLoss(theirs.mel_loss),
    )
    trainers = Trainer(*networks, 1e-4, device), theirs
    real = 0.1 * torch.randn(options.batch_size, 1, options.samples, device=device)

    print(f"torch {torch.__version__} on {device}, {options.threads} threads, float32, {list(real.shape)}\n")
    print("| Work | Time, s | Times as fast | Held for backward, MiB | Saved in all, MiB | Difference |")
    print("|---" * 6 + "|")
    agree = True
    for title, work in (("Generator, forward and backward", _generator_alone), ("Whole step", _whole_step)):
        steps = [partial(work, trainer, real) for trainer in trainers]
        got, want = (step()[0] for step in steps)
        difference = float((got - want).abs().max() / want.abs().max())
        agree &= difference < 1e-3
        sizes = zip(*map(_saved_bytes, steps, trainers), strict=True)
        held, saved = (f"{ours / 2**20:,.0f} of {other / 2**20:,.0f} ({ours / other:.0%})" for ours, other in sizes)
        own_time, time = median_seconds(steps, device, 3.0)
        times = f"{own_time:.3f} against {time:.3f} | {time / own_time:.2f}"
        print(f"| {title} | {times} | {held} | {saved} | {difference:.0e} |", flush=True)
    return 0 if agree else 1


raise SystemExit(main())
