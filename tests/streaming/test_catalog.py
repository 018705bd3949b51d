"""What the catalog says streams does so, and every other module is refused."""

import pytest
import torch

from sonograd.streaming import Stream
from tests.catalog import for_cases
from tests.measures import assert_near


@for_cases(lambda case: case.streams)
def test_chunks_add_up_to_the_whole(case, device):
    (name, recipe), *_ = case.inputs.items()
    module, clip = case.build(device), case.draw_longer(device, 5)[name]
    if recipe.time_axis == -2 and clip.shape[-1] == 2 and name == "spectrogram":
        clip, dim = torch.view_as_complex(clip), -1
    else:
        dim = recipe.time_axis
    stream = Stream(module)
    parts = [*map(stream.push, clip.tensor_split([0, 1, 2, 9, 9, 22], dim)), stream.flush()]
    assert_near(torch.cat(parts, case.operation.output_time_axis or dim), module(clip), case.tolerance)


@for_cases(lambda case: case.is_module and not case.streams)
def test_the_rest_is_refused(case):
    with pytest.raises(ValueError, match="cannot be streamed"):
        Stream(case.build())
