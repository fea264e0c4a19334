/* Kernels: reading one, and compiling its programs. */
#include "api/kernel/kernel.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/structs.h"

/* Returns whether any of the nests computes in float64. */
static bool read_chain(Trap *trap, const gradyn_kernel *kernel, size_t count, Chain *chain) {
    bool promote = kernel->call.jit.options.precision == GRADYN_FLOAT64, wide = false;
    for (size_t i = 0; i < count; i++) {
        chain_add(chain, lang_read_kernel(trap, &kernel->source, kernel->names[i], promote));
        wide |= chain->nests[i]->wide;
    }
    return wide;
}

static gradyn_status expect(const Callable *callable, bool output, size_t number, gradyn_tensor *like,
                            gradyn_error *error) {
    const gradyn_kernel *kernel = (const gradyn_kernel *)callable;
    like->rank = 1;
    like->shape[0] = (int64_t)kernel->lengths[number];
    if (!output || kernel->chain.parameters[number].written) return GRADYN_OK;
    return fail(error, GRADYN_BAD_ARGUMENT, "'%.80s' is no output: the kernel does not write it", like->name);
}

/* Only a nest notices a loop that would never end, and a GPU runs nests well. Clang would read headers that
 * the parser skips, and knows more macros, so a conditional must not depend on either. */
static bool is_slow(const gradyn_kernel *kernel, const Nest *nest) {
    const char *text = kernel->source.text;
    if (strstr(text, "endif") && (strstr(text, "include") || strstr(text, "__CUDA") || strstr(text, "__HIP")))
        return false;
    bool slow = false;
    for (size_t i = 0; i < nest->graph->nodes.count; i++)
        slow |= nest->graph->nodes.items[i]->domain > DOMAIN_THREADS;
    for (size_t i = 0; i < nest->arrays.count; i++) slow |= nest->arrays.items[i].role == NEST_MARKS;
    for (size_t i = 0; i < nest->faults.count; i++) slow &= nest->faults.items[i].kind != FAULT_ENDLESS;
    return slow && !kernel->call.jit.choice.device->driver;
}

static void open_kernel(Trap *trap, void *context) {
    gradyn_kernel *kernel = context;
    Callable *call = &kernel->call;
    Kept **kept = &call->jit.kept;
    jit_keep_options(trap, &call->jit);
    kernel->source =
        (Source){call->jit.name, kept_text(trap, kept, kernel->source.text), kernel->source.size};
    sha256_add(&call->jit.key, kernel->source.text, kernel->source.size + 1);
    Chain *chain = &kernel->chain;
    size_t nests = chain->count;
    for (size_t i = 0; i < nests && kernel->names[i]; i++) {
        kernel->names[i] = kept_text(trap, kept, kernel->names[i]);
        sha256_add(&call->jit.key, kernel->names[i], strlen(kernel->names[i]) + 1);
    }
    chain->count = 0;
    read_chain(trap, kernel, nests, chain);
    kernel->spans_blocks = chain->nests[0]->spans_blocks;
    kernel->prefers_sequence = is_slow(kernel, chain->nests[0]);
    chain->faults.items = kept_add(trap, kept, chain->faults.items, chain->faults.count, sizeof(Fault));
    size_t count = chain->parameter_count;
    Parameter *parameters = chain->parameters;
    gradyn_tensor *all = KEEP(trap, kept, gradyn_tensor, count),
                  *written = KEEP(trap, kept, gradyn_tensor, count);
    for (size_t i = 0; i < count; i++) {
        parameters[i].name = kept_text(trap, kept, parameters[i].name);
        all[i] = (gradyn_tensor){parameters[i].name, parameters[i].type, parameters[i].pointer,
                                 .shape = {-(int64_t)parameters[i].pointer}};
        if (parameters[i].written) written[kernel->written.count++] = all[i];
    }
    kernel->written.items = written;
    call->inputs = call->outputs = (gradyn_tensors){all, count};
    call->is_kernel = true;
    call->expect = expect;
    callable_prepare(trap, call);
}

