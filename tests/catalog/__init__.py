"""One record for each public operation. The tests in ``properties`` run every row of the contract over all of them."""

import pytest

from tests.catalog import losses, spectral

OPERATIONS = [*spectral.OPERATIONS, *losses.OPERATIONS]
CASES = [case for operation in OPERATIONS for case in operation.cases]


def for_cases(applies=lambda case: True):
    """Run a test for each ``case`` that takes tensors and to which the test ``applies``."""
    return pytest.mark.parametrize("case", [case for case in CASES if case.inputs and applies(case)], ids=str)
