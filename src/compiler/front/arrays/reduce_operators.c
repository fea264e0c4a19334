/* ONNX's reductions, running sums and normalisations, as arrays. */
#include "compiler/front/arrays/node.h"

Array node_reduce(const NodeCall *call, ExprOp op, Array x, uint32_t axes) {
    return array_unsqueeze(call->arrays, array_reduce(call->arrays, op, x, axes), axes);
}

Array node_mean(const NodeCall *call, Array x, uint32_t axes) {
    Dims dims = dims_of(call, x);
    if (type_of(call, x) != TYPE_REAL) NODE_REFUSE(call, "a mean of integers is not supported");
    for (int axis = 0; axis < dims.rank; axis++)
        if (!(axes >> axis & 1)) dims.at[axis] = size_of(call, 1);
    return array_with_size(call->arrays, EXPR_DIV, node_reduce(call, EXPR_ADD, x, axes),
                           dims_size(call->arrays, &dims));
}

/* The largest entry, as a shift that keeps exponentials in range and cancels from the result. */
static Array level(const NodeCall *call, Array x, uint32_t axes) {
    Array largest = node_reduce(call, EXPR_MAX, x, axes);
    return array_hold_still(call->arrays,
                            either(call, with(call, EXPR_LESS, of(call, EXPR_ABS, largest), INFINITY),
                                   largest, like(call, x, 0)));
}

Array node_softmax(const NodeCall *call, Array x, uint32_t axes) {
    Array weights = of(call, EXPR_EXP, meet(call, EXPR_SUB, x, level(call, x, axes)));
    return times(call, weights,
                 meet(call, EXPR_DIV, like(call, x, 1), node_reduce(call, EXPR_ADD, weights, axes)));
}

/* The largest weight is 1, which is kept out of the sum so that it does not drown the small ones. */
static Array log_softmax(const NodeCall *call, Array x, uint32_t axes) {
    x = array_pin(call->arrays, x);
    Array shifted = meet(call, EXPR_SUB, x, level(call, x, axes)),
          ones = as_type(call, with(call, EXPR_EQUAL, shifted, 0), type_of(call, x));
    Array rest = node_reduce(call, EXPR_ADD, meet(call, EXPR_SUB, of(call, EXPR_EXP, shifted), ones), axes);
    return meet(call, EXPR_SUB, shifted,
                of(call, EXPR_LOG1P,
                   plus(call, rest, with(call, EXPR_SUB, node_reduce(call, EXPR_ADD, ones, axes), 1))));
}

/* Before operator set 13 it takes all axes from `axis` on as one. */
static Array lower_softmax(const NodeCall *call) {
    bool is_old = call->scope->opset < 13;
    int rank = rank_of(call, call->inputs[0]), axis = node_axis(call, is_old ? 1 : -1, rank);
    return (call->op == EXPR_LOG ? log_softmax : node_softmax)(call, call->inputs[0],
                                                               axes_between(axis, is_old ? rank : axis + 1));
}

static uint32_t reduced_axes(const NodeCall *call) {
    int rank = rank_of(call, call->inputs[0]);
    uint32_t axes = node_axes(call, 1, rank);
    return axes || node_integer(call, "noop_with_empty_axes", 0) ? axes : axes_between(0, rank);
}

/* Drops the reduced axes, unless the node keeps them. */
static Array finish(const NodeCall *call, Array reduced, uint32_t axes) {
    return node_integer(call, "keepdims", 1) ? reduced : array_reduce(call->arrays, EXPR_ADD, reduced, axes);
}

static Array reduce(const NodeCall *call, ExprOp op, Array x) {
    return finish(call, node_reduce(call, op, x, reduced_axes(call)), reduced_axes(call));
}
static Array lower_reduce(const NodeCall *call) { return reduce(call, call->op, call->inputs[0]); }
static Array lower_l1(const NodeCall *call) {
    return reduce(call, EXPR_ADD, of(call, EXPR_ABS, call->inputs[0]));
}
static Array lower_squares(const NodeCall *call) {
    return reduce(call, EXPR_ADD, times(call, call->inputs[0], call->inputs[0]));
}
static Array lower_l2(const NodeCall *call) { return of(call, EXPR_SQRT, lower_squares(call)); }
static Array lower_log_sum(const NodeCall *call) {
    return of(call, EXPR_LOG, reduce(call, EXPR_ADD, call->inputs[0]));
}
static Array lower_mean(const NodeCall *call) {
    return finish(call, node_mean(call, call->inputs[0], reduced_axes(call)), reduced_axes(call));
}

