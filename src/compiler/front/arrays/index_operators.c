/* ONNX operators that read or write at indices, or find them, as arrays. */
#include "compiler/front/arrays/node.h"

/* Entries of the first input, as one index for each of its axes. */
typedef struct {
    Dims dims;
    Array indices[ARRAY_RANK];
} Places;

/* Counts a negative index from the end, and checks it. */
static Array checked(const NodeCall *call, Array index, Expr extent, const Dims *reader) {
    Arrays *arrays = call->arrays;
    if (array_sort(type_of(call, index)) != SORT_INTEGER) NODE_REFUSE(call, "its indices are not integers");
    index = as_type(call, index, TYPE_INDEX);
    if (!call->scope->import->is_from_jax)
        index = either(call, with(call, EXPR_LESS, index, 0),
                       array_with_size(arrays, EXPR_ADD, index, extent), index);
    node_require(call,
                 meet(call, EXPR_AND, meet(call, EXPR_LESS_EQUAL, like(call, index, 0), index),
                      array_with_size(arrays, EXPR_LESS, index, extent)),
                 "an index lies outside its axis");
    return array_confine(arrays, index, extent, reader);
}

/* The axes of the data from `first` up to `end` are replaced by the indices' `own`, which begin with the axes
 * that they share. The indices of those axes are left to the caller. */
static Places places_around(const NodeCall *call, int first, int end, const Dims *own, int shared) {
    Dims data = dims_of(call, call->inputs[0]);
    Places places = {0};
    dims_add_axes(call->arrays, &places.dims, &data, 0, first);
    dims_add_axes(call->arrays, &places.dims, own, shared, own->rank);
    dims_add_axes(call->arrays, &places.dims, &data, end, data.rank);
    for (int axis = 0; axis < data.rank; axis++)
        if (axis < first || axis >= end)
            places.indices[axis] = array_positions(call->arrays, places.dims,
                                                   axis < first ? axis : axis + places.dims.rank - data.rank);
    return places;
}

static Array lower_gather(const NodeCall *call) {
    Array x = call->inputs[0];
    Dims data = dims_of(call, x), own = dims_of(call, call->inputs[1]);
    int axis = node_axis(call, 0, data.rank);
    Places places = places_around(call, axis, axis + 1, &own, 0);
    Array index = checked(call, call->inputs[1], data.at[axis], &places.dims);
    if (own.rank < 2) return (own.rank ? array_pick : array_take)(call->arrays, x, axis, index);
    places.indices[axis] =
        array_spread(call->arrays, index, places.dims, ~axes_between(axis, axis + own.rank));
    return array_gather(call->arrays, x, places.dims, places.indices);
}

static Places by_elements(const NodeCall *call) {
    Dims data = dims_of(call, call->inputs[0]);
    Places places = {.dims = dims_of(call, call->inputs[1])};
    int along = node_axis(call, 0, data.rank);
    if (places.dims.rank != data.rank) NODE_REFUSE(call, "its indices and its data differ in rank");
    for (int axis = 0; axis < data.rank; axis++) {
        if (axis != along)
            array_demand(call->arrays, sizes_meet(call, EXPR_LESS_EQUAL, places.dims.at[axis], data.at[axis]),
                         false, "its indices do not fit its data");
        places.indices[axis] = axis == along ? checked(call, call->inputs[1], data.at[axis], &places.dims)
                                             : array_positions(call->arrays, places.dims, axis);
    }
    return places;
}

static Places by_tuples(const NodeCall *call) {
    Arrays *arrays = call->arrays;
    Dims data = dims_of(call, call->inputs[0]), own = dims_of(call, call->inputs[1]);
    int64_t shared = node_integer(call, "batch_dims", 0),
            length = own.rank ? node_fixed(call, own.at[--own.rank]) : -1;
    if (shared < 0 || length < 0 || shared > own.rank || shared + length > data.rank)
        NODE_REFUSE(call, "its indices do not fit its data");
    for (int axis = 0; axis < shared; axis++) array_unify(arrays, data.at[axis], own.at[axis], false);
    Places places = places_around(call, (int)shared, (int)(shared + length), &own, (int)shared);
    for (int i = 0; i < length; i++) {
        Array index = array_take(arrays, call->inputs[1], own.rank, array_number(arrays, TYPE_INDEX, i));
        places.indices[shared + i] =
            array_spread(arrays, checked(call, index, data.at[shared + i], &places.dims), places.dims,
                         ~axes_between(0, own.rank));
    }
    return places;
}

