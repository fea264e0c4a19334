/* gradyn_distill: its arguments, and what it keeps when it is stopped. */
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "api/distill/course.h"
#include "base/float_mode.h"
#include "base/structs.h"

static const double usual_minutes = 10, longest_cutoff = 20;

/* Stands for the caller's cancel hook, which only the caller's thread may ask, on all threads. */
typedef struct {
    gradyn_cancel hook;
    pthread_t caller;
    double next_asking; /* A hook in Python is slow, and a small student is called very often. */
    atomic_bool raised;
} StopFlag;

static int is_stopped(void *context) {
    StopFlag *flag = context;
    if (pthread_equal(pthread_self(), flag->caller) && flag->hook.asked &&
        sampler_clock() > flag->next_asking) {
        if (flag->hook.asked(flag->hook.context)) flag->raised = true;
        flag->next_asking = sampler_clock() + 0.02;
    }
    return flag->raised;
}

static gradyn_status check_options(gradyn_distill_options *options, gradyn_error *error) {
    if (!(options->temperature > 0 && isfinite(options->temperature)))
        return fail(error, GRADYN_BAD_ARGUMENT, "the temperature is %g K, but must be finite and above 0",
                    options->temperature);
    if (!(options->minutes >= 0 && isfinite(60 * options->minutes)))
        return fail(error, GRADYN_BAD_ARGUMENT, "the minutes are %g, but must be finite and not negative",
                    options->minutes);
    if (options->minutes > 0 && options->steps)
        return fail(error, GRADYN_BAD_ARGUMENT, "give either the minutes or the steps, not both");
    if (!(options->cutoff >= 0 && options->cutoff <= longest_cutoff))
        return fail(error, GRADYN_BAD_ARGUMENT, "the cutoff is %g Å, but must be from 0 to %g",
                    options->cutoff, longest_cutoff);
    if ((unsigned)options->size > GRADYN_STUDENT_LARGE)
        return fail(error, GRADYN_BAD_ARGUMENT, "%d is no size of a student", (int)options->size);
    if (options->minutes == 0) options->minutes = usual_minutes;
    return GRADYN_OK;
}

static gradyn_status take_arguments(Course *course, const gradyn_structure *structure,
                                    const gradyn_options *options, const gradyn_distill_options *distilling,
                                    gradyn_error *error) {
    if (!course->teacher || !structure || !distilling || !course->output)
        return fail(error, GRADYN_BAD_ARGUMENT,
                    "the teacher, the structure, the options for distilling or the output is NULL");
    gradyn_status status = STRUCT_READ(gradyn_structure, periodic, &course->system, structure, error);
    if (!status) status = STRUCT_READ(gradyn_distill_options, context, &course->options, distilling, error);
    if (!status && options)
        status = STRUCT_READ(gradyn_options, notify_context, &course->loading, options, error);
    if (status) return status;
    /* These would be of use only for the teacher, whose options a caller may well pass again. */
    course->loading.outputs = NULL;
    course->loading.hessians = course->loading.halo = 0;
    course->system.struct_size = sizeof course->system;
    course->loading.struct_size = sizeof course->loading;
    if (course->system.atoms < 2)
        return fail(
            error, GRADYN_BAD_STRUCTURE,
            "a student needs at least 2 atoms to learn from, and is best with 50 or more: repeat the cell");
    return check_options(&course->options, error);
}

static gradyn_status run(Course *course, gradyn_error *error) {
    StopFlag flag = {.hook = course->loading.cancel, .caller = pthread_self()};
    course->loading.cancel = (gradyn_cancel){is_stopped, &flag};
    gradyn_status status = course_run(course, error);
    if (course->pupil.optimizer.steps) {
        /* Saving is quick, and nothing may stop it. A failure in it matters more than a cancel. */
        gradyn_cancel hook = flag.hook;
        flag.hook.asked = NULL;
        flag.raised = false;
        bool has_failed = status && status != GRADYN_CANCELLED;
        gradyn_status kept = course_keep(course, has_failed ? NULL : error);
        if (kept && !has_failed) status = kept;
        flag.hook = hook;
    }
    if (!status) status = course_measure(course, error);
    course->state.seconds = sampler_clock() - course->start;
    course_close(course);
    return status;
}

gradyn_status gradyn_distill(const gradyn_model *teacher, const gradyn_structure *structure,
                             const gradyn_options *options, const gradyn_distill_options *distilling,
                             const char *output, gradyn_distill_state *state, gradyn_error *error) {
    const gradyn_errors unknown = {.rmse = NAN, .mae = NAN};
    Course course = {.teacher = teacher,
                     .output = output,
                     .state = {.struct_size = sizeof course.state,
                               .cutoff = NAN,
                               .held_out = {.energy = unknown, .force = unknown, .stress = unknown},
                               .force_size = NAN,
                               .speedup = NAN}};
    /* Writing the state first shows a wrong size of it before the work, and not after. */
    gradyn_status status =
        state ? STRUCT_WRITE(gradyn_distill_state, saved, state, &course.state, error) : GRADYN_OK;
    if (status) return status;
    fenv_t host = float_mode_enter();
    status = take_arguments(&course, structure, options, distilling, error);
    if (!status) status = run(&course, error);
    float_mode_leave(host);
    if (state) STRUCT_WRITE(gradyn_distill_state, saved, state, &course.state, NULL);
    return status;
}