static Array lower_log_sum_exp(const NodeCall *call) {
    uint32_t axes = reduced_axes(call);
    Array x = call->inputs[0], shift = level(call, x, axes);
    Array total = node_reduce(call, EXPR_ADD, of(call, EXPR_EXP, meet(call, EXPR_SUB, x, shift)), axes);
    return finish(call, plus(call, of(call, EXPR_LOG, total), shift), axes);
}

static Array lower_product(const NodeCall *call) {
    uint32_t axes = reduced_axes(call);
    Array x = call->inputs[0];
    for (int axis = rank_of(call, x); axis-- > 0;)
        if (axes >> axis & 1) x = array_products(call->arrays, call->scope->depth + 1, x, axis, true);
    return finish(call, array_unsqueeze(call->arrays, x, axes), axes);
}

static Array backwards(const NodeCall *call, Array x, int axis) {
    Expr extent = dims_of(call, x).at[axis];
    return array_slice(call->arrays, x, axis, expr_shift(node_exprs(call), extent, -1), extent, -1);
}

static Array lower_running(const NodeCall *call) {
    Arrays *arrays = call->arrays;
    Array x = call->inputs[0];
    SizeList listed = node_sizes(call, 1, NULL);
    if (listed.count != 1) NODE_REFUSE(call, "its axis is not one number");
    int axis = node_check_axis(call, node_fixed(call, listed.items[0]), rank_of(call, x));
    bool reverse = node_integer(call, "reverse", 0);
    if (node_integer(call, "exclusive", 0)) {
        Expr extent = dims_of(call, x).at[axis];
        x = array_pad(arrays, x, axis, size_of(call, !reverse), size_of(call, reverse),
                      like(call, x, call->op == EXPR_MUL));
        x = array_slice(arrays, x, axis, size_of(call, reverse), extent, 1);
    }
    if (call->op == EXPR_ADD) return array_cumulate(arrays, x, axis, reverse);
    x = array_products(arrays, call->scope->depth + 1, reverse ? backwards(call, x, axis) : x, axis, false);
    return reverse ? backwards(call, x, axis) : x;
}

/* NaN wins. */
static Array lower_position(const NodeCall *call) {
    Arrays *arrays = call->arrays;
    Array x = array_pin(arrays, call->inputs[0]);
    Dims dims = dims_of(call, x);
    int axis = node_axis(call, 0, dims.rank);
    array_demand(arrays, sizes_meet(call, EXPR_LESS, size_of(call, 0), dims.at[axis]), false,
                 "its axis is empty");
    bool last = node_integer(call, "select_last_index", 0);
    Array wins = meet(call, EXPR_OR, meet(call, EXPR_EQUAL, x, node_reduce(call, call->op, x, 1U << axis)),
                      of(call, EXPR_NOT, meet(call, EXPR_EQUAL, x, x)));
    Array loser = array_scalar(arrays, TYPE_INDEX, last ? size_of(call, 0) : dims.at[axis]);
    return finish(call,
                  node_reduce(call, last ? EXPR_MAX : EXPR_MIN,
                              either(call, wins, array_positions(arrays, dims, axis), loser), 1U << axis),
                  1U << axis);
}

/* One over the root of a variance. */
static Array spread_factor(const NodeCall *call, Array variance) {
    Array deviation =
        of(call, EXPR_SQRT, with(call, EXPR_ADD, variance, node_number(call, "epsilon", 1e-5F)));
    return meet(call, EXPR_DIV, like(call, deviation, 1), deviation);
}

/* The node's second and third outputs are the mean and the factor. */
static Array standardize(const NodeCall *call, Array x, uint32_t axes) {
    Array centred = meet(call, EXPR_SUB, x, call->outputs[1] = node_mean(call, x, axes));
    return times(call, centred,
                 call->outputs[2] =
                     spread_factor(call, node_mean(call, times(call, centred, centred), axes)));
}

static uint32_t trailing_axes(const NodeCall *call) {
    int rank = rank_of(call, call->inputs[0]);
    return axes_between(node_axis(call, -1, rank), rank);
}

static Array lower_layer_normalization(const NodeCall *call) {
    Array scaled = times(call, standardize(call, call->inputs[0], trailing_axes(call)), call->inputs[1]);
    return call->inputs[2].id ? plus(call, scaled, call->inputs[2]) : scaled;
}

