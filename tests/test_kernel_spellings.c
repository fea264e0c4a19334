/* Tests that sound kernels are taken however they are spelled, and that their racing twins are not. */
#include "support/compiled_program.h"
#include "support/kernel_rig.h"

#include <stdio.h>
#include <stdlib.h>

#define HEAD                                                                                                 \
    "__global__ void k(double *y, int n, int m) {\nint i = blockIdx.x * blockDim.x + threadIdx.x + m;\n"

enum { THREADS = 4, LENGTH = 16 };

static gradyn_status run(const char *text, double *y, int32_t n, gradyn_error *error) {
    int32_t m = 1;
    gradyn_tensor tensors[] = {rig_array("y", GRADYN_TYPE_FLOAT64, LENGTH, y),
                               rig_array("n", GRADYN_TYPE_INT32, 1, &n),
                               rig_array("m", GRADYN_TYPE_INT32, 1, &m)};
    gradyn_kernel *kernel;
    gradyn_status status = gradyn_kernel_create(text, "k", NULL, NULL, &kernel, error);
    if (!status) status = gradyn_kernel_run(kernel, THREADS, (gradyn_tensors){tensors, 3}, error);
    gradyn_kernel_free(kernel);
    return status;
}

static void quotes_in_numbers_and_raw_strings_hide_nothing(void **state) {
    (void)state;
    static const char text[] = "void host() { f(1'000); g(0xff'ff, '('); h(u8'{', 1.0'1e1'0); }\n"
                               "const char *a = R\"(\" { /*\n)\", *b = u8R\"x()\" ( )x\";\n"
                               "#if 1'000 > 999\n" HEAD "y[i] = 1'000 + 0x1'0 + 0.2'5;\n}\n#endif\n";
    double y[LENGTH] = {0};
    gradyn_error error = {0};
    if (run(text, y, 0, &error)) fail_msg("%s", error.message);
    assert_true(y[1] == 1016.25);
    assert_int_equal(run(HEAD "}\nauto s = R\"x(a)\";", y, 0, &error), GRADYN_BAD_MODEL);
    assert_non_null(strstr(error.message, "4:10: this string does not end"));
}

/* The thread's number plus an argument may wrap round, which hides the stride of `i + n` but not of `i`. */
static void rows_after_a_shifted_index_are_updated(Bench *bench) {
    rig_check(bench, (Rig){RIG_KERNEL " {\nint i = blockIdx.x * blockDim.x + threadIdx.x + index[0] % 3;\n"
                                      "if (i >= n) return;\n"
                                      "y[i + 0 * n] += a * x[i]; y[i + 1 * n] += x[i] * x[i]; y[i] *= a;\n"
                                      "for (int k = 0; k < index[i] % 4; k++) {\n"
                                      "  z[i] += x[k]; z[i + n] += a * x[k]; z[i + 2 * n] -= x[i];\n}\n}",
                           .device = "cpu"});
}

static void rows_that_overlap_are_still_races(void **state) {
    (void)state;
    static const char *const bodies[] = {"y[i + 0 * n] += 1; y[i + 1 * n] += 2;", "y[i + n] += 2; y[i] += 1;",
                                         "y[i] = y[i] + 1; y[i + n] += 2;",
                                         "for (int k = 0; k < m; k++) { y[i] += 1; y[i + n] += 2; }"};
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        char text[300];
        snprintf(text, sizeof text, HEAD "%s\n}", bodies[i]);
        double y[LENGTH] = {0};
        gradyn_error error = {0};
        assert_int_equal(run(text, y, THREADS - 1, &error), GRADYN_BAD_ARGUMENT);
        assert_non_null(strstr(error.message, "another thread"));
        if (run(text, y, THREADS, &error)) fail_msg("%s", error.message);
        for (int at = 0; at < LENGTH; at++) assert_true(y[at] == (at < 1 || at > 8 ? 0 : at < 5 ? 1 : 2));
    }
    static const char *const races[] = {HEAD "y[i] += 1; y[n] += 1;\n}",
                                        HEAD "y[i] += 1; atomicAdd(y + n, 1);\n}",
                                        HEAD "y[i + n] += y[i];\n}"};
    for (size_t i = 0; i < COUNT_OF(races); i++) {
        gradyn_error error = {0};
        assert_int_not_equal(run(races[i], (double[LENGTH]){0}, 2, &error), GRADYN_OK);
        assert_non_null(strstr(error.message, "thread"));
    }
}

int main(void) {
    /* These are tests of gradyn's own parser, whose refusals clang would take over. */
    setenv("GRADYN_CLANG", "no-such-program", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quotes_in_numbers_and_raw_strings_hide_nothing),
        BENCH_TEST(rows_after_a_shifted_index_are_updated),
        cmocka_unit_test(rows_that_overlap_are_still_races),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
