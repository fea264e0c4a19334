/* From a finished row program to a plan, with its machine code. */
#include <stdlib.h>

#include "compiler/compile.h"

Target compile_target(const Device *device, const char *arch, gradyn_precision precision) {
    uint32_t real_size = precision == GRADYN_FLOAT64 ? sizeof(double) : sizeof(float);
    /* A running sum takes four of a thread's registers. */
    if (device->driver)
        return (Target){real_size,
                        GPU_TEAM,
                        .registers = 255,
                        .running_sums = 24,
                        .lanes_are_threads = true,
                        .shuffles = device->driver->shuffles,
                        .joins_kernels = true};
    CcTarget processor = cc_target(arch);
    return (Target){real_size,
                    (uint32_t)processor.vector_bytes / real_size,
                    (uint32_t)processor.registers,
                    .running_sums = (uint32_t)processor.registers - WORKING_REGISTERS,
                    .shuffles = true,
                    .adds_in_memory = true,
                    .caches_tile = true};
}

static void dump_schedules(const Settings *settings, Arena *arena, const Tables *tables) {
    Text text = {.arena = arena};
    for (size_t i = 0, kernels = 0; i < tables->schedules.count;
         kernels += tables->schedules.items[i++].kernels.count) {
        text_add(&text, "program %zu\n", i);
        compile_print_schedule(&text, &tables->schedules.items[i], kernels);
    }
    compile_dump(settings, "plan.txt", text);
}

typedef struct {
    Plan head;
    const void *sections[SECTION_COUNT];
} Draft;

static void set_section(Draft *draft, Section section, const void *items, size_t count, size_t size) {
    draft->sections[section] = items;
    draft->head.sections[section].size = count * size;
}

static void add_programs(Draft *draft, Arena *arena, const Tables *tables) {
    LIST(PlanProgram) programs = {0};
    LIST(PlanBuffer) buffers = {0};
    LIST(PlanStep) steps = {0};
    for (size_t number = 0, kernels = 0; number < tables->schedules.count; number++) {
        const Schedule *schedule = &tables->schedules.items[number];
        PlanProgram program = {(uint32_t)steps.count,
                               (uint32_t)schedule->steps.count,
                               (uint32_t)buffers.count,
                               (uint32_t)schedule->buffers.count,
                               {{0}}};
        memcpy(program.region, schedule->region, sizeof program.region);
        PUSH(arena, programs, program);
        for (size_t i = 0; i < schedule->buffers.count; i++) PUSH(arena, buffers, schedule->buffers.items[i]);
        for (size_t i = 0; i < schedule->steps.count; i++) {
            PlanStep step = schedule->steps.items[i];
            if (step.kind == STEP_KERNEL) step.subject += (uint32_t)kernels;
            PUSH(arena, steps, step);
        }
        kernels += schedule->kernels.count;
    }
    set_section(draft, SECTION_PROGRAMS, programs.items, programs.count, sizeof(PlanProgram));
    set_section(draft, SECTION_BUFFERS, buffers.items, buffers.count, sizeof(PlanBuffer));
    set_section(draft, SECTION_STEPS, steps.items, steps.count, sizeof(PlanStep));
}

static void add_tables(Draft *draft, const Tables *tables) {
    const Splines *splines = &tables->splines;
    set_section(draft, SECTION_TABLES, tables->tables.items, tables->tables.count, sizeof(PlanTable));
    set_section(draft, SECTION_INTERVALS, splines->intervals, splines->interval_count, sizeof(PlanInterval));
    if (!tables->exact_plan) return;
    draft->head.couple_reals = tables->places.couple_reals;
    set_section(draft, SECTION_EDGES, splines->edges.items, splines->edges.count, sizeof(Edge));
    set_section(draft, SECTION_FUNCTIONS, tables->functions.items, tables->functions.count,
                sizeof(PlanFunction));
    set_section(draft, SECTION_EXACT_PLAN, tables->exact_plan, plan_size(tables->exact_plan), 1);
}

static void report_build(void *context, size_t done, size_t count) {
    compile_notify(context, GRADYN_PROGRESS, "compiling kernels (%zu of %zu)", done, count);
}

static Plan *build(const Settings *settings, Arena *arena, Draft *draft, Texts sources) {
    CcSource *texts = NEW(arena, CcSource, sources.count);
    for (size_t i = 0; i < sources.count; i++)
        texts[i] = (CcSource){sources.items[i].bytes, sources.items[i].size};
    for (size_t i = 0; settings->dump && i < sources.count; i++)
        if (sources.items[i].size)
            compile_dump(settings, text_format(arena, "kernels-%zu.c", i), sources.items[i]);
    Settings reporter = *settings;
    report_build(&reporter, 0, sources.count);
    void *code;
    size_t size;
    gradyn_error error;
    if (settings->device->build(
            settings->device, settings->arch,
            (CcJob){texts, sources.count, report_build, trap_cancel(arena_trap(arena)), .context = &reporter},
            &code, &size, &error))
        trap_raise(arena_trap(arena), error.status, "%s", error.message);
    set_section(draft, SECTION_CODE, code, size, 1);
    Plan *plan = plan_assemble(draft->head, draft->sections);
    free(code);
    if (!plan) trap_raise(arena_trap(arena), GRADYN_NO_MEMORY, "out of memory while compiling");
    return plan;
}

