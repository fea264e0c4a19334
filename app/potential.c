/* Connects the commands to the library's models and evaluators. */
#include "potential.h"

#include "console.h"

#include <stdlib.h>

bool potential_check(gradyn_status status, const gradyn_error *error, Failure *failure) {
    return status == GRADYN_OK || FAIL(failure, "%s", error->message);
}

static void notify(void *context, gradyn_notice notice, const char *text) {
    if (notice == GRADYN_PROGRESS) {
        console_show(context, text);
    } else {
        console_erase(context);
        console_say("warning: ", text);
    }
}

bool potential_load(Potential *potential, const char *path, const Options *options, Failure *failure) {
    Progress progress = console_progress(options->quiet);
    gradyn_options settings = {.struct_size = sizeof settings,
                               .device = options->device,
                               .precision = options->precision,
                               .exact = options->exact,
                               .notify = notify,
                               .notify_context = &progress};
    gradyn_error error;
    *potential = (Potential){.result.struct_size = sizeof potential->result};
    gradyn_status status = gradyn_model_load(path, &settings, &potential->model, &error);
    console_erase(&progress);
    return potential_check(status, &error, failure);
}

bool potential_start(Potential *potential, const Options *options, double skin, Failure *failure) {
    gradyn_evaluator_options settings = {
        .struct_size = sizeof settings, .threads = options->threads, .skin = skin};
    gradyn_error error;
    gradyn_status status =
        gradyn_evaluator_create(potential->model, &settings, &potential->evaluator, &error);
    return potential_check(status, &error, failure);
}

bool potential_evaluate(Potential *potential, const Frame *frame, Failure *failure) {
    gradyn_result *result = &potential->result;
    if (frame->atoms > potential->capacity) {
        /* One block holds the energies and then the forces. */
        double *block = reallocarray(result->energies, frame->atoms, 4 * sizeof *block);
        if (!block) return FAIL(failure, "out of memory for the results of %zu atoms", frame->atoms);
        result->energies = block;
        result->forces = block + frame->atoms;
        potential->capacity = frame->atoms;
    }
    gradyn_structure structure = frame_structure(frame);
    gradyn_error error;
    return potential_check(gradyn_evaluate(potential->evaluator, &structure, result, &error), &error,
                           failure);
}

void potential_free(Potential *potential) {
    if (potential->evaluator) gradyn_evaluator_free(potential->evaluator);
    gradyn_model_free(potential->model);
    free(potential->result.energies);
    *potential = (Potential){0};
}
