/* Tests that tables are as accurate as they report, and are not used where they cannot be. */
#include "compiler/diff/diff.h"
#include "compiler/spline/spline.h"
#include "plan/spline_grid.h"

#include "support/compiled_program.h"

#include <math.h>

/* What a table promises, relative to the function's size: by order, in float32 and then in float64. */
static const double PROMISED[2][SPLINE_MOST_ORDERS] = {{2e-6, 1e-4, 1e-3}, {1e-11, 2e-10, 1e-7}};
/* What rounding adds between the checks. */
static const double ROUNDING[2] = {1e-7, 1e-12};

/* Errors are measured at samples, and rounding is part of them, so they may be a little larger in between. */
static const double BETWEEN_CHECKS = 1.7;

enum { PROBES = 20011 };

typedef struct {
    Splines splines;
    double errors[SPLINE_MOST_ORDERS]; /* In the verified intervals, at distances that the fit never saw. */
    double verified;                   /* As a share of the range. */
} Survey;

/* sizes[probe] is the largest |value| + |slope| of any lane from a quarter of an Å before it, or from half
 * the cutoff, on. */
static double *measure_sizes(Bench *bench, const double *distances, const double *exact, size_t lanes,
                             size_t orders) {
    double *beyond = NEW(bench->arena, double, PROBES + 1), *sizes = NEW(bench->arena, double, PROBES);
    for (size_t probe = PROBES; probe-- > 0;) {
        beyond[probe] = fmax(beyond[probe + 1], 1e-30);
        for (size_t at = orders * lanes * probe; at < orders * lanes * probe + lanes; at++) {
            double size = fabs(exact[at]) + fabs(exact[at + lanes]);
            if (isfinite(size)) beyond[probe] = fmax(beyond[probe], size);
        }
    }
    for (size_t probe = 0, from = 0; probe < PROBES; probe++) {
        while (distances[from + 1] < fmin(distances[probe] - 0.25, ROW_CUTOFF / 2)) from++;
        sizes[probe] = beyond[from];
    }
    return sizes;
}

static double stored_value(SplineShape shape, const double *column, size_t stride, const double *weights) {
    float narrow = 0;
    double wide = 0;
    for (uint32_t i = 0; i < shape.support; i++) {
        narrow += (float)weights[i] * (float)column[spline_row(i) * stride];
        wide += weights[i] * column[spline_row(i) * stride];
    }
    return shape.real_size == sizeof(float) ? narrow : wide;
}

/* `text` defines %f from %sample. */
static Survey survey(Bench *bench, SplineShape shape, const char *text) {
    Value function[SPLINE_MOST_ORDERS] = {
        bench_parse(bench, text_format(bench->arena, "%s\nreturn %%f", text)).items[0]};
    for (uint32_t order = 1; order < shape.orders; order++)
        diff_forward(bench->graph, NULL, NULL, 0, function + order - 1, function + order, 1);
    Survey found = {.splines =
                        spline_tabulate(&bench->potential, bench->arena, function, 1, shape, ROW_CUTOFF,
                                        ir_width(bench->graph, *function), SPLINE_LONGEST)};
    const PlanInterval *interval = found.splines.intervals, *end = interval + found.splines.interval_count;
    size_t lanes = found.splines.lanes;
    double *distances = NEW(bench->arena, double, PROBES);
    for (size_t probe = 0; probe < PROBES; probe++)
        distances[probe] = interval->start + (ROW_CUTOFF - interval->start) *
                                                 ((double)probe + bench_between(bench, 0, 1)) / PROBES;
    const double *exact = grid_sample(bench->graph, bench->arena, function, shape.orders, distances, PROBES);
    const double *sizes = measure_sizes(bench, distances, exact, lanes, shape.orders);
    for (size_t probe = 0; probe < PROBES; probe++) {
        while (interval + 1 < end && interval[1].start <= distances[probe]) interval++;
        if (!interval->verified) continue;
        found.verified += 1.0 / PROBES;
        double weights[SPLINE_MOST_ORDERS][SPLINE_MOST_SUPPORT];
        plan_spline_weights(interval, shape.support, distances[probe], weights);
        for (size_t at = 0; at < shape.orders * lanes; at++) {
            double value =
                stored_value(shape, found.splines.coefficients + interval->row * lanes + at % lanes, lanes,
                             weights[at / lanes]);
            double error = fabs(value - exact[shape.orders * lanes * probe + at]) / sizes[probe];
            found.errors[at / lanes] = fmax(found.errors[at / lanes], isnan(error) ? INFINITY : error);
        }
    }
    return found;
}

typedef struct {
    const char *name, *text;
    double least_verified, most_verified;
} Sample;

/* Returns the number of samples that fail. Only cubics in float32 are held to the least share verified, since
 * the stricter promises leave more of a hard function to the exact program. */
