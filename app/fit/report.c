/* Shows a fit as it goes. A reader of standard output that goes away must not cost the fit, so a failed write
 * is only reported at the end. */
#include "fit/report.h"

#include "fit/curves.h"
#include "fit/scores.h"
#include "support/output.h"
#include "support/span.h"

#include <math.h>

static const double seconds_between_shows = 0.25, seconds_between_plots = 10;

static void print_json(const gradyn_epoch *epoch, size_t best) {
    Json json = json_begin_line(stdout);
    json_count(&json, "epoch", epoch->epoch);
    json_real(&json, "loss", epoch->loss);
    json_real(&json, "validation_loss", epoch->validation_loss);
    scores_print_json(&json, &epoch->scores);
    json_count(&json, "best", best);
    json_count(&json, "steps", epoch->steps);
    json_real(&json, "learning_rate", epoch->learning_rate);
    json_real(&json, "seconds", epoch->seconds);
    json_end_line(&json);
}

static void print_row(const gradyn_epoch *epoch, size_t best) {
    printf("%5zu ", epoch->epoch);
    if (epoch->epoch)
        printf("%10.3e", epoch->loss);
    else
        printf("%10s", "-");
    printf(" %10.3e", epoch->validation_loss);
    scores_print_columns(&epoch->scores);
    puts(epoch->epoch && epoch->epoch == best ? " *" : "");
}

static void print_opening(const gradyn_fit_progress *progress) {
    printf("Fitting %zu weight%s to %zu frame%s, ", progress->weights, progress->weights == 1 ? "" : "s",
           progress->training_frames, progress->training_frames == 1 ? "" : "s");
    if (progress->validation_frames)
        printf("with %zu more for validation.\n", progress->validation_frames);
    else
        puts("which serve for validation too.");
    bool has_shifts = false;
    for (int32_t number = 0; number < GRADYN_ELEMENT_SLOTS; number++) {
        if (progress->shifts[number] == 0) continue;
        printf("%s%s %.6f", has_shifts ? ", " : "Shifts (eV): ", gradyn_element_symbol(number),
               progress->shifts[number]);
        has_shifts = true;
    }
    puts(has_shifts ? "\n" : "");
    scores_print_heads("                       loss", "epoch   training validation");
}

static void announce_resume(const FitReport *report, const gradyn_fit_progress *progress) {
    char note[64];
    snprintf(note, sizeof note, "resuming after step %zu", progress->steps);
    if (!report->options->quiet) console_say("", note);
    if (progress->is_inexact)
        console_warn(
            "the precision or the device differs from before, so the fit will not have the bits of an "
            "unbroken one");
}

static void show_step(FitReport *report, const gradyn_fit_progress *progress) {
    if (console_clock() - report->last_shown < seconds_between_shows || progress->done <= 0) return;
    char text[96];
    double left = ceil(progress->seconds * (1 - progress->done) / progress->done);
    snprintf(text, sizeof text, "epoch %zu, step %zu, %.0f%%, %.0f min %.0f s left", progress->epoch_count,
             progress->steps, floor(100 * progress->done), floor(left / 60), fmod(left, 60));
    console_show(&report->progress, text);
    report->last_shown = console_clock();
}

static bool prints_table(const Options *options) {
    return !options->json && !options->quiet && !(options->plot && output_is_standard(options->plot));
}

void fit_report_observe(void *context, const gradyn_fit_progress *progress) {
    FitReport *report = context;
    const Options *options = report->options;
    report->steps = progress->steps;
    report->best = progress->best;
    if (progress->event == GRADYN_FIT_STEP) {
        show_step(report, progress);
        return;
    }
    console_erase(&report->progress);
    const gradyn_epoch *last = &progress->epochs[progress->epoch_count - 1];
    bool is_resumed = progress->event == GRADYN_FIT_RESUMED;
    if (is_resumed) announce_resume(report, progress);
    if (prints_table(options) && (is_resumed || !last->epoch)) print_opening(progress);
    if (prints_table(options)) print_row(last, progress->best);
    if (options->json && !is_resumed && last->epoch) print_json(last, progress->best);
    fflush(stdout);
    size_t fresh = is_resumed ? progress->epoch_count : 1;
    buffer_append(&report->epochs, last + 1 - fresh, fresh * sizeof *last);
    if (!options->plot || output_is_stream(options->plot) ||
        console_clock() - report->last_plot < seconds_between_plots)
        return;
    Failure ignored; /* It comes again with the last plot. */
    fit_report_plot(report, &ignored);
    report->last_plot = console_clock();
}

bool fit_report_plot(const FitReport *report, Failure *failure) {
    if (report->epochs.failed) return FAIL(failure, "out of memory for the plot");
    if (!report->options->plot || !report->epochs.size) return true;
    Output output;
    bool done = output_open(&output, report->options->plot, failure);
    if (done)
        curves_write(output.stream, (const gradyn_epoch *)report->epochs.bytes,
                     report->epochs.size / sizeof(gradyn_epoch), report->best);
    done = done && output_commit(&output, failure);
    output_close(&output);
    return done;
}

void fit_report_summary(const FitReport *report) {
    if (!report->best)
        console_warn(
            "no epoch lowered the validation loss, so %s has the weights that the fit began with; try a "
            "lower --learning-rate",
            report->options->output);
    if (!prints_table(report->options)) return;
    printf("\nThe best is epoch %zu, which is now in ", report->best);
    span_print_safely(stdout, report->options->output, SIZE_MAX);
    putchar('\n');
}
