/* The array IR: a dataflow graph of whole arrays, any of whose extents may be a formula in the sizes of a
 * call.
 *
 * It serves the plain functions that a row program does not: those with several dynamic axes, large fixed
 * ones or loops. Nodes are immutable and interned, and a node's arguments have lower numbers than itself.
 *
 * No builder checks an index. Whoever reads or writes must keep it inside its axis: see array_confine. */
#ifndef COMPILER_ARRAY_ARRAY_H
#define COMPILER_ARRAY_ARRAY_H

#include "compiler/array/expr.h"

/* An axis of at most so many positions is *short*: kernels may unroll it. */
enum { ARRAY_RANK = GRADYN_MAX_RANK, ARRAY_SHORT = 16, ARRAY_NODE_LIMIT = 1000000 };

/* All reals are one type, whose precision is chosen when a function is loaded. */
#define TYPE_REAL GRADYN_TYPE_FLOAT32
#define TYPE_INDEX GRADYN_TYPE_INT64
#define TYPE_TRUTH GRADYN_TYPE_BOOL

/* 0 is no array. In a derivative it stands for zero. */
typedef struct {
    uint32_t id;
} Array;

typedef LIST(Array) ArrayList;

typedef struct {
    int rank;
    Expr at[ARRAY_RANK];
} Dims;

typedef enum {
    ARRAY_INPUT,    /* Number `detail`. */
    ARRAY_CONSTANT, /* `numbers`. */
    ARRAY_SCALAR,   /* `expr`, which may depend on sizes. */
    ARRAY_IOTA,     /* 0, 1, 2 and so on. */
    ARRAY_UNSET,    /* Memory that will be written before it is read. */
    ARRAY_CARRY,    /* A loop's variable, as it is at the start of a turn. */
    ARRAY_APPLY,    /* `op`, entry by entry. Integers are converted to the node's type by EXPR_WRAP. */
    ARRAY_VIEW, /* Axis i of the operand becomes axis axes[i], or with -1 is dropped. It repeats along others.
                 */
    ARRAY_RESHAPE,
    /* Its operand, computed once and stored, so that all readers see the same bits. With `detail` it has no
       derivative. */
    ARRAY_PIN,
    /* `op` over the axes whose bits are set in `detail`. With two operands, the sum of their product. */
    ARRAY_REDUCE,
    ARRAY_CUMULATE, /* Running sums along axis detail / 2, from its end if `detail` is odd. */
    /* The first operand's entries at the others, one index for each of its axes. If it only picks along one
     * axis, `detail` is one more than that. */
    ARRAY_READ,
    /* A base, whose entries at some indices meet values under `op`, where a mask holds. EXPR_NUMBER assigns.
     * The operands are in the order of WriteOperand. */
    ARRAY_WRITE,
    ARRAY_LOOP,   /* `loop`. Its operands are all that it reads from outside. */
    ARRAY_RESULT, /* The last value of a loop's carry number `detail`. */
    ARRAY_MEASURE /* Sets the size `expr` to its operand. */
} ArrayKind;

typedef enum { WRITE_BASE, WRITE_VALUES, WRITE_MASK, WRITE_INDICES } WriteOperand;

enum {
    ACCESS_UNIQUE = 1, /* No place is named twice. */
    ACCESS_AFFINE = 2, /* The indices step evenly, as those of a slice or a window do. */
    ACCESS_FRESH = 4   /* What is overwritten has no derivative. */
};

typedef struct {
    Array variable; /* An ARRAY_CARRY. Loops that are derived from one another share them, and so their
                       bodies. */
    Array first, next;
    uint32_t tape; /* If not 0, the carry that records this one's value at the start of each turn. */
} Carry;

/* Carry 0 counts the turns. */
typedef struct {
    int depth;          /* One more than the number of loops around it. */
    Expr turns;         /* The most that it takes, or no expression. */
    uint32_t condition; /* If not 0, the loop ends as soon as this carry is false. */
    uint32_t count;
    Carry *carries;
} ArrayLoop;

