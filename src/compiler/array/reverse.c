/* The reverse derivative of an array program.
 *
 * A loop is undone by a second one that runs backwards. Each of its turns takes the first loop's variables
 * from their tapes, computes what it needs of the body again, and carries the cotangents on. */
#include "compiler/array/array.h"

/* A cotangent that is still being added up. What reads have to give back is written into the sum at the end,
 * so that a read of one row costs one row. */
typedef struct {
    Array dense;
    LIST(Writing) writings;
    bool masked;    /* Some of it is zero because a branch was not taken. */
    Array *carried; /* For a loop: the cotangent of each result. */
} Adjoint;

/* One scope's. */
typedef struct {
    Arrays *arrays;
    Activity *activity;
    Interner numbers;
    LIST(Adjoint *) adjoints;
    bool masked; /* That of the cotangent at hand. */
} Pulling;

static Adjoint *adjoint_of(Pulling *pulling, Array a) {
    Arena *arena = pulling->activity->arena;
    uint32_t number = intern(&pulling->numbers, &a, sizeof a);
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): the list holds pointers. */
    if (number == pulling->adjoints.count) PUSH(arena, pulling->adjoints, NEW(arena, Adjoint, 1));
    return pulling->adjoints.items[number];
}

static void give(Pulling *pulling, Array a, Array cotangent) {
    if (!cotangent.id || !activity_of(pulling->activity, a)) return;
    Arrays *arrays = pulling->arrays;
    Adjoint *adjoint = adjoint_of(pulling, a);
    adjoint->dense =
        rule_sum(arrays, adjoint->dense, array_broadcast(arrays, cotangent, array_dims(arrays, a)));
    adjoint->masked |= pulling->masked;
}

/* The whole cotangent, added to `start`. */
static Array total(Pulling *pulling, Array a, Array start) {
    const Adjoint *adjoint = adjoint_of(pulling, a);
    Array sum = rule_sum(pulling->arrays, start, adjoint->dense);
    for (size_t i = 0; i < adjoint->writings.count; i++) {
        Writing writing = adjoint->writings.items[i];
        writing.base = rule_or_zeros(pulling->arrays, sum, a);
        sum = array_write(pulling->arrays, writing);
    }
    return sum;
}

/* Gives a view's source the cotangent, times `factor` if there is one, summed over the axes that the view
 * adds. */
static void pull_view(Pulling *pulling, const ArrayNode *view, Array cotangent, Array factor) {
    Arrays *arrays = pulling->arrays;
    Dims source = array_dims(arrays, view->args[0]);
    uint32_t added = (1U << view->dims.rank) - 1;
    for (int axis = 0; axis < source.rank; axis++)
        if (view->axes[axis] >= 0) added &= ~(1U << view->axes[axis]);
    Array sum = factor.id ? array_contract(arrays, cotangent, factor, added)
                          : array_reduce(arrays, EXPR_ADD, cotangent, added);
    int8_t axes[ARRAY_RANK] = {0};
    for (int axis = 0; axis < source.rank; axis++)
        if (view->axes[axis] >= 0)
            axes[__builtin_popcount(~added & ((1U << view->axes[axis]) - 1))] = (int8_t)axis;
    give(pulling, view->args[0], array_view(arrays, sum, source, axes));
}

static void pull_reduce(Pulling *pulling, Array a, Array cotangent) {
    Arrays *arrays = pulling->arrays;
    const ArrayNode *node = array_node(arrays, a);
    Array spread = array_spread(arrays, cotangent, array_dims(arrays, node->args[0]), node->detail);
    if (node->op != EXPR_ADD) {
        pulling->masked = true;
        spread = array_binary(arrays, EXPR_GUARDED_MUL, rule_shares(arrays, a, NULL), spread);
    }
    if (node->operands == 1) give(pulling, node->args[0], spread);
    for (uint32_t i = 0; node->operands == 2 && i < 2; i++) {
        const ArrayNode *factor = array_node(arrays, node->args[i]);
        if (!activity_of(pulling->activity, node->args[i])) continue;
        if (factor->kind == ARRAY_VIEW)
            pull_view(pulling, factor, spread, node->args[1 - i]);
        else
            give(pulling, node->args[i], array_binary(arrays, EXPR_MUL, spread, node->args[1 - i]));
    }
}

/* Between short axes, each position sums what was picked from it. That needs no memory. */
static void pull_short_pick(Pulling *pulling, const ArrayNode *node, Array cotangent) {
    Arrays *arrays = pulling->arrays;
    int axis = (int)node->detail - 1;
    Dims joint = node->dims;
    dims_add(arrays, &joint, array_dims(arrays, node->args[0]).at[axis]);
    uint32_t last = 1U << node->dims.rank;
    Array picked = array_binary(arrays, EXPR_EQUAL, array_spread(arrays, node->args[1 + axis], joint, last),
                                array_positions(arrays, joint, node->dims.rank));
    Array terms = array_select(arrays, picked, array_spread(arrays, cotangent, joint, last),
                               array_number(arrays, TYPE_REAL, 0));
    give(pulling, node->args[0],
         array_move_axis(arrays, array_reduce(arrays, EXPR_ADD, terms, 1U << axis), node->dims.rank - 1,
                         axis));
}

