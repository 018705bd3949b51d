"""Minimum-variance distortionless beamforming."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

from sonograd._core import safe
from sonograd._core.buffers import StateModule
from sonograd._core.checks import check_choice, check_non_negative, check_same_device, check_tensor
from sonograd._core.precision import widen, widest
from sonograd.functional._beamforming import (
    apply_beamforming,
    mvdr_weights_rtf,
    mvdr_weights_souden,
    psd,
    rtf_evd,
    rtf_power,
)


def _pooled(mask: Tensor, multi_mask: bool) -> Tensor:
    check_tensor("mask", mask, 3 if multi_mask else 0, "(..., channel, freq, time)")
    return widest(mask).mean(-3) if multi_mask else widest(mask)


class PSD(nn.Module):
    """The covariance between channels at each frequency; see :func:`sonograd.functional.psd`.

    Args:
        multi_mask: The mask has a channel axis, over which it is averaged.
        normalize: Divide the mask by its sum over time.
        eps: What is added to that sum.

    Example:
        >>> PSD()(torch.randn(4, 201, 100, dtype=torch.complex64), torch.rand(201, 100)).shape
        torch.Size([201, 4, 4])
    """

    def __init__(self, multi_mask: bool = False, normalize: bool = True, eps: float = 1e-15) -> None:
        super().__init__()
        check_non_negative("eps", eps, "factor")
        self.multi_mask = multi_mask
        self.normalize = normalize
        self.eps = float(eps)

    def forward(self, specgram: Tensor, mask: Tensor | None = None) -> Tensor:
        """Turn ``(..., channel, freq, time)`` into ``(..., freq, channel, channel)``."""
        return psd(specgram, None if mask is None else _pooled(mask, self.multi_mask), self.normalize, self.eps)


class MVDR(StateModule):
    """Enhance the speech in a recording of several channels, given masks for the speech and the noise.

    The work is done in complex128. Gradients reach the spectrogram and both masks.

    With ``online``, each call also updates the covariances in the buffers ``psd_s`` and ``psd_n``, and the sums of the
    masks in ``mask_sum_s`` and ``mask_sum_n``. They are part of a checkpoint, keep their precision through casts, and
    carry no gradient from one call to the next.

    Args:
        ref_channel: The microphone whose view of the speech is wanted.
        solution: ``"ref_channel"`` for :func:`sonograd.functional.mvdr_weights_souden`. ``"stv_evd"`` and
            ``"stv_power"`` steer by :func:`sonograd.functional.rtf_evd` and :func:`sonograd.functional.rtf_power`.
        multi_mask: The masks have a channel axis, over which they are averaged.
        diag_loading: Add a little white noise to the covariance of the noise, so that it has an inverse.
        diag_eps: How much, relative to its trace.
        online: Carry the covariances from call to call.

    Example:
        >>> mask = torch.rand(201, 100)
        >>> MVDR()(torch.randn(4, 201, 100, dtype=torch.complex64), mask, 1 - mask).shape
        torch.Size([201, 100])
    """

    psd_s: Tensor
    psd_n: Tensor
    mask_sum_s: Tensor
    mask_sum_n: Tensor

    def __init__(
        self,
        ref_channel: int = 0,
        solution: str = "ref_channel",
        multi_mask: bool = False,
        diag_loading: bool = True,
        diag_eps: float = 1e-7,
        online: bool = False,
    ) -> None:
        super().__init__()
        check_choice("solution", solution, ["ref_channel", "stv_evd", "stv_power"])
        check_non_negative("diag_eps", diag_eps, "factor")
        self.ref_channel = ref_channel
        self.solution = solution
        self.multi_mask = multi_mask
        self.diag_loading = diag_loading
        self.diag_eps = float(diag_eps)
        self.online = online
        self.psd = PSD(multi_mask)
        for name in ("psd_s", "psd_n", "mask_sum_s", "mask_sum_n"):
            self.register_buffer(name, torch.zeros(1))

    def _running(self, old: Tensor, old_sum: Tensor, new: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """A covariance and the sum of its masks, with this call's taken in."""
        new_sum = _pooled(mask, self.multi_mask).sum(-1)
        if old.dim() == 1:  # the first call
            return new, new_sum
        check_same_device("specgram", new, "psd_s", old, held_by_module=True)
        if old.shape != new.shape:
            raise ValueError(f"specgram must give covariances {list(old.shape)} as before, but got {list(new.shape)}")
        # The new one counts as a single frame. That is torchaudio's rule.
        total = old_sum + new_sum
        return safe.divide(old * old_sum[..., None, None] + new, total[..., None, None], safe.floor()), total

    def forward(self, specgram: Tensor, mask_s: Tensor, mask_n: Tensor | None = None) -> Tensor:
        """Turn ``(..., channel, freq, time)`` into ``(..., freq, time)``. Without ``mask_n``, it warns."""
        check_tensor("specgram", specgram)
        if not specgram.is_complex():
            raise ValueError(f"specgram must be complex, as it is with power=None, but got {specgram.dtype}")
        if mask_n is None:
            warnings.warn("mask_n is not given, so it is taken to be 1 - mask_s", stacklevel=2)
            mask_n = 1 - widen(mask_s)
        for name, mask in (("mask_s", mask_s), ("mask_n", mask_n)):
            check_tensor(name, mask)
            check_same_device("specgram", specgram, name, mask)
        bins = widest(specgram)
        speech, noise = self.psd(bins, mask_s), self.psd(bins, mask_n)
        if self.online:
            speech, sum_s = self._running(self.psd_s, self.mask_sum_s, speech, mask_s)
            noise, sum_n = self._running(self.psd_n, self.mask_sum_n, noise, mask_n)
            self.psd_s, self.mask_sum_s = speech.detach().clone(), sum_s.detach().clone()
            self.psd_n, self.mask_sum_n = noise.detach().clone(), sum_n.detach().clone()

        if self.solution == "ref_channel":
            weights = mvdr_weights_souden(speech, noise, self.ref_channel, self.diag_loading, self.diag_eps)
        else:
            if self.solution == "stv_evd":
                steering = rtf_evd(speech)
            else:
                steering = rtf_power(speech, noise, self.ref_channel, 3, self.diag_loading, self.diag_eps)
            weights = mvdr_weights_rtf(steering, noise, self.ref_channel, self.diag_loading, self.diag_eps)
        return apply_beamforming(weights, bins).to(widen(specgram).dtype)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        # The state has the shape of whatever was last enhanced.
        for name, state in list(self.named_buffers()):
            stored = state_dict.setdefault(prefix + name, state)
            if isinstance(stored, Tensor) and stored is not state:
                self._buffers[name] = torch.empty_like(stored, device=state.device)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


