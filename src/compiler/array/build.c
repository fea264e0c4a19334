/* The builders of an array program's leaves, arithmetic and reductions. */
#include <math.h>

#include "compiler/array/array.h"

Array array_input(Arrays *arrays, gradyn_type type, Dims dims, uint32_t number) {
    return array_add_node(arrays, (ArrayNode){ARRAY_INPUT, .type = type, .detail = number, .dims = dims});
}

Array array_constant(Arrays *arrays, gradyn_type type, Dims dims, const double *numbers) {
    int64_t size, alike = 1;
    expr_is_integer(arrays->exprs, dims_size(arrays, &dims), &size);
    while (alike < size && numbers[alike] == numbers[0] && !signbit(numbers[alike]) == !signbit(numbers[0]))
        alike++;
    if (alike >= size) return array_fill(arrays, type, dims, size ? numbers[0] : 0);
    return array_add_node(arrays,
                          (ArrayNode){ARRAY_CONSTANT, .type = type, .detail = arrays->leaves++, .dims = dims,
                                      .numbers = numbers, .varies = size > ARRAY_SHORT});
}

Array array_scalar(Arrays *arrays, gradyn_type type, Expr expr) {
    if (array_wrapping(type)) expr = expr_wrap(arrays->exprs, expr, array_wrapping(type));
    return array_add_node(arrays, (ArrayNode){ARRAY_SCALAR, .type = type, .expr = expr});
}

Array array_number(Arrays *arrays, gradyn_type type, double number) {
    return array_scalar(arrays, type, expr_number(arrays->exprs, array_sort(type), number));
}

Array array_fill(Arrays *arrays, gradyn_type type, Dims dims, double number) {
    return array_broadcast(arrays, array_number(arrays, type, number), dims);
}

Array array_unset(Arrays *arrays, gradyn_type type, Dims dims) {
    return array_add_node(arrays, (ArrayNode){ARRAY_UNSET, .type = type, .dims = dims});
}

Array array_positions(Arrays *arrays, Dims dims, int axis) {
    if (expr_equals(arrays->exprs, dims.at[axis], 1)) return array_fill(arrays, TYPE_INDEX, dims, 0);
    Array iota =
        array_add_node(arrays, (ArrayNode){ARRAY_IOTA, .type = TYPE_INDEX, .dims = {1, {dims.at[axis]}}});
    return array_view(arrays, iota, dims, &(int8_t){(int8_t)axis});
}

Expr array_uniform(const Arrays *arrays, Array a) {
    const ArrayNode *node = array_node(arrays, a);
    if (node->kind == ARRAY_VIEW) node = array_node(arrays, node->args[0]);
    return node->kind == ARRAY_SCALAR ? node->expr : (Expr){0};
}

/* As bits, the axes along which its entries may differ. */
static uint32_t changing_axes(const Arrays *arrays, Array a) {
    const ArrayNode *node = array_node(arrays, a);
    if (node->kind != ARRAY_VIEW) return (1U << node->dims.rank) - 1;
    uint32_t axes = 0;
    for (int axis = 0; axis < array_dims(arrays, node->args[0]).rank; axis++)
        if (node->axes[axis] >= 0) axes |= 1U << node->axes[axis];
    return axes;
}

/* The inverse of array_spread, for a view that repeats along the axes that are not `kept`. */
static Array unspread(Arrays *arrays, Array a, uint32_t kept) {
    const ArrayNode *node = array_node(arrays, a);
    Dims dims = {0};
    int8_t axes[ARRAY_RANK];
    for (int axis = 0; axis < node->dims.rank; axis++)
        if (kept >> axis & 1) dims_add(arrays, &dims, node->dims.at[axis]);
    for (int axis = 0; axis < array_dims(arrays, node->args[0]).rank; axis++)
        axes[axis] =
            (int8_t)(node->axes[axis] < 0 ? -1 : __builtin_popcount(kept & ((1U << node->axes[axis]) - 1)));
    return array_view(arrays, node->args[0], dims, axes);
}

static bool is_all(const Arrays *arrays, Array a, double number) {
    return expr_equals(arrays->exprs, array_uniform(arrays, a), number);
}

