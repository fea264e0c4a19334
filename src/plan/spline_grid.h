/* A grid of intervals, the B-splines on it, and interpolation by them. */
#ifndef PLAN_SPLINE_GRID_H
#define PLAN_SPLINE_GRID_H

#include "base/arena.h"
#include "plan/plan.h"

/* The boundary between two intervals. At a break, the splines on either side are independent, so they can
 * follow a jump or a kink. The first and last edges are breaks. */
typedef struct {
    double at;
    bool is_break;
} Edge;

typedef LIST(Edge) Edges;

/* A row of a banded matrix. Its diagonal is at the splines' degree. */
typedef double SplineBand[2 * SPLINE_MOST_SUPPORT];

typedef struct {
    PlanInterval *intervals;
    uint32_t support;
    size_t count, splines;
    double *sites;         /* By B-spline: where the spline is made to agree with the function. */
    uint32_t *interval_of; /* By B-spline: the interval of its site. */
    SplineBand *band;      /* By site: the LU factors of the B-splines' values at the sites. */
} SplineGrid;

SplineGrid grid_create(Arena *arena, Edges edges, uint32_t support);
/* Fills the table, [2 * splines][lane], for the functions' values at the sites, which it overwrites. */
void grid_interpolate(const SplineGrid *grid, double *values, double *table, size_t lanes);
/* Its transpose: from a gradient by the table to that by the values. */
void grid_interpolate_back(const SplineGrid *grid, double *by_values, const double *by_table, size_t lanes);

#endif
