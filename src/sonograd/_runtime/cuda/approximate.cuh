// Functions that take a GPU one instruction each, and are good to about two units in the last place.
//
// They take a subnormal argument for zero. The library's functions spend three more instructions to avoid that, and its
// logarithm twenty more on the last digit. So these are for values that have a floor under them.

#ifdef __CUDACC_RTC__
#define APPROXIMATE(name, instruction)                                    \
    __device__ inline float name(float x) {                               \
        asm(instruction ".approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x));    \
        return x;                                                         \
    }

APPROXIMATE(quick_root, "sqrt")
APPROXIMATE(quick_inverse_root, "rsqrt")
APPROXIMATE(quick_inverse, "rcp")
APPROXIMATE(quick_log2, "lg2")
#endif

// Unlike fmaxf, this keeps a NaN.
__device__ inline float at_least(float x, float floor) {
#if __CUDA_ARCH__ >= 800
    asm("max.NaN.f32 %0, %1, %2;" : "=f"(x) : "f"(x), "f"(floor));
    return x;
#else
    return x < floor ? floor : x;
#endif
}
