/* A plan: all that the runtime needs to evaluate a model, in one block of bytes.
 *
 * A program runs phase by phase. In a phase, each tile of atoms, with their pairs, goes through the phase's
 * steps on its own. Row counts appear nowhere in a plan.
 *
 * What depends on a tangent is *directed*. A phase's directed steps follow its other steps, and run once for
 * each direction. */
#ifndef PLAN_PLAN_H
#define PLAN_PLAN_H

#include <stdbool.h>

#include "gradyn.h"
#include "plan/rows.h"

/* What a buffer has a row for: the rows of a domain, or one of these, which are counted by tile. */
enum {
    ROWS_EXACT = DOMAIN_LIMIT, /* The pairs that no table covers. */
    ROWS_PARTIAL,              /* Plus an index's array: the distinct rows that it names. */
    ROW_SETS = ROWS_PARTIAL + ARRAY_COUNT
};

/* Whose rows a buffer has: a tile's, the system's or a strip's. The first two may be directed as well.
 *
 * A *strip* is a few atoms of a tile. Products on atoms want large tiles, so that a pass over their weights
 * serves many rows, but layers on pairs want what they hand on to stay in the cache. Such layers therefore
 * run strip by strip. */
enum { SCOPE_TILE = 0, SCOPE_SYSTEM = 1, SCOPE_DIRECTED = 2, SCOPE_STRIP = 4, SCOPE_COUNT };

/* Buffers are numbered from ARRAY_COUNT; lower numbers are the arrays. All buffers of one scope and row set
 * share a region, in which this one starts at offset * rows. */
typedef struct {
    uint32_t scope, rows;
    uint32_t stride, offset; /* In reals. */
} PlanBuffer;

typedef enum {
    STEP_KERNEL, /* Runs kernel `subject`. If it adds to the array `target`, tiles run it in their order. */
    STEP_CLEAR,  /* Readies the tile's rows of `buffer` for a reduction. */
    STEP_EXACT,  /* Computes the functions of table `subject` into `buffer`, for the tile's exact pairs. */
    STEP_MERGE,  /* Reduces the partial sums in `buffer` through the index `subject` into `target`, tile after
                  * tile.
                  */
    STEP_STRIPS, /* Runs the next `subject` steps strip by strip. They write the buffers from `buffer` up to
                    `target`. */
    STEP_BARRIER, /* Ends a phase. */
    STEP_COULOMB, /* Follows a barrier. Has the evaluator turn the charges into potentials. */
    /* These follow a barrier, and do nothing without ghosts. */
    STEP_COLLECT, /* Has the host reduce the ghosts' rows of `buffer` into their owners'. */
    STEP_SHARE,   /* Has the host copy the owners' rows of `buffer` to their ghosts. */
    STEP_REDUCE,  /* Has the host reduce the system's one row of `buffer` over all ranks. */
    STEP_SWAP     /* Has the host fetch the rows of `buffer` for the reverse pairs that other ranks hold. */
} StepKind;

typedef struct {
    uint32_t kind, subject, buffer, target;
    uint32_t maximum; /* The reduction is a maximum rather than a sum. */
    uint32_t directed;
} PlanStep;

typedef enum {
    USE_NONE,
    USE_READ, /* This and the next two are reals, and the rest int32. */
    USE_WRITE,
    USE_ADD,     /* Deposits are added to what it holds. */
    USE_KEY,     /* An index that nothing is summed through. */
    USE_OFFSETS, /* It has one item more than its domain has rows. */
    USE_SORTED,  /* This and the next two are indices, as the IR's roles describe them. */
    USE_LOCAL,
    USE_GENERAL
} ArrayUse;

/* How the model's program uses one of the arrays. */
typedef struct {
    uint32_t use, domain;
    uint32_t target; /* Of an index. */
    uint32_t stride, directed;
} PlanArray;

static inline bool plan_is_real(const PlanArray *array) {
    return array->use == USE_READ || array->use == USE_WRITE || array->use == USE_ADD;
}

/* The reals or integers that an array has, for one direction. */
static inline size_t plan_array_items(const PlanArray *array, const size_t rows[DOMAIN_LIMIT]) {
    return array->use ? rows[array->domain] * array->stride + (array->use == USE_OFFSETS) : 0;
}

typedef enum {
    PORT_INPUT,
    PORT_OUTPUT,
    PORT_OFFERED, /* An output that the model has, but that was not asked for and is not computed. */
    PORT_CHECK    /* An output that is 0 unless the structure is one that the model cannot take. */
} PortKind;

enum { PORT_MOST_AXES = 12 };

/* A further input or output of a potential. Runtimes know nothing of ports: they see only the arrays. */
typedef struct {
    char name[256]; /* For a check: what is wrong if it fails. */
    uint32_t kind, array, domain;
    uint32_t first_term; /* Each number of a row has a term. */
    size_t width, rank, shape[PORT_MOST_AXES];
    /* An input must be low + n * step, or with step 0 anything, from `low` to `high`. */
    double default_value, low, high, step;
} PlanPort;

