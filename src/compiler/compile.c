/* The compiler's passes, in order: from an imported potential or function to a finished row program. */
#include "compiler/compile.h"

#include <math.h>

#include "compiler/diff/diff.h"
#include "compiler/ir/print.h"
#include "compiler/ir/verify.h"
#include "compiler/opt/opt.h"

/* A potential's results end with the energy, its gradient by the pair vector, that gradient's tangent, and
 * the tangent of the charges that have a Coulomb energy. The values of further outputs come before them. */
enum { ENERGY = 1, WITH_GRADIENT = 4, WITH_CURVATURE = 7, WITH_CHARGE_TANGENT = 8 };

enum { DUMPED_NUMBERS = 16 };

void compile_pass(Pipeline *pipeline, const char *name,
                  void (*pass)(const Potential *potential, Value *results, size_t count), size_t count) {
    Graph *graph = pipeline->potential->graph;
    if (pass) pass(pipeline->potential, pipeline->results, count);
    ir_verify(graph, pipeline->results, count, name);
    if (!pipeline->settings->dump) return;
    Text text = {.arena = graph->arena};
    ir_print(&text, graph, pipeline->results, count, DUMPED_NUMBERS);
    compile_dump(pipeline->settings, text_format(graph->arena, "%zu-%s.ir", pipeline->passes++, name), text);
}

static void drop_halo(const Potential *potential, Value *results, size_t count) {
    Graph *graph = potential->graph;
    Value owned =
        ir_input(graph, (Input){"owned", ROLE_REAL, DOMAIN_ATOMS, .array = ARRAY_OWNED, .stride = 1});
    results[count - 1] = ir_select(graph, owned, results[count - 1], ir_number(graph, 0));
}

/* The Coulomb energy's gradient by the charges is the potential at each atom, which the evaluator supplies
 * once they are known. So it reaches the pair vectors as that of potential × charge, with the potential held
 * still. */
static void differentiate(Pipeline *pipeline, Value *energy) {
    Graph *graph = pipeline->potential->graph;
    Value total = *energy;
    if (pipeline->charges) {
        pipeline->potentials =
            ir_input(graph, (Input){"potential", ROLE_REAL, DOMAIN_ATOMS, .array = ARRAY_POTENTIALS,
                                    .stride = 1, .phase = ir_node(graph, *pipeline->charges)->phase + 1});
        total = ir_add(graph, total, ir_mul(graph, pipeline->potentials, *pipeline->charges));
    }
    diff_gradient(graph, total, pipeline->potential->vector, energy + ENERGY, 3);
}

static void share_cross_terms(const Potential *potential, Value *results, size_t count) {
    Value share = ir_input(potential->graph, (Input){"share", ROLE_REAL, DOMAIN_PAIRS, .array = ARRAY_SHARES,
                                                     .stride = 1, .directed = true});
    diff_share_cross_terms(potential->graph, potential->vector, 3, share, results, count);
}

static void differentiate_again(const Pipeline *pipeline, Value *energy) {
    static const char *const names[] = {"dx", "dy", "dz"};
    Graph *graph = pipeline->potential->graph;
    Value inputs[4], tangents[4], results[4];
    size_t count = 0;
    for (uint32_t axis = 0; axis < 3; axis++) {
        inputs[count] = pipeline->potential->vector[axis];
        results[count] = energy[ENERGY + axis];
        tangents[count++] =
            ir_input(graph, (Input){names[axis], ROLE_REAL, DOMAIN_PAIRS, .array = ARRAY_TANGENTS,
                                    .column = axis, .stride = 3, .directed = true});
    }
    if (pipeline->charges) {
        inputs[count] = pipeline->potentials;
        results[count] = *pipeline->charges;
        tangents[count++] =
            ir_input(graph, (Input){"dpotential", ROLE_REAL, DOMAIN_ATOMS, .array = ARRAY_POTENTIAL_TANGENTS,
                                    .stride = 1, .directed = true,
                                    .phase = ir_node(graph, pipeline->potentials)->phase});
    }
    diff_forward(graph, inputs, tangents, count, results, energy + WITH_GRADIENT, count);
}

