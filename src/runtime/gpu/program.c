/* Launching the steps of a plan on a GPU, tile by tile. */
#include "runtime/gpu/gpu.h"

typedef struct {
    GpuState *state;
    const Plan *plan;
    const PlanProgram *program;
    const GpuPairs *pairs;
    size_t tile, directions;
} ProgramRun;

/* The launch's number of groups, and then the arguments that every generated kernel begins with. It has
 * `groups` groups for each direction. */
#define FRAME_ARGUMENTS(run, step, groups)                                                                   \
    (groups) * ((step)->directed ? (run)->directions : 1), by_own((run)->state, OWN_FRAMES),                 \
        by_size((run)->tile *gpu_frames_in_tile(&(run)->state->sizes) * gpu_frame_words((run)->state)),      \
        by_size(gpu_frame_words((run)->state)), by_size((step)->directed ? (groups) : 0),                    \
        by_own((run)->state, OWN_HEAP)
/* The extra level lets FRAME_ARGUMENTS expand before its arguments are counted. */
#define LAUNCH(...) QUEUE_LAUNCH(__VA_ARGS__)

static size_t room_for(const ProgramRun *run, const PlanLaunch *launch) {
    return launch->domain == DOMAIN_SYSTEMS && run->tile ? 0 : run->state->sizes.tile[launch->domain];
}

/* Launches so many of the kernels that the step's own has joined, from `launch` on. */
static void launch_some(const ProgramRun *run, const PlanStep *step, const PlanLaunch *launch, size_t count,
                        uint32_t exact_buffer) {
    GpuState *state = run->state;
    const GpuPairs *pairs = run->pairs;
    size_t groups = 0;
    if (!count) return;
    for (size_t i = 0; i < count; i++)
        groups += (launch[i].is_deposit ? room_for(run, &launch[i]) > 0
                                        : queue_groups(room_for(run, &launch[i]) * launch[i].threads)) *
                  launch[i].copies;
    LAUNCH(&state->queue, state->kernels[step->subject], FRAME_ARGUMENTS(run, step, groups),
           by_kept(state, KEPT_CONSTANTS), by_own(state, OWN_COUPLE_REALS), by_own(state, OWN_SPECIES),
           by_memory(pairs->centers), by_memory(pairs->offsets), by_memory(pairs->neighbors),
           by_memory(pairs->systems), by_own(state, OWN_INDICES), by_kept(state, KEPT_WORDS),
           by_size(launch->word), by_size(launch->is_product ? count : exact_buffer));
}

static void launch_kernel(const ProgramRun *run, const PlanStep *step, uint32_t exact_buffer) {
    GpuState *state = run->state;
    const PlanLaunch *first = (const PlanLaunch *)plan_section(run->plan, SECTION_LAUNCHES) + step->subject,
                     *end = first + first->joined;
    for (const PlanLaunch *launch = first; state->large.blas && !step->directed && launch < end; launch++) {
        if (!launch->large_depth) continue;
        launch_some(run, step, first, (size_t)(launch - first), exact_buffer);
        gpu_multiply_large(state, launch, room_for(run, launch),
                           run->tile * gpu_frames_in_tile(&state->sizes) * gpu_frame_words(state));
        first = launch + 1;
    }
    launch_some(run, step, first, (size_t)(end - first), exact_buffer);
}

static void launch_exact(const ProgramRun *run, const PlanStep *step) {
    const PlanProgram *program = plan_program(run->plan, 1 + step->subject);
    const PlanStep *steps = plan_steps(run->plan, program);
    for (uint32_t i = 0; i < program->step_count; i++)
        if (steps[i].kind == STEP_KERNEL) launch_kernel(run, &steps[i], step->buffer);
}

/* An unsorted index as a merge sees it: see embedded/gpu_merge.h. Only a general one has `items`. */
typedef struct {
    Memory items, starts, sources;
    int64_t starts_at, sources_at;
} Inverse;

static Inverse find_inverse(const ProgramRun *run, int array) {
    const GpuState *state = run->state;
    Memory indices = state->own[OWN_INDICES];
    /* Lists of pairs come with what a sum through their indices needs. */
    const GpuPairs *pairs = array == ARRAY_KEPT_NEIGHBORS ? &state->kept : run->pairs;
    if (array == ARRAY_NEIGHBORS || array == ARRAY_KEPT_NEIGHBORS)
        return (Inverse){pairs->neighbors, pairs->incoming_offsets, pairs->incoming, 0, 0};
    if (array == ARRAY_SYSTEMS) return (Inverse){pairs->systems, pairs->system_offsets, indices, 0, -1};
    if (array == ARRAY_KEPT) return (Inverse){indices, state->kept.places, indices, 0, -1};
    uint32_t target = run->plan->arrays[array].target;
    return (Inverse){indices, indices, indices, state->placements[array + 1].start,
                     target == DOMAIN_SYSTEMS ? -1 : gpu_sources_at(state, array, target)};
}

