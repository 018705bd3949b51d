"""Train a small vocoder, from mel features to waveforms, on a folder of clips of any lengths.

    python examples/train_vocoder.py CLIPS
    torchrun --standalone --nproc-per-node 2 examples/train_vocoder.py CLIPS

Run it again with more ``--steps`` to go on from its checkpoint. A real vocoder would add a discriminator.
"""

import argparse
import os
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor, distributed, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

import sonograd
from sonograd import losses, presets, transforms

SAMPLE_RATE, N_FFT, HOP, N_MELS = 24000, 1024, 256, 100
SUFFIXES = {".wav", ".flac", ".ogg", ".opus", ".mp3"}


class Crops(Dataset[Tensor]):
    """Crop ``n`` is a random stretch of a random clip, and the same in every run. A short clip is taken whole."""

    def __init__(self, paths: Sequence[Path], seconds: float) -> None:
        self.clips, self.seconds = [(path, sonograd.info(path)) for path in paths], seconds

    def __getitem__(self, n: int) -> Tensor:
        generator = torch.Generator().manual_seed(n)
        path, info = self.clips[torch.randint(len(self.clips), (), generator=generator)]
        count = min(int(self.seconds * info.sample_rate), info.num_frames)
        start = int(torch.randint(info.num_frames - count + 1, (), generator=generator))
        waveform = sonograd.functional.resample(
            sonograd.load(path, start, count)[0].mean(0), info.sample_rate, SAMPLE_RATE
        )
        return nn.functional.pad(waveform, (0, -len(waveform) % HOP if len(waveform) else HOP))  # whole frames


def collate(clips: list[Tensor]) -> tuple[Tensor, Tensor]:
    """A padded batch, and its lengths."""
    return pad_sequence(clips, batch_first=True), torch.tensor([len(clip) for clip in clips])


