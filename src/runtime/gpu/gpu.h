/* The GPU back end's state, whichever the driver. In this folder a *step* is one evaluation on the device:
 * its search, its lists and the plan's program. */
#ifndef RUNTIME_GPU_GPU_H
#define RUNTIME_GPU_GPU_H

#include "plan/gpu.h"
#include "runtime/couples.h"
#include "runtime/gpu/search.h"

/* The arrays that a model keeps on the device. */
enum { KEPT_CONSTANTS, KEPT_WORDS, KEPT_INTERVALS, KEPT_SPECIES, KEPT_ELEMENT_ENERGIES, KEPT_COUNT };

typedef struct {
    const Plan *plan;
    const Driver *driver;
    Gpu *gpu;
    bool borrows_gpu;
    DeviceFacts facts;
    Memory kept[KEPT_COUNT];
    size_t module_count;
    void *modules[];
} GpuCode;

/* The hand-written kernels: each one's number, its name in the source, and the module that holds it. */
/* clang-format off */
#define GPU_FUNCTIONS(f) \
    f(MERGE_FIRST, "merge_first", MODULE_PLAN) \
    f(MERGE_LATER, "merge_later", MODULE_PLAN) \
    f(COPY_REALS, "copy_reals", MODULE_PLAN) \
    f(MOVE_ROWS, "move_rows", MODULE_PLAN) \
    f(BEGIN_STEP, "begin_step", MODULE_STEP) \
    f(CHOOSE_TABLES, "choose_tables", MODULE_STEP) \
    f(PREPARE_PAIRS, "prepare_pairs", MODULE_STEP) \
    f(COPY_INDICES, "copy_indices", MODULE_STEP) \
    f(MARK_NEAREST, "mark_nearest", MODULE_STEP) \
    f(MARK_KEPT, "mark_kept", MODULE_STEP) \
    f(COUNT_MARKED, "count_marked", MODULE_STEP) \
    f(WRITE_MARKED, "write_marked", MODULE_STEP) \
    f(WRITE_INCOMING, "write_incoming", MODULE_STEP) \
    f(COUNT_INNER, "count_inner", MODULE_STEP) \
    f(SCAN_COUNTS, "scan_counts", MODULE_STEP) \
    f(LIST_TRIPLETS, "list_triplets", MODULE_STEP) \
    f(LIST_SCORES, "list_scores", MODULE_STEP) \
    f(FIND_REVERSE, "find_reverse", MODULE_STEP) \
    f(WRITE_FRAMES, "write_frames", MODULE_STEP) \
    f(COLLECT_ATOMS, "collect_atoms", MODULE_STEP) \
    f(COLLECT_SYSTEMS, "collect_systems", MODULE_STEP) \
    f(SPREAD_DIRECTIONS, "spread_directions", MODULE_STEP) \
    f(COLLECT_DIRECTIONS, "collect_directions", MODULE_STEP) \
    f(SPIN, "spin", MODULE_STEP)
/* clang-format on */
#define GPU_FUNCTION_NUMBER(number, name, module) number,
enum { GPU_FUNCTIONS(GPU_FUNCTION_NUMBER) STEP_FUNCTIONS };

/* The arrays that an evaluator keeps on the device. */
enum {
    /* The two heaps, of reals and of int32, in which all of a plan's arrays and buffers lie. */
    OWN_HEAP,
    OWN_INDICES,
    /* A frame is what a kernel is told of one tile: each domain's range of rows, and where each buffer
     * begins. The device writes frames itself, so the host need not wait to learn the counts. */
    OWN_FRAMES,
    OWN_STAGING,      /* For what crosses between the host and the heap. */
    OWN_COUPLE_WORDS, /* This and the next are copies of those of Couples. */
    OWN_COUPLE_REALS,
    OWN_NUMBERS,
    OWN_POSITIONS,
    OWN_SPECIES,
    OWN_TABULATED, /* int32, by atom: whether its system uses the tables of couples. */
    OWN_MARKS,     /* int32, by pair: whether it passes a filter. */
    OWN_PLACEMENTS,
    OWN_REPORT,
    OWN_RESULTS,  /* See Parcel. */
    OWN_CROSSING, /* A copy of Crossing.rows. */

    /* This and the rest are for large products: see embedded/gpu_blas.h. */
    OWN_PACKED_WEIGHTS,
    OWN_WEIGHT_SCALES,
    OWN_PACKED_LINES,
    OWN_LINE_SCALES,
    OWN_LINE_RESULTS,
    OWN_COUNT
};

/* All that the launches of a step depend on, apart from the search's own. Launches are sized by the room that
 * has been reserved, and not by the true counts, which only the device knows. */
