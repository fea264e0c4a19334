/* Adaptive refinement: moving the knots of a grid to where the functions need them. */
#include <math.h>

#include "compiler/spline/spline.h"

enum { ROUNDS = 5, MOST_INTERVALS = 2048, MOST_COEFFICIENTS = 1 << 22 };

/* The errors that the grid is refined towards, by order and relative to a lane's size, in float32 and in
 * float64. A force sums the slopes of all lanes, and the forces of a crystal's pairs then nearly cancel. So
 * these are for the typical lane, and are close to what rounding leaves of a force anyway. */
static const double AIM[2][SPLINE_MOST_ORDERS] = {{1e-7, 1.5e-6, 2e-5}, {1e-13, 3e-12, 1e-9}};
/* The worst lane may be this many times further off. */
static const double WORST_LANE = 10;
/* A table with fewer lanes than WIDE fits the caches even on a finer grid, and fewer of its errors cancel. So
 * its aims fall with its lanes, down to this share. */
static const double WIDE = 128, FINEST = 0.125;
static const double START = 0.5, FIRST_LENGTH = 0.05; /* Å */

typedef struct {
    const Graph *graph;
    const Value *results; /* [order][count] */
    size_t count;
} Definitions;

static double *interpret(const void *context, Arena *arena, const double *distances, size_t count,
                         size_t orders) {
    const Definitions *definitions = context;
    return grid_sample(definitions->graph, arena, definitions->results, orders * definitions->count,
                       distances, count);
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

/* Estimates into how many parts each interval should be split, from the power by which a spline's error falls
 * with the length. Returns whether the grid is good as it is: no interval that could be finer misses the aim,
 * and few are finer than they need be. */
static bool plan_shares(const Functions *functions, Arena *arena, const Fit *fit, size_t stored_lanes,
                        double longest, double *shares) {
    const SplineShape shape = functions->shape;
    const double *aims = AIM[shape.real_size > sizeof(float)];
    double share = fmin(fmax((double)stored_lanes / WIDE, FINEST), 1);
    size_t count = fit->grid.count;
    double *densities = NEW(arena, double, count), total = 0;
    bool good = true;
    for (size_t i = 0; i < count; i++) {
        double parts = 0, density = fit->grid.intervals[i].inverse_length;
        for (uint32_t order = 0; order < shape.orders && order < SPLINE_MOST_ORDERS; order++) {
            FitError error = fit_error(functions, fit, i, order);
            double excess = fmax(error.typical, error.worst / WORST_LANE) / (share * aims[order]);
            parts = fmax(parts, pow(excess, 1.0 / (shape.support - order)));
        }
        good &= parts < 1.15 || density * SPLINE_SHORTEST > 0.9;
        densities[i] = fmin(fmax(density * fmin(fmax(parts, 0.5), 8), 1 / longest), 1 / SPLINE_SHORTEST);
    }
    for (size_t i = 0; i < count; i++) {
        double density =
            fmax(densities[i], 0.9 * fmax(densities[i ? i - 1 : i], densities[i + 1 < count ? i + 1 : i]));
        total += shares[i] = density / fit->grid.intervals[i].inverse_length;
    }
    double most = fmin(MOST_INTERVALS, fmax((double)MOST_COEFFICIENTS / (double)stored_lanes, 64));
    for (size_t i = 0; total > most && i < count; i++) shares[i] *= most / total;
    return good && total > 0.85 * (double)count;
}

Splines spline_tabulate(const Potential *potential, Arena *arena, const Value *values, size_t count,
                        SplineShape shape, double cutoff, size_t stored_lanes, double longest) {
    Graph *graph = potential->graph;
    uint32_t *widths = NEW(arena, uint32_t, count);
    Functions functions = {widths, count, 0, cutoff, shape, interpret, &(Definitions){graph, values, count}};
    for (size_t i = 0; i < count; i++) functions.lanes += widths[i] = ir_width(graph, values[i]);
    Edges edges = grid_find_breaks(graph, arena, values, count, fmin(START, cutoff / 4), cutoff);
    double *shares = NEW(arena, double, edges.count);
    for (size_t i = 0; i + 1 < edges.count; i++)
        shares[i] = (edges.items[i + 1].at - edges.items[i].at) / fmax(FIRST_LENGTH, cutoff / 256);
    Arena *scratch = arena_create(graph->trap);
    for (int round = 1;; round++) {
        edges = spread_edges(arena, edges, shares);
        Fit fit = fit_create(&functions, scratch, edges);
        shares = NEW(arena, double, fit.grid.count);
        if (plan_shares(&functions, scratch, &fit, stored_lanes, longest, shares) || round == ROUNDS) {
            Splines splines = fit_verify(&functions, arena, &fit);
            splines.edges = edges;
            arena_clear(scratch);
            return splines;
        }
        arena_clear(scratch);
    }
}
