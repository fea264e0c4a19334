/* Running a plan's steps on threads, tile by tile. */
#include <sched.h>
#include <string.h>

#include "base/float_mode.h"
#include "runtime/cpu/cpu.h"

/* Row capacities are multiples of this, which aligns every buffer. A region ends with one spare cache line,
 * as a vector that is read from a narrow value runs past it. */
enum { ROW_MULTIPLE = 16, SPINS = 2000 };

typedef struct {
    CpuState *state;
    uint32_t first, end; /* Steps. */
} Phase;

static size_t region_bytes(const Plan *plan, size_t reals, size_t rows) {
    return reals ? reals * rows * plan_real_size(plan) + PLAN_ALIGNMENT : 0;
}

/* Memory */

static size_t round_rows(size_t rows) { return (rows + ROW_MULTIPLE - 1) / ROW_MULTIPLE * ROW_MULTIPLE; }

static bool has_strips(const PlanProgram *program) {
    bool any = false;
    for (int set = 0; set < DOMAIN_FIRST_FREE; set++) any |= program->region[SCOPE_STRIP][set] > 0;
    return any;
}

static void measure(CpuState *state) {
    for (int set = 0; set < ROW_SETS; set++) {
        size_t in_tile = 0, whole = set < DOMAIN_LIMIT ? state->rows[set] : 0;
        if (state->ghosts && (uint32_t)set == plan_listed_domain(state->code->plan))
            whole += state->ghosts->border;
        const PlanProgram *program = state->program;
        bool used = program->region[SCOPE_TILE][set] || program->region[SCOPE_DIRECTED][set];
        for (const Tile *tile = state->tiles; used && tile < state->tiles + state->tile_count; tile++)
            if ((size_t)(tile->end[set] - tile->begin[set]) > in_tile)
                in_tile = (size_t)(tile->end[set] - tile->begin[set]);
        for (int scope = 0; scope < SCOPE_COUNT; scope++)
            state->capacity[scope][set] = round_rows(scope & SCOPE_SYSTEM   ? whole
                                                     : scope == SCOPE_STRIP ? 0
                                                                            : in_tile);
    }
    for (const Tile *tile = state->tiles;
         has_strips(state->program) && tile < state->tiles + state->tile_count; tile++)
        for (Tile strip = {.end[DOMAIN_ATOMS] = tile->begin[DOMAIN_ATOMS]};
             cpu_next_strip(state, tile, &strip);)
            for (int set = 0; set < DOMAIN_FIRST_FREE; set++) {
                size_t rows = round_rows((size_t)(strip.end[set] - strip.begin[set])),
                       *most = &state->capacity[SCOPE_STRIP][set];
                if (rows > *most) *most = rows;
            }
}

/* A thread takes a tile through one direction at a time, so only the system's buffers need copies. */
static size_t copies_of(const CpuState *state, uint32_t scope) {
    if (!(scope & SCOPE_DIRECTED)) return 1;
    return scope & SCOPE_SYSTEM ? state->directions : state->directions > 0;
}

/* Reserves the regions of the system's scopes, or those of the others, and `extra` bytes that come first. */
static gradyn_status reserve_regions(CpuState *state, uint32_t plain, size_t extra, Block *block,
                                     char *regions[SCOPE_COUNT][ROW_SETS], gradyn_error *error) {
    const Plan *plan = state->code->plan;
    size_t starts[SCOPE_COUNT][ROW_SETS], size = extra;
    for (uint32_t scope = plain; scope < SCOPE_COUNT; scope += SCOPE_DIRECTED)
        for (int set = 0; set < ROW_SETS; set++) {
            starts[scope][set] = size;
            size += region_bytes(plan, state->program->region[scope][set],
                                 state->capacity[scope][set] * copies_of(state, scope));
        }
    Tally *tally = plain == SCOPE_SYSTEM ? &state->lender->tally : &state->tally;
    gradyn_status status = block_reserve(block, size, 1, tally, error);
    for (uint32_t scope = plain; !status && scope < SCOPE_COUNT; scope += SCOPE_DIRECTED)
        for (int set = 0; set < ROW_SETS; set++)
            regions[scope][set] = (char *)block->data + starts[scope][set];
    return status;
}

