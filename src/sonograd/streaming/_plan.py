"""From a module to its stages: the reach of each kind of module, and the settings that cannot be streamed."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NoReturn

from torch import nn

from sonograd import transforms
from sonograd._core.stft import Edges, choose_edges
from sonograd._kernels.dispatch import is_plain
from sonograd.compliance.kaldi._frames import count_samples, first_sample
from sonograd.functional._filter_banks import mdct_edge
from sonograd.functional._resample import reduce_rates
from sonograd.presets._log_mel import LogMel
from sonograd.presets._recognition import NeMoMel, WhisperMel
from sonograd.streaming._reach import Reach, of_frames, of_overlap_add
from sonograd.streaming._stages import Overlapping, Polyphase, Recursive, Stage, Synthesis


def plan(module: nn.Module) -> list[Stage]:
    """The stages of ``module`` as it is set now, or a ``ValueError`` that says why it has none."""
    stages = _stages(module)
    timed = [(stage.module, *stage.dims) for stage in stages if stage.dims]
    for (before, _, given), (after, wanted, _) in pairwise(timed):
        if given != wanted:
            reason = f"it looks for time on axis {wanted}, but {_name(before)} puts it on axis {given}"
            _refuse(after, reason, "give it a Stream of its own, and transpose the chunks between the two")
    return stages


def time_dim(stages: list[Stage]) -> int:
    """Where time is in the chunks that go in."""
    return next((stage.dims[0] for stage in stages if stage.dims), -1)


def kind_of(module: nn.Module) -> type[nn.Module]:
    """The class whose rule serves ``module``."""
    kind = next((kind for kind in type(module).__mro__ if kind in _RULES), None)
    if kind is None:
        reason = "it is not one of the modules that are known to need only a part of the clip"
        _refuse(module, reason, "if it treats each step alone, apply it to the stream's outputs")
    return kind


def _name(module: nn.Module) -> str:
    return type(module).__name__


def _refuse(module: nn.Module, reason: str, cure: str) -> NoReturn:
    raise ValueError(f"{_name(module)} cannot be streamed: {reason}; {cure}")


def _check_plain(module: nn.Module, kind: type[nn.Module]) -> None:
    if not (isinstance(module, kind) and is_plain(module, kind) and type(module).__call__ is kind.__call__):
        reason = f"it has hooks, or another forward than {kind.__name__}'s, which might look at the whole clip"
        _refuse(module, reason, f"stream a plain {kind.__name__}, and apply the rest to the outputs")


def _stages(module: nn.Module) -> list[Stage]:
    if isinstance(module, nn.Sequential):
        _check_plain(module, nn.Sequential)
        return [stage for part in module for stage in _stages(part)] or [_NOTHING]
    kind = kind_of(module)
    _check_plain(module, kind)
    return [_RULES[kind](module)]


def _reach_of(part: nn.Module, kind: type[nn.Module]) -> Reach:
    """The reach of a module inside another, which the user may have replaced."""
    _check_plain(part, kind)
    return _RULES[kind](part).reach


def _elementwise(module: nn.Module) -> Stage:
    return Stage(module, dims=None)


def _check_no_peak(module: nn.Module, top_db: float | None, cure: str) -> None:
    if top_db is not None:
        _refuse(module, f"top_db={top_db} puts a floor below the peak of the whole clip", cure)


def _decibels(module: transforms.AmplitudeToDB) -> Stage:
    _check_no_peak(module, module.top_db, "pass top_db=None")
    return _elementwise(module)


def _check_not_circular(module: nn.Module, name: str, mode: str) -> None:
    if mode == "circular":
        reason = f"{name}='circular' pads the start with the end of the whole clip"
        _refuse(module, reason, f"pass {name}='reflect', 'replicate' or 'constant'")


def _framed(module: transforms.Spectrogram | transforms.SpectralCentroid, edges: Edges) -> Stage:
    if edges.width > 0:
        _check_not_circular(module, "pad_mode", edges.mode)
    reach = of_frames(module.n_fft, module.hop_length, edges.width + module.pad)
    # To reflect the start takes the sample at `width`, which can lie just beyond the first frame.
    return Overlapping(module, reach._replace(least=max(int(edges.width - module.pad), 0) + 1))


def _edges(module: transforms.Spectrogram | transforms.InverseSpectrogram) -> Edges:
    return choose_edges(module.n_fft, module.hop_length, module.center, module.pad_mode, module.padding)


def _mel(module: transforms.MelSpectrogram | LogMel) -> Stage:
    _check_plain(module.mel_scale, transforms.MelScale)
    return Overlapping(module, _reach_of(module.spectrogram, transforms.Spectrogram))


def _cepstrum(module: transforms.MFCC | transforms.LFCC, reach: Reach, natural_log: str) -> Stage:
    if not getattr(module, natural_log):
        _check_plain(module.amplitude_to_DB, transforms.AmplitudeToDB)
        cure = f"pass {natural_log}=True, or set module.amplitude_to_DB.top_db = None"
        _check_no_peak(module, module.amplitude_to_DB.top_db, cure)
    return Overlapping(module, reach)


def _whisper(module: WhisperMel) -> Stage:
    _check_no_peak(module, module.top_db, "pass top_db=None to whisper_mel")
    return Overlapping(module, _mel(module).reach.waiting_for(module.hop_length - 1))


def _nemo(module: NeMoMel) -> Stage:
    if module.normalize is not None:
        reason = f"normalize='{module.normalize}' takes the mean and the deviation of the whole clip"
        _refuse(module, reason, "pass normalize=None to nemo_mel")
    if module.training and module.dither > 0:
        _refuse(module, _DITHER, "pass dither=0.0 to nemo_mel, or call module.eval()")
    reach = _mel(module).reach.waiting_for(module.hop_length - 1)
    # The pre-emphasis reads one sample further back, and the closing zeros depend on the count of all frames.
    return Overlapping(module, reach._replace(first=reach.first - 1).in_groups(max(module.pad_to, 1)))


def _kaldi(module: transforms.KaldiFbank) -> Stage:
    if module.subtract_mean:
        cure = "pass subtract_mean=False, and follow it with SlidingWindowCmn"
        _refuse(module, "subtract_mean takes the mean of the whole clip", cure)
    if module.min_duration > 0:
        _refuse(module, "min_duration judges the length of the whole clip", "pass min_duration=0.0")
    if module.dither != 0:
        _refuse(module, _DITHER, "pass dither=0.0")
    sizes = count_samples(module.sample_frequency, module.frame_length, module.frame_shift, True, module.snip_edges)
    return Overlapping(module, of_frames(sizes.frame, sizes.hop, -first_sample(sizes)), (-1, -2))


def _sliding_mean(module: transforms.SlidingWindowCmn) -> Stage:
    # Near either end of a clip the window does not shrink but moves, so an excerpt must keep all of it.
    size = int(module.cmn_window)
    ahead, least = ((size - 1) // 2, size) if module.center else (0, max(int(module.min_cmn_window), 1))
    return Overlapping(module, Reach(first=-max(size, least), last=ahead, least=least), (-2, -2))


def _deltas(module: transforms.ComputeDeltas) -> Stage:
    _check_not_circular(module, "mode", module.mode)
    width = (module.win_length - 1) // 2
    return Overlapping(module, of_frames(2 * width + 1, 1, width))


def _resample(module: transforms.Resample) -> Stage:
    n_in, n_out = reduce_rates(module.orig_freq, module.new_freq)
    if n_in == n_out or module.kernel is None:
        return Stage(module)
    taps = module.kernel.shape[-1]
    # Each row of a dense kernel spans a whole period, and the filter's width on each side of that.
    stage, width = (Polyphase, taps // 2) if module.kernel.dim() == 2 else (Overlapping, (taps + n_in) // 2)
    return stage(module, Reach(n_in, n_out, (1 - width) * n_out, width * n_out))


def _pqmf(module: transforms.PQMF) -> Stage:
    n_bands, _, size = module.analysis_filter.shape
    return Overlapping(module, of_frames(size, n_bands, size // 2).waiting_for(n_bands - 1))


def _lapped(module: transforms.MDCT | transforms.InverseMDCT, reach: Callable[[int, int, int], Reach]) -> Stage:
    size = module.window.shape[0]
    return Overlapping(module, reach(size, size // 2, mdct_edge(size, module.padding)))


_DITHER = "dither would draw other noise than it does for the whole clip"
_NOTHING = _elementwise(nn.Identity())
_RULES: dict[type[nn.Module], Callable[[Any], Stage]] = {
    nn.Identity: _elementwise,
    transforms.Vol: _elementwise,
    transforms.MuLawEncoding: _elementwise,
    transforms.MuLawDecoding: _elementwise,
    transforms.AmplitudeToDB: _decibels,
    transforms.MelScale: Stage,
    transforms.InverseMelScale: Stage,
    transforms.Spectrogram: lambda m: _framed(m, _edges(m)),
    transforms.SpectralCentroid: lambda m: _framed(m, Edges(m.n_fft // 2)),
    transforms.InverseSpectrogram: lambda m: Synthesis(m, of_overlap_add(m.n_fft, m.hop_length, _edges(m).width)),
    transforms.MelSpectrogram: _mel,
    transforms.MFCC: lambda m: _cepstrum(m, _reach_of(m.MelSpectrogram, transforms.MelSpectrogram), "log_mels"),
    transforms.LFCC: lambda m: _cepstrum(m, _reach_of(m.Spectrogram, transforms.Spectrogram), "log_lf"),
    LogMel: _mel,
    WhisperMel: _whisper,
    NeMoMel: _nemo,
    transforms.KaldiFbank: _kaldi,
    transforms.SlidingWindowCmn: _sliding_mean,
    transforms.ComputeDeltas: _deltas,
    transforms.Resample: _resample,
    transforms.PQMF: _pqmf,
    transforms.MDCT: lambda m: _lapped(m, of_frames),
    transforms.InverseMDCT: lambda m: _lapped(m, of_overlap_add),
    transforms.Preemphasis: lambda m: Overlapping(m, Reach(first=-1)),
    transforms.Deemphasis: Recursive,
    transforms.IIRFilter: Recursive,
}
