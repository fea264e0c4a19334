/* The storage of an array program: its nodes, their shapes, and what it demands of a call's sizes. */
#include <stdlib.h>

#include "base/text.h"
#include "compiler/array/array.h"

/* No array may have more entries in its fixed axes, so that no count of bytes overflows. */
static const double LARGEST_ARRAY = 0x1p44;

Arrays *arrays_create(Trap *trap) {
    Arena *arena = arena_create(trap);
    Arrays *arrays = NEW(arena, Arrays, 1);
    *arrays = (Arrays){trap,
                       arena,
                       exprs_create(trap),
                       .keys.arena = arena,
                       .entries = {arrays, .asked.arena = arena},
                       .demanded.arena = arena,
                       .place = ""};
    /* Number 0 is no array, and no fault. */
    array_add_node(arrays, (ArrayNode){ARRAY_UNSET, .detail = UINT32_MAX});
    PUSH(arena, arrays->faults, "");
    return arrays;
}

static void check_extents(const Arrays *arrays, const Dims *dims) {
    double size = 1;
    for (int axis = 0; axis < dims->rank; axis++) {
        int64_t extent;
        if (!expr_is_integer(arrays->exprs, dims->at[axis], &extent)) continue;
        if (extent < 0 || extent > SIZE_MOST || (size *= (double)(extent ? extent : 1)) > LARGEST_ARRAY)
            ARRAY_REFUSE(arrays, "the shape %s is impossible", dims_text(arrays, dims));
    }
}

/* Copies the operands, and appends the measures that must come before the node. */
static void add_arguments(Arrays *arrays, ArrayNode *node) {
    uint32_t measures = node->kind == ARRAY_MEASURE ? 0 : expr_node(arrays->exprs, node->expr)->measures;
    for (int axis = 0; axis < node->dims.rank; axis++)
        measures |= expr_node(arrays->exprs, node->dims.at[axis])->measures;
    Array *args = NEW(arrays->arena, Array, node->operands + (size_t)__builtin_popcount(measures));
    for (node->arity = 0; node->arity < node->operands; node->arity++)
        args[node->arity] = node->args[node->arity];
    for (; measures; measures &= measures - 1)
        args[node->arity++] = arrays->measures.items[__builtin_ctz(measures)];
    node->args = args;
    for (uint32_t i = 0; i < node->arity; i++) {
        node->depths |= array_node(arrays, args[i])->depths;
        node->varies |= i < node->operands && array_node(arrays, args[i])->varies;
    }
}

Array array_add_node(Arrays *arrays, ArrayNode node) {
    enum { HEAD = 7, MOST_OPERANDS = WRITE_INDICES + ARRAY_RANK };
    uint32_t key[HEAD + 2 * ARRAY_RANK + MOST_OPERANDS] = {
        node.kind, node.op, node.type, node.detail, node.access, node.expr.id, (uint32_t)node.dims.rank};
    size_t words = HEAD;
    for (int axis = 0; axis < node.dims.rank; axis++) key[words++] = node.dims.at[axis].id;
    for (int axis = 0; node.kind == ARRAY_VIEW && axis < array_dims(arrays, node.args[0]).rank; axis++)
        key[words++] = (uint32_t)node.axes[axis];
    /* A loop has a `detail` of its own. */
    for (uint32_t i = 0; node.kind != ARRAY_LOOP && i < node.operands; i++) key[words++] = node.args[i].id;
    Array a = {intern(&arrays->keys, key, words * sizeof *key)};
    if (a.id < arrays->nodes.count) return a;
    if (a.id > ARRAY_NODE_LIMIT)
        ARRAY_REFUSE(arrays, "the model is too large: it has more than %d operations", ARRAY_NODE_LIMIT);
    /* A product's operands are views with an entry for each of its terms, which are never stored. */
    if (node.kind != ARRAY_VIEW) check_extents(arrays, &node.dims);
    add_arguments(arrays, &node);
    node.varies |= array_needs_memory(arrays, &node);
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): the list holds pointers. */
    PUSH(arrays->arena, arrays->nodes, arena_copy(arrays->arena, &node, 1, sizeof node));
    return a;
}

uint32_t array_wrapping(gradyn_type type) {
    static const uint8_t details[GRADYN_TYPE_UINT64 + 1] = {
        [GRADYN_TYPE_UINT8] = 16, [GRADYN_TYPE_INT8] = 17,   [GRADYN_TYPE_UINT16] = 32,
        [GRADYN_TYPE_INT16] = 33, [GRADYN_TYPE_UINT32] = 64, [GRADYN_TYPE_INT32] = 65};
    return details[type];
}

uint32_t array_fault(Arrays *arrays, const char *cause) {
    PUSH(arrays->arena, arrays->faults,
         text_format(arrays->arena, "%s%s%s", arrays->place, *arrays->place ? ": " : "", cause));
    return (uint32_t)arrays->faults.count - 1;
}

