/* Plain functions: loading one, describing it, and compiling its programs. */
#include "api/function/function.h"

#include <stdlib.h>

#include "base/structs.h"
#include "compiler/front/onnx/external.h"
#include "plan/compiled.h"

static void hash_source(Sha256 *key, const Signature *signature) {
    sha256_add(key, "function", sizeof "function");
    sha256_add(key, &signature->is_from_jax, sizeof(bool));
    sha256_add(key, &signature->file.size, sizeof(size_t));
    sha256_add(key, signature->file.bytes, signature->file.size);
    for (size_t i = 0; i < signature->constant_count; i++) {
        const gradyn_tensor *tensor = &signature->constants[i].tensor;
        size_t head[] = {signature->constants[i].port, tensor->rank};
        sha256_add(key, head, sizeof head);
        sha256_add(key, tensor->shape, tensor->rank * sizeof *tensor->shape);
        sha256_add(key, tensor->data, values_count(tensor) * sizeof(double));
    }
}

typedef struct {
    gradyn_function *function;
    Bytes file;
    gradyn_tensors constants;
} Opening;

static void open_function(Trap *trap, void *context) {
    const Opening *opening = context;
    Callable *call = &opening->function->call;
    Signature *signature = &opening->function->signature;
    jit_keep_options(trap, &call->jit);
    if (compiled_recognise(opening->file.bytes, opening->file.size))
        trap_raise(trap, GRADYN_BAD_MODEL,
                   "it is a compiled potential, and a function needs ONNX or StableHLO");
    signature_read(trap, signature, opening->file, opening->constants);
    trap_place(trap, "%s", "");
    jit_check_opset(trap, &call->jit, signature->file);
    hash_source(&call->jit.key, signature);
    call->inputs = (gradyn_tensors){signature->inputs, signature->argument_count};
    call->optional = signature->argument_count - signature->input_count;
    call->outputs = (gradyn_tensors){signature->outputs, signature->output_count};
    call->expect = function_expect;
    callable_prepare(trap, call);
    opening->function->stored = KEEP(trap, &signature->kept, gradyn_tensor, signature->argument_count);
    opening->function->promoted = KEEP(trap, &signature->kept, bool, signature->argument_count);
    opening->function->symbols =
        KEEP(trap, &signature->kept, int64_t, signature->input_count * GRADYN_MAX_RANK + SIZE_MOST_MEASURES);
}

gradyn_status gradyn_function_load_bytes(const char *name, const void *bytes, size_t size,
                                         const gradyn_options *options,
                                         const gradyn_function_options *function_options,
                                         gradyn_function **result, gradyn_error *error) {
    if (!result || (!bytes && size))
        return fail(error, GRADYN_BAD_ARGUMENT, "the function or its bytes are NULL");
    *result = NULL;
    gradyn_function_options own = {0};
    gradyn_status status =
        function_options ? STRUCT_READ(gradyn_function_options, constants, &own, function_options, error)
                         : GRADYN_OK;
    if (status) return status;
    gradyn_function *function = calloc(1, sizeof *function);
    if (!function) return fail(error, GRADYN_NO_MEMORY, "out of memory for a function");
    Jit *jit = &function->call.jit;
    Opening opening = {function, {bytes ? bytes : "", size}, own.constants};
    status = jit_open(jit, name ? name : "the function", options, own.threads, NULL, error);
    if (!status) status = jit_trap(jit, COMPILE_MEMORY_LIMIT, open_function, &opening, error);
    if (!status) status = function_first_variant(function, error);
    if (status)
        gradyn_function_free(function);
    else
        *result = function;
    return status;
}

gradyn_status gradyn_function_load(const char *path, const gradyn_options *options,
                                   const gradyn_function_options *function_options,
                                   gradyn_function **function, gradyn_error *error) {
    if (!path || !function) return fail(error, GRADYN_BAD_ARGUMENT, "the path or the function is NULL");
    *function = NULL;
    void *bytes;
    size_t size;
    gradyn_status status = onnx_read_file(path, LARGEST_MODEL, &bytes, &size, error);
    if (status) return status;
    status = gradyn_function_load_bytes(path, bytes, size, options, function_options, function, error);
    free(bytes);
    return status;
}

