/* The compiler's passes, in order: from an imported potential to a plan. */
#include "compile/compile.h"

#include <stdlib.h>

#include "diff/diff.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "opt/opt.h"

/* The energy, then its gradient by the pair vector. */
enum { RESULTS = 4, DUMPED_NUMBERS = 16 };

/* Registers that a GPU thread can use and still leave room for several groups. */
enum { GPU_REGISTERS = 96 };

static void differentiate(const Potential *potential, Value *results, size_t count) {
    diff_gradient(potential->graph, results[0], potential->vector, results + 1, count - 1);
}

static const struct {
    const char *name;
    void (*run)(const Potential *potential, Value *results, size_t count);
    size_t results;
} passes[] = {
    {"import", NULL, 1},
    {"hoist", opt_hoist, 1},
    {"tabulate", opt_tabulate, 1},
    {"polynomials", opt_polynomials, 1},
    {"merge", opt_merge, 1},
    {"differentiate", differentiate, RESULTS},
    {"merge", opt_merge, RESULTS},
    {"accumulate", opt_accumulate, RESULTS},
    {"recompute", opt_recompute, RESULTS},
};

/* Takes the part that depends on the element alone out of the energy. Reference energies can be thousands
 * of eV, and float32 would drown the rest. */
static Value take_element_energies(const Imported *imported, double *energies) {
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
                energies[i] += factor * ir_data(graph, node)[node->op == OP_LOOKUP ? i : 0];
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

static const Schedule *schedule_model(const Settings *settings, const Imported *imported, Arena *arena,
                                      Value energies) {
    const Potential *potential = &imported->potential;
    Value results[RESULTS] = {energies};
    for (size_t i = 0; i < COUNT_OF(passes); i++) {
        if (passes[i].run) passes[i].run(potential, results, passes[i].results);
        ir_verify(potential->graph, results, passes[i].results, passes[i].name);
        if (!settings->dump) continue;
        Text text = {.arena = arena};
        ir_print(&text, potential->graph, results, passes[i].results, DUMPED_NUMBERS);
        compile_dump(settings, text_format(arena, "%zu-%s.ir", i, passes[i].name), text);
    }
    Output *outputs = NEW(arena, Output, RESULTS);
    outputs[0] = (Output){results[0], DOMAIN_ATOMS, {ARRAY_ENERGIES, 1, 0, 1}, false};
    for (uint32_t axis = 0; axis < 3; axis++)
        outputs[1 + axis] = (Output){results[1 + axis], DOMAIN_PAIRS, {ARRAY_GRADIENTS, 3, axis, 1}, false};
    return schedule_program(arena, potential->graph, settings->target, outputs, RESULTS);
}

static void dump_code(const Settings *settings, Arena *arena, const Tables *tables, Texts sources) {
    Text text = {.arena = arena};
    for (size_t i = 0, kernels = 0; i < tables->schedules.count;
         kernels += tables->schedules.items[i++].kernels.count) {
        text_add(&text, "program %zu\n", i);
        compile_print_schedule(&text, &tables->schedules.items[i], kernels);
    }
    compile_dump(settings, "plan.txt", text);
    for (size_t i = 0; i < sources.count; i++)
        compile_dump(settings, text_format(arena, "kernels-%zu.c", i), sources.items[i]);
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

static void report_build(void *context, size_t done, size_t count) {
    compile_notify(context, GRADYN_PROGRESS, "compiling kernels (%zu of %zu)", done, count);
}

static Plan *build(const Settings *settings, Arena *arena, Draft *draft, Texts sources) {
    CcSource *texts = NEW(arena, CcSource, sources.count);
    for (size_t i = 0; i < sources.count; i++)
        texts[i] = (CcSource){sources.items[i].bytes, sources.items[i].size};
    Settings reporter = *settings;
    report_build(&reporter, 0, sources.count);
    void *code;
    size_t size;
    gradyn_error error;
    if (settings->device->build(settings->device, settings->arch,
                                (Sources){texts, sources.count, report_build, &reporter}, &code, &size,
                                &error))
        trap_raise(arena_trap(arena), error.status, "%s", error.message);
    set_section(draft, SECTION_CODE, code, size, 1);
    Plan *plan = plan_assemble(draft->head, draft->sections);
    free(code);
    if (!plan) trap_raise(arena_trap(arena), GRADYN_NO_MEMORY, "out of memory while compiling");
    return plan;
}

Target compile_target(const Device *device, gradyn_precision precision) {
    uint32_t real_size = precision == GRADYN_FLOAT64 ? sizeof(double) : sizeof(float);
    if (device->driver) return (Target){real_size, GPU_TEAM, GPU_REGISTERS, true};
    CcTarget processor = cc_target();
    return (Target){real_size, (uint32_t)processor.vector_bytes / real_size, (uint32_t)processor.registers,
                    false};
}

Plan *compile_potential(const Settings *settings, const Imported *imported) {
    Arena *arena = arena_create(imported->potential.graph->trap);
    Draft draft = {
        .head = {.cutoff = imported->cutoff,
                 .precision = settings->target.real_size == sizeof(double) ? GRADYN_FLOAT64 : GRADYN_FLOAT32,
                 .element_count = imported->element_count}};
    memcpy(draft.head.elements, imported->elements, sizeof draft.head.elements);
    memset(draft.head.species, -1, sizeof draft.head.species);
    for (uint32_t i = 0; i < imported->element_count; i++)
        draft.head.species[imported->elements[i]] = (int32_t)i;
    compile_notify(settings, GRADYN_PROGRESS, "differentiating");
    const Schedule *model = schedule_model(settings, imported, arena,
                                           take_element_energies(imported, draft.head.element_energies));
    for (size_t i = 0; i < model->kernels.count; i++)
        (*(model->kernels.items[i].siblings ? &draft.head.product_count : &draft.head.kernel_count))++;

    Constants constants = constants_create(arena, settings->target);
    Tables tables = compile_tables(settings, imported, model, &constants);
    Programs programs = {arena, &constants, tables.offsets, tables.schedules.items, tables.schedules.count};
    Emitted emitted = settings->target.gpu ? emit_gpu(&programs) : emit_cpu(&programs);
    if (settings->dump) dump_code(settings, arena, &tables, emitted.sources);

    add_programs(&draft, arena, &tables);
    set_section(&draft, SECTION_TABLES, tables.tables.items, tables.tables.count, sizeof(PlanTable));
    set_section(&draft, SECTION_INTERVALS, tables.intervals, tables.interval_count, sizeof(PlanInterval));
    set_section(&draft, SECTION_CONSTANTS, constants.reals, constants.count, settings->target.real_size);
    set_section(&draft, SECTION_LAUNCHES, emitted.launches.items, emitted.launches.count, sizeof(PlanLaunch));
    set_section(&draft, SECTION_WORDS, emitted.words.items, emitted.words.count, sizeof(int32_t));
    return build(settings, arena, &draft, emitted.sources);
}
