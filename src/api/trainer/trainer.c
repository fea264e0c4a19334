/* Trainers: loading and compiling one, its weights, and saving them. */
#include "api/trainer/trainer.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "base/files.h"
#include "base/structs.h"
#include "compiler/front/onnx/external.h"
#include "compiler/front/stablehlo/stablehlo.h"
#include "compiler/training.h"
#include "plan/compiled.h"

/* Compiling */

static Plan *compile(Trap *trap, const Settings *settings, void *context) {
    const gradyn_trainer *trainer = context;
    TrainedWeights weights = trainer->weights;
    weights.numbers = (double *)trainer->stored;
    compile_notify(settings, GRADYN_PROGRESS, "reading the model");
    Imported imported = onnx_import_for_training(trap, trainer->file, &weights,
                                                 trainer->restricted ? trainer->elements : NULL);
    return compile_training(settings, &imported);
}

static void build(Trap *trap, gradyn_trainer *trainer, Learner *learner) {
    Jit *jit = &trainer->jit;
    Recipe recipe = {jit_settings(jit, jit->options.precision), jit->key, compile, trainer};
    recipe.settings.exact |= learner == &trainer->exact;
    jit_build(trap, jit, recipe, &learner->model);
    learner_prepare(trap, jit, learner);
}

static void build_exact(Trap *trap, void *context) {
    gradyn_trainer *trainer = context;
    Settings settings = jit_settings(&trainer->jit, trainer->jit.options.precision);
    compile_notify(&settings, GRADYN_WARNING, "%s; such steps take a slower way, with no tables",
                   trainer->usual.has_drifted
                       ? "the weights have moved so far that the tables' grid is too coarse"
                       : "two atoms are at a distance that the tables do not cover, such as under 0.5 Å");
    build(trap, trainer, &trainer->exact);
}

gradyn_status trainer_learner(gradyn_trainer *trainer, bool exact, Learner **learner, gradyn_error *error) {
    gradyn_status status = learner_take_weights(*learner = &trainer->usual, trainer->weights.numbers, error);
    if (status || !(exact || trainer->usual.has_drifted)) return status;
    if (!trainer->exact.model.plan &&
        (status = jit_trap(&trainer->jit, COMPILE_MEMORY_LIMIT, build_exact, trainer, error))) {
        learner_clear(&trainer->exact);
        return status;
    }
    return learner_take_weights(*learner = &trainer->exact, trainer->weights.numbers, error);
}

/* Loading */

typedef struct {
    gradyn_trainer *trainer;
    Bytes file;
    const char *patterns;
} TrainerSource;

static void keep_weights(Trap *trap, gradyn_trainer *trainer, TrainedWeights found) {
    Kept **kept = &trainer->jit.kept;
    TrainedWeights *weights = &trainer->weights;
    *weights = (TrainedWeights){
        kept_add(trap, kept, found.parameters, found.parameter_count, sizeof *found.parameters),
        kept_add(trap, kept, (void *)found.stored, found.parameter_count, sizeof *found.stored),
        found.parameter_count, kept_add(trap, kept, found.numbers, found.count, sizeof(double)), found.count};
    trainer->stored = kept_add(trap, kept, found.numbers, found.count, sizeof(double));
    for (size_t i = 0; i < found.parameter_count; i++) {
        gradyn_parameter *parameter = &weights->parameters[i];
        parameter->name = kept_text(trap, kept, parameter->name);
        parameter->shape = kept_add(trap, kept, parameter->shape, parameter->rank, sizeof *parameter->shape);
        sha256_add(&trainer->jit.key, &(uint64_t){(uint64_t)(found.stored[i] - trainer->file.bytes)},
                   sizeof(uint64_t));
    }
}

static void open_trainer(Trap *trap, void *context) {
    const TrainerSource *opening = context;
    gradyn_trainer *trainer = opening->trainer;
    Jit *jit = &trainer->jit;
    if (lang_recognise(opening->file.bytes, opening->file.size))
        trap_raise(trap, GRADYN_BAD_MODEL,
                   "it is the text of a kernel, and only an ONNX model can be trained");
    jit_keep_options(trap, jit);
    Arena *arena = arena_create(trap);
    Bytes file =
        stablehlo_recognise(opening->file) ? stablehlo_translate(arena, opening->file, true) : opening->file;
    trainer->file = (Bytes){kept_add(trap, &jit->kept, file.bytes, file.size, 1), file.size};
    sha256_add(&jit->key, trainer->file.bytes, trainer->file.size);
    uint8_t digest[SHA256_BYTES];
    Sha256 source = jit->key;
    sha256_end(&source, digest);
    for (int i = 0; i < 8; i++) trainer->checksum |= (uint64_t)digest[i] << 8 * i;
    sha256_add(&jit->key, "trainer", sizeof "trainer");
    sha256_add(&jit->key, trainer->elements, sizeof trainer->elements);
    keep_weights(trap, trainer, weights_choose(arena, trainer->file, opening->patterns));
    arena_clear(arena);
    jit_check_opset(trap, jit, trainer->file);
    build(trap, trainer, &trainer->usual);
}

