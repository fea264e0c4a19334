/* The loops of one kernel: which axes are joined, which are unrolled, and which runs a vector at a time. */
#include "compiler/array/kernels.h"

/* Limits on copies of a kernel's body: for axes whose positions decide what is computed, for tiny ones, and
 * on the instructions of all copies together. */
enum { MOST_WISHED = 128, MOST_TINY = 16, MOST_CODE = 4000, SMALL_TABLE = 4096 };
/* The sums that fit in registers beside their operands, and those along one axis. */
enum { MOST_SUMS = 12, MOST_IN_LINE = 8 };

typedef struct {
    ArrayDraft *draft;
    Exprs *exprs;
    ArrayJob job;
    Array array;
    const ArrayNode *node;
    Dims dims;              /* Of the loops. An axis that has been joined to a later one has the extent 1. */
    Expr index[ARRAY_RANK]; /* For the first copy. */
    uint32_t inner;         /* As bits, the axes that one thread runs through. */
    /* By axis: the copies of the body, how far they lie apart, and the extent of the loop that is left. */
    int64_t copies[ARRAY_RANK], spacing[ARRAY_RANK];
    ArrayAxis loops[ARRAY_RANK];
    int64_t all_copies;
} Nesting;

static ArrayKind kind_of(const Nesting *nesting) {
    ArrayKind kind = nesting->node->kind;
    bool has_own_loops = kind == ARRAY_WRITE || kind == ARRAY_CUMULATE || kind == ARRAY_REDUCE;
    return nesting->job == JOB_COMPUTE && has_own_loops ? kind : ARRAY_APPLY;
}

static Expr operand_entry(const Nesting *nesting, uint32_t operand, const Expr *index) {
    Array a = nesting->node->args[operand];
    Expr entry = array_entry(&nesting->draft->entries, a, index);
    uint32_t wrapping = array_wrapping(array_type(nesting->draft->arrays, a));
    return wrapping ? expr_wrap(nesting->exprs, entry, wrapping) : entry;
}

/* What the kernel does at one position. */
static ArrayStore store_at(const Nesting *nesting, const Expr *index) {
    const ArrayNode *node = nesting->node;
    Entries *entries = &nesting->draft->entries;
    Expr place[ARRAY_RANK];
    memcpy(place, index, sizeof place);
    ArrayStore store = {.mask = expr_truth(nesting->exprs, true)};
    switch (kind_of(nesting)) {
    case ARRAY_WRITE:
        for (int axis = 0; axis < node->dims.rank; axis++)
            place[axis] = operand_entry(nesting, WRITE_INDICES + (uint32_t)axis, index);
        store.value = operand_entry(nesting, WRITE_VALUES, index);
        store.mask = operand_entry(nesting, WRITE_MASK, index);
        break;
    case ARRAY_CUMULATE:
        if (node->detail % 2)
            place[node->detail / 2] =
                expr_sub(nesting->exprs, expr_shift(nesting->exprs, node->dims.at[node->detail / 2], -1),
                         index[node->detail / 2]);
        store.value = operand_entry(nesting, 0, place);
        break;
    case ARRAY_REDUCE:
        for (int axis = 0, kept = 0; axis < nesting->dims.rank; axis++)
            if (!(node->detail >> axis & 1)) place[kept++] = index[axis];
        store.value = operand_entry(nesting, 0, index);
        if (node->operands > 1)
            store.value =
                expr_binary(nesting->exprs, EXPR_MUL, store.value, operand_entry(nesting, 1, index));
        break;
    default:
        store.value = nesting->job == JOB_COMPUTE ? array_own_entry(entries, nesting->array, index)
                                                  : array_entry(entries, nesting->array, index);
    }
    store.address = array_address(nesting->draft->arrays, &node->dims, place);
    return store;
}

/* What one copy of the body holds. */
typedef struct {
    int64_t cost;
    uint32_t
        wished;  /* As bits, the axes whose position decides between formulas, or meets a sparse constant. */
    Expr stored; /* The address. */
    LIST(Expr) loads;
} BodySurvey;

