/* The distill command: a small model for one system, which learns from a larger one. */
#include "commands/command.h"
#include "fit/scores.h"
#include "formats/overwrite.h"
#include "formats/ports.h"
#include "formats/xyz.h"
#include "support/claim.h"
#include "support/interrupt.h"
#include "support/number.h"
#include "support/output.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double usual_minutes = 10, seconds_between_lines = 60;
/* A student whose force error is above this share of the forces themselves earns a warning. */
static const double poor_share = 0.25;

typedef struct {
    const Options *options;
    gradyn_student_size size;
    StructureInput input;
    Calculator calculator;
    ModelPorts ports;
    PathClaim student_claim, frames_claim;
    Output frames;
    Frame written; /* The atoms of the structure, as they go into `frames`. */
    Progress progress;
    double start, last_line;
} DistillRun;

static bool check_flags(DistillRun *run, Failure *failure) {
    static const char *const sizes[] = {[GRADYN_STUDENT_SMALL] = "small",
                                        [GRADYN_STUDENT_MEDIUM] = "medium",
                                        [GRADYN_STUDENT_LARGE] = "large"};
    const Options *options = run->options;
    if (options->temperature == 0) return FAIL_USAGE(failure, "distill needs a --temperature above 0");
    bool counts = options->given & FLAG_BIT(FLAG_STEPS);
    if (counts && options->minutes > 0)
        return FAIL_USAGE(failure, "give either --minutes or --steps, not both");
    if (counts && !options->steps) return FAIL_USAGE(failure, "distill needs --steps above 0");
    for (size_t size = 0; size < COUNT_OF(sizes); size++) {
        run->size = (gradyn_student_size)size;
        if (span_equals_any_case(span_of(options->size ? options->size : "medium"), sizes[size])) return true;
    }
    return FAIL_USAGE(failure, "--size needs small, medium or large, not '%s'", options->size);
}

static bool claim_student(DistillRun *run, Failure *failure) {
    const char *path = run->options->output;
    if (output_is_standard(path))
        return FAIL_USAGE(failure, "the student needs a file, and not standard output");
    if (source_is_file(&run->input.lines.source, path))
        return FAIL_USAGE(failure, "'%s' is the structure, and cannot be an output", path);
    if (!run->options->force && output_would_replace(path))
        return FAIL(failure, "%s exists; --force replaces it", path);
    return claim_take(&run->student_claim, path, failure);
}

static bool open_frames(DistillRun *run, Failure *failure) {
    const Options *options = run->options;
    const char *path = options->labelled;
    if (!path) return true;
    if (output_is_standard(path) || format_is_gzip_name(path) || format_by_name(path)->write != xyz_write)
        return FAIL_USAGE(
            failure, "--labelled needs a file of plain extended XYZ, such as frames.extxyz, not '%s'", path);
    if (output_collides(path, options->output))
        return FAIL_USAGE(failure, "-o and --labelled both name '%s'", path);
    if (source_is_file(&run->input.lines.source, path))
        return FAIL_USAGE(failure, "'%s' is the structure, and cannot be an output", path);
    if (!calculator_spares_models(path, options, failure) || !claim_take(&run->frames_claim, path, failure) ||
        (!options->force &&
         !overwrite_check_structure(path, format_by_name(path), &run->input, false, failure)) ||
        !output_open(&run->frames, path, failure))
        return false;
    interrupt_removes(run->frames.temporary);
    const Frame *given = &run->input.frame;
    memcpy(run->written.periodic, given->periodic, sizeof given->periodic);
    for (size_t atom = 0; atom < given->atoms; atom++)
        if (!frame_add_atom(&run->written, given->numbers[atom], given->positions + 3 * atom))
            return FAIL(failure, "out of memory");
    return true;
}

/* Of the structure's own keys only the charge and the spin hold for the frames, and of its columns none. */
static void write_frame(void *context, const gradyn_labelled *labelled, int held_out) {
    DistillRun *run = context;
    Frame *frame = &run->written;
    char number[NUMBER_SIZE];
    if (labelled->charge) frame_set_key(frame, "charge", number_format(*labelled->charge, number));
    if (labelled->spin) frame_set_key(frame, "spin", number_format(*labelled->spin, number));
    memcpy(frame->positions, labelled->structure.positions, 3 * frame->atoms * sizeof *frame->positions);
    memcpy(frame->cell, labelled->structure.cell, sizeof frame->cell);
    frame_set_key(frame, "held_out", held_out ? "T" : "F");
    gradyn_result result = {.forces = (double *)labelled->forces,
                            .energy = *labelled->energy,
                            .has_stress = labelled->stress != NULL};
    if (labelled->stress) memcpy(result.stress, labelled->stress, sizeof result.stress);
    xyz_write_some(run->frames.stream, frame, &result, (AtomDetail){.columns = "forces"});
}