/* The operand that the result equals, if there is one. */
static Array fold(Arrays *arrays, ExprOp op, const Array *args) {
    switch (op) {
    case EXPR_ADD:
    case EXPR_OR:
        return is_all(arrays, args[0], 0) ? args[1] : is_all(arrays, args[1], 0) ? args[0] : (Array){0};
    case EXPR_SUB: return is_all(arrays, args[1], 0) ? args[0] : (Array){0};
    case EXPR_GUARDED_MUL:
    case EXPR_MUL:
        if (is_all(arrays, args[0], 0) || is_all(arrays, args[1], 1)) return args[0];
        return is_all(arrays, args[1], 0) || is_all(arrays, args[0], 1) ? args[1] : (Array){0};
    case EXPR_SELECT:
        if (is_all(arrays, args[0], 1) || args[1].id == args[2].id) return args[1];
        return is_all(arrays, args[0], 0) ? args[2] : (Array){0};
    default: return (Array){0};
    }
}

/* A result that is the same for all entries, though its operands may not be, as in a test of an index's
 * range. */
static Expr settle(Arrays *arrays, Array a) {
    const ArrayNode *node = array_node(arrays, a);
    if (node->dims.rank && node->type != TYPE_TRUTH) return (Expr){0};
    if (node->varies && (node->type != TYPE_TRUTH || array_type(arrays, node->args[0]) == TYPE_REAL))
        return (Expr){0};
    Expr index[ARRAY_RANK];
    for (int axis = 0; axis < node->dims.rank; axis++)
        index[axis] = expr_index(arrays->exprs, (uint32_t)axis, node->dims.at[axis]);
    Expr entry = array_own_entry(&arrays->entries, a, index);
    return expr_node(arrays->exprs, entry)->loads || expr_node(arrays->exprs, entry)->loops ? (Expr){0}
                                                                                            : entry;
}

/* The work is done without the axes along which nothing changes. */
static Array apply_as(Arrays *arrays, ExprOp op, gradyn_type type, const Array *given) {
    uint32_t count = (uint32_t)expr_ops[op].arity, changing = 0;
    Dims dims = {0};
    Array args[3] = {0};
    for (uint32_t i = 0; i < count; i++)
        dims = dims_broadcast(arrays, &dims, &array_node(arrays, given[i])->dims);
    for (uint32_t i = 0; i < count; i++) {
        args[i] = array_broadcast(arrays, given[i], dims);
        changing |= changing_axes(arrays, args[i]);
    }
    Array folded = fold(arrays, op, args);
    if (folded.id) return folded;
    uint32_t still = ((1U << dims.rank) - 1) & ~changing;
    if (still) {
        for (uint32_t i = 0; i < count; i++) args[i] = unspread(arrays, args[i], changing);
        return array_spread(arrays, apply_as(arrays, op, type, args), dims, still);
    }
    Array result = array_add_node(
        arrays, (ArrayNode){ARRAY_APPLY, op, type, .operands = count, .args = args, .dims = dims});
    Expr settled = settle(arrays, result);
    return settled.id ? array_broadcast(arrays, array_scalar(arrays, type, settled), dims) : result;
}

static Array whole_power(Arrays *arrays, Array base, int exponent) {
    if (exponent < 0)
        return array_binary(arrays, EXPR_DIV, array_number(arrays, TYPE_REAL, 1),
                            whole_power(arrays, base, -exponent));
    if (exponent < 2)
        return exponent ? base : array_fill(arrays, array_type(arrays, base), array_dims(arrays, base), 1);
    Array root = whole_power(arrays, base, exponent / 2), square = array_binary(arrays, EXPR_MUL, root, root);
    return exponent % 2 ? array_binary(arrays, EXPR_MUL, square, base) : square;
}

static Array power(Arrays *arrays, const Array *args) {
    enum { HIGHEST = 32 };
    double exponent;
    bool is_real = array_type(arrays, args[0]) == TYPE_REAL;
    if (expr_is_number(arrays->exprs, array_uniform(arrays, args[1]), &exponent) &&
        exponent == floor(exponent) && exponent <= HIGHEST && exponent >= (is_real ? -HIGHEST : 0))
        return array_broadcast(
            arrays, whole_power(arrays, args[0], (int)exponent),
            dims_broadcast(arrays, &array_node(arrays, args[0])->dims, &array_node(arrays, args[1])->dims));
    if (!is_real) ARRAY_REFUSE(arrays, "a power of integers needs a constant exponent from 0 to %d", HIGHEST);
    return apply_as(arrays, EXPR_POW, TYPE_REAL,
                    (Array[]){args[0], array_convert(arrays, args[1], TYPE_REAL)});
}

