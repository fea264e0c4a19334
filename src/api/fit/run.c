/* The steps and epochs of a fit.
 *
 * Each step and each end of an epoch changes the state wholly or not at all, and what comes next follows from
 * the state alone. So a checkpoint between any two resumes to the same bits. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "api/fit/fitting.h"
#include "api/fit/shifts.h"
#include "base/cancel.h"
#include "base/clock.h"

static const double seconds_between_checkpoints = 30;
/* A large checkpoint on a slow disk comes more rarely, so that it takes no more than this share of the time.
 */
static const double share_for_checkpoints = 0.03;
/* A fit has diverged when its validation loss is this many times the first. A model that starts out nearly
 * perfect counts as starting with the errors below, in eV/atom, eV/Å and eV/Å³. */
static const double divergence = 100, usual_energy = 0.1, usual_force = 0.1, usual_stress = 0.01;

static double now(void) { return 1e-9 * (double)clock_nanoseconds(); }

static gradyn_status evaluate(void *trainer, const gradyn_labelled *frame, gradyn_result *result,
                              gradyn_error *error) {
    return gradyn_trainer_evaluate(trainer, frame, result, error);
}

static Predictor predictor_of(const Fitting *fit) { return (Predictor){evaluate, fit->trainer}; }

static ScoringJob job_of(const Fitting *fit, FrameSetId set, const size_t *picked, size_t count) {
    return (ScoringJob){&fit->sets[set].frames, picked, count, .cancel = &fit->options.cancel};
}

static ScoringJob training_job(const Fitting *fit) {
    return job_of(fit, SET_DATA, fit->split.cards + fit->held, fit->order.count);
}

static size_t validation_count(const Fitting *fit) {
    return fit->held + fit->sets[SET_VALIDATION].frames.count;
}

static ScoringJob validation_job(const Fitting *fit) {
    if (fit->held) return job_of(fit, SET_DATA, fit->split.cards, fit->held);
    return validation_count(fit) ? job_of(fit, SET_VALIDATION, NULL, validation_count(fit))
                                 : training_job(fit);
}

static size_t steps_in_epoch(const Fitting *fit) { return (fit->order.count - 1) / fit->options.batch + 1; }

static double share_done(const Fitting *fit, double steps) {
    const gradyn_fit_options *options = &fit->options;
    double by_steps = options->epochs ? steps / ((double)options->epochs * (double)steps_in_epoch(fit)) : 0;
    double by_clock = options->minutes > 0 ? fit->state.seconds / (60 * options->minutes) : 0;
    return fmin(fmax(by_steps, by_clock), 1);
}

static void report(const Fitting *fit, gradyn_fit_event event) {
    gradyn_fit_progress progress = {.struct_size = sizeof progress,
                                    .event = event,
                                    .weights = fit->info.weights,
                                    .training_frames = fit->order.count,
                                    .validation_frames = validation_count(fit),
                                    .steps = fit->optimizer.steps,
                                    .done = share_done(fit, (double)fit->optimizer.steps),
                                    .seconds = fit->state.seconds,
                                    .epochs = fit->epochs,
                                    .epoch_count = fit->state.epoch_count,
                                    .best = fit->state.best_epoch,
                                    .shifts = fit->state.shifts,
                                    .is_inexact = fit->is_inexact};
    if (fit->options.progress) fit->options.progress(fit->options.context, &progress);
}

static gradyn_status set_weights(Fitting *fit, const double *weights, gradyn_error *error) {
    return gradyn_trainer_set_weights(fit->trainer, fit->info.weights, weights, error);
}

static bool shifts_energies(const Fitting *fit) {
    return !fit->options.keep_shifts && fit->sets[SET_DATA].survey.has_energy;
}

static gradyn_status set_shifts(Fitting *fit, gradyn_error *error) {
    gradyn_status status = GRADYN_OK;
    for (int32_t number = 0; !status && shifts_energies(fit) && number < GRADYN_ELEMENT_SLOTS; number++)
        if (fit->sets[SET_DATA].survey.first_with[number])
            status = gradyn_trainer_set_shift(fit->trainer, number, fit->state.shifts[number], error);
    return status;
}

/* Replayed frames often come from the data that the model was first trained on, with its zero of energy. So
 * they are compared with the shifted model after shifts of their own. */
static gradyn_status find_shifts(Fitting *fit, gradyn_error *error) {
    if (!shifts_energies(fit)) return GRADYN_OK;
    FitState *state = &fit->state;
    const FrameSet *replay = &fit->sets[SET_REPLAY];
    gradyn_status status = set_shifts(fit, error);
    if (!status) status = shifts_find(predictor_of(fit), training_job(fit), state->shifts, error);
    double own[GRADYN_ELEMENT_SLOTS] = {0};
    if (!status && replay->survey.has_energy)
        status =
            shifts_find(predictor_of(fit), job_of(fit, SET_REPLAY, NULL, replay->frames.count), own, error);
    for (size_t i = 0; i < GRADYN_ELEMENT_SLOTS; i++) state->replay_shifts[i] = state->shifts[i] - own[i];
    return status ? status : set_shifts(fit, error);
}

