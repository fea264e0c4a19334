/* The formula for one entry of an array. Kernels are made of these, and so are the sizes that a graph
 * computes. */
#include "compiler/array/array.h"

/* Beyond this many arrays within one another, an entry counts as data. The scheduler stays far below it. */
enum { DEEPEST = 600 };
/* A reduction of at most so many reals is written out where it is read. */
enum { MOST_TERMS = 7 };

/* The product of the extents that a reduction runs over. */
static Expr reduced_size(const Arrays *arrays, const ArrayNode *node) {
    Dims dims = array_dims(arrays, node->args[0]);
    for (int axis = 0; axis < dims.rank; axis++)
        if (!(node->detail >> axis & 1)) dims.at[axis] = expr_integer(arrays->exprs, 1);
    return dims_size(arrays, &dims);
}

bool array_needs_memory(const Arrays *arrays, const ArrayNode *node) {
    int64_t terms;
    switch (node->kind) {
    case ARRAY_CONSTANT:
    case ARRAY_SCALAR:
    case ARRAY_IOTA:
    case ARRAY_APPLY:
    case ARRAY_VIEW:
    case ARRAY_RESHAPE:
    case ARRAY_READ: return false;
    case ARRAY_REDUCE:
        /* Sizes are worked out by reductions of integers, which must stay formulas. */
        return !expr_is_integer(arrays->exprs, reduced_size(arrays, node), &terms) ||
               terms > (node->type == TYPE_REAL ? MOST_TERMS : ARRAY_SHORT);
    default: return true;
    }
}

Expr array_address(const Arrays *arrays, const Dims *dims, const Expr *index) {
    Exprs *exprs = arrays->exprs;
    Expr address = expr_integer(exprs, 0);
    for (int axis = 0; axis < dims->rank; axis++)
        address = expr_add(exprs, expr_mul(exprs, address, dims->at[axis]), index[axis]);
    return address;
}

static void split_address(Exprs *exprs, const Dims *dims, Expr address, Expr *index) {
    for (int axis = dims->rank; axis-- > 0;) {
        index[axis] = axis ? expr_binary(exprs, EXPR_REM, address, dims->at[axis]) : address;
        address = expr_binary(exprs, EXPR_DIV, address, dims->at[axis]);
    }
}

static bool is_stored(const Entries *entries, Array a) {
    return (entries->stored && entries->stored[a.id]) ||
           array_needs_memory(entries->arrays, array_node(entries->arrays, a));
}

static Expr load(const Entries *entries, Array a, Expr address) {
    const ArrayNode *node = array_node(entries->arrays, a);
    Exprs *exprs = entries->arrays->exprs;
    int64_t at, size;
    if (node->kind != ARRAY_CONSTANT || !expr_is_integer(exprs, address, &at))
        return expr_load(exprs, array_sort(node->type), a.id, address);
    /* An address may lie outside in a program that no call can run. */
    expr_is_integer(exprs, dims_size(entries->arrays, &node->dims), &size);
    return expr_number(exprs, array_sort(node->type), at >= 0 && at < size ? node->numbers[at] : 0);
}

/* Sums and products may be wrapped at the end, which keeps them polynomials. All else needs wrapped operands.
 */
static Expr wrapped(const Entries *entries, Array a, Expr entry) {
    const ArrayNode *node = array_node(entries->arrays, a);
    const ExprNode *formula = expr_node(entries->arrays->exprs, entry);
    bool fits =
        formula->op == EXPR_LOAD && array_type(entries->arrays, (Array){formula->detail}) == node->type;
    return fits || !array_wrapping(node->type)
               ? entry
               : expr_wrap(entries->arrays->exprs, entry, array_wrapping(node->type));
}

static Expr apply_entry(Entries *entries, const ArrayNode *node, const Expr *index) {
    Exprs *exprs = entries->arrays->exprs;
    Expr args[3] = {array_entry(entries, node->args[0], index)};
    double truth;
    if (node->op == EXPR_SELECT && expr_is_number(exprs, args[0], &truth))
        return array_entry(entries, node->args[truth != 0 ? 1 : 2], index);
    bool is_ring = node->op >= EXPR_ADD && node->op <= EXPR_NEG;
    for (uint32_t i = 0; i < node->operands; i++) {
        if (i) args[i] = array_entry(entries, node->args[i], index);
        if (!is_ring) args[i] = wrapped(entries, node->args[i], args[i]);
    }
    return node->op == EXPR_WRAP ? args[0] : expr_apply(exprs, node->op, args);
}

