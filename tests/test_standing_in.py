"""``install_as_torchaudio`` changes the process, so each test starts its own."""

import pytest

from tests.measures import run_python

#: Hides the real torchaudio from the import system and from ``importlib.metadata``.
UNINSTALL = """
import sys
from importlib.machinery import PathFinder

class Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, *rest):
        return None if name == "torchaudio" else super().find_spec(name, *rest)

    @staticmethod
    def find_distributions(*context):
        return (each for each in PathFinder.find_distributions(*context) if each.name != "torchaudio")

sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
"""

USE = """
import importlib.metadata, importlib.util, pickle, pytest, sonograd, torch
sonograd.install_as_torchaudio()
sonograd.install_as_torchaudio()

import torchaudio
import torchaudio.compliance.kaldi as kaldi
import torchaudio.functional as F
from torchaudio import info, load, save
from torchaudio.functional.filtering import lfilter
from torchaudio.functional.functional import _hz_to_mel, _mel_to_hz
from torchaudio.transforms import MFCC

assert (MFCC, lfilter, load) == (sonograd.transforms.MFCC, sonograd.functional.lfilter, sonograd.load)
assert kaldi is torchaudio.compliance.kaldi is sonograd.compliance.kaldi and kaldi._next_power_of_2(400) == 512
assert F.functional.deemphasis is F.deemphasis
assert round(_hz_to_mel(1000.0)) == 1000 and _mel_to_hz(torch.tensor([15.0]), mel_scale="slaney") == 1000
assert type(pickle.loads(pickle.dumps(torchaudio.transforms.Spectrogram()))) is sonograd.transforms.Spectrogram

assert torchaudio.__version__ == importlib.metadata.version("torchaudio") == "2.11.0"
assert importlib.util.find_spec("torchaudio") is torchaudio.__spec__
assert "torchaudio" in importlib.metadata.packages_distributions()["torchaudio"]
assert not hasattr(torchaudio, "sox_effects")
importlib.invalidate_caches()
importlib.metadata.entry_points()

for name in ("models", "pipelines", "datasets"):
    for statement in ("import torchaudio.{}", "from torchaudio import {}", "import torchaudio.{}.x", "torchaudio.{}"):
        with pytest.raises(ImportError, match=f"torchaudio.{name} is not available: sonograd stands in"):
            exec(statement.format(name))
"""


@pytest.mark.parametrize("prelude", ["", UNINSTALL], ids=["installed", "not installed"])
@pytest.mark.slow
def test_other_libraries_find_sonograd(prelude):
    result = run_python("-W", "error", "-c", prelude + USE)
    assert (result.returncode, result.stderr) == (0, "")


def test_it_is_too_late_after_the_real_one_was_imported():
    pytest.importorskip("torchaudio")
    result = run_python("-c", "import torchaudio, sonograd; sonograd.install_as_torchaudio()")
    assert "RuntimeError: torchaudio has already been imported" in result.stderr
