/* The tables of a schedule: the programs that give their exact values, and their contents. */
#include <math.h>

#include "compile/compile.h"
#include "diff/diff.h"
#include "opt/opt.h"
#include "spline/spline.h"

/* `values` is [order][function]. */
static const Schedule *schedule_exact(const Schedule *model, uint32_t table, const Value *values) {
    LIST(Output) outputs = {0};
    uint32_t stride = model->tables.items[table].stride;
    for (size_t i = 0; i < model->functions.count; i++) {
        const Function *function = &model->functions.items[i];
        for (uint32_t order = 0; function->table == table && order < model->orders; order++)
            PUSH(model->arena, outputs,
                 (Output){values[order * model->functions.count + i],
                          DOMAIN_SAMPLES,
                          {ARRAY_EXACT, model->orders * stride, order * stride + function->column,
                           function->spread},
                          false});
    }
    return schedule_program(model->arena, model->graph, model->target, outputs.items, outputs.count);
}

static void fill(Tables *tables, const Schedule *model, const Splines *splines, Constants *constants) {
    tables->intervals = splines->intervals;
    tables->interval_count = splines->interval_count;
    tables->offsets = NEW(model->arena, size_t, model->tables.count);
    for (size_t i = 0; i < model->tables.count; i++)
        tables->offsets[i] = constants_reserve(constants, splines->rows * model->tables.items[i].stride);
    for (size_t i = 0, first = 0; i < model->functions.count; i++) {
        const Function *function = &model->functions.items[i];
        PlanTable *table = &tables->tables.items[function->table];
        uint32_t width = ir_width(model->graph, function->definition);
        ConstantPlace place = {tables->offsets[function->table] + function->column, (uint32_t)table->stride,
                               function->spread};
        for (size_t row = 0; row < splines->rows; row++)
            constants_write(constants, place, row, splines->coefficients + row * splines->lanes + first,
                            width);
        first += width;
        table->functions += width;
        table->value_error = fmax(table->value_error, splines->value_errors[i]);
        table->slope_error = fmax(table->slope_error, splines->slope_errors[i]);
    }
}

Tables compile_tables(const Settings *settings, const Potential *potential, double cutoff,
                      const Schedule *model, Constants *constants) {
    Arena *arena = model->arena;
    Tables tables = {0};
    PUSH(arena, tables.schedules, *model);
    size_t count = model->functions.count;
    Value *values = NEW(arena, Value, model->orders * count);
    for (size_t i = 0; i < count; i++) values[i] = model->functions.items[i].definition;
    for (Value *lower = values; lower < values + (model->orders - 1) * count; lower += count)
        diff_forward(potential->graph, NULL, NULL, 0, lower, lower + count, count);
    opt_merge(potential, values, model->orders * count);
    for (uint32_t table = 0; table < model->tables.count; table++) {
        PUSH(arena, tables.schedules, *schedule_exact(model, table, values));
        PUSH(arena, tables.tables, (PlanTable){.stride = model->tables.items[table].stride});
    }
    if (!count || settings->exact) return tables;
    compile_notify(settings, GRADYN_PROGRESS, "fitting tables");
    Splines splines = spline_tabulate(potential, arena, values, values + count, count, cutoff);
    fill(&tables, model, &splines, constants);
    return tables;
}
