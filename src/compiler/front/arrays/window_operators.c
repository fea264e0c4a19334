/* ONNX's convolutions and pools, as arrays. A window is a read whose indices step evenly, so it takes no
 * memory. */
#include "compiler/front/arrays/node.h"

enum { MOST_SPATIAL = 3 };

/* Along each spatial axis. */
typedef struct {
    int count;
    Expr size[MOST_SPATIAL],
        reach[MOST_SPATIAL]; /* The entries of a window, and the positions that they span. */
    Expr before[MOST_SPATIAL], after[MOST_SPATIAL]; /* Padding. */
    Expr places[MOST_SPATIAL];                      /* Of the window. */
    int64_t stride[MOST_SPATIAL], dilation[MOST_SPATIAL];
} SlidingWindows;

static Expr listed(const NodeCall *call, const char *name, int at, int count, int64_t fallback,
                   int64_t least) {
    SizeList list = node_sizes(call, SIZE_MAX, name);
    if (list.count && (list.count != (size_t)count || node_fixed(call, list.items[at]) < least))
        NODE_REFUSE(call, "its '%s' does not fit its input", name);
    return list.count ? list.items[at] : size_of(call, fallback);
}

/* `weights` gives the size of a window, if it has a shape. */
static SlidingWindows read_windows(const NodeCall *call, Dims weights) {
    SlidingWindows windows = {.count = rank_of(call, call->inputs[0]) - 2};
    int count = windows.count;
    if (count < 1 || count > MOST_SPATIAL ||
        (weights.rank ? weights.rank != count + 2 : !node_attribute(call, "kernel_shape")))
        NODE_REFUSE(call, "it needs 1 to %d spatial axes, and a window with as many", MOST_SPATIAL);
    for (int i = 0; i < count; i++) {
        windows.size[i] = weights.rank ? weights.at[2 + i] : listed(call, "kernel_shape", i, count, 1, 1);
        array_demand(call->arrays, sizes_meet(call, EXPR_LESS, size_of(call, 0), windows.size[i]), false,
                     "its window is empty");
        windows.stride[i] = node_fixed(call, listed(call, "strides", i, count, 1, 1));
        windows.dilation[i] = node_fixed(call, listed(call, "dilations", i, count, 1, 1));
        windows.reach[i] = expr_add_multiple(node_exprs(call), size_of(call, 1 - windows.dilation[i]),
                                             windows.dilation[i], windows.size[i]);
        windows.before[i] = listed(call, "pads", i, 2 * count, 0, 0);
        windows.after[i] = listed(call, "pads", count + i, 2 * count, 0, 0);
    }
    return windows;
}

static bool pads_to_same(const NodeCall *call) {
    return node_text_is(call, "auto_pad", "SAME_UPPER") || node_text_is(call, "auto_pad", "SAME_LOWER");
}

static void share_padding(const NodeCall *call, SlidingWindows *windows, int axis, Expr total) {
    Expr half = sizes_meet(call, EXPR_DIV, total, size_of(call, 2)),
         rest = sizes_meet(call, EXPR_SUB, total, half);
    bool upper = node_text_is(call, "auto_pad", "SAME_UPPER");
    windows->before[axis] = upper ? half : rest;
    windows->after[axis] = upper ? rest : half;
}

/* The positions that all places of a window cover. */
static Expr covered(const NodeCall *call, const SlidingWindows *windows, int axis) {
    return expr_add_multiple(node_exprs(call), windows->reach[axis], windows->stride[axis],
                             expr_shift(node_exprs(call), windows->places[axis], -1));
}

static void place_windows(const NodeCall *call, SlidingWindows *windows) {
    Exprs *exprs = node_exprs(call);
    for (int i = 0; i < windows->count; i++) {
        Expr extent = dims_of(call, call->inputs[0]).at[2 + i], stride = size_of(call, windows->stride[i]);
        if (pads_to_same(call)) {
            windows->places[i] =
                sizes_meet(call, EXPR_DIV, expr_shift(exprs, extent, windows->stride[i] - 1), stride);
            share_padding(call, windows, i,
                          sizes_meet(call, EXPR_MAX, expr_sub(exprs, covered(call, windows, i), extent),
                                     size_of(call, 0)));
            continue;
        }
        Expr start = expr_add(exprs, extent, windows->before[i]),
             room = expr_sub(exprs, expr_add(exprs, start, windows->after[i]), windows->reach[i]);
        array_demand(call->arrays, sizes_meet(call, EXPR_LESS_EQUAL, size_of(call, 0), room), false,
                     "its window is larger than its input");
        /* Rounding up adds a window, unless that would begin in the padding at the end. */
        if (node_integer(call, "ceil_mode", 0) && !node_text_is(call, "auto_pad", "VALID"))
            room = sizes_meet(call, EXPR_MIN, expr_shift(exprs, room, windows->stride[i] - 1),
                              sizes_meet(call, EXPR_MAX, expr_shift(exprs, start, -1), room));
        windows->places[i] = expr_shift(exprs, sizes_meet(call, EXPR_DIV, room, stride), 1);
    }
}

