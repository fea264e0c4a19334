/* Finding the functions of a pair's length, and replacing the costly ones with splines. */
#include <math.h>

#include "opt/opt.h"

enum { DEEPEST_SQUARES = 3, MOST_SQUARES = 3 };

typedef struct {
    Value definition; /* The same function of the sample, if the node depends on the length alone. */
    double squares;   /* Not 0 if the node is this multiple of the squared length. */
    bool costly;      /* It is wide, or comes from something wide. */
    bool switched; /* It has come through a switch since the last `linear`, so it may have flat stretches. */
} Radial;

typedef struct {
    const Potential *potential;
    Arena *arena;
    Radial *radial;       /* By node. */
    const bool *delicate; /* By node. */
    Value distance;
} Tabulator;

/* Adds up the multiples of each component's square. False if the value holds anything else. */
static bool collect_squares(const Potential *potential, Value value, double factor, int depth,
                            double squares[3]) {
    const Node *node = ir_node(potential->graph, value);
    if (node->op == OP_COMBINE && depth && node->arity <= MOST_SQUARES) {
        for (uint32_t i = 0; i < node->arity; i++)
            if (!collect_squares(potential, node->args[i], factor * node->coefficients[i], depth - 1,
                                 squares))
                return false;
        return true;
    }
    for (int axis = 0; node->op == OP_MUL && axis < 3; axis++)
        if (node->args[0].id == potential->vector[axis].id && node->args[1].id == node->args[0].id) {
            squares[axis] += factor;
            return true;
        }
    return false;
}

static bool is_step(Op op) {
    return op == OP_LESS || op == OP_LESS_EQUAL || op == OP_EQUAL || op == OP_SIGN || op == OP_FLOOR;
}

static bool is_switch(Op op) { return is_step(op) || op == OP_MAX || op == OP_MIN || op == OP_ABS; }

/* Whether the operation jumps, or is singular, at some exact value of this argument. */
static bool tells_apart(Op op, uint32_t argument) {
    if (op == OP_SELECT || op == OP_GUARDED_MUL || op == OP_POW) return argument == 0;
    return op == OP_DIV ? argument == 1 : is_step(op) || op == OP_SQRT || op == OP_LOG;
}

/* A table of a flat stretch is only nearly 0 or 1. Marks the nodes for which that could matter. */
static const bool *find_delicate(const Graph *graph, Arena *arena, const Value *results, size_t count) {
    const uint32_t *uses = ir_count_uses(graph, arena, results, count);
    bool *delicate = NEW(arena, bool, graph->nodes.count);
    for (size_t id = graph->nodes.count - 1; id > 0; id--) {
        const Node *node = graph->nodes.items[id];
        for (uint32_t i = 0; uses[id] && node->op != OP_LINEAR && i < node->arity; i++)
            delicate[node->args[i].id] |= delicate[id] || tells_apart(node->op, i);
    }
    return delicate;
}

static Radial classify(const Tabulator *tabulator, Value value) {
    Graph *graph = tabulator->potential->graph;
    Value sample = tabulator->potential->sample;
    const Node *node = ir_node(graph, value);
    if (!node->domain) return (Radial){.definition = value};
    double squares[3] = {0};
    if (collect_squares(tabulator->potential, value, 1, DEEPEST_SQUARES, squares) && squares[0] > 0 &&
        squares[0] == squares[1] && squares[0] == squares[2])
        return (Radial){ir_scale(graph, ir_mul(graph, sample, sample), squares[0]), .squares = squares[0]};
    if (node->op == OP_SQRT && tabulator->radial[node->args[0].id].squares > 0)
        return (Radial){.definition =
                            ir_scale(graph, sample, sqrt(tabulator->radial[node->args[0].id].squares))};

    if (node->op == OP_GATHER && node->args[1].id == tabulator->potential->reverse.id)
        return tabulator->radial[node->args[0].id];

    Radial radial = {.costly = node->width > 1 && node->op != OP_SPLAT, .switched = is_switch(node->op)};
    Value *definitions = NEW(tabulator->arena, Value, node->arity);
    for (uint32_t i = 0; i < node->arity; i++) {
        const Radial *arg = &tabulator->radial[node->args[i].id];
        if (!arg->definition.id) return (Radial){0};
        definitions[i] = arg->definition;
        radial.costly |= arg->costly;
        radial.switched |= arg->switched && node->op != OP_LINEAR;
    }
    if (node->arity) radial.definition = ir_rebuild(graph, value, definitions);
    return radial;
}

static Value tabulate(void *context, Value value, const Value *args) {
    const Tabulator *tabulator = context;
    Graph *graph = tabulator->potential->graph;
    Radial radial = tabulator->radial[value.id] = classify(tabulator, value);
    if (!radial.costly || ir_node(graph, value)->op == OP_SPLAT ||
        (radial.switched && tabulator->delicate[value.id]))
        return ir_rebuild(graph, value, args);
    return ir_spline(graph, tabulator->distance, radial.definition, radial.definition.id, 0);
}

void opt_tabulate(const Potential *potential, Value *results, size_t count) {
    Graph *graph = potential->graph;
    Value squares[3];
    for (int axis = 0; axis < 3; axis++)
        squares[axis] = ir_mul(graph, potential->vector[axis], potential->vector[axis]);
    Tabulator tabulator = {potential, arena_create(graph->trap),
                           .distance = ir_unary(graph, OP_SQRT, ir_combine(graph, squares, NULL, 3))};
    tabulator.radial = NEW(tabulator.arena, Radial, graph->nodes.count);
    tabulator.delicate = find_delicate(graph, tabulator.arena, results, count);
    ir_rewrite(graph, results, count, tabulate, &tabulator);
    arena_clear(tabulator.arena);
}
