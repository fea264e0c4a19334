/* Choosing which axes of a function's inputs are rows, whose number can change without another compile.
 *
 * Where the graph allows it, every dynamic axis is. A graph that mixes rows, or has a tensor with two such
 * axes, is traced again for the sizes of a call, with as many of them left variable as it allows. */
#include <stdlib.h>

#include "api/function/function.h"

enum {
    /* A fixed leading axis this long is worth a loop, if the graph treats its positions alike. */
    FEWEST_FIXED_ROWS = 16,
    VARIANT_LIMIT = 32,
    TRIAL_SIZE = 2
};

/* Which axes to take as rows, from the most general choice to the least. */
typedef enum {
    ROWS_DECLARED, /* Every dynamic axis, by its name. */
    ROWS_LEADING,  /* Every dynamic leading axis. Those of equal extent are one size. */
    ROWS_FIRST,    /* The leading axes that have the extent of the first one. */
    ROWS_NONE
} RowChoice;

typedef struct {
    const gradyn_function *function;
    const gradyn_tensor *const
        *inputs; /* NULL for the declared ones, with TRIAL_SIZE for any dynamic size. */
    RowChoice choice;
    Variant *variant;
    const char *fixed_because; /* Why the declared sizes will not do, or NULL. */
} Attempt;

static int64_t extent_of(const Attempt *attempt, size_t input, size_t axis) {
    int64_t declared = attempt->function->signature.inputs[input].shape[axis];
    return attempt->inputs ? attempt->inputs[input]->shape[axis] : declared < 0 ? TRIAL_SIZE : declared;
}

static size_t rank_of(const Attempt *attempt, size_t input) {
    return attempt->inputs ? attempt->inputs[input]->rank : attempt->function->signature.inputs[input].rank;
}

static bool is_dynamic(const Signature *signature, size_t input, size_t axis) {
    return !signature->declared[input].has_shape || signature->inputs[input].shape[axis] < 0;
}

/* A number that is equal for axes that must have the same number of rows, or -1 if the axis is fixed. */
static int64_t size_tag(const Attempt *attempt, size_t input, size_t axis) {
    const Signature *signature = &attempt->function->signature;
    if (input >= signature->input_count) return -1;
    bool dynamic = is_dynamic(signature, input, axis);
    if (attempt->choice == ROWS_DECLARED)
        return dynamic ? (int64_t)signature->declared[input].sizes[axis] : -1;
    int64_t extent = extent_of(attempt, input, axis);
    if (attempt->choice == ROWS_NONE || axis) return -1;
    if (attempt->choice == ROWS_LEADING) return dynamic ? extent : -1;
    size_t first = 0;
    while (!rank_of(attempt, first)) first++;
    bool worth = dynamic || (!is_dynamic(signature, first, 0) && extent >= FEWEST_FIXED_ROWS);
    return worth && extent == extent_of(attempt, first, 0) ? extent : -1;
}

static Shape choose_shape(Trap *trap, const Attempt *attempt, size_t input, int64_t *tags) {
    const Signature *signature = &attempt->function->signature;
    FunctionForm *form = &attempt->variant->form;
    Shape shape = {.rank = (int)rank_of(attempt, input), .inner = 1};
    trap_place(trap, "input '%.80s'", signature->inputs[input].name);
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t tag = size_tag(attempt, input, (size_t)axis);
        shape.dims[axis] = tag < 0 ? (size_t)extent_of(attempt, input, (size_t)axis) : 1;
        if (tag < 0) continue;
        uint32_t size = 0;
        while (size < form->size_count && tags[size] != tag) size++;
        if (shape.domain) trap_raise(trap, GRADYN_BAD_MODEL, "it has more than one dynamic axis");
        if (DOMAIN_FIRST_FREE + size == DOMAIN_LIMIT)
            trap_raise(trap, GRADYN_BAD_MODEL, "the graph has too many dynamic sizes");
        if (size == form->size_count) {
            const char *name = signature->declared[input].size_names[axis];
            tags[form->size_count++] = tag;
            form->size_names[size] = name ? name : "rows";
        }
        shape.domain = DOMAIN_FIRST_FREE + size;
        shape.axis = axis;
    }
    return shape;
}

