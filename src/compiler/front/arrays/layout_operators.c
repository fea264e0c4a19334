/* ONNX operators that make constants, work out shapes and move entries, as arrays. */
#include "compiler/front/arrays/node.h"

static Array lower_identity(const NodeCall *call) { return call->inputs[0]; }

static Array lower_constant(const NodeCall *call) {
    const OnnxAttribute *value = node_attribute(call, "value");
    if (value) return node_decode(call->arrays, call->scope->import->file, value->tensor);
    static const char *const names[] = {"value_float", "value_int", "value_floats", "value_ints"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!(value = node_attribute(call, names[i]))) continue;
        gradyn_type type = i % 2 ? TYPE_INDEX : TYPE_REAL;
        if (i < 2) return array_number(call->arrays, type, node_number(call, names[i], 0));
        return array_constant(
            call->arrays, type, (Dims){1, {size_of(call, (int64_t)value->numbers.count)}},
            arena_copy(call->arrays->arena, value->numbers.items, value->numbers.count, sizeof(double)));
    }
    NODE_REFUSE(call, "it holds no dense tensor or number");
}

static Array lower_constant_of_shape(const NodeCall *call) {
    Array value =
        node_attribute(call, "value") ? lower_constant(call) : array_number(call->arrays, TYPE_REAL, 0);
    return array_broadcast(call->arrays, array_reshape(call->arrays, value, (Dims){0}), node_shape(call, 0));
}

/* A bound that counts from the end when negative. */
static Expr bound(const NodeCall *call, Expr value, Expr extent, int64_t low, Expr high) {
    Expr is_negative = sizes_meet(call, EXPR_LESS, value, size_of(call, 0));
    value = expr_select(node_exprs(call), is_negative, sizes_meet(call, EXPR_ADD, value, extent), value);
    return sizes_meet(call, EXPR_MIN, sizes_meet(call, EXPR_MAX, value, size_of(call, low)), high);
}

static Array lower_shape(const NodeCall *call) {
    Arrays *arrays = call->arrays;
    Dims dims = dims_of(call, call->inputs[0]);
    Expr rank = size_of(call, dims.rank);
    int64_t first =
        node_fixed(call, bound(call, size_of(call, node_integer(call, "start", 0)), rank, 0, rank));
    int64_t end =
        node_fixed(call, bound(call, size_of(call, node_integer(call, "end", dims.rank)), rank, first, rank));
    Array extents[ARRAY_RANK];
    for (int64_t axis = first; axis < end; axis++)
        extents[axis - first] = array_unsqueeze(arrays, array_scalar(arrays, TYPE_INDEX, dims.at[axis]), 1);
    return end > first ? array_concat(arrays, extents, (size_t)(end - first), 0)
                       : array_fill(arrays, TYPE_INDEX, (Dims){1, {size_of(call, 0)}}, 0);
}

static Array lower_size(const NodeCall *call) {
    return array_scalar(call->arrays, TYPE_INDEX,
                        dims_size(call->arrays, &array_node(call->arrays, call->inputs[0])->dims));
}

/* How many steps go from 0 up to a distance. */
static Expr count_steps(const NodeCall *call, Expr distance, int64_t step) {
    if (!step) NODE_REFUSE(call, "a step is zero");
    if (step < 0) return count_steps(call, sizes_meet(call, EXPR_SUB, size_of(call, 0), distance), -step);
    distance = sizes_meet(call, EXPR_MAX, distance, size_of(call, 0));
    return sizes_meet(call, EXPR_DIV, expr_shift(node_exprs(call), distance, step - 1), size_of(call, step));
}

/* The start may depend on values, as long as the length does not. */
static Array lower_range(const NodeCall *call) {
    Arrays *arrays = call->arrays;
    Array start = node_scalar(call, 0), step = node_scalar(call, 2);
    Expr distance = array_entry_at(arrays, meet(call, EXPR_SUB, node_scalar(call, 1), start), 0), count;
    double whole, each;
    bool is_real = type_of(call, start) == TYPE_REAL;
    if (!expr_is_number(arrays->exprs, array_entry_at(arrays, step, 0), &each) ||
        !(is_real ? expr_is_number(arrays->exprs, distance, &whole)
                  : sizes_can_evaluate(arrays->exprs, distance)))
        NODE_REFUSE(call, "the length of a range depends on values");
    if (is_real)
        count = expr_number(arrays->exprs, SORT_INTEGER, fmax(ceil(whole / each), 0));
    else
        count = count_steps(call, distance, node_fixed(call, expr_number(arrays->exprs, SORT_INTEGER, each)));
    Array positions = as_type(call, array_positions(arrays, (Dims){1, {count}}, 0), type_of(call, start));
    return plus(call, times(call, positions, step), start);
}

