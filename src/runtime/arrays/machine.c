/* Runs an array program on any device: evaluates its sizes, places its buffers, and takes its steps.
 *
 * A measure is known only in the middle of a run. If a buffer then turns out too small, the run begins again
 * with more room, which later calls keep. */
#include "runtime/arrays/machine.h"

#include <string.h>

#include "base/float_mode.h"
#include "runtime/cpu/cpu.h"
#include "runtime/gpu/gpu.h"

/* The instructions that are worth a thread's while, and the turns of loops between two looks at the cancel
 * hook. */
enum { TASK_WORK = 1 << 16, MOST_TASKS = 4096, TURNS_UNWATCHED = 256 };

typedef struct {
    ArrayMachine *machine;
    ArrayCall *call;
    CpuState *cpu;
    GpuState *gpu; /* One of the two is NULL. */
    const Plan *plan;
    const SizeStep *sizes;
    const ArrayStep *steps;
    const ArrayBuffer *buffers;
    size_t size_count, step_count, buffer_count, operand_count;
    /* By size, by buffer, by slot and one more, by input, and by operand. A place is an address on the CPU,
     * and a byte of its space on a GPU. */
    int64_t *values, *places, *slots, *inputs, *table;
    uint32_t known; /* The measures so far. */
    bool cramped;
    gradyn_error *error;
} ArrayRun;

void machine_clear(ArrayMachine *machine) {
    BLOCKS_FREE(&machine->tally, &machine->heap, &machine->words, &machine->staging);
}

static gradyn_status too_large(const ArrayRun *run) {
    return fail(run->error, GRADYN_NO_MEMORY,
                "out of memory: the arrays of this call are too large to be counted");
}

static gradyn_status wait_for_device(const ArrayRun *run) {
    return run->gpu && queue_wait(&run->gpu->queue) ? gpu_take_failure(run->gpu, run->error) : GRADYN_OK;
}

static bool is_known(const ArrayRun *run, uint32_t size) {
    return !(run->sizes[size].measures & ~run->known);
}

static gradyn_status fill_table(ArrayRun *run) {
    const ArrayOperand *operands = plan_section(run->plan, SECTION_OPERANDS);
    for (size_t i = 0; i < run->operand_count; i++)
        run->table[i] = (operands[i].is_buffer ? run->places : run->values)[operands[i].number];
    if (!run->gpu) return GRADYN_OK;
    Memory *table = &run->gpu->own[OWN_PLACEMENTS];
    queue_reserve(&run->gpu->queue, table, run->operand_count, sizeof(int64_t));
    queue_upload(&run->gpu->queue, *table, run->table, run->operand_count * sizeof(int64_t));
    return wait_for_device(run);
}

/* On a GPU the inputs cross in one piece. */
static gradyn_status place_inputs(ArrayRun *run) {
    const ArrayCall *call = run->call;
    size_t bytes = 0;
    for (size_t i = 0; i < call->input_count; i++) {
        run->inputs[i] = run->gpu ? (int64_t)bytes : (intptr_t)call->inputs[i].data;
        bytes += size_round_up(call->inputs[i].bytes, BLOCK_ALIGNMENT);
    }
    if (!run->gpu) return GRADYN_OK;
    Block *staging = &run->machine->staging;
    gradyn_status status = block_reserve(staging, bytes, 1, &run->machine->tally, run->error);
    if (status) return status;
    for (size_t i = 0; i < call->input_count; i++)
        if (call->inputs[i].bytes)
            memcpy((char *)staging->data + run->inputs[i], call->inputs[i].data, call->inputs[i].bytes);
    queue_reserve(&run->gpu->queue, &run->gpu->own[OWN_INDICES], bytes, 1);
    queue_upload(&run->gpu->queue, run->gpu->own[OWN_INDICES], staging->data, bytes);
    return wait_for_device(run);
}

