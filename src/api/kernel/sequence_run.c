/* Runs a sequence, or a derivative of it, on the planes of its buffers.
 *
 * Tangents go forward with the values. For adjoints, the steps run forward while what they overwrite is
 * saved, and then their reverse programs run last to first, each on the values that its step began with. A
 * reverse program turns the adjoints after its step into those before it, in place. */
#include "api/kernel/sequence.h"
#include "compiler/front/onnx/wire.h"

typedef struct {
    Sequence *sequence;
    GridMachine *machine;
    DerivativeMode mode;
    bool checks;
    GridPlane result; /* The plane that the caller gets. */
    CallRole result_role;
    size_t heap_bytes;
    int64_t heap;
} SequenceRun;

static const SequenceEntry *entry_of(const Sequence *sequence, size_t step) {
    return &sequence->entries[sequence->steps[step].entry];
}

static gradyn_status choose_programs(const SequenceRun *run, gradyn_error *error) {
    Sequence *sequence = run->sequence;
    const Derivative *derivative = &sequence->call.derivative;
    memset(sequence->varies, 0, sequence->buffer_count);
    for (size_t i = 0; i < derivative->count; i++)
        sequence->varies[sequence->buffer_of[i]] |= derivative->by[i] || derivative->products[i];
    gradyn_status status = GRADYN_OK;
    for (size_t i = 0; !status && i < sequence->step_count; i++) {
        StepRun *step = &sequence->runs[i];
        bool is_last = i + 1 == sequence->step_count, goes_back = run->mode >= DERIVE_REVERSE;
        RunKind kind = run->checks                                               ? RUN_CHECK
                       : run->mode == DERIVE_NONE || run->mode == DERIVE_REVERSE ? RUN_VALUE
                       : is_last                                                 ? RUN_LAST_TANGENT
                                                                                 : RUN_TANGENT;
        step->forward = step->backward = NULL;
        if (goes_back)
            status = sequence_program(sequence, i, run->mode == DERIVE_REVERSE ? RUN_ADJOINT : RUN_CURVATURE,
                                      sequence->varies, &step->backward, error);
        if (!status && !(goes_back && is_last))
            status = sequence_program(sequence, i, kind, sequence->varies, &step->forward, error);
    }
    return status;
}

/* The caller's tensors for a buffer's fields, or NULL if it gives none. */
static const gradyn_tensor *const *tensors_of(const Sequence *sequence, const SequenceBuffer *buffer,
                                              CallRole role) {
    const gradyn_tensor *const *tensors = sequence->call.tensors[role] + buffer->first_field;
    for (size_t i = 0; i < buffer->declared.fields.count; i++)
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): callable_prepare made these
        if (tensors[i]) return tensors;
    return NULL;
}

static const gradyn_tensor *const *sources_of(const SequenceRun *run, const SequenceBuffer *buffer,
                                              GridPlane plane) {
    static const CallRole roles[] = {
        [PLANE_VALUE] = CALL_ARGUMENT, [PLANE_TANGENT] = CALL_TANGENT, [PLANE_ADJOINT] = CALL_COTANGENT};
    return plane == PLANE_CURVATURE ? NULL : tensors_of(run->sequence, buffer, roles[plane]);
}

static const gradyn_tensor *const *results_of(const SequenceRun *run, const SequenceBuffer *buffer,
                                              GridPlane plane) {
    if (run->checks || plane != run->result || (plane == PLANE_VALUE && !buffer->declared.is_written))
        return NULL;
    return tensors_of(run->sequence, buffer, run->result_role);
}

/* The adjoint of a parameter has a double for each 4 bytes. */
static bool is_wide(const SequenceBuffer *buffer, GridPlane plane) {
    return plane >= PLANE_ADJOINT && buffer->declared.is_value && buffer->declared.is_parameter;
}

static int64_t take_heap(SequenceRun *run, size_t bytes) {
    size_t start = run->heap_bytes;
    /* The odd multiple keeps arrays of one length from meeting in the cache. */
    run->heap_bytes += size_round_up(bytes, BLOCK_ALIGNMENT) + (size_t)3 * BLOCK_ALIGNMENT;
    return (int64_t)start;
}

static void note_slots(Sequence *sequence, size_t step, const SequenceProgram *program) {
    for (size_t i = 0; program && i < program->grid.code.slot_count; i++) {
        const GridSlot *slot = &program->grid.code.slots[i];
        if (slot->kind != SLOT_OF_CALL) continue;
        BufferPlane *plane = &sequence->planes[sequence->steps[step].buffers[slot->buffer]][slot->plane];
        plane->is_used = true;
        plane->changes |= slot->changes;
    }
}

/* The memory of the caller's that the CPU can work in directly, or NULL. An argument that a fault could leave
 * half written is not among it. */
