// What the parts of the stand-in share. Work runs as it is queued, under one lock.
#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>

struct uint3 { unsigned x, y, z; };

namespace stand_in {

constexpr int DEVICES = 2;

// The driver's own numbers.
enum Status {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    NO_BINARY_FOR_GPU = 209,
    INVALID_HANDLE = 400,
    NOT_FOUND = 500,
    LAUNCH_FAILED = 719,
};

extern std::mutex lock;

// The driver's version, as in 12040. STAND_IN_DRIVER sets it.
int driver_version();
// Adds a line to the file that STAND_IN_LOG names, if any.
[[gnu::format(printf, 1, 2)]] void record(const char* format, ...);

// The device of the calling thread's context, or -1.
int current_device();
// Whether the calling thread may queue work on this stream.
Status check_stream(void* stream);

// Null once the device has STAND_IN_MEMORY bytes in use.
char* allocate(int device, size_t size);
bool release(int device, char* start);
// Whether all these bytes lie in one live allocation of the device.
bool owns(int device, const void* start, size_t size);

struct Parameters {
    const char* bytes;
    unsigned long size, used;
};

struct Kernel {
    const char* name;
    bool (*enter)(Parameters);
    bool (*describe)(size_t index, size_t* offset, size_t* size);
    // Its library, which holds its shared memory and its constants.
    uintptr_t image_start, image_end;
    int device;
};

// False, with the reason on standard error, if a thread breaks a rule.
bool run(const Kernel& kernel, uint3 grid, uint3 block, Parameters parameters);

}  // namespace stand_in
