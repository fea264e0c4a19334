/* Element maps: how tensors are lowered to the row IR. A tensor is an array of entries, each a constant
 * multiple of one lane of a value, for one row.
 *
 * Reshapes, transposes and slices only move entries, and a constant factor only changes their coefficients,
 * so these cost nothing at run time. Nodes are emitted when entries are combined, one for each run of lanes
 * that is treated alike. */
#ifndef COMPILER_FRONT_TENSOR_MAP_H
#define COMPILER_FRONT_TENSOR_MAP_H

#include "compiler/ir/potential.h"

/* With no value, an entry is the constant `coefficient`. A learned number is never a coefficient, but a lane
 * of a constant. */
typedef struct {
    double coefficient;
    Value value;
    uint32_t lane;
} Entry;

typedef struct Host Host;
typedef struct TrainedWeights TrainedWeights;

/* A call fails with the message unless `faults`, which is on systems, is zero. */
typedef struct {
    Entry faults;
    const char *message;
} HostCheck;

typedef LIST(HostCheck) HostChecks;

typedef struct {
    const Potential *potential;
    Graph *graph;
    Arena *arena;                  /* Holds what the operators return. The importer clears it between them. */
    Host *host;                    /* NULL for a potential. */
    size_t *work;                  /* Counts the entries made so far. May be NULL. */
    HostChecks *checks;            /* Of a potential. */
    const TrainedWeights *weights; /* The initializers that are trained, or NULL. */
} Lowering;

/* No tensor may have more entries in a row, and no operator more terms. */
enum { MAP_ENTRY_LIMIT = 1 << 25 };
/* All of a model's operators together may make no more entries than this, which bounds the time that an
 * import takes. */
enum { MAP_WORK_LIMIT = 1 << 30 };

#define REFUSE(lowering, ...) trap_raise((lowering)->graph->trap, GRADYN_BAD_MODEL, __VA_ARGS__)

static inline Entry entry_number(double number) { return (Entry){.coefficient = number}; }
static inline bool entry_is_zero(Entry entry) { return entry.coefficient == 0; }
static inline bool entry_equal(Entry a, Entry b) {
    return a.coefficient == b.coefficient && a.value.id == b.value.id && a.lane == b.lane;
}
static inline Entry entry_scale(Entry entry, double factor) {
    entry.coefficient *= factor;
    return entry.coefficient == 0 ? entry_number(0) : entry;
}

/* Whether it is a number, known or learned. Node 0, which stands for no value, is a constant too. */
static inline bool entry_is_fixed(const Graph *graph, Entry entry) {
    return ir_node(graph, entry.value)->op == OP_CONSTANT;
}

/* map.c */

/* Adds to the work done, and refuses a model that needs too much. */
void map_charge(const Lowering *lowering, size_t entries);
Entry *map_new(const Lowering *lowering, size_t count);
Entry *map_numbers(const Lowering *lowering, const double *numbers, size_t count);
/* The entry for a lane of a value. A constant, a splat or a multiple of another value goes into the entry's
 * coefficient. */
Entry map_entry(const Graph *graph, Value value, uint32_t lane);
/* As map_numbers, for numbers that may be learned. */
Entry *map_known(const Lowering *lowering, const double *numbers, size_t count);
/* The number, perhaps a learned one, of an entry that is constant, or a lookup at this row of its key. */
double map_number_of(const Graph *graph, Entry entry, size_t row);
/* The scalar that an entry stands for. */
Value map_scalar(const Lowering *lowering, Entry entry);
/* Broadcasts a value of a whole system to each row of `domain`. Any other value is returned as it is. */
Value map_lift(const Lowering *lowering, Value value, uint32_t domain);
/* The index that takes the rows of a domain to their system. */
Value map_system_index(const Lowering *lowering, uint32_t domain);
/* The domain whose rows the entry counts, or DOMAIN_NONE. */
uint32_t map_counted_domain(const Graph *graph, Entry entry);
/* The number of rows that a domain has in each system, as a value to compute with. */
Value map_count(const Lowering *lowering, uint32_t domain);

/* An index `stride * row + offset`, as into a tensor of `stride` entries for each atom. */
typedef struct {
    Value row;
    double stride;
    Value offset;
} SplitIndex;

/* Whether the entry holds an index of atoms or pairs, with or without an offset. */
bool map_is_index(const Graph *graph, Entry entry);
SplitIndex map_split_index(const Lowering *lowering, Entry index);
/* An elementwise operation, or OP_COMBINE for the sum of two. */
Entry *map_apply(const Lowering *lowering, Op op, const Entry *const *args, size_t count);
/* A gather or a segment reduce of one entry. */
Entry map_through(const Lowering *lowering, Op op, Entry entry, Value index);

/* bounds.c */

/* Returns true, with the result, if the known range of an index or a count of rows decides a comparison, a
 * maximum or a minimum. */
bool bounds_settle(const Lowering *lowering, Op op, const Entry *args, Entry *result);

/* elements.c: values that depend on nothing but keys, such as the elements of a pair, as tables */

enum { ELEMENTS_KEY_LIMIT = 4, ELEMENTS_ROW_LIMIT = 1 << 21 };

/* [row of keys[0]][row of keys[1]]...[lane] */
typedef struct {
    Value keys[ELEMENTS_KEY_LIMIT];
    size_t key_count;
    size_t rows; /* Of all keys together. */
    const double *numbers;
} ElementTable;

/* The table of a scalar. It has no numbers if the scalar depends on anything else, or on too many keys. */
ElementTable elements_tabulate(const Lowering *lowering, Value value);
Value elements_look_up(const Lowering *lowering, ElementTable table, uint32_t width);

/* product.c */

/* Entry (b, k, i) of a factor is entries[batch[b] + depth[k] + own[i]]. */
typedef struct {
    const Entry *entries;
    const size_t *batch, *depth, *own;
    size_t count; /* Of its own positions. */
} Factor;

/* Returns [batches][left.count][right.count], each the sum over k of left times right. */
Entry *product_compute(const Lowering *lowering, Factor left, Factor right, size_t batches, size_t depth);

/* reduce.c */

/* Result i is the sum (OP_COMBINE), OP_MAX or OP_MUL of terms[starts[i]] up to terms[starts[i + 1]].
 * The terms are overwritten. */
Entry *map_reduce(const Lowering *lowering, Op op, Entry *terms, const size_t *starts, size_t count);

/* runs.c */

/* One application of an operation: *result = factor * op(args). */
typedef struct {
    const Entry *args;
    uint32_t arity;
    double factor;
    Entry *result;
} Item;

typedef LIST(Item) Items;

/* Groups the items into runs of lanes and builds a node for each run. */
void runs_emit(const Lowering *lowering, Op op, Items items);
/* A value whose lanes are these entries, which share one value, apart from the factor `*coefficient`. */
Value runs_operand(const Lowering *lowering, const Entry *entries, uint32_t count, double *coefficient);

#endif