Value compile_take_element_energies(const Imported *imported, double *energies) {
    Graph *graph = imported->potential.graph;
    Arena *arena = graph->arena;
    Values pending = {0}, kept = {0};
    LIST(double) factors = {0}, coefficients = {0};
    PUSH(arena, pending, imported->energies);
    PUSH(arena, factors, 1);
    for (size_t next = 0; next < pending.count; next++) {
        const Node *node = ir_node(graph, pending.items[next]);
        double factor = factors.items[next];
        if (node->op == OP_CONSTANT ||
            (node->op == OP_LOOKUP && node->args[0].id == imported->potential.species.id)) {
            for (uint32_t i = 0; i < imported->element_count; i++)
                energies[i] =
                    folds_multiply_add(graph->folds, factor, ir_known_at(graph, node, i, 0), energies[i]);
        } else if (node->op == OP_COMBINE && pending.count < 256) {
            for (uint32_t i = 0; i < node->arity; i++) {
                PUSH(arena, pending, node->args[i]);
                PUSH(arena, factors, factor * node->coefficients[i]);
            }
        } else {
            PUSH(arena, kept, pending.items[next]);
            PUSH(arena, coefficients, factor);
        }
    }
    return ir_combine(graph, kept.items, coefficients.items, kept.count);
}

/* How many cutoffs away the results look: each step from a pair to its neighbour, or back, adds one. */
static uint32_t measure_reach(const Graph *graph, const Value *results, size_t count, Plan *head) {
    const uint32_t *uses = ir_count_uses(graph, graph->arena, results, count);
    uint32_t *depths = NEW(graph->arena, uint32_t, graph->nodes.count), deepest = 1;
    for (uint32_t id = 1; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        if (!uses[id]) continue;
        bool general = ir_is_general(graph, node),
             spans_system = general && ir_node(graph, node->args[1])->target == DOMAIN_SYSTEMS;
        depths[id] = graph->domains[node->domain].parent.id != 0;
        for (uint32_t i = 0; i < node->arity; i++) {
            bool steps = general && !spans_system && (!i || node->op != OP_GATHER);
            if (depths[node->args[i].id] + steps > depths[id]) depths[id] = depths[node->args[i].id] + steps;
        }
        head->is_global |= spans_system && node->op != OP_GATHER;
        if (depths[id] > deepest) deepest = depths[id];
    }
    return deepest;
}

/* In condensed matter, less the atoms that the centre's own volume keeps out. */
static double typical_neighbors(double cutoff) { return fmax(0.36 * pow(cutoff, 3) - 3, 2); }

static void estimate_rows(const Imported *imported) {
    enum { TYPICAL_KEPT = 24 };
    Domain *domains = imported->potential.graph->domains;
    double pairs = fmin(typical_neighbors(imported->cutoff),
                        imported->max_neighbors ? imported->max_neighbors : INFINITY),
           listed = imported->keep.id ? fmin(pairs, TYPICAL_KEPT) : pairs,
           inner = fmin(typical_neighbors(imported->triplet_cutoff), listed);
    domains[DOMAIN_PAIRS].typical = pairs;
    domains[DOMAIN_KEPT].typical = listed;
    domains[DOMAIN_TRIPLETS].typical = inner * (inner - 1) / 2;
    domains[DOMAIN_SCORES].typical = listed * listed;
}

static Plan begin_plan(const Settings *settings, const Imported *imported) {
    Plan head = {.cutoff = imported->cutoff,
                 .triplet_cutoff = imported->triplet_cutoff,
                 .element_count = imported->element_count,
                 .max_neighbors = imported->max_neighbors,
                 .hessians = settings->hessians,
                 .halo = settings->halo};
    memcpy(head.elements, imported->elements, sizeof head.elements);
    memset(head.species, -1, sizeof head.species);
    for (uint32_t i = 0; i < imported->element_count; i++) head.species[imported->elements[i]] = (int32_t)i;
    return head;
}

static void fit_memory(const Settings *settings, const Potential *potential, Value *results, size_t count) {
    /* By default, some thousands of atoms of the heaviest models fit a workstation. */
    double real = settings->target.real_size,
           budget = settings->memory_per_atom ? (double)settings->memory_per_atom : 8e6;
    double needed = real * opt_recompute(potential, results, count, budget / real);
    if (settings->memory_per_atom && needed > budget)
        compile_notify(settings, GRADYN_WARNING,
                       "the model needs about %.0f kB for each atom even with all that can be recomputed, "
                       "more than the %.0f kB asked for",
                       needed / 1e3, budget / 1e3);
}

