/* A StableHLO module for tests that have no JAX, and what it computes. */
#ifndef SUPPORT_STABLEHLO_SAMPLE_H
#define SUPPORT_STABLEHLO_SAMPLE_H

#include <stddef.h>
#include <stdint.h>

enum { SAMPLE_WIDTH = 8, SAMPLE_PORTS = 3 };

/* From x [n, 8], an index [n] and a limit to a number for each row. It has a product of rows with rows, a
 * scatter, a maximum, and a loop that ends once its values are below the limit. */
extern const char stablehlo_sample[];

void stablehlo_sample_run(size_t rows, const double *x, const int32_t *index, double limit, double *y);

#endif