typedef struct {
    ArrayKind kind;
    ExprOp op;
    gradyn_type type;
    uint32_t detail, access;
    /* The operands are followed by the measures that the extents depend on, which makes `arity` arguments. */
    uint32_t operands, arity;
    const Array *args;
    Dims dims;
    int8_t axes[ARRAY_RANK];
    Expr expr;
    const double *numbers;
    const ArrayLoop *loop;
    uint32_t depths; /* As bits, those of the loops whose turn it depends on. */
    bool varies;     /* It depends on more than sizes and short constants. */
} ArrayNode;

/* Something that the sizes of a call must satisfy. */
typedef struct {
    Expr truth;
    uint32_t fault;
    bool is_guess; /* The graph may be valid without it, and must then be traced for the call's sizes. */
} SizeDemand;

/* How the entries of arrays are found. Those that are `stored` are loaded, and others computed where they can
 * be.
 */
typedef struct {
    struct Arrays *arrays;
    const bool *stored; /* By number, or NULL. */
    Interner asked;
    LIST(Expr) answers;
    int depth;
} Entries;

typedef struct Arrays {
    Trap *trap;
    Arena *arena;
    Exprs *exprs;
    LIST(const ArrayNode *) nodes;
    Interner keys;
    uint32_t leaves;
    Entries entries;
    ArrayList measures; /* By their bits. */
    LIST(SizeDemand) demands;
    Interner demanded;
    LIST(const char *) faults; /* The message of each, from 1 on. */
    const char *place;         /* Begins those that are added. */
} Arrays;

#define ARRAY_REFUSE(arrays, ...) trap_raise((arrays)->trap, GRADYN_BAD_MODEL, __VA_ARGS__)

/* nodes.c */

Arrays *arrays_create(Trap *trap);
/* Interns a node as it is. For the builders. */
Array array_add_node(Arrays *arrays, ArrayNode node);
static inline const ArrayNode *array_node(const Arrays *arrays, Array a) { return arrays->nodes.items[a.id]; }
static inline Dims array_dims(const Arrays *arrays, Array a) { return array_node(arrays, a)->dims; }
static inline gradyn_type array_type(const Arrays *arrays, Array a) { return array_node(arrays, a)->type; }
/* The depth of the innermost loop that it changes in, or 0. */
static inline int array_depth(const ArrayNode *node) {
    return node->depths ? 31 - __builtin_clz(node->depths) : 0;
}
static inline ExprSort array_sort(gradyn_type type) {
    return type == TYPE_REAL ? SORT_REAL : type == TYPE_TRUTH ? SORT_TRUTH : SORT_INTEGER;
}
/* The type in which kernels store it: TYPE_REAL, or an integer of 32 or 64 bits. */
static inline gradyn_type array_storage(gradyn_type type) {
    return type == TYPE_REAL                                  ? type
           : type == TYPE_INDEX || type == GRADYN_TYPE_UINT32 ? TYPE_INDEX
                                                              : GRADYN_TYPE_INT32;
}
/* The `detail` of EXPR_WRAP for a type, or 0. */
uint32_t array_wrapping(gradyn_type type);

uint32_t array_fault(Arrays *arrays, const char *cause);
/* Refuses the model if it is false, and else the calls for which it is. */
void array_demand(Arrays *arrays, Expr truth, bool is_guess, const char *cause);
/* One of two extents that must be equal. */
Expr array_unify(Arrays *arrays, Expr a, Expr b, bool is_guess);

void dims_add(const Arrays *arrays, Dims *dims, Expr extent);
void dims_add_axes(const Arrays *arrays, Dims *dims, const Dims *from, int first, int end);
/* The product of the extents from `first` up to `end`. */
Expr dims_span(const Arrays *arrays, const Dims *dims, int first, int end);
static inline Expr dims_size(const Arrays *arrays, const Dims *dims) {
    return dims_span(arrays, dims, 0, dims->rank);
}
bool dims_equal(const Dims *a, const Dims *b);
Dims dims_broadcast(Arrays *arrays, const Dims *a, const Dims *b);
const char *dims_text(const Arrays *arrays, const Dims *dims);
bool array_is_short(const Arrays *arrays, Expr extent);

/* The nodes of a loop's body that the roots need, ascending; with depth 0, those outside all loops. Nodes
 * from further out that they read go to `outside`, which may be NULL. */
