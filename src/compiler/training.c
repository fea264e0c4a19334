/* The four stages of a potential whose weights can change, and the one plan that holds them. */
#include "compiler/training.h"

#include "compiler/diff/diff.h"
#include "compiler/opt/opt.h"

typedef struct {
    Settings settings, wide; /* The second is in float64. */
    const Potential *potential;
    Graph *graph;
    SharedTables tables;
    Values learned; /* The definitions of the tabulated functions that depend on weights. */
    LIST(PlanFunction) functions;
    PlanTraining training;
    Bindings bindings[2][STAGE_COUNT]; /* Of the constants, and of the deposits. */
    const Plan *plans[STAGE_COUNT];
} TrainingBuild;

static void keep_plan(TrainingBuild *build, TrainingStage stage, Plan *plan) {
    build->plans[stage] =
        arena_copy(build->graph->arena, trap_hold(build->graph->trap, plan), plan_size(plan), 1);
}

static Settings settings_for(const TrainingBuild *build, TrainingStage stage) {
    static const char *const folders[] = {"forces", "loss", "knots", "knot-loss"};
    Settings settings = stage < STAGE_KNOTS ? build->settings : build->wide;
    if (settings.dump)
        settings.dump = text_format(build->graph->arena, "%s/%s", settings.dump, folders[stage]);
    return settings;
}

/* Tables */

/* The entries of a table that depends on weights become learned numbers, whose slots the trainer fills. */
static void give_slots_to_tables(TrainingBuild *build) {
    Graph *graph = build->graph;
    const Splines *splines = &build->tables.splines;
    uint32_t lanes = 0;
    for (size_t i = 0; i < build->tables.definitions.count; i++) {
        Value definition = build->tables.definitions.items[i];
        if (!ir_node(graph, definition)->learned) continue;
        PUSH(graph->arena, build->learned, definition);
        PUSH(graph->arena, build->functions, (PlanFunction){ir_width(graph, definition), .column = lanes});
        lanes += target_pad(&build->wide.target, ir_width(graph, definition));
    }
    uint32_t first = build->training.first_table_slot = folds_reserve(graph->folds, splines->rows * lanes);
    build->training.table_lanes = lanes;
    for (size_t i = 0; i < build->learned.count; i++) {
        const PlanFunction *function = &build->functions.items[i];
        double *numbers =
            splines->coefficients + compile_shared_lane(graph, &build->tables, build->learned.items[i]);
        for (uint32_t row = 0; row < splines->rows; row++)
            for (uint32_t lane = 0; lane < function->width; lane++)
                numbers[row * splines->lanes + lane] =
                    folds_number(first + row * lanes + function->column + lane);
    }
}

/* The loss */

/* Compiles the deposits of a scalar's sum over its rows as a stage, together with any other outputs. */
static void finish_stage(TrainingBuild *build, TrainingStage stage, Value total, Finished finished) {
    Graph *graph = build->graph;
    Settings settings = settings_for(build, stage);
    Value *totals = NEW(graph->arena, Value, 1 + finished.count);
    *totals = total;
    for (size_t i = 0; i < finished.count; i++) totals[1 + i] = finished.outputs[i].value;
    Pipeline pipeline = {&settings, build->potential, .results = totals};
    compile_pass(&pipeline, "merge", opt_merge, 1 + finished.count);
    Values deposits = diff_deposits(graph, *totals), results = deposits;
    for (size_t i = 0; i < finished.count; i++) PUSH(graph->arena, results, totals[1 + i]);
    pipeline.results = deposits.items = results.items;
    compile_pass(&pipeline, "deposits", NULL, results.count);
    compile_pass(&pipeline, "merge", opt_merge, results.count);
    compile_last_passes(&pipeline, results.count);
    OutputList outputs =
        compile_place_deposits(graph, &settings.target, &build->tables, deposits, &build->bindings[1][stage]);
    for (size_t i = 0; i < finished.count; i++) {
        PUSH(graph->arena, outputs, finished.outputs[i]);
        outputs.items[outputs.count - 1].value = results.items[deposits.count + i];
    }
    if (!outputs.count) return;
    finished.outputs = outputs.items;
    finished.count = outputs.count;
    finished.bindings = &build->bindings[0][stage];
    keep_plan(build, stage, compile_assemble(&settings, build->potential, &finished));
}

