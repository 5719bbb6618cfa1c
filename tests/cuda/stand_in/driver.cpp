// The calls of libcuda that opforge makes, on two devices. Their architecture is sm_80, or else STAND_IN_CARD.

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "stand_in.h"

using namespace stand_in;
using Guard = std::lock_guard<std::mutex>;

namespace {

// Memory of the host that the driver may use until the next wait.
struct Copy {
    void* host;
    std::string bytes;
};

// It is the handle of the device's context, pool and stream alike.
struct Device {
    // As on hardware, a kernel's fault shows later, and then for good.
    bool broken;
    std::vector<Copy> uploads, downloads;
} devices[DEVICES];

struct Module {
    void* library;
    int device;
};

struct Event {
    Device* device;
    std::string after = "";
};

bool initialized;
thread_local Device* current;

std::string name_of(void* stream) { return stream == current ? "ours" : std::to_string(uintptr_t(stream)); }

int setting(const char* name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }
int capability() { return setting("STAND_IN_CARD", 80); }

Status check_copy(void* stream, const void* on_device, size_t size) {
    if (Status status = check_stream(stream)) return status;
    return owns(current_device(), on_device, size) ? SUCCESS : INVALID_VALUE;
}

int find_image(dl_phdr_info* image, size_t, void* found) {
    Kernel& kernel = *static_cast<Kernel*>(found);
    uintptr_t end = 0, entry = uintptr_t(kernel.enter);
    for (int at = 0; at < image->dlpi_phnum; at++) {
        end = std::max(end, image->dlpi_addr + image->dlpi_phdr[at].p_vaddr + image->dlpi_phdr[at].p_memsz);
    }
    kernel.image_start = image->dlpi_addr, kernel.image_end = end;
    return image->dlpi_addr <= entry && entry < end;
}

}  // namespace

std::mutex stand_in::lock;

int stand_in::driver_version() { return setting("STAND_IN_DRIVER", 13000); }

void stand_in::record(const char* format, ...) {
    const char* path = getenv("STAND_IN_LOG");
    if (FILE* log = path ? fopen(path, "a") : nullptr) {
        va_list values;
        va_start(values, format), vfprintf(log, format, values), va_end(values);
        fputc('\n', log), fclose(log);
    }
}

int stand_in::current_device() { return current ? current - devices : -1; }

Status stand_in::check_stream(void* stream) {
    return !current ? INVALID_CONTEXT : stream != current ? INVALID_HANDLE : SUCCESS;
}

