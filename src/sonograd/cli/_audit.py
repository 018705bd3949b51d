"""Look for gradient and device faults in a module or function."""

import argparse
import importlib
import inspect
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from itertools import takewhile
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from sonograd.cli._errors import UsageError, blamed_on_user
from sonograd.testing import audit
from sonograd.testing._isolation import replaced, replayable_draws


def _shape(text: str) -> list[int]:
    sizes = [size.strip() for size in text.split(",")]
    if not all(size.isdecimal() and int(size) > 0 for size in sizes):
        raise argparse.ArgumentTypeError(f"must be positive sizes such as 2,16000, but got {text!r}")
    return [int(size) for size in sizes]


def _keywords(text: str) -> dict[str, Any]:
    try:
        keywords = json.loads(text)
    except ValueError:
        keywords = None
    if not isinstance(keywords, dict):
        raise argparse.ArgumentTypeError(f"""must be a JSON object such as '{{"n_fft": 512}}', but got {text!r}""")
    return keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("target", metavar="TARGET", help="package.module:Name or path/to/file.py:Name")
    parser.add_argument(
        "--args", type=_keywords, default={}, metavar="JSON", help="keyword arguments of the class or function"
    )
    parser.add_argument(
        "--shape", type=_shape, action="append", required=True, help="of an input, such as 2,16000; once for each"
    )
    for option, words in (("--checks", "the checks to run (default: all)"), ("--skip", "checks to leave out")):
        parser.add_argument(option, type=lambda text: text.split(","), action="extend", metavar="A,B", help=words)
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def _import_file(path: Path) -> ModuleType:
    """Run a file beside its neighbours, but not as ``__main__``. One that is in a package may import from that."""
    if not (path := path.resolve()).is_file():
        raise FileNotFoundError("there is no such file")
    sys.path.insert(0, str(path.parent))
    packages = list(takewhile(lambda folder: (folder / "__init__.py").is_file(), path.parents))
    if packages:
        sys.path.insert(0, str(packages[-1].parent))
    # A name of its own keeps a file such as signal.py from being taken for the standard module.
    name = ".".join([*(folder.name for folder in reversed(packages)), f"_audited_{path.stem}"])
    loader = SourceFileLoader(name, str(path))
    module = sys.modules[name] = module_from_spec(ModuleSpec(name, loader, origin=str(path)))
    module.__file__ = str(path)
    loader.exec_module(module)
    return module


def _find(target: str) -> Any:
    source, _, name = target.rpartition(":")
    if not source or not name:
        raise UsageError(f"TARGET must be package.module:Name or path/to/file.py:Name, but got {target!r}")
    with blamed_on_user(f"cannot import {source!r}: "):
        module = _import_file(Path(source)) if source.endswith(".py") else importlib.import_module(source)
    with blamed_on_user(f"cannot find {name!r} in {source!r}: "):
        return attrgetter(name)(module)


def _is_builder(found: Callable[..., Any], keywords: dict[str, Any]) -> bool:
    """Whether ``found`` is a class, or a function that leaves no argument for an input."""
    if not inspect.isfunction(found):
        return inspect.isclass(found)
    signature = inspect.signature(found)
    try:
        signature.bind(**keywords)
    except TypeError:
        return False
    return all(parameter.kind != parameter.VAR_POSITIONAL for parameter in signature.parameters.values())


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """Keep what the user's code prints out of the report, and what its child processes do, such as a compiler."""
    sys.stdout.flush()
    stdout = os.dup(1)
    try:
        os.dup2(2, 1)
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(stdout, 1)
        os.close(stdout)


def run(options: argparse.Namespace) -> int:
    """Print the report. The status is 1 if there are findings."""
    with _output_to_stderr(), replaced(sys, "path", [str(Path.cwd()), *sys.path]), replayable_draws():
        torch.default_generator.manual_seed(0)
        target, keywords = _find(options.target), options.args
        if _is_builder(target, keywords):
            with blamed_on_user(f"cannot build {options.target!r}: "):
                target, keywords = target(**keywords), {}
        if not callable(target):
            raise UsageError(f"{options.target!r} must be callable, but it gives a {type(target).__name__}")
        with blamed_on_user():
            inputs = [2 * torch.rand(shape) - 1 for shape in options.shape]
            report = audit(target, inputs, kwargs=keywords, checks=options.checks, skip=options.skip)
    print(report.to_json() if options.json else report)
    return 0 if report.ok else 1
