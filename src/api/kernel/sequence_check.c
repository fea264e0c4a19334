/* The checked run, which finds races, indices out of range and barriers that threads miss; and its messages.
 *
 * It runs on the CPU whatever the device, and costs several ordinary runs. So it is repeated only when
 * something has changed that could steer a thread elsewhere: see compiler/flow/steering.c. */
#include <stdio.h>

#include "api/kernel/sequence.h"
#include "compiler/front/onnx/wire.h"

static bool is_steered_by_reals(const Sequence *sequence) {
    bool by_reals = false;
    for (size_t i = 0; i < sequence->step_count; i++) {
        const FlowSteering *steering = &sequence->entries[sequence->steps[i].entry].steering;
        by_reals |= steering->by_reals || (steering->writes_integers && i + 1 < sequence->step_count);
    }
    return by_reals;
}

static size_t bytes_of(const gradyn_tensor *tensor) {
    return values_count(tensor) * wire_type_size(tensor->type);
}

/* Brings the arguments on the device that are read to the host: those of integers, or the others. */
static void mirror(Sequence *sequence, bool integers) {
    char *next = sequence->mirrored.data;
    for (size_t i = 0; i < sequence->buffer_count; i++) {
        const SequenceBuffer *buffer = &sequence->buffers[i];
        const gradyn_tensor *tensor = sequence_is_remote(sequence, buffer)
                                          ? sequence->call.tensors[CALL_ARGUMENT][buffer->first_field]
                                          : NULL;
        if (!tensor) continue;
        if (buffer->declared.is_read && integers != values_are_real(tensor->type))
            queue_download(&sequence->machine.queue, next, (Memory){tensor->data, 0}, bytes_of(tensor));
        sequence->mirrors[i] = next;
        next += size_round_up(bytes_of(tensor), BLOCK_ALIGNMENT);
    }
}

/* Goes through what a checked run vouches for, to compare it with the last one's or to note it down. */
typedef struct {
    char *noted;
    size_t at, size;
    bool writes, same;
} Voucher;

static void vouch(Voucher *voucher, const void *bytes, size_t size) {
    if (voucher->writes && size) memcpy(voucher->noted + voucher->at, bytes, size);
    voucher->same = voucher->same && voucher->at + size <= voucher->size &&
                    (!size || !memcmp(voucher->noted + voucher->at, bytes, size));
    voucher->at += size;
}

static Voucher vouch_for_call(const Sequence *sequence, bool by_reals, bool writes) {
    Voucher voucher = {sequence->checked.data, 0, sequence->checked_bytes, writes, !writes};
    for (size_t i = 0; i < sequence->step_count; i++)
        vouch(&voucher, &sequence->runs[i].launch, sizeof(gradyn_launch));
    vouch(&voucher, sequence->counts, sequence->buffer_count * sizeof(size_t));
    for (size_t i = 0; i < sequence->call.inputs.count; i++) {
        const gradyn_tensor *tensor = sequence->call.tensors[CALL_ARGUMENT][i];
        const SequenceBuffer *buffer = &sequence->buffers[sequence->buffer_of[i]];
        if (!buffer->declared.is_read || (!by_reals && values_are_real(sequence->call.inputs.items[i].type)))
            continue;
        vouch(&voucher, &(int){tensor ? (int)tensor->type : 0}, sizeof(int));
        if (tensor)
            vouch(&voucher,
                  sequence_is_remote(sequence, buffer) ? sequence->mirrors[sequence->buffer_of[i]]
                                                       : tensor->data,
                  bytes_of(tensor));
    }
    return voucher;
}