static Value strain_input(Graph *graph, uint32_t column, Value index) {
    return ir_gather(graph,
                     ir_input(graph, (Input){"strain", ROLE_REAL, DOMAIN_SYSTEMS, .array = ARRAY_STRAIN,
                                             .column = column, .stride = STRAIN_REALS}),
                     index);
}

/* Forces and stress are derivatives of the energy, so a weighted sum of them is the energy's change along one
 * direction. */
static Value weigh_results(const Potential *potential, Value energy) {
    Graph *graph = potential->graph;
    Value changes[3], change, pairs = ir_gather(graph, potential->systems, potential->centers);
    for (uint32_t axis = 0; axis < 3; axis++) {
        Value move = ir_input(graph, (Input){"move", ROLE_REAL, DOMAIN_ATOMS, .array = ARRAY_MOVES,
                                             .column = axis, .stride = 3});
        Value sum = ir_sub(graph, ir_gather(graph, move, potential->neighbors),
                           ir_gather(graph, move, potential->centers));
        for (uint32_t other = 0; other < 3; other++)
            sum =
                ir_add(graph, sum,
                       ir_mul(graph, strain_input(graph, 3 * axis + other, pairs), potential->vector[other]));
        changes[axis] = sum;
    }
    diff_forward(graph, potential->vector, changes, 3, &energy, &change, 1);
    return ir_add(graph, change,
                  ir_mul(graph, strain_input(graph, STRAIN_FACTOR, potential->systems), energy));
}

/* The runtime takes this stage for a potential like any other, so it gets energies, and forces of zero. The
 * energies read every table, and so have the runtime locate the pairs in them, which deposits need too. */
static void compile_loss(TrainingBuild *build, const Finished *forces, Value energy) {
    Value zero = ir_number(build->graph, 0);
    ScheduledOutput outputs[4] = {{energy, DOMAIN_ATOMS, .place = {ARRAY_ENERGIES, 1, 0, 1}}};
    for (uint32_t axis = 0; axis < 3; axis++)
        outputs[1 + axis] = (ScheduledOutput){zero, DOMAIN_PAIRS, .place = {ARRAY_GRADIENTS, 3, axis, 1}};
    finish_stage(
        build, STAGE_LOSS, weigh_results(build->potential, energy),
        (Finished){outputs, COUNT_OF(outputs), forces->head, forces->keep, .shared = forces->shared});
}

/* Knots */

static void compile_knots(TrainingBuild *build) {
    Graph *graph = build->graph;
    size_t count = build->learned.count;
    uint32_t lanes = build->training.table_lanes;
    Value *values = build->learned.items, *terms = NEW(graph->arena, Value, count);
    compile_at_distances(build->potential, values, count);
    opt_merge(build->potential, values, count);
    ScheduledOutput *outputs = NEW(graph->arena, ScheduledOutput, count);
    for (size_t i = 0; i < count; i++) {
        const PlanFunction *function = &build->functions.items[i];
        outputs[i] = (ScheduledOutput){values[i], DOMAIN_FIRST_FREE,
                                       .place = {EXACT_RESULTS, lanes, function->column, 1}};
        Value cotangent =
            ir_input(graph, (Input){"cotangent", ROLE_REAL, DOMAIN_FIRST_FREE, .array = EXACT_RESULTS,
                                    .column = function->column, .stride = lanes, .width = function->width});
        terms[i] = ir_reduce_lanes(graph, OP_LANE_SUM, ir_mul(graph, cotangent, values[i]));
    }
    Settings settings = settings_for(build, STAGE_KNOTS);
    Finished finished = {outputs, count, .bindings = &build->bindings[0][STAGE_KNOTS]};
    keep_plan(build, STAGE_KNOTS, compile_assemble(&settings, build->potential, &finished));
    finish_stage(build, STAGE_KNOT_LOSS, ir_combine(graph, terms, NULL, count), (Finished){0});
}

/* The whole */

