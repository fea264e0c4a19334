/* Lowering an ONNX graph, node by node, to element maps. */
#include "onnx/import.h"

#include "onnx/call.h"

enum { OLDEST_OPSET = 13 };

/* A named tensor. Its entries have an arena of their own, which is cleared after the last use. */
typedef struct {
    Tensor tensor;
    Arena *arena;
    Bytes stored; /* An initializer that has not been decoded yet. */
    size_t uses;
    size_t product; /* One more than the number of the Mul that defines it, or 0. */
} Slot;

typedef struct {
    const Lowering *lowering;
    const OnnxModel *model;
    Bytes file;
    Interner names;
    LIST(Slot) slots;
} Importer;

/* Valid until a new name is met. */
static Slot *slot_of(Importer *importer, Bytes name) {
    uint32_t number = intern(&importer->names, name.bytes, name.size);
    if (number == importer->slots.count) PUSH(importer->names.arena, importer->slots, (Slot){0});
    return &importer->slots.items[number];
}

static void store(const Importer *importer, Slot *slot, Tensor tensor) {
    if (!slot->uses) return;
    slot->arena = arena_create(importer->lowering->graph->trap);
    slot->tensor = tensor;
    slot->tensor.entries = arena_copy(slot->arena, tensor.entries, shape_size(&tensor.shape), sizeof(Entry));
}

static Tensor fetch(Importer *importer, Bytes name) {
    Slot *slot = slot_of(importer, name);
    if (!slot->tensor.entries && slot->stored.bytes)
        store(importer, slot, onnx_decode_tensor(importer->lowering, importer->file, slot->stored));
    if (!slot->tensor.entries)
        REFUSE(importer->lowering, "nothing before it defines '%.*s'", BYTES_TEXT(name));
    return slot->tensor;
}

static void name_place(const Importer *importer, size_t number) {
    const OnnxNode *node = &importer->model->nodes.items[number];
    Trap *trap = importer->lowering->graph->trap;
    if (node->name.size)
        trap_place(trap, "node '%.*s' (%.*s)", BYTES_TEXT(node->name), BYTES_TEXT(node->op));
    else
        trap_place(trap, "node %zu (%.*s)", number, BYTES_TEXT(node->op));
}

static const Operator *find_operator(const Importer *importer, const OnnxNode *node) {
    if (node->domain.size && !bytes_equal(node->domain, "ai.onnx"))
        REFUSE(importer->lowering,
               "the operator %.*s of domain '%.*s' is not supported; if it is one of the model's functions, "
               "inline it with onnx.inliner",
               BYTES_TEXT(node->op), BYTES_TEXT(node->domain));
    if (bytes_equal(node->op, "If") || bytes_equal(node->op, "Loop") || bytes_equal(node->op, "Scan"))
        REFUSE(
            importer->lowering,
            "the operator %.*s is not supported, nor is other control flow. PyTorch's older exporter writes "
            "it for squeeze, diagonal and scatter_reduce: export with dynamo=True",
            BYTES_TEXT(node->op));
    const Operator *const tables[] = {onnx_layout_operators, onnx_math_operators, onnx_reduce_operators,
                                      NULL};
    for (size_t table = 0; tables[table]; table++)
        for (const Operator *row = tables[table]; row->name; row++)
            if (bytes_equal(node->op, row->name)) return row;
    REFUSE(importer->lowering, "the operator %.*s is not supported", BYTES_TEXT(node->op));
}

/* Counts the uses of each name, and returns the operator of each node that is needed. */
static const Operator **find_needed(Importer *importer, Bytes output) {
    const OnnxModel *model = importer->model;
    const Operator **operators = NEW(importer->names.arena, const Operator *, model->nodes.count);
    bool *needed = NEW(importer->names.arena, bool, model->nodes.count);
    slot_of(importer, output)->uses = 1;
    for (size_t number = model->nodes.count; number-- > 0;) {
        const OnnxNode *node = &model->nodes.items[number];
        for (size_t i = 0; i < node->outputs.count; i++)
            needed[number] |= slot_of(importer, node->outputs.items[i])->uses > 0;
        for (size_t i = 0; needed[number] && i < node->inputs.count; i++)
            if (node->inputs.items[i].size) slot_of(importer, node->inputs.items[i])->uses++;
    }
    for (size_t number = 0; number < model->nodes.count; number++) {
        name_place(importer, number);
        if (needed[number]) operators[number] = find_operator(importer, &model->nodes.items[number]);
    }
    return operators;
}