static bool is_sparse(const Arrays *arrays, Array a) {
    const ArrayNode *node = array_node(arrays, a);
    int64_t size, zeros = 0;
    if (node->kind != ARRAY_CONSTANT ||
        !expr_is_integer(arrays->exprs, dims_size(arrays, &node->dims), &size) || size > SMALL_TABLE)
        return false;
    for (int64_t i = 0; i < size; i++) zeros += node->numbers[i] == 0;
    return node->type != TYPE_REAL || 2 * zeros >= size;
}

static BodySurvey survey(const Nesting *nesting) {
    Arena *arena = nesting->draft->scratch;
    ArrayStore store = store_at(nesting, nesting->index);
    BodySurvey found = {0};
    Interner seen = {.arena = arena};
    intern(&seen, &store.value, sizeof(Expr));
    intern(&seen, &store.mask, sizeof(Expr));
    intern(&seen, &store.address, sizeof(Expr));
    found.stored = store.address;
    for (size_t next = 0; next < seen.keys.count; next++) {
        Expr expr = *(const Expr *)seen.keys.items[next].bytes;
        const ExprNode *node = expr_node(nesting->exprs, expr);
        if (!node->loops || node->op == EXPR_INDEX) continue;
        found.cost += node->sort == SORT_INTEGER && !node->loads ? 0 : expr_ops[node->op].cost;
        bool decides = node->sort == SORT_TRUTH && !node->loads && !node->sizes;
        if (node->op == EXPR_LOAD) {
            PUSH(arena, found.loads, expr);
            decides = !expr_node(nesting->exprs, node->args[0])->loads &&
                      is_sparse(nesting->draft->arrays, (Array){node->detail});
        }
        if (decides) found.wished |= node->loops;
        for (uint32_t i = 0; i < node->arity; i++) intern(&seen, &node->args[i], sizeof(Expr));
    }
    return found;
}

static bool is_loop(const Nesting *nesting, int axis) {
    return !expr_equals(nesting->exprs, nesting->loops[axis].extent, 1);
}

static void set_loop(Nesting *nesting, int axis, Expr extent) {
    nesting->index[axis] = expr_index(nesting->exprs, (uint32_t)axis, extent);
    nesting->loops[axis] = (ArrayAxis){nesting->index[axis], extent, 1};
}

/* Two axes become one loop if the body treats them as the digits of one index. */
static void join_axes(Nesting *nesting, uint32_t apart) {
    Exprs *exprs = nesting->exprs;
    for (int axis = nesting->dims.rank, later = -1; axis-- > 0;) {
        if (!is_loop(nesting, axis)) continue;
        bool may = later >= 0 && !(apart >> axis & 1) && !(apart >> later & 1) &&
                   (nesting->inner >> axis & 1) == (nesting->inner >> later & 1);
        if (may) {
            Expr trial[ARRAY_RANK], extent = nesting->loops[later].extent;
            memcpy(trial, nesting->index, sizeof trial);
            trial[later] = expr_add(exprs, expr_mul(exprs, trial[axis], extent), trial[later]);
            trial[axis] = expr_integer(exprs, 0);
            ArrayStore apiece = store_at(nesting, nesting->index), joined = store_at(nesting, trial);
            if (!memcmp(&apiece, &joined, sizeof joined)) {
                set_loop(nesting, later, expr_mul(exprs, nesting->loops[axis].extent, extent));
                set_loop(nesting, axis, expr_integer(exprs, 1));
                continue;
            }
        }
        later = axis;
    }
}

/* The extent of a loop, or 0 if it depends on sizes. */
static int64_t fixed_extent(const Nesting *nesting, int axis) {
    int64_t extent;
    return expr_is_integer(nesting->exprs, nesting->loops[axis].extent, &extent) ? extent : 0;
}

/* Gives an axis so many copies of the body, which must divide its extent. */
static void unroll(Nesting *nesting, int axis, int64_t copies) {
    set_loop(nesting, axis, expr_integer(nesting->exprs, fixed_extent(nesting, axis) / copies));
    nesting->index[axis] =
        expr_mul(nesting->exprs, nesting->index[axis], expr_integer(nesting->exprs, copies));
    nesting->copies[axis] = copies;
    nesting->all_copies *= copies;
}

