/* Loading a potential, from its source or from a compiled model; and writing a compiled model. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "api/potential/check.h"
#include "api/potential/terms.h"
#include "base/block.h"
#include "compiler/front/onnx/external.h"
#include "compiler/front/stablehlo/stablehlo.h"
#include "embedded.h"
#include "jit/jit.h"
#include "plan/compiled.h"
#include "runtime/cpu/cc_target.h"

typedef struct {
    Jit jit;
    Compiled file; /* All zero unless the model is a compiled one. */
    Source source; /* An ONNX graph, which StableHLO is translated to, or the text of a kernel. */
    Executable executable;
    char outputs[COMPILED_LONGEST_OUTPUTS]; /* Those of the file, and then the others that are asked for. */
} Loading;

/* Appends the names that the list lacks, with commas between them. Returns false if they do not fit. */
static bool add_names(char *list, size_t room, const char *names) {
    for (size_t length; names && *(names += strspn(names, ", ")); names += length) {
        length = strcspn(names, ", ");
        char *at = list;
        while (*(at += *at == ',') && (strcspn(at, ",") != length || memcmp(at, names, length) != 0))
            at += strcspn(at, ",");
        if (*at) continue;
        if (strlen(list) + 1 + length >= room) return false;
        sprintf(at, "%s%.*s", *list ? "," : "", (int)length, names);
    }
    return true;
}

static void translate(Trap *trap, void *context) {
    Loading *loading = context;
    Bytes graph =
        stablehlo_translate(arena_create(trap), (Bytes){loading->source.text, loading->source.size}, true);
    loading->source.text = kept_add(trap, &loading->jit.kept, graph.bytes, graph.size, 1);
    loading->source.size = graph.size;
}

static void check_opset(Trap *trap, void *context) {
    const Loading *loading = context;
    Bytes file = {loading->source.text, loading->source.size};
    if (!lang_recognise(file.bytes, file.size)) jit_check_opset(trap, &loading->jit, file);
}

/* Reads the options and finds the source. A default cannot be told from an option that was left out, so
 * whatever a compiled model was built with beyond the defaults, such as float64, stays on. */
static gradyn_status prepare(Loading *loading, const char *name, FilePart bytes, const gradyn_options *given,
                             const char *arch, gradyn_error *error) {
    gradyn_status status = jit_open(&loading->jit, name, given, 0, arch, error);
    Compiled *file = &loading->file;
    if (!status && compiled_recognise(bytes.bytes, bytes.size)) {
        status = compiled_open(name, bytes.bytes, bytes.size, file, error);
        bytes = file->source;
    }
    if (status) return status;
    loading->source = (Source){name, bytes.bytes, bytes.size};
    if (stablehlo_recognise((Bytes){bytes.bytes, bytes.size}) &&
        (status = jit_trap(&loading->jit, COMPILE_MEMORY_LIMIT, translate, loading, error)))
        return status;
    sha256_add(&loading->jit.key, loading->source.text, loading->source.size);
    gradyn_options *options = &loading->jit.options;
    if (options->coulomb_accuracy != 0 &&
        !(options->coulomb_accuracy >= 1e-14 && options->coulomb_accuracy <= 1e-2))
        return fail(error, GRADYN_BAD_ARGUMENT,
                    "the Coulomb sum's accuracy is %g, and must be from 1e-14 to 1e-2",
                    options->coulomb_accuracy);
    if (file->precision == GRADYN_FLOAT64) options->precision = GRADYN_FLOAT64;
    options->exact |= file->exact;
    if (!options->memory_per_atom) options->memory_per_atom = file->memory_per_atom;
    if (!add_names(loading->outputs, sizeof loading->outputs, file->outputs) ||
        !add_names(loading->outputs, sizeof loading->outputs, options->outputs))
        return fail(error, GRADYN_BAD_ARGUMENT, "the list of outputs is longer than %zu characters",
                    sizeof loading->outputs - 1);
    options->outputs = *loading->outputs ? loading->outputs : NULL;
    /* A damaged file is passed over here, since the import gives the better message for it. */
    gradyn_error cause;
    status = jit_trap(&loading->jit, COMPILE_MEMORY_LIMIT, check_opset, loading, &cause);
    return status && status != GRADYN_BAD_MODEL ? fail(error, status, "%s", cause.message) : GRADYN_OK;
}

