/* The forward derivative of an array program. A loop gets a further carry for each tangent. */
#include "compiler/array/array.h"

typedef struct {
    Arrays *arrays;
    Activity activity;
    /* By number. That of a loop is the loop with its tangents, whose carries follow in the same order. */
    ArrayList tangents;
} Pushing;

static Array tangent_of(const Pushing *pushing, Array a) {
    return activity_of(&pushing->activity, a) && a.id < pushing->tangents.count
               ? pushing->tangents.items[a.id]
               : (Array){0};
}

static void set_tangent(Pushing *pushing, Array a, Array tangent) {
    while (pushing->tangents.count <= a.id) PUSH(pushing->activity.arena, pushing->tangents, (Array){0});
    pushing->tangents.items[a.id] = tangent;
}

static Array push_reduce(const Pushing *pushing, Array a) {
    Arrays *arrays = pushing->arrays;
    const ArrayNode *node = array_node(arrays, a);
    Array sum = {0};
    for (uint32_t i = 0; i < node->operands; i++) {
        Array change = tangent_of(pushing, node->args[i]);
        if (!change.id) continue;
        if (node->op != EXPR_ADD)
            change = array_binary(arrays, EXPR_GUARDED_MUL, rule_shares(arrays, a, NULL), change);
        sum = rule_sum(arrays, sum,
                       node->operands == 1 ? array_reduce(arrays, EXPR_ADD, change, node->detail)
                       : i                 ? array_contract(arrays, node->args[0], change, node->detail)
                                           : array_contract(arrays, change, node->args[1], node->detail));
    }
    return sum;
}

static Array push_write(const Pushing *pushing, Array a) {
    Arrays *arrays = pushing->arrays;
    Writing writing = rule_writing(array_node(arrays, a));
    Array base = tangent_of(pushing, writing.base), values = tangent_of(pushing, writing.values);
    if (!values.id && (!base.id || writing.op == EXPR_ADD || writing.access & ACCESS_FRESH)) return base;
    writing.base = rule_or_zeros(arrays, base, writing.base);
    writing.values = rule_or_zeros(arrays, values, writing.values);
    if (writing.op == EXPR_MAX || writing.op == EXPR_MIN) {
        Array base_share, shares = rule_shares(arrays, a, &base_share);
        writing.op = EXPR_ADD;
        writing.base = array_binary(arrays, EXPR_GUARDED_MUL, base_share, writing.base);
        writing.values = array_binary(arrays, EXPR_GUARDED_MUL, shares, writing.values);
    }
    return array_write(arrays, writing);
}

static void push_scope(Pushing *pushing, ArrayList scope);

/* Each carry gets a second, so that they are easy to find. Those of carries with no tangent are never used.
 */
static Array push_loop(Pushing *pushing, const ArrayLoop *given) {
    Arrays *arrays = pushing->arrays;
    ArrayLoop loop = *given;
    ArrayList body = activity_enter(&pushing->activity, given, NULL);
    loop.carries = NEW(pushing->activity.arena, Carry, 2 * (size_t)given->count);
    loop.count *= 2;
    for (uint32_t i = 0; i < given->count; i++) {
        Carry *own = &loop.carries[i], *added = own + given->count;
        *own = given->carries[i];
        if (!activity_of(&pushing->activity, own->variable)) continue;
        added->first = rule_or_zeros(arrays, tangent_of(pushing, own->first), own->variable);
        added->variable = array_carry(arrays, loop.depth, own->variable);
        set_tangent(pushing, own->variable, added->variable);
    }
    push_scope(pushing, body);
    for (uint32_t i = 0; i < given->count; i++) {
        Carry *own = &loop.carries[i], *added = own + given->count;
        if (added->variable.id)
            added->next = rule_or_zeros(arrays, tangent_of(pushing, own->next), own->variable);
        else
            *added = array_counter(arrays, loop.depth);
    }
    return array_loop(arrays, loop);
}

static Array push_result(const Pushing *pushing, const ArrayNode *node) {
    Arrays *arrays = pushing->arrays;
    Array loop = tangent_of(pushing, node->args[0]);
    Array tangent = array_result(arrays, loop, array_node(arrays, loop)->loop->count / 2 + node->detail);
    return array_type(arrays, tangent) == TYPE_REAL ? tangent : (Array){0};
}

static Array push(Pushing *pushing, Array a) {
    Arrays *arrays = pushing->arrays;
    const ArrayNode *node = array_node(arrays, a);
    Array change = tangent_of(pushing, node->args[0]), sum = {0};
    switch (node->kind) {
    case ARRAY_APPLY:
        for (uint32_t i = 0; i < node->operands; i++)
            if ((change = tangent_of(pushing, node->args[i])).id)
                sum = rule_sum(arrays, sum, rule_apply(arrays, a, i, change, false));
        return sum;
    case ARRAY_REDUCE: return push_reduce(pushing, a);
    case ARRAY_WRITE: return push_write(pushing, a);
    case ARRAY_LOOP: return push_loop(pushing, node->loop);
    default: break;
    }
    if (!change.id) return change;
    switch (node->kind) {
    case ARRAY_VIEW: return array_view(arrays, change, node->dims, node->axes);
    case ARRAY_RESHAPE: return array_reshape(arrays, change, node->dims);
    case ARRAY_CUMULATE: return array_cumulate(arrays, change, (int)node->detail / 2, node->detail % 2);
    case ARRAY_READ: return array_gather(arrays, change, node->dims, node->args + 1);
    case ARRAY_RESULT: return push_result(pushing, node);
    default: return change;
    }
}

static void push_scope(Pushing *pushing, ArrayList scope) {
    Arrays *arrays = pushing->arrays;
    for (const Array *a = scope.items; a < scope.items + scope.count; a++) {
        const ArrayNode *node = array_node(arrays, *a);
        if (!node->operands || !activity_of(&pushing->activity, *a)) continue;
        Array tangent = push(pushing, *a);
        set_tangent(pushing, *a,
                    tangent.id && node->kind != ARRAY_LOOP ? array_broadcast(arrays, tangent, node->dims)
                                                           : tangent);
    }
}

void array_forward(Arrays *arrays, const Array *by, const Array *seeds, size_t seed_count, const Array *of,
                   Array *tangents, size_t count) {
    Arena *arena = arena_create(arrays->trap);
    Pushing pushing = {arrays, .activity = {arrays, .arena = arena}};
    for (size_t i = 0; i < seed_count; i++) {
        if (!seeds[i].id) continue;
        activity_set(&pushing.activity, by[i], true);
        set_tangent(&pushing, by[i], seeds[i]);
    }
    ArrayList scope = array_scope(arrays, arena, 0, of, count, NULL);
    activity_spread(&pushing.activity, scope);
    push_scope(&pushing, scope);
    for (size_t i = 0; i < count; i++) tangents[i] = tangent_of(&pushing, of[i]);
    arena_clear(arena);
}
