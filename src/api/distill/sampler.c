/* Runs the trips of a volley on a pool of threads, and collects their frames in order. */
#include "api/distill/sampler.h"

#include <stdlib.h>

#include "api/motion/motion.h"
#include "base/clock.h"
#include "base/matrix.h"

/* Where atoms are found at a temperature does not depend on their masses. With one mass for all, the same
 * step suits hydrogen and lead, and heavy atoms get about as quickly as light ones. Daltons, fs and Å. */
static const double common_mass = 12, timestep = 2, skin = 0.6;

/* The first two trajectories are for training, and so is the third, which is kept warm to find rare events
 * sooner. The others are held out, and share only the first structure with them. */
enum { FIRST, SECOND, WARM, HELD_OUT, ALSO_HELD_OUT };

typedef struct {
    int trajectory; /* The one that the trip starts from. */
    bool extends;   /* The trajectory goes on from the trip's end. */
    double heat;    /* A factor on the temperature. */
    double strain;  /* The spread of a random strain. */
} Route;

static const Route teacher_routes[VOLLEY_TRIPS] = {
    {HELD_OUT, true, 1, 0}, {FIRST, true, 1, 0},       {ALSO_HELD_OUT, true, 1, 0}, {SECOND, true, 1, 0},
    {WARM, true, 1.2, 0},   {FIRST, false, 1.5, 0.01}, {SECOND, false, 1, 0.02},    {WARM, false, 0.7, 0.01},
};
static const Route student_routes[VOLLEY_TRIPS] = {
    {FIRST, true, 1, 0},         {SECOND, true, 1, 0},       {WARM, true, 1.2, 0},
    {FIRST, false, 1.6, 0.01},   {SECOND, false, 1.3, 0.01}, {FIRST, false, 1, 0.02},
    {SECOND, false, 1.1, 0.005}, {WARM, false, 0.7, 0.01},
};

typedef struct {
    Route route;
    uint64_t seed;
    gradyn_evaluator *teacher;
    gradyn_motion *motion;
    /* The state before the hop, and the driver's forces after it: each [atoms][3], in one block. */
    double *positions, *velocities, *forces;
    Specimens frames;
    bool lost;
    gradyn_status status;
    gradyn_error error;
} Trip;

typedef struct {
    const Sampler *sampler;
    VolleyOrder order;
    Trip trips[VOLLEY_TRIPS];
} Volley;

double sampler_clock(void) { return 1e-9 * (double)clock_nanoseconds(); }

static gradyn_status no_memory(gradyn_error *error) {
    return fail(error, GRADYN_NO_MEMORY, "out of memory for a frame");
}

/* One trip */

/* Half of the strain's spread changes the volume alone, since solids and liquids differ most in that. */
static void deform(Specimen *specimen, size_t atoms, double spread, uint64_t seed) {
    double draws[9], matrix[9];
    for (long row = 0; row < 3; row++) motion_draw(draws + 3 * row, (long)seed, NOISE_PISTON, 0, row);
    for (int a = 0; a < 3; a++)
        for (int b = 0; b < 3; b++)
            matrix[3 * a + b] =
                a == b ? 1 + spread * (draws[a] + draws[8]) / sqrt(2) : spread * draws[2 + a + b] / 2;
    for (int row = 0; row < 3; row++) matrix_apply(specimen->cell[row], matrix, specimen->cell[row]);
    for (size_t atom = 0; atom < atoms; atom++)
        matrix_apply(specimen->positions + 3 * atom, matrix, specimen->positions + 3 * atom);
}

static gradyn_status set_out(const Sampler *sampler, Trip *trip, gradyn_evaluator *driver) {
    const gradyn_structure *system = sampler->system;
    gradyn_labelled end = specimen_frame(sampler->ends[trip->route.trajectory], system);
    Specimen *start = specimen_create(&end.structure);
    if (!start) return no_memory(&trip->error);
    if (system->periodic[0] || system->periodic[1] || system->periodic[2])
        deform(start, system->atoms, trip->route.strain, trip->seed);
    gradyn_motion_options options = {.struct_size = sizeof options,
                                     .ensemble = GRADYN_NVT,
                                     .timestep = timestep,
                                     .temperature = sampler->options->temperature * trip->route.heat,
                                     .seed = trip->seed,
                                     .masses = sampler->masses,
                                     .freedom = sampler->options->freedom};
    gradyn_labelled first = specimen_frame(start, system);
    gradyn_status status =
        gradyn_motion_create(driver, &first.structure, &options, &trip->motion, &trip->error);
    free(start);
    return status;
}

