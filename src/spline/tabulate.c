/* Fitting tables, measuring their errors between the knots, and moving the knots to where they are needed. */
#include <math.h>

#include "spline/grid.h"
#include "spline/spline.h"

enum { ROUNDS = 5, CHECKS = 3, MOST_GAPS = 128, MOST_INTERVALS = 2048, MOST_COEFFICIENTS = 1 << 23 };

/* Where a cubic's slope and value are furthest off, as shares of an interval. */
static const double CHECK_AT[CHECKS] = {0.211, 0.5, 0.789};
/* Next to a break the slope is worst at the very end, which is checked from this share of an interval inside.
 */
static const double AT_END = 1e-6;
/* Errors relative to a lane's size, by order. The grid is refined towards the aim. An interval whose float32
 * table misses the limit is not used. */
static const double AIM[SPLINE_ORDERS] = {3e-7, 8e-6}, LIMIT[SPLINE_ORDERS] = {2e-6, 1e-4};
/* Å. Below the shortest interval, float32's rounding spoils the slope more than refining mends it. */
static const double START = 0.5, FIRST_LENGTH = 0.05, SHORTEST = 0.002, LONGEST = 0.25;
/* A lane's size is its largest |value| + 1 Å * |slope| from this much (Å) before a distance, or from half
 * the cutoff, to the cutoff, but at least this share of the largest lane's in its function. */
static const double LOOK_BACK = 0.25, SMALLEST_SHARE = 0.05;

typedef struct {
    const Graph *graph;
    const Value *results; /* The definitions, then their slopes. */
    size_t count, lanes;
    double cutoff;
} Functions;

typedef struct {
    Grid grid;
    double *coefficients;
    double *distances; /* [interval][CHECKS] */
    double *exact;     /* [interval][CHECKS][order][lane] */
    double *sizes;     /* [interval][lane]: from that interval on. */
} Fit;

/* Distances within one interval, and the functions there: [distance][order][lane]. */
typedef struct {
    size_t interval, count;
    const double *distances, *exact;
} Checks;

static Checks usual_checks(const Functions *functions, const Fit *fit, size_t interval) {
    return (Checks){interval, CHECKS, fit->distances + interval * CHECKS,
                    fit->exact + interval * CHECKS * SPLINE_ORDERS * functions->lanes};
}

/* From end to end, so that a feature which is narrower than the interval is met. */
static Checks dense_checks(const Functions *functions, Arena *arena, const Fit *fit, size_t number) {
    const PlanInterval *interval = &fit->grid.intervals[number];
    size_t gaps = (size_t)fmin(ceil(1 / (interval->inverse_length * SHORTEST)), MOST_GAPS);
    double *distances = NEW(arena, double, gaps + 1);
    for (size_t i = 0; i <= gaps; i++)
        distances[i] = interval->start +
                       (AT_END + (1 - 2 * AT_END) * (double)i / (double)gaps) / interval->inverse_length;
    return (Checks){number, gaps + 1, distances,
                    grid_sample(functions->graph, arena, functions->results, SPLINE_ORDERS * functions->count,
                                distances, gaps + 1)};
}

static void measure_sizes(const Functions *functions, Arena *arena, Fit *fit) {
    size_t lanes = functions->lanes;
    fit->sizes = arena_allocate(arena, fit->grid.count + 1, lanes * sizeof(double));
    for (size_t interval = fit->grid.count; interval-- > 0;) {
        double *sizes = fit->sizes + interval * lanes;
        memcpy(sizes, sizes + lanes, lanes * sizeof *sizes);
        for (size_t check = 0; check < CHECKS; check++) {
            const double *exact = fit->exact + (interval * CHECKS + check) * SPLINE_ORDERS * lanes;
            for (size_t lane = 0; lane < lanes; lane++) {
                double size = fabs(exact[lane]) + fabs(exact[lanes + lane]);
                if (isfinite(size) && size > sizes[lane]) sizes[lane] = size;
            }
        }
        for (size_t i = 0; i < functions->count;
             sizes += ir_width(functions->graph, functions->results[i++])) {
            double floor = 1e-30;
            uint32_t width = ir_width(functions->graph, functions->results[i]);
            for (uint32_t lane = 0; lane < width; lane++) floor = fmax(floor, SMALLEST_SHARE * sizes[lane]);
            for (uint32_t lane = 0; lane < width; lane++) sizes[lane] = fmax(sizes[lane], floor);
        }
    }
}

