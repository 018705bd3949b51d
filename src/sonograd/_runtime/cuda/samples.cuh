// Samples in half precision, and their conversion to and from float. NVRTC has no header for them.

struct Half {
    unsigned short bits;
};

// bfloat16, which is the upper half of a float.
struct Brain {
    unsigned short bits;
};

#ifdef __CUDACC_RTC__
__device__ inline float half_to_float(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

__device__ inline unsigned short float_to_half(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
#endif

__device__ inline float widen(float sample) { return sample; }
__device__ inline float widen(Half sample) { return half_to_float(sample.bits); }
__device__ inline float widen(Brain sample) { return __uint_as_float(unsigned(sample.bits) << 16); }

// These round to the nearest value, and ties to even.
__device__ inline void put(float& sample, float value) { sample = value; }
__device__ inline void put(Half& sample, float value) { sample.bits = float_to_half(value); }
__device__ inline void put(Brain& sample, float value) {
    const unsigned bits = __float_as_uint(value);
    sample.bits = value != value ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
