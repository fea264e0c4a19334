/* The md command: starts or resumes a run of dynamics, takes its steps, and ends it without loss. */
#include "commands/command.h"
#include "md/files.h"
#include "md/report.h"
#include "md/system.h"
#include "support/flags.h"
#include "support/interrupt.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double seconds_between_flushes = 0.25, seconds_between_checkpoints = 30;
/* eV for each atom. A resumed energy that is further off than this is not from another precision or device.
 */
static const double same_model_tolerance = 1e-4;

typedef struct {
    const Options *options;
    System system;
    Files files;
    Checkpoint now;
    Pace pace;
    double last_flush, last_checkpoint; /* By console_clock. */
} MdRun;

/* Flags that do nothing without one of some others. */
static bool check_companions(const Options *options, Failure *failure) {
    static const struct {
        FlagId flag, needs, or_else;
    } rules[] = {{FLAG_RAMP_STEPS, FLAG_FINAL_TEMPERATURE, FLAG_COUNT},
                 {FLAG_COLUMNS, FLAG_OUTPUT, FLAG_COUNT},
                 {FLAG_DIGITS, FLAG_OUTPUT, FLAG_COUNT},
                 {FLAG_OUTPUT_FORMAT, FLAG_OUTPUT, FLAG_COUNT},
                 {FLAG_RDF_CUTOFF, FLAG_RDF, FLAG_COUNT},
                 {FLAG_SAMPLE_EVERY, FLAG_MSD, FLAG_RDF},
                 {FLAG_SAMPLE_FROM, FLAG_MSD, FLAG_RDF},
                 {FLAG_UNCERTAIN, FLAG_COMMITTEE, FLAG_COUNT},
                 {FLAG_UNCERTAIN, FLAG_UNCERTAIN_ABOVE, FLAG_COUNT},
                 {FLAG_UNCERTAIN_ABOVE, FLAG_UNCERTAIN, FLAG_COUNT},
                 {FLAG_UNCERTAIN_EVERY, FLAG_UNCERTAIN, FLAG_COUNT}};
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        FlagId other = rules[i].or_else;
        if (options->given & FLAG_BIT(rules[i].flag) &&
            !(options->given & (FLAG_BIT(rules[i].needs) | FLAG_BIT(other))))
            return FAIL_USAGE(failure, "--%s needs --%s%s%s", flags[rules[i].flag].name,
                              flags[rules[i].needs].name, other < FLAG_COUNT ? " or --" : "",
                              other < FLAG_COUNT ? flags[other].name : "");
    }
    return true;
}

static bool check_flags(const Options *options, Failure *failure) {
    static const FlagSet of_barostat =
        FLAG_BIT(FLAG_BAROSTAT) | FLAG_BIT(FLAG_BAROSTAT_TIME) | FLAG_BIT(FLAG_HOLD_AXES);
    static const FlagSet of_thermostat = FLAG_BIT(FLAG_THERMOSTAT) | FLAG_BIT(FLAG_THERMOSTAT_TIME) |
                                         FLAG_BIT(FLAG_FREE_CENTER) | FLAG_BIT(FLAG_FINAL_TEMPERATURE);
    FlagSet given = options->given;
    const char *ensemble = options_ensemble_name(options->ensemble);
    if (!(given & FLAG_BIT(FLAG_TEMPERATURE)) &&
        (options->ensemble != GRADYN_NVE || options->draw_velocities))
        return FAIL_USAGE(failure, "%s needs --temperature K",
                          options->draw_velocities ? "--draw-velocities" : ensemble);
    for (FlagId id = 0; id < FLAG_COUNT; id++) {
        bool is_pressure = id == FLAG_PRESSURE && options->pressure != 0;
        if (options->ensemble != GRADYN_NPT && (is_pressure || given & of_barostat & FLAG_BIT(id)))
            return FAIL_USAGE(failure, "%s has no barostat; --%s is for npt", ensemble, flags[id].name);
        if (options->ensemble == GRADYN_NVE && given & of_thermostat & FLAG_BIT(id))
            return FAIL_USAGE(failure, "nve has no thermostat; --%s is for nvt and npt", flags[id].name);
    }
    if (options->thermostat == GRADYN_CSVR && options->free_center)
        return FAIL_USAGE(failure, "csvr cannot move the centre of mass; --free-center is for langevin");
    return check_companions(options, failure);
}

