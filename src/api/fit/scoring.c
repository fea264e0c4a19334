/* Gathers the errors of a model's results against labels, in all and by element. */
#include "api/fit/scoring.h"

#include <math.h>
#include <stdbool.h>

#include "api/fit/frames.h"
#include "base/block.h"
#include "base/cancel.h"
#include "base/float_mode.h"
#include "base/structs.h"

static void add_errors(ErrorSum *sum, const double *found, const double *wanted, size_t count, double unit) {
    for (size_t i = 0; i < count; i++) {
        double error = (found[i] - wanted[i]) / unit;
        sum->squares += error * error;
        sum->sizes += fabs(error);
    }
    sum->terms += count;
}

static void add_frame(ScoreSums *sums, const gradyn_labelled *frame, const gradyn_result *result) {
    sums->frames++;
    sums->energy.frames += frame->energy != NULL;
    sums->force.frames += frame->forces != NULL;
    sums->stress.frames += frame->stress != NULL;
    if (frame->energy)
        add_errors(&sums->energy, &result->energy, frame->energy, 1, (double)frame->structure.atoms);
    if (frame->stress) add_errors(&sums->stress, (const double *)result->stress, frame->stress, 9, 1);
}

static void add_atom(ScoreSums *sums, const gradyn_labelled *frame, const gradyn_result *result,
                     size_t atom) {
    sums->atoms++;
    if (frame->forces) add_errors(&sums->force, result->forces + 3 * atom, frame->forces + 3 * atom, 3, 1);
}

gradyn_status scorecard_add(Scorecard *card, const gradyn_labelled *frame, const gradyn_result *result,
                            gradyn_error *error) {
    if (frame->stress && !result->has_stress)
        return fail(error, GRADYN_BAD_STRUCTURE,
                    "it has a stress, but nothing is periodic or the cell has no volume");
    bool is_seen[GRADYN_ELEMENT_SLOTS] = {0};
    add_frame(&card->all, frame, result);
    for (size_t atom = 0; atom < frame->structure.atoms; atom++) {
        int32_t number = frame->structure.numbers[atom];
        if (!is_seen[number]) add_frame(&card->elements[number], frame, result);
        is_seen[number] = true;
        add_atom(&card->all, frame, result, atom);
        add_atom(&card->elements[number], frame, result, atom);
    }
    return GRADYN_OK;
}

static gradyn_errors errors_of(ErrorSum sum) {
    if (!sum.terms) return (gradyn_errors){0, NAN, NAN};
    return (gradyn_errors){sum.frames, sqrt(sum.squares / (double)sum.terms), sum.sizes / (double)sum.terms};
}

gradyn_score_row scorecard_row(const ScoreSums *sums) {
    return (gradyn_score_row){sums->frames, sums->atoms, errors_of(sums->energy), errors_of(sums->force),
                              errors_of(sums->stress)};
}

gradyn_status scoring_run(Predictor predictor, ScoringJob job, Scorecard *card, gradyn_error *error) {
    Block forces = {0};
    Tally tally = {0};
    gradyn_status status = GRADYN_OK;
    for (size_t i = 0; !status && i < job.count; i++) {
        size_t index = job.picked ? job.picked[i] : i;
        gradyn_labelled frame;
        if ((status = cancel_check(job.cancel, error)) ||
            (status = frames_read(job.frames, index, &frame, error)) ||
            (status = block_reserve(&forces, frame.structure.atoms, 3 * sizeof(double), &tally, error)))
            break;
        gradyn_result result = {.struct_size = sizeof result, .forces = forces.data};
        status = predictor.evaluate(predictor.model, &frame, &result, error);
        if (!status) status = scorecard_add(card, &frame, &result, error);
        if (!status && job.options.each) job.options.each(job.options.context, index, &frame, &result);
        frames_blame(job.frames, index, status, error);
    }
    block_free(&forces, &tally);
    return status;
}

/* A model that does not take the input has no use for it. */
static gradyn_status offer_input(gradyn_evaluator *evaluator, const char *name, const double *value,
                                 gradyn_error *error) {
    gradyn_status status = gradyn_evaluator_set_input(evaluator, name, value != NULL, value, error);
    return status == GRADYN_BAD_ARGUMENT ? GRADYN_OK : status;
}

static gradyn_status evaluate(void *evaluator, const gradyn_labelled *frame, gradyn_result *result,
                              gradyn_error *error) {
    gradyn_status status = offer_input(evaluator, "charge", frame->charge, error);
    if (!status) status = offer_input(evaluator, "spin", frame->spin, error);
    return status ? status : gradyn_evaluate(evaluator, &frame->structure, result, error);
}

gradyn_status gradyn_score(gradyn_evaluator *evaluator, const gradyn_frames *frames,
                           const gradyn_score_options *options, gradyn_scores *scores, gradyn_error *error) {
    if (!evaluator) return fail(error, GRADYN_BAD_ARGUMENT, "the evaluator is NULL");
    gradyn_frames data;
    gradyn_scores found;
    ScoringJob job = {.frames = &data};
    gradyn_status status = frames_take(&data, frames, "the data", error);
    if (!status && options) status = STRUCT_READ(gradyn_score_options, context, &job.options, options, error);
    if (!status) status = STRUCT_READ(gradyn_scores, all, &found, scores, error);
    if (status) return status;
    job.count = data.count;
    Scorecard card = {0};
    fenv_t host = float_mode_enter();
    status = scoring_run((Predictor){evaluate, evaluator}, job, &card, error);
    found.all = scorecard_row(&card.all);
    for (size_t i = 0; found.elements && i < GRADYN_ELEMENT_SLOTS; i++)
        found.elements[i] = scorecard_row(&card.elements[i]);
    float_mode_leave(host);
    offer_input(evaluator, "charge", NULL, NULL);
    offer_input(evaluator, "spin", NULL, NULL);
    return status ? status : STRUCT_WRITE(gradyn_scores, all, scores, &found, error);
}
