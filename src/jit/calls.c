/* What the calls of functions and kernels share: matching a caller's named tensors, and checking them. */
#include "jit/calls.h"

#include "compiler/front/onnx/wire.h"

void callable_prepare(Trap *trap, Callable *callable) {
    Kept **kept = &callable->jit.kept;
    size_t count = size_max(callable->inputs.count, callable->outputs.count);
    for (int role = 0; role < CALL_ROLES; role++)
        callable->tensors[role] = KEEP(trap, kept, const gradyn_tensor *, count);
    callable->derivative =
        derivative_over(DERIVE_NONE, false, KEEP(trap, kept, bool, DERIVATIVE_SETS *count), count);
}

void callable_clear(Callable *callable) {
    block_free(&callable->numbers, &callable->tally);
    kept_free(callable->jit.kept);
}

static gradyn_status find(const Callable *callable, bool output, const char *word, const char *name,
                          size_t *number, gradyn_error *error) {
    gradyn_tensors declared = output ? callable->outputs : callable->inputs;
    if ((*number = values_find(declared.items, declared.count, name)) < declared.count) return GRADYN_OK;
    return fail(error, GRADYN_BAD_ARGUMENT, "the %s '%.80s' is not among the %s", word, name,
                callable->is_kernel  ? "kernel's parameters"
                : output             ? "function's outputs"
                : callable->optional ? "function's inputs or initializers"
                                     : "function's inputs");
}

/* Files each tensor under the input or the output that it names. `word` says what it is, in messages. */
static gradyn_status sort(Callable *callable, gradyn_tensors given, CallRole role, bool output,
                          const char *word, gradyn_error *error) {
    for (size_t i = 0, number; i < given.count; i++) {
        if (!given.items || !given.items[i].name)
            return fail(error, GRADYN_BAD_ARGUMENT, "%s %zu or its name is NULL", word, i);
        const gradyn_tensor *tensor = &given.items[i];
        gradyn_status status = find(callable, output, word, tensor->name, &number, error);
        if (status || (status = values_check(tensor, word, error))) return status;
        if (callable->tensors[role][number])
            return fail(error, GRADYN_BAD_ARGUMENT, "the %s '%.80s' is given twice", word, tensor->name);
        callable->tensors[role][number] = tensor;
    }
    return GRADYN_OK;
}

const Derivative *callable_ask(Callable *callable, DerivativeMode mode) {
    Derivative *derivative = &callable->derivative;
    bool *flags = memset(derivative->of, 0, DERIVATIVE_SETS * derivative->count);
    *derivative = derivative_over(mode, false, flags, derivative->count);
    return derivative;
}

gradyn_status callable_begin(Callable *callable, DerivativeMode mode, gradyn_tensors arguments,
                             gradyn_error *error) {
    size_t count = callable_ask(callable, mode)->count;
    for (int role = 0; role < CALL_ROLES; role++)
        memset((void *)callable->tensors[role], 0, count * sizeof(void *));
    const char *word = callable->is_kernel ? "argument" : "input";
    gradyn_status status = sort(callable, arguments, CALL_ARGUMENT, false, word, error);
    for (size_t i = 0; !status && i < callable->inputs.count - callable->optional; i++)
        if (!callable->tensors[CALL_ARGUMENT][i])
            return fail(error, GRADYN_BAD_ARGUMENT, "the %s '%.80s' is missing", word,
                        callable->inputs.items[i].name);
    return status;
}

static gradyn_status expect(const Callable *callable, bool output, size_t number, const char *word,
                            gradyn_tensor *like, gradyn_error *error) {
    *like = (output ? callable->outputs : callable->inputs).items[number];
    gradyn_status status = callable->expect(callable, output, number, like, error);
    if (status || callable->derivative.mode == DERIVE_NONE || values_are_real(like->type)) return status;
    return fail(error, GRADYN_BAD_ARGUMENT, "'%.80s' holds integers (%s), so it has no %s", like->name,
                values_type_name(like->type), word);
}