/* One number of a port: `factor` times a column of its array, or with a negative column `factor` itself. */
typedef struct {
    double factor;
    int64_t column;
} PlanTerm;

/* Program 0 is the model, and program 1 + t gives the exact values of table t. A last one may choose the kept
 * pairs. */
typedef struct {
    uint32_t first_step, step_count, first_buffer, buffer_count;
    uint32_t region[SCOPE_COUNT][ROW_SETS]; /* Reals for each row. */
} PlanProgram;

typedef struct {
    uint64_t functions, stride; /* The stride is in reals. */
    double value_error, slope_error;
    uint64_t by_couple;
} PlanTable;

/* A function whose tables are filled for each couple of elements when that is first met. In the tables of a
 * couple, the vector of lanes from l on in row r is at offset + r * stride + l * spread. In a sample of the
 * exact plan, its values begin at `column`, and each further order has an equal part of the row. */
typedef struct {
    uint32_t width, vector, stride, spread, offset, column;
} PlanFunction;

/* The arrays of the exact plan, on DOMAIN_FIRST_FREE. Its reals are float64. */
enum { EXACT_DISTANCES = ARRAY_FIRST_FREE, EXACT_RESULTS, EXACT_CENTERS, EXACT_NEIGHBORS };

/* In place of the number of a couple's tables. */
enum { COUPLE_UNMET = -1 };

/* All tables share one grid. At u = (r - start) * inverse_length, the weight of row `row + spline_row(i)` is
 * the polynomial basis[i], whose coefficients ascend. The first is 1. */
typedef struct {
    double start, inverse_length;
    double basis[SPLINE_MOST_SUPPORT][SPLINE_MOST_SUPPORT];
    uint32_t row, verified;
} PlanInterval;

/* What a kernel of the model's program does, for profiles. */
typedef struct {
    double operations, row_bytes; /* For each row of its domain. */
    double tile_bytes;            /* For each tile: the weights of a product. */
    uint64_t is_product, domain, width;
} PlanCost;

typedef enum {
    SECTION_PROGRAMS,
    SECTION_BUFFERS,
    SECTION_STEPS,
    SECTION_COSTS,  /* None for a nest, whose loops have no known length. */
    SECTION_PASSES, /* The launches of the nests, which run before or after the steps: see nest.h. */
    SECTION_PORTS,
    SECTION_TERMS,
    SECTION_TABLES,
    SECTION_INTERVALS, /* None if the tables are not filled and every pair is exact. */
    SECTION_CONSTANTS, /* Reals: weights, lookups and tables. */
    SECTION_EDGES,     /* This and the next two fill the tables of couples. */
    SECTION_FUNCTIONS,
    SECTION_EXACT_PLAN,
    SECTION_COULOMB_PLAN, /* The kernels of the Coulomb sum, for a model that has `coulomb_width`. */
    SECTION_TRAINING,     /* This and the next five are for weights that can change: see training.h. */
    SECTION_FOLDS,
    SECTION_BINDINGS,
    SECTION_LOSS_PLAN,
    SECTION_KNOT_PLAN,
    SECTION_KNOT_LOSS_PLAN,
    SECTION_SIZES, /* This and the next three are an array program: see arrays.h. */
    SECTION_ARRAY_STEPS,
    SECTION_ARRAY_BUFFERS,
    SECTION_OPERANDS,
    SECTION_LAUNCHES, /* This and the next are for GPUs: see gpu.h. */
    SECTION_WORDS,
    SECTION_CODE,
    SECTION_COUNT
} Section;

enum { PLAN_ALIGNMENT = 64 };

/* The head of the block. The sections follow it. */
typedef struct {
    double cutoff;         /* 0 for a plan that is no potential. */
    double triplet_cutoff; /* 0 without triplets. */
    double coulomb_width;
    uint32_t precision, element_count, kernel_count, product_count;
    uint32_t depth, is_global, max_neighbors; /* As in gradyn_model_info. */
    uint32_t pruning;                         /* The program that fills ARRAY_KEEP, or 0. */
    uint32_t lanes;                           /* Of a far term's kernels: the centres in a cluster. */
    uint32_t spline_orders, spline_support;   /* Of its tables. */
    uint32_t is_nest;                         /* It comes from the text of a kernel. */
    uint32_t hessians, halo;                  /* As in gradyn_options. */
    uint64_t couple_reals;                    /* In the tables of one couple; 0 if none are filled. */
    uint64_t weight_reals;                    /* In the matrices that a row of one element goes through. */
    PlanArray arrays[ARRAY_COUNT];
    int32_t elements[LAST_ELEMENT];
    int32_t species[LAST_ELEMENT + 2];     /* By atomic number. -1 for an element that the model lacks. */
    double element_energies[LAST_ELEMENT]; /* By species. Added to the model's energies in float64. */
    struct {
        uint64_t offset, size;
    } sections[SECTION_COUNT];
} Plan;

