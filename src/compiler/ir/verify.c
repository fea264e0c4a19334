/* Checking the invariants of nodes. Each check returns what is wrong, or NULL. */
#include "compiler/ir/verify.h"

static bool is_value(Value value, size_t limit) { return value.id && value.id < limit; }

static bool has_data(const Graph *graph, const Node *node, size_t count) {
    return node->detail < graph->data.keys.count &&
           graph->data.keys.items[node->detail].size == count * sizeof(double);
}

static bool are_real(const Graph *graph, const Value *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (ir_node(graph, values[i])->target) return false;
    return true;
}

/* What must hold before the node's arguments can be looked at. */
static const char *check_links(const Node *node, uint32_t id) {
    int arity = ir_ops[node->op].arity;
    if (arity < 0 ? !node->arity : node->arity != (uint32_t)arity) return "its arity is wrong";
    for (uint32_t i = 0; i < node->arity; i++)
        if (!is_value(node->args[i], id)) return "an argument does not come before it";
    if (node->op == OP_SPLINE && !is_value((Value){node->detail}, id))
        return "its function does not come before it";
    return NULL;
}

static const char *check_fields(const Graph *graph, const Node *node) {
    if (node->domain >= DOMAIN_LIMIT || !graph->domains[node->domain].name || node->target >= DOMAIN_LIMIT)
        return "its domain does not exist";
    if (!node->width || node->width > IR_WIDTH_LIMIT) return "its width is out of range";
    if ((node->op == OP_COMBINE) != (node->coefficients != NULL)) return "only a combine has coefficients";
    if (node->order && !ir_has(node->op, HAS_ORDER)) return "it has an order";
    if (node->target && (node->width > 1 || (node->op != OP_INPUT && node->op != OP_GATHER)))
        return "only a scalar input or gather can be an index";
    if (!node->domain && node->op != OP_CONSTANT && node->op != OP_SPLAT)
        return "it has no domain, yet is no constant";
    return NULL;
}

static const char *check_input(const Graph *graph, const Node *node) {
    if (node->detail >= graph->inputs.count) return "there is no such input";
    const Input *input = &graph->inputs.items[node->detail];
    if (node->domain != input->domain || node->target != input->target ||
        node->width != (input->width ? input->width : 1))
        return "it differs from its declaration";
    if (input->role == ROLE_ROW || input->role == ROLE_COUNT) return "its role should have folded it away";
    bool real = input->role == ROLE_REAL || input->role == ROLE_SEED;
    return real == !node->target ? NULL : "its target does not suit its role";
}

static const char *check_key(const Graph *graph, const Node *node) {
    if (!ir_is_key(graph, node->args[0])) return "its first argument is no key";
    return ir_node(graph, node->args[0])->domain == node->domain ? NULL : "its key is on another domain";
}

static const char *check_lookup(const Graph *graph, const Node *node) {
    const char *fault = check_key(graph, node);
    if (fault) return fault;
    return has_data(graph, node, (size_t)ir_key_rows(graph, node->args[0]) * node->width)
               ? NULL
               : "its data has the wrong size";
}

static const char *check_linear(const Graph *graph, const Node *node) {
    Value key = ir_key(graph, node);
    const char *fault = key.id ? check_key(graph, node) : NULL;
    if (fault) return fault;
    size_t depth = 0;
    for (uint32_t i = key.id != 0; i < node->arity; i++) {
        const Node *arg = ir_node(graph, node->args[i]);
        if (arg->target) return "an argument is an index";
        if (arg->domain != node->domain) return "an argument is on another domain";
        depth += arg->width;
    }
    return has_data(graph, node, ir_key_rows(graph, key) * depth * node->width) && depth
               ? NULL
               : "its data has the wrong size";
}

/* A gather or a segment reduce. */
static const char *check_crossing(const Graph *graph, const Node *node) {
    const Node *source = ir_node(graph, node->args[0]), *index = ir_node(graph, node->args[1]);
    Role role = index->op == OP_INPUT ? ir_input_of(graph, node->args[1])->role : ROLE_REAL;
    if (role < ROLE_SORTED || role > ROLE_GENERAL) return "its index is no sorted or general input";
    if (source->width != node->width) return "its width is not its source's";
    if (source->target != node->target) return "it mixes indices and real numbers";
    bool fits = node->op == OP_GATHER
                    ? source->domain == index->target && node->domain == index->domain
                    : (!source->domain || source->domain == index->domain) && node->domain == index->target;
    return fits ? NULL : "its index joins other domains";
}

static const char *check_slot_sum(const Graph *graph, const Node *node) {
    const Node *source = ir_node(graph, node->args[0]), *index = ir_node(graph, node->args[1]),
               *slot = ir_node(graph, node->args[2]);
    if (source->target || source->width != node->width || node->width == 1)
        return "its source is no wide value";
    if (slot->target || slot->width > 1 || slot->domain != index->domain)
        return "its slot is no scalar of its rows";
    bool fits = (!source->domain || source->domain == index->domain) && node->domain == index->target;
    return fits ? NULL : "its index joins other domains";
}

static const char *check_pick(const Graph *graph, const Node *node) {
    if (node->arity < 2 || node->width == 1 || ir_width(graph, node->args[0]) > 1)
        return "it needs a scalar and wide choices";
    for (uint32_t i = 1; i < node->arity; i++) {
        const Node *choice = ir_node(graph, node->args[i]);
        if (choice->op != OP_GATHER || choice->args[1].id != ir_node(graph, node->args[1])->args[1].id)
            return "its choices are not gathers through one index";
    }
    return NULL;
}