static void import(Trap *trap, void *context) {
    const Source *source = context;
    if (lang_recognise(source->text, source->size))
        lang_read_potential(trap, source, false, &(Contract){0});
    else
        onnx_import_potential(trap, source->text, source->size, NULL);
}

static Plan *compile(Trap *trap, const Settings *settings, void *context) {
    const Source *source = context;
    compile_notify(settings, GRADYN_PROGRESS, "reading the model");
    if (lang_recognise(source->text, source->size)) return compile_kernel_potential(trap, settings, source);
    Imported imported = onnx_import_potential(trap, source->text, source->size, settings->outputs);
    return compile_potential(settings, &imported);
}

static void build(Trap *trap, void *context) {
    Loading *loading = context;
    Jit *jit = &loading->jit;
    jit_build(trap, jit,
              (Recipe){jit_settings(jit, jit->options.precision), jit->key, compile, &loading->source},
              &loading->executable);
}

static gradyn_status load_source(Loading *loading, gradyn_error *error) {
    gradyn_status status = jit_trap(&loading->jit, COMPILE_MEMORY_LIMIT, build, loading, error);
    /* The build may have failed before it read the model, as when no C compiler is installed. If the model is
     * bad too, that is reported first, so that nobody installs a compiler only to learn it. */
    gradyn_error fault;
    if (!status || loading->jit.compiles || status == GRADYN_CANCELLED ||
        jit_trap(&loading->jit, COMPILE_MEMORY_LIMIT, import, &loading->source, &fault) != GRADYN_BAD_MODEL)
        return status;
    return fail(error, fault.status, "%s", fault.message);
}

typedef struct {
    char text[400];
} Phrase;

/* The command that rebuilds the compiled model for the chosen device. */
static Phrase remedy(const Loading *loading) {
    Phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "gradyn compile %.300s --device %s -o FILE", loading->jit.name,
             devices_name(loading->jit.choice.device, loading->jit.choice.number).text);
    return phrase;
}

static Phrase target_name(const char *device, const char *arch) {
    Phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, *arch ? "%.24s (%.48s)" : "%.24s%s", device, arch);
    return phrase;
}

/* Fails if the compiled model is for another device or processor. The code of another build of gradyn is
 * never run, but compiled again, so it does not matter which CPU that was made for. */
static gradyn_status check_target(const Loading *loading, bool own_build, gradyn_error *error) {
    const Compiled *file = &loading->file;
    const Choice *choice = &loading->jit.choice;
    bool same_kind = !strcmp(file->device, choice->device->name);
    if (same_kind && !own_build && !choice->device->driver) return GRADYN_OK;
    Phrase built = target_name(file->device, file->arch),
           wanted = target_name(devices_name(choice->device, choice->number).text, choice->facts.arch);
    if (!same_kind || !devices_run(choice, file->arch))
        return fail(error, GRADYN_BAD_MODEL,
                    "%.300s was compiled for %s, not for %s; choose such a device, or rebuild it with: %s",
                    loading->jit.name, built.text, wanted.text, remedy(loading).text);
    if (choice->device->driver) return GRADYN_OK;
    CcFeatures lacking = cc_target_lacks(file->features);
    if (!*lacking.text) return GRADYN_OK;
    return fail(error, GRADYN_BAD_MODEL,
                "%.300s was compiled for a %s with %.180s, which this one (%.60s) lacks; rebuild it with: %s",
                loading->jit.name, built.text, lacking.text, choice->facts.description, remedy(loading).text);
}

