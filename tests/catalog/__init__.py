"""One record for each public operation. The tests in ``properties`` run every row of the contract over all of them."""

import pytest

from tests.catalog import arrays, effects, features, filters, kaldi, losses, measurements, recipes, spectral, waveforms

FAMILIES = spectral, features, waveforms, filters, effects, arrays, measurements, kaldi, losses, recipes
OPERATIONS = [operation for family in FAMILIES for operation in family.OPERATIONS]
CASES = [case for operation in OPERATIONS for case in operation.cases]


def for_cases(*conditions):
    """Run a test for each ``case`` that takes tensors and meets all ``conditions``."""
    cases = [case for case in CASES if case.inputs and all(condition(case) for condition in conditions)]
    return pytest.mark.parametrize("case", cases, ids=str)


def is_static(case):
    """Whether the call can be planned without its values, as tracing, batching and the meta device need."""
    return not case.reads_values


def has_gradient(case):
    return not case.discrete


def has_batch(case):
    return case.has_batch


def has_tables(case):
    return case.is_module and not case.operation.has_state and bool(list(case.build().buffers()))
