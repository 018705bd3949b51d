// The bands of a spectrogram and their gradient. reference.py defines them, and __init__.py derives the gradient.
// The headers in cuda/ come before this file, and a preamble that says whether it CLEANS the frames.

constexpr int N_BINS = M + 1;
constexpr float SMALLEST_NORMAL = 1.17549435e-38f;

struct Range {
    int begin, end;
};

// The lines of a bank: its bands going forward, and its bins going backward. Each has a range where it is not zero.
// The ranges' first weights lie side by side, then their second ones, so that a warp reads one stretch of memory at
// each step. In the bank itself, every thread would read from another row.
struct PackedBank {
    const Range* ranges;
    const float* weights;
    Index n_lines;

    __device__ float weigh(int line, const float* values) const {
        const Range range = ranges[line];
        const float* weight = weights + line;
        float total = 0.0f;
        for (int i = range.begin; i < range.end; ++i, weight += n_lines) total = fmaf(*weight, values[i], total);
        return total;
    }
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

// Block i packs line i of the bank, which has `size` values that lie `stride` apart.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    pack_kernel(Range* ranges, float* weights, Index n_lines, const float* bank, Index line_stride, Index size,
                Index stride) {
    __shared__ Range found[BLOCK_THREADS];
    const float* const line = bank + blockIdx.x * line_stride;
    Range own{int(size), 0};
    for (int i = threadIdx.x; i < size; i += BLOCK_THREADS) {
        if (line[i * stride] != 0.0f) own = {int(least(own.begin, i)), i + 1};
    }
    found[threadIdx.x] = own;
    __syncthreads();
    for (unsigned step = 1; step < BLOCK_THREADS; step *= 2) {
        if (threadIdx.x % (2 * step) == 0 && threadIdx.x + step < BLOCK_THREADS) {
            const Range other = found[threadIdx.x + step];
            found[threadIdx.x] = own = {int(least(own.begin, other.begin)), int(most(own.end, other.end))};
        }
        __syncthreads();
    }
    own = found[0];
    if (threadIdx.x == 0) ranges[blockIdx.x] = own;
    for (int i = own.begin + threadIdx.x; i < own.end; i += BLOCK_THREADS) {
        weights[(i - own.begin) * n_lines + blockIdx.x] = line[i * stride];
    }
}

// Each row has n_parts blocks, which take turns at its frames. They leave the frames past its length as they are.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, RESIDENT_BLOCKS)
    forward_kernel(float* bands, Index n_parts, const float* signal, const Index* lengths, Layout layout,
                   const float* window_values, Index win_length, const Range* ranges, const float* weights,
                   Index n_bands, Index use_power, float power_floor, float power_offset, float mean_weight,
                   float emphasis) {
    __shared__ Buffer buffers[BLOCK_FRAMES];
    __shared__ float levels[BLOCK_FRAMES][N_BINS];
    const Window window{window_values, int(win_length)};
    const Rule rule{use_power != 0, power_floor, power_offset};
    const PackedBank bank{ranges, weights, n_bands};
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
            bands[(first + slot) * n_bands + band] = bank.weigh(band, levels[slot]);
        }
    }
}

// Each row has n_parts blocks. A block owns a stretch of the gradient, and computes every frame that reaches it.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, RESIDENT_BLOCKS)
    backward_kernel(float* gradient, Index n_parts, const float* upstream, const float* signal, const Index* lengths,
                    Layout layout, const float* window_values, Index win_length, const Range* ranges,
                    const float* weights, Index n_bands, Index use_power, float power_floor, float power_offset,
                    float mean_weight, float emphasis) {
    __shared__ Buffer buffers[BLOCK_FRAMES];
    const Window window{window_values, int(win_length)};
    const Rule rule{use_power != 0, power_floor, power_offset};
    const PackedBank bank{ranges, weights, N_BINS};
    const Index row = blockIdx.x / n_parts, offset = row * layout.length;
    upstream += row * layout.n_frames * n_bands;
    layout = own_layout(layout, lengths, row);
    Buffer& spectrum = buffers[threadIdx.x / FRAME_THREADS];

    const Stretch own = own_stretch(layout, n_parts);
    for (Index first = own.first_frame; first < own.stop_frame; first += BLOCK_FRAMES) {
        analyse(&spectrum, signal + offset, first, layout, window, {mean_weight, emphasis});
        const float* const of_bands = upstream + own_frame(layout, first) * n_bands;
        for (int k = threadIdx.x % FRAME_THREADS; k <= M / 2; k += FRAME_THREADS) {
            const BinPair x = bin_pair(spectrum, k);
            const Complex low = rule.bin_gradient(x.low, bank.weigh(k, of_bands));
            put_bin_pair_gradient(spectrum, k, {low, rule.bin_gradient(x.high, bank.weigh(M - k, of_bands))});
        }
        if constexpr (CLEANS) {
            add_clean_adjoints(gradient + offset, own, buffers, first, layout, window, {mean_weight, emphasis});
        } else {
            add_adjoints(gradient + offset, own, buffers, 1, first, layout, window);
        }
    }
}