static gradyn_status reserve(CpuState *state, gradyn_error *error) {
    const Plan *plan = state->code->plan;
    size_t sample_reals = 0, own = ARRAY_COUNT + state->program->buffer_count;
    for (size_t i = 1; i < PLAN_COUNT(plan, SECTION_PROGRAMS, PlanProgram); i++)
        if (plan_program(plan, i)->region[SCOPE_TILE][DOMAIN_SAMPLES] > sample_reals)
            sample_reals = plan_program(plan, i)->region[SCOPE_TILE][DOMAIN_SAMPLES];
    measure(state);
    gradyn_status status =
        reserve_regions(state, SCOPE_SYSTEM, 0, &state->lender->system_block, state->regions, error);
    size_t turns = (state->directions + 1) * state->program->step_count;
    if (!status) status = block_reserve(&state->turns, turns, sizeof(atomic_size_t), &state->tally, error);
    for (size_t i = 0; !status && i < turns; i++) atomic_init((atomic_size_t *)state->turns.data + i, 0);
    for (int i = 0; !status && i < pool_threads(state->pool); i++) {
        Worker *worker = &state->workers[i];
        status = reserve_regions(state, SCOPE_TILE, region_bytes(plan, sample_reals, CPU_SAMPLE_BLOCK),
                                 &worker->scratch, worker->regions, error);
        if (!status)
            status = block_reserve(&worker->addresses,
                                   own + ARRAY_COUNT + PLAN_COUNT(plan, SECTION_BUFFERS, PlanBuffer),
                                   sizeof(void *), &state->tally, error);
        if (status) break;
        worker->sample_region = worker->scratch.data;
        worker->buffers = worker->addresses.data;
        worker->sample_buffers = worker->buffers + own;
    }
    return status;
}

/* A tile's buffer is addressed as if it had every row, so its address may lie outside any allocation. */
static void *shifted(void *address, ptrdiff_t bytes) {
    return (void *)((uintptr_t)address + (uintptr_t)bytes); /* NOLINT(performance-no-int-to-ptr) */
}

/* `tile` is a strip, for a buffer of that scope. */
static void bind_buffer(const CpuState *state, const Worker *worker, const Tile *tile, uint32_t number,
                        size_t direction) {
    const Plan *plan = state->code->plan;
    const PlanBuffer *buffer = plan_buffer(plan, state->program, number);
    bool whole = buffer->scope & SCOPE_SYSTEM;
    size_t copy = whole && buffer->scope & SCOPE_DIRECTED ? direction : 0;
    size_t offset = copy * state->program->region[buffer->scope][buffer->rows] + buffer->offset;
    ptrdiff_t reals = (ptrdiff_t)(offset * state->capacity[buffer->scope][buffer->rows]) -
                      (whole ? 0 : tile->begin[buffer->rows] * buffer->stride);
    worker->buffers[number] = shifted(whole ? state->regions[buffer->scope][buffer->rows]
                                            : worker->regions[buffer->scope][buffer->rows],
                                      reals * (ptrdiff_t)plan_real_size(plan));
}

static void bind_buffers(const CpuState *state, const Worker *worker, const Tile *tile, size_t direction) {
    const Plan *plan = state->code->plan;
    memcpy((void *)worker->buffers, (const void *)state->arrays, ARRAY_COUNT * sizeof(void *));
    for (int i = 0; direction && i < ARRAY_COUNT; i++)
        if (plan->arrays[i].directed)
            worker->buffers[i] =
                (char *)worker->buffers[i] + direction * device_array_bytes(plan, state->rows, i);
    for (uint32_t i = ARRAY_COUNT; i < ARRAY_COUNT + state->program->buffer_count; i++)
        bind_buffer(state, worker, tile, i, direction);
}

/* Steps */

static void clear_rows(const Plan *plan, void *buffer, size_t stride, long begin, long end, bool maximum) {
    plan_clear(plan, shifted(buffer, begin * (ptrdiff_t)(stride * plan_real_size(plan))),
               (size_t)(end - begin) * stride, maximum);
}

