/* A fit's checkpoint: a head, the weights, their average, the best weights, Adam's two moments, the epochs,
 * and the SHA-256 of all that. Numbers are in the machine's byte order. Any change to these needs a new
 * format. */
#include <stdlib.h>
#include <string.h>

#include "api/fit/fitting.h"
#include "base/error.h"
#include "base/files.h"

enum { FORMAT = 1, SETTINGS = 11, PARTS = 7 };

static const char magic[8] = {'G', 'R', 'A', 'D', 'Y', 'N', 'F', 'T'};

typedef struct {
    char magic[8];
    uint64_t format;
    uint64_t model, weights, seed, keeps_shifts;
    uint8_t parameters[SHA256_BYTES], frames[SET_COUNT][SHA256_BYTES];
    double settings[SETTINGS];
    uint64_t steps;
    FitState state;
} FitHead;

_Static_assert(sizeof(FitHead) == 2224 && sizeof(gradyn_epoch) == 136, "format 1 has these sizes");

typedef struct {
    struct {
        const char *name;
        double value;
    } items[SETTINGS];
} FitSettings;

/* All that shapes the result, in the order of the file. */
static FitSettings settings_of(const gradyn_fit_options *options) {
    return (FitSettings){{{"number of epochs", (double)options->epochs},
                          {"number of minutes", options->minutes},
                          {"validation share", options->validation_share},
                          {"batch", (double)options->batch},
                          {"replay batch", (double)options->replay_batch},
                          {"learning rate", options->learning_rate},
                          {"clip", options->clip},
                          {"averaging", options->averaging},
                          {"energy weight", options->energy_weight},
                          {"force weight", options->force_weight},
                          {"stress weight", options->stress_weight}}};
}

static FitHead head_of(const Fitting *fit) {
    FitHead head = {.format = FORMAT,
                    .model = fit->info.source_checksum,
                    .weights = fit->info.weights,
                    .seed = fit->options.seed,
                    .keeps_shifts = fit->options.keep_shifts != 0,
                    .steps = fit->optimizer.steps,
                    .state = fit->state};
    memcpy(head.magic, magic, sizeof magic);
    Sha256 hash;
    sha256_begin(&hash);
    for (size_t i = 0; i < fit->info.parameter_count; i++)
        sha256_add(&hash, fit->info.parameters[i].name, strlen(fit->info.parameters[i].name) + 1);
    sha256_end(&hash, head.parameters);
    for (FrameSetId set = 0; set < SET_COUNT; set++)
        memcpy(head.frames[set], fit->sets[set].survey.digest, SHA256_BYTES);
    FitSettings settings = settings_of(&fit->options);
    for (size_t i = 0; i < SETTINGS; i++) head.settings[i] = settings.items[i].value;
    return head;
}

static void list_parts(const Fitting *fit, const FitHead *head, FilePart parts[PARTS]) {
    const Optimizer *optimizer = &fit->optimizer;
    size_t doubles = head->weights * sizeof(double), floats = head->weights * sizeof(float);
    parts[0] = (FilePart){head, sizeof *head};
    parts[1] = (FilePart){optimizer->weights, doubles};
    parts[2] = (FilePart){optimizer->average, doubles};
    parts[3] = (FilePart){fit->best_weights, doubles};
    parts[4] = (FilePart){optimizer->mean, floats};
    parts[5] = (FilePart){optimizer->square, floats};
    parts[6] = (FilePart){fit->epochs, head->state.epoch_count * sizeof *fit->epochs};
}

static void digest_parts(const FilePart *parts, size_t count, uint8_t digest[SHA256_BYTES]) {
    Sha256 hash;
    sha256_begin(&hash);
    for (size_t i = 0; i < count; i++) sha256_add(&hash, parts[i].bytes, parts[i].size);
    sha256_end(&hash, digest);
}

gradyn_status fitting_write_checkpoint(const Fitting *fit, gradyn_error *error) {
    FitHead head = head_of(fit);
    uint8_t digest[SHA256_BYTES];
    FilePart parts[PARTS + 1] = {[PARTS] = {digest, sizeof digest}};
    list_parts(fit, &head, parts);
    digest_parts(parts, PARTS, digest);
    return files_write_parts(fit->options.checkpoint, FILE_OUTPUT, parts, PARTS + 1, error);
}

