/* Laying out spline tables. The functions that a phase reads first share a table, and those that a kernel
 * reads first are interleaved. */
#include "schedule/schedule.h"

const Function *schedule_function(const Schedule *schedule, const Node *spline) {
    for (size_t i = 0; i < schedule->functions.count; i++)
        if (schedule->functions.items[i].definition.id == spline->detail)
            return &schedule->functions.items[i];
    return NULL;
}

/* Places the kernel's new functions of one width at the end of the last table. */
static void place_functions(Schedule *schedule, const Kernel *kernel, uint32_t width, bool *opened) {
    size_t first = schedule->functions.count;
    for (size_t i = 0; i < kernel->body.count; i++) {
        const Node *node = ir_node(schedule->graph, kernel->body.items[i]);
        if (node->op == OP_SPLINE && node->width == width && !schedule_function(schedule, node))
            PUSH(schedule->arena, schedule->functions, (Function){.definition = {node->detail}});
    }
    uint32_t count = (uint32_t)(schedule->functions.count - first);
    if (!count) return;
    if (!*opened)
        PUSH(schedule->arena, schedule->tables, (Table){0, NEW(schedule->arena, uint32_t, schedule->phases)});
    *opened = true;
    Table *table = &schedule->tables.items[schedule->tables.count - 1];
    for (uint32_t i = 0; i < count; i++) {
        Function *function = &schedule->functions.items[first + i];
        function->table = (uint32_t)schedule->tables.count - 1;
        function->column = table->stride + i * (width > 1 ? schedule->target.lanes : 1);
        function->spread = count;
    }
    table->stride +=
        width > 1 ? count * target_pad(&schedule->target, width) : target_pad(&schedule->target, count);
}

void schedule_tables(Schedule *schedule) {
    bool opened = false;
    for (size_t number = 0; number < schedule->kernels.count; number++) {
        const Kernel *kernel = &schedule->kernels.items[number];
        if (number && kernel->phase != kernel[-1].phase) opened = false;
        place_functions(schedule, kernel, kernel->width, &opened);
        place_functions(schedule, kernel, 1, &opened);
    }
    /* An odd number of vectors spreads the rows over all sets of the cache. */
    for (size_t i = 0; i < schedule->tables.count; i++)
        schedule->tables.items[i].stride |= schedule->target.lanes;
}
