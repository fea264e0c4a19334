/* The CPU back end's state, and the stages of an evaluation. */
#ifndef RUNTIME_CPU_CPU_H
#define RUNTIME_CPU_CPU_H

#include <stdatomic.h>

#include "plan/embedded/launch.h"
#include "runtime/couples.h"

enum { CPU_BUCKETS = 2048, CPU_SAMPLE_BLOCK = 48 };

typedef struct {
    const Plan *plan;
    CcLibrary *library;
    const CpuExports *exports;
    const PlanInterval *intervals;
    size_t interval_count;
    double triplet_square; /* A pair is in triplets if its squared length is below this. */
    /* The first interval that reaches into each of so many equal parts of the cutoff. */
    uint32_t buckets[CPU_BUCKETS];
} CpuCode;

/* Some atoms, with their pairs. Tiles depend on the structure alone, and so do the bits of the result. */
typedef struct {
    long begin[ROW_SETS], end[ROW_SETS];
    double energy, virial[9];
    long culprit; /* The first atom with a result that is not finite, or -1. */
    long unmet;   /* One more than a couple that has no tables yet, or 0. */
} Tile;

/* What one thread works in. */
typedef struct {
    Block scratch, addresses, keys, marks;
    void **buffers, **sample_buffers;                     /* Of the model's program, and of a table's. */
    char *regions[SCOPE_COUNT][ROW_SETS], *sample_region; /* Of a tile's scopes. */
} Worker;

/* Beside the arrays that kernels read. All are int32. */
enum {
    EXTRA_ORDER = ARRAY_COUNT, /* [pairs]: the pair's place in the neighbour list. */
    EXTRA_KEPT_ORDER,          /* [kept]: the same for a kept pair. */
    EXTRA_ROWS, /* By place in the neighbour list: its row among the kept pairs, or all, or -1. */
    EXTRA_COUNT
};

typedef struct CpuState {
    const CpuCode *code;
    Tally tally;
    Pool *pool;
    bool borrows_pool;
    struct CpuState *lender; /* Whose `system_block` it runs in. Mostly that is itself. */
    Watch watch;
    atomic_bool cancelled;
    Neighbors *neighbors; /* NULL for a plan that is no potential. */
    Worker *workers;
    Block blocks[EXTRA_COUNT], tile_block, system_block;
    Block targets[ARRAY_COUNT]; /* int32, for a general index: from each tile's first row, where its partial
                                 * sums go.
                                 */
    Block turns;                /* atomic_size_t [direction][step]: the tile that may merge next. */

    /* Of the evaluation under way. */
    const PlanProgram *program; /* The model's, unless pairs are being pruned. */
    Ghosts *ghosts;             /* NULL without an exchange. */
    Pairs pairs;
    Couples *couples; /* NULL if the structure does not use their tables. */
    Profile *profile;
    size_t owned, rows[DOMAIN_LIMIT];
    CoulombHook coulomb;
    size_t system;                      /* Its number in the batch. */
    size_t first_direction, directions; /* Of this chunk. */
    void *arrays[EXTRA_COUNT];
    Tile *tiles;
    size_t tile_count;
    size_t capacity[SCOPE_COUNT][ROW_SETS]; /* Rows. */
    char *regions[SCOPE_COUNT][ROW_SETS];   /* Of the system's scopes. */
} CpuState;

/* What all directions of a chunk may take together. */
#define CPU_DIRECTION_BYTES ((size_t)256 << 20)

/* tiles.c */

/* Points arrays[array] at room for so many items. */
gradyn_status cpu_reserve(CpuState *state, int array, size_t count, size_t size, gradyn_error *error);
/* Makes room for so many tiles, and for the partial sums of all general indices. `rows` must be set. */
gradyn_status cpu_reserve_tiles(CpuState *state, size_t count, gradyn_error *error);
/* Numbers the distinct rows that a tile names through each general index. */
void cpu_number_partials(const CpuState *state, Tile *tile, int thread);

/* prepare.c */

/* Moves `strip`, which begins as an empty one at the tile's start, on to the next atoms. Returns false at the
 * tile's end. */
bool cpu_next_strip(const CpuState *state, const Tile *tile, Tile *strip);
/* Cuts tiles from the first `computed` atoms, and fills the arrays that kernels read, from `pairs`. */
gradyn_status cpu_prepare(CpuState *state, size_t computed, gradyn_error *error);

/* lists.c */

/* Lists the pairs that ARRAY_KEEP marks, if the model prunes, and counts each centre's triplets and scores.
 */
gradyn_status cpu_count_lists(CpuState *state, gradyn_error *error);
/* Lists the triplets and scores of a tile whose pairs are in order, and looks for their reverse pairs. */
void cpu_fill_lists(const CpuState *state, const Tile *tile);
/* Finishes ARRAY_REVERSE, once all tiles are filled. */
gradyn_status cpu_link_reverse(CpuState *state, gradyn_error *error);

/* run.c */

/* Runs the state's program. `ghosts` may be NULL. */
gradyn_status cpu_run(CpuState *state, const Ghosts *ghosts, gradyn_error *error);

/* collect.c */

/* Sums the pairs' gradients into forces and virials, in float64. */
gradyn_status cpu_collect(CpuState *state, gradyn_result *result, gradyn_error *error);

/* hessian.c */

/* Runs the program for the job's directions, and fills its products. */
gradyn_status cpu_hessian(CpuState *state, const Job *job, gradyn_error *error);

/* invoke.c */

gradyn_status cpu_invoke(DeviceState *handle, const Invocation *call, gradyn_error *error);

/* limits.c */

gradyn_status cpu_measure_limits(DeviceState *handle, gradyn_limits *limits, gradyn_error *error);

#endif
