/* One ONNX node on its way to arrays: what the operators see, and short names for their arithmetic. */
#ifndef COMPILER_FRONT_ARRAYS_NODE_H
#define COMPILER_FRONT_ARRAYS_NODE_H

#include <math.h>

#include "compiler/front/arrays/import.h"
#include "compiler/front/onnx/scope.h"

typedef struct {
    Array array;
    Bytes stored; /* An initializer that has not been decoded yet. */
    bool is_needed;
} NamedArray;

/* A model's graph, a function's body, or a graph within a node. */
typedef struct ArrayScope {
    Arrays *arrays;
    ArrayImport *import;
    Importer *importer; /* For the model's functions, and its count of nodes. */
    const OnnxModel *graph;
    struct ArrayScope *outer; /* Whose names this one can read, or NULL. */
    int64_t opset;
    int nesting, depth; /* Of all graphs around it, and of loops alone. */
    Array taken;        /* Whether the branches that it lies in are, or no array outside all. */
    const char *within; /* Begins the place in messages. */
    Attributes given, defaults;
    Interner names;
    LIST(NamedArray) named;
} ArrayScope;

typedef struct {
    Arrays *arrays;
    ArrayScope *scope;
    const OnnxNode *node;
    ExprOp op;           /* From the operator's row. */
    const Array *inputs; /* Any number of absent ones may be read past the last. */
    Array *outputs; /* For an operator with more than one; the first is returned. It has room for three. */
} NodeCall;

enum { NODE_SPARE_INPUTS = 8 };

typedef struct {
    const char *name;
    size_t inputs; /* The required ones. */
    Array (*lower)(const NodeCall *call);
    ExprOp op;
    uint32_t counted; /* As bits, the inputs with whose integers it may overflow. */
} ArrayOperator;

/* Each table ends with a row that has no name. */
extern const ArrayOperator arrays_control_operators[], arrays_index_operators[], arrays_layout_operators[],
    arrays_math_operators[], arrays_product_operators[], arrays_recurrent_operators[],
    arrays_reduce_operators[], arrays_window_operators[];

#define NODE_REFUSE(call, ...) ARRAY_REFUSE((call)->arrays, __VA_ARGS__)

/* import.c */

/* A scope for a graph within the node, which reads the names around it. */
ArrayScope node_inner_scope(const NodeCall *call, const OnnxModel *graph);
/* Returns the graph's outputs. */
Array *node_lower_graph(const NodeCall *call, ArrayScope scope, const Array *inputs);
Array node_decode(Arrays *arrays, Bytes file, Bytes encoded);

/* node.c */

const OnnxAttribute *node_attribute(const NodeCall *call, const char *name);
double node_number(const NodeCall *call, const char *name, double fallback);
int64_t node_integer(const NodeCall *call, const char *name, int64_t fallback);
bool node_text_is(const NodeCall *call, const char *name, const char *text);
/* Counts a negative axis from the end, and checks it. */
int node_check_axis(const NodeCall *call, int64_t axis, int rank);
/* The attribute "axis". */
int node_axis(const NodeCall *call, int64_t fallback, int rank);

typedef struct {
    const Expr *items;
    size_t count;
} SizeList;

/* A list of formulas in the sizes: an input in later operator sets and an attribute in earlier ones. Empty if
 * it is neither. */
SizeList node_sizes(const NodeCall *call, size_t input, const char *attribute);
/* The same as a shape. */
Dims node_shape(const NodeCall *call, size_t input);
/* A size that must be a number, cut off where products of two could overflow. */
int64_t node_fixed(const NodeCall *call, Expr size);
/* An input of one entry, as a scalar. */
Array node_scalar(const NodeCall *call, size_t input);
/* The list "axes", as bits. */
uint32_t node_axes(const NodeCall *call, size_t input, int rank);
/* Demands that an extent is not negative. */
Expr node_extent(const NodeCall *call, Expr extent);
/* Fails the calls in which the truth has a false entry. */
void node_require(const NodeCall *call, Array truth, const char *cause);
/* Lowers the node, and fails the calls in which its integers overflow. */
Array node_lower_exactly(const NodeCall *call, const ArrayOperator *row);

/* reduce_operators.c. The reduced axes stay, with extent 1. */

Array node_reduce(const NodeCall *call, ExprOp op, Array x, uint32_t axes);
Array node_mean(const NodeCall *call, Array x, uint32_t axes);
Array node_softmax(const NodeCall *call, Array x, uint32_t axes);

/* product_operators.c */

/* NumPy's matmul. */
Array node_matmul(const NodeCall *call, Array a, Array b);
/* The last two axes, swapped. */
Array node_flip(const NodeCall *call, Array a);

static inline Exprs *node_exprs(const NodeCall *call) { return call->arrays->exprs; }
static inline Dims dims_of(const NodeCall *call, Array a) { return array_dims(call->arrays, a); }
static inline int rank_of(const NodeCall *call, Array a) { return array_node(call->arrays, a)->dims.rank; }
static inline gradyn_type type_of(const NodeCall *call, Array a) { return array_type(call->arrays, a); }
static inline Expr size_of(const NodeCall *call, int64_t size) {
    return expr_integer(node_exprs(call), size);
}
static inline Expr sizes_meet(const NodeCall *call, ExprOp op, Expr a, Expr b) {
    return expr_binary(node_exprs(call), op, a, b);
}
/* A number of the type of `like`. */
static inline Array like(const NodeCall *call, Array a, double number) {
    return array_number(call->arrays, type_of(call, a), number);
}
static inline Array of(const NodeCall *call, ExprOp op, Array a) { return array_unary(call->arrays, op, a); }
static inline Array meet(const NodeCall *call, ExprOp op, Array a, Array b) {
    return array_binary(call->arrays, op, a, b);
}
static inline Array with(const NodeCall *call, ExprOp op, Array a, double number) {
    return array_with_number(call->arrays, op, a, number);
}
static inline Array plus(const NodeCall *call, Array a, Array b) { return meet(call, EXPR_ADD, a, b); }
static inline Array times(const NodeCall *call, Array a, Array b) { return meet(call, EXPR_MUL, a, b); }
static inline Array either(const NodeCall *call, Array condition, Array yes, Array no) {
    return array_select(call->arrays, condition, yes, no);
}
static inline Array as_type(const NodeCall *call, Array a, gradyn_type type) {
    return array_convert(call->arrays, a, type);
}
/* The bits of the axes from `first` up to `end`. */
static inline uint32_t axes_between(int first, int end) {
    return first < end ? (1U << end) - (1U << first) : 0;
}

#endif
