/* The storage of a graph's nodes, and questions about them. */
#include <math.h>

#include "compiler/ir/ir.h"

const OpInfo ir_ops[OP_COUNT] = {
#define OP(name, text, arity, kind, traits) {text, arity, kind, traits},
#define ELEMENTWISE(name, text, arity, traits, value) {text, arity, KIND_ELEMENTWISE, traits},
#include "compiler/ir/ops.def"
};

double ir_evaluate(Op op, double a, double b, double c) {
    switch (op) {
#define OP(name, text, arity, kind, traits)
/* clang-format off */
#define ELEMENTWISE(name, text, arity, traits, value) case OP_##name: return (value);
#include "compiler/ir/ops.def"
        /* clang-format on */
    default: return NAN;
    }
}

static void append_node(Graph *graph, Node node) {
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): the list holds pointers, so that nodes never move. */
    PUSH(graph->arena, graph->nodes, arena_copy(graph->arena, &node, 1, sizeof node));
}

Graph *ir_create(Trap *trap) {
    Arena *arena = arena_create(trap);
    Graph *graph = NEW(arena, Graph, 1);
    graph->trap = trap;
    graph->arena = arena;
    graph->scratch = arena_create(trap);
    graph->node_keys.arena = graph->data.arena = graph->lists.arena = graph->selections.arena = arena;
    graph->domains[DOMAIN_NONE].name = "any";
    append_node(graph,
                (Node){.op = OP_CONSTANT, .width = 1, .detail = ir_add_data(graph, &(double){NAN}, 1)});
    return graph;
}

Value ir_input(Graph *graph, Input input) {
    PUSH(graph->arena, graph->inputs, input);
    Value value = ir_add_node(graph, (Node){.op = OP_INPUT,
                                            .domain = input.domain,
                                            .target = input.target,
                                            .width = input.width ? input.width : 1,
                                            .detail = (uint32_t)graph->inputs.count - 1});
    if (input.role == ROLE_SORTED) graph->domains[input.domain].parent = value;
    return value;
}

/* A gather or a reduction through a general index crosses tiles, and so costs a barrier. A gather is spared
 * it if its source is already complete for all tiles. */
uint32_t ir_phase_of(const Graph *graph, const Node *node) {
    if (node->op == OP_INPUT) return graph->inputs.items[node->detail].phase;
    uint32_t phase = node->op == OP_KEEP ? node->order : 0;
    for (uint32_t i = 0; i < node->arity; i++)
        if (ir_node(graph, node->args[i])->phase > phase) phase = ir_node(graph, node->args[i])->phase;
    if (!ir_is_general(graph, node) || node->target) return phase;
    const Node *source = ir_node(graph, node->args[0]);
    bool complete =
        source->op == OP_INPUT || (ir_kind(source) == KIND_SEGMENT && ir_is_general(graph, source));
    return node->op == OP_GATHER && complete ? phase : phase + 1;
}

static void find_weights(const Graph *graph, Node *node) {
    node->has_weights = node->op == OP_SPLINE
                            ? ir_node(graph, (Value){node->detail})->learned
                            : (ir_is_known(node) || node->op == OP_LINEAR) &&
                                  folds_scan(graph->folds, ir_data(graph, node),
                                             graph->data.keys.items[node->detail].size / sizeof(double));
    node->learned = node->has_weights;
    for (uint32_t i = 0; i < node->arity; i++) node->learned |= ir_node(graph, node->args[i])->learned;
    if (node->coefficients && folds_scan(graph->folds, node->coefficients, node->arity))
        trap_raise(graph->trap, GRADYN_INTERNAL_ERROR, "a weight has become a coefficient");
}