/* Unrolls those of the axes that have at most `longest` positions, while the copies stay within `most`. */
static void unroll_all(Nesting *nesting, uint32_t axes, int64_t longest, int64_t most) {
    for (int axis = nesting->dims.rank; axis-- > 0;) {
        int64_t extent = fixed_extent(nesting, axis);
        if (axes >> axis & 1 && extent > 1 && extent <= longest && nesting->all_copies * extent <= most)
            unroll(nesting, axis, extent);
    }
}

VectorLoad nest_vector_load(const ArrayDraft *draft, const ExprNode *load, Expr index) {
    Exprs *exprs = draft->arrays->exprs;
    const ArrayNode *array = array_node(draft->arrays, (Array){load->detail});
    Expr slope, rest;
    int64_t step, size;
    if (!expr_is_affine(exprs, load->args[0], index, &slope, &rest) ||
        !expr_is_integer(exprs, slope, &step) || step < 1)
        return (VectorLoad){0};
    if (step > 1 && array->kind == ARRAY_CONSTANT &&
        expr_is_integer(exprs, dims_size(draft->arrays, &array->dims), &size) && size % step == 0) {
        /* As a matrix with rows of `step` entries, the lanes run down a column. */
        int64_t row =
            expr_node(exprs, rest)->op == EXPR_POLYNOMIAL ? expr_node(exprs, rest)->constant / step : 0;
        Expr column = expr_shift(exprs, rest, -row * step);
        if (expr_proves_order(exprs, expr_integer(exprs, 0), column) &&
            expr_proves_order(exprs, column, expr_integer(exprs, step - 1)))
            return (VectorLoad){1,
                                expr_add_multiple(exprs, expr_shift(exprs, index, row), size / step, column),
                                {{load->detail},
                                 .depth = step,
                                 .width = size / step,
                                 .depth_stride = 1,
                                 .width_stride = step}};
    }
    return (VectorLoad){step <= 2 ? step : 0, .address = load->args[0]};
}

/* About the time of a lane's work, if this axis, or with -1 none, runs a vector at a time. */
static double vector_cost(const Nesting *nesting, const BodySurvey *body, int axis) {
    int64_t lanes = nesting->draft->target.lanes;
    uint32_t summed = 0;
    double turns = 1, cost = (double)body->cost + 1, lane_by_lane = 2 * (double)lanes;
    for (int other = 0; kind_of(nesting) == ARRAY_REDUCE && other < nesting->dims.rank; other++) {
        if (!(nesting->inner >> other & 1) || !is_loop(nesting, other)) continue;
        summed |= 1U << other;
        turns *= fixed_extent(nesting, other) ? (double)fixed_extent(nesting, other) : 256;
    }
    if (axis < 0) return cost;
    Expr index = nesting->loops[axis].index, slope, rest;
    for (size_t i = 0; i < body->loads.count; i++) {
        const ExprNode *load = expr_node(nesting->exprs, body->loads.items[i]);
        int64_t step = load->loops >> axis & 1 ? nest_vector_load(nesting->draft, load, index).step : 1;
        cost += (step ? 2 * (double)(step - 1) : lane_by_lane) / (load->loops & summed ? 1 : turns);
    }
    if (!(summed >> axis & 1) && !(expr_is_affine(nesting->exprs, body->stored, index, &slope, &rest) &&
                                   expr_equals(nesting->exprs, slope, 1)))
        cost += lane_by_lane / turns;
    if (summed >> axis & 1) cost += 8 * (double)lanes / turns;
    int64_t extent = fixed_extent(nesting, axis), vectors = (extent + lanes - 1) / lanes;
    return extent ? cost * (double)vectors / (double)extent : cost / (double)lanes * 1.05;
}

static int choose_vector(const Nesting *nesting, const BodySurvey *body, uint32_t barred) {
    int best = -1;
    if (nesting->draft->target.lanes_are_threads || nesting->node->type != TYPE_REAL) return best;
    for (int axis = nesting->dims.rank; axis-- > 0;)
        if (is_loop(nesting, axis) && !(barred >> axis & 1) &&
            vector_cost(nesting, body, axis) < vector_cost(nesting, body, best))
            best = axis;
    return best;
}

static int64_t largest_divisor(int64_t number, int64_t most) {
    while (most > 1 && number % most) most--;
    return most;
}

/* Whether a load that the inner loops repeat is the same along an axis, so that neighbours there can share
 * it. */