/* Fills a specimen with where the trip stands, and the teacher's results there. */
static gradyn_status label(const Sampler *sampler, Trip *trip, Specimen *specimen) {
    bool teacher_drives = !sampler->students[0];
    gradyn_motion_state state = {.struct_size = sizeof state,
                                 .positions = specimen->positions,
                                 .forces = teacher_drives ? specimen->forces : trip->forces};
    gradyn_status status = gradyn_motion_read(trip->motion, &state, &trip->error);
    if (status) return status;
    memcpy(specimen->cell, state.cell, sizeof state.cell);
    gradyn_result result = {
        .struct_size = sizeof result, .forces = specimen->forces, .energy = state.potential};
    if (!teacher_drives) {
        gradyn_labelled frame = specimen_frame(specimen, sampler->system);
        status = gradyn_evaluate(trip->teacher, &frame.structure, &result, &trip->error);
    }
    specimen->energy = result.energy;
    specimen->has_stress = state.volume > 0;
    memcpy(specimen->stress, teacher_drives ? state.stress : result.stress, sizeof specimen->stress);
    return status;
}

/* The largest distance between two sets of forces, or from zero if `others` is NULL. */
static double largest_gap(const double *forces, const double *others, size_t atoms) {
    double largest = 0;
    for (size_t atom = 0; atom < atoms; atom++) {
        double gap[3];
        for (size_t i = 3 * atom; i < 3 * atom + 3; i++) gap[i % 3] = forces[i] - (others ? others[i] : 0);
        largest = fmax(largest, matrix_length(gap));
    }
    return largest;
}

/* Takes some steps and keeps the frame after them. GRADYN_UNSTABLE means that it was not fit to learn from.
 */
static gradyn_status hop(const Volley *volley, Trip *trip, uint64_t steps) {
    const Sampler *sampler = volley->sampler;
    Specimen *specimen = specimen_create(sampler->system);
    if (!specimen) return no_memory(&trip->error);
    gradyn_status status = gradyn_motion_advance(trip->motion, steps, &trip->error);
    if (!status) status = label(sampler, trip, specimen);
    double force = status ? 0 : largest_gap(specimen->forces, NULL, sampler->system->atoms);
    if (force > volley->order.wild_force)
        status = fail(&trip->error, GRADYN_UNSTABLE, "an atom met a force of %.3g eV/Å", force);
    if (!status) return specimens_add(&trip->frames, specimen, &trip->error);
    free(specimen);
    return status == GRADYN_NOT_FINITE || status == GRADYN_BAD_STRUCTURE ? GRADYN_UNSTABLE : status;
}

static bool has_strayed(const Volley *volley, const Trip *trip) {
    const Specimen *last = trip->frames.items[trip->frames.count - 1];
    return volley->sampler->students[0] &&
           largest_gap(last->forces, trip->forces, volley->sampler->system->atoms) >
               volley->order.stray_force;
}

/* A student learns most from the frames on its way into a blow-up. So a hop that ends in one is taken again
 * in smaller parts, until the student's forces are far off while the teacher's still make sense. */
static gradyn_status travel(const Volley *volley, Trip *trip) {
    for (uint64_t steps = volley->order.hop; steps && trip->frames.count < TRIP_HOPS;) {
        gradyn_motion_state before = {
            .struct_size = sizeof before, .positions = trip->positions, .velocities = trip->velocities};
        gradyn_status status = gradyn_motion_read(trip->motion, &before, &trip->error);
        if (!status) status = hop(volley, trip, steps);
        if (status == GRADYN_UNSTABLE) {
            trip->lost = true;
            if (!volley->sampler->students[0]) break;
            steps /= 4;
            status = gradyn_motion_restore(trip->motion, &before, &trip->error);
        } else if (!status && has_strayed(volley, trip)) {
            trip->lost = true;
            break;
        }
        if (status) return status;
        if (trip->frames.count && sampler_clock() > volley->order.deadline) break;
    }
    return GRADYN_OK;
}

static void run_trip(void *context, size_t number, int worker) {
    Volley *volley = context;
    const Sampler *sampler = volley->sampler;
    Trip *trip = &volley->trips[number];
    size_t count = 3 * sampler->system->atoms;
    trip->teacher = sampler->teachers[worker];
    trip->positions = calloc(3 * count, sizeof(double));
    if (!trip->positions) {
        trip->status = no_memory(&trip->error);
        return;
    }
    trip->velocities = trip->positions + count;
    trip->forces = trip->velocities + count;
    trip->status =
        set_out(sampler, trip, sampler->students[worker] ? sampler->students[worker] : trip->teacher);
    if (!trip->status) trip->status = travel(volley, trip);
    gradyn_motion_free(trip->motion);
    free(trip->positions);
}

/* Volleys */

/* Takes the frames out of a trip that has ended. */
static gradyn_status collect(Sampler *sampler, Trip *trip, gradyn_error *error) {
    if (trip->status) return fail(error, trip->status, "%s", trip->error.message);
    sampler->trips++;
    sampler->lost_trips += trip->lost;
    if (trip->lost) sampler->last_loss = trip->error;
    Specimens *frames = &trip->frames;
    if (trip->route.extends && !trip->lost)
        memcpy(sampler->ends[trip->route.trajectory]->positions, frames->items[frames->count - 1]->positions,
               3 * sampler->system->atoms * sizeof(double));
    Specimens *pile = trip->route.trajectory >= HELD_OUT ? &sampler->held_out : &sampler->training;
    gradyn_status status = GRADYN_OK;
    for (size_t i = 0; i < frames->count && !status; i++) {
        status = specimens_add(pile, frames->items[i], error);
        frames->items[i] = NULL;
    }
    return status;
}

