/* Orders the writes of a run so that it may be killed between any two.
 *
 * The journals reach the disk before the checkpoint that marks them, and that is replaced whole. So the
 * checkpoint always marks a start of each journal, and a resumed run cuts off the rest and writes it again. A
 * run that is killed before its first checkpoint leaves no more than step 0, which a new run may replace. */
#include "md/files.h"

#include "formats/writer.h"
#include "formats/xyz.h"
#include "md/plot.h"
#include "support/calculator.h"
#include "support/chart.h"
#include "support/checksum.h"

#include <errno.h>
#include <string.h>

enum { FULL_BYTES = 1 << 16 };
_Static_assert((int)TRAJECTORY_DCD_HEAD <= (int)JOURNAL_MOST_HEAD,
               "a journal has room for the head of a DCD file");

static const char *const journal_flags[MD_JOURNALS] = {"--log", "-o", "--uncertain"};

static bool check_names(const Options *options, Failure *failure) {
    if (options->uncertain && format_by_name(options->uncertain)->write != xyz_write)
        return FAIL_USAGE(failure, "'%s' names %s, but --uncertain writes extended XYZ; use .extxyz or .xyz",
                          options->uncertain, format_by_name(options->uncertain)->description);
    if (!chart_check_name(options->plot, failure)) return false;
    if (options->checkpoint && output_is_standard(options->checkpoint))
        return FAIL_USAGE(failure, "a checkpoint cannot go to standard output");
    const char *const paths[] = {options->output, options->log, options->plot, options->uncertain};
    if (options->log && format_is_gzip_name(options->log))
        return FAIL_USAGE(failure, "md does not compress its log, '%s'; --log-every makes it shorter",
                          options->log);
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (paths[i] && options->json && output_is_standard(paths[i]))
            return FAIL_USAGE(failure, "--json and '%s' would both write to standard output", paths[i]);
    }
    return true;
}

static bool check_clashes(const Files *files, const char *const operands[2], Failure *failure) {
    const Options *options = files->options;
    const char *const inputs[] = {operands[0], operands[1], options->topology};
    const char *const paths[] = {options->output, options->log, options->plot, options->uncertain,
                                 files->checkpoint};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        for (size_t j = 0; paths[i] && j < i; j++)
            if (paths[j] && output_collides(paths[i], paths[j]))
                return FAIL_USAGE(failure, "two outputs would both go to '%s'", paths[i]);
        for (size_t j = 0; paths[i] && j < COUNT_OF(inputs); j++)
            if (inputs[j] && !output_is_stream(paths[i]) && output_collides(paths[i], inputs[j]))
                return FAIL_USAGE(failure, "'%s' is an input of the run, and cannot be an output", paths[i]);
        if (paths[i] && !calculator_spares_models(paths[i], options, failure)) return false;
    }
    return true;
}

/* The file that the checkpoint is named after, or NULL. */
static const char *namesake(const Options *options) {
    if (options->checkpoint) return NULL;
    if (options->output && !output_is_stream(options->output)) return options->output;
    if (options->log && !output_is_stream(options->log)) return options->log;
    return options->uncertain && !output_is_stream(options->uncertain) ? options->uncertain : NULL;
}

static bool may_replace(Files *files, const char *path, Failure *failure) {
    if (!path || !output_would_replace(path)) return true;
    files->replaces = true;
    const Options *options = files->options;
    if (options->force) return true;
    if (options->resume && !files->resumes)
        return FAIL(failure, "%s exists, but the checkpoint %s does not; --force starts anew and replaces it",
                    path, files->checkpoint);
    return FAIL(failure, "%s exists; --force replaces it%s", path,
                options->resume ? "" : ", and --resume goes on with the run that wrote it");
}

/* This comes before any look at the files, since what that shows holds only while no other run can write. */
static bool claim_paths(Files *files, Failure *failure) {
    for (int i = 0; i < MD_JOURNALS; i++)
        if (!claim_take(&files->journal_claims[i], files->journals[i].path, failure)) return false;
    bool uses_checkpoint =
        files->checkpoints || (files->options->resume && output_would_replace(files->checkpoint));
    return claim_take(&files->plot_claim, files->options->plot, failure) &&
           (!uses_checkpoint || claim_take(&files->checkpoint_claim, files->checkpoint, failure));
}

