"""Ten times the signal takes no more operations, and about ten times the memory."""

from tests.catalog import for_cases
from tests.measures import Recorder


@for_cases()
def test_growth_is_linear(case, device):
    def measure(factor):
        tensors = case.draw(device)
        tensors |= {name: tensors[name].tile(factor) for name in case.names("signal", "side")}
        with Recorder() as recorder:
            case.run_with_gradients(target, tensors)
        return len(recorder.names), recorder.bytes

    target = case.build(device)
    (few_operations, few_bytes), (operations, n_bytes) = measure(20), measure(200)
    assert operations == few_operations
    assert n_bytes <= 11 * few_bytes
