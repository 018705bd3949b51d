"""Tests on inputs that Hypothesis chooses. Where it is missing, they skip, and the rest of their file still runs."""

import pytest

try:
    import hypothesis
    from hypothesis import strategies as st
except ImportError:
    hypothesis = st = None


def randomized(n_examples):
    """Run a test this many times, with an argument ``data`` to draw from."""
    if hypothesis is None:
        return pytest.mark.skip(reason="needs Hypothesis")
    return lambda test: hypothesis.given(data=st.data())(hypothesis.settings(max_examples=n_examples)(test))
