/* The builders that move entries: views, reshapes, reads and writes, and what is made of those. */
#include "base/text.h"
#include "compiler/array/array.h"

Array array_view(Arrays *arrays, Array a, Dims dims, const int8_t *axes) {
    const ArrayNode *source = array_node(arrays, a);
    ArrayNode view = {ARRAY_VIEW, .type = source->type, .operands = 1, .args = &a, .dims = dims};
    int8_t own[ARRAY_RANK];
    for (int axis = 0; axis < source->dims.rank; axis++) {
        own[axis] = (int8_t)(expr_equals(arrays->exprs, source->dims.at[axis], 1) ? -1 : axes[axis]);
        if (own[axis] >= 0) array_unify(arrays, source->dims.at[axis], dims.at[own[axis]], true);
        view.axes[axis] = own[axis];
    }
    if (source->kind == ARRAY_VIEW) {
        a = source->args[0];
        for (int axis = 0; axis < array_dims(arrays, a).rank; axis++)
            view.axes[axis] = (int8_t)(source->axes[axis] < 0 ? -1 : own[source->axes[axis]]);
        source = array_node(arrays, a);
    }
    bool same = dims_equal(&source->dims, &dims);
    for (int axis = 0; same && axis < dims.rank; axis++)
        same = view.axes[axis] == axis || view.axes[axis] < 0;
    for (int axis = 0; same && axis < dims.rank; axis++)
        same = view.axes[axis] >= 0 || expr_equals(arrays->exprs, dims.at[axis], 1);
    return same ? a : array_add_node(arrays, view);
}

Array array_spread(Arrays *arrays, Array a, Dims dims, uint32_t axes) {
    int8_t own[ARRAY_RANK] = {0};
    int count = 0;
    for (int axis = 0; axis < dims.rank; axis++)
        if (!(axes >> axis & 1)) own[count++] = (int8_t)axis;
    if (count != array_dims(arrays, a).rank)
        ARRAY_REFUSE(arrays, "the shape %s does not fit %s", dims_text(arrays, &array_node(arrays, a)->dims),
                     dims_text(arrays, &dims));
    return array_view(arrays, a, dims, own);
}

Array array_broadcast(Arrays *arrays, Array a, Dims dims) {
    int added = dims.rank - array_dims(arrays, a).rank;
    return array_spread(arrays, a, dims, added > 0 ? (1U << added) - 1 : 0);
}

Array array_unsqueeze(Arrays *arrays, Array a, uint32_t axes) {
    Dims from = array_dims(arrays, a), dims = {0};
    for (int axis = 0, next = 0; axis < from.rank + __builtin_popcount(axes); axis++)
        dims_add(arrays, &dims, axes >> axis & 1 ? expr_integer(arrays->exprs, 1) : from.at[next++]);
    return array_spread(arrays, a, dims, axes);
}

Array array_transpose(Arrays *arrays, Array a, const int *order) {
    Dims from = array_dims(arrays, a), dims = from;
    int8_t axes[ARRAY_RANK] = {0};
    for (int axis = 0; axis < from.rank; axis++) {
        dims.at[axis] = from.at[order[axis]];
        axes[order[axis]] = (int8_t)axis;
    }
    return array_view(arrays, a, dims, axes);
}

Array array_move_axis(Arrays *arrays, Array a, int from, int to) {
    int order[ARRAY_RANK] = {0};
    for (int axis = 0, next = 0; axis < array_dims(arrays, a).rank; axis++) {
        next += next == from && axis != to;
        order[axis] = axis == to ? from : next++;
    }
    return array_transpose(arrays, a, order);
}

bool array_only_splits(const Arrays *arrays, const Dims *from, const Dims *to, int *ends) {
    for (int axis = 0, first = 0; axis < from->rank; first = ends[axis++])
        for (ends[axis] = first; !expr_same(dims_span(arrays, to, first, ends[axis]), from->at[axis]);
             ends[axis]++)
            if (ends[axis] == to->rank) return false;
    return true;
}

