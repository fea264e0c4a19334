/* The CPU as a device. */
#include "device/cpu.h"

#include <stdlib.h>

#include "base/error.h"

_Static_assert((int)LAUNCH_DOMAINS == (int)DOMAIN_LIMIT, "a launch has a range for each domain");

static void unload(Loaded *loaded) {
    if (loaded && loaded->library) cc_unload(loaded->library);
    free(loaded);
}

static gradyn_status load(const Plan *plan, Loaded **result, gradyn_error *error) {
    Loaded *loaded = calloc(1, sizeof *loaded);
    if (!loaded) return fail(error, GRADYN_NO_MEMORY, "out of memory while loading the model");
    loaded->plan = plan;
    gradyn_status status =
        cc_load(plan_section(plan, SECTION_CODE), plan->sections[SECTION_CODE].size, &loaded->library, error);
    if (!status && !(loaded->code = cc_symbol(loaded->library, "exports")))
        status = fail(error, GRADYN_COMPILER_FAILED, "the compiled model has no table of kernels");
    if (status) {
        unload(loaded);
        return status;
    }
    loaded->intervals = plan_section(plan, SECTION_INTERVALS);
    loaded->interval_count = PLAN_COUNT(plan, SECTION_INTERVALS, PlanInterval);
    for (uint32_t bucket = 0, interval = 0; bucket < CPU_BUCKETS; bucket++) {
        while (interval + 1 < loaded->interval_count &&
               loaded->intervals[interval + 1].start < plan->cutoff * (bucket - 0.5) / CPU_BUCKETS)
            interval++;
        loaded->buckets[bucket] = interval;
    }
    *result = loaded;
    return GRADYN_OK;
}

static void destroy(Workspace *workspace) {
    if (!workspace) return;
    Tally *tally = &workspace->tally;
    for (int i = 0; workspace->workers && i < pool_threads(workspace->pool); i++) {
        Worker *worker = &workspace->workers[i];
        Block *blocks[] = {&worker->scratch, &worker->addresses, &worker->keys, &worker->marks};
        for (size_t j = 0; j < sizeof blocks / sizeof *blocks; j++) block_free(blocks[j], tally);
    }
    for (int i = 0; i < EXTRA_COUNT; i++) block_free(&workspace->blocks[i], tally);
    block_free(&workspace->tile_block, tally);
    block_free(&workspace->system_block, tally);
    neighbors_free(workspace->neighbors);
    pool_free(workspace->pool);
    free(workspace->workers);
    free((void *)workspace->turns);
    free(workspace);
}

static gradyn_status create(const Loaded *loaded, const gradyn_evaluator_options *options, Workspace **result,
                            gradyn_error *error) {
    Workspace *workspace = calloc(1, sizeof *workspace);
    if (!workspace) return fail(error, GRADYN_NO_MEMORY, "out of memory for an evaluator");
    workspace->loaded = loaded;
    gradyn_status status = pool_create(options->threads, &workspace->pool, error);
    if (!status)
        status = neighbors_create(loaded->plan->cutoff, options->skin, workspace->pool, &workspace->tally,
                                  &workspace->neighbors, error);
    if (!status) {
        workspace->workers = calloc((size_t)pool_threads(workspace->pool), sizeof(Worker));
        workspace->turns = calloc(cpu_program(loaded->plan, 0)->step_count, sizeof *workspace->turns);
        if (!workspace->workers || !workspace->turns)
            status = fail(error, GRADYN_NO_MEMORY, "out of memory for an evaluator");
    }
    if (status)
        destroy(workspace);
    else
        *result = workspace;
    return status;
}

static gradyn_status evaluate(Workspace *workspace, const Job *job, gradyn_result *result,
                              gradyn_error *error) {
    gradyn_status status =
        job->structure ? neighbors_find(workspace->neighbors, job->structure, &workspace->pairs, error)
                       : neighbors_adopt(workspace->neighbors, job->list, &workspace->pairs, error);
    if (!status) status = cpu_prepare(workspace, job->species, error);
    if (!status) status = cpu_run(workspace, error);
    return status ? status : cpu_collect(workspace, result, error);
}

static void describe(const Workspace *workspace, gradyn_evaluator_info *info) {
    info->threads = pool_threads(workspace->pool);
    info->peak_bytes = workspace->tally.peak;
    info->searches = neighbors_searches(workspace->neighbors);
}

const Device device_cpu = {"cpu",  cc_target, cc_identify, cc_build, load,
                           unload, create,    destroy,     evaluate, describe};
