"""Which decoder reads a file, and what is said about a file that is not whole."""

import importlib
import warnings
from collections.abc import Callable
from contextlib import closing
from typing import TypeVar

from sonograd.io import _mp3
from sonograd.io._containers import format_name, is_cut_off
from sonograd.io._decoder import Decoder, UndecodableError
from sonograd.io._files import File, describe
from sonograd.io._libsndfile import Libsndfile
from sonograd.io._source import Source, open_source

_Result = TypeVar("_Result")


class _NeedsPyAVError(UndecodableError):
    pass


def _ffmpeg(source: Source) -> Decoder:
    try:
        importlib.import_module("av")
    except ImportError as error:
        name = format_name(source)
        subject = f"this {name} file" if name else "a format that libsndfile does not know"
        raise _NeedsPyAVError(f"{subject} needs PyAV: pip install 'sonograd[av]'") from error
    from sonograd.io._ffmpeg import FFmpeg

    return FFmpeg(source)


def _damage(source: Source, decoder: Decoder, promised: int) -> str | None:
    """What is wrong with the part of the file that the decoder went through."""
    if decoder.end is not None and (decoder.end < promised or is_cut_off(source)):
        return f"is damaged or cut off, and gives only {decoder.end} frames"
    # Around a damaged packet of FLAC, whose count is exact, FFmpeg can give another packet twice.
    has_excess = decoder.encoding == "FLAC" and 0 < promised < (decoder.end or 0)
    return "is damaged or cut off" if decoder.failure or has_excess else None


def _does_better(decoder: Decoder, failed: Decoder) -> bool:
    """Whether it gets further than one that failed, or as far without failing."""
    if decoder.end is None or failed.end is None:
        return decoder.end is None
    gain = decoder.end - failed.end
    if decoder.encoding == "MP3" and 0 < gain <= _mp3.PACKET:  # FFmpeg makes up the rest of a cut packet, silently
        return False
    return gain > 0 or decoder.failure is None


def _explain(reasons: list[str]) -> str:
    return "; ".join(reason.rstrip(".") for reason in reasons)


def _run(source: Source, name: str, job: Callable[[Decoder], _Result]) -> tuple[_Result, str | None]:
    """The result, and a warning to go with it."""
    if source.size == 0:
        raise RuntimeError(f"cannot read {name} as audio: it is empty, or already read to its end")
    best: tuple[Decoder, _Result] | None = None
    reasons, promised = [], 0
    for library, make in (("libsndfile", Libsndfile), ("FFmpeg", _ffmpeg)):
        try:
            with closing(make(source)) as decoder:
                result = job(decoder)
        except UndecodableError as error:
            reasons.append(str(error) if isinstance(error, _NeedsPyAVError) else f"{library}: {error}")
            continue
        promised = max(promised, decoder.promised)
        if best is None or _does_better(decoder, best[0]):
            best = decoder, result
        if decoder.failure is None:
            break
        reasons.append(f"{library}: {decoder.failure}")
    if best is None:
        verdict = "it is cut off" if is_cut_off(source) else "no decoder takes it"
        raise RuntimeError(f"cannot read {name} as audio: {verdict} ({_explain(reasons)})")
    decoder, result = best
    damage = _damage(source, decoder, promised)
    if damage is None:
        return result, None
    damage += f" ({_explain(reasons)})" if decoder.failure else ""
    if decoder.end == 0:
        raise RuntimeError(f"cannot read {name} as audio: it {damage}")
    return result, f"{name} {damage}; only the readable part is used"


def read(uri: File, job: Callable[[Decoder], _Result]) -> _Result:
    """Run ``job`` on libsndfile, and again on FFmpeg if that fails to open the file or to decode it."""
    with open_source(uri) as source:
        result, warning = _run(source, describe(uri), job)
    if warning is not None:
        warnings.warn(warning, stacklevel=3)
    return result