static Fit fit_on(const Functions *functions, Arena *arena, Edges edges) {
    Fit fit = {.grid = grid_create(arena, edges)};
    fit.coefficients = grid_sample(functions->graph, arena, functions->results, functions->count,
                                   fit.grid.sites, fit.grid.rows);
    /* A value that is not finite would spread to every coefficient. Its neighbourhood fails the check. */
    for (size_t i = 0; i < fit.grid.rows * functions->lanes; i++)
        if (!(fabs(fit.coefficients[i]) < 1e30)) fit.coefficients[i] = 0;
    grid_interpolate(arena, &fit.grid, fit.coefficients, functions->lanes);
    fit.distances = NEW(arena, double, fit.grid.count *CHECKS);
    for (size_t i = 0; i < fit.grid.count * CHECKS; i++) {
        const PlanInterval *interval = &fit.grid.intervals[i / CHECKS];
        double share = CHECK_AT[i % CHECKS];
        if (i % CHECKS == 0 && edges.items[i / CHECKS].is_break) share = AT_END;
        if (i % CHECKS == CHECKS - 1 && edges.items[i / CHECKS + 1].is_break) share = 1 - AT_END;
        fit.distances[i] = interval->start + share / interval->inverse_length;
    }
    fit.exact = grid_sample(functions->graph, arena, functions->results, SPLINE_ORDERS * functions->count,
                            fit.distances, fit.grid.count * CHECKS);
    measure_sizes(functions, arena, &fit);
    return fit;
}

static double spline_at(const double *column, size_t stride, const double *weights, bool as_stored) {
    double sum = 0;
    float rounded = 0;
    for (size_t i = 0; i < SPLINE_SUPPORT; i++) {
        if (as_stored)
            rounded += (float)weights[i] * (float)fmin(fmax(column[i * stride], -1e37), 1e37);
        else
            sum += weights[i] * column[i * stride];
    }
    return as_stored ? rounded : sum;
}

/* The largest relative error in an interval, among `width` lanes from `first`. */
static double error_in(const Functions *functions, const Fit *fit, Checks checks, int order, size_t first,
                       size_t width, bool as_stored) {
    const PlanInterval *intervals = fit->grid.intervals;
    size_t lanes = functions->lanes, number = checks.interval, from = number;
    while (from && intervals[from].start > fmin(intervals[number].start - LOOK_BACK, functions->cutoff / 2))
        from--;
    double worst = 0;
    for (size_t check = 0; check < checks.count; check++) {
        double weights[SPLINE_ORDERS][SPLINE_SUPPORT];
        plan_spline_weights(&intervals[number], checks.distances[check], weights);
        const double *exact = checks.exact + (check * SPLINE_ORDERS + (size_t)order) * lanes;
        for (size_t lane = first; lane < first + width; lane++) {
            double spline = spline_at(fit->coefficients + intervals[number].row * lanes + lane, lanes,
                                      weights[order], as_stored);
            double error = fabs(spline - exact[lane]) / fit->sizes[from * lanes + lane];
            if (!(error <= worst)) worst = isnan(error) ? INFINITY : error;
        }
    }
    return worst;
}

/* New edges that give old interval i about shares[i] intervals. */
static Edges spread_edges(Arena *arena, Edges old, const double *shares) {
    Edges edges = {0};
    PUSH(arena, edges, old.items[0]);
    for (size_t first = 0, end = 1; end < old.count; end++) {
        if (!old.items[end].is_break) continue;
        double total = 0, passed = 0;
        for (size_t i = first; i < end; i++) total += shares[i];
        size_t count = (size_t)ceil(total);
        for (size_t edge = 1, i = first; edge < count; edge++) {
            double wanted = total * (double)edge / (double)count;
            while (i + 1 < end && passed + shares[i] < wanted) passed += shares[i++];
            double length = old.items[i + 1].at - old.items[i].at;
            PUSH(arena, edges, (Edge){old.items[i].at + length * (wanted - passed) / shares[i], false});
        }
        PUSH(arena, edges, old.items[end]);
        first = end;
    }
    return edges;
}