/* What is left of a shape's size for one more axis. Factors cancel first, which keeps the formula short. */
static Expr remaining_extent(const NodeCall *call, Dims from, Dims known) {
    for (int i = 0; i < known.rank; i++)
        for (int j = 0; j < from.rank; j++)
            if (expr_same(known.at[i], from.at[j]) && !expr_equals(node_exprs(call), from.at[j], 0))
                known.at[i] = from.at[j] = size_of(call, 1);
    return node_extent(
        call, sizes_meet(call, EXPR_DIV, dims_size(call->arrays, &from), dims_size(call->arrays, &known)));
}

static Array lower_reshape(const NodeCall *call) {
    SizeList list = node_sizes(call, 1, NULL);
    Dims from = dims_of(call, call->inputs[0]), dims = {0};
    int open = -1;
    for (int axis = 0; (size_t)axis < list.count; axis++) {
        Expr extent = list.items[axis];
        if (expr_equals(node_exprs(call), extent, 0) && axis < from.rank &&
            !node_integer(call, "allowzero", 0))
            extent = from.at[axis];
        if (expr_equals(node_exprs(call), extent, -1) && open < 0) open = axis;
        dims_add(call->arrays, &dims, open == axis ? size_of(call, 1) : node_extent(call, extent));
    }
    if (open >= 0) dims.at[open] = remaining_extent(call, from, dims);
    return array_reshape(call->arrays, call->inputs[0], dims);
}

static Array lower_flatten(const NodeCall *call) {
    Dims from = dims_of(call, call->inputs[0]);
    int axis = node_integer(call, "axis", 1) == from.rank ? from.rank : node_axis(call, 1, from.rank);
    Dims dims = {2,
                 {dims_span(call->arrays, &from, 0, axis), dims_span(call->arrays, &from, axis, from.rank)}};
    return array_reshape(call->arrays, call->inputs[0], dims);
}

static Array lower_squeeze(const NodeCall *call) {
    Dims from = dims_of(call, call->inputs[0]), dims = {0};
    uint32_t axes = node_axes(call, 1, from.rank);
    bool all = !call->inputs[1].id && !node_attribute(call, "axes");
    for (int axis = 0; axis < from.rank; axis++) {
        Expr is_one = sizes_meet(call, EXPR_EQUAL, from.at[axis], size_of(call, 1));
        if (axes >> axis & 1)
            array_demand(call->arrays, is_one, false, "it drops an axis whose extent is not 1");
        else if (!all || !expr_equals(node_exprs(call), is_one, 1))
            dims_add(call->arrays, &dims, from.at[axis]);
    }
    return array_reshape(call->arrays, call->inputs[0], dims);
}

static Array lower_unsqueeze(const NodeCall *call) {
    int rank = rank_of(call, call->inputs[0]) + (int)node_sizes(call, 1, "axes").count;
    return array_unsqueeze(call->arrays, call->inputs[0], node_axes(call, 1, rank));
}

static Array lower_transpose(const NodeCall *call) {
    int rank = rank_of(call, call->inputs[0]), order[ARRAY_RANK] = {0};
    SizeList list = node_sizes(call, SIZE_MAX, "perm");
    uint32_t seen = 0;
    for (int axis = 0; axis < rank; axis++) {
        order[axis] = list.count == (size_t)rank
                          ? node_check_axis(call, node_fixed(call, list.items[axis]), rank)
                          : rank - 1 - axis;
        seen |= 1U << order[axis];
    }
    if (seen != axes_between(0, rank) || (list.count && list.count != (size_t)rank))
        NODE_REFUSE(call, "'perm' is not a permutation of %d axes", rank);
    return array_transpose(call->arrays, call->inputs[0], order);
}

static Array lower_expand(const NodeCall *call) {
    Dims own = dims_of(call, call->inputs[0]), wanted = node_shape(call, 1);
    return array_broadcast(call->arrays, call->inputs[0], dims_broadcast(call->arrays, &own, &wanted));
}

static Array lower_tile(const NodeCall *call) {
    Array x = call->inputs[0];
    Dims repeats = node_shape(call, 1), dims = dims_of(call, x);
    if (repeats.rank != dims.rank) NODE_REFUSE(call, "it needs one count for each axis");
    for (int axis = 0; axis < dims.rank; axis++) {
        Dims wide = {0};
        dims_add_axes(call->arrays, &wide, &dims, 0, axis);
        dims_add(call->arrays, &wide, repeats.at[axis]);
        dims_add_axes(call->arrays, &wide, &dims, axis, dims.rank);
        dims.at[axis] = dims_span(call->arrays, &wide, axis, axis + 2);
        x = array_reshape(call->arrays, array_spread(call->arrays, x, wide, 1U << axis), dims);
    }
    return x;
}

