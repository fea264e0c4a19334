/* What numerical tests add to cmocka. */
#include "support/checks.h"

#include <math.h>
#include <stdlib.h>

SeedRange seed_range(uint64_t usual) {
    const char *first = getenv("GRADYN_TEST_FIRST_SEED"), *count = getenv("GRADYN_TEST_SEEDS");
    uint64_t start = first ? strtoull(first, NULL, 10) : 0;
    return (SeedRange){start, start + (count ? strtoull(count, NULL, 10) : usual)};
}

void expect_close(const char *subject, const double *found, const double *expected, size_t count,
                  double tolerance, double least) {
    double size = least;
    for (size_t i = 0; i < count; i++)
        if (isfinite(expected[i])) size = fmax(size, fabs(expected[i]));
    for (size_t i = 0; i < count; i++)
        if (found[i] != expected[i] && !(fabs(found[i] - expected[i]) <= tolerance * size))
            fail_msg("%s: number %zu of %zu is %.17g, not %.17g, among sizes up to %g", subject, i, count,
                     found[i], expected[i], size);
}