static void pull_read(Pulling *pulling, const ArrayNode *node, Array cotangent) {
    Arrays *arrays = pulling->arrays;
    Dims source = array_dims(arrays, node->args[0]);
    if (node->detail && node->dims.rank < ARRAY_RANK && array_is_short(arrays, source.at[node->detail - 1]) &&
        array_is_short(arrays, node->dims.at[node->detail - 1])) {
        pull_short_pick(pulling, node, cotangent);
        return;
    }
    Writing writing = {EXPR_ADD, .values = cotangent};
    memcpy(writing.indices, node->args + 1, (size_t)source.rank * sizeof *writing.indices);
    Adjoint *adjoint = adjoint_of(pulling, node->args[0]);
    PUSH(pulling->activity->arena, adjoint->writings, writing);
    adjoint->masked |= pulling->masked;
}

static void pull_write(Pulling *pulling, Array a, Array cotangent) {
    Arrays *arrays = pulling->arrays;
    const ArrayNode *node = array_node(arrays, a);
    Writing writing = rule_writing(node);
    Array base = writing.base, values = writing.values, zero = array_number(arrays, TYPE_REAL, 0);
    Dims dims = array_dims(arrays, values);
    Array taken =
        array_select(arrays, writing.mask, array_gather(arrays, cotangent, dims, writing.indices), zero);
    if (node->op == EXPR_MAX || node->op == EXPR_MIN) {
        Array base_share, shares = rule_shares(arrays, a, &base_share);
        taken = array_binary(arrays, EXPR_GUARDED_MUL, shares, taken);
        cotangent = array_binary(arrays, EXPR_GUARDED_MUL, base_share, cotangent);
    } else if (node->op == EXPR_NUMBER && !(node->access & ACCESS_FRESH)) {
        writing.base = cotangent;
        writing.values = array_broadcast(arrays, zero, dims);
        cotangent = array_write(arrays, writing);
    }
    pulling->masked |= node->op != EXPR_ADD && !(node->access & ACCESS_FRESH);
    give(pulling, values, taken);
    give(pulling, base, cotangent);
}

static void pull_scope(Pulling *pulling, ArrayList scope);

/* A loop that ends by a condition is run again, for the turns that it took, and this time with tapes. */
static Array with_tapes(Arrays *arrays, Array a) {
    ArrayLoop loop = *array_node(arrays, a)->loop;
    if (!loop.condition) return a;
    loop.turns = array_as_size(arrays, array_result(arrays, a, 0));
    loop.condition = 0;
    return array_taped_loop(arrays, loop);
}

typedef LIST(Carry) Carries;

/* The carries that give the variables the values of each turn, from the last to the first. */
static Carries replay(Arrays *arrays, Array taped) {
    const ArrayLoop *loop = array_node(arrays, taped)->loop;
    Carries carries = {0};
    Array turn = loop->carries[0].variable;
    Carry counter = {turn, array_scalar(arrays, TYPE_INDEX, expr_shift(arrays->exprs, loop->turns, -1)),
                     .next = array_with_number(arrays, EXPR_SUB, turn, 1)};
    PUSH(arrays->arena, carries, counter);
    for (const Carry *carry = loop->carries; carry < loop->carries + loop->count; carry++) {
        if (!carry->tape) continue;
        Array tape = array_result(arrays, taped, carry->tape);
        Carry again = {carry->variable,
                       array_take(arrays, tape, 0, array_with_number(arrays, EXPR_MAX, counter.first, 0)),
                       .next =
                           array_take(arrays, tape, 0, array_with_number(arrays, EXPR_MAX, counter.next, 0))};
        PUSH(arrays->arena, carries, again);
    }
    return carries;
}

