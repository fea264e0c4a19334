/* Tables for functions of the distance: B-splines on one grid that is fine where any of them needs it. */
#ifndef SPLINE_SPLINE_H
#define SPLINE_SPLINE_H

#include "spline/fit.h"

/* `definitions` are values on samples that read no key; `slopes` their derivatives. */
Splines spline_tabulate(const Potential *potential, Arena *arena, const Value *definitions,
                        const Value *slopes, size_t count, double cutoff);

#endif
