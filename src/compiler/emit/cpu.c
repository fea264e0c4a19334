/* The C sources of a plan for the CPU. */
#include "compiler/emit/emit.h"
#include "embedded.h"

static const Dialect dialect = {
    .global = "",
    .unaliased = "",
    .buffer = "BUFFER",
    .index_array = "BUFFER",
    .constants = "launch->constants",
    .exact_buffer = "BUFFER(ARRAY_EXACT)",
    .couple_tables = "BUFFER(ARRAY_COUPLE_TABLES)",
};

static void add_passes(const Programs *programs, Arena *scratch, Emitted *emitted, Text *shared,
                       Text *table) {
    const char *prelude =
        text_format(programs->arena, "#define REAL_SIZE %u\n#define DOMAIN_ATOMS %d\n%s%s%s",
                    programs->constants->target.real_size, DOMAIN_ATOMS, embedded_launch, embedded_nest_cpu,
                    embedded_nest_operations);
    for (size_t i = 0, first = emitted->sources.count; i < programs->passes.count; i++) {
        const char *name = text_format(scratch, "kernel_%u", programs->passes.items[i].launch.kernel);
        emit_pass(emit_source_for_loop(programs->arena, &emitted->sources, first, prelude), scratch,
                  &programs->passes.items[i], !programs->is_potential, name);
        text_add(shared, "void %s(const Launch *launch);\n", name);
        text_add(table, "%s, ", name);
        arena_clear(scratch);
    }
}

static void add_deposits(Text *text, const Emitter *emitter, const Schedule *schedule, uint32_t number,
                         const char *name) {
    Words words = {0};
    emit_deposits(emitter, schedule, &schedule->kernels.items[number], &words);
    text_add(text, "void %s(const Launch *launch) {\nstatic const int words[] = {", name);
    for (size_t i = 0; i < words.count; i++) text_add(text, "%d, ", words.items[i]);
    text_add(text, "};\ndeposit(launch, (const Deposits *)words);\n}\n");
}

Emitted emit_cpu(const Programs *programs) {
    Arena *arena = programs->arena, *scratch = arena_create(arena_trap(arena));
    const Target *target = &programs->constants->target;
    uint32_t panel =
        target->registers >= 32 ? 4 : 2; /* Six rows of these vectors leave some registers over. */
    const char *prelude = text_format(arena,
                                      "#define REAL_SIZE %u\n#define LANES %u\n#define ARRAY_EXACT %d\n"
                                      "#define ARRAY_COUPLE_TABLES %d\n%s%s%s",
                                      target->real_size, target->lanes, ARRAY_EXACT, ARRAY_COUPLE_TABLES,
                                      embedded_launch, embedded_cpu_prelude, embedded_cpu_columns);
    Text shared = {.arena = arena}, deposits = {.arena = arena}, table = {.arena = arena};
    text_add(&shared, "%s#define PANEL %u\n#define KEY_DEPTH %d\n#define WEIGHT_UNIT %d\n%s%s%s%s%s", prelude,
             panel, EMIT_KEY_DEPTH, EMIT_WEIGHT_UNIT, embedded_cpu_product, embedded_cpu_blocks,
             embedded_cpu_merge, embedded_cpu_symbols, embedded_cpu_spin);
    Emitted emitted = {0};
    PUSH(arena, emitted.sources, shared);
    Emitter emitter = {&dialect, programs->constants, programs->tables, 0};
    for (size_t program = 0, total = 0; program < programs->count; program++) {
        const Schedule *schedule = &programs->schedules[program];
        for (uint32_t number = 0; number < schedule->kernels.count; number++) {
            const char *name = text_format(scratch, "kernel_%zu", total++);
            text_add(&table, "%s, ", name);
            if (schedule->kernels.items[number].deposits) {
                add_deposits(&deposits, &emitter, schedule, number, name);
                text_add(&shared, "void %s(const Launch *launch);\n", name);
                continue;
            }
            Printer printer = printer_create(&emitter, schedule, scratch, number);
            if (printer.kernel->siblings) {
                emit_cpu_product(&shared, &printer, panel, name);
            } else if (!emit_cpu_blocks(&shared, &printer, name)) {
                emit_cpu_loop(emit_source_for_loop(arena, &emitted.sources, 1, prelude), &printer, name);
                text_add(&shared, "void %s(const Launch *launch);\n", name);
            }
            arena_clear(scratch);
        }
    }
    if (deposits.size) {
        PUSH(arena, emitted.sources, (Text){.arena = arena});
        text_add(&emitted.sources.items[emitted.sources.count - 1],
                 "%s#define KEY_DEPTH %d\n#define ARRAY_DEPOSITS %d\n%s%s%s", prelude, EMIT_KEY_DEPTH,
                 ARRAY_DEPOSITS, embedded_deposit_layout, embedded_cpu_deposit, deposits.bytes);
    }
    add_passes(programs, scratch, &emitted, &shared, &table);
    text_add(&shared,
             "static const CpuKernel kernels[] = {%s};\nconst CpuExports exports = {kernels, merge, "
             "vector_functions, spin};\n",
             table.bytes);
    emitted.sources.items[0] = shared;
    return emitted;
}
