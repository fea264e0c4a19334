/* What a GPU's kernels and its runtime agree on. */
#ifndef PLAN_GPU_H
#define PLAN_GPU_H

#include <stdint.h>

enum {
    GPU_TEAM = 32, /* Threads that stand for one vector of lanes. A warp may have more or fewer. */
    GPU_PRODUCT_ITEMS = 64,
    GPU_SPIN_CHAINS = 16,
    GPU_SYSTEM_TOTALS = 11 /* The virial, the energy and the number of pairs. */
};

/* A plan's code is a count, that many sizes, and the modules' binaries, all in multiples of 8 bytes. Those
 * before MODULE_PLAN are empty unless the plan is a potential, and that one is for a plain kernel. */
enum { MODULE_SEARCH, MODULE_STEP, MODULE_MOTION, MODULE_PLAN, MODULE_FIRST_LOOPS };

/* What a step tells the host: first the lowest atom or couple with each fault, or INT32_MAX; then the room it
 * needs. */
enum {
    REPORT_UNKNOWN_ATOM,
    REPORT_NOT_FINITE_ATOM,
    REPORT_CROWDED_ATOM,
    REPORT_UNMET_COUPLE,
    REPORT_TILE_PAIRS,
    REPORT_EXACT_PAIRS,
    REPORT_TRIPLETS,
    REPORT_TILE_TRIPLETS,
    REPORT_WORDS
};

/* A kernel needs `threads` for each row of its domain, rounded up to groups, `copies` times over.
 *
 * A loop is the function kernel_N of its module. Products are described in SECTION_WORDS, from `word` on. The
 * first of a wave is launched with the groups of all `products` in it, and the others have `products` 0. */
typedef struct {
    uint32_t is_product, module, word, products;
    uint32_t domain, threads, copies;
} PlanLaunch;

#endif