static bool write_frame(MdRun *run, int journal, const TrajectoryStyle *style, Failure *failure) {
    gradyn_motion_state *state = &run->now.state;
    return system_fetch(&run->system, state, failure) &&
           system_write(&run->system, state, report_time(state->step, run->options->timestep), style,
                        run->files.journals[journal].records, failure);
}

/* Adds the present step to the journals for which it is due; or, at the end, to the others. */
static bool record(MdRun *run, bool due, Failure *failure) {
    const Options *options = run->options;
    gradyn_motion_state *state = &run->now.state;
    if (options->log && (state->step % options->log_every == 0) == due)
        report_log_line(run->files.journals[MD_LOG].records, state, options, system_deviation(&run->system));
    if (!options->output || (state->step % options->output_every == 0) != due) return true;
    return write_frame(run, MD_TRAJECTORY, &run->files.style, failure);
}

/* Takes note of a new step, exactly once. */
static bool observe(MdRun *run, Failure *failure) {
    const Options *options = run->options;
    Checkpoint *now = &run->now;
    history_add(&now->history, &now->state, options_deform_cell(options));
    double deviation = system_deviation(&run->system);
    if (deviation > now->largest_deviation) now->largest_deviation = deviation;
    if (options->uncertain && now->state.step % options->uncertain_every == 0 &&
        deviation > options->uncertain_above) {
        TrajectoryStyle whole = {.kind = TRAJECTORY_XYZ, .is_gzip = format_is_gzip_name(options->uncertain)};
        if (!write_frame(run, MD_UNCERTAIN, &whole, failure)) return false;
        now->uncertain_frames++;
    }
    if (analysis_is_due(&now->analysis, now->state.step) &&
        !(system_fetch(&run->system, &now->state, failure) &&
          analysis_add(&now->analysis, &now->state, failure)))
        return false;
    return record(run, true, failure);
}

static bool begin(MdRun *run, Failure *failure) {
    if (!system_fetch(&run->system, &run->now.state, failure)) return false;
    /* A run that cannot take one step must not cost an earlier one its files. */
    if (run->files.replaces && run->options->steps &&
        !(system_advance(&run->system, failure) && system_restore(&run->system, &run->now.state, failure))) {
        failure_prefix(failure, "no file was replaced, since ");
        return false;
    }
    return observe(run, failure) && files_begin(&run->files, &run->now, failure);
}

/* Format 1 has no checksum of the first velocities, but its plot begins with their energy. */
static bool has_same_start(const History *history, double kinetic) {
    double total = history->samples[0][SERIES_TOTAL], potential = history->samples[0][SERIES_POTENTIAL];
    return fabs(total - potential - kinetic) <= 1e-6 * kinetic + 1e-12 * fabs(potential);
}

/* The energy tells another model where the checkpoint has no checksum of it, and other arithmetic too. */
static bool resume(MdRun *run, Failure *failure) {
    gradyn_motion_state *state = &run->now.state;
    if (!system_measure(&run->system, state, failure) ||
        !checkpoint_read(run->files.checkpoint, &run->now, failure))
        return false;
    if (run->now.format == 1 && !has_same_start(&run->now.history, state->kinetic))
        return FAIL(failure, "the run began with other velocities");
    if (state->step > run->options->steps)
        return FAIL(failure, "the run is at step %" PRIu64 ", which is past --steps %zu", state->step,
                    run->options->steps);
    double stored = state->potential;
    if (!system_restore(&run->system, state, failure) || !system_measure(&run->system, state, failure))
        return false;
    if (!(fabs(state->potential - stored) <= same_model_tolerance * (double)run->now.identity.atoms))
        return FAIL(failure, "the run had another model: its energy was %.6f eV, and is now %.6f eV", stored,
                    state->potential);
    if (!files_resume(&run->files, &run->now, failure)) return false;
    if (state->potential != stored)
        console_say("warning: ",
                    "the model, its precision or the device differs from before, so the run will not "
                    "have the bits of an unbroken one");
    return true;
}