gradyn_status sequence_check(Sequence *sequence, gradyn_error *error) {
    Tally *tally = &sequence->call.tally;
    size_t remote = 0;
    for (size_t i = 0; i < sequence->buffer_count; i++)
        if (sequence_is_remote(sequence, &sequence->buffers[i]))
            remote += sequence->counts[i] * sequence->buffers[i].declared.element + BLOCK_ALIGNMENT;
    gradyn_status status = block_reserve(&sequence->mirrored, remote, 1, tally, error);
    if (status) return status;
    bool by_reals = is_steered_by_reals(sequence);
    mirror(sequence, true);
    if (by_reals) mirror(sequence, false);
    if ((status = grid_finish(&sequence->machine, error))) return status;
    Voucher voucher = vouch_for_call(sequence, by_reals, false);
    if (voucher.same && voucher.at == voucher.size) return GRADYN_OK;
    sequence->checked_bytes = 0;
    if (!by_reals) mirror(sequence, false);
    if ((status = grid_finish(&sequence->machine, error)) ||
        (status = sequence_open_machine(sequence, true, error)) ||
        (status = sequence_run(sequence, true, error)) ||
        (status = block_reserve(&sequence->checked, voucher.at, 1, tally, error)))
        return status;
    sequence->checked_bytes = vouch_for_call(sequence, by_reals, true).at;
    return GRADYN_OK;
}

gradyn_status sequence_word_fault(const Sequence *sequence, size_t step, const GridCode *code,
                                  GridFault fault, gradyn_error *error) {
    static const char *const causes[] = {
        [GRID_FAULT_TRAP] = "fails an assertion, or reaches a place that it must not",
        [GRID_FAULT_NULL] = "uses a pointer that is null, or that points to no argument",
        [GRID_FAULT_OUTSIDE] = "uses an index outside",
        [GRID_FAULT_MISALIGNED] = "uses an address that is not aligned in",
        [GRID_FAULT_DIVISION] = "divides an integer by zero, or the lowest by -1",
        [GRID_FAULT_BARRIER] = "waits at a barrier that not all threads of its block reach",
        [GRID_FAULT_WARP] = "waits at a shuffle, a vote or a barrier that not all lanes of its mask reach",
        [GRID_FAULT_LANE] = "shuffles with a lane that does not take part",
        [GRID_FAULT_READS_WRITTEN] =
            "is in a race: with no barrier between, it reads what another thread writes in",
        [GRID_FAULT_WRITES_WRITTEN] =
            "is in a race: with no barrier between, it writes what another thread writes in",
        [GRID_FAULT_WRITES_READ] =
            "is in a race: with no barrier between, it writes what another thread reads in"};
    char array[300] = "", launch[40] = "", cause[600];
    if (fault.kind == GRID_FAULT_OUTSIDE || fault.kind == GRID_FAULT_MISALIGNED ||
        fault.kind >= GRID_FAULT_READS_WRITTEN) {
        const GridSlot *slot = &code->slots[fault.slot];
        if (slot->kind == SLOT_OF_CALL) {
            uint32_t number = sequence->steps[step].buffers[slot->buffer];
            const KernelBuffer *buffer = &sequence->buffers[number].declared;
            long element = (long)buffer->element *
                           (slot->plane >= PLANE_ADJOINT && buffer->is_value && buffer->is_parameter ? 2 : 1);
            snprintf(array, sizeof array, " '%.*s', which has %zu %s, at %ld",
                     (int)size_min(strcspn(buffer->name, " "), 80), buffer->name, sequence->counts[number],
                     buffer->is_table ? "bytes" : "elements",
                     fault.offset / element - (fault.offset % element < 0));
        } else {
            snprintf(array, sizeof array,
                     strchr(slot->name, ' ') ? " %.80s, at byte %ld" : " '%.80s', at byte %ld", slot->name,
                     fault.offset);
        }
    }
    if (sequence->step_count > 1) snprintf(launch, sizeof launch, "in launch %zu, ", step + 1);
    snprintf(cause, sizeof cause, "%sthread %ld of block %ld %s%s", launch, fault.thread, fault.block,
             causes[fault.kind], array);
    return clang_fail(&sequence->translation, (uint32_t)fault.place, error, GRADYN_BAD_ARGUMENT, cause);
}
