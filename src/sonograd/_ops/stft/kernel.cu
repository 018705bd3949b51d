// The STFT and its adjoint. A kernel that `inverts` gives the bins the weights of the inverse, and takes `lengths` for
// numbers of frames. The headers of the FFT come before this file.

__device__ inline Layout layout_of_row(Layout layout, const Index* lengths, Index row, bool inverts) {
    if (!inverts) return own_layout(layout, lengths, row);
    if (lengths != nullptr) layout.n_frames = lengths[row];
    return layout;
}

// Each row has n_parts blocks, which take turns at its frames. They leave the frames past its length as they are.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, RESIDENT_BLOCKS)
    analysis_kernel(Complex* spectra, Grid grid, const float* signal, Index n_parts, const Index* lengths,
                    Layout layout, const float* window_values, Index inverts) {
    __shared__ Buffer buffers[BLOCK_FRAMES];
    const Index row = blockIdx.x / n_parts;
    const float* const rows[] = {signal + row * layout.length};
    layout = layout_of_row(layout, lengths, row, inverts);
    const int slot = threadIdx.x / FRAME_THREADS;

    for (Index first = blockIdx.x % n_parts * BLOCK_FRAMES; first < layout.n_frames; first += n_parts * BLOCK_FRAMES) {
        transform_frames(buffers + slot, rows, first, layout, Window{window_values, N_FFT});
        if (first + slot >= layout.n_frames) continue;
        Complex* const bins = spectra + row * grid.row + (first + slot) * grid.frame;
        for (int k = threadIdx.x % FRAME_THREADS; k <= M / 2; k += FRAME_THREADS) {
            const BinPair x = bin_pair(buffers[slot], k);
            const float weight = inverts ? inverse_weight(k) : 1.0f;
            bins[(M - k) * grid.bin] = weight * x.high;
            bins[k * grid.bin] = weight * x.low;
        }
    }
}

// Each row has n_parts blocks. A block owns a stretch of the signal, and adds every frame that reaches it.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, RESIDENT_BLOCKS)
    synthesis_kernel(float* signal, const Complex* spectra, Grid grid, Index n_parts, const Index* lengths,
                     Layout layout, const float* window_values, Index inverts) {
    __shared__ Buffer buffers[BLOCK_FRAMES];
    const Index row = blockIdx.x / n_parts;
    signal += row * layout.length;
    layout = layout_of_row(layout, lengths, row, inverts);

    const Stretch own = own_stretch(layout, n_parts);
    for (Index first = own.first_frame; first < own.stop_frame; first += BLOCK_FRAMES) {
        const Complex* const bins = spectra + row * grid.row + own_frame(layout, first) * grid.frame;
        __syncthreads();
        for (int k = threadIdx.x % FRAME_THREADS; k <= M / 2; k += FRAME_THREADS) {
            BinPair x{bins[k * grid.bin], bins[(M - k) * grid.bin]};
            if (k == 0) x.low.im = x.high.im = 0.0f;  // these two bins are real
            const float weight = inverts ? inverse_weight(k) : 1.0f;
            put_bin_pair_gradient(buffers[threadIdx.x / FRAME_THREADS], k, {weight * x.low, weight * x.high});
        }
        add_adjoints(signal, own, buffers, 1, first, layout, Window{window_values, N_FFT});
    }
}