static Array gather(const NodeCall *call, Places places) {
    return array_gather(call->arrays, call->inputs[0], places.dims, places.indices);
}
static Array lower_gather_elements(const NodeCall *call) { return gather(call, by_elements(call)); }
static Array lower_gather_nd(const NodeCall *call) { return gather(call, by_tuples(call)); }

static Array scatter(const NodeCall *call, Places places) {
    static const struct {
        const char *name;
        ExprOp op;
    } reductions[] = {{"", EXPR_NUMBER}, {"none", EXPR_NUMBER}, {"add", EXPR_ADD},
                      {"mul", EXPR_MUL}, {"max", EXPR_MAX},     {"min", EXPR_MIN}};
    for (size_t i = 0; i < COUNT_OF(reductions); i++) {
        if (!node_text_is(call, "reduction", reductions[i].name)) continue;
        Writing writing = {reductions[i].op, call->inputs[0],
                           .values = array_broadcast(call->arrays, call->inputs[2], places.dims)};
        memcpy(writing.indices, places.indices, sizeof writing.indices);
        return array_write(call->arrays, writing);
    }
    NODE_REFUSE(call, "its reduction is not supported beside loops or several dynamic axes");
}

static Array lower_scatter_elements(const NodeCall *call) { return scatter(call, by_elements(call)); }
static Array lower_scatter_nd(const NodeCall *call) { return scatter(call, by_tuples(call)); }

static Array lower_one_hot(const NodeCall *call) {
    Arrays *arrays = call->arrays;
    Array index = as_type(call, call->inputs[0], TYPE_INDEX),
          values = array_reshape(arrays, call->inputs[2], (Dims){1, {size_of(call, 2)}});
    Dims depth = node_shape(call, 1), dims = dims_of(call, index);
    if (depth.rank != 1) NODE_REFUSE(call, "its depth is not one number");
    int last = dims.rank;
    dims_add(arrays, &dims, depth.at[0]);
    index = either(call, with(call, EXPR_LESS, index, 0),
                   array_with_size(arrays, EXPR_ADD, index, depth.at[0]), index);
    Array hot = meet(call, EXPR_EQUAL, array_spread(arrays, index, dims, 1U << last),
                     array_positions(arrays, dims, last));
    hot = either(call, hot, array_take(arrays, values, 0, like(call, index, 1)),
                 array_take(arrays, values, 0, like(call, index, 0)));
    return array_move_axis(arrays, hot, last, node_axis(call, -1, dims.rank));
}

static Array flattened(const NodeCall *call, Array x) {
    return array_reshape(call->arrays, x,
                         (Dims){1, {dims_size(call->arrays, &array_node(call->arrays, x)->dims)}});
}

/* The positions of the true entries, whose number is measured. */
static Array find_true(const NodeCall *call, Array mask) {
    Arrays *arrays = call->arrays;
    mask = flattened(call, as_type(call, mask, TYPE_TRUTH));
    Array ones = as_type(call, mask, TYPE_INDEX), positions = array_positions(arrays, dims_of(call, mask), 0);
    if (expr_equals(arrays->exprs, array_uniform(arrays, mask), 1)) return positions;
    Dims found = {1, {array_as_size(arrays, array_reduce(arrays, EXPR_ADD, ones, 1))}};
    Array places = with(call, EXPR_SUB, array_cumulate(arrays, ones, 0, false), 1);
    return array_write(
        arrays,
        (Writing){
            EXPR_NUMBER, array_fill(arrays, TYPE_INDEX, found, 0), positions, mask, {places}, ACCESS_UNIQUE});
}