static void show(void *context, const gradyn_distill_state *state) {
    static const char *const stages[] = {[GRADYN_SAMPLING] = "sampling",
                                         [GRADYN_TRAINING] = "training",
                                         [GRADYN_EXPLORING] = "exploring",
                                         [GRADYN_MEASURING] = "measuring"};
    DistillRun *run = context;
    char text[160], error[48] = "";
    if (state->held_out.frames)
        snprintf(error, sizeof error, ", forces off by %.1f meV/Å", 1000 * state->held_out.force.rmse);
    snprintf(text, sizeof text, "%.0f%%, %s: %zu frames, %zu steps%s", 100 * state->done,
             stages[state->stage], state->frames, state->steps, error);
    console_show(&run->progress, text);
    if (run->progress.enabled || run->progress.quiet ||
        console_clock() - run->last_line < seconds_between_lines)
        return;
    console_say("", text);
    run->last_line = console_clock();
}

static void print_json(const DistillRun *run, const gradyn_distill_state *state) {
    Json json = json_begin_line(stdout);
    scores_print_json(&json, &state->held_out);
    json_real(&json, "speedup", state->speedup);
    json_real(&json, "force_size", state->force_size);
    json_count(&json, "training_frames", state->frames);
    json_count(&json, "steps", state->steps);
    json_count(&json, "trips", state->trips);
    json_count(&json, "lost_trips", state->lost_trips);
    json_count(&json, "weights", state->weights);
    json_real(&json, "cutoff", state->cutoff);
    json_real(&json, "seconds", console_clock() - run->start);
    json_end_line(&json);
}

static void print_text(const DistillRun *run, const gradyn_distill_state *state) {
    printf("student      %s: %zu weights, a cutoff of %g Å\n", run->options->output, state->weights,
           state->cutoff);
    printf("training     %zu steps on %zu model-labelled frames, in %.1f minutes\n", state->steps,
           state->frames, (console_clock() - run->start) / 60);
    if (state->trips)
        printf("last trips   %zu, of which %zu went far wrong\n", state->trips, state->lost_trips);
    if (!isnan(state->speedup)) printf("speed-up     %.1f\n", state->speedup);
    printf("forces       %.0f meV/Å in size\n", 1000 * state->force_size);
    scores_print_heads("               ", "         frames");
    printf("held out %6zu", state->held_out.frames);
    scores_print_columns(&state->held_out);
    putchar('\n');
}

static void report(const DistillRun *run, const gradyn_distill_state *state) {
    if (run->options->json)
        print_json(run, state);
    else if (!run->options->quiet)
        print_text(run, state);
    fflush(stdout);
    double share = state->held_out.force.rmse / state->force_size;
    if (share > poor_share)
        console_warn("the student's forces are off by %.0f%% of their size; it needs more time", 100 * share);
    else if (!state->trips)
        console_warn("the student had no time to explore, so it may blow up in dynamics");
    else if (10 * state->lost_trips > state->trips)
        console_warn("the student went far wrong on %zu of its last %zu trips; test it before a long run",
                     state->lost_trips, state->trips);
}

static gradyn_distill_options choose_settings(DistillRun *run, const double *freedom) {
    const Options *options = run->options;
    /* The teacher's compile counts too. If it took all the time, the run is as short as it can be. */
    double minutes =
        (options->minutes > 0 ? options->minutes : usual_minutes) - (console_clock() - run->start) / 60;
    return (gradyn_distill_options){
        .struct_size = sizeof(gradyn_distill_options),
        .temperature = options->temperature,
        .minutes = options->given & FLAG_BIT(FLAG_STEPS) ? 0 : fmax(minutes, 1e-6),
        .steps = options->given & FLAG_BIT(FLAG_STEPS) ? options->steps : 0,
        .seed = options->seed,
        .size = run->size,
        .cutoff = options->cutoff,
        .freedom = freedom,
        .charge = run->ports.takes[PORTS_CHARGE] ? &run->ports.inputs[PORTS_CHARGE] : NULL,
        .spin = run->ports.takes[PORTS_SPIN] ? &run->ports.inputs[PORTS_SPIN] : NULL,
        .threads = calculator_evaluator_settings(options).threads,
        .progress = show,
        .labelled = options->labelled ? write_frame : NULL,
        .context = run};
}

