"""One step of adversarial training, with the losses of BigVGAN v2."""

import torch
from torch import Tensor, nn

from sonograd import presets

SAMPLE_RATE, HOP, N_MELS = 24000, 256, 100


class Trainer:
    """Holds the two networks, which may be wrapped for several processes, with their optimisers."""

    def __init__(
        self, generator: nn.Module, discriminator: nn.Module, learning_rate: float, device: torch.device
    ) -> None:
        self.generator, self.discriminator = generator, discriminator
        self.features: nn.Module = presets.bigvgan_mel(SAMPLE_RATE, hop_length=HOP, n_mels=N_MELS).to(device)
        self.mel_loss: nn.Module = presets.bigvgan_mel_loss(SAMPLE_RATE).to(device)
        self.generator_optimizer, self.discriminator_optimizer = (
            torch.optim.AdamW(network.parameters(), learning_rate, betas=(0.8, 0.99), fused=True)
            for network in (generator, discriminator)
        )

    def step(self, real: Tensor) -> Tensor:
        """Update the discriminator and then the generator, on ``(batch, 1, time)``. Returns the mel loss."""
        made = self.generator(self.features(real[:, 0]))
        verdicts = [features[-1].chunk(2) for features in self.discriminator(torch.cat([real, made.detach()]))]
        loss = sum((of_real - 1).square().mean() + of_made.square().mean() for of_real, of_made in verdicts)
        _update(self.discriminator, self.discriminator_optimizer, loss)

        # The discriminator needs no gradient now, and so no wrapper that would wait for one.
        judge = getattr(self.discriminator, "module", self.discriminator).requires_grad_(False)
        mel_loss = self.mel_loss(made, real)
        loss = 15 * mel_loss
        for of_real, of_made in zip(judge(real), judge(made), strict=True):
            loss = loss + (of_made[-1] - 1).square().mean() + 2 * sum(map(nn.functional.l1_loss, of_made, of_real))
        _update(self.generator, self.generator_optimizer, loss)
        judge.requires_grad_(True)
        return mel_loss.detach()


def _update(network: nn.Module, optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    loss.backward()
    nn.utils.clip_grad_norm_(network.parameters(), 500.0)
    optimizer.step()
    optimizer.zero_grad()