static void pull_loop(Pulling *pulling, Array a, const Array *carried) {
    Arrays *arrays = pulling->arrays;
    Arena *arena = pulling->activity->arena;
    const ArrayLoop *loop = array_node(arrays, a)->loop;
    ArrayList outside = {0}, body = activity_enter(pulling->activity, loop, &outside), receivers = {0},
              variables = {0};
    Array taped = with_tapes(arrays, a);
    Carries carries = replay(arrays, taped);
    size_t first = carries.count;
    uint32_t own = loop->count;
    for (uint32_t i = loop->count; i-- > 0;)
        if (loop->carries[i].tape) own = loop->carries[i].tape;
    Pulling inner = {arrays, pulling->activity, .numbers.arena = arena, .masked = pulling->masked};
    for (uint32_t i = 0; i < own; i++) {
        const Carry *carry = &loop->carries[i];
        if (!activity_of(pulling->activity, carry->variable)) continue;
        Carry back = {array_carry(arrays, loop->depth, carry->variable),
                      .first = rule_or_zeros(arrays, carried[i], carry->variable)};
        /* A variable that no result needs has a cotangent of zero in the last turn. */
        inner.masked = pulling->masked || !carried[i].id;
        give(&inner, carry->next, back.variable);
        PUSH(arena, carries, back);
        PUSH(arena, receivers, carry->first);
        PUSH(arena, variables, carry->variable);
    }
    pull_scope(&inner, body);
    for (size_t i = 0; i < variables.count; i++)
        carries.items[first + i].next =
            rule_or_zeros(arrays, total(&inner, variables.items[i], (Array){0}), variables.items[i]);
    /* What the body reads from outside gets the sum over the turns. */
    for (size_t i = 0; i < inner.adjoints.count; i++) {
        Array read = *(const Array *)inner.numbers.keys.items[i].bytes;
        if (array_depth(array_node(arrays, read)) >= loop->depth) continue;
        Carry sum = {array_carry(arrays, loop->depth, read),
                     .first = rule_or_zeros(arrays, (Array){0}, read)};
        sum.next = total(&inner, read, sum.variable);
        pulling->masked |= inner.adjoints.items[i]->masked;
        PUSH(arena, carries, sum);
        PUSH(arena, receivers, read);
    }
    Array back = array_loop(arrays, (ArrayLoop){loop->depth, array_node(arrays, taped)->loop->turns,
                                                .count = (uint32_t)carries.count, .carries = carries.items});
    for (size_t i = 0; i < receivers.count; i++)
        give(pulling, receivers.items[i], array_result(arrays, back, (uint32_t)(first + i)));
}

static void pull_result(Pulling *pulling, const ArrayNode *node, Array cotangent) {
    Adjoint *loop = adjoint_of(pulling, node->args[0]);
    if (!loop->carried)
        loop->carried =
            NEW(pulling->activity->arena, Array, array_node(pulling->arrays, node->args[0])->loop->count);
    loop->carried[node->detail] = cotangent;
    loop->masked |= pulling->masked;
}

static void pull(Pulling *pulling, Array a, Array cotangent) {
    Arrays *arrays = pulling->arrays;
    const ArrayNode *node = array_node(arrays, a);
    bool guarded = pulling->masked;
    switch (node->kind) {
    case ARRAY_APPLY:
        pulling->masked |= node->op == EXPR_SELECT || node->op == EXPR_MAX || node->op == EXPR_MIN;
        for (uint32_t i = 0; i < node->operands; i++)
            if (activity_of(pulling->activity, node->args[i]))
                give(pulling, node->args[i], rule_apply(arrays, a, i, cotangent, guarded));
        break;
    case ARRAY_VIEW: pull_view(pulling, node, cotangent, (Array){0}); break;
    case ARRAY_RESHAPE:
        give(pulling, node->args[0], array_reshape(arrays, cotangent, array_dims(arrays, node->args[0])));
        break;
    case ARRAY_REDUCE: pull_reduce(pulling, a, cotangent); break;
    case ARRAY_CUMULATE:
        give(pulling, node->args[0],
             array_cumulate(arrays, cotangent, (int)node->detail / 2, !(node->detail % 2)));
        break;
    case ARRAY_READ: pull_read(pulling, node, cotangent); break;
    case ARRAY_WRITE: pull_write(pulling, a, cotangent); break;
    case ARRAY_RESULT: pull_result(pulling, node, cotangent); break;
    default: give(pulling, node->args[0], cotangent); break;
    }
}

static void pull_scope(Pulling *pulling, ArrayList scope) {
    for (size_t i = scope.count; i-- > 0;) {
        Array a = scope.items[i];
        if (!array_node(pulling->arrays, a)->operands || !activity_of(pulling->activity, a)) continue;
        const Adjoint *adjoint = adjoint_of(pulling, a);
        Array cotangent = total(pulling, a, (Array){0});
        pulling->masked = adjoint->masked;
        if (adjoint->carried) pull_loop(pulling, a, adjoint->carried);
        if (cotangent.id) pull(pulling, a, cotangent);
    }
}

void array_reverse(Arrays *arrays, const Array *of, const Array *seeds, size_t seed_count, const Array *by,
                   Array *gradients, size_t count) {
    Arena *arena = arena_create(arrays->trap);
    Activity activity = {arrays, .arena = arena};
    Pulling pulling = {arrays, &activity, .numbers.arena = arena};
    for (size_t i = 0; i < count; i++)
        if (by[i].id) activity_set(&activity, by[i], true);
    ArrayList scope = array_scope(arrays, arena, 0, of, seed_count, NULL);
    activity_spread(&activity, scope);
    for (size_t i = 0; i < seed_count; i++) give(&pulling, of[i], seeds[i]);
    pull_scope(&pulling, scope);
    for (size_t i = 0; i < count; i++) gradients[i] = by[i].id ? total(&pulling, by[i], (Array){0}) : by[i];
    arena_clear(arena);
}
