/* Sums of products that are products of matrices, for the CPU's tiled kernel. */
#include "compiler/array/kernels.h"

/* What a dynamic extent is taken to be, and the least depth, height and width that are worth tiles. */
enum { TYPICAL_EXTENT = 1000, LEAST_DEPTH = 8, LEAST_HEIGHT = 4, LEAST_WIDTH = 8 };

/* The two factors and the result. */
enum { LEFT, RIGHT, TARGET, MATRICES };

static double typical(const Exprs *exprs, Expr extent) {
    double number;
    return expr_is_number(exprs, extent, &number) ? number : TYPICAL_EXTENT;
}

static bool changes_along(const Arrays *arrays, Array a, int axis) {
    const ArrayNode *node = array_node(arrays, a);
    bool changes = node->kind != ARRAY_VIEW;
    for (int own = 0; !changes && own < array_dims(arrays, node->args[0]).rank; own++)
        changes = node->axes[own] == axis;
    return changes;
}

bool product_is_large(const Arrays *arrays, const ArrayNode *node) {
    if (node->kind != ARRAY_REDUCE || node->operands != 2) return false;
    Dims dims = array_dims(arrays, node->args[0]);
    double depth = 1, own[2] = {1, 1};
    for (int axis = 0; axis < dims.rank; axis++) {
        bool left = changes_along(arrays, node->args[LEFT], axis),
             right = changes_along(arrays, node->args[RIGHT], axis);
        if (node->detail >> axis & 1)
            depth *= typical(arrays->exprs, dims.at[axis]);
        else if (left != right)
            own[right] *= typical(arrays->exprs, dims.at[axis]);
    }
    return depth >= LEAST_DEPTH && own[LEFT] >= LEAST_HEIGHT && own[RIGHT] >= LEAST_HEIGHT;
}

/* One or more axes that step through memory as one would. */
typedef struct {
    Expr extent, strides[MATRICES];
} JoinedAxes;

typedef struct {
    JoinedAxes items[ARRAY_RANK];
    int count;
} JoinedList;

static void add_axis(Exprs *exprs, JoinedList *list, JoinedAxes next) {
    JoinedAxes *last = &list->items[list->count ? list->count - 1 : 0];
    bool joins = list->count;
    for (int i = 0; joins && i < MATRICES; i++)
        joins = expr_same(last->strides[i], expr_mul(exprs, next.strides[i], next.extent));
    if (joins) next.extent = expr_mul(exprs, last->extent, next.extent);
    list->items[joins ? list->count - 1 : list->count++] = next;
}

/* Takes the longest of them, and leaves the others to the batch. */
static JoinedAxes take_longest(Exprs *exprs, const JoinedList *list, JoinedList *batch) {
    int best = 0;
    for (int i = 1; i < list->count; i++)
        if (typical(exprs, list->items[i].extent) >= typical(exprs, list->items[best].extent)) best = i;
    for (int i = 0; i < list->count; i++)
        if (i != best) batch->items[batch->count++] = list->items[i];
    return list->items[best];
}

typedef struct {
    Array factors[2];
    Expr offsets[MATRICES];
    JoinedAxes own[2], depth;
    JoinedList batch;
} MatrixProduct;

static bool find_product(ArrayDraft *draft, const ArrayNode *node, MatrixProduct *product) {
    Exprs *exprs = draft->arrays->exprs;
    Dims dims = array_dims(draft->arrays, node->args[0]);
    Expr index[ARRAY_RANK], kept[ARRAY_RANK], *rest = product->offsets;
    for (int axis = 0, count = 0; axis < dims.rank; axis++) {
        index[axis] = expr_index(exprs, (uint32_t)axis, dims.at[axis]);
        if (!(node->detail >> axis & 1)) kept[count++] = index[axis];
    }
    rest[TARGET] = array_address(draft->arrays, &node->dims, kept);
    for (int i = LEFT; i <= RIGHT; i++) {
        const ExprNode *entry = expr_node(exprs, array_entry(&draft->entries, node->args[i], index));
        if (entry->op != EXPR_LOAD) return false;
        product->factors[i] = (Array){entry->detail};
        rest[i] = entry->args[0];
    }
    JoinedList own[2] = {0}, depth = {0};
    for (int axis = 0; axis < dims.rank; axis++) {
        if (expr_equals(exprs, dims.at[axis], 1)) continue;
        JoinedAxes next = {.extent = dims.at[axis]};
        for (int i = 0; i < MATRICES; i++)
            if (!expr_is_affine(exprs, rest[i], index[axis], &next.strides[i], &rest[i]) ||
                !sizes_can_evaluate(exprs, next.strides[i]))
                return false;
        bool left = !expr_equals(exprs, next.strides[LEFT], 0),
             right = !expr_equals(exprs, next.strides[RIGHT], 0);
        add_axis(exprs,
                 node->detail >> axis & 1 ? &depth
                 : left == right          ? &product->batch
                                          : &own[right],
                 next);
    }
    if (depth.count != 1 || !own[LEFT].count || !own[RIGHT].count) return false;
    product->depth = depth.items[0];
    for (int i = LEFT; i <= RIGHT; i++) product->own[i] = take_longest(exprs, &own[i], &product->batch);
    return product->batch.count <= PRODUCT_BATCH_AXES && sizes_can_evaluate(exprs, rest[LEFT]) &&
           sizes_can_evaluate(exprs, rest[RIGHT]);
}