static Array lower_concat(const NodeCall *call) {
    for (size_t i = 0; i < call->node->inputs.count; i++)
        if (!call->inputs[i].id) NODE_REFUSE(call, "input %zu is missing", i);
    return array_concat(call->arrays, call->inputs, call->node->inputs.count,
                        node_axis(call, 0, rank_of(call, call->inputs[0])));
}

static Array lower_slice(const NodeCall *call) {
    Array x = call->inputs[0];
    SizeList starts = node_sizes(call, 1, NULL), ends = node_sizes(call, 2, NULL),
             axes = node_sizes(call, 3, NULL), steps = node_sizes(call, 4, NULL);
    if (ends.count != starts.count || (axes.count && axes.count != starts.count) ||
        (steps.count && steps.count != starts.count))
        NODE_REFUSE(call, "its starts, ends, axes and steps differ in length");
    for (size_t i = 0; i < starts.count; i++) {
        int axis = node_check_axis(call, axes.count ? node_fixed(call, axes.items[i]) : (int64_t)i,
                                   rank_of(call, x));
        int64_t step = steps.count ? node_fixed(call, steps.items[i]) : 1, back = step < 0;
        Expr extent = dims_of(call, x).at[axis], last = expr_shift(node_exprs(call), extent, -back);
        Expr first = bound(call, starts.items[i], extent, 0, last),
             end = bound(call, ends.items[i], extent, -back, last);
        x = array_slice(call->arrays, x, axis, first,
                        count_steps(call, sizes_meet(call, EXPR_SUB, end, first), step), step);
    }
    return x;
}

static Array lower_split(const NodeCall *call) {
    Array x = call->inputs[0];
    int axis = node_axis(call, 0, rank_of(call, x));
    SizeList sizes = node_sizes(call, 1, "split");
    size_t parts = call->node->outputs.count;
    if (sizes.count && sizes.count != parts) NODE_REFUSE(call, "it needs one size for each output");
    Expr extent = dims_of(call, x).at[axis], first = size_of(call, 0);
    for (size_t i = 0; i < parts; i++) {
        Expr size = sizes.count ? sizes.items[i]
                                : sizes_meet(call, EXPR_MIN, count_steps(call, extent, (int64_t)parts),
                                             sizes_meet(call, EXPR_SUB, extent, first));
        call->outputs[i] = array_slice(call->arrays, x, axis, first, node_extent(call, size), 1);
        first = sizes_meet(call, EXPR_ADD, first, size);
    }
    array_demand(call->arrays, sizes_meet(call, EXPR_EQUAL, first, extent), false,
                 "its parts do not add up to the axis");
    return call->outputs[0];
}

/* The position inside an axis that a mode of Pad takes for each of those around it. */
static Array padded_positions(const NodeCall *call, Array position, Expr extent) {
    Arrays *arrays = call->arrays;
    if (node_text_is(call, "mode", "edge")) return position;
    bool reflects = node_text_is(call, "mode", "reflect");
    if (!reflects && !node_text_is(call, "mode", "wrap")) NODE_REFUSE(call, "its mode is not known");
    Expr period = reflects ? expr_add_multiple(arrays->exprs, size_of(call, -2), 2, extent) : extent;
    period = sizes_meet(call, EXPR_MAX, period, size_of(call, 1));
    position = array_with_size(arrays, EXPR_ADD, array_with_size(arrays, EXPR_REM, position, period), period);
    position = array_with_size(arrays, EXPR_REM, position, period);
    return reflects ? meet(call, EXPR_MIN, position,
                           array_with_size(arrays, EXPR_ADD, of(call, EXPR_NEG, position), period))
                    : position;
}