ArrayList array_scope(const Arrays *arrays, Arena *arena, int depth, const Array *roots, size_t count,
                      ArrayList *outside);

/* build.c: leaves and arithmetic */

Array array_input(Arrays *arrays, gradyn_type type, Dims dims, uint32_t number);
/* The numbers are not copied. */
Array array_constant(Arrays *arrays, gradyn_type type, Dims dims, const double *numbers);
Array array_scalar(Arrays *arrays, gradyn_type type, Expr expr);
Array array_number(Arrays *arrays, gradyn_type type, double number);
Array array_fill(Arrays *arrays, gradyn_type type, Dims dims, double number);
Array array_unset(Arrays *arrays, gradyn_type type, Dims dims);
/* The positions along one axis. */
Array array_positions(Arrays *arrays, Dims dims, int axis);
/* The expression that all its entries are, or none. */
Expr array_uniform(const Arrays *arrays, Array a);
/* These broadcast as NumPy does. */
Array array_apply(Arrays *arrays, ExprOp op, const Array *args);
Array array_unary(Arrays *arrays, ExprOp op, Array a);
Array array_binary(Arrays *arrays, ExprOp op, Array a, Array b);
Array array_with_number(Arrays *arrays, ExprOp op, Array a, double number);
Array array_with_size(Arrays *arrays, ExprOp op, Array a, Expr size);
Array array_select(Arrays *arrays, Array condition, Array yes, Array no);
Array array_convert(Arrays *arrays, Array a, gradyn_type type);
Array array_pin(Arrays *arrays, Array a);
/* The same values, with no derivative. */
Array array_hold_still(Arrays *arrays, Array a);
/* EXPR_ADD, EXPR_MAX or EXPR_MIN. The axes, given as bits, are dropped. */
Array array_reduce(Arrays *arrays, ExprOp op, Array a, uint32_t axes);
/* The sum of a product, of operands that have one shape. */
Array array_contract(Arrays *arrays, Array a, Array b, uint32_t axes);
Array array_cumulate(Arrays *arrays, Array a, int axis, bool backwards);
/* What a reduction over nothing gives. */
Expr array_neutral(Arrays *arrays, ExprOp op, gradyn_type type);

/* layout.c: moving entries */

/* As ARRAY_VIEW. An axis of extent 1 may go to a longer one. */
Array array_view(Arrays *arrays, Array a, Dims dims, const int8_t *axes);
Array array_broadcast(Arrays *arrays, Array a, Dims dims);
/* Repeats it along the axes of `dims` whose bits are set. Its own axes are the others. */
Array array_spread(Arrays *arrays, Array a, Dims dims, uint32_t axes);
/* Puts an axis of extent 1 at each set bit. */
Array array_unsqueeze(Arrays *arrays, Array a, uint32_t axes);
/* Axis i of the result is axis order[i]. */
Array array_transpose(Arrays *arrays, Array a, const int *order);
Array array_move_axis(Arrays *arrays, Array a, int from, int to);
Array array_reshape(Arrays *arrays, Array a, Dims dims);
/* Whether a reshape only splits axes. If so, axis i becomes those up to ends[i]. */
bool array_only_splits(const Arrays *arrays, const Dims *from, const Dims *to, int *ends);
/* The indices broadcast to `dims`. */
Array array_gather(Arrays *arrays, Array a, Dims dims, const Array *indices);
/* The positions `index`, which has one axis, of one axis. */
Array array_pick(Arrays *arrays, Array a, int axis, Array index);
/* One position, whose axis is dropped. */
Array array_take(Arrays *arrays, Array a, int axis, Array position);
Array array_slice(Arrays *arrays, Array a, int axis, Expr first, Expr count, int64_t step);
/* The nearest index that lies inside the axis. `reader` is the shape of what is read or written through it.
 */
Array array_confine(Arrays *arrays, Array index, Expr extent, const Dims *reader);

typedef struct {
    ExprOp op;
    Array base, values;
    Array mask; /* May be absent. It and the indices broadcast to the values' shape. */
    Array indices[ARRAY_RANK];
    uint32_t access; /* What the caller knows. More may be found. */
} Writing;

