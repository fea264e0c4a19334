/* Fitting tables on a given grid, and measuring their errors between the knots. */
#include "plan/spline_fit.h"

#include <math.h>

enum { CHECKS = 3, MOST_GAPS = 128 };

/* Where a spline's slope and value are furthest off, as shares of an interval. */
static const double CHECK_AT[CHECKS] = {0.211, 0.5, 0.789};
/* Next to a break the slope is worst at the very end of the interval, so it is checked at this share of the
 * interval from that end. */
static const double AT_END = 1e-6;
/* The largest errors allowed, by order and relative to a lane's size, in float32 and in float64. An interval
 * whose table misses them is not used: its pairs are computed exactly. */
static const double LIMIT[2][SPLINE_MOST_ORDERS] = {{2e-6, 1e-4, 1e-3}, {1e-11, 2e-10, 1e-7}};
/* Errors are relative to a lane's size at a distance. That is its largest |value| + 1 Å * |slope| from
 * LOOK_BACK (Å) before the distance, or from half the cutoff if that is less, up to the cutoff. It is at
 * least SMALLEST_SHARE of the largest lane's size in the same function, so a lane that is nearly zero needs
 * no finer grid. */
static const double LOOK_BACK = 0.25, SMALLEST_SHARE = 0.05;

/* Distances within one interval, and the functions there: [distance][order][lane]. */
typedef struct {
    size_t interval, count;
    const double *distances, *exact;
} Checks;

static Checks usual_checks(const Functions *functions, const Fit *fit, size_t interval) {
    return (Checks){interval, CHECKS, fit->distances + interval * CHECKS,
                    fit->exact + interval * CHECKS * functions->shape.orders * functions->lanes};
}

/* Samples the interval evenly from end to end, so that a feature narrower than the interval is not missed. */
static Checks dense_checks(const Functions *functions, Arena *arena, const Fit *fit, size_t number) {
    const PlanInterval *interval = &fit->grid.intervals[number];
    size_t gaps = (size_t)fmin(ceil(1 / (interval->inverse_length * SPLINE_SHORTEST)), MOST_GAPS);
    double *distances = NEW(arena, double, gaps + 1);
    for (size_t i = 0; i <= gaps; i++)
        distances[i] = interval->start +
                       (AT_END + (1 - 2 * AT_END) * (double)i / (double)gaps) / interval->inverse_length;
    return (Checks){
        number, gaps + 1, distances,
        functions->sample(functions->context, arena, distances, gaps + 1, functions->shape.orders)};
}

static void measure_sizes(const Functions *functions, Arena *arena, Fit *fit) {
    size_t lanes = functions->lanes;
    fit->weights = arena_allocate(arena, fit->grid.count + 1, lanes * sizeof(double));
    for (size_t interval = fit->grid.count; interval-- > 0;) {
        double *sizes = fit->weights + interval * lanes;
        memcpy(sizes, sizes + lanes, lanes * sizeof *sizes);
        /* An interval counts with its smallest check, so one that happens to touch a pole excuses nothing. */
        for (size_t lane = 0; lane < lanes; lane++) {
            const double *exact = usual_checks(functions, fit, interval).exact + lane;
            double size = INFINITY;
            for (size_t check = 0; check < CHECKS; check++, exact += functions->shape.orders * lanes)
                size = fmin(size, fabs(exact[0]) + fabs(exact[lanes]));
            if (isfinite(size) && size > sizes[lane]) sizes[lane] = size;
        }
        for (size_t i = 0; i < functions->count; sizes += functions->widths[i++]) {
            double floor = 1e-30;
            uint32_t width = functions->widths[i];
            for (uint32_t lane = 0; lane < width; lane++) floor = fmax(floor, SMALLEST_SHARE * sizes[lane]);
            for (uint32_t lane = 0; lane < width; lane++) sizes[lane] = fmax(sizes[lane], floor);
        }
    }
    for (size_t i = 0; i < fit->grid.count * lanes; i++) fit->weights[i] = 1 / fit->weights[i];
}

Fit fit_create(const Functions *functions, Arena *arena, Edges edges) {
    Fit fit = {.grid = grid_create(arena, edges, functions->shape.support)};
    double *values = functions->sample(functions->context, arena, fit.grid.sites, fit.grid.splines, 1);
    /* A value that is not finite would spread to every coefficient. Its neighbourhood fails the check. */
    for (size_t i = 0; i < fit.grid.splines * functions->lanes; i++)
        if (!(fabs(values[i]) < 1e30)) values[i] = 0;
    fit.coefficients = arena_allocate(arena, 2 * fit.grid.splines, functions->lanes * sizeof *values);
    grid_interpolate(&fit.grid, values, fit.coefficients, functions->lanes);
    fit.distances = NEW(arena, double, fit.grid.count *CHECKS);
    for (size_t i = 0; i < fit.grid.count * CHECKS; i++) {
        const PlanInterval *interval = &fit.grid.intervals[i / CHECKS];
        double share = CHECK_AT[i % CHECKS];
        if (i % CHECKS == 0 && edges.items[i / CHECKS].is_break) share = AT_END;
        if (i % CHECKS == CHECKS - 1 && edges.items[i / CHECKS + 1].is_break) share = 1 - AT_END;
        fit.distances[i] = interval->start + share / interval->inverse_length;
    }
    fit.exact = functions->sample(functions->context, arena, fit.distances, fit.grid.count * CHECKS,
                                  functions->shape.orders);
    measure_sizes(functions, arena, &fit);
    return fit;
}

