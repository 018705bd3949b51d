// The moments of one resolution and their gradient. reference.py defines them, and __init__.py derives the gradient.
// fft.cuh and frames.cuh come before this file.

constexpr int N_MOMENTS = 4;

// Zero and NaN stay as they are.
__device__ inline float sign(float x) { return x < 0.0f ? -1.0f : x > 0.0f ? 1.0f : x; }

// A GPU divides by way of a reciprocal, as this does, so x / x need not be 1.
__device__ inline float log_ratio(float x, float y) { return x == y ? x - y : logf(x * (1.0f / y)); }

struct Comparison {
    float power_floor, log_floor, log_offset;
    bool squared;

    // fmaxf would drop a NaN.
    __device__ float level(float bin_power) const { return sqrtf(bin_power < power_floor ? power_floor : bin_power); }
    __device__ float lifted(float x) const { return (x < log_floor ? log_floor : x) + log_offset; }

    __device__ void add_bin(float (&sums)[N_MOMENTS], Complex estimate, Complex target) const {
        const float x = level(power(estimate)), y = level(power(target)), gap = x - y;
        const float log_gap = log_ratio(lifted(x), lifted(y));
        sums[0] = fmaf(gap, gap, sums[0]);
        sums[1] = fmaf(y, y, sums[1]);
        sums[2] += squared ? log_gap * log_gap : fabsf(log_gap);
        sums[3] += fabsf(gap);
    }

    __device__ Complex bin_gradient(const float (&weights)[N_MOMENTS], Complex own, Complex other) const {
        const float a = level(power(own)), b = level(power(other)), gap = a - b;
        const float log_slope = squared ? 2.0f * log_ratio(lifted(a), lifted(b)) : sign(lifted(a) - lifted(b));
        const float of_log = a < log_floor ? 0.0f : weights[2] * log_slope / lifted(a);
        const float of_level = 2.0f * (weights[0] * gap + weights[1] * a) + of_log + weights[3] * sign(gap);
        return (power(own) < power_floor ? 0.0f : of_level / a) * own;
    }
};

// Each row has n_parts blocks, which take turns at its frames and write partial moments, (row, part, moment).
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, RESIDENT_BLOCKS)
    forward_kernel(float* partial, Index n_parts, const float* estimate, const float* target, const Index* lengths,
                   Layout layout, const float* window_values, Index win_length, float power_floor, float log_floor,
                   float log_offset, Index squared) {
    __shared__ Buffer buffers[BLOCK_FRAMES * 2];
    __shared__ float thread_sums[BLOCK_THREADS][N_MOMENTS];
    const Window window{window_values, int(win_length)};
    const Comparison comparison{power_floor, log_floor, log_offset, squared != 0};
    const Index row = blockIdx.x / n_parts, offset = row * layout.length;
    layout = own_layout(layout, lengths, row);
    const float* const rows[] = {estimate + offset, target + offset};
    const int slot = threadIdx.x / FRAME_THREADS;
    Buffer* const spectra = buffers + 2 * slot;

    float sums[N_MOMENTS] = {};
    for (Index first = blockIdx.x % n_parts * BLOCK_FRAMES; first < layout.n_frames; first += n_parts * BLOCK_FRAMES) {
        transform_frames(spectra, rows, first, layout, window);
        if (first + slot < layout.n_frames) {
            for (int k = threadIdx.x % FRAME_THREADS; k <= M / 2; k += FRAME_THREADS) {
                const BinPair x = bin_pair(spectra[0], k), y = bin_pair(spectra[1], k);
                comparison.add_bin(sums, x.low, y.low);
                if (2 * k != M) comparison.add_bin(sums, x.high, y.high);  // the middle bin is its own partner
            }
        }
    }

#pragma unroll
    for (int moment = 0; moment < N_MOMENTS; ++moment) thread_sums[threadIdx.x][moment] = sums[moment];
    __syncthreads();
    if (threadIdx.x < N_MOMENTS) {
        double total = 0.0;
        for (int thread = 0; thread < BLOCK_THREADS; ++thread) total += thread_sums[thread][threadIdx.x];
        partial[Index(blockIdx.x) * N_MOMENTS + threadIdx.x] = total / double(layout.n_frames * (M + 1));
    }
}

// Each row has n_parts blocks. A block owns a stretch of the gradient, and computes every frame that reaches it.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, RESIDENT_BLOCKS)
    backward_kernel(float* gradient, Index n_parts, const float* upstream, Index is_target, const float* signal,
                    const float* other, const Index* lengths, Layout layout, const float* window_values,
                    Index win_length, float power_floor, float log_floor, float log_offset, Index squared) {
    __shared__ Buffer buffers[BLOCK_FRAMES * 2];
    const Window window{window_values, int(win_length)};
    const Comparison comparison{power_floor, log_floor, log_offset, squared != 0};
    const Index row = blockIdx.x / n_parts, offset = row * layout.length;
    layout = own_layout(layout, lengths, row);
    const float* const rows[] = {signal + offset, other + offset};
    Buffer* const spectra = buffers + 2 * (threadIdx.x / FRAME_THREADS);

    float weights[N_MOMENTS];
#pragma unroll
    for (int moment = 0; moment < N_MOMENTS; ++moment) {
        weights[moment] = upstream[row * N_MOMENTS + moment] / float(layout.n_frames * (M + 1));
    }
    if (!is_target) weights[1] = 0.0f;

    const Stretch own = own_stretch(layout, n_parts);
    for (Index first = own.first_frame; first < own.stop_frame; first += BLOCK_FRAMES) {
        transform_frames(spectra, rows, first, layout, window);
        for (int k = threadIdx.x % FRAME_THREADS; k <= M / 2; k += FRAME_THREADS) {
            const BinPair a = bin_pair(spectra[0], k), b = bin_pair(spectra[1], k);
            const Complex low = comparison.bin_gradient(weights, a.low, b.low);
            put_bin_pair_gradient(spectra[0], k, {low, comparison.bin_gradient(weights, a.high, b.high)});
        }
        add_adjoints(gradient + offset, own, buffers, 2, first, layout, window);
    }
}
