// Snake between two filters. __init__.py and oversampling.py have the formulas, and cuda.py the preamble.
//
// Each warp takes one tile of one row, so that short rows fill a block too. In shared memory it keeps the oversampled
// signal as RATIO lines at the input's rate. Those begin a margin before the tile, and the lines of the inputs two.
// A thread works on a run of neighbouring places, so that it loads each value once for all of their taps.

constexpr int BLOCK_TILES = BLOCK_THREADS / WARP, HALO = SPAN - TILE, LINE_ROUNDS = (SPAN + HALO + WARP - 1) / WARP;

struct alignas(16) Run {
    float values[RUN];
};

struct Line {
    union {
        Run runs[(SPAN + HALO) / RUN];
        float values[SPAN + HALO];
    };

    __device__ float& operator[](int n) { return values[n]; }
};

// What a filter needs of a line for one run, in registers.
struct Reach {
    Run runs[1 + HALO / RUN];

    __device__ float& operator[](int i) { return runs[i / RUN].values[i % RUN]; }

    __device__ __forceinline__ void load(const Line& line, unsigned start) {
#pragma unroll
        for (int i = 0; i <= HALO / RUN; ++i) runs[i] = line.runs[start / RUN + i];
    }
};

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
        const Index row = least(number / shape.n_tiles, shape.n_rows - 1);
        const Index begin = (number - row * shape.n_tiles) * TILE;
        const Index rest = (lengths == nullptr ? shape.length : lengths[row / shape.item_rows]) - begin;
        channel = row % shape.n_channels, offset = row * shape.length + begin;
        room = most(least(shape.length - begin, TILE), 0), size = most(least(rest, TILE), 0);
        first = begin == 0 ? MARGIN : -MARGIN - 1, last = MARGIN + most(least(rest, 2 * SPAN), 1) - 1;
    }

    __device__ int clamped(int n) const {
        const int above = n < first ? first : n;
        return above > last ? last : above;
    }

    // Whether any of `count` places from `start` on lies at an edge of the row, or beyond it.
    __device__ bool meets_edge(int start, int count) const { return start <= first || start + count > last; }

    // Calls visit(start) for this thread's runs among the tile's own places, and `more` after them.
    template <class Visit>
    __device__ __forceinline__ void for_runs(int more, Visit visit) const {
        const int count = size > 0 ? size + more : 0;
#pragma unroll 1
        for (int start = threadIdx.x % WARP * RUN; start < count; start += WARP * RUN) visit(start);
    }
};

// `source` maps a place in a phase to the one whose sample stands there.
template <bool REPEATS_EDGES, class Source>
__device__ __forceinline__ void load_places(Line& line, const Sample* __restrict__ samples, Source source) {
    // No load waits for a branch, so all of a thread's are under way together.
    const int start = int(threadIdx.x % WARP) - MARGIN;
    Sample values[LINE_ROUNDS];
#pragma unroll
    for (int round = 0; round < LINE_ROUNDS; ++round) values[round] = samples[source(start + round * WARP) - MARGIN];
#pragma unroll
    for (int round = 0; round < LINE_ROUNDS; ++round) {
        const int n = start + round * WARP;
        const float value = REPEATS_EDGES || source(n) == n ? widen(values[round]) : 0.0f;
        if (n + MARGIN < SPAN + HALO) line[n + MARGIN] = value;
    }
}

template <bool REPEATS_EDGES>
__device__ __forceinline__ void load_line(Line& line, const Sample* samples, Tile tile) {
    if (!tile.meets_edge(-MARGIN, LINE_ROUNDS * WARP)) {
        load_places<REPEATS_EDGES>(line, samples + tile.offset, [](int n) { return n; });
    } else if (tile.size > 0) {
        load_places<REPEATS_EDGES>(line, samples + tile.offset, [&](int n) { return tile.clamped(n); });
    }
}