static bool shares_load(const Nesting *nesting, const BodySurvey *body, int axis) {
    for (size_t i = 0; i < body->loads.count; i++) {
        uint32_t loops = expr_node(nesting->exprs, body->loads.items[i])->loops;
        if (loops & nesting->inner && !(loops >> axis & 1)) return true;
    }
    return false;
}

/* The sums that an axis can give one thread, up to `most`. */
static int64_t possible_sums(const Nesting *nesting, int axis, int vector, int64_t most) {
    int64_t extent =
                nesting->inner >> axis & 1 || nesting->copies[axis] > 1 ? 0 : fixed_extent(nesting, axis),
            lanes = nesting->draft->target.lanes;
    if (axis == vector) extent = extent % lanes ? 0 : extent / lanes;
    return extent && most > 1 ? largest_divisor(extent, most) : 1;
}

static void give_sums(Nesting *nesting, int axis, int vector, int64_t sums) {
    if (sums > 1 && axis != vector) unroll(nesting, axis, sums);
    if (sums == 1 || axis != vector) return;
    nesting->all_copies *= nesting->copies[axis] = sums;
    nesting->spacing[axis] = nesting->draft->target.lanes;
    nesting->loops[axis].step *= sums;
}

/* A sum waits for its last addition, so a kernel keeps several going: a tile of them along up to two axes,
 * which share their loads. */
static void add_sums(Nesting *nesting, const BodySurvey *body, int vector) {
    int64_t room = body->cost > 24 ? 1 : MOST_SUMS, best[2] = {1, 1};
    for (int axis = 0; axis < nesting->dims.rank; axis++)
        room /= nesting->inner >> axis & 1 ? 1 : nesting->copies[axis];
    int axes[2] = {vector, vector};
    for (int second = 0; second < nesting->dims.rank; second++)
        for (int first = 0; first < nesting->dims.rank; first++) {
            bool may[2] = {first == vector || shares_load(nesting, body, first),
                           second != first && shares_load(nesting, body, second)};
            for (int64_t most = 1; may[0] && most <= room && most <= MOST_IN_LINE; most++) {
                int64_t one = possible_sums(nesting, first, vector, most),
                        other = may[1] ? possible_sums(nesting, second, vector, room / one < 2 ? 1 : 2) : 1;
                if (one * other <= best[0] * best[1]) continue;
                axes[0] = first, axes[1] = second;
                best[0] = one, best[1] = other;
            }
        }
    for (int i = 0; i < 2; i++) give_sums(nesting, axes[i], vector, best[i]);
}

/* For a writing that may name a place twice: the axes along which it might. On a CPU all axes after such a
 * one count too, which keeps them in their order. */
static uint32_t colliding_axes(const Nesting *nesting) {
    uint32_t axes = (1U << nesting->dims.rank) - 1;
    for (uint32_t i = WRITE_INDICES; i < nesting->node->operands; i++) {
        const ExprNode *index = expr_node(nesting->exprs, operand_entry(nesting, i, nesting->index));
        if (index->op == EXPR_INDEX) axes &= ~index->loops;
    }
    for (int axis = 0; axis < nesting->dims.rank; axis++)
        if (!is_loop(nesting, axis)) axes &= ~(1U << axis);
    return axes && !nesting->draft->target.lanes_are_threads ? ~((axes & -axes) - 1) : axes;
}

static void list_loops(const Nesting *nesting, int vector, ArrayKernel *kernel) {
    kernel->vector = -1;
    for (uint32_t inner = 0; inner < 2; inner++) {
        for (int axis = 0; axis < nesting->dims.rank; axis++)
            if ((nesting->inner >> axis & 1) == inner && axis != vector && is_loop(nesting, axis))
                kernel->loops[kernel->count++] = nesting->loops[axis];
        if (vector >= 0 && (nesting->inner >> vector & 1) == inner)
            kernel->loops[kernel->vector = kernel->count++] = nesting->loops[vector];
        if (!inner) kernel->outer = kernel->count;
    }
}

