/* The row IR: a dataflow graph that says what happens to one row of a domain, such as one pair or one atom.
 *
 * A graph is a growing set of immutable nodes. They are constant-folded and hash-consed as they are built, so
 * equal expressions are one node, and a node's arguments always have lower numbers than itself. A program is
 * a list of result values; a compiler pass builds new nodes and replaces the results. */
#ifndef COMPILER_IR_IR_H
#define COMPILER_IR_IR_H

#include "base/intern.h"
#include "compiler/ir/folds.h"

typedef enum {
#define OP(name, text, arity, kind, traits) OP_##name,
#define ELEMENTWISE(name, text, arity, traits, value) OP_##name,
#include "compiler/ir/ops.def"
    OP_COUNT
} Op;

typedef enum {
    KIND_LEAF,
    KIND_READ,        /* Reads memory at a row that an index or a distance gives. */
    KIND_COMPUTE,     /* Works lane by lane, with a builder of its own. */
    KIND_ELEMENTWISE, /* Works lane by lane, built by ir_apply. */
    /* These two reduce: over the lanes of one row, and over the rows that name one row. */
    KIND_LANES,
    KIND_SEGMENT,
    KIND_LINEAR,
    KIND_DEPOSIT, /* A result that is added to the gradient by some learned numbers. */
    KIND_SCALAR   /* See scalar.h. */
} OpKind;

enum {
    MATH_FUNCTION = 1, /* It takes many instructions. */
    HAS_ORDER = 2,     /* It makes use of a node's `order`. */
    TAKES_INTEGERS = 4,
    GIVES_INTEGER = 8
};

typedef struct {
    const char *name;
    int arity;
    OpKind kind;
    unsigned traits;
} OpInfo;

extern const OpInfo ir_ops[OP_COUNT];

static inline bool ir_has(Op op, unsigned trait) { return ir_ops[op].traits & trait; }

/* The value of an elementwise operation. */
double ir_evaluate(Op op, double a, double b, double c);

/* 0 is no value. */
typedef struct {
    uint32_t id;
} Value;

typedef LIST(Value) Values;

/* An input's role. For an index, it says what is known of the rows that it names, which decides how a sum
 * through it is run. */
typedef enum {
    ROLE_REAL,
    ROLE_KEY,     /* Names a row of lookup tables. */
    ROLE_SORTED,  /* Ascends, so a tile of targets owns a contiguous range of rows, found by offsets. */
    ROLE_LOCAL,   /* Names rows of its own tile, in any order. */
    ROLE_REVERSE, /* A general index that is its own inverse: a pair's reverse pair. */
    ROLE_GENERAL, /* May name any row, so all tiles must finish between writing and reading through it. */
    ROLE_ROW,     /* The row's own number. Folds away. */
    ROLE_COUNT,   /* The number of rows of its target: for shape arithmetic only. */
    ROLE_SEED     /* A placeholder tangent of reverse mode, which the transpose removes. */
} Role;

typedef struct {
    const char *name;
    Role role;
    uint32_t domain, target;        /* Where it lives, and where an index points. */
    uint32_t array, column, stride; /* Row r is element r * stride + column of the array. */
    uint32_t width;                 /* Lanes, from that element on. 0 stands for 1. */
    bool directed;                  /* The array has a copy for each direction. */
    uint32_t phase;                 /* The array is filled only once so many barriers have passed. */
    Value mirror;                   /* What it is on the reverse row, if that is known without a gather. */
    Value on_kept;                  /* The input that holds it for the kept pairs, if there is one. */
} Input;

typedef struct {
    const char *name;
    uint32_t rows; /* Only for a domain that keys point to; others are counted at run time. */
    Value parent;  /* Its sorted index, if it has one. */
    /* If its rows are all twos of one centre's pairs, sorted by parent: the index of the other pair. */
    Value partner;
    double typical; /* Its rows for each atom in ordinary matter, as a guide to costs; or 0. */
} Domain;

