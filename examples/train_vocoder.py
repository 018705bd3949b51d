"""Train a small vocoder, from mel features to waveforms, on a folder of clips of any lengths.

    python examples/train_vocoder.py CLIPS
    torchrun --standalone --nproc-per-node 2 examples/train_vocoder.py CLIPS

Run it again with more ``--steps`` to go on from its checkpoint. This one shows padded batches, and trains in
minutes on a CPU. For a vocoder that sounds good, see train_gan_vocoder.py.
"""

import argparse
from pathlib import Path

import harness
import torch
from torch import Tensor, nn

import sonograd
from sonograd import losses, presets, transforms

SAMPLE_RATE, N_FFT, HOP, N_MELS = 24000, 1024, 256, 100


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


def train(options: argparse.Namespace, paths: list[Path], device: torch.device) -> None:
    """Train up to ``options.steps``, from the checkpoint if there is one."""
    vocoder, criterion = Vocoder().to(device), presets.dac_mel_loss(SAMPLE_RATE).to(device)
    spectral = losses.MultiResolutionSTFTLoss(sc_floor=0.02).to(device)  # the floor is for crops that are silent
    optimizer = torch.optim.AdamW(vocoder.parameters(), 1e-3, betas=(0.8, 0.99))
    run = harness.Run(options, device, vocoder=vocoder, optimizer=optimizer)
    model, crops = harness.in_parallel(vocoder), harness.Crops(paths, options.seconds, SAMPLE_RATE, HOP)

    for target, lengths in run.batches(crops):
        with torch.autocast(device.type, torch.bfloat16):
            estimate = model(target, lengths)
            loss = criterion(estimate, target, lengths) + spectral(estimate, target, lengths)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(vocoder.parameters(), 10.0)
        optimizer.step()
        run.finish_step(loss)

    if harness.RANK == 0:
        target, lengths = (x.to(device) for x in harness.collate([crops[0]]))
        with torch.no_grad():
            sonograd.save(options.out / "target.wav", target, SAMPLE_RATE)
            sonograd.save(options.out / "estimate.wav", vocoder(target, lengths), SAMPLE_RATE)
        print(run.summary())


if __name__ == "__main__":
    harness.main(
        train, harness.make_parser(__doc__, out="vocoder", steps=200, batch_size=8, seconds=2.0, save_every=50)
    )