static double weighted(double weight, gradyn_errors errors) {
    return weight > 0 && errors.frames ? weight * errors.rmse * errors.rmse : 0;
}

static gradyn_status validate(Fitting *fit, const double *weights, gradyn_epoch *epoch, gradyn_error *error) {
    const gradyn_fit_options *options = &fit->options;
    Scorecard card = {0};
    gradyn_status status = set_weights(fit, weights, error);
    if (status || (status = scoring_run(predictor_of(fit), validation_job(fit), &card, error))) return status;
    gradyn_score_row row = epoch->scores = scorecard_row(&card.all);
    epoch->validation_loss = weighted(options->energy_weight, row.energy) +
                             weighted(options->force_weight, row.force) +
                             weighted(options->stress_weight, row.stress);
    if ((options->energy_weight > 0 && row.energy.frames) ||
        (options->force_weight > 0 && row.force.frames) || (options->stress_weight > 0 && row.stress.frames))
        return GRADYN_OK;
    return fail(error, GRADYN_BAD_ARGUMENT,
                "no validation frame of %.400s has a label whose weight in the loss is above 0",
                validation_job(fit).frames->name);
}

static gradyn_status check_divergence(const Fitting *fit, double loss, gradyn_error *error) {
    const gradyn_fit_options *options = &fit->options;
    const gradyn_epoch *first = fit->epochs;
    double usual =
        weighted(options->energy_weight, (gradyn_errors){first->scores.energy.frames, usual_energy, 0}) +
        weighted(options->force_weight, (gradyn_errors){first->scores.force.frames, usual_force, 0}) +
        weighted(options->stress_weight, (gradyn_errors){first->scores.stress.frames, usual_stress, 0});
    if (loss <= divergence * fmax(first->validation_loss, usual)) return GRADYN_OK;
    return fail(error, GRADYN_UNSTABLE, "the validation loss grew from %.3g to %.3g", first->validation_loss,
                loss);
}

static gradyn_status end_epoch(Fitting *fit, gradyn_error *error) {
    FitState *state = &fit->state;
    const Optimizer *optimizer = &fit->optimizer;
    gradyn_epoch epoch = {.epoch = state->epoch_count,
                          .steps = optimizer->steps,
                          .seconds = state->seconds,
                          .learning_rate = state->rate,
                          .loss = state->open_steps ? state->open_loss / (double)state->open_steps : NAN};
    const double *weights = epoch.epoch ? optimizer->average : optimizer->weights;
    gradyn_status status = validate(fit, weights, &epoch, error);
    if (!status && epoch.epoch) status = check_divergence(fit, epoch.validation_loss, error);
    if (status) return status;
    gradyn_epoch *epochs = realloc(fit->epochs, (epoch.epoch + 1) * sizeof *epochs);
    if (!epochs) return fail(error, GRADYN_NO_MEMORY, "out of memory");
    fit->epochs = epochs;
    epochs[state->epoch_count++] = epoch;
    if (!epoch.epoch || epoch.validation_loss < epochs[state->best_epoch].validation_loss) {
        state->best_epoch = epoch.epoch;
        memcpy(fit->best_weights, weights, optimizer->count * sizeof *weights);
    }
    state->open_steps = 0;
    state->open_loss = 0;
    report(fit, GRADYN_FIT_EPOCH);
    return GRADYN_OK;
}

static gradyn_status fill_batch(Fitting *fit, gradyn_error *error) {
    const gradyn_fit_options *options = &fit->options;
    size_t frames = fit->order.count, first = fit->state.open_steps * options->batch;
    gradyn_status status = GRADYN_OK;
    fit->batch.count = 0;
    for (size_t i = first; !status && i < frames && i - first < options->batch; i++) {
        size_t card = deck_draw(&fit->order, (fit->state.epoch_count - 1) * frames + i);
        status = training_batch_add(&fit->batch, &fit->sets[SET_DATA].frames,
                                    fit->split.cards[fit->held + card], NULL, error);
    }
    for (size_t i = 0; !status && i < options->replay_batch; i++) {
        size_t card = deck_draw(&fit->replay_order, fit->optimizer.steps * options->replay_batch + i);
        status = training_batch_add(&fit->batch, &fit->sets[SET_REPLAY].frames, card,
                                    fit->state.replay_shifts, error);
    }
    return status;
}

