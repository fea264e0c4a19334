/* The CPU back end's state, and the stages of an evaluation. */
#ifndef DEVICE_CPU_H
#define DEVICE_CPU_H

#include <stdatomic.h>

#include "device/device.h"
#include "emit/embedded/launch.h"
#include "neighbors/neighbors.h"

enum { CPU_BUCKETS = 2048, CPU_SAMPLE_BLOCK = 48 };

struct Loaded {
    const Plan *plan;
    CcLibrary *library;
    const CpuExports *code;
    const PlanInterval *intervals;
    size_t interval_count;
    /* The first interval that reaches into each of so many equal parts of the cutoff. */
    uint32_t buckets[CPU_BUCKETS];
};

/* Some atoms, with their pairs. Tiles depend on the structure alone, and so do the bits of the result. */
typedef struct {
    long begin[ROW_SETS], end[ROW_SETS];
    double energy, virial[9];
    long culprit; /* The first atom with a result that is not finite, or -1. */
} Tile;

/* What one thread works in. */
typedef struct {
    Block scratch, addresses, keys, marks;
    void **buffers, **sample_buffers; /* Of the model's program, and of a table's. */
    char *regions[ROW_SETS], *sample_region;
} Worker;

/* Per pair, beside the arrays that kernels read. */
enum {
    EXTRA_ORDER = ARRAY_COUNT, /* int32: the pair's place in the neighbour list. */
    EXTRA_TARGETS,             /* int32: from each tile's first pair, the atom of each of its slots. */
    EXTRA_COUNT
};

struct Workspace {
    const Loaded *loaded;
    Tally tally;
    Pool *pool;
    Neighbors *neighbors;
    Worker *workers;
    atomic_size_t *turns; /* By step: the tile that may merge next. */
    Block blocks[EXTRA_COUNT], species, tile_block, system_block;

    /* Of the evaluation under way. */
    Pairs pairs;
    void *arrays[EXTRA_COUNT];
    Tile *tiles;
    size_t tile_count;
    size_t capacity[SCOPE_COUNT][ROW_SETS]; /* Rows. */
    char *regions[ROW_SETS];                /* Of the system's scope. */
};

/* Cuts the tiles and fills the arrays that kernels read, from `pairs`. */
gradyn_status cpu_prepare(Workspace *workspace, const int32_t *species, gradyn_error *error);
/* Runs the model's program. */
gradyn_status cpu_run(Workspace *workspace, gradyn_error *error);
/* Sums the pairs' gradients into forces and virials, in float64. */
gradyn_status cpu_collect(Workspace *workspace, gradyn_result *result, gradyn_error *error);

#endif
