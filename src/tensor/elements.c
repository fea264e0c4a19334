/* Values that depend on nothing but the element of an atom, or the two elements of a pair, as tables. */
#include "tensor/elements.h"

#include "ir/interpret.h"

static bool needs_only_elements(const Lowering *lowering, Value value) {
    const Graph *graph = lowering->graph;
    const uint32_t *uses = ir_count_uses(graph, lowering->arena, &value, 1);
    for (uint32_t id = 1; id <= value.id; id++) {
        const Node *node = graph->nodes.items[id];
        if (!uses[id]) continue;
        if (ir_kind(node) == KIND_SEGMENT || (node->op == OP_INPUT && !node->target)) return false;
    }
    return !ir_node(graph, value)->target;
}

/* Runs the value on one atom of each element, with a pair for every ordered couple of them. */
static const double *on_all_couples(const Lowering *lowering, Value value, size_t elements) {
    size_t pairs = elements * elements;
    int32_t *centers = NEW(lowering->arena, int32_t, pairs),
            *neighbors = NEW(lowering->arena, int32_t, pairs);
    for (size_t pair = 0; pair < pairs; pair++) {
        centers[pair] = (int32_t)(pair / elements);
        neighbors[pair] = (int32_t)(pair % elements);
    }
    /* The first neighbours count up through the elements, and so serve as the species. */
    Binding binding = {
        .rows = {[DOMAIN_ATOMS] = elements, [DOMAIN_PAIRS] = pairs},
        .arrays = {[ARRAY_SPECIES] = neighbors, [ARRAY_CENTERS] = centers, [ARRAY_NEIGHBORS] = neighbors}};
    return ir_interpret(lowering->graph, lowering->arena, &binding, &value, 1)[0];
}

ElementTable elements_tabulate(const Lowering *lowering, Value value) {
    Graph *graph = lowering->graph;
    const Node *node = ir_node(graph, value);
    if (node->op == OP_CONSTANT || node->op == OP_LOOKUP) {
        Value key = ir_key(graph, node);
        return (ElementTable){{key}, ir_key_rows(graph, key), ir_data(graph, node)};
    }
    if (!needs_only_elements(lowering, value)) return (ElementTable){0};
    const Potential *potential = lowering->potential;
    size_t elements = ir_key_rows(graph, potential->species);
    ElementTable table = {{potential->species}, elements, on_all_couples(lowering, value, elements)};
    if (node->domain == DOMAIN_PAIRS) {
        table.keys[0] = ir_gather(graph, potential->species, potential->centers);
        table.keys[1] = ir_gather(graph, potential->species, potential->neighbors);
        table.rows *= elements;
    }
    return table;
}

/* A lookup has one key, so the first key selects among lookups by the second. */
Value elements_look_up(const Lowering *lowering, ElementTable table, uint32_t width) {
    Graph *graph = lowering->graph;
    if (!table.keys[1].id) return ir_lookup(graph, table.keys[0], table.numbers, width);
    size_t elements = ir_key_rows(graph, table.keys[0]);
    double *hot = NEW(lowering->arena, double, elements);
    Value result = ir_lookup(graph, table.keys[1], table.numbers, width);
    for (size_t element = 1; element < elements; element++) {
        Value part = ir_lookup(graph, table.keys[1], table.numbers + element * elements * width, width);
        hot[element] = 1;
        result = ir_select(graph, ir_lookup(graph, table.keys[0], hot, 1), part, result);
        hot[element] = 0;
    }
    return result;
}
