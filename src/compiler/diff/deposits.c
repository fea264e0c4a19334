/* Gradients by learned numbers.
 *
 * A *probe*, which is an input that is always 0, is added to each value that holds such numbers. The gradient
 * by a probe is then that value's cotangent, which the ordinary rules give. A deposit sums it over the rows.
 */
#include "compiler/diff/diff.h"

typedef struct {
    Graph *graph;
    Arena *arena;
    Interner keys; /* A node, and the domain that it is used on. */
    Values probes, probed;
    uint32_t first_probe; /* No earlier node is one. */
} Prober;

static Value add_probe(Prober *prober, Value probed, Value value, uint32_t domain) {
    Graph *graph = prober->graph;
    uint32_t key[] = {probed.id, domain}, number = intern(&prober->keys, key, sizeof key);
    if (number == prober->probes.count) {
        PUSH(prober->arena, prober->probed, probed);
        PUSH(prober->arena, prober->probes,
             ir_input(graph, (Input){"probe", ROLE_SEED, domain, .width = ir_width(graph, probed)}));
    }
    return ir_add(graph, value, prober->probes.items[number]);
}

/* A constant has no rows of its own, so it gets a probe on each domain that uses it. */
static Value probe(void *context, Value value, const Value *args) {
    Prober *prober = context;
    Graph *graph = prober->graph;
    const Node *node = ir_node(graph, value);
    if (!node->learned || !node->domain || node->domain == DOMAIN_SAMPLES) return value;
    Value *own = arena_copy(prober->arena, args, node->arity, sizeof *args);
    uint32_t domain = ir_kind(node) == KIND_SEGMENT ? ir_node(graph, args[1])->domain : node->domain;
    for (uint32_t i = 0; i < node->arity; i++) {
        const Node *arg = ir_node(graph, args[i]);
        if (arg->learned && !arg->domain)
            own[i] = add_probe(prober, arg->op == OP_SPLAT ? arg->args[0] : args[i], args[i], domain);
    }
    Value rebuilt = ir_rebuild(graph, value, own);
    return node->has_weights ? add_probe(prober, value, rebuilt, domain) : rebuilt;
}

static Value remove_probe(void *context, Value value, const Value *args) {
    const Prober *prober = context;
    Graph *graph = prober->graph;
    const Node *node = ir_node(graph, value);
    if (node->op == OP_INPUT && value.id >= prober->first_probe)
        return ir_splat(graph, ir_number(graph, 0), node->width);
    return ir_rebuild(graph, value, args);
}

static void add_deposits(const Prober *prober, size_t number, Value cotangent, Values *deposits) {
    Graph *graph = prober->graph;
    Value probed = prober->probed.items[number], none = {0};
    const Node *node = ir_node(graph, probed);
    Node deposit = {.op = node->op == OP_SPLINE   ? OP_DEPOSIT_TABLE
                          : node->op == OP_LINEAR ? OP_DEPOSIT_MATRIX
                                                  : OP_DEPOSIT,
                    .domain = ir_node(graph, prober->probes.items[number])->domain,
                    .detail = node->detail,
                    .order = node->order};
    if (node->op != OP_LINEAR) {
        PUSH(graph->arena, *deposits, ir_deposit(graph, deposit, cotangent, none, ir_key(graph, node)));
        return;
    }
    Linear linear = ir_linear_of(graph, probed);
    for (size_t i = 0; i < linear.count; deposit.order += ir_width(graph, linear.inputs[i++]))
        PUSH(graph->arena, *deposits, ir_deposit(graph, deposit, cotangent, linear.inputs[i], linear.key));
}

Values diff_deposits(Graph *graph, Value result) {
    Arena *arena = arena_create(graph->trap);
    Prober prober = {graph, arena, {.arena = arena}, .first_probe = (uint32_t)graph->nodes.count};
    ir_rewrite(graph, &result, 1, probe, &prober);
    size_t count = prober.probes.count;
    Value *cotangents = NEW(arena, Value, count);
    diff_gradient(graph, result, prober.probes.items, cotangents, count);
    ir_rewrite(graph, cotangents, count, remove_probe, &prober);
    Values deposits = {0};
    for (size_t i = 0; i < count; i++)
        if (!ir_is_zero(graph, cotangents[i])) add_deposits(&prober, i, cotangents[i], &deposits);
    arena_clear(arena);
    return deposits;
}
