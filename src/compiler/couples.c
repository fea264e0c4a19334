/* Tabulated functions that depend on the couple of elements, and the plan that samples them at run time. */
#include "compiler/compile.h"

typedef struct {
    const Potential *potential;
    uint32_t species[2];
    Value inputs[3]; /* In place of the sample and its two species. */
} Substitution;

static Value fix_couple(void *context, Value value, const Value *args) {
    const Substitution *substitution = context;
    Graph *graph = substitution->potential->graph;
    const Node *node = ir_node(graph, value);
    Value key = ir_key(graph, node);
    if (!key.id) return ir_rebuild(graph, value, args);
    size_t row = substitution->species[key.id == substitution->potential->sample_species[1].id];
    if (node->op == OP_LOOKUP)
        return ir_constant(graph, ir_data(graph, node) + row * node->width, node->width);
    Linear linear = ir_linear_of(graph, value);
    const double *matrix = linear.matrix + row * ir_linear_depth(graph, linear) * linear.width;
    return ir_linear(graph, (Linear){{0}, args + 1, linear.count, matrix, linear.width});
}

void compile_for_couple(const Potential *potential, Value *values, size_t count, uint32_t center,
                        uint32_t neighbor) {
    ir_rewrite(potential->graph, values, count, fix_couple,
               &(Substitution){potential, .species = {center, neighbor}});
}

static Value replace_inputs(void *context, Value value, const Value *args) {
    const Substitution *substitution = context;
    const Potential *potential = substitution->potential;
    const Value old[] = {potential->sample, potential->sample_species[0], potential->sample_species[1]};
    for (size_t i = 0; i < COUNT_OF(old); i++)
        if (value.id == old[i].id) return substitution->inputs[i];
    return ir_rebuild(potential->graph, value, args);
}

void compile_at_distances(const Potential *potential, Value *values, size_t count) {
    Graph *graph = potential->graph;
    graph->domains[DOMAIN_FIRST_FREE].name = "distances";
    Substitution substitution = {.potential = potential};
    substitution.inputs[0] = ir_input(
        graph, (Input){"distance", ROLE_REAL, DOMAIN_FIRST_FREE, .array = EXACT_DISTANCES, .stride = 1});
    for (uint32_t end = 0; end < 2; end++)
        substitution.inputs[1 + end] =
            ir_input(graph, (Input){"element", ROLE_KEY, DOMAIN_FIRST_FREE, DOMAIN_ELEMENTS,
                                    EXACT_CENTERS + end, .stride = 1});
    ir_rewrite(graph, values, count, replace_inputs, &substitution);
}

/* float32 samples would be too noisy to fit or verify a slope with. */
void compile_exact_plan(const Settings *settings, const Potential *potential, Tables *tables, Value *values,
                        uint32_t orders) {
    Graph *graph = potential->graph;
    Settings wide = *settings;
    wide.target = compile_target(settings->device, settings->arch, GRADYN_FLOAT64);
    wide.dump = NULL;
    size_t count = tables->functions.count;
    compile_at_distances(potential, values, orders * count);

    uint32_t lanes = 0;
    for (PlanFunction *function = tables->functions.items; function < tables->functions.items + count;
         function++) {
        function->column = lanes;
        lanes += function->width > 1 ? target_pad(&wide.target, function->width) : 1;
    }
    ScheduledOutput *outputs = NEW(graph->arena, ScheduledOutput, orders * count);
    for (uint32_t order = 0; order < orders; order++)
        for (size_t i = 0; i < count; i++) {
            Place place = {EXACT_RESULTS, orders * lanes, order * lanes + tables->functions.items[i].column,
                           1};
            outputs[order * count + i] =
                (ScheduledOutput){values[order * count + i], DOMAIN_FIRST_FREE, .place = place};
        }
    tables->exact_plan = trap_hold(graph->trap, compile_program(&wide, potential, outputs, orders * count));
}
