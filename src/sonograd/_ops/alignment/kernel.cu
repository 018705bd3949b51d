// Viterbi's method, frame by frame. A block takes one item, and its threads share the states.
// __init__.py has the rules.

using Move = unsigned char;

// With more states than this, their scores lie in global memory.
constexpr int SHARED_STATES = 2048;

// That of the padded batch.
struct Shape {
    Index length, n_states, n_classes;
};

// `scores` has room for two rows of n_states + 2 for each item, since state s follows s - 2. A path starts in -1.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    align_kernel(Index* paths, Move* moves, double* scores, const Sample* log_probs, const Index* states,
                 const Index* frame_counts, const Index* label_counts, Shape shape) {
    __shared__ double near_scores[2 * (SHARED_STATES + 2)];
    const Index item = blockIdx.x, n_frames = frame_counts[item], n_states = 2 * label_counts[item] + 1;
    const double never = -__longlong_as_double(0x7FF0000000000000);
    paths += item * shape.length;
    moves += item * shape.length * shape.n_states;
    log_probs += item * shape.length * shape.n_classes;
    states += item * shape.n_states;
    double* before = 2 + (n_states <= SHARED_STATES ? near_scores : scores + item * 2 * (shape.n_states + 2));
    double* after = before + n_states + 2;

    for (Index s = Index(threadIdx.x) - 2; s < n_states; s += BLOCK_THREADS) before[s] = s == -1 ? 0.0 : never;
    for (Index t = n_frames + threadIdx.x; t < shape.length; t += BLOCK_THREADS) paths[t] = states[0];
    __syncthreads();
    for (Index t = 0; t < n_frames; ++t) {
        for (Index s = threadIdx.x; s < n_states; s += BLOCK_THREADS) {
            const double score = log_probs[t * shape.n_classes + states[s]];
            double best = before[s];
            Move move = 0;
            if (before[s - 1] > best) best = before[s - 1], move = 1;
            if (before[s - 2] > best && (s < 2 || states[s] != states[s - 2])) best = before[s - 2], move = 2;
            after[s] = best + (score < LEAST_SCORE ? LEAST_SCORE : score);
            moves[t * n_states + s] = move;
        }
        if (threadIdx.x == 0) after[-2] = after[-1] = never;
        double* const free = before;
        before = after, after = free;
        __syncthreads();
    }

    if (threadIdx.x > 0) return;
    Index s = n_states == 1 || before[n_states - 1] > before[n_states - 2] ? n_states - 1 : n_states - 2;
    for (Index t = n_frames - 1; t >= 0; --t) {
        paths[t] = states[s];
        s = most(s - moves[t * n_states + s], 0);
    }
}
