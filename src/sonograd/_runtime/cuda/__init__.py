"""What the CUDA kernels share: an FFT in shared memory, compiled for each size by NVRTC, and the means to launch it."""
