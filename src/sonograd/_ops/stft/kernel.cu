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

    for (Index first = blockIdx.x % n_parts * BLOCK_FRAMES; first < layout.n_frames; first += n_parts * BLOCK_FRAMES) {
        transform_frames(buffers + own_slot(), rows, first, layout, Window{window_values, N_FFT});
        for_pairs([&](Place place) {
            if (first + place.slot >= layout.n_frames) return;
            Complex* const bins = spectra + row * grid.row + (first + place.slot) * grid.frame;
            const BinPair x = bin_pair(buffers[place.slot], place);
            const float weight = inverts ? inverse_weight(place) : 1.0f;
            bins[place.high() * grid.bin] = weight * x.high;
            bins[place.low() * grid.bin] = weight * x.low;
        });
    }
}

// Each row has n_parts blocks. A block owns a stretch of the signal, and adds every frame that reaches it.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, RESIDENT_BLOCKS)
    synthesis_kernel(float* signal, const Complex* spectra, Grid grid, Index n_parts, const Index* lengths,
                     Layout whole, const float* window_values, Index inverts) {
    __shared__ Buffer buffers[BLOCK_FRAMES];
    const Index row = blockIdx.x / n_parts;
    signal += row * whole.length;
    const Layout layout = layout_of_row(whole, lengths, row, inverts);

    const Stretch own = own_stretch(layout, n_parts);
    clear(signal, own, layout.length, whole.length, n_parts);
    for (Index first = own.first_frame; first < own.stop_frame; first += BLOCK_FRAMES) {
        __syncthreads();
        for_pairs([&](Place place) {
            const Complex* const bins = spectra + row * grid.row + frame_in(place.slot, layout, first) * grid.frame;
            BinPair x{bins[place.low() * grid.bin], bins[place.high() * grid.bin]};
            if (place.low() == 0) x.low.im = x.high.im = 0.0f;  // these two bins are real
            const float weight = inverts ? inverse_weight(place) : 1.0f;
            put_bin_pair_gradient(buffers[place.slot], place, {weight * x.low, weight * x.high});
        });
        add_adjoints(signal, own, buffers, 1, first, layout, Window{window_values, N_FFT});
    }
}
