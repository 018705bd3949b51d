"""What the catalog says exports does so, for other batch sizes and lengths than its example's."""

import pytest
import torch

from tests.catalog import for_cases, one
from tests.export.exporters import Calling, by_dynamo, by_export, by_tracing
from tests.measures import assert_near

pytestmark = pytest.mark.recent


def _is_first_with_a_batch(case):
    return case is next((each for each in case.operation.cases if each.has_batch), None)


@for_cases(lambda case: case.operation.exports, _is_first_with_a_batch, quick=one)
@pytest.mark.parametrize("exporter", [by_export, by_dynamo, by_tracing])
def test_a_dynamic_batch_and_length(case, exporter):
    (name,), target = case.names("signal"), case.build()

    def draw(factor, copies):
        x = torch.cat([case.draw_longer("cpu", factor)[name]] * copies)
        return torch.view_as_real(x) if x.is_complex() else x

    def call(module, x):
        return case.bind(module or target)(**{name: x})

    module, example = Calling(target if case.is_module else None, call), draw(20, 1)
    time_axis = -2 if case.inputs[name].complex else case.inputs[name].time_axis
    graph = exporter(module, (example,), time_axis, example.shape[time_axis] // 2)
    for x in (draw(13, 2), draw(31, 3)):
        assert_near(graph(x), module(x), case.tolerance)
