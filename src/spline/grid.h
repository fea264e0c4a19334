/* A grid of intervals, the B-splines on it, and interpolation by them. */
#ifndef SPLINE_GRID_H
#define SPLINE_GRID_H

#include "ir/potential.h"
#include "plan/plan.h"

/* At a break, the splines on either side are independent. The first and last edges are breaks. */
typedef struct {
    double at;
    bool is_break;
} Edge;

typedef LIST(Edge) Edges;

typedef struct {
    PlanInterval *intervals;
    size_t count, rows;
    double *sites;         /* By row: where the spline is made to agree with the function. */
    uint32_t *interval_of; /* By row: the interval of its site. */
} Grid;

Grid grid_create(Arena *arena, Edges edges);
/* Turns the functions' values at the sites, [row][lane], into the splines' coefficients. */
void grid_interpolate(Arena *arena, const Grid *grid, double *values, size_t lanes);

/* breaks.c */

/* The two ends, and between them the distances where a scalar comparison in the definitions changes. */
Edges grid_find_breaks(Graph *graph, Arena *arena, const Value *definitions, size_t count, double start,
                       double end);
/* The results' lanes side by side, [distance][lane], computed by the interpreter. */
double *grid_sample(const Graph *graph, Arena *arena, const Value *results, size_t count,
                    const double *distances, size_t distance_count);

#endif
