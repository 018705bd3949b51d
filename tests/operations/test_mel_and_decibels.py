"""Mel banks and decibels."""

import pytest
import torch

from sonograd import functional, transforms
from tests.measures import assert_near


def test_triangles_sum_to_one_between_the_outer_peaks():
    bank = functional.melscale_fbanks(1025, 0, 8000, 40, 16000)
    first, last = bank[:, 0].argmax() + 1, bank[:, -1].argmax() - 1
    assert_near(bank[first:last].sum(1), torch.ones(last - first), 1e-6)


def test_slaneys_norm_gives_unit_area():
    bank = functional.melscale_fbanks(16001, 0, 8000, 20, 16000, "slaney", "slaney")
    assert_near(0.5 * bank.sum(0), torch.ones(20), 1e-4)


def test_empty_bands_are_announced():
    with pytest.warns(UserWarning, match="4 of the 128 mel bands hold none of the 201 frequency bins"):
        assert (transforms.MelScale().fb.sum(0) == 0).sum() == 4


def test_the_bank_compiles_and_is_made_on_the_default_device():
    arguments = (201, 0.0, 8000.0, 40, 16000)
    compiled = torch.compile(functional.melscale_fbanks, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(*arguments), functional.melscale_fbanks(*arguments))
    with torch.device("meta"):
        assert functional.melscale_fbanks(*arguments).is_meta


@pytest.mark.parametrize(
    ("shape", "per_item", "floors"),
    [
        ((2, 1, 1), False, [20, 0]),
        ((2, 1, 1), True, [20, -40]),
        ((2, 1, 1, 1), False, [20, -40]),
        ((1, 2, 1, 1), True, [20, 0]),
        ((1, 2, 1, 1, 1), False, [20, -40]),
        ((1, 2, 1, 1, 1), True, [20, 0]),
        ((2, 1), True, [20, 0]),
        ((2,), True, [20, 0]),
    ],
)
def test_which_values_share_a_peak(shape, per_item, floors):
    decibels = transforms.AmplitudeToDB(top_db=20, per_item=per_item)(torch.tensor([100, 1e-4]).view(shape))
    assert decibels.flatten().tolist() == pytest.approx(floors)


def test_decibels_there_and_back():
    magnitudes = torch.tensor([1, 20, 3000])
    assert_near(functional.DB_to_amplitude(transforms.AmplitudeToDB("magnitude")(magnitudes), 1, 0.5), magnitudes, 1e-6)


def test_no_amin_leaves_float64_its_range():
    decibels = functional.amplitude_to_DB(torch.tensor([1e-48, 0.0], dtype=torch.float64), 10.0, 0.0, 0.0)
    assert decibels.tolist() == pytest.approx([-480, -3000])
