// The levels or bands of a signal, and their gradient. The headers of the FFT and of this folder come before this file,
// and a preamble that says whether there is a bank (HAS_BANK), a floor or an offset (GUARDS), and cleaning (CLEANS).

__device__ __forceinline__ void analyse(Buffer* spectrum, const float* row, Index first, Layout layout, Window window,
                                        Cleaning cleaning) {
    if constexpr (CLEANS) {
        transform_clean_frames(spectrum, row, first, layout, window, cleaning);
    } else {
        const float* const rows[] = {row};
        transform_frames(spectrum, rows, first, layout, window);
    }
}

// Each row has n_parts blocks, which take turns at its frames. They leave the frames past its length as they are.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, RESIDENT_BLOCKS)
    forward_kernel(float* bands, Index n_parts, const float* signal, const Index* lengths, Layout layout,
                   const float* window_values, Index win_length, const float* packed, Index width, float exponent,
                   float power_floor, float power_offset, float mean_weight, float emphasis) {
    __shared__ Buffer buffers[BLOCK_FRAMES];
    __shared__ float levels[BLOCK_FRAMES][N_BINS];
    const Window window{window_values, int(win_length)};
    const Level<GUARDS> level{exponent, power_floor, power_offset};
    const Index row = blockIdx.x / n_parts;
    signal += row * layout.length;
    bands += row * layout.n_frames * width;
    layout = own_layout(layout, lengths, row);
    const unsigned slot = own_slot();

    for (Index first = blockIdx.x % n_parts * BLOCK_FRAMES; first < layout.n_frames; first += n_parts * BLOCK_FRAMES) {
        analyse(buffers + slot, signal, first, layout, window, {mean_weight, emphasis});
        for_pairs([&](Place place) {
            const BinPair x = bin_pair(buffers[place.slot], place);
            levels[place.slot][place.high()] = level(x.high);
            levels[place.slot][place.low()] = level(x.low);
        });
        __syncthreads();
        const int n_own = first + slot < layout.n_frames ? width : 0;
        for (int i = own_lane(); i < n_own; i += FRAME_THREADS) {
            bands[(first + slot) * width + i] =
                HAS_BANK ? PackedBank{packed, int(width)}.bands().sum(i, levels[slot]) : levels[slot][i];
        }
    }
}

// Each row has n_parts blocks. A block owns a stretch of the gradient, and computes every frame that reaches it.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, RESIDENT_BLOCKS)
    backward_kernel(float* gradient, const float* upstream, Grid grid, Index n_parts, const float* signal,
                    const Index* lengths, Layout whole, const float* window_values, Index win_length,
                    const float* packed, Index width, float exponent, float power_floor, float power_offset,
                    float mean_weight, float emphasis) {
    __shared__ Buffer buffers[BLOCK_FRAMES];
    const Window window{window_values, int(win_length)};
    const Level<GUARDS> level{exponent, power_floor, power_offset};
    const Index row = blockIdx.x / n_parts, offset = row * whole.length;
    const Layout layout = own_layout(whole, lengths, row);

    const Stretch own = own_stretch(layout, n_parts);
    clear(gradient + offset, own, layout.length, whole.length, n_parts);
    for (Index first = own.first_frame; first < own.stop_frame; first += BLOCK_FRAMES) {
        analyse(buffers + own_slot(), signal + offset, first, layout, window, {mean_weight, emphasis});
        for_pairs([&](Place place) {
            const float* const of_frame = upstream + row * grid.row + frame_in(place.slot, layout, first) * grid.frame;
            const auto of_level = [&](unsigned k) {
                if (!HAS_BANK) return of_frame[k * grid.bin];
                return PackedBank{packed, int(width)}.bins().sum(k, of_frame, grid.bin);
            };
            const BinPair x = bin_pair(buffers[place.slot], place);
            const Complex low = level.bin_gradient(x.low, of_level(place.low()));
            const Complex high = level.bin_gradient(x.high, of_level(place.high()));
            put_bin_pair_gradient(buffers[place.slot], place, {low, high});
        });
        if constexpr (CLEANS) {
            add_clean_adjoints(gradient + offset, own, buffers, first, layout, window, {mean_weight, emphasis});
        } else {
            add_adjoints(gradient + offset, own, buffers, 1, first, layout, window);
        }
    }
}
