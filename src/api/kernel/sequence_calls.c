/* Calls of a sequence: checking the caller's launches and tensors. */
#include "api/kernel/sequence.h"
#include "compiler/front/onnx/wire.h"

enum { LARGEST_CHOSEN_BLOCK = 256, MOST_SHARED_BYTES = 1 << 20 };

static const char *const ROLE_WORDS[CALL_ROLES] = {"argument", "tangent", "cotangent", "result"};

/* A count of threads is one block if the kernel knows of no others. Else it is cut into equal blocks, since a
 * stride over the grid would skip elements if the last one were short. */
static gradyn_status settle_launch(Sequence *sequence, size_t step, gradyn_launch launch,
                                   gradyn_error *error) {
    const SequenceEntry *entry = &sequence->entries[sequence->steps[step].entry];
    const char *cause = NULL;
    if (!launch.block[0] && !launch.block[1] && !launch.block[2]) {
        size_t count = launch.grid[0],
               block = entry->uses_blocks ? size_min(count, LARGEST_CHOSEN_BLOCK) : count;
        while (block && count % block) block--;
        launch = (gradyn_launch){{block ? count / block : 0, 1, 1}, {block, 1, 1}, launch.shared_bytes};
        if (entry->waits && entry->uses_blocks)
            cause = "the kernel's threads work together in blocks, so give a grid and a block, not a count "
                    "of threads";
    }
    double threads = 1, blocks = 1;
    for (int axis = 0; axis < 3; axis++) {
        threads *= (double)launch.block[axis];
        blocks *= (double)launch.grid[axis];
        if (launch.block[axis] > NEST_MOST_THREADS || launch.grid[axis] > NEST_MOST_THREADS)
            threads = blocks = NEST_MOST_THREADS;
    }
    if (entry->waits && threads > GRID_LARGEST_BLOCK)
        cause = "a block whose threads work together has at most 1024 of them";
    if (threads * blocks > NEST_MOST_THREADS) cause = "a launch has at most 2^30 threads";
    if (launch.shared_bytes > MOST_SHARED_BYTES) cause = "a launch has at most 1 MB of shared memory";
    sequence->runs[step].launch = launch;
    return cause ? clang_fail(&sequence->translation, entry->place, error, GRADYN_BAD_ARGUMENT, cause)
                 : GRADYN_OK;
}

/* Checks a buffer's arguments, and counts its elements. */
static gradyn_status take_buffer(Sequence *sequence, size_t number, gradyn_error *error) {
    const SequenceBuffer *buffer = &sequence->buffers[number];
    const KernelBuffer *declared = &buffer->declared;
    size_t most = declared->bytes / declared->element, *count = &sequence->counts[number];
    bool is_settled = declared->is_value;
    *count = declared->is_value || declared->initial ? most : 0;
    for (size_t i = 0; i < declared->fields.count; i++) {
        const KernelField *field = &declared->fields.items[i];
        const gradyn_tensor *tensor = sequence->call.tensors[CALL_ARGUMENT][buffer->first_field + i];
        bool is_needed = !declared->is_optional && !declared->has_default &&
                         (field->is_used || (declared->is_parameter && !*field->name));
        if (!tensor && is_needed)
            return fail(error, GRADYN_BAD_ARGUMENT, "the argument '%.80s%.80s' is missing", declared->name,
                        field->name);
        if (!tensor) continue;
        if (!is_settled) *count = values_count(tensor) / field->offsets.count;
        is_settled = true;
        if (most && *count > most)
            return fail(error, GRADYN_BAD_ARGUMENT,
                        "the argument '%.80s' is longer than its array, which has %zu elements", tensor->name,
                        most);
        gradyn_tensor like = {tensor->name, field->type, 1,
                              .shape = {(int64_t)(*count * field->offsets.count)}};
        gradyn_status status = GRADYN_OK;
        if (declared->is_value && field->offsets.count == 1 && !declared->is_written)
            status = kernel_read_scalar(tensor, field->type, &(uint64_t){0}, error);
        else if (values_count(tensor) != values_count(&like))
            status =
                fail(error, GRADYN_BAD_ARGUMENT, "the argument '%.80s' has %zu elements, and must have %zu",
                     tensor->name, values_count(tensor), values_count(&like));
        else
            status = callable_check(tensor, &like, "argument", true, error);
        if (status) return status;
    }
    return GRADYN_OK;
}

static gradyn_status begin(Sequence *sequence, DerivativeMode mode, const gradyn_kernel_setup *setup,
                           gradyn_tensors arguments, gradyn_error *error) {
    if (setup->count != 1 && setup->count != sequence->step_count)
        return fail(error, GRADYN_BAD_ARGUMENT,
                    "%zu launches are given for %zu kernels: give one for each, or one for all", setup->count,
                    sequence->step_count);
    gradyn_status status = GRADYN_OK;
    for (size_t i = 0; !status && i < sequence->step_count; i++)
        status = settle_launch(sequence, i, setup->launches[i % setup->count], error);
    if (!status) status = callable_begin(&sequence->call, mode, arguments, error);
    for (size_t i = 0; !status && i < sequence->buffer_count; i++) status = take_buffer(sequence, i, error);
    if (status || (status = sequence_open_machine(sequence, false, error))) return status;
    Queue *queue = &sequence->machine.queue;
    sequence->on_device = setup->on_device;
    if (setup->on_device && (status = queue->driver->check_stream(queue->gpu, setup->stream, error)))
        return status;
    queue->stream = setup->on_device ? setup->stream : sequence->machine.own_stream;
    return GRADYN_OK;
}