static void trace_variant(Trap *trap, void *context) {
    const Attempt *attempt = context;
    const Signature *signature = &attempt->function->signature;
    Kept **kept = &attempt->variant->kept;
    FunctionForm *form = &attempt->variant->form;
    int64_t tags[DOMAIN_LIMIT] = {0};
    if (attempt->fixed_because)
        attempt->variant->fixed_because = kept_text(trap, kept, attempt->fixed_because);
    form->promoted =
        kept_add(trap, kept, attempt->function->promoted, signature->argument_count, sizeof(bool));
    form->inputs = KEEP(trap, kept, Shape, signature->argument_count);
    for (size_t i = 0; i < signature->argument_count; i++)
        if (i < signature->input_count || form->promoted[i])
            form->inputs[i] = choose_shape(trap, attempt, i, tags);
    trap_place(trap, "%s", "");
    /* With no rows this choice is the same as ROWS_NONE, which is tried in any case. */
    if (!form->size_count && (attempt->choice == ROWS_LEADING || attempt->choice == ROWS_FIRST))
        trap_raise(trap, GRADYN_BAD_MODEL, "it has no rows");
    const Trace *trace = trace_function(trap, signature, form);
    form->outputs = KEEP(trap, kept, Shape, signature->output_count);
    form->output_types = KEEP(trap, kept, TensorType, signature->output_count);
    for (size_t i = 0; i < signature->output_count; i++) {
        form->outputs[i] = trace->outputs[i].shape;
        form->output_types[i] = trace->outputs[i].type;
    }
}

void function_free_variants(Variant *variant) {
    while (variant) {
        Variant *next = variant->next;
        programs_free(variant->programs);
        kept_free(variant->kept);
        free(variant);
        variant = next;
    }
}

/* Traces the graph for each choice from `first` to `last` until one succeeds, with the initializers that the
 * function has marked as promoted. */
static gradyn_status make_variant(const gradyn_function *function, const gradyn_tensor *const *inputs,
                                  RowChoice first, RowChoice last, Variant **made, gradyn_error *error) {
    gradyn_status status = GRADYN_BAD_MODEL;
    gradyn_error cause = {0}, declared = function->fixed_because;
    for (RowChoice choice = first; status == GRADYN_BAD_MODEL && choice <= last; choice++) {
        Attempt attempt = {function, inputs, choice, calloc(1, sizeof(Variant)),
                           declared.status ? declared.message : NULL};
        if (!attempt.variant) return fail(error, GRADYN_NO_MEMORY, "out of memory for a function");
        if (!(status =
                  jit_trap(&function->call.jit, COMPILE_MEMORY_LIMIT, trace_variant, &attempt, &cause))) {
            *made = attempt.variant;
            return GRADYN_OK;
        }
        function_free_variants(attempt.variant);
        if (choice == ROWS_DECLARED) declared = cause;
    }
    /* The later choices may have failed merely because the call has many rows. */
    return fail(error, status, "%s",
                (first == ROWS_DECLARED && status == GRADYN_BAD_MODEL ? &declared : &cause)->message);
}

/* Puts such a variant at the head of the list. The oldest variants beyond the limit are dropped. */
static gradyn_status add_variant(gradyn_function *function, const gradyn_tensor *const *inputs,
                                 RowChoice first, RowChoice last, gradyn_error *error) {
    Variant *variant = NULL;
    gradyn_status status = make_variant(function, inputs, first, last, &variant, error);
    if (!variant) return status;
    variant->next = function->variants;
    function->variants = variant;
    Variant **end = &function->variants;
    for (size_t count = 0; *end && count < VARIANT_LIMIT; count++) end = &(*end)->next;
    function_free_variants(*end);
    *end = NULL;
    return GRADYN_OK;
}

