/* Calls of a kernel: checking the caller's tensors, binding them to a program's ports, and explaining its
 * faults. */
#include <stdio.h>

#include "api/kernel/kernel.h"
#include "base/float_mode.h"
#include "compiler/front/onnx/wire.h"

/* Limits on the columns or rows of a Jacobian that are computed together. */
enum { JACOBIAN_BYTES = 32 << 20, MOST_DIRECTIONS = 4096 };

static size_t size_of(gradyn_type type) { return wire_type_size(type); }

gradyn_status kernel_read_scalar(const gradyn_tensor *tensor, gradyn_type type, void *scalar,
                                 gradyn_error *error) {
    if (values_count(tensor) != 1)
        return fail(error, GRADYN_BAD_ARGUMENT, "the argument '%.80s' must be one number, not %s",
                    tensor->name, values_shape_text(tensor).text);
    if (tensor->type == type) {
        memcpy(scalar, tensor->data, size_of(type));
        return GRADYN_OK;
    }
    double number;
    values_read(tensor, &number);
    if (!values_write(&(gradyn_tensor){tensor->name, type, .data = scalar}, 0, 1, &number, 1, NULL)) {
        double kept;
        values_read(&(gradyn_tensor){tensor->name, type, .data = scalar}, &kept);
        if (type_is_real(type) || kept == number) return GRADYN_OK;
    }
    return fail(error, GRADYN_BAD_ARGUMENT, "the argument '%.80s' is %.17g, which its type, %s, cannot hold",
                tensor->name, number, values_type_name(type));
}

static gradyn_status begin(gradyn_kernel *kernel, DerivativeMode mode, size_t threads,
                           gradyn_tensors arguments, gradyn_error *error) {
    if (threads > NEST_MOST_THREADS)
        return fail(error, GRADYN_BAD_ARGUMENT, "%zu threads are more than the limit of %d", threads,
                    NEST_MOST_THREADS);
    kernel->threads[0] = threads;
    kernel->first_direction = 0;
    kernel->directions = 1;
    gradyn_status status = callable_begin(&kernel->call, mode, arguments, error);
    for (size_t i = 0; !status && i < kernel->call.inputs.count; i++) {
        const Parameter *parameter = &kernel->chain.parameters[i];
        const gradyn_tensor *tensor = kernel->call.tensors[CALL_ARGUMENT][i];
        if (values_count(tensor) > INT32_MAX)
            return fail(error, GRADYN_BAD_ARGUMENT, "the argument '%.80s' has more than %d elements",
                        tensor->name, INT32_MAX);
        gradyn_tensor like = *tensor;
        like.type = parameter->type;
        status = parameter->pointer ? callable_check(tensor, &like, "argument", true, error)
                                    : kernel_read_scalar(tensor, parameter->type, &kernel->scalars[i], error);
        kernel->lengths[i] = values_count(tensor);
        kernel->data[CALL_ARGUMENT][i] = parameter->pointer ? tensor->data : &kernel->scalars[i];
    }
    return status;
}

bool kernel_overlap(const gradyn_tensor *a, const gradyn_tensor *b) {
    uintptr_t left = (uintptr_t)a->data, right = (uintptr_t)b->data;
    size_t left_bytes = values_count(a) * size_of(a->type), right_bytes = values_count(b) * size_of(b->type);
    return left_bytes && right_bytes && left < right + right_bytes && right < left + left_bytes;
}

/* Fails if a result, or two array arguments, share memory. Scalars are copied, and tangents and cotangents
 * are only read, so these may overlap anything that is not written. */
static gradyn_status check_overlaps(const gradyn_kernel *kernel, gradyn_error *error) {
    static const char *const words[CALL_ROLES] = {"argument", "tangent", "cotangent", "result"};
    size_t count = kernel->call.inputs.count;
    for (size_t a = 0; a < CALL_ROLES * count; a++)
        for (size_t b = 0; b < a && kernel->call.tensors[a / count][a % count]; b++) {
            const gradyn_tensor *one = kernel->call.tensors[b / count][b % count],
                                *other = kernel->call.tensors[a / count][a % count];
            bool matters = a / count == NEST_RESULT || (a < count && kernel->chain.parameters[a].pointer &&
                                                        kernel->chain.parameters[b].pointer);
            if (one && matters && kernel_overlap(one, other))
                return fail(error, GRADYN_BAD_ARGUMENT, "the %s '%.80s' and the %s '%.80s' overlap in memory",
                            words[b / count], kernel->chain.parameters[b % count].name, words[a / count],
                            kernel->chain.parameters[a % count].name);
        }
    return GRADYN_OK;
}

/* The port for one of a program's arrays. Its data stay NULL if it needs scratch memory. `chunks` is the most
 * chunks of threads that any nest has. */
