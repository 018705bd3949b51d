"""Training losses, most of them under the names and arguments of auraloss."""

from sonograd.losses._balancer import Balancer
from sonograd.losses._complex import ComplexSTFTLoss, ConsistencyLoss
from sonograd.losses._constant_q import MultiResolutionCQTLoss
from sonograd.losses._magnitudes import SpectralConvergenceLoss, STFTMagnitudeLoss
from sonograd.losses._multi_resolution import MultiResolutionSTFTLoss
from sonograd.losses._multi_scale_mel import MultiScaleMelLoss
from sonograd.losses._phase import AntiWrappingLoss
from sonograd.losses._random_resolution import RandomResolutionSTFTLoss
from sonograd.losses._stereo import SumAndDifferenceSTFTLoss
from sonograd.losses._stft import ChromaSTFTLoss, MelSTFTLoss, STFTLoss
from sonograd.losses._waveform import DCLoss, ESRLoss, LogCoshLoss, SDSDRLoss, SISDRLoss, SNRLoss

__all__ = [
    "AntiWrappingLoss",
    "Balancer",
    "ChromaSTFTLoss",
    "ComplexSTFTLoss",
    "ConsistencyLoss",
    "DCLoss",
    "ESRLoss",
    "LogCoshLoss",
    "MelSTFTLoss",
    "MultiResolutionCQTLoss",
    "MultiResolutionSTFTLoss",
    "MultiScaleMelLoss",
    "RandomResolutionSTFTLoss",
    "SDSDRLoss",
    "SISDRLoss",
    "SNRLoss",
    "STFTLoss",
    "STFTMagnitudeLoss",
    "SpectralConvergenceLoss",
    "SumAndDifferenceSTFTLoss",
]