Value ir_add_node(Graph *graph, Node node) {
    if (graph->nodes.count >= IR_NODE_LIMIT || node.width > IR_WIDTH_LIMIT)
        trap_raise(graph->trap, GRADYN_BAD_MODEL,
                   "the model is too large: it unrolls into more than %d nodes, or %d lanes in one",
                   IR_NODE_LIMIT, IR_WIDTH_LIMIT);
    uint32_t args = intern(&graph->lists, node.args, node.arity * sizeof *node.args);
    uint32_t coefficients = node.coefficients ? ir_add_data(graph, node.coefficients, node.arity) : 0;
    uint32_t key[] = {node.op, node.domain, node.width, node.detail, node.order, args, coefficients};
    Value value = {intern(&graph->node_keys, key, sizeof key) + 1};
    if (value.id == graph->nodes.count) {
        node.args = graph->lists.keys.items[args].bytes;
        if (node.coefficients) node.coefficients = graph->data.keys.items[coefficients].bytes;
        node.phase = ir_phase_of(graph, &node);
        node.directed = node.op == OP_INPUT && graph->inputs.items[node.detail].directed;
        for (uint32_t i = 0; i < node.arity; i++) node.directed |= ir_node(graph, node.args[i])->directed;
        node.by_couple = node.domain == DOMAIN_SAMPLES && node.target;
        for (uint32_t i = 0; node.domain == DOMAIN_SAMPLES && i < node.arity; i++)
            node.by_couple |= ir_node(graph, node.args[i])->by_couple;
        if (graph->folds) find_weights(graph, &node);
        append_node(graph, node);
    }
    return value;
}

uint32_t ir_add_data(Graph *graph, const double *numbers, size_t count) {
    return intern(&graph->data, numbers, count * sizeof *numbers);
}

int ir_compare_values(const void *a, const void *b) {
    const Value *left = a, *right = b;
    return (left->id > right->id) - (left->id < right->id);
}

uint32_t ir_key_rows(const Graph *graph, Value key) {
    return key.id ? graph->domains[ir_node(graph, key)->target].rows : 1;
}

bool ir_is_key(const Graph *graph, Value value) {
    return graph->domains[ir_node(graph, value)->target].rows > 0;
}

Value ir_key(const Graph *graph, const Node *node) {
    if (ir_kind(node) == KIND_DEPOSIT)
        return ir_node(graph, node->args[node->arity - 1])->target ? node->args[node->arity - 1] : (Value){0};
    bool keyed = node->op == OP_LOOKUP || (node->op == OP_LINEAR && ir_node(graph, node->args[0])->target);
    return keyed ? node->args[0] : (Value){0};
}

static bool goes_through(const Graph *graph, const Node *node, Role role) {
    return (node->op == OP_GATHER || node->op == OP_SEGMENT_SUM || node->op == OP_SEGMENT_MAX) &&
           ir_node(graph, node->args[1])->op == OP_INPUT && ir_input_of(graph, node->args[1])->role == role;
}

bool ir_is_general(const Graph *graph, const Node *node) {
    return goes_through(graph, node, ROLE_GENERAL) || goes_through(graph, node, ROLE_REVERSE);
}

bool ir_is_sorted(const Graph *graph, const Node *node) { return goes_through(graph, node, ROLE_SORTED); }

uint32_t ir_run_phase(const Graph *graph, const Node *node) {
    return node->phase - (ir_kind(node) == KIND_SEGMENT && ir_is_general(graph, node));
}

bool ir_is_own_row(const Graph *graph, Value index) {
    return ir_node(graph, index)->op == OP_INPUT && ir_input_of(graph, index)->role == ROLE_ROW;
}

bool ir_is_number(const Graph *graph, Value value, double *number) {
    const Node *node = ir_node(graph, value);
    if (node->op == OP_SPLAT) node = ir_node(graph, node->args[0]);
    if (node->op != OP_CONSTANT || node->width != 1 || node->has_weights) return false;
    *number = ir_data(graph, node)[0];
    return true;
}

bool ir_is_zero(const Graph *graph, Value value) {
    double number;
    return ir_is_number(graph, value, &number) && number == 0;
}

static uint32_t *count_uses(const Graph *graph, Arena *arena, const Value *results, size_t count,
                            bool definitions) {
    uint32_t *uses = NEW(arena, uint32_t, graph->nodes.count);
    for (size_t i = 0; i < count; i++) uses[results[i].id]++;
    for (size_t id = graph->nodes.count - 1; id > 0; id--) {
        const Node *node = graph->nodes.items[id];
        uint32_t arity = node->op == OP_SPLINE && !definitions ? 1 : node->arity;
        for (uint32_t i = 0; uses[id] && i < arity; i++) uses[node->args[i].id]++;
    }
    return uses;
}

uint32_t *ir_count_uses(const Graph *graph, Arena *arena, const Value *results, size_t count) {
    return count_uses(graph, arena, results, count, true);
}

uint32_t *ir_count_run_uses(const Graph *graph, Arena *arena, const Value *results, size_t count) {
    return count_uses(graph, arena, results, count, false);
}
