/* The calls of a function: packing the caller's tensors into rows, running the stages and unpacking the
 * results. */
#include "api/function/function.h"
#include "base/float_mode.h"
#include "compiler/front/onnx/call.h"

/* The memory allowed for the directions of a Jacobian that run together. */
enum { DIRECTION_BYTES = 256 << 20 };

typedef struct {
    gradyn_function *function;
    const FunctionForm *form;
    const FunctionProgram *program;
    const Runner *runners; /* By stage. */
    Invocation *invocation;
} FunctionRun;

/* Where the entries of each row lie in a whole tensor: [blocks][rows][span]. */
typedef struct {
    size_t rows, span, size;
} RowLayout;

static RowLayout layout_of(const FunctionRun *run, const Shape *shape) {
    size_t entries = shape_size(shape);
    if (!shape->domain) return (RowLayout){1, entries, entries};
    size_t rows = run->invocation->rows[shape->domain];
    return (RowLayout){rows, shape->inner * shape_span(shape, shape->axis + 1, shape->rank), entries * rows};
}

static size_t layout_place(RowLayout layout, size_t entry, size_t row) {
    return (entry / layout.span * layout.rows + row) * layout.span + entry % layout.span;
}

static size_t real_size(const FunctionRun *run) {
    return run->program->precision == GRADYN_FLOAT64 ? sizeof(double) : sizeof(float);
}

/* Where a link's first number on a row lies in its array. An array on systems has one row, which serves
 * all. */
static size_t array_place(const FunctionRun *run, Link link, size_t direction, size_t row) {
    const HostArray *array = &run->program->arrays[link.array];
    size_t rows = run->invocation->rows[array->domain];
    return (direction * rows + (array->domain == DOMAIN_SYSTEMS ? 0 : row)) * array->stride + link.column;
}

static double array_get(const FunctionRun *run, uint32_t array, size_t place) {
    const void *reals = run->function->ports[array].data;
    return real_size(run) == sizeof(double) ? ((const double *)reals)[place] : ((const float *)reals)[place];
}

static void array_set(const FunctionRun *run, uint32_t array, size_t place, double number) {
    void *reals = run->function->ports[array].data;
    if (real_size(run) == sizeof(double))
        ((double *)reals)[place] = number;
    else
        ((float *)reals)[place] = (float)number;
}

static double link_value(const FunctionRun *run, Link link, size_t row) {
    return link.coefficient * (link.array ? array_get(run, link.array, array_place(run, link, 0, row)) : 1);
}

typedef enum { PACK, UNPACK } Way;

/* Copies one row of a link between the tensor and its array. It adds only where it must, since 0 + -0 would
 * lose the sign of a zero. */
static void move_entries(const FunctionRun *run, Way way, bool add, Link link, size_t place,
                         double *numbers) {
    for (size_t i = 0; i < link.count; i++) {
        if (way == PACK) {
            double number = link.coefficient * numbers[i];
            array_set(run, link.array, place + i,
                      add ? array_get(run, link.array, place + i) + number : number);
        } else {
            double number = link.coefficient * (link.array ? array_get(run, link.array, place + i) : 1);
            numbers[i] = add ? numbers[i] + number : number;
        }
    }
}

/* Moves a whole tensor. Several entries may share one number, so cotangents and gradients, which follow the
 * links backwards, are added up. */
static void move(const FunctionRun *run, Way way, bool add, const Links *links, RowLayout layout,
                 size_t direction, double *numbers) {
    enum { ROWS_AT_ONCE = 64 }; /* A block of rows stays in the processor's cache for all links. */
    for (size_t first = 0; first < layout.rows; first += ROWS_AT_ONCE)
        for (size_t i = 0; i < links->count; i++)
            for (Link rest = links->items[i]; rest.count;) {
                Link part = rest;
                size_t room = layout.span - rest.entry % layout.span;
                if (part.count > room) part.count = (uint32_t)room;
                double *start = numbers + layout_place(layout, part.entry, 0);
                for (size_t row = first; row < layout.rows && row < first + ROWS_AT_ONCE; row++)
                    move_entries(run, way, add, part, array_place(run, part, direction, row),
                                 start + row * layout.span);
                rest.entry += part.count;
                rest.column += part.count;
                rest.count -= part.count;
            }
}

static gradyn_status reserve_numbers(const FunctionRun *run, size_t count, double **numbers,
                                     gradyn_error *error) {
    gradyn_status status =
        block_reserve(&run->function->call.numbers, count, sizeof(double), &run->function->call.tally, error);
    *numbers = run->function->call.numbers.data;
    return status;
}