extern "C" {

Status cuInit(unsigned) { return initialized = true, SUCCESS; }
Status cuGetErrorString(int, const char** text) { return *text = "reported by the stand-in", SUCCESS; }
Status cuDriverGetVersion(int* version) { return *version = driver_version(), SUCCESS; }
Status cuDeviceGetName(char* name, int size, int) { return snprintf(name, size, "the stand-in"), SUCCESS; }
Status cuDeviceGetCount(int* count) { return *count = DEVICES, initialized ? SUCCESS : NOT_INITIALIZED; }
Status cuDeviceGet(int* device, int ordinal) { return *device = ordinal, unsigned(ordinal) < DEVICES ? SUCCESS : INVALID_DEVICE; }
Status cuDevicePrimaryCtxRetain(Device** context, int device) { return *context = &devices[device], SUCCESS; }
Status cuDeviceGetDefaultMemPool(Device** pool, int device) { return *pool = &devices[device], SUCCESS; }
Status cuMemPoolSetAttribute(Device*, int, void*) { return SUCCESS; }
Status cuMemPoolTrimTo(Device*, size_t) { return SUCCESS; }
Status cuCtxSetCurrent(Device* context) { return current = context, SUCCESS; }
Status cuCtxGetCurrent(Device** context) { return *context = current, initialized ? SUCCESS : NOT_INITIALIZED; }
Status cuStreamCreate(Device** stream, unsigned) { return *stream = current, current ? SUCCESS : INVALID_CONTEXT; }

Status cuDeviceGetAttribute(int* value, int attribute, int) {
    enum { MAJOR = 75, MINOR = 76, MEMORY_POOLS = 115 };
    *value = attribute == MAJOR ? capability() / 10 : attribute == MINOR ? capability() % 10 : 1;
    return attribute == MAJOR || attribute == MINOR || attribute == MEMORY_POOLS ? SUCCESS : INVALID_VALUE;
}

Status cuMemAllocAsync(char** start, size_t size, void* stream) {
    Guard guard(lock);
    if (Status status = check_stream(stream)) return status;
    if (size == 0) return INVALID_VALUE;
    *start = allocate(current_device(), size);
    return *start ? SUCCESS : OUT_OF_MEMORY;
}

Status cuMemFreeAsync(char* start, void* stream) {
    Guard guard(lock);
    // Nobody can act on a free that fails, so it would go unseen.
    if (check_stream(stream) || !release(current_device(), start)) fputs("stand-in: a bad free\n", stderr), abort();
    return record("free"), SUCCESS;
}

Status cuMemsetD8Async(char* start, unsigned char value, size_t size, void* stream) {
    Guard guard(lock);
    if (Status status = check_copy(stream, start, size)) return status;
    return memset(start, value, size), SUCCESS;
}

Status cuMemcpyHtoDAsync_v2(char* to, char* from, size_t size, void* stream) {
    Guard guard(lock);
    if (Status status = check_copy(stream, to, size)) return status;
    current->uploads.push_back({from, {from, size}});
    return memcpy(to, from, size), SUCCESS;
}

// The bytes reach the host only when it waits for them.
Status cuMemcpyDtoHAsync_v2(char* to, const char* from, size_t size, void* stream) {
    Guard guard(lock);
    if (Status status = check_copy(stream, from, size)) return status;
    return current->downloads.push_back({to, {from, size}}), SUCCESS;
}

Status cuStreamSynchronize(void* stream) {
    Guard guard(lock);
    if (Status status = check_stream(stream)) return status;
    record("wait");
    for (Copy& upload : current->uploads) {
        if (memcmp(upload.host, upload.bytes.data(), upload.bytes.size()) == 0) continue;
        fputs("stand-in: the source of an upload changed before the wait\n", stderr);
        current->broken = true;
    }
    for (Copy& download : current->downloads) memcpy(download.host, download.bytes.data(), download.bytes.size());
    current->uploads.clear(), current->downloads.clear();
    return current->broken ? LAUNCH_FAILED : SUCCESS;
}

// Work runs as it is queued, so an event only says who would wait for whom. Any other stream is a foreign one.
Status cuEventCreate(Event** event, unsigned) { return current ? (*event = new Event{current}, SUCCESS) : INVALID_CONTEXT; }
Status cuEventDestroy_v2(Event* event) { return delete event, SUCCESS; }

Status cuEventRecord(Event* event, void* stream) {
    return event->after = name_of(stream), event->device == current ? SUCCESS : INVALID_HANDLE;
}

Status cuStreamWaitEvent(void* stream, Event* event, unsigned) {
    if (event->after.empty()) return INVALID_VALUE;
    return record("order %s %s", event->after.c_str(), name_of(stream).c_str()), SUCCESS;
}

// An image is text: its target, the major version of its NVRTC, and the path of a library.
Status cuModuleLoadData(Module** module, const char* image) {
    if (!current) return INVALID_CONTEXT;
    char kind[8];
    int target, major, path;
    if (sscanf(image, "%7[a-z]_%d %d %n", kind, &target, &major, &path) != 3) return INVALID_IMAGE;
    if (major > driver_version() / 1000) return INVALID_IMAGE;
    if (target > capability() || (strcmp(kind, "sm") == 0 && target / 10 != capability() / 10)) return NO_BINARY_FOR_GPU;
    record("load %s_%d %d", kind, target, major);
    *module = new Module{dlopen(image + path, RTLD_NOW), current_device()};
    if (!(*module)->library) fprintf(stderr, "stand-in: %s\n", dlerror());
    return (*module)->library ? SUCCESS : INVALID_IMAGE;
}

Status cuModuleGetFunction(Kernel** kernel, Module* module, const char* name) {
    void* entry = dlsym(module->library, ("enter_" + std::string(name)).c_str());
    void* describe = dlsym(module->library, ("describe_" + std::string(name)).c_str());
    if (!entry) return NOT_FOUND;
    *kernel = new Kernel{strdup(name), decltype(Kernel::enter)(entry), decltype(Kernel::describe)(describe), 0, 0, module->device};
    return dl_iterate_phdr(find_image, *kernel), SUCCESS;
}

Status cuFuncGetParamInfo(Kernel* kernel, size_t index, size_t* offset, size_t* size) {
    if (driver_version() < 12040) fputs("stand-in: this driver has no cuFuncGetParamInfo\n", stderr), abort();
    return kernel->describe(index, offset, size) ? SUCCESS : INVALID_VALUE;
}

Status cuLaunchKernel(Kernel* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                      unsigned block_y, unsigned block_z, unsigned shared, void* stream, void** pointers, void** extra) {
    Guard guard(lock);
    if (Status status = check_stream(stream)) return status;
    if (kernel->device != current_device()) return INVALID_HANDLE;
    bool grid_fits = grid_x - 1 < 0x7fffffff && grid_y - 1 < 65535 && grid_z - 1 < 65535;
    bool block_fits = block_x - 1 < 1024 && block_y - 1 < 1024 && block_z - 1 < 64 && block_x * block_y * block_z <= 1024;
    // Only arguments packed in one buffer are supported, and only static shared memory.
    bool packed = !pointers && extra && uintptr_t(extra[0]) == 1 && uintptr_t(extra[2]) == 2 && !extra[4];
    if (!grid_fits || !block_fits || !packed || shared) return INVALID_VALUE;
    Parameters parameters{static_cast<char*>(extra[1]), *static_cast<size_t*>(extra[3]), 0};
    if (parameters.size > 4096) return INVALID_VALUE;
    current->broken |= !run(*kernel, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, parameters);
    return SUCCESS;
}
}
