/* Choosing the variant of a function that serves a call.
 *
 * A small graph whose tensors have one dynamic axis each is a row program. Any other is an array program.
 * Where that cannot be made for every size, either kind is traced for the sizes of a call. */
#include <stdlib.h>

#include "api/function/function.h"

enum { VARIANT_LIMIT = 32 };

void function_free_variants(Variant *variant) {
    while (variant) {
        Variant *next = variant->next;
        programs_free(variant->programs);
        kept_free(variant->kept);
        free(variant);
        variant = next;
    }
}

void function_add_variant(gradyn_function *function, Variant *variant) {
    variant->next = function->variants;
    function->variants = variant;
    Variant **end = &function->variants;
    for (size_t count = 0; *end && count < VARIANT_LIMIT; count++) end = &(*end)->next;
    function_free_variants(*end);
    *end = NULL;
}

static gradyn_type output_type(const gradyn_function *function, const Variant *variant, size_t output) {
    gradyn_type declared = function->signature.outputs[output].type;
    gradyn_type found = !variant          ? declared
                        : variant->arrays ? variant->arrays->outputs[output].type
                                          : (gradyn_type)variant->form.output_types[output];
    if (found && !values_are_real(found)) return found;
    if (values_are_real(declared)) return declared;
    return function->call.jit.options.precision == GRADYN_FLOAT64 ? GRADYN_TYPE_FLOAT64 : GRADYN_TYPE_FLOAT32;
}

gradyn_status function_expect(const Callable *callable, bool output, size_t number, gradyn_tensor *like,
                              gradyn_error *error) {
    (void)error;
    const gradyn_function *function = (const gradyn_function *)callable;
    const FunctionForm *form = &function->variant->form;
    const ArrayForm *arrays = function->variant->arrays;
    if (output) like->type = output_type(function, function->variant, number);
    if (arrays)
        function_array_shape(arrays, &(output ? arrays->outputs : arrays->inputs)[number], false, like);
    else
        function_row_shape(&(output ? form->outputs : form->inputs)[number], function->invocation.rows, like);
    return GRADYN_OK;
}

/* Without a variant, the outputs stay as the graph declares them. */
static void describe_outputs(gradyn_function *function, const Variant *variant) {
    Signature *signature = &function->signature;
    const FunctionForm *form = variant && !variant->arrays ? &variant->form : NULL;
    bool has_sizes = signature_has_sizes(signature);
    for (size_t i = 0; i < signature->input_count; i++)
        function->call.tensors[CALL_ARGUMENT][i] = &signature->inputs[i];
    size_t rows[DOMAIN_LIMIT] = {0};
    if (form && !has_sizes)
        function_rows_serve(form, function->call.tensors[CALL_ARGUMENT], signature->input_count, rows);
    for (size_t i = 0; i < signature->output_count; i++) {
        gradyn_tensor *output = &signature->outputs[i];
        output->type = output_type(function, variant, i);
        if (variant && variant->arrays)
            function_array_shape(variant->arrays, &variant->arrays->outputs[i], true, output);
        if (!form) continue;
        function_row_shape(&form->outputs[i], rows, output);
        if (has_sizes && form->outputs[i].domain) output->shape[form->outputs[i].axis] = -1;
    }
}

gradyn_status function_first_variant(gradyn_function *function, gradyn_error *error) {
    const char *only_arrays = getenv("GRADYN_ONLY_ARRAYS");
    function->needs_arrays = function->signature.is_from_jax || (only_arrays && *only_arrays);
    Variant *arrays = NULL;
    gradyn_error cause;
    gradyn_status status = signature_has_shapes(&function->signature)
                               ? function_trace_arrays(function, NULL, NULL, &arrays, &cause)
                               : GRADYN_OK;
    if (status && (status != GRADYN_BAD_MODEL || function->needs_arrays))
        return fail(error, status, "%s", cause.message);
    if (!function->needs_arrays && !(arrays && arrays->arrays->is_large)) {
        status = function_first_rows(function, error);
        const gradyn_error *fault = &function->fixed_because;
        if (!status && fault->status && (fault->status != GRADYN_BAD_MODEL || !arrays) &&
            function_rows_never_serve(function))
            status = fail(error, fault->status, "%s", fault->message);
        if (status || function->variants) function_free_variants(arrays), arrays = NULL;
        if (status) return status;
    }
    if (arrays) function_add_variant(function, arrays);
    function->prefers_arrays = arrays || function->needs_arrays;
    describe_outputs(function, function->variants);
    return GRADYN_OK;
}