static Array apply_to_integers(Arrays *arrays, ExprOp op, gradyn_type type, const Array *args) {
    switch (op) {
    case EXPR_ABS: return array_binary(arrays, EXPR_MAX, args[0], array_unary(arrays, EXPR_NEG, args[0]));
    case EXPR_SIGN:
        return array_with_number(
            arrays, EXPR_MIN,
            array_with_number(
                arrays, EXPR_MAX, args[0],
                -(type != GRADYN_TYPE_UINT8 && type != GRADYN_TYPE_UINT16 && type != GRADYN_TYPE_UINT32)),
            1);
    case EXPR_FLOOR:
    case EXPR_ROUND: return args[0];
    default:
        if (op > EXPR_NOT) ARRAY_REFUSE(arrays, "%s needs reals", expr_ops[op].name);
        return apply_as(arrays, op, type, args);
    }
}

Array array_apply(Arrays *arrays, ExprOp op, const Array *args) {
    if (op == EXPR_POW) return power(arrays, args);
    int count = expr_ops[op].arity;
    gradyn_type type = array_type(arrays, args[count - 1]);
    if (count > 1 && array_type(arrays, args[count - 2]) != type)
        ARRAY_REFUSE(arrays, "its operands differ in type");
    if (op == EXPR_SELECT)
        return apply_as(arrays, op, type,
                        (Array[]){array_convert(arrays, args[0], TYPE_TRUTH), args[1], args[2]});
    bool is_logical = op >= EXPR_AND && op <= EXPR_NOT, compares = op >= EXPR_LESS && op <= EXPR_EQUAL;
    if (type == TYPE_TRUTH && op == EXPR_EQUAL)
        return array_unary(arrays, EXPR_NOT, array_apply(arrays, EXPR_XOR, args));
    if (type == TYPE_TRUTH && !is_logical) {
        Array numbers[2] = {0};
        for (int i = 0; i < count; i++) numbers[i] = array_convert(arrays, args[i], GRADYN_TYPE_INT32);
        return array_convert(arrays, array_apply(arrays, op, numbers), TYPE_TRUTH);
    }
    if (type == TYPE_REAL && is_logical) ARRAY_REFUSE(arrays, "%s does not take reals", expr_ops[op].name);
    if (compares) return apply_as(arrays, op, TYPE_TRUTH, args);
    return array_sort(type) == SORT_INTEGER ? apply_to_integers(arrays, op, type, args)
                                            : apply_as(arrays, op, type, args);
}

Array array_unary(Arrays *arrays, ExprOp op, Array a) { return array_apply(arrays, op, &a); }

Array array_binary(Arrays *arrays, ExprOp op, Array a, Array b) {
    return array_apply(arrays, op, (Array[]){a, b});
}

Array array_with_number(Arrays *arrays, ExprOp op, Array a, double number) {
    return array_binary(arrays, op, a, array_number(arrays, array_type(arrays, a), number));
}

Array array_with_size(Arrays *arrays, ExprOp op, Array a, Expr size) {
    return array_binary(arrays, op, a,
                        array_convert(arrays, array_scalar(arrays, TYPE_INDEX, size), array_type(arrays, a)));
}

Array array_select(Arrays *arrays, Array condition, Array yes, Array no) {
    return array_apply(arrays, EXPR_SELECT, (Array[]){condition, yes, no});
}

Array array_convert(Arrays *arrays, Array a, gradyn_type type) {
    gradyn_type from = array_type(arrays, a);
    if (from == type) return a;
    if (type == TYPE_TRUTH) return array_unary(arrays, EXPR_NOT, array_with_number(arrays, EXPR_EQUAL, a, 0));
    if (from == TYPE_TRUTH)
        return array_select(arrays, a, array_number(arrays, type, 1), array_number(arrays, type, 0));
    if (type == TYPE_REAL) return apply_as(arrays, EXPR_TO_REAL, type, &a);
    if (from != TYPE_REAL) return apply_as(arrays, EXPR_WRAP, type, &a);
    a = apply_as(arrays, EXPR_TO_INTEGER, TYPE_INDEX, &a);
    a = array_with_size(arrays, EXPR_MAX, a, array_neutral(arrays, EXPR_MAX, type));
    return array_convert(arrays, array_with_size(arrays, EXPR_MIN, a, array_neutral(arrays, EXPR_MIN, type)),
                         type);
}

Array array_pin(Arrays *arrays, Array a) {
    ArrayNode node = *array_node(arrays, a);
    if (array_needs_memory(arrays, &node) || !node.operands || node.type != TYPE_REAL) return a;
    if (node.kind != ARRAY_VIEW && node.kind != ARRAY_READ)
        return array_add_node(
            arrays, (ArrayNode){ARRAY_PIN, .type = node.type, .operands = 1, .args = &a, .dims = node.dims});
    /* Moving entries changes no bits, and what they are moved from is often smaller. */
    Array *args = arena_copy(arrays->arena, node.args, node.operands, sizeof *args);
    args[0] = array_pin(arrays, args[0]);
    node.args = args;
    return array_add_node(arrays, node);
}