static gradyn_status read_options(gradyn_trainer *trainer, const char *name, const gradyn_options *options,
                                  const gradyn_trainer_options *training, gradyn_error *error) {
    gradyn_status status = jit_open(&trainer->jit, name, options, training->threads, NULL, error);
    if (status) return status;
    const gradyn_options *read = &trainer->jit.options;
    if (read->hessians || read->halo || (read->outputs && *read->outputs))
        return fail(error, GRADYN_BAD_ARGUMENT, "a trainer takes none of `hessians`, `halo` and `outputs`");
    trainer->restricted = training->elements;
    if (training->elements && !training->element_count)
        return fail(error, GRADYN_BAD_ARGUMENT, "the list of elements is empty");
    for (size_t i = 0; training->elements && i < training->element_count; i++) {
        if (training->elements[i] < 1 || training->elements[i] > LAST_ELEMENT)
            return fail(error, GRADYN_BAD_ARGUMENT, "%d is not an atomic number", (int)training->elements[i]);
        trainer->elements[training->elements[i]] = true;
    }
    return GRADYN_OK;
}

gradyn_status gradyn_trainer_load_bytes(const char *name, const void *bytes, size_t size,
                                        const gradyn_options *options, const gradyn_trainer_options *given,
                                        gradyn_trainer **result, gradyn_error *error) {
    if (!result || (!bytes && size))
        return fail(error, GRADYN_BAD_ARGUMENT, "the trainer or the bytes are NULL");
    *result = NULL;
    if (!name) name = "the model";
    gradyn_trainer_options training = {0};
    gradyn_status status =
        given ? STRUCT_READ(gradyn_trainer_options, threads, &training, given, error) : GRADYN_OK;
    Compiled compiled = {.source = {bytes ? bytes : "", size}};
    if (!status && compiled_recognise(compiled.source.bytes, size))
        status = compiled_open(name, bytes, size, &compiled, error);
    if (status) return status;
    gradyn_trainer *trainer = calloc(1, sizeof *trainer);
    if (!trainer) return fail(error, GRADYN_NO_MEMORY, "out of memory for a trainer");
    TrainerSource opening = {trainer, {compiled.source.bytes, compiled.source.size}, training.train};
    if ((status = read_options(trainer, name, options, &training, error)) ||
        (status = jit_trap(&trainer->jit, COMPILE_MEMORY_LIMIT, open_trainer, &opening, error)))
        gradyn_trainer_free(trainer);
    else
        *result = trainer;
    return status;
}

gradyn_status gradyn_trainer_load(const char *path, const gradyn_options *options,
                                  const gradyn_trainer_options *training, gradyn_trainer **trainer,
                                  gradyn_error *error) {
    if (!path || !trainer) return fail(error, GRADYN_BAD_ARGUMENT, "the path or the trainer is NULL");
    *trainer = NULL;
    void *bytes;
    size_t size;
    char file[PATH_MAX];
    gradyn_status status = gradyn_model_find(path, options, file, sizeof file, error);
    if (status || (status = onnx_read_file(file, LARGEST_MODEL, &bytes, &size, error))) return status;
    status = gradyn_trainer_load_bytes(path, bytes, size, options, training, trainer, error);
    free(bytes);
    if (*trainer && stat(file, &(*trainer)->origin)) (*trainer)->origin = (struct stat){0};
    return status;
}

void gradyn_trainer_free(gradyn_trainer *trainer) {
    if (!trainer) return;
    learner_clear(&trainer->exact);
    learner_clear(&trainer->usual);
    block_free(&trainer->forces, &trainer->tally);
    kept_free(trainer->jit.kept);
    free(trainer);
}