class Block(nn.Module):
    """Mixes neighbouring frames, and then channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.over_time = nn.Conv1d(width, width, 7, padding=3, groups=width)
        self.over_channels = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.GELU(), nn.Linear(3 * width, width)
        )

    def forward(self, x: Tensor, is_frame: Tensor) -> Tensor:
        """``x`` is ``(batch, frame, width)``. With its padding zeroed, a clip ends as it would alone."""
        return x + 0.3 * self.over_channels(self.over_time((x * is_frame).mT).mT)


class Vocoder(nn.Module):
    """Predicts a complex spectrogram from mel features, and inverts it."""

    def __init__(self, width: int = 192, depth: int = 4) -> None:
        super().__init__()
        self.features = presets.vocos_mel(SAMPLE_RATE, N_FFT, hop_length=HOP, n_mels=N_MELS, padding="same")
        self.embed = nn.Linear(N_MELS, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(depth))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, N_FFT + 2))
        self.inverse = transforms.InverseSpectrogram(N_FFT, hop_length=HOP, padding="same")

    def forward(self, waveform: Tensor, lengths: Tensor) -> Tensor:
        """Rebuild ``(batch, time)`` from its own features."""
        x = self.embed(self.features(waveform, lengths).mT / 4)
        n_frames = self.features.output_lengths(lengths)
        is_frame = torch.arange(x.shape[1], device=x.device)[:, None] < n_frames[:, None, None]
        for block in self.blocks:
            x = block(x, is_frame)
        log_magnitude, phase = self.head(x).float().chunk(2, -1)
        return self.inverse(torch.polar((3 * log_magnitude).clamp_max(6).exp(), phase).mT, lengths=n_frames)


def batches(steps: range, size: int, rank: int, n_ranks: int) -> Iterator[range]:
    """The crops of each step that fall to this process. Together they are the same for any number of processes."""
    return (range(step * size + rank, (step + 1) * size, n_ranks) for step in steps)


def train(options: argparse.Namespace, paths: list[Path], device: torch.device, rank: int, n_ranks: int) -> None:
    """Train up to ``options.steps``, from the checkpoint if there is one."""
    torch.manual_seed(0)
    vocoder, criterion = Vocoder().to(device), presets.dac_mel_loss(SAMPLE_RATE).to(device)
    spectral = losses.MultiResolutionSTFTLoss(sc_floor=0.02).to(device)  # the floor is for crops that are silent
    optimizer = torch.optim.AdamW(vocoder.parameters(), 1e-3, betas=(0.8, 0.99))
    checkpoint, history = options.out / "checkpoint.pt", []
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device)
        vocoder.load_state_dict(saved["vocoder"])
        optimizer.load_state_dict(saved["optimizer"])
        history = saved["history"]
    model = nn.parallel.DistributedDataParallel(vocoder) if n_ranks > 1 else vocoder

    crops, steps = Crops(paths, options.seconds), range(len(history), options.steps)
    sampler = batches(steps, options.batch_size, rank, n_ranks)
    loader = DataLoader(crops, batch_sampler=sampler, num_workers=options.workers, collate_fn=collate)
    progress = tqdm(iter(loader), initial=steps.start, total=steps.stop, disable=rank > 0)
    for target, lengths in progress:
        target, lengths = target.to(device), lengths.to(device)
        with torch.autocast(device.type, torch.bfloat16):
            estimate = model(target, lengths)
            loss = criterion(estimate, target, lengths) + spectral(estimate, target, lengths)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(vocoder.parameters(), 10.0)
        optimizer.step()

        mean = loss.detach() / n_ranks
        if n_ranks > 1:
            distributed.all_reduce(mean)
        history.append(mean.item())
        progress.set_postfix(loss=f"{history[-1]:.2f}")
        if rank == 0 and (len(history) % options.save_every == 0 or len(history) == options.steps):
            state = {"vocoder": vocoder.state_dict(), "optimizer": optimizer.state_dict(), "history": history}
            torch.save(state, checkpoint.with_suffix(".part"))
            checkpoint.with_suffix(".part").replace(checkpoint)  # so that a crash cannot spoil the last one

    if rank == 0:
        target, lengths = (x.to(device) for x in collate([crops[0]]))
        with torch.no_grad():
            sonograd.save(options.out / "target.wav", target, SAMPLE_RATE)
            sonograd.save(options.out / "estimate.wav", vocoder(target, lengths), SAMPLE_RATE)
        count = max(len(history) // 10, 1)
        first, last = statistics.mean(history[:count]), statistics.mean(history[-count:])
        print(f"loss {first:.2f} -> {last:.2f} in {len(history)} steps; see {options.out}")


def main() -> None:
    """Read the command line, and join the other processes if ``torchrun`` started this one."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clips", type=Path, help="a folder, which is searched for audio files")
    parser.add_argument("--out", type=Path, default=Path("vocoder"), help="where the checkpoint and a sample go")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--batch-size", type=int, default=8, help="for all processes together")
    parser.add_argument("--seconds", type=float, default=2.0, help="the longest crop")
    parser.add_argument("--workers", type=int, default=2, help="for each process")
    parser.add_argument("--save-every", type=int, default=50, metavar="STEPS")
    options = parser.parse_args()

    rank, n_ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    paths = sorted(path for path in options.clips.rglob("*") if path.suffix.lower() in SUFFIXES)
    if not paths:
        parser.error(f"{options.clips} holds no audio files")
    if min(options.steps, options.batch_size, options.save_every, options.seconds) <= 0:
        parser.error("--steps, --batch-size, --seconds and --save-every must be above 0")
    if options.batch_size % n_ranks:
        parser.error(f"--batch-size must be a multiple of the {n_ranks} processes")
    options.out.mkdir(parents=True, exist_ok=True)

    device = torch.device("cpu")
    if torch.cuda.device_count() >= int(os.environ.get("LOCAL_WORLD_SIZE", 1)):
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if n_ranks > 1:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    train(options, paths, device, rank, n_ranks)
    if n_ranks > 1:
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
