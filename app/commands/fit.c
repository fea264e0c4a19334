/* The fit command: trains a model's weights on labelled frames, and writes the model again. */
#include "commands/command.h"
#include "fit/dataset.h"
#include "fit/report.h"
#include "support/chart.h"
#include "support/claim.h"
#include "support/interrupt.h"
#include "support/output.h"

#include <stdlib.h>
#include <string.h>

enum { INPUT_DATA, INPUT_VALIDATION, INPUT_REPLAY, INPUTS };
enum { OUTPUT_MODEL, OUTPUT_CHECKPOINT, OUTPUT_PLOT, OUTPUTS };

typedef struct {
    const Options *options;
    const char *inputs[INPUTS], *outputs[OUTPUTS]; /* NULL if not given. */
    char checkpoint[PATH_MAX];
    PathClaim claims[OUTPUTS];
    Dataset datasets[INPUTS];
    FitReport report;
} FitRun;

static bool check_flags(const FitRun *run, Failure *failure) {
    const Options *options = run->options;
    if (options->validation && options->given & FLAG_BIT(FLAG_VALIDATION_SHARE))
        return FAIL_USAGE(failure,
                          "--validation takes the place of --validation-share; give only one of them");
    if (options->replay_batch && !options->replay)
        return FAIL_USAGE(failure, "--replay-batch needs --replay");
    int piped = 0;
    for (size_t i = 0; i < INPUTS; i++) piped += run->inputs[i] && !strcmp(run->inputs[i], "-");
    if (piped > 1) return FAIL_USAGE(failure, "only one set of frames can come from standard input");
    if (output_is_standard(options->output) ||
        (options->checkpoint && output_is_standard(options->checkpoint)))
        return FAIL_USAGE(failure, "a model or a checkpoint cannot go to standard output");
    if (options->plot && options->json && output_is_standard(options->plot))
        return FAIL_USAGE(failure, "--json and '%s' would both write to standard output", options->plot);
    return true;
}

/* The checkpoint is beside the output, unless that is a device such as /dev/null. */
static bool name_outputs(FitRun *run, Failure *failure) {
    const Options *options = run->options;
    run->outputs[OUTPUT_MODEL] = options->output;
    run->outputs[OUTPUT_PLOT] = options->plot;
    run->outputs[OUTPUT_CHECKPOINT] =
        options->checkpoint || output_is_stream(options->output) ? options->checkpoint : run->checkpoint;
    return snprintf(run->checkpoint, PATH_MAX, "%s.checkpoint", options->output) < PATH_MAX ||
           FAIL(failure, "the name of the checkpoint is too long");
}

static bool claim_outputs(FitRun *run, Failure *failure) {
    for (size_t i = 0; i < OUTPUTS; i++) {
        const char *path = run->outputs[i];
        if (!path || output_is_stream(path)) continue;
        for (size_t j = 0; j < i; j++)
            if (run->outputs[j] && output_collides(path, run->outputs[j]))
                return FAIL_USAGE(failure, "two outputs would both go to '%s'", path);
        for (size_t j = 0; j < INPUTS; j++)
            if (run->inputs[j] && output_collides(path, run->inputs[j]))
                return FAIL_USAGE(failure, "'%s' holds labelled frames of the fit, and cannot be an output",
                                  path);
        if (!calculator_spares_models(path, run->options, failure) ||
            !claim_take(&run->claims[i], path, failure))
            return false;
    }
    return chart_check_name(run->options->plot, failure);
}

/* A plot is drawn again without asking, as score's is. */
static bool check_replacing(const FitRun *run, Failure *failure) {
    const Options *options = run->options;
    const char *checkpoint = run->outputs[OUTPUT_CHECKPOINT];
    bool has_checkpoint = checkpoint && output_would_replace(checkpoint);
    if (options->resume && !checkpoint) return FAIL_USAGE(failure, "--resume needs --checkpoint FILE here");
    if (options->resume && has_checkpoint) return true;
    if (!options->force && (has_checkpoint || output_would_replace(options->output)))
        return FAIL(failure, "%s exists; --force replaces it%s",
                    output_would_replace(options->output) ? options->output : checkpoint,
                    has_checkpoint ? ", and --resume goes on with the fit that wrote it" : "");
    if (options->resume && !options->quiet)
        console_say("", "there is no checkpoint yet, so the fit starts anew");
    return true;
}

static bool open_inputs(FitRun *run, Failure *failure) {
    const char *plot = run->options->plot;
    Output trial = {0};
    bool done = !plot || output_is_stream(plot) || output_open(&trial, plot, failure);
    output_close(&trial);
    for (size_t i = 0; done && i < INPUTS; i++)
        done = !run->inputs[i] || dataset_open(&run->datasets[i], run->inputs[i], run->options, failure);
    return done;
}

/* To the library 0 means the default, and to a flag none. */
static double setting(const Options *options, FlagId flag, double value) {
    return options->given & FLAG_BIT(flag) && value == 0 ? GRADYN_OFF : value;
}