bool files_claim(Files *files, const char *const inputs[2], const Options *options, Failure *failure) {
    const char *stem = namesake(options);
    *files = (Files){.options = options, .checkpoints = stem || options->checkpoint};
    int size = options->checkpoint
                   ? snprintf(files->checkpoint, PATH_MAX, "%s", options->checkpoint)
                   : snprintf(files->checkpoint, PATH_MAX, "%s.checkpoint", stem ? stem : "gradyn");
    if (size >= PATH_MAX) return FAIL(failure, "the name of the checkpoint is too long");
    if (!trajectory_choose(&files->style, options, failure) || !check_names(options, failure) ||
        !check_clashes(files, inputs, failure) ||
        !journal_create(&files->journals[MD_LOG], options->log, failure) ||
        !journal_create(&files->journals[MD_TRAJECTORY], options->output, failure) ||
        !journal_create(&files->journals[MD_UNCERTAIN], options->uncertain, failure) ||
        !claim_paths(files, failure))
        return false;
    if (files->style.kind == TRAJECTORY_DCD)
        files->journals[MD_TRAJECTORY].head = (JournalHead){TRAJECTORY_DCD_HEAD, trajectory_recount_dcd};
    if (options->output && !options->output_format && files->style.kind == TRAJECTORY_XYZ)
        writer_warn_of_name(options->output);
    files->resumes = options->resume && output_would_replace(files->checkpoint);
    files->checkpoints |= files->resumes;
    if (files->resumes) return true;
    /* With --resume the journals may hold step 0 of this very run, which files_begin can tell. */
    for (int i = 0; (options->force || !options->resume) && i < MD_JOURNALS; i++)
        if (!may_replace(files, files->journals[i].path, failure)) return false;
    /* A checkpoint is of no use once the file that it was named after is gone. */
    bool is_orphan = stem && !output_would_replace(stem);
    return may_replace(files, options->plot, failure) &&
           (!files->checkpoints || is_orphan || may_replace(files, files->checkpoint, failure));
}

void files_close(Files *files) {
    for (int i = 0; i < MD_JOURNALS; i++) {
        journal_close(&files->journals[i]);
        claim_release(&files->journal_claims[i]);
    }
    claim_release(&files->plot_claim);
    claim_release(&files->checkpoint_claim);
}

static uint64_t sum_name(const char *name) {
    return name ? checksum_add(CHECKSUM_START, name, strlen(name)) : 0;
}

static uint64_t sum_plot_name(const Options *options) {
    const char *slash = options->plot ? strrchr(options->plot, '/') : NULL;
    return sum_name(slash ? slash + 1 : options->plot);
}

typedef enum { TRIAL, FOR_GOOD } Intent;

/* Writes the plot, or else the checkpoint. A trial shows that it can be done, and leaves nothing. */
static bool write_whole(const Files *files, const char *path, const Checkpoint *checkpoint, Intent intent,
                        Failure *failure) {
    if (!path) return true;
    /* A pipe's reader would take a trial for the real thing. */
    if (intent == TRIAL && output_is_stream(path)) return true;
    Output output;
    bool done = output_open(&output, path, failure);
    if (done && path == files->checkpoint) checkpoint_write(output.stream, checkpoint);
    if (done && path != files->checkpoint)
        plot_write(output.stream, &checkpoint->history, &checkpoint->analysis, files->options);
    done = done && (intent == TRIAL ? output_flush(output.stream, output.name, failure)
                                    : output_commit(&output, failure));
    output_close(&output);
    return done;
}

static bool try_whole_files(const Files *files, Checkpoint *checkpoint, Failure *failure) {
    checkpoint->plot = sum_plot_name(files->options);
    checkpoint->uncertain = sum_name(files->options->uncertain);
    return write_whole(files, files->options->plot, checkpoint, TRIAL, failure) &&
           (!files->checkpoints || write_whole(files, files->checkpoint, checkpoint, TRIAL, failure));
}