Array array_reshape(Arrays *arrays, Array a, Dims dims) {
    Exprs *exprs = arrays->exprs;
    const ArrayNode *node = array_node(arrays, a);
    Expr fits = expr_binary(exprs, EXPR_EQUAL, dims_size(arrays, &node->dims), dims_size(arrays, &dims));
    if (!expr_equals(exprs, fits, 1))
        array_demand(arrays, fits, true,
                     text_format(arrays->arena, "the shape %s cannot become %s",
                                 dims_text(arrays, &node->dims), dims_text(arrays, &dims)));
    if (array_uniform(arrays, a).id)
        return array_broadcast(arrays, array_scalar(arrays, node->type, array_uniform(arrays, a)), dims);
    if (node->kind == ARRAY_RESHAPE) return array_reshape(arrays, node->args[0], dims);
    /* It is a view if only axes of extent 1 come and go. */
    int8_t axes[ARRAY_RANK] = {0};
    int next = 0;
    bool is_view = true;
    for (int axis = 0; is_view && axis < node->dims.rank; axis++) {
        if (expr_equals(exprs, node->dims.at[axis], 1)) continue;
        while (next < dims.rank && expr_equals(exprs, dims.at[next], 1)) next++;
        is_view = next < dims.rank && expr_same(dims.at[next], node->dims.at[axis]);
        axes[axis] = (int8_t)next++;
    }
    if (is_view) return array_view(arrays, a, dims, axes);
    return array_add_node(
        arrays, (ArrayNode){ARRAY_RESHAPE, .type = node->type, .operands = 1, .args = &a, .dims = dims});
}

/* Whether an index whose `rest` is another axis's position steps over all of those, as windows that do not
 * overlap do.
 */
static bool is_leading_digit(Exprs *exprs, Expr slope, Expr rest) {
    const ExprNode *node = expr_node(exprs, rest);
    return node->op == EXPR_INDEX && expr_proves_order(exprs, node->args[0], slope);
}

/* What can be told of indices from their formulas. `is_whole` gets whether each is the position along its
 * axis. */
static uint32_t find_access(Arrays *arrays, const Dims *dims, const Array *indices, int count,
                            bool *is_whole) {
    Exprs *exprs = arrays->exprs;
    Expr at[ARRAY_RANK];
    uint32_t needed = 0, found = 0, access = ACCESS_AFFINE;
    for (int axis = 0; axis < dims->rank; axis++) {
        at[axis] = expr_index(exprs, (uint32_t)axis, dims->at[axis]);
        needed |= expr_node(exprs, at[axis])->loops;
    }
    *is_whole = count == dims->rank;
    for (int i = 0; i < count; i++) {
        Expr index = array_entry(&arrays->entries, indices[i], at), slope, rest;
        uint32_t loops = expr_node(exprs, index)->loops;
        *is_whole = *is_whole && expr_same(index, at[i]);
        for (int axis = 0; axis < dims->rank; axis++) {
            if (!(loops >> axis & 1)) continue;
            if (!expr_is_affine(exprs, index, at[axis], &slope, &rest) || expr_node(exprs, slope)->loops)
                access = 0;
            else if (expr_is_integer(exprs, slope, &(int64_t){0}) &&
                     (loops == 1U << axis || is_leading_digit(exprs, slope, rest)))
                found |= loops;
        }
    }
    return access | (found == needed ? ACCESS_UNIQUE : 0);
}

static Array read_as(Arrays *arrays, Array a, Dims dims, const Array *indices, uint32_t detail) {
    const ArrayNode *source = array_node(arrays, a);
    if (array_uniform(arrays, a).id)
        return array_broadcast(arrays, array_scalar(arrays, source->type, array_uniform(arrays, a)), dims);
    if (!source->dims.rank) return array_broadcast(arrays, a, dims);
    Array args[1 + ARRAY_RANK] = {a};
    for (int axis = 0; axis < source->dims.rank; axis++)
        args[1 + axis] = array_broadcast(arrays, array_convert(arrays, indices[axis], TYPE_INDEX), dims);
    bool is_whole;
    uint32_t access = find_access(arrays, &dims, args + 1, source->dims.rank, &is_whole);
    if (is_whole && dims_equal(&dims, &source->dims)) return a;
    return array_add_node(arrays, (ArrayNode){ARRAY_READ, .type = source->type, .detail = detail,
                                              .access = access, .operands = 1 + (uint32_t)source->dims.rank,
                                              .args = args, .dims = dims});
}

