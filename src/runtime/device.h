/* What a back end provides. It sees plans, and never the IR. */
#ifndef RUNTIME_DEVICE_H
#define RUNTIME_DEVICE_H

#include "base/cancel.h"
#include "plan/nest.h"
#include "plan/plan.h"
#include "runtime/cpu/cc.h"
#include "runtime/gpu/driver/driver.h"
#include "runtime/neighbors/neighbors.h"
#include "runtime/profile.h"

/* A plan's code and constants, ready on the device; and an evaluator's work space there. These are handles,
 * which each back end casts to types of its own. */
typedef struct DeviceCode DeviceCode;
typedef struct DeviceState DeviceState;

typedef struct Couples Couples;

/* What an evaluator keeps for its exchanges with other ranks. The *border* is the pairs of the host's list
 * whose neighbour is a ghost. Another rank holds their reverse pairs, so a buffer on pairs gets a spare row
 * for each, which a swap fills. */
typedef struct {
    gradyn_ghosts calls;
    size_t border;
    Block places;           /* int32, by pair of the host's list: its place in the border. */
    const int32_t *reverse; /* On the host, with so many `rows`. Spare rows begin at `first_spare`. */
    size_t rows, first_spare;
    Block scratch;
    Tally tally;
} Ghosts;

/* A caller's cancel hook, asked no more often than a person could notice, since Python's takes a lock. */
typedef struct {
    gradyn_cancel cancel;
    int64_t next; /* Nanoseconds. */
} Watch;

static inline gradyn_status device_poll(Watch *watch, gradyn_error *error) {
    if (!watch->cancel.asked || clock_nanoseconds() < watch->next) return GRADYN_OK;
    gradyn_status status = cancel_check(&watch->cancel, error);
    if (!status) watch->next = clock_nanoseconds() + 20000000;
    return status;
}

/* What a program hands over at STEP_COULOMB, and wants back: the host's reals, by atom from the first of
 * `system` on. The tangents are [directions][atoms]. */
typedef struct {
    size_t system, systems;
    size_t first_direction, directions;
    const void *charges, *charge_tangents;
    void *potentials, *potential_tangents;
} Charges;

typedef struct {
    gradyn_status (*answer)(void *context, const Charges *charges, gradyn_error *error);
    void *context;
} CoulombHook;

typedef struct Follower Follower;

/* One evaluation. The batch has been checked but for its geometry and its atomic numbers. With a pair list
 * it is one system, and has no cell or positions. */
typedef struct {
    gradyn_batch batch;
    const gradyn_pair_list *list;
    Ghosts *ghosts; /* With a list only, or NULL. At least one atom is owned. */
    /* By number, from ARRAY_FIRST_FREE on: the host's arrays of reals, with the rows of the whole batch. */
    void *const *arrays;
    double *pair_gradients; /* With a list only, or NULL. It is zeroed. */
    /* Products with the Hessian of one system, as [direction][atom][3]. With no tangents, direction i moves
     * coordinate i. */
    size_t directions;
    const double *tangents;
    double *products;
    /* The products are the whole matrix, and the caller takes its mean with its transpose. So only that mean
     * need be right. */
    bool is_averaged;
    Couples *couples; /* NULL unless the plan has tables for couples. */
    Profile *profile; /* Or NULL. */
    CoulombHook coulomb;
    Follower *followers; /* Or NULL. There are none with a list. */
} Job;

/* Another model with the same cutoff and cap on neighbours, which evaluates the job's batch on the pairs that
 * the job's search has found. Its work space was created beside the job's. */
struct Follower {
    Follower *next;
    DeviceState *workspace;
    const Job *job;
    gradyn_batch_result *result;
    bool failed; /* Set by the device: the evaluation's failure was this one's. */
};

/* An array in the host's memory, bound to the port of a plan that has its number.
 *
 * Row steps know the ports that the plan's `arrays` describe, which need only `data`: int32 [rows] for an
 * index or a key, whose range has been checked; else reals [rows][stride], or if directed
 * [directions][rows][stride], followed by PLAN_ALIGNMENT spare bytes. The other fields say what the plan's
 * nests do with the array. */
typedef struct {
    void *data;
    size_t bytes;
    bool read,
        written; /* With neither it is scratch, which stays on the device and needs no data on a GPU. */
} Port;

/* One run of a plan that is no potential. */
typedef struct {
    Port *ports;
    size_t port_count;
    size_t directions;         /* At least one. They all run at once: see device_chunk. */
    size_t rows[DOMAIN_LIMIT]; /* For row steps. Each is below INT32_MAX, and DOMAIN_SYSTEMS has one. */
    const int64_t *words;      /* For nests, or NULL: see plan/nest.h. */
    size_t word_count;
    const Port
        *faults; /* One of the ports, or NULL. A call that meets a fault changes no array that it reads. */
} Invocation;

typedef struct Device Device;

