"""Time each operation beside torchaudio's from one clip of 0.1 s upward, and show where it is slower."""

import argparse
import re
import warnings
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

import sonograd
from benchmarks.measure import median_seconds
from benchmarks.workload import Workload

_RATE = 16000
#: Clips, and the seconds in each.
_SIZES = ((1, 0.1), (1, 0.3), (1, 1.0), (1, 3.0), (8, 10.0))

#: A loss that counts must be above both of these.
_SLACK, _SLACK_SECONDS = 0.1, 50e-6

_Inputs = Callable[[Tensor], list[Tensor]]
_Call = tuple[str, dict[str, object], _Inputs]


def _clip(noise: Tensor) -> list[Tensor]:
    return [noise]


def _and(*others: Tensor) -> _Inputs:
    return lambda noise: [noise, *others]


def _through(module: torch.nn.Module) -> _Inputs:
    return lambda noise: [module(noise)]


def _calls() -> Iterator[_Call]:
    transforms, rate, bands = sonograd.transforms, {"sample_rate": _RATE}, {"n_mels": 80}
    spectrum, power = _through(transforms.Spectrogram(power=None)), _through(transforms.Spectrogram())
    mel = _through(transforms.MelSpectrogram(**bands))
    biquad = _and(torch.tensor([1.0, -1.1, 0.4]), torch.tensor([0.07, 0.14, 0.07]))
    modules: list[_Call] = [
        ("Spectrogram", {}, _clip),
        ("Spectrogram", {"power": 1.0}, _clip),
        ("Spectrogram", {"power": None}, _clip),
        ("InverseSpectrogram", {}, spectrum),
        ("GriffinLim", {"n_iter": 8}, power),
        ("MelSpectrogram", bands, _clip),
        ("MelScale", bands, power),
        ("InverseMelScale", {"n_stft": 201, "n_mels": 40}, _through(transforms.MelSpectrogram(n_mels=40))),
        ("MFCC", {"melkwargs": bands}, _clip),
        ("LFCC", {}, _clip),
        ("SpectralCentroid", rate, _clip),
        ("AmplitudeToDB", {"top_db": 80.0}, mel),
        ("ComputeDeltas", {}, mel),
        ("SlidingWindowCmn", {}, lambda noise: [mel(noise)[0].mT]),
        ("FrequencyMasking", {"freq_mask_param": 20}, mel),
        ("TimeMasking", {"time_mask_param": 5}, mel),
        ("SpecAugment", {"n_time_masks": 2, "time_mask_param": 5, "n_freq_masks": 2, "freq_mask_param": 20}, mel),
        ("TimeStretch", {"fixed_rate": 1.25}, spectrum),
        ("PitchShift", {**rate, "n_steps": 12}, _clip),
        ("Resample", {"orig_freq": 48000, "new_freq": 16000}, _clip),
        ("Resample", {"orig_freq": 44100, "new_freq": 16000}, _clip),
        ("Resample", {"orig_freq": 8000, "new_freq": 16000}, _clip),
        ("Speed", {"orig_freq": _RATE, "factor": 1.1}, _clip),
        ("MuLawEncoding", {}, _clip),
        ("MuLawDecoding", {}, _through(transforms.MuLawEncoding())),
        ("Fade", {"fade_in_len": 400, "fade_out_len": 400}, _clip),
        ("Vol", {"gain": 0.5}, _clip),
        ("AddNoise", {}, lambda noise: [noise, torch.randn_like(noise), torch.ones(len(noise))]),
        ("Convolve", {}, lambda noise: [noise, torch.randn(1, 31)]),
        ("FFTConvolve", {}, lambda noise: [noise, torch.randn(1, 1000)]),
        ("Preemphasis", {}, _clip),
        ("Deemphasis", {}, _clip),
    ]
    functions: list[_Call] = [
        ("resample", {"orig_freq": 44100, "new_freq": 16000}, _clip),
        ("lfilter", {}, biquad),
        ("filtfilt", {}, biquad),
        ("lowpass_biquad", {**rate, "cutoff_freq": 1000.0}, _clip),
        ("equalizer_biquad", {**rate, "center_freq": 1000.0, "gain": 3.0}, _clip),
        ("gain", {"gain_db": 3.0}, _clip),
        ("contrast", {}, _clip),
        ("dcshift", {"shift": 0.1}, _clip),
        ("overdrive", {}, _clip),
        ("dither", {}, _clip),
        ("detect_pitch_frequency", {**rate, "win_length": 5}, _clip),
        ("psd", {}, spectrum),
    ]
    yield from ((f"transforms.{name}", *rest) for name, *rest in modules)
    yield from ((f"functional.{name}", *rest) for name, *rest in functions)
    yield from ((f"compliance.kaldi.{name}", {}, _clip) for name in ("spectrogram", "fbank", "mfcc"))


def _cell(ours: float, theirs: float) -> tuple[str, bool]:
    is_slower = ours - theirs > max(_SLACK * theirs, _SLACK_SECONDS)
    return f"{1e6 * ours:,.0f} / {1e6 * theirs:,.0f}" + " SLOWER" * is_slower, is_slower


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sizes", description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--only", default="", metavar="REGEX", help="the operations to time")
    parser.add_argument("--backward", action="store_true", help="time the backward pass too, where both have one")
    parser.add_argument("--seconds", type=float, default=0.2, help="time for each cell (default: %(default)s)")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    print(f"Microseconds, ours / torchaudio's, on {options.device} with {torch.get_num_threads()} threads\n")
    print(f"| {'Operation':<44} |", *(f"{f'{clips} x {seconds} s':<24} |" for clips, seconds in _SIZES))
    n_slower = n_cells = 0
    for name, settings, inputs in _calls():
        title = f"{name.partition('.')[2]} {' '.join(map(str, settings.values()))}"[:44]
        if not re.search(options.only, title):
            continue
        cells = []
        for clips, seconds in _SIZES:
            shape = clips, round(seconds * _RATE)
            try:
                steps = Workload(title, name, shape, settings, options.backward, inputs=inputs).steps(options.device)
                cell, is_slower = _cell(*median_seconds(list(steps.values()), options.device, options.seconds))
            except RuntimeError:
                if not options.backward:
                    raise
                cell = "no gradient"
            else:
                n_slower, n_cells = n_slower + is_slower, n_cells + 1
            cells.append(cell)
        print(f"| {title:<44} |", *(f"{cell:<24} |" for cell in cells), flush=True)
    print(f"\n{n_slower} of {n_cells} are slower by more than {_SLACK:.0%} and {1e6 * _SLACK_SECONDS:.0f} microseconds")
    return 0


raise SystemExit(main())
