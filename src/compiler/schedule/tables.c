/* Laying out spline tables. The functions that a phase reads first share a table, and those that a kernel
 * reads first are interleaved. */
#include "compiler/schedule/schedule.h"

const Function *schedule_function(const Schedule *schedule, const Node *spline) {
    for (size_t i = 0; i < schedule->functions.count; i++)
        if (schedule->functions.items[i].definition.id == spline->detail)
            return &schedule->functions.items[i];
    return NULL;
}

/* A higher degree costs more operations, and needs far fewer rows. That pays for curvatures, for float64, and
 * for tables that would crowd a core's own cache. */
void schedule_choose_splines(Schedule *schedule, const uint32_t *uses) {
    enum { CUBIC = 4, QUARTIC, QUINTIC, CROWDING_LANES = 1024 };
    size_t lanes = 0;
    for (uint32_t id = 1; id < schedule->graph->nodes.count; id++) {
        const Node *node = schedule->graph->nodes.items[id];
        if (!uses[id] || node->op != OP_SPLINE) continue;
        if (node->order >= schedule->orders) schedule->orders = node->order + 1;
        if (!node->order) lanes += node->width;
    }
    schedule->support = schedule->target.spline_support              ? schedule->target.spline_support
                        : schedule->target.real_size > sizeof(float) ? SPLINE_MOST_SUPPORT
                        : schedule->orders > SPLINE_ORDERS           ? QUINTIC
                        : schedule->target.caches_tile && lanes >= CROWDING_LANES ? QUARTIC
                                                                                  : CUBIC;
}

/* Places the kernel's new functions of one width and kind at the end of their phase's table. `open` is one
 * more than that table's number, or 0. */
static void place_functions(Schedule *schedule, const Kernel *kernel, uint32_t width, bool by_couple,
                            uint32_t *open) {
    size_t first = schedule->functions.count;
    for (size_t i = 0; i < kernel->body.count; i++) {
        const Node *node = ir_node(schedule->graph, kernel->body.items[i]);
        if (node->op == OP_SPLINE && node->width == width && !schedule_function(schedule, node) &&
            ir_node(schedule->graph, (Value){node->detail})->by_couple == by_couple)
            PUSH(schedule->arena, schedule->functions, (Function){.definition = {node->detail}});
    }
    uint32_t count = (uint32_t)(schedule->functions.count - first);
    if (!count) return;
    if (!*open) {
        PUSH(schedule->arena, schedule->tables,
             (Table){0, by_couple, NEW(schedule->arena, uint32_t, schedule->phases)});
        *open = (uint32_t)schedule->tables.count;
    }
    Table *table = &schedule->tables.items[*open - 1];
    for (uint32_t i = 0; i < count; i++) {
        Function *function = &schedule->functions.items[first + i];
        function->table = *open - 1;
        function->column = table->stride + i * (width > 1 ? schedule->target.lanes : 1);
        function->spread = count;
    }
    table->stride +=
        width > 1 ? count * target_pad(&schedule->target, width) : target_pad(&schedule->target, count);
}

void schedule_tables(Schedule *schedule) {
    uint32_t open[2] = {0};
    for (size_t number = 0; number < schedule->kernels.count; number++) {
        const Kernel *kernel = &schedule->kernels.items[number];
        if (number && kernel->phase != kernel[-1].phase) open[0] = open[1] = 0;
        for (int by_couple = 0; by_couple < 2; by_couple++) {
            place_functions(schedule, kernel, kernel->width, by_couple, &open[by_couple]);
            place_functions(schedule, kernel, 1, by_couple, &open[by_couple]);
        }
    }
    /* An odd number of vectors spreads the rows over all sets of the cache. */
    for (size_t i = 0; i < schedule->tables.count; i++)
        schedule->tables.items[i].stride |= schedule->target.lanes;
}