/* It is not tabulated: an error of 1e-6 would be enough to keep another pair. */
static Value finish_keep(Pipeline pipeline, Value keep, const Finished *model) {
    const Graph *graph = pipeline.potential->graph;
    Value *results = NEW(graph->arena, Value, model->count);
    for (size_t i = 0; i < model->count; i++) results[i] = model->outputs[i].value;
    bool reverses = ir_count_uses(graph, graph->arena, results, model->count)[pipeline.potential->reverse.id];
    pipeline.results = &keep;
    compile_pass(&pipeline, "keep", opt_hoist, 1);
    compile_pass(&pipeline, "merge", opt_merge, 1);
    if (reverses) compile_pass(&pipeline, "ties", opt_settle_ties, 1);
    return keep;
}

/* Gives a model that has `coulomb_width` the kernels of that sum, and the charges as its last further output.
 */
static void begin_coulomb(const Settings *settings, const Imported *imported, Finished *finished) {
    Graph *graph = imported->potential.graph;
    if (settings->halo)
        trap_raise(graph->trap, GRADYN_BAD_MODEL,
                   "its Coulomb sum reaches beyond any halo, so its ghosts need an exchange");
    const Plan *plan = trap_hold(graph->trap, compile_far(graph->trap, settings, FAR_KIND_COULOMB));
    finished->coulomb_plan = arena_copy(graph->arena, plan, plan_size(plan), 1);
    finished->head.coulomb_width = imported->coulomb_width;
    PUSH(graph->arena, finished->ports.outputs,
         (ScheduledOutput){imported->charges, DOMAIN_ATOMS, .place = {ARRAY_CHARGES, 1, 0, 1}});
}

/* Says where each of the results is written. */
static void list_outputs(Arena *arena, Finished *finished, const Value *results) {
    size_t further = finished->ports.outputs.count;
    ScheduledOutput *outputs = NEW(arena, ScheduledOutput, further + WITH_CHARGE_TANGENT),
                    *energy = outputs + further;
    for (size_t i = 0; i < further; i++) outputs[i] = finished->ports.outputs.items[i];
    *energy = (ScheduledOutput){.domain = DOMAIN_ATOMS, .place = {ARRAY_ENERGIES, 1, 0, 1}};
    for (uint32_t axis = 0; axis < 3; axis++) {
        energy[ENERGY + axis] =
            (ScheduledOutput){.domain = DOMAIN_PAIRS, .place = {ARRAY_GRADIENTS, 3, axis, 1}};
        energy[WITH_GRADIENT + axis] = (ScheduledOutput){
            .domain = DOMAIN_PAIRS, .place = {ARRAY_CURVATURES, 3, axis, 1}, .directed = true};
    }
    energy[WITH_CURVATURE] = (ScheduledOutput){
        .domain = DOMAIN_ATOMS, .place = {ARRAY_CHARGE_TANGENTS, 1, 0, 1}, .directed = true};
    for (size_t i = 0; i < finished->count; i++) outputs[i].value = results[i];
    finished->outputs = outputs;
}

/* Moving factors saves operations and keeps more values alive, which 16 registers do not repay. */
static bool moves_factors(const Target *target) { return target->caches_tile && target->registers >= 32; }

Simplified compile_simplify(const Settings *settings, const Imported *imported) {
    const Potential *potential = &imported->potential;
    Graph *graph = potential->graph;
    Finished finished = {.head = begin_plan(settings, imported),
                         .ports = compile_ports(&settings->target, imported)};
    if (imported->charges.id) begin_coulomb(settings, imported, &finished);
    compile_notify(settings, GRADYN_PROGRESS, "differentiating");
    Plan *head = &finished.head;
    estimate_rows(imported);
    size_t further = finished.ports.outputs.count, count = further + ENERGY;
    Value *results = NEW(graph->arena, Value, further + WITH_CHARGE_TANGENT), *energy = results + further;
    for (size_t i = 0; i < further; i++) results[i] = finished.ports.outputs.items[i].value;
    *energy = compile_take_element_energies(imported, head->element_energies);
    Pipeline pipeline = {settings, potential, results, .charges = imported->charges.id ? energy - 1 : NULL};
    compile_pass(&pipeline, "import", NULL, count);
    if (imported->keep.id) compile_pass(&pipeline, "narrow", opt_narrow, count);
    compile_pass(&pipeline, "hoist", opt_hoist, count);
    /* A trainer would have to multiply the matrices again after each update. */
    if (!graph->folds) compile_pass(&pipeline, "products", opt_products, count);
    /* Only a table has deposits. A pair that is computed exactly in its place has none. */
    if (!graph->folds || !settings->exact) compile_pass(&pipeline, "tabulate", opt_tabulate, count);
    compile_pass(&pipeline, "polynomials", opt_polynomials, count);
    compile_pass(&pipeline, "merge", opt_merge, count);
    if (moves_factors(&settings->target)) compile_pass(&pipeline, "weights", opt_weigh_first, count);
    head->depth =
        measure_reach(graph, results, count, head) + measure_reach(graph, &imported->keep, 1, head) - 1;
    if (settings->halo) compile_pass(&pipeline, "halo", drop_halo, count);
    return (Simplified){pipeline, finished};
}