static gradyn_fit_options settings_of(FitRun *run) {
    const Options *options = run->options;
    return (gradyn_fit_options){
        .struct_size = sizeof(gradyn_fit_options),
        .data = &run->datasets[INPUT_DATA].frames,
        .validation = options->validation ? &run->datasets[INPUT_VALIDATION].frames : NULL,
        .replay = options->replay ? &run->datasets[INPUT_REPLAY].frames : NULL,
        .validation_share = setting(options, FLAG_VALIDATION_SHARE, options->validation_share),
        .epochs = options->epochs,
        .minutes = options->minutes,
        .batch = options->given & FLAG_BIT(FLAG_BATCH) ? options->batch : 0,
        .replay_batch = options->replay_batch,
        .learning_rate = options->learning_rate,
        .clip = setting(options, FLAG_CLIP, options->clip),
        .averaging = setting(options, FLAG_AVERAGING, options->averaging),
        .energy_weight = setting(options, FLAG_ENERGY_WEIGHT, options->energy_weight),
        .force_weight = setting(options, FLAG_FORCE_WEIGHT, options->force_weight),
        .stress_weight = setting(options, FLAG_STRESS_WEIGHT, options->stress_weight),
        .keep_shifts = options->no_shift,
        .seed = options->seed,
        .checkpoint = run->outputs[OUTPUT_CHECKPOINT],
        .checkpoint_every = options->checkpoint_every,
        .resume = options->resume,
        .progress = fit_report_observe,
        .context = &run->report,
        .cancel = interrupt_hook()};
}

static bool explain_stop(const FitRun *run, Failure *failure) {
    const char *checkpoint = run->outputs[OUTPUT_CHECKPOINT];
    if (!run->report.epochs.size) return FAIL(failure, "stopped before the fit began");
    if (!checkpoint) return FAIL(failure, "stopped after step %zu, with no checkpoint", run->report.steps);
    return FAIL(failure, "stopped after step %zu; the same command with --resume goes on from %s",
                run->report.steps, checkpoint);
}

static bool fit(FitRun *run, const char *model, Failure *failure) {
    const Options *options = run->options;
    FitReport *report = &run->report;
    gradyn_options loading = calculator_settings(options, &report->progress);
    gradyn_trainer_options training = {sizeof training, .train = options->train,
                                       .threads = calculator_evaluator_settings(options).threads};
    gradyn_fit_options fitting = settings_of(run);
    gradyn_error error;
    interrupt_catch();
    gradyn_status status = gradyn_fit(model, &loading, &training, &fitting, options->output, NULL, &error);
    console_erase(&report->progress);
    if (!status) fit_report_summary(report);
    bool is_plotted = fit_report_plot(report, failure);
    if (status == GRADYN_CANCELLED) return explain_stop(run, failure);
    return calculator_check(status, &error, failure) && is_plotted;
}

static bool run_fit(const char *const *operands, const Options *options, Failure *failure) {
    FitRun *run = calloc(1, sizeof *run);
    if (!run) return FAIL(failure, "out of memory");
    run->options = options;
    run->inputs[INPUT_DATA] = operands[1];
    run->inputs[INPUT_VALIDATION] = options->validation;
    run->inputs[INPUT_REPLAY] = options->replay;
    run->report = (FitReport){.options = options, .progress = console_progress(options->quiet)};
    bool done = check_flags(run, failure) && name_outputs(run, failure) && claim_outputs(run, failure) &&
                check_replacing(run, failure) && open_inputs(run, failure) && fit(run, operands[0], failure);
    for (size_t i = 0; i < INPUTS; i++) dataset_close(&run->datasets[i]);
    for (size_t i = 0; i < OUTPUTS; i++) claim_release(&run->claims[i]);
    buffer_free(&run->report.epochs);
    free(run);
    return done;
}

const Command command_fit = {
    .name = "fit",
    .operands = {"MODEL", "DATA"},
    .flags = FLAG_BIT(FLAG_OUTPUT) | FLAG_BIT(FLAG_BATCH) | FLAG_BIT(FLAG_SEED) | FLAG_BIT(FLAG_PLOT) |
             FLAG_RANGE(FLAG_CHECKPOINT, FLAG_FORCE) | FLAG_RANGE(FLAG_MINUTES, FLAG_NO_SHIFT),
    .required = FLAG_BIT(FLAG_OUTPUT),
    .summary = "fine-tune a model on labelled frames",
    .details = "Fits the weights of MODEL to the energies, forces and stresses in DATA, an extended\n"
               "XYZ file, and writes the same ONNX graph with the weights of the best epoch.\n"
               "After Ctrl-C or a crash, the same command with --resume goes on from the checkpoint,\n"
               "to the same bits. With --minutes the schedule follows the clock, so the bits do too.\n"
               "\n"
               "Example:\n"
               "  gradyn fit sevennet-0 dft.extxyz -o tuned.onnx --minutes 10 --plot fit.svg",
    .run = run_fit,
};
