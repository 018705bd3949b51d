"""Bad arguments get an error that names them."""

import inspect

import pytest

from tests.catalog import OPERATIONS

REFUSALS = [
    pytest.param(operation.cases[0], refusal, id=f"{operation.name}-{'-'.join(refusal.changes)}")
    for operation in OPERATIONS
    for refusal in operation.refusals
]


def _call(case, changes):
    found, arguments = case.operation.find(), case.draw() | case.options | case.call_options | changes
    if not case.is_module:
        return found(**arguments)
    forward = type(case.build()).forward
    of_forward = {name: arguments.pop(name) for name in inspect.signature(forward).parameters if name in arguments}
    return found(**arguments)(**of_forward)


@pytest.mark.parametrize(("case", "refusal"), REFUSALS)
def test_refusal(case, refusal):
    with pytest.raises(refusal.error, match=refusal.message):
        _call(case, refusal.changes)
