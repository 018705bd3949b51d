// Resampling as a product of small dense matrices. lines.py says how rows are cut into lines that share their weights.
//
// A block makes BLOCK_OUTPUTS neighbouring outputs of BLOCK_LINES lines. It stages the inputs that they reach a chunk
// at a time, beside the weights that join them. The threads of a warp work on the same outputs in different lines, so
// they read each weight once for all, and their inputs from different banks. Each thread keeps THREAD_LINES x
// WARP_OUTPUTS sums in registers, and so makes four products for every load.

constexpr int WARP = 32, WARP_OUTPUTS = BLOCK_OUTPUTS / (BLOCK_THREADS / WARP), THREAD_LINES = BLOCK_LINES / WARP;
constexpr int CHUNK = 64;
static_assert(BLOCK_OUTPUTS <= CHUNK && BLOCK_LINES <= BLOCK_THREADS && BLOCK_THREADS % CHUNK == 0);

// See lines.py.
struct Lines {
    Index in_length, out_length, n_in, n_out, per_row, n_lines;
};

// Where a line's share of the block begins in a tensor, and the places from there that lie within its row.
struct alignas(16) Reach {
    Index offset;
    int begin, end;

    __device__ bool holds(int place) const { return begin <= place && place < end; }
};

__device__ inline Reach reach(Lines lines, Index line, Index length, Index period, Index shift, int size) {
    if (line >= lines.n_lines) return {0, 0, 0};
    const Index start = line % lines.per_row * period + shift;
    return {line / lines.per_row * length + start, int(most(-start, 0)), int(most(least(length - start, size), 0))};
}

struct alignas(16) Weights {
    float values[WARP_OUTPUTS];
};

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    forward_kernel(float* __restrict__ outputs, const float* __restrict__ signal, const float* __restrict__ kernel,
                   Index n_phases, Index n_taps, Lines lines) {
    __shared__ Reach sources[BLOCK_LINES], targets[BLOCK_LINES];
    __shared__ float stage[BLOCK_LINES][CHUNK + 1];
    __shared__ Weights weights[CHUNK][BLOCK_THREADS / WARP];
    __shared__ int lags[BLOCK_OUTPUTS];
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, taps = n_taps;

    // Blocks that are launched together take neighbouring outputs, whose inputs overlap and stay in the cache.
    const Index n_runs = (lines.n_out + BLOCK_OUTPUTS - 1) / BLOCK_OUTPUTS;
    const Index first_output = blockIdx.x % n_runs * BLOCK_OUTPUTS, first_line = blockIdx.x / n_runs * BLOCK_LINES;
    const Index first_input = first_output * lines.n_in / lines.n_out;

    // This thread stages the weights of one output, whose taps begin `lag` inputs after those of the first.
    const int column = threadIdx.x % BLOCK_OUTPUTS;
    const int lag = (first_output + column) * lines.n_in / lines.n_out - first_input;
    const float* const own_taps = kernel + (first_output + column) % n_phases * n_taps;
    if (threadIdx.x < BLOCK_OUTPUTS) lags[column] = lag;
    __syncthreads();
    const int span = lags[BLOCK_OUTPUTS - 1] + taps;
    const int warp_begin = lags[warp * WARP_OUTPUTS], warp_end = lags[(warp + 1) * WARP_OUTPUTS - 1] + taps;
    if (threadIdx.x < BLOCK_LINES) {
        const Index line = first_line + threadIdx.x;
        const int n_outputs = least(lines.n_out - first_output, BLOCK_OUTPUTS);
        sources[threadIdx.x] = reach(lines, line, lines.in_length, lines.n_in, first_input - (taps / 2 - 1), span);
        targets[threadIdx.x] = reach(lines, line, lines.out_length, lines.n_out, first_output, n_outputs);
    }
    __syncthreads();

    float sums[THREAD_LINES][WARP_OUTPUTS] = {};
    for (int first = 0; first < span; first += CHUNK) {
#pragma unroll 8
        for (int i = threadIdx.x; i < BLOCK_LINES * CHUNK; i += BLOCK_THREADS) {
            const Reach source = sources[i / CHUNK];
            const int place = first + threadIdx.x % CHUNK;
            stage[i / CHUNK][i % CHUNK] = source.holds(place) ? signal[source.offset + place] : 0.0f;
        }
#pragma unroll 8
        for (int n = threadIdx.x / BLOCK_OUTPUTS; n < CHUNK; n += BLOCK_THREADS / BLOCK_OUTPUTS) {
            const int tap = first + n - lag;
            const float weight = tap >= 0 && tap < taps ? own_taps[tap] : 0.0f;
            weights[n][column / WARP_OUTPUTS].values[column % WARP_OUTPUTS] = weight;
        }
        __syncthreads();
        const int begin = most(warp_begin - first, 0), end = least(warp_end - first, CHUNK);
#pragma unroll 4
        for (int n = begin; n < end; ++n) {
            const Weights each = weights[n][warp];
#pragma unroll
            for (int l = 0; l < THREAD_LINES; ++l) {
#pragma unroll
                for (int o = 0; o < WARP_OUTPUTS; ++o) {
                    sums[l][o] = fmaf(each.values[o], stage[l * WARP + lane][n], sums[l][o]);
                }
            }
        }
        __syncthreads();
    }

    // Back through the stage, so that neighbouring threads write neighbouring outputs.
#pragma unroll
    for (int l = 0; l < THREAD_LINES; ++l) {
#pragma unroll
        for (int o = 0; o < WARP_OUTPUTS; ++o) stage[l * WARP + lane][warp * WARP_OUTPUTS + o] = sums[l][o];
    }
    __syncthreads();
    for (int line = threadIdx.x / BLOCK_OUTPUTS; line < BLOCK_LINES; line += BLOCK_THREADS / BLOCK_OUTPUTS) {
        const Reach target = targets[line];
        if (target.holds(column)) outputs[target.offset + column] = stage[line][column];
    }
}

// `transposed` in reference.py, a weight to each thread.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    transpose_kernel(float* transposed, Index n_in, Index size, const float* kernel, Index n_out, Index n_taps) {
    const Index i = Index(blockIdx.x) * BLOCK_THREADS + threadIdx.x, input = i / size;
    if (input >= n_in) return;
    // Both are counted from `size` periods earlier, since a division of negative numbers would round up.
    const Index output = size * n_out + input * n_out / n_in + 1 - size / 2 + i % size;
    const Index tap = size * n_in + input - (output * n_in / n_out + 1 - n_taps / 2);
    transposed[i] = tap >= 0 && tap < n_taps ? kernel[output % n_out * n_taps + tap] : 0.0f;
}