static gradyn_status load_own_plan(Loading *loading, gradyn_error *error) {
    const Jit *jit = &loading->jit;
    FilePart stored = loading->file.plan;
    Plan *plan = block_allocate(stored.size);
    if (!plan) return fail(error, GRADYN_NO_MEMORY, "out of memory while loading the model");
    if (!plan_is_whole(memcpy(plan, stored.bytes, stored.size), stored.size)) {
        free(plan);
        return fail(error, GRADYN_BAD_MODEL,
                    "%.300s: the compiled model's plan is damaged; rebuild it with: %s", jit->name,
                    remedy(loading).text);
    }
    gradyn_error cause;
    gradyn_status status = executable_load(&loading->executable, &jit->choice, plan, &cause);
    loading->executable.from_cache = true;
    if (status == GRADYN_COMPILER_FAILED) /* As on a system with an older C library. */
        return fail(error, status, "%.300s: %.300s; rebuild it with: %s", jit->name, cause.message,
                    remedy(loading).text);
    return status ? fail(error, status, "%s", cause.message) : GRADYN_OK;
}

/* The flags of `gradyn compile` for what the options ask and the file lacks. */
static Phrase lacking_flags(const Loading *loading) {
    const gradyn_options *options = &loading->jit.options;
    const Compiled *file = &loading->file;
    Phrase flags;
    bool same = !strcmp(loading->outputs, file->outputs);
    sprintf(flags.text, same ? "%s" : "%s --outputs %.200s",
            options->precision != file->precision ? " --precision float64"
            : options->exact && !file->exact      ? " --exact"
                                                  : "",
            loading->outputs);
    return flags;
}

static gradyn_status load_compiled(Loading *loading, gradyn_error *error) {
    const Jit *jit = &loading->jit;
    bool own_build = !strcmp(loading->file.build_id, embedded_build_id);
    gradyn_status status = check_target(loading, own_build, error);
    if (status) return status;
    /* A compiled model holds neither of these, and no command could add them. */
    if (jit->options.hessians || jit->options.halo) return load_source(loading, error);
    Phrase flags = lacking_flags(loading), reason;
    if (!own_build)
        sprintf(reason.text, "by another build of gradyn (%.24s)", loading->file.release);
    else if (*flags.text)
        sprintf(reason.text, "without%.300s", flags.text);
    else if (jit->options.memory_per_atom != loading->file.memory_per_atom)
        strcpy(reason.text, "for another memory_per_atom");
    else
        return load_own_plan(loading, error);

    Settings settings = jit_settings(jit, jit->options.precision);
    compile_notify(&settings, GRADYN_WARNING,
                   "%.300s was compiled %s, so it is rebuilt from the source that it holds; to keep the "
                   "result: %s%s",
                   jit->name, reason.text, remedy(loading).text, flags.text);
    gradyn_error cause;
    if (!(status = load_source(loading, &cause))) return GRADYN_OK;
    return fail(error, status, "%.300s was compiled %s, and cannot be rebuilt: %s", jit->name, reason.text,
                cause.message);
}

static gradyn_status load_prepared(Loading *loading, const gradyn_model *beside, gradyn_check_result *result,
                                   gradyn_model **model, gradyn_error *error) {
    loading->jit.choice.beside = beside ? beside->loaded : NULL;
    gradyn_status status = (loading->file.release ? load_compiled : load_source)(loading, error);
    if (status) return status;
    const char *cache = loading->jit.options.cache;
    if ((cache && !(loading->executable.cache = strdup(cache))) || !(*model = malloc(sizeof **model))) {
        executable_clear(&loading->executable);
        return fail(error, GRADYN_NO_MEMORY, "out of memory while loading the model");
    }
    **model = loading->executable;
    (*model)->coulomb_accuracy = loading->jit.options.coulomb_accuracy;
    if ((status = check_model(&loading->jit, &loading->source, *model, result, error))) {
        gradyn_model_free(*model);
        *model = NULL;
        return status;
    }
    uint8_t digest[SHA256_BYTES];
    sha256_end(&loading->jit.key, digest);
    for (int i = 0; i < 8; i++) (*model)->source_checksum |= (uint64_t)digest[i] << 8 * i;
    return GRADYN_OK;
}

static gradyn_status load_bytes(const char *name, FilePart bytes, const gradyn_options *options,
                                const gradyn_model *beside, gradyn_check_result *result, gradyn_model **model,
                                gradyn_error *error) {
    Loading loading = {0};
    gradyn_status status = prepare(&loading, name, bytes, options, NULL, error);
    if (!status) status = load_prepared(&loading, beside, result, model, error);
    kept_free(loading.jit.kept);
    return status;
}

