"""Training losses, under the names and arguments of auraloss."""

from sonograd.losses._magnitudes import SpectralConvergenceLoss, STFTMagnitudeLoss
from sonograd.losses._multi_resolution import MultiResolutionSTFTLoss
from sonograd.losses._stft import STFTLoss

__all__ = ["MultiResolutionSTFTLoss", "STFTLoss", "STFTMagnitudeLoss", "SpectralConvergenceLoss"]
