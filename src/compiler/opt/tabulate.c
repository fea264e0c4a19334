/* Finding the functions of a pair's length, and replacing the costly ones with splines. */
#include <math.h>

#include "compiler/opt/opt.h"

enum { DEEPEST_SQUARES = 3, MOST_SQUARES = 3 };

/* A product of this depth costs several times the reading of a table. */
enum { DEEP_PRODUCT = 8 };

typedef struct {
    Value definition; /* The same function of the sample, if the node depends only on the length and the two
                         elements. */
    double squares;   /* Not 0 if the node is this multiple of the squared length. */
    bool costly;      /* It is wide, or comes from something wide. */
    bool switched; /* It has come through a switch since the last `linear`, so it may have flat stretches. */
    bool saves;    /* It depends on the elements, and a table of it saves a product. */
} Radial;

typedef struct {
    const Potential *potential;
    Arena *arena;
    Radial *radial;       /* By node. */
    const bool *delicate; /* By node. */
    const uint32_t *uses;
    Value distances[DOMAIN_FIRST_FREE]; /* On all pairs, and on the kept ones. */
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
    if (node->op != OP_MUL || node->args[1].id != node->args[0].id) return false;
    Value component = node->args[0];
    const Node *read = ir_node(potential->graph, component);
    if (read->op == OP_GATHER && read->args[1].id == potential->kept.id) component = read->args[0];
    for (int axis = 0; axis < 3; axis++)
        if (component.id == potential->vector[axis].id) {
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
static const bool *find_delicate(const Graph *graph, Arena *arena, const uint32_t *uses) {
    bool *delicate = NEW(arena, bool, graph->nodes.count);
    for (size_t id = graph->nodes.count - 1; id > 0; id--) {
        const Node *node = graph->nodes.items[id];
        for (uint32_t i = 0; uses[id] && node->op != OP_LINEAR && i < node->arity; i++)
            delicate[node->args[i].id] |= delicate[id] || tells_apart(node->op, i);
    }
    return delicate;
}

static Radial classify_gather(const Tabulator *tabulator, const Node *node) {
    const Potential *potential = tabulator->potential;
    const Radial *source = &tabulator->radial[node->args[0].id];
    if (node->args[0].id == potential->species.id)
        return (Radial){.definition = potential->sample_species[ir_is_general(potential->graph, node)]};
    bool symmetric = node->args[1].id == potential->reverse.id &&
                     !ir_node(potential->graph, source->definition)->by_couple;
    return symmetric ? *source : (Radial){0};
}

/* What follows such a product joins its table only where that leaves the table no wider. */
static bool saves_product(const Tabulator *tabulator, Value value) {
    const Graph *graph = tabulator->potential->graph;
    const Node *node = ir_node(graph, value);
    bool saves = false, widens = false;
    for (uint32_t i = 0; i < node->arity; i++) {
        if (!tabulator->radial[node->args[i].id].saves) continue;
        saves = true;
        widens |= tabulator->uses[node->args[i].id] > 1 || ir_width(graph, node->args[i]) < node->width;
    }
    if (node->op != OP_LINEAR) return saves && !widens;
    return saves || ir_linear_depth(graph, ir_linear_of(graph, value)) >= DEEP_PRODUCT;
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

    if (node->op == OP_GATHER) return classify_gather(tabulator, node);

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
    radial.saves = ir_node(graph, radial.definition)->by_couple && saves_product(tabulator, value);
    return radial;
}

static Value tabulate(void *context, Value value, const Value *args) {
    const Tabulator *tabulator = context;
    Graph *graph = tabulator->potential->graph;
    Radial radial = tabulator->radial[value.id] = classify(tabulator, value);
    /* A trainer would have to fit the tables of every couple again after each update. */
    bool pays = ir_node(graph, radial.definition)->by_couple ? radial.saves && !graph->folds : radial.costly;
    if (!pays || ir_node(graph, value)->op == OP_SPLAT || (radial.switched && tabulator->delicate[value.id]))
        return ir_rebuild(graph, value, args);
    return ir_spline(graph, tabulator->distances[ir_node(graph, value)->domain], radial.definition,
                     radial.definition.id, 0);
}

static Value length_of(const Potential *potential, Value index) {
    Graph *graph = potential->graph;
    Value squares[3];
    for (int axis = 0; axis < 3; axis++) {
        Value component = ir_gather(graph, potential->vector[axis], index);
        squares[axis] = ir_mul(graph, component, component);
    }
    return ir_unary(graph, OP_SQRT, ir_combine(graph, squares, NULL, 3));
}

void opt_tabulate(const Potential *potential, Value *results, size_t count) {
    Graph *graph = potential->graph;
    Tabulator tabulator = {potential, .arena = arena_create(graph->trap)};
    tabulator.distances[DOMAIN_PAIRS] = length_of(potential, potential->row[DOMAIN_PAIRS]);
    if (potential->kept.id) tabulator.distances[DOMAIN_KEPT] = length_of(potential, potential->kept);
    tabulator.radial = NEW(tabulator.arena, Radial, graph->nodes.count);
    tabulator.uses = ir_count_uses(graph, tabulator.arena, results, count);
    tabulator.delicate = find_delicate(graph, tabulator.arena, tabulator.uses);
    ir_rewrite(graph, results, count, tabulate, &tabulator);
    arena_clear(tabulator.arena);
}