static Port describe_port(gradyn_kernel *kernel, const NestArray *array, size_t chunks) {
    if (array->role == NEST_FAULTS)
        return (Port){NULL, kernel->chain.faults.count * sizeof(int32_t), true, true};
    if (array->role == NEST_PARTIALS)
        return (Port){.bytes = kernel->directions * chunks * array->parameter * sizeof(double)};
    const Parameter *parameter = &kernel->chain.parameters[array->parameter];
    size_t bytes = kernel->lengths[array->parameter] * size_of(array->type);
    if (array->role == NEST_MARKS) return (Port){NULL, bytes, true, true};
    if (array->role != NEST_ARGUMENT) bytes *= kernel->directions;
    if (kernel->chain.inner[array->parameter]) return (Port){.bytes = bytes};
    bool in_place = kernel->call.derivative.mode == DERIVE_NONE && parameter->written;
    void *data = kernel->data[in_place ? NEST_ARGUMENT : array->role][array->parameter];
    if (array->role == NEST_RESULT) return (Port){data, bytes, in_place, true};
    /* An array that is updated in place is read from a copy, since a pass may read it after a write. */
    if (array->role == NEST_ARGUMENT && !parameter->read) bytes = 0;
    return (Port){in_place ? NULL : data, bytes, true, false};
}

static size_t scratch_bytes(const gradyn_kernel *kernel, const Port *port) {
    bool stays_on_gpu = kernel->call.jit.choice.device->driver && !port->read && !port->written;
    return port->data || stays_on_gpu ? 0 : (port->bytes / PLAN_ALIGNMENT + 1) * PLAN_ALIGNMENT;
}

static gradyn_status bind_ports(gradyn_kernel *kernel, const KernelPorts *links, size_t chunks,
                                Invocation *call, gradyn_error *error) {
    size_t bytes = 0;
    for (size_t i = 0; i < links->count; i++) {
        links->ports[i] = describe_port(kernel, &links->arrays[i], chunks);
        bytes += scratch_bytes(kernel, &links->ports[i]);
    }
    gradyn_status status = block_reserve(&kernel->scratch, bytes, 1, &kernel->call.tally, error);
    char *next = kernel->scratch.data;
    for (size_t i = 0; !status && i < links->count; i++, next += bytes) {
        Port *port = &links->ports[i];
        const NestArray *array = &links->arrays[i];
        if (!(bytes = scratch_bytes(kernel, port))) continue;
        port->data = next;
        if (array->role == NEST_MARKS) memset(next, 0, port->bytes);
        if (array->role == NEST_ARGUMENT && port->read && port->bytes)
            memcpy(next, kernel->data[CALL_ARGUMENT][array->parameter], port->bytes);
        if (array->role == NEST_FAULTS) call->faults = port;
        for (size_t fault = 0; array->role == NEST_FAULTS && fault < kernel->chain.faults.count; fault++)
            ((int32_t *)port->data)[fault] = INT32_MAX;
    }
    return status;
}

/* Reports the check that the lowest thread failed, with its place in the source. */
static gradyn_status word_fault(const gradyn_kernel *kernel, const int32_t *threads, gradyn_error *error) {
    size_t first = 0;
    for (size_t i = 1; i < kernel->chain.faults.count; i++)
        if (threads[i] < threads[first]) first = i;
    const Fault *fault = &kernel->chain.faults.items[first];
    const char *name = kernel->chain.parameters[fault->parameter].name;
    static const char *const causes[] = {
        [FAULT_OUTSIDE_LOCAL] = "uses an index outside this array",
        [FAULT_DIVISION] = "divides an integer by zero",
        [FAULT_ENDLESS] =
            "would not end this loop: its step leads away from its bound, or an unsigned bound has wrapped",
        [FAULT_STORED_TWICE] =
            "sets an element that is set a second time, by another thread, iteration or index",
        [FAULT_READS_STORED] = "reads an element that another thread, iteration or index sets",
        [FAULT_ADDED_TWICE] = "adds to an element that another thread adds to; use atomicAdd"};
    char cause[300];
    if (fault->kind == FAULT_OUTSIDE)
        snprintf(cause, sizeof cause, "thread %d uses an index outside '%.80s', which has %zu elements",
                 threads[first], name, kernel->lengths[fault->parameter]);
    else
        snprintf(cause, sizeof cause, "thread %d %s", threads[first], causes[fault->kind]);
    return source_fail(&kernel->source, fault->offset, error, GRADYN_BAD_ARGUMENT, cause);
}