static void run_exact(const CpuState *state, const Worker *worker, const Tile *tile, const PlanStep *step) {
    const Plan *plan = state->code->plan;
    const PlanProgram *program = plan_program(plan, 1 + step->subject);
    size_t real = plan_real_size(plan), stride = plan_buffer(plan, state->program, step->buffer)->stride;
    long count = tile->end[ROWS_EXACT];
    if (!count) return;
    void **buffers = worker->sample_buffers;
    for (uint32_t i = ARRAY_COUNT; i < ARRAY_COUNT + program->buffer_count; i++)
        buffers[i] =
            worker->sample_region + (size_t)plan_buffer(plan, program, i)->offset * CPU_SAMPLE_BLOCK * real;
    Launch launch = {.buffers = buffers, .constants = plan_section(plan, SECTION_CONSTANTS)};
    const PlanStep *steps = plan_steps(plan, program);
    for (long first = 0; first < count; first += CPU_SAMPLE_BLOCK) {
        buffers[ARRAY_SAMPLES] =
            (char *)state->arrays[ARRAY_SAMPLES] + (size_t)(tile->begin[DOMAIN_PAIRS] + first) * real;
        for (int keys = ARRAY_SAMPLE_CENTERS; keys <= ARRAY_SAMPLE_NEIGHBORS; keys++)
            buffers[keys] = (int32_t *)state->arrays[keys] + tile->begin[DOMAIN_PAIRS] + first;
        buffers[ARRAY_EXACT] = (char *)worker->buffers[step->buffer] + (size_t)first * stride * real;
        launch.end[DOMAIN_SAMPLES] = count - first < CPU_SAMPLE_BLOCK ? count - first : CPU_SAMPLE_BLOCK;
        for (uint32_t i = 0; i < program->step_count; i++)
            if (steps[i].kind == STEP_KERNEL) state->code->exports->kernels[steps[i].subject](&launch);
    }
}

/* Tiles take turns in order, so each sum has one order whatever the threads do. */
static void await_turn(atomic_size_t *turn, size_t number) {
    for (int spins = 0; atomic_load_explicit(turn, memory_order_acquire) != number;)
        if (spins < SPINS)
            spins++;
        else
            sched_yield();
}

/* The first tile clears the target. */
static void run_merge(const CpuState *state, const Worker *worker, size_t number, const PlanStep *step) {
    const Plan *plan = state->code->plan;
    const Tile *tile = &state->tiles[number];
    const PlanBuffer *target = plan_buffer(plan, state->program, step->target);
    const int32_t *rows =
        (const int32_t *)state->targets[step->subject].data + tile->begin[plan->arrays[step->subject].domain];
    if (!number)
        clear_rows(plan, worker->buffers[step->target], target->stride, 0, (long)state->rows[target->rows],
                   step->maximum);
    state->code->exports->merge(worker->buffers[step->target], worker->buffers[step->buffer], rows,
                                tile->end[ROWS_PARTIAL + step->subject], target->stride, (int)step->maximum);
}

/* Only the caller's thread may ask its hook. A rank that stopped alone would leave the others waiting in an
 * exchange. */
static bool is_cancelled(CpuState *state, const Worker *worker) {
    if (worker == state->workers && !state->ghosts && !state->cancelled && device_poll(&state->watch, NULL))
        state->cancelled = true;
    return state->cancelled;
}

/* One thread's way through one tile. */
typedef struct {
    CpuState *state;
    const Worker *worker;
    size_t number, direction;
} TileRun;

/* `part` is the tile or a strip of it. What is not counted by atoms is done once, with the first strip. */
static void run_step(const TileRun *run, uint32_t number, const Tile *part) {
    CpuState *state = run->state;
    const Plan *plan = state->code->plan;
    const PlanStep *step = plan_steps(plan, state->program) + number;
    const Tile *tile = &state->tiles[run->number];
    bool takes_turns = step->kind == STEP_MERGE || (step->kind == STEP_KERNEL && step->target);
    /* Later tiles wait for this one's turns, so those are still taken. */
    if (is_cancelled(state, run->worker) && !takes_turns) return;
    bool first = part->begin[DOMAIN_ATOMS] == tile->begin[DOMAIN_ATOMS];
    int64_t start = state->profile ? clock_nanoseconds() : 0;
    atomic_size_t *turn =
        (atomic_size_t *)state->turns.data + run->direction * state->program->step_count + number;
    if (takes_turns) await_turn(turn, run->number);
    if (step->kind == STEP_KERNEL) {
        Launch launch = {.buffers = run->worker->buffers, .constants = plan_section(plan, SECTION_CONSTANTS)};
        memcpy(launch.begin, part->begin, sizeof launch.begin);
        memcpy(launch.end, part->end, sizeof launch.end);
        state->code->exports->kernels[step->subject](&launch);
    } else if (step->kind == STEP_CLEAR) {
        const PlanBuffer *buffer = plan_buffer(plan, state->program, step->buffer);
        const Tile *rows = buffer->rows < DOMAIN_LIMIT ? part : tile;
        if (rows == part || first)
            clear_rows(plan, run->worker->buffers[step->buffer], buffer->stride, rows->begin[buffer->rows],
                       rows->end[buffer->rows], step->maximum);
    } else if (step->kind == STEP_EXACT && first) {
        run_exact(state, run->worker, tile, step);
    } else if (step->kind == STEP_MERGE) {
        run_merge(state, run->worker, run->number, step);
    }
    if (takes_turns) atomic_store_explicit(turn, run->number + 1, memory_order_release);
    if (state->profile) profile_add(state->profile, number, start);
}