/* Returns the nodes, with each ReduceSum that is the only user of a Mul taking its factors instead. */
static const OnnxNode *fuse_products(Importer *importer, const Operator **operators) {
    Arena *arena = importer->names.arena;
    size_t count = importer->model->nodes.count;
    OnnxNode *nodes = arena_copy(arena, importer->model->nodes.items, count, sizeof *nodes);
    for (size_t number = 0; number < count; number++) {
        OnnxNode *node = &nodes[number];
        if (!operators[number] || !node->inputs.count || node->outputs.count != 1) continue;
        if (bytes_equal(node->op, "Mul") && node->inputs.count == 2)
            slot_of(importer, node->outputs.items[0])->product = number + 1;
        const Slot *summed = slot_of(importer, node->inputs.items[0]);
        if (!bytes_equal(node->op, "ReduceSum") || node->inputs.count > 2 || !summed->product ||
            summed->uses != 1)
            continue;
        const Bytes *factors = nodes[summed->product - 1].inputs.items;
        Bytes inputs[] = {factors[0], node->inputs.count > 1 ? node->inputs.items[1] : (Bytes){0},
                          factors[1]};
        node->inputs = (Names){arena_copy(arena, inputs, 3, sizeof *inputs), 3, 3};
        operators[summed->product - 1] = NULL;
        operators[number] = &onnx_sum_of_products;
    }
    return nodes;
}

static void lower_node(Importer *importer, const OnnxNode *node, const Operator *operator) {
    const Lowering *lowering = importer->lowering;
    Tensor *inputs = NEW(lowering->arena, Tensor, node->inputs.count);
    Tensor *outputs = NEW(lowering->arena, Tensor, node->outputs.count);
    for (size_t i = 0; i < node->inputs.count; i++)
        if (node->inputs.items[i].size) inputs[i] = fetch(importer, node->inputs.items[i]);
    Call call = {lowering, operator, node, importer->file, inputs, outputs};
    for (size_t i = 0; i < operator->inputs; i++)
        if (!call_has_input(&call, i)) REFUSE(lowering, "input %zu is missing", i);
    outputs[0] = operator->lower(&call);
    for (size_t i = 0; i < node->outputs.count; i++) {
        Slot *slot = slot_of(importer, node->outputs.items[i]);
        if (slot->uses && !outputs[i].entries) REFUSE(lowering, "its output %zu is not supported", i);
        if (slot->arena || slot->stored.bytes)
            REFUSE(lowering, "'%.*s' is defined twice", BYTES_TEXT(node->outputs.items[i]));
        store(importer, slot, outputs[i]);
    }
    for (size_t i = 0; i < node->inputs.count; i++) {
        Slot *slot = slot_of(importer, node->inputs.items[i]);
        if (node->inputs.items[i].size && !--slot->uses) arena_clear(slot->arena);
    }
    arena_clear(lowering->arena);
}

Tensor onnx_lower(const Lowering *lowering, const OnnxModel *model, Bytes file, const Tensor *inputs,
                  Bytes output) {
    Trap *trap = lowering->graph->trap;
    if (model->opset < OLDEST_OPSET)
        REFUSE(lowering, "its operator set is %lld; export it with %d or later", (long long)model->opset,
               OLDEST_OPSET);
    Importer importer = {lowering, model, file, .names = {.arena = arena_create(trap)}};
    const Operator **operators = find_needed(&importer, output);
    const OnnxNode *nodes = fuse_products(&importer, operators);
    for (size_t i = 0; i < model->initializers.count; i++)
        slot_of(&importer, model->initializers.items[i].name)->stored = model->initializers.items[i].bytes;
    for (size_t i = 0; i < model->inputs.count; i++)
        if (inputs[i].entries) store(&importer, slot_of(&importer, model->inputs.items[i].name), inputs[i]);
    for (size_t number = 0; number < model->nodes.count; number++) {
        name_place(&importer, number);
        if (operators[number]) lower_node(&importer, &nodes[number], operators[number]);
    }
    trap_place(trap, "output '%.*s'", BYTES_TEXT(output));
    return fetch(&importer, output);
}
