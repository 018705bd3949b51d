// Watching each load and store of a kernel for races, even those that leave its result alone. shim.h comes first.
//
// With -fsanitize=thread the compiler reports every access to functions of fixed names. These take the place of the
// sanitizer's own. Two accesses to a word race if one is a write, and they come from two threads with no barrier
// between them. Blocks share no barriers, and each begins with shared memory that holds nothing.

#include <sys/mman.h>

#define UNWATCHED __attribute__((no_sanitize_thread))

extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

namespace host {

constexpr unsigned long N_WORDS = 1 << 22;
constexpr unsigned SEVERAL = MOST_THREADS;

struct Word {
    unsigned long address;
    unsigned first_read, last_read, reader, last_write, writer;
};

// The record of a word. One that the present launch has not touched is free.
UNWATCHED static Word& find(unsigned long address) {
    __attribute__((section(".data"))) static Word* words;
    if (!words) words = (Word*)mmap(0, N_WORDS * sizeof(Word), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    for (unsigned long step = 0; step < N_WORDS; ++step) {
        Word& word = words[(address * 2654435761 / 4 + step) % N_WORDS];
        const bool is_free = word.last_read < own.first_round_of_grid && word.last_write < own.first_round_of_grid;
        if (is_free) word = {address};
        if (word.address == address) return word;
    }
    __builtin_trap();
}

UNWATCHED static void touch(Word& word, bool is_shared, bool writes) {
    const auto in_other_block = [](unsigned round) UNWATCHED { return round > 0 && round < own.first_round_of_block; };
    if (word.last_write == own.round && word.writer != threadIdx.x) own.fault = "a race with another thread's write";
    if (writes && word.last_read == own.round && word.reader != threadIdx.x) own.fault = "a race with a read";
    if (is_shared) {
        if (!writes && word.last_write < own.first_round_of_block) own.fault = "a read of unwritten shared memory";
    } else if (in_other_block(word.last_write) || (writes && in_other_block(word.first_read))) {
        own.fault = "a race with another block";
    }
    if (writes) {
        word.last_write = own.round, word.writer = threadIdx.x;
    } else {
        word.reader = word.last_read == own.round && word.reader != threadIdx.x ? SEVERAL : threadIdx.x;
        word.last_read = own.round, word.first_read = word.first_read ? word.first_read : own.round;
    }
}

UNWATCHED static void watch(const char* place, unsigned long size, bool writes) {
    const auto is_own = [](const void* p) UNWATCHED { return p >= &own && p < &own + 1; };
    // Only the kernels run on the fibers' stacks, and what lies there is private.
    if (is_own(place) || !is_own(__builtin_frame_address(0))) return;
    for (unsigned long offset = 0; offset < size; offset += 4) {
        touch(find((unsigned long)place + offset), place >= __bss_start && place < _end, writes);
    }
}

}  // namespace host

#define HOOK extern "C" __attribute__((visibility("hidden"))) UNWATCHED void
#define HOOKS(size)                                                                  \
    HOOK __tsan_read##size(void* place) { host::watch((char*)place, size, false); }  \
    HOOK __tsan_write##size(void* place) { host::watch((char*)place, size, true); }

HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
HOOK __tsan_read_range(void* place, long size) { host::watch((char*)place, size, false); }
HOOK __tsan_write_range(void* place, long size) { host::watch((char*)place, size, true); }
HOOK __tsan_init() {}
