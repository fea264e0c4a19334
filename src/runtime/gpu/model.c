/* Compiling a plan's modules for a GPU, and putting them and its constants there. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/cancel.h"
#include "runtime/gpu/gpu.h"

/* A vendor's compiler takes some hundreds of megabytes, so only this many run at once. */
enum { MOST_JOBS = 8 };

typedef struct {
    void *binary;
    size_t size;
    gradyn_error error;
} Module;

typedef struct {
    const Driver *driver;
    const char *arch;
    CcJob sources;
    Module *modules;
    atomic_size_t done;
    atomic_bool failed;
} ModuleBuild;

static size_t padded(size_t size) { return size_round_up(size, 8); }

static void compile_module(void *context, size_t number, int worker) {
    ModuleBuild *build = context;
    Module *module = &build->modules[number];
    if (!build->failed && build->sources.sources[number].size &&
        build->driver->compile(build->arch, build->sources.sources[number].text, &module->binary,
                               &module->size, &module->error))
        build->failed = true;
    if (!worker && !module->error.status && cancel_check(build->sources.cancel, &module->error))
        build->failed = true;
    size_t done = ++build->done;
    if (!worker && build->sources.progress)
        build->sources.progress(build->sources.context, done, build->sources.count);
}

static gradyn_status join_modules(const Module *modules, size_t count, void **code, size_t *size,
                                  gradyn_error *error) {
    *size = (1 + count) * sizeof(uint64_t);
    for (size_t i = 0; i < count; i++) {
        if (modules[i].error.status)
            return fail(error, modules[i].error.status, "%s", modules[i].error.message);
        *size += padded(modules[i].size);
    }
    uint64_t *words = *code = calloc(1, *size);
    if (!words) return fail(error, GRADYN_NO_MEMORY, "out of memory while compiling");
    words[0] = count;
    char *next = (char *)(words + 1 + count);
    for (size_t i = 0; i < count; next += padded(modules[i++].size)) {
        words[1 + i] = modules[i].size;
        if (modules[i].size) memcpy(next, modules[i].binary, modules[i].size);
    }
    return GRADYN_OK;
}

gradyn_status gpu_build(const Device *device, const char *arch, CcJob sources, void **code, size_t *size,
                        gradyn_error *error) {
    ModuleBuild build = {.driver = device->driver,
                         .arch = arch,
                         .sources = sources,
                         .modules = calloc(sources.count, sizeof(Module))};
    if (!build.modules) return fail(error, GRADYN_NO_MEMORY, "out of memory while compiling");
    Pool *pool;
    gradyn_status status = pool_create(MOST_JOBS, &pool, error);
    if (!status) {
        pool_run(pool, sources.count, compile_module, &build);
        pool_free(pool);
        status = join_modules(build.modules, sources.count, code, size, error);
    }
    for (size_t i = 0; i < sources.count; i++) free(build.modules[i].binary);
    free(build.modules);
    return status;
}

void gpu_unload(DeviceCode *handle) {
    GpuCode *code = (GpuCode *)handle;
    if (!code) return;
    for (size_t i = 0; i < code->module_count; i++)
        if (code->modules[i]) code->driver->free_module(code->gpu, code->modules[i]);
    for (int i = 0; i < KEPT_COUNT; i++)
        if (code->kept[i].handle) code->driver->free_memory(code->gpu, code->kept[i].handle);
    if (code->gpu && !code->borrows_gpu) code->driver->close(code->gpu);
    free(code);
}

gradyn_status gpu_refresh(DeviceCode *handle, gradyn_error *error) {
    GpuCode *code = (GpuCode *)handle;
    const Plan *plan = code->plan;
    const struct {
        const void *bytes;
        size_t size;
    } parts[KEPT_COUNT] = {
        [KEPT_CONSTANTS] = {plan_section(plan, SECTION_CONSTANTS), plan->sections[SECTION_CONSTANTS].size},
        [KEPT_WORDS] = {plan_section(plan, SECTION_WORDS), plan->sections[SECTION_WORDS].size},
        [KEPT_INTERVALS] = {plan_section(plan, SECTION_INTERVALS), plan->sections[SECTION_INTERVALS].size},
        [KEPT_SPECIES] = {plan->species, sizeof plan->species},
        [KEPT_ELEMENT_ENERGIES] = {plan->element_energies, sizeof plan->element_energies},
    };
    Queue queue = {.driver = code->driver, .gpu = code->gpu};
    gradyn_status status = queue.driver->create_stream(queue.gpu, &queue.stream, error);
    if (status) return status;
    for (int i = 0; i < KEPT_COUNT; i++) {
        queue_reserve(&queue, &code->kept[i], parts[i].size, 1);
        queue_upload(&queue, code->kept[i], parts[i].bytes, parts[i].size);
    }
    status = queue_wait(&queue);
    queue.driver->free_stream(queue.gpu, queue.stream);
    return status ? fail(error, status, "%s", queue.error.message) : GRADYN_OK;
}

gradyn_status gpu_load(const Device *device, int number, const DeviceCode *beside, const Plan *plan,
                       DeviceCode **result, gradyn_error *error) {
    const uint64_t *words = plan_section(plan, SECTION_CODE);
    GpuCode *code = calloc(1, sizeof *code + words[0] * sizeof(void *));
    if (!code) return fail(error, GRADYN_NO_MEMORY, "out of memory while loading the model");
    const Driver *driver = code->driver = device->driver;
    code->plan = plan;
    gradyn_status status = driver->probe(number, &code->facts, error);
    code->borrows_gpu = beside;
    if (beside) code->gpu = ((const GpuCode *)beside)->gpu;
    if (!status && !beside) status = driver->open(number, &code->gpu, error);
    const char *binary = (const char *)(words + 1 + words[0]);
    for (size_t i = 0; !status && i < words[0]; binary += padded(words[1 + i++])) {
        if (words[1 + i])
            status = driver->load_module(code->gpu, binary, words[1 + i], &code->modules[i], error);
        code->module_count += !status;
    }
    if (!status) status = gpu_refresh((DeviceCode *)code, error);
    if (status)
        gpu_unload((DeviceCode *)code);
    else
        *result = (DeviceCode *)code;
    return status;
}
