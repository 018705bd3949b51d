// The transducer loss and its gradient. __init__.py describes the lattice. Arrays over its nodes are (item, frame,
// label + 1), and what lies in an item's padding is neither read nor, except in the gradient, written.
//
// With the log sums `before` over the paths up to a node, `after` over those from it to the end, and `total` over all,
// the flow through an edge from m to n is exp(before[m] + weight + after[n] - total). The gradient of a logit is its
// softmax times the flow out of its node, less the flow through its own edge.

constexpr int BLOCK_NODES = BLOCK_THREADS / NODE_THREADS;

// That of the logits, and whether they are yet to be normalised.
struct Shape {
    Index n_items, length, width, n_classes, softmax;

    __device__ Index n_nodes() const { return n_items * length * width; }
};

// What the backward pass needs of a node. The softmax of logit x is exp(x - peak) / sum.
struct Node {
    float peak, sum, by_blank, by_label;
};

// An item's own lattice. Counts that are out of range make its loss NaN later on, and here must only do no harm.
struct Item {
    Index n_frames, n_labels;

    __device__ Item(Index item, const Index* frame_counts, const Index* label_counts, Shape shape)
        : n_frames(least(frame_counts[item], shape.length)), n_labels(least(label_counts[item], shape.width - 1)) {}
};

struct Place {
    Index node, item, t, u;
    bool is_inside;

    __device__ Place(Index node, const Index* frame_counts, const Index* label_counts, Shape shape)
        : node(node), item(node / (shape.length * shape.width)), t(node / shape.width % shape.length),
          u(node % shape.width), is_inside(item < shape.n_items && t < frame_counts[item] && u <= label_counts[item]) {}

    __device__ Index class_of(int edge, const Index* classes, Shape shape) const {
        return classes[2 * (item * shape.width + u) + edge];
    }
};

__device__ inline Index own_node() { return Index(blockIdx.x) * BLOCK_NODES + threadIdx.x / NODE_THREADS; }

// Joins what the threads of a node bring, in a fixed order. Every thread of the block must call this.
template <class Join>
__device__ __forceinline__ float across_node(float own, Join join) {
    __shared__ float shares[BLOCK_NODES][NODE_THREADS];
    float* const row = shares[threadIdx.x / NODE_THREADS];
    __syncthreads();
    row[threadIdx.x % NODE_THREADS] = own;
    __syncthreads();
    float total = row[0];
#pragma unroll
    for (int i = 1; i < NODE_THREADS; ++i) total = join(total, row[i]);
    return total;
}

// The log weights of the two edges that leave each node: all the blanks, and then all the labels.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    edges_kernel(double* edges, Node* nodes, const Sample* logits, const Index* classes, const Index* frame_counts,
                 const Index* label_counts, Shape shape) {
    const Place place(own_node(), frame_counts, label_counts, shape);
    const Sample* const row = logits + (place.is_inside ? place.node * shape.n_classes : 0);
    const int lane = threadIdx.x % NODE_THREADS, n_read = place.is_inside ? shape.n_classes : 0;
    float peak = 0.0f, sum = 1.0f;
    if (shape.softmax) {
        constexpr float LARGEST = 0x1.fffffep127f;
        peak = -LARGEST, sum = 0.0f;
        for (int c = lane; c < n_read; c += NODE_THREADS) peak = fmaxf(peak, widen(row[c]));
        peak = fminf(across_node(peak, [](float a, float b) { return fmaxf(a, b); }), LARGEST);
        for (int c = lane; c < n_read; c += NODE_THREADS) sum += expf(widen(row[c]) - peak);
        sum = across_node(sum, [](float a, float b) { return a + b; });
    }
    if (!place.is_inside || lane >= 2) return;
    const double weight = double(widen(row[place.class_of(lane, classes, shape)])) - peak - logf(sum);
    edges[lane * shape.n_nodes() + place.node] = weight < NEVER ? NEVER : weight;
    if (nodes != nullptr && lane == 0) nodes[place.node].peak = peak, nodes[place.node].sum = sum;
}

// What is added to the larger term is at most ln 2, so float32 finds it as exactly as the weights are known.
__device__ inline double log_add(double a, double b) {
    return (a > b ? a : b) + log1pf(expf(-fabsf(float(a - b))));
}

