/* What numerical tests add to cmocka. Include it last, as cmocka defines a macro `fail`. */
#ifndef SUPPORT_CHECKS_H
#define SUPPORT_CHECKS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* $GRADYN_TEST_SEEDS seeds from $GRADYN_TEST_FIRST_SEED: by default `usual` of them, from 0. */
typedef struct {
    uint64_t first, end;
} SeedRange;

SeedRange seed_range(uint64_t usual);

/* Fails the test unless the arrays agree to `tolerance` times the larger of `least` and the largest expected
 * magnitude. */
void expect_close(const char *subject, const double *found, const double *expected, size_t count,
                  double tolerance, double least);

#endif
