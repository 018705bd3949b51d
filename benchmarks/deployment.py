"""Time a log-mel front end in ONNX Runtime, and front ends on a stream, on one core."""

import argparse
import io
import warnings

import onnxruntime
import torch
import torchaudio
from torch import Tensor, nn

from benchmarks.measure import median_seconds
from sonograd import functional, load, transforms
from sonograd.streaming import Stream

_CPU, _SECONDS = torch.device("cpu"), 2.0
_MEL = {"n_fft": 400, "hop_length": 160, "n_mels": 80}


class _LogMel(nn.Module):
    def __init__(self, mel: nn.Module) -> None:
        super().__init__()
        self.mel = mel

    def forward(self, waveform: Tensor) -> Tensor:
        return self.mel(waveform).clamp_min(1e-10).log10()


def _session(module: nn.Module, dynamo: bool) -> onnxruntime.InferenceSession:
    example, file = (torch.randn(2, 4000),), io.BytesIO()
    if dynamo:
        shapes = ({0: "batch", 1: "time"},)
        program = torch.onnx.export(module, example, dynamic_shapes=shapes, verbose=False)
        file.write(program.model_proto.SerializeToString())
    else:
        axes = {"waveform": {0: "batch", 1: "time"}}
        torch.onnx.export(module, example, file, input_names=["waveform"], dynamic_axes=axes, dynamo=False)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(file.getvalue(), settings, providers=["CPUExecutionProvider"])


def _time_export(sessions: list[onnxruntime.InferenceSession]) -> None:
    theirs = _LogMel(torchaudio.transforms.MelSpectrogram(**_MEL)).eval()
    print("| Seconds | ONNX by dynamo, ms | ONNX by tracing, ms | torchaudio in eager mode, ms |")
    for seconds in (1, 10, 30):
        clip = torch.randn(1, 16000 * seconds)
        steps = [lambda each=each, clip=clip: each.run(None, {"waveform": clip.numpy()}) for each in sessions]
        times = median_seconds([*steps, lambda clip=clip: theirs(clip)], _CPU, _SECONDS)
        print(f"| {seconds} |", *(f"{1e3 * each:.2f} |" for each in times))


def _print_export_errors(front_end: nn.Module, sessions: list[onnxruntime.InferenceSession], paths: list[str]) -> None:
    print("\n| Clip | Largest error of ONNX by dynamo | By tracing |")
    for path in paths:
        clip = functional.resample(*load(path), 16000)
        results = [torch.from_numpy(each.run(None, {"waveform": clip.numpy()})[0]) for each in sessions]
        print(f"| {path} |", *(f"{(result - front_end(clip)).abs().max():.1e} |" for result in results))


def _time_streams() -> None:
    print("\n| Module | A chunk of 10 ms, ms |")
    for name, module, rate in (
        ("MelSpectrogram, 80 bands", transforms.MelSpectrogram(**_MEL), 16000),
        ("KaldiFbank, 80 bands", transforms.KaldiFbank(num_mel_bins=80), 16000),
        ("Resample(48000, 16000)", transforms.Resample(48000, 16000), 48000),
        ("IIRFilter of order 2", transforms.IIRFilter([1.0, -1.1, 0.4], [0.07, 0.14, 0.07]), 16000),
    ):
        stream, chunk = Stream(module), torch.randn(1, rate // 100)
        (seconds,) = median_seconds([lambda stream=stream, chunk=chunk: stream.push(chunk)], _CPU, _SECONDS)
        print(f"| {name} | {1e3 * seconds:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.deployment", description=__doc__)
    parser.add_argument("clips", nargs="*", metavar="AUDIO", help="files on which to compare ONNX with eager mode")
    clips = parser.parse_args().clips
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    front_end = _LogMel(transforms.MelSpectrogram(**_MEL)).eval()
    sessions = [_session(front_end, dynamo) for dynamo in (True, False)]
    _time_export(sessions)
    _time_streams()
    if clips:
        _print_export_errors(front_end, sessions, clips)


main()