static void launch_merge(const ProgramRun *run, const PlanStep *step) {
    GpuState *state = run->state;
    const PlanArray *index = &run->plan->arrays[step->subject];
    Inverse inverse = find_inverse(run, (int)step->subject);
    size_t stride = plan_buffer(run->plan, run->program, step->buffer)->stride,
           parts = stride % 4 || step->maximum || inverse.sources_at < 0 ? stride : stride / 4;
    bool local = index->use == USE_LOCAL, later = !local && run->tile;
    size_t targets = (local ? state->sizes.tile : state->sizes.whole)[index->target],
           groups = queue_groups(later ? state->sizes.tile[index->domain] : targets * parts);
#define MERGE_ARGUMENTS                                                                                      \
    FRAME_ARGUMENTS(run, step, groups), by_memory(inverse.starts), by_long(inverse.starts_at),               \
        by_memory(inverse.sources), by_long(inverse.sources_at), by_size(index->domain),                     \
        by_size(run->program->first_buffer + step->buffer),                                                  \
        by_size(run->program->first_buffer + step->target), by_size(stride), by_size(parts),                 \
        by_size(step->maximum)
    if (later)
        LAUNCH(&state->queue, state->functions[MERGE_LATER], MERGE_ARGUMENTS, by_memory(inverse.items));
    else
        LAUNCH(&state->queue, state->functions[MERGE_FIRST], MERGE_ARGUMENTS, by_size(index->target),
               by_size(local ? 0 : targets));
}

static void launch_step(const ProgramRun *run, const PlanStep *step) {
    if (step->kind == STEP_KERNEL) launch_kernel(run, step, 0);
    if (step->kind == STEP_EXACT && run->state->sizes.tile[DOMAIN_SAMPLES]) launch_exact(run, step);
    if (step->kind == STEP_MERGE) launch_merge(run, step);
}

/* The device is idle before and after, so the time includes the latency of a launch. */
static void time_step(const ProgramRun *run, const PlanStep *steps, uint32_t number) {
    Queue *queue = &run->state->queue;
    size_t launches = queue->launches;
    queue_wait(queue);
    int64_t start = clock_nanoseconds();
    launch_step(run, &steps[number]);
    queue_wait(queue);
    if (queue->launches != launches) profile_add(run->state->profile, number, start);
}

/* The charges go to the host, and the potentials come back. */
static void sum_coulomb(const ProgramRun *run, uint32_t step) {
    GpuState *state = run->state;
    gradyn_error *error = &state->queue.error;
    const Placement *places = state->placements;
    size_t atoms = state->sizes.whole[DOMAIN_ATOMS], row = atoms * plan_real_size(run->plan),
           directed = run->directions * atoms;
    if (error->status || block_reserve(&state->staging, 2 + 2 * run->directions, row, &state->tally, error))
        return;
    char *charges = state->staging.data, *potentials = charges + (1 + run->directions) * row;
    gpu_read(state, OWN_HEAP, places[ARRAY_CHARGES].start, charges, atoms);
    if (directed) gpu_read(state, OWN_HEAP, places[ARRAY_CHARGE_TANGENTS].start, charges + row, directed);
    Charges call = {.systems = state->sizes.whole[DOMAIN_SYSTEMS],
                    .first_direction = state->first_direction,
                    .directions = run->directions,
                    .charges = charges,
                    .charge_tangents = charges + row,
                    .potentials = potentials,
                    .potential_tangents = potentials + row};
    int64_t start = clock_nanoseconds();
    if (error->status || state->coulomb.answer(state->coulomb.context, &call, error)) return;
    if (state->profile) profile_add(state->profile, step, start);
    gpu_write(state, OWN_HEAP, places[ARRAY_POTENTIALS].start, potentials, atoms);
    if (directed)
        gpu_write(state, OWN_HEAP, places[ARRAY_POTENTIAL_TANGENTS].start, potentials + row, directed);
}

void gpu_launch_program(GpuState *state, uint32_t number, size_t directions, const Job *exchanging) {
    Memory unread = state->own[OWN_INDICES];
    GpuPairs none = {.offsets = unread, .centers = unread, .neighbors = unread, .systems = unread};
    const PlanProgram *program = plan_program(state->code->plan, number);
    ProgramRun run = {state, state->code->plan, program, state->search ? gpu_pairs(state) : &none,
                      0,     directions};
    const PlanStep *steps = plan_steps(run.plan, program);
    for (uint32_t first = 0, end = 0; end < program->step_count; end++) {
        if (exchanging && plan_is_exchange(&steps[end]) && !steps[end].directed)
            gpu_exchange(state, exchanging, program, &steps[end]);
        if (steps[end].kind == STEP_COULOMB) sum_coulomb(&run, end);
        if (steps[end].kind != STEP_BARRIER) continue;
        for (run.tile = 0; run.tile < state->sizes.tiles; run.tile++)
            for (uint32_t i = first; i < end; i++) {
                if (state->profile && !number)
                    time_step(&run, steps, i);
                else
                    launch_step(&run, &steps[i]);
            }
        first = end + 1;
    }
}

static size_t count_own_steps(const Plan *plan, const PlanProgram *program) {
    const PlanLaunch *launches = plan_section(plan, SECTION_LAUNCHES);
    const PlanStep *steps = plan_steps(plan, program);
    size_t count = 0;
    for (const PlanStep *step = steps; step < steps + program->step_count; step++) {
        if (step->directed) continue;
        count += step->kind == STEP_MERGE || (step->kind == STEP_KERNEL && launches[step->subject].joined);
        if (step->kind == STEP_COULOMB) count += 2; /* The copies around the sum. */
    }
    return count;
}

size_t gpu_count_program(const Plan *plan, uint32_t number) {
    const PlanProgram *program = plan_program(plan, number);
    const PlanStep *steps = plan_steps(plan, program);
    size_t count = count_own_steps(plan, program);
    for (uint32_t i = 0; !plan->sections[SECTION_INTERVALS].size && i < program->step_count; i++)
        if (steps[i].kind == STEP_EXACT)
            count += count_own_steps(plan, plan_program(plan, 1 + steps[i].subject));
    return count;
}