/* Appends the axes of a window and of its places to `dims`, and gives each spatial axis its index. */
static void index_windows(const NodeCall *call, const SlidingWindows *windows, Dims *dims, Array *indices) {
    Arrays *arrays = call->arrays;
    int first = dims->rank, count = windows->count;
    for (int i = 0; i < 2 * count; i++)
        dims_add(arrays, dims, i < count ? windows->size[i] : windows->places[i - count]);
    for (int axis = 0; axis < first; axis++) indices[axis] = array_positions(arrays, *dims, axis);
    for (int i = 0; i < count; i++)
        indices[first + i] = plus(
            call,
            with(call, EXPR_MUL, array_positions(arrays, *dims, first + i), (double)windows->dilation[i]),
            with(call, EXPR_MUL, array_positions(arrays, *dims, first + count + i),
                 (double)windows->stride[i]));
}

/* [..., entry of the window, place] for the last axes of `x`, with `filler` outside it. */
static Array read_all(const NodeCall *call, const SlidingWindows *windows, Array x, double filler,
                      bool is_padded) {
    Exprs *exprs = node_exprs(call);
    Dims dims = dims_of(call, x);
    dims.rank -= windows->count;
    for (int i = 0; i < windows->count; i++) {
        Expr before = is_padded ? size_of(call, 0) : windows->before[i];
        Expr after =
            expr_sub(exprs, covered(call, windows, i), expr_add(exprs, before, dims.at[dims.rank + i]));
        x = array_pad(call->arrays, x, dims.rank + i, before,
                      sizes_meet(call, EXPR_MAX, after, size_of(call, 0)), like(call, x, filler));
    }
    Array indices[ARRAY_RANK];
    index_windows(call, windows, &dims, indices);
    return array_gather(call->arrays, x, dims, indices);
}

/* Splits an axis into the node's groups, and what each has. */
static Array in_groups(const NodeCall *call, Array x, int axis) {
    Dims from = dims_of(call, x), dims = {0};
    int64_t groups = node_integer(call, "group", 1);
    if (groups < 1 || type_of(call, x) != TYPE_REAL)
        NODE_REFUSE(call, "it needs reals, and at least one group");
    dims_add_axes(call->arrays, &dims, &from, 0, axis);
    dims_add(call->arrays, &dims, size_of(call, groups));
    dims_add(call->arrays, &dims, sizes_meet(call, EXPR_DIV, from.at[axis], size_of(call, groups)));
    dims_add_axes(call->arrays, &dims, &from, axis + 1, from.rank);
    return array_reshape(call->arrays, x, dims);
}

/* Joins the groups again, and adds the bias. */
static Array finish_convolution(const NodeCall *call, Array x) {
    Dims from = dims_of(call, x), dims = {2, {from.at[0], dims_span(call->arrays, &from, 1, 3)}};
    dims_add_axes(call->arrays, &dims, &from, 3, from.rank);
    x = array_reshape(call->arrays, x, dims);
    return call->inputs[2].id ? plus(call, x, array_spread(call->arrays, call->inputs[2], dims, ~2U)) : x;
}

/* The product's axes are [batch, group, output, input, entry of the window, place]. */
static Array lower_conv(const NodeCall *call) {
    Arrays *arrays = call->arrays;
    SlidingWindows windows = read_windows(call, dims_of(call, call->inputs[1]));
    place_windows(call, &windows);
    Array weights = in_groups(call, call->inputs[1], 0),
          seen = read_all(call, &windows, in_groups(call, call->inputs[0], 1), 0, false);
    Dims joint = dims_of(call, array_unsqueeze(arrays, seen, 4));
    joint.at[2] = dims_of(call, weights).at[1];
    array_unify(arrays, joint.at[3], dims_of(call, weights).at[2], false);
    int places = 4 + windows.count;
    return finish_convolution(call,
                              array_contract(arrays, array_spread(arrays, seen, joint, 4),
                                             array_spread(arrays, weights, joint, ~axes_between(1, places)),
                                             axes_between(3, places)));
}

