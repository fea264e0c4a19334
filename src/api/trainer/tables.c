/* The tables of functions that depend on weights. A table is linear in its function's values at the grid's
 * sites, so the function runs on those few distances for each update, and not on every pair. */
#include <math.h>

#include "api/trainer/learner.h"

/* The largest error of a value, in float32 and in float64, relative to the function's size. A table begins
 * about a hundred times better than this, but its grid stays as it is while the function changes. */
static const double MOST_DRIFT[2] = {2e-5, 1e-9};

void learner_prepare_tables(Trap *trap, Kept **kept, Learner *learner) {
    const Plan *plan = learner->model.plan;
    Arena *arena = arena_create(trap);
    size_t edges = PLAN_COUNT(plan, SECTION_EDGES, Edge);
    SplineGrid grid = grid_create(arena, (Edges){(Edge *)plan_section(plan, SECTION_EDGES), edges, edges},
                                  plan->spline_support);
    size_t count = grid.splines + grid.count, spare = PLAN_ALIGNMENT / sizeof(double);
    learner->distances = KEEP(trap, kept, double, count + spare);
    learner->values = KEEP(trap, kept, double, count * learner->training->table_lanes + spare);
    learner->checks = KEEP(trap, kept, double, 2 * grid.count);
    memcpy(learner->distances, grid.sites, grid.splines * sizeof(double));
    for (size_t i = 0; i < grid.count; i++)
        learner->distances[grid.splines + i] =
            grid.intervals[i].start + 0.5 / grid.intervals[i].inverse_length;
    learner->grid =
        (SplineGrid){(PlanInterval *)plan_section(plan, SECTION_INTERVALS), grid.support, grid.count,
                     grid.splines, .band = kept_add(trap, kept, grid.band, grid.splines, sizeof *grid.band)};
    arena_clear(arena);
}

static gradyn_status run_at_distances(const Learner *learner, TrainingStage number, size_t count,
                                      gradyn_error *error) {
    const LearnerStage *stage = &learner->stages[number];
    Port ports[ARRAY_DEPOSITS + 1] = {
        [EXACT_DISTANCES].data = learner->distances, [EXACT_RESULTS].data = learner->values};
    ports[ARRAY_DEPOSITS] = (Port){stage->deposits.data, .written = number == STAGE_KNOT_LOSS};
    Invocation call = {ports, COUNT_OF(ports), .directions = 1,
                       .rows = {[DOMAIN_SYSTEMS] = 1, [DOMAIN_FIRST_FREE] = count}};
    return learner->model.device->invoke(stage->workspace, &call, error);
}

/* The largest error of one function in the middle of an interval. `*size` grows to its largest value there.
 */
static double error_in_middle(const Learner *learner, const PlanFunction *function, size_t interval,
                              double *size) {
    enum { BLOCK = 64 };
    const SplineGrid *grid = &learner->grid;
    size_t lanes = learner->training->table_lanes;
    double weights[SPLINE_MOST_ORDERS][SPLINE_MOST_SUPPORT], worst = 0, largest = *size;
    plan_spline_weights(&grid->intervals[interval], grid->support,
                        learner->distances[grid->splines + interval], weights);
    const double *exact = learner->values + (grid->splines + interval) * lanes + function->column,
                 *rows = learner->slots + learner->training->first_table_slot +
                         grid->intervals[interval].row * lanes + function->column;
    for (size_t first = 0; first < function->width; first += BLOCK) {
        size_t count = size_min(function->width - first, BLOCK);
        double sums[BLOCK] = {0};
        for (uint32_t i = 0; i < grid->support; i++)
            for (size_t lane = 0; lane < count; lane++)
                sums[lane] += weights[0][i] * rows[spline_row(i) * lanes + first + lane];
        for (size_t lane = 0; lane < count; lane++) {
            double value = exact[first + lane], error = fabs(sums[lane] - value);
            if (isnan(error)) return INFINITY;
            worst = error > worst ? error : worst;
            largest = fabs(value) > largest ? fabs(value) : largest;
        }
    }
    *size = largest;
    return worst;
}

/* A function's size at a distance is its largest value from the interval that spline_look_back names on. */
static bool has_drifted(const Learner *learner, const PlanFunction *function) {
    const Plan *plan = learner->model.plan;
    const SplineGrid *grid = &learner->grid;
    double *errors = learner->checks, *sizes = errors + grid->count, size = 0;
    for (size_t i = grid->count; i-- > 0; sizes[i] = size)
        errors[i] = error_in_middle(learner, function, i, &size);
    for (size_t i = 0; i < grid->count; i++)
        if (grid->intervals[i].verified &&
            errors[i] > MOST_DRIFT[plan->precision == GRADYN_FLOAT64] *
                            sizes[spline_look_back(grid->intervals, i, plan->cutoff)])
            return true;
    return false;
}

gradyn_status learner_fill_tables(Learner *learner, gradyn_error *error) {
    const Plan *plan = learner->model.plan;
    const SplineGrid *grid = &learner->grid;
    gradyn_status status = run_at_distances(learner, STAGE_KNOTS, grid->splines + grid->count, error);
    if (status) return status;
    grid_interpolate(grid, learner->values, learner->slots + learner->training->first_table_slot,
                     learner->training->table_lanes);
    const PlanFunction *functions = plan_section(plan, SECTION_FUNCTIONS);
    learner->has_drifted = false;
    for (size_t i = 0; i < PLAN_COUNT(plan, SECTION_FUNCTIONS, PlanFunction); i++)
        learner->has_drifted |= has_drifted(learner, &functions[i]);
    return GRADYN_OK;
}

gradyn_status learner_tables_back(Learner *learner, gradyn_error *error) {
    grid_interpolate_back(&learner->grid, learner->values,
                          learner->gradients + learner->training->first_table_slot,
                          learner->training->table_lanes);
    return run_at_distances(learner, STAGE_KNOT_LOSS, learner->grid.splines, error);
}
