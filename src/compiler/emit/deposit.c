/* The description of deposits, for the routines in embedded/cpu_deposit.h and gpu_deposit.h. */
#include "compiler/emit/emit.h"

static void add_word(const Emitter *emitter, Words *words, size_t word) {
    PUSH(emitter->constants->arena, *words, (int32_t)word);
}

static void add_place(const Emitter *emitter, Words *words, Place place) {
    add_word(emitter, words, access_buffer_number(emitter, place.buffer));
    add_word(emitter, words, place.stride);
    add_word(emitter, words, place.column);
}

/* A table's key is the first row that the pair reads. A kept pair finds it among all pairs. */
static void add_table_key(const Emitter *emitter, Words *words, uint32_t domain) {
    bool kept = domain == DOMAIN_KEPT;
    const size_t keys[1 + EMIT_KEY_DEPTH] = {1 + kept, kept ? ARRAY_KEPT : ARRAY_SPLINE_ROWS,
                                             ARRAY_SPLINE_ROWS};
    for (size_t i = 0; i < COUNT_OF(keys); i++) add_word(emitter, words, keys[i]);
}

static void add_terms(const Emitter *emitter, const Schedule *schedule, const Kernel *kernel, Words *words) {
    size_t factors = constants_reserve(emitter->constants, kernel->roots.count);
    for (size_t i = 0; i < kernel->roots.count; i++) {
        Root root = kernel->roots.items[i];
        const Node *node = ir_node(schedule->graph, root.value);
        Place weights = {ARRAY_SPLINE_WEIGHTS, schedule->orders * schedule->support,
                         node->order * schedule->support, 1};
        add_place(emitter, words, access_place_of(schedule, node->args[0]));
        add_place(emitter, words,
                  node->op == OP_DEPOSIT_TABLE    ? weights
                  : node->op == OP_DEPOSIT_MATRIX ? access_place_of(schedule, node->args[1])
                                                  : (Place){0});
        constants_write(emitter->constants, (ConstantPlace){factors, 1, 1}, i, node->coefficients, 1);
        add_word(emitter, words, factors + i);
    }
}

size_t emit_deposits(const Emitter *emitter, const Schedule *schedule, const Kernel *kernel, Words *words) {
    const Root *roots = kernel->roots.items;
    const Node *first = ir_node(schedule->graph, roots->value);
    add_word(emitter, words, kernel->domain);
    add_word(emitter, words, first->op != OP_DEPOSIT);
    add_word(emitter, words, first->op == OP_DEPOSIT_TABLE);
    if (first->op == OP_DEPOSIT_TABLE)
        add_table_key(emitter, words, kernel->domain);
    else
        emit_key(emitter->constants->arena, schedule->graph, ir_key(schedule->graph, first), words);
    size_t counter = words->count, numbers = 0;
    add_word(emitter, words, 0);
    for (size_t term = 0, end; term < kernel->roots.count; term = end) {
        const Node *node = ir_node(schedule->graph, roots[term].value);
        uint32_t offset = roots[term].output->place.column;
        for (end = term + 1; end < kernel->roots.count && roots[end].output->place.column == offset;) end++;
        size_t depth = schedule_deposit_depth(schedule, node),
               stride = target_pad(&schedule->target, node->width);
        const size_t block[] = {offset, depth, node->width, stride, term, end - term, numbers};
        for (size_t i = 0; i < COUNT_OF(block); i++) add_word(emitter, words, block[i]);
        numbers += depth * stride;
        words->items[counter]++;
    }
    add_terms(emitter, schedule, kernel, words);
    return numbers;
}
