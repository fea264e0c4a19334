/* A CUDA C kernel as a nest of loops.
 *
 * The outermost loop is over the threads. Each level of loops is a domain of the row IR, so values, and loads
 * too, are pure nodes that share its folding and its derivative rules. What writes memory or can fail is an
 * *effect*, and is listed beside the graph. There is no control flow: a branch becomes selects, and a mask on
 * each effect within it. */
#ifndef COMPILER_LOOPS_NEST_H
#define COMPILER_LOOPS_NEST_H

#include "compiler/diff/derivative.h"
#include "compiler/loops/integers.h"
#include "plan/nest.h"

/* What an array of a nest holds. Tangents, cotangents and results are [directions][their parameter's length].
 */
typedef enum {
    NEST_ARGUMENT = CALL_ARGUMENT, /* As it was before the call. */
    NEST_TANGENT = CALL_TANGENT,
    NEST_COTANGENT = CALL_COTANGENT,
    NEST_RESULT = CALL_RESULT, /* With no derivative it is the argument itself. */
    NEST_MARKS,                /* int32, as long as its parameter, and zero at first: see EFFECT_CLAIM. */
    NEST_PARTIALS,             /* float64 [directions][chunks][`parameter` sums] */
    NEST_FAULTS,               /* int32 [faults]: see nest_has_fault. */
    NEST_OF_PLAN               /* The array `parameter` of a potential's plan. */
} NestRole;

typedef struct {
    NestRole role;
    uint32_t parameter;
    gradyn_type type;
} NestArray;

/* Where a pass finds an array. A GPU keeps those that are not writable in memory of their own. */
typedef struct {
    uint32_t port;
    bool writable;
} NestBinding;

typedef enum {
    EFFECT_STORE,
    EFFECT_ADD,
    EFFECT_CHECK, /* A test that fails: it reports `fault`. */
    EFFECT_CLAIM  /* Finds races at run time: marks an element with `value`, and reports `fault` if it was
                     marked before. */
} EffectKind;

/* Happens in each iteration of `loop` in which `mask` holds. The mask keeps the index within the array. */
typedef struct {
    EffectKind kind;
    Value loop;
    uint32_t array;
    Value index, value, mask;
    uint32_t fault;
    /* For an add: other threads may add to the same element. For a claim: one thread may repeat it. */
    bool shared;
} Effect;

typedef LIST(Effect) Effects;

typedef enum {
    FAULT_OUTSIDE,
    FAULT_OUTSIDE_LOCAL,
    FAULT_DIVISION,
    FAULT_ENDLESS,
    FAULT_STORED_TWICE,
    FAULT_READS_STORED,
    FAULT_ADDED_TWICE
    /* What to tell the user if a run-time check fails. */
} FaultKind;

typedef struct {
    FaultKind kind;
    uint32_t offset;    /* In the text. */
    uint32_t parameter; /* The array, where there is one. */
} Fault;

/* What a parameter of a potential stands for. front/cuda/contract.c has their names. */
typedef enum {
    GIVEN_BY_CALLER,
    GIVEN_ENERGIES,
    GIVEN_VECTORS,
    GIVEN_OFFSETS,
    GIVEN_CENTERS,
    GIVEN_NEIGHBORS,
    GIVEN_NUMBERS,
    GIVEN_ATOMS,
    GIVEN_COUNT
} Given;

/* A scalar is an array of one element. */
typedef struct {
    const char *name;
    gradyn_type type;
    Given given;
    bool pointer, read, written;
} Parameter;

/* Arrays are numbered as the parameters are, and then as they are added. */
typedef struct {
    Graph *graph;
    bool wide;                   /* Its reals are doubles. */
    bool spans_blocks;           /* Its threads are numbered across the grid, not within one block. */
    Value threads, loop, thread; /* Their count, the loop over them and its counter. */
    LIST(Parameter) parameters;
    LIST(NestArray) arrays;
    LIST(NestBinding) bindings; /* By array, once its passes have been made. */
    LIST(Fault) faults;
    Effects effects;
} Nest;

