/* Values that depend on nothing but keys, such as the elements of an atom, a pair or a triplet. The
 * interpreter computes them for every combination of keys, which gives a table. */
#include "compiler/front/tensor/map.h"

#include "compiler/ir/interpret.h"

static bool needs_only_keys(const Lowering *lowering, Value value) {
    const Graph *graph = lowering->graph;
    const uint32_t *uses = ir_count_uses(graph, lowering->arena, &value, 1);
    for (uint32_t id = 1; id <= value.id; id++) {
        const Node *node = graph->nodes.items[id];
        if (!uses[id]) continue;
        if (ir_kind(node) == KIND_SEGMENT || (node->op == OP_INPUT && !node->target)) return false;
    }
    return !ir_node(graph, value)->target;
}

typedef struct {
    Graph *graph;
    Value index;
} Move;

/* A rule for ir_rewrite: computes a value on the rows that would gather it, by gathering its keys instead. */
static Value move_keys(void *context, Value value, const Value *args) {
    const Move *move = context;
    const Node *node = ir_node(move->graph, value);
    if (!node->target) return ir_rebuild(move->graph, value, args);
    bool moves = ir_is_key(move->graph, value) && node->domain == ir_node(move->graph, move->index)->target;
    return moves ? ir_gather(move->graph, value, move->index) : value;
}

/* A rule for ir_rewrite: pushes every gather down to the keys. */
static Value push_gathers(void *context, Value value, const Value *args) {
    Graph *graph = context;
    const Node *node = ir_node(graph, value);
    if (node->target) return value;
    if (node->op != OP_GATHER) return ir_rebuild(graph, value, args);
    Value source = args[0];
    ir_rewrite(graph, &source, 1, move_keys, &(Move){graph, args[1]});
    return source;
}

typedef struct {
    Graph *graph;
    ElementTable table;
    Value stand_ins[ELEMENTS_KEY_LIMIT];
    bool too_large;
} Sweep;

/* An input on DOMAIN_SAMPLES that takes the key's place, so that the interpreter can run through its rows. */
static Value stand_in(Sweep *sweep, Value key) {
    ElementTable *table = &sweep->table;
    for (size_t i = 0; i < table->key_count; i++)
        if (table->keys[i].id == key.id) return sweep->stand_ins[i];
    uint32_t number = (uint32_t)table->key_count, rows = ir_key_rows(sweep->graph, key);
    Value input = ir_input(sweep->graph, (Input){"key", ROLE_KEY, DOMAIN_SAMPLES,
                                                 ir_node(sweep->graph, key)->target, number, .stride = 1});
    sweep->too_large |= number == ELEMENTS_KEY_LIMIT || table->rows * rows > ELEMENTS_ROW_LIMIT;
    if (sweep->too_large) return input;
    table->keys[table->key_count++] = key;
    table->rows *= rows;
    return sweep->stand_ins[number] = input;
}

static Value replace_keys(void *context, Value value, const Value *args) {
    Sweep *sweep = context;
    const Node *node = ir_node(sweep->graph, value);
    if (node->target) return value;
    Value key = ir_key(sweep->graph, node);
    if (!key.id) return ir_rebuild(sweep->graph, value, args);
    Value *own = arena_copy(sweep->graph->arena, args, node->arity, sizeof *args);
    own[0] = stand_in(sweep, key);
    return ir_rebuild(sweep->graph, value, own);
}

ElementTable elements_tabulate(const Lowering *lowering, Value value) {
    Graph *graph = lowering->graph;
    const Node *node = ir_node(graph, value);
    if (node->learned) return (ElementTable){0};
    if (ir_is_known(node)) {
        Value key = ir_key(graph, node);
        return (ElementTable){{key}, key.id != 0, ir_key_rows(graph, key), ir_data(graph, node)};
    }
    map_charge(lowering, graph->nodes.count);
    if (!needs_only_keys(lowering, value)) return (ElementTable){0};
    Sweep sweep = {graph, .table.rows = 1};
    ir_rewrite(graph, &value, 1, push_gathers, graph);
    ir_rewrite(graph, &value, 1, replace_keys, &sweep);
    if (sweep.too_large) return (ElementTable){0};
    ElementTable table = sweep.table;
    Binding binding = {.rows[DOMAIN_SAMPLES] = table.rows};
    for (size_t i = 0, period = table.rows; i < table.key_count; i++) {
        size_t rows = ir_key_rows(graph, table.keys[i]);
        int32_t *keys = NEW(lowering->arena, int32_t, table.rows);
        period /= rows;
        for (size_t row = 0; row < table.rows; row++) keys[row] = (int32_t)(row / period % rows);
        binding.arrays[i] = keys;
    }
    double *numbers = ir_interpret(graph, lowering->arena, &binding, &value, 1)[0];
    if (ir_node(graph, value)->domain)
        table.numbers = numbers;
    else
        table = (ElementTable){.rows = 1, .numbers = numbers};
    return table;
}

/* A lookup has one key, so each earlier key selects among the tables of the later ones. */
Value elements_look_up(const Lowering *lowering, ElementTable table, uint32_t width) {
    Graph *graph = lowering->graph;
    if (table.key_count < 2) return ir_lookup(graph, table.keys[0], table.numbers, width);
    size_t choices = ir_key_rows(graph, table.keys[0]);
    ElementTable rest = {.key_count = table.key_count - 1, .rows = table.rows / choices, table.numbers};
    memcpy(rest.keys, table.keys + 1, rest.key_count * sizeof *rest.keys);
    double *hot = NEW(lowering->arena, double, choices);
    Value result = elements_look_up(lowering, rest, width);
    for (size_t choice = 1; choice < choices; choice++) {
        rest.numbers += rest.rows * width;
        hot[choice] = 1;
        Value chosen = ir_lookup(graph, table.keys[0], hot, 1);
        result = ir_select(graph, chosen, elements_look_up(lowering, rest, width), result);
        hot[choice] = 0;
    }
    return result;
}