Array array_gather(Arrays *arrays, Array a, Dims dims, const Array *indices) {
    return read_as(arrays, a, dims, indices, 0);
}

/* The part of a concatenation along a short axis that holds one position, or the array itself if it is none.
 */
static Array part_at(Arrays *arrays, Array a, int axis, Expr position) {
    for (const ArrayNode *node;
         (node = array_node(arrays, a))->kind == ARRAY_APPLY && node->op == EXPR_SELECT;) {
        Expr index[ARRAY_RANK];
        for (int other = 0; other < node->dims.rank; other++)
            index[other] =
                other == axis ? position : expr_index(arrays->exprs, (uint32_t)other, node->dims.at[other]);
        double truth;
        if (!expr_is_number(arrays->exprs, array_entry(&arrays->entries, node->args[0], index), &truth))
            break;
        a = node->args[truth != 0 ? 1 : 2];
    }
    return a;
}

Array array_pick(Arrays *arrays, Array a, int axis, Array index) {
    Dims dims = array_dims(arrays, a);
    dims.at[axis] = array_dims(arrays, index).at[0];
    if (array_uniform(arrays, index).id) a = part_at(arrays, a, axis, array_uniform(arrays, index));
    const ArrayNode *node = array_node(arrays, a);
    if (node->kind == ARRAY_VIEW) {
        /* What a view repeats is picked from first. */
        int own = array_dims(arrays, node->args[0]).rank;
        while (own-- > 0 && node->axes[own] != axis) {
        }
        if (own < 0 || array_dims(arrays, node->args[0]).rank < dims.rank)
            return array_view(arrays, own < 0 ? node->args[0] : array_pick(arrays, node->args[0], own, index),
                              dims, node->axes);
    }
    Array indices[ARRAY_RANK] = {0};
    for (int other = 0; other < dims.rank; other++) indices[other] = array_positions(arrays, dims, other);
    indices[axis] = array_view(arrays, index, dims, &(int8_t){(int8_t)axis});
    return read_as(arrays, a, dims, indices, (uint32_t)axis + 1);
}

Array array_take(Arrays *arrays, Array a, int axis, Array position) {
    Dims from = array_dims(arrays, a), dims = {0};
    dims_add_axes(arrays, &dims, &from, 0, axis);
    dims_add_axes(arrays, &dims, &from, axis + 1, from.rank);
    return array_reshape(arrays, array_pick(arrays, a, axis, array_unsqueeze(arrays, position, 1)), dims);
}

Array array_slice(Arrays *arrays, Array a, int axis, Expr first, Expr count, int64_t step) {
    Array steps =
        array_with_number(arrays, EXPR_MUL, array_positions(arrays, (Dims){1, {count}}, 0), (double)step);
    return array_pick(arrays, a, axis, array_with_size(arrays, EXPR_ADD, steps, first));
}

Array array_confine(Arrays *arrays, Array index, Expr extent, const Dims *reader) {
    Exprs *exprs = arrays->exprs;
    Expr zero = expr_integer(exprs, 0), safe = expr_binary(exprs, EXPR_LESS, zero, extent);
    for (int axis = 0; axis < reader->rank; axis++)
        safe = expr_binary(exprs, EXPR_OR, safe, expr_binary(exprs, EXPR_EQUAL, reader->at[axis], zero));
    array_demand(arrays, safe, false, "an index lies outside its axis, which is empty");
    index = array_with_number(arrays, EXPR_MAX, array_convert(arrays, index, TYPE_INDEX), 0);
    return array_with_size(arrays, EXPR_MIN, index, expr_shift(exprs, extent, -1));
}

