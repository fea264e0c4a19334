/* Derivatives of row programs, as row programs. Forward mode has a rule for each operation. Reverse mode is
 * forward mode, whose result is linear in the tangents, followed by the transpose of that linear map.
 *
 * At kinks: `abs` and `sqrt` have slope 0 at 0, so the norm of a zero vector has a zero gradient. A tie in
 * `max` or `min` goes to the second argument, and the rows or lanes that tie in a reduction share equally. A
 * branch that `select` did not take contributes exactly zero, even if it holds NaN or infinity. */
#ifndef COMPILER_DIFF_DIFF_H
#define COMPILER_DIFF_DIFF_H

#include "compiler/ir/ir.h"

/* Stores in `result_tangents` how the results change when the inputs or loads change by `input_tangents`. */
void diff_forward(Graph *graph, const Value *inputs, const Value *input_tangents, size_t input_count,
                  const Value *results, Value *result_tangents, size_t result_count);

/* For results that are linear in the seeds, stores the transposed map applied to `cotangents`. */
void diff_transpose(Graph *graph, const Value *seeds, Value *seed_cotangents, size_t seed_count,
                    const Value *results, const Value *cotangents, size_t result_count);

/* The gradient, by each input, of the sum of a scalar over all its rows. */
void diff_gradient(Graph *graph, Value result, const Value *inputs, Value *gradients, size_t count);
/* The same by all learned numbers, as deposits. One that is listed twice counts twice. */
Values diff_deposits(Graph *graph, Value result);

/* A product a b adds two cross terms to a Hessian, and each is the other's transpose. Let a depend on its own
 * row's inputs alone, and b on other rows too. If a direction moves few inputs, the term with a's tangent is
 * 0 on most rows, but that with b's is not.
 *
 * This marks the wide products of that kind in the domain of the scalar `share`. The tangent of the results'
 * gradient then counts b's term `share` times, and a's 2 - `share` times. A share of 1 changes nothing. A
 * share of 0 spares the dear term, and the mean of the matrix and its transpose is still the Hessian. */
void diff_share_cross_terms(Graph *graph, const Value *inputs, size_t input_count, Value share,
                            Value *results, size_t result_count);
/* Removes those marks, once both derivatives are taken. */
void diff_drop_marks(Graph *graph, Value *results, size_t count);

#endif
