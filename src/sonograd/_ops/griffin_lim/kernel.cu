// Griffin-Lim's projection and its gradient; __init__.py has the formulas. The headers of the FFT come first.
// Each row has n_parts blocks. A block owns a stretch of the result, and computes every frame that reaches it.

constexpr float FLOOR = 1e-30f;

__device__ inline Layout unreflected(Layout layout) {
    layout.border = 0;
    return layout;
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, RESIDENT_BLOCKS)
    forward_kernel(float* summed, Index n_parts, const float* signal, const float* magnitude, Layout layout,
                   const float* window_values, Index win_length) {
    __shared__ Buffer buffers[BLOCK_FRAMES];
    const Window window{window_values, int(win_length)};
    const Index row = blockIdx.x / n_parts, offset = row * layout.length;
    const float* const rows[] = {signal + offset};

    const Stretch own = own_stretch(layout, n_parts);
    clear(summed + offset, own, layout.length, layout.length, n_parts);
    for (Index first = own.first_frame; first < own.stop_frame; first += BLOCK_FRAMES) {
        transform_frames(buffers + own_slot(), rows, first, layout, window);
        for_pairs([&](Place place) {
            const Index frame = row * layout.n_frames + frame_in(place.slot, layout, first);
            const float* const sizes = magnitude + frame * N_BINS;
            const BinPair x = bin_pair(buffers[place.slot], place);
            const Complex low = inverse_weight(place) * sizes[place.low()] * Polar(x.low, FLOOR).unit;
            const Complex high = inverse_weight(place) * sizes[place.high()] * Polar(x.high, FLOOR).unit;
            put_bin_pair_gradient(buffers[place.slot], place, {low, high});
        });
        add_adjoints(summed + offset, own, buffers, 1, first, unreflected(layout), window);
    }
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, RESIDENT_BLOCKS)
    backward_kernel(float* gradient, float* of_magnitude, const float* upstream, Index n_parts, const float* signal,
                    const float* magnitude, Layout layout, const float* window_values, Index win_length) {
    __shared__ Buffer buffers[BLOCK_FRAMES * 2];
    const Window window{window_values, int(win_length)};
    const Index row = blockIdx.x / n_parts, offset = row * layout.length;
    const float *const rows[] = {signal + offset}, *const of_rows[] = {upstream + offset};

    const Stretch own = own_stretch(layout, n_parts);
    clear(gradient + offset, own, layout.length, layout.length, n_parts);
    for (Index first = own.first_frame; first < own.stop_frame; first += BLOCK_FRAMES) {
        transform_frames(buffers + 2 * own_slot(), rows, first, layout, window);
        transform_frames(buffers + 2 * own_slot() + 1, of_rows, first, unreflected(layout), window);
        for_pairs([&](Place place) {
            const Index frame = first + place.slot;
            const Index line = (row * layout.n_frames + frame_in(place.slot, layout, first)) * N_BINS;
            // A frame belongs to the block that owns its anchor, or the last sample if that comes first.
            const Index anchor = least(frame * layout.hop_length, layout.length - 1);
            const bool is_own = frame < layout.n_frames && own.begin <= anchor && anchor < own.end;
            const auto bin_gradient = [&](unsigned k, Complex z, Complex of_new) {
                const Polar direction(z, FLOOR);
                const Complex turned = (inverse_weight(place) * of_new) * conj(direction.unit);
                if (is_own) of_magnitude[line + k] = turned.re;
                return -turned.im * (magnitude[line + k] * direction.inverse) * times_minus_i(direction.unit);
            };
            Buffer* const spectra = buffers + 2 * place.slot;
            const BinPair x = bin_pair(spectra[0], place), g = bin_pair(spectra[1], place);
            const Complex high = bin_gradient(place.high(), x.high, g.high);
            put_bin_pair_gradient(spectra[0], place, {bin_gradient(place.low(), x.low, g.low), high});
        });
        add_adjoints(gradient + offset, own, buffers, 2, first, layout, window);
    }
}
