/* Transposes of the linear operations, and reverse mode as a forward pass transposed. */
#include "compiler/diff/diff.h"

/* A cotangent is *guarded* if a `select` may have made it exactly zero. A product with it must then stay
 * zero, even if the other factor is NaN or infinite in the branch that was not taken. That costs a test, so
 * the guard records where the zero comes from: it is one of these, or 2 * the select's node + the branch. */
enum { UNGUARDED = 0, MIXED_GUARDS = 1 };

typedef struct {
    Values parts;
    uint32_t guard;
} Cotangent;

typedef struct {
    Graph *graph;
    Arena *arena;
    bool *linear; /* By node: it depends on a seed. */
    Cotangent *cotangents;
} Transposer;

static uint32_t merge_guards(const Transposer *transposer, uint32_t a, uint32_t b) {
    if (a == UNGUARDED || b == UNGUARDED) return UNGUARDED;
    if (a == b) return a;
    /* The two branches of one select add up to its own cotangent, so the sum has that one's guard. */
    return a / 2 == b / 2 ? transposer->cotangents[a / 2].guard : MIXED_GUARDS;
}

/* Each row takes its own branch, so after a gather or a segment sum two branches no longer add up to the
 * whole. */
static uint32_t across_rows(uint32_t guard) { return guard == UNGUARDED ? UNGUARDED : MIXED_GUARDS; }

static void contribute(const Transposer *transposer, Value to, Value part, uint32_t guard) {
    if (!transposer->linear[to.id]) return;
    Cotangent *cotangent = &transposer->cotangents[to.id];
    if (ir_width(transposer->graph, to) == 1) part = ir_reduce_lanes(transposer->graph, OP_LANE_SUM, part);
    cotangent->guard = cotangent->parts.count ? merge_guards(transposer, cotangent->guard, guard) : guard;
    PUSH(transposer->arena, cotangent->parts, part);
}

static Value total(const Transposer *transposer, Value value) {
    const Values *parts = &transposer->cotangents[value.id].parts;
    Value sum = ir_combine(transposer->graph, parts->items, NULL, parts->count);
    return ir_splat(transposer->graph, sum, ir_width(transposer->graph, value));
}

static void transpose_linear(const Transposer *transposer, Value value, Value cotangent, uint32_t guard) {
    Graph *graph = transposer->graph;
    Linear linear = ir_linear_of(graph, value);
    size_t rows = ir_key_rows(graph, linear.key), depth = ir_linear_depth(graph, linear), first = 0;
    Arena *arena = arena_create(graph->trap);
    for (size_t i = 0; i < linear.count; i++) {
        uint32_t width = ir_width(graph, linear.inputs[i]);
        double *matrix = arena_allocate(arena, rows * linear.width, width * sizeof *matrix);
        for (size_t row = 0; row < rows; row++)
            for (size_t lane = 0; lane < width; lane++)
                for (size_t column = 0; column < linear.width; column++)
                    matrix[(row * linear.width + column) * width + lane] =
                        linear.matrix[(row * depth + first + lane) * linear.width + column];
        contribute(transposer, linear.inputs[i],
                   ir_linear(graph, (Linear){linear.key, &cotangent, 1, matrix, width}), guard);
        first += width;
        arena_clear(arena);
    }
}

static void transpose_node(const Transposer *transposer, Value value) {
    Graph *graph = transposer->graph;
    const Node *node = ir_node(graph, value);
    const Value *args = node->args;
    Value cotangent = total(transposer, value), zero = ir_number(graph, 0);
    uint32_t guard = transposer->cotangents[value.id].guard;
    switch (node->op) {
    case OP_SPLAT:
    case OP_KEEP: contribute(transposer, args[0], cotangent, guard); break;
    case OP_COMBINE:
        for (uint32_t i = 0; i < node->arity; i++)
            contribute(transposer, args[i], ir_scale(graph, cotangent, node->coefficients[i]), guard);
        break;
    case OP_MUL:
    case OP_GUARDED_MUL: {
        int moving = transposer->linear[args[1].id];
        Op op = guard != UNGUARDED || node->op == OP_GUARDED_MUL ? OP_GUARDED_MUL : OP_MUL;
        contribute(transposer, args[moving], ir_binary(graph, op, cotangent, args[1 - moving]), guard);
        break;
    }
    case OP_SELECT:
        contribute(transposer, args[1], ir_select(graph, args[0], cotangent, zero), 2 * value.id);
        contribute(transposer, args[2], ir_select(graph, args[0], zero, cotangent), 2 * value.id + 1);
        break;
    case OP_LANE_SUM:
        contribute(transposer, args[0], ir_splat(graph, cotangent, ir_width(graph, args[0])), guard);
        break;
    case OP_GATHER:
        contribute(transposer, args[0], ir_segment(graph, OP_SEGMENT_SUM, cotangent, args[1]),
                   across_rows(guard));
        break;
    case OP_SEGMENT_SUM:
        contribute(transposer, args[0], ir_gather(graph, cotangent, args[1]), across_rows(guard));
        break;
    case OP_LINEAR: transpose_linear(transposer, value, cotangent, guard); break;
    default: trap_raise(graph->trap, GRADYN_INTERNAL_ERROR, "%s has no transpose", ir_ops[node->op].name);
    }
}

void diff_transpose(Graph *graph, const Value *seeds, Value *seed_cotangents, size_t seed_count,
                    const Value *results, const Value *cotangents, size_t result_count) {
    Arena *arena = arena_create(graph->trap);
    size_t nodes = graph->nodes.count;
    Transposer transposer = {graph, arena, NEW(arena, bool, nodes), NEW(arena, Cotangent, nodes)};
    for (size_t i = 0; i < seed_count; i++) transposer.linear[seeds[i].id] = true;
    for (size_t id = 1; id < nodes; id++) {
        const Node *node = graph->nodes.items[id];
        for (uint32_t i = 0; i < node->arity; i++)
            transposer.linear[id] |= transposer.linear[node->args[i].id];
    }
    for (size_t i = 0; i < result_count; i++) contribute(&transposer, results[i], cotangents[i], UNGUARDED);
    for (uint32_t id = (uint32_t)nodes - 1; id > 0; id--)
        if (transposer.cotangents[id].parts.count && graph->nodes.items[id]->op != OP_INPUT)
            transpose_node(&transposer, (Value){id});
    for (size_t i = 0; i < seed_count; i++) seed_cotangents[i] = total(&transposer, seeds[i]);
    arena_clear(arena);
}

void diff_gradient(Graph *graph, Value result, const Value *inputs, Value *gradients, size_t count) {
    Value *seeds = NEW(graph->arena, Value, count), tangent, one = ir_number(graph, 1);
    for (size_t i = 0; i < count; i++)
        seeds[i] = ir_input(graph, (Input){.name = "seed",
                                           .role = ROLE_SEED,
                                           .domain = ir_node(graph, inputs[i])->domain,
                                           .width = ir_width(graph, inputs[i])});
    diff_forward(graph, inputs, seeds, count, &result, &tangent, 1);
    diff_transpose(graph, seeds, gradients, count, &tangent, &one, 1);
}
