/* A trainer's results for labelled structures: their loss, and its gradient by the weights. */
#include <math.h>

#include "api/trainer/trainer.h"
#include "base/float_mode.h"
#include "base/structs.h"
#include "runtime/neighbors/neighbors.h"

/* Deposits are summed in the model's precision for about so many atoms, and then in float64. */
enum { ATOMS_IN_A_SUM = 4096 };

static gradyn_status read_frame(gradyn_labelled *frame, const gradyn_labelled *given, gradyn_error *error) {
    gradyn_status status = STRUCT_READ(gradyn_labelled, spin, frame, given, error);
    frame->structure.struct_size = sizeof frame->structure;
    return status;
}

static gradyn_status evaluate(const gradyn_trainer *trainer, Learner *learner, const gradyn_labelled *frame,
                              gradyn_result *result, gradyn_error *error) {
    gradyn_status status = learner_evaluate(learner, frame, result, error);
    for (size_t atom = 0; !status && atom < frame->structure.atoms; atom++) {
        double shift = trainer->shifts[frame->structure.numbers[atom]];
        result->energy += shift;
        if (result->energies) result->energies[atom] += shift;
    }
    return status;
}

gradyn_status gradyn_trainer_evaluate(gradyn_trainer *trainer, const gradyn_labelled *given,
                                      gradyn_result *result, gradyn_error *error) {
    if (!trainer) return fail(error, GRADYN_BAD_ARGUMENT, "the trainer is NULL");
    gradyn_labelled frame;
    Learner *learner;
    fenv_t host = float_mode_enter();
    gradyn_status status = read_frame(&frame, given, error);
    if (!status) status = trainer_learner(trainer, false, &learner, error);
    if (!status) status = evaluate(trainer, learner, &frame, result, error);
    float_mode_leave(host);
    return status;
}

typedef struct {
    gradyn_trainer *trainer;
    const gradyn_labelled *frames;
    size_t count;
    gradyn_loss *loss;
    size_t energies, forces, stresses; /* The numbers that each mean is over. */
} LabelledBatch;

/* The caller's frames are as large as the first says. */
static gradyn_status frame_of(const LabelledBatch *batch, size_t number, gradyn_labelled *frame,
                              gradyn_error *error) {
    batch->loss->failed_frame = number;
    return read_frame(
        frame, (const void *)((const char *)batch->frames + number * batch->frames->struct_size), error);
}

static bool are_finite(const double *numbers, size_t count) {
    for (size_t i = 0; numbers && i < count; i++)
        if (!isfinite(numbers[i])) return false;
    return true;
}

static gradyn_status count_labels(LabelledBatch *batch, const gradyn_labelled *frame, gradyn_error *error) {
    size_t atoms = frame->structure.atoms;
    if (!atoms) return fail(error, GRADYN_BAD_STRUCTURE, "the structure has no atoms");
    const char *culprit = !are_finite(frame->energy, 1)           ? "its energy"
                          : !are_finite(frame->forces, 3 * atoms) ? "one of its forces"
                          : !are_finite(frame->stress, 9)         ? "its stress"
                                                                  : NULL;
    if (culprit) return fail(error, GRADYN_BAD_STRUCTURE, "the label for %s is not finite", culprit);
    if (frame->stress && !(neighbors_volume(&frame->structure) > 0))
        return fail(error, GRADYN_BAD_STRUCTURE, "it has a label for its stress, but no periodic cell");
    batch->energies += frame->energy != NULL;
    batch->forces += frame->forces ? 3 * atoms : 0;
    batch->stresses += frame->stress ? 9 : 0;
    return block_reserve(&batch->trainer->forces, atoms, 3 * sizeof(double), &batch->trainer->tally, error);
}

/* Adds the frame's errors to the loss. The gradient by the forces takes their place in the result. */
static ResultGradient compare(const LabelledBatch *batch, const gradyn_labelled *frame,
                              gradyn_result *result) {
    gradyn_loss *loss = batch->loss;
    double atoms = (double)frame->structure.atoms;
    ResultGradient by = {.forces = result->forces};
    if (frame->energy) {
        double miss = (result->energy - *frame->energy) / atoms, share = miss / (double)batch->energies;
        loss->energy_error += share * miss;
        by.energy = 2 * loss->energy_weight * share / atoms;
    }
    for (size_t i = 0; i < 3 * frame->structure.atoms; i++) {
        double miss = frame->forces ? result->forces[i] - frame->forces[i] : 0,
               share = frame->forces ? miss / (double)batch->forces : 0;
        loss->force_error += share * miss;
        result->forces[i] = 2 * loss->force_weight * share;
    }
    for (size_t i = 0; frame->stress && i < 9; i++) {
        double miss = result->stress[i / 3][i % 3] - frame->stress[i], share = miss / (double)batch->stresses;
        loss->stress_error += share * miss;
        by.virial[i / 3][i % 3] = -2 * loss->stress_weight * share / neighbors_volume(&frame->structure);
    }
    return by;
}