gradyn_status model_load(const char *name, const void *bytes, size_t size, const gradyn_options *options,
                         const gradyn_model *beside, gradyn_check_result *result, gradyn_model **model,
                         gradyn_error *error) {
    *model = NULL;
    if (bytes) return load_bytes(name, (FilePart){bytes, size}, options, beside, result, model, error);
    void *content;
    char file[PATH_MAX];
    gradyn_status status = gradyn_model_find(name, options, file, sizeof file, error);
    if (status || (status = onnx_read_file(file, LARGEST_MODEL, &content, &size, error))) return status;
    status =
        load_bytes(name, (FilePart){content ? content : "", size}, options, beside, result, model, error);
    free(content);
    return status;
}

gradyn_status gradyn_model_load_bytes(const char *name, const void *bytes, size_t size,
                                      const gradyn_options *options, gradyn_model **model,
                                      gradyn_error *error) {
    if (!model || (!bytes && size))
        return fail(error, GRADYN_BAD_ARGUMENT, "the model or its bytes are NULL");
    return model_load(name ? name : "the model", bytes ? bytes : "", size, options, NULL, NULL, model, error);
}

gradyn_status gradyn_model_load(const char *path, const gradyn_options *options, gradyn_model **model,
                                gradyn_error *error) {
    if (!path || !model) return fail(error, GRADYN_BAD_ARGUMENT, "the path or the model is NULL");
    return model_load(path, NULL, 0, options, NULL, NULL, model, error);
}

static bool same_file(const char *one, const char *other) {
    struct stat a, b;
    return !stat(one, &a) && !stat(other, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static gradyn_status write_compiled(Loading *loading, const char *output, gradyn_error *error) {
    Jit *jit = &loading->jit;
    if (!loading->file.release && same_file(jit->name, output))
        return fail(error, GRADYN_BAD_ARGUMENT, "%.800s is the model itself; give the output another name",
                    output);
    if (jit->options.hessians || jit->options.halo)
        return fail(error, GRADYN_BAD_ARGUMENT,
                    "a compiled model cannot hold `hessians` or `halo`; ask for them when it is loaded");
    jit->skips_load = true;
    /* A bad path should not cost a compile. */
    gradyn_status status = files_write_parts(output, FILE_OUTPUT, NULL, 0, error);
    if (status || (status = load_source(loading, error))) return status;
    CcFeatures features = cc_target_features(jit->choice.facts.arch);
    ArchName arch = devices_stored_arch(&jit->choice);
    Compiled file = {.precision = jit->options.precision,
                     .exact = jit->options.exact,
                     .outputs = loading->outputs,
                     .memory_per_atom = jit->options.memory_per_atom,
                     .release = GRADYN_VERSION,
                     .device = jit->choice.device->name,
                     .arch = arch.text,
                     .features = jit->choice.device->driver ? "" : features.text,
                     .plan = {loading->executable.plan, plan_size(loading->executable.plan)},
                     .source = {loading->source.text, loading->source.size}};
    snprintf(file.build_id, sizeof file.build_id, "%s", embedded_build_id);
    status = compiled_write(output, &file, error);
    executable_clear(&loading->executable);
    return status;
}

gradyn_status gradyn_compile(const char *path, const gradyn_options *options, const char *arch,
                             const char *output, gradyn_error *error) {
    if (!path || !output) return fail(error, GRADYN_BAD_ARGUMENT, "the path or the output is NULL");
    void *bytes;
    size_t size;
    char file[PATH_MAX];
    gradyn_status status = gradyn_model_find(path, options, file, sizeof file, error);
    if (status || (status = onnx_read_file(file, LARGEST_MODEL, &bytes, &size, error))) return status;
    Loading loading = {0};
    status = prepare(&loading, file, (FilePart){bytes, size}, options, arch, error);
    if (!status) status = write_compiled(&loading, output, error);
    kept_free(loading.jit.kept);
    free(bytes);
    return status;
}
