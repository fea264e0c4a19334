/* The tables of a schedule: the programs that give their exact values, and their contents. */
#include <math.h>

#include "compiler/compile.h"
#include "compiler/diff/diff.h"
#include "compiler/opt/opt.h"

/* `values` is [order][function]. */
static const Schedule *schedule_exact(const Schedule *model, uint32_t table, const Value *values) {
    OutputList outputs = {0};
    uint32_t stride = model->tables.items[table].stride;
    for (size_t i = 0; i < model->functions.count; i++) {
        const Function *function = &model->functions.items[i];
        for (uint32_t order = 0; function->table == table && order < model->orders; order++)
            PUSH(model->arena, outputs,
                 (ScheduledOutput){values[order * model->functions.count + i], DOMAIN_SAMPLES,
                                   .place = {ARRAY_EXACT, model->orders * stride,
                                             order * stride + function->column, function->spread}});
    }
    return schedule_program(model->arena, model->graph, model->target, outputs.items, outputs.count);
}

/* The grid must suit every couple, and is made for so many of them, from the lightest to the heaviest. Every
 * couple's own tables are verified in full when they are filled, so a few lanes of each such function are
 * enough to place the knots. */
enum { MODEL_COUPLES = 3, MODEL_LANES = 32 };

static uint32_t fitted_width(const Schedule *model, const Function *function) {
    uint32_t width = ir_width(model->graph, function->definition);
    return model->tables.items[function->table].by_couple && width > MODEL_LANES ? MODEL_LANES : width;
}

static Value spread_lanes(Graph *graph, Value value, uint32_t count) {
    uint32_t lanes[MODEL_LANES], width = ir_width(graph, value);
    if (count == width) return value;
    for (uint32_t i = 0; i < count; i++) lanes[i] = i * width / count;
    return ir_lanes(graph, value, lanes, count);
}

/* Fits the model's functions in order, each of those by couple MODEL_COUPLES times over. */
static Splines fit(const Potential *potential, const Schedule *model, const Value *values, double cutoff) {
    size_t count = model->functions.count;
    uint32_t last = potential->graph->domains[DOMAIN_ELEMENTS].rows - 1;
    const uint32_t couples[MODEL_COUPLES][2] = {{0, 0}, {(last + 7) / 8, last / 12}, {last, last}};
    Value *fixed[MODEL_COUPLES];
    for (int i = 0; i < MODEL_COUPLES; i++) {
        fixed[i] = arena_copy(model->arena, values, model->orders * count, sizeof *values);
        compile_for_couple(potential, fixed[i], model->orders * count, couples[i][0], couples[i][1]);
    }
    Values fitted = {0};
    size_t lanes = 0, functions = 0;
    for (size_t i = 0; i < model->orders * count; i++) {
        const Function *function = &model->functions.items[i % count];
        for (int copy = 0; copy < (model->tables.items[function->table].by_couple ? MODEL_COUPLES : 1);
             copy++) {
            PUSH(model->arena, fitted,
                 spread_lanes(potential->graph, fixed[copy][i], fitted_width(model, function)));
            functions += i < count;
            if (i < count) lanes += ir_width(model->graph, function->definition);
        }
    }
    return spline_tabulate(potential, model->arena, fitted.items, functions,
                           (SplineShape){model->target.real_size, model->orders, model->support}, cutoff,
                           lanes, SPLINE_LONGEST);
}

static void place(Tables *tables, const Schedule *model, Constants *constants) {
    TablePlaces *places = &tables->places;
    places->offsets = NEW(model->arena, size_t, model->tables.count);
    size_t widest = 0;
    for (size_t i = 0; i < model->tables.count; i++) {
        widest = size_max(widest, model->tables.items[i].stride);
        size_t reals = tables->splines.rows * model->tables.items[i].stride;
        places->offsets[i] =
            model->tables.items[i].by_couple ? places->couple_reals : constants_reserve(constants, reals);
        if (model->tables.items[i].by_couple) places->couple_reals += reals;
    }
    places->zeros = constants_reserve(constants, widest * 2 * model->support);
}