// Results pass through a line too, so that neighbouring threads write neighbouring samples.
__device__ __forceinline__ void store_line(Sample* samples, Line& line, Tile tile) {
    const int lane = threadIdx.x % WARP;
    samples += tile.offset + lane;
    if (tile.size == TILE) {
#pragma unroll
        for (int n = 0; n < TILE; n += WARP) {
            if (n + lane < TILE) put(samples[n], line[n + lane]);
        }
    } else {
#pragma unroll 1
        for (int n = 0; n + lane < tile.room; n += WARP) put(samples[n], n + lane < tile.size ? line[n + lane] : 0.0f);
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

    // Upsampling, or the transpose of downsampling: a run of each phase.
    __device__ __forceinline__ void spread(Run (&phases)[RATIO], const Line& line, int start) const {
        Reach samples;
        samples.load(line, start);
#pragma unroll
        for (int k = 0; k < TAPS; ++k) {
#pragma unroll
            for (int i = 0; i < RUN; ++i) {
                float& sum = phases[phase_of(k)].values[i];
                sum = fmaf(taps[k], samples[i + MARGIN + shift_of(k)], k < RATIO ? 0.0f : sum);
            }
        }
    }

    // The other way: a run of samples.
    __device__ __forceinline__ Run join(Reach (&phases)[RATIO]) const {
        Run sums{};
#pragma unroll
        for (int k = 0; k < TAPS; ++k) {
#pragma unroll
            for (int i = 0; i < RUN; ++i) {
                sums.values[i] = fmaf(taps[k], phases[phase_of(k)][i + MARGIN - shift_of(k)], sums.values[i]);
            }
        }
        return sums;
    }

    // The sum of all that those two would give beyond an edge of the row, from values that are zero there.
    __device__ __forceinline__ float spread_beyond(Line& line, int edge, int outwards) const {
        return weigh_inwards(-outwards, [&](int, int i) { return line[edge + MARGIN - outwards * i]; });
    }

    __device__ __forceinline__ float join_beyond(Line (&phases)[RATIO], int edge, int outwards) const {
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

// Adds what `find` gives to the value of a run that lies at `place`, if one does.
template <class Find>
__device__ __forceinline__ void add_at(Run& run, int place, Find find) {
    if (place < 0 || place >= RUN) return;
    const float addend = find();
#pragma unroll
    for (int i = 0; i < RUN; ++i) run.values[i] += i == place ? addend : 0.0f;
}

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
    __shared__ Line lines[BLOCK_TILES], all_phases[BLOCK_TILES][RATIO];
    Line &line = lines[threadIdx.x / WARP], (&phases)[RATIO] = all_phases[threadIdx.x / WARP];
    const Tile tile(shape, lengths);
    load_line<true>(line, x, tile);
    const Channel channel(alphas, betas, tile.channel, shape.log_scale);
    const Filter<UP_LEAD> up(up_taps, RATIO);
    __syncthreads();

    tile.for_runs(HALO, [&](unsigned start) {
        Run runs[RATIO];
        up.spread(runs, line, start);
#pragma unroll
        for (int phase = 0; phase < RATIO; ++phase) {
            const Waves<RUN> waves(channel.a, runs[phase].values);
#pragma unroll
            for (int i = 0; i < RUN; ++i) {
                runs[phase].values[i] = fmaf(waves.sines[i], waves.sines[i] * channel.inverse, runs[phase].values[i]);
            }
            phases[phase].runs[start / RUN] = runs[phase];
        }
    });
    const Filter<DOWN_LEAD> down(down_taps, 1.0f);
    __syncthreads();

    tile.for_runs(0, [&](int start) {
        Reach values[RATIO];
#pragma unroll
        for (int phase = 0; phase < RATIO; ++phase) values[phase].load(phases[phase], start);
        if (tile.meets_edge(start, RUN + HALO)) {
            const float opening = phases[0][tile.clamped(start)];
            const float closing = phases[RATIO - 1][tile.clamped(start + RUN + HALO - 1)];
#pragma unroll
            for (int i = 0; i < RATIO * (RUN + HALO); ++i) {
                float& value = values[i % RATIO][i / RATIO];
                value = start + i / RATIO < tile.first ? opening : start + i / RATIO > tile.last ? closing : value;
            }
        }
        line.runs[unsigned(start) / RUN] = down.join(values);
    });
    __syncthreads();
    store_line(result, line, tile);
}

// `shares` is (2, row, tile), and gets each tile's share of the gradients of alpha and beta.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    backward_kernel(float* shares, Sample* gradient, const Sample* upstream, const Sample* x, const float* alphas,
                    const float* betas, const float* up_taps, const float* down_taps, const Index* lengths,
                    Shape shape) {
    __shared__ Line lines[BLOCK_TILES][2], all_phases[BLOCK_TILES][RATIO];
    __shared__ Run sums[BLOCK_TILES][2][WARP / RUN];
    const unsigned warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    Line &line = lines[warp][0], &of_outputs = lines[warp][1], (&phases)[RATIO] = all_phases[warp];
    const Tile tile(shape, lengths);
    load_line<true>(line, x, tile);
    load_line<false>(of_outputs, upstream, tile);
    const Channel channel(alphas, betas, tile.channel, shape.log_scale);
    const Filter<UP_LEAD> up(up_taps, RATIO);
    const Filter<DOWN_LEAD> down(down_taps, 1.0f);
    __syncthreads();

    float half_of_a = 0.0f, of_b = 0.0f;
    tile.for_runs(HALO, [&](int start) {
        Run u[RATIO], of_v[RATIO];
        up.spread(u, line, start);
        down.spread(of_v, of_outputs, start);
        if (tile.meets_edge(start, RUN)) {
            add_at(of_v[0], tile.first - start, [&] { return down.spread_beyond(of_outputs, tile.first, -1); });
            add_at(of_v[RATIO - 1], tile.last - start, [&] { return down.spread_beyond(of_outputs, tile.last, 1); });
#pragma unroll
            for (int i = 0; i < RATIO * RUN; ++i) {
                if (tile.clamped(start + i % RUN) != start + i % RUN) of_v[i / RUN].values[i % RUN] = 0.0f;
            }
        }
#pragma unroll
        for (int phase = 0; phase < RATIO; ++phase) {
            const Waves<RUN> waves(channel.a, u[phase].values);
#pragma unroll
            for (int i = 0; i < RUN; ++i) {
                float& slope = of_v[phase].values[i];
                const float q = waves.sines[i] * channel.inverse, weighted = slope * q;
                const float turned = weighted * waves.cosines[i];
                slope = fmaf(turned, 2.0f * channel.a, slope);
                if (unsigned(start + i - MARGIN) < unsigned(tile.size)) {
                    half_of_a = fmaf(turned, u[phase].values[i], half_of_a);
                    of_b = fmaf(-weighted, q, of_b);
                }
            }
            phases[phase].runs[unsigned(start) / RUN] = of_v[phase];
        }
    });
    const float of_alpha = 2.0f * half_of_a * (shape.log_scale ? channel.a : 1.0f);
    const float of_beta = of_b * (shape.log_scale ? channel.beta : 1.0f);
    sums[warp][0][lane / RUN].values[lane % RUN] = betas == nullptr ? of_alpha + of_beta : of_alpha;
    sums[warp][1][lane / RUN].values[lane % RUN] = of_beta;
    __syncthreads();

    tile.for_runs(0, [&](int start) {
        Reach values[RATIO];
#pragma unroll
        for (int phase = 0; phase < RATIO; ++phase) values[phase].load(phases[phase], start);
        Run run = up.join(values);
        add_at(run, tile.first - MARGIN - start, [&] { return up.join_beyond(phases, tile.first, -1); });
        add_at(run, tile.last - MARGIN - start, [&] { return up.join_beyond(phases, tile.last, 1); });
        line.runs[unsigned(start) / RUN] = run;
    });
    if (lane < 2 && tile.room > 0) {
        float total = 0.0f;
        for (const Run run : sums[warp][lane]) {
            for (const float value : run.values) total += value;
        }
        shares[lane * shape.n_rows * shape.n_tiles + tile.number] = total;
    }
    __syncthreads();
    if (gradient != nullptr) store_line(gradient, line, tile);
}
