// Runs a grid, one block at a time, with a fiber for each thread.
//
// A warp runs as far as it can before the next one starts, and every other block runs backwards, so a missing barrier
// gives a wrong answer. g++'s sanitizers call the hooks at the end of this file on every access to memory.

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdio>

#include "stand_in.h"

uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace stand_in {
namespace {

constexpr unsigned MAX_THREADS = 1024, WARP = 32, STACK = 64 << 10;

enum State { READY, AT_BARRIER, AT_SHUFFLE, DONE };

struct Fiber {
    jmp_buf resume;
    bool started;
    State state;
    unsigned mask, source;
    unsigned long long given, received, accesses;
} fibers[MAX_THREADS];
alignas(16) char stacks[MAX_THREADS][STACK];

jmp_buf scheduler;
unsigned running;
const Kernel* kernel;
Parameters parameters;
bool failed;
// Of device memory: by the whole launch, and by its busiest thread.
unsigned long long accesses, most_accesses;

void wait(State state) {
    fibers[running].state = state;
    if (!_setjmp(fibers[running].resume)) _longjmp(scheduler, 1);
}

void complain(const char* what) {
    fprintf(stderr, "stand-in: %s, block %u, thread %u: %s\n", kernel->name, blockIdx.x, running, what);
    failed = true;
}

[[noreturn]] void fail(const char* what) {
    complain(what);
    _longjmp(scheduler, 1);
}

// A fiber outlives its thread, since making one costs system calls.
void serve() {
    for (;;) {
        if (!kernel->enter(parameters)) fail("the launch's arguments do not match the kernel's parameters");
        wait(DONE);
    }
}

void resume(unsigned thread) {
    running = thread;
    threadIdx = {thread % blockDim.x, thread / blockDim.x % blockDim.y, thread / blockDim.x / blockDim.y};
    if (_setjmp(scheduler)) return;
    if (fibers[thread].started) _longjmp(fibers[thread].resume, 1);
    fibers[thread].started = true;
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {stacks[thread], 0, STACK};
    makecontext(&context, serve, 0);
    setcontext(&context);
}

// Completes each shuffle at which all the lanes of its mask have arrived.
bool finish_shuffles(Fiber* warp, unsigned lanes) {
    unsigned finished = 0;
    for (unsigned lane = 0; lane < lanes; lane++) {
        if (warp[lane].state != AT_SHUFFLE || finished >> lane & 1) continue;
        unsigned mask = warp[lane].mask, arrived = 0;
        for (unsigned other = 0; other < lanes; other++) {
            arrived |= unsigned(warp[other].state == AT_SHUFFLE && warp[other].mask == mask) << other;
        }
        if (arrived == mask) finished |= mask;
    }
    for (unsigned lane = 0; lane < lanes; lane++) {
        if (finished >> lane & 1) warp[lane].received = warp[warp[lane].source].given, warp[lane].state = READY;
    }
    return finished;
}

void run_block(unsigned threads, bool backwards) {
    auto in_turn = [&](unsigned turn, unsigned count) { return backwards ? count - 1 - turn : turn; };
    auto all = [&](State state) { return std::all_of(fibers, fibers + threads, [=](Fiber& f) { return f.state == state; }); };
    std::for_each(fibers, fibers + threads, [](Fiber& fiber) { fiber.accesses = 0; });
    do {
        std::for_each(fibers, fibers + threads, [](Fiber& fiber) { fiber.state = READY; });
        for (unsigned turn = 0, warps = (threads + WARP - 1) / WARP; turn < warps; turn++) {
            unsigned first = in_turn(turn, warps) * WARP, lanes = std::min(WARP, threads - first);
            do {
                for (unsigned lane = 0; lane < lanes; lane++) {
                    unsigned thread = first + in_turn(lane, lanes);
                    if (fibers[thread].state == READY) resume(thread);
                    if (failed) return;
                }
            } while (finish_shuffles(fibers + first, lanes));
        }
    } while (all(AT_BARRIER));
    if (!all(DONE)) complain("some threads wait at a barrier or a shuffle that others never reach");
}

void check_access(uintptr_t address, size_t size) {
    if (address - uintptr_t(stacks[running]) < STACK) return;
    if (owns(kernel->device, reinterpret_cast<void*>(address), size)) {
        accesses++, most_accesses = std::max(most_accesses, ++fibers[running].accesses);
        return;
    }
    if (kernel->image_start <= address && address < kernel->image_end) return;
    if (address - uintptr_t(parameters.bytes) < parameters.size) return;
    for (uint3* builtin : {&threadIdx, &blockIdx, &blockDim, &gridDim}) {
        if (address - uintptr_t(builtin) < sizeof(uint3)) return;
    }
    fail("an access outside this device's live allocations");
}

}  // namespace

unsigned lane() { return running % WARP; }

unsigned long long exchange(unsigned mask, unsigned long long word, unsigned source, unsigned width) {
    if (width > WARP || width & (width - 1)) fail("a shuffle's width must be a power of two, up to 32");
    if (!(mask >> lane() & mask >> source & 1)) fail("a shuffle's mask leaves out its own lane or its source");
    Fiber& fiber = fibers[running];
    fiber.mask = mask, fiber.source = source, fiber.given = word;
    wait(AT_SHUFFLE);
    return fiber.received;
}

bool run(const Kernel& launched, uint3 grid, uint3 block, Parameters given) {
    kernel = &launched, parameters = given, gridDim = grid, blockDim = block, failed = false, accesses = most_accesses = 0;
    size_t blocks = size_t(grid.x) * grid.y * grid.z;
    // Last first, since nothing may rely on the order of blocks.
    for (size_t at = blocks; at-- > 0 && !failed;) {
        blockIdx = {unsigned(at % grid.x), unsigned(at / grid.x % grid.y), unsigned(at / grid.x / grid.y)};
        run_block(block.x * block.y * block.z, at % 2);
    }
    if (failed) std::for_each(fibers, fibers + MAX_THREADS, [](Fiber& fiber) { fiber.started = false; });
    record("launch %d %llu %llu", launched.device, accesses, most_accesses);
    return !failed;
}

}  // namespace stand_in

void __syncthreads() { stand_in::wait(stand_in::AT_BARRIER); }

extern "C" {
#define HOOKS(size) \
    void __asan_load##size##_noabort(uintptr_t address) { stand_in::check_access(address, size); } \
    void __asan_store##size##_noabort(uintptr_t address) { stand_in::check_access(address, size); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __asan_loadN_noabort(uintptr_t address, size_t size) { stand_in::check_access(address, size); }
void __asan_storeN_noabort(uintptr_t address, size_t size) { stand_in::check_access(address, size); }
void __asan_handle_no_return() {}
void __ubsan_handle_type_mismatch_v1(void*, void*) { stand_in::fail("a misaligned access"); }
#define OVERFLOW(name) void __ubsan_handle_##name##_overflow() { stand_in::fail("a signed integer overflows"); }
OVERFLOW(add) OVERFLOW(sub) OVERFLOW(mul) OVERFLOW(negate) OVERFLOW(divrem)
}