static gradyn_status place_buffers(ArrayRun *run) {
    const int64_t most = (int64_t)1 << 46;
    int64_t *starts = memset(run->slots, 0, (run->buffer_count + 1) * sizeof *starts), total = 0;
    for (size_t i = 0; i < run->buffer_count; i++) {
        const ArrayBuffer *buffer = &run->buffers[i];
        int64_t bytes =
            is_known(run, buffer->bytes) ? run->values[buffer->bytes] : (int64_t)run->call->room[i];
        if (bytes > most) return too_large(run);
        if (buffer->space == SPACE_HEAP && bytes > starts[buffer->place]) starts[buffer->place] = bytes;
    }
    for (size_t slot = 0; slot <= run->buffer_count; slot++) {
        /* One line more keeps buffers of equal size out of the same sets of a cache. */
        int64_t bytes = starts[slot]
                            ? (int64_t)size_round_up((size_t)starts[slot], BLOCK_ALIGNMENT) + BLOCK_ALIGNMENT
                            : 0;
        starts[slot] = total;
        if ((total += bytes) > most) return too_large(run);
    }
    if (run->gpu) queue_reserve(&run->gpu->queue, &run->gpu->own[OWN_HEAP], (size_t)total, 1);
    gradyn_status status =
        run->gpu ? GRADYN_OK
                 : block_reserve(&run->machine->heap, (size_t)total, 1, &run->machine->tally, run->error);
    if (status) return status;
    int64_t heap = run->gpu ? 0 : (intptr_t)run->machine->heap.data;
    int64_t constants = run->gpu ? 0 : (intptr_t)plan_section(run->plan, SECTION_CONSTANTS);
    for (size_t i = 0; i < run->buffer_count; i++) {
        const ArrayBuffer *buffer = &run->buffers[i];
        run->places[i] = buffer->space == SPACE_HEAP     ? heap + starts[buffer->place]
                         : buffer->space == SPACE_INPUTS ? run->inputs[buffer->place]
                                                         : constants + (int64_t)buffer->place;
    }
    return fill_table(run);
}

static const void *on_host(const ArrayRun *run, uint32_t buffer) {
    return (const void *)(intptr_t)run->places[buffer]; /* NOLINT(performance-no-int-to-ptr) */
}

static gradyn_status fetch(const ArrayRun *run, uint32_t buffer, void *to, size_t bytes) {
    GpuState *gpu = run->gpu;
    if (!gpu) {
        memcpy(to, on_host(run, buffer), bytes);
        return GRADYN_OK;
    }
    uint32_t space = run->buffers[buffer].space;
    Memory from = space == SPACE_CONSTANTS ? gpu->code->kept[KEPT_CONSTANTS]
                                           : gpu->own[space == SPACE_HEAP ? OWN_HEAP : OWN_INDICES];
    queue_reserve(&gpu->queue, &gpu->own[OWN_STAGING], bytes, 1);
    queue_copy_part(&gpu->queue, gpu->own[OWN_STAGING], from, (size_t)run->places[buffer], bytes);
    queue_download(&gpu->queue, to, gpu->own[OWN_STAGING], bytes);
    return wait_for_device(run);
}

static gradyn_status measure(ArrayRun *run, const ArrayStep *step) {
    int64_t value;
    gradyn_status status = fetch(run, step->buffer, &value, sizeof value);
    if (status) return status;
    if (value > SIZE_MOST)
        return fail(run->error, GRADYN_BAD_ARGUMENT,
                    "a loop or an axis would have the length %lld, and may have %d", (long long)value,
                    SIZE_MOST);
    uint32_t own = run->sizes[step->size].measures;
    if (run->known & own && run->values[step->size] == value) return GRADYN_OK;
    run->call->symbols[step->size] = run->values[step->size] = value;
    run->known |= own;
    if (!sizes_evaluate(run->sizes, run->size_count, run->values)) return too_large(run);
    for (const ArrayStep *demand = run->steps; demand->order == ORDER_REQUIRE; demand++)
        if (run->sizes[demand->size].measures & own && is_known(run, demand->size) &&
            !run->values[demand->size])
            run->call->fault = demand->subject;
    for (size_t i = 0; i < run->buffer_count; i++) {
        const ArrayBuffer *buffer = &run->buffers[i];
        int64_t bytes = run->values[buffer->bytes];
        if (buffer->space != SPACE_HEAP || !is_known(run, buffer->bytes) ||
            bytes <= run->slots[buffer->place + 1] - run->slots[buffer->place])
            continue;
        run->call->room[i] = (size_t)bytes + (size_t)bytes / 2;
        run->cramped = true;
    }
    return fill_table(run);
}