/* Checks that an axis agrees with the earlier axes of its name. */
static gradyn_status check_size(const gradyn_function *function, size_t input, size_t axis,
                                gradyn_error *error) {
    const Signature *signature = &function->signature;
    const gradyn_tensor *tensor = function->call.tensors[CALL_ARGUMENT][input];
    const Declared *declared = &signature->declared[input];
    for (size_t other = 0; other <= input; other++)
        for (size_t at = 0; at < signature->inputs[other].rank; at++) {
            const gradyn_tensor *earlier = function->call.tensors[CALL_ARGUMENT][other];
            if (!signature_is_dynamic(signature, other, at) ||
                signature->declared[other].sizes[at] != declared->sizes[axis])
                continue;
            if (earlier->shape[at] == tensor->shape[axis]) return GRADYN_OK;
            return fail(error, GRADYN_BAD_ARGUMENT,
                        "the size '%.80s' is %lld in '%.80s', but %lld in '%.80s'",
                        declared->size_names[axis], (long long)earlier->shape[at], earlier->name,
                        (long long)tensor->shape[axis], tensor->name);
        }
    return GRADYN_OK;
}

static gradyn_status check_input(const gradyn_function *function, size_t input, gradyn_error *error) {
    const gradyn_tensor *tensor = function->call.tensors[CALL_ARGUMENT][input],
                        *declared = &function->signature.inputs[input];
    bool has_shape = function->signature.declared[input].has_shape;
    bool fits = !has_shape || tensor->rank == declared->rank;
    gradyn_status status = GRADYN_OK;
    for (size_t axis = 0; fits && !status && axis < tensor->rank; axis++) {
        if (tensor->shape[axis] >= INT32_MAX)
            return fail(error, GRADYN_BAD_ARGUMENT, "an axis of '%.80s' is longer than %d", tensor->name,
                        INT32_MAX - 1);
        if (has_shape && declared->shape[axis] < 0)
            status = check_size(function, input, axis, error);
        else if (has_shape)
            fits = tensor->shape[axis] == declared->shape[axis];
    }
    if (fits) return status;
    return fail(error, GRADYN_BAD_ARGUMENT, "the %s '%.80s' has the shape %s, but the graph takes %s",
                input < function->signature.input_count ? "input" : "initializer", tensor->name,
                values_shape_text(tensor).text, values_shape_text(declared).text);
}

/* Sets function->variant, or NULL if none serves. `guess` gets the reason why an array program for every size
 * does not.
 */
static gradyn_status find_variant(gradyn_function *function, gradyn_error *guess, gradyn_error *error) {
    const Signature *signature = &function->signature;
    for (function->variant = function->variants; function->variant;
         function->variant = function->variant->next) {
        const Variant *variant = function->variant;
        if (memcmp(variant->form.promoted, function->promoted, signature->argument_count) != 0) continue;
        bool serves =
            !variant->arrays && function_rows_serve(&variant->form, function->call.tensors[CALL_ARGUMENT],
                                                    signature->input_count, function->invocation.rows);
        gradyn_status status =
            variant->arrays ? function_arrays_serve(function, variant->arrays, &serves, guess) : GRADYN_OK;
        if (status) return fail(error, status, "%s", guess->message);
        if (serves) break;
    }
    return GRADYN_OK;
}

/* Named initializers are worth an array program, in which a product with them is still a product of matrices.
 */
static gradyn_status add_for_call(gradyn_function *function, const gradyn_error *guess, gradyn_error *error) {
    const Signature *signature = &function->signature;
    bool is_general = !guess->status && signature_has_shapes(signature);
    if (!function->prefers_arrays &&
        !(memchr(function->promoted, true, signature->argument_count) && signature_has_shapes(signature)))
        return function_add_rows(function, error);
    Variant *variant;
    gradyn_error cause;
    gradyn_status status = function_trace_arrays(
        function, is_general ? NULL : function->call.tensors[CALL_ARGUMENT],
        guess->status ? guess->message : "an input that declares no shape", &variant, &cause);
    if (!status) function_add_variant(function, variant);
    if (status == GRADYN_BAD_MODEL && !function->needs_arrays) return function_add_rows(function, error);
    return status
               ? fail(error, status == GRADYN_BAD_MODEL ? GRADYN_BAD_ARGUMENT : status, "%s", cause.message)
               : GRADYN_OK;
}

gradyn_status function_begin(gradyn_function *function, DerivativeMode mode,
                             const gradyn_tensors given[CALL_ROLES], gradyn_error *error) {
    if (!function) return fail(error, GRADYN_BAD_ARGUMENT, "the function is NULL");
    const gradyn_tensor *const *inputs = function->call.tensors[CALL_ARGUMENT];
    gradyn_status status = function_check_names(function, mode, given, error);
    if (!status) status = callable_begin(&function->call, mode, given[CALL_ARGUMENT], error);
    if (!status) status = function_promote(function, given, error);
    for (size_t i = 0; !status && i < function->signature.argument_count; i++)
        if (inputs[i]) status = check_input(function, i, error);
    /* A variant for every size may be added, and then one for these. */
    for (int search = 0; !status; search++) {
        gradyn_error guess;
        guess.status = GRADYN_OK;
        if ((status = find_variant(function, &guess, error)) || function->variant) break;
        status = search < 2 ? add_for_call(function, &guess, error)
                            : fail(error, GRADYN_INTERNAL_ERROR, "a function was traced for other sizes");
    }
    if (status) return status;
    const ArrayForm *arrays = function->variant->arrays;
    return arrays && arrays->has_measured_outputs ? function_measure_outputs(function, error) : GRADYN_OK;
}
