"""Pickles of earlier releases name private paths that have since moved."""

import io
import pickle

import pytest
import torch

import sonograd
from sonograd import transforms as T
from sonograd.streaming import Stream

#: Public things by the path that their pickles hold.
OLD_PATHS = {
    "_kernels.dispatch": ["backend"],
    "functional._centroid": ["spectral_centroid"],
    "functional._cepstrum": ["create_dct"],
    "functional._deltas": ["compute_deltas"],
    "functional._noise": ["add_noise"],
    "losses._bands": ["MelSTFTLoss", "ChromaSTFTLoss"],
    "transforms._centroid": ["SpectralCentroid"],
    "transforms._convolution": ["Convolve", "FFTConvolve"],
    "transforms._decibels": ["AmplitudeToDB"],
    "transforms._deltas": ["ComputeDeltas"],
    "transforms._emphasis": ["Preemphasis", "Deemphasis"],
    "transforms._iir": ["IIRFilter"],
    "transforms._loudness": ["Loudness"],
    "transforms._mu_law": ["MuLawEncoding", "MuLawDecoding"],
    "transforms._noise": ["AddNoise"],
    "transforms._normalization": ["SlidingWindowCmn"],
    "transforms._stretch": ["TimeStretch"],
}


def _named(path, name):
    return f"csonograd.{path}\n{name}\n".encode()


@pytest.mark.parametrize(("path", "name"), [(path, name) for path, names in OLD_PATHS.items() for name in names])
def test_a_name_is_found_where_it_was(path, name):
    package = getattr(sonograd, path.partition(".")[0], sonograd)
    assert pickle.loads(_named(path, name) + pickle.STOP) is getattr(package, name)


def test_a_class_that_was_renamed_is_found():
    scale = sonograd.presets.dac_stft_loss().scales[0]
    assert pickle.loads(_named("losses._multi_scale_mel", "_Scale") + pickle.STOP) is type(scale)


def _instance(path, name, *fields):
    """What pickle makes of a stored instance of a class that is gone."""
    return pickle.loads(_named(path, name) + pickle.dumps(fields, 2)[2:-1] + pickle.NEWOBJ + pickle.STOP)


def test_a_loss_that_holds_its_edges_is_used_and_stored_again():
    loss, signals = sonograd.presets.audiocraft_mel_loss(8000, [64], 4), torch.randn(2, 2, 300)
    want = loss(*signals)
    loss.scales[0].edges = _instance("_core.stft", "Edges", 24, "reflect", True)
    torch.save(loss, file := io.BytesIO())
    assert torch.load(io.BytesIO(file.getvalue()), weights_only=False)(*signals) == want


def test_a_stream_that_holds_its_stages_goes_on():
    stream, chunk = Stream(T.Spectrogram(8)), torch.randn(30)
    stream.push(chunk)
    old = Stream.__new__(Stream)
    old.__setstate__(vars(stream) | {"_stages": [_instance("streaming._stages", "Overlapping")]})
    assert torch.equal(old.push(chunk), stream.push(chunk))
