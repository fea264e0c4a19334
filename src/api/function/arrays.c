/* The variants of a function that are array programs: adding one, and telling which calls it serves. */
#include <stdlib.h>

#include "api/function/function.h"

typedef struct {
    const gradyn_function *function;
    const gradyn_tensor *const *inputs;
    const char *fixed_because;
    Variant *variant;
} ArrayAttempt;

static void trace_variant(Trap *trap, void *context) {
    const ArrayAttempt *attempt = context;
    const Signature *signature = &attempt->function->signature;
    Variant *variant = attempt->variant;
    ArrayForm *form = variant->arrays = KEEP(trap, &variant->kept, ArrayForm, 1);
    form->promoted = variant->form.promoted =
        kept_add(trap, &variant->kept, attempt->function->promoted, signature->argument_count, sizeof(bool));
    if (attempt->inputs) {
        gradyn_tensor *fixed = KEEP(trap, &variant->kept, gradyn_tensor, signature->input_count);
        for (size_t i = 0; i < signature->input_count; i++) fixed[i] = *attempt->inputs[i];
        form->fixed = fixed;
        variant->fixed_because = kept_text(trap, &variant->kept, attempt->fixed_because);
    }
    array_form_trace(trap, signature, form, &variant->kept);
}

gradyn_status function_trace_arrays(gradyn_function *function, const gradyn_tensor *const *inputs,
                                    const char *fixed_because, Variant **made, gradyn_error *error) {
    ArrayAttempt attempt = {function, inputs, fixed_because, calloc(1, sizeof(Variant))};
    if (!attempt.variant) return fail(error, GRADYN_NO_MEMORY, "out of memory for a function");
    gradyn_status status =
        jit_trap(&function->call.jit, COMPILE_MEMORY_LIMIT, trace_variant, &attempt, error);
    function->needs_arrays |= attempt.variant->arrays && attempt.variant->arrays->needs_loops;
    if (status) function_free_variants(attempt.variant);
    *made = status ? NULL : attempt.variant;
    return status;
}

gradyn_status function_arrays_serve(const gradyn_function *function, const ArrayForm *form, bool *serves,
                                    gradyn_error *error) {
    const gradyn_tensor *const *inputs = function->call.tensors[CALL_ARGUMENT];
    const char *name = function->call.jit.name;
    *serves = false;
    for (size_t i = 0; i < form->size_count && form->sizes[i].op == SIZE_SYMBOL; i++) form->values[i] = 0;
    for (size_t i = 0; i < function->signature.input_count; i++) {
        const gradyn_tensor *fixed = form->fixed ? &form->fixed[i] : inputs[i];
        if (fixed->rank != inputs[i]->rank ||
            memcmp(fixed->shape, inputs[i]->shape, fixed->rank * sizeof *fixed->shape) != 0)
            return GRADYN_OK;
        for (size_t axis = 0; axis < fixed->rank; axis++)
            form->values[form->inputs[i].extents[axis]] = fixed->shape[axis];
    }
    if (!sizes_evaluate(form->sizes, form->size_count, form->values))
        return fail(error, GRADYN_BAD_ARGUMENT,
                    "%.400s: the sizes of this call are too large to be multiplied", name);
    for (const FormDemand *demand = form->demands; demand < form->demands + form->demand_count; demand++) {
        if (form->values[demand->truth]) continue;
        gradyn_status status =
            fail(error, GRADYN_BAD_ARGUMENT, "%.400s: %s", name, form->faults[demand->fault]);
        return demand->is_guess ? GRADYN_OK : status;
    }
    *serves = true;
    return GRADYN_OK;
}

void function_array_shape(const ArrayForm *form, const ArrayShape *shape, bool is_described,
                          gradyn_tensor *tensor) {
    tensor->rank = shape->rank;
    for (size_t axis = 0; axis < shape->rank; axis++) {
        const SizeStep *size = &form->sizes[shape->extents[axis]];
        tensor->shape[axis] = !is_described               ? form->values[shape->extents[axis]]
                              : size->op == SIZE_CONSTANT ? size->constant
                                                          : -1;
    }
}