/* One launch of generated code. With no loop it has one thread, which finishes the sums over all threads. */
typedef struct {
    NestLaunch launch;
    Value loop;
    Effects effects;
    Values sums; /* Summed over each chunk of threads, into the array `partials`. */
    uint32_t partials;
    const Nest *nest;
} Pass;

typedef LIST(Pass) Passes;

static inline bool type_is_real(gradyn_type type) {
    return type == GRADYN_TYPE_FLOAT32 || type == GRADYN_TYPE_FLOAT64;
}

/* nest.c */

Nest *nest_create(Trap *trap);
/* A word: an integer that only the call knows, such as the length of an array. */
Value nest_word(const Nest *nest, uint32_t word);
uint32_t nest_add_array(Nest *nest, NestArray array);
/* Element `index` where `safe` holds, and else 0. */
Value nest_load(Site site, uint32_t array, Value index, Value safe);
/* Appends the effect, with its values broadcast into its loop, unless it can never happen. */
void nest_add_effect(const Nest *nest, Effects *effects, Effect effect);
/* The values that a pass reads, as the roots for a rewrite; and the same pass with new values in their
 * places. */
Values nest_results(const Nest *nest, const Pass *pass);
Pass nest_with_results(const Nest *nest, const Pass *pass, const Value *results);

/* derive.c */

/* Gives the tangent of a load, or no value for none. */
typedef Value (*Tangent)(void *context, Site site, const Node *load);

/* Replaces each effect's value with its tangent. */
void nest_push_forward(const Nest *nest, Effects *effects, Tangent tangent, void *context);
/* Reverse mode: from a cotangent for each effect to the adds that give the gradient by each array in `by`. */
Effects nest_pull_back(const Nest *nest, Effects effects, const Value *cotangents, const bool *by);

/* passes.c */

/* The derivative's flags and `sets` are by parameter. A result is set where `sets` holds, and else added to.
 * Without `checks`, the caller has already run the checks for the same arguments. */
Passes nest_passes(Nest *nest, Derivative asked, const bool *sets, bool checks);

/* chain.c */

enum { CHAIN_MOST_NESTS = 8 };

/* Nests that run in turn, and share the parameters that have one name. An array that any but the last writes
 * is *inner*: it is no input or output of the chain, starts at zero, and must be read by a later nest. Only
 * the library's own descriptors chain several nests, so the limits on their number are not checked. */
typedef struct {
    Nest *nests[CHAIN_MOST_NESTS];
    size_t count, parameter_count;
    Parameter parameters[NEST_MOST_PARAMETERS];
    bool inner[NEST_MOST_PARAMETERS];
    uint8_t joined[CHAIN_MOST_NESTS][NEST_MOST_PARAMETERS]; /* From a nest's parameter to the chain's. */
    LIST(Fault) faults;
    LIST(NestArray) ports; /* Of the passes, by the chain's parameters. */
} Chain;

/* A zeroed chain is empty. */
void chain_add(Chain *chain, Nest *nest);
/* The passes of the values or of a derivative, whose flags are by the chain's parameters. In forward mode, an
 * inner array that `by` lacks is held constant. Only a single nest has unit seeds and DERIVE_HESSIAN. */
Passes chain_passes(Chain *chain, Derivative asked);

/* interior.c */

/* A simpler version of a pass for the threads from `low` up to `end`, for which its comparisons with the
 * thread's number, such as bounds checks, have a known outcome. */
typedef struct {
    Pass pass;
    Value low, end;
} Interior;

/* `low` is no value if there are no such tests. */
Interior nest_interior(const Nest *nest, const Pass *pass);

/* potential.c */

/* The passes of a potential's energies and gradients, and then those of its Hessian products. */
Passes nest_potential(Nest *nest, bool halo, bool hessians);

#endif