gradyn_status gradyn_trainer_describe(const gradyn_trainer *trainer, gradyn_trainer_info *info,
                                      gradyn_error *error) {
    if (!trainer) return fail(error, GRADYN_BAD_ARGUMENT, "the trainer is NULL");
    gradyn_trainer_info ours = {.weights = trainer->weights.count,
                                .parameters = trainer->weights.parameters,
                                .parameter_count = trainer->weights.parameter_count,
                                .source_checksum = trainer->checksum,
                                .compiles = trainer->jit.compiles,
                                .peak_bytes = trainer->tally.peak + learner_peak_bytes(&trainer->usual) +
                                              learner_peak_bytes(&trainer->exact)};
    return STRUCT_WRITE(gradyn_trainer_info, peak_bytes, info, &ours, error);
}

/* Weights */

static gradyn_status check_count(const gradyn_trainer *trainer, size_t count, const double *weights,
                                 gradyn_error *error) {
    if (!trainer || !weights) return fail(error, GRADYN_BAD_ARGUMENT, "the trainer or the weights are NULL");
    if (count == trainer->weights.count) return GRADYN_OK;
    return fail(error, GRADYN_BAD_ARGUMENT, "the trainer has %zu weights, not %zu", trainer->weights.count,
                count);
}

gradyn_status gradyn_trainer_get_weights(const gradyn_trainer *trainer, size_t count, double *weights,
                                         gradyn_error *error) {
    gradyn_status status = check_count(trainer, count, weights, error);
    if (!status) memcpy(weights, trainer->weights.numbers, count * sizeof *weights);
    return status;
}

const char *trainer_find_not_finite(const gradyn_trainer *trainer, const double *numbers) {
    const TrainedWeights *weights = &trainer->weights;
    for (const gradyn_parameter *each = weights->parameters;
         each < weights->parameters + weights->parameter_count; each++)
        for (size_t i = each->first; i < each->first + each->count; i++)
            if (!isfinite(numbers[i])) return each->name;
    return NULL;
}

gradyn_status gradyn_trainer_set_weights(gradyn_trainer *trainer, size_t count, const double *weights,
                                         gradyn_error *error) {
    gradyn_status status = check_count(trainer, count, weights, error);
    if (status) return status;
    const char *culprit = trainer_find_not_finite(trainer, weights);
    if (culprit) return fail(error, GRADYN_NOT_FINITE, "a weight of '%.200s' is not finite", culprit);
    memcpy(trainer->weights.numbers, weights, count * sizeof *weights);
    trainer->usual.is_current = trainer->exact.is_current = false;
    return GRADYN_OK;
}

gradyn_status gradyn_trainer_set_shift(gradyn_trainer *trainer, int32_t number, double shift,
                                       gradyn_error *error) {
    if (!trainer) return fail(error, GRADYN_BAD_ARGUMENT, "the trainer is NULL");
    if (number < 1 || number > LAST_ELEMENT || trainer->usual.model.plan->species[number] < 0)
        return fail(error, GRADYN_BAD_ARGUMENT, "the trainer has no element with the atomic number %d",
                    (int)number);
    if (!isfinite(shift))
        return fail(error, GRADYN_NOT_FINITE, "the shift of %s is not finite", gradyn_element_symbol(number));
    trainer->shifts[number] = shift;
    return GRADYN_OK;
}

/* Saving */

typedef struct {
    const gradyn_trainer *trainer;
    const char *path;
} Saving;

static void save(Trap *trap, void *context) {
    const Saving *saving = context;
    const gradyn_trainer *trainer = saving->trainer;
    Arena *arena = arena_create(trap);
    Bytes file = weights_write(arena, trainer->file, &trainer->weights);
    bool shifted = false;
    for (int number = 1; number <= LAST_ELEMENT; number++) shifted |= trainer->shifts[number] != 0;
    if (shifted) file = compile_shift_energies(arena, file, trainer->shifts);
    gradyn_error error;
    if (files_write_parts(saving->path, FILE_OUTPUT, &(FilePart){file.bytes, file.size}, 1, &error))
        trap_throw(trap, &error);
}

/* It does not ask the cancel hook, since a caller who was interrupted still wants what has been learnt. */
gradyn_status gradyn_trainer_save(const gradyn_trainer *trainer, const char *path, gradyn_error *error) {
    if (!trainer || !path) return fail(error, GRADYN_BAD_ARGUMENT, "the trainer or the path is NULL");
    struct stat target;
    if (trainer->origin.st_nlink && !stat(path, &target) && target.st_dev == trainer->origin.st_dev &&
        target.st_ino == trainer->origin.st_ino)
        return fail(error, GRADYN_BAD_ARGUMENT, "%.800s is the model itself; give the output another name",
                    path);
    return trap_run(trainer->jit.name, COMPILE_MEMORY_LIMIT, save, &(Saving){trainer, path}, error);
}