static void set_section(Plan *head, const void **sections, Section section, const void *items, size_t bytes) {
    sections[section] = items;
    head->sections[section].size = bytes;
}

static Plan *join_stages(TrainingBuild *build) {
    Graph *graph = build->graph;
    PlanTraining *training = &build->training;
    const Plan *forces = build->plans[STAGE_FORCES];
    const uint32_t *renamed = folds_compact(graph->folds, *build->bindings, 2 * (size_t)STAGE_COUNT,
                                            training->element_energies, forces->element_count);
    for (uint32_t i = 0; i < forces->element_count; i++)
        training->element_energies[i] = renamed[training->element_energies[i]];
    if (training->table_lanes) training->first_table_slot = renamed[training->first_table_slot];
    Bindings all = {0};
    for (int kind = 0; kind < 2; kind++)
        for (int stage = 0; stage < STAGE_COUNT; stage++) {
            const Bindings *own = &build->bindings[kind][stage];
            (kind ? training->deposits : training->constants)[stage] =
                (BindingRange){(uint32_t)all.count, (uint32_t)own->count};
            for (size_t i = 0; i < own->count; i++) PUSH(graph->arena, all, own->items[i]);
        }
    Plan head = *forces;
    const void *sections[SECTION_COUNT];
    for (int section = 0; section < SECTION_COUNT; section++)
        sections[section] = plan_section(forces, section);
    for (int stage = STAGE_LOSS; stage < STAGE_COUNT && build->plans[stage]; stage++)
        set_section(&head, sections, training_section(stage), build->plans[stage],
                    plan_size(build->plans[stage]));
    const Edges *edges = &build->tables.splines.edges;
    set_section(&head, sections, SECTION_TRAINING, training, sizeof *training);
    set_section(&head, sections, SECTION_FOLDS, graph->folds->steps.items,
                graph->folds->steps.count * sizeof(PlanFold));
    set_section(&head, sections, SECTION_BINDINGS, all.items, all.count * sizeof(PlanBinding));
    set_section(&head, sections, SECTION_EDGES, edges->items, edges->count * sizeof(Edge));
    set_section(&head, sections, SECTION_FUNCTIONS, build->functions.items,
                build->functions.count * sizeof(PlanFunction));
    Plan *plan = plan_assemble(head, sections);
    if (!plan) trap_raise(graph->trap, GRADYN_NO_MEMORY, "out of memory while compiling");
    return plan;
}

Plan *compile_training(const Settings *given, const Imported *imported) {
    enum { QUARTIC = 5 };
    Graph *graph = imported->potential.graph;
    if (imported->charges.id)
        trap_raise(graph->trap, GRADYN_BAD_MODEL, "a model with `coulomb_width` cannot be trained");
    TrainingBuild build = {*given, *given, &imported->potential, graph,
                           .training.weights = graph->folds->weight_count};
    build.wide.target = compile_target(given->device, given->arch, GRADYN_FLOAT64);
    build.settings.target.spline_support =
        given->target.real_size > sizeof(float) ? SPLINE_MOST_SUPPORT : QUARTIC;
    Settings settings = settings_for(&build, STAGE_FORCES);
    Simplified model = compile_simplify(&settings, imported);
    Finished *forces = &model.finished;
    for (uint32_t i = 0; i < imported->element_count; i++) {
        build.training.element_energies[i] = folds_slot(graph->folds, forces->head.element_energies[i]);
        forces->head.element_energies[i] = 0;
    }
    Value energy = model.pipeline.results[forces->ports.outputs.count];
    build.tables = compile_shared_tables(&settings, build.potential, imported->cutoff, model.pipeline.results,
                                         forces->ports.outputs.count + 1);
    give_slots_to_tables(&build);
    forces->shared = &build.tables;
    forces->bindings = &build.bindings[0][STAGE_FORCES];
    keep_plan(&build, STAGE_FORCES, compile_forces(imported, &model));
    compile_notify(given, GRADYN_PROGRESS, "differentiating by the weights");
    compile_loss(&build, forces, energy);
    if (build.learned.count) compile_knots(&build);
    return join_stages(&build);
}
