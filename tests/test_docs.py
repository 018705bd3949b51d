"""The examples in docstrings and in the manual run, and show what they return."""

import doctest
import re
from pathlib import Path

import pytest
import torch

import sonograd

ROOT = Path(__file__).parents[1]
SPACES = (sonograd, sonograd.functional, sonograd.transforms, sonograd.losses, sonograd.testing)
PUBLIC = {name: found for space in SPACES for name in space.__all__ if callable(found := getattr(space, name))}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    pytest.importorskip("soundfile")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_example(name):
    names = {"torch": torch, "sonograd": sonograd, **PUBLIC}
    failed, tried = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, None)
    )
    assert tried > 0
    assert failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    text, names = page.read_text("utf-8"), {}
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, names)
    assert all((page.parent / target).exists() for target in re.findall(r"\]\((?!http)([^)#]+)", text))