/* Makes room for the arrays that are directed, or for the others, and clears them. */
static gradyn_status clear_arrays(const FunctionRun *run, bool directed, gradyn_error *error) {
    for (uint32_t number = 0; number < ARRAY_COUNT; number++) {
        const HostArray *array = &run->program->arrays[number];
        if (!array->domain || array->directed != directed) continue;
        Block *block = &run->function->arrays[number];
        size_t size = array->is_index ? sizeof(int32_t) : real_size(run);
        size_t count = run->invocation->rows[array->domain] * (directed ? run->invocation->directions : 1);
        count = count * array->stride + PLAN_ALIGNMENT / size;
        gradyn_status status = block_reserve(block, count, size, &run->function->call.tally, error);
        if (status) return status;
        run->function->ports[number].data = memset(block->data, 0, count * size);
    }
    return GRADYN_OK;
}

/* Fills an index array, and checks its range. `numbers` holds the input that the index is read from, or is
 * NULL if it is computed. */
static gradyn_status fill_index(const FunctionRun *run, const IndexSource *index, const double *numbers,
                                gradyn_error *error) {
    const Shape *shape = numbers ? &run->form->inputs[index->input] : NULL;
    RowLayout layout = shape ? layout_of(run, shape) : (RowLayout){0};
    double extent = (double)(index->key_rows ? index->key_rows : run->invocation->rows[index->target]);
    int32_t *rows = run->function->ports[index->array].data;
    for (size_t row = 0; row < run->invocation->rows[run->program->arrays[index->array].domain]; row++) {
        double position = link_value(run, index->source, row);
        if (shape) position *= numbers[layout_place(layout, index->source.entry, shape->domain ? row : 0)];
        if (!(position >= -extent && position < extent))
            return fail(error, GRADYN_BAD_ARGUMENT,
                        "%.400s: the index %.17g lies outside an axis of extent %.0f", index->place, position,
                        extent);
        rows[row] = (int32_t)(position < 0 ? position + extent : position);
    }
    return GRADYN_OK;
}

static gradyn_status pack_input(const FunctionRun *run, size_t input, gradyn_error *error) {
    const FunctionProgram *program = run->program;
    const gradyn_tensor *tensor = run->function->call.tensors[CALL_ARGUMENT][input];
    double *numbers;
    gradyn_status status = reserve_numbers(run, values_count(tensor), &numbers, error);
    if (status) return status;
    values_read(tensor, numbers);
    status = values_check_type(tensor, numbers, run->function->signature.inputs[input].type,
                               ONNX_INTEGER_LIMIT, error);
    for (size_t i = 0; !status && i < program->index_count; i++)
        if (program->indices[i].input == input)
            status = fill_index(run, &program->indices[i], numbers, error);
    if (!status)
        move(run, PACK, false, &program->inputs[input], layout_of(run, &run->form->inputs[input]), 0,
             numbers);
    return status;
}

static gradyn_status run_stage(const FunctionRun *run, size_t stage, gradyn_error *error) {
    const Runner *runner = &run->runners[stage];
    return runner->state ? runner->executable.device->invoke(runner->state, run->invocation, error)
                         : GRADYN_OK;
}

/* Packs the inputs, and runs every stage but the last. */
static gradyn_status prepare(const FunctionRun *run, gradyn_error *error) {
    const FunctionProgram *program = run->program;
    run->invocation->ports = run->function->ports;
    run->invocation->port_count = ARRAY_COUNT;
    run->invocation->directions = 1;
    gradyn_status status = clear_arrays(run, false, error);
    for (size_t i = 0; !status && i < run->function->signature.argument_count; i++)
        if (run->function->call.tensors[CALL_ARGUMENT][i]) status = pack_input(run, i, error);
    for (uint32_t domain = DOMAIN_FIRST_FREE; !status && domain < DOMAIN_LIMIT; domain++) {
        Link link = program->positions[domain];
        for (size_t row = 0; link.array && row < run->invocation->rows[domain]; row++)
            array_set(run, link.array, array_place(run, link, 0, row), (double)row);
    }
    for (size_t stage = 0; !status && stage < program->stage_count; stage++) {
        if (stage) status = run_stage(run, stage - 1, error);
        for (size_t i = 0; !status && i < program->index_count; i++) {
            const IndexSource *index = &program->indices[i];
            if (index->stages == stage && index->input == SIZE_MAX)
                status = fill_index(run, index, NULL, error);
        }
    }
    return status;
}

