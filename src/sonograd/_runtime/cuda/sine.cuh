// The sine and cosine of sine.py, whose constants a preamble defines.

struct SinCos {
    float sine, cosine;
};

__device__ __noinline__ SinCos library_sin_cos(float angle) {
    SinCos result;
    sincosf(angle, &result.sine, &result.cosine);
    return result;
}

template <class... Rest>
__device__ __forceinline__ float polynomial(float x, float highest, Rest... lower) {
    return ((highest = fmaf(highest, x, lower)), ...);
}

// Those of `frequency` times each of some values, up to a sign that each pair shares.
template <int COUNT>
struct Waves {
    float sines[COUNT], cosines[COUNT];

    __device__ __forceinline__ Waves(float frequency, const float (&values)[COUNT]) {
        constexpr float PARTS[] = {PI_PARTS}, ROUNDER = 0x1.8p23f;  // a sum of this size has no fraction
        float largest = 0.0f;
#pragma unroll
        for (int i = 0; i < COUNT; ++i) {
            const float angle = frequency * values[i], turns = ROUNDER - fmaf(angle, 0.318309886f, ROUNDER);
            const float rest = fmaf(turns, PARTS[2], fmaf(turns, PARTS[1], fmaf(turns, PARTS[0], angle)));
            sines[i] = rest * polynomial(rest * rest, SINE), cosines[i] = polynomial(rest * rest, COSINE);
            largest = fmaxf(largest, fabsf(angle));
        }
        if (largest <= LARGEST_ANGLE) return;
#pragma unroll
        for (int i = 0; i < COUNT; ++i) {
            if (fabsf(frequency * values[i]) > LARGEST_ANGLE) {
                const SinCos far = library_sin_cos(frequency * values[i]);
                sines[i] = far.sine, cosines[i] = far.cosine;
            }
        }
    }
};
