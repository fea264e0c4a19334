/* Shares out the time of a run among the teacher's dynamics, training and the student's explorations. */
#include "api/distill/course.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/block.h"
#include "base/cancel.h"
#include "base/files.h"

/* The teacher's dynamics cost it a call for each step, so they only make a start and the held-out frames. */
static const double teacher_share = 0.07;
enum { TEACHER_HOP = 15, TEACHER_VOLLEYS = 10 };

/* The student explores when so much of the training has passed, each time for this share of the run. The last
 * third brings no new frames, since the rate is then too low to learn much from them. */
static const double exploration_marks[] = {0.02, 0.07, 0.15, 0.27, 0.42, 0.6}, exploration_share = 0.03;
enum { STUDENT_HOP = 40, STORED_ATOMS = 20000000 }; /* Those take a gigabyte. */

/* A run takes at least so many steps, even if that makes it late. One that counts its steps has a volley of
 * the teacher's, and one of the student's in each exploration, for every so many. */
enum { FEWEST_STEPS = 20, STEPS_A_VOLLEY = 3000 };

/* Forces in eV/Å, and in multiples of the typical component. Teachers are not to be trusted beyond the first
 * two, and such frames would outweigh all others in the loss. */
static const double wildest_force = 100, wild_multiple = 30, stray_multiple = 4, least_wild_force = 10;

static const double usual_cutoff = 5, fewest_neighbors = 12;

static gradyn_status report(Course *course, gradyn_distill_stage stage, gradyn_error *error) {
    gradyn_distill_state *state = &course->state;
    double now = sampler_clock(), steps = (double)course->options.steps;
    bool is_due = stage != state->stage || now > course->reported + 1;
    state->stage = stage;
    state->seconds = now - course->start;
    state->frames = course->sampler.training.count;
    state->steps = (size_t)course->pupil.optimizer.steps;
    state->done =
        fmin(steps > 0 ? (double)state->steps / steps : state->seconds / (course->end - course->start), 1);
    if (is_due) course->reported = now;
    if (is_due && course->options.progress) course->options.progress(course->options.context, state);
    return cancel_check(&course->loading.cancel, error);
}

static size_t counted_volleys(const Course *course) {
    return course->options.steps ? (course->options.steps - 1) / STEPS_A_VOLLEY + 1 : SIZE_MAX;
}

/* The teacher */

/* The first frames still remember the structure that was given, so they do not score the student if there are
 * enough others. */
static void drop_first(Specimens *frames, size_t count) {
    if (frames->count < 3 * count || !count) return;
    for (size_t i = 0; i < count; i++) free(frames->items[i]);
    frames->count -= count;
    memmove((void *)frames->items, (void *)(frames->items + count), frames->count * sizeof(Specimen *));
}

static gradyn_status follow_teacher(Course *course, gradyn_error *error) {
    Sampler *sampler = &course->sampler;
    double seconds = teacher_share * (course->end - course->start);
    double calls = seconds * pool_threads(sampler->pool) / sampler->call_seconds;
    VolleyOrder order = {.hop = (uint64_t)fmax(fmin(calls / (VOLLEY_TRIPS * TRIP_HOPS), TEACHER_HOP), 1),
                         .deadline = sampler_clock() + seconds,
                         .wild_force = wildest_force};
    size_t volleys = size_min(counted_volleys(course), TEACHER_VOLLEYS), first_frames = 0;
    gradyn_status status = report(course, GRADYN_SAMPLING, error);
    for (size_t volley = 0; volley < volleys && !status && (!volley || sampler_clock() < order.deadline);
         volley++) {
        status = sampler_volley(sampler, order, error);
        if (!volley) first_frames = sampler->held_out.count;
        if (!status) status = report(course, GRADYN_SAMPLING, error);
    }
    if (status) return status;
    if (!sampler->training.count || !sampler->held_out.count || 2 * sampler->lost_trips > sampler->trips)
        return fail(error, GRADYN_UNSTABLE,
                    "the teacher's own dynamics blow up at %g K (%.800s): relax the structure, or lower the "
                    "temperature",
                    course->options.temperature, sampler->last_loss.message);
    drop_first(&sampler->held_out, first_frames);
    course->state.force_size = specimens_force_size(&sampler->held_out, course->system.atoms);
    return GRADYN_OK;
}

static gradyn_status survey(Course *course, double cutoff, gradyn_error *error) {
    free(course->habitat.closest);
    course->habitat = (Habitat){.cutoff = course->state.cutoff = cutoff};
    return specimens_survey(&course->sampler.training, &course->system, &course->habitat, error);
}