/* What is written must overlap nothing. A scalar is copied first, and an OpenCL array is a handle. */
static gradyn_status check_tensor(const Sequence *sequence, CallRole role, size_t number,
                                  gradyn_error *error) {
    const Callable *call = &sequence->call;
    const gradyn_tensor *tensor = call->tensors[role][number];
    const SequenceBuffer *buffer = &sequence->buffers[sequence->buffer_of[number]];
    const Queue *queue = &sequence->machine.queue;
    size_t bytes = values_count(tensor) * wire_type_size(tensor->type);
    bool is_remote = sequence_is_remote(sequence, buffer),
         is_handle = is_remote && queue->driver == &driver_opencl;
    gradyn_error cause;
    if (is_remote && bytes && queue->driver->check_memory(queue->gpu, tensor->data, bytes, &cause))
        return fail(error, cause.status, "the %s '%.80s': %s", ROLE_WORDS[role], tensor->name, cause.message);
    if (role != CALL_RESULT && (role != CALL_ARGUMENT || !buffer->declared.is_written)) return GRADYN_OK;
    for (CallRole others = 0; others <= role; others++)
        for (size_t i = 0; i < call->inputs.count; i++) {
            const gradyn_tensor *other = call->tensors[others][i];
            if (other && (others != role || i != number) &&
                (is_handle ? bytes && other->data == tensor->data : kernel_overlap(tensor, other)))
                return fail(error, GRADYN_BAD_ARGUMENT, "the %s '%.80s' and the %s '%.80s' overlap in memory",
                            ROLE_WORDS[others], other->name, ROLE_WORDS[role], tensor->name);
        }
    return GRADYN_OK;
}

static gradyn_status check_tensors(const Sequence *sequence, gradyn_error *error) {
    gradyn_status status = GRADYN_OK;
    for (CallRole role = 0; role < CALL_ROLES; role++)
        for (size_t i = 0; !status && i < sequence->call.inputs.count; i++)
            if (sequence->call.tensors[role][i]) status = check_tensor(sequence, role, i, error);
    return status;
}

gradyn_status sequence_call(Sequence *sequence, DerivativeMode mode, const gradyn_kernel_setup *setup,
                            const gradyn_tensors given[CALL_ROLES], gradyn_error *error) {
    gradyn_status status = begin(sequence, mode, setup, given[CALL_ARGUMENT], error);
    if (!status) status = callable_take(&sequence->call, given, error);
    if (!status) status = check_tensors(sequence, error);
    if (!status) status = sequence_check(sequence, error);
    return status ? status : sequence_run(sequence, false, error);
}

/* One run for each column or row. */
gradyn_status sequence_jacobian(Sequence *sequence, const gradyn_kernel_setup *setup,
                                gradyn_tensors arguments, const char *of, const char *by, gradyn_mode mode,
                                const gradyn_tensor *tensor, gradyn_error *error) {
    if (setup->on_device)
        return fail(error, GRADYN_BAD_ARGUMENT, "a Jacobian takes arrays in the host's memory only");
    Callable *call = &sequence->call;
    Jacobian jacobian;
    gradyn_status status = begin(sequence, DERIVE_NONE, setup, arguments, error);
    if (status || (status = callable_take_jacobian(call, of, by, mode, tensor, &jacobian, error)))
        return status;
    call->tensors[CALL_RESULT][jacobian.result] = &jacobian.tensor;
    size_t length = jacobian.length, count = jacobian.directions;
    if ((status = check_tensors(sequence, error)) || (status = sequence_check(sequence, error)) ||
        (status = block_reserve(&call->numbers, 2 * length + count, sizeof(double), &call->tally, error)))
        return status;
    double *numbers = call->numbers.data;
    gradyn_tensor seed = {by,
                          call->inputs.items[jacobian.seed].type,
                          1,
                          {(int64_t)count},
                          memset(numbers + 2 * length, 0, count * sizeof(double))},
                  result = {
                      of, call->inputs.items[jacobian.result].type, 1, {(int64_t)length}, numbers + length};
    call->tensors[mode == GRADYN_FORWARD ? CALL_TANGENT : CALL_COTANGENT][jacobian.seed] = &seed;
    call->tensors[CALL_RESULT][jacobian.result] = &result;
    for (size_t i = 0; i < count; i++) {
        if (i) values_write(&seed, i - 1, 1, &(double){0}, 1, NULL);
        values_write(&seed, i, 1, &(double){1}, 1, NULL);
        if ((status = sequence_run(sequence, false, error))) return status;
        values_read(&result, numbers);
        if ((status = values_write(tensor, i * jacobian.step, jacobian.stride, numbers, length, error)))
            return status;
    }
    return GRADYN_OK;
}
