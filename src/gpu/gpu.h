/* The GPU back end's state, whichever the driver. */
#ifndef GPU_GPU_H
#define GPU_GPU_H

#include "device/device.h"
#include "gpu/search.h"
#include "plan/gpu.h"

/* What a model keeps on the device. */
enum { KEPT_CONSTANTS, KEPT_WORDS, KEPT_INTERVALS, KEPT_SPECIES, KEPT_ELEMENT_ENERGIES, KEPT_COUNT };

struct Loaded {
    const Plan *plan;
    const Driver *driver;
    Gpu *gpu;
    DeviceFacts facts;
    Memory kept[KEPT_COUNT];
    size_t module_count;
    void *modules[];
};

/* The kernels of embedded/gpu_step.h. */
enum {
    BEGIN_STEP,
    FIND_SPECIES,
    PREPARE_PAIRS,
    WRITE_FRAMES,
    MERGE,
    COLLECT_ATOMS,
    COLLECT_SYSTEMS,
    STEP_FUNCTIONS
};

/* What an evaluator keeps there. */
enum {
    OWN_NUMBERS,
    OWN_POSITIONS,
    OWN_SPECIES,
    OWN_SPLINE_ROWS,
    OWN_HEAP,
    OWN_PLACEMENTS,
    OWN_FRAMES,
    OWN_REPORT,
    OWN_ENERGIES,
    OWN_FORCES,
    OWN_VIRIALS,
    OWN_TOTALS,
    OWN_COUNT
};

/* All that the launches of a step depend on, apart from the search's own. */
typedef struct {
    size_t atoms, systems, pair_room; /* Of the batch. */
    size_t tile_atoms, tile_pair_room, exact_room;
    size_t searches; /* 0 with a host's pair list. */
} Sizes;

/* A buffer begins at start + factor * the tile's first row of the domain, in reals of the heap. */
typedef struct {
    int64_t start, domain, factor;
} Placement;

struct Workspace {
    const Loaded *loaded;
    Queue queue;
    void *own_stream, *graph;
    Search *search;
    void *functions[STEP_FUNCTIONS], **kernels;
    Memory own[OWN_COUNT];

    Sizes sizes;
    Placement *placements; /* The arrays, then the buffers of all programs. */
    size_t buffer_count;
    /* Learnt from the reports of earlier steps. */
    size_t largest_tile, most_tile_pairs, most_exact_pairs, steps_without_exact;
    int32_t report[REPORT_WORDS];

    /* On the host, for its pair lists and for messages. */
    Tally tally;
    Pool *pool;
    Neighbors *neighbors;
    Block totals;
};

static inline size_t gpu_tiles(const Sizes *sizes) {
    return (sizes->atoms + sizes->tile_atoms - 1) / sizes->tile_atoms;
}

static inline size_t gpu_frame_words(const Workspace *workspace) {
    return (size_t)2 * DOMAIN_LIMIT + workspace->buffer_count;
}

/* model.c */

gradyn_status gpu_build(const Device *device, const char *arch, Sources sources, void **code, size_t *size,
                        gradyn_error *error);
gradyn_status gpu_load(const Device *device, int number, const Plan *plan, Loaded **result,
                       gradyn_error *error);
void gpu_unload(Loaded *loaded);

/* layout.c */

/* Chooses the tiles for a batch whose search has begun, and reserves and lays out the heap. */
void gpu_lay_out(Workspace *workspace, size_t atoms, size_t systems, bool searches);
/* Takes in a step's report. Returns true if a tile did not fit, so that the step must be repeated. */
bool gpu_learn(Workspace *workspace);

/* step.c */

/* Puts a whole step on the stream, as a graph if nothing has changed since the last one. */
void gpu_step(Workspace *workspace);

/* evaluate.c */

gradyn_status gpu_evaluate(Workspace *workspace, const Job *job, gradyn_batch_result *result,
                           gradyn_error *error);

#endif
