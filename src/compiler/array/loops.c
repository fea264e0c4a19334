/* The builders of an array program's loops, and of the sizes that it measures as it runs. */
#include "compiler/array/array.h"

Array array_carry(Arrays *arrays, int depth, Array first) {
    if (depth > ARRAY_MOST_DEPTH)
        ARRAY_REFUSE(arrays, "its loops are nested more than %d deep", ARRAY_MOST_DEPTH);
    const ArrayNode *like = array_node(arrays, first);
    return array_add_node(arrays, (ArrayNode){ARRAY_CARRY, .type = like->type, .detail = arrays->leaves++,
                                              .dims = like->dims, .depths = 1U << depth});
}

Carry array_counter(Arrays *arrays, int depth) {
    Array first = array_number(arrays, TYPE_INDEX, 0), variable = array_carry(arrays, depth, first);
    return (Carry){variable, first, .next = array_with_number(arrays, EXPR_ADD, variable, 1)};
}

/* The value, with the extents of the variable, which it must have. */
static Array fit_to_variable(Arrays *arrays, Array value, Array variable) {
    const ArrayNode *given = array_node(arrays, value), *wanted = array_node(arrays, variable);
    if (given->type != wanted->type || given->dims.rank != wanted->dims.rank)
        ARRAY_REFUSE(arrays, "a value of the loop changes its type, or its shape from %s to %s",
                     dims_text(arrays, &wanted->dims), dims_text(arrays, &given->dims));
    for (int axis = 0; axis < given->dims.rank; axis++)
        array_unify(arrays, given->dims.at[axis], wanted->dims.at[axis], true);
    return array_broadcast(arrays, value, wanted->dims);
}

Array array_loop(Arrays *arrays, ArrayLoop loop) {
    Arena *arena = arrays->arena;
    loop.carries = arena_copy(arena, loop.carries, loop.count, sizeof *loop.carries);
    Array *roots = NEW(arena, Array, 2 * (size_t)loop.count);
    ArrayList outside = {0};
    for (uint32_t i = 0; i < loop.count; i++) {
        Carry *carry = &loop.carries[i];
        roots[2 * i] = carry->first = fit_to_variable(arrays, carry->first, carry->variable);
        roots[2 * i + 1] = carry->next = fit_to_variable(arrays, carry->next, carry->variable);
    }
    array_scope(arrays, arena, loop.depth, roots, 2 * (size_t)loop.count, &outside);
    return array_add_node(arrays,
                          (ArrayNode){ARRAY_LOOP, .type = TYPE_REAL, .detail = arrays->leaves++,
                                      .operands = (uint32_t)outside.count, .args = outside.items,
                                      .expr = loop.turns, .loop = arena_copy(arena, &loop, 1, sizeof loop)});
}

/* It has `rows` rows. */
static Carry collect(Arrays *arrays, const ArrayLoop *loop, Array value, Expr rows) {
    const ArrayNode *node = array_node(arrays, value);
    Dims dims = {1, {rows}};
    dims_add_axes(arrays, &dims, &node->dims, 0, node->dims.rank);
    Array first = array_unset(arrays, node->type, dims);
    if (array_depth(array_node(arrays, first)) >= loop->depth)
        ARRAY_REFUSE(arrays, "what the loop collects changes its shape from turn to turn");
    Array variable = array_carry(arrays, loop->depth, first);
    Writing writing = array_along(arrays, EXPR_NUMBER, variable, 0, loop->carries[0].variable, value);
    writing.access = ACCESS_FRESH;
    return (Carry){variable, first, .next = array_write(arrays, writing)};
}

Carry array_collector(Arrays *arrays, const ArrayLoop *loop, Array value) {
    return collect(arrays, loop, value, loop->turns);
}