static size_t check_shape(Bench *bench, SplineShape shape, const Sample *samples, size_t count) {
    size_t failures = 0;
    bool is_wide = shape.real_size > sizeof(float);
    for (const Sample *sample = samples; sample < samples + count; sample++) {
        Survey found = survey(bench, shape, sample->text);
        const double reported[] = {found.splines.value_errors[0], found.splines.slope_errors[0]};
        double least = shape.support == 4 || sample->least_verified == 1 ? sample->least_verified : 0;
        bool good = found.verified >= least - 1e-9 && found.verified <= sample->most_verified + 1e-9;
        for (int order = 0; order < SPLINE_ORDERS; order++)
            good &= reported[order] <= PROMISED[is_wide][order] &&
                    found.errors[order] <= BETWEEN_CHECKS * reported[order] + ROUNDING[is_wide];
        good &= found.errors[2] <= BETWEEN_CHECKS * PROMISED[is_wide][2];
        if (good) continue;
        print_error("%s, %u rows: %zu intervals, %g verified; errors %.2g, %.2g and %.2g, reported as %.2g "
                    "and %.2g\n",
                    sample->name, shape.support, found.splines.interval_count, found.verified,
                    found.errors[0], found.errors[1], found.errors[2], reported[0], reported[1]);
        failures++;
    }
    return failures;
}

static void check_samples(Bench *bench, const Sample *samples, size_t count) {
    size_t failures = 0;
    static const SplineShape shapes[] = {{4, 2, 4}, {4, 2, 5}, {4, 3, 6}, {8, 2, 8}, {8, 3, 8}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) failures += check_shape(bench, shapes[i], samples, count);
    assert_int_equal(failures, 0);
}

#define SHIFTED(numbers) "%c = constant {" numbers "}\n%d = combine 1*%sample -1*%c\n"
#define SCALED(numbers) "%k = constant {" numbers "}\n%a = mul %sample %k\n"
#define GAUSSIAN(factor) "%q = mul %d %d\n%m = combine -" factor "*%q\n%g = exp %m\n"

static void smooth_functions_are_tabulated(Bench *bench) {
    static const Sample samples[] = {
        {"Bessel", SCALED("0.8 3.1 6.3") "%s = sin %a\n%f = div %s %sample", 1, 1},
        {"Gaussians", SHIFTED("0.7 2 3.9") GAUSSIAN("30") "%f = keep %g 0", 1, 1},
        {"repulsion", "%e = constant {-6 -12}\n%f = pow %sample %e", 0.95, 1},
        {"decay", SCALED("-1 -9") "%f = exp %a", 1, 1},
        {"line", SCALED("1 -2") "%f = keep %a 0", 1, 1},
        {"network", SCALED("1 2 5") "%s = cos %a\n%l = linear %s {2 -1 1 3 -2 1}\n%f = tanh %l", 1, 1},
        {"large", SCALED("1 2") "%s = sin %a\n%f = combine 1e20*%s", 1, 1},
        {"small", SCALED("1 2") "%s = sin %a\n%f = combine 1e-20*%s", 1, 1},
    };
    check_samples(bench, samples, COUNT_OF(samples));
}

static void scalar_switches_cost_nothing(Bench *bench) {
    static const Sample samples[] = {
        {"kink", SHIFTED("2.345") SCALED("1 2") "%s = sin %a\n%b = abs %d\n%f = mul %s %b", 1, 1},
        {"jump", SHIFTED("1.5") SCALED("1 2") "%s = sin %a\n%b = less %sample %c\n%f = select %b %s %a", 1,
         1},
        {"stairs", SCALED("1 2") "%s = sin %a\n%b = floor %sample\n%f = mul %s %b", 1, 1},
    };
    check_samples(bench, samples, COUNT_OF(samples));
}

static void hard_functions_are_never_wrong(Bench *bench) {
    static const Sample samples[] = {
        {"wide kinks", SHIFTED("1.2345 2.5 3.21") "%f = abs %d", 0.9, 0.9999},
        {"slight kinks", SHIFTED("1.2345 2.5 3.21") "%b = abs %d\n%f = combine 1*%sample 1e-3*%b", 0.9, 1},
        {"wide jumps", SHIFTED("1.2345 2.5 3.21") "%b = sign %d\n%f = mul %b %sample", 0.9, 0.9999},
        {"close jumps",
         SHIFTED("2") "%b = abs %d\n%t = constant {0.004}\n%u = less %b %t\n%f = combine 1*%u 1*%sample", 0.9,
         1},
        {"window",
         SHIFTED("2.0313 3.1111") "%b = abs %d\n%t = constant {0.002}\n%u = less %b %t\n%f = combine 1*%u "
                                  "1*%sample",
         0.9, 0.9999},
        {"spike", SHIFTED("1.2077 2.0313 3.1111") GAUSSIAN("4e6") "%f = combine 1*%g 1*%sample", 0.75,
         0.9999},
        {"oscillation", SCALED("3000 3141.59265") "%f = sin %a", 0, 0.1},
        {"ripple", SCALED("900 1256.637") "%s = sin %a\n%f = combine 1e-6*%s 1*%sample", 0, 1},
        {"pole", SHIFTED("1.7 2.9") "%1 = constant {1}\n%f = div %1 %d", 0.5, 0.9999},
        {"cusp", SHIFTED("1.7 2.9") "%b = abs %d\n%f = sqrt %b", 0.5, 0.9999},
        {"undefined", SHIFTED("1.7 1") "%f = log %d", 0.5, 0.66},
        {"overflow", SCALED("30 1") "%f = exp %a", 0.5, 0.99},
    };
    check_samples(bench, samples, COUNT_OF(samples));
}

