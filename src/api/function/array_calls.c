/* The calls of a function that is an array program. Tensors of the type that it computes in are read where
 * they lie. */
#include "api/function/function.h"
#include "base/float_mode.h"
#include "compiler/front/onnx/call.h"

typedef struct {
    gradyn_function *function;
    const ArrayForm *form;
    const Derivative *derivative;
    ArrayCall call;
    ArrayData *inputs;
} ArrayCalling;

/* What a program keeps between calls. */
typedef struct {
    ArrayData *inputs, *outputs;
    size_t *room;
} ArrayLinks;

static size_t input_count(const Signature *signature) {
    return array_form_input(signature, CALL_COTANGENT, signature->output_count);
}

typedef struct {
    const gradyn_function *function;
    const Derivative *derivative;
} ArraySource;

static Plan *compile(Trap *trap, const Settings *settings, void *context) {
    const ArraySource *source = context;
    const Variant *variant = source->function->variant;
    function_warn_of_sizes(settings, variant);
    return array_form_compile(trap, settings, &source->function->signature, variant->arrays,
                              source->derivative);
}

static void make_program(Trap *trap, JitProgram *made, void *context) {
    gradyn_function *function = context;
    Jit *jit = &function->call.jit;
    const Signature *signature = &function->signature;
    const ArrayForm *form = function->variant->arrays;
    Recipe recipe = {jit_settings(jit, jit->options.precision), jit->key, compile,
                     &(ArraySource){function, &made->derivative}};
    sha256_add(&recipe.key, "arrays", sizeof "arrays");
    sha256_add(&recipe.key, form->promoted, signature->argument_count);
    for (size_t i = 0; form->fixed && i < signature->input_count; i++) {
        sha256_add(&recipe.key, &form->fixed[i].rank, sizeof(size_t));
        sha256_add(&recipe.key, form->fixed[i].shape, form->fixed[i].rank * sizeof(int64_t));
    }
    made->runners = KEEP(trap, &made->kept, Runner, 1);
    programs_add_runner(trap, jit, made, recipe);
    ArrayLinks *links = made->links = KEEP(trap, &made->kept, ArrayLinks, 1);
    links->inputs = KEEP(trap, &made->kept, ArrayData, input_count(signature));
    links->outputs = KEEP(trap, &made->kept, ArrayData, 1 + made->derivative.count);
    links->room = KEEP(trap, &made->kept, size_t,
                       PLAN_COUNT(made->runners->executable.plan, SECTION_ARRAY_BUFFERS, ArrayBuffer));
}

/* The type in which kernels hold an array. */
static gradyn_type stored_type(const gradyn_function *function, gradyn_type type) {
    if (!values_are_real(type)) return array_storage(type);
    return function->call.jit.options.precision == GRADYN_FLOAT64 ? GRADYN_TYPE_FLOAT64 : GRADYN_TYPE_FLOAT32;
}

static gradyn_type declared_type(const gradyn_function *function, CallRole role, size_t number) {
    return role == CALL_ARGUMENT ? function->signature.inputs[number].type : TYPE_REAL;
}

static bool lies_ready(const gradyn_tensor *tensor, gradyn_type declared, gradyn_type stored) {
    return tensor->type == stored && (values_are_real(declared) || declared == stored) &&
           (uintptr_t)tensor->data % wire_type_size(stored) == 0;
}

static gradyn_status as_doubles(gradyn_function *function, const gradyn_tensor *tensor, double **numbers,
                                gradyn_error *error) {
    gradyn_status status = block_reserve(&function->call.numbers, values_count(tensor), sizeof(double),
                                         &function->call.tally, error);
    *numbers = function->call.numbers.data;
    if (!status) values_read(tensor, *numbers);
    return status;
}

static gradyn_status convert_input(gradyn_function *function, const gradyn_tensor *tensor,
                                   gradyn_type declared, void *to, gradyn_error *error) {
    double *numbers;
    gradyn_tensor copy = *tensor;
    copy.type = stored_type(function, declared);
    copy.data = to;
    gradyn_status status = as_doubles(function, tensor, &numbers, error);
    if (!status) status = values_check_type(tensor, numbers, declared, ONNX_INTEGER_LIMIT, error);
    return status ? status : values_write(&copy, 0, 1, numbers, values_count(tensor), error);
}

/* Without `room` it only adds up the bytes that must be converted. */
static gradyn_status take_inputs(const ArrayCalling *calling, char *room, size_t *bytes,
                                 gradyn_error *error) {
    gradyn_function *function = calling->function;
    gradyn_status status = GRADYN_OK;
    *bytes = 0;
    for (CallRole role = 0; role < CALL_RESULT; role++)
        for (size_t i = 0; !status && i < calling->derivative->count; i++) {
            const gradyn_tensor *tensor = function->call.tensors[role][i];
            if (!tensor) continue;
            gradyn_type declared = declared_type(function, role, i), stored = stored_type(function, declared);
            ArrayData *input = &calling->inputs[array_form_input(&function->signature, role, i)];
            *input = (ArrayData){tensor->data, values_count(tensor) * wire_type_size(stored)};
            if (lies_ready(tensor, declared, stored)) continue;
            if (room) input->data = room + *bytes;
            if (room) status = convert_input(function, tensor, declared, room + *bytes, error);
            *bytes += size_round_up(input->bytes, BLOCK_ALIGNMENT);
        }
    return status;
}

