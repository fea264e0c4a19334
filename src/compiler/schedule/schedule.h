/* A schedule: which kernel computes what and when, and where stored values live. */
#ifndef COMPILER_SCHEDULE_SCHEDULE_H
#define COMPILER_SCHEDULE_SCHEDULE_H

#include "compiler/ir/ir.h"
#include "compiler/schedule/target.h"
#include "plan/plan.h"

/* A vector of lanes that begins at lane l of row r is at r * stride + column + l * spread. A spread above 1
 * interleaves several values, so that what one pass of a loop reads lies together. */
typedef struct {
    uint32_t buffer, stride, column, spread;
} Place;

/* A value to write to an array, for every row of the domain. A deposit is added instead, times its first
 * coefficient, to the numbers that begin at its column. */
typedef struct {
    Value value;
    uint32_t domain;
    Place place;
    bool directed; /* The array has a copy for each direction. */
} ScheduledOutput;

typedef LIST(ScheduledOutput) OutputList;

/* What a kernel leaves behind: a stored value or a reduction, or else an output. */
typedef struct {
    Value value;
    const ScheduledOutput *output;
} Root;

typedef enum { REDUCE_NOTHING, REDUCE_LANES, REDUCE_SORTED, REDUCE_SCATTERED } Reduction;

static inline Reduction root_reduction(const Graph *graph, Root root) {
    const Node *node = ir_node(graph, root.value);
    if (root.output || (ir_kind(node) != KIND_LANES && ir_kind(node) != KIND_SEGMENT)) return REDUCE_NOTHING;
    return ir_kind(node) == KIND_LANES ? REDUCE_LANES
           : ir_is_sorted(graph, node) ? REDUCE_SORTED
                                       : REDUCE_SCATTERED;
}

static inline bool root_is_maximum(const Graph *graph, Root root) {
    Op op = ir_node(graph, root.value)->op;
    return !root.output && (op == OP_LANE_MAX || op == OP_SEGMENT_MAX);
}

static inline bool node_reduces(const Node *node) {
    return ir_kind(node) == KIND_LANES || ir_kind(node) == KIND_SEGMENT;
}

/* Whether the node's operands must all be stored, since a fixed routine computes it. */
static inline bool node_reads_memory(const Node *node) {
    return node->op == OP_LINEAR || ir_kind(node) == KIND_DEPOSIT;
}

/* The width of the loop that computes the node. */
static inline uint32_t node_loop_width(const Graph *graph, const Node *node) {
    return node_reduces(node) ? ir_width(graph, node->args[0]) : node->width;
}

static inline bool root_is_slot_sum(const Graph *graph, Root root) {
    return !root.output && ir_node(graph, root.value)->op == OP_SLOT_SUM;
}

/* The add into a sum's first slot serves the others too. */
static inline bool root_is_later_slot(const Graph *graph, Root root) {
    return !root.output && ir_node(graph, root.value)->op == OP_SLOT_SUM && ir_node(graph, root.value)->order;
}

/* One loop over the rows of a domain and the lanes of one width, or one matrix product, or some deposits. */
typedef struct {
    uint32_t phase, domain, width;
    uint32_t wave; /* Kernels of one wave run together, so they share no memory. Waves ascend. */
    bool directed; /* Such kernels come last in their phase. */
    LIST(Root) roots;
    /* For a product, whose roots are [member][sibling]. Siblings have the same inputs and lie side by side;
     * members have the same matrices. 0 for a loop. */
    uint32_t siblings;
    bool deposits; /* Its roots are deposits that share their key, in the order of their places. */
    /* For a loop: every node that it reads or computes, ascending. For a product: the slots that tell which
     * of its roots are needed. */
    Values body;
} Kernel;