/* Into how many parts each interval should go, from how the error falls with the length. Returns whether the
 * grid is good as it is: no interval that could be finer misses the aim, and little is wasted. */
static bool plan_shares(const Functions *functions, Arena *arena, const Fit *fit, double *shares) {
    size_t count = fit->grid.count;
    double *densities = NEW(arena, double, count), total = 0;
    bool good = true;
    for (size_t i = 0; i < count; i++) {
        double parts = 0, density = fit->grid.intervals[i].inverse_length;
        for (int order = 0; order < SPLINE_ORDERS; order++)
            parts = fmax(parts, pow(error_in(functions, fit, usual_checks(functions, fit, i), order, 0,
                                             functions->lanes, false) /
                                        AIM[order],
                                    1.0 / (SPLINE_SUPPORT - order)));
        good &= parts < 1.15 || density * SHORTEST > 0.9;
        densities[i] = fmin(fmax(density * fmin(fmax(parts, 0.5), 8), 1 / LONGEST), 1 / SHORTEST);
    }
    for (size_t i = 0; i < count; i++) {
        double density =
            fmax(densities[i], 0.9 * fmax(densities[i ? i - 1 : i], densities[i + 1 < count ? i + 1 : i]));
        total += shares[i] = density / fit->grid.intervals[i].inverse_length;
    }
    double most = fmin(MOST_INTERVALS, fmax((double)MOST_COEFFICIENTS / (double)functions->lanes, 64));
    for (size_t i = 0; total > most && i < count; i++) shares[i] *= most / total;
    return good && total > 0.85 * (double)count;
}

static Splines verify(const Functions *functions, Arena *arena, const Fit *fit) {
    size_t count = functions->count;
    Splines splines = {
        arena_copy(arena, fit->grid.intervals, fit->grid.count, sizeof(PlanInterval)),
        fit->grid.count,
        fit->grid.rows,
        arena_copy(arena, fit->coefficients, fit->grid.rows * functions->lanes, sizeof(double)),
        functions->lanes,
        NEW(arena, double, count),
        NEW(arena, double, count)};
    double(*errors)[SPLINE_ORDERS] = arena_allocate(arena, count, sizeof *errors);
    Arena *scratch = arena_create(functions->graph->trap);
    for (size_t interval = 0; interval < splines.interval_count; interval++) {
        Checks usual = usual_checks(functions, fit, interval),
               dense = dense_checks(functions, scratch, fit, interval);
        bool verified = true;
        for (size_t i = 0, first = 0; i < count; i++) {
            uint32_t width = ir_width(functions->graph, functions->results[i]);
            for (int order = 0; order < SPLINE_ORDERS; order++) {
                errors[i][order] = fmax(error_in(functions, fit, usual, order, first, width, true),
                                        error_in(functions, fit, dense, order, first, width, true));
                verified &= errors[i][order] <= LIMIT[order];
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

Splines spline_tabulate(const Potential *potential, Arena *arena, const Value *definitions,
                        const Value *slopes, size_t count, double cutoff) {
    Graph *graph = potential->graph;
    Value *results = NEW(arena, Value, SPLINE_ORDERS * count);
    Functions functions = {graph, results, count, 0, cutoff};
    for (size_t i = 0; i < count; i++) {
        results[i] = definitions[i];
        results[count + i] = slopes[i];
        functions.lanes += ir_width(graph, definitions[i]);
    }
    Edges edges = grid_find_breaks(graph, arena, definitions, count, fmin(START, cutoff / 4), cutoff);
    double *shares = NEW(arena, double, edges.count);
    for (size_t i = 0; i + 1 < edges.count; i++)
        shares[i] = (edges.items[i + 1].at - edges.items[i].at) / fmax(FIRST_LENGTH, cutoff / 256);
    Arena *scratch = arena_create(graph->trap);
    for (int round = 1;; round++) {
        edges = spread_edges(arena, edges, shares);
        Fit fit = fit_on(&functions, scratch, edges);
        shares = NEW(arena, double, fit.grid.count);
        if (plan_shares(&functions, scratch, &fit, shares) || round == ROUNDS) {
            Splines splines = verify(&functions, arena, &fit);
            arena_clear(scratch);
            return splines;
        }
        arena_clear(scratch);
    }
}