void array_demand(Arrays *arrays, Expr truth, bool is_guess, const char *cause) {
    if (expr_equals(arrays->exprs, truth, 0)) ARRAY_REFUSE(arrays, "%s", cause);
    size_t known = arrays->demanded.keys.count;
    if (expr_equals(arrays->exprs, truth, 1) || intern(&arrays->demanded, &truth, sizeof truth) < known)
        return;
    if (!sizes_can_evaluate(arrays->exprs, truth)) ARRAY_REFUSE(arrays, "a size has too long a formula");
    SizeDemand demand = {truth, array_fault(arrays, cause), is_guess};
    PUSH(arrays->arena, arrays->demands, demand);
}

Expr array_unify(Arrays *arrays, Expr a, Expr b, bool is_guess) {
    Exprs *exprs = arrays->exprs;
    if (expr_same(a, b)) return a;
    /* A number is the plainest, and then the older formula. */
    bool first_fixed = !expr_node(exprs, a)->sizes, second_fixed = !expr_node(exprs, b)->sizes;
    if (second_fixed > first_fixed || (first_fixed == second_fixed && b.id < a.id))
        return array_unify(arrays, b, a, is_guess);
    Expr equal = expr_binary(exprs, EXPR_EQUAL, a, b);
    if (!expr_equals(exprs, equal, 1) &&
        intern_find(&arrays->demanded, &equal, sizeof equal) == INTERN_ABSENT)
        array_demand(arrays, equal, is_guess,
                     text_format(arrays->arena, "the extents %s and %s differ",
                                 sizes_text(exprs, arrays->arena, a), sizes_text(exprs, arrays->arena, b)));
    return a;
}

void dims_add(const Arrays *arrays, Dims *dims, Expr extent) {
    if (dims->rank == ARRAY_RANK) ARRAY_REFUSE(arrays, "a tensor would have more than %d axes", ARRAY_RANK);
    dims->at[dims->rank++] = extent;
}

void dims_add_axes(const Arrays *arrays, Dims *dims, const Dims *from, int first, int end) {
    for (int axis = first; axis < end; axis++) dims_add(arrays, dims, from->at[axis]);
}

Expr dims_span(const Arrays *arrays, const Dims *dims, int first, int end) {
    Expr span = expr_integer(arrays->exprs, 1);
    for (int axis = first; axis < end; axis++) span = expr_mul(arrays->exprs, span, dims->at[axis]);
    return span;
}

bool dims_equal(const Dims *a, const Dims *b) {
    return a->rank == b->rank && !memcmp(a->at, b->at, (size_t)a->rank * sizeof *a->at);
}

/* A dynamic extent might be 1 in a call, and then broadcast. So that it equals the other is only a guess. */
Dims dims_broadcast(Arrays *arrays, const Dims *a, const Dims *b) {
    if (a->rank < b->rank) return dims_broadcast(arrays, b, a);
    Dims joint = *a;
    for (int axis = 0; axis < b->rank; axis++) {
        Expr *extent = &joint.at[a->rank - b->rank + axis];
        if (expr_equals(arrays->exprs, *extent, 1))
            *extent = b->at[axis];
        else if (!expr_equals(arrays->exprs, b->at[axis], 1))
            *extent = array_unify(arrays, *extent, b->at[axis], true);
    }
    return joint;
}

const char *dims_text(const Arrays *arrays, const Dims *dims) {
    Text text = {.arena = arrays->arena};
    text_add(&text, "[");
    for (int axis = 0; axis < dims->rank; axis++)
        text_add(&text, "%s%s", axis ? ", " : "", sizes_text(arrays->exprs, arrays->arena, dims->at[axis]));
    text_add(&text, "]");
    return text.bytes;
}

bool array_is_short(const Arrays *arrays, Expr extent) {
    int64_t count;
    return expr_is_integer(arrays->exprs, extent, &count) && count >= 0 && count <= ARRAY_SHORT;
}

static int compare_arrays(const void *a, const void *b) {
    uint32_t first = ((const Array *)a)->id, second = ((const Array *)b)->id;
    return (first > second) - (first < second);
}

ArrayList array_scope(const Arrays *arrays, Arena *arena, int depth, const Array *roots, size_t count,
                      ArrayList *outside) {
    Interner seen = {.arena = arena};
    ArrayList inside = {0};
    for (size_t i = 0; i < count; i++)
        if (roots[i].id) intern(&seen, &roots[i], sizeof *roots);
    for (size_t next = 0; next < seen.keys.count; next++) {
        Array a = *(const Array *)seen.keys.items[next].bytes;
        const ArrayNode *node = array_node(arrays, a);
        if (array_depth(node) < depth) {
            if (outside) PUSH(arena, *outside, a);
            continue;
        }
        PUSH(arena, inside, a);
        for (uint32_t i = 0; i < node->arity; i++) intern(&seen, &node->args[i], sizeof a);
    }
    if (inside.count) qsort(inside.items, inside.count, sizeof *inside.items, compare_arrays);
    return inside;
}
