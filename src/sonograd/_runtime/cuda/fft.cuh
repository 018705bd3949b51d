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
__device__ inline Complex multiply_add(float s, Complex a, Complex b) {
    return {fmaf(s, a.re, b.re), fmaf(s, a.im, b.im)};
}
__device__ inline Complex multiply_add(Complex a, Complex b, Complex c) {
    return {fmaf(a.re, b.re, fmaf(-a.im, b.im, c.re)), fmaf(a.im, b.re, fmaf(a.re, b.im, c.im))};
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

// One frame's values in shared memory, with room for all its bins, or for the gaps of Spaced.
struct Buffer {
    Complex values[M + (M > 64 ? M / 8 : M / 16) + 1];

    __device__ Complex& operator[](unsigned m) { return values[m]; }
    __device__ float* samples() { return &values[0].re; }
};

// A butterfly: a + b and a - b, or with a twiddle, a + w b and a - w b. The difference is then 2 a minus the sum.
__device__ inline void butterfly(Complex& a, Complex& b) {
    const Complex sum = a + b;
    b = a - b, a = sum;
}

__device__ inline void butterfly(Complex& a, Complex& b, Complex w) {
    const Complex sum = multiply_add(w, b, a);
    b = multiply_add(2.0f, a, {-sum.re, -sum.im}), a = sum;
}

// The small DFTs. One of an even size begins with a butterfly between its two halves, which the caller has made.
__device__ inline void dft(Complex (&)[2]) {}

__device__ inline void dft(Complex (&z)[3]) {
    constexpr float SIN_THIRD = 0.86602540378443865f;
    const Complex sum = z[1] + z[2], turned = times_minus_i(z[1] - z[2]), cosines = multiply_add(-0.5f, sum, z[0]);
    z[0] = z[0] + sum;
    z[1] = multiply_add(SIN_THIRD, turned, cosines);
    z[2] = multiply_add(-SIN_THIRD, turned, cosines);
}

__device__ inline void dft(Complex (&z)[4]) {
    const Complex even_sum = z[0], odd_sum = z[1], even_difference = z[2], odd_difference = times_minus_i(z[3]);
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
    const Complex cosines_1 = multiply_add(COS_2, inner_sum, multiply_add(COS_1, outer_sum, z[0]));
    const Complex cosines_2 = multiply_add(COS_1, inner_sum, multiply_add(COS_2, outer_sum, z[0]));
    const Complex sines_1 = multiply_add(SIN_1, outer_difference, SIN_2 * inner_difference);
    const Complex sines_2 = multiply_add(SIN_2, outer_difference, -SIN_1 * inner_difference);
    z[0] = z[0] + outer_sum + inner_sum;
    z[1] = cosines_1 + sines_1;
    z[2] = cosines_2 + sines_2;
    z[3] = cosines_2 - sines_2;
    z[4] = cosines_1 - sines_1;
}

__device__ inline void dft(Complex (&z)[8]) {
    Complex even[4] = {z[0], z[2], z[4], z[6]}, odd[4] = {z[1], z[3], z[5], z[7]};
    dft(even);
    dft(odd);
    // Odd term k turns by k eighths. Adding a quarter turn to a value makes an eighth, and a factor of sqrt(2).
    odd[1] = odd[1] + times_minus_i(odd[1]);
    odd[2] = times_minus_i(odd[2]);
    odd[3] = times_minus_i(odd[3] + times_minus_i(odd[3]));
#pragma unroll
    for (int k = 0; k < 4; ++k) {
        const float scale = k % 2 ? 0.70710678118654752f : 1.0f;
        z[k] = multiply_add(scale, odd[k], even[k]);
        z[k + 4] = multiply_add(-scale, odd[k], even[k]);
    }
}

// The DFT of the terms of a pass, each times its twiddle. That of term q > 0 is twiddles[q * SPAN - 1].
template <int SPAN, int RADIX>
__device__ __forceinline__ void twiddled_dft(Complex (&z)[RADIX], const Complex* twiddles) {
    constexpr int N_ALONE = RADIX % 2 ? RADIX : RADIX / 2;
#pragma unroll
    for (int q = 1; q < N_ALONE && SPAN > 1; ++q) z[q] = z[q] * twiddles[q * SPAN - 1];
#pragma unroll
    for (int q = N_ALONE; q < RADIX; ++q) {
        SPAN > 1 ? butterfly(z[q - N_ALONE], z[q], twiddles[q * SPAN - 1]) : butterfly(z[q - N_ALONE], z[q]);
    }
    dft(z);
}

// This thread's frame among those of the block, and its place among the threads of that frame.
__device__ inline unsigned own_slot() { return BLOCK_FRAMES > 1 ? threadIdx.x / FRAME_THREADS : 0; }
__device__ inline unsigned own_lane() { return threadIdx.x % FRAME_THREADS; }

// A pass takes packed value j + offset of every signal from a source, and hands its results to a sink. The offset is a
// constant. This is both, for buffers that hold transforms of the length SPAN.
//
// The first two passes of radix 8 write with a stride that would put several threads on one bank, so they leave gaps.
template <int SPAN>
struct Spaced {
    static constexpr int EVERY = SPAN == 8 ? 16 : 64, GAP = SPAN == M ? 0 : SPAN == 8 ? 1 : SPAN == 64 ? 8 : 0;
    Buffer* buffers;

    // Where the gaps before j and those before the offset add up, the offset becomes part of the instruction, and takes
    // no register. If M is a power of two, they do because the two have no bit in common.
    __device__ Complex& at(int s, unsigned j, unsigned offset) const {
        const auto place = [](unsigned m) { return m + m / EVERY * GAP; };
        const bool adds_up = GAP == 0 || offset % EVERY == 0 || (M & (M - 1)) == 0;
        return adds_up ? (buffers[s].values + place(j))[place(offset)] : buffers[s][place(j + offset)];
    }

    template <int SIGNALS>
    __device__ void get(Complex (&values)[SIGNALS], unsigned j, int offset) const {
#pragma unroll
        for (int s = 0; s < SIGNALS; ++s) values[s] = at(s, j, offset);
    }

    __device__ void put(int s, unsigned j, int offset, Complex value) const { at(s, j, offset) = value; }
};

// Every thread of the block must call this. There is a barrier before the first write to the buffers, and one after
// the last.
template <int SIGNALS, int SPAN, int RADIX, class Source, class Sink>
__device__ __forceinline__ void run_pass(Source source, Sink sink) {
    constexpr int N_DFTS = M / RADIX, ROUNDS = (N_DFTS + FRAME_THREADS - 1) / FRAME_THREADS;
    Complex z[ROUNDS][SIGNALS][RADIX];
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
        const unsigned j = own_lane() + round * FRAME_THREADS;
        if (j >= N_DFTS) break;
#pragma unroll
        for (int q = 0; q < RADIX; ++q) {
            Complex terms[SIGNALS];
            source.get(terms, own_lane(), round * FRAME_THREADS + q * N_DFTS);
#pragma unroll
            for (int s = 0; s < SIGNALS; ++s) z[round][s][q] = terms[s];
        }
#pragma unroll
        for (int s = 0; s < SIGNALS; ++s) twiddled_dft<SPAN>(z[round][s], TWIDDLES + j % SPAN);
    }
    __syncthreads();
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
        const unsigned j = own_lane() + round * FRAME_THREADS;
        if (j >= N_DFTS) break;
#pragma unroll
        for (int q = 0; q < RADIX; ++q) {
#pragma unroll
            for (int s = 0; s < SIGNALS; ++s) sink.put(s, j / SPAN * RADIX * SPAN + j % SPAN, q * SPAN, z[round][s][q]);
        }
    }
    __syncthreads();
}