/* Lanes are taken in blocks, so that each row's share is a plain loop that the compiler vectorises. */
enum { BLOCK = 64 };

/* The errors of some lanes of a spline, from its first row on, whose rows are `stride` apart. If it `rounds`
 * it is computed in float32, as a kernel would. */
static void measure_block(const double *rows, size_t stride, const double *weights, uint32_t support,
                          bool rounds, const double *exact, size_t count, double errors[BLOCK]) {
    float narrow[BLOCK] = {0};
    memset(errors, 0, BLOCK * sizeof *errors);
    for (uint32_t i = support; i-- > 0;) {
        const double *row = rows + spline_row(i) * stride;
        for (size_t lane = 0; rounds && lane < count; lane++)
            narrow[lane] += (float)weights[i] * (float)row[lane];
        for (size_t lane = 0; !rounds && lane < count; lane++) errors[lane] += weights[i] * row[lane];
    }
    for (size_t lane = 0; lane < count; lane++)
        errors[lane] = fabs(errors[lane] + narrow[lane] - exact[lane]);
}

size_t spline_look_back(const PlanInterval *intervals, size_t number, double cutoff) {
    size_t from = number;
    while (from && intervals[from].start > fmin(intervals[number].start - LOOK_BACK, cutoff / 2)) from--;
    return from;
}

/* Among `width` lanes from `first`, at the worst of the checks. */
static FitError error_in(const Functions *functions, const Fit *fit, Checks checks, uint32_t order,
                         size_t first, size_t width, bool as_stored) {
    const PlanInterval *intervals = fit->grid.intervals;
    const SplineShape shape = functions->shape;
    size_t lanes = functions->lanes, number = checks.interval,
           from = spline_look_back(intervals, number, functions->cutoff);
    FitError found = {0};
    for (size_t check = 0; check < checks.count; check++) {
        double weights[SPLINE_MOST_ORDERS][SPLINE_MOST_SUPPORT], errors[BLOCK], squares = 0;
        plan_spline_weights(&intervals[number], shape.support, checks.distances[check], weights);
        for (size_t start = first; start < first + width; start += BLOCK) {
            size_t count = first + width - start < BLOCK ? first + width - start : BLOCK;
            measure_block(fit->coefficients + intervals[number].row * lanes + start, lanes, weights[order],
                          shape.support, as_stored && shape.real_size == sizeof(float),
                          checks.exact + (check * shape.orders + order) * lanes + start, count, errors);
            for (size_t lane = 0; lane < count; lane++) {
                double error = errors[lane] * fit->weights[from * lanes + start + lane];
                squares += error * error;
                if (error > found.worst) found.worst = error;
            }
        }
        if (isnan(squares)) return (FitError){INFINITY, INFINITY};
        found.typical = fmax(found.typical, sqrt(squares / (double)width));
    }
    return found;
}

FitError fit_error(const Functions *functions, const Fit *fit, size_t interval, uint32_t order) {
    return error_in(functions, fit, usual_checks(functions, fit, interval), order, 0, functions->lanes,
                    false);
}

Splines fit_verify(const Functions *functions, Arena *arena, const Fit *fit) {
    size_t count = functions->count, rows = 2 * fit->grid.splines;
    Splines splines = {{0},
                       arena_copy(arena, fit->grid.intervals, fit->grid.count, sizeof(PlanInterval)),
                       fit->grid.count,
                       rows,
                       arena_copy(arena, fit->coefficients, rows * functions->lanes, sizeof(double)),
                       functions->lanes,
                       NEW(arena, double, count),
                       NEW(arena, double, count)};
    const double *limits = LIMIT[functions->shape.real_size > sizeof(float)];
    double(*errors)[SPLINE_MOST_ORDERS] = arena_allocate(arena, count, sizeof *errors);
    Arena *scratch = arena_create(arena_trap(arena));
    for (size_t interval = 0; interval < splines.interval_count; interval++) {
        Checks usual = usual_checks(functions, fit, interval),
               dense = dense_checks(functions, scratch, fit, interval);
        bool verified = true;
        for (size_t i = 0, first = 0; i < count; i++) {
            uint32_t width = functions->widths[i];
            for (uint32_t order = 0; order < functions->shape.orders; order++) {
                errors[i][order] = fmax(error_in(functions, fit, usual, order, first, width, true).worst,
                                        error_in(functions, fit, dense, order, first, width, true).worst);
                verified &= errors[i][order] <= limits[order];
            }
            first += width;
        }
        arena_clear(scratch);
        splines.intervals[interval].verified = verified;
        for (size_t i = 0; verified && i < count; i++) {
            splines.value_errors[i] = fmax(splines.value_errors[i], errors[i][0]);
            splines.slope_errors[i] = fmax(splines.slope_errors[i], errors[i][1]);
        }
    }
    return splines;
}
