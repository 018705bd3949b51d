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

    // Value 2 j + offset, halved as unpacking requires. The offset is a constant.
    __device__ float at(unsigned j, int offset) const { return 0.5f * (values + 2 * j)[offset]; }
};

// A row that is reflected at both ends, again and again, repeats after this many samples.
__device__ inline Index period(Index length) { return most(2 * (length - 1), 1); }

// Only a row that is shorter than a frame needs the division.
__device__ inline Index modulo(Index a, Index b) {
    if (a < -b || a >= b) a %= b;
    return a < 0 ? a + b : a;
}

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

    __device__ void sample(float (&values)[SIGNALS], unsigned j, int offset) const {
        const int n = 2 * j + offset;
        Index shift = 0;
        bool is_read = n < window.size;
        if (PADDED && is_read && (start + n < 0 || start + n >= length)) {
            is_read = !is_zero(start + n, length, border);
            if (is_read) shift = reflect(start + n, length) - (start + n);
        }
        const float weight = is_read ? window.at(j, offset) : 0.0f;
#pragma unroll
        for (int s = 0; s < SIGNALS; ++s) values[s] = is_read ? weight * rows[s][start + 2 * j + shift + offset] : 0.0f;
    }

    __device__ void get(Complex (&values)[SIGNALS], unsigned j, int offset) const {
        float even[SIGNALS], odd[SIGNALS];
        sample(even, j, 2 * offset);
        sample(odd, j, 2 * offset + 1);
#pragma unroll
        for (int s = 0; s < SIGNALS; ++s) values[s] = {even[s], odd[s]};
    }
};

// A block works on the frames from `first` on. Past the last frame it repeats that one, since every thread has to meet
// the barriers.
__device__ inline Index frame_in(unsigned slot, Layout layout, Index first) {
    return least(first + slot, layout.n_frames - 1);
}