/* Large atoms, and those of small molecules, have few neighbours, and can afford the teacher's cutoff. */
static gradyn_status find_habitat(Course *course, gradyn_error *error) {
    gradyn_model_info teacher = {.struct_size = sizeof teacher};
    double given = course->options.cutoff;
    gradyn_status status = gradyn_model_describe(course->teacher, &teacher, error);
    if (!status) status = survey(course, given > 0 ? given : fmin(usual_cutoff, teacher.cutoff), error);
    if (!status && given == 0 && teacher.cutoff > usual_cutoff &&
        course->habitat.neighbors < fewest_neighbors)
        status = survey(course, teacher.cutoff, error);
    if (status) return status;
    if (course->habitat.neighbors == 0)
        return fail(error, GRADYN_BAD_STRUCTURE, "no two atoms come within the student's cutoff of %g Å",
                    course->habitat.cutoff);
    if (!(course->habitat.force > 1e-5))
        return fail(
            error, GRADYN_BAD_STRUCTURE,
            "the teacher puts no force on the atoms, so there is nothing to learn: use a larger cell");
    return GRADYN_OK;
}

/* The student */

static gradyn_status enrol_student(Course *course, gradyn_error *error) {
    double start = sampler_clock();
    course->pupil = (Pupil){.system = &course->system, .options = &course->options};
    gradyn_status status = pupil_open(&course->pupil, &course->habitat, &course->loading, error);
    course->training_start = sampler_clock();
    course->compile_seconds = (course->training_start - start) / 2;
    course->state.weights = course->pupil.optimizer.count;
    return status;
}

static gradyn_status score(Course *course, gradyn_error *error) {
    course->scored = sampler_clock();
    return pupil_score(&course->pupil, &course->sampler.held_out, &course->state.held_out, error);
}

static gradyn_status load_draft(Course *course, const gradyn_options *options, gradyn_model **student,
                                gradyn_error *error) {
    double start = sampler_clock();
    gradyn_status status = pupil_save(&course->pupil, course->draft, error);
    if (!status) status = gradyn_model_load(course->draft, options, student, error);
    course->compile_seconds = sampler_clock() - start;
    return status;
}

static gradyn_status explore(Course *course, double seconds, gradyn_error *error) {
    Sampler *sampler = &course->sampler;
    gradyn_options options = course->loading;
    options.cache = course->folder;
    options.notify = NULL;
    gradyn_model *student = NULL;
    gradyn_status status = report(course, GRADYN_EXPLORING, error);
    if (!status) status = load_draft(course, &options, &student, error);
    if (!status) status = sampler_set_student(sampler, student, error);
    double force = course->habitat.force;
    VolleyOrder order = {.hop = STUDENT_HOP,
                         .deadline = sampler_clock() + seconds,
                         .wild_force = fmax(wild_multiple * force, least_wild_force),
                         .stray_force = stray_multiple * force};
    for (size_t left = counted_volleys(course); left && !status && sampler_clock() < order.deadline; left--) {
        if (!(status = sampler_volley(sampler, order, error)))
            status = report(course, GRADYN_EXPLORING, error);
        if (sampler->training.count * course->system.atoms > STORED_ATOMS) break;
    }
    course->state.trips = sampler->trips;
    course->state.lost_trips = sampler->lost_trips;
    sampler_set_student(sampler, NULL, NULL);
    gradyn_model_free(student);
    return status;
}

/* From 0 to 1. The clock leaves time for the last compile, and for timing the student. */
static double training_done(const Course *course) {
    double steps = (double)course->pupil.optimizer.steps;
    if (course->options.steps) return steps / (double)course->options.steps;
    double reserve = 1.2 * course->compile_seconds + 10 * course->sampler.call_seconds +
                     0.005 * (course->end - course->start);
    double seconds = course->end - reserve - course->training_start;
    return fmin(seconds > 0 ? (sampler_clock() - course->training_start) / seconds : 1, steps / FEWEST_STEPS);
}

/* The marks that an exploration would serve now. Where a compile would take more than half of one mark's
 * time, marks are saved up, and a run of few steps does the same. */
