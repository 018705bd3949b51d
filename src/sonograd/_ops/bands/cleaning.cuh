// Taking its mean from a frame and pre-emphasising it, before the window, and the adjoint of that. Frames that are
// cleaned lie wholly within their row.

struct Cleaning {
    // 1 or 0, and the part of the sample before that is taken from each. The first sample is its own predecessor.
    float mean_weight, emphasis;
};

// The sum of what the threads of this frame bring. Every thread of the block must call this, and it is a barrier.
__device__ __forceinline__ float frame_total(float share) {
    __shared__ float shares[BLOCK_FRAMES][FRAME_THREADS];
    __syncthreads();
    shares[own_slot()][own_lane()] = share;
    __syncthreads();
    float total = 0.0f;
    for (const float each : shares[own_slot()]) total += each;
    return total;
}

// A source for the FFT.
struct CleanFrame {
    const float* samples;
    float mean, emphasis;
    Window window;

    __device__ float sample(unsigned j, int offset) const {
        const int n = 2 * j + offset;
        if (n >= window.size) return 0.0f;
        return window.at(j, offset) * fmaf(-emphasis, samples[n ? n - 1 : 0] - mean, samples[n] - mean);
    }

    __device__ void get(Complex (&values)[1], unsigned j, int offset) const {
        values[0] = {sample(j, 2 * offset), sample(j, 2 * offset + 1)};
    }
};

// transform_frames of one row, with cleaning.
__device__ __forceinline__ void transform_clean_frames(Buffer* buffer, const float* row, Index first, Layout layout,
                                                       Window window, Cleaning cleaning) {
    const float* const samples = row + window_start(layout, frame_in(own_slot(), layout, first));
    float share = 0.0f;  // counted from the first sample, so that a large offset costs no digits
    for (int n = own_lane(); n < window.size; n += FRAME_THREADS) share += samples[n] - samples[0];
    const float mean = cleaning.mean_weight * (samples[0] + frame_total(share) / window.size);
    begin_transform<1>(buffer, CleanFrame{samples, mean, cleaning.emphasis, window});
    finish_transform<1>(buffer);
}

// add_adjoints with a stride of 1, for frames that were cleaned.
__device__ __forceinline__ void add_clean_adjoints(float* row, Stretch own, Buffer* buffers, Index first, Layout layout,
                                                   Window window, Cleaning cleaning) {
    constexpr int ROUNDS = (N_FFT + FRAME_THREADS - 1) / FRAME_THREADS;
    float* const frame = buffers[own_slot()].samples();
    transform_back(buffers + own_slot(), window);
    const auto of_emphasised = [&](int n) { return n < window.size ? frame[n] : 0.0f; };
    float of_centred[ROUNDS], share = 0.0f;
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
        const int n = own_lane() + round * FRAME_THREADS;
        const float of_successors = of_emphasised(n + 1) + (n == 0 ? of_emphasised(0) : 0.0f);
        share += of_centred[round] = fmaf(-cleaning.emphasis, of_successors, of_emphasised(n));
    }
    const float mean = cleaning.mean_weight * frame_total(share) / window.size;
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
        const int n = own_lane() + round * FRAME_THREADS;
        if (n < window.size) frame[n] = of_centred[round] - mean;
    }
    __syncthreads();
    add_frames(row, own, buffers, 1, first, layout, window.size);
}
