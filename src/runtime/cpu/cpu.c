/* The CPU as a device. */
#include "runtime/cpu/cpu.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "plan/training.h"
#include "runtime/cpu/cc_target.h"

_Static_assert((int)LAUNCH_DOMAINS == (int)DOMAIN_LIMIT, "a launch has a range for each domain");

static void unload(DeviceCode *handle) {
    CpuCode *code = (CpuCode *)handle;
    if (code && code->library) cc_unload(code->library);
    free(code);
}

static gradyn_status count(const Device *device, int *found, gradyn_error *error) {
    (void)device;
    (void)error;
    *found = 1;
    return GRADYN_OK;
}

static gradyn_status probe(const Device *device, int number, DeviceFacts *facts, gradyn_error *error) {
    if (number)
        return fail(error, GRADYN_NO_DEVICE, "there is no device %s:%d; the only one is %s:0", device->name,
                    number, device->name);
    long pages = sysconf(_SC_PHYS_PAGES);
    size_t bytes = pages > 0 ? (size_t)pages * (size_t)sysconf(_SC_PAGESIZE) : 0;
    *facts = (DeviceFacts){.memory_bytes = bytes, .largest_allocation = bytes};
    cc_target_name(facts->description, sizeof facts->description);
    cc_target_machine(facts->arch, sizeof facts->arch);
    return GRADYN_OK;
}

static gradyn_status identify(const Device *device, const char *arch, Sha256 *key, gradyn_error *error) {
    (void)device, (void)arch;
    return cc_identify(key, error);
}

static gradyn_status build(const Device *device, const char *arch, CcJob sources, void **code, size_t *size,
                           gradyn_error *error) {
    (void)device;
    sources.arch = arch;
    return cc_compile(sources, code, size, error);
}

/* What is not found is computed lane by lane. */
static void find_vector_functions(CpuCode *code) {
    const CcLibrary *library = cc_load_system("libmvec.so.1");
    CpuVectorFunction *functions = code->exports->vector_functions;
    for (int i = 0; library && i < VECTOR_FUNCTIONS; i++)
        functions[i].address = cc_symbol(library, functions[i].name);
}

static gradyn_status load(const Device *device, int number, const DeviceCode *beside, const Plan *plan,
                          DeviceCode **result, gradyn_error *error) {
    (void)device, (void)number, (void)beside;
    CpuCode *code = calloc(1, sizeof *code);
    if (!code) return fail(error, GRADYN_NO_MEMORY, "out of memory while loading the model");
    code->plan = plan;
    gradyn_status status =
        cc_load(plan_section(plan, SECTION_CODE), plan->sections[SECTION_CODE].size, &code->library, error);
    if (!status && !(code->exports = cc_symbol(code->library, "exports")))
        status = fail(error, GRADYN_COMPILER_FAILED, "the compiled model has no table of kernels");
    if (!code->exports) {
        unload((DeviceCode *)code);
        return status;
    }
    find_vector_functions(code);
    if (plan->triplet_cutoff > 0) code->triplet_square = neighbors_square_threshold(plan->triplet_cutoff);
    code->intervals = plan_section(plan, SECTION_INTERVALS);
    code->interval_count = PLAN_COUNT(plan, SECTION_INTERVALS, PlanInterval);
    for (uint32_t bucket = 0, interval = 0; bucket < CPU_BUCKETS; bucket++) {
        while (interval + 1 < code->interval_count &&
               code->intervals[interval + 1].start < plan->cutoff * (bucket - 0.01) / (CPU_BUCKETS - 1))
            interval++;
        code->buckets[bucket] = interval;
    }
    *result = (DeviceCode *)code;
    return GRADYN_OK;
}

static void destroy(DeviceState *handle) {
    CpuState *state = (CpuState *)handle;
    if (!state) return;
    Tally *tally = &state->tally;
    for (int i = 0; state->workers && i < pool_threads(state->pool); i++) {
        Worker *worker = &state->workers[i];
        block_free(&worker->scratch, tally);
        block_free(&worker->addresses, tally);
        block_free(&worker->keys, tally);
        block_free(&worker->marks, tally);
    }
    for (int i = 0; i < EXTRA_COUNT; i++) block_free(&state->blocks[i], tally);
    for (int i = 0; i < ARRAY_COUNT; i++) block_free(&state->targets[i], tally);
    block_free(&state->turns, tally);
    block_free(&state->tile_block, tally);
    block_free(&state->system_block, tally);
    neighbors_free(state->neighbors);
    if (!state->borrows_pool) pool_free(state->pool);
    free(state->workers);
    free(state);
}

static gradyn_status create(const DeviceCode *handle, const DeviceState *beside,
                            const gradyn_evaluator_options *options, DeviceState **result,
                            gradyn_error *error) {
    const CpuCode *code = (const CpuCode *)handle;
    CpuState *state = calloc(1, sizeof *state);
    if (!state) return fail(error, GRADYN_NO_MEMORY, "out of memory for an evaluator");
    state->code = code;
    state->program = plan_program(code->plan, 0);
    state->watch.cancel = options->cancel;
    state->borrows_pool = beside;
    /* A gradient by weights runs after the forces, and needs none of their buffers. */
    state->lender = beside && plan_has_deposits(code->plan) ? (CpuState *)beside : state;
    if (beside) state->pool = ((const CpuState *)beside)->pool;
    gradyn_status status = beside ? GRADYN_OK : pool_create(options->threads, &state->pool, error);
    if (!status && code->plan->cutoff > 0)
        status = neighbors_create(code->plan->cutoff, options->skin, state->pool, &state->tally,
                                  &state->neighbors, error);
    if (!status) {
        state->workers = calloc((size_t)pool_threads(state->pool), sizeof(Worker));
        if (!state->workers) status = fail(error, GRADYN_NO_MEMORY, "out of memory for an evaluator");
    }
    if (status)
        destroy((DeviceState *)state);
    else
        *result = (DeviceState *)state;
    return status;
}