/* The product's axes are [batch, group, input, output, entry of the window, place]. */
static Array lower_conv_transpose(const NodeCall *call) {
    Arrays *arrays = call->arrays;
    Exprs *exprs = arrays->exprs;
    SlidingWindows windows = read_windows(call, dims_of(call, call->inputs[1]));
    if (node_attribute(call, "output_shape") || pads_to_same(call))
        NODE_REFUSE(call, "its padding must be given with several dynamic axes");
    Array weights = in_groups(call, call->inputs[1], 0), x = in_groups(call, call->inputs[0], 1);
    Dims from = dims_of(call, x), terms = {3, {from.at[0], from.at[1], dims_of(call, weights).at[2]}},
         whole = terms;
    array_unify(arrays, from.at[2], dims_of(call, weights).at[1], false);
    for (int i = 0; i < windows.count; i++) {
        windows.places[i] = from.at[3 + i];
        dims_add(arrays, &whole, node_extent(call, covered(call, &windows, i)));
    }
    Writing writing = {EXPR_ADD, .base = array_fill(arrays, TYPE_REAL, whole, 0)};
    index_windows(call, &windows, &terms, writing.indices);
    Dims joint = {3, {from.at[0], from.at[1], from.at[2]}};
    dims_add_axes(arrays, &joint, &terms, 2, terms.rank);
    int places = 4 + windows.count;
    writing.values = array_contract(arrays, array_spread(arrays, x, joint, axes_between(3, places)),
                                    array_spread(arrays, weights, joint, ~axes_between(1, places)), 4);
    x = array_write(arrays, writing);
    for (int i = 0; i < windows.count; i++)
        x = array_pad(
            arrays, x, 3 + i, expr_sub(exprs, size_of(call, 0), windows.before[i]),
            expr_sub(exprs, listed(call, "output_padding", i, windows.count, 0, 0), windows.after[i]),
            like(call, x, 0));
    return finish_convolution(call, x);
}

static Array lower_pool(const NodeCall *call) {
    Arrays *arrays = call->arrays;
    SlidingWindows windows = read_windows(call, (Dims){0});
    place_windows(call, &windows);
    Array x = call->inputs[0];
    if (type_of(call, x) != TYPE_REAL) NODE_REFUSE(call, "its input is not real");
    Array pooled = array_reduce(arrays, call->op,
                                read_all(call, &windows, x, call->op == EXPR_MAX ? -INFINITY : 0, false),
                                axes_between(2, 2 + windows.count));
    if (call->op == EXPR_MAX) return pooled;
    bool counts_padding = node_integer(call, "count_include_pad", 0);
    Dims counted = {0};
    for (int i = 0; i < windows.count; i++) {
        Expr padding =
            counts_padding ? expr_add(arrays->exprs, windows.before[i], windows.after[i]) : size_of(call, 0);
        dims_add(arrays, &counted, expr_add(arrays->exprs, dims_of(call, x).at[2 + i], padding));
        /* Runtimes differ on whether such positions count. */
        if (counts_padding)
            array_demand(arrays, sizes_meet(call, EXPR_LESS_EQUAL, covered(call, &windows, i), counted.at[i]),
                         false, "with count_include_pad, a window of ceil_mode reaches past the padding");
    }
    Array ones = read_all(call, &windows, array_fill(arrays, TYPE_REAL, counted, 1), 0, counts_padding);
    return meet(call, EXPR_DIV, pooled, array_reduce(arrays, EXPR_ADD, ones, axes_between(0, windows.count)));
}

static Array lower_global_pool(const NodeCall *call) {
    Array x = call->inputs[0];
    uint32_t axes = axes_between(2, rank_of(call, x));
    return call->op == EXPR_MAX ? node_reduce(call, EXPR_MAX, x, axes) : node_mean(call, x, axes);
}

const ArrayOperator arrays_window_operators[] = {
    {"AveragePool", 1, lower_pool, EXPR_ADD, 0},
    {"Conv", 2, lower_conv, 0, 0},
    {"ConvTranspose", 2, lower_conv_transpose, 0, 0},
    {"GlobalAveragePool", 1, lower_global_pool, EXPR_ADD, 0},
    {"GlobalMaxPool", 1, lower_global_pool, EXPR_MAX, 0},
    {"MaxPool", 1, lower_pool, EXPR_MAX, 0},
    {0},
};