gradyn_status kernel_launch(gradyn_kernel *kernel, gradyn_error *error) {
    JitProgram *program;
    gradyn_status status = kernel_program(kernel, &program, error);
    if (status || !program->runners->state) return status;
    const Device *device = kernel->call.jit.choice.device;
    const Chain *chain = &kernel->chain;
    int64_t words[CHAIN_MOST_NESTS][NEST_WORDS];
    size_t most_chunks = 0;
    for (size_t nest = 0; nest < chain->count; nest++) {
        size_t threads = kernel->threads[nest], chunk = nest_chunk(threads, device->driver),
               chunks = (threads + chunk - 1) / chunk;
        if (chunks > most_chunks) most_chunks = chunks;
        int64_t *own = memset(words[nest], 0, sizeof *words);
        own[WORD_THREADS] = (int64_t)threads;
        own[WORD_CHUNKS] = (int64_t)chunks;
        own[WORD_FIRST_DIRECTION] = (int64_t)kernel->first_direction;
        for (size_t i = 0; i < chain->parameter_count; i++)
            own[WORD_LENGTHS + i] = (int64_t)kernel->lengths[chain->joined[nest][i]];
    }
    const KernelPorts *links = program->links;
    Invocation call = {links->ports, links->count, kernel->directions, .words = *words,
                       chain->count * NEST_WORDS};
    if ((status = bind_ports(kernel, links, most_chunks, &call, error))) return status;
    fenv_t host = float_mode_enter();
    status = device->invoke(program->runners->state, &call, error);
    float_mode_leave(host);
    if (status || !call.faults || !nest_has_fault(call.faults->data, call.faults->bytes)) return status;
    return word_fault(kernel, call.faults->data, error);
}

/* Chooses between the parser's nest and the sequence. For the nest, `threads` becomes a count and the setup
 * has no launches. `launch` is room for one. */
static gradyn_status route(gradyn_kernel *kernel, size_t *threads, gradyn_launch *launch,
                           gradyn_kernel_setup *setup, gradyn_error *error) {
    if (!kernel) return fail(error, GRADYN_BAD_ARGUMENT, "the kernel is NULL");
    *launch = (gradyn_launch){.grid = {*threads}};
    *setup =
        *threads == GRADYN_CONFIGURED ? kernel->setup : (gradyn_kernel_setup){.launches = launch, .count = 1};
    if (!setup->count) return fail(error, GRADYN_BAD_ARGUMENT, "the kernel has not been configured");
    if (!kernel->chain.count) return GRADYN_OK;
    const size_t *grid = setup->launches->grid, *block = setup->launches->block;
    bool is_count = !block[0] && !block[1] && !block[2];
    bool is_line = grid[1] == 1 && grid[2] == 1 && block[1] == 1 && block[2] == 1 &&
                   (grid[0] == 1 || kernel->spans_blocks) && !((grid[0] | block[0]) >> 31);
    if (setup->on_device || setup->count > 1 || (!is_count && !is_line))
        return kernel_open_sequence(
            kernel, setup->on_device ? "arrays on the device need clang" : "this grid needs clang", error);
    *threads = is_count ? grid[0] : grid[0] * block[0];
    setup->count = 0;
    return GRADYN_OK;
}

/* Tries the sequence in place of a slow nest. Any failure but a cancel leaves the call to the nest. Where
 * reals steer the threads, every call would need a checked run, and the nest is the faster. */
static gradyn_status try_sequence(gradyn_kernel *kernel, DerivativeMode mode, size_t threads,
                                  const gradyn_tensors given[CALL_ROLES], gradyn_error *error) {
    gradyn_error cause;
    gradyn_status status = kernel_open_sequence(kernel, "", &cause);
    if (status != GRADYN_CANCELLED && (status || kernel->sequence->entries->steering.by_reals)) {
        kernel->prefers_sequence = false;
        return GRADYN_BAD_MODEL;
    }
    gradyn_kernel_setup setup = {.launches = &(gradyn_launch){.grid = {threads}}, .count = 1};
    if (!status) status = sequence_call(kernel->sequence, mode, &setup, given, &cause);
    return status == GRADYN_CANCELLED ? fail(error, status, "%s", cause.message) : status;
}

static gradyn_status call(gradyn_kernel *kernel, DerivativeMode mode, size_t threads,
                          const gradyn_tensors given[CALL_ROLES], gradyn_error *error) {
    gradyn_launch launch;
    gradyn_kernel_setup setup = {0};
    gradyn_status status = route(kernel, &threads, &launch, &setup, error);
    if (status || setup.count)
        return status ? status : sequence_call(kernel->sequence, mode, &setup, given, error);
    status = begin(kernel, mode, threads, given[CALL_ARGUMENT], error);
    if (!status) status = callable_take(&kernel->call, given, error);
    if (!status) status = check_overlaps(kernel, error);
    if (!status && kernel->prefers_sequence) {
        gradyn_status outcome = try_sequence(kernel, mode, threads, given, error);
        if (!outcome || outcome == GRADYN_CANCELLED) return outcome;
    }
    for (CallRole role = CALL_TANGENT; !status && role < CALL_ROLES; role++)
        for (size_t i = 0; i < kernel->chain.parameter_count; i++)
            if (kernel->call.tensors[role][i]) kernel->data[role][i] = kernel->call.tensors[role][i]->data;
    return status ? status : kernel_launch(kernel, error);
}

