/* A function's initializers: reading their stored values, and finding those that a call names. */
#include "api/function/function.h"

typedef struct {
    gradyn_function *function;
    size_t input;
} Decoding;

static void decode(Trap *trap, void *context) {
    const Decoding *decoding = context;
    Signature *signature = &decoding->function->signature;
    gradyn_tensor tensor = signature->inputs[decoding->input];
    Numbers numbers =
        wire_read_tensor(arena_create(trap), signature->file, signature->declared[decoding->input].stored)
            .numbers;
    if (numbers.count != values_count(&tensor))
        trap_raise(trap, GRADYN_BAD_MODEL, "the initializer '%.80s' has the shape %s but %zu numbers",
                   tensor.name, values_shape_text(&tensor).text, numbers.count);
    tensor.type = GRADYN_TYPE_FLOAT64;
    tensor.data = kept_add(trap, &signature->kept, numbers.items, numbers.count, sizeof(double));
    decoding->function->stored[decoding->input] = tensor;
}

static gradyn_status need_stored(gradyn_function *function, size_t input, gradyn_error *error) {
    if (function->stored[input].data) return GRADYN_OK;
    return jit_trap(&function->call.jit, COMPILE_MEMORY_LIMIT, decode, &(Decoding){function, input}, error);
}

/* Its number by input, or argument_count. */
static size_t find_initializer(const Signature *signature, const char *name) {
    size_t first = signature->input_count;
    return first + values_find(signature->inputs + first, signature->argument_count - first, name);
}

static gradyn_status check_name(const Signature *signature, const char *name, gradyn_error *error) {
    for (size_t i = 0; i < signature->constant_count; i++)
        if (!strcmp(signature->constants[i].tensor.name, name))
            return fail(error, GRADYN_BAD_ARGUMENT,
                        "'%.80s' is not among the function's inputs, since it is bound as a constant", name);
    size_t number = values_find(signature->unlisted, signature->unlisted_count, name);
    if (number == signature->unlisted_count) return GRADYN_OK;
    gradyn_type type = signature->unlisted[number].type;
    if (wire_type_size(type) && !values_are_real(type))
        return fail(error, GRADYN_BAD_ARGUMENT,
                    "the initializer '%.80s' holds integers (%s), and a call can name only a real one", name,
                    values_type_name(type));
    return fail(
        error, GRADYN_BAD_ARGUMENT,
        "the initializer '%.80s' is not a tensor of float32 or float64 with at most %d axes and %d entries",
        name, GRADYN_MAX_RANK, WIRE_NUMBER_LIMIT);
}

/* The call's tensors of one role, if they go by the names of inputs. */
static gradyn_tensors by_input(DerivativeMode mode, const gradyn_tensors given[CALL_ROLES], CallRole role) {
    bool by_output =
        role == CALL_COTANGENT || (role == CALL_RESULT && (mode == DERIVE_NONE || mode == DERIVE_FORWARD));
    return by_output || !given[role].items ? (gradyn_tensors){0} : given[role];
}

gradyn_status function_check_names(const gradyn_function *function, DerivativeMode mode,
                                   const gradyn_tensors given[CALL_ROLES], gradyn_error *error) {
    gradyn_status status = GRADYN_OK;
    for (CallRole role = 0; role < CALL_ROLES; role++) {
        gradyn_tensors tensors = by_input(mode, given, role);
        for (size_t i = 0; !status && i < tensors.count; i++)
            if (tensors.items[i].name)
                status = check_name(&function->signature, tensors.items[i].name, error);
    }
    return status;
}

gradyn_status function_promote(gradyn_function *function, const gradyn_tensors given[CALL_ROLES],
                               gradyn_error *error) {
    const Signature *signature = &function->signature;
    const gradyn_tensor **arguments = function->call.tensors[CALL_ARGUMENT];
    memset(function->promoted, 0, signature->argument_count);
    for (CallRole role = 0; role < CALL_ROLES; role++) {
        gradyn_tensors tensors = by_input(function->call.derivative.mode, given, role);
        for (size_t i = 0; i < tensors.count; i++) {
            if (!tensors.items[i].name) continue;
            size_t input = find_initializer(signature, tensors.items[i].name);
            if (input == signature->argument_count) continue;
            function->promoted[input] = true;
            if (arguments[input]) continue;
            gradyn_status status = need_stored(function, input, error);
            if (status) return status;
            arguments[input] = &function->stored[input];
        }
    }
    return GRADYN_OK;
}

gradyn_status gradyn_function_initializer(gradyn_function *function, const gradyn_tensor *value,
                                          gradyn_error *error) {
    if (!function || !value || !value->name)
        return fail(error, GRADYN_BAD_ARGUMENT, "the function, the initializer or its name is NULL");
    const Signature *signature = &function->signature;
    size_t input = find_initializer(signature, value->name);
    gradyn_status status = check_name(signature, value->name, error);
    if (!status && input == signature->argument_count)
        return fail(error, GRADYN_BAD_ARGUMENT, "'%.80s' is not among the function's initializers",
                    value->name);
    if (status || (status = values_check(value, "initializer", error)) ||
        (status = callable_check(value, &signature->inputs[input], "initializer", false, error)) ||
        (status = need_stored(function, input, error)))
        return status;
    return values_write(value, 0, 1, function->stored[input].data, values_count(value), error);
}