typedef struct {
    /* Room for rows in the batch, and in a tile, whose samples are its exact pairs. */
    size_t whole[DOMAIN_LIMIT], tile[DOMAIN_LIMIT];
    size_t tiles, directions;
    size_t owned, computed; /* Atoms, as for device_owned. */
    size_t searches;        /* 0 with a host's pair list, and for a follower. */
    size_t border;          /* Of the room for listed pairs, the spare rows at its end. See Ghosts. */
} Sizes;

/* Where a buffer lies in its heap: its row 0 is at start + factor * (the tile's first row of `domain`) +
 * pitch * direction. */
typedef struct {
    int64_t start, domain, factor, pitch;
} Placement;

/* All that a step gives lies in one array, so that one download fetches it. This is where each part begins,
 * in doubles. Before them are the search's outcome and the report. What is wanted most often comes first. */
typedef struct {
    size_t totals, forces, energies, virials, end;
} Parcel;

static inline Parcel gpu_parcel(size_t atoms, size_t systems) {
    size_t forces = GPU_PARCEL_HEAD + systems * GPU_SYSTEM_TOTALS;
    return (Parcel){GPU_PARCEL_HEAD, forces, forces + 3 * atoms, forces + 4 * atoms, forces + 13 * atoms};
}

/* The rows that cross to the host in exchanges with other ranks. */
typedef struct {
    /* int32: the ghosts that pairs end at; the owned atoms that other ranks' pairs end at; and the pairs
     * whose reverse another rank holds. */
    Block rows;
    size_t ghosts, owners, pairs;
    Block values; /* What the host's functions are given. So many bytes of it have been `zeroed`. */
    size_t zeroed;
} Crossing;

/* All zero unless the vendor's BLAS takes the plan's large products. */
typedef struct {
    Blas *blas;
    bool splits; /* Into float16, for matrix units. */
    void *pack, *unpack;
} LargeProducts;

typedef struct {
    const GpuCode *code;
    Queue queue;
    void *own_stream, *graph;
    Search *search; /* NULL for a plan that is no potential. */
    void *functions[STEP_FUNCTIONS], **kernels;
    Memory own[OWN_COUNT];
    GpuPairs nearest,
        kept; /* The pairs that `max_neighbors` leaves, and of those the ones that pruning does. */
    Watch watch;
    LargeProducts large;

    Sizes sizes;
    Placement *placements; /* The arrays, then the buffers of all programs. */
    size_t buffer_count;
    /* How many rows were needed, as the reports of earlier steps have shown. */
    size_t largest_tile, most_in_tile[DOMAIN_LIMIT], most[DOMAIN_LIMIT], steps_without_exact;
    int32_t report[REPORT_WORDS];
    bool has_couples; /* The copies are up to date. */
    Profile *profile; /* Of the evaluation under way, or NULL. */
    CoulombHook coulomb;
    size_t first_direction; /* Of the chunk under way. */
    GpuPairs borrowed;      /* While it is a Follower: the pairs of the job that it follows. Else all zero. */

    /* On the host, for its pair lists and for messages. */
    Tally tally;
    Pool *pool;
    Neighbors *neighbors;
    Block totals, staging, links;
    Memory pinned; /* Host memory that the device copies to directly. */
    Crossing crossing;
} GpuState;

/* The pairs within the cutoff, wherever they came from. */
static inline const GpuPairs *gpu_found_pairs(const GpuState *state) {
    return state->borrowed.offsets.handle ? &state->borrowed : search_pairs(state->search);
}

/* The model's pairs. Those that it did not search for itself are capped already. */
static inline const GpuPairs *gpu_pairs(const GpuState *state) {
    return state->code->plan->max_neighbors && state->sizes.searches ? &state->nearest
                                                                     : gpu_found_pairs(state);
}

static inline size_t gpu_frame_words(const GpuState *state) {
    return (size_t)2 * DOMAIN_LIMIT + state->buffer_count;
}

/* A tile has a frame for each direction, and one even with none. */
static inline size_t gpu_frames_in_tile(const Sizes *sizes) {
    return sizes->directions ? sizes->directions : 1;
}

/* Launches one of GPU_FUNCTIONS with at least so many threads. */
#define GPU_LAUNCH(state, function, threads, ...)                                                            \
    QUEUE_LAUNCH(&(state)->queue, (state)->functions[function], queue_groups(threads), __VA_ARGS__)

static inline GpuArgument by_size(size_t size) { return by_long((int64_t)size); }
/* A kernel's pointers must be valid even where it does not read them, so the heap of indices stands in for an
 * array that has no memory. */
static inline GpuArgument by_own(const GpuState *state, int which) {
    return by_memory(state->own[state->own[which].handle ? which : OWN_INDICES]);
}
static inline GpuArgument by_kept(const GpuState *state, int which) {
    return by_memory(state->code->kept[which]);
}
static inline GpuArgument by_start(const GpuState *state, int array) {
    return by_long(state->placements[array].start);
}

/* To sum through an unsorted index without atomics, each target row needs the list of its sources: the rows
 * that name it. The index's companion holds where each list begins, and from the returned place on, the
 * lists. */
