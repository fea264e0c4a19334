/* Giving deposits their places in ARRAY_DEPOSITS, and binding those places to slots. */
#include "compiler/training.h"

/* The numbers that one or more deposits add to: [keys][depth][width], with the width padded. */
typedef struct {
    uint32_t op, detail, first_row, keys, depth, width;
} DepositShape;

/* Deposits on other rows, or by another key, run in other kernels and perhaps at the same time. So they get a
 * block of their own, even for the same weights. */
typedef struct {
    DepositShape shape;
    uint32_t domain, key;
} DepositOwner;

typedef struct {
    Graph *graph;
    const Target *target;
    const SharedTables *tables;
    Bindings *bindings;
    Interner blocks;
    LIST(size_t) offsets; /* By block. 0 for one that has no learned numbers. */
    size_t size;
} DepositLayout;

static DepositShape block_of(const DepositLayout *layout, const Node *node) {
    const Graph *graph = layout->graph;
    if (node->op == OP_DEPOSIT_TABLE)
        return (DepositShape){node->op,
                              node->detail,
                              0,
                              (uint32_t)layout->tables->splines.rows / 2,
                              layout->target->spline_support,
                              node->width};
    return (DepositShape){node->op,
                          node->detail,
                          node->order,
                          ir_key_rows(graph, ir_key(graph, node)),
                          node->op == OP_DEPOSIT_MATRIX ? ir_width(graph, node->args[1]) : 1,
                          node->width};
}

/* One row of the numbers, or NULL. A table's key is half of the first row that a distance reads. */
static const double *numbers_of(const DepositLayout *layout, DepositShape block, size_t key, uint32_t row) {
    if (block.op == OP_DEPOSIT_TABLE) {
        const Splines *splines = &layout->tables->splines;
        size_t at = 2 * key + spline_row(row);
        return at < splines->rows
                   ? splines->coefficients + at * splines->lanes +
                         compile_shared_lane(layout->graph, layout->tables, (Value){block.detail})
                   : NULL;
    }
    const InternKey *data = &layout->graph->data.keys.items[block.detail];
    return (const double *)data->bytes + key * (data->size / sizeof(double) / block.keys) +
           (size_t)(block.first_row + row) * block.width;
}

static size_t add_block(DepositLayout *layout, DepositShape block) {
    Graph *graph = layout->graph;
    size_t offset = layout->size, stride = target_pad(layout->target, block.width), at = offset;
    bool learned = false;
    for (size_t key = 0; key < block.keys; key++)
        for (uint32_t row = 0; row < block.depth; row++, at += stride) {
            const double *numbers = numbers_of(layout, block, key, row);
            for (uint32_t lane = 0; numbers && lane < block.width; lane++) {
                if (!folds_is_learned(graph->folds, numbers[lane])) continue;
                folds_bind(graph->arena, layout->bindings, at + lane, numbers[lane]);
                learned = true;
            }
        }
    if (at > INT32_MAX) trap_raise(graph->trap, GRADYN_BAD_MODEL, "it has too many weights to train");
    if (learned) layout->size = at;
    return learned ? offset : 0;
}

/* A deposit reads its operands from memory. A factor of one goes to the deposit, which spares storing a
 * second copy, and a constant is written out on every row. */
static Value take_operand(Graph *graph, Value value, uint32_t domain, double *factor) {
    const Node *node = ir_node(graph, value);
    if (node->op == OP_COMBINE && node->arity == 1) {
        *factor *= node->coefficients[0];
        return node->args[0];
    }
    if (node->domain) return value;
    return ir_add_node(
        graph, (Node){.op = OP_KEEP, .domain = domain, .width = node->width, .arity = 1, .args = &value});
}

OutputList compile_place_deposits(Graph *graph, const Target *target, const SharedTables *tables,
                                  Values deposits, Bindings *bindings) {
    DepositLayout layout = {graph, target, tables, bindings, {.arena = graph->arena}, .size = target->lanes};
    OutputList outputs = {0};
    for (size_t i = 0; i < deposits.count; i++) {
        const Node *node = ir_node(graph, deposits.items[i]);
        DepositShape block = block_of(&layout, node);
        DepositOwner owner = {block, node->domain, ir_key(graph, node).id};
        uint32_t number = intern(&layout.blocks, &owner, sizeof owner);
        if (number == layout.offsets.count) PUSH(graph->arena, layout.offsets, add_block(&layout, block));
        if (!layout.offsets.items[number]) continue;
        double factors[3] = {1};
        Node deposit = *node;
        deposit.coefficients = factors;
        Value cotangent = take_operand(graph, node->args[0], node->domain, factors), input = {0};
        if (node->op == OP_DEPOSIT_MATRIX) input = take_operand(graph, node->args[1], node->domain, factors);
        PUSH(graph->arena, outputs,
             (ScheduledOutput){ir_deposit(graph, deposit, cotangent, input, ir_key(graph, node)),
                               node->domain,
                               {ARRAY_DEPOSITS, 0, (uint32_t)layout.offsets.items[number], 1},
                               false});
    }
    for (size_t i = 0; i < outputs.count; i++) outputs.items[i].place.stride = (uint32_t)layout.size;
    return outputs;
}