gradyn_status callable_check(const gradyn_tensor *tensor, const gradyn_tensor *like, const char *word,
                             bool in_place, gradyn_error *error) {
    if (!in_place && values_are_real(like->type) ? !values_are_real(tensor->type)
                                                 : tensor->type != like->type)
        return fail(error, GRADYN_BAD_ARGUMENT, "the %s '%.80s' is %s, but %s %s", word, like->name,
                    values_type_name(tensor->type), in_place ? "its parameter is" : "it must be of type",
                    !in_place && values_are_real(like->type) ? "float32 or float64"
                                                             : values_type_name(like->type));
    if (in_place && values_count(tensor) != values_count(like))
        return fail(error, GRADYN_BAD_ARGUMENT, "the %s '%.80s' has %zu elements, and its argument %zu", word,
                    like->name, values_count(tensor), values_count(like));
    if (in_place && (uintptr_t)tensor->data % wire_type_size(tensor->type))
        return fail(error, GRADYN_BAD_ARGUMENT, "the data of the %s '%.80s' are not aligned", word,
                    like->name);
    if (!in_place && (tensor->rank != like->rank ||
                      memcmp(tensor->shape, like->shape, like->rank * sizeof *like->shape) != 0))
        return fail(error, GRADYN_BAD_ARGUMENT, "the %s '%.80s' must have the shape %s, not %s", word,
                    like->name, values_shape_text(like).text, values_shape_text(tensor).text);
    return GRADYN_OK;
}

gradyn_status callable_take(Callable *callable, const gradyn_tensors given[CALL_ROLES], gradyn_error *error) {
    const Derivative *derivative = &callable->derivative;
    typedef struct {
        const char *word;
        bool *flags;
    } RoleMeaning;
    const RoleMeaning results[] = {[DERIVE_NONE] = {"output", derivative->of},
                                   [DERIVE_FORWARD] = {"output tangent", derivative->of},
                                   [DERIVE_REVERSE] = {"gradient", derivative->by},
                                   [DERIVE_HESSIAN] = {"product", derivative->products}};
    const RoleMeaning meanings[CALL_ROLES] = {[CALL_TANGENT] = {"tangent", derivative->by},
                                              [CALL_COTANGENT] = {"cotangent", derivative->of},
                                              [CALL_RESULT] = results[derivative->mode]};
    gradyn_status status = GRADYN_OK;
    for (CallRole role = 0; !status && role < CALL_ROLES; role++) {
        RoleMeaning meaning = meanings[role];
        bool output = meaning.flags == derivative->of;
        if (!meaning.word || !given[role].count) continue;
        status = sort(callable, given[role], role, output, meaning.word, error);
        for (size_t i = 0; !status && i < derivative->count; i++) {
            const gradyn_tensor *tensor = callable->tensors[role][i];
            gradyn_tensor like;
            /* Without a derivative no flag is set, so that one program serves whichever outputs are asked
             * for. */
            meaning.flags[i] = tensor && derivative->mode != DERIVE_NONE;
            if (tensor && !(status = expect(callable, output, i, meaning.word, &like, error)))
                status = callable_check(tensor, &like, meaning.word, callable->is_kernel, error);
        }
    }
    return status;
}

gradyn_status callable_take_jacobian(Callable *callable, const char *of, const char *by, gradyn_mode mode,
                                     const gradyn_tensor *tensor, Jacobian *jacobian, gradyn_error *error) {
    if (!of || !by || !tensor) return fail(error, GRADYN_BAD_ARGUMENT, "a name or the Jacobian is NULL");
    if (mode != GRADYN_FORWARD && mode != GRADYN_REVERSE)
        return fail(error, GRADYN_BAD_ARGUMENT, "%d is not a mode", (int)mode);
    bool forward = mode == GRADYN_FORWARD;
    callable->derivative.mode = forward ? DERIVE_FORWARD : DERIVE_REVERSE;
    size_t output, input;
    gradyn_tensor rows, columns;
    gradyn_status status = find(callable, true, "output", of, &output, error);
    if (status || (status = find(callable, false, "input", by, &input, error)) ||
        (status = expect(callable, true, output, "Jacobian", &rows, error)) ||
        (status = expect(callable, false, input, "Jacobian", &columns, error)))
        return status;
    callable->derivative.of[output] = callable->derivative.by[input] = true;
    size_t height = values_count(&rows), width = values_count(&columns);
    *jacobian = forward ? (Jacobian){*tensor, input, output, width, height, .step = 1, .stride = width}
                        : (Jacobian){*tensor, output, input, height, width, .step = width, .stride = 1};
    jacobian->tensor.name = of;
    gradyn_tensor like = {of, GRADYN_TYPE_FLOAT64, 2, .shape = {(int64_t)height, (int64_t)width}};
    status = values_check(&jacobian->tensor, "Jacobian of", error);
    return status ? status : callable_check(&jacobian->tensor, &like, "Jacobian of", false, error);
}
