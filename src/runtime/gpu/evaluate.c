/* One evaluation on a GPU: the copies around a step, its repetition with more room, and its faults. */
#include <string.h>

#include "base/error.h"
#include "runtime/gpu/gpu.h"

/* A step is repeated when a list had too little room. Room only grows, and tiles only shrink by halves, so
 * that happens a few times at most. It is also repeated once for each couple of elements whose tables are
 * new. */
enum { MOST_ATTEMPTS = 100 };

/* An array by atom that goes in or comes out. The caller's may be NULL. */
typedef struct {
    const char *name;
    void *theirs;
    int ours;
    size_t at, bytes;
} Transfer;

enum { TRANSFERS = 5 };

static void list_transfers(const Job *job, const gradyn_batch_result *result, Transfer transfers[TRANSFERS]) {
    size_t atoms = job->batch.offsets[job->batch.systems], real = sizeof(double), each = atoms * real;
    Parcel parcel = gpu_parcel(atoms, job->batch.systems);
    transfers[0] = (Transfer){"numbers", (void *)job->batch.numbers, OWN_NUMBERS, 0, atoms * sizeof(int32_t)};
    transfers[1] = (Transfer){"positions", (void *)job->batch.positions, OWN_POSITIONS, 0, 3 * each};
    transfers[2] = (Transfer){"energies", result->energies, OWN_RESULTS, parcel.energies * real, each};
    transfers[3] = (Transfer){"forces", result->forces, OWN_RESULTS, parcel.forces * real, 3 * each};
    transfers[4] = (Transfer){"virials", result->virials, OWN_RESULTS, parcel.virials * real, 9 * each};
}

static gradyn_status check_device_arrays(const Queue *queue, const Job *job, const Transfer *transfers,
                                         gradyn_error *error) {
    gradyn_error cause;
    for (const Transfer *transfer = transfers; transfer < transfers + TRANSFERS; transfer++)
        if (transfer->theirs &&
            queue->driver->check_memory(queue->gpu, transfer->theirs, transfer->bytes, &cause))
            return fail(error, cause.status, "the array '%s': %s", transfer->name, cause.message);
    return queue->driver->check_stream(queue->gpu, job->batch.stream, error);
}

static void send_structure(GpuState *state, const Job *job, const Transfer *transfers) {
    for (const Transfer *transfer = transfers; transfer < transfers + TRANSFERS; transfer++) {
        if (!transfer->theirs || transfer->ours == OWN_RESULTS) continue;
        if (job->batch.on_device)
            queue_copy(&state->queue, state->own[transfer->ours], (Memory){transfer->theirs, transfer->bytes},
                       transfer->bytes);
        else
            queue_upload(&state->queue, state->own[transfer->ours], transfer->theirs, transfer->bytes);
    }
}

static size_t system_of(const gradyn_batch *batch, size_t atom) {
    size_t system = 0;
    while (batch->offsets[system + 1] <= atom) system++;
    return system;
}

/* If the report names an atom with this fault, and nothing has failed before, finds its system and its number
 * there. */
static bool find_culprit(const GpuState *state, const gradyn_batch *batch, int word, size_t *system,
                         size_t *atom) {
    if (state->queue.error.status || state->report[word] == INT32_MAX) return false;
    *system = system_of(batch, (size_t)state->report[word]);
    *atom = (size_t)state->report[word] - batch->offsets[*system];
    return true;
}

/* The numbers may exist only on the device, so they come back for the message. */
static void report_unknown_element(GpuState *state, const gradyn_batch *batch, size_t atom,
                                   size_t *failed_system) {
    Queue *queue = &state->queue;
    size_t first = batch->offsets[ *failed_system = system_of(batch, atom)];
    Block numbers = {0};
    if (block_reserve(&numbers, atom + 1, sizeof(int32_t), &state->tally, &queue->error)) return;
    int32_t *own = (int32_t *)numbers.data + first;
    queue_download(queue, numbers.data, state->own[OWN_NUMBERS], (atom + 1) * sizeof(int32_t));
    if (!queue_wait(queue)) device_find_species(state->code->plan, own, atom + 1 - first, own, &queue->error);
    block_free(&numbers, &state->tally);
}