static const void *borrow(const SequenceRun *run, size_t number, GridPlane plane) {
    const Sequence *sequence = run->sequence;
    const SequenceBuffer *buffer = &sequence->buffers[number];
    const gradyn_tensor *const *sources = sources_of(run, buffer, plane), *const *results =
                                                                              results_of(run, buffer, plane);
    if (run->machine->queue.driver || (!buffer->is_plain && !buffer->declared.is_table)) return NULL;
    if (buffer->declared.is_table) return buffer->declared.initial;
    for (size_t i = 0; results && plane == PLANE_VALUE && i < sequence->entry_count; i++)
        if (sequence->entries[i].steering.has_guards) return NULL;
    if (results) return (*results)->data;
    if (!sources || sequence->planes[number][plane].changes) return NULL;
    return sequence_is_remote(sequence, buffer) ? sequence->mirrors[number] : (*sources)->data;
}

/* Saves the planes that a step overwrites, or restores them; or with neither counts their bytes. */
static size_t exchange_saved(const SequenceRun *run, size_t step, bool saves, bool restores) {
    const Sequence *sequence = run->sequence;
    const SequenceEntry *entry = entry_of(sequence, step);
    size_t bytes = 0;
    for (size_t i = 0; run->mode >= DERIVE_REVERSE && sequence->step_count > 1 && i < entry->buffer_count;
         i++)
        for (GridPlane plane = PLANE_VALUE; entry->writes[i] && plane <= PLANE_TANGENT; plane++) {
            const BufferPlane *own = &sequence->planes[sequence->steps[step].buffers[i]][plane];
            GridArray copy = {run->heap + sequence->runs[step].saved + (int64_t)bytes, own->array.bytes};
            if (!own->changes) continue;
            if (saves) grid_copy(run->machine, copy.start, own->array);
            if (restores) grid_copy(run->machine, own->array.start, copy);
            bytes += size_round_up(copy.bytes, BLOCK_ALIGNMENT);
        }
    return bytes;
}

static gradyn_status place_planes(SequenceRun *run, gradyn_error *error) {
    Sequence *sequence = run->sequence;
    memset(sequence->planes, 0, sequence->buffer_count * sizeof *sequence->planes);
    size_t packed = 0, slots = 0;
    for (size_t i = 0; i < 2 * sequence->step_count; i++) {
        const SequenceProgram *program =
            i % 2 ? sequence->runs[i / 2].backward : sequence->runs[i / 2].forward;
        note_slots(sequence, i / 2, program);
        if (program) slots = size_max(slots, program->grid.code.slot_count);
    }
    for (size_t i = 0; i < sequence->buffer_count * PLANE_COUNT; i++) {
        const SequenceBuffer *buffer = &sequence->buffers[i / PLANE_COUNT];
        GridPlane plane = i % PLANE_COUNT;
        BufferPlane *own = &sequence->planes[i / PLANE_COUNT][plane];
        if (!(own->is_used |= results_of(run, buffer, plane) != NULL)) continue;
        own->array.bytes =
            sequence->counts[i / PLANE_COUNT] * buffer->declared.element * (1 + is_wide(buffer, plane));
        const void *borrowed = borrow(run, i / PLANE_COUNT, plane);
        own->is_borrowed = borrowed;
        own->array.start = borrowed ? (int64_t)(intptr_t)borrowed : take_heap(run, own->array.bytes);
        if (!buffer->is_plain) packed = size_max(packed, own->array.bytes);
    }
    for (size_t i = 0; i < sequence->step_count; i++)
        sequence->runs[i].saved = take_heap(run, exchange_saved(run, i, false, false));
    run->heap = grid_reserve(run->machine, run->heap_bytes);
    for (size_t i = 0; i < sequence->buffer_count * PLANE_COUNT; i++) {
        BufferPlane *own = &sequence->planes[i / PLANE_COUNT][i % PLANE_COUNT];
        if (!own->is_borrowed) own->array.start += run->heap;
    }
    gradyn_status status = block_reserve(&sequence->packed, packed, 1, &sequence->call.tally, error);
    return status ? status
                  : block_reserve(&sequence->arrays, slots, sizeof(GridArray), &sequence->call.tally, error);
}

/* Moves the fields of structs between the caller's tensors and `packed`. */
static void transfer_fields(const Sequence *sequence, size_t number, const gradyn_tensor *const *tensors,
                            bool wide, bool packs) {
    const KernelBuffer *buffer = &sequence->buffers[number].declared;
    for (size_t i = 0; tensors && i < buffer->fields.count; i++) {
        const KernelField *field = &buffer->fields.items[i];
        size_t size = wire_type_size(field->type), each = field->offsets.count;
        for (size_t at = 0; tensors[i] && at < sequence->counts[number] * each; at++) {
            char *own = (char *)sequence->packed.data +
                        (at / each * buffer->element + field->offsets.items[at % each]) * (1 + wide),
                 *theirs = (char *)tensors[i]->data + at * size;
            if (wide)
                values_write(tensors[i], at, 1, memcpy(&(double){0}, own, sizeof(double)), 1, NULL);
            else if (tensors[i]->type != field->type)
                kernel_read_scalar(tensors[i], field->type, own, NULL);
            else
                memcpy(packs ? own : theirs, packs ? theirs : own, size);
        }
    }
}

