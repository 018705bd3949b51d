// The real FFT of a frame in shared memory. fft_plan.py has the mathematics and the names.
//
// FRAME_THREADS threads share a frame, with about eight values each, and a block holds BLOCK_FRAMES frames. The passes
// are Stockham's: each reads its values into registers and writes them back in another order, so that the last one
// leaves the bins in their natural order. Products and sums are fused only by fmaf, so that two signals round alike.
//
// The names in capitals that are not defined here come from a preamble, which source.py writes for each size.

constexpr int M = N_FFT / 2, N_BINS = M + 1;

// Room for this many blocks on a multiprocessor means at most 128 registers a thread. Left alone, the compiler takes
// up to twice that to keep twiddles at hand; with the limit it spills some of them, mostly where a radix is 3 or 5.
constexpr int RESIDENT_BLOCKS = 512 / BLOCK_THREADS;

struct alignas(8) Complex {
    float re, im;
};

__device__ const Complex TWIDDLES[] = {TWIDDLE_VALUES};
__device__ const Complex ROTATIONS[] = {ROTATION_VALUES};

__device__ inline Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
__device__ inline Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
__device__ inline Complex operator*(float s, Complex a) { return {s * a.re, s * a.im}; }
__device__ inline Complex operator*(Complex a, Complex b) {
    return {fmaf(a.re, b.re, -a.im * b.im), fmaf(a.im, b.re, a.re * b.im)};
}
__device__ inline Complex conj(Complex a) { return {a.re, -a.im}; }
__device__ inline Complex times_minus_i(Complex a) { return {a.im, -a.re}; }
__device__ inline float power(Complex a) { return fmaf(a.re, a.re, a.im * a.im); }

// z / |z|, |z| and 1 / |z|, which are all zero if the sizes of its parts add up to less than `least`.
struct Polar {
    Complex unit{0.0f, 0.0f};
    float size = 0.0f, inverse = 0.0f;

    // The square of z itself could underflow or overflow, and scaling by a power of two is exact.
    __device__ Polar(Complex z, float least) {
        const float rough = fabsf(z.re) + fabsf(z.im);
        if (rough < least) return;
        const float there = rough < 0x1p-40f ? 0x1p80f : rough > 0x1p40f ? 0x1p-80f : 1.0f;
        const float back = rough < 0x1p-40f ? 0x1p-80f : rough > 0x1p40f ? 0x1p80f : 1.0f;
        const float root = sqrtf(power(there * z));
        unit = (1.0f / root) * (there * z);
        size = root * back;
        inverse = (1.0f / root) * there;
    }
};

// One frame's values in shared memory, with room for all its bins. A gap after every 16 spreads strided writes over
// the banks.
struct Buffer {
    Complex values[M + M / 16 + 1];

    __device__ Complex& operator[](unsigned m) { return values[m + m / 16]; }
    __device__ float& sample(unsigned n) { return n % 2 ? (*this)[n / 2].im : (*this)[n / 2].re; }
};

__device__ inline void dft(Complex (&z)[2]) {
    const Complex difference = z[0] - z[1];
    z[0] = z[0] + z[1];
    z[1] = difference;
}

__device__ inline void dft(Complex (&z)[3]) {
    constexpr float SIN_THIRD = 0.86602540378443865f;
    const Complex sum = z[1] + z[2];
    const Complex cosines = z[0] - 0.5f * sum, sines = times_minus_i(SIN_THIRD * (z[1] - z[2]));
    z[0] = z[0] + sum;
    z[1] = cosines + sines;
    z[2] = cosines - sines;
}

__device__ inline void dft(Complex (&z)[4]) {
    const Complex even_sum = z[0] + z[2], even_difference = z[0] - z[2];
    const Complex odd_sum = z[1] + z[3], odd_difference = times_minus_i(z[1] - z[3]);
    z[0] = even_sum + odd_sum;
    z[1] = even_difference + odd_difference;
    z[2] = even_sum - odd_sum;
    z[3] = even_difference - odd_difference;
}

__device__ inline void dft(Complex (&z)[5]) {
    constexpr float COS_1 = 0.30901699437494742f, SIN_1 = 0.95105651629515357f;  // of a fifth of a turn
    constexpr float COS_2 = -0.80901699437494742f, SIN_2 = 0.58778525229247313f;  // of two fifths
    // Terms q and 5 - q have equal cosines and opposite sines.
    const Complex outer_sum = z[1] + z[4], outer_difference = times_minus_i(z[1] - z[4]);
    const Complex inner_sum = z[2] + z[3], inner_difference = times_minus_i(z[2] - z[3]);
    const Complex cosines_1 = z[0] + COS_1 * outer_sum + COS_2 * inner_sum;
    const Complex cosines_2 = z[0] + COS_2 * outer_sum + COS_1 * inner_sum;
    const Complex sines_1 = SIN_1 * outer_difference + SIN_2 * inner_difference;
    const Complex sines_2 = SIN_2 * outer_difference - SIN_1 * inner_difference;
    z[0] = z[0] + outer_sum + inner_sum;
    z[1] = cosines_1 + sines_1;
    z[2] = cosines_2 + sines_2;
    z[3] = cosines_2 - sines_2;
    z[4] = cosines_1 - sines_1;
}

