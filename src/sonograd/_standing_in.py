"""Answering to the name ``torchaudio``."""

import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

from torch import Tensor

import sonograd
from sonograd._core.checks import check_choice
from sonograd._design import banks

if TYPE_CHECKING:
    from importlib.metadata import Distribution, DistributionFinder

_NAME, _VERSION = "torchaudio", "2.11.0"
_NOT_OFFERED = ("models", "pipelines", "datasets")


def _refuse(name: str) -> NoReturn:
    raise ModuleNotFoundError(
        f"{name} is not available: sonograd stands in for torchaudio here, and offers transforms, functional, "
        f"compliance.kaldi, load, save and info, but not {', '.join(_NOT_OFFERED)} or torchaudio's private modules",
        name=name,
    )


def _missing_attribute(name: str) -> NoReturn:
    if name in _NOT_OFFERED:
        _refuse(f"{_NAME}.{name}")
    raise AttributeError(f"module '{_NAME}', for which sonograd stands in, has no attribute '{name}'")


class _Finder:
    """Refuses the parts of torchaudio that are not in ``sys.modules``, and reports the package as installed."""

    @staticmethod
    def find_spec(name: str, *search: object) -> None:
        if name.startswith(f"{_NAME}."):
            _refuse(name)

    @staticmethod
    def find_distributions(context: "DistributionFinder.Context") -> Iterator["Distribution"]:
        from importlib.metadata import Distribution

        class StandIn(Distribution):
            def read_text(self, filename: str) -> str | None:
                texts = {
                    "METADATA": f"Metadata-Version: 2.1\nName: {_NAME}\nVersion: {_VERSION}\n",
                    "top_level.txt": _NAME,
                }
                return texts.get(filename)

            def locate_file(self, path: Any) -> Any:
                return Path(sonograd.__file__).parents[1] / path

        if context.name in (None, _NAME) and context.path is sys.path:
            yield StandIn()


def _hz_to_mel(freq: float, mel_scale: str = "htk") -> float:
    check_choice("mel_scale", mel_scale, ["htk", "slaney"])
    return banks.hz_to_mel(freq, mel_scale)


def _mel_to_hz(mels: Tensor, mel_scale: str = "htk") -> Tensor:
    check_choice("mel_scale", mel_scale, ["htk", "slaney"])
    return banks.mel_to_hz(mels, mel_scale)


def _exports(module: ModuleType) -> dict[str, Any]:
    return {name: getattr(module, name) for name in module.__all__}


def _add_module(name: str, contents: dict[str, Any]) -> ModuleType:
    module = sys.modules[name] = module_from_spec(ModuleSpec(name, None, origin="sonograd", is_package=name == _NAME))
    vars(module).update(contents)
    return module


def install_as_torchaudio() -> None:
    """Make ``import torchaudio`` give sonograd for the rest of this process, whether or not torchaudio is installed.

    This is for other people's libraries, so call it before importing them. They find ``transforms``, ``functional``,
    ``compliance.kaldi``, ``load``, ``save`` and ``info``, and the version 2.11.0, also in ``importlib.metadata``.
    ``models``, ``pipelines`` and ``datasets`` raise an ``ImportError`` that says why. A second call does nothing.

    Raises:
        RuntimeError: The real torchaudio has already been imported.

    Example:
        >>> install_as_torchaudio()  # doctest: +SKIP
        >>> import torchaudio  # doctest: +SKIP
        >>> torchaudio.transforms.MFCC is sonograd.transforms.MFCC  # doctest: +SKIP
        True
    """
    if _Finder in sys.meta_path:
        return
    if sys.modules.get(_NAME) is not None:
        raise RuntimeError(
            "torchaudio has already been imported, so sonograd cannot stand in for it; "
            "call sonograd.install_as_torchaudio() before importing any library that uses torchaudio"
        )
    offered = {name: getattr(sonograd, name) for name in ("AudioMetaData", "info", "load", "save")}
    offered |= {"load_with_torchcodec": sonograd.load, "save_with_torchcodec": sonograd.save}
    for name in ("compliance", "functional", "transforms"):
        offered[name] = sys.modules[f"{_NAME}.{name}"] = getattr(sonograd, name)
    sys.modules[f"{_NAME}.compliance.kaldi"] = sonograd.compliance.kaldi

    # torchaudio keeps its functions in two files, and some libraries import from those.
    functions = _exports(sonograd.functional) | {"_hz_to_mel": _hz_to_mel, "_mel_to_hz": _mel_to_hz}
    for name in ("functional", "filtering"):
        setattr(sonograd.functional, name, _add_module(f"{_NAME}.functional.{name}", functions))

    _add_module(_NAME, offered | {"__all__": list(offered), "__version__": _VERSION, "__getattr__": _missing_attribute})
    sys.meta_path.insert(0, _Finder)