static void switches_are_found(Bench *bench) {
    Value function =
        bench_parse(bench, "%a = constant {1.25}\n%b = constant {7}\n%c = constant {3.3}\n"
                           "%p = less_equal %sample %a\n%q = mul %sample %sample\n%m = max %q %b\n"
                           "%d = combine 1*%sample -1*%c\n%s = sign %d\n%f = combine 1*%p 1*%m 1*%s\n"
                           "return %f")
            .items[0];
    Edges edges = grid_find_breaks(bench->graph, bench->arena, &function, 1, 0.5, ROW_CUTOFF);
    const double expected[] = {0.5, 1.25, sqrt(7), 3.3, ROW_CUTOFF};
    assert_int_equal(edges.count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        expect_close("break", &edges.items[i].at, &expected[i], 1, 1e-14, 1);
}

/* Through compiled models */

enum { DIMERS = 1500 };

/* `text` defines the pair energy %e. Each dimer is judged by the sizes from a little before it on. */
static void check_dimers(Bench *bench, const char *text, bool with_exact) {
    Value energies =
        bench_parse(
            bench, text_format(bench->arena, "%s\n%%total = segment_sum %%e %%centers\nreturn %%total", text))
            .items[0];
    double distances[DIMERS];
    for (size_t i = 0; i < DIMERS; i++)
        distances[i] = 0.1 + (ROW_CUTOFF - 0.1) * (double)(i + 1) / DIMERS - 1e-5;
    Rows rows = rows_of_lengths(bench, distances, DIMERS);
    Outcome expected = outcome_interpret(bench, energies, &rows);
    for (int variant = 0; variant < 2 + with_exact; variant++) {
        bool is_wide = variant == 1, exact = variant == 2;
        const double *promised = PROMISED[is_wide];
        Compiled compiled = compiled_create(
            bench, energies, (Build){&device_cpu, is_wide ? GRADYN_FLOAT64 : GRADYN_FLOAT32, exact, 0});
        gradyn_model_info info = {.struct_size = sizeof info};
        assert_int_equal(gradyn_model_describe(compiled.model, &info, NULL), GRADYN_OK);
        assert_int_equal(info.table_count, !exact);
        Outcome outcome = compiled_evaluate(bench, compiled, &rows, text);
        double size = 1;
        for (size_t i = DIMERS; i-- > 0;) {
            size = fmax(size, fabs(expected.energies[i]) + fabs(expected.forces[3 * i]));
            const char *subject = text_format(bench->arena, "at %g Å", distances[i]);
            expect_close(subject, &outcome.energies[i], &expected.energies[i], 1, 3 * promised[0], size);
            expect_close(subject, &outcome.forces[3 * i], &expected.forces[3 * i], 3, 3 * promised[1], size);
        }
        compiled_free(compiled);
    }
}

static void dimers_agree_with_and_without_tables(Bench *bench) {
    check_dimers(bench,
                 "%k = constant {0.8 3.1 6.3}\n%a = mul %r %k\n%s = sin %a\n%b = div %s %r\n"
                 "%l = linear %b {1 -0.5 0.3 0.2 -0.1 0.4}\n%t = tanh %l\n%c = constant {1.2345 2.71}\n"
                 "%m = max %r %c\n%u = mul %t %m\n%v = mul %u %x\n%e = lane_sum %v",
                 true);
}

/* A table's value is only nearly right, but a condition asks whether it is exactly zero. */
static void conditions_on_the_distance_are_exact(Bench *bench) {
    check_dimers(bench,
                 "%c = constant {1.2345 2.71}\n%0 = constant {0}\n%in = less %r %c\n%a = select %in %x %0\n"
                 "%d = combine 1*%c -1*%r\n%m = max %d %0\n%p = mul %m %m\n%b = select %p %0 %x\n"
                 "%v = combine 1*%a -0.5*%b\n%e = lane_sum %v",
                 false);
}

/* The rows of exact pairs lie side by side. */
static void a_pair_outside_a_function_spoils_no_other(Bench *bench) {
    check_dimers(bench,
                 "%c = constant {1.2345 2.71}\n%0 = constant {0}\n%d = combine 1*%c -1*%r\n%l = log %d\n"
                 "%p = mul %l %d\n%q = mul %p %d\n%a = mul %q %x\n%in = less %x %c\n%v = select %in %a "
                 "%0\n%e = lane_sum %v",
                 false);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        BENCH_TEST(smooth_functions_are_tabulated),
        BENCH_TEST(scalar_switches_cost_nothing),
        BENCH_TEST(hard_functions_are_never_wrong),
        BENCH_TEST(switches_are_found),
        BENCH_TEST(dimers_agree_with_and_without_tables),
        BENCH_TEST(conditions_on_the_distance_are_exact),
        BENCH_TEST(a_pair_outside_a_function_spoils_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