static gradyn_type output_type(const gradyn_function *function, const FunctionForm *form, size_t output) {
    gradyn_type declared = function->signature.outputs[output].type;
    if (form && form->output_types[output] != TENSOR_REAL) return (gradyn_type)form->output_types[output];
    if (values_are_real(declared) || (!form && declared)) return declared;
    return function->call.jit.options.precision == GRADYN_FLOAT64 ? GRADYN_TYPE_FLOAT64 : GRADYN_TYPE_FLOAT32;
}

/* Sets the extents of the whole tensor, where the domains have so many rows. */
static void whole_shape(const Shape *shape, const size_t *rows, gradyn_tensor *tensor) {
    tensor->rank = (size_t)shape->rank;
    for (int axis = 0; axis < shape->rank; axis++)
        tensor->shape[axis] =
            (int64_t)(shape->dims[axis] * (shape_grows(shape, axis) ? rows[shape->domain] : 1));
}

gradyn_status function_expect(const Callable *callable, bool output, size_t number, gradyn_tensor *like,
                              gradyn_error *error) {
    (void)error;
    const gradyn_function *function = (const gradyn_function *)callable;
    const FunctionForm *form = &function->variant->form;
    if (output) like->type = output_type(function, form, number);
    whole_shape(&(output ? form->outputs : form->inputs)[number], function->invocation.rows, like);
    return GRADYN_OK;
}

/* Whether the form fits the shapes of these inputs. If so, `rows` gets the number of rows of each domain. */
static bool serves(const FunctionForm *form, const gradyn_tensor *const *inputs, size_t count, size_t *rows) {
    bool known[DOMAIN_LIMIT] = {0};
    memset(rows, 0, DOMAIN_LIMIT * sizeof *rows);
    rows[DOMAIN_SYSTEMS] = 1;
    for (size_t i = 0; i < count; i++) {
        const Shape *shape = &form->inputs[i];
        if (inputs[i]->rank != (size_t)shape->rank) return false;
        for (int axis = 0; axis < shape->rank; axis++) {
            size_t extent = (size_t)inputs[i]->shape[axis];
            bool grows = shape_grows(shape, axis);
            if (grows && !known[shape->domain]) rows[shape->domain] = extent;
            known[shape->domain] |= grows;
            if (extent != (grows ? rows[shape->domain] : shape->dims[axis])) return false;
        }
    }
    return true;
}

/* Without a form, the outputs stay as the graph declares them. */
static void describe_outputs(gradyn_function *function, const FunctionForm *form, bool has_sizes) {
    Signature *signature = &function->signature;
    for (size_t i = 0; i < signature->input_count; i++)
        function->call.tensors[CALL_ARGUMENT][i] = &signature->inputs[i];
    size_t rows[DOMAIN_LIMIT] = {0};
    if (form && !has_sizes) serves(form, function->call.tensors[CALL_ARGUMENT], signature->input_count, rows);
    for (size_t i = 0; i < signature->output_count; i++) {
        gradyn_tensor *output = &signature->outputs[i];
        output->type = output_type(function, form, i);
        if (!form) continue;
        whole_shape(&form->outputs[i], rows, output);
        if (has_sizes && form->outputs[i].domain) output->shape[form->outputs[i].axis] = -1;
    }
}

static bool has_dynamic_axis(const Signature *signature) {
    for (size_t i = 0; i < signature->input_count; i++)
        for (size_t axis = 0; axis < signature->inputs[i].rank; axis++)
            if (is_dynamic(signature, i, axis)) return true;
    return false;
}