/* The mask of the assignments that no later one overwrites. */
static Array find_last(Arrays *arrays, Writing writing) {
    Dims dims = array_dims(arrays, writing.values);
    Array order =
        array_reshape(arrays, array_positions(arrays, (Dims){1, {dims_size(arrays, &dims)}}, 0), dims);
    writing.op = EXPR_MAX;
    writing.base = array_fill(arrays, TYPE_INDEX, array_dims(arrays, writing.base), -1);
    writing.values = order;
    return array_binary(arrays, EXPR_EQUAL, order,
                        array_gather(arrays, array_write(arrays, writing), dims, writing.indices));
}

Array array_write(Arrays *arrays, Writing writing) {
    const ArrayNode *base = array_node(arrays, writing.base);
    Dims dims = array_dims(arrays, writing.values);
    if (base->type != array_type(arrays, writing.values)) ARRAY_REFUSE(arrays, "its operands differ in type");
    if (base->type == TYPE_TRUTH && writing.op != EXPR_NUMBER)
        writing.op = writing.op == EXPR_MIN || writing.op == EXPR_MUL ? EXPR_AND : EXPR_OR;
    Array mask = writing.mask.id ? writing.mask : array_number(arrays, TYPE_TRUTH, 1);
    Array args[WRITE_INDICES + ARRAY_RANK] = {writing.base, writing.values,
                                              array_broadcast(arrays, mask, dims)};
    for (int axis = 0; axis < base->dims.rank; axis++)
        args[WRITE_INDICES + axis] =
            array_broadcast(arrays, array_convert(arrays, writing.indices[axis], TYPE_INDEX), dims);
    bool is_whole;
    uint32_t access =
        writing.access | find_access(arrays, &dims, args + WRITE_INDICES, base->dims.rank, &is_whole);
    if (is_whole && dims_equal(&dims, &base->dims) && !writing.mask.id)
        return writing.op == EXPR_NUMBER ? writing.values
                                         : array_binary(arrays, writing.op, writing.base, writing.values);
    if (writing.op == EXPR_MUL) {
        if (!(access & ACCESS_UNIQUE))
            ARRAY_REFUSE(arrays, "a product into places that may repeat is not supported");
        args[WRITE_VALUES] = array_binary(
            arrays, EXPR_MUL, array_gather(arrays, writing.base, dims, writing.indices), writing.values);
        writing.op = EXPR_NUMBER;
    }
    if (writing.op == EXPR_NUMBER && !(access & ACCESS_UNIQUE)) {
        args[WRITE_MASK] = find_last(arrays, writing);
        access |= ACCESS_UNIQUE;
    }
    return array_add_node(arrays, (ArrayNode){ARRAY_WRITE, writing.op, base->type, .access = access,
                                              .operands = WRITE_INDICES + (uint32_t)base->dims.rank,
                                              .args = args, .dims = base->dims});
}

Writing array_along(Arrays *arrays, ExprOp op, Array base, int axis, Array index, Array values) {
    if (!array_dims(arrays, index).rank) values = array_unsqueeze(arrays, values, 1U << axis);
    Writing writing = {op, base, .values = values};
    Dims dims = array_dims(arrays, values);
    for (int other = 0; other < dims.rank; other++)
        writing.indices[other] = array_positions(arrays, dims, other);
    writing.indices[axis] = array_view(arrays, index, dims, &(int8_t){(int8_t)axis});
    return writing;
}

/* Puts a part at the positions from `first` on of one axis, where the base has no derivative. Along a short
 * axis that is a choice for each entry, which needs no memory and vanishes when the axis is unrolled. */