static gradyn_status run_last_stage(const FunctionRun *run, gradyn_error *error) {
    const FunctionProgram *program = run->program;
    gradyn_status status = run_stage(run, program->stage_count - 1, error);
    for (size_t i = 0; !status && i < program->condition_count; i++)
        if (link_value(run, program->conditions[i].faults, 0) != 0)
            status = fail(error, GRADYN_BAD_ARGUMENT, "%s", program->conditions[i].message);
    return status;
}

static bool is_reverse(const FunctionRun *run) { return run->program->derivative.mode == DERIVE_REVERSE; }

/* Whether the results go by input. */
static bool gives_gradients(const FunctionRun *run) {
    return is_reverse(run) || run->program->derivative.mode == DERIVE_HESSIAN;
}

static RowLayout seed_layout(const FunctionRun *run, size_t number) {
    return layout_of(run, &(is_reverse(run) ? run->form->outputs : run->form->inputs)[number]);
}

static RowLayout result_layout(const FunctionRun *run, size_t number) {
    return layout_of(run, &(gives_gradients(run) ? run->form->inputs : run->form->outputs)[number]);
}

/* Writes one direction of a result to the places first + i * stride of a tensor. */
static gradyn_status unpack(const FunctionRun *run, size_t number, size_t direction,
                            const gradyn_tensor *tensor, size_t first, size_t stride, gradyn_error *error) {
    RowLayout layout = result_layout(run, number);
    double *numbers;
    gradyn_status status = reserve_numbers(run, layout.size, &numbers, error);
    if (status) return status;
    memset(numbers, 0, layout.size * sizeof *numbers);
    move(run, UNPACK, gives_gradients(run), &run->program->results[number], layout, direction, numbers);
    return values_write(tensor, first, stride, numbers, layout.size, error);
}

/* Packs the call's tangents or its cotangents. `links` and `shapes` go by input or by output, as those do. */
static gradyn_status pack_role(const FunctionRun *run, CallRole role, const Links *links, const Shape *shapes,
                               gradyn_error *error) {
    const Callable *call = &run->function->call;
    for (size_t i = 0; i < call->derivative.count; i++) {
        const gradyn_tensor *tensor = call->tensors[role][i];
        if (!tensor) continue;
        double *numbers;
        gradyn_status status = reserve_numbers(run, values_count(tensor), &numbers, error);
        if (status) return status;
        values_read(tensor, numbers);
        move(run, PACK, role == CALL_COTANGENT, &links[i], layout_of(run, &shapes[i]), 0, numbers);
    }
    return GRADYN_OK;
}

static gradyn_status run_once(const FunctionRun *run, gradyn_error *error) {
    const Callable *call = &run->function->call;
    const gradyn_tensor **results = call->tensors[CALL_RESULT];
    const Links *seeds = run->program->seeds,
                *cotangents = is_reverse(run) ? seeds : run->program->cotangents;
    gradyn_status status = prepare(run, error);
    if (!status) status = clear_arrays(run, true, error);
    if (!status) status = pack_role(run, CALL_TANGENT, seeds, run->form->inputs, error);
    if (!status) status = pack_role(run, CALL_COTANGENT, cotangents, run->form->outputs, error);
    if (!status) status = run_last_stage(run, error);
    for (size_t i = 0; !status && i < call->derivative.count; i++)
        if (results[i]) status = unpack(run, i, 0, results[i], 0, 1, error);
    return status;
}

static size_t directions_at_once(const FunctionRun *run, size_t count) {
    const Plan *plan = run->runners[run->program->stage_count - 1].executable.plan;
    const Choice *choice = &run->function->call.jit.choice;
    size_t budget = choice->device->driver ? choice->facts.largest_allocation / 2 : DIRECTION_BYTES;
    budget = size_min(budget, DIRECTION_BYTES);
    return plan ? device_chunk(plan, run->invocation->rows, count, choice->device->driver, budget) : 1;
}

/* Direction d is entry first + d of the seed. */
static gradyn_status pack_unit_seeds(const FunctionRun *run, size_t seed, size_t first, gradyn_error *error) {
    RowLayout layout = seed_layout(run, seed);
    double *numbers;
    gradyn_status status = clear_arrays(run, true, error);
    if (status || (status = reserve_numbers(run, layout.size, &numbers, error))) return status;
    memset(numbers, 0, layout.size * sizeof *numbers);
    for (size_t direction = 0; direction < run->invocation->directions; direction++) {
        numbers[first + direction] = 1;
        move(run, PACK, is_reverse(run), &run->program->seeds[seed], layout, direction, numbers);
        numbers[first + direction] = 0;
    }
    return GRADYN_OK;
}