gradyn_status sampler_volley(Sampler *sampler, VolleyOrder order, gradyn_error *error) {
    Volley volley = {.sampler = sampler, .order = order};
    for (unsigned i = 0; i < VOLLEY_TRIPS; i++) {
        unsigned words[4] = {i, (unsigned)sampler->volleys};
        motion_scramble(words, sampler->options->seed);
        volley.trips[i].seed = (uint64_t)words[0] << 32 | words[1];
        volley.trips[i].route = (sampler->students[0] ? student_routes : teacher_routes)[i];
    }
    sampler->volleys++;
    pool_run(sampler->pool, VOLLEY_TRIPS, run_trip, &volley);
    gradyn_status status = GRADYN_OK;
    for (Trip *trip = volley.trips; trip < volley.trips + VOLLEY_TRIPS; trip++) {
        if (!status) status = collect(sampler, trip, error);
        specimens_free(&trip->frames);
    }
    return status;
}

/* The sampler's life */

gradyn_status sampler_evaluator(const Sampler *sampler, const gradyn_model *model, double skin_width,
                                gradyn_evaluator **evaluator, gradyn_error *error) {
    gradyn_evaluator_options options = {.struct_size = sizeof options,
                                        .threads = sampler->threads,
                                        .skin = skin_width,
                                        .cancel = sampler->cancel};
    gradyn_status status = gradyn_evaluator_create(model, &options, evaluator, error);
    if (status || model != sampler->teacher) return status;
    const double *charge = sampler->options->charge, *spin = sampler->options->spin;
    if (charge) status = gradyn_evaluator_set_input(*evaluator, "charge", 1, charge, error);
    if (spin && !status) status = gradyn_evaluator_set_input(*evaluator, "spin", 1, spin, error);
    return status;
}

gradyn_status sampler_set_student(Sampler *sampler, const gradyn_model *student, gradyn_error *error) {
    gradyn_status status = GRADYN_OK;
    if (student) sampler->trips = sampler->lost_trips = 0;
    for (int worker = 0; worker < VOLLEY_TRIPS && sampler->teachers[worker]; worker++) {
        gradyn_evaluator_free(sampler->students[worker]);
        sampler->students[worker] = NULL;
        if (student && !status)
            status = sampler_evaluator(sampler, student, skin, &sampler->students[worker], error);
    }
    return status;
}

/* Threads gain more from a trip each than from sharing a small structure. A GPU takes one trip at a time. */
static gradyn_status hire_workers(Sampler *sampler, gradyn_error *error) {
    gradyn_status status = pool_create(sampler->options->threads, &sampler->pool, error);
    if (status) return status;
    int threads = pool_threads(sampler->pool);
    int workers = sampler->teacher->device->driver ? 1 : threads < VOLLEY_TRIPS ? threads : VOLLEY_TRIPS;
    sampler->threads = threads / workers;
    pool_free(sampler->pool);
    status = pool_create(workers, &sampler->pool, error);
    for (int worker = 0; worker < workers && !status; worker++)
        status = sampler_evaluator(sampler, sampler->teacher, skin, &sampler->teachers[worker], error);
    return status;
}

gradyn_status sampler_open(Sampler *sampler, gradyn_error *error) {
    const gradyn_structure *system = sampler->system;
    gradyn_status status = hire_workers(sampler, error);
    /* The first call sizes the work space and may fill tables, so only the second is timed. */
    for (int call = 0; call < 2 && !status; call++) {
        gradyn_result result = {.struct_size = sizeof result};
        double start = sampler_clock();
        status = gradyn_evaluate(sampler->teachers[0], system, &result, error);
        sampler->call_seconds = sampler_clock() - start;
    }
    if (status) return status;
    if (!(sampler->masses = calloc(system->atoms, sizeof(double)))) return no_memory(error);
    for (size_t atom = 0; atom < system->atoms; atom++) sampler->masses[atom] = common_mass;
    for (int i = 0; i < TRAJECTORIES; i++)
        if (!(sampler->ends[i] = specimen_create(system))) return no_memory(error);
    return GRADYN_OK;
}

void sampler_close(Sampler *sampler) {
    sampler_set_student(sampler, NULL, NULL);
    for (int worker = 0; worker < VOLLEY_TRIPS; worker++) gradyn_evaluator_free(sampler->teachers[worker]);
    for (int i = 0; i < TRAJECTORIES; i++) free(sampler->ends[i]);
    pool_free(sampler->pool);
    free(sampler->masses);
    specimens_free(&sampler->training);
    specimens_free(&sampler->held_out);
}
