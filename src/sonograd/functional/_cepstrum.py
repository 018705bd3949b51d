"""The transform from log bands to cepstral coefficients."""

from torch import Tensor

from sonograd._core.tables import placed
from sonograd._design.dct import design_dct


def create_dct(n_mfcc: int, n_mels: int, norm: str | None) -> Tensor:
    """Build the matrix of the DCT-II, in float64, and return it in PyTorch's default dtype on its default device.

    Args:
        n_mfcc: The number of coefficients.
        n_mels: The number of bands.
        norm: ``"ortho"`` makes the columns orthonormal. With ``None`` they are twice a cosine, as in SciPy.

    Returns:
        The matrix ``(n_mels, n_mfcc)``, by which a row of bands is multiplied from the right.

    Example:
        >>> dct = create_dct(13, 40, "ortho")
        >>> torch.allclose(dct.T @ dct, torch.eye(13), atol=1e-6)
        True
    """
    return placed(design_dct(n_mfcc, n_mels, norm))