bool files_begin(Files *files, Checkpoint *checkpoint, Failure *failure) {
    Journal *journals = files->journals;
    for (int i = 0; i < MD_JOURNALS; i++)
        if (journals[i].path && output_would_replace(journals[i].path) &&
            !journal_repeats_file(&journals[i]) && !may_replace(files, journals[i].path, failure))
            return false;
    if (!try_whole_files(files, checkpoint, failure)) return false;
    for (int i = 0; i < MD_JOURNALS; i++)
        if (!journal_stage(&journals[i], failure)) return false;
    /* The old checkpoint must not outlive the files that it marks. An empty one counts as none. */
    Output empty = {0};
    bool done = !files->checkpoints || !output_would_replace(files->checkpoint) ||
                (output_open(&empty, files->checkpoint, failure) && output_commit(&empty, failure));
    output_close(&empty);
    for (int i = 0; done && i < MD_JOURNALS; i++) done = journal_commit(&journals[i], failure);
    return done && files_checkpoint(files, checkpoint, failure);
}

bool files_resume(Files *files, Checkpoint *checkpoint, Failure *failure) {
    for (int i = 0; i < MD_JOURNALS; i++) {
        bool had = checkpoint->marks[i].kind != JOURNAL_NONE;
        if (had != (files->journals[i].path != NULL))
            return FAIL(failure, "the run began %s %s", had ? "with" : "without", journal_flags[i]);
        if (!journal_reopen(&files->journals[i], checkpoint->marks[i], failure)) return false;
    }
    if (checkpoint->plot != sum_plot_name(files->options) &&
        !may_replace(files, files->options->plot, failure))
        return false;
    /* Every file begins with no frames, so until there is one only its name tells the run's own. */
    if (!checkpoint->uncertain_frames && checkpoint->uncertain != sum_name(files->options->uncertain) &&
        !may_replace(files, files->options->uncertain, failure))
        return false;
    if (!try_whole_files(files, checkpoint, failure)) return false;
    for (int i = 0; i < MD_JOURNALS; i++)
        if (!journal_cut(&files->journals[i], failure)) return false;
    return true;
}

bool files_are_full(const Files *files) {
    size_t bytes = 0;
    for (int i = 0; i < MD_JOURNALS; i++) bytes += journal_pending(&files->journals[i]);
    return bytes >= FULL_BYTES;
}

bool files_flush(Files *files, Failure *failure) {
    for (int i = 0; i < MD_JOURNALS; i++)
        if (!journal_flush(&files->journals[i], failure)) return false;
    return true;
}

bool files_mark(Files *files, JournalMark marks[MD_JOURNALS], Failure *failure) {
    for (int i = 0; i < MD_JOURNALS; i++)
        if (!journal_mark(&files->journals[i], &marks[i], failure)) return false;
    return true;
}

bool files_check_streams(const Files *files, Failure *failure) {
    for (const Journal *journal = files->journals; journal < files->journals + MD_JOURNALS; journal++)
        if (journal->lost)
            return FAIL(failure, "cannot write %s: %s", journal->output.name,
                        journal->lost == EINTR ? "its reader takes no more" : strerror(journal->lost));
    return true;
}

void files_want_checkpoint(Files *files) {
    Failure ignored;
    files->checkpoints =
        files->checkpoints || (claim_take(&files->checkpoint_claim, files->checkpoint, &ignored) &&
                               (files->options->force || !output_would_replace(files->checkpoint)));
}

bool files_checkpoint(Files *files, Checkpoint *checkpoint, Failure *failure) {
    return !files->checkpoints || (files_mark(files, checkpoint->marks, failure) &&
                                   write_whole(files, files->checkpoint, checkpoint, FOR_GOOD, failure));
}

bool files_plot(const Files *files, const Checkpoint *checkpoint, Failure *failure) {
    return write_whole(files, files->options->plot, checkpoint, FOR_GOOD, failure);
}