gradyn_status kernel_create(const char *source, const char *const *names, size_t count,
                            const gradyn_options *options, gradyn_kernel_options own, gradyn_kernel **result,
                            gradyn_error *error) {
    gradyn_kernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel) return fail(error, GRADYN_NO_MEMORY, "out of memory for a kernel");
    kernel->source = (Source){NULL, source, strlen(source)};
    kernel->chain.count = count;
    memcpy((void *)kernel->names, (const void *)names, count * sizeof *names);
    Jit *jit = &kernel->call.jit;
    gradyn_status status = jit_open(jit, own.file ? own.file : "<kernel>", options, own.threads, NULL, error);
    if (!status) status = jit_trap(jit, LANG_MEMORY_LIMIT, open_kernel, kernel, error);
    if (status)
        gradyn_kernel_free(kernel);
    else
        *result = kernel;
    return status;
}

gradyn_status kernel_open_sequence(gradyn_kernel *kernel, const char *need, gradyn_error *error) {
    if (kernel->sequence) return GRADYN_OK;
    char path[PATH_MAX];
    gradyn_error cause;
    if (clang_find(path, &cause))
        return fail(error, cause.status, "%.300s: %s, and %s", kernel->source.file, need, cause.message);
    return sequence_create(&kernel->call.jit, kernel->source, kernel->names[0], &(gradyn_kernel_options){0},
                           &kernel->sequence, error);
}

/* `refusal` says why the parser could not take the kernel. */
static gradyn_status create_with_clang(Source source, const char *name, const gradyn_options *options,
                                       gradyn_kernel_options own, const gradyn_error *refusal,
                                       gradyn_kernel **result, gradyn_error *error) {
    char path[PATH_MAX];
    gradyn_error cause;
    if (clang_find(path, &cause)) {
        size_t length = error ? strlen((*error = *refusal).message) : 0;
        if (error)
            snprintf(error->message + length, sizeof error->message - length,
                     "\nclang takes more than gradyn's own parser, but %.300s", cause.message);
        return refusal->status;
    }
    gradyn_kernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel) return fail(error, GRADYN_NO_MEMORY, "out of memory for a kernel");
    Jit jit;
    gradyn_status status = jit_open(&jit, source.file, options, own.threads, NULL, error);
    if (!status) status = sequence_create(&jit, source, name, &own, &kernel->sequence, error);
    kernel->call.jit.choice = jit.choice;
    if (status)
        gradyn_kernel_free(kernel);
    else
        *result = kernel;
    return status;
}

/* Blames the first mention of the kernel's name, for what only clang can do. */
static void refuse_options(Source source, const char *name, gradyn_error *refusal) {
    char word[64];
    snprintf(word, sizeof word, "%.*s", name ? (int)strcspn(name, "<(;:") : 10, name ? name : "__global__");
    const char *found = strstr(source.text, word);
    source_fail(&source, found ? (size_t)(found - source.text) : 0, refusal, GRADYN_BAD_MODEL,
                "templates, sequences, folders of headers and macros from outside need clang");
}

gradyn_status gradyn_kernel_create(const char *source, const char *name, const gradyn_options *options,
                                   const gradyn_kernel_options *given, gradyn_kernel **result,
                                   gradyn_error *error) {
    if (!source || !result) return fail(error, GRADYN_BAD_ARGUMENT, "the source or the kernel is NULL");
    *result = NULL;
    gradyn_kernel_options own = {0};
    gradyn_status status = given ? STRUCT_READ(gradyn_kernel_options, file, &own, given, error) : GRADYN_OK;
    if (status) return status;
    Source text = {own.file ? own.file : "<kernel>", source, strlen(source)};
    gradyn_error refusal;
    if (sequence_is_named(name) || (own.include && *own.include) || (own.define && *own.define))
        refuse_options(text, name, &refusal);
    else if (!kernel_create(source, &name, 1, options, own, result, &refusal))
        return GRADYN_OK;
    if (refusal.status == GRADYN_BAD_MODEL)
        return create_with_clang(text, name, options, own, &refusal, result, error);
    if (error) *error = refusal;
    return refusal.status;
}

