/* The text form of a row program. */
#include "compiler/ir/print.h"

#include "base/numbers.h"

static void print_data(Text *text, const Graph *graph, const Node *node, size_t limit) {
    size_t count = graph->data.keys.items[node->detail].size / sizeof(double);
    text_add(text, " {");
    if (node->has_weights) limit = 0;
    if (count > limit) text_add(text, "#%u ...", node->detail);
    for (size_t i = 0; count <= limit && i < count; i++)
        text_add(text, "%s%s", i ? " " : "", numbers_write(ir_data(graph, node)[i]).text);
    text_add(text, "}");
}

static void print_node(Text *text, const Graph *graph, Value value, size_t data_limit) {
    const Node *node = ir_node(graph, value);
    text_add(text, "%%%u = %s", value.id, ir_ops[node->op].name);
    for (uint32_t i = 0; i < node->arity; i++) {
        if (node->coefficients)
            text_add(text, " %s*%%%u", numbers_write(node->coefficients[i]).text, node->args[i].id);
        else
            text_add(text, " %%%u", node->args[i].id);
    }
    if (node->op == OP_INPUT) text_add(text, " %s", ir_input_of(graph, value)->name);
    if (node->op == OP_CONSTANT || node->op == OP_LOOKUP || node->op == OP_LINEAR)
        print_data(text, graph, node, data_limit);
    if (node->op == OP_SPLINE || ir_kind(node) == KIND_DEPOSIT) text_add(text, " %u", node->detail);
    if (ir_has(node->op, HAS_ORDER)) text_add(text, " %u", node->order);
    text_add(text, " : %s[%u]\n", graph->domains[node->domain].name, node->width);
}

void ir_print(Text *text, const Graph *graph, const Value *results, size_t count, size_t data_limit) {
    Arena *arena = arena_create(graph->trap);
    const uint32_t *uses = ir_count_uses(graph, arena, results, count);
    Values roots = {0};
    for (size_t i = 0; i < count; i++) PUSH(arena, roots, results[i]);
    for (uint32_t id = 1; id < graph->nodes.count; id++)
        if (uses[id] && graph->nodes.items[id]->op == OP_SPLINE)
            PUSH(arena, roots, (Value){graph->nodes.items[id]->detail});
    uses = ir_count_uses(graph, arena, roots.items, roots.count);
    for (uint32_t id = 1; id < graph->nodes.count; id++)
        if (uses[id]) print_node(text, graph, (Value){id}, data_limit);
    text_add(text, "return");
    for (size_t i = 0; i < count; i++) text_add(text, " %%%u", results[i].id);
    text_add(text, "\n");
    arena_clear(arena);
}
