/* Fitting spline tables on a given grid, and measuring their errors between the knots. It needs no IR, so the
 * runtime can also use it, to fit the tables of a couple of elements when it first meets them. */
#ifndef PLAN_SPLINE_FIT_H
#define PLAN_SPLINE_FIT_H

#include "plan/spline_grid.h"

/* Å. The shortest interval, and the distance between the samples that verify a table. */
#define SPLINE_SHORTEST 0.002

/* Functions of the distance, with their lanes side by side. */
typedef struct {
    const uint32_t *widths;
    size_t count, lanes;
    double cutoff;
    SplineShape shape;
    /* Returns [distance][order][lane], for the value alone or for all the shape's orders. */
    double *(*sample)(const void *context, Arena *arena, const double *distances, size_t count,
                      size_t orders);
    const void *context;
} Functions;

typedef struct {
    SplineGrid grid;
    double *coefficients; /* [row][lane] */
    double *distances;    /* Where each interval's errors are largest. */
    double *exact;        /* The functions there. */
    double *weights;      /* [interval][lane]: one over the lane's size from that interval on. */
} Fit;

typedef struct {
    Edges edges;
    PlanInterval *intervals;
    size_t interval_count, rows;
    double *coefficients; /* [row][lane] */
    size_t lanes;
    /* By function: the largest errors of the table as stored, in the verified intervals, relative to the size
     * of each lane at that distance and beyond. */
    double *value_errors, *slope_errors;
} Splines;

/* An error in an interval is judged by the function's size from this earlier one on. */
size_t spline_look_back(const PlanInterval *intervals, size_t number, double cutoff);

Fit fit_create(const Functions *functions, Arena *arena, Edges edges);
/* Relative errors of the lanes: the largest, and their root mean square. NaN counts as infinity. */
typedef struct {
    double worst, typical;
} FitError;

/* Of one order in an interval, before the table is rounded. */
FitError fit_error(const Functions *functions, const Fit *fit, size_t interval, uint32_t order);
/* Intervals are verified by sampling at least every SPLINE_SHORTEST, so only a narrower feature that leaves
 * no trace beside it can be missed. */
Splines fit_verify(const Functions *functions, Arena *arena, const Fit *fit);

#endif
