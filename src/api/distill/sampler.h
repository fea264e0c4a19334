/* Gathers labelled frames by dynamics.
 *
 * The work comes in *trips*: short runs with a thermostat, which give a frame after each *hop* of some steps.
 * A *volley* is a fixed number of trips that run side by side. A few of them carry on a long trajectory each,
 * and the others branch off from those, hotter, colder or strained. No result depends on the threads. */
#ifndef API_DISTILL_SAMPLER_H
#define API_DISTILL_SAMPLER_H

#include "api/distill/specimens.h"
#include "base/pool.h"

enum { VOLLEY_TRIPS = 8, TRIP_HOPS = 8, TRAJECTORIES = 5 };

typedef struct {
    /* The caller sets these, and zeroes the rest. */
    const gradyn_model *teacher;
    const gradyn_structure *system;
    const gradyn_distill_options *options;
    gradyn_cancel cancel; /* Any thread may ask it. */

    Pool *pool;
    int threads;                              /* Of each evaluator. */
    gradyn_evaluator *teachers[VOLLEY_TRIPS]; /* By worker, as are */
    gradyn_evaluator *students[VOLLEY_TRIPS]; /* these, which are NULL while the teacher drives. */
    double *masses;
    Specimen *ends[TRAJECTORIES]; /* Where each long trajectory stands. */
    size_t volleys;
    double call_seconds; /* What the teacher takes for the first structure. */

    Specimens training, held_out;
    size_t trips, lost_trips; /* Since the driver last changed. */
    gradyn_error last_loss;   /* Why the latest trip was lost. */
} Sampler;

/* Fails if the teacher cannot evaluate the system. Call sampler_close even then. */
gradyn_status sampler_open(Sampler *sampler, gradyn_error *error);
void sampler_close(Sampler *sampler);

/* An evaluator with the system's charge and spin, if the model is the teacher, and the sampler's threads. */
gradyn_status sampler_evaluator(const Sampler *sampler, const gradyn_model *model, double skin,
                                gradyn_evaluator **evaluator, gradyn_error *error);
/* Lets a student drive from now on; or with NULL, which cannot fail, lets go of it. */
gradyn_status sampler_set_student(Sampler *sampler, const gradyn_model *student, gradyn_error *error);

typedef struct {
    uint64_t hop;    /* In steps. */
    double deadline; /* On sampler_clock. A trip that has a frame ends there. */
    /* eV/Å. A trip is lost if an atom's force is beyond the first, or the student's is off by the second. */
    double wild_force, stray_force;
} VolleyOrder;

/* Adds to `training`, and while the teacher drives also to `held_out`. */
gradyn_status sampler_volley(Sampler *sampler, VolleyOrder order, gradyn_error *error);

/* In seconds. */
double sampler_clock(void);

#endif