Array array_taped_loop(Arrays *arrays, ArrayLoop loop) {
    uint32_t count = loop.count;
    Carry *carries = NEW(arrays->arena, Carry, 2 * (size_t)count);
    memcpy(carries, loop.carries, count * sizeof *carries);
    loop.carries = carries;
    /* The reverse pass reads a row even if there was no turn. */
    Expr rows = expr_binary(arrays->exprs, EXPR_MAX, loop.turns, expr_integer(arrays->exprs, 1));
    for (uint32_t i = 1; i < count; i++) {
        /* A collector's variable is never read. */
        if (array_node(arrays, carries[i].first)->kind == ARRAY_UNSET) continue;
        carries[i].tape = loop.count;
        carries[loop.count++] = collect(arrays, &loop, carries[i].variable, rows);
    }
    return array_loop(arrays, loop);
}

Array array_result(Arrays *arrays, Array loop, uint32_t carry) {
    const ArrayNode *variable = array_node(arrays, array_node(arrays, loop)->loop->carries[carry].variable);
    return array_add_node(arrays, (ArrayNode){ARRAY_RESULT, .type = variable->type, .detail = carry,
                                              .operands = 1, .args = &loop, .dims = variable->dims});
}

Expr array_as_size(Arrays *arrays, Array integer) {
    integer = array_reshape(arrays, array_convert(arrays, integer, TYPE_INDEX), (Dims){0});
    integer = array_with_number(arrays, EXPR_MAX, integer, 0);
    Expr formula = array_entry_at(arrays, integer, 0);
    if (sizes_can_evaluate(arrays->exprs, formula)) return formula;
    for (size_t i = 0; i < arrays->measures.count; i++) {
        const ArrayNode *known = array_node(arrays, arrays->measures.items[i]);
        if (known->args[0].id == integer.id) return known->expr;
    }
    if (arrays->measures.count == SIZE_MOST_MEASURES)
        ARRAY_REFUSE(arrays, "more than %d sizes depend on values", SIZE_MOST_MEASURES);
    Expr size = expr_symbol(arrays->exprs, (SizeSymbol){"count", 0, 1U << arrays->measures.count});
    Array measure = array_add_node(arrays, (ArrayNode){ARRAY_MEASURE, .type = TYPE_INDEX, .operands = 1,
                                                       .args = &integer, .expr = size});
    PUSH(arrays->arena, arrays->measures, measure);
    return size;
}

static Array short_products(Arrays *arrays, Array a, int axis, Array product, bool whole) {
    int64_t count;
    expr_is_integer(arrays->exprs, array_dims(arrays, a).at[axis], &count);
    Array parts[ARRAY_SHORT];
    for (int64_t i = 0; i < count; i++) {
        product = array_binary(arrays, EXPR_MUL, product,
                               array_take(arrays, a, axis, array_number(arrays, TYPE_INDEX, (double)i)));
        parts[i] = array_unsqueeze(arrays, product, 1U << axis);
    }
    return whole ? product : count ? array_concat(arrays, parts, (size_t)count, axis) : a;
}

/* As a loop, its derivatives need no division, and so hold where a factor is zero. */
Array array_products(Arrays *arrays, int depth, Array a, int axis, bool whole) {
    Dims dims = array_dims(arrays, a), rest = {0};
    dims_add_axes(arrays, &rest, &dims, 0, axis);
    dims_add_axes(arrays, &rest, &dims, axis + 1, dims.rank);
    Array ones = array_fill(arrays, array_type(arrays, a), rest, 1);
    if (array_is_short(arrays, dims.at[axis])) return short_products(arrays, a, axis, ones, whole);
    Carry carries[3] = {array_counter(arrays, depth), {array_carry(arrays, depth, ones), .first = ones}};
    ArrayLoop loop = {depth, dims.at[axis], .count = 3, .carries = carries};
    carries[1].next =
        array_binary(arrays, EXPR_MUL, carries[1].variable, array_take(arrays, a, axis, carries[0].variable));
    carries[2] = array_collector(arrays, &loop, carries[1].next);
    Array result = array_result(arrays, array_taped_loop(arrays, loop), whole ? 1 : 2);
    return whole ? result : array_move_axis(arrays, result, 0, axis);
}
