// Enough of CUDA to run a kernel on the CPU.
//
// Each thread of a block is a fiber, which runs alone from one barrier to the next. So a missing barrier is no matter
// of luck: the result changes when the threads take their turns downwards instead of upwards.
// There are no C++ headers here, since they would take longer to compile than the kernels.

#define _GLIBCXX_INCLUDE_NEXT_C_HEADERS
#include <math.h>
#include <ucontext.h>

#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __shared__ static

#define threadIdx host::own.thread
#define blockIdx host::own.block

namespace host {

constexpr unsigned MOST_THREADS = 1024;

// Any other static variable is a kernel's shared memory.
static struct {
    struct {
        unsigned x;
    } thread, block;
    ucontext_t scheduler, fibers[MOST_THREADS];
    char stacks[MOST_THREADS][1 << 15];
    void** arguments;
    unsigned n_finished;
    // A round lasts from one barrier to the next. They are counted through all blocks and launches.
    unsigned round, first_round_of_block, first_round_of_grid;
    const char* fault;
} own;

template <class... Parameters>
void call(void (*kernel)(Parameters...)) {
    struct InOrder {  // braces, unlike parentheses, evaluate from left to right
        InOrder(void (*kernel)(Parameters...), Parameters... values) { kernel(values...); }
    };
    void** next = own.arguments;
    InOrder{kernel, *static_cast<Parameters*>(*next++)...};
    ++own.n_finished;
}

static void run_block(void (*body)(), unsigned n_threads, bool downwards) {
    for (unsigned thread = 0; thread < n_threads; ++thread) {
        getcontext(&own.fibers[thread]);
        own.fibers[thread].uc_stack.ss_sp = own.stacks[thread];
        own.fibers[thread].uc_stack.ss_size = sizeof own.stacks[thread];
        own.fibers[thread].uc_link = &own.scheduler;
        makecontext(&own.fibers[thread], body, 0);
    }
    own.first_round_of_block = ++own.round;
    for (own.n_finished = 0; own.n_finished == 0; ++own.round) {
        for (unsigned turn = 0; turn < n_threads; ++turn) {
            threadIdx.x = downwards ? n_threads - 1 - turn : turn;
            swapcontext(&own.scheduler, &own.fibers[threadIdx.x]);
        }
    }
    if (own.n_finished != n_threads) own.fault = "a barrier was skipped";
}

// What went wrong, if anything.
static const char* run_grid(void (*body)(), unsigned begin, unsigned end, unsigned n_threads, bool downwards) {
    own.fault = nullptr;
    own.first_round_of_grid = ++own.round;
    for (unsigned turn = 0; turn < end - begin && !own.fault; ++turn) {
        blockIdx.x = downwards ? end - 1 - turn : begin + turn;
        run_block(body, n_threads, downwards);
    }
    return own.fault;
}

}  // namespace host

static void __syncthreads() { swapcontext(&host::own.fibers[threadIdx.x], &host::own.scheduler); }

static float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
static double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
static unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
static float flushed(float x) { return fabsf(x) < 0x1p-126f ? 0.0f * x : x; }
static float quick_root(float x) { return sqrtf(flushed(x)); }
static float quick_inverse_root(float x) { return 1.0f / quick_root(x); }
static float quick_inverse(float x) { return flushed(1.0f / flushed(x)); }
static float quick_log2(float x) { return log2f(flushed(x)); }
static float half_to_float(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
static unsigned short float_to_half(float value) { return __builtin_bit_cast(unsigned short, _Float16(value)); }

#define EXPORT(kernel)                                                                                    \
    extern "C" const char* run_##kernel(unsigned begin, unsigned end, unsigned n_threads, bool downwards, \
                                        void** pointers) {                                                \
        host::own.arguments = pointers;                                                                   \
        return host::run_grid([] { host::call(kernel); }, begin, end, n_threads, downwards);              \
    }