static bool open_system(MdRun *run, const char *const *operands, Failure *failure) {
    const Options *options = run->options;
    System *system = &run->system;
    Checkpoint *now = &run->now;
    system->is_first_format = run->files.resumes && checkpoint_is_first_format(run->files.checkpoint);
    if (!system_open(system, operands[1], options, &now->state, failure)) return false;
    if (!trajectory_check(&run->files.style, &system->frame, options->outputs, failure) ||
        !analysis_open(&now->analysis, &system->frame, options, failure))
        return input_blame_frame(&system->input, &system->frame, failure);
    if (!system_start(system, operands[0], options, failure)) return false;
    now->identity = checkpoint_identity(options, &system->frame);
    now->setup = checkpoint_setup(options, &system->frame);
    now->setup.model = system->calculator.info.source_checksum;
    now->setup.charge = system->ports.inputs[PORTS_CHARGE];
    now->setup.spin = system->ports.inputs[PORTS_SPIN];
    now->extras =
        checkpoint_extras(options, &run->files.style, &now->analysis, system->calculator.info.members);
    now->format = checkpoint_choose_format(&now->extras);
    return true;
}

static bool start(MdRun *run, const char *const *operands, Failure *failure) {
    const Options *options = run->options;
    if (!check_flags(options, failure) || !files_claim(&run->files, operands, options, failure) ||
        !open_system(run, operands, failure))
        return false;
    interrupt_catch();
    if (!(run->files.resumes ? resume(run, failure) : begin(run, failure))) {
        if (run->files.resumes) failure_prefix(failure, "cannot resume from %s: ", run->files.checkpoint);
        return false;
    }
    char note[64];
    snprintf(note, sizeof note, "resuming at step %" PRIu64, run->now.state.step);
    if (options->resume && !options->quiet)
        console_say("",
                    run->files.resumes ? note : "there is no checkpoint yet, so the run starts at step 0");
    return true;
}

static bool save(MdRun *run, Failure *failure) {
    bool done = !run->files.checkpoints || (system_fetch(&run->system, &run->now.state, failure) &&
                                            files_checkpoint(&run->files, &run->now, failure));
    run->last_checkpoint = console_clock();
    return done;
}

/* All that follows a step. */
static bool attend(MdRun *run, Failure *failure) {
    const Options *options = run->options;
    gradyn_motion_state *state = &run->now.state;
    if (!system_measure(&run->system, state, failure) || !observe(run, failure)) return false;
    double now = console_clock();
    bool is_late = now - run->last_flush >= seconds_between_flushes;
    if (is_late) {
        run->last_flush = now;
        report_progress(&run->pace, options, state);
    }
    if ((is_late || files_are_full(&run->files)) && !files_flush(&run->files, failure)) return false;
    bool is_due = options->checkpoint_every ? state->step % options->checkpoint_every == 0
                                            : now - run->last_checkpoint >= seconds_between_checkpoints;
    return !is_due || save(run, failure);
}

/* The records of a last step that is not due come after the checkpoint, so a longer run cuts them off. */
static bool finish(MdRun *run, Failure *failure) {
    JournalMark unused[MD_JOURNALS];
    return save(run, failure) && record(run, false, failure) && files_mark(&run->files, unused, failure) &&
           files_plot(&run->files, &run->now, failure);
}