void gradyn_function_free(gradyn_function *function) {
    if (!function) return;
    function_free_variants(function->variants);
    for (int array = 0; array < ARRAY_COUNT; array++)
        block_free(&function->arrays[array], &function->call.tally);
    BLOCKS_FREE(&function->call.tally, &function->converted, &function->seed);
    machine_clear(&function->machine);
    callable_clear(&function->call);
    kept_free(function->signature.kept);
    free(function);
}

gradyn_status gradyn_function_describe(const gradyn_function *function, gradyn_function_info *info,
                                       gradyn_error *error) {
    if (!function) return fail(error, GRADYN_BAD_ARGUMENT, "the function is NULL");
    const Callable *call = &function->call;
    const Signature *signature = &function->signature;
    gradyn_function_info ours = {
        .inputs = {signature->inputs, signature->input_count},
        .outputs = call->outputs,
        .compiles = call->jit.compiles,
        .initializers = {signature->inputs + signature->input_count, call->optional}};
    return STRUCT_WRITE(gradyn_function_info, compiles, info, &ours, error);
}

gradyn_status gradyn_function_shape(const gradyn_function *function, gradyn_tensors inputs,
                                    gradyn_tensor *output, gradyn_error *error) {
    if (!function || !output || !output->name)
        return fail(error, GRADYN_BAD_ARGUMENT, "the function, the output or its name is NULL");
    const Signature *signature = &function->signature;
    size_t number = values_find(signature->outputs, signature->output_count, output->name);
    if (number == signature->output_count)
        return fail(error, GRADYN_BAD_ARGUMENT, "'%.80s' is no output of the function", output->name);
    /* The function's meaning stays the same, but it may have to be traced for these sizes. */
    gradyn_tensors given[CALL_ROLES] = {[CALL_ARGUMENT] = inputs};
    gradyn_status status = function_begin((gradyn_function *)function, DERIVE_NONE, given, error);
    return status ? status : function_expect(&function->call, true, number, output, error);
}

typedef struct {
    gradyn_function *function;
    const Trace *trace;
    OutputList outputs;
} StageSource;

void function_warn_of_sizes(const Settings *settings, const Variant *variant) {
    if (variant->fixed_because)
        compile_notify(settings, GRADYN_WARNING, "other sizes may need another compile, because of %s",
                       variant->fixed_because);
}

static Plan *compile_stage(Trap *trap, const Settings *settings, void *context) {
    (void)trap;
    const StageSource *stage = context;
    function_warn_of_sizes(settings, stage->function->variant);
    return compile_program(settings, &stage->trace->frame, stage->outputs.items, stage->outputs.count);
}

static void make_program(Trap *trap, JitProgram *made, void *context) {
    gradyn_function *function = context;
    Jit *jit = &function->call.jit;
    const Signature *signature = &function->signature;
    const FunctionForm *form = &function->variant->form;
    Trace *trace = trace_function(trap, signature, form);
    FunctionProgram *program = made->links = KEEP(trap, &made->kept, FunctionProgram, 1);
    program->kept = &made->kept;
    program->derivative = made->derivative;
    program->precision = program_needs_float64(trace, signature) ? GRADYN_FLOAT64 : jit->options.precision;
    Recipe recipe = {jit_settings(jit, program->precision), .key = jit->key};
    for (const Shape *shape = form->inputs; shape < form->inputs + signature->input_count; shape++) {
        size_t head[] = {(size_t)shape->rank, shape->domain, (size_t)shape->axis};
        sha256_add(&recipe.key, head, sizeof head);
        sha256_add(&recipe.key, shape->dims, (size_t)shape->rank * sizeof *shape->dims);
    }
    sha256_add(&recipe.key, form->promoted, signature->argument_count);
    const OutputList *outputs = program_build(program, trace, signature, recipe.settings.target);
    made->runners = KEEP(trap, &made->kept, Runner, program->stage_count);
    for (size_t stage = 0; stage < program->stage_count; stage++) {
        recipe.compile = outputs[stage].count ? compile_stage : NULL;
        recipe.context = &(StageSource){function, trace, outputs[stage]};
        programs_add_runner(trap, jit, made, recipe);
    }
}

gradyn_status function_program(gradyn_function *function, JitProgram **program, gradyn_error *error) {
    return programs_find(&function->call.jit, &function->variant->programs, &function->call.derivative,
                         make_program, function, program, error);
}
