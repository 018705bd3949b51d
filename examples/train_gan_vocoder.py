"""Train a vocoder after BigVGAN, from mel features to waveforms at 24 kHz, on a folder of clips.

    python examples/train_gan_vocoder.py CLIPS
    torchrun --standalone --nproc-per-node 8 examples/train_gan_vocoder.py CLIPS --size base --batch-size 32

A few clips are kept for validation. At each checkpoint they are rebuilt and written to the output folder, and their
scores are added to validation.csv. Run it again with more --steps to go on from the checkpoint. The loss that it shows
is the mel loss, since adversarial losses do not fall as the sound improves.
"""

import argparse
import csv
import math
import random
from itertools import islice
from pathlib import Path

import harness
import torch
from gan_networks import SIZES, Discriminator, make_generator
from gan_step import HOP, N_MELS, SAMPLE_RATE, Trainer
from torch import Tensor, nn
from tqdm import tqdm

import sonograd
from sonograd import metrics

MOST_HELD_OUT, VALIDATION_SECONDS = 8, 4.0


def hold_out(paths: list[Path]) -> tuple[list[Path], list[Path]]:
    """The clips to train on, and up to a tenth of them to validate on. A single clip must serve as both."""
    infos = ((path, sonograd.info(path)) for path in random.Random(0).sample(paths, len(paths)))
    long_enough = (path for path, info in infos if info.num_frames >= info.sample_rate // 2)
    held_out = list(islice(long_enough, min(max(len(paths) // 10, 1), MOST_HELD_OUT)))
    if not held_out:
        raise SystemExit("no clip lasts half a second, which validation needs")
    return [path for path in paths if path not in held_out] or paths, held_out


@torch.no_grad()
def validate(generator: nn.Module, trainer: Trainer, clips: tuple[Tensor, Tensor], step: int, out: Path) -> None:
    """Rebuild a padded batch, and write its audio and its mean scores."""
    real, lengths = clips[0][:, None], clips[1]
    made = generator(trainer.features(clips[0]))
    scores = {
        "mel_loss": trainer.mel_loss(made, real, lengths),
        "stoi": metrics.stoi(made, real, SAMPLE_RATE, lengths=lengths),
        "log_spectral_distance": metrics.log_spectral_distance(made, real, lengths=lengths),
        "mel_cepstral_distance": metrics.mel_cepstral_distance(made, real, SAMPLE_RATE, lengths=lengths),
    }
    row = {"step": step} | {name: round(values.mean().item(), 4) for name, values in scores.items()}
    tqdm.write(", ".join(f"{name} {value}" for name, value in row.items()))
    with (out / "validation.csv").open("a", newline="") as file:
        csv.writer(file).writerows([row.values()] if file.tell() else [row.keys(), row.values()])
    for i, length in enumerate(lengths.tolist()):
        sonograd.save(out / f"clip{i}-real.wav", real[i, :, :length], SAMPLE_RATE)
        sonograd.save(out / f"clip{i}-step{step}.wav", made[i, :, :length], SAMPLE_RATE)


def train(options: argparse.Namespace, paths: list[Path], device: torch.device) -> None:
    """Train up to ``options.steps``, from the checkpoint if there is one."""
    size = SIZES[options.size]
    generator, discriminator = make_generator(size, N_MELS).to(device), Discriminator(size, options.cqt).to(device)
    learning_rate = 1e-3 if options.size == "tiny" else 1e-4
    trainer = Trainer(harness.in_parallel(generator), harness.in_parallel(discriminator), learning_rate, device)
    optimizers = {name: getattr(trainer, name) for name in ("generator_optimizer", "discriminator_optimizer")}
    run = harness.Run(options, device, generator=generator, discriminator=discriminator, **optimizers)

    training, validation = hold_out(paths)
    held_out = harness.Crops(validation, VALIDATION_SECONDS, SAMPLE_RATE, HOP)
    waveforms, lengths = harness.collate([held_out.cut(i, 0.5) for i in range(len(validation))])
    clips, crop_length = (waveforms.to(device), lengths), HOP * math.ceil(options.seconds * SAMPLE_RATE / HOP)
    if harness.RANK == 0 and not run.history:
        validate(generator, trainer, clips, 0, options.out)
    for waveforms, _ in run.batches(harness.Crops(training, options.seconds, SAMPLE_RATE, HOP)):
        # Short clips are filled up with silence, so that every batch is as long as a whole crop.
        real = nn.functional.pad(waveforms, (0, max(crop_length - waveforms.shape[1], 0)))[:, None]
        if run.finish_step(trainer.step(real)):
            validate(generator, trainer, clips, len(run.history), options.out)
    if harness.RANK == 0:
        print(run.summary())


if __name__ == "__main__":
    parser = harness.make_parser(__doc__, out="gan-vocoder", steps=200, batch_size=4, seconds=0.34, save_every=100)
    parser.add_argument("--size", choices=SIZES, default="tiny", help="tiny suits a CPU; the others are BigVGAN's")
    parser.add_argument("--cqt", action="store_true", help="judge constant-Q transforms in place of spectrograms")
    harness.main(train, parser)
