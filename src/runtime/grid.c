/* Runs the code of flows on any device. */
#include "runtime/grid.h"

#include <stdlib.h>
#include <string.h>

#include "base/float_mode.h"
#include "runtime/cpu/cpu.h"
#include "runtime/gpu/gpu.h"

enum { DEFAULT_SHARED_BYTES = 48 << 10, FIRST_TAPE_BYTES = 192 };

/* A GPU runs as many groups at once as fit this much scratch memory, and at least one. */
enum { GPU_SCRATCH_BYTES = 64 << 20, MOST_GROUPS = 1 << 20 };

/* The threads between two looks at the cancel hook, with and without loops of their own. */
enum { TASK_THREADS_WITH_LOOPS = 128, TASK_THREADS = 16384 };

gradyn_status grid_open(GridMachine *machine, const DeviceCode *mover, int threads, gradyn_cancel cancel,
                        gradyn_error *error) {
    *machine = (GridMachine){.watch.cancel = cancel};
    if (!mover) return pool_create(threads, &machine->pool, error);
    const GpuCode *code = (const GpuCode *)mover;
    Queue *queue = &machine->queue;
    gradyn_status status = code->driver->create_stream(code->gpu, &machine->own_stream, error);
    if (status) return status;
    *queue = (Queue){code->driver, code->gpu, .stream = machine->own_stream};
    machine->move = queue_find(queue, code->modules[0], "run");
    if ((status = grid_finish(machine, error))) grid_close(machine);
    return status;
}

void grid_close(GridMachine *machine) {
    Queue *queue = &machine->queue;
    Memory *memories[] = {&machine->gpu_heap, &machine->gpu_scratch, &machine->gpu_frame, &machine->gpu_fault,
                          &machine->staging};
    for (size_t i = 0; i < sizeof memories / sizeof(Memory *); i++) queue_release(queue, memories[i]);
    queue_forget(queue, machine->move);
    if (queue->driver) queue->driver->free_stream(queue->gpu, machine->own_stream);
    BLOCKS_FREE(&machine->tally, &machine->heap, &machine->scratch, &machine->frame);
    pool_free(machine->pool);
    *machine = (GridMachine){0};
}

void grid_forget(GridMachine *machine, GridProgram *program) {
    queue_forget(&machine->queue, program->function);
}

gradyn_status grid_finish(GridMachine *machine, gradyn_error *error) {
    gradyn_error *cause = &machine->queue.error;
    if (machine->queue.driver) queue_wait(&machine->queue);
    gradyn_status status = cause->status ? fail(error, cause->status, "%s", cause->message) : GRADYN_OK;
    cause->status = GRADYN_OK;
    return status;
}

static void *reserve(GridMachine *machine, Block *block, size_t count, size_t size) {
    if (!grid_failed(machine)) block_reserve(block, count, size, &machine->tally, &machine->queue.error);
    return grid_failed(machine) ? NULL : block->data;
}

int64_t grid_reserve(GridMachine *machine, size_t bytes) {
    if (!machine->queue.driver) return (int64_t)(intptr_t)reserve(machine, &machine->heap, bytes, 1);
    queue_reserve(&machine->queue, &machine->gpu_heap, bytes, 1);
    return 0;
}

static void *address(int64_t start) { return (void *)(intptr_t)start; } // NOLINT(performance-no-int-to-ptr)

static void move(GridMachine *machine, Memory to, int64_t start, Memory from, GridArray part) {
    QUEUE_LAUNCH(&machine->queue, machine->move, queue_groups((part.bytes + 3) / 4), by_memory(to),
                 by_long(start), by_memory(from.handle ? from : to), by_long(part.start), by_size(part.bytes),
                 by_long(!from.handle));
}

void grid_put(GridMachine *machine, GridArray to, const void *data, bool on_device) {
    Queue *queue = &machine->queue;
    if (!to.bytes || grid_failed(machine)) return;
    if (!queue->driver) {
        if (!data) memset(address(to.start), 0, to.bytes);
        if (data && data != address(to.start)) memcpy(address(to.start), data, to.bytes);
        return;
    }
    Memory from = {(void *)data, to.bytes};
    if (data && !on_device) {
        queue_reserve(queue, &machine->staging, to.bytes, 1);
        queue_upload(queue, from = machine->staging, data, to.bytes);
        queue_wait(queue);
    }
    move(machine, machine->gpu_heap, to.start, from, (GridArray){0, to.bytes});
}