// A radix of 1 ends the list.
template <int SIGNALS, int SPAN, int RADIX, int... OTHERS, class Sink>
__device__ __forceinline__ void run_passes(Buffer* buffers, Sink sink) {
    if constexpr (RADIX > 1 && SPAN * RADIX == M) {
        run_pass<SIGNALS, SPAN, RADIX>(Spaced<SPAN>{buffers}, sink);
    } else if constexpr (RADIX > 1) {
        run_pass<SIGNALS, SPAN, RADIX>(Spaced<SPAN>{buffers}, Spaced<SPAN * RADIX>{buffers});
        run_passes<SIGNALS, SPAN * RADIX, OTHERS...>(buffers, sink);
    }
}

// These two, one after the other, leave Z of each signal in its buffer.
template <int SIGNALS, class Source>
__device__ __forceinline__ void begin_transform(Buffer* buffers, Source source) {
    run_pass<SIGNALS, 1, FIRST_RADIX>(source, Spaced<FIRST_RADIX>{buffers});
}

template <int SIGNALS>
__device__ __forceinline__ void finish_transform(Buffer* buffers) {
    run_passes<SIGNALS, FIRST_RADIX, LATER_RADICES>(buffers, Spaced<M>{buffers});
}

// Bins k and M - k.
struct BinPair {
    Complex low, high;
};

__device__ inline BinPair unpack(BinPair z, Complex rotation) {
    Complex sum = z.low + conj(z.high), difference = z.low - conj(z.high);
    butterfly(sum, difference, rotation);
    return {sum, conj(difference)};
}

// Where a pair lies: in the frame `slot` of the block, at k = lane + offset. The offset is a constant.
struct Place {
    unsigned slot, lane;
    int offset;

    __device__ unsigned low() const { return lane + offset; }
    __device__ unsigned high() const { return M - low(); }
    // The middle bin is its own partner.
    __device__ bool is_middle() const { return 2 * offset == M; }
    __device__ Complex& low(Buffer& z) const { return (z.values + lane)[offset]; }
    __device__ Complex& high(Buffer& z) const { return (z.values + M - lane)[-offset]; }
};

// Calls take(place) for this thread's share of the pairs in the block's frames. Their middle bins go to the first
// threads of the block, since in each frame they would keep a whole warp busy for one more round.
template <class Take>
__device__ __forceinline__ void for_pairs(Take take) {
#pragma unroll
    for (int offset = 0; 2 * offset < M; offset += FRAME_THREADS) {
        if (2 * (own_lane() + offset) < M) take(Place{own_slot(), own_lane(), offset});
    }
    if (M % 2 == 0 && threadIdx.x < BLOCK_FRAMES) take(Place{threadIdx.x, 0, M / 2});
}

__device__ inline BinPair bin_pair(Buffer& z, Place place) {
    return unpack({place.low(z), place.low() ? place.high(z) : z[0]}, ROTATIONS[place.low()]);
}

// What turns the adjoint into the inverse: the weight of a pair of bins.
__device__ inline float inverse_weight(Place place) { return (place.low() ? 1.0f : 0.5f) / M; }

// The adjoint of bin_pair, which writes just where that reads. Once all pairs are in, a transform gives the gradient
// of the samples.
__device__ inline void put_bin_pair_gradient(Buffer& z, Place place, BinPair gradient) {
    const BinPair packed = unpack(gradient, conj(ROTATIONS[place.low()]));
    if (place.low() != 0) place.high(z) = packed.low;
    place.low(z) = place.low() ? packed.high : packed.low + packed.high;
}