static size_t marks_due(const Course *course, size_t served, double done) {
    size_t passed = served;
    while (passed < COUNT_OF(exploration_marks) && done >= exploration_marks[passed]) passed++;
    size_t due = passed - served;
    if (course->options.steps)
        return due * course->options.steps >= STEPS_A_VOLLEY / 2 || (!served && due > 3) ? due : 0;
    return (double)due * exploration_share * (course->end - course->start) >= 2 * course->compile_seconds
               ? due
               : 0;
}

static gradyn_status train(Course *course, gradyn_error *error) {
    double length = course->end - course->start;
    gradyn_status status = report(course, GRADYN_TRAINING, error);
    for (size_t served = 0; !status;) {
        double done = training_done(course);
        if (done >= 1) break;
        status = pupil_step(&course->pupil, &course->sampler.training, done, error);
        size_t due = marks_due(course, served, done);
        if (!status && due) status = explore(course, (double)due * exploration_share * length, error);
        served += due;
        if (!status && course->options.progress && sampler_clock() > course->scored + 5)
            status = score(course, error);
        if (!status) status = report(course, GRADYN_TRAINING, error);
    }
    return status;
}

gradyn_status course_run(Course *course, gradyn_error *error) {
    course->start = sampler_clock();
    course->end = course->options.steps ? INFINITY : course->start + 60 * course->options.minutes;
    course->sampler = (Sampler){.teacher = course->teacher,
                                .system = &course->system,
                                .options = &course->options,
                                .cancel = course->loading.cancel};
    gradyn_status status = files_write_parts(course->output, FILE_OUTPUT, NULL, 0, error);
    if (!status) status = sampler_open(&course->sampler, error);
    if (status) return status;
    char folder[sizeof course->folder];
    if ((status = files_make_temporary(folder, sizeof folder, error))) return status;
    snprintf(course->folder, sizeof course->folder, "%s", folder);
    snprintf(course->draft, sizeof course->draft, "%s/student.onnx", folder);
    if ((status = follow_teacher(course, error)) || (status = find_habitat(course, error)) ||
        (status = enrol_student(course, error)))
        return status;
    return train(course, error);
}

/* The end */

static void show_frames(const Course *course, const Specimens *frames, int held_out) {
    for (size_t i = 0; course->options.labelled && i < frames->count; i++) {
        gradyn_labelled frame = specimen_frame(frames->items[i], &course->system);
        frame.charge = course->options.charge;
        frame.spin = course->options.spin;
        course->options.labelled(course->options.context, &frame, held_out);
    }
}

gradyn_status course_keep(Course *course, gradyn_error *error) {
    gradyn_status status = pupil_center(&course->pupil, &course->sampler.training, error);
    if (!status) status = pupil_save(&course->pupil, course->output, error);
    course->state.saved = !status;
    if (!status) status = score(course, error);
    show_frames(course, &course->sampler.training, 0);
    show_frames(course, &course->sampler.held_out, 1);
    return status;
}

/* The shortest of some calls, each with its search for neighbours, since other work only ever adds time. */
static gradyn_status time_model(Course *course, const gradyn_model *model, double *shortest,
                                gradyn_error *error) {
    const Specimens *frames = &course->sampler.held_out;
    gradyn_labelled frame = specimen_frame(frames->items[frames->count - 1], &course->system);
    gradyn_evaluator *evaluator = NULL;
    gradyn_status status = sampler_evaluator(&course->sampler, model, 0, &evaluator, error);
    *shortest = INFINITY;
    double start = sampler_clock();
    for (int call = 0; !status && (call < 4 || sampler_clock() < start + 0.1); call++) {
        gradyn_result result = {.struct_size = sizeof result};
        double before = sampler_clock();
        status = gradyn_evaluate(evaluator, &frame.structure, &result, error);
        *shortest = fmin(*shortest, sampler_clock() - before);
    }
    gradyn_evaluator_free(evaluator);
    return status;
}

gradyn_status course_measure(Course *course, gradyn_error *error) {
    gradyn_model *student = NULL;
    double slow, fast;
    gradyn_status status = report(course, GRADYN_MEASURING, error);
    if (!status) status = load_draft(course, &course->loading, &student, error);
    if (!status && !(status = time_model(course, course->teacher, &slow, error)) &&
        !(status = time_model(course, student, &fast, error))) {
        course->state.speedup = slow / fast;
        course->state.done = 1;
    }
    gradyn_model_free(student);
    return status;
}

void course_close(Course *course) {
    pupil_close(&course->pupil);
    sampler_close(&course->sampler);
    free(course->habitat.closest);
    if (course->folder[0]) files_remove_temporary(course->folder);
}
