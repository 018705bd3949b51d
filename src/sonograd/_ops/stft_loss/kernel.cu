// The moments of one resolution and their gradient, and the step from all moments to the loss. __init__.py has the
// formulas. The headers of the FFT and of the bands come before this file, and a preamble with HAS_BANK and MOST_BANDS.

constexpr int N_MOMENTS = 4, N_TERMS = 3;
constexpr float LN_2 = 0.69314718055994531f;

// x times the sign of `gap`.
__device__ inline float times_sign(float x, float gap) {
    return gap == 0.0f ? 0.0f : __uint_as_float(__float_as_uint(x) ^ (__float_as_uint(gap) & 0x80000000));
}

// The levels of one bin or band in the two signals.
using Pair = Complex;

// Its logarithms are to the base 2, as a GPU's are.
struct Comparison {
    float log_floor, log_offset;
    bool log_squared;

    __device__ float lifted(float x) const { return at_least(x, log_floor) + log_offset; }
    __device__ float log_gap(float x, float y) const { return quick_log2(lifted(x)) - quick_log2(lifted(y)); }

    __device__ void add(float (&sums)[N_MOMENTS], Pair levels) const {
        const auto [x, y] = levels;
        const float log_size = fabsf(log_gap(x, y));
        sums[0] = fmaf(x - y, x - y, sums[0]);
        sums[1] = fmaf(y, y, sums[1]);
        sums[2] = fmaf(log_size, log_squared ? log_size : 1.0f, sums[2]);
        sums[3] += fabsf(x - y);
    }

    // The weights are the gradients of the moments, times the constant factors in their derivatives. A NaN in either
    // level passes through the first.
    __device__ float level_gradient(const float (&weights)[N_MOMENTS], Pair levels) const {
        const auto [a, b] = levels;
        const float of_log = log_squared ? weights[2] * log_gap(a, b) : times_sign(weights[2], lifted(a) - lifted(b));
        const float rest = fmaf(weights[0], a - b, fmaf(weights[1], a, times_sign(weights[3], a - b)));
        return a < log_floor ? rest : fmaf(of_log, quick_inverse(lifted(a)), rest);
    }
};

// Calls take(band, levels) for this thread's share of its frame's bands. The levels of the bins replace the second
// spectrum of each frame. Every thread of the block must call this.
template <class Take>
__device__ __forceinline__ void for_bands(Buffer* buffers, Level<true> level, PackedBank bank, Take take) {
    for_pairs([&](Place place) {
        Buffer* const spectra = buffers + 2 * place.slot;
        const BinPair x = bin_pair(spectra[0], place), y = bin_pair(spectra[1], place);
        place.high(spectra[1]) = {level(x.high), level(y.high)};
        place.low(spectra[1]) = {level(x.low), level(y.low)};
    });
    __syncthreads();
    Buffer& levels = buffers[2 * own_slot() + 1];
    for (int band = own_lane(); band < bank.n_bands; band += FRAME_THREADS) {
        Pair sums{0.0f, 0.0f};
        bank.bands().weigh(band, [&](float weight, int k) { sums = multiply_add(weight, levels[k], sums); });
        take(band, sums);
    }
}

// Each row has n_parts blocks, which take turns at its frames. Each writes its share of (row, part, 4): the first two
// moments, and the two weighted distances.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, RESIDENT_BLOCKS)
    forward_kernel(float* shares, Index n_parts, const float* estimate, const float* target, const Index* lengths,
                   Layout layout, const float* window_values, Index win_length, const float* packed, Index width,
                   float exponent, float power_floor, float power_offset, float log_floor, float log_offset,
                   Index log_squared, Index lin_squared, float w_log, float w_lin) {
    __shared__ Buffer buffers[BLOCK_FRAMES * 2];
    __shared__ float thread_sums[BLOCK_THREADS][N_MOMENTS];
    const Level<true> level{exponent, power_floor, power_offset};
    const Comparison comparison{log_floor, log_offset, log_squared != 0};
    const Index row = blockIdx.x / n_parts, offset = row * layout.length;
    layout = own_layout(layout, lengths, row);
    const float* const rows[] = {estimate + offset, target + offset};

    float sums[N_MOMENTS] = {};
    for (Index first = blockIdx.x % n_parts * BLOCK_FRAMES; first < layout.n_frames; first += n_parts * BLOCK_FRAMES) {
        transform_frames(buffers + 2 * own_slot(), rows, first, layout, Window{window_values, int(win_length)});
        const unsigned n_slots = least(layout.n_frames - first, BLOCK_FRAMES);
        if constexpr (HAS_BANK) {
            for_bands(buffers, level, {packed, int(width)}, [&](int, Pair levels) {
                if (own_slot() < n_slots) comparison.add(sums, levels);
            });
        } else {
            for_pairs([&](Place place) {
                if (place.slot >= n_slots) return;
                Buffer* const spectra = buffers + 2 * place.slot;
                const BinPair x = bin_pair(spectra[0], place), y = bin_pair(spectra[1], place);
                comparison.add(sums, {level(x.low), level(y.low)});
                if (!place.is_middle()) comparison.add(sums, {level(x.high), level(y.high)});
            });
        }
    }

    sums[2] = w_log == 0.0f ? 0.0f : w_log * (log_squared ? LN_2 * LN_2 : LN_2) * sums[2];
    sums[3] = w_lin == 0.0f ? 0.0f : w_lin * (lin_squared ? sums[0] : sums[3]);
#pragma unroll
    for (int moment = 0; moment < N_MOMENTS; ++moment) thread_sums[threadIdx.x][moment] = sums[moment];
    __syncthreads();
    if (threadIdx.x < N_MOMENTS) {
        double total = 0.0;
        for (int thread = 0; thread < BLOCK_THREADS; ++thread) total += thread_sums[thread][threadIdx.x];
        shares[Index(blockIdx.x) * N_MOMENTS + threadIdx.x] = total / double(layout.n_frames * width);
    }
}

