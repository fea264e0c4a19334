/* The calls that fit a model: they check what they are given, look through the frames, and keep the files
 * apart. */
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/fit/fitting.h"
#include "api/trainer/trainer.h"
#include "base/error.h"
#include "base/files.h"
#include "base/float_mode.h"
#include "base/structs.h"

enum { STREAM_SPLIT, STREAM_ORDER, STREAM_REPLAY };
enum { USUAL_EPOCHS = 20, USUAL_BATCH = 4, LARGEST_BATCH = 1 << 24 };

static gradyn_status settle_reals(gradyn_fit_options *options, gradyn_error *error) {
    const struct {
        const char *name;
        double *value, usual, limit;
        bool may_be_off;
    } reals[] = {{"validation_share", &options->validation_share, 0.1, 1, true},
                 {"minutes", &options->minutes, 0, INFINITY, false},
                 {"learning_rate", &options->learning_rate, 0.003, INFINITY, false},
                 {"clip", &options->clip, 10, INFINITY, true},
                 {"averaging", &options->averaging, 0.99, 1, true},
                 {"energy_weight", &options->energy_weight, 10, INFINITY, true},
                 {"force_weight", &options->force_weight, 1, INFINITY, true},
                 {"stress_weight", &options->stress_weight, 100, INFINITY, true}};
    for (size_t i = 0; i < sizeof reals / sizeof *reals; i++) {
        double value = *reals[i].value;
        bool is_off = reals[i].may_be_off && value == GRADYN_OFF;
        if (!is_off && !(value >= 0 && value < reals[i].limit))
            return fail(error, GRADYN_BAD_ARGUMENT, "%s is %g, but must be %s", reals[i].name, value,
                        isfinite(reals[i].limit) ? "from 0 to below 1" : "finite and not negative");
        *reals[i].value = is_off ? 0 : value > 0 ? value : reals[i].usual;
    }
    return GRADYN_OK;
}

static gradyn_status settle(gradyn_fit_options *options, gradyn_error *error) {
    if (options->validation && options->validation_share > 0)
        return fail(error, GRADYN_BAD_ARGUMENT, "give validation frames or a validation share, not both");
    if (options->validation) options->validation_share = GRADYN_OFF;
    if (options->batch > LARGEST_BATCH || options->replay_batch > LARGEST_BATCH)
        return fail(error, GRADYN_BAD_ARGUMENT, "a batch may have %d frames at most", LARGEST_BATCH);
    if (options->replay_batch && !options->replay)
        return fail(error, GRADYN_BAD_ARGUMENT, "replay_batch needs replay frames");
    if (options->resume && !options->checkpoint)
        return fail(error, GRADYN_BAD_ARGUMENT, "resume needs a checkpoint");
    if (!options->epochs && options->minutes == 0) options->epochs = USUAL_EPOCHS;
    if (!options->batch) options->batch = USUAL_BATCH;
    if (options->replay && !options->replay_batch) options->replay_batch = (options->batch + 1) / 2;
    struct stat facts;
    options->resume = options->resume && stat(options->checkpoint, &facts) == 0 && facts.st_size > 0;
    return settle_reals(options, error);
}

static gradyn_status survey_sets(Fitting *fit, gradyn_error *error) {
    const gradyn_fit_options *options = &fit->options;
    const struct {
        const gradyn_frames *frames;
        const char *role;
    } given[SET_COUNT] = {[SET_DATA] = {options->data, "the data"},
                          [SET_VALIDATION] = {options->validation, "the validation data"},
                          [SET_REPLAY] = {options->replay, "the replay data"}};
    for (FrameSetId id = 0; id < SET_COUNT; id++) {
        FrameSet *set = &fit->sets[id];
        if (id != SET_DATA && !given[id].frames) continue;
        gradyn_status status = frames_take(&set->frames, given[id].frames, given[id].role, error);
        if (status || (status = frames_survey(&set->frames, &options->cancel, &set->survey, error)))
            return status;
        if (!(set->survey.has_energy && options->energy_weight > 0) &&
            !(set->survey.has_forces && options->force_weight > 0) &&
            !(set->survey.has_stress && options->stress_weight > 0))
            return fail(error, GRADYN_BAD_ARGUMENT,
                        "no frame of %.400s has a label whose weight in the loss is above 0",
                        set->frames.name);
    }
    return GRADYN_OK;
}