static inline int64_t gpu_sources_at(const GpuState *state, int array, uint32_t target) {
    return state->placements[array + 1].start + (int64_t)state->sizes.whole[target] + 1;
}

/* model.c */

gradyn_status gpu_build(const Device *device, const char *arch, CcJob sources, void **code, size_t *size,
                        gradyn_error *error);
gradyn_status gpu_load(const Device *device, int number, const DeviceCode *beside, const Plan *plan,
                       DeviceCode **result, gradyn_error *error);
void gpu_unload(DeviceCode *handle);
gradyn_status gpu_refresh(DeviceCode *handle, gradyn_error *error);

/* heap.c */

/* The bytes that one tile may take. All directions that run together may take as much. */
size_t gpu_budget(const GpuState *state);
size_t gpu_tile_bytes(const Plan *plan, const Sizes *sizes);
/* Places all arrays and buffers for the work space's sizes, and reserves the heaps and the frames. */
void gpu_place(GpuState *state);
/* Places only the buffers, from the real `next` on, and returns their end. */
size_t gpu_place_buffers(const GpuState *state, size_t next);
/* Copy between the host and a heap, OWN_HEAP or OWN_INDICES, from its item `at` on, and wait for it. */
void gpu_write(GpuState *state, int heap, int64_t at, const void *items, size_t count);
void gpu_read(GpuState *state, int heap, int64_t at, void *items, size_t count);

/* layout.c */

/* Chooses the tiles for a job whose search has begun, and reserves all that its step needs. */
void gpu_lay_out(GpuState *state, const Job *job);
/* Takes in a step's report. Returns true if something did not fit, so that the step must be repeated. */
bool gpu_learn(GpuState *state);

/* program.c */

/* Launches one of the plan's programs, for so many directions. With a job, it waits for each of that one's
 * exchanges. */
void gpu_launch_program(GpuState *state, uint32_t number, size_t directions, const Job *exchanging);
/* The launches of a program with one tile and no exact pairs, unless all are. */
size_t gpu_count_program(const Plan *plan, uint32_t number);

/* large_products.c */

void gpu_open_blas(GpuState *state);
void gpu_close_blas(GpuState *state);
/* With room for so many rows, in the tile whose frame begins at `first_word`. */
void gpu_multiply_large(GpuState *state, const PlanLaunch *launch, size_t rows, size_t first_word);

/* exchange.c, for a job that exchanges with other ranks */

/* Lists the atoms whose rows cross. It must come first. */
void gpu_find_border(GpuState *state, const Job *job, const Pairs *pairs);
/* Whether no value crosses, as on a lone rank. If so, this has made all the host's calls, which other ranks
 * may wait for, and the step needs no more. */
bool gpu_stands_alone(GpuState *state, const Job *job);
/* Points `reverse` at the spare rows for the border's pairs. */
void gpu_link_border(GpuState *state, const Job *job, const Pairs *pairs);
void gpu_exchange(GpuState *state, const Job *job, const PlanProgram *program, const PlanStep *step);

/* lists.c */

/* Fills `nearest` from the search's list. */
void gpu_launch_nearest(GpuState *state);
/* The pairs that OWN_MARKS keeps, then triplets, scores and reverse pairs, as far as the plan has them. */
void gpu_launch_lists(GpuState *state);
/* The launches of those two, for a step that searches. */
size_t gpu_count_lists(const Plan *plan);

/* step.c */

/* Launches all that comes before the model's program. Pruning that needs exchanges with other ranks is left
 * out, and so are the lists until gpu_launch_pruning has run. Without them, frames serve the pruning program
 * only. */
void gpu_launch_inputs(GpuState *state, bool prunes, bool has_lists);
void gpu_launch_pruning(GpuState *state, const Job *exchanging);
void gpu_launch_outputs(GpuState *state);
/* Puts a whole step on the stream. If no size or address has changed since the last one, it replays a
 * recorded CUDA or HIP graph, which is cheaper than the launches. */
void gpu_step(GpuState *state);
/* As `launches` in gradyn_model_info. */
size_t gpu_count_step(const Plan *plan);
/* Runs the program for the job's directions, and fills its products. */
void gpu_hessian(GpuState *state, const Job *job);

/* evaluate.c */

gradyn_status gpu_evaluate(DeviceState *handle, const Job *job, gradyn_batch_result *result,
                           gradyn_error *error);
/* Reports the queue's failure, if any. The work space stays usable. */
gradyn_status gpu_take_failure(GpuState *state, gradyn_error *error);

/* invoke.c */

gradyn_status gpu_invoke(DeviceState *handle, const Invocation *call, gradyn_error *error);

/* limits.c */

gradyn_status gpu_measure_limits(DeviceState *handle, gradyn_limits *limits, gradyn_error *error);

#endif
