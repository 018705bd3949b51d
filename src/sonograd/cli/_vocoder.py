"""The demo's model: a small network that predicts magnitudes from mel bands, and Griffin-Lim to make them audible."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from sonograd.losses import MultiResolutionSTFTLoss
from sonograd.transforms import GriffinLim, MelSpectrogram

N_FFT, HOP_LENGTH = 1024, 256
BATCH_SIZE, CROP_LENGTH = 4, 2**14

_N_MELS, _WIDTH = 80, 256
_LEARNING_RATE = 3e-3


class Vocoder(nn.Module):
    """Rebuilds a waveform from nothing but its mel spectrogram."""

    def __init__(self) -> None:
        super().__init__()
        # The network learns to undo whichever bank it is given, so one bank serves every sample rate.
        self.mel = MelSpectrogram(22050, N_FFT, hop_length=HOP_LENGTH, n_mels=_N_MELS, power=1.0)
        self.direct = nn.Conv1d(_N_MELS, N_FFT // 2 + 1, 1)
        self.detail = nn.Sequential(
            nn.Conv1d(_N_MELS, _WIDTH, 3, padding=1), nn.GELU(), nn.Conv1d(_WIDTH, N_FFT // 2 + 1, 1)
        )
        self.griffin_lim = GriffinLim(N_FFT, n_iter=8, hop_length=HOP_LENGTH, power=1.0, grad_iterations=1)

    def forward(self, waveform: Tensor) -> Tensor:
        """Map ``(batch, time)`` to the same shape; ``time`` must be a multiple of the hop."""
        features = self.mel(waveform).clamp_min(1e-5).log()
        # The network sees the shape of each frame, and its level is put back afterwards.
        level = features.mean(-2, keepdim=True)
        shape = (features - level) / 2
        rebuilt: Tensor = self.griffin_lim((level + self.direct(shape) + self.detail(shape)).exp())
        return rebuilt


def _random_crop(clips: Sequence[Tensor]) -> Tensor:
    clip = clips[int(torch.randint(len(clips), ()))]
    start = int(torch.randint(len(clip) - CROP_LENGTH + 1, ()))
    return clip[start : start + CROP_LENGTH]


def train(model: Vocoder, criterion: MultiResolutionSTFTLoss, clips: Sequence[Tensor], n_steps: int) -> Iterator[float]:
    """Train on crops of ``clips``, none of which is shorter than a crop, and yield the loss of each step."""
    optimizer = torch.optim.Adam(model.parameters(), _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, n_steps)
    for _ in range(n_steps):
        batch = torch.stack([_random_crop(clips) for _ in range(BATCH_SIZE)])
        loss = criterion(model(batch), batch)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        yield loss.item()