static void fill_plane(const SequenceRun *run, size_t number, GridPlane plane, const char *initial) {
    const Sequence *sequence = run->sequence;
    const SequenceBuffer *buffer = &sequence->buffers[number];
    const BufferPlane *own = &sequence->planes[number][plane];
    const gradyn_tensor *const *sources = sources_of(run, buffer, plane);
    const void *data = plane == PLANE_VALUE ? initial : NULL;
    bool is_remote = sources && sequence_is_remote(sequence, buffer);
    if (!own->is_used || !own->array.bytes || (run->checks && !buffer->declared.is_read)) return;
    if (sources && buffer->is_plain) {
        data = is_remote && run->checks ? sequence->mirrors[number] : (*sources)->data;
    } else if (sources) {
        if (data) memcpy(sequence->packed.data, data, own->array.bytes);
        if (!data) memset(sequence->packed.data, 0, own->array.bytes);
        transfer_fields(sequence, number, sources, false, true);
        data = sequence->packed.data;
    }
    grid_put(run->machine, own->array, data, is_remote);
}

static void deliver_plane(const SequenceRun *run, size_t number) {
    const Sequence *sequence = run->sequence;
    const SequenceBuffer *buffer = &sequence->buffers[number];
    const gradyn_tensor *const *results = results_of(run, buffer, run->result);
    if (!results) return;
    grid_get(run->machine, buffer->is_plain ? (*results)->data : sequence->packed.data,
             sequence->planes[number][run->result].array, sequence_is_remote(sequence, buffer));
    if (!buffer->is_plain && !grid_failed(run->machine))
        transfer_fields(sequence, number, results, is_wide(buffer, run->result), false);
}

/* Returns false after a fault or a failure. A tape that was too short is neither, but asks for `again`. */
static bool run_step(const SequenceRun *run, size_t step, SequenceProgram *program, bool *again,
                     gradyn_error *error) {
    const Sequence *sequence = run->sequence;
    const SequenceEntry *entry = entry_of(sequence, step);
    const uint32_t *buffers = sequence->steps[step].buffers;
    const GridCode *code = &program->grid.code;
    for (size_t i = 0; sequence->step_count > 1 && i < entry->buffer_count; i++)
        if (entry->tags[i]) fill_plane(run, buffers[i], PLANE_VALUE, entry->tags[i]);
    GridArray *arrays = sequence->arrays.data;
    for (size_t i = 0; i < code->slot_count; i++)
        if (code->slots[i].kind == SLOT_OF_CALL)
            arrays[i] = sequence->planes[buffers[code->slots[i].buffer]][code->slots[i].plane].array;
    GridFault fault = grid_launch(run->machine, &program->grid, &sequence->runs[step].launch, arrays);
    *again =
        fault.happened && fault.kind == GRID_FAULT_OUTSIDE && code->slots[fault.slot].kind == SLOT_OF_TAPE;
    if (fault.happened && !*again) sequence_word_fault(sequence, step, code, fault, error);
    return !fault.happened && !grid_failed(run->machine);
}

static bool run_steps(const SequenceRun *run, bool *again, gradyn_error *error) {
    const Sequence *sequence = run->sequence;
    for (size_t i = 0; i < sequence->buffer_count * PLANE_COUNT; i++)
        fill_plane(run, i / PLANE_COUNT, i % PLANE_COUNT,
                   sequence->buffers[i / PLANE_COUNT].declared.initial);
    for (size_t i = 0; i < sequence->step_count; i++) {
        exchange_saved(run, i, true, false);
        if (sequence->runs[i].forward && !run_step(run, i, sequence->runs[i].forward, again, error))
            return false;
    }
    for (size_t i = sequence->step_count; i-- > 0 && sequence->runs[i].backward;) {
        exchange_saved(run, i, false, sequence->runs[i].forward);
        if (!run_step(run, i, sequence->runs[i].backward, again, error)) return false;
        exchange_saved(run, i, false, i > 0);
    }
    for (size_t i = 0; i < sequence->buffer_count; i++) deliver_plane(run, i);
    return true;
}

gradyn_status sequence_run(Sequence *sequence, bool checks, gradyn_error *error) {
    static const GridPlane results[] = {[DERIVE_NONE] = PLANE_VALUE,
                                        [DERIVE_FORWARD] = PLANE_TANGENT,
                                        [DERIVE_REVERSE] = PLANE_ADJOINT,
                                        [DERIVE_HESSIAN] = PLANE_CURVATURE};
    DerivativeMode mode = checks ? DERIVE_NONE : sequence->call.derivative.mode;
    SequenceRun run = {sequence,      checks ? &sequence->check_machine : &sequence->machine, mode, checks,
                       results[mode], .result_role = mode ? CALL_RESULT : CALL_ARGUMENT};
    gradyn_status status = choose_programs(&run, error);
    if (!status) status = place_planes(&run, error);
    bool again = !status, done = false;
    while (again) {
        again = false;
        done = run_steps(&run, &again, error);
    }
    gradyn_status failure = grid_finish(run.machine, status ? NULL : error);
    return status ? status : failure ? failure : done ? GRADYN_OK : GRADYN_BAD_ARGUMENT;
}
