// A stand-in for libcuda that prints what it is asked to do.

#include <stdio.h>
#include <string.h>

static int init(unsigned) { return 0; }
static int version(int* number) { return *number = 13000, 0; }
static int get_device(int* device, int index) { return *device = index, 0; }
static int retain(long* context, int device) { return *context = 100 + device, 0; }
static int push(long context) { return printf("push %ld\n", context), 0; }
static int pop(long*) { return printf("pop\n"), 0; }
static int load(long* module, const char* image) { return *module = 200, printf("load %.3s\n", image + 1), 0; }

static int get_function(long* function, long module, const char* name) {
    return *function = module + 1, printf("get %s\n", name), 0;
}

static int launch(long function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                  unsigned shared, long stream, void** arguments, void** extra) {
    printf("launch %ld, grid %u %u %u, block %u %u %u, shared %u, stream %ld, extra %d, ", function, gx, gy, gz, bx, by,
           bz, shared, stream, extra != nullptr);
    printf("arguments %g %lld %g %lld\n", **(float**)arguments[0], *(long long*)arguments[1], *(float*)arguments[2],
           ((long long*)arguments[3])[1]);
    return gx > 0 ? 0 : 1;
}

extern "C" int cuGetProcAddress_v2(const char* name, void** address, int, unsigned long, int*) {
    const struct {
        const char* name;
        void* address;
    } table[] = {{"cuInit", (void*)init},
                 {"cuDriverGetVersion", (void*)version},
                 {"cuDeviceGet", (void*)get_device},
                 {"cuDevicePrimaryCtxRetain", (void*)retain},
                 {"cuCtxPushCurrent", (void*)push},
                 {"cuCtxPopCurrent", (void*)pop},
                 {"cuModuleLoadData", (void*)load},
                 {"cuModuleGetFunction", (void*)get_function},
                 {"cuLaunchKernel", (void*)launch}};
    *address = nullptr;
    for (const auto& entry : table) {
        if (strcmp(name, entry.name) == 0) *address = entry.address;
    }
    return 0;
}