static Array place_part(Arrays *arrays, Array base, int axis, Expr first, Array part) {
    Exprs *exprs = arrays->exprs;
    Dims dims = array_dims(arrays, base);
    Expr count = array_dims(arrays, part).at[axis];
    if (expr_equals(exprs, count, 0)) return base;
    /* Lists of sizes may be longer, and must stay formulas. */
    bool is_list = dims.rank == 1 && !array_node(arrays, part)->varies && !array_node(arrays, base)->varies &&
                   expr_proves_order(exprs, dims.at[0], expr_integer(exprs, 4 * ARRAY_SHORT));
    if (!(array_is_short(arrays, dims.at[axis]) || is_list) || expr_node(exprs, count)->sizes) {
        Array index =
            array_with_size(arrays, EXPR_ADD, array_positions(arrays, (Dims){1, {count}}, 0), first);
        Writing writing = array_along(arrays, EXPR_NUMBER, base, axis, index, part);
        writing.access = ACCESS_FRESH;
        return array_write(arrays, writing);
    }
    Array own =
        array_with_size(arrays, EXPR_SUB, array_positions(arrays, (Dims){1, {dims.at[axis]}}, 0), first);
    Array index = array_with_size(arrays, EXPR_MIN, array_with_number(arrays, EXPR_MAX, own, 0),
                                  expr_shift(exprs, count, -1));
    Array inside =
        array_view(arrays, array_binary(arrays, EXPR_EQUAL, own, index), dims, &(int8_t){(int8_t)axis});
    return array_select(arrays, inside,
                        expr_equals(exprs, count, 1) ? part : array_pick(arrays, part, axis, index), base);
}

Array array_concat(Arrays *arrays, const Array *parts, size_t count, int axis) {
    Dims dims = array_dims(arrays, parts[0]);
    gradyn_type type = array_type(arrays, parts[0]);
    bool varies = false;
    for (size_t i = 0; i < count; i++) {
        const ArrayNode *part = array_node(arrays, parts[i]);
        if (part->dims.rank != dims.rank || part->type != type)
            ARRAY_REFUSE(arrays, "its parts differ in rank or type");
        varies |= part->varies;
        for (int other = 0; i && other < dims.rank; other++)
            dims.at[other] = other == axis ? expr_add(arrays->exprs, dims.at[axis], part->dims.at[axis])
                                           : array_unify(arrays, dims.at[other], part->dims.at[other], false);
    }
    if (count == 1) return parts[0];
    bool chooses = array_is_short(arrays, dims.at[axis]) || (!varies && dims.rank == 1);
    Array whole = chooses ? array_fill(arrays, type, dims, 0) : array_unset(arrays, type, dims);
    Expr first = expr_integer(arrays->exprs, 0);
    for (size_t i = 0; i < count; i++) {
        whole = place_part(arrays, whole, axis, first, parts[i]);
        first = expr_add(arrays->exprs, first, array_dims(arrays, parts[i]).at[axis]);
    }
    return whole;
}

Array array_pad(Arrays *arrays, Array a, int axis, Expr before, Expr after, Array filler) {
    Exprs *exprs = arrays->exprs;
    Dims dims = array_dims(arrays, a);
    Expr zero = expr_integer(exprs, 0);
    Expr skipped = expr_binary(exprs, EXPR_MAX, expr_sub(exprs, zero, before), zero);
    Expr kept =
        expr_add(exprs, expr_sub(exprs, dims.at[axis], skipped), expr_binary(exprs, EXPR_MIN, after, zero));
    array_demand(arrays, expr_binary(exprs, EXPR_LESS_EQUAL, zero, kept), false,
                 "it cuts off more than the axis has");
    a = array_slice(arrays, a, axis, skipped, kept, 1);
    dims.at[axis] = expr_add(exprs, dims.at[axis], expr_add(exprs, before, after));
    if (expr_same(dims.at[axis], kept)) return a;
    Expr first = expr_binary(exprs, EXPR_MAX, before, zero);
    if (array_uniform(arrays, filler).id)
        return place_part(arrays, array_broadcast(arrays, filler, dims), axis, first, a);
    Array parts[3] = {[1] = a};
    for (int side = 0; side < 3; side += 2) {
        dims.at[axis] = side ? expr_binary(exprs, EXPR_MAX, after, zero) : first;
        parts[side] = array_broadcast(arrays, filler, dims);
    }
    return array_concat(arrays, parts, 3, axis);
}
