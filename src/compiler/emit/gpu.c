/* The sources of a plan for a GPU. The three languages differ only in the macros of embedded/gpu_dialects.h.
 */
#include "compiler/emit/gpu_loop.h"
#include "embedded.h"
#include "runtime/gpu/driver/driver.h"

#define SAME(name)                                                                                           \
    { #name, name }

/* The host's numbers that the embedded texts use. */
static const struct {
    const char *name;
    int value;
} definitions[] = {
    {"TEAM", GPU_TEAM},
    {"BATCH", EMIT_GPU_BATCH},
    {"FRAME_DOMAINS", DOMAIN_LIMIT},
    {"KEY_DEPTH", EMIT_KEY_DEPTH},
    {"WEIGHT_UNIT", EMIT_WEIGHT_UNIT},
    {"PRODUCT_ITEMS", GPU_PRODUCT_ITEMS},
    {"SYSTEM_TOTALS", GPU_SYSTEM_TOTALS},
    {"SPIN_CHAINS", GPU_SPIN_CHAINS},
    {"OUTCOME_WORDS", GPU_OUTCOME_WORDS},
    SAME(DOMAIN_ATOMS),
    SAME(DOMAIN_PAIRS),
    SAME(DOMAIN_SYSTEMS),
    SAME(DOMAIN_SAMPLES),
    SAME(DOMAIN_TRIPLETS),
    SAME(ARRAY_SPECIES),
    SAME(ARRAY_CENTERS),
    SAME(ARRAY_CENTER_OFFSETS),
    SAME(ARRAY_NEIGHBORS),
    SAME(ARRAY_SYSTEMS),
    SAME(ARRAY_SPLINE_ROWS),
    SAME(ARRAY_COUPLES),
    SAME(ARRAY_SAMPLE_CENTERS),
    SAME(ARRAY_SAMPLE_NEIGHBORS),
    SAME(ARRAY_VECTORS),
    SAME(ARRAY_SPLINE_WEIGHTS),
    SAME(ARRAY_SAMPLES),
    SAME(SPLINE_MOST_SUPPORT),
    SAME(LAST_ELEMENT),
    SAME(DOMAIN_SCORES),
    SAME(DOMAIN_KEPT),
    SAME(ARRAY_KEPT_OFFSETS),
    SAME(ARRAY_TRIPLET_STARTS),
    SAME(ARRAY_SCORE_STARTS),
    SAME(COUPLE_UNMET),
    SAME(REPORT_UNKNOWN_ATOM),
    SAME(REPORT_NOT_FINITE_ATOM),
    SAME(REPORT_CROWDED_ATOM),
    SAME(REPORT_ONE_WAY_ATOM),
    SAME(REPORT_UNMET_COUPLE),
    SAME(REPORT_CRAMPED_TILE),
    SAME(REPORT_FAULTS),
    SAME(REPORT_ROWS),
    SAME(REPORT_TILE_ROWS),
    SAME(REPORT_WORDS),
    SAME(GRADYN_MAX_TRIPLET_NEIGHBORS),
};

static const Dialect dialect = {
    .global = "GLOBAL ",
    .unaliased = "RESTRICT ",
    .buffer = "BUFFER",
    .index_array = "INDEX_ARRAY",
    .constants = "constants",
    .exact_buffer = "BUFFER(detail)",
    .couple_tables = "couple_tables",
};

static const char *common_text(Arena *arena, const Target *target) {
    Text text = {.arena = arena};
    text_add(&text, "%s#define REAL_SIZE %u\n#define SHUFFLES %d\n", embedded_gpu_dialects, target->real_size,
             target->shuffles);
    for (size_t i = 0; i < COUNT_OF(definitions); i++)
        text_add(&text, "#define %s (%d)\n", definitions[i].name, definitions[i].value);
    text_add(&text, "%s", embedded_gpu_frame);
    return text.bytes;
}

/* The kernels of one wave, from `first` up to `end`. */
typedef struct {
    const Emitter *emitter;
    const Schedule *schedule;
    uint32_t first, end;
} WaveRange;

static void add_products(Emitted *emitted, WaveRange wave) {
    const Schedule *schedule = wave.schedule;
    for (uint32_t number = wave.first; number < wave.end; number++) {
        const Kernel *kernel = &schedule->kernels.items[number];
        Linear linear = ir_linear_of(schedule->graph, kernel->roots.items[0].value);
        uint32_t depth = (uint32_t)ir_linear_depth(schedule->graph, linear);
        bool picked = linear.key.id,
             large = !picked && depth >= GPU_LARGE_PRODUCT && kernel->width >= GPU_LARGE_PRODUCT;
        uint32_t panels = target_pad(&schedule->target, kernel->width) / GPU_TEAM;
        PUSH(wave.emitter->constants->arena, emitted->launches,
             (PlanLaunch){.is_product = true,
                          .module = MODULE_PLAN,
                          .word = (uint32_t)emitted->words.count,
                          .joined = number == wave.first ? wave.end - wave.first : 0,
                          .domain = kernel->domain,
                          .threads = picked ? 1 : GPU_GROUP / GPU_PRODUCT_ITEMS,
                          .copies = panels * (uint32_t)(kernel->roots.count / kernel->siblings),
                          .large_depth = large ? depth : 0,
                          .large_width = large ? panels * GPU_TEAM : 0});
        emit_product(wave.emitter, schedule, kernel, panels, &emitted->words);
    }
}

static void add_deposits(Emitted *emitted, WaveRange wave) {
    const Kernel *kernel = &wave.schedule->kernels.items[wave.first];
    PlanLaunch launch = {.is_deposit = true,
                         .module = MODULE_PLAN,
                         .word = (uint32_t)emitted->words.count,
                         .joined = 1,
                         .domain = kernel->domain};
    size_t threads = emit_deposits(wave.emitter, wave.schedule, kernel, &emitted->words);
    launch.copies = (uint32_t)((threads + GPU_GROUP - 1) / GPU_GROUP);
    PUSH(wave.emitter->constants->arena, emitted->launches, launch);
}

static void add_loops(Emitted *emitted, WaveRange wave, Arena *scratch, const char *prelude) {
    Arena *arena = wave.emitter->constants->arena;
    const Target *target = &wave.schedule->target;
    size_t count = wave.end - wave.first;
    GpuLoop *loops = NEW(scratch, GpuLoop, count);
    for (size_t i = 0; i < count; i++) {
        Printer printer = printer_create(wave.emitter, wave.schedule, scratch, wave.first + (uint32_t)i);
        printer.words = &emitted->words;
        loops[i] = gpu_loop_print(&printer);
    }
    for (size_t first = 0, joined; first < count; first += joined) {
        joined = gpu_launch_count(target, loops + first, count - first);
        gpu_launch_print(emit_source_for_loop(arena, &emitted->sources, MODULE_FIRST_LOOPS, prelude), target,
                         loops + first, joined, emitted->launches.count);
        for (size_t i = 0; i < joined; i++)
            PUSH(arena, emitted->launches,
                 (PlanLaunch){.module = (uint32_t)emitted->sources.count - 1,
                              .joined = i ? 0 : (uint32_t)joined,
                              .domain = loops[first + i].domain,
                              .threads = loops[first + i].threads,
                              .copies = 1});
    }
    arena_clear(scratch);
}

static void add_passes(const Programs *programs, Arena *scratch, Emitted *emitted, const char *common) {
    const char *prelude = text_format(programs->arena, "%s#define IS_POTENTIAL %d\n%s%s", common,
                                      programs->is_potential, embedded_nest_gpu, embedded_nest_operations);
    for (size_t i = 0, first = emitted->sources.count; i < programs->passes.count; i++) {
        emit_pass(emit_source_for_loop(programs->arena, &emitted->sources, first, prelude), scratch,
                  &programs->passes.items[i], false,
                  text_format(scratch, "kernel_%zu", emitted->launches.count));
        PUSH(programs->arena, emitted->launches,
             (PlanLaunch){.module = (uint32_t)emitted->sources.count - 1,
                          .joined = 1,
                          .domain = DOMAIN_ATOMS,
                          .threads = 1,
                          .copies = 1});
        arena_clear(scratch);
    }
}

Emitted emit_gpu(const Programs *programs) {
    Arena *arena = programs->arena, *scratch = arena_create(arena_trap(arena));
    const char *common = common_text(arena, &programs->constants->target);
    const char *prelude = text_format(arena, "%s%s%s", common, embedded_gpu_lanes, embedded_gpu_prelude);
    Emitted emitted = {0};
    while (emitted.sources.count < MODULE_FIRST_LOOPS) PUSH(arena, emitted.sources, (Text){.arena = arena});
    Text *fixed = emitted.sources.items;
    if (programs->is_potential) {
        text_add(&fixed[MODULE_SEARCH], "%s%s", embedded_gpu_dialects, embedded_gpu_search);
        uint32_t orders = programs->count ? programs->schedules->orders : SPLINE_ORDERS;
        text_add(&fixed[MODULE_STEP], "#define SPLINE_SUPPORT %u\n#define SPLINE_ORDERS %u\n",
                 programs->count ? programs->schedules->support : SPLINE_MOST_SUPPORT, orders);
        text_add(&fixed[MODULE_STEP], "%s%s%s%s%s%s", common, embedded_couples_rule, embedded_gpu_step,
                 embedded_gpu_lists, embedded_gpu_hessian, embedded_gpu_spin);
        text_add(&fixed[MODULE_MOTION], "%s%s", embedded_gpu_dialects, embedded_gpu_motion);
    }
    if (programs->count || programs->is_potential)
        text_add(&fixed[MODULE_PLAN], "%s%s%s%s", common, embedded_gpu_lanes, embedded_gpu_merge,
                 embedded_gpu_product);
    bool deposits = false;
    Emitter emitter = {&dialect, programs->constants, programs->tables, 0};
    for (size_t program = 0; program < programs->count; program++) {
        const Schedule *schedule = &programs->schedules[program];
        for (WaveRange wave = {&emitter, schedule, 0, 0}; wave.first < schedule->kernels.count;
             wave.first = wave.end) {
            wave.end = schedule_end_of_wave(schedule, wave.first);
            const Kernel *kernel = &schedule->kernels.items[wave.first];
            deposits |= kernel->deposits;
            if (kernel->siblings)
                add_products(&emitted, wave);
            else if (kernel->deposits)
                add_deposits(&emitted, wave);
            else
                add_loops(&emitted, wave, scratch, prelude);
        }
        emitter.first_buffer += (uint32_t)schedule->buffers.count;
    }
    for (size_t i = 0; i < emitted.launches.count; i++) {
        if (!emitted.launches.items[i].large_depth) continue;
        text_add(&emitted.sources.items[MODULE_PLAN], "%s", embedded_gpu_blas);
        break;
    }
    if (deposits)
        text_add(&emitted.sources.items[MODULE_PLAN], "#define ARRAY_DEPOSITS %d\n%s%s", ARRAY_DEPOSITS,
                 embedded_deposit_layout, embedded_gpu_deposit);
    add_passes(programs, scratch, &emitted, common);
    return emitted;
}
