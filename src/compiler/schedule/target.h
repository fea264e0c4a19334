/* What the compiler knows of a machine. Passes ask for a capability, never for a kind of device. */
#ifndef COMPILER_SCHEDULE_TARGET_H
#define COMPILER_SCHEDULE_TARGET_H

#include <stdbool.h>
#include <stdint.h>

/* The registers of a CPU's loop that hold no running sum. */
enum { WORKING_REGISTERS = 8 };

typedef struct {
    uint32_t real_size; /* Bytes. */
    uint32_t lanes;     /* Reals in a SIMD vector, or in a team's threads. Stored values are padded to it. */
    uint32_t registers; /* Vectors that a loop can hold; or a thread's registers. */
    uint32_t
        running_sums; /* How many sums one loop should keep in them. More are split over several loops. */
    bool lanes_are_threads; /* A team of threads stands for a vector, as on a GPU. */
    bool shuffles;          /* Values move between lanes in registers, without going through memory. */
    bool adds_in_memory; /* One thread runs a whole tile, so it can add into the tile's rows with no race. */
    bool caches_tile; /* A tile's buffers stay in a cache, so storing a value can beat computing it twice. */
    bool joins_kernels; /* Independent products should share a launch, and so should independent loops. */
    uint32_t spline_support; /* As in SplineShape, if several plans must agree on it. Else 0. */
} Target;

static inline uint32_t target_pad(const Target *target, uint32_t width) {
    return (width + target->lanes - 1) / target->lanes * target->lanes;
}

#endif
