// The steps between a bin and its level, and between levels and bands. __init__.py has the formulas.

// Below this, a magnitude counts as zero.
constexpr float LEAST_MAGNITUDE = 0x1p-125f;

// Without a GUARD, which is a floor or an offset, a root is a magnitude, and is exact however small it is. With one, no
// power is subnormal.
template <bool GUARD>
struct Level {
    float exponent, floor, offset;

    __device__ float guarded(Complex z) const { return GUARD ? at_least(power(z), floor) + offset : power(z); }

    __device__ float operator()(Complex z) const {
        if (exponent == 2.0f) return guarded(z);
        return GUARD ? quick_root(guarded(z)) : Polar(z, LEAST_MAGNITUDE).size;
    }

    __device__ Complex bin_gradient(Complex z, float of_level) const {
        if constexpr (GUARD) {
            // The direction comes first: a tiny level may have a huge gradient.
            const Complex direction = (exponent == 2.0f ? 2.0f : quick_inverse_root(guarded(z))) * z;
            return (power(z) < floor ? 0.0f : of_level) * direction;
        }
        if (exponent == 2.0f) return 2.0f * of_level * z;
        const Polar polar(z, LEAST_MAGNITUDE);
        return (polar.size == 0.0f ? 0.0f : of_level) * polar.unit;
    }
};

struct alignas(8) Range {
    int begin, end;
};

// The lines of a bank: its bands going forward, and its bins going backward. Each has a range where it is not zero.
// The ranges' first weights lie side by side, then their second ones, so that a warp reads one stretch of memory at
// each step. In the bank itself, every thread would read from another row.
template <int UNROLL>
struct Lines {
    const Range* ranges;
    const float* weights;
    int n_lines;

    // Calls add(weight, place) for each weight of a line.
    template <class Add>
    __device__ void weigh(unsigned line, Add add) const {
        const Range range = ranges[line];
        const float* weight = weights + line;
#pragma unroll UNROLL
        for (int i = range.begin; i < range.end; ++i, weight += n_lines) add(*weight, i);
    }

    __device__ float sum(unsigned line, const float* values, Index stride = 1) const {
        float total = 0.0f;
        weigh(line, [&](float weight, int i) { total = fmaf(weight, values[i * stride], total); });
        return total;
    }
};

// The ranges of the bands and of the bins, and then their weights in the same order.
struct PackedBank {
    const float* packed;
    int n_bands;

    __device__ const Range* ranges() const { return reinterpret_cast<const Range*>(packed); }
    __device__ const float* weights() const { return packed + 2 * (Index(n_bands) + N_BINS); }
    // A mel band holds many bins, but a bin lies in two bands.
    __device__ Lines<4> bands() const { return {ranges(), weights(), n_bands}; }
    __device__ Lines<1> bins() const { return {ranges() + n_bands, weights() + Index(n_bands) * N_BINS, N_BINS}; }
};

// Each block packs one line of a bank (bin, band), whose strides are those of a Grid's frames and bins.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    pack_kernel(float* packed, const float* bank, Grid grid, Index n_bands) {
    __shared__ Range found[BLOCK_THREADS];
    const bool is_band = blockIdx.x < n_bands;
    const Index line = is_band ? blockIdx.x : blockIdx.x - n_bands, n_lines = is_band ? n_bands : N_BINS;
    const Index size = is_band ? N_BINS : n_bands, stride = is_band ? grid.frame : grid.bin;
    const float* const values = bank + line * (is_band ? grid.bin : grid.frame);
    Range* const ranges = reinterpret_cast<Range*>(packed);
    float* const weights = packed + 2 * (n_bands + N_BINS) + (is_band ? 0 : n_bands * N_BINS) + line;

    Range own{int(size), 0};
    for (int i = threadIdx.x; i < size; i += BLOCK_THREADS) {
        if (values[i * stride] != 0.0f) own = {int(least(own.begin, i)), i + 1};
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
        weights[(i - own.begin) * n_lines] = values[i * stride];
    }
}
