"""The command line."""

import json
import math
import re
import sys

import pytest
import torch

import sonograd
from sonograd.cli import main
from tests.kernels.faults import planted
from tests.measures import Recorder
from tests.signals import speech

for _package in ("soundfile", "matplotlib", "tqdm"):
    pytest.importorskip(_package)


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with sonograd.backend("auto"):
        yield


def _losses(output):
    return [float(value) for value in re.search(r"Loss: (\S+) before, (\S+) after", output).groups()]


def test_the_demo_learns_on_the_fused_kernel(device, tmp_path, capsys):
    with Recorder() as recorder:
        assert main(["demo", "--steps", "20", "--device", str(device)]) == 0
    output = capsys.readouterr().out
    before, after = _losses(output)
    assert after < 0.7 * before
    assert {"bands_forward", "istft_forward", "griffin_lim_forward", "griffin_lim_backward"} <= recorder.kernels
    assert not [name for name in recorder.names if "fft" in name]
    assert recorder.names.count("stft_loss_backward") == 20
    assert (tmp_path / "sonograd-demo/demo.png").read_bytes().startswith(b"\x89PNG")
    assert len({sonograd.load(f"sonograd-demo/{name}.wav")[0].shape for name in ("target", "before", "after")}) == 1


@pytest.mark.parametrize("clip", [torch.zeros(2, 30001), torch.full((1, 1), 0.5)], ids=["silence", "one sample"])
def test_the_demo_takes_odd_files_and_needs_no_matplotlib(clip, tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    sonograd.save("first.flac", clip, 44100)
    sonograd.save("second.wav", speech(3000)[0], 16000)
    assert main(["demo", "first.flac", "second.wav", "--steps", "2", "--out", "a/b"]) == 0
    assert all(map(math.isfinite, _losses(capsys.readouterr().out)))
    after, sample_rate = sonograd.load("a/b/after.wav")
    assert (after.shape, sample_rate) == ((1, clip.shape[1]), 44100)
    assert not (tmp_path / "a/b/demo.png").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.wav"], "missing.wav"),
        (["text.wav"], "cannot read 'text.wav' as audio"),
        (["empty.wav"], "'empty.wav' holds no samples"),
        (["nan.wav"], "'nan.wav' holds NaN"),
        (["--steps", "many"], "invalid int value: 'many'"),
        (["--steps", "0"], "--steps must be at least 1"),
        (["--device", "abacus"], "cannot use the device 'abacus'"),
        (["--device", "cuda:99"], "cannot use the device 'cuda:99'"),
        (["--out", "text.wav"], "cannot make the folder"),
    ],
)
def test_a_wrong_call_gets_one_line(arguments, message, tmp_path, capsys):
    (tmp_path / "text.wav").write_text("not audio")
    sonograd.save("empty.wav", torch.zeros(1, 0), 8000)
    pytest.importorskip("soundfile").write("nan.wav", [float("nan")] * 9, 8000, "FLOAT")
    assert main(["demo", *arguments]) == 2
    output = capsys.readouterr()
    (line,) = (output.out + output.err).splitlines()
    assert message in line
    assert not (tmp_path / "sonograd-demo").exists()


def test_doctor_reports_versions_and_kernels(capsys):
    assert main(["doctor"]) == 0
    output = capsys.readouterr().out
    assert torch.__version__ in output
    assert re.search(r"kernel, cpu +works", output)
    assert re.search(r"kernel, cuda:0 +works" if torch.cuda.is_available() else r"kernel, cuda +not used: \w", output)


@pytest.mark.parametrize("fault", ["zeroed", "too loud", "wrong gradient"])
def test_doctor_finds_one_wrong_frame(fault, capsys):
    with planted(fault, "bands", "cpu"):
        assert main(["doctor"]) == 1
    assert re.findall(r"(\w+) kernel, cpu +fails: it differs", capsys.readouterr().out) == ["bands"]


def test_doctor_says_why_a_kernel_fails(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "sonograd._ops.stft_loss.cpu", None)
    assert main(["doctor"]) == 1
    assert re.search(r"kernel, cpu +fails: ModuleNotFoundError: import of", capsys.readouterr().out)


FRONT_END = """
import torch

print("importing")


class Level(torch.nn.Module):
    def __init__(self, floor=0.0):
        super().__init__()
        self.floor = floor

    def forward(self, x):
        return (x.abs() + self.floor).log()


def distance(estimate, target, power=1):
    return (estimate - target).abs().pow(power).mean()


def build(floor=1.0):
    return Level(floor)


level, rate = Level(1.0), 16000
"""


@pytest.fixture
def front_end(tmp_path):
    (tmp_path / "front_end.py").write_text(FRONT_END)
    (tmp_path / "broken.py").write_text("raise SystemExit('no licence\\nfound')")
    yield (tmp_path / "front_end.py").resolve()
    sys.modules.pop("front_end", None)


@pytest.mark.parametrize("source", ["front_end.py", "front_end"])
def test_audit_reports_findings(source, front_end, capsys):
    assert main(["audit", f"{source}:Level", "--shape", "2,100"]) == 1
    assert f"silence at {front_end}:13" in capsys.readouterr().out
    assert main(["audit", f"{source}:Level", "--shape", "2,100", "--json"]) == 1
    assert [finding["check"] for finding in json.loads(capsys.readouterr().out)["findings"]] == ["silence"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["front_end.py:Level", "--args", '{"floor": 1e-5}'],
        ["front_end.py:Level", "--skip", "silence,autocast"],
        ["front_end.py:Level", "--checks", "device"],
        ["front_end.py:distance", "--args", '{"power": 2}', "--shape", "2,100"],
        ["front_end.py:build"],
        ["front_end.py:level"],
        ["sonograd.transforms:Spectrogram", "--args", '{"n_fft": 32}'],
        ["torch:tanh"],
    ],
    ids=" ".join,
)
def test_audit_passes_sound_code(arguments, front_end, capsys):
    assert main(["audit", *arguments, "--shape", "2,100"]) == 0
    assert capsys.readouterr().out.startswith("No findings.\nPassed: ")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["front_end.py"], "TARGET must be package.module:Name"),
        (["missing.py:Level"], "cannot import 'missing.py': there is no such file"),
        (["missing:Level"], "cannot import 'missing': No module named"),
        (["broken.py:Level"], "cannot import 'broken.py': no licence"),
        (["front_end.py:Missing"], "cannot find 'Missing' in 'front_end.py'"),
        (["front_end.py:rate"], "'front_end.py:rate' must be callable"),
        (["front_end.py:Level", "--args", '{"ceiling": 1}'], "cannot build 'front_end.py:Level': .*'ceiling'"),
        (["front_end.py:Level", "--args", "{floor: 1}"], "--args: must be a JSON object"),
        (["front_end.py:Level", "--args", "[1]"], "--args: must be a JSON object"),
        (["front_end.py:Level", "--shape", "2x100"], "--shape: must be positive sizes"),
        (["front_end.py:Level", "--shape", "2,0"], "--shape: must be positive sizes"),
        (["front_end.py:Level", "--skip", "speed"], "skip may name backward"),
        (["front_end.py:distance"], "fails on the inputs as they are: TypeError: .*'target'"),
    ],
)
def test_a_wrong_audit_gets_one_line(arguments, message, front_end, capsys):
    assert main(["audit", *arguments, "--shape", "2,100"]) == 2
    output = capsys.readouterr()
    (line,) = (output.out + output.err.removeprefix("importing\n")).splitlines()
    assert re.search(message, line)
