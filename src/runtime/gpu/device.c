/* CUDA, HIP and OpenCL as devices, and an evaluator's life on one. */
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "runtime/gpu/gpu.h"

static gradyn_status count(const Device *device, int *found, gradyn_error *error) {
    return device->driver->count(found, error);
}

static gradyn_status probe(const Device *device, int number, DeviceFacts *facts, gradyn_error *error) {
    return device->driver->probe(number, facts, error);
}

static gradyn_status identify(const Device *device, const char *arch, Sha256 *key, gradyn_error *error) {
    return device->driver->identify(arch, key, error);
}

static size_t kernel_count(const Plan *plan) { return PLAN_COUNT(plan, SECTION_LAUNCHES, PlanLaunch); }

static void destroy(DeviceState *handle) {
    GpuState *state = (GpuState *)handle;
    if (!state) return;
    Queue *queue = &state->queue;
    if (state->graph) queue->driver->free_graph(queue->gpu, state->graph);
    gpu_close_blas(state);
    if (state->search) search_free(state->search);
    search_release_pairs(queue, &state->nearest);
    search_release_pairs(queue, &state->kept);
    for (int i = 0; i < OWN_COUNT; i++) queue_release(queue, &state->own[i]);
    for (int i = 0; i < STEP_FUNCTIONS; i++) queue_forget(queue, state->functions[i]);
    for (size_t i = 0; state->kernels && i < kernel_count(state->code->plan); i++)
        queue_forget(queue, state->kernels[i]);
    if (state->own_stream) queue->driver->free_stream(queue->gpu, state->own_stream);
    BLOCKS_FREE(&state->tally, &state->totals, &state->staging, &state->links, &state->crossing.rows,
                &state->crossing.values);
    queue_release_pinned(queue, &state->pinned);
    neighbors_free(state->neighbors);
    pool_free(state->pool);
    free((void *)state->kernels);
    free(state->placements);
    free(state);
}

static void find_functions(GpuState *state) {
    const GpuCode *code = state->code;
#define FIND(number, name, module)                                                                           \
    if (code->modules[module])                                                                               \
        state->functions[number] = queue_find(&state->queue, code->modules[module], name);
    GPU_FUNCTIONS(FIND)
    const PlanLaunch *launch = plan_section(code->plan, SECTION_LAUNCHES);
    for (size_t i = 0; i < kernel_count(code->plan); i++, launch++) {
        if (!launch->joined) continue;
        char loop[32];
        snprintf(loop, sizeof loop, "kernel_%zu", i);
        const char *name = launch->is_product ? "multiply" : launch->is_deposit ? "deposit" : loop;
        state->kernels[i] = queue_find(&state->queue, code->modules[launch->module], name);
    }
}

static gradyn_status set_up(GpuState *state, double skin) {
    const GpuCode *code = state->code;
    Queue *queue = &state->queue;
    gradyn_error *error = &queue->error;
    state->buffer_count = ARRAY_COUNT + PLAN_COUNT(code->plan, SECTION_BUFFERS, PlanBuffer);
    state->placements = calloc(state->buffer_count, sizeof(Placement));
    state->kernels = calloc(kernel_count(code->plan), sizeof(void *));
    if (!state->placements || !state->kernels)
        return fail(error, GRADYN_NO_MEMORY, "out of memory for an evaluator");
    if (queue->driver->create_stream(queue->gpu, &state->own_stream, error)) return error->status;
    queue->stream = state->own_stream;
    find_functions(state);
    gpu_open_blas(state);
    if (code->plan->cutoff > 0 && !error->status && !pool_create(1, &state->pool, error) &&
        !neighbors_create(code->plan->cutoff, 0, state->pool, &state->tally, &state->neighbors, error))
        state->search = search_create(queue, code->modules[MODULE_SEARCH], code->plan->cutoff, skin);
    return queue_wait(queue);
}

static gradyn_status create(const DeviceCode *handle, const DeviceState *beside,
                            const gradyn_evaluator_options *options, DeviceState **result,
                            gradyn_error *error) {
    (void)beside;
    const GpuCode *code = (const GpuCode *)handle;
    GpuState *state = calloc(1, sizeof *state);
    if (!state) return fail(error, GRADYN_NO_MEMORY, "out of memory for an evaluator");
    state->code = code;
    state->watch.cancel = options->cancel;
    state->queue = (Queue){.driver = code->driver, .gpu = code->gpu};
    gradyn_status status = set_up(state, options->skin);
    if (!status) {
        *result = (DeviceState *)state;
        return GRADYN_OK;
    }
    fail(error, status, "%s", state->queue.error.message);
    destroy((DeviceState *)state);
    return status;
}

static void describe(const DeviceState *handle, gradyn_evaluator_info *info) {
    const GpuState *state = (const GpuState *)handle;
    info->threads = 1;
    info->peak_bytes = state->queue.tally.peak + state->tally.peak;
    info->searches = state->search ? search_count(state->search) : 0;
    info->context = state->queue.driver->context(state->queue.gpu);
}

#define GPU_DEVICE(name, driver)                                                                             \
    {                                                                                                        \
        name, driver, count, probe, identify, gpu_build, gpu_load, gpu_unload, gpu_refresh, create, destroy, \
            gpu_evaluate, describe, gpu_invoke, gpu_measure_limits                                           \
    }

const Device device_cuda = GPU_DEVICE("cuda", &driver_cuda);
const Device device_hip = GPU_DEVICE("hip", &driver_hip);
const Device device_opencl = GPU_DEVICE("opencl", &driver_opencl);