/* `found` is NULL, or the pairs of the job that this one follows. */
static gradyn_status find_pairs(CpuState *state, const Job *job, size_t system, const Pairs *found,
                                gradyn_error *error) {
    const Plan *plan = state->code->plan;
    gradyn_structure structure = device_system(&job->batch, system);
    gradyn_status status = cpu_reserve(state, ARRAY_SPECIES, structure.atoms, sizeof(int32_t), error);
    if (!status)
        status = device_find_species(plan, structure.numbers, structure.atoms, state->arrays[ARRAY_SPECIES],
                                     error);
    if (found) state->pairs = *found;
    if (status || found) return status;
    if (job->list) return device_adopt(plan, job, state->neighbors, &state->pairs, error);
    status = neighbors_find(state->neighbors, &structure, &state->pairs, error);
    return status ? status : neighbors_cap(state->neighbors, plan->max_neighbors, &state->pairs, error);
}

/* Kernels work in the caller's arrays, at this system's rows. */
static void bind_arrays(CpuState *state, const Job *job, size_t system) {
    size_t before[DOMAIN_LIMIT] = {[DOMAIN_ATOMS] = job->batch.offsets[system], [DOMAIN_SYSTEMS] = system};
    for (int array = ARRAY_FIRST_FREE; array < ARRAY_COUNT; array++)
        if (state->code->plan->arrays[array].use)
            state->arrays[array] =
                (char *)job->arrays[array] + device_array_bytes(state->code->plan, before, array);
}

static bool uses_couples(const CpuState *state) {
    const int32_t *species = state->arrays[ARRAY_SPECIES];
    bool present[LAST_ELEMENT] = {0};
    size_t elements = 0;
    for (size_t atom = 0; atom < state->pairs.atoms; present[species[atom++]] = true)
        elements += !present[species[atom]];
    return COUPLES_PAY(elements, state->pairs.atoms, couples_most_elements(state->code->plan));
}

static gradyn_status run_program(CpuState *state, const Job *job, uint32_t number, gradyn_error *error) {
    state->program = plan_program(state->code->plan, number);
    state->profile = number ? NULL : job->profile;
    gradyn_status status = cpu_prepare(state, job->ghosts ? device_computed(job) : state->pairs.atoms, error);
    if (status) return status;
    return job->directions && !number ? cpu_hessian(state, job, error) : cpu_run(state, state->ghosts, error);
}

static gradyn_status evaluate_system(CpuState *state, const Job *job, size_t system, const Pairs *found,
                                     const gradyn_batch_result *result, gradyn_error *error) {
    uint32_t pruning = state->code->plan->pruning;
    gradyn_status status = find_pairs(state, job, system, found, error);
    if (status) return status;
    state->coulomb = job->coulomb;
    state->system = system;
    state->couples = job->couples && uses_couples(state) ? job->couples : NULL;
    if (state->couples) couples_trim(state->couples);
    state->ghosts = device_exchanges(job) ? job->ghosts : NULL;
    state->owned = job->ghosts ? device_owned(job) : state->pairs.atoms;
    bind_arrays(state, job, system);
    if ((pruning && (status = run_program(state, job, pruning, error))) ||
        (status = run_program(state, job, 0, error)))
        return status;
    if (job->profile) profile_count(job->profile, state->rows, state->tile_count);
    size_t first = job->batch.offsets[system];
    gradyn_result own = {.energies = result->energies ? result->energies + first : NULL,
                         .forces = result->forces ? result->forces + 3 * first : NULL,
                         .virials = result->virials ? result->virials + 9 * first : NULL,
                         .pair_gradients = job->pair_gradients};
    if ((status = cpu_collect(state, &own, error))) return status;
    result->energy[system] = own.energy;
    result->pairs[system] = own.pairs;
    memcpy(result->virial + 9 * system, own.virial, sizeof own.virial);
    return GRADYN_OK;
}

/* A batch's systems are taken one by one, so each gets the bits that it would get alone. */
static gradyn_status evaluate(DeviceState *handle, const Job *job, gradyn_batch_result *result,
                              gradyn_error *error) {
    CpuState *state = (CpuState *)handle;
    for (size_t system = 0; system < job->batch.systems; system++) {
        gradyn_status status = evaluate_system(state, job, system, NULL, result, error);
        for (Follower *follower = job->followers; !status && follower; follower = follower->next) {
            status = evaluate_system((CpuState *)follower->workspace, follower->job, system, &state->pairs,
                                     follower->result, error);
            follower->failed = status;
        }
        if (!status) continue;
        result->failed_system = system;
        return status;
    }
    return GRADYN_OK;
}

static void describe(const DeviceState *handle, gradyn_evaluator_info *info) {
    const CpuState *state = (const CpuState *)handle;
    info->threads = pool_threads(state->pool);
    info->peak_bytes = state->tally.peak;
    info->searches = state->neighbors ? neighbors_searches(state->neighbors) : 0;
}

const Device device_cpu = {"cpu",   NULL,     count,    probe,      identify,
                           build,   load,     unload,   NULL,       create,
                           destroy, evaluate, describe, cpu_invoke, cpu_measure_limits};
