// The bands of a spectrogram and their gradient. reference.py defines them, and __init__.py derives the gradient.
// The headers in cuda/ come before this file, and a preamble that says whether it CLEANS the frames.

constexpr int N_BINS = M + 1;
constexpr float SMALLEST_NORMAL = 1.17549435e-38f;

struct Range {
    int begin, end;
};

struct Rule {
    bool use_power;
    float power_floor, power_offset;

    // fmaxf would drop a NaN.
    __device__ float level(Complex z) const {
        const float guarded = (power(z) < power_floor ? power_floor : power(z)) + power_offset;
        return use_power ? guarded : sqrtf(guarded);
    }

    __device__ Complex bin_gradient(Complex z, float of_level) const {
        if (power(z) < power_floor) return {0.0f, 0.0f};
        if (use_power) return 2.0f * of_level * z;
        // The direction comes first: a tiny level may have a huge gradient.
        return of_level * ((power(z) + power_offset < SMALLEST_NORMAL ? 0.0f : 1.0f / level(z)) * z);
    }
};

__device__ __forceinline__ void analyse(Buffer* spectrum, const float* row, Index first, Layout layout, Window window,
                                        Cleaning cleaning) {
    if constexpr (CLEANS) {
        transform_clean_frames(spectrum, row, first, layout, window, cleaning);
    } else {
        const float* const rows[] = {row};
        transform_frames(spectrum, rows, first, layout, window);
    }
}

// Block i finds where line i of the bank is not zero. A line is a band going forward, and a bin going backward.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    ranges_kernel(Range* ranges, const float* bank, Index line_stride, Index size, Index stride) {
    __shared__ Range found[BLOCK_THREADS];
    Range own{int(size), 0};
    for (int i = threadIdx.x; i < size; i += BLOCK_THREADS) {
        if (bank[blockIdx.x * line_stride + i * stride] != 0.0f) own = {int(least(own.begin, i)), i + 1};
    }
    found[threadIdx.x] = own;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (const Range other : found) own = {int(least(own.begin, other.begin)), int(most(own.end, other.end))};
        ranges[blockIdx.x] = own;
    }
}

// Each row has n_parts blocks, which take turns at its frames. They leave the frames past its length as they are.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, RESIDENT_BLOCKS)
    forward_kernel(float* bands, Index n_parts, const float* signal, const Index* lengths, Layout layout,
                   const float* window_values, Index win_length, const float* bank, Index n_bands, const Range* ranges,
                   Index use_power, float power_floor, float power_offset, float mean_weight, float emphasis) {
    __shared__ Buffer buffers[BLOCK_FRAMES];
    __shared__ float levels[BLOCK_FRAMES][N_BINS];
    const Window window{window_values, int(win_length)};
    const Rule rule{use_power != 0, power_floor, power_offset};
    const Index row = blockIdx.x / n_parts;
    signal += row * layout.length;
    bands += row * layout.n_frames * n_bands;
    layout = own_layout(layout, lengths, row);
    const int slot = threadIdx.x / FRAME_THREADS;

    for (Index first = blockIdx.x % n_parts * BLOCK_FRAMES; first < layout.n_frames; first += n_parts * BLOCK_FRAMES) {
        analyse(buffers + slot, signal, first, layout, window, {mean_weight, emphasis});
        for (int k = threadIdx.x % FRAME_THREADS; k <= M / 2; k += FRAME_THREADS) {
            const BinPair x = bin_pair(buffers[slot], k);
            levels[slot][M - k] = rule.level(x.high);
            levels[slot][k] = rule.level(x.low);
        }
        __syncthreads();
        const int n_own = first + slot < layout.n_frames ? n_bands : 0;
        for (int band = threadIdx.x % FRAME_THREADS; band < n_own; band += FRAME_THREADS) {
            const Range range = ranges[band];
            float total = 0.0f;
            for (int k = range.begin; k < range.end; ++k) {
                total = fmaf(bank[k * n_bands + band], levels[slot][k], total);
            }
            bands[(first + slot) * n_bands + band] = total;
        }
    }
}

// Each row has n_parts blocks. A block owns a stretch of the gradient, and computes every frame that reaches it.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, RESIDENT_BLOCKS)
    backward_kernel(float* gradient, Index n_parts, const float* upstream, const float* signal, const Index* lengths,
                    Layout layout, const float* window_values, Index win_length, const float* bank, Index n_bands,
                    const Range* ranges, Index use_power, float power_floor, float power_offset, float mean_weight,
                    float emphasis) {
    __shared__ Buffer buffers[BLOCK_FRAMES];
    const Window window{window_values, int(win_length)};
    const Rule rule{use_power != 0, power_floor, power_offset};
    const Index row = blockIdx.x / n_parts, offset = row * layout.length;
    upstream += row * layout.n_frames * n_bands;
    layout = own_layout(layout, lengths, row);
    Buffer& spectrum = buffers[threadIdx.x / FRAME_THREADS];

    const Stretch own = own_stretch(layout, n_parts);
    for (Index first = own.first_frame; first < own.stop_frame; first += BLOCK_FRAMES) {
        analyse(&spectrum, signal + offset, first, layout, window, {mean_weight, emphasis});
        const float* const of_bands = upstream + own_frame(layout, first) * n_bands;
        const auto of_level = [&](int k) {
            const Range range = ranges[k];
            float total = 0.0f;
            for (int band = range.begin; band < range.end; ++band) {
                total = fmaf(bank[k * n_bands + band], of_bands[band], total);
            }
            return total;
        };
        for (int k = threadIdx.x % FRAME_THREADS; k <= M / 2; k += FRAME_THREADS) {
            const BinPair x = bin_pair(spectrum, k);
            const Complex low = rule.bin_gradient(x.low, of_level(k));
            put_bin_pair_gradient(spectrum, k, {low, rule.bin_gradient(x.high, of_level(M - k))});
        }
        if constexpr (CLEANS) {
            add_clean_adjoints(gradient + offset, own, buffers, first, layout, window, {mean_weight, emphasis});
        } else {
            add_adjoints(gradient + offset, own, buffers, 1, first, layout, window);
        }
    }
}