static gradyn_status deal(Fitting *fit, gradyn_error *error) {
    const gradyn_fit_options *options = &fit->options;
    size_t count = fit->sets[SET_DATA].frames.count;
    fit->held = size_min((size_t)round(options->validation_share * (double)count), count - 1);
    gradyn_status status = deck_create(&fit->split, count, options->seed, STREAM_SPLIT, error);
    if (!status) status = deck_create(&fit->order, count - fit->held, options->seed, STREAM_ORDER, error);
    if (!status && options->replay)
        status = deck_create(&fit->replay_order, fit->sets[SET_REPLAY].frames.count, options->seed,
                             STREAM_REPLAY, error);
    size_t capacity = size_min(options->batch, count) + options->replay_batch;
    return status ? status : training_batch_create(&fit->batch, capacity, error);
}

/* Call close_fit even after a failure. */
static gradyn_status open_fit(Fitting *fit, const gradyn_fit_options *given, gradyn_error *error) {
    gradyn_status status = STRUCT_READ(gradyn_fit_options, cancel, &fit->options, given, error);
    if (!status) status = settle(&fit->options, error);
    if (!status && fit->options.checkpoint)
        status = files_write_parts(fit->options.checkpoint, FILE_OUTPUT, NULL, 0, error);
    if (!status) status = survey_sets(fit, error);
    return status ? status : deal(fit, error);
}

static void close_fit(Fitting *fit, gradyn_epoch *best) {
    if (best && fit->state.epoch_count) *best = fit->epochs[fit->state.best_epoch];
    deck_free(&fit->split);
    deck_free(&fit->order);
    deck_free(&fit->replay_order);
    training_batch_free(&fit->batch);
    optimizer_free(&fit->optimizer);
    free(fit->best_weights);
    free(fit->epochs);
}

static bool names_file(const char *path, const struct stat *file) {
    struct stat named;
    return file->st_nlink && !stat(path, &named) && named.st_dev == file->st_dev &&
           named.st_ino == file->st_ino;
}

static gradyn_status spare_model(const char *path, gradyn_error *error) {
    return fail(error, GRADYN_BAD_ARGUMENT, "%.800s is the model itself, and cannot be an output", path);
}

static void warn_of_input(const gradyn_trainer *trainer, const char *name, const FrameSet *set,
                          size_t first) {
    const gradyn_options *options = &trainer->jit.options;
    gradyn_port_info port = {.struct_size = sizeof port};
    if (!first || !options->notify) return;
    for (size_t i = 0; !gradyn_model_describe_port(&trainer->usual.model, i, &port, NULL); i++)
        if (!port.is_output && !strcmp(port.name, name)) return;
    gradyn_error line;
    fail(&line, GRADYN_OK, "the model takes no %s, so that of frame %zu of %.400s has no effect", name,
         set->frames.first + first - 1, set->frames.name);
    options->notify(options->notify_context, GRADYN_WARNING, line.message);
}

static gradyn_status run(Fitting *fit, gradyn_trainer *trainer, gradyn_error *error) {
    const char *checkpoint = fit->options.checkpoint;
    if (checkpoint && names_file(checkpoint, &trainer->origin)) return spare_model(checkpoint, error);
    for (const FrameSet *set = fit->sets; set < fit->sets + SET_COUNT; set++) {
        warn_of_input(trainer, "charge", set, set->survey.first_charged);
        warn_of_input(trainer, "spin", set, set->survey.first_with_spin);
    }
    return fitting_run(fit, trainer, error);
}

gradyn_status gradyn_fit_trainer(gradyn_trainer *trainer, const gradyn_fit_options *fitting,
                                 gradyn_epoch *best, gradyn_error *error) {
    if (!trainer) return fail(error, GRADYN_BAD_ARGUMENT, "the trainer is NULL");
    Fitting fit = {0};
    fenv_t host = float_mode_enter();
    gradyn_status status = open_fit(&fit, fitting, error);
    if (!status) status = run(&fit, trainer, error);
    close_fit(&fit, best);
    float_mode_leave(host);
    return status;
}

static bool are_one_file(const char *one, const char *other) {
    struct stat file;
    return !strcmp(one, other) || (!stat(other, &file) && names_file(one, &file));
}

