"""The audit finds the known faults of torchaudio 2.11."""

import pytest
import torch

from sonograd.testing import audit

pytestmark = pytest.mark.recent

torchaudio = pytest.importorskip("torchaudio")
T = torchaudio.transforms


@pytest.mark.parametrize(
    ("check", "build", "shape", "has_line"),
    [
        ("backward", lambda: T.SlidingWindowCmn(norm_vars=True), (2, 110, 4), True),
        ("detached", lambda: torchaudio.functional.overdrive, (2, 400), True),
        ("silence", lambda: T.Spectrogram(power=0.5), (2, 4000), True),
        ("batch", lambda: T.MFCC(melkwargs={"n_mels": 40}), (2, 4000), False),
    ],
)
def test_a_known_fault(check, build, shape, has_line):
    (finding,) = audit(build(), 0.1 * torch.randn(shape), checks=[check]).findings
    assert (finding.location or "").startswith(torchaudio.__path__[0]) == has_line