static bool distill(DistillRun *run, Failure *failure) {
    const Options *options = run->options;
    Frame *frame = &run->input.frame;
    double *freedom = frame->has_fixed ? calloc(9 * frame->atoms, sizeof *freedom) : NULL;
    if (frame->has_fixed && !freedom) return FAIL(failure, "out of memory");
    if (freedom) frame_freedom(frame, freedom);
    gradyn_distill_options settings = choose_settings(run, freedom);
    gradyn_options loading = calculator_settings(options, &run->progress);
    gradyn_structure structure = frame_structure(frame);
    gradyn_distill_state state = {.struct_size = sizeof state};
    gradyn_error error;
    run->progress = console_progress(options->quiet);
    interrupt_catch();
    gradyn_status status = gradyn_distill(run->calculator.model, &structure, &loading, &settings,
                                          options->output, &state, &error);
    console_erase(&run->progress);
    free(freedom);

    if (state.saved) report(run, &state);
    if (state.saved && options->labelled && !output_commit(&run->frames, failure)) return false;
    if (status == GRADYN_CANCELLED && state.saved)
        return FAIL(failure, "stopped after %zu steps; %s holds the student as it was then", state.steps,
                    options->output);
    if (status == GRADYN_CANCELLED)
        return FAIL(failure, "stopped before training began, so nothing was written");
    return calculator_check(status, &error, failure) ||
           (status == GRADYN_BAD_STRUCTURE && input_blame(&run->input, failure));
}

/* Whatever can fail quickly comes before the load, which may compile for many seconds. */
static bool run_distill(const char *const *operands, const Options *options, Failure *failure) {
    DistillRun *run = calloc(1, sizeof *run);
    if (!run) return FAIL(failure, "out of memory");
    run->options = options;
    run->start = run->last_line = console_clock();
    Frame *frame = &run->input.frame;
    bool done = check_flags(run, failure) && input_open(&run->input, operands[1], options, failure) &&
                (frame_repeat(frame, options->repeat, failure) || input_blame(&run->input, failure)) &&
                claim_student(run, failure) && open_frames(run, failure) &&
                calculator_load(&run->calculator, operands[0], options, failure) &&
                ports_open(&run->ports, &run->calculator, options, failure) &&
                (ports_find_inputs(&run->ports, frame, failure) || input_blame(&run->input, failure)) &&
                distill(run, failure);
    ports_close(&run->ports);
    calculator_free(&run->calculator);
    output_close(&run->frames);
    frame_free(&run->written);
    interrupt_removes(NULL);
    claim_release(&run->frames_claim);
    claim_release(&run->student_claim);
    input_close(&run->input);
    free(run);
    return done;
}

const Command command_distill = {
    .name = "distill",
    .operands = {"MODEL", "STRUCTURE"},
    .flags = FLAG_BIT(FLAG_OUTPUT) | FLAG_BIT(FLAG_REPEAT) | FLAG_BIT(FLAG_STEPS) |
             FLAG_BIT(FLAG_TEMPERATURE) | FLAG_BIT(FLAG_SEED) | FLAG_BIT(FLAG_FORCE) |
             FLAG_RANGE(FLAG_SIZE, FLAG_MINUTES),
    .required = FLAG_BIT(FLAG_OUTPUT) | FLAG_BIT(FLAG_TEMPERATURE),
    .summary = "train a small, fast model for one system from a larger one",
    .details = "Trains a student to give MODEL's energies, forces and stress for STRUCTURE at\n"
               "--temperature, and writes it to -o as an ONNX file. The frames come from dynamics,\n"
               "and MODEL labels them. It reports the errors on held-out frames, and the speed-up.\n"
               "--steps counts updates in place of --minutes, and gives the same bits for a seed.\n"
               "After Ctrl-C the student is written as it is.\n"
               "\n"
               "Example:\n"
               "  gradyn distill sevennet-0 crystal.extxyz --temperature 900 --minutes 20 -o student.onnx",
    .run = run_distill,
};