static Array lower_pad(const NodeCall *call) {
    Arrays *arrays = call->arrays;
    Array x = call->inputs[0], filler = call->inputs[2].id ? node_scalar(call, 2) : like(call, x, 0);
    SizeList pads = node_sizes(call, 1, NULL), axes = node_sizes(call, 3, NULL);
    size_t count = call->inputs[3].id ? axes.count : (size_t)rank_of(call, x);
    if (pads.count != 2 * count || type_of(call, filler) != type_of(call, x))
        NODE_REFUSE(call, "it needs two amounts for each axis, and a value of its type");
    bool is_constant = node_text_is(call, "mode", "") || node_text_is(call, "mode", "constant");
    for (size_t i = 0; i < count; i++) {
        int axis = node_check_axis(call, axes.count ? node_fixed(call, axes.items[i]) : (int64_t)i,
                                   rank_of(call, x));
        Expr before = pads.items[i], after = pads.items[count + i], zero = size_of(call, 0);
        if (is_constant) {
            x = array_pad(arrays, x, axis, before, after, filler);
            continue;
        }
        x = array_pad(arrays, x, axis, sizes_meet(call, EXPR_MIN, before, zero),
                      sizes_meet(call, EXPR_MIN, after, zero), filler);
        before = sizes_meet(call, EXPR_MAX, before, zero);
        Expr extent = dims_of(call, x).at[axis],
             added = sizes_meet(call, EXPR_ADD, before, sizes_meet(call, EXPR_MAX, after, zero));
        if (expr_equals(arrays->exprs, added, 0)) continue;
        Dims line = {1, {sizes_meet(call, EXPR_ADD, extent, added)}};
        Array positions = padded_positions(
            call, array_with_size(arrays, EXPR_SUB, array_positions(arrays, line, 0), before), extent);
        x = array_pick(arrays, x, axis, array_confine(arrays, positions, extent, &line));
    }
    return x;
}

/* For the last two axes: how far each position lies above the diagonal number `k`. */
static Array above_diagonal(const NodeCall *call, Array k) {
    Dims from = dims_of(call, call->inputs[0]);
    if (from.rank < 2) NODE_REFUSE(call, "its input is not a matrix");
    Dims dims = {2, {from.at[from.rank - 2], from.at[from.rank - 1]}};
    return meet(
        call, EXPR_SUB,
        meet(call, EXPR_SUB, array_positions(call->arrays, dims, 1), array_positions(call->arrays, dims, 0)),
        k);
}

static Array lower_eye_like(const NodeCall *call) {
    int64_t type = node_integer(call, "dtype", 0);
    Array eye =
        with(call, EXPR_EQUAL,
             above_diagonal(call, array_number(call->arrays, TYPE_INDEX, node_number(call, "k", 0))), 0);
    return as_type(call, eye, type ? arrays_type_of(call->arrays, type) : type_of(call, call->inputs[0]));
}

static Array lower_trilu(const NodeCall *call) {
    Array x = call->inputs[0],
          height = above_diagonal(call, call->inputs[1].id ? node_scalar(call, 1)
                                                           : array_number(call->arrays, TYPE_INDEX, 0));
    if (!node_integer(call, "upper", 1)) height = of(call, EXPR_NEG, height);
    return either(call, with(call, EXPR_LESS, height, 0), like(call, x, 0), x);
}

static Array lower_dropout(const NodeCall *call) {
    Arrays *arrays = call->arrays;
    bool drops = call->inputs[2].id && !expr_equals(arrays->exprs, array_uniform(arrays, call->inputs[2]), 0);
    if (drops && !expr_equals(arrays->exprs, array_uniform(arrays, call->inputs[1]), 0))
        NODE_REFUSE(call, "it is in training mode");
    call->outputs[1] = array_fill(arrays, TYPE_TRUTH, dims_of(call, call->inputs[0]), 1);
    return call->inputs[0];
}

const ArrayOperator arrays_layout_operators[] = {
    {"Concat", 1, lower_concat, 0, 0},
    {"Constant", 0, lower_constant, 0, 0},
    {"ConstantOfShape", 1, lower_constant_of_shape, 0, 0},
    {"Dropout", 1, lower_dropout, 0, 0},
    {"Expand", 2, lower_expand, 0, 0},
    {"EyeLike", 1, lower_eye_like, 0, 0},
    {"Flatten", 1, lower_flatten, 0, 0},
    {"Identity", 1, lower_identity, 0, 0},
    {"Pad", 2, lower_pad, 0, 0},
    {"Range", 3, lower_range, 0, 0},
    {"Reshape", 2, lower_reshape, 0, 0},
    {"Shape", 1, lower_shape, 0, 0},
    {"Size", 1, lower_size, 0, 0},
    {"Slice", 3, lower_slice, 0, 0},
    {"Split", 1, lower_split, 0, 0},
    {"Squeeze", 1, lower_squeeze, 0, 0},
    {"Tile", 2, lower_tile, 0, 0},
    {"Transpose", 1, lower_transpose, 0, 0},
    {"Trilu", 1, lower_trilu, 0, 0},
    {"Unsqueeze", 1, lower_unsqueeze, 0, 0},
    {0},
};