void grid_get(GridMachine *machine, void *data, GridArray from, bool on_device) {
    Queue *queue = &machine->queue;
    if (!from.bytes || grid_failed(machine)) return;
    if (!queue->driver) {
        if (data != address(from.start)) memcpy(data, address(from.start), from.bytes);
        return;
    }
    if (!on_device) queue_reserve(queue, &machine->staging, from.bytes, 1);
    move(machine, on_device ? (Memory){data, from.bytes} : machine->staging, 0, machine->gpu_heap, from);
    if (on_device) return;
    queue_download(queue, data, machine->staging, from.bytes);
    queue_wait(queue);
}

void grid_copy(GridMachine *machine, int64_t to, GridArray from) {
    if (machine->queue.driver)
        move(machine, machine->gpu_heap, to, machine->gpu_heap, from);
    else
        grid_get(machine, address(to), from, false);
}

static int64_t take(int64_t *used, size_t bytes) {
    int64_t start = *used;
    *used += (int64_t)size_round_up(bytes, 16);
    return start;
}

/* Returns the frame, which has no marks yet. */
static int64_t *write_frame(GridMachine *machine, GridProgram *program, const gradyn_launch *launch,
                            const GridArray *arrays) {
    const GridCode *code = &program->code;
    int64_t *frame =
        reserve(machine, &machine->frame, FRAME_SLOTS + SLOT_WORDS * code->slot_count, sizeof *frame);
    if (!frame) return NULL;
    int64_t threads = 1, blocks = 1, worker = 0, own = 0;
    for (int axis = 0; axis < 3; axis++) {
        threads *= frame[FRAME_BLOCK_SIZE + axis] = (int64_t)launch->block[axis];
        blocks *= frame[FRAME_GRID_SIZE + axis] = (int64_t)launch->grid[axis];
    }
    take(&worker, code->waits ? (size_t)threads * sizeof(GridWaiting) : 0);
    take(&own, code->thread_bytes);
    frame[FRAME_SHARED_START] = worker;
    for (size_t i = 0; i < code->slot_count; i++) {
        const GridSlot *slot = &code->slots[i];
        GridArray array = slot->kind == SLOT_OF_CALL ? arrays[i] : (GridArray){0, slot->bytes};
        if (slot->kind == SLOT_OF_BLOCK) {
            if (!array.bytes)
                array.bytes = launch->shared_bytes ? launch->shared_bytes : DEFAULT_SHARED_BYTES;
            array.start = take(&worker, array.bytes);
        } else if (slot->kind == SLOT_OF_TAPE) {
            array.bytes = program->tape_bytes[i] = size_max(program->tape_bytes[i], FIRST_TAPE_BYTES);
            array.start = take(&own, array.bytes);
        }
        memcpy(frame + FRAME_SLOTS + SLOT_WORDS * i, (int64_t[SLOT_WORDS]){array.start, (int64_t)array.bytes},
               SLOT_WORDS * sizeof *frame);
    }
    frame[FRAME_THREADS] = threads;
    frame[FRAME_BLOCKS] = blocks;
    frame[FRAME_THREAD_START] = worker;
    frame[FRAME_THREAD_BYTES] = own;
    worker += own * (code->waits ? threads : machine->queue.driver ? GPU_GROUP : 1);
    frame[FRAME_WORKER_BYTES] = (int64_t)size_round_up((size_t)worker, BLOCK_ALIGNMENT);
    return frame;
}

typedef struct {
    GridMachine *machine;
    CpuKernel kernel;
    const int64_t *frame;
    size_t blocks; /* In a task. */
    GridFault fault;
    atomic_bool cancelled;
} GridSweep;

static void run_blocks(void *context, size_t task, int worker) {
    GridSweep *sweep = context;
    GridMachine *machine = sweep->machine;
    if (!worker && !sweep->cancelled && device_poll(&machine->watch, &machine->queue.error))
        sweep->cancelled = true;
    if (sweep->cancelled || __atomic_load_n(&sweep->fault.happened, __ATOMIC_RELAXED)) return;
    void *buffers[] = {(char *)machine->scratch.data + worker * sweep->frame[FRAME_WORKER_BYTES],
                       &sweep->fault};
    size_t end = size_min((task + 1) * sweep->blocks, (size_t)sweep->frame[FRAME_BLOCKS]);
    sweep->kernel(&(Launch){buffers, sweep->frame, {(long)(task * sweep->blocks)}, {(long)end}});
}