typedef struct {
    Op op;
    uint32_t domain;
    uint32_t target;        /* For an index, the domain that it points to. DOMAIN_NONE for a real number. */
    uint32_t width;         /* Lanes. A scalar has one, and broadcasts in lane-by-lane operations. */
    uint32_t detail, order; /* See ops.def. */
    uint32_t arity;
    uint32_t phase; /* The number of barriers that must pass before this value can be read. */
    bool directed;  /* It depends on a directed input. */
    bool by_couple; /* It is a function of the distance that also depends on the two elements. */
    /* Its own data has learned numbers (see folds.h); and it depends on any that has, itself included. */
    bool has_weights, learned;
    const Value *args;
    const double *coefficients;
} Node;

/* A product of this depth or more costs more to compute than to read from memory. */
enum { IR_DEEP_PRODUCT = 64 };

enum { IR_NODE_LIMIT = 2000000, IR_WIDTH_LIMIT = 1 << 22 };

typedef struct Graph {
    Trap *trap;
    Arena *arena;
    Domain domains[DOMAIN_LIMIT];
    LIST(Input) inputs;
    LIST(Node *) nodes;
    Arena *scratch; /* A builder may use it as long as it calls no other builder that does. */
    Interner node_keys, data, lists, selections;
    Values selected; /* By number in `selections`. */
    /* Gives the chosen lanes of a wide input, as another input. Set by whoever makes wide inputs. */
    Value (*choose_lanes)(void *context, Value input, const uint32_t *lanes, uint32_t count);
    void *choose_context;
    Folds *folds;         /* NULL unless weights are being trained. */
    bool divides_exactly; /* A constant divisor is not turned into a factor. */
} Graph;

/* graph.c: storage */

Graph *ir_create(Trap *trap);
Value ir_input(Graph *graph, Input input);
/* Interns a node as it is, and works out its phase. For the builders. */
Value ir_add_node(Graph *graph, Node node);
uint32_t ir_add_data(Graph *graph, const double *numbers, size_t count);

static inline const Node *ir_node(const Graph *graph, Value value) { return graph->nodes.items[value.id]; }
static inline uint32_t ir_width(const Graph *graph, Value value) { return ir_node(graph, value)->width; }
static inline OpKind ir_kind(const Node *node) { return ir_ops[node->op].kind; }
static inline const Input *ir_input_of(const Graph *graph, Value value) {
    return &graph->inputs.items[ir_node(graph, value)->detail];
}
/* The numbers of a constant [lane], a lookup [row][lane] or a linear [row][input lane][lane]. */
static inline const double *ir_data(const Graph *graph, const Node *node) {
    return graph->data.keys.items[node->detail].bytes;
}
/* The number of a constant or a lookup, broadcast to any row and lane. */
static inline double ir_known_at(const Graph *graph, const Node *node, size_t row, size_t lane) {
    return ir_data(graph,
                   node)[(node->op == OP_LOOKUP ? row * node->width : 0) + (node->width > 1 ? lane : 0)];
}
static inline bool ir_is_known(const Node *node) { return node->op == OP_CONSTANT || node->op == OP_LOOKUP; }
/* For qsort and bsearch. The terms of a combine are in this order. */
int ir_compare_values(const void *a, const void *b);
/* How many rows a key can name; 1 for no key. */
uint32_t ir_key_rows(const Graph *graph, Value key);
/* Whether the value is an index that names rows of lookup tables. */
bool ir_is_key(const Graph *graph, Value value);
/* The key of a lookup, of a linear that has a matrix for each row of a key, or of a deposit for either.
 * Otherwise no value. */
Value ir_key(const Graph *graph, const Node *node);
/* Whether a gather or segment reduce goes through a general index. */
bool ir_is_general(const Graph *graph, const Node *node);
/* The same for a sorted index. */
bool ir_is_sorted(const Graph *graph, const Node *node);
/* What a node's `phase` must be, given its arguments. */
uint32_t ir_phase_of(const Graph *graph, const Node *node);
/* The phase in which a node is computed. A sum through a general index gets terms from all tiles, so it can
 * be read only in the phase after that. */