static void upload_couples(GpuState *state, const Couples *couples) {
    if (!couples || state->has_couples) return;
    const Plan *plan = couples->plan;
    Queue *queue = &state->queue;
    size_t words = couples_count(plan) + couples->count * PLAN_COUNT(plan, SECTION_INTERVALS, PlanInterval),
           reals = couples->count * plan->couple_reals;
    queue_reserve(queue, &state->own[OWN_COUPLE_WORDS], words, sizeof(int32_t));
    queue_reserve(queue, &state->own[OWN_COUPLE_REALS], reals, plan_real_size(plan));
    queue_upload(queue, state->own[OWN_COUPLE_WORDS], couples->words.data, words * sizeof(int32_t));
    queue_upload(queue, state->own[OWN_COUPLE_REALS], couples->reals.data, reals * plan_real_size(plan));
    state->has_couples = true;
}

/* Once the report is back: fails if the structure is at fault, and returns true if the step had too little
 * room, or lacked a table. */
static bool must_repeat(GpuState *state, const Job *job, size_t *failed_system) {
    Queue *queue = &state->queue;
    const gradyn_batch *batch = &job->batch;
    size_t unknown = (size_t)state->report[REPORT_UNKNOWN_ATOM], atom;
    if (state->sizes.searches &&
        search_finish(state->search, batch, state->own[OWN_POSITIONS], failed_system))
        return true;
    if (!queue->error.status && unknown != INT32_MAX)
        report_unknown_element(state, batch, unknown, failed_system);
    if (find_culprit(state, batch, REPORT_CROWDED_ATOM, failed_system, &atom))
        device_too_crowded(state->code->plan, atom, &queue->error);
    if (find_culprit(state, batch, REPORT_ONE_WAY_ATOM, failed_system, &atom))
        device_one_way(state->code->plan, NULL, 0, atom, &queue->error);
    if (queue->error.status) return false;
    if (state->report[REPORT_UNMET_COUPLE] == INT32_MAX) return gpu_learn(state);
    state->has_couples = false;
    return !couples_fill(job->couples, (size_t)state->report[REPORT_UNMET_COUPLE], &queue->error);
}

/* For a step that has not come as far as its results. */
static gradyn_status fetch_report(GpuState *state) {
    if (state->sizes.searches && !state->queue.error.status) search_fetch(state->search);
    queue_download(&state->queue, state->report, state->own[OWN_REPORT], sizeof state->report);
    return queue_wait(&state->queue);
}

/* One download into pinned memory, which ends with the last array that the caller wants on the host. */
static gradyn_status fetch_results(GpuState *state, const Job *job, const Transfer *transfers) {
    Queue *queue = &state->queue;
    Memory results = state->own[OWN_RESULTS];
    size_t totals = job->batch.systems * GPU_SYSTEM_TOTALS * sizeof(double),
           bytes = GPU_PARCEL_HEAD * sizeof(double) + totals;
    for (const Transfer *transfer = transfers; transfer < transfers + TRANSFERS; transfer++) {
        if (!transfer->theirs || transfer->ours != OWN_RESULTS) continue;
        if (job->batch.on_device)
            queue_copy_part(queue, (Memory){transfer->theirs, transfer->bytes}, results, transfer->at,
                            transfer->bytes);
        else
            bytes = size_max(bytes, transfer->at + transfer->bytes);
    }
    queue_reserve_pinned(queue, &state->pinned, bytes);
    queue_download(queue, state->pinned.handle, results, bytes);
    if (queue_wait(queue)) return queue->error.status;
    const char *parcel = state->pinned.handle;
    if (state->sizes.searches) search_take_outcome(state->search, parcel);
    memcpy(state->report, parcel + GPU_OUTCOME_WORDS * sizeof(int32_t), sizeof state->report);
    memcpy(state->totals.data, parcel + GPU_PARCEL_HEAD * sizeof(double), totals);
    for (const Transfer *transfer = transfers; transfer < transfers + TRANSFERS; transfer++)
        if (transfer->theirs && transfer->ours == OWN_RESULTS && !job->batch.on_device)
            memcpy(transfer->theirs, parcel + transfer->at, transfer->bytes);
    return GRADYN_OK;
}

/* Uploads the job's arrays that are read, or downloads those that are written. */
static void move_bound(GpuState *state, const Job *job, ArrayUse use) {
    for (int array = ARRAY_FIRST_FREE; array < ARRAY_COUNT; array++) {
        const PlanArray *described = &state->code->plan->arrays[array];
        if (described->use != use && described->use != USE_ADD) continue;
        size_t count = plan_array_items(described, state->sizes.whole);
        if (use == USE_READ)
            gpu_write(state, OWN_HEAP, state->placements[array].start, job->arrays[array], count);
        else
            gpu_read(state, OWN_HEAP, state->placements[array].start, job->arrays[array], count);
    }
}

