/* A matrix product on the CPU: its description, for the routine in embedded/cpu_product.h. */
#include "emit/cpu.h"

enum { KEY_DEPTH = 4 };

static void print_operand(Text *text, const Schedule *schedule, Value value) {
    Place place = access_place_of(schedule, value);
    text_add(text, "{%u, %u, %u, %u}, ", place.buffer, place.stride, place.column,
             ir_width(schedule->graph, value));
}

static void print_keys(Text *text, const Graph *graph, Value key) {
    uint32_t arrays[KEY_DEPTH] = {0}, depth = 0;
    while (key.id) {
        if (depth == KEY_DEPTH)
            trap_raise(graph->trap, GRADYN_BAD_MODEL, "weights are picked through more than %d indices",
                       KEY_DEPTH);
        const Node *node = ir_node(graph, key);
        arrays[depth++] = ir_input_of(graph, node->op == OP_GATHER ? node->args[1] : key)->array;
        key = node->op == OP_GATHER ? node->args[0] : (Value){0};
    }
    text_add(text, "%u, {%u, %u, %u, %u}", depth, arrays[0], arrays[1], arrays[2], arrays[3]);
}

void emit_cpu_product(Text *text, const Emitter *emitter, const Schedule *schedule, const Kernel *kernel,
                      const char *name) {
    const Graph *graph = schedule->graph;
    const Target *target = &schedule->target;
    text_add(text, "%s%s(const Launch *launch) {\nstatic const Operand operands[] = {",
             emitter->dialect->kernel, name);
    for (size_t root = 0; root < kernel->roots.count; root += kernel->siblings) {
        Linear linear = ir_linear_of(graph, kernel->roots.items[root].value);
        text_add(text, "\n");
        for (size_t i = 0; i < linear.count; i++) print_operand(text, schedule, linear.inputs[i]);
        print_operand(text, schedule, kernel->roots.items[root].value);
    }
    Linear linear = ir_linear_of(graph, kernel->roots.items[0].value);
    text_add(text, "};\nstatic const Product product = {%u, %zu, %zu, %zu, %u, %zu, ", kernel->domain,
             kernel->roots.count / kernel->siblings, linear.count, ir_linear_depth(graph, linear),
             target_pad(target, kernel->width) / target->lanes,
             constants_add_weights(emitter->constants, graph, kernel, emit_cpu_panel(target)));
    print_keys(text, graph, linear.key);
    text_add(text, ", operands};\nmultiply(launch, &product);\n}\n");
}