static inline const void *plan_section(const Plan *plan, Section section) {
    return (const char *)plan + plan->sections[section].offset;
}

#define PLAN_COUNT(plan, section, Type) ((size_t)(plan)->sections[section].size / sizeof(Type))

static inline const PlanProgram *plan_program(const Plan *plan, size_t number) {
    return (const PlanProgram *)plan_section(plan, SECTION_PROGRAMS) + number;
}

static inline const PlanStep *plan_steps(const Plan *plan, const PlanProgram *program) {
    return (const PlanStep *)plan_section(plan, SECTION_STEPS) + program->first_step;
}

static inline const PlanBuffer *plan_buffer(const Plan *plan, const PlanProgram *program, uint32_t number) {
    return (const PlanBuffer *)plan_section(plan, SECTION_BUFFERS) + program->first_buffer + number -
           ARRAY_COUNT;
}

static inline const PlanPort *plan_ports(const Plan *plan) { return plan_section(plan, SECTION_PORTS); }
static inline size_t plan_port_count(const Plan *plan) { return PLAN_COUNT(plan, SECTION_PORTS, PlanPort); }

static inline bool plan_has_coulomb(const Plan *plan) { return plan->sections[SECTION_COULOMB_PLAN].size; }

static inline bool plan_is_exchange(const PlanStep *step) {
    return step->kind == STEP_COLLECT || step->kind == STEP_SHARE || step->kind == STEP_REDUCE ||
           step->kind == STEP_SWAP;
}

/* Whether an evaluation with exchanges begins with one more `collect`, of width 1. From that a GPU learns
 * which of its atoms other ranks need. */
static inline bool plan_seeks_border(const Plan *plan) {
    const PlanStep *steps = plan_section(plan, SECTION_STEPS);
    for (size_t i = 0; plan->sections[SECTION_LAUNCHES].size && i < PLAN_COUNT(plan, SECTION_STEPS, PlanStep);
         i++)
        if (steps[i].kind == STEP_SHARE || steps[i].kind == STEP_COLLECT) return true;
    return false;
}

/* The pairs that triplets, scores and `reverse` count among. */
static inline uint32_t plan_listed_domain(const Plan *plan) {
    return plan->pruning ? DOMAIN_KEPT : DOMAIN_PAIRS;
}

static inline size_t plan_real_size(const Plan *plan) {
    return plan->precision == GRADYN_FLOAT64 ? sizeof(double) : sizeof(float);
}

static inline double plan_get(const Plan *plan, const void *reals, size_t at) {
    return plan->precision == GRADYN_FLOAT64 ? ((const double *)reals)[at] : ((const float *)reals)[at];
}

static inline void plan_put(const Plan *plan, void *reals, size_t at, double number) {
    if (plan->precision == GRADYN_FLOAT64)
        ((double *)reals)[at] = number;
    else
        ((float *)reals)[at] = (float)number;
}

/* Sets reals to where a reduction starts: zero, or minus infinity. */
void plan_clear(const Plan *plan, void *reals, size_t count, bool maximum);

/* Joins a head, whose section sizes are set, and the sections. The caller frees the block. NULL if memory
 * ran out. */
Plan *plan_assemble(Plan head, const void *const sections[SECTION_COUNT]);
size_t plan_size(const Plan *plan);
/* Whether the bytes are laid out as plan_assemble would have. */
bool plan_is_whole(const void *bytes, size_t size);

/* How the tables of a plan are stored and read. */
typedef struct {
    uint32_t real_size, orders;
    uint32_t support; /* The rows that one distance reads, which is one more than the splines' degree. */
} SplineShape;

static inline SplineShape plan_spline_shape(const Plan *plan) {
    return (SplineShape){(uint32_t)plan_real_size(plan), plan->spline_orders, plan->spline_support};
}

/* The weights of an interval's rows at a distance, by order. */
static inline void plan_spline_weights(const PlanInterval *interval, uint32_t support, double distance,
                                       double weights[SPLINE_MOST_ORDERS][SPLINE_MOST_SUPPORT]) {
    double scale = interval->inverse_length, u = (distance - interval->start) * scale;
    weights[0][0] = 1;
    weights[1][0] = weights[2][0] = 0;
#pragma GCC unroll 8
    for (uint32_t i = 1; i < support; i++) {
        double value = interval->basis[i][support - 1], slope = 0, bend = 0;
#pragma GCC unroll 8
        for (uint32_t power = support - 1; power-- > 0;) {
            bend = bend * u + slope;
            slope = slope * u + value;
            value = value * u + interval->basis[i][power];
        }
        weights[0][i] = value;
        weights[1][i] = slope * scale;
        weights[2][i] = 2 * bend * scale * scale;
    }
}

#endif
