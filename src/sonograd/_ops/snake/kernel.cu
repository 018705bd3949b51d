// Snake between two filters. __init__.py and oversampling.py have the formulas, and cuda.py the preamble.
//
// Each warp takes one tile of one row, so that short rows fill a block too. In shared memory it keeps the oversampled
// signal as RATIO lines at the input's rate. Those begin a margin before the tile, and the lines of the inputs two.

constexpr int BLOCK_TILES = BLOCK_THREADS / WARP, SPAN = TILE + 2 * MARGIN;

using Line = float[SPAN + 2 * MARGIN];
using Phases = float[RATIO][SPAN];

struct Shape {
    Index length, n_tiles, n_rows, n_channels, item_rows, log_scale;
};

struct Tile {
    // Its number among all tiles, its channel, and where it begins in the tensor.
    Index number, channel, offset;
    // The samples that it writes, and how many of them lie within the row's own length.
    int room, size;
    // The places of the row's first and last sample in a phase, or else places beyond the reach of the tile.
    int first, last;

    __device__ Tile(Shape shape, const Index* lengths) {
        number = Index(blockIdx.x) * BLOCK_TILES + threadIdx.x / WARP;
        const Index row = least(number / shape.n_tiles, shape.n_rows - 1), begin = (number - row * shape.n_tiles) * TILE;
        const Index rest = (lengths == nullptr ? shape.length : lengths[row / shape.item_rows]) - begin;
        channel = row % shape.n_channels, offset = row * shape.length + begin;
        room = most(least(shape.length - begin, TILE), 0), size = most(least(rest, TILE), 0);
        first = MARGIN - least(begin, 2 * MARGIN + 1), last = MARGIN + most(least(rest, SPAN + 1), 1) - 1;
    }

    // The places of a phase, with `n_margins` more at each end.
    __device__ int count(int n_margins) const { return size > 0 ? size + 2 * n_margins * MARGIN : 0; }
    __device__ int clamped(int n) const { return n < first ? first : n > last ? last : n; }
};

template <bool REPEATS_EDGES>
__device__ __forceinline__ void load_line(Line& line, const Sample* __restrict__ samples, Tile tile) {
#pragma unroll  // so that all of a thread's loads are under way together
    for (int start = 0; start < SPAN + 2 * MARGIN; start += WARP) {
        const int n = start + threadIdx.x % WARP, source = tile.clamped(n - MARGIN);
        if (n < tile.count(2)) {
            line[n] = REPEATS_EDGES || source == n - MARGIN ? widen(samples[tile.offset + source - MARGIN]) : 0.0f;
        }
    }
}

template <int LEAD>
struct Filter {
    float taps[TAPS];

    __device__ Filter(const float* values, float gain) {
#pragma unroll
        for (int k = 0; k < TAPS; ++k) taps[k] = TAPS == 1 ? 1.0f : gain * values[k];
    }

    // Tap k joins a place in this phase with the sample that lies this far after it.
    __device__ static constexpr int phase_of(int k) { return (k + RATIO * TAPS - LEAD) % RATIO; }
    __device__ static constexpr int shift_of(int k) { return (phase_of(k) + LEAD - k) / RATIO; }

    // Upsampling, or the transpose of downsampling: all phases at one place.
    __device__ __forceinline__ void spread(float (&values)[RATIO], const Line& line, int n) const {
#pragma unroll
        for (int k = 0; k < TAPS; ++k) {
            const float sample = line[n + MARGIN + shift_of(k)];
            values[phase_of(k)] = k < RATIO ? taps[k] * sample : fmaf(taps[k], sample, values[phase_of(k)]);
        }
    }

    // The other way: one sample of the tile.
    __device__ __forceinline__ float join(const Phases& phases, int n) const {
        float total = 0.0f;
#pragma unroll
        for (int k = 0; k < TAPS; ++k) total = fmaf(taps[k], phases[phase_of(k)][n + MARGIN - shift_of(k)], total);
        return total;
    }

    // The sum of all that those two would give beyond an edge of the row, from values that are zero there.
    __device__ __forceinline__ float spread_beyond(const Line& line, int edge, int outwards) const {
        return weigh_inwards(-outwards, [&](int, int i) { return line[edge + MARGIN - outwards * i]; });
    }

    __device__ __forceinline__ float join_beyond(const Phases& phases, int edge, int outwards) const {
        return weigh_inwards(outwards, [&](int phase, int i) { return phases[phase][edge - outwards * i]; });
    }

    template <class Value>
    __device__ __forceinline__ float weigh_inwards(int sign, Value value) const {
        float total = 0.0f;
#pragma unroll
        for (int k = 0; k < TAPS; ++k) {
            for (int i = 0; i < sign * shift_of(k); ++i) total = fmaf(taps[k], value(phase_of(k), i), total);
        }
        return total;
    }
};

