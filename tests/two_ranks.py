"""One rank of ``test_training.py``'s distributed step: ``python -m tests.two_ranks FOLDER RANK``."""

import sys
from pathlib import Path

import torch
from torch import distributed, nn

from sonograd import losses, transforms


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.spectrogram = transforms.MelSpectrogram(n_fft=64, n_mels=8)
        self.filter, self.mix = nn.Conv1d(1, 1, 5, padding=2), nn.Linear(8, 1)

    def forward(self, x, lengths):
        return self.filter(x) * self.mix(self.spectrogram(self.filter(x), lengths).mean(-1)).sigmoid()


def gradients(items, wrap=lambda model: model):
    """Of a per-item loss after two calls of the model, and then of balanced losses; and the balancer's state."""
    torch.manual_seed(0)
    model, (x, y), lengths = (
        wrap(Model()),
        torch.randn(2, 4, 1, 600)[:, items],
        torch.tensor([600, 90, 333, 512])[items],
    )
    criterion, balancer = losses.STFTLoss(64, 16, 64, eps=1e-2), losses.Balancer({"stft": 2.0, "snr": 1.0})
    (criterion(model(x, lengths), y, lengths) + criterion(model(y, lengths), x, lengths)).backward()
    plain = nn.utils.parameters_to_vector(each.grad for each in model.parameters())
    model.zero_grad()
    output = model(x, lengths)
    balancer.backward({"stft": criterion(output, y, lengths), "snr": losses.SNRLoss()(output, y, lengths)}, output)
    return plain, nn.utils.parameters_to_vector(each.grad for each in model.parameters()), balancer.norm_sums


if __name__ == "__main__":
    folder, rank = Path(sys.argv[1]), int(sys.argv[2])
    distributed.init_process_group("gloo", init_method=(folder / "store").as_uri(), rank=rank, world_size=2)
    torch.save(gradients(slice(2 * rank, 2 * rank + 2), nn.parallel.DistributedDataParallel), folder / f"{rank}.pt")
    distributed.destroy_process_group()