static bool end_after_fault(MdRun *run, const Failure *fault, Failure *failure) {
    const char *kept = run->options->output ? run->options->output : run->files.checkpoint;
    if (!finish(run, failure))
        failure_prefix(failure, "%s; and then: ", fault->message);
    else if (run->options->output || run->files.checkpoints)
        failure_set(failure, STATUS_FAILED, "%s; the last good step, %" PRIu64 ", is kept in %s",
                    fault->message, run->now.state.step, strcmp(kept, "-") ? kept : "the output");
    else
        *failure = *fault;
    return false;
}

/* After a signal, or when a stream takes no more records. */
static bool end_early(MdRun *run, Failure *failure) {
    files_want_checkpoint(&run->files);
    if (!finish(run, failure)) return false;
    failure_set(failure, STATUS_FAILED,
                run->files.checkpoints
                    ? "stopped at step %" PRIu64 "; the same command with --resume goes on from %s"
                    : "stopped at step %" PRIu64 " with no checkpoint, since %s exists already",
                run->now.state.step, run->files.checkpoint);
    Failure loss;
    if (!files_check_streams(&run->files, &loss)) failure_prefix(failure, "%s; ", loss.message);
    return false;
}

static bool take_steps(MdRun *run, Failure *failure) {
    const Options *options = run->options;
    const gradyn_motion_state *state = &run->now.state;
    Failure fault;
    bool stepped = true, attended = true;
    run->pace = report_begin(options, state->step);
    run->last_flush = run->last_checkpoint = run->pace.start;
    while (stepped && attended && state->step < options->steps && !interrupt_signal() &&
           files_check_streams(&run->files, &fault))
        if ((stepped = system_advance(&run->system, &fault))) attended = attend(run, failure);
    double seconds = console_clock() - run->pace.start;
    console_erase(&run->pace.progress);
    /* After a failed write the journals lack records, so the last checkpoint must stay. */
    if (!attended) return false;
    if (!stepped && !interrupt_signal()) return end_after_fault(run, &fault, failure);
    if (state->step < options->steps) return end_early(run, failure);
    if (!finish(run, failure) || !files_check_streams(&run->files, failure)) return false;
    report_summary(&run->now, &run->system.ports, options, &run->pace, seconds);
    return true;
}

static bool run_md(const char *const *operands, const Options *options, Failure *failure) {
    MdRun *run = calloc(1, sizeof *run);
    if (!run) return FAIL(failure, "out of memory");
    run->options = options;
    bool done = start(run, operands, failure) && take_steps(run, failure);
    files_close(&run->files);
    analysis_close(&run->now.analysis);
    system_close(&run->system);
    free(run);
    return done;
}

const Command command_md = {
    .name = "md",
    .operands = {"MODEL", "STRUCTURE"},
    .flags = FLAG_RANGE(FLAG_ENSEMBLE, FLAG_RESUME) | FLAG_BIT(FLAG_OUTPUT) | FLAG_BIT(FLAG_OUTPUT_FORMAT) |
             FLAG_BIT(FLAG_REPEAT) | FLAG_BIT(FLAG_SKIN) | FLAG_BIT(FLAG_PRESSURE) | FLAG_BIT(FLAG_STEPS) |
             FLAG_BIT(FLAG_FORCE) | FLAG_BIT(FLAG_OUTPUTS),
    .required = FLAG_BIT(FLAG_ENSEMBLE) | FLAG_BIT(FLAG_STEPS),
    .summary = "run molecular dynamics",
    .details = "Moves a frame of STRUCTURE by velocity Verlet (nve), with a thermostat (nvt),\n"
               "or with a barostat too (npt). Velocities, masses and fixed atoms come from the file; if it\n"
               "has no velocities, they are drawn at --temperature. -o writes a trajectory:\n"
               "extended XYZ, a LAMMPS dump (.dump), either with .gz, DCD (.dcd) or XTC (.xtc).\n"
               "After Ctrl-C or a crash, the same command with --resume goes on from the checkpoint.\n"
               "\n"
               "Example:\n"
               "  gradyn md model.onnx POSCAR --ensemble nvt --temperature 300 --steps 10000 \\\n"
               "      -o run.extxyz --log run.csv --plot run.svg",
    .run = run_md,
};