gradyn_status gradyn_kernel_configure(gradyn_kernel *kernel, const gradyn_kernel_setup *given,
                                      gradyn_error *error) {
    if (!kernel || !given) return fail(error, GRADYN_BAD_ARGUMENT, "the kernel or the setup is NULL");
    gradyn_kernel_setup setup = {0};
    gradyn_status status = STRUCT_READ(gradyn_kernel_setup, stream, &setup, given, error);
    if (status) return status;
    if (!setup.launches || !setup.count) return fail(error, GRADYN_BAD_ARGUMENT, "the setup has no launches");
    if (setup.on_device && !kernel->call.jit.choice.device->driver)
        return fail(error, GRADYN_BAD_ARGUMENT, "`on_device` needs a kernel that was created for a GPU");
    if (setup.stream && !setup.on_device)
        return fail(error, GRADYN_BAD_ARGUMENT, "a stream needs `on_device`");
    kernel->setup.count = 0;
    if ((status = block_reserve(&kernel->launches, setup.count, sizeof(gradyn_launch), &kernel->call.tally,
                                error)))
        return status;
    setup.launches = memcpy(kernel->launches.data, setup.launches, setup.count * sizeof(gradyn_launch));
    kernel->setup = setup;
    return GRADYN_OK;
}

void gradyn_kernel_free(gradyn_kernel *kernel) {
    if (!kernel) return;
    programs_free(kernel->programs);
    sequence_free(kernel->sequence);
    BLOCKS_FREE(&kernel->call.tally, &kernel->scratch, &kernel->launches);
    callable_clear(&kernel->call);
    free(kernel);
}

gradyn_status gradyn_kernel_describe(const gradyn_kernel *kernel, gradyn_kernel_info *info,
                                     gradyn_error *error) {
    if (!kernel) return fail(error, GRADYN_BAD_ARGUMENT, "the kernel is NULL");
    gradyn_kernel_info ours = {0, kernel->call.inputs, kernel->written, kernel->call.jit.compiles};
    const Sequence *sequence = kernel->sequence;
    if (sequence) ours.compiles += sequence->call.jit.compiles + sequence->checker.compiles;
    if (sequence && !kernel->chain.count)
        ours.parameters = sequence->call.inputs, ours.outputs = sequence->written;
    return STRUCT_WRITE(gradyn_kernel_info, compiles, info, &ours, error);
}

static Plan *compile(Trap *trap, const Settings *settings, void *context) {
    (void)context;
    return compile_nests(trap, settings, &(Plan){0});
}

static void make_program(Trap *trap, JitProgram *made, void *context) {
    gradyn_kernel *kernel = context;
    Jit *jit = &kernel->call.jit;
    Chain chain = {0};
    bool wide = read_chain(trap, kernel, kernel->chain.count, &chain);
    Recipe recipe = {jit_settings(jit, wide ? GRADYN_FLOAT64 : GRADYN_FLOAT32), .key = jit->key};
    recipe.settings.passes = chain_passes(&chain, made->derivative);
    if (recipe.settings.passes.count) recipe.compile = compile;
    size_t count = chain.ports.count;
    KernelPorts ports = {kept_add(trap, &made->kept, chain.ports.items, count, sizeof(NestArray)),
                         KEEP(trap, &made->kept, Port, count), count};
    made->links = kept_add(trap, &made->kept, &ports, 1, sizeof ports);
    made->runners = KEEP(trap, &made->kept, Runner, 1);
    programs_add_runner(trap, jit, made, recipe);
}

gradyn_status kernel_program(gradyn_kernel *kernel, JitProgram **program, gradyn_error *error) {
    return programs_find(&kernel->call.jit, &kernel->programs, &kernel->call.derivative, make_program, kernel,
                         program, error);
}