// A block takes one item's `before` and its loss, or in a second round of blocks its `after`. The nodes of a diagonal
// depend only on the diagonal next to it, and so go side by side.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    sums_kernel(float* costs, double* sums, const double* edges, const Index* frame_counts, const Index* label_counts,
                Shape shape) {
    const Index item = blockIdx.x % shape.n_items, size = shape.length * shape.width;
    const bool is_after = blockIdx.x >= shape.n_items;
    const Item own(item, frame_counts, label_counts, shape);
    const double *const blanks = edges + item * size, *const labels = blanks + shape.n_nodes();
    const Index last = (own.n_frames - 1) * shape.width + own.n_labels;
    const bool has_nodes = own.n_frames > 0 && own.n_labels >= 0;
    sums += blockIdx.x * size;

    // Going back, t and u count from the last node, and an edge belongs to the node that is being summed.
    for (Index diagonal = 0; has_nodes && diagonal < own.n_frames + own.n_labels; ++diagonal) {
        const Index end = least(diagonal, own.n_labels) + 1, step = is_after ? 1 : -1;
        for (Index u = most(diagonal - own.n_frames + 1, 0) + threadIdx.x; u < end; u += BLOCK_THREADS) {
            const Index t = diagonal - u, node = is_after ? last - (t * shape.width + u) : t * shape.width + u;
            const Index by_blank = node + step * shape.width, by_label = node + step;
            const double first = t > 0 ? sums[by_blank] + blanks[is_after ? node : by_blank] : NEVER;
            const double second = u > 0 ? sums[by_label] + labels[is_after ? node : by_label] : NEVER;
            sums[node] = diagonal > 0 ? log_add(first, second) : is_after ? blanks[last] : 0.0;
        }
        __syncthreads();
    }
    if (is_after || threadIdx.x > 0) return;
    const double total = has_nodes ? sums[last] + blanks[last] : own.n_labels == 0 ? 0.0 : NEVER;
    costs[item] = total < NEVER / 2 ? __uint_as_float(0x7F800000) : float(-total);
}

// A node to each thread.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    flows_kernel(Node* nodes, const double* sums, const double* edges, const Index* frame_counts,
                 const Index* label_counts, Shape shape) {
    const Place place(Index(blockIdx.x) * BLOCK_THREADS + threadIdx.x, frame_counts, label_counts, shape);
    if (!place.is_inside) return;
    const Item own(place.item, frame_counts, label_counts, shape);
    const double* const after = sums + shape.n_nodes();
    const double total = after[place.item * shape.length * shape.width];
    const auto flow = [&](int edge, double rest) {
        const double weight = edges[edge * shape.n_nodes() + place.node];
        return total < NEVER / 2 ? 0.0f : expf(float(sums[place.node] + weight + rest - total));
    };
    const bool has_label = place.u < own.n_labels, is_last_frame = place.t + 1 == own.n_frames;
    nodes[place.node].by_blank = flow(0, !is_last_frame ? after[place.node + shape.width] : has_label ? NEVER : 0.0);
    nodes[place.node].by_label = has_label ? flow(1, after[place.node + 1]) : 0.0f;
}

// A `clamp` above zero is the largest size of a gradient before `upstream`.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    gradient_kernel(Sample* __restrict__ gradient, const float* upstream, const Node* nodes,
                    const Sample* __restrict__ logits, const Index* classes, float clamp, const Index* frame_counts,
                    const Index* label_counts, Shape shape) {
    const Place place(own_node(), frame_counts, label_counts, shape);
    if (place.item >= shape.n_items) return;
    const int lane = threadIdx.x % NODE_THREADS, n_classes = shape.n_classes;
    gradient += place.node * n_classes, logits += place.node * n_classes;
    if (!place.is_inside) {
        for (int c = lane; c < n_classes; c += NODE_THREADS) put(gradient[c], 0.0f);
        return;
    }
    const Node node = nodes[place.node];
    const int blank = place.class_of(0, classes, shape), label = place.class_of(1, classes, shape);
    const float scale = (node.by_blank + node.by_label) / node.sum, of_cost = upstream[place.item];
    for (int c = lane; c < n_classes; c += NODE_THREADS) {
        float slope = shape.softmax ? scale * expf(widen(logits[c]) - node.peak) : 0.0f;
        slope -= (c == blank ? node.by_blank : 0.0f) + (c == label ? node.by_label : 0.0f);
        if (clamp > 0.0f) slope = slope < -clamp ? -clamp : slope > clamp ? clamp : slope;
        put(gradient[c], of_cost * slope);
    }
}