void compile_last_passes(Pipeline *pipeline, size_t count) {
    compile_pass(pipeline, "accumulate", opt_accumulate, count);
    fit_memory(pipeline->settings, pipeline->potential, pipeline->results, count);
    compile_pass(pipeline, "recompute", NULL, count);
    compile_pass(pipeline, "slots", opt_slots, count);
    if (moves_factors(&pipeline->settings->target))
        compile_pass(pipeline, "constants", opt_move_constants, count);
}

Plan *compile_forces(const Imported *imported, Simplified *model) {
    Pipeline *pipeline = &model->pipeline;
    Finished *finished = &model->finished;
    const Settings *settings = pipeline->settings;
    Graph *graph = imported->potential.graph;
    size_t further = finished->ports.outputs.count,
           count = finished->count = further + (!settings->hessians    ? WITH_GRADIENT
                                                : imported->charges.id ? WITH_CHARGE_TANGENT
                                                                       : WITH_CURVATURE);
    Value *results = pipeline->results, *energy = results + further;
    /* Only the CPU's loops have a body that leaves out what a share of 0 multiplies. */
    if (settings->hessians && settings->target.caches_tile)
        compile_pass(pipeline, "shares", share_cross_terms, further + ENERGY);
    differentiate(pipeline, energy);
    compile_pass(pipeline, "differentiate", NULL, further + WITH_GRADIENT);
    compile_pass(pipeline, "distribute", opt_distribute, further + WITH_GRADIENT);
    compile_pass(pipeline, "merge", opt_merge, further + WITH_GRADIENT);
    if (settings->hessians) {
        differentiate_again(pipeline, energy);
        diff_drop_marks(graph, results, count);
        compile_pass(pipeline, "differentiate", NULL, count);
        compile_pass(pipeline, "merge", opt_merge, count);
    }
    compile_last_passes(pipeline, count);
    list_outputs(graph->arena, finished, results);
    finished->coulomb_phase = ir_node(graph, pipeline->potentials)->phase;
    if (imported->keep.id) finished->keep = finish_keep(*pipeline, imported->keep, finished);
    return compile_assemble(settings, &imported->potential, finished);
}

Plan *compile_potential(const Settings *settings, const Imported *imported) {
    Simplified model = compile_simplify(settings, imported);
    return compile_forces(imported, &model);
}

Plan *compile_program(const Settings *settings, const Potential *frame, const ScheduledOutput *outputs,
                      size_t count) {
    ScheduledOutput *merged = arena_copy(frame->graph->arena, outputs, count, sizeof *outputs);
    Pipeline pipeline = {settings, frame, .results = NEW(frame->graph->arena, Value, count)};
    for (size_t i = 0; i < count; i++) pipeline.results[i] = outputs[i].value;
    compile_pass(&pipeline, "import", NULL, count);
    compile_pass(&pipeline, "merge", opt_merge, count);
    for (size_t i = 0; i < count; i++) merged[i].value = pipeline.results[i];
    return compile_assemble(settings, frame, &(Finished){merged, .count = count});
}

Plan *compile_kernel_potential(Trap *trap, const Settings *given, const Source *source) {
    Contract contract;
    if (given->outputs && *given->outputs)
        trap_raise(trap, GRADYN_BAD_ARGUMENT, "it is a kernel, and has no further outputs such as '%.80s'",
                   given->outputs);
    Nest *nest = lang_read_potential(trap, source, given->target.real_size == sizeof(double), &contract);
    Settings settings = *given;
    settings.target =
        compile_target(settings.device, settings.arch, nest->wide ? GRADYN_FLOAT64 : GRADYN_FLOAT32);
    Imported imported = {.cutoff = contract.cutoff, .element_count = contract.element_count};
    memcpy(imported.elements, contract.elements, sizeof imported.elements);
    Plan head = begin_plan(&settings, &imported);
    head.depth = 1;
    compile_describe_lists(&head, false, 0);
    settings.passes = nest_potential(nest, settings.halo, settings.hessians);
    return compile_nests(trap, &settings, &head);
}
