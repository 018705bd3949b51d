"""No CUDA kernel has a race, not even one that would leave its result alone."""

import pytest
import torch

import sonograd
from sonograd import functional as F
from sonograd import transforms as T
from sonograd._runtime.cuda.source import Unit
from tests.kernels.calls import CALLS, step
from tests.kernels.host import cuda_on_host
from tests.measures import Recorder

launch = pytest.importorskip("sonograd._runtime.cuda.launch")


def _trained_filter(x):
    a = torch.tensor([1.0, 0.3, 0.2], requires_grad=True)
    return F.lfilter(x, a, a.flip(0))


#: Warps that straddle frames, a frame across warps, rows that end early, and inputs that take several chunks.
OTHERS = {
    "mel of 400": lambda device: lambda x: T.MelSpectrogram(n_mels=40)(x, torch.tensor([4000, 150])),
    "mel of 1024": lambda device: T.MelSpectrogram(n_fft=1024, n_mels=80, power=1.0),
    "trained filter": lambda device: _trained_filter,
    "mel loss": lambda device: lambda x: sonograd.presets.dac_mel_loss(8000, [32, 512], [5, 40])(x, x.flip(0)),
    "inverse": lambda device: lambda x: T.InverseSpectrogram(400)(T.Spectrogram(power=None)(x)),
    "real rates": lambda device: T.Resample(44100, 16000),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS | OTHERS)
def test_forward_and_backward(name):
    with sonograd.backend("kernel"), cuda_on_host(watched=True), Recorder() as recorder:
        step((CALLS | OTHERS)[name]("cpu"), torch.randn(2, 4500))
    assert {name.rpartition("_")[2] for name in recorder.kernels} == {"forward", "backward"}


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("cells[0] = 1;", "another thread's write"),
        ("cells[t] = 1; __syncthreads(); const float x = cells[0]; if (t == 1) cells[0] = x;", "with a read"),
        ("if (blockIdx.x == 0) cells[t] = 1; out[2 * blockIdx.x + t] = cells[t];", "unwritten"),
        ("out[t] = 1;", "another block"),
        ("if (t == 0) __syncthreads();", "barrier was skipped"),
    ],
)
def test_a_planted_fault_is_found(body, fault):
    start = 'extern "C" void planted_kernel(float* out) { __shared__ float cells[2]; const int t = threadIdx.x;'
    with cuda_on_host(watched=True):
        program = launch.program(Unit(f"{start} {body} }}", 2), None)
        with pytest.raises(AssertionError, match=fault):
            program.launch("planted_kernel", 2, torch.zeros(4))
