// FIR filters, directly. __init__.py has the formula.
//
// A block makes a tile of outputs in one band. It stages the taps a chunk at a time, beside the inputs that they meet.
// A thread keeps the sums of RUN neighbouring outputs in registers, and takes the taps RUN at a time. Each such step
// loads RUN taps and RUN new inputs, and makes RUN * RUN products.

constexpr int TILE = BLOCK_THREADS * RUN, CHUNK_RUNS = 32, CHUNK = CHUNK_RUNS * RUN;

// See __init__.py.
struct Filtering {
    Index n_in, n_out, in_length, out_length, n_taps, left, repeats_edges, is_reversed;
};

struct alignas(16) Run {
    float values[RUN];
};

template <int N_RUNS>
union Line {
    Run runs[N_RUNS];
    float values[N_RUNS * RUN];
};

// What a row of `length` inputs has at `place`, which may lie beyond its ends.
__device__ inline float input_at(const float* row, Index length, Index place, bool repeats_edges) {
    if (0 <= place && place < length) return row[place];
    return repeats_edges && length > 0 ? row[place < 0 ? 0 : length - 1] : 0.0f;
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    filter_kernel(float* __restrict__ outputs, const float* __restrict__ inputs, const float* __restrict__ taps,
                  Index n_banks, const Index* lengths, Index item_rows, Filtering filtering) {
    __shared__ Line<BLOCK_THREADS + CHUNK_RUNS> line;
    __shared__ Line<CHUNK_RUNS> weights;

    // Blocks that are launched together take the bands of one tile, whose inputs then stay in the cache.
    const Index n_tiles = (filtering.out_length + TILE - 1) / TILE, tile = blockIdx.x / filtering.n_out;
    const Index to = blockIdx.x % filtering.n_out, row = tile / n_tiles, first = tile % n_tiles * TILE;
    const Index missing = lengths == nullptr ? 0 : filtering.in_length - lengths[row / item_rows];
    const int n_taps = filtering.n_taps;

    Run sums = {};
    for (Index source = 0; source < filtering.n_in; ++source) {
        const float* const own_inputs = inputs + (row * filtering.n_in + source) * filtering.in_length;
        const float* const own_taps = taps + (row % n_banks * filtering.n_in * filtering.n_out + to + source) * n_taps;
        for (int done = 0; done < n_taps; done += CHUNK) {
            const int n_runs = least((n_taps - done + RUN - 1) / RUN, CHUNK_RUNS);
            for (int n = threadIdx.x; n < TILE + n_runs * RUN; n += BLOCK_THREADS) {
                const Index place = first - filtering.left + done + n;
                line.values[n] = input_at(own_inputs, filtering.in_length - missing, place, filtering.repeats_edges);
            }
            for (int n = threadIdx.x; n < n_runs * RUN; n += BLOCK_THREADS) {
                const int k = done + n;
                weights.values[n] = k < n_taps ? own_taps[filtering.is_reversed ? n_taps - 1 - k : k] : 0.0f;
            }
            __syncthreads();
            Run near = line.runs[threadIdx.x];
#pragma unroll 2
            for (int step = 0; step < n_runs; ++step) {
                const Run far = line.runs[threadIdx.x + step + 1], each = weights.runs[step];
#pragma unroll
                for (int k = 0; k < RUN; ++k) {
#pragma unroll
                    for (int i = 0; i < RUN; ++i) {
                        const float x = i + k < RUN ? near.values[(i + k) % RUN] : far.values[(i + k) % RUN];
                        sums.values[i] = fmaf(each.values[k], x, sums.values[i]);
                    }
                }
                near = far;
            }
            __syncthreads();
        }
    }

    // Back through the line, so that neighbouring threads write neighbouring outputs.
    line.runs[threadIdx.x] = sums;
    __syncthreads();
    float* const own_outputs = outputs + (row * filtering.n_out + to) * filtering.out_length + first;
    const int room = least(filtering.out_length - first, TILE);
    const Index n_own = filtering.out_length - missing - first;
    for (int n = threadIdx.x; n < room; n += BLOCK_THREADS) own_outputs[n] = n < n_own ? line.values[n] : 0.0f;
}
