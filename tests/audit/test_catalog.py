"""Every operation comes out clean in each property that it promises."""

import torch

from sonograd import backend, transforms
from sonograd.testing import audit
from tests.catalog import for_cases, one


def _not_promised(case):
    if case.surrogate:
        yield from ("gradcheck", "gradgradcheck")
    if case.discrete:
        yield from ("backward", "detached", "gradcheck", "gradgradcheck")
    if not case.names("signal"):
        yield "silence"
    if case.pools_batch or not case.has_batch:
        yield "batch"


@for_cases(quick=one)
def test_an_operation_is_clean(case):
    target, tensors = case.bind(case.build()), case.draw()
    report = audit(lambda tensors: target(**tensors), [tensors], skip=_not_promised(case))
    assert report.ok, str(report)
    assert not (report.skipped.keys() - {"batch"}), str(report)


def test_an_input_below_the_threshold_waits_for_no_compiler(monkeypatch):
    loads = []
    monkeypatch.setattr("sonograd._runtime.fused.is_trusted", lambda *arguments: loads.append(arguments))
    with backend("auto"):
        assert audit(transforms.MelSpectrogram(n_mels=40), torch.randn(2, 16000)).ok
    assert not loads
