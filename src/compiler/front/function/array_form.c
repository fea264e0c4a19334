/* Lowers a function's graph to an array program, and takes its derivatives. */
#include "compiler/front/function/array_form.h"

#include "compiler/front/arrays/import.h"

/* From so many entries in the fixed axes of one array on, loops beat unrolled code. */
enum { LARGE_ARRAY = 4096 };

typedef struct {
    Arrays *arrays;
    ArrayImport import;
    Array *arguments; /* By input. An initializer that is not promoted has none. */
} ArrayTrace;

static Dims fixed_dims(Arrays *arrays, const gradyn_tensor *tensor) {
    Dims dims = {0};
    for (size_t axis = 0; axis < tensor->rank; axis++)
        dims_add(arrays, &dims, expr_integer(arrays->exprs, tensor->shape[axis]));
    return dims;
}

/* Symbol n is the size that the signature numbers n. */
static Dims input_dims(Arrays *arrays, const Signature *signature, const ArrayForm *form, size_t input,
                       Expr *symbols) {
    if (form->fixed && input < signature->input_count) return fixed_dims(arrays, &form->fixed[input]);
    const Declared *declared = &signature->declared[input];
    Dims dims = fixed_dims(arrays, &signature->inputs[input]);
    for (int axis = 0; axis < dims.rank; axis++) {
        if (signature->inputs[input].shape[axis] >= 0) continue;
        Expr *symbol = &symbols[declared->sizes[axis]];
        if (!symbol->id)
            *symbol = expr_symbol(arrays->exprs, (SizeSymbol){.name = declared->size_names[axis]});
        dims.at[axis] = *symbol;
    }
    return dims;
}

/* Each promoted initializer gets a port of its own, whose array takes the place of the stored one. */
static void trace_arrays(Trap *trap, const Signature *signature, const ArrayForm *form, ArrayTrace *trace) {
    Arrays *arrays = trace->arrays = arrays_create(trap);
    Arena *arena = arrays->arena;
    OnnxModel *model = NEW(arena, OnnxModel, 1);
    *model = wire_read_model(arena, signature->file);
    Array *ports = NEW(arena, Array, model->inputs.count + signature->argument_count);
    Expr *symbols = NEW(arena, Expr, signature->input_count * GRADYN_MAX_RANK);
    trace->arguments = NEW(arena, Array, signature->argument_count);
    for (size_t i = 0; i < signature->argument_count; i++) {
        size_t port = signature->declared[i].port;
        if (i >= signature->input_count && !form->promoted[i]) continue;
        trap_place(trap, "input '%.80s'", signature->inputs[i].name);
        if (i >= signature->input_count) {
            PUSH(arena, model->inputs, (OnnxPort){.name = model->initializers.items[port].name});
            port = model->inputs.count - 1;
        }
        ports[port] = trace->arguments[i] =
            array_input(arrays, arrays_type_of(arrays, signature->inputs[i].type),
                        input_dims(arrays, signature, form, i, symbols), (uint32_t)i);
    }
    for (const Bound *bound = signature->constants; bound < signature->constants + signature->constant_count;
         bound++)
        ports[bound->port] = array_constant(arrays, arrays_type_of(arrays, bound->tensor.type),
                                            fixed_dims(arrays, &bound->tensor), bound->tensor.data);
    trace->import = (ArrayImport){model, signature->file, ports, .is_from_jax = signature->is_from_jax,
                                  .needs_loops = trace->import.needs_loops};
    arrays_import(arrays, &trace->import);
}

static bool is_large(const Arrays *arrays) {
    bool *from_inputs = NEW(arrays->arena, bool, arrays->nodes.count);
    for (size_t id = 1; id < arrays->nodes.count; id++) {
        const ArrayNode *node = arrays->nodes.items[id];
        from_inputs[id] = node->kind == ARRAY_INPUT || node->kind == ARRAY_CARRY;
        for (uint32_t i = 0; i < node->operands; i++) from_inputs[id] |= from_inputs[node->args[i].id];
        double size = 1, extent;
        for (int axis = 0; axis < node->dims.rank; axis++)
            if (expr_is_number(arrays->exprs, node->dims.at[axis], &extent)) size *= extent;
        if ((from_inputs[id] && size >= LARGE_ARRAY) ||
            (node->loop && node->loop->turns.id && !array_is_short(arrays, node->loop->turns)))
            return true;
    }
    return false;
}

static ArrayShape *keep_shapes(const Arrays *arrays, SizeProgram *sizes, Kept **kept, const Array *list,
                               size_t count) {
    ArrayShape *shapes = KEEP(arrays->trap, kept, ArrayShape, count);
    for (size_t i = 0; i < count; i++) {
        const ArrayNode *node = array_node(arrays, list[i]);
        shapes[i] = (ArrayShape){node->type, .rank = (size_t)node->dims.rank};
        for (int axis = 0; axis < node->dims.rank; axis++)
            shapes[i].extents[axis] = sizes_add(sizes, node->dims.at[axis]);
    }
    return shapes;
}