static Expr reshape_entry(Entries *entries, const ArrayNode *node, const Expr *index) {
    const Arrays *arrays = entries->arrays;
    const ArrayNode *source = array_node(arrays, node->args[0]);
    Expr address = array_address(arrays, &node->dims, index), own[ARRAY_RANK] = {0};
    if (is_stored(entries, node->args[0]) || source->kind == ARRAY_CONSTANT)
        return load(entries, node->args[0], address);
    int ends[ARRAY_RANK];
    bool splits = array_only_splits(arrays, &source->dims, &node->dims, ends);
    if (!splits) split_address(arrays->exprs, &source->dims, address, own);
    for (int axis = 0, first = 0; splits && axis < source->dims.rank; first = ends[axis++]) {
        Dims group = {0};
        dims_add_axes(arrays, &group, &node->dims, first, ends[axis]);
        own[axis] = array_address(arrays, &group, index + first);
    }
    return array_entry(entries, node->args[0], own);
}

static Expr reduce_entry(Entries *entries, const ArrayNode *node, const Expr *index) {
    Arrays *arrays = entries->arrays;
    Exprs *exprs = arrays->exprs;
    Dims dims = array_dims(arrays, node->args[0]);
    int64_t count, extent;
    expr_is_integer(exprs, reduced_size(arrays, node), &count);
    Expr whole = array_neutral(arrays, node->op, node->type), own[ARRAY_RANK] = {0};
    for (int64_t term = 0; term < count; term++) {
        int64_t rest = term;
        for (int axis = dims.rank, kept = node->dims.rank; axis-- > 0;) {
            if (!(node->detail >> axis & 1)) {
                own[axis] = index[--kept];
                continue;
            }
            expr_is_integer(exprs, dims.at[axis], &extent);
            own[axis] = expr_integer(exprs, rest % extent);
            rest /= extent;
        }
        Expr entry = wrapped(entries, node->args[0], array_entry(entries, node->args[0], own));
        if (node->operands > 1)
            entry = expr_binary(exprs, EXPR_MUL, entry, array_entry(entries, node->args[1], own));
        whole = term ? expr_binary(exprs, node->op, whole, entry) : entry;
    }
    return whole;
}

static Expr compute(Entries *entries, Array a, const Expr *index) {
    const Arrays *arrays = entries->arrays;
    const ArrayNode *node = array_node(arrays, a);
    Expr own[ARRAY_RANK] = {0};
    switch (node->kind) {
    case ARRAY_SCALAR: return node->expr;
    case ARRAY_IOTA: return index[0];
    case ARRAY_APPLY: return apply_entry(entries, node, index);
    case ARRAY_RESHAPE: return reshape_entry(entries, node, index);
    case ARRAY_PIN: return array_entry(entries, node->args[0], index);
    case ARRAY_VIEW:
        for (int axis = 0; axis < array_dims(arrays, node->args[0]).rank; axis++)
            own[axis] = node->axes[axis] < 0 ? expr_integer(arrays->exprs, 0) : index[node->axes[axis]];
        return array_entry(entries, node->args[0], own);
    case ARRAY_READ:
        for (uint32_t i = 1; i < node->operands; i++) own[i - 1] = array_entry(entries, node->args[i], index);
        return array_entry(entries, node->args[0], own);
    default:
        if (node->kind == ARRAY_REDUCE && !array_needs_memory(arrays, node))
            return reduce_entry(entries, node, index);
        return load(entries, a, array_address(arrays, &node->dims, index));
    }
}

Expr array_entry(Entries *entries, Array a, const Expr *index) {
    const Arrays *arrays = entries->arrays;
    const ArrayNode *node = array_node(arrays, a);
    /* Before scheduling only integers and truths are asked for, and reals seldom tell anything of those. */
    bool is_data = !entries->stored && node->type == TYPE_REAL && node->varies;
    if (is_data || is_stored(entries, a) || entries->depth > DEEPEST)
        return load(entries, a, array_address(arrays, &node->dims, index));
    uint32_t key[1 + ARRAY_RANK] = {a.id};
    for (int axis = 0; axis < node->dims.rank; axis++) key[1 + axis] = index[axis].id;
    uint32_t number = intern(&entries->asked, key, (1 + (size_t)node->dims.rank) * sizeof *key);
    if (number < entries->answers.count) return entries->answers.items[number];
    if (number > 4 * EXPR_LIMIT)
        ARRAY_REFUSE(arrays, "the model is too large: its kernels have too many entries");
    PUSH(entries->asked.arena, entries->answers, (Expr){0});
    entries->depth++;
    Expr entry = compute(entries, a, index);
    entries->depth--;
    return entries->answers.items[number] = entry;
}

Expr array_own_entry(Entries *entries, Array a, const Expr *index) {
    return wrapped(entries, a, compute(entries, a, index));
}

Expr array_entry_at(Arrays *arrays, Array a, int64_t position) {
    Expr index[ARRAY_RANK] = {0};
    split_address(arrays->exprs, &array_node(arrays, a)->dims, expr_integer(arrays->exprs, position), index);
    return wrapped(&arrays->entries, a, array_entry(&arrays->entries, a, index));
}