// One block turns the sums of those shares, (resolution, row, 4), into the terms or their total. Each thread takes
// whole groups.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    finish_kernel(float* result, float* slopes, const float* means, Index n_groups, Index group, Index n_rows,
                  Index is_total, float w_sc, float least_target_power) {
    __shared__ double totals[BLOCK_THREADS];
    double total = 0.0;
    for (Index first = threadIdx.x * group; first < n_groups * group; first += BLOCK_THREADS * group) {
        double error = 0.0, target = 0.0;
        for (Index i = first; i < first + group; ++i) {
            error += means[i * N_MOMENTS] / double(group);
            target += means[i * N_MOMENTS + 1] / double(group);
        }
        const bool is_zero = error < 0x1p-126, is_floored = target < least_target_power, is_wanted = w_sc != 0.0f;
        const double ratio = (is_zero ? 0.0 : error) / (is_floored ? least_target_power : target);
        const double sc = is_wanted ? w_sc * sqrt(ratio) : 0.0;
        for (Index i = first; i < first + group; ++i) {
            const float logs = means[i * N_MOMENTS + 2], lins = means[i * N_MOMENTS + 3];
            total += sc + logs + lins;
            if (!is_total) {
                result[i * N_TERMS] = sc;
                result[i * N_TERMS + 1] = logs;
                result[i * N_TERMS + 2] = lins;
            }
            slopes[2 * i] = is_zero || !is_wanted ? 0.0 : sc / (2.0 * error);
            slopes[2 * i + 1] = is_floored || !is_wanted ? 0.0 : sc / (-2.0 * target);
        }
    }
    totals[threadIdx.x] = total;
    __syncthreads();
    if (is_total && threadIdx.x == 0) {
        for (int thread = 1; thread < BLOCK_THREADS; ++thread) total += totals[thread];
        *result = total / n_rows;
    }
}

// Each row has n_parts blocks. A block owns a stretch of the gradient, and computes every frame that reaches it. The
// first resolution `clears` the gradient, and the others add to it. The gradient of a row's terms is `share` times
// `upstream`, which has one value for each, or one for all.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, RESIDENT_BLOCKS)
    backward_kernel(float* gradient, Index clears, Index n_parts, const float* upstream, Index is_total, float share,
                    const float* slopes, Index is_target, const float* signal, const float* other,
                    const Index* lengths, Layout whole, const float* window_values, Index win_length,
                    const float* packed, Index width, float exponent, float power_floor, float power_offset,
                    float log_floor, float log_offset, Index log_squared, Index lin_squared, float w_log, float w_lin) {
    __shared__ Buffer buffers[BLOCK_FRAMES * 2];
    const Window window{window_values, int(win_length)};
    const Level<true> level{exponent, power_floor, power_offset};
    const Comparison comparison{log_floor, log_offset, log_squared != 0};
    const Index row = blockIdx.x / n_parts, offset = row * whole.length;
    const Layout layout = own_layout(whole, lengths, row);
    const float* const rows[] = {signal + offset, other + offset};

    const auto of_term = [&](int term) {
        return upstream[is_total ? 0 : row * N_TERMS + term] * share / float(layout.n_frames * width);
    };
    const float weights[N_MOMENTS] = {
        2.0f * (of_term(0) * slopes[2 * row] + (lin_squared ? w_lin * of_term(2) : 0.0f)),
        is_target ? 2.0f * of_term(0) * slopes[2 * row + 1] : 0.0f,
        (log_squared ? 2.0f * LN_2 : 1.0f) * w_log * of_term(1),
        lin_squared ? 0.0f : w_lin * of_term(2),
    };

    const Stretch own = own_stretch(layout, n_parts);
    if (clears) clear(gradient + offset, own, layout.length, whole.length, n_parts);
    for (Index first = own.first_frame; first < own.stop_frame; first += BLOCK_FRAMES) {
        transform_frames(buffers + 2 * own_slot(), rows, first, layout, window);
        if constexpr (HAS_BANK) {
            __shared__ float of_bands[BLOCK_FRAMES][N_FFT < MOST_BANDS ? N_FFT : MOST_BANDS];
            const PackedBank bank{packed, int(width)};
            for_bands(buffers, level, bank, [&](int band, Pair levels) {
                of_bands[own_slot()][band] = comparison.level_gradient(weights, levels);
            });
            __syncthreads();
            for_pairs([&](Place place) {
                const BinPair a = bin_pair(buffers[2 * place.slot], place);
                const Complex low = level.bin_gradient(a.low, bank.bins().sum(place.low(), of_bands[place.slot]));
                const Complex high = level.bin_gradient(a.high, bank.bins().sum(place.high(), of_bands[place.slot]));
                put_bin_pair_gradient(buffers[2 * place.slot], place, {low, high});
            });
        } else {
            const auto bin_gradient = [&](Complex a, Complex b) {
                return level.bin_gradient(a, comparison.level_gradient(weights, {level(a), level(b)}));
            };
            for_pairs([&](Place place) {
                Buffer* const spectra = buffers + 2 * place.slot;
                const BinPair a = bin_pair(spectra[0], place), b = bin_pair(spectra[1], place);
                put_bin_pair_gradient(spectra[0], place, {bin_gradient(a.low, b.low), bin_gradient(a.high, b.high)});
            });
        }
        add_adjoints(gradient + offset, own, buffers, 2, first, layout, window);
    }
}