static gradyn_status check_file(const char *bytes, size_t size, gradyn_error *error) {
    const FitHead *head = (const FitHead *)bytes;
    if (size < sizeof magic || memcmp(bytes, magic, sizeof magic) != 0)
        return fail(error, GRADYN_IO_ERROR, "it is not the checkpoint of a fit");
    if (size >= offsetof(FitHead, model) && head->format != FORMAT)
        return fail(error, GRADYN_IO_ERROR, "it has format %llu, and gradyn %s reads only format %d",
                    (unsigned long long)head->format, GRADYN_VERSION, FORMAT);
    if (size < sizeof *head + SHA256_BYTES) return fail(error, GRADYN_IO_ERROR, "it is truncated");
    uint8_t digest[SHA256_BYTES];
    size -= SHA256_BYTES;
    digest_parts(&(FilePart){bytes, size}, 1, digest);
    bool is_whole = memcmp(digest, bytes + size, SHA256_BYTES) == 0 && head->weights < size &&
                    head->state.epoch_count < size && head->state.best_epoch < head->state.epoch_count &&
                    size == sizeof *head + head->weights * (3 * sizeof(double) + 2 * sizeof(float)) +
                                head->state.epoch_count * sizeof(gradyn_epoch);
    return is_whole ? GRADYN_OK : fail(error, GRADYN_IO_ERROR, "it is damaged or truncated");
}

static gradyn_status check_identity(const Fitting *fit, const FitHead *then, gradyn_error *error) {
    static const char *const set_names[SET_COUNT] = {
        [SET_DATA] = "data", [SET_VALIDATION] = "validation data", [SET_REPLAY] = "replay data"};
    FitHead now = head_of(fit);
    for (FrameSetId set = 0; set < SET_COUNT; set++)
        if (memcmp(then->frames[set], now.frames[set], SHA256_BYTES) != 0)
            return fail(error, GRADYN_BAD_ARGUMENT, "the fit began with other %s", set_names[set]);
    FitSettings settings = settings_of(&fit->options);
    for (size_t i = 0; i < SETTINGS; i++)
        if (then->settings[i] != now.settings[i])
            return fail(error, GRADYN_BAD_ARGUMENT, "the fit's %s was %.15g, and is now %.15g",
                        settings.items[i].name, then->settings[i], now.settings[i]);
    if (then->seed != now.seed)
        return fail(error, GRADYN_BAD_ARGUMENT, "the fit's seed was %llu", (unsigned long long)then->seed);
    if (then->keeps_shifts != now.keeps_shifts)
        return fail(error, GRADYN_BAD_ARGUMENT, "the fit began %s a shift of the energies",
                    then->keeps_shifts ? "without" : "with");
    if (!fit->trainer) return GRADYN_OK;
    if (then->model != now.model) return fail(error, GRADYN_BAD_ARGUMENT, "the fit began with another model");
    if (then->weights != now.weights || memcmp(then->parameters, now.parameters, SHA256_BYTES) != 0)
        return fail(error, GRADYN_BAD_ARGUMENT, "the fit trained other initializers");
    return GRADYN_OK;
}

static gradyn_status restore(Fitting *fit, const char *bytes, gradyn_error *error) {
    const FitHead *head = (const FitHead *)bytes;
    fit->epochs = calloc(head->state.epoch_count, sizeof *fit->epochs);
    if (!fit->epochs) return fail(error, GRADYN_NO_MEMORY, "out of memory");
    FilePart parts[PARTS];
    list_parts(fit, head, parts);
    for (size_t i = 1; i < PARTS; i++) {
        bytes += parts[i - 1].size;
        memcpy((void *)parts[i].bytes, bytes, parts[i].size);
    }
    fit->optimizer.steps = head->steps;
    fit->state = head->state;
    return GRADYN_OK;
}

gradyn_status fitting_read_checkpoint(Fitting *fit, gradyn_error *error) {
    void *bytes;
    size_t size;
    gradyn_error cause;
    gradyn_status status = files_read(fit->options.checkpoint, SIZE_MAX / 64, &bytes, &size, error);
    if (status) return status;
    status = check_file(bytes, size, &cause);
    if (!status) status = check_identity(fit, bytes, &cause);
    if (!status && fit->trainer) status = restore(fit, bytes, &cause);
    free(bytes);
    return status
               ? fail(error, status, "cannot resume from %.700s: %s", fit->options.checkpoint, cause.message)
               : GRADYN_OK;
}