struct Device {
    const char *name;
    const Driver *driver; /* NULL for the CPU. */
    /* As the driver's. */
    gradyn_status (*count)(const Device *device, int *count, gradyn_error *error);
    gradyn_status (*probe)(const Device *device, int number, DeviceFacts *facts, gradyn_error *error);
    /* Adds to a cache key which compiler would build for the architecture, and how. Fails if there is none.
     */
    gradyn_status (*identify)(const Device *device, const char *arch, Sha256 *key, gradyn_error *error);
    /* The caller frees the code. */
    gradyn_status (*build)(const Device *device, const char *arch, CcJob sources, void **code, size_t *size,
                           gradyn_error *error);
    /* The plan must outlive what is loaded, and that its work spaces. Code that is loaded `beside` other code
     * shares its GPU's context, and a work space its threads. What they are beside must outlive them, and may
     * be NULL. */
    gradyn_status (*load)(const Device *device, int number, const DeviceCode *beside, const Plan *plan,
                          DeviceCode **loaded, gradyn_error *error);
    void (*unload)(DeviceCode *loaded);
    /* Takes over a change to the plan's constants. NULL for a device that reads them where they are. */
    gradyn_status (*refresh)(DeviceCode *loaded, gradyn_error *error);
    gradyn_status (*create)(const DeviceCode *loaded, const DeviceState *beside,
                            const gradyn_evaluator_options *options, DeviceState **workspace,
                            gradyn_error *error);
    void (*destroy)(DeviceState *workspace);
    /* Fills the result but for `stress` and `has_stress`. Its `energy`, `virial` and `pairs` are not NULL. */
    gradyn_status (*evaluate)(DeviceState *workspace, const Job *job, gradyn_batch_result *result,
                              gradyn_error *error);
    void (*describe)(const DeviceState *workspace, gradyn_evaluator_info *info);
    gradyn_status (*invoke)(DeviceState *workspace, const Invocation *invocation, gradyn_error *error);
    /* For a potential. `limits` is zeroed. */
    gradyn_status (*measure_limits)(DeviceState *workspace, gradyn_limits *limits, gradyn_error *error);
};

extern const Device device_cpu, device_cuda, device_hip, device_opencl;

/* atoms.c */

/* The row of each atom's element in the plan's tables. */
gradyn_status device_find_species(const Plan *plan, const int32_t *numbers, size_t atoms, int32_t *species,
                                  gradyn_error *error);
gradyn_status device_not_finite(const Plan *plan, size_t atom, gradyn_error *error);
/* One system of a batch, with its arrays by atom if they are the host's. */
gradyn_structure device_system(const gradyn_batch *batch, size_t system);

gradyn_status device_too_crowded(const Plan *plan, size_t atom, gradyn_error *error);
/* A pair of this centre has no reverse. `pairs` may be NULL if it is not known which. */
gradyn_status device_one_way(const Plan *plan, const Pairs *pairs, size_t pair, size_t center,
                             gradyn_error *error);

/* directions.c */

/* How many of so many directions are run together, within `budget` bytes. With
 * `whole_tiles`, each also has a tile's buffers to itself. */
size_t device_chunk(const Plan *plan, const size_t rows[DOMAIN_LIMIT], size_t directions, bool whole_tiles,
                    size_t budget);
/* The bytes of an array of reals, for one direction. */
size_t device_array_bytes(const Plan *plan, const size_t rows[DOMAIN_LIMIT], int array);

/* ghosts.c */

/* The atoms that a job's energy is made of, and those that the model runs on. They come first. */
size_t device_owned(const Job *job);
size_t device_computed(const Job *job);
static inline bool device_exchanges(const Job *job) { return job->ghosts && job->ghosts->calls.share; }
/* Takes in the host's list, and numbers its border. */
gradyn_status device_adopt(const Plan *plan, const Job *job, Neighbors *neighbors, Pairs *pairs,
                           gradyn_error *error);
/* Points the `reverse` of the border's pairs at their spare rows, and asks the other ranks whether they have
 * those pairs. Row r is pair listed[r], or with `listed` NULL pair r. `reverse` must last for the evaluation.
 */
gradyn_status device_link_border(const Plan *plan, Ghosts *ghosts, const Pairs *pairs, const int32_t *listed,
                                 int32_t *reverse, size_t rows, size_t first_spare, gradyn_error *error);
/* Makes the host's call for an exchange step, on its buffer of that width. */
gradyn_status device_exchange(const Plan *plan, const Ghosts *ghosts, const PlanStep *step, void *values,
                              size_t width, gradyn_error *error);
/* Makes all those calls for a rank that owns none of its atoms. */
gradyn_status device_exchange_idly(const Plan *plan, const Job *job, gradyn_error *error);
/* Turns what one of the host's functions returned into a status. */
gradyn_status device_check_call(const char *name, int outcome, gradyn_error *error);

#endif
