/* Tables for functions of the distance: B-splines on one grid that is fine where any of them needs it. */
#ifndef SPLINE_SPLINE_H
#define SPLINE_SPLINE_H

#include "ir/potential.h"
#include "plan/plan.h"

typedef struct {
    PlanInterval *intervals;
    size_t interval_count, rows;
    double *coefficients; /* [row][lane], with the functions' lanes side by side. */
    size_t lanes;
    /* By function: the largest errors of the float32 table in the verified intervals, relative to the size
     * of each lane at that distance and beyond. */
    double *value_errors, *slope_errors;
} Splines;

/* `definitions` are values on samples; `slopes` their derivatives. Intervals are verified by sampling at
 * least every 0.002 Å, so only a narrower feature that leaves no trace beside it can be missed. */
Splines spline_tabulate(const Potential *potential, Arena *arena, const Value *definitions,
                        const Value *slopes, size_t count, double cutoff);

#endif
