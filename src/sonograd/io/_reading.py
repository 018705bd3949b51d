"""Which decoder reads a file, and what is said about a file that is not whole."""

import importlib
import warnings
from collections.abc import Callable
from contextlib import closing

from sonograd.io._containers import MP3_PACKET, Layout
from sonograd.io._decoder import UNREAD, Block, Decoder, UndecodableError
from sonograd.io._libsndfile import Libsndfile
from sonograd.io._links import links
from sonograd.io._source import Readable, describe, open_source

#: What to do with a decoder, given the number of frames in the links before its own.
_Job = Callable[[Decoder, int], list[Block]]


def _ffmpeg(layout: Layout) -> Decoder:
    try:
        importlib.import_module("av")
    except ImportError as error:
        name = layout.name or "kind of"
        raise UndecodableError(f"this {name} file needs PyAV: pip install 'sonograd[av]'") from error
    from sonograd.io._ffmpeg import FFmpeg

    return FFmpeg(layout)


def _does_better(decoder: Decoder, failed: Decoder) -> bool:
    """Whether it gets further than one that failed, or as far without failing."""
    if decoder.sample_rate != failed.sample_rate and failed.end != 0:  # FFmpeg gives all Opus at 48 kHz
        return False
    if decoder.end is None or failed.end is None:
        return decoder.end is None
    gain = decoder.end - failed.end
    if decoder.encoding == "MP3" and 0 < gain <= MP3_PACKET:  # FFmpeg makes up the rest of a cut packet, silently
        return False
    return gain > 0 or (decoder.failure is None and (failed.encoding, failed.failure) != ("FLAC", UNREAD))


def _run(layout: Layout, job: _Job, before: int) -> tuple[Decoder, list[Block], str | None]:
    """Use libsndfile, and then FFmpeg if that fails or leaves audio unread. Also say what is wrong with the file."""
    if layout.source.size == 0:
        raise UndecodableError("it is empty, or already read to its end")
    best: tuple[Decoder, list[Block]] | None = None
    reasons, promised = [], 0
    for library, make in (("libsndfile", Libsndfile), ("FFmpeg", _ffmpeg)):
        try:
            with closing(make(layout)) as decoder:
                result = job(decoder, before)
        except UndecodableError as error:
            reasons.append(f"{library}: {error}")
            continue
        promised = max(promised, decoder.promised)
        if best is None or _does_better(decoder, best[0]):
            best = decoder, result
        if decoder.failure is None:
            break
        reasons.append(UNREAD if decoder.failure == UNREAD else f"{library}: {decoder.failure}")
    why = "; ".join(reason.rstrip(".") for reason in dict.fromkeys(reasons))
    if best is None:
        raise UndecodableError(f"{'it is cut off' if layout.is_cut_off else 'no decoder takes it'} ({why})")
    decoder, result = best
    is_short = decoder.end is not None and (decoder.end < promised or layout.is_cut_off)
    # Around a damaged packet of FLAC, whose count is exact, FFmpeg can give another packet twice.
    has_excess = decoder.encoding == "FLAC" and 0 < promised < (decoder.end or 0)
    if not (is_short or has_excess or decoder.failure):
        return decoder, result, None
    damage = "is damaged or cut off"
    if is_short:
        damage += f", and gives only {decoder.end} frames"
    if decoder.failure:
        damage += f" ({why})"
    if decoder.end == 0:
        raise UndecodableError(f"it {damage}")
    return decoder, result, damage


def read(uri: Readable, job: _Job, is_whole: bool = False) -> tuple[Decoder, list[Block], int]:
    """Run ``job`` on each link, until it has enough. Return the first decoder, the blocks and the frames passed."""
    first, blocks, before, warning = None, [], 0, None
    with open_source(uri) as source:
        for link in links(source, is_whole):
            try:
                decoder, result, damage = _run(link, job, before)
                if first and decoder.kind() != first.kind():
                    raise UndecodableError(f"it changes to {decoder.kind()}")
            except UndecodableError as error:
                if not first:
                    raise RuntimeError(f"cannot read {describe(uri)} as audio: {error}") from None
                warning = f"goes on as another file after {before} frames, but {error}"
                break
            if damage and not warning:
                warning = f"goes on after {before} frames as another file, which {damage}" if first else damage
            first, before = first or decoder, before + (decoder.end or 0)
            blocks += result
            if decoder.end is None:
                break
    if warning:
        warnings.warn(f"{describe(uri)} {warning}; only the readable part is used", stacklevel=3)
    return first or decoder, blocks, before