static void run_strips(const TileRun *run, uint32_t number) {
    const CpuState *state = run->state;
    const PlanStep *header = plan_steps(state->code->plan, state->program) + number;
    const Tile *tile = &state->tiles[run->number];
    for (Tile strip = {.end[DOMAIN_ATOMS] = tile->begin[DOMAIN_ATOMS]};
         cpu_next_strip(state, tile, &strip);) {
        for (uint32_t buffer = header->buffer; buffer < header->target; buffer++)
            if (plan_buffer(state->code->plan, state->program, buffer)->scope == SCOPE_STRIP)
                bind_buffer(state, run->worker, &strip, buffer, 0);
        for (uint32_t i = 1; i <= header->subject; i++) run_step(run, number + i, &strip);
    }
}

/* Runs the phase's steps that are directed, or those that are not. */
static void run_section(const Phase *phase, const Worker *worker, size_t number, bool directed,
                        size_t direction) {
    const TileRun run = {phase->state, worker, number, direction};
    const PlanStep *steps = plan_steps(run.state->code->plan, run.state->program);
    const Tile *tile = &run.state->tiles[number];
    bind_buffers(run.state, worker, tile, direction);
    for (uint32_t i = phase->first; i < phase->end; i++) {
        if (steps[i].directed != directed || plan_is_exchange(&steps[i])) continue;
        if (steps[i].kind != STEP_STRIPS) {
            run_step(&run, i, tile);
            continue;
        }
        run_strips(&run, i);
        i += steps[i].subject;
    }
}

static void run_tile(void *context, size_t number, int thread) {
    const Phase *phase = context;
    const Worker *worker = &phase->state->workers[thread];
    unsigned mode = float_mode_flush();
    run_section(phase, worker, number, false, 0);
    for (size_t direction = 0; direction < phase->state->directions; direction++)
        run_section(phase, worker, number, true, direction);
    float_mode_restore(mode);
}

static gradyn_status exchange(const CpuState *state, const Ghosts *ghosts, const PlanStep *step,
                              gradyn_error *error) {
    if (!ghosts || step->directed) return GRADYN_OK;
    const Plan *plan = state->code->plan;
    bind_buffers(state, state->workers, state->tiles, 0);
    return device_exchange(plan, ghosts, step, state->workers->buffers[step->buffer],
                           plan_buffer(plan, state->program, step->buffer)->stride, error);
}

static gradyn_status sum_coulomb(const CpuState *state, uint32_t step, gradyn_error *error) {
    Charges charges = {.system = state->system,
                       .systems = 1,
                       .first_direction = state->first_direction,
                       .directions = state->directions,
                       .charges = state->arrays[ARRAY_CHARGES],
                       .charge_tangents = state->arrays[ARRAY_CHARGE_TANGENTS],
                       .potentials = state->arrays[ARRAY_POTENTIALS],
                       .potential_tangents = state->arrays[ARRAY_POTENTIAL_TANGENTS]};
    int64_t start = clock_nanoseconds();
    gradyn_status status = state->coulomb.answer(state->coulomb.context, &charges, error);
    /* A profile holds the sum over the threads, and all of them took part. */
    for (int i = 0; state->profile && i < pool_threads(state->pool); i++)
        profile_add(state->profile, step, start);
    return status;
}

gradyn_status cpu_run(CpuState *state, const Ghosts *ghosts, gradyn_error *error) {
    gradyn_status status = reserve(state, error);
    state->cancelled = false;
    const PlanProgram *program = state->program;
    const PlanStep *steps = plan_steps(state->code->plan, program);
    for (Phase phase = {state, 0, 0}; !status && phase.end < program->step_count; phase.end++) {
        if (plan_is_exchange(&steps[phase.end])) status = exchange(state, ghosts, &steps[phase.end], error);
        if (steps[phase.end].kind == STEP_COULOMB) status = sum_coulomb(state, phase.end, error);
        if (steps[phase.end].kind != STEP_BARRIER) continue;
        pool_run(state->pool, state->tile_count, run_tile, &phase);
        if (state->cancelled) status = fail(error, GRADYN_CANCELLED, "the call was cancelled");
        phase.first = phase.end + 1;
    }
    return status;
}
