// A stand-in for libcuda. The bindings ask it for each of the driver's functions by name, and it asks driver.py.

extern "C" {

void* (*look_up)(const char* name);

int cuGetProcAddress_v2(const char* name, void** address, int, unsigned long, int*) {
    *address = look_up ? look_up(name) : nullptr;
    return 0;
}
}