// The frequency a, beta on a linear scale, and 1 / b.
struct Channel {
    float a, beta, inverse;

    __device__ Channel(const float* alphas, const float* betas, Index channel, bool log_scale) {
        a = alphas[channel], beta = betas == nullptr ? a : betas[channel];
        if (log_scale) a = expf(a), beta = expf(beta);
        if (betas == nullptr && fabsf(a) < LEAST_FREQUENCY) a = beta = LEAST_FREQUENCY;
        inverse = 1.0f / (betas == nullptr ? a : beta + DIVISOR_OFFSET);
    }
};

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    forward_kernel(Sample* result, const Sample* x, const float* alphas, const float* betas, const float* up_taps,
                   const float* down_taps, const Index* lengths, Shape shape) {
    __shared__ Line lines[BLOCK_TILES];
    __shared__ Phases all_phases[BLOCK_TILES];
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    Phases& phases = all_phases[warp];
    const Tile tile(shape, lengths);
    load_line<true>(lines[warp], x, tile);
    const Channel channel(alphas, betas, tile.channel, shape.log_scale);
    const Filter<UP_LEAD> up(up_taps, RATIO);
    __syncthreads();

    for (int n = lane; n < tile.count(1); n += WARP) {
        float values[RATIO];
        up.spread(values, lines[warp], tile.clamped(n));
#pragma unroll
        for (int phase = 0; phase < RATIO; ++phase) {
            const float u = n < tile.first ? values[0] : n > tile.last ? values[RATIO - 1] : values[phase];
            const float sine = sinf(channel.a * u);
            phases[phase][n] = fmaf(sine, sine * channel.inverse, u);
        }
    }
    const Filter<DOWN_LEAD> down(down_taps, 1.0f);
    __syncthreads();

    for (int n = lane; n < tile.room; n += WARP) put(result[tile.offset + n], n < tile.size ? down.join(phases, n) : 0.0f);
}

// `shares` is (2, row, tile), and gets each tile's share of the gradients of alpha and beta.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    backward_kernel(float* shares, Sample* gradient, const Sample* upstream, const Sample* x, const float* alphas,
                    const float* betas, const float* up_taps, const float* down_taps, const Index* lengths,
                    Shape shape) {
    __shared__ Line lines[BLOCK_TILES][2];
    __shared__ Phases all_phases[BLOCK_TILES];
    __shared__ float sums[BLOCK_TILES][2][WARP];
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    Line &inputs = lines[warp][0], &of_outputs = lines[warp][1];
    Phases& phases = all_phases[warp];
    const Tile tile(shape, lengths);
    load_line<true>(inputs, x, tile);
    load_line<false>(of_outputs, upstream, tile);
    const Channel channel(alphas, betas, tile.channel, shape.log_scale);
    const Filter<UP_LEAD> up(up_taps, RATIO);
    const Filter<DOWN_LEAD> down(down_taps, 1.0f);
    __syncthreads();

    float of_a = 0.0f, of_b = 0.0f;
    for (int n = lane; n < tile.count(1); n += WARP) {
        float u[RATIO], of_v[RATIO];
        up.spread(u, inputs, n);
        down.spread(of_v, of_outputs, n);
        if (n == tile.first) of_v[0] += down.spread_beyond(of_outputs, n, -1);
        if (n == tile.last) of_v[RATIO - 1] += down.spread_beyond(of_outputs, n, 1);
#pragma unroll
        for (int phase = 0; phase < RATIO; ++phase) {
            float sine, cosine;
            sincosf(channel.a * u[phase], &sine, &cosine);
            const float q = sine * channel.inverse, weighted = of_v[phase] * q, slope = 2.0f * weighted * cosine;
            phases[phase][n] = n == tile.clamped(n) ? fmaf(slope, channel.a, of_v[phase]) : 0.0f;
            if (n >= MARGIN && n < MARGIN + tile.size) of_a = fmaf(slope, u[phase], of_a), of_b = fmaf(-weighted, q, of_b);
        }
    }
    if (shape.log_scale) of_a *= channel.a, of_b *= channel.beta;
    sums[warp][0][lane] = betas == nullptr ? of_a + of_b : of_a;
    sums[warp][1][lane] = of_b;
    __syncthreads();

    for (int n = lane; n < tile.room && gradient != nullptr; n += WARP) {
        float total = 0.0f;
        if (n < tile.size) {
            total = up.join(phases, n);
            if (n + MARGIN == tile.first) total += up.join_beyond(phases, tile.first, -1);
            if (n + MARGIN == tile.last) total += up.join_beyond(phases, tile.last, 1);
        }
        put(gradient[tile.offset + n], total);
    }
    if (lane < 2 && tile.room > 0) {
        float total = 0.0f;
        for (int i = 0; i < WARP; ++i) total += sums[warp][lane][i];
        shares[lane * shape.n_rows * shape.n_tiles + tile.number] = total;
    }
}
