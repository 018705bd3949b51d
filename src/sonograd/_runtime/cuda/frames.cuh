// From a row of samples to windowed frames, and the adjoint of that. Padding is index arithmetic.

// See layout.py.
struct Layout {
    Index length, n_frames, hop_length, start, reach, least, border;
};

// The layout of one row of a padded batch. Without lengths, every row is full.
__device__ inline Layout own_layout(Layout layout, const Index* lengths, Index row) {
    if (lengths != nullptr) {
        layout.length = lengths[row];
        const bool has_frames = layout.length > 0 && layout.length >= layout.least;
        layout.n_frames = has_frames ? 1 + (layout.length - layout.least) / layout.hop_length : 0;
    }
    return layout;
}

// The strides of a spectrogram (row, frame, bin).
struct Grid {
    Index row, frame, bin;
};

struct Window {
    const float* values;
    int size;

    // Halved, as unpacking requires.
    __device__ float operator[](int n) const { return 0.5f * values[n]; }
};

// A row that is reflected at both ends, again and again, repeats after this many samples.
__device__ inline Index period(Index length) { return most(2 * (length - 1), 1); }

__device__ inline Index modulo(Index a, Index b) { return a % b < 0 ? a % b + b : a % b; }

__device__ inline Index window_start(Layout layout, Index frame) { return frame * layout.hop_length + layout.start; }

// The first frame that is anchored at `position` or later, or n_frames if there is none.
__device__ inline Index frame_at(Layout layout, Index position) {
    return least((most(position, 0) + layout.hop_length - 1) / layout.hop_length, layout.n_frames);
}

__device__ __noinline__ Index reflect(Index position, Index length) {
    const Index phase = modulo(position, period(length));
    return phase < length ? phase : period(length) - phase;
}

__device__ inline bool is_zero(Index position, Index length, Index border) {
    return position < -border || position >= length + border;
}

// One frame of several rows, as a source for the FFT. One that is not PADDED takes no branch, so all of a thread's
// loads can be under way together.
template <int SIGNALS, bool PADDED>
struct Frame {
    const float* const (&rows)[SIGNALS];
    Index start, length, border;
    Window window;

    __device__ float sample(int s, int n) const {
        const float* address = rows[s] + start + n;
        if (PADDED && n < window.size && (start + n < 0 || start + n >= length)) {
            if (is_zero(start + n, length, border)) return 0.0f;
            address = rows[s] + reflect(start + n, length);
        }
        return n < window.size ? window[n] * *address : 0.0f;
    }

    __device__ Complex operator()(int s, int m) const { return {sample(s, 2 * m), sample(s, 2 * m + 1)}; }
};

// The block transforms the frames from `first` on, and this thread's leaves Z of each row in `buffers`. Past the last
// frame it repeats that one, since every thread has to meet the barriers.
template <int SIGNALS>
__device__ __forceinline__ void transform_frames(Buffer* buffers, const float* const (&rows)[SIGNALS], Index first,
                                                 Layout layout, Window window) {
    const auto start_of = [&](int slot) { return window_start(layout, least(first + slot, layout.n_frames - 1)); };
    const Index start = start_of(threadIdx.x / FRAME_THREADS);
    if (start_of(0) >= 0 && start_of(BLOCK_FRAMES - 1) + window.size <= layout.length) {
        begin_transform<SIGNALS>(buffers, Frame<SIGNALS, false>{rows, start, layout.length, layout.border, window});
    } else {
        begin_transform<SIGNALS>(buffers, Frame<SIGNALS, true>{rows, start, layout.length, layout.border, window});
    }
    finish_transform<SIGNALS>(buffers);
}

// The frame that this thread transforms in transform_frames.
__device__ inline Index own_frame(Layout layout, Index first) {
    return least(first + threadIdx.x / FRAME_THREADS, layout.n_frames - 1);
}

// The samples that a block owns, and the frames that reach them. A frame on a border is computed by both blocks, so
// that no frame is ever stored.
struct Stretch {
    Index begin, end, first_frame, stop_frame;
};

__device__ inline Stretch own_stretch(Layout layout, Index n_parts) {
    const Index size = (layout.length + n_parts - 1) / n_parts;
    const Index begin = blockIdx.x % n_parts * size, end = least(begin + size, layout.length);
    return {begin, end, frame_at(layout, begin - layout.reach), begin < end ? frame_at(layout, end + layout.reach) : 0};
}

// What a frame that begins at `start` in the padding, or ends there, adds to the gradient of sample t.
template <class Weights>
__device__ __noinline__ float reflected_share(Buffer& frame, Index start, Index t, Index length, Index border,
                                              Weights window) {
    const Index step = period(length);
    const int n_images = t == 0 || t == length - 1 ? 1 : 2;  // an end is its own mirror image
    float share = 0.0f;
    for (int image = 0; image < n_images; ++image) {
        for (Index n = modulo((image ? -t : t) - start, step); n < window.size; n += step) {
            if (!is_zero(start + n, length, border)) share += window[n] * frame.sample(n);
        }
    }
    return share;
}

// Adds the gradients of the block's frames from `first` on, which lie `stride` buffers apart, to its stretch of the
// row. Each sample is gathered by one thread in the order of the frames, so there are no atomics.
template <class Weights>
__device__ __forceinline__ void add_frames(float* row, Stretch own, Buffer* frames, int stride, Index first,
                                           Layout layout, Weights window) {
    const int count = least(own.stop_frame - first, BLOCK_FRAMES);
    const Index begin = most(own.begin, first * layout.hop_length - layout.reach);
    const Index end = least(own.end, (first + count - 1) * layout.hop_length + layout.reach + 1);
    for (Index t = begin + threadIdx.x; t < end; t += BLOCK_THREADS) {
        int from = 0, to = count;
        if (BLOCK_FRAMES > 4) {  // among fewer, trying every frame costs less than two divisions
            from = most(frame_at(layout, t - layout.reach) - first, 0);
            to = least(frame_at(layout, t + layout.reach + 1) - first, count);
        }
        float sum = row[t];
        for (int f = from; f < to; ++f) {
            const Index start = window_start(layout, first + f), n = t - start;
            if (start < 0 || start + window.size > layout.length) {
                sum += reflected_share(frames[f * stride], start, t, layout.length, layout.border, window);
            } else if (n >= 0 && n < window.size) {
                sum += window[n] * frames[f * stride].sample(n);
            }
        }
        row[t] = sum;
    }
}

// From the gradients of a frame's bins to those of its windowed samples. Every thread of the block must call this.
__device__ __forceinline__ void transform_back(Buffer* spectrum) {
    __syncthreads();
    begin_transform<1>(spectrum, InPlace{spectrum});
    finish_transform<1>(spectrum);
}

// The end of a backward pass: from the gradients of the bins, which every `stride`-th buffer holds, to those of the
// row. Every thread of the block must call this.
__device__ __forceinline__ void add_adjoints(float* row, Stretch own, Buffer* buffers, int stride, Index first,
                                             Layout layout, Window window) {
    transform_back(buffers + stride * (threadIdx.x / FRAME_THREADS));
    add_frames(row, own, buffers, stride, first, layout, window);
}
