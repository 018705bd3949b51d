"""Train a small vocoder from mel features through Griffin-Lim, and write its audio before and after."""

import argparse
import importlib.util
from pathlib import Path

import torch
from torch import Tensor

import sonograd
from sonograd._core.framing import fit_length
from sonograd.cli import _voice
from sonograd.cli._errors import UsageError, blamed_on_user, checked_backend
from sonograd.cli._vocoder import CROP_LENGTH, HOP_LENGTH, Vocoder, train
from sonograd.losses import MultiResolutionSTFTLoss

_EXCERPT_SECONDS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "audio",
        nargs="*",
        type=Path,
        metavar="AUDIO",
        help=f"files to train on; up to {_EXCERPT_SECONDS} s of the first are written (default: a synthetic voice)",
    )
    parser.add_argument("--out", type=Path, default="sonograd-demo", help="folder to write to (default: %(default)s)")
    parser.add_argument("--steps", type=int, default=300, help="steps of training (default: %(default)s)")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")


def _choose_device(name: str | None) -> torch.device:
    with blamed_on_user(f"cannot use the device {name!r}: "):
        probe = torch.zeros(1, device=name or ("cuda" if torch.cuda.is_available() else "cpu"))
        probe.item()
    return probe.device


def _read(path: Path) -> tuple[Tensor, int]:
    with blamed_on_user():
        waveform, sample_rate = sonograd.load(path)
    if waveform.numel() == 0:
        raise UsageError(f"{str(path)!r} holds no samples")
    if not waveform.isfinite().all():
        raise UsageError(f"{str(path)!r} holds NaN or infinity")
    return waveform.mean(0), sample_rate


@torch.no_grad()
def _rebuild(model: Vocoder, criterion: MultiResolutionSTFTLoss, target: Tensor) -> tuple[Tensor, float]:
    """The model's version of ``target``, always from the same random phases, and its loss."""
    torch.manual_seed(0)
    rebuilt = model(fit_length(target, len(target) + -len(target) % HOP_LENGTH)[None])[0, : len(target)]
    return rebuilt.cpu(), criterion(rebuilt, target).item()


def _write(folder: Path, audio: dict[str, Tensor], sample_rate: int, titles: list[str], curve: list[float]) -> None:
    for name, waveform in audio.items():
        sonograd.save(folder / name, waveform, sample_rate, bits_per_sample=16)
    print(f"Wrote {', '.join(audio)} to {folder}")
    if importlib.util.find_spec("matplotlib") is None:
        print("Install matplotlib to get a picture too")
        return
    from sonograd.cli._picture import draw

    draw(folder / "demo.png", dict(zip(titles, audio.values(), strict=True)), sample_rate, curve)
    print(f"Drew {folder / 'demo.png'}")


def run(options: argparse.Namespace) -> int:
    """Run the demo."""
    from tqdm import tqdm  # only here, so that the doctor can report on a bare environment

    checked_backend()
    if options.steps < 1:
        raise UsageError(f"--steps must be at least 1, but got {options.steps}")
    device = _choose_device(options.device)
    recordings = [_read(path) for path in options.audio] or [(_voice.synthesize(), _voice.SAMPLE_RATE)]
    with blamed_on_user("cannot make the folder for --out: "):
        options.out.mkdir(parents=True, exist_ok=True)

    first, sample_rate = recordings[0]
    target = first[: _EXCERPT_SECONDS * sample_rate].to(device)
    clips = [clip.tile(-(-CROP_LENGTH // len(clip))).to(device) for clip, _ in recordings]
    torch.manual_seed(0)
    model, criterion = Vocoder().to(device), MultiResolutionSTFTLoss().to(device)

    print(f"Training on {device}; the first run compiles its kernels, which takes a few seconds", flush=True)
    before, loss_before = _rebuild(model, criterion, target)
    curve = []
    with tqdm(train(model, criterion, clips, options.steps), total=options.steps, unit="step") as progress:
        for loss in progress:
            curve.append(loss)
            progress.set_postfix(loss=f"{loss:.3f}", refresh=False)
    after, loss_after = _rebuild(model, criterion, target)
    print(f"Loss: {loss_before:.3f} before, {loss_after:.3f} after")

    audio = {"target.wav": target.cpu(), "before.wav": before, "after.wav": after}
    titles = ["Target", f"Before training (loss {loss_before:.2f})", f"After training (loss {loss_after:.2f})"]
    try:
        _write(options.out, audio, sample_rate, titles, curve)
    except OSError as error:
        raise UsageError(f"cannot write the results: {error}") from error
    return 0