static void add_passes(Draft *draft, Programs *programs, Passes passes) {
    NestLaunch *launches = NEW(programs->arena, NestLaunch, passes.count);
    uint32_t kernels = 0;
    for (size_t i = 0; i < programs->count; i++) kernels += (uint32_t)programs->schedules[i].kernels.count;
    for (size_t i = 0; i < passes.count; i++) {
        Pass *pass = &passes.items[i];
        pass->launch.kernel = kernels++;
        launches[i] = pass->launch;
        /* A GPU keeps the reals of row steps among the arrays that are written. */
        for (size_t j = 0; j < pass->nest->bindings.count; j++) {
            NestBinding *binding = &pass->nest->bindings.items[j];
            binding->writable |=
                binding->port < ARRAY_COUNT && plan_is_real(&draft->head.arrays[binding->port]);
        }
    }
    programs->passes = passes;
    draft->head.kernel_count += (uint32_t)passes.count;
    set_section(draft, SECTION_PASSES, launches, passes.count, sizeof *launches);
}

static Plan *emit_and_build(const Settings *settings, Draft *draft, Programs *programs) {
    add_passes(draft, programs, settings->passes);
    Emitted emitted = settings->target.lanes_are_threads ? emit_gpu(programs) : emit_cpu(programs);
    draft->head.precision = settings->target.real_size == sizeof(double) ? GRADYN_FLOAT64 : GRADYN_FLOAT32;
    set_section(draft, SECTION_CONSTANTS, programs->constants->reals, programs->constants->count,
                settings->target.real_size);
    set_section(draft, SECTION_LAUNCHES, emitted.launches.items, emitted.launches.count, sizeof(PlanLaunch));
    set_section(draft, SECTION_WORDS, emitted.words.items, emitted.words.count, sizeof(int32_t));
    return build(settings, programs->arena, draft, emitted.sources);
}

static void describe_arrays(Plan *head, const Graph *graph, Arena *arena, const ScheduledOutput *outputs,
                            size_t count) {
    static const ArrayUse uses_by_role[] = {
        [ROLE_REAL] = USE_READ,   [ROLE_KEY] = USE_KEY,     [ROLE_SORTED] = USE_SORTED,
        [ROLE_LOCAL] = USE_LOCAL, [ROLE_REVERSE] = USE_KEY, [ROLE_GENERAL] = USE_GENERAL};
    Value *results = NEW(arena, Value, count);
    for (size_t i = 0; i < count; i++) {
        const ScheduledOutput *output = &outputs[i];
        results[i] = output->value;
        bool adds = ir_kind(ir_node(graph, output->value)) == KIND_DEPOSIT;
        head->arrays[output->place.buffer] =
            (PlanArray){adds ? USE_ADD : USE_WRITE, adds ? DOMAIN_SYSTEMS : output->domain, 0,
                        output->place.stride, output->directed};
    }
    const uint32_t *uses = ir_count_run_uses(graph, arena, results, count);
    for (Value value = {1}; value.id < graph->nodes.count; value.id++) {
        if (!uses[value.id] || ir_node(graph, value)->op != OP_INPUT) continue;
        const Input *input = ir_input_of(graph, value);
        head->arrays[input->array] = (PlanArray){uses_by_role[input->role], input->domain, input->target,
                                                 input->stride, input->directed};
    }
}

static void count_kernels(Draft *draft, const Schedule *model) {
    Plan *head = &draft->head;
    PlanCost *costs = NEW(model->arena, PlanCost, model->kernels.count);
    for (uint32_t i = 0; i < model->kernels.count; i++) {
        costs[i] = schedule_cost(model, i);
        (*(costs[i].is_product ? &head->product_count : &head->kernel_count))++;
        head->weight_reals += (uint64_t)costs[i].tile_bytes / model->target.real_size;
    }
    set_section(draft, SECTION_COSTS, costs, model->kernels.count, sizeof *costs);
}

/* The kept pairs are chosen by a program of its own, which runs before they are listed. */
static void add_pruning(Draft *draft, const Schedule *model, Value keep, Tables *tables) {
    ScheduledOutput *output = NEW(model->arena, ScheduledOutput, 1);
    *output = (ScheduledOutput){keep, DOMAIN_PAIRS, .place = {ARRAY_KEEP, 1, 0, 1}};
    describe_arrays(&draft->head, model->graph, model->arena, output, 1);
    draft->head.pruning = (uint32_t)tables->schedules.count;
    PUSH(model->arena, tables->schedules,
         *schedule_program(model->arena, model->graph, model->target, output, 1));
}

