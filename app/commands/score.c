/* The score command: a model's errors against labelled frames. */
#include "commands/command.h"
#include "fit/dataset.h"
#include "fit/parity.h"
#include "fit/scores.h"
#include "support/chart.h"
#include "support/claim.h"
#include "support/output.h"

#include <stdlib.h>

static const double seconds_between_shows = 0.25;

typedef struct {
    const Options *options;
    Dataset data;
    Calculator calculator;
    ModelPorts ports;
    PathClaim claim;
    Output plot;
    Parity parity;
    Progress progress;
    double last_shown;
    gradyn_score_row elements[GRADYN_ELEMENT_SLOTS];
} ScoreRun;

static bool open_plot(ScoreRun *run, const char *data, Failure *failure) {
    const char *path = run->options->plot;
    if (!path) return true;
    if (run->options->json && output_is_standard(path))
        return FAIL_USAGE(failure, "--json and '%s' would both write to standard output", path);
    if (!output_is_stream(path) && output_collides(path, data))
        return FAIL_USAGE(failure, "'%s' is the data, and cannot be an output", path);
    return calculator_spares_models(path, run->options, failure) && chart_check_name(path, failure) &&
           claim_take(&run->claim, path, failure) && output_open(&run->plot, path, failure);
}

static void observe(void *context, size_t index, const gradyn_labelled *frame, const gradyn_result *result) {
    ScoreRun *run = context;
    if (run->options->plot) parity_add(&run->parity, index, frame, result);
    if (console_clock() - run->last_shown < seconds_between_shows) return;
    char text[64];
    snprintf(text, sizeof text, "frame %zu of %zu", index + 1, run->data.frames.count);
    console_show(&run->progress, text);
    run->last_shown = console_clock();
}

static void print_json(const gradyn_scores *scores) {
    Json json = json_begin_line(stdout);
    scores_print_json(&json, &scores->all);
    json_open(&json, "elements", '{');
    for (int32_t number = 0; number < GRADYN_ELEMENT_SLOTS; number++) {
        if (!scores->elements[number].atoms) continue;
        json_open(&json, gradyn_element_symbol(number), '{');
        scores_print_json(&json, &scores->elements[number]);
        json_close(&json, '}');
    }
    json_close(&json, '}');
    json_end_line(&json);
}

static void print_row(const char *name, const gradyn_score_row *row) {
    printf("%-3s %8zu %9zu", name, row->frames, row->atoms);
    scores_print_columns(row);
    putchar('\n');
}

static void print_table(const gradyn_scores *scores) {
    scores_print_heads("                      ", "      frames     atoms");
    print_row("all", &scores->all);
    for (int32_t number = 0; number < GRADYN_ELEMENT_SLOTS; number++)
        if (scores->elements[number].atoms)
            print_row(gradyn_element_symbol(number), &scores->elements[number]);
    for (LabelKind kind = 0; kind < LABEL_COUNT; kind++) {
        size_t frames = scores_errors(&scores->all, kind).frames;
        if (frames && frames < scores->all.frames)
            printf("The %s is labelled in %zu of the frames.\n", scores_styles[kind].name, frames);
    }
}

static bool score(ScoreRun *run, Failure *failure) {
    const Options *options = run->options;
    gradyn_score_options settings = {sizeof settings, .each = observe, .context = run};
    gradyn_scores scores = {sizeof scores, .elements = run->elements};
    gradyn_error error;
    dataset_warn_of_inputs(&run->data, run->ports.takes, options);
    run->progress = console_progress(options->quiet);
    gradyn_status status =
        gradyn_score(run->calculator.evaluator, &run->data.frames, &settings, &scores, &error);
    console_erase(&run->progress);
    if (!calculator_check(status, &error, failure)) return false;
    if (options->json)
        print_json(&scores);
    else if (!options->plot || !output_is_standard(options->plot))
        print_table(&scores);
    if (options->plot) parity_write(run->plot.stream, &run->parity, &scores);
    return !options->plot || output_commit(&run->plot, failure);
}

/* Whatever can fail quickly comes before the load, which may compile for many seconds. */
static bool run_score(const char *const *operands, const Options *options, Failure *failure) {
    ScoreRun *run = calloc(1, sizeof *run);
    if (!run) return FAIL(failure, "out of memory");
    run->options = options;
    bool done = open_plot(run, operands[1], failure) &&
                dataset_open(&run->data, operands[1], options, failure) &&
                calculator_load(&run->calculator, operands[0], options, failure) &&
                calculator_start(&run->calculator, options, failure) &&
                ports_open(&run->ports, &run->calculator, options, failure) && score(run, failure);
    ports_close(&run->ports);
    calculator_free(&run->calculator);
    dataset_close(&run->data);
    output_close(&run->plot);
    claim_release(&run->claim);
    free(run);
    return done;
}

const Command command_score = {
    .name = "score",
    .operands = {"MODEL", "DATA"},
    .flags = FLAG_BIT(FLAG_PLOT) | FLAG_BIT(FLAG_FRAME) | FLAG_RANGE(FLAG_D3, FLAG_COULOMB_ACCURACY),
    .summary = "measure a model's errors against labelled frames",
    .details = "Compares MODEL with the energies, forces and stresses in DATA, an extended XYZ\n"
               "file, and prints the errors in all and by element. A frame may lack some labels.\n"
               "--plot draws the model's results against the labels.\n"
               "\n"
               "Example:\n"
               "  gradyn score sevennet-0 dft.extxyz --energy-key REF_energy --forces-key REF_forces",
    .run = run_score,
};