static void fill(Tables *tables, const Schedule *model, const SharedTables *shared, Constants *constants) {
    const Splines *splines = &tables->splines;
    for (size_t i = 0, first = 0, fitted = 0; i < model->functions.count; i++) {
        const Function *function = &model->functions.items[i];
        PlanTable *table = &tables->tables.items[function->table];
        uint32_t width = ir_width(model->graph, function->definition);
        if (shared) first = compile_shared_lane(model->graph, shared, function->definition);
        ConstantPlace place = {tables->places.offsets[function->table] + function->column,
                               (uint32_t)table->stride, function->spread};
        if (table->by_couple)
            PUSH(model->arena, tables->functions,
                 (PlanFunction){width, model->target.lanes, place.stride, place.spread,
                                (uint32_t)place.offset, 0});
        for (size_t row = 0; !table->by_couple && row < splines->rows; row++)
            constants_write(constants, place, row, splines->coefficients + row * splines->lanes + first,
                            width);
        table->functions += width;
        for (int copy = 0; copy < (table->by_couple ? MODEL_COUPLES : 1);
             copy++, fitted++, first += fitted_width(model, function)) {
            table->value_error = fmax(table->value_error, splines->value_errors[fitted]);
            table->slope_error = fmax(table->slope_error, splines->slope_errors[fitted]);
        }
    }
}

Tables compile_tables(const Settings *settings, const Potential *potential, const Finished *finished,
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
        PUSH(arena, tables.tables,
             (PlanTable){.stride = model->tables.items[table].stride,
                         .by_couple = model->tables.items[table].by_couple});
    }
    if (!count || settings->exact) return tables;
    compile_notify(settings, GRADYN_PROGRESS, "fitting tables");
    tables.splines =
        finished->shared ? finished->shared->splines : fit(potential, model, values, finished->head.cutoff);
    place(&tables, model, constants);
    fill(&tables, model, finished->shared, constants);
    Values by_couple = {0};
    for (size_t i = 0; i < model->orders * count; i++)
        if (model->tables.items[model->functions.items[i % count].table].by_couple)
            PUSH(arena, by_couple, values[i]);
    if (by_couple.count) compile_exact_plan(settings, potential, &tables, by_couple.items, model->orders);
    return tables;
}

typedef struct {
    Graph *graph;
    const double *slots;
} Present;

/* A rule for ir_rewrite: puts the present value in place of each learned number. */
static Value settle(void *context, Value value, const Value *args) {
    const Present *present = context;
    Graph *graph = present->graph;
    const Node *node = ir_node(graph, value);
    if (!node->has_weights) return ir_rebuild(graph, value, args);
    size_t count = graph->data.keys.items[node->detail].size / sizeof(double);
    double *numbers = arena_copy(graph->arena, ir_data(graph, node), count, sizeof *numbers);
    for (size_t i = 0; i < count; i++)
        if (folds_is_learned(graph->folds, numbers[i]))
            numbers[i] = present->slots[folds_slot(graph->folds, numbers[i])];
    if (node->op == OP_CONSTANT) return ir_constant(graph, numbers, node->width);
    return ir_linear(graph, (Linear){{0}, args, node->arity, numbers, node->width});
}

SharedTables compile_shared_tables(const Settings *settings, const Potential *potential, double cutoff,
                                   const Value *results, size_t count) {
    /* The functions will change, so the grid is not left coarse where they happen to be smooth now. */
    enum { FEWEST_INTERVALS = 64 };
    Graph *graph = potential->graph;
    SharedTables tables = {0};
    const uint32_t *uses = ir_count_run_uses(graph, graph->arena, results, count);
    size_t lanes = 0;
    for (uint32_t id = 1; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        if (!uses[id] || node->op != OP_SPLINE) continue;
        PUSH(graph->arena, tables.definitions, (Value){node->detail});
        lanes += node->width;
    }
    size_t functions = tables.definitions.count;
    if (!functions) return tables;
    compile_notify(settings, GRADYN_PROGRESS, "fitting tables");
    Value *values = NEW(graph->arena, Value, SPLINE_ORDERS * functions);
    memcpy(values, tables.definitions.items, functions * sizeof *values);
    ir_rewrite(graph, values, functions, settle,
               &(Present){graph, folds_present(graph->folds, graph->arena)});
    diff_forward(graph, NULL, NULL, 0, values, values + functions, functions);
    SplineShape shape = {settings->target.real_size, SPLINE_ORDERS, settings->target.spline_support};
    tables.splines = spline_tabulate(potential, graph->arena, values, functions, shape, cutoff, lanes,
                                     cutoff / FEWEST_INTERVALS);
    return tables;
}

size_t compile_shared_lane(const Graph *graph, const SharedTables *tables, Value definition) {
    for (size_t i = 0, lane = 0; i < tables->definitions.count;
         lane += ir_width(graph, tables->definitions.items[i++]))
        if (tables->definitions.items[i].id == definition.id) return lane;
    trap_raise(graph->trap, GRADYN_INTERNAL_ERROR, "a function has no table");
}