typedef struct {
    bool stored;
    bool travels;    /* Other tiles read it, and perhaps other ranks, so it has no siblings that stay. */
    bool gathered;   /* Gathers read it from its buffer, in the gradient's phase too. */
    uint32_t kernel; /* The one that stores it. */
    /* A multiple of a product or a sum that nothing else uses is scaled as that is stored: the multiple has
     * a `holder`, and the holder a `factor` other than 1. */
    Value holder;
    double factor;
    bool dear; /* It is better read from the CPU's cache than computed again. */
    /* A product may be read by nothing but a `pick` within its tile, as that one's `choice`. */
    Value pick;
    uint32_t choice;
    Place place;
    Place partial; /* For a reduction that a merge finishes: where a tile keeps its partial sums. */
} Storage;

/* A tabulated function's place in its table. */
typedef struct {
    Value definition;
    uint32_t table, column, spread;
} Function;

typedef struct {
    uint32_t stride;
    bool by_couple;
    uint32_t *exact_buffers; /* By phase. 0 where the table is not read. */
} Table;

typedef struct {
    const Graph *graph;
    Arena *arena;
    Target target;
    uint32_t phases;
    uint32_t orders;  /* Of a function that an exact pair has rows for, from the value on. */
    uint32_t support; /* The rows of a table that one distance reads. */
    LIST(Kernel) kernels;
    Storage *storage; /* By node. */
    LIST(Function) functions;
    LIST(Table) tables;
    LIST(PlanBuffer) buffers;
    LIST(PlanStep) steps; /* Kernels are numbered from 0. */
    uint32_t region[SCOPE_COUNT][ROW_SETS];
} Schedule;

Schedule *schedule_program(Arena *arena, const Graph *graph, Target target, const ScheduledOutput *outputs,
                           size_t count);

/* The value in whose storage this one is found. */
static inline Value schedule_holder(const Schedule *schedule, Value value) {
    return schedule->storage[value.id].holder.id ? schedule->storage[value.id].holder : value;
}

/* The rows that a deposit adds to for each key: one for each number that multiplies its cotangent. */
static inline uint32_t schedule_deposit_depth(const Schedule *schedule, const Node *deposit) {
    return deposit->op == OP_DEPOSIT_TABLE    ? schedule->support
           : deposit->op == OP_DEPOSIT_MATRIX ? ir_width(schedule->graph, deposit->args[1])
                                              : 1;
}

/* One past the last kernel of the wave that begins with `first`. */
static inline uint32_t schedule_end_of_wave(const Schedule *schedule, uint32_t first) {
    uint32_t end = first + 1;
    while (end < schedule->kernels.count &&
           schedule->kernels.items[end].wave == schedule->kernels.items[first].wave)
        end++;
    return end;
}

/* Whether the source of a gather is another gather that is not stored, but read through. */
bool schedule_passes_on(const Schedule *schedule, Value source);

/* Whether kernel `number` reads the value from its buffer rather than computing it. */
bool schedule_loads(const Schedule *schedule, uint32_t number, Value value);
const Function *schedule_function(const Schedule *schedule, const Node *spline);

/* A math function counts as one operation. */
PlanCost schedule_cost(const Schedule *schedule, uint32_t number);

/* The stages of schedule_program, in order. The first is part of the second. */
void schedule_storage(Schedule *schedule, const uint32_t *uses);
void schedule_kernels(Schedule *schedule, const ScheduledOutput *outputs, size_t count);
/* Sets `orders` and `support`. */
void schedule_choose_splines(Schedule *schedule, const uint32_t *uses);
void schedule_tables(Schedule *schedule);
void schedule_buffers(Schedule *schedule);

/* split.c */

/* A sum of score × value over the keys or the queries, which is a small dense product for each centre. */
typedef struct {
    Value scores, values;
    bool transposed; /* It runs over the queries. */
} BlockSum;

/* Whether a root of kernel `number` is such a sum, and the target can run it as one. */
bool schedule_is_block_sum(const Schedule *schedule, uint32_t number, Root root, BlockSum *sum);
/* Divides the roots of a loop that the target should not run as one. Returns each root's part. */
uint32_t *schedule_split(const Schedule *schedule, const Kernel *kernel, uint32_t number, uint32_t *parts);

#endif