/* Finds the program, and takes the tensors of the call under way. */
static gradyn_status begin(ArrayCalling *calling, gradyn_function *function, const Derivative *derivative,
                           gradyn_error *error) {
    JitProgram *program;
    gradyn_status status = programs_find(&function->call.jit, &function->variant->programs, derivative,
                                         make_program, function, &program, error);
    if (status) return status;
    const ArrayLinks *links = program->links;
    const ArrayForm *form = function->variant->arrays;
    size_t count = input_count(&function->signature), bytes;
    *calling = (ArrayCalling){function,
                              form,
                              &program->derivative,
                              {program->runners->executable.device, program->runners->state,
                               function->symbols, links->inputs, count, links->outputs, .room = links->room},
                              memset(links->inputs, 0, count * sizeof *links->inputs)};
    take_inputs(calling, NULL, &bytes, error);
    status = block_reserve(&function->converted, bytes, 1, &function->call.tally, error);
    return status ? status : take_inputs(calling, function->converted.data, &bytes, error);
}

static gradyn_status run(ArrayCalling *calling, gradyn_error *error) {
    gradyn_function *function = calling->function;
    const ArrayForm *form = calling->form;
    for (size_t i = 0; i < form->size_count && form->sizes[i].op == SIZE_SYMBOL; i++)
        function->symbols[i] = form->values[i];
    gradyn_status status = machine_run(&function->machine, &calling->call, error);
    if (status) return status;
    uint32_t fault =
        calling->call.fault ? calling->call.fault : *(const uint32_t *)calling->call.outputs[0].data;
    return fault
               ? fail(error, GRADYN_BAD_ARGUMENT, "%.400s: %s", function->call.jit.name, form->faults[fault])
               : GRADYN_OK;
}

/* Writes a result to the places first + i * stride of a tensor. */
static gradyn_status give(const ArrayCalling *calling, size_t number, const gradyn_tensor *tensor,
                          Jacobian places, size_t first, gradyn_error *error) {
    gradyn_function *function = calling->function;
    const ArrayData *output = calling->call.outputs + 1;
    for (size_t i = 0; i < number; i++)
        output += array_form_gives(&function->signature, calling->derivative, i);
    gradyn_type type = stored_type(
        function, calling->derivative->mode == DERIVE_NONE ? calling->form->outputs[number].type : TYPE_REAL);
    if (output->bytes != places.length * wire_type_size(type))
        return fail(error, GRADYN_BAD_ARGUMENT,
                    "'%.80s' has a length that depends on values, and changed with their rounding",
                    tensor->name);
    if (tensor->type == type && places.stride == 1) {
        if (output->bytes)
            memmove((char *)tensor->data + first * wire_type_size(type), output->data, output->bytes);
        return GRADYN_OK;
    }
    double *numbers;
    gradyn_status status =
        as_doubles(function, &(gradyn_tensor){NULL, type, 1, {(int64_t)places.length}, (void *)output->data},
                   &numbers, error);
    return status ? status : values_write(tensor, first, places.stride, numbers, places.length, error);
}

static gradyn_status run_once(ArrayCalling *calling, gradyn_error *error) {
    const gradyn_tensor **results = calling->function->call.tensors[CALL_RESULT];
    gradyn_status status = run(calling, error);
    for (size_t i = 0; !status && i < calling->derivative->count; i++)
        if (results[i])
            status = give(calling, i, results[i], (Jacobian){.length = values_count(results[i]), .stride = 1},
                          0, error);
    return status;
}

/* One run for each entry of the seed. */
static gradyn_status run_jacobian(ArrayCalling *calling, const Jacobian *jacobian, gradyn_error *error) {
    gradyn_function *function = calling->function;
    gradyn_type type = stored_type(function, TYPE_REAL);
    size_t bytes = jacobian->directions * wire_type_size(type);
    gradyn_status status = block_reserve(&function->seed, bytes, 1, &function->call.tally, error);
    if (status) return status;
    gradyn_tensor seed = {.type = type, .data = memset(function->seed.data, 0, bytes)};
    CallRole role = calling->derivative->mode == DERIVE_FORWARD ? CALL_TANGENT : CALL_COTANGENT;
    calling->inputs[array_form_input(&function->signature, role, jacobian->seed)] =
        (ArrayData){seed.data, bytes};
    for (size_t direction = 0; !status && direction < jacobian->directions; direction++) {
        values_write(&seed, direction, 1, &(double){1}, 1, NULL);
        if (!(status = run(calling, error)))
            status = give(calling, jacobian->result, &jacobian->tensor, *jacobian, direction * jacobian->step,
                          error);
        values_write(&seed, direction, 1, &(double){0}, 1, NULL);
    }
    return status;
}

gradyn_status function_run_arrays(gradyn_function *function, const Jacobian *jacobian, gradyn_error *error) {
    ArrayCalling calling;
    fenv_t host = float_mode_enter();
    gradyn_status status = begin(&calling, function, &function->call.derivative, error);
    if (!status) status = jacobian ? run_jacobian(&calling, jacobian, error) : run_once(&calling, error);
    float_mode_leave(host);
    return status;
}

gradyn_status function_measure_outputs(gradyn_function *function, gradyn_error *error) {
    const ArrayForm *form = function->variant->arrays;
    /* No flag of the call's derivative is set yet. */
    Derivative value = function->call.derivative;
    value.mode = DERIVE_NONE;
    ArrayCalling calling;
    fenv_t host = float_mode_enter();
    gradyn_status status = begin(&calling, function, &value, error);
    if (!status) status = run(&calling, error);
    float_mode_leave(host);
    for (size_t i = 0; !status && i < form->size_count && form->sizes[i].op == SIZE_SYMBOL; i++)
        form->values[i] = function->symbols[i];
    sizes_evaluate(form->sizes, form->size_count, form->values);
    return status;
}
