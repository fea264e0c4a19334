/* The description of a matrix product, for the routines in embedded/cpu_product.h and gpu_product.h. */
#include "compiler/emit/emit.h"

static void add_words(Arena *arena, Words *words, const size_t *numbers, size_t count) {
    for (size_t i = 0; i < count; i++) PUSH(arena, *words, (int32_t)numbers[i]);
}

static void add_operand(const Emitter *emitter, const Schedule *schedule, Value value, size_t detail,
                        Words *words) {
    Place place = access_place_of(schedule, value);
    size_t operand[] = {access_buffer_number(emitter, place.buffer), place.stride, place.column, detail};
    add_words(emitter->constants->arena, words, operand, COUNT_OF(operand));
}

/* Stores the factor of each column of the member whose first root is given, and returns their offset. */
static size_t add_factors(Constants *constants, const Schedule *schedule, const Kernel *kernel, size_t root) {
    double *factors = NEW(constants->arena, double, kernel->width), *next = factors;
    for (size_t i = root; i < root + kernel->siblings; i++) {
        Value value = kernel->roots.items[i].value;
        for (uint32_t lane = 0; lane < ir_width(schedule->graph, value); lane++)
            *next++ = schedule->storage[value.id].factor;
    }
    ConstantPlace place = {constants_reserve(constants, target_pad(&schedule->target, kernel->width)), 0, 1};
    constants_write(constants, place, 0, factors, kernel->width);
    return place.offset;
}

void emit_key(Arena *arena, const Graph *graph, Value key, Words *words) {
    size_t keys[1 + EMIT_KEY_DEPTH] = {0};
    while (key.id) {
        if (keys[0] == EMIT_KEY_DEPTH)
            trap_raise(graph->trap, GRADYN_BAD_MODEL, "weights are picked through more than %d indices",
                       EMIT_KEY_DEPTH);
        const Node *node = ir_node(graph, key);
        keys[++keys[0]] = ir_input_of(graph, node->op == OP_GATHER ? node->args[1] : key)->array;
        key = node->op == OP_GATHER ? node->args[0] : (Value){0};
    }
    add_words(arena, words, keys, COUNT_OF(keys));
}

void emit_product(const Emitter *emitter, const Schedule *schedule, const Kernel *kernel, uint32_t panel,
                  Words *words) {
    const Graph *graph = schedule->graph;
    Linear first = ir_linear_of(graph, kernel->roots.items[0].value);
    size_t head[] = {kernel->domain,
                     kernel->roots.count / kernel->siblings,
                     first.count,
                     ir_linear_depth(graph, first),
                     target_pad(&schedule->target, kernel->width) / schedule->target.lanes,
                     constants_add_weights(emitter->constants, graph, kernel, panel) / EMIT_WEIGHT_UNIT};
    add_words(emitter->constants->arena, words, head, COUNT_OF(head));
    emit_key(emitter->constants->arena, graph, first.key, words);
    for (size_t root = 0; root < kernel->roots.count; root += kernel->siblings) {
        Linear linear = ir_linear_of(graph, kernel->roots.items[root].value);
        for (size_t i = 0; i < linear.count; i++)
            add_operand(emitter, schedule, linear.inputs[i], ir_width(graph, linear.inputs[i]), words);
        add_operand(emitter, schedule, kernel->roots.items[root].value,
                    add_factors(emitter->constants, schedule, kernel, root) / EMIT_WEIGHT_UNIT, words);
    }
}
