"""Minimum-variance distortionless beamforming.

The matrices are small and ill-conditioned, and the default loading of their diagonal is no more than float32's
rounding. So weights are worked out in complex128.
"""

import torch
from torch import Tensor

from sonograd._core import hermitian
from sonograd._core.checks import check_complex, check_integer, check_non_negative, check_same_device, check_tensor
from sonograd._core.precision import matmul, widen, widest


def _check_shape(name: str, x: Tensor, shape: list[int], other_name: str, other: Tensor) -> None:
    check_tensor(name, x)
    if list(x.shape) != shape:
        raise ValueError(f"{name} must have the shape {shape} to match {other_name}, but got {list(x.shape)}")
    check_same_device(other_name, other, name, x)


def _check_matrices(name: str, matrices: Tensor, least_dims: int = 3) -> None:
    check_tensor(name, matrices, least_dims, "(..., freq, channel, channel)")
    check_complex(name, matrices)
    if matrices.shape[-1] != matrices.shape[-2]:
        raise ValueError(f"{name} must have the shape (..., freq, channel, channel), but got {list(matrices.shape)}")


def _check_pair(psd_s: Tensor, psd_n: Tensor) -> None:
    _check_matrices("psd_s", psd_s)
    _check_matrices("psd_n", psd_n)
    _check_shape("psd_n", psd_n, list(psd_s.shape), "psd_s", psd_s)


def _loaded(psd_n: Tensor, diagonal_loading: bool, diag_eps: float) -> Tensor:
    """The noise's covariance in the widest precision, with a little white noise added if asked for."""
    check_non_negative("diag_eps", diag_eps, "factor")
    noise = widest(psd_n)
    if not diagonal_loading:
        return noise
    return noise + (diag_eps * hermitian.trace(noise).real + 1e-8) * hermitian.identity(noise)


def _at_reference(name: str, x: Tensor, reference_channel: int | Tensor) -> Tensor:
    """One channel of ``(..., freq, row, channel)``, or a mix of them."""
    n_channels = x.shape[-1]
    if not isinstance(reference_channel, Tensor):
        channel = check_integer("reference_channel", reference_channel, -n_channels)
        if channel >= n_channels:
            raise ValueError(f"reference_channel must be below {n_channels}, but got {channel}")
        return x[..., channel]
    if reference_channel.dim() == 0 and not reference_channel.is_floating_point():
        return x[..., int(reference_channel)]
    if reference_channel.dim() == 0 or reference_channel.shape[-1] != n_channels:
        raise ValueError(
            f"reference_channel must be an int or (..., {n_channels}), but got {list(reference_channel.shape)}"
        )
    check_same_device(name, x, "reference_channel", reference_channel)
    return (x * reference_channel.to(x.dtype)[..., None, None, :]).sum(-1)


def _outer_sums(a: Tensor, b: Tensor) -> Tensor:
    """``a @ b.mH``. A matrix product is slow at many products of single rows."""
    return (a * b.conj()).sum(-1, keepdim=True) if a.shape[-2] == 1 else matmul(a, b.mH)


def psd(specgram: Tensor, mask: Tensor | None = None, normalize: bool = True, eps: float = 1e-10) -> Tensor:
    """Compute the covariance between channels at each frequency: the sum over time of ``mask * x x^H``.

    Args:
        specgram: Complex values, ``(..., channel, freq, time)``.
        mask: The weight of each bin, ``(..., freq, time)``; by default 1.
        normalize: Divide the mask by its sum over time.
        eps: What is added to that sum.

    Returns:
        The matrices, ``(..., freq, channel, channel)``.

    Example:
        >>> psd(torch.randn(4, 201, 100, dtype=torch.complex64), torch.rand(201, 100)).shape
        torch.Size([201, 4, 4])
    """
    check_tensor("specgram", specgram, 3, "(..., channel, freq, time)")
    bins = widen(specgram).transpose(-3, -2)
    if mask is None:
        return _outer_sums(bins, bins)
    _check_shape("mask", mask, list(bins.shape[:-2]) + [bins.shape[-1]], "specgram", specgram)
    weights = widest(mask)
    if normalize:
        check_non_negative("eps", eps, "factor")
        total = weights.sum(-1, keepdim=True) + eps
        weights = weights / torch.where(total == 0, 1.0, total)
    return _outer_sums(bins * weights.to(bins.dtype)[..., None, :], bins)


def mvdr_weights_souden(
    psd_s: Tensor,
    psd_n: Tensor,
    reference_channel: int | Tensor,
    diagonal_loading: bool = True,
    diag_eps: float = 1e-7,
    eps: float = 1e-8,
) -> Tensor:
    """Compute the MVDR weights of Souden et al. (2010): the reference's column of ``N^-1 S``, over its trace.

    Args:
        psd_s: The covariance ``S`` of the speech, complex ``(..., freq, channel, channel)``.
        psd_n: That of the noise, ``N``, in the same shape.
        reference_channel: The microphone whose view of the speech is wanted, or a weight for each, ``(..., channel)``.
        diagonal_loading: Add ``diag_eps * trace(N) + 1e-8`` to the diagonal of ``N``. Without that, ``N`` must be
            invertible, or else zero, which stands for the identity.
        diag_eps: See above.
        eps: What is added to the trace of ``N^-1 S``.

    Returns:
        The weights, ``(..., freq, channel)``. Those of silent speech are zero.

    Example:
        >>> speech, noise = (psd(x) for x in torch.randn(2, 4, 201, 100, dtype=torch.complex64))
        >>> mvdr_weights_souden(speech, noise, 0).shape
        torch.Size([201, 4])
    """
    _check_pair(psd_s, psd_n)
    check_non_negative("eps", eps, "factor")
    ratio = hermitian.inverse(_loaded(psd_n, diagonal_loading, diag_eps)) @ widest(psd_s)
    weights = _at_reference("psd_s", ratio, reference_channel) / (hermitian.trace(ratio)[..., 0] + eps)
    return weights.to(widen(psd_s).dtype)