typedef struct {
    CpuState *state;
    CpuKernel kernel;
    const int64_t *operands;
    size_t items, each;
} ArraySweep;

static void run_task(void *context, size_t task, int worker) {
    const ArraySweep *sweep = context;
    CpuState *state = sweep->state;
    /* Only the caller's thread may ask its hook. */
    if (!worker && !state->cancelled && device_poll(&state->watch, NULL)) state->cancelled = true;
    if (state->cancelled) return;
    Launch launch = {.constants = sweep->operands,
                     .begin = {(long)(task * sweep->each)},
                     .end = {(long)size_min((task + 1) * sweep->each, sweep->items)}};
    unsigned mode = float_mode_flush();
    sweep->kernel(&launch);
    float_mode_restore(mode);
}

static gradyn_status launch_kernel(const ArrayRun *run, const ArrayStep *step, Launch *whole) {
    int64_t items = run->values[step->size];
    if (items <= 0) return GRADYN_OK;
    GpuState *gpu = run->gpu;
    if (gpu) {
        QUEUE_LAUNCH(&gpu->queue, gpu->kernels[step->subject], queue_groups((size_t)items),
                     by_kept(gpu, KEPT_CONSTANTS), by_own(gpu, OWN_INDICES), by_own(gpu, OWN_HEAP),
                     by_own(gpu, OWN_PLACEMENTS), by_long(step->first), by_long(items));
        return GRADYN_OK;
    }
    ArraySweep sweep = {run->cpu, run->cpu->code->exports->kernels[step->subject], run->table + step->first,
                        .items = (size_t)items};
    double work = (double)run->values[step->work] + 1;
    if ((double)items * work < 2 * TASK_WORK) {
        whole->constants = sweep.operands;
        whole->end[0] = (long)items;
        sweep.kernel(whole);
        return GRADYN_OK;
    }
    sweep.each = size_max((size_t)(TASK_WORK / work), sweep.items / MOST_TASKS) + 1;
    pool_run(run->cpu->pool, (sweep.items + sweep.each - 1) / sweep.each, run_task, &sweep);
    return run->cpu->cancelled ? fail(run->error, GRADYN_CANCELLED, "the call was cancelled") : GRADYN_OK;
}

/* Takes the steps up to the outputs, unless a demand fails or room runs out. */
static gradyn_status take_steps(ArrayRun *run) {
    int64_t turns[ARRAY_MOST_DEPTH + 1] = {0}, *left = turns;
    Launch whole = {0};
    gradyn_status status = GRADYN_OK;
    size_t repeats = 0;
    for (const ArrayStep *step = run->steps;
         !status && step->order != ORDER_OUTPUT && !run->cramped && !run->call->fault; step++) {
        int32_t goes_on = 1;
        switch (step->order) {
        case ORDER_LAUNCH: status = launch_kernel(run, step, &whole); break;
        case ORDER_MEASURE: status = measure(run, step); break;
        case ORDER_OPEN: *++left = step->size == ARRAY_ABSENT ? INT64_MAX : run->values[step->size]; break;
        case ORDER_TEST:
            if (step->buffer != ARRAY_ABSENT) status = fetch(run, step->buffer, &goes_on, sizeof goes_on);
            if (goes_on && (*left)-- > 0) break;
            left--;
            step = run->steps + step->first - 1;
            break;
        case ORDER_REPEAT:
            step = run->steps + step->first - 1;
            if (++repeats % TURNS_UNWATCHED == 0 && !(status = wait_for_device(run)))
                status = device_poll(run->gpu ? &run->gpu->watch : &run->cpu->watch, run->error);
            break;
        default: break;
        }
    }
    return status;
}