static const char *check_spline(const Graph *graph, const Node *node) {
    const Node *distance = ir_node(graph, node->args[0]);
    if (distance->width != 1 || distance->domain != node->domain)
        return "its distance is no scalar of its domain";
    const Value definitions[] = {node->args[1], {node->detail}};
    for (size_t i = 0; i < COUNT_OF(definitions); i++) {
        const Node *definition = ir_node(graph, definitions[i]);
        if (definition->domain != DOMAIN_SAMPLES) return "its definition is not on samples";
        if (definition->width != node->width) return "its width is not its definition's";
    }
    return NULL;
}

static const char *check_deposit(const Graph *graph, const Node *node) {
    for (uint32_t i = 0; i < node->arity; i++) {
        uint32_t domain = ir_node(graph, node->args[i])->domain;
        if (domain && domain != node->domain) return "an argument is on another domain";
    }
    return ir_width(graph, node->args[0]) == node->width ? NULL : "its width is not its cotangent's";
}

/* An operation within one row. */
static const char *check_lanes(const Graph *graph, const Node *node) {
    uint32_t domain = DOMAIN_NONE, width = 1;
    for (uint32_t i = 0; i < node->arity; i++) {
        const Node *arg = ir_node(graph, node->args[i]);
        if (arg->domain && arg->domain != node->domain) return "an argument is on another domain";
        if (arg->width > 1 && width > 1 && arg->width != width) return "its arguments differ in width";
        if (arg->domain) domain = arg->domain;
        if (arg->width > 1) width = arg->width;
    }
    if (domain != node->domain) return "no argument is on its domain";
    bool fits = node->op == OP_SPLAT          ? width == 1 && node->width > 1
                : ir_kind(node) == KIND_LANES ? width > 1 && node->width == 1
                                              : width == node->width;
    return fits ? NULL : "its width does not follow from its arguments";
}

static const char *check_operation(const Graph *graph, const Node *node) {
    switch (node->op) {
    case OP_INPUT: return check_input(graph, node);
    case OP_CONSTANT:
        if (node->domain) return "a constant has a domain";
        return has_data(graph, node, node->width) ? NULL : "its data has the wrong size";
    case OP_LOOKUP: return check_lookup(graph, node);
    case OP_LINEAR: return check_linear(graph, node);
    case OP_GATHER:
    case OP_SEGMENT_SUM:
    case OP_SEGMENT_MAX: return check_crossing(graph, node);
    case OP_SLOT_SUM: return check_slot_sum(graph, node);
    case OP_DEPOSIT:
    case OP_DEPOSIT_MATRIX:
    case OP_DEPOSIT_TABLE: return check_deposit(graph, node);
    default:
        if (!are_real(graph, node->args, node->arity)) return "an argument is an index";
        if (node->op == OP_PICK && check_pick(graph, node)) return check_pick(graph, node);
        return node->op == OP_SPLINE ? check_spline(graph, node) : check_lanes(graph, node);
    }
}

/* The derivative of a maximum finds the winner by equality, so the source must be stored and not
 * recomputed. */
static const char *check_timing(const Graph *graph, const Node *node) {
    if (node->op == OP_LANE_MAX || node->op == OP_SEGMENT_MAX) {
        const Node *source = ir_node(graph, node->args[0]);
        if (source->domain && source->op != OP_KEEP) return "the source of a maximum is not kept";
    }
    return node->phase == ir_phase_of(graph, node) ? NULL : "its phase does not follow from its arguments";
}

static void require(const Graph *graph, uint32_t id, const char *stage, const char *fault) {
    if (!fault) return;
    Op op = graph->nodes.items[id]->op;
    trap_raise(graph->trap, GRADYN_INTERNAL_ERROR, "after %s, node %%%u (%s) is malformed: %s", stage, id,
               op < OP_COUNT ? ir_ops[op].name : "?", fault);
}

void ir_verify(const Graph *graph, const Value *results, size_t count, const char *stage) {
    Arena *arena = arena_create(graph->trap);
    bool *live = NEW(arena, bool, graph->nodes.count);
    for (size_t i = 0; i < count; i++) {
        if (!is_value(results[i], graph->nodes.count))
            trap_raise(graph->trap, GRADYN_INTERNAL_ERROR, "after %s, result %zu is no value", stage, i);
        live[results[i].id] = true;
    }
    for (uint32_t id = (uint32_t)graph->nodes.count - 1; id > 0; id--) {
        if (!live[id]) continue;
        const Node *node = graph->nodes.items[id];
        require(graph, id, stage, node->op < OP_COUNT ? check_links(node, id) : "there is no such operation");
        for (uint32_t i = 0; i < node->arity; i++) live[node->args[i].id] = true;
        if (node->op == OP_SPLINE) live[node->detail] = true;
    }
    for (uint32_t id = 1; id < graph->nodes.count; id++) {
        if (!live[id]) continue;
        const Node *node = graph->nodes.items[id];
        require(graph, id, stage, check_fields(graph, node));
        require(graph, id, stage, check_operation(graph, node));
        require(graph, id, stage, check_timing(graph, node));
    }
    for (size_t i = 0; i < count; i++)
        require(graph, results[i].id, stage, are_real(graph, &results[i], 1) ? NULL : "a result is an index");
    arena_clear(arena);
}
