"""What the training examples share: crops from a folder of clips, checkpoints that resume, and ``torchrun``."""

import argparse
import os
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

import sonograd

RANK, N_RANKS = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
SUFFIXES = {".wav", ".flac", ".ogg", ".opus", ".mp3", ".m4a", ".aif", ".aiff"}


class Crops(Dataset[Tensor]):
    """Crop ``n`` is a random stretch of a random clip, the same in every run. A short clip is taken whole."""

    def __init__(self, paths: Sequence[Path], seconds: float, sample_rate: int, hop: int) -> None:
        self.clips = [(path, sonograd.info(path)) for path in paths]
        self.seconds, self.sample_rate, self.hop = seconds, sample_rate, hop

    def __getitem__(self, n: int) -> Tensor:
        generator = torch.Generator().manual_seed(n)
        index = int(torch.randint(len(self.clips), (), generator=generator))
        return self.cut(index, float(torch.rand((), generator=generator)))

    def cut(self, index: int, place: float) -> Tensor:
        """The crop of a clip that lies at a ``place`` from 0 to 1, in mono and filled up to a whole number of hops."""
        path, info = self.clips[index]
        count = min(int(self.seconds * info.sample_rate), info.num_frames)
        waveform = sonograd.load(path, round(place * (info.num_frames - count)), count)[0].mean(0)
        waveform = sonograd.functional.resample(waveform, info.sample_rate, self.sample_rate)
        return nn.functional.pad(waveform, (0, -len(waveform) % self.hop if len(waveform) else self.hop))


def collate(clips: list[Tensor]) -> tuple[Tensor, Tensor]:
    """A padded batch, and its lengths."""
    return pad_sequence(clips, batch_first=True), torch.tensor([len(clip) for clip in clips])


def in_parallel(module: nn.Module) -> nn.Module:
    """``module``, with its gradients averaged over the processes if there are several."""
    return nn.parallel.DistributedDataParallel(module) if N_RANKS > 1 else module


class Run:
    """Counts the steps, and saves the ``parts``, which are modules and optimisers. It begins at any checkpoint."""

    def __init__(self, options: argparse.Namespace, device: torch.device, **parts: Any) -> None:
        self.options, self.device, self.parts = options, device, parts
        self.checkpoint = options.out / "checkpoint.pt"
        #: The loss of each step so far.
        self.history: list[float] = []
        if self.checkpoint.exists():
            saved = torch.load(self.checkpoint, map_location="cpu")
            try:
                for name, part in parts.items():
                    part.load_state_dict(saved[name])
            except (KeyError, RuntimeError):
                raise SystemExit(f"{self.checkpoint} holds another model; use its options, or another --out") from None
            self.history = saved["history"]

    def batches(self, crops: Crops) -> Iterator[tuple[Tensor, Tensor]]:
        """This process's part of each remaining step's batch. The whole is the same for any number of processes."""
        size, steps = self.options.batch_size, range(len(self.history), self.options.steps)
        sampler = (range(step * size + RANK, (step + 1) * size, N_RANKS) for step in steps)
        loader = DataLoader(crops, batch_sampler=sampler, num_workers=self.options.workers, collate_fn=collate)
        progress = tqdm(iter(loader), initial=steps.start, total=steps.stop, disable=RANK > 0)
        for waveforms, lengths in progress:
            yield waveforms.to(self.device), lengths.to(self.device)
            progress.set_postfix(loss=f"{self.history[-1]:.2f}")

    def finish_step(self, loss: Tensor) -> bool:
        """Note the loss, and save a checkpoint if one is due. Returns whether this process saved one."""
        mean = loss.detach() / N_RANKS
        if N_RANKS > 1:
            distributed.all_reduce(mean)
        self.history.append(mean.item())
        step = len(self.history)
        is_due = RANK == 0 and (step % self.options.save_every == 0 or step == self.options.steps)
        if is_due:
            state = {name: part.state_dict() for name, part in self.parts.items()} | {"history": self.history}
            torch.save(state, self.checkpoint.with_suffix(".part"))
            self.checkpoint.with_suffix(".part").replace(self.checkpoint)  # so that a crash cannot spoil the last one
        return is_due

    def summary(self) -> str:
        """The mean loss over the first tenth of the steps, and over the last."""
        count = max(len(self.history) // 10, 1)
        first, last = statistics.mean(self.history[:count]), statistics.mean(self.history[-count:])
        return f"loss {first:.2f} -> {last:.2f} in {len(self.history)} steps; see {self.options.out}"


def make_parser(description: str, **defaults: Any) -> argparse.ArgumentParser:
    """The options of every example, with its own ``defaults``."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clips", type=Path, help="a folder, which is searched for audio files")
    parser.add_argument("--out", type=Path, help="where the checkpoint and the samples go (default: %(default)s)")
    parser.add_argument("--steps", type=int, help="the step to stop at (default: %(default)s)")
    parser.add_argument("--batch-size", type=int, help="for all processes together (default: %(default)s)")
    parser.add_argument("--seconds", type=float, help="the longest crop (default: %(default).2f)")
    parser.add_argument("--workers", type=int, default=2, help="for each process (default: %(default)s)")
    parser.add_argument("--save-every", type=int, metavar="STEPS", help="(default: %(default)s)")
    parser.set_defaults(**defaults)
    return parser


def main(
    train: Callable[[argparse.Namespace, list[Path], torch.device], None], parser: argparse.ArgumentParser
) -> None:
    """Read the command line, join the other processes if ``torchrun`` started this one, and call ``train``."""
    options = parser.parse_args()
    files = sorted(path for path in options.clips.rglob("*") if path.is_file() and not path.name.startswith("."))
    paths = [
        path
        for path in files
        if path.suffix.lower() in SUFFIXES and options.out.resolve() not in path.resolve().parents
    ]
    if not paths:
        parser.error(f"{options.clips} holds no files that end in {', '.join(sorted(SUFFIXES))}, outside of --out")
    if min(options.steps, options.batch_size, options.save_every, options.seconds) <= 0:
        parser.error("--steps, --batch-size, --seconds and --save-every must be above 0")
    if options.batch_size % N_RANKS:
        parser.error(f"--batch-size must be a multiple of the {N_RANKS} processes")
    options.out.mkdir(parents=True, exist_ok=True)
    if RANK == 0:
        print(f"{len(paths)} of the {len(files)} files in {options.clips} are clips")

    device = torch.device("cpu")
    if torch.cuda.device_count() >= int(os.environ.get("LOCAL_WORLD_SIZE", 1)):
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if N_RANKS > 1:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    torch.manual_seed(0)
    train(options, paths, device)
    if N_RANKS > 1:
        distributed.destroy_process_group()