/* The buffer of a right factor that is a constant, packed now. 0 for any other. */
static uint32_t pack_constant(ArrayDraft *draft, const MatrixProduct *product, int right) {
    const Exprs *exprs = draft->arrays->exprs;
    ConstantPart part = {product->factors[right], .is_packed = true};
    bool fixed = array_node(draft->arrays, part.array)->kind == ARRAY_CONSTANT &&
                 expr_is_integer(exprs, product->offsets[right], &part.offset) &&
                 expr_is_integer(exprs, product->depth.extent, &part.depth) &&
                 expr_is_integer(exprs, product->own[right].extent, &part.width) &&
                 expr_is_integer(exprs, product->depth.strides[right], &part.depth_stride) &&
                 expr_is_integer(exprs, product->own[right].strides[right], &part.width_stride);
    for (int i = 0; fixed && i < product->batch.count; i++)
        fixed = expr_equals(exprs, product->batch.items[i].strides[right], 0);
    return fixed ? memory_for_constant(draft, part) : 0;
}

static Expr blocks_of(Exprs *exprs, Expr extent, int64_t size) {
    return expr_binary(exprs, EXPR_DIV, expr_shift(exprs, extent, size - 1), expr_integer(exprs, size));
}

/* The right factor is the one whose axis runs along vectors. That is best the result's last. */
static int choose_right(const Exprs *exprs, const MatrixProduct *product) {
    int right = expr_equals(exprs, product->own[LEFT].strides[TARGET], 1) ? LEFT : RIGHT;
    return typical(exprs, product->own[right].extent) < LEAST_WIDTH ? !right : right;
}

bool product_launch(ArrayDraft *draft, Array a, uint32_t buffer) {
    Exprs *exprs = draft->arrays->exprs;
    MatrixProduct product = {0};
    if (draft->target.lanes_are_threads || !find_product(draft, array_node(draft->arrays, a), &product))
        return false;
    int right = choose_right(exprs, &product), left = !right;
    const JoinedAxes *rows = &product.own[left], *columns = &product.own[right], *depth = &product.depth;
    uint32_t packed = pack_constant(draft, &product, right);
    Expr zero = expr_integer(exprs, 0), one = expr_integer(exprs, 1);
    /* In the order of Product in embedded/array_product.h. */
    size_t first = draft->operands.count;
    print_add_buffer(draft, memory_of(draft, product.factors[left]));
    print_add_buffer(draft, packed ? packed : memory_of(draft, product.factors[right]));
    print_add_buffer(draft, buffer);
    const Expr sizes[] = {product.offsets[left],    packed ? zero : product.offsets[right],
                          packed ? one : zero,      rows->extent,
                          rows->strides[left],      rows->strides[TARGET],
                          columns->extent,          columns->strides[right],
                          columns->strides[TARGET], depth->extent,
                          depth->strides[left],     depth->strides[right]};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) print_add_size(draft, sizes[i]);
    int64_t block_columns = (int64_t)PRODUCT_BLOCK_PANELS * 2 * draft->target.lanes;
    Expr items = expr_mul(exprs, blocks_of(exprs, rows->extent, PRODUCT_BLOCK_ROWS),
                          blocks_of(exprs, columns->extent, block_columns));
    for (int i = 0; i < PRODUCT_BATCH_AXES; i++) {
        JoinedAxes axis =
            i < product.batch.count ? product.batch.items[i] : (JoinedAxes){one, {zero, zero, zero}};
        const Expr own[] = {axis.extent, axis.strides[left], axis.strides[right], axis.strides[TARGET]};
        for (size_t j = 0; j < COUNT_OF(own); j++) print_add_size(draft, own[j]);
        items = expr_mul(exprs, items, axis.extent);
    }
    Expr height = expr_binary(exprs, EXPR_MIN, rows->extent, expr_integer(exprs, PRODUCT_BLOCK_ROWS));
    Expr width = expr_binary(exprs, EXPR_MIN, columns->extent, expr_integer(exprs, block_columns));
    print_add_step(draft, "", first, items,
                   expr_mul(exprs, expr_mul(exprs, height, depth->extent),
                            blocks_of(exprs, width, draft->target.lanes)));
    return true;
}