uint32_t ir_run_phase(const Graph *graph, const Node *node);
/* Whether the index names each row itself, so that a gather through it does nothing. */
bool ir_is_own_row(const Graph *graph, Value index);
/* Whether the value is the same known number on all lanes. */
bool ir_is_number(const Graph *graph, Value value, double *number);
bool ir_is_zero(const Graph *graph, Value value);
/* For each node so far, how often it is a result or an argument of a node that the results need. */
uint32_t *ir_count_uses(const Graph *graph, Arena *arena, const Value *results, size_t count);
/* The same without the definitions of splines, which run as programs of their own. */
uint32_t *ir_count_run_uses(const Graph *graph, Arena *arena, const Value *results, size_t count);

/* build.c and linear.c: the builders. Each returns a value of the width that its arguments imply. */

Value ir_number(Graph *graph, double number);
Value ir_constant(Graph *graph, const double *lanes, uint32_t width);
/* With no key this is a constant. */
Value ir_lookup(Graph *graph, Value key, const double *table, uint32_t width);
Value ir_splat(Graph *graph, Value value, uint32_t width);
Value ir_keep(Graph *graph, Value value, uint32_t phase);
Value ir_combine(Graph *graph, const Value *values, const double *coefficients, size_t count);
Value ir_scale(Graph *graph, Value value, double factor);
Value ir_add(Graph *graph, Value a, Value b);
Value ir_sub(Graph *graph, Value a, Value b);
Value ir_apply(Graph *graph, Op op, const Value *args);
Value ir_unary(Graph *graph, Op op, Value a);
Value ir_binary(Graph *graph, Op op, Value a, Value b);
Value ir_mul(Graph *graph, Value a, Value b);
Value ir_select(Graph *graph, Value condition, Value yes, Value no);
Value ir_reduce_lanes(Graph *graph, Op op, Value value);
/* `index` may be a gather of indices. That is split up, so every gather in a graph goes through an input. */
Value ir_gather(Graph *graph, Value value, Value index);
Value ir_segment(Graph *graph, Op op, Value value, Value index);
Value ir_slot_sum(Graph *graph, Value value, Value index, Value slot, uint32_t place);
Value ir_pick(Graph *graph, Value slot, const Value *choices, size_t count);
Value ir_spline(Graph *graph, Value distance, Value definition, uint32_t function, uint32_t order);
/* `key` is no value unless a key picks the numbers, and `input` none unless they are a matrix's. */
Value ir_deposit(Graph *graph, Node deposit, Value cotangent, Value input, Value key);
/* The same operation on other arguments of the same widths. */
Value ir_rebuild(Graph *graph, Value value, const Value *args);

typedef struct {
    Value key; /* Or no value. */
    const Value *inputs;
    size_t count;
    const double *matrix; /* [row of the key][input lane][lane] */
    uint32_t width;
} Linear;

Value ir_linear(Graph *graph, Linear linear);
Linear ir_linear_of(const Graph *graph, Value value);
/* The matrix's number of rows: the widths of all inputs together. */
size_t ir_linear_depth(const Graph *graph, Linear linear);

/* lanes.c */

/* The given lanes of a value, in that order. There is no slice node: the choice is pushed through every
 * operation until it picks columns of a constant or a matrix. */
Value ir_lanes(Graph *graph, Value value, const uint32_t *lanes, uint32_t count);

/* rewrite.c */

/* Gives the replacement of `value`, whose arguments have been replaced by `args`. */
typedef Value (*Rule)(void *context, Value value, const Value *args);

/* Applies a rule to every node that the results need, arguments first, and replaces the results. */
void ir_rewrite(Graph *graph, Value *results, size_t count, Rule rule, void *context);

#endif