/* Puts the step of the Coulomb sum after the barrier that follows the charges. */
static void add_coulomb(Draft *draft, Schedule *model, const Finished *finished) {
    for (const Kernel *kernel = model->kernels.items; kernel < model->kernels.items + model->kernels.count;
         kernel++)
        for (const Root *root = kernel->roots.items; root < kernel->roots.items + kernel->roots.count;
             root++) {
            uint32_t array = root->output ? root->output->place.buffer : 0;
            if ((array == ARRAY_CHARGES || array == ARRAY_CHARGE_TANGENTS) &&
                kernel->phase >= finished->coulomb_phase)
                trap_raise(model->graph->trap, GRADYN_INTERNAL_ERROR,
                           "the charges come after the Coulomb sum");
        }
    /* A phase with no kernel has no barrier. */
    size_t place = 0;
    for (size_t i = 0, phase = 0; i < model->steps.count; i++) {
        const PlanStep *step = &model->steps.items[i];
        if (step->kind == STEP_KERNEL) phase = model->kernels.items[step->subject].phase;
        if (step->kind == STEP_BARRIER && phase < finished->coulomb_phase) place = i + 1;
    }
    PUSH(model->arena, model->steps, (PlanStep){0});
    PlanStep *steps = model->steps.items;
    memmove(steps + place + 1, steps + place, (model->steps.count - 1 - place) * sizeof *steps);
    steps[place] = (PlanStep){.kind = STEP_COULOMB};
    set_section(draft, SECTION_COULOMB_PLAN, finished->coulomb_plan, plan_size(finished->coulomb_plan), 1);
}

Plan *compile_assemble(const Settings *settings, const Potential *potential, const Finished *finished) {
    Arena *arena = arena_create(potential->graph->trap);
    const Plan *head = &finished->head;
    Draft draft = {.head = *head};
    describe_arrays(&draft.head, potential->graph, arena, finished->outputs, finished->count);
    set_section(&draft, SECTION_PORTS, finished->ports.ports.items, finished->ports.ports.count,
                sizeof(PlanPort));
    set_section(&draft, SECTION_TERMS, finished->ports.terms.items, finished->ports.terms.count,
                sizeof(PlanTerm));
    Schedule *model =
        schedule_program(arena, potential->graph, settings->target, finished->outputs, finished->count);
    if (finished->coulomb_plan) add_coulomb(&draft, model, finished);
    count_kernels(&draft, model);

    Constants constants = constants_create(arena, settings->target);
    constants.folds = potential->graph->folds;
    constants.bindings = finished->bindings;
    Tables tables = compile_tables(settings, potential, finished, model, &constants);
    if (finished->keep.id) add_pruning(&draft, model, finished->keep, &tables);
    Programs programs = {arena,
                         &constants,
                         tables.places,
                         tables.schedules.items,
                         tables.schedules.count,
                         .is_potential = head->cutoff > 0};
    if (settings->dump) dump_schedules(settings, arena, &tables);
    add_programs(&draft, arena, &tables);
    add_tables(&draft, &tables);
    draft.head.spline_orders = model->orders;
    draft.head.spline_support = model->support;
    if (programs.is_potential)
        compile_describe_lists(&draft.head, tables.tables.count,
                               tables.splines.interval_count ? model->orders * model->support : 0);
    return emit_and_build(settings, &draft, &programs);
}

Plan *compile_fixed(const Settings *settings, Arena *arena, const Plan *head, Text source) {
    return build(settings, arena, &(Draft){.head = *head}, (Texts){&source, 1, 1});
}

Plan *compile_sections(const Settings *settings, Arena *arena, const Plan *head,
                       const void *const sections[SECTION_COUNT], Texts sources) {
    Draft draft = {.head = *head};
    memcpy((void *)draft.sections, (const void *)sections, sizeof draft.sections);
    return build(settings, arena, &draft, sources);
}

/* A potential's passes are also the steps of one phase, so that each tile runs them in turn. */
Plan *compile_nests(Trap *trap, const Settings *settings, const Plan *head) {
    Arena *arena = arena_create(trap);
    Passes passes = settings->passes;
    Draft draft = {.head = *head};
    draft.head.is_nest = true;
    PlanStep *steps = NEW(arena, PlanStep, passes.count + 1);
    for (uint32_t i = 0; i < passes.count; i++)
        steps[i] = (PlanStep){STEP_KERNEL, i, .directed = passes.items[i].launch.directed};
    steps[passes.count].kind = STEP_BARRIER;
    PlanProgram *program = NEW(arena, PlanProgram, 1);
    program->step_count = head->cutoff > 0 ? (uint32_t)passes.count + 1 : 0;
    set_section(&draft, SECTION_PROGRAMS, program, 1, sizeof *program);
    set_section(&draft, SECTION_STEPS, steps, program->step_count, sizeof *steps);
    Constants constants = constants_create(arena, settings->target);
    return emit_and_build(settings, &draft, &(Programs){arena, &constants, .is_potential = head->cutoff > 0});
}
