// Runs a CUDA kernel on the host, one thread at a time. Each thread has a stack of its own, and hands over to
// the next wherever it has to wait. This shares nothing with the way that gradyn runs kernels.
extern "C" {
#include <ucontext.h>
}

namespace by_thread {
struct Triple {
    unsigned x, y, z;
};
Triple thread, block, block_size, grid_size;
constexpr int MOST = 1024, STACK = 1 << 18;
ucontext_t home, contexts[MOST];
char stacks[MOST][STACK];
int rank, count, running, at_barrier;
long barriers, offered[MOST][2], meetings[MOST][32];
void (*body)();

void pause() { swapcontext(&contexts[rank], &home); }

void barrier() {
    long mine = barriers;
    if (++at_barrier == count) at_barrier = 0, barriers++;
    while (barriers == mine) pause();
}

// Each pair of lanes counts its meetings.
void meet(unsigned mask) {
    int first = rank / 32 * 32, own = rank % 32;
    for (int lane = 0; lane < 32; lane++) meetings[rank][lane] += mask >> lane & 1;
    for (int lane = 0; lane < 32 && first + lane < count; lane++)
        while (mask >> lane & 1 && meetings[first + lane][own] < meetings[rank][lane]) pause();
}

template <class T> T shuffle(unsigned mask, T value, int lane) {
    __builtin_memcpy(offered[rank], &value, sizeof value);
    meet(mask);
    __builtin_memcpy(&value, offered[rank / 32 * 32 + lane], sizeof value);
    meet(mask);
    return value;
}

unsigned ballot(unsigned mask, bool condition) {
    unsigned votes = 0;
    for (int lane = 0; lane < 32; lane++)
        if (mask >> lane & 1) votes |= (unsigned)shuffle(mask, condition, lane) << lane;
    return votes;
}

void run_block() {
    static bool ended[MOST];
    __builtin_memset(meetings, 0, sizeof *meetings * count);
    for (rank = 0; rank < count; rank++) {
        getcontext(&contexts[rank]);
        contexts[rank].uc_stack = {stacks[rank], 0, STACK};
        contexts[rank].uc_link = &home;
        makecontext(
            &contexts[rank], [] { body(), ended[rank] = true, running--; }, 0);
        ended[rank] = false;
    }
    for (running = count; running;)
        for (rank = 0; rank < count; rank++) {
            thread = {rank % block_size.x, rank / block_size.x % block_size.y,
                      rank / block_size.x / block_size.y};
            if (!ended[rank]) swapcontext(&home, &contexts[rank]);
        }
}

void launch(const unsigned *sizes, void (*kernel)()) {
    grid_size = {sizes[0], sizes[1], sizes[2]}, block_size = {sizes[3], sizes[4], sizes[5]};
    count = block_size.x * block_size.y * block_size.z, body = kernel;
    for (block.z = 0; block.z < grid_size.z; block.z++)
        for (block.y = 0; block.y < grid_size.y; block.y++)
            for (block.x = 0; block.x < grid_size.x; block.x++) run_block();
}
} // namespace by_thread

#ifndef WITHOUT_CUDA_WORDS
#include <algorithm>
#include <cassert>
#include <cstring>
#include <math.h>
#include <utility>

#define __global__
#define __device__
#define __constant__
#define __shared__ static
#define threadIdx by_thread::thread
#define blockIdx by_thread::block
#define blockDim by_thread::block_size
#define gridDim by_thread::grid_size
#define __syncthreads by_thread::barrier
#define __syncwarp() by_thread::meet(~0u)
#define __ballot_sync by_thread::ballot
#define LANE (by_thread::rank % 32)
#define __shfl_sync(mask, value, lane) by_thread::shuffle(mask, value, (lane) % 32)
#define __shfl_xor_sync(mask, value, by) by_thread::shuffle(mask, value, LANE ^ (by))
#define __shfl_up_sync(mask, value, by) by_thread::shuffle(mask, value, LANE - (LANE >= (by) ? (by) : 0))
#define __shfl_down_sync(mask, value, by)                                                                    \
    by_thread::shuffle(mask, value, LANE + (LANE + (by) < 32 ? (by) : 0))

using std::max, std::min;
struct double2 {
    double x, y;
};
struct int4 {
    int x, y, z, w;
};
template <class T> T atomicAdd(T *place, T value) { return std::exchange(*place, *place + value); }
inline int atomicMax(int *place, int value) { return std::exchange(*place, max(*place, value)); }
#endif
