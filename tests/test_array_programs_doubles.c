/* Array programs through the C interface, on every device. tests/jax and tests/onnx test their operations. */
#include <math.h>
#include <string.h>

#include "gradyn.h"
#include "support/failing_allocator.h"
#include "support/stablehlo_sample.h"

#include "support/checks.h"

enum { MOST_ROWS = 37 };

typedef struct {
    size_t rows;
    double x[MOST_ROWS * SAMPLE_WIDTH], limit;
    int32_t index[MOST_ROWS];
    gradyn_tensor tensors[SAMPLE_PORTS];
} Case;

/* Some indices lie outside. */
static gradyn_tensors make_case(Case *made, size_t rows, double limit) {
    *made = (Case){rows, .limit = limit,
                   .tensors = {{"arg0", GRADYN_TYPE_FLOAT64, 2, {(int64_t)rows, SAMPLE_WIDTH}, made->x},
                               {"arg1", GRADYN_TYPE_INT32, 2, {(int64_t)rows, 1}, made->index},
                               {"arg2", GRADYN_TYPE_FLOAT64, 0, {0}, &made->limit}}};
    for (size_t i = 0; i < rows * SAMPLE_WIDTH; i++) made->x[i] = sin((double)(i * i + 1)) / 2;
    for (size_t i = 0; i < rows; i++) made->index[i] = (int32_t)(i * i % (rows + 2)) - 1;
    return (gradyn_tensors){made->tensors, SAMPLE_PORTS};
}

static gradyn_tensor result(size_t rows, double *data) {
    return (gradyn_tensor){"result0", GRADYN_TYPE_FLOAT64, 1, {(int64_t)rows}, data};
}

static gradyn_status load(gradyn_options options, gradyn_function **function, gradyn_error *error) {
    options.struct_size = sizeof options;
    gradyn_function_options own = {.struct_size = sizeof own, .threads = 1};
    return gradyn_function_load_bytes("sample", stablehlo_sample, strlen(stablehlo_sample), &options, &own,
                                      function, error);
}

/* Of the sum of the results. */
static gradyn_status find_gradient(gradyn_function *function, gradyn_tensors inputs, double *slopes,
                                   gradyn_error *error) {
    double ones[MOST_ROWS];
    for (size_t i = 0; i < MOST_ROWS; i++) ones[i] = 1;
    gradyn_tensor cotangent = result((size_t)inputs.items->shape[0], ones), gradient = inputs.items[0];
    gradient.data = slopes;
    return gradyn_function_vjp(function, inputs, (gradyn_tensors){&cotangent, 1},
                               (gradyn_tensors){&gradient, 1}, error);
}

static void check_size(gradyn_function *function, size_t rows, double tolerance) {
    const double step = 1e-6;
    Case given;
    gradyn_tensors inputs = make_case(&given, rows, 0.45);
    double found[MOST_ROWS * SAMPLE_WIDTH], expected[MOST_ROWS * SAMPLE_WIDTH] = {0}, y[MOST_ROWS];
    gradyn_tensor output = result(rows, found);
    gradyn_error error;
    if (gradyn_function_run(function, inputs, (gradyn_tensors){&output, 1}, &error))
        fail_msg("%s", error.message);
    stablehlo_sample_run(rows, given.x, given.index, given.limit, y);
    expect_close("the value", found, y, rows, tolerance, 1);
    if (find_gradient(function, inputs, found, &error)) fail_msg("%s", error.message);
    for (size_t i = 0; i < rows * SAMPLE_WIDTH; i++)
        for (int sign = -1; sign <= 1; sign += 2) {
            given.x[i] += sign * step;
            stablehlo_sample_run(rows, given.x, given.index, given.limit, y);
            given.x[i] -= sign * step;
            for (size_t row = 0; row < rows; row++) expected[i] += sign * y[row] / (2 * step);
        }
    expect_close("the gradient", found, expected, rows * SAMPLE_WIDTH, tolerance, 1e-1);
}

static void every_device_and_precision(void **state) {
    (void)state;
    static const char *const devices[] = {"cpu", "cuda", "hip"};
    for (size_t i = 0; i < 2 * sizeof devices / sizeof *devices; i++) {
        gradyn_function *function;
        gradyn_error error;
        if (load((gradyn_options){.device = devices[i / 2], .precision = (gradyn_precision)(i % 2)},
                 &function, &error))
            fail_msg("%s", error.message);
        static const size_t sizes[] = {1, MOST_ROWS, 0, 9};
        for (size_t j = 0; j < sizeof sizes / sizeof *sizes; j++)
            check_size(function, sizes[j], i % 2 == GRADYN_FLOAT64 ? 1e-7 : 1e-4);
        gradyn_function_info info = {.struct_size = sizeof info};
        assert_int_equal(gradyn_function_describe(function, &info, NULL), GRADYN_OK);
        assert_true(info.compiles <= 2);
        gradyn_function_free(function);
    }
}

static gradyn_status load_and_differentiate(size_t *steady) {
    Case given;
    double slopes[MOST_ROWS * SAMPLE_WIDTH];
    gradyn_function *function;
    gradyn_status status = load((gradyn_options){0}, &function, NULL);
    for (int turn = 0; !status && turn < 2; turn++) {
        size_t before = allocator_count();
        status = find_gradient(function, make_case(&given, 9, 0.45), slopes, NULL);
        *steady = allocator_count() - before;
    }
    gradyn_function_free(function);
    return status;
}

static void allocations_may_fail_and_steady_calls_make_none(void **state) {
    (void)state;
    size_t steady = 1;
    assert_int_equal(load_and_differentiate(&steady), GRADYN_OK);
    assert_int_equal(steady, 0);
    for (size_t index = 0;; index++) {
        allocator_fail_at(index);
        gradyn_status status = load_and_differentiate(&steady);
        if (!allocator_disarm()) break;
        assert_true(status == GRADYN_NO_MEMORY || status == GRADYN_OK);
    }
}

static int is_late(void *context) {
    int *left = context;
    return *left >= 0 && !(*left)--;
}

static void an_endless_loop_can_be_cancelled(void **state) {
    (void)state;
    int left = -1;
    gradyn_function *function;
    assert_int_equal(load((gradyn_options){.cancel = {is_late, &left}}, &function, NULL), GRADYN_OK);
    check_size(function, 3, 1e-4);
    Case given;
    double y[3];
    gradyn_tensor output = result(3, y);
    left = 2;
    assert_int_equal(
        gradyn_function_run(function, make_case(&given, 3, -1), (gradyn_tensors){&output, 1}, NULL),
        GRADYN_CANCELLED);
    check_size(function, 3, 1e-4);
    gradyn_function_free(function);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_device_and_precision),
                                       cmocka_unit_test(allocations_may_fail_and_steady_calls_make_none),
                                       cmocka_unit_test(an_endless_loop_can_be_cancelled)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