static gradyn_status take_outputs(const ArrayRun *run) {
    const ArrayStep *first = run->steps + run->step_count;
    size_t bytes = 0;
    for (; first > run->steps && first[-1].order == ORDER_OUTPUT; first--)
        bytes += size_round_up((size_t)run->values[run->buffers[first[-1].buffer].bytes], BLOCK_ALIGNMENT);
    Block *copies = &run->machine->heap;
    gradyn_status status =
        run->gpu ? block_reserve(copies, bytes, 1, &run->machine->tally, run->error) : GRADYN_OK;
    char *next = copies->data;
    for (const ArrayStep *step = first; !status && step < run->steps + run->step_count; step++) {
        bytes = (size_t)run->values[run->buffers[step->buffer].bytes];
        run->call->outputs[step - first] = (ArrayData){run->gpu ? next : on_host(run, step->buffer), bytes};
        if (!run->gpu) continue;
        status = fetch(run, step->buffer, next, bytes);
        next += size_round_up(bytes, BLOCK_ALIGNMENT);
    }
    return status;
}

static gradyn_status run_once(ArrayRun *run) {
    run->known = 0;
    run->cramped = false;
    for (size_t i = 0; i < run->size_count && run->sizes[i].op == SIZE_SYMBOL; i++)
        run->values[i] = run->sizes[i].measures ? 0 : run->call->symbols[i];
    if (!sizes_evaluate(run->sizes, run->size_count, run->values)) return too_large(run);
    gradyn_status status = place_buffers(run);
    if (status) return status;
    unsigned mode = float_mode_flush();
    status = take_steps(run);
    float_mode_restore(mode);
    return status;
}

gradyn_status machine_run(ArrayMachine *machine, ArrayCall *call, gradyn_error *error) {
    CpuState *cpu = call->device->driver ? NULL : (CpuState *)call->state;
    GpuState *gpu = call->device->driver ? (GpuState *)call->state : NULL;
    const Plan *plan = call->device->driver ? gpu->code->plan : cpu->code->plan;
    ArrayRun run = {machine,
                    call,
                    cpu,
                    gpu,
                    plan,
                    plan_section(plan, SECTION_SIZES),
                    plan_section(plan, SECTION_ARRAY_STEPS),
                    plan_section(plan, SECTION_ARRAY_BUFFERS),
                    PLAN_COUNT(plan, SECTION_SIZES, SizeStep),
                    PLAN_COUNT(plan, SECTION_ARRAY_STEPS, ArrayStep),
                    PLAN_COUNT(plan, SECTION_ARRAY_BUFFERS, ArrayBuffer),
                    PLAN_COUNT(plan, SECTION_OPERANDS, ArrayOperand),
                    .error = error};
    size_t words = run.size_count + 2 * run.buffer_count + 1 + call->input_count + run.operand_count;
    gradyn_status status = device_poll(cpu ? &cpu->watch : &gpu->watch, error);
    if (status || (status = block_reserve(&machine->words, words, sizeof(int64_t), &machine->tally, error)))
        return status;
    run.values = machine->words.data;
    run.places = run.values + run.size_count;
    run.slots = run.places + run.buffer_count;
    run.inputs = run.slots + run.buffer_count + 1;
    run.table = run.inputs + call->input_count;
    if (cpu) cpu->cancelled = false;
    call->fault = 0;
    status = place_inputs(&run);
    while (!status && !(status = run_once(&run)) && run.cramped && !call->fault) {
    }
    if (status && gpu) queue_wait(&gpu->queue);
    return status || call->fault ? status : take_outputs(&run);
}