gradyn_status gradyn_kernel_run(gradyn_kernel *kernel, size_t threads, gradyn_tensors arguments,
                                gradyn_error *error) {
    return call(kernel, DERIVE_NONE, threads, (gradyn_tensors[CALL_ROLES]){[CALL_ARGUMENT] = arguments},
                error);
}

gradyn_status gradyn_kernel_jvp(gradyn_kernel *kernel, size_t threads, gradyn_tensors arguments,
                                gradyn_tensors tangents, gradyn_tensors output_tangents,
                                gradyn_error *error) {
    gradyn_tensors given[CALL_ROLES] = {
        [CALL_ARGUMENT] = arguments, [CALL_TANGENT] = tangents, [CALL_RESULT] = output_tangents};
    return call(kernel, DERIVE_FORWARD, threads, given, error);
}

gradyn_status gradyn_kernel_vjp(gradyn_kernel *kernel, size_t threads, gradyn_tensors arguments,
                                gradyn_tensors cotangents, gradyn_tensors gradients, gradyn_error *error) {
    gradyn_tensors given[CALL_ROLES] = {
        [CALL_ARGUMENT] = arguments, [CALL_COTANGENT] = cotangents, [CALL_RESULT] = gradients};
    return call(kernel, DERIVE_REVERSE, threads, given, error);
}

gradyn_status gradyn_kernel_hvp(gradyn_kernel *kernel, size_t threads, gradyn_tensors arguments,
                                gradyn_tensors cotangents, gradyn_tensors tangents, gradyn_tensors products,
                                gradyn_error *error) {
    gradyn_tensors given[CALL_ROLES] = {[CALL_ARGUMENT] = arguments,
                                        [CALL_TANGENT] = tangents,
                                        [CALL_COTANGENT] = cotangents,
                                        [CALL_RESULT] = products};
    return call(kernel, DERIVE_HESSIAN, threads, given, error);
}

gradyn_status gradyn_kernel_jacobian(gradyn_kernel *kernel, size_t threads, gradyn_tensors arguments,
                                     const char *of, const char *by, gradyn_mode mode,
                                     const gradyn_tensor *tensor, gradyn_error *error) {
    gradyn_launch launch;
    gradyn_kernel_setup setup = {0};
    gradyn_status status = route(kernel, &threads, &launch, &setup, error);
    if (status) return status;
    if (setup.count)
        return sequence_jacobian(kernel->sequence, &setup, arguments, of, by, mode, tensor, error);
    Callable *callable = &kernel->call;
    Jacobian jacobian;
    status = begin(kernel, DERIVE_NONE, threads, arguments, error);
    if (status || (status = callable_take_jacobian(callable, of, by, mode, tensor, &jacobian, error)))
        return status;
    callable->tensors[CALL_RESULT][jacobian.result] = tensor;
    if ((status = check_overlaps(kernel, error))) return status;
    callable->derivative.unit = true;
    size_t length = jacobian.length, count = jacobian.directions;
    size_t most = JACOBIAN_BYTES / sizeof(double) / (length + threads / 16 + 1);
    most = size_min(size_max(most, 1), MOST_DIRECTIONS);
    status = block_reserve(&callable->numbers, (1 + size_min(most, count)) * length, sizeof(double),
                           &callable->tally, error);
    if (status) return status;
    /* One direction as doubles, and then all in the parameter's own type. */
    double *numbers = callable->numbers.data;
    char *results = kernel->data[CALL_RESULT][jacobian.result] = numbers + length;
    gradyn_tensor one = {NULL, kernel->chain.parameters[jacobian.result].type, 1, .shape = {(int64_t)length}};
    for (size_t first = 0; !status && first < count; first += most) {
        kernel->first_direction = first;
        kernel->directions = size_min(count - first, most);
        status = kernel_launch(kernel, error);
        for (size_t i = 0; !status && i < kernel->directions; i++) {
            one.data = results + i * length * size_of(one.type);
            values_read(&one, numbers);
            status =
                values_write(tensor, (first + i) * jacobian.step, jacobian.stride, numbers, length, error);
        }
    }
    return status;
}