/* What the repetitions of one evaluation share. */
typedef struct {
    const Job *job;
    const Transfer *transfers;
    size_t *failed_system;
    Pairs pairs;       /* The host's list, if there is one. */
    bool exchanges;    /* Values cross to other ranks during the step. */
    bool awaits_marks; /* Pruning needs exchanges with other ranks, and has not run yet. */
} Attempts;

/* Tries one step, and returns true if it must be repeated. An exchange with other ranks cannot be repeated,
 * and many directions or a Coulomb sum would be costly to. Such a job is `staged`: the lists are made and
 * checked for room before the program starts. */
static bool attempt(GpuState *state, Attempts *attempts) {
    Queue *queue = &state->queue;
    const Job *job = attempts->job;
    bool staged = job->directions || attempts->exchanges || plan_has_coulomb(state->code->plan);
    if (!job->list && !state->borrowed.offsets.handle)
        search_begin(state->search, &job->batch, attempts->failed_system);
    gpu_lay_out(state, job);
    if (queue->error.status) return false;
    upload_couples(state, job->couples);
    move_bound(state, job, USE_READ);
    send_structure(state, job, attempts->transfers);
    staged ? gpu_launch_inputs(state, !attempts->exchanges, !attempts->awaits_marks) : gpu_step(state);
    if (staged ? fetch_report(state) : fetch_results(state, job, attempts->transfers)) return false;
    bool repeats = must_repeat(state, job, attempts->failed_system);
    if (repeats || queue->error.status) return repeats;
    if (attempts->awaits_marks) {
        gpu_launch_pruning(state, job);
        attempts->awaits_marks = false;
        return !queue_wait(queue);
    }
    if (staged) {
        if (attempts->exchanges && state->code->plan->arrays[ARRAY_REVERSE].use)
            gpu_link_border(state, job, &attempts->pairs);
        job->directions ? gpu_hessian(state, job)
                        : gpu_launch_program(state, 0, 0, attempts->exchanges ? job : NULL);
        gpu_launch_outputs(state);
        fetch_results(state, job, attempts->transfers);
    }
    move_bound(state, job, USE_WRITE);
    size_t atom;
    if (find_culprit(state, &job->batch, REPORT_NOT_FINITE_ATOM, attempts->failed_system, &atom))
        device_not_finite(state->code->plan, atom, &queue->error);
    return false;
}

/* Checks and uploads a host's pair list. The device would find a pair with no reverse too, but could not say
 * which of the host's pairs it is, nor see one that is listed twice. */
static gradyn_status adopt(GpuState *state, const Job *job, Pairs *pairs) {
    const Plan *plan = state->code->plan;
    gradyn_error *error = &state->queue.error;
    if (device_adopt(plan, job, state->neighbors, pairs, error)) return error->status;
    for (int32_t pair = 0; plan->arrays[ARRAY_REVERSE].use && pair < (int32_t)pairs->count; pair++) {
        if ((size_t)pairs->neighbors[pair] >= device_computed(job)) continue;
        int32_t back = neighbors_reverse(pairs, pair);
        if (back < 0 ? !plan->pruning : neighbors_reverse(pairs, back) != pair)
            return device_one_way(plan, pairs, (size_t)pair, (size_t)pairs->centers[pair], error);
    }
    search_adopt(state->search, pairs);
    return error->status;
}

static void copy_gradients(GpuState *state, const Pairs *pairs, double *gradients) {
    const Plan *plan = state->code->plan;
    gradyn_error *error = &state->queue.error;
    if (block_reserve(&state->staging, 3 * pairs->count, plan_real_size(plan), &state->tally, error)) return;
    gpu_read(state, OWN_HEAP, state->placements[ARRAY_GRADIENTS].start, state->staging.data,
             3 * pairs->count);
    for (size_t i = 0; !error->status && i < 3 * pairs->count; i++)
        gradients[3 * (size_t)pairs->origins[i / 3] + i % 3] = plan_get(plan, state->staging.data, i);
}

static void run(GpuState *state, const Job *job, const Transfer *transfers, size_t *failed_system) {
    Queue *queue = &state->queue;
    Attempts attempts = {job, transfers, .failed_system = failed_system};
    if ((!job->ghosts && device_poll(&state->watch, &queue->error)) ||
        (job->list && adopt(state, job, &attempts.pairs)))
        return;
    if (device_exchanges(job)) gpu_find_border(state, job, &attempts.pairs);
    attempts.exchanges = device_exchanges(job) && !gpu_stands_alone(state, job);
    attempts.awaits_marks = attempts.exchanges && state->code->plan->pruning;
    if (job->couples && couples_trim(job->couples)) state->has_couples = false;
    for (size_t count = 1; attempt(state, &attempts) && !queue->error.status; count++)
        if (count == MOST_ATTEMPTS + (job->couples ? couples_count(job->couples->plan) : 0))
            fail(&queue->error, GRADYN_INTERNAL_ERROR, "the step's sizes do not settle");
    if (job->pair_gradients && !queue->error.status)
        copy_gradients(state, &attempts.pairs, job->pair_gradients);
}

