// Recursive filters of the order ORDER on rows of the type Sample, with all arithmetic in float64.
//
// A block takes one part of a row, a tile at a time, and each thread a run of RUN samples in the tile.
//
// At the second order, the feedback y[t] = f[t] - a1 y[t - 1] - a2 y[t - 2] is a scan. Let r = -a1 / 2 be the mean of
// the poles, and j a number whose square is r^2 - a2, so that the poles are r + j and r - j. Then the state
// z = q + y j, with q[t] = r y[t] - a2 y[t - 1], follows a recursion of the first order:
//
//     z[t] = (r + j) (z[t - 1] + f[t]).
//
// So a run can start from rest, and learn later what came before it: n samples on, a state has been multiplied by
// (r + j)^n. Unlike those of the companion matrix, these powers lose no digits where the poles are close or equal.
//
// Higher orders have no such form. There a row is one part, and one thread does its feedback.

constexpr int TILE = BLOCK_THREADS * RUN;

// The same for every kernel. The backward pass is the forward one with time reversed.
struct Shape {
    Index length, n_filters, n_parts, part_size, is_reversed;

    __device__ Index row() const { return blockIdx.x / n_parts; }
    __device__ Index part() const { return blockIdx.x % n_parts; }
    __device__ Index begin() const { return part() * part_size; }
    __device__ Index end() const { return least(begin() + part_size, length); }
    __device__ Index place(Index t) const { return is_reversed ? length - 1 - t : t; }
};

// A tile in shared memory, with the ORDER values before it. A gap after each run spreads the threads over the banks.
struct Line {
    double values[(ORDER + TILE) + (ORDER + TILE) / RUN];

    __device__ double& operator[](int t) { return values[unsigned(ORDER + t) + unsigned(ORDER + t) / RUN]; }
};

// q + y j.
struct State {
    double q, y;
};

struct Poles {
    double mean, square;

    __device__ explicit Poles(const double* a) : mean(-0.5 * a[1]), square(fma(mean, mean, -a[2])) {}

    __device__ State advance(State z, double fed) const {
        return {fma(mean, z.q + fed, square * z.y), fma(mean, z.y, z.q + fed)};
    }

    __device__ State multiply_add(State a, State b, State c = {}) const {
        return {fma(a.q, b.q, fma(square * a.y, b.y, c.q)), fma(a.q, b.y, fma(a.y, b.q, c.y))};
    }

    // (r + j)^n.
    __device__ State decay(Index n) const {
        State result{1.0, 0.0};
        for (State factor{mean, 1.0}; n > 0; n /= 2, factor = multiply_add(factor, factor)) {
            if (n % 2) result = multiply_add(result, factor);
        }
        return result;
    }
};

// Each thread brings what its own stretch adds to the state. This leaves in `states` the state after each stretch.
__device__ __forceinline__ void scan(State* states, State own, State decay, Poles poles) {
    for (unsigned lag = 1;; lag *= 2, decay = poles.multiply_add(decay, decay)) {
        __syncthreads();
        states[threadIdx.x] = own;
        __syncthreads();
        if (lag >= BLOCK_THREADS) return;
        if (threadIdx.x >= lag) own = poles.multiply_add(decay, states[threadIdx.x - lag], own);
    }
}

// The numerator's output for this thread's run in the tile that begins at `first`. The line is free again afterwards.
__device__ __forceinline__ void feed_forward(double (&fed)[RUN], Line& line, const Sample* row, const double* b,
                                             Index first, Shape shape) {
    __syncthreads();
#pragma unroll
    for (int turn = 0; turn <= (ORDER + TILE) / BLOCK_THREADS; ++turn) {
        const int t = turn * BLOCK_THREADS + int(threadIdx.x) - ORDER;
        if (t < TILE) line[t] = first + t >= 0 && first + t < shape.length ? row[shape.place(first + t)] : Sample(0);
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
        fed[i] = 0.0;
#pragma unroll
        for (int k = 0; k <= ORDER; ++k) fed[i] = fma(b[k], line[int(threadIdx.x) * RUN + i - k], fed[i]);
    }
    __syncthreads();
}

// Carries `state` across a tile, and returns the state before this thread's run.
__device__ __forceinline__ State cross_tile(State& state, State* states, const double (&fed)[RUN], Poles poles) {
    const State before = state;
    State own = threadIdx.x == 0 ? before : State{};
#pragma unroll
    for (int i = 0; i < RUN; ++i) own = poles.advance(own, fed[i]);
    scan(states, own, poles.decay(RUN), poles);
    state = states[BLOCK_THREADS - 1];
    return threadIdx.x == 0 ? before : states[threadIdx.x - 1];
}