/* Of several assignments to one place the last one stays. */
Array array_write(Arrays *arrays, Writing writing);
/* A writing of `values` to the positions `index` of one axis. If that is a scalar, the values lack the axis.
 */
Writing array_along(Arrays *arrays, ExprOp op, Array base, int axis, Array index, Array values);
Array array_concat(Arrays *arrays, const Array *parts, size_t count, int axis);
/* A negative amount cuts. */
Array array_pad(Arrays *arrays, Array a, int axis, Expr before, Expr after, Array filler);

/* loops.c */

/* A loop's variable, like `first`. */
Array array_carry(Arrays *arrays, int depth, Array first);
/* The first carry of a loop at that depth. */
Carry array_counter(Arrays *arrays, int depth);
/* Interns the loop as it is. */
Array array_loop(Arrays *arrays, ArrayLoop loop);
/* The same, with a tape for each carry, for the reverse pass. Those that nothing reads cost nothing. The loop
 * must have `turns`. */
Array array_taped_loop(Arrays *arrays, ArrayLoop loop);
Array array_result(Arrays *arrays, Array loop, uint32_t carry);
/* A carry that collects `value` from each turn, along a new first axis. */
Carry array_collector(Arrays *arrays, const ArrayLoop *loop, Array value);
/* An integer as a size: a formula if there is one, or else a measure. */
Expr array_as_size(Arrays *arrays, Array integer);
/* The running products along an axis, or with `whole` only the last. `depth` is that of the loop that it may
 * need. */
Array array_products(Arrays *arrays, int depth, Array a, int axis, bool whole);

/* entries.c */

/* Whether its entries cannot be computed one by one. */
bool array_needs_memory(const Arrays *arrays, const ArrayNode *node);
/* One entry. An integer of a narrow type is not yet wrapped. */
Expr array_entry(Entries *entries, Array a, const Expr *index);
/* The same, wrapped, and computed even if it is stored. */
Expr array_own_entry(Entries *entries, Array a, const Expr *index);
Expr array_address(const Arrays *arrays, const Dims *dims, const Expr *index);
/* Entry number `position` of an array with fixed extents. */
Expr array_entry_at(Arrays *arrays, Array a, int64_t position);

/* forward.c and reverse.c: derivatives */

/* The tangents of `of`, from those of `by`. */
void array_forward(Arrays *arrays, const Array *by, const Array *seeds, size_t seed_count, const Array *of,
                   Array *tangents, size_t count);
/* The gradients by `by`, from the cotangents of `of`. */
void array_reverse(Arrays *arrays, const Array *of, const Array *seeds, size_t seed_count, const Array *by,
                   Array *gradients, size_t count);

/* rules.c: what the two share */

/* What a derivative knows of the nodes of one scope. It grows with the graph. */
typedef struct {
    Arrays *arrays;
    Arena *arena;
    LIST(bool) active; /* By number: whether it depends on what is differentiated by. */
} Activity;

bool activity_of(const Activity *activity, Array a);
void activity_set(Activity *activity, Array a, bool active);
/* Marks the nodes of a scope, given its leaves and what it reads from outside. */
void activity_spread(Activity *activity, ArrayList scope);
/* Marks a loop's variables and its body, and returns that. */
ArrayList activity_enter(Activity *activity, const ArrayLoop *loop, ArrayList *outside);
/* `change` times the derivative of an ARRAY_APPLY by one operand, or no array. If it is `guarded`, a change
 * of zero gives zero whatever that derivative is. */
Array rule_apply(Arrays *arrays, Array result, uint32_t operand, Array change, bool guarded);
/* For a largest or smallest entry, by ARRAY_REDUCE or ARRAY_WRITE: each candidate's share of its derivative.
 */
Array rule_shares(Arrays *arrays, Array result, Array *base_share);
/* A node's writing, as its builder takes it. */
Writing rule_writing(const ArrayNode *node);
/* Either may be absent. */
Array rule_sum(Arrays *arrays, Array a, Array b);
/* Zeros like `like`, if `a` is absent. */
Array rule_or_zeros(Arrays *arrays, Array a, Array like);

#endif