__device__ inline Complex eighth_turn(Complex a) { return 0.70710678118654752f * (a + times_minus_i(a)); }

__device__ inline void dft(Complex (&z)[8]) {
    Complex even[4] = {z[0], z[2], z[4], z[6]}, odd[4] = {z[1], z[3], z[5], z[7]};
    dft(even);
    dft(odd);
    odd[1] = eighth_turn(odd[1]);
    odd[2] = times_minus_i(odd[2]);
    odd[3] = times_minus_i(eighth_turn(odd[3]));
#pragma unroll
    for (int k = 0; k < 4; ++k) {
        z[k] = even[k] + odd[k];
        z[k + 4] = even[k] - odd[k];
    }
}

// A source gives packed value m of signal s as source(s, m). This one gives what the buffers hold.
struct InPlace {
    Buffer* buffers;

    __device__ Complex operator()(int s, int m) const { return buffers[s][m]; }
};

// Every thread of the block must call this. There is a barrier before the first write to the buffers, and one after
// the last.
template <int SIGNALS, int SPAN, int RADIX, class Source>
__device__ __forceinline__ void run_pass(Buffer* buffers, Source source) {
    constexpr int N_DFTS = M / RADIX, ROUNDS = (N_DFTS + FRAME_THREADS - 1) / FRAME_THREADS;
    Complex z[ROUNDS][SIGNALS][RADIX];
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
        const int j = int(threadIdx.x % FRAME_THREADS) + round * FRAME_THREADS;
        if (j >= N_DFTS) break;
#pragma unroll
        for (int s = 0; s < SIGNALS; ++s) {
#pragma unroll
            for (int q = 0; q < RADIX; ++q) {
                const Complex term = source(s, j + q * N_DFTS);
                z[round][s][q] = SPAN > 1 && q > 0 ? term * TWIDDLES[q * SPAN - 1 + j % SPAN] : term;
            }
            dft(z[round][s]);
        }
    }
    __syncthreads();
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
        const int j = int(threadIdx.x % FRAME_THREADS) + round * FRAME_THREADS;
        if (j >= N_DFTS) break;
#pragma unroll
        for (int s = 0; s < SIGNALS; ++s) {
#pragma unroll
            for (int q = 0; q < RADIX; ++q) buffers[s][(j / SPAN * RADIX + q) * SPAN + j % SPAN] = z[round][s][q];
        }
    }
    __syncthreads();
}

// A radix of 1 ends the list.
template <int SIGNALS, int SPAN, int RADIX, int... OTHERS>
__device__ __forceinline__ void run_passes(Buffer* buffers) {
    if constexpr (RADIX > 1) {
        run_pass<SIGNALS, SPAN, RADIX>(buffers, InPlace{buffers});
        run_passes<SIGNALS, SPAN * RADIX, OTHERS...>(buffers);
    }
}

// These two, one after the other, leave Z of each signal in its buffer.
template <int SIGNALS, class Source>
__device__ __forceinline__ void begin_transform(Buffer* buffers, Source source) {
    run_pass<SIGNALS, 1, FIRST_RADIX>(buffers, source);
}

template <int SIGNALS>
__device__ __forceinline__ void finish_transform(Buffer* buffers) {
    run_passes<SIGNALS, FIRST_RADIX, LATER_RADICES>(buffers);
}

// Bins k and M - k.
struct BinPair {
    Complex low, high;
};

__device__ inline BinPair unpack(BinPair z, Complex rotation) {
    const Complex sum = z.low + conj(z.high), turned = (z.low - conj(z.high)) * rotation;
    return {sum + turned, conj(sum - turned)};
}

__device__ inline BinPair bin_pair(Buffer& z, int k) { return unpack({z[k], z[k ? M - k : 0]}, ROTATIONS[k]); }

// What turns the adjoint into the inverse: the weight of bins k and M - k.
__device__ inline float inverse_weight(int k) { return (k ? 1.0f : 0.5f) / M; }

// The adjoint of bin_pair, which writes just where that reads. Once all pairs are in, a transform gives the gradient
// of the samples.
__device__ inline void put_bin_pair_gradient(Buffer& z, int k, BinPair gradient) {
    const BinPair packed = unpack(gradient, conj(ROTATIONS[k]));
    if (k == 0) {
        z[0] = packed.low + packed.high;
    } else {
        z[M - k] = packed.low;
        z[k] = packed.high;
    }
}
