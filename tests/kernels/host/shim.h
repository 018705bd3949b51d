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

static struct {
    unsigned x;
} threadIdx, blockIdx;

namespace host {

constexpr unsigned MOST_THREADS = 1024;

static ucontext_t scheduler, fibers[MOST_THREADS];
static char stacks[MOST_THREADS][1 << 15];
static void** arguments;
static unsigned n_finished;

template <class... Parameters>
void call(void (*kernel)(Parameters...)) {
    struct InOrder {  // braces, unlike parentheses, evaluate from left to right
        InOrder(void (*kernel)(Parameters...), Parameters... values) { kernel(values...); }
    };
    void** next = arguments;
    InOrder{kernel, *static_cast<Parameters*>(*next++)...};
    ++n_finished;
}

// False if some threads wait at a barrier that others never reach.
static bool run_block(void (*body)(), unsigned n_threads, bool downwards) {
    for (unsigned thread = 0; thread < n_threads; ++thread) {
        getcontext(&fibers[thread]);
        fibers[thread].uc_stack.ss_sp = stacks[thread];
        fibers[thread].uc_stack.ss_size = sizeof stacks[thread];
        fibers[thread].uc_link = &scheduler;
        makecontext(&fibers[thread], body, 0);
    }
    for (n_finished = 0; n_finished == 0;) {
        for (unsigned turn = 0; turn < n_threads; ++turn) {
            threadIdx.x = downwards ? n_threads - 1 - turn : turn;
            swapcontext(&scheduler, &fibers[threadIdx.x]);
        }
    }
    return n_finished == n_threads;
}

static bool run_grid(void (*body)(), unsigned begin, unsigned end, unsigned n_threads, bool downwards) {
    for (unsigned turn = 0; turn < end - begin; ++turn) {
        blockIdx.x = downwards ? end - 1 - turn : begin + turn;
        if (!run_block(body, n_threads, downwards)) return false;
    }
    return true;
}

}  // namespace host

static void __syncthreads() { swapcontext(&host::fibers[threadIdx.x], &host::scheduler); }

#define EXPORT(kernel)                                                                                              \
    extern "C" bool run_##kernel(unsigned begin, unsigned end, unsigned n_threads, bool downwards, void** pointers) { \
        host::arguments = pointers;                                                                                 \
        return host::run_grid([] { host::call(kernel); }, begin, end, n_threads, downwards);                        \
    }