// The block transforms those frames, and this thread's leaves Z of each row in `buffers`.
template <int SIGNALS>
__device__ __forceinline__ void transform_frames(Buffer* buffers, const float* const (&rows)[SIGNALS], Index first,
                                                 Layout layout, Window window) {
    const auto start_of = [&](unsigned slot) { return window_start(layout, frame_in(slot, layout, first)); };
    const Index start = start_of(own_slot());
    if (start_of(0) >= 0 && start_of(BLOCK_FRAMES - 1) + window.size <= layout.length) {
        begin_transform<SIGNALS>(buffers, Frame<SIGNALS, false>{rows, start, layout.length, layout.border, window});
    } else {
        begin_transform<SIGNALS>(buffers, Frame<SIGNALS, true>{rows, start, layout.length, layout.border, window});
    }
    finish_transform<SIGNALS>(buffers);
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

// Zeroes the block's stretch, and its share of any padding between the row's own length and the `full_length`.
__device__ inline void clear(float* row, Stretch own, Index length, Index full_length, Index n_parts) {
    for (Index t = own.begin + threadIdx.x; t < own.end; t += BLOCK_THREADS) row[t] = 0.0f;
    const Index first = length + blockIdx.x % n_parts * BLOCK_THREADS + threadIdx.x;
    for (Index t = first; t < full_length; t += n_parts * BLOCK_THREADS) row[t] = 0.0f;
}

// A sink for the FFT, which leaves the windowed samples of a frame in its buffer.
struct Windowed {
    Buffer& buffer;
    Window window;

    __device__ void put(int, unsigned j, int offset, Complex value) const {
        const int n = 2 * (j + offset);
        if (n >= window.size) return;
        const float odd = n + 1 < window.size ? window.at(j, 2 * offset + 1) * value.im : 0.0f;
        (buffer.values + j)[offset] = {window.at(j, 2 * offset) * value.re, odd};
    }
};

// From the gradients of a frame's bins to those of its samples. Every thread of the block must call this.
__device__ __forceinline__ void transform_back(Buffer* spectrum, Window window) {
    __syncthreads();
    run_passes<1, 1, FIRST_RADIX, LATER_RADICES>(spectrum, Windowed{*spectrum, window});
}

// What a frame that begins at `start` in the padding, or ends there, adds to the gradient of sample t.
__device__ __noinline__ float reflected_share(const float* frame, int size, Index start, Index t, Index length,
                                              Index border) {
    const Index step = period(length);
    const int n_images = t == 0 || t == length - 1 ? 1 : 2;  // an end is its own mirror image
    float share = 0.0f;
    for (int image = 0; image < n_images; ++image) {
        for (Index n = modulo((image ? -t : t) - start, step); n < size; n += step) {
            if (!is_zero(start + n, length, border)) share += frame[n];
        }
    }
    return share;
}

// The frames of `size` samples that a block has transformed back. Each lies `pitch` floats after the one before.
struct Frames {
    const float* samples;
    int pitch, count, size;
};

// add_frames for any frames.
__device__ __forceinline__ void add_outer_frames(float* row, Stretch own, Frames frames, Index first, Layout layout) {
    const Index begin = most(own.begin, first * layout.hop_length - layout.reach);
    const Index end = least(own.end, (first + frames.count - 1) * layout.hop_length + layout.reach + 1);
    for (Index t = begin + threadIdx.x; t < end; t += BLOCK_THREADS) {
        int from = 0, to = frames.count;
        if (BLOCK_FRAMES > 4) {  // among fewer, trying every frame costs less than two divisions
            from = most(frame_at(layout, t - layout.reach) - first, 0);
            to = least(frame_at(layout, t + layout.reach + 1) - first, frames.count);
        }
        float sum = row[t];
#pragma unroll 1
        for (int f = from; f < to; ++f) {
            const float* const frame = frames.samples + f * frames.pitch;
            const Index start = window_start(layout, first + f), n = t - start;
            if (start < 0 || start + frames.size > layout.length) {
                sum += reflected_share(frame, frames.size, start, t, layout.length, layout.border);
            } else if (n >= 0 && n < frames.size) {
                sum += frame[n];
            }
        }
        row[t] = sum;
    }
}

// The same for frames that lie within the row, in 32 bits. `row`, `begin` and `end` count from the first frame's start.
__device__ __forceinline__ void add_inner_frames(float* row, int begin, int end, Frames frames, unsigned hop) {
#pragma unroll 2
    for (int t = begin + threadIdx.x; t < end; t += BLOCK_THREADS) {
        float sum = row[t];
        if constexpr (BLOCK_FRAMES > 4) {
#pragma unroll 1
            for (int f = least(t / hop, frames.count - 1); f >= 0 && t - f * hop < frames.size; --f) {
                sum += frames.samples[f * (frames.pitch - int(hop)) + t];
            }
        } else {
#pragma unroll
            for (int f = 0; f < BLOCK_FRAMES; ++f) {
                const unsigned n = t - f * hop;  // which wraps round before the frame's start
                if (n < (f < frames.count ? frames.size : 0)) sum += frames.samples[f * frames.pitch + n];
            }
        }
        row[t] = sum;
    }
}

// Adds the block's frames from `first` on, which lie `stride` buffers apart, to its stretch of the row. Each sample is
// gathered by one thread in a fixed order, so there are no atomics.
__device__ __forceinline__ void add_frames(float* row, Stretch own, Buffer* buffers, int stride, Index first,
                                           Layout layout, int size) {
    const int pitch = stride * sizeof(Buffer) / sizeof(float), count = least(own.stop_frame - first, BLOCK_FRAMES);
    const Frames frames{buffers->samples(), pitch, count, size};
    const Index start = window_start(layout, first), span = (count - 1) * layout.hop_length + size;
    if (start >= 0 && start + span <= layout.length && layout.hop_length < (1 << 30) / BLOCK_FRAMES) {
        const int begin = least(most(own.begin - start, 0), span), end = least(most(own.end - start, 0), span);
        add_inner_frames(row + start, begin, end, frames, layout.hop_length);
    } else {
        add_outer_frames(row, own, frames, first, layout);
    }
}

// The end of a backward pass: from the gradients of the bins, which every `stride`-th buffer holds, to those of the
// row. Every thread of the block must call this.
__device__ __forceinline__ void add_adjoints(float* row, Stretch own, Buffer* buffers, int stride, Index first,
                                             Layout layout, Window window) {
    transform_back(buffers + stride * own_slot(), window);
    add_frames(row, own, buffers, stride, first, layout, window.size);
}