gradyn_status function_first_variant(gradyn_function *function, gradyn_error *error) {
    const Signature *signature = &function->signature;
    bool has_shapes = true, has_sizes = has_dynamic_axis(signature);
    for (size_t i = 0; i < signature->input_count; i++) has_shapes &= signature->declared[i].has_shape;
    gradyn_error *cause = &function->fixed_because, trial;
    if (!has_shapes)
        fail(cause, GRADYN_BAD_MODEL, "%.400s: an input declares no shape", function->call.jit.name);
    else
        add_variant(function, NULL, has_sizes ? ROWS_DECLARED : ROWS_FIRST,
                    has_sizes ? ROWS_DECLARED : ROWS_NONE, cause);
    if (has_shapes && cause->status) {
        /* If tracing with fixed sizes fails in the same way, the sizes are not the cause, and no call could
         * succeed. */
        bool lasting = !has_sizes || cause->status != GRADYN_BAD_MODEL ||
                       (add_variant(function, NULL, ROWS_NONE, ROWS_NONE, &trial) &&
                        !strcmp(trial.message, cause->message));
        if (lasting) return fail(error, cause->status, "%s", cause->message);
        function_free_variants(function->variants);
        function->variants = NULL;
    }
    describe_outputs(function, cause->status ? NULL : &function->variants->form, has_sizes);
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
            if (!is_dynamic(signature, other, at) ||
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

/* Adds a variant for the call under way. If there is none, it makes the promoted initializers constants again
 * one by one, to name the one that is at fault. */
static gradyn_status add_for_call(gradyn_function *function, gradyn_error *error) {
    const Signature *signature = &function->signature;
    const gradyn_tensor *const *inputs = function->call.tensors[CALL_ARGUMENT];
    RowChoice first =
        !function->fixed_because.status && has_dynamic_axis(signature) ? ROWS_DECLARED : ROWS_LEADING;
    gradyn_error cause, next;
    gradyn_status status = add_variant(function, inputs, first, ROWS_NONE, &cause);
    for (size_t i = signature->input_count; status == GRADYN_BAD_MODEL && i < signature->argument_count;
         i++) {
        if (!function->promoted[i]) continue;
        function->promoted[i] = false;
        Variant *variant = NULL;
        status = make_variant(function, inputs, first, ROWS_NONE, &variant, &next);
        function_free_variants(variant);
        if (!status) {
            /* The importer's advice is for inputs. */
            char *advice = strstr(cause.message, "; bind the inputs");
            if (advice) *advice = 0;
            return fail(error, GRADYN_BAD_ARGUMENT,
                        "the initializer '%.80s' must stay a constant, so it takes no new value and has no "
                        "derivative: %s",
                        signature->inputs[i].name, cause.message);
        }
        cause = next;
    }
    return status ? fail(error, status, "%s", cause.message) : GRADYN_OK;
}

gradyn_status function_begin(gradyn_function *function, DerivativeMode mode,
                             const gradyn_tensors given[CALL_ROLES], gradyn_error *error) {
    if (!function) return fail(error, GRADYN_BAD_ARGUMENT, "the function is NULL");
    const Signature *signature = &function->signature;
    const gradyn_tensor *const *inputs = function->call.tensors[CALL_ARGUMENT];
    gradyn_status status = function_check_names(function, mode, given, error);
    if (!status) status = callable_begin(&function->call, mode, given[CALL_ARGUMENT], error);
    if (!status) status = function_promote(function, given, error);
    for (size_t i = 0; !status && i < signature->argument_count; i++)
        if (inputs[i]) status = check_input(function, i, error);
    /* The second search finds the variant that has just been added. */
    for (int search = 0; !status; search++) {
        for (function->variant = function->variants; function->variant;
             function->variant = function->variant->next) {
            const FunctionForm *form = &function->variant->form;
            if (!memcmp(form->promoted, function->promoted, signature->argument_count) &&
                serves(form, inputs, signature->input_count, function->invocation.rows))
                return GRADYN_OK;
        }
        status = search ? fail(error, GRADYN_INTERNAL_ERROR, "a function was traced for other sizes")
                        : add_for_call(function, error);
    }
    return status;
}
