/* From an array program to a plan: its steps, its sources and its machine code. */
#include "compiler/array/kernels.h"
#include "compiler/compile.h"
#include "embedded.h"

typedef struct {
    Texts sources;
    LIST(PlanLaunch) launches;
} ArraySources;

static const char *body_of(const ArrayDraft *draft, size_t kernel) {
    return draft->bodies.keys.items[kernel].bytes;
}

static void add_kernel(Text *source, const ArrayDraft *draft, size_t kernel) {
    text_add(source, "KERNEL_HEAD(kernel_%zu) {\nOPEN_KERNEL;\n%s}\n", kernel, body_of(draft, kernel));
}

/* The sources have about the same length, and there are two at least, so that they are compiled side by side.
 */
static ArraySources cpu_sources(const ArrayDraft *draft) {
    enum { SOURCE_BYTES = 30000 };
    Arena *arena = draft->arena;
    const char *prelude = text_format(
        arena, "#define REAL_SIZE %u\n#define LANES %u\n%s%s#define FUNCTION INLINE\n#define MATH LIBM\n%s%s",
        draft->target.real_size, draft->target.lanes, embedded_launch, embedded_cpu_prelude,
        embedded_array_scalars, embedded_array_cpu);
    size_t bytes = 0;
    for (size_t i = 0; i < draft->bodies.keys.count; i++) bytes += draft->bodies.keys.items[i].size;
    ArraySources made = {0};
    for (size_t i = 0; i < 2 + bytes / SOURCE_BYTES; i++) {
        PUSH(arena, made.sources, (Text){.arena = arena});
        text_add(&made.sources.items[i], "%s", prelude);
    }
    Text *shared = made.sources.items, table = {.arena = arena};
    if (intern_find(&draft->bodies, "", 1) != INTERN_ABSENT)
        text_add(shared,
                 "#define ROWS %d\n#define BLOCK_ROWS %d\n#define BLOCK_PANELS %d\n#define BATCH_AXES %d\n%s",
                 PRODUCT_ROWS, PRODUCT_BLOCK_ROWS, PRODUCT_BLOCK_PANELS, PRODUCT_BATCH_AXES,
                 embedded_array_product);
    for (size_t i = 0; i < draft->bodies.keys.count; i++) {
        Text *shortest = shared;
        for (Text *source = shared; source < shared + made.sources.count; source++)
            if (source->size < shortest->size) shortest = source;
        if (*body_of(draft, i)) add_kernel(shortest, draft, i);
    }
    for (size_t i = 0; i < draft->bodies.keys.count; i++) {
        if (*body_of(draft, i)) text_add(shared, "KERNEL_HEAD(kernel_%zu);\n", i);
        text_add(&table, *body_of(draft, i) ? "kernel_%zu, " : "multiply, ", i);
    }
    text_add(shared,
             "%sstatic const CpuKernel kernels[] = {%s};\nconst CpuExports exports = {kernels, 0, "
             "vector_functions, 0};\n",
             embedded_cpu_symbols, table.bytes);
    return made;
}

static ArraySources gpu_sources(const ArrayDraft *draft) {
    Arena *arena = draft->arena;
    const char *prelude = text_format(arena, "#define REAL_SIZE %u\n#define IS_POTENTIAL 0\n%s%s%s%s%s",
                                      draft->target.real_size, embedded_gpu_dialects, embedded_gpu_frame,
                                      embedded_nest_gpu, embedded_array_scalars, embedded_array_gpu);
    ArraySources made = {0};
    for (int i = 0; i < MODULE_FIRST_LOOPS; i++) PUSH(arena, made.sources, (Text){.arena = arena});
    for (size_t i = 0; i < draft->bodies.keys.count; i++) {
        add_kernel(emit_source_for_loop(arena, &made.sources, MODULE_FIRST_LOOPS, prelude), draft, i);
        PUSH(arena, made.launches, (PlanLaunch){.module = (uint32_t)made.sources.count - 1, .joined = 1});
    }
    return made;
}

static int largest_degree(const Arrays *arrays, const Array *outputs, size_t count) {
    int largest = 1;
    for (size_t i = 0; i < arrays->nodes.count + count; i++) {
        const ArrayNode *node = i < count ? array_node(arrays, outputs[i]) : arrays->nodes.items[i - count];
        int degree = i < count || node->kind == ARRAY_INPUT
                         ? expr_degree(arrays->exprs, dims_size(arrays, &node->dims))
                         : 0;
        if (degree > largest) largest = degree;
    }
    return largest;
}

Plan *compile_arrays(const Settings *settings, Arrays *arrays, size_t demands, const Array *outputs,
                     size_t count) {
    Arena *arena = arena_create(arrays->trap);
    size_t nodes = arrays->nodes.count;
    ArrayDraft draft = {arrays,
                        arena,
                        arena_create(arrays->trap),
                        settings->target,
                        largest_degree(arrays, outputs, count),
                        NEW(arena, bool, nodes),
                        NEW(arena, uint32_t, nodes),
                        NEW(arena, uint32_t, nodes),
                        .entries.asked.arena = arena_create(arrays->trap),
                        .sizes = sizes_begin(arrays->exprs, arena),
                        .bodies.arena = arena,
                        .parts.arena = arena};
    PUSH(arena, draft.buffers,
         (DraftBuffer){.buffer.bytes = sizes_add(&draft.sizes, expr_integer(arrays->exprs, 0))});
    /* The caller checks those that need no measure. */
    for (const SizeDemand *demand = arrays->demands.items; demand < arrays->demands.items + demands;
         demand++) {
        if (!expr_node(arrays->exprs, demand->truth)->measures) continue;
        ArrayStep step = {ORDER_REQUIRE, demand->fault, .size = sizes_add(&draft.sizes, demand->truth)};
        PUSH(arena, draft.steps, step);
    }
    schedule_arrays(&draft, outputs, count);
    ArraySources made = settings->target.lanes_are_threads ? gpu_sources(&draft) : cpu_sources(&draft);
    Plan head = {.precision = settings->target.real_size == sizeof(double) ? GRADYN_FLOAT64 : GRADYN_FLOAT32,
                 .kernel_count = (uint32_t)draft.bodies.keys.count};
    const void *sections[SECTION_COUNT] = {
        [SECTION_SIZES] = draft.sizes.steps.items,       [SECTION_ARRAY_STEPS] = draft.steps.items,
        [SECTION_ARRAY_BUFFERS] = memory_finish(&draft), [SECTION_OPERANDS] = draft.operands.items,
        [SECTION_CONSTANTS] = memory_constants(&draft),  [SECTION_LAUNCHES] = made.launches.items};
    head.sections[SECTION_SIZES].size = draft.sizes.steps.count * sizeof(SizeStep);
    head.sections[SECTION_ARRAY_STEPS].size = draft.steps.count * sizeof(ArrayStep);
    head.sections[SECTION_ARRAY_BUFFERS].size = draft.buffers.count * sizeof(ArrayBuffer);
    head.sections[SECTION_OPERANDS].size = draft.operands.count * sizeof(ArrayOperand);
    head.sections[SECTION_CONSTANTS].size = draft.constant_bytes;
    head.sections[SECTION_LAUNCHES].size = made.launches.count * sizeof(PlanLaunch);
    return compile_sections(settings, arena, &head, sections, made.sources);
}