Array array_hold_still(Arrays *arrays, Array a) {
    const ArrayNode *node = array_node(arrays, a);
    return array_add_node(arrays, (ArrayNode){ARRAY_PIN, .type = node->type, .detail = 1, .operands = 1,
                                              .args = &a, .dims = node->dims});
}

Expr array_neutral(Arrays *arrays, ExprOp op, gradyn_type type) {
    uint32_t wrapping = array_wrapping(type);
    double high = wrapping ? ldexp(1, (int)(wrapping / 2 - wrapping % 2)) - 1 : INFINITY;
    double low = !wrapping || wrapping % 2 ? -high - 1 : 0;
    return expr_number(arrays->exprs, array_sort(type), op == EXPR_MAX ? low : op == EXPR_MIN ? high : 0);
}

static Array reduction(Arrays *arrays, ExprOp op, const Array *args, uint32_t count, uint32_t axes) {
    const ArrayNode *operand = array_node(arrays, args[0]);
    Dims dims = {0};
    for (int axis = 0; axis < operand->dims.rank; axis++)
        if (!(axes >> axis & 1)) dims_add(arrays, &dims, operand->dims.at[axis]);
    return array_add_node(arrays, (ArrayNode){ARRAY_REDUCE, op, operand->type, axes, .operands = count,
                                              .args = args, .dims = dims});
}

Array array_reduce(Arrays *arrays, ExprOp op, Array a, uint32_t axes) {
    Dims dims = array_dims(arrays, a), rest = {0};
    gradyn_type type = array_type(arrays, a);
    if (!axes) return a;
    if (type == TYPE_TRUTH) {
        Array ones = array_convert(arrays, a, GRADYN_TYPE_UINT8);
        return array_convert(arrays, array_reduce(arrays, op == EXPR_ADD ? EXPR_MAX : op, ones, axes), type);
    }
    uint32_t dynamic = 0;
    bool trivial = true;
    for (int axis = 0; axis < dims.rank; axis++) {
        if (!(axes >> axis & 1)) {
            dims_add(arrays, &rest, dims.at[axis]);
            continue;
        }
        dynamic |= (uint32_t)expr_node(arrays->exprs, dims.at[axis])->sizes << axis;
        trivial &= expr_equals(arrays->exprs, dims.at[axis], 1);
    }
    if (trivial) return array_reshape(arrays, a, rest);
    Expr uniform = array_uniform(arrays, a);
    if (uniform.id && op != EXPR_ADD && !dynamic && !expr_equals(arrays->exprs, dims_size(arrays, &dims), 0))
        return array_broadcast(arrays, array_scalar(arrays, type, uniform), rest);
    if (!(dynamic & (dynamic - 1))) return reduction(arrays, op, &a, 1, axes);
    /* With two dynamic axes the first is left to a second stage. Threads can then share the work, and the
     * sums are shorter, which keeps their digits. */
    uint32_t first = dynamic & -dynamic, others = axes & ~first;
    Array partial = reduction(arrays, op, &a, 1, others);
    return reduction(arrays, op, &partial, 1, first >> __builtin_popcount(others & (first - 1)));
}

Array array_contract(Arrays *arrays, Array a, Array b, uint32_t axes) {
    Dims dims = array_dims(arrays, a);
    uint32_t first = changing_axes(arrays, a), second = changing_axes(arrays, b), long_axes = 0;
    for (int axis = 0; axis < dims.rank; axis++)
        long_axes |= (uint32_t)!expr_equals(arrays->exprs, dims.at[axis], 1) << axis;
    /* If neither factor is used more than once, it is no more than a sum. */
    if (!(axes & long_axes) || !(long_axes & ~(first & second)) || !first || !second ||
        array_type(arrays, a) != TYPE_REAL)
        return array_reduce(arrays, EXPR_ADD, array_binary(arrays, EXPR_MUL, a, b), axes);
    return reduction(arrays, EXPR_ADD, (Array[]){a, array_broadcast(arrays, b, dims)}, 2, axes);
}

Array array_cumulate(Arrays *arrays, Array a, int axis, bool backwards) {
    const ArrayNode *node = array_node(arrays, a);
    if (node->type == TYPE_TRUTH) ARRAY_REFUSE(arrays, "truth values have no running sum");
    if (expr_equals(arrays->exprs, node->dims.at[axis], 1)) return a;
    return array_add_node(arrays,
                          (ArrayNode){ARRAY_CUMULATE, EXPR_ADD, node->type, 2 * (uint32_t)axis + backwards,
                                      .operands = 1, .args = &a, .dims = node->dims});
}