class RTFMVDR(nn.Module):
    """Beamform by a steering vector; see :func:`sonograd.functional.mvdr_weights_rtf`.

    Example:
        >>> specgram = torch.randn(4, 201, 100, dtype=torch.complex64)
        >>> RTFMVDR()(specgram, torch.ones(201, 4, dtype=torch.complex64), psd(specgram), 0).shape
        torch.Size([201, 100])
    """

    def forward(
        self,
        specgram: Tensor,
        rtf: Tensor,
        psd_n: Tensor,
        reference_channel: int | Tensor,
        diagonal_loading: bool = True,
        diag_eps: float = 1e-7,
        eps: float = 1e-8,
    ) -> Tensor:
        """Turn ``(..., channel, freq, time)`` into ``(..., freq, time)``."""
        weights = mvdr_weights_rtf(rtf, psd_n, reference_channel, diagonal_loading, diag_eps, eps)
        return apply_beamforming(weights, specgram)


class SoudenMVDR(nn.Module):
    """Beamform by the covariances of speech and noise; see :func:`sonograd.functional.mvdr_weights_souden`.

    Example:
        >>> speech, noise = torch.randn(2, 4, 201, 100, dtype=torch.complex64)
        >>> SoudenMVDR()(speech + noise, psd(speech), psd(noise), 0).shape
        torch.Size([201, 100])
    """

    def forward(
        self,
        specgram: Tensor,
        psd_s: Tensor,
        psd_n: Tensor,
        reference_channel: int | Tensor,
        diagonal_loading: bool = True,
        diag_eps: float = 1e-7,
        eps: float = 1e-8,
    ) -> Tensor:
        """Turn ``(..., channel, freq, time)`` into ``(..., freq, time)``."""
        weights = mvdr_weights_souden(psd_s, psd_n, reference_channel, diagonal_loading, diag_eps, eps)
        return apply_beamforming(weights, specgram)