gradyn_status gpu_take_failure(GpuState *state, gradyn_error *error) {
    gradyn_error *cause = &state->queue.error;
    if (!cause->status) return GRADYN_OK;
    gradyn_status status = fail(error, cause->status, "%s", cause->message);
    cause->status = GRADYN_OK;
    /* After a failure the device's memory may hold anything, so the next step lays it out afresh. */
    state->sizes = (Sizes){0};
    state->has_couples = false;
    return status;
}

/* With no atoms nothing is launched, but the arguments are checked as they would be otherwise. */
static gradyn_status check_empty(const GpuState *state, const Job *job, size_t *failed_system,
                                 gradyn_error *error) {
    Pairs pairs;
    if (job->list) return neighbors_adopt(state->neighbors, job->list, &pairs, error);
    for (size_t system = 0; system < job->batch.systems; system++) {
        gradyn_structure structure = device_system(&job->batch, system);
        gradyn_status status = neighbors_find(state->neighbors, &structure, &pairs, error);
        if (!status) continue;
        *failed_system = system;
        return status;
    }
    return GRADYN_OK;
}

/* `found` is all zero, or the pairs of the job that this one follows. */
static gradyn_status evaluate(GpuState *state, const Job *job, const GpuPairs *found,
                              gradyn_batch_result *result, gradyn_error *error) {
    Queue *queue = &state->queue;
    if (memcmp(&state->borrowed, found, sizeof *found) != 0) state->sizes = (Sizes){0};
    state->borrowed = *found;
    state->coulomb = job->coulomb;
    size_t systems = job->batch.systems;
    if (!systems) return GRADYN_OK;
    gradyn_status status =
        block_reserve(&state->totals, systems, GPU_SYSTEM_TOTALS * sizeof(double), &state->tally, error);
    if (status) return status;
    const double *totals = memset(state->totals.data, 0, systems * GPU_SYSTEM_TOTALS * sizeof(double));
    if (!job->batch.offsets[systems]) {
        if ((status = check_empty(state, job, &result->failed_system, error))) return status;
    } else {
        Transfer transfers[TRANSFERS];
        list_transfers(job, result, transfers);
        if (job->batch.on_device && (status = check_device_arrays(queue, job, transfers, error)))
            return status;
        queue->stream = job->batch.on_device ? job->batch.stream : state->own_stream;
        state->profile = job->profile;
        run(state, job, transfers, &result->failed_system);
        queue->stream = state->own_stream;
    }
    if ((status = gpu_take_failure(state, error))) return status;
    size_t rows[DOMAIN_LIMIT] = {[DOMAIN_ATOMS] = job->batch.offsets[systems], [DOMAIN_SYSTEMS] = systems};
    for (int domain = 0; domain < DOMAIN_FIRST_FREE; domain++)
        if (domain != DOMAIN_PAIRS) rows[domain] += (size_t)state->report[REPORT_ROWS + domain];
    for (size_t system = 0; system < systems; system++, totals += GPU_SYSTEM_TOTALS) {
        memcpy(result->virial + 9 * system, totals, 9 * sizeof *totals);
        result->energy[system] = totals[9];
        result->pairs[system] = (size_t)totals[10];
        rows[DOMAIN_PAIRS] += result->pairs[system];
    }
    if (job->profile && rows[DOMAIN_ATOMS]) profile_count(job->profile, rows, state->sizes.tiles);
    return GRADYN_OK;
}

gradyn_status gpu_evaluate(DeviceState *handle, const Job *job, gradyn_batch_result *result,
                           gradyn_error *error) {
    GpuState *state = (GpuState *)handle;
    gradyn_status status = evaluate(state, job, &(GpuPairs){0}, result, error);
    for (Follower *follower = job->followers; !status && follower; follower = follower->next) {
        status = evaluate((GpuState *)follower->workspace, follower->job, gpu_pairs(state), follower->result,
                          error);
        follower->failed = status;
        result->failed_system = follower->result->failed_system;
    }
    return status;
}