void array_form_trace(Trap *trap, const Signature *signature, ArrayForm *form, Kept **kept) {
    ArrayTrace trace = {.import.needs_loops = &form->needs_loops};
    trace_arrays(trap, signature, form, &trace);
    const Arrays *arrays = trace.arrays;
    SizeProgram sizes = sizes_begin(arrays->exprs, arrays->arena);
    form->is_large = is_large(arrays);
    form->inputs = keep_shapes(arrays, &sizes, kept, trace.arguments, signature->argument_count);
    form->outputs = keep_shapes(arrays, &sizes, kept, trace.import.outputs, signature->output_count);
    for (const ArrayShape *shape = form->outputs; shape < form->outputs + signature->output_count; shape++)
        for (size_t axis = 0; axis < shape->rank; axis++)
            form->has_measured_outputs |= sizes.steps.items[shape->extents[axis]].measures != 0;
    form->demands = KEEP(trap, kept, FormDemand, arrays->demands.count);
    for (const SizeDemand *demand = arrays->demands.items;
         demand < arrays->demands.items + arrays->demands.count; demand++)
        if (!expr_node(arrays->exprs, demand->truth)->measures)
            form->demands[form->demand_count++] =
                (FormDemand){sizes_add(&sizes, demand->truth), demand->fault, demand->is_guess};
    form->faults = KEEP(trap, kept, const char *, arrays->faults.count);
    for (size_t i = 0; i < arrays->faults.count; i++)
        form->faults[i] = kept_text(trap, kept, arrays->faults.items[i]);
    form->size_count = sizes.steps.count;
    form->sizes = kept_add(trap, kept, sizes.steps.items, form->size_count, sizeof *form->sizes);
    form->values = KEEP(trap, kept, int64_t, form->size_count);
}

bool array_form_gives(const Signature *signature, const Derivative *derivative, size_t number) {
    switch (derivative->mode) {
    case DERIVE_NONE: return number < signature->output_count;
    case DERIVE_FORWARD: return derivative->of[number];
    case DERIVE_REVERSE: return derivative->by[number];
    default: return derivative->products[number];
    }
}

/* The arrays whose flags are set, by number, with none in the other places. */
static Array *chosen(const ArrayTrace *trace, const Array *all, const bool *flags, size_t count) {
    Array *list = NEW(trace->arrays->arena, Array, count);
    for (size_t i = 0; i < count; i++)
        if (flags[i]) list[i] = all[i];
    return list;
}

static Array *seeds_for(const ArrayTrace *trace, const Signature *signature, CallRole role, const Array *list,
                        size_t count) {
    Array *seeds = NEW(trace->arrays->arena, Array, count);
    for (size_t i = 0; i < count; i++)
        if (list[i].id)
            seeds[i] = array_input(trace->arrays, TYPE_REAL, array_dims(trace->arrays, list[i]),
                                   (uint32_t)array_form_input(signature, role, i));
    return seeds;
}

/* By number. A Hessian's product is the tangent of a gradient. */
static const Array *derive(const ArrayTrace *trace, const Signature *signature,
                           const Derivative *derivative) {
    Arrays *arrays = trace->arrays;
    size_t count = derivative->count;
    Array *of = chosen(trace, trace->import.outputs, derivative->of, count),
          *by = chosen(trace, trace->arguments, derivative->by, count);
    Array *results = NEW(arrays->arena, Array, count), *likes = of;
    if (derivative->mode != DERIVE_FORWARD) {
        likes = derivative->mode == DERIVE_HESSIAN
                    ? chosen(trace, trace->arguments, derivative->products, count)
                    : by;
        array_reverse(arrays, of, seeds_for(trace, signature, CALL_COTANGENT, of, count), count, likes,
                      results, count);
        of = arena_copy(arrays->arena, results, count, sizeof *results);
    }
    if (derivative->mode != DERIVE_REVERSE)
        array_forward(arrays, by, seeds_for(trace, signature, CALL_TANGENT, by, count), count, of, results,
                      count);
    for (size_t i = 0; i < count; i++)
        if (likes[i].id) results[i] = rule_or_zeros(arrays, results[i], likes[i]);
    return results;
}

Plan *array_form_compile(Trap *trap, const Settings *settings, const Signature *signature,
                         const ArrayForm *form, const Derivative *derivative) {
    ArrayTrace trace = {.import.needs_loops = &(bool){false}};
    trace_arrays(trap, signature, form, &trace);
    Arrays *arrays = trace.arrays;
    /* What a derivative demands follows from what its function does. */
    size_t demands = arrays->demands.count;
    const Array *results =
        derivative->mode == DERIVE_NONE ? trace.import.outputs : derive(&trace, signature, derivative);
    ArrayList outputs = {0};
    PUSH(arrays->arena, outputs, trace.import.fault);
    for (size_t i = 0; i < derivative->count; i++)
        if (array_form_gives(signature, derivative, i)) PUSH(arrays->arena, outputs, results[i]);
    return compile_arrays(settings, arrays, demands, outputs.items, outputs.count);
}
