// Device memory. No address is used twice and each allocation has a gap after it, so a stale or stray pointer is caught.

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>

#include "stand_in.h"

namespace stand_in {
namespace {

constexpr size_t ARENA = size_t(1) << 36, GRANULE = 256, PAGE = 1 << 16;

struct Granule {
    uint16_t live_bytes : 12, device : 4;
};

void* reserve(size_t size) {
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) abort();
    return start;
}

char* const arena = static_cast<char*>(reserve(ARENA));
Granule* const granules = static_cast<Granule*>(reserve(ARENA / GRANULE * sizeof(Granule)));
size_t next = GRANULE, in_use[DEVICES];
std::map<char*, size_t> sizes;

void mark(char* start, size_t size, int device, bool live) {
    for (size_t at = 0; at < size; at += GRANULE) {
        granules[(start - arena + at) / GRANULE] = {uint16_t(live ? std::min(GRANULE, size - at) : 0), uint16_t(device)};
    }
}

}  // namespace

char* allocate(int device, size_t size) {
    const char* setting = getenv("STAND_IN_MEMORY");
    size_t capacity = setting ? strtoull(setting, nullptr, 10) : size_t(8) << 30;
    if (size > capacity - in_use[device] || size + 2 * GRANULE > ARENA - next) return nullptr;
    char* start = arena + next;
    next += (size / GRANULE + 2) * GRANULE;
    in_use[device] += size;
    sizes[start] = size;
    mark(start, size, device, true);
    // As a float of any width this is a NaN, so a value that was never written shows.
    memset(start, 0xff, std::min(size, size_t(64) << 20));
    return start;
}

bool release(int device, char* start) {
    auto found = sizes.find(start);
    if (found == sizes.end() || !owns(device, start, 1)) return false;
    size_t size = found->second;
    sizes.erase(found);
    in_use[device] -= size;
    mark(start, size, device, false);
    uintptr_t first = (uintptr_t(start) + PAGE - 1) / PAGE * PAGE, end = (uintptr_t(start) + size) / PAGE * PAGE;
    if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_DONTNEED);
    return true;
}

bool owns(int device, const void* start, size_t size) {
    size_t at = uintptr_t(start) - uintptr_t(arena);
    if (at >= ARENA || size > ARENA - at) return false;
    for (size_t end = at + size; at < end; at = (at / GRANULE + 1) * GRANULE) {
        Granule granule = granules[at / GRANULE];
        if (granule.device != device || std::min(end - at / GRANULE * GRANULE, GRANULE) > granule.live_bytes) return false;
    }
    return true;
}

}  // namespace stand_in
