/* Tables for functions of the distance: B-splines on one grid that is fine where any of them needs it. */
#ifndef COMPILER_SPLINE_SPLINE_H
#define COMPILER_SPLINE_SPLINE_H

#include "compiler/ir/potential.h"
#include "plan/spline_fit.h"

#define SPLINE_LONGEST 0.25 /* Å */

/* `values` is [order][count]: functions on samples that read no key, and their derivatives. Tables of
 * `stored_lanes` will use the grid, which bounds its size. Intervals are about `longest` at most. */
Splines spline_tabulate(const Potential *potential, Arena *arena, const Value *values, size_t count,
                        SplineShape shape, double cutoff, size_t stored_lanes, double longest);

/* breaks.c */

/* The two ends, and between them the distances where a scalar comparison in the definitions changes. */
Edges grid_find_breaks(Graph *graph, Arena *arena, const Value *definitions, size_t count, double start,
                       double end);
/* The results' lanes side by side, [distance][lane], computed by the interpreter. */
double *grid_sample(const Graph *graph, Arena *arena, const Value *results, size_t count,
                    const double *distances, size_t distance_count);

#endif
