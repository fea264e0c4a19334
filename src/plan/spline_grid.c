/* A grid of intervals, the B-splines on it, and interpolation by them. */
#include "plan/spline_grid.h"

#include <math.h>

/* A sample point that falls on a break moves this far (Å) into its own side, so that it gets that side's
 * formula. */
static const double INSIDE = 1e-11;

/* The edges from one break to the next. Beyond them the end knots repeat. */
typedef struct {
    const Edge *edges;
    ptrdiff_t intervals;
    int degree;
} Piece;

static double knot(Piece piece, ptrdiff_t edge) {
    return piece.edges[edge < 0 ? 0 : edge > piece.intervals ? piece.intervals : edge].at;
}

/* Cox and de Boor's recurrence, on polynomials in the interval's own coordinate. */
static PlanInterval make_interval(Piece piece, ptrdiff_t number) {
    double start = knot(piece, number), length = knot(piece, number + 1) - start;
    PlanInterval interval = {.start = start, .inverse_length = 1 / length, .basis = {{1}}};
    for (int degree = 1; degree <= piece.degree; degree++) {
        double raised[SPLINE_MOST_SUPPORT][SPLINE_MOST_SUPPORT] = {{0}};
        for (int i = 0; i < degree; i++) {
            double low = knot(piece, number + 1 + i - degree), span = knot(piece, number + 1 + i) - low;
            double offset = (start - low) / span, slope = length / span;
            for (int power = 0; power < degree; power++) {
                double term = interval.basis[i][power];
                raised[i][power] += (1 - offset) * term;
                raised[i][power + 1] -= slope * term;
                raised[i + 1][power] += offset * term;
                raised[i + 1][power + 1] += slope * term;
            }
        }
        memcpy(interval.basis, raised, sizeof raised);
    }
    /* A step between two coefficients counts in all the B-splines after it. */
    for (int i = piece.degree; i-- > 0;)
        for (int power = 0; power <= piece.degree; power++)
            interval.basis[i][power] = i ? interval.basis[i][power] + interval.basis[i + 1][power] : !power;
    return interval;
}

/* The spline is made to agree with the function at the Greville points: the mean of each B-spline's inner
 * knots. That keeps the linear system well conditioned. */
static void add_piece(SplineGrid *grid, Piece piece) {
    for (ptrdiff_t number = 0; number < piece.intervals; number++) {
        grid->intervals[grid->count + (size_t)number] = make_interval(piece, number);
        grid->intervals[grid->count + (size_t)number].row = 2 * (uint32_t)(grid->splines + (size_t)number);
    }
    for (ptrdiff_t row = 0, interval = 0; row < piece.intervals + piece.degree; row++) {
        double site = 0;
        for (ptrdiff_t i = 0; i < piece.degree; i++) site += knot(piece, row - i) / piece.degree;
        site = fmin(fmax(site, knot(piece, 0) + INSIDE), knot(piece, piece.intervals) - INSIDE);
        while (interval + 1 < piece.intervals && interval < row && site >= knot(piece, interval + 1))
            interval++;
        grid->sites[grid->splines] = site;
        grid->interval_of[grid->splines++] = (uint32_t)(grid->count + (size_t)interval);
    }
    grid->count += (size_t)piece.intervals;
}

static void subtract(double *restrict from, const double *restrict other, double factor, size_t count) {
    for (size_t i = 0; factor != 0 && i < count; i++) from[i] -= factor * other[i];
}

/* The matrix is totally positive, so elimination needs no pivoting. */
static void factor(SplineGrid *grid, Arena *arena) {
    size_t degree = grid->support - 1, rows = grid->splines;
    SplineBand *band = grid->band = NEW(arena, SplineBand, rows);
    for (size_t row = 0; row < rows; row++) {
        const PlanInterval *interval = &grid->intervals[grid->interval_of[row]];
        double weights[SPLINE_MOST_ORDERS][SPLINE_MOST_SUPPORT] = {{0}};
        plan_spline_weights(interval, grid->support, grid->sites[row], weights);
        for (size_t i = 0; i <= degree; i++)
            band[row][degree + interval->row / 2 + i - row] =
                weights[0][i] - (i < degree ? weights[0][i + 1] : 0);
    }
    for (size_t row = 0; row < rows; row++)
        for (size_t below = 1; below <= degree && row + below < rows; below++) {
            double *lower = &band[row + below][degree - below];
            *lower /= band[row][degree];
            subtract(lower + 1, &band[row][degree + 1], *lower, degree);
        }
}

SplineGrid grid_create(Arena *arena, Edges edges, uint32_t support) {
    size_t most = edges.count * support;
    SplineGrid grid = {NEW(arena, PlanInterval, edges.count), support, .sites = NEW(arena, double, most),
                       .interval_of = NEW(arena, uint32_t, most)};
    for (size_t first = 0, end = 1; end < edges.count; end++) {
        if (!edges.items[end].is_break) continue;
        add_piece(&grid, (Piece){edges.items + first, (ptrdiff_t)(end - first), (int)support - 1});
        first = end;
    }
    factor(&grid, arena);
    return grid;
}

void grid_interpolate(const SplineGrid *grid, double *values, double *table, size_t lanes) {
    size_t degree = grid->support - 1, rows = grid->splines;
    for (size_t row = 0; row < rows; row++)
        for (size_t below = 1; below <= degree && row + below < rows; below++)
            subtract(values + (row + below) * lanes, values + row * lanes,
                     grid->band[row + below][degree - below], lanes);
    for (size_t row = rows; row-- > 0;) {
        double *own = values + row * lanes;
        for (size_t after = 1; after <= degree && row + after < rows; after++)
            subtract(own, own + after * lanes, grid->band[row][degree + after], lanes);
        for (size_t lane = 0; lane < lanes; lane++) {
            table[2 * row * lanes + lane] = own[lane] /= grid->band[row][degree];
            table[(2 * row + 1) * lanes + lane] = row + 1 < rows ? own[lanes + lane] - own[lane] : 0;
        }
    }
}

void grid_interpolate_back(const SplineGrid *grid, double *by_values, const double *by_table, size_t lanes) {
    size_t degree = grid->support - 1, rows = grid->splines;
    for (size_t row = 0; row < rows; row++) {
        double *own = memcpy(by_values + row * lanes, by_table + 2 * row * lanes, lanes * sizeof *own);
        if (row + 1 < rows) subtract(own, by_table + (2 * row + 1) * lanes, 1, lanes);
        if (row) subtract(own, by_table + (2 * row - 1) * lanes, -1, lanes);
        for (size_t before = 1; before <= degree && before <= row; before++)
            subtract(own, own - before * lanes, grid->band[row - before][degree + before], lanes);
        for (size_t lane = 0; lane < lanes; lane++) own[lane] /= grid->band[row][degree];
    }
    for (size_t row = rows; row-- > 0;)
        for (size_t below = 1; below <= degree && row + below < rows; below++)
            subtract(by_values + row * lanes, by_values + (row + below) * lanes,
                     grid->band[row + below][degree - below], lanes);
}