// The state before this block's part, given what each part of the row adds.
__device__ __forceinline__ State cross_parts(State* states, const State* totals, Shape shape, Poles poles) {
    const State decay = poles.decay(shape.part_size);
    State state{};
    for (Index first = 0; first < shape.part(); first += BLOCK_THREADS) {
        const Index count = least(shape.part() - first, BLOCK_THREADS);
        State own = threadIdx.x < count ? totals[shape.row() * shape.n_parts + first + threadIdx.x] : State{};
        if (threadIdx.x == 0 && first > 0) own = poles.multiply_add(decay, state, own);
        scan(states, own, decay, poles);
        state = states[count - 1];
    }
    return state;
}

// The feedback of any order, in place. `past` begins with the latest output.
__device__ __forceinline__ void feed_back_alone(Line& line, double (&past)[ORDER], const double* a, int count) {
#pragma unroll 8
    for (int t = 0; t < count; ++t) {
        double value = line[t];
#pragma unroll
        for (int k = ORDER - 1; k >= 0; --k) {  // the latest output comes last, so that the rest need not wait for it
            value = fma(-a[k + 1], past[k], value);
            past[k] = k > 0 ? past[k - 1] : value;
        }
        line[t] = value;
    }
}

// The state that each part would leave if it started from rest. This is for the second order only.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    totals_kernel(State* totals, const Sample* signal, const double* b, const double* a, Shape shape) {
    __shared__ Line line;
    __shared__ State states[BLOCK_THREADS];
    const Index filter = shape.row() % shape.n_filters * (ORDER + 1);
    const Poles poles(a + filter);
    State state{};
    for (Index first = shape.begin(); first < shape.end(); first += TILE) {
        double fed[RUN];
        feed_forward(fed, line, signal + shape.row() * shape.length, b + filter, first, shape);
        cross_tile(state, states, fed, poles);
    }
    if (threadIdx.x == 0) totals[blockIdx.x] = state;
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    filter_kernel(Sample* __restrict__ outputs, const State* totals, const Sample* __restrict__ signal,
                  const double* __restrict__ b, const double* __restrict__ a, Shape shape) {
    __shared__ Line line;
    __shared__ State states[BLOCK_THREADS];
    const Index filter = shape.row() % shape.n_filters * (ORDER + 1), offset = shape.row() * shape.length;
    const Poles poles(a + filter);
    State state = cross_parts(states, totals, shape, poles);
    double past[ORDER] = {};

    for (Index first = shape.begin(); first < shape.end(); first += TILE) {
        const int count = least(shape.end() - first, TILE), own = threadIdx.x * RUN;
        double fed[RUN];
        feed_forward(fed, line, signal + offset, b + filter, first, shape);
        if constexpr (ORDER == 2) {
            State z = cross_tile(state, states, fed, poles);
#pragma unroll
            for (int i = 0; i < RUN; ++i) line[own + i] = (z = poles.advance(z, fed[i])).y;
        } else {
#pragma unroll
            for (int i = 0; i < RUN; ++i) line[own + i] = fed[i];
            __syncthreads();
            if (threadIdx.x == 0) feed_back_alone(line, past, a + filter, count);
        }
        __syncthreads();
        for (int t = threadIdx.x; t < count; t += BLOCK_THREADS) outputs[offset + shape.place(first + t)] = line[t];
    }
}

// Each part's share of the gradients of b and a, as sums[block][2][ORDER + 1]. __init__.py derives them.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    correlate_kernel(double* sums, const double* w, const Sample* signal, const Sample* outputs, Shape shape) {
    __shared__ double shares[2][BLOCK_THREADS];
    const Index offset = shape.row() * shape.length;
    for (int k = 0; k <= ORDER; ++k) {
        const Index end = offset + least(shape.end(), shape.length - k);
        double of_b = 0.0, of_a = 0.0;
        for (Index t = offset + shape.begin() + threadIdx.x; t < end; t += BLOCK_THREADS) {
            of_b = fma(double(signal[t]), w[t + k], of_b);
            of_a = fma(-double(outputs[t]), w[t + k], of_a);
        }
        shares[0][threadIdx.x] = of_b;
        shares[1][threadIdx.x] = of_a;
        __syncthreads();
        if (threadIdx.x < 2) {
            double total = 0.0;
            for (const double share : shares[threadIdx.x]) total += share;
            sums[(2 * Index(blockIdx.x) + threadIdx.x) * (ORDER + 1) + k] = total;
        }
        __syncthreads();
    }
}