static Array lower_rms_normalization(const NodeCall *call) {
    Array x = call->inputs[0];
    return times(call,
                 times(call, x, spread_factor(call, node_mean(call, times(call, x, x), trailing_axes(call)))),
                 call->inputs[1]);
}

/* An input with a number for each channel, which is the second axis of the first. */
static Array by_channel(const NodeCall *call, size_t input) {
    return array_spread(call->arrays, call->inputs[input], dims_of(call, call->inputs[0]), ~2U);
}

static Array lower_batch_normalization(const NodeCall *call) {
    if (node_integer(call, "training_mode", 0)) NODE_REFUSE(call, "it is in training mode");
    Array factor = times(call, spread_factor(call, by_channel(call, 4)), by_channel(call, 1));
    return plus(call, times(call, meet(call, EXPR_SUB, call->inputs[0], by_channel(call, 3)), factor),
                by_channel(call, 2));
}

/* Without groups, each channel is one. */
static Array lower_group_normalization(const NodeCall *call) {
    Dims dims = dims_of(call, call->inputs[0]), grouped = {0};
    if (dims.rank < 2) NODE_REFUSE(call, "its input has no channels");
    Expr groups = node_attribute(call, "num_groups")
                      ? node_extent(call, size_of(call, node_integer(call, "num_groups", 1)))
                      : dims.at[1];
    dims_add(call->arrays, &grouped, dims.at[0]);
    dims_add(call->arrays, &grouped, groups);
    dims_add(call->arrays, &grouped, node_extent(call, sizes_meet(call, EXPR_DIV, dims.at[1], groups)));
    dims_add_axes(call->arrays, &grouped, &dims, 2, dims.rank);
    Array standard = standardize(call, array_reshape(call->arrays, call->inputs[0], grouped),
                                 axes_between(2, grouped.rank));
    return plus(call, times(call, array_reshape(call->arrays, standard, dims), by_channel(call, 1)),
                by_channel(call, 2));
}

static Array lower_lp_normalization(const NodeCall *call) {
    Array x = call->inputs[0];
    uint32_t axes = 1U << node_axis(call, -1, rank_of(call, x));
    Array norm = node_integer(call, "p", 2) == 1
                     ? node_reduce(call, EXPR_ADD, of(call, EXPR_ABS, x), axes)
                     : of(call, EXPR_SQRT, node_reduce(call, EXPR_ADD, times(call, x, x), axes));
    return either(call, with(call, EXPR_EQUAL, norm, 0), like(call, x, 0), meet(call, EXPR_DIV, x, norm));
}

const ArrayOperator arrays_reduce_operators[] = {
    {"ArgMax", 1, lower_position, EXPR_MAX, 0},
    {"ArgMin", 1, lower_position, EXPR_MIN, 0},
    {"BatchNormalization", 5, lower_batch_normalization, 0, 0},
    {"CumProd", 2, lower_running, EXPR_MUL, 1},
    {"CumSum", 2, lower_running, EXPR_ADD, 1},
    {"GroupNormalization", 3, lower_group_normalization, 0, 0},
    {"InstanceNormalization", 3, lower_group_normalization, 0, 0},
    {"LayerNormalization", 2, lower_layer_normalization, 0, 0},
    {"LogSoftmax", 1, lower_softmax, EXPR_LOG, 0},
    {"LpNormalization", 1, lower_lp_normalization, 0, 0},
    {"RMSNormalization", 2, lower_rms_normalization, 0, 0},
    {"ReduceL1", 1, lower_l1, 0, 1},
    {"ReduceL2", 1, lower_l2, 0, 0},
    {"ReduceLogSum", 1, lower_log_sum, 0, 0},
    {"ReduceLogSumExp", 1, lower_log_sum_exp, 0, 0},
    {"ReduceMax", 1, lower_reduce, EXPR_MAX, 0},
    {"ReduceMean", 1, lower_mean, 0, 0},
    {"ReduceMin", 1, lower_reduce, EXPR_MIN, 0},
    {"ReduceProd", 1, lower_product, 0, 1},
    {"ReduceSum", 1, lower_reduce, EXPR_ADD, 1},
    {"ReduceSumSquare", 1, lower_squares, 0, 1},
    {"Softmax", 1, lower_softmax, 0, 0},
    {0},
};
