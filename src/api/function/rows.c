/* The variants of a function that are row programs: choosing which axes of its inputs are rows, whose number
 * can change without another compile.
 *
 * Where the graph allows it, every dynamic axis is. A graph that mixes rows, or has a tensor with two such
 * axes, is traced again for the sizes of a call, with as many of them left variable as it allows. */
#include <stdlib.h>

#include "api/function/function.h"
#include "compiler/front/onnx/import.h"

enum {
    /* A fixed leading axis this long is worth a loop, if the graph treats its positions alike. */
    FEWEST_FIXED_ROWS = 16,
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

/* A number that is equal for axes that must have the same number of rows, or -1 if the axis is fixed. */
static int64_t size_tag(const Attempt *attempt, size_t input, size_t axis) {
    const Signature *signature = &attempt->function->signature;
    if (input >= signature->input_count) return -1;
    bool dynamic = signature_is_dynamic(signature, input, axis);
    if (attempt->choice == ROWS_DECLARED)
        return dynamic ? (int64_t)signature->declared[input].sizes[axis] : -1;
    int64_t extent = extent_of(attempt, input, axis);
    if (attempt->choice == ROWS_NONE || axis) return -1;
    if (attempt->choice == ROWS_LEADING) return dynamic ? extent : -1;
    size_t first = 0;
    while (!rank_of(attempt, first)) first++;
    bool worth = dynamic || (!signature_is_dynamic(signature, first, 0) && extent >= FEWEST_FIXED_ROWS);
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

static gradyn_status add_variant(gradyn_function *function, const gradyn_tensor *const *inputs,
                                 RowChoice first, RowChoice last, gradyn_error *error) {
    Variant *variant = NULL;
    gradyn_status status = make_variant(function, inputs, first, last, &variant, error);
    if (variant) function_add_variant(function, variant);
    return status;
}

void function_row_shape(const Shape *shape, const size_t *rows, gradyn_tensor *tensor) {
    tensor->rank = (size_t)shape->rank;
    for (int axis = 0; axis < shape->rank; axis++)
        tensor->shape[axis] =
            (int64_t)(shape->dims[axis] * (shape_grows(shape, axis) ? rows[shape->domain] : 1));
}

bool function_rows_serve(const FunctionForm *form, const gradyn_tensor *const *inputs, size_t count,
                         size_t *rows) {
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

static void check_operators(Trap *trap, void *context) {
    const Signature *signature = context;
    OnnxModel model = wire_read_model(arena_create(trap), signature->file);
    onnx_check_operators(trap, &model, signature->file);
}

gradyn_status function_first_rows(gradyn_function *function, gradyn_error *error) {
    bool has_sizes = signature_has_sizes(&function->signature);
    gradyn_status status =
        jit_trap(&function->call.jit, COMPILE_MEMORY_LIMIT, check_operators, &function->signature, error);
    if (status) return status;
    if (!signature_has_shapes(&function->signature))
        fail(&function->fixed_because, GRADYN_BAD_MODEL, "%.400s: an input declares no shape",
             function->call.jit.name);
    else
        add_variant(function, NULL, has_sizes ? ROWS_DECLARED : ROWS_FIRST,
                    has_sizes ? ROWS_DECLARED : ROWS_NONE, &function->fixed_because);
    return GRADYN_OK;
}

/* If tracing with fixed sizes fails in the same way, the sizes are not the cause. */
bool function_rows_never_serve(gradyn_function *function) {
    const gradyn_error *cause = &function->fixed_because;
    if (!signature_has_shapes(&function->signature)) return false;
    if (!signature_has_sizes(&function->signature) || cause->status != GRADYN_BAD_MODEL) return true;
    Variant *variant = NULL;
    gradyn_error trial;
    gradyn_status status = make_variant(function, NULL, ROWS_NONE, ROWS_NONE, &variant, &trial);
    function_free_variants(variant);
    return status && !strcmp(trial.message, cause->message);
}

/* If there is none, it makes the promoted initializers constants again one by one, to name the one that is at
 * fault. */
gradyn_status function_add_rows(gradyn_function *function, gradyn_error *error) {
    const Signature *signature = &function->signature;
    const gradyn_tensor *const *inputs = function->call.tensors[CALL_ARGUMENT];
    RowChoice first =
        !function->fixed_because.status && signature_has_sizes(signature) ? ROWS_DECLARED : ROWS_LEADING;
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