static Array lower_non_zero(const NodeCall *call) {
    Arrays *arrays = call->arrays;
    Dims dims = dims_of(call, call->inputs[0]);
    if (!dims.rank) NODE_REFUSE(call, "its input has no axis");
    Array rest = array_unsqueeze(arrays, find_true(call, call->inputs[0]), 1), rows[ARRAY_RANK];
    for (int axis = dims.rank; axis-- > 0; rest = array_with_size(arrays, EXPR_DIV, rest, dims.at[axis]))
        rows[axis] = axis ? array_with_size(arrays, EXPR_REM, rest, dims.at[axis]) : rest;
    return array_concat(arrays, rows, (size_t)dims.rank, 0);
}

static Array lower_compress(const NodeCall *call) {
    Array x = node_attribute(call, "axis") ? call->inputs[0] : flattened(call, call->inputs[0]),
          found = find_true(call, call->inputs[1]);
    int axis = node_axis(call, 0, rank_of(call, x));
    Dims dims = dims_of(call, found);
    return array_pick(call->arrays, x, axis, checked(call, found, dims_of(call, x).at[axis], &dims));
}

/* An entry's rank is the number of those that come before it. That takes the square of the axis. NaN is
 * largest. */
static Array lower_top_k(const NodeCall *call) {
    Arrays *arrays = call->arrays;
    int along = node_axis(call, -1, rank_of(call, call->inputs[0])),
        last = rank_of(call, call->inputs[0]) - 1;
    Array x = array_move_axis(arrays, call->inputs[0], along, last), keys = x;
    Dims dims = dims_of(call, x), pairs = dims, count = node_shape(call, 1), top = dims;
    if (count.rank != 1) NODE_REFUSE(call, "its count is not one number");
    array_demand(arrays, sizes_meet(call, EXPR_LESS_EQUAL, top.at[last] = count.at[0], dims.at[last]), false,
                 "it takes more than the axis has");
    if (type_of(call, x) == TYPE_REAL)
        keys = array_pin(arrays, either(call, meet(call, EXPR_EQUAL, x, x), x, like(call, x, INFINITY)));
    dims_add(arrays, &pairs, dims.at[last]);
    Array own = array_spread(arrays, keys, pairs, 2U << last),
          other = array_spread(arrays, keys, pairs, 1U << last);
    Array earlier =
        meet(call, EXPR_LESS, array_positions(arrays, pairs, last + 1), array_positions(arrays, pairs, last));
    Array beaten = node_integer(call, "largest", 1) ? meet(call, EXPR_LESS, own, other)
                                                    : meet(call, EXPR_LESS, other, own);
    beaten = meet(call, EXPR_OR, beaten, meet(call, EXPR_AND, earlier, meet(call, EXPR_EQUAL, own, other)));
    Array ranks = array_reduce(arrays, EXPR_ADD, as_type(call, beaten, TYPE_INDEX), 2U << last);
    Writing writing = {EXPR_NUMBER, array_fill(arrays, TYPE_INDEX, top, 0),
                       array_positions(arrays, dims, last),
                       array_with_size(arrays, EXPR_LESS, ranks, top.at[last]), .access = ACCESS_UNIQUE};
    Array indices[ARRAY_RANK] = {0};
    for (int axis = 0; axis < last; axis++) {
        writing.indices[axis] = array_positions(arrays, dims, axis);
        indices[axis] = array_positions(arrays, top, axis);
    }
    writing.indices[last] = ranks;
    indices[last] = array_write(arrays, writing);
    call->outputs[1] = array_move_axis(arrays, indices[last], last, along);
    return array_move_axis(arrays, array_gather(arrays, x, top, indices), last, along);
}

const ArrayOperator arrays_index_operators[] = {
    {"Compress", 2, lower_compress, 0, 0},
    {"Gather", 2, lower_gather, 0, 0},
    {"GatherElements", 2, lower_gather_elements, 0, 0},
    {"GatherND", 2, lower_gather_nd, 0, 0},
    {"NonZero", 1, lower_non_zero, 0, 0},
    {"OneHot", 3, lower_one_hot, 0, 0},
    {"ScatterElements", 3, lower_scatter_elements, 0, 5},
    {"ScatterND", 3, lower_scatter_nd, 0, 5},
    {"TopK", 2, lower_top_k, 0, 0},
    {0},
};