static gradyn_status run_jacobian(const FunctionRun *run, const Jacobian *jacobian, gradyn_error *error) {
    size_t count = jacobian->directions, most = directions_at_once(run, count);
    gradyn_status status = prepare(run, error);
    for (size_t first = 0; !status && first < count; first += most) {
        run->invocation->directions = size_min(count - first, most);
        if (!(status = pack_unit_seeds(run, jacobian->seed, first, error)))
            status = run_last_stage(run, error);
        for (size_t direction = 0; !status && direction < run->invocation->directions; direction++)
            status = unpack(run, jacobian->result, direction, &jacobian->tensor,
                            (first + direction) * jacobian->step, jacobian->stride, error);
    }
    return status;
}

/* Runs the call whose tensors have been taken. `jacobian` is NULL for any other call. */
static gradyn_status finish(gradyn_function *function, const Jacobian *jacobian, gradyn_error *error) {
    if (function->variant->arrays) return function_run_arrays(function, jacobian, error);
    JitProgram *program;
    gradyn_status status = function_program(function, &program, error);
    if (status) return status;
    FunctionRun run = {function, &function->variant->form, program->links, program->runners,
                       &function->invocation};
    fenv_t host = float_mode_enter();
    status = jacobian ? run_jacobian(&run, jacobian, error) : run_once(&run, error);
    float_mode_leave(host);
    return status;
}

static gradyn_status call(gradyn_function *function, DerivativeMode mode,
                          const gradyn_tensors given[CALL_ROLES], gradyn_error *error) {
    gradyn_status status = function_begin(function, mode, given, error);
    if (!status) status = callable_take(&function->call, given, error);
    return status ? status : finish(function, NULL, error);
}

gradyn_status gradyn_function_run(gradyn_function *function, gradyn_tensors inputs, gradyn_tensors outputs,
                                  gradyn_error *error) {
    gradyn_tensors given[CALL_ROLES] = {[CALL_ARGUMENT] = inputs, [CALL_RESULT] = outputs};
    return call(function, DERIVE_NONE, given, error);
}

gradyn_status gradyn_function_jvp(gradyn_function *function, gradyn_tensors inputs, gradyn_tensors tangents,
                                  gradyn_tensors output_tangents, gradyn_error *error) {
    gradyn_tensors given[CALL_ROLES] = {
        [CALL_ARGUMENT] = inputs, [CALL_TANGENT] = tangents, [CALL_RESULT] = output_tangents};
    return call(function, DERIVE_FORWARD, given, error);
}

gradyn_status gradyn_function_vjp(gradyn_function *function, gradyn_tensors inputs, gradyn_tensors cotangents,
                                  gradyn_tensors gradients, gradyn_error *error) {
    gradyn_tensors given[CALL_ROLES] = {
        [CALL_ARGUMENT] = inputs, [CALL_COTANGENT] = cotangents, [CALL_RESULT] = gradients};
    return call(function, DERIVE_REVERSE, given, error);
}

gradyn_status gradyn_function_hvp(gradyn_function *function, gradyn_tensors inputs, gradyn_tensors cotangents,
                                  gradyn_tensors tangents, gradyn_tensors products, gradyn_error *error) {
    gradyn_tensors given[CALL_ROLES] = {[CALL_ARGUMENT] = inputs,
                                        [CALL_COTANGENT] = cotangents,
                                        [CALL_TANGENT] = tangents,
                                        [CALL_RESULT] = products};
    return call(function, DERIVE_HESSIAN, given, error);
}

gradyn_status gradyn_function_jacobian(gradyn_function *function, gradyn_tensors inputs, const char *of,
                                       const char *by, gradyn_mode mode, const gradyn_tensor *tensor,
                                       gradyn_error *error) {
    Jacobian jacobian;
    gradyn_tensors given[CALL_ROLES] = {
        [CALL_ARGUMENT] = inputs, [CALL_TANGENT] = {&(gradyn_tensor){.name = by}, 1}};
    gradyn_status status = function_begin(function, DERIVE_NONE, given, error);
    if (!status) status = callable_take_jacobian(&function->call, of, by, mode, tensor, &jacobian, error);
    return status ? status : finish(function, &jacobian, error);
}