/* Copies along the axes of a reduction go into one store. */
static void list_stores(const Nesting *nesting, ArrayKernel *kernel) {
    Arena *arena = nesting->draft->scratch;
    Interner addresses = {.arena = arena};
    for (int64_t copy = 0; copy < nesting->all_copies; copy++) {
        Expr index[ARRAY_RANK] = {0};
        int64_t rest = copy;
        for (int axis = nesting->dims.rank; axis-- > 0; rest /= nesting->copies[axis])
            index[axis] = expr_shift(nesting->exprs, nesting->index[axis],
                                     rest % nesting->copies[axis] * nesting->spacing[axis]);
        ArrayStore store = store_at(nesting, index);
        size_t number = kernel->kind == STORE_TOTAL ? intern(&addresses, &store.address, sizeof(Expr))
                                                    : kernel->stores.count;
        if (number == kernel->stores.count)
            PUSH(arena, kernel->stores, store);
        else
            kernel->stores.items[number].value =
                expr_binary(nesting->exprs, kernel->op, kernel->stores.items[number].value, store.value);
    }
}

static ArrayKernel begin_kernel(Nesting *nesting, uint32_t buffer) {
    const ArrayNode *node = nesting->node;
    const Arrays *arrays = nesting->draft->arrays;
    ArrayKind kind = kind_of(nesting);
    nesting->dims = kind == ARRAY_APPLY
                        ? node->dims
                        : array_dims(arrays, node->args[kind == ARRAY_WRITE ? WRITE_VALUES : 0]);
    for (int axis = 0; axis < nesting->dims.rank; axis++) {
        set_loop(nesting, axis, nesting->dims.at[axis]);
        nesting->copies[axis] = nesting->spacing[axis] = 1;
    }
    ArrayKernel kernel = {.kind = kind == ARRAY_REDUCE     ? STORE_TOTAL
                                  : kind == ARRAY_CUMULATE ? STORE_RUNNING
                                                           : STORE_EACH,
                          .op = kind == ARRAY_APPLY ? EXPR_NUMBER : node->op,
                          .may_repeat = nesting->job == JOB_COMPUTE && kind != ARRAY_CUMULATE &&
                                        (kind != ARRAY_WRITE || node->op == EXPR_NUMBER),
                          .type = node->type,
                          .buffer = buffer,
                          .entries = dims_size(arrays, &node->dims)};
    if (kind == ARRAY_REDUCE) nesting->inner = node->detail;
    if (kind == ARRAY_CUMULATE) nesting->inner = 1U << node->detail / 2;
    if (kind == ARRAY_WRITE && !(node->access & ACCESS_UNIQUE)) {
        kernel.is_atomic =
            nesting->draft->target.lanes_are_threads && node->op == EXPR_ADD && node->type == TYPE_REAL;
        if (!kernel.is_atomic) nesting->inner = colliding_axes(nesting);
    }
    return kernel;
}

ArrayKernel nest_arrange(ArrayDraft *draft, ArrayJob job, Array a, uint32_t buffer) {
    Nesting nesting = {draft, draft->arrays->exprs, job, a, array_node(draft->arrays, a), .all_copies = 1};
    ArrayKernel kernel = begin_kernel(&nesting, buffer);
    uint32_t in_order = kernel.kind == STORE_RUNNING ? nesting.inner : 0;
    BodySurvey body = survey(&nesting);
    /* Unrolling one axis can show that another is worth it. */
    for (int64_t before = 0; before < nesting.all_copies; body = survey(&nesting)) {
        before = nesting.all_copies;
        unroll_all(&nesting, body.wished & ~in_order, ARRAY_SHORT, MOST_WISHED);
    }
    uint32_t unrolled = 0;
    for (int axis = 0; axis < nesting.dims.rank; axis++)
        unrolled |= (uint32_t)(nesting.copies[axis] > 1) << axis;
    if (!unrolled) join_axes(&nesting, in_order);
    int64_t affordable = MOST_CODE / (body.cost + 1);
    unroll_all(&nesting, ~in_order, ARRAY_TINY, affordable < MOST_TINY ? affordable : MOST_TINY);
    body = survey(&nesting);
    int vector = choose_vector(&nesting, &body, in_order);
    if (vector >= 0) nesting.loops[vector].step = draft->target.lanes;
    if (vector >= 0 && kernel.kind == STORE_TOTAL) add_sums(&nesting, &body, vector);
    list_loops(&nesting, vector, &kernel);
    list_stores(&nesting, &kernel);
    kernel.cost = (body.cost + 1) * nesting.all_copies;
    return kernel;
}