def mvdr_weights_rtf(
    rtf: Tensor,
    psd_n: Tensor,
    reference_channel: int | Tensor | None = None,
    diagonal_loading: bool = True,
    diag_eps: float = 1e-7,
    eps: float = 1e-8,
) -> Tensor:
    """Compute the MVDR weights for a steering vector ``v``: ``N^-1 v / (v^H N^-1 v)``.

    Args:
        rtf: The relative transfer function ``v``, complex ``(..., freq, channel)``.
        psd_n: The covariance ``N`` of the noise, ``(..., freq, channel, channel)``.
        reference_channel: If given, the speech comes out as this microphone, or this mix of them, hears it.
        diagonal_loading: See :func:`mvdr_weights_souden`.
        diag_eps: Likewise.
        eps: What is added to the denominator.

    Returns:
        The weights, ``(..., freq, channel)``.

    Example:
        >>> speech, noise = (psd(x) for x in torch.randn(2, 4, 201, 100, dtype=torch.complex64))
        >>> mvdr_weights_rtf(rtf_evd(speech), noise, 0).shape
        torch.Size([201, 4])
    """
    check_tensor("rtf", rtf, 2, "(..., freq, channel)")
    check_complex("rtf", rtf)
    _check_matrices("psd_n", psd_n)
    _check_shape("psd_n", psd_n, list(rtf.shape) + [rtf.shape[-1]], "rtf", rtf)
    check_non_negative("eps", eps, "factor")
    steering = widest(rtf)[..., None]
    whitened = hermitian.inverse(_loaded(psd_n, diagonal_loading, diag_eps)) @ steering
    weights = (whitened / ((steering.mH @ whitened).real + eps))[..., 0]
    if reference_channel is not None:
        weights = weights * _at_reference("rtf", steering.mH, reference_channel)
    return weights.to(widen(rtf).dtype)


def rtf_evd(psd_s: Tensor) -> Tensor:
    """Estimate the steering vector as the principal eigenvector of the speech's covariance.

    An eigenvector has any phase. Here its first entry is real and positive, on every device; if that entry is zero, the
    largest is. Its derivatives are exact also where lesser eigenvalues repeat. Where the largest does, they are large
    but finite. Silence, which is a norm below 1e-27, gives the first channel and a zero gradient.

    Args:
        psd_s: Hermitian matrices, ``(..., freq, channel, channel)``.

    Returns:
        Unit vectors, ``(..., freq, channel)``.

    Example:
        >>> rtf_evd(torch.tensor([[9, -12j], [12j, 16]]))
        tensor([0.6000+0.0000j, 0.0000+0.8000j])
    """
    _check_matrices("psd_s", psd_s, 2)
    return hermitian.principal_vector(widest(psd_s)).to(widen(psd_s).dtype)


def rtf_power(
    psd_s: Tensor,
    psd_n: Tensor,
    reference_channel: int | Tensor,
    n_iter: int = 3,
    diagonal_loading: bool = True,
    diag_eps: float = 1e-7,
) -> Tensor:
    """Estimate the steering vector by power iteration: the reference's column of ``S (N^-1 S)^(n_iter - 1)``.

    Args:
        psd_s: The covariance ``S`` of the speech, complex ``(..., freq, channel, channel)``.
        psd_n: That of the noise, ``N``, in the same shape.
        reference_channel: The microphone to start from, or a weight for each, ``(..., channel)``.
        n_iter: The number of iterations.
        diagonal_loading: See :func:`mvdr_weights_souden`.
        diag_eps: Likewise.

    Returns:
        Vectors that are not normalised, ``(..., freq, channel)``.

    Example:
        >>> speech, noise = (psd(x) for x in torch.randn(2, 4, 201, 100, dtype=torch.complex64))
        >>> rtf_power(speech, noise, 0).shape
        torch.Size([201, 4])
    """
    _check_pair(psd_s, psd_n)
    n_iter = check_integer("n_iter", n_iter, 1, "repeats")
    speech = widest(psd_s)
    step = speech @ hermitian.inverse(_loaded(psd_n, diagonal_loading, diag_eps))
    vector = _at_reference("psd_s", speech, reference_channel)[..., None]
    for _ in range(n_iter - 1):
        vector = step @ vector
    return vector[..., 0].to(widen(psd_s).dtype)


def apply_beamforming(beamform_weights: Tensor, specgram: Tensor) -> Tensor:
    """Mix the channels of each frequency: ``w^H x``.

    Args:
        beamform_weights: Complex weights, ``(..., freq, channel)``.
        specgram: Complex values, ``(..., channel, freq, time)``.

    Returns:
        One channel, ``(..., freq, time)``, in the precision of ``specgram``.

    Example:
        >>> specgram = torch.randn(4, 201, 100, dtype=torch.complex64)
        >>> apply_beamforming(torch.full((201, 4), 0.25 + 0j), specgram).allclose(specgram.mean(0), atol=1e-6)
        True
    """
    check_tensor("specgram", specgram, 3, "(..., channel, freq, time)")
    bins = widen(specgram).transpose(-3, -2)
    _check_shape("beamform_weights", beamform_weights, list(bins.shape[:-1]), "specgram", specgram)
    check_complex("beamform_weights", beamform_weights)
    check_complex("specgram", specgram)
    return (beamform_weights.to(bins.dtype)[..., None].mH @ bins)[..., 0, :]
