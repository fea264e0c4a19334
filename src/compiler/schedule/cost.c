/* Counting a kernel's arithmetic and the bytes that it loads and stores. */
#include "compiler/schedule/schedule.h"

static PlanCost product_cost(const Schedule *schedule, const Kernel *kernel, PlanCost cost) {
    const Graph *graph = schedule->graph;
    double depth = (double)ir_linear_depth(graph, ir_linear_of(graph, kernel->roots.items[0].value));
    size_t members = kernel->roots.count / kernel->siblings;
    cost.operations = 2 * (double)members * depth * kernel->width;
    cost.row_bytes = (double)members * (depth + kernel->width) * schedule->target.real_size;
    cost.tile_bytes = depth * kernel->width * schedule->target.real_size;
    return cost;
}

static PlanCost deposit_cost(const Schedule *schedule, const Kernel *kernel, PlanCost cost) {
    for (size_t i = 0; i < kernel->roots.count; i++) {
        const Node *node = ir_node(schedule->graph, kernel->roots.items[i].value);
        double depth = schedule_deposit_depth(schedule, node);
        cost.operations += 2 * depth * node->width;
        cost.row_bytes += (depth + node->width) * schedule->target.real_size;
    }
    return cost;
}

static double combine_operations(const Node *node) {
    double operations = node->arity - 1;
    for (uint32_t i = 0; i < node->arity; i++)
        operations += node->coefficients[i] != 1 && node->coefficients[i] != -1;
    return operations;
}

PlanCost schedule_cost(const Schedule *schedule, uint32_t number) {
    const Graph *graph = schedule->graph;
    const Kernel *kernel = &schedule->kernels.items[number];
    PlanCost cost = {.is_product = kernel->siblings > 0, .domain = kernel->domain, .width = kernel->width};
    if (kernel->siblings) return product_cost(schedule, kernel, cost);
    if (kernel->deposits) return deposit_cost(schedule, kernel, cost);
    double reals = 0;
    for (size_t i = 0; i < kernel->body.count; i++) {
        Value value = kernel->body.items[i];
        const Node *node = ir_node(graph, value);
        if (schedule_loads(schedule, number, value) || node->op == OP_INPUT || node->op == OP_LOOKUP) {
            reals += node->width;
        } else if (node->op == OP_GATHER) {
            reals += ir_is_sorted(graph, node) ? 0 : node->width; /* The centre's serves all of its rows. */
        } else if (node->op == OP_SPLINE) {
            uint32_t support = schedule->support;
            reals += node->order ? 0 : support * node->width; /* A slope reads the value's rows. */
            cost.operations += (2.0 * support - (node->order ? 3 : 2)) * node->width;
        } else if (node->op == OP_PICK) {
            bool counted = !ir_is_sorted(graph, ir_node(graph, node->args[1]));
            reals -= counted * (node->arity - 2.0) * node->width; /* One of its gathers is read. */
        } else if (node->op == OP_SLOT_SUM) {
            cost.operations += node->order ? 0 : node->width;
        } else if (node->op == OP_COMBINE) {
            cost.operations += combine_operations(node) * kernel->width;
        } else if (ir_kind(node) != KIND_LEAF && ir_kind(node) != KIND_COMPUTE) {
            cost.operations += kernel->width;
        }
    }
    for (size_t i = 0; i < kernel->roots.count; i++) {
        Root root = kernel->roots.items[i];
        Reduction reduction = root_reduction(graph, root);
        if (reduction != REDUCE_SORTED && !root_is_later_slot(graph, root))
            reals += (reduction == REDUCE_SCATTERED ? 2.0 : 1.0) * ir_width(graph, root.value);
    }
    cost.row_bytes = reals * schedule->target.real_size;
    return cost;
}
