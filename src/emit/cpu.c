/* Sharing the kernels out among source files, which are compiled in parallel. */
#include "emit/cpu.h"

#include "embedded.h"

/* Bytes of kernels in a source. Each source pays for starting the compiler. */
enum { SOURCE_SIZE = 40000 };

const Dialect emit_c_dialect = {
    .prelude = (const char *const[]){embedded_launch, embedded_cpu_prelude, embedded_cpu_product, NULL},
    .kernel = "void ",
    .helper = "OUTLINE void ",
    .global = "",
};

static Text begin_source(const Emitter *emitter, Arena *arena, const char *definitions) {
    const Target *target = &emitter->constants->target;
    Text text = {.arena = arena};
    text_add(&text, "#define REAL_SIZE %u\n#define LANES %u\n#define PANEL %u\n%s", target->real_size,
             target->lanes, emit_cpu_panel(target), definitions);
    for (const char *const *part = emitter->dialect->prelude; *part; part++) text_add(&text, "%s", *part);
    return text;
}

Texts emit_cpu(const Emitter *emitter, Arena *arena, const Schedule *const *schedules, size_t count) {
    Arena *scratch = arena_create(arena_trap(arena));
    Texts sources = {0};
    Text shared = begin_source(emitter, arena, "#define PRODUCT_ROUTINE\n"), table = {.arena = arena};
    PUSH(arena, sources, shared);
    size_t total = 0, empty = 0;
    for (size_t program = 0; program < count; program++)
        for (uint32_t number = 0; number < schedules[program]->kernels.count; number++) {
            const Kernel *kernel = &schedules[program]->kernels.items[number];
            const char *name = text_format(scratch, "kernel_%zu", total++);
            text_add(&table, "%s, ", name);
            if (kernel->siblings) {
                emit_cpu_product(&shared, emitter, schedules[program], kernel, name);
            } else {
                if (sources.count == 1 || sources.items[sources.count - 1].size > empty + SOURCE_SIZE) {
                    PUSH(arena, sources, begin_source(emitter, arena, ""));
                    empty = sources.items[sources.count - 1].size;
                }
                Printer printer = printer_create(emitter, schedules[program], scratch, number);
                emit_cpu_loop(&sources.items[sources.count - 1], &printer, name);
                text_add(&shared, "void %s(const Launch *launch);\n", name);
            }
            arena_clear(scratch);
        }
    text_add(&shared,
             "%sstatic const CpuKernel kernels[] = {%s};\nconst CpuExports exports = {kernels, merge};\n",
             embedded_cpu_merge, table.bytes);
    sources.items[0] = shared;
    return sources;
}
