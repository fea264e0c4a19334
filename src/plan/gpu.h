/* What a GPU's kernels and its runtime agree on. */
#ifndef PLAN_GPU_H
#define PLAN_GPU_H

#include <stdint.h>

#include "plan/rows.h"

enum {
    GPU_TEAM = 32, /* The lanes of a vector, and the threads of a team whose threads hold one lane each. */
    GPU_PRODUCT_ITEMS = 64,
    GPU_LARGE_PRODUCT = 128, /* The least depth and width of a large product. */
    GPU_SPIN_CHAINS = 16,
    GPU_SYSTEM_TOTALS = 11 /* The virial, the energy and the number of pairs. */
};

/* A plan's code is a count, that many sizes, and the modules' binaries, each padded to a multiple of 8 bytes.
 * The modules before MODULE_PLAN are empty unless the plan is a potential. MODULE_PLAN is empty too for a
 * plain CUDA C kernel. */
enum { MODULE_SEARCH, MODULE_STEP, MODULE_MOTION, MODULE_PLAN, MODULE_FIRST_LOOPS };

/* The int32 words that the device writes during an evaluation and the host reads after it: what was wrong
 * with the structure, and how many rows each list needed. */
enum {
    /* The lowest atom, or couple of elements, with each fault. INT32_MAX if there is none. */
    REPORT_UNKNOWN_ATOM,
    REPORT_NOT_FINITE_ATOM,
    REPORT_CROWDED_ATOM,
    REPORT_ONE_WAY_ATOM,
    REPORT_UNMET_COUPLE,
    REPORT_CRAMPED_TILE, /* A tile whose rows did not fit its buffers, and which was skipped. */
    REPORT_FAULTS,
    /* By domain: the rows of the whole system, and the most in one tile. A tile's samples are its exact
       pairs. */
    REPORT_ROWS = REPORT_FAULTS,
    REPORT_TILE_ROWS = REPORT_ROWS + DOMAIN_FIRST_FREE,
    REPORT_WORDS = REPORT_TILE_ROWS + DOMAIN_FIRST_FREE
};

/* A step's results begin with so many words of the search's outcome, and then the report. */
enum { GPU_OUTCOME_WORDS = 8, GPU_PARCEL_HEAD = (GPU_OUTCOME_WORDS + REPORT_WORDS + 1) / 2 /* Doubles. */ };

/* How to launch a kernel. It needs `threads` for each row of its domain, rounded up to whole thread groups,
 * `copies` times over.
 *
 * Consecutive kernels may share one launch: the first is then launched with the groups of all `joined` of
 * them, and the others have `joined` 0. Loops are in the function kernel_N of their module, where N is the
 * first one's number. Products are described in SECTION_WORDS, from `word` on. */
typedef struct {
    uint32_t is_product, module, word, joined;
    uint32_t domain, threads, copies;
    uint32_t large_depth, large_width; /* Of a product that the vendor's BLAS may take. Else 0. */
    uint32_t
        is_deposit; /* It is described like a product, and has `copies` groups however many rows there are. */
} PlanLaunch;

#endif