static gradyn_status take_step(Fitting *fit, gradyn_error *error) {
    const gradyn_fit_options *options = &fit->options;
    Optimizer *optimizer = &fit->optimizer;
    gradyn_loss loss = {.struct_size = sizeof loss,
                        .energy_weight = options->energy_weight,
                        .force_weight = options->force_weight,
                        .stress_weight = options->stress_weight,
                        .gradient = optimizer->gradient};
    gradyn_status status = fill_batch(fit, error);
    if (status || (status = set_weights(fit, optimizer->weights, error))) return status;
    if ((status = gradyn_trainer_loss(fit->trainer, fit->batch.frames, fit->batch.count, &loss, error))) {
        if (status != GRADYN_BAD_STRUCTURE) return status;
        const BatchSlot *slot = &fit->batch.slots[loss.failed_frame];
        return frames_blame(slot->source, slot->index, status, error);
    }
    double rate =
        options->learning_rate * optimizer_schedule(share_done(fit, (double)optimizer->steps + 0.5));
    if ((status = optimizer_step(optimizer, (OptimizerStep){rate, options->clip, options->averaging}, error)))
        return status;
    fit->state.rate = rate;
    fit->state.open_steps++;
    fit->state.open_loss += loss.loss;
    report(fit, GRADYN_FIT_STEP);
    return GRADYN_OK;
}

static gradyn_status save(const Fitting *fit, gradyn_error *error) {
    return fit->options.checkpoint ? fitting_write_checkpoint(fit, error) : GRADYN_OK;
}

static gradyn_status advance(Fitting *fit, gradyn_error *error) {
    const gradyn_fit_options *options = &fit->options;
    FitState *state = &fit->state;
    double start = now() - state->seconds, next_checkpoint = now() + seconds_between_checkpoints;
    for (;;) {
        bool is_late = options->minutes > 0 && state->seconds >= 60 * options->minutes;
        if (!state->open_steps && (is_late || (options->epochs && state->epoch_count > options->epochs)))
            return GRADYN_OK;
        bool ends_epoch = is_late || state->open_steps >= steps_in_epoch(fit);
        gradyn_status status = cancel_check(&options->cancel, error);
        if (status || (status = (ends_epoch ? end_epoch : take_step)(fit, error))) return status;
        double time = now();
        state->seconds = time - start;
        if (options->checkpoint_every ? ends_epoch || fit->optimizer.steps % options->checkpoint_every
                                      : time < next_checkpoint)
            continue;
        if ((status = save(fit, error))) return status;
        next_checkpoint = time + fmax(seconds_between_checkpoints, (now() - time) / share_for_checkpoints);
    }
}

static gradyn_status begin(Fitting *fit, gradyn_error *error) {
    gradyn_status status =
        gradyn_trainer_get_weights(fit->trainer, fit->info.weights, fit->optimizer.weights, error);
    if (!status) status = find_shifts(fit, error);
    if (!status) status = end_epoch(fit, error);
    return status ? status : save(fit, error);
}

/* The best weights score as they did, to the last bit, unless the arithmetic has changed. */
static gradyn_status resume(Fitting *fit, gradyn_error *error) {
    gradyn_epoch again;
    gradyn_status status = fitting_read_checkpoint(fit, error);
    if (status || (status = set_shifts(fit, error)) ||
        (status = validate(fit, fit->best_weights, &again, error)))
        return status;
    fit->is_inexact = again.validation_loss != fit->epochs[fit->state.best_epoch].validation_loss;
    report(fit, GRADYN_FIT_RESUMED);
    return GRADYN_OK;
}

gradyn_status fitting_run(Fitting *fit, gradyn_trainer *trainer, gradyn_error *error) {
    fit->trainer = trainer;
    fit->info.struct_size = sizeof fit->info;
    gradyn_status status = gradyn_trainer_describe(trainer, &fit->info, error);
    if (status || (status = optimizer_create(&fit->optimizer, fit->info.weights, error))) return status;
    if (!(fit->best_weights = calloc(fit->info.weights + 1, sizeof *fit->best_weights)))
        return fail(error, GRADYN_NO_MEMORY, "out of memory for %zu weights", fit->info.weights);
    if ((status = (fit->options.resume ? resume : begin)(fit, error))) return status;

    gradyn_error cause = {0};
    gradyn_status outcome = advance(fit, &cause);
    bool has_diverged = outcome == GRADYN_UNSTABLE || (outcome == GRADYN_NOT_FINITE && fit->optimizer.steps);
    /* The state is whole after any failure, so the steps since the last checkpoint need not be lost. */
    if (!has_diverged && (status = save(fit, error)) && (!outcome || outcome == GRADYN_CANCELLED))
        return status;
    if (outcome && !has_diverged) return fail(error, outcome, "%s", cause.message);
    if ((status = set_weights(fit, fit->best_weights, error)) || !has_diverged) return status;
    return fail(error, GRADYN_UNSTABLE,
                "the loss diverged in epoch %zu, after step %zu (%.700s); try a learning rate below %g",
                (size_t)fit->state.epoch_count, (size_t)fit->optimizer.steps, cause.message,
                fit->options.learning_rate);
}