/* A bad path should not cost a compile, let alone a fit. */
static gradyn_status check_paths(Fitting *fit, const char *path, const gradyn_options *options,
                                 const char *output, gradyn_error *error) {
    const char *checkpoint = fit->options.checkpoint, *const written[] = {output, checkpoint};
    char model[PATH_MAX];
    gradyn_status status = gradyn_model_find(path, options, model, sizeof model, error);
    for (size_t i = 0; !status && i < 2; i++)
        if (written[i] && are_one_file(written[i], model)) return spare_model(written[i], error);
    if (!status && checkpoint && are_one_file(output, checkpoint))
        return fail(error, GRADYN_BAD_ARGUMENT, "%.800s cannot be both the output and the checkpoint",
                    output);
    if (!status) status = files_write_parts(output, FILE_OUTPUT, NULL, 0, error);
    return status || !fit->options.resume ? status : fitting_read_checkpoint(fit, error);
}

/* A trainer's refusal of an element ends with its symbol. This adds the first frame that has it. */
static gradyn_status blame_element(const Fitting *fit, gradyn_error *error) {
    const char *blank = strrchr(error->message, ' ');
    int32_t number = blank ? gradyn_element_number(blank + 1) : 0;
    for (const FrameSet *set = fit->sets; set < fit->sets + SET_COUNT; set++)
        if (set->survey.first_with[number])
            return frames_blame(&set->frames, set->survey.first_with[number] - 1, GRADYN_BAD_STRUCTURE,
                                error);
    return GRADYN_BAD_STRUCTURE;
}

static gradyn_status load_trainer(const Fitting *fit, const char *path, const gradyn_options *options,
                                  const gradyn_trainer_options *given, gradyn_trainer **trainer,
                                  gradyn_error *error) {
    gradyn_trainer_options training = {0};
    gradyn_status status =
        given ? STRUCT_READ(gradyn_trainer_options, threads, &training, given, error) : GRADYN_OK;
    if (status) return status;
    training.struct_size = sizeof training;
    int32_t elements[GRADYN_ELEMENT_SLOTS];
    size_t count = 0;
    for (int32_t number = 0; number < GRADYN_ELEMENT_SLOTS; number++) {
        bool is_met = false;
        for (FrameSetId set = 0; set < SET_COUNT; set++)
            is_met |= fit->sets[set].survey.first_with[number] > 0;
        if (is_met) elements[count++] = number;
    }
    if (!training.elements) training.elements = elements, training.element_count = count;
    status = gradyn_trainer_load(path, options, &training, trainer, error);
    return status == GRADYN_BAD_STRUCTURE && error ? blame_element(fit, error) : status;
}

/* The checkpoint could only lead to the same end again. */
static gradyn_status rescue(const Fitting *fit, const char *output, gradyn_error *error) {
    size_t best = fit->state.best_epoch;
    bool is_saved = best && !gradyn_trainer_save(fit->trainer, output, NULL);
    struct stat facts;
    const char *checkpoint = fit->options.checkpoint;
    if (checkpoint && (!best || is_saved) && !lstat(checkpoint, &facts) && S_ISREG(facts.st_mode))
        unlink(checkpoint);
    if (!is_saved || !error) return GRADYN_UNSTABLE;
    gradyn_error cause = *error;
    return fail(error, GRADYN_UNSTABLE, "%.700s. The best epoch so far, %zu, is in %s", cause.message, best,
                output);
}

gradyn_status gradyn_fit(const char *path, const gradyn_options *options,
                         const gradyn_trainer_options *training, const gradyn_fit_options *fitting,
                         const char *output, gradyn_epoch *best, gradyn_error *error) {
    if (!path || !output) return fail(error, GRADYN_BAD_ARGUMENT, "the path or the output is NULL");
    Fitting fit = {0};
    gradyn_trainer *trainer = NULL;
    fenv_t host = float_mode_enter();
    gradyn_status status = open_fit(&fit, fitting, error);
    if (!status) status = check_paths(&fit, path, options, output, error);
    if (!status) status = load_trainer(&fit, path, options, training, &trainer, error);
    if (!status) status = run(&fit, trainer, error);
    if (status == GRADYN_UNSTABLE) status = rescue(&fit, output, error);
    if (!status) status = gradyn_trainer_save(trainer, output, error);
    close_fit(&fit, best);
    gradyn_trainer_free(trainer);
    float_mode_leave(host);
    return status;
}
