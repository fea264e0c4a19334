/* Connects the commands to the library's models and evaluators. */
#include "calculator.h"

#include "console.h"

#include <stdlib.h>

bool calculator_check(gradyn_status status, const gradyn_error *error, Failure *failure) {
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

bool calculator_load(Calculator *calculator, const char *path, const Options *options, Failure *failure) {
    Progress progress = console_progress(options->quiet);
    gradyn_options settings = {.struct_size = sizeof settings,
                               .device = options->device,
                               .precision = options->precision,
                               .exact = options->exact,
                               .notify = notify,
                               .notify_context = &progress};
    gradyn_error error;
    *calculator = (Calculator){.result.struct_size = sizeof calculator->result};
    gradyn_status status = gradyn_model_load(path, &settings, &calculator->model, &error);
    console_erase(&progress);
    return calculator_check(status, &error, failure);
}

bool calculator_start(Calculator *calculator, const Options *options, double skin, Failure *failure) {
    gradyn_evaluator_options settings = {
        .struct_size = sizeof settings, .threads = options->threads, .skin = skin};
    gradyn_error error;
    gradyn_status status =
        gradyn_evaluator_create(calculator->model, &settings, &calculator->evaluator, &error);
    return calculator_check(status, &error, failure);
}

bool calculator_evaluate(Calculator *calculator, const Frame *frame, Failure *failure) {
    gradyn_result *result = &calculator->result;
    if (frame->atoms > calculator->capacity) {
        /* One block holds the energies and then the forces. */
        double *block = realloc(result->energies, frame->atoms * 4 * sizeof *block);
        if (!block) return FAIL(failure, "out of memory for the results of %zu atoms", frame->atoms);
        result->energies = block;
        result->forces = block + frame->atoms;
        calculator->capacity = frame->atoms;
    }
    gradyn_structure structure = frame_structure(frame);
    gradyn_error error;
    return calculator_check(gradyn_evaluate(calculator->evaluator, &structure, result, &error), &error,
                            failure);
}

void calculator_free(Calculator *calculator) {
    if (calculator->evaluator) gradyn_evaluator_free(calculator->evaluator);
    gradyn_model_free(calculator->model);
    free(calculator->result.energies);
    *calculator = (Calculator){0};
}
