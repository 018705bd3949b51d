import pytest

import sonograd


@pytest.fixture(autouse=True)
def _kernels_at_any_size():
    with sonograd.backend("kernel"):
        yield