/* Stops early, and clears `*covered`, at a structure that needs the learner without tables. */
static gradyn_status run_batch(const LabelledBatch *batch, Learner *learner, bool *covered,
                               gradyn_error *error) {
    gradyn_loss *loss = batch->loss;
    loss->energy_error = loss->force_error = loss->stress_error = 0;
    *covered = true;
    if (loss->gradient) learner_begin_gradient(learner);
    for (size_t number = 0, atoms = 0; *covered && number < batch->count; number++) {
        gradyn_labelled frame;
        gradyn_result result = {sizeof result, .forces = batch->trainer->forces.data};
        gradyn_status status = frame_of(batch, number, &frame, error);
        if (status || (status = evaluate(batch->trainer, learner, &frame, &result, error))) return status;
        ResultGradient by = compare(batch, &frame, &result);
        if (!loss->gradient) continue;
        if (atoms >= ATOMS_IN_A_SUM) learner_take_deposits(learner, STAGE_LOSS);
        atoms = (atoms >= ATOMS_IN_A_SUM ? 0 : atoms) + frame.structure.atoms;
        if ((status = learner_add_gradient(learner, &frame.structure, &by, covered, error))) return status;
    }
    return GRADYN_OK;
}

static gradyn_status find_loss(LabelledBatch *batch, gradyn_error *error) {
    gradyn_trainer *trainer = batch->trainer;
    gradyn_loss *loss = batch->loss;
    gradyn_status status = GRADYN_OK;
    for (size_t number = 0; !status && number < batch->count; number++) {
        gradyn_labelled frame;
        if (!(status = frame_of(batch, number, &frame, error))) status = count_labels(batch, &frame, error);
    }
    Learner *learner = NULL;
    for (bool covered = false; !status && !covered;)
        if (!(status = trainer_learner(trainer, learner != NULL, &learner, error)))
            status = run_batch(batch, learner, &covered, error);
    if (status) return status;
    loss->failed_frame = 0;
    loss->loss = loss->energy_weight * loss->energy_error + loss->force_weight * loss->force_error +
                 loss->stress_weight * loss->stress_error;
    if (!isfinite(loss->loss)) return fail(error, GRADYN_NOT_FINITE, "the loss is not finite");
    if (!loss->gradient || (status = learner_finish_gradient(learner, error))) return status;
    const char *culprit = trainer_find_not_finite(trainer, learner->gradients);
    if (culprit)
        return fail(error, GRADYN_NOT_FINITE,
                    "the gradient by '%.200s' is not finite; if that is no weight, but an exponent or the "
                    "like, leave it out of `train`",
                    culprit);
    memcpy(loss->gradient, learner->gradients, trainer->weights.count * sizeof(double));
    return GRADYN_OK;
}

gradyn_status gradyn_trainer_loss(gradyn_trainer *trainer, const gradyn_labelled *frames, size_t count,
                                  gradyn_loss *theirs, gradyn_error *error) {
    if (!trainer || !frames || !count)
        return fail(error, GRADYN_BAD_ARGUMENT, "the trainer is NULL, or there are no frames");
    gradyn_loss loss;
    gradyn_status status = STRUCT_READ(gradyn_loss, failed_frame, &loss, theirs, error);
    if (status) return status;
    const double weights[] = {loss.energy_weight, loss.force_weight, loss.stress_weight};
    if (!are_finite(weights, 3) || weights[0] < 0 || weights[1] < 0 || weights[2] < 0)
        return fail(error, GRADYN_BAD_ARGUMENT,
                    "the loss's weights (%g, %g and %g) must be finite and not negative", weights[0],
                    weights[1], weights[2]);
    fenv_t host = float_mode_enter();
    status = find_loss(&(LabelledBatch){trainer, frames, count, .loss = &loss}, error);
    float_mode_leave(host);
    theirs->failed_frame = loss.failed_frame;
    return status ? status : STRUCT_WRITE(gradyn_loss, failed_frame, theirs, &loss, error);
}
