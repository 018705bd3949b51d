"""Beamformers keep the speech, and the online one keeps its state."""

import io

import pytest
import torch

from sonograd import functional as F
from sonograd import transforms as T
from sonograd.testing import assert_grad
from tests.measures import assert_near

SOLUTIONS = pytest.mark.parametrize("solution", ["ref_channel", "stv_evd", "stv_power"])


def _random(*shape):
    return torch.randn(shape, dtype=torch.complex64)


def _chunk():
    return _random(2, 3, 5, 12), torch.rand(2, 5, 12), torch.rand(2, 5, 12)


@SOLUTIONS
def test_speech_comes_out_as_the_reference_hears_it_and_an_interferer_does_not(solution, device):
    speech, interferer = _random(2, 4, 9, 1) * _random(2, 1, 9, 60)
    is_speech = (torch.arange(60) < 30).float().expand(9, 60)
    mixture = speech * is_speech + interferer * (1 - is_speech)
    got = T.MVDR(2, solution)(*(x.to(device) for x in (mixture, is_speech, 1 - is_speech)))
    assert_near(got, speech[2] * is_speech, 1e-4)


def test_the_principal_vector_is_eighs_but_for_its_phase(device):
    matrices = F.psd(_random(6, 40, 20)).to(device)
    want = torch.linalg.eigh(matrices.cdouble())[1][..., -1]
    assert_near(F.rtf_evd(matrices), want * want[..., :1].sgn().conj(), 1e-6)
    assert F.rtf_evd(torch.diag(torch.tensor([-5, -1, -2 + 0j]))).tolist() == [0, 1, 0]


def test_the_principal_vector_of_one_source_has_derivatives():
    assert_grad(lambda v: F.rtf_evd(v @ v.mH), _random(4, 1))


@pytest.mark.parametrize("level", [1e-27, 1e-24, 1.0])
def test_a_tie_for_the_principal_vector_has_a_finite_gradient(level):
    matrix = (level * torch.eye(3, dtype=torch.complex64)).requires_grad_()
    assert torch.autograd.grad(F.rtf_evd(matrix), matrix, _random(3))[0].isfinite().all()


@pytest.mark.parametrize("n_iter", [1, 4])
def test_power_iteration_agrees_with_torchaudio(n_iter):
    oracle, (speech, noise) = pytest.importorskip("torchaudio").functional, F.psd(_random(2, 3, 5, 30).cdouble())
    assert_near(F.rtf_power(speech, noise, -1, n_iter), oracle.rtf_power(speech, noise, -1, n_iter), 1e-12)


@SOLUTIONS
@pytest.mark.torchscript
def test_online_agrees_with_torchaudio_call_after_call(solution):
    oracle = pytest.importorskip("torchaudio").transforms
    ours, theirs = (library.MVDR(solution=solution, online=True) for library in (T, oracle))
    scripted = torch.jit.script(T.MVDR(solution=solution, online=True))
    for _ in range(3):
        chunk = _chunk()
        want = theirs(*chunk)
        assert_near(ours(*chunk), want, 1e-5)
        assert_near(scripted(*chunk), want, 1e-5)
    resumed = T.MVDR(solution=solution, online=True)
    resumed.load_state_dict(theirs.state_dict())
    assert_near(resumed(*chunk), theirs(*chunk), 1e-5)


def test_online_state_survives_casts_and_checkpoints_and_holds_no_graph():
    module, resumed, file = T.MVDR(online=True), T.MVDR(online=True), io.BytesIO()
    for _ in range(2):
        specgram, *masks = _chunk()
        module(specgram.requires_grad_(), *masks).abs().sum().backward()
    torch.save(module.state_dict(), file)
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert torch.equal(resumed.to(torch.float32).half()(specgram, *masks), module(specgram, *masks))
    with pytest.raises(ValueError, match=r"covariances \[2, 5, 3, 3\] as before, but got \[5, 3, 3\]"):
        module(specgram[0], masks[0][0], masks[1][0])


def test_online_on_masks_that_are_all_zero():
    module, (specgram, mask, _) = T.MVDR(online=True), _chunk()
    assert not any(module(specgram, 0 * mask, 0 * mask).any() for _ in range(2))


def test_the_mask_of_the_noise_may_be_left_out():
    specgram, mask, _ = _chunk()
    with pytest.warns(UserWarning, match="1 - mask_s"):
        assert torch.equal(T.MVDR()(specgram, mask), T.MVDR()(specgram, mask, 1 - mask))