/* Gives a checked run its marks, as one allocation, of which only the pages in use are ever touched. */
static void *add_marks(GridMachine *machine, const GridCode *code, int64_t *frame) {
    int64_t bytes = 0, *slots = frame + FRAME_SLOTS;
    take(&bytes, code->waits ? (size_t)GRID_LARGEST_BLOCK * GRID_WARP * sizeof(long) : 0);
    for (size_t i = 0; i < code->slot_count; i++)
        if (code->slots[i].grain)
            slots[SLOT_WORDS * i + SLOT_MARKS] =
                take(&bytes, 3 * sizeof(GridMark) *
                                 ((size_t)slots[SLOT_WORDS * i + SLOT_BYTES] / code->slots[i].grain + 1));
    void *marks = calloc((size_t)bytes + 1, 1);
    if (!marks) fail(&machine->queue.error, GRADYN_NO_MEMORY, "out of memory while looking for races");
    frame[FRAME_SYNCED] = (int64_t)(intptr_t)marks;
    for (size_t i = 0; i < code->slot_count; i++) slots[SLOT_WORDS * i + SLOT_MARKS] += frame[FRAME_SYNCED];
    return marks;
}

static GridFault run_on_cpu(GridMachine *machine, const GridProgram *program, int64_t *frame) {
    const GridCode *code = &program->code;
    size_t threads = (size_t)frame[FRAME_THREADS], blocks = (size_t)frame[FRAME_BLOCKS];
    GridSweep sweep = {
        machine, ((const CpuCode *)program->loaded)->exports->kernels[0], frame,
        .blocks =
            ((code->loops || code->waits ? TASK_THREADS_WITH_LOOPS : TASK_THREADS) + threads - 1) / threads};
    size_t tasks = (blocks + sweep.blocks - 1) / sweep.blocks;
    bool in_turn = code->adds || code->checks || tasks == 1;
    void *marks = code->checks ? add_marks(machine, code, frame) : NULL;
    if (reserve(machine, &machine->scratch, in_turn ? 1 : (size_t)pool_threads(machine->pool),
                (size_t)frame[FRAME_WORKER_BYTES])) {
        fenv_t host = float_mode_enter();
        for (size_t task = 0; in_turn && task < tasks; task++) run_blocks(&sweep, task, 0);
        if (!in_turn) pool_run(machine->pool, tasks, run_blocks, &sweep);
        float_mode_leave(host);
    }
    free(marks);
    return sweep.fault;
}

static GridFault run_on_gpu(GridMachine *machine, GridProgram *program, const int64_t *frame) {
    Queue *queue = &machine->queue;
    const GridFault none = {0};
    GridFault fault = none;
    if (device_poll(&machine->watch, &queue->error)) return none;
    if (!program->function)
        program->function = queue_find(queue, ((const GpuCode *)program->loaded)->modules[0], "run");
    size_t blocks = (size_t)frame[FRAME_BLOCKS], worker = (size_t)frame[FRAME_WORKER_BYTES],
           groups = program->code.waits ? blocks : queue_groups(blocks * (size_t)frame[FRAME_THREADS]),
           frame_bytes = (FRAME_SLOTS + SLOT_WORDS * program->code.slot_count) * sizeof *frame;
    groups = size_min(groups, worker ? size_max(GPU_SCRATCH_BYTES / worker, 1) : MOST_GROUPS);
    queue_reserve(queue, &machine->gpu_scratch, groups, worker);
    queue_reserve(queue, &machine->gpu_frame, frame_bytes, 1);
    queue_reserve(queue, &machine->gpu_fault, 1, sizeof fault);
    queue_upload(queue, machine->gpu_frame, frame, frame_bytes);
    queue_upload(queue, machine->gpu_fault, &none, sizeof none);
    QUEUE_LAUNCH(queue, program->function, groups, by_memory(machine->gpu_heap),
                 by_memory(machine->gpu_frame), by_memory(machine->gpu_scratch),
                 by_memory(machine->gpu_fault));
    queue_download(queue, &fault, machine->gpu_fault, sizeof fault);
    return queue_wait(queue) ? none : fault;
}

GridFault grid_launch(GridMachine *machine, GridProgram *program, const gradyn_launch *launch,
                      const GridArray *arrays) {
    int64_t *frame = write_frame(machine, program, launch, arrays);
    if (!frame || !frame[FRAME_THREADS] || !frame[FRAME_BLOCKS]) return (GridFault){0};
    GridFault fault =
        machine->queue.driver ? run_on_gpu(machine, program, frame) : run_on_cpu(machine, program, frame);
    if (fault.happened && fault.kind == GRID_FAULT_OUTSIDE &&
        program->code.slots[fault.slot].kind == SLOT_OF_TAPE)
        program->tape_bytes[fault.slot] = 3 * program->tape_bytes[fault.slot];
    return fault;
}
