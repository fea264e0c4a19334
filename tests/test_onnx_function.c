/* Tests the C interface of plain functions, on a potential's graph. tests/onnx tests the operators. */
#include "support/failing_allocator.h"
#include "support/onnx_sample.h"

/* After the project's headers, as cmocka defines a macro `fail`. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <math.h>
#include <stdlib.h>

#define PROGRAM(index)                                                                                       \
    "r = ReduceL2(vectors, [1], keepdims=0); h = Mul(segment_sum(r, centers), Gather(random(15), numbers));" \
    "energies = Tanh(segment_sum(Mul(Gather(h, " index "), r), centers))"

/* Its index is computed, and counts from the end. */
static const OnnxSource source = {.program = PROGRAM("Sub(neighbors, Size(numbers))")};

/* int32 stands for the graph's int64. */
static const gradyn_tensor sample[] = {
    {"vectors", GRADYN_TYPE_FLOAT64, 2, {SAMPLE_PAIRS, 3}, (void *)sample_vectors},
    {"numbers", GRADYN_TYPE_INT32, 1, {SAMPLE_ATOMS}, (void *)sample_numbers},
    {"centers", GRADYN_TYPE_INT32, 1, {SAMPLE_PAIRS}, (void *)sample_centers},
    {"neighbors", GRADYN_TYPE_INT32, 1, {SAMPLE_PAIRS}, (void *)sample_neighbors}};
static const gradyn_tensors inputs = {sample, COUNT_OF(sample)};

static gradyn_tensor energies(double *data) {
    return (gradyn_tensor){"energies", GRADYN_TYPE_FLOAT64, 1, {SAMPLE_ATOMS}, data};
}

static gradyn_status load(OnnxFile file, gradyn_function **function, gradyn_error *error) {
    gradyn_options options = {.struct_size = sizeof options, .precision = GRADYN_FLOAT64};
    gradyn_function_options own = {.struct_size = sizeof own, .threads = 1};
    return gradyn_function_load_bytes("sample", file.bytes, file.size, &options, &own, function, error);
}

static int setup(void **state) {
    OnnxFile file = onnx_write(source);
    gradyn_status status = load(file, (gradyn_function **)state, NULL);
    free(file.bytes);
    return (int)status;
}

static int teardown(void **state) {
    gradyn_function_free(*state);
    return 0;
}

static void values_and_jacobians(void **state) {
    SampleResult expected = sample_run((OnnxSource){.program = PROGRAM("neighbors")});
    double found[SAMPLE_ATOMS], jacobian[SAMPLE_ATOMS][3 * SAMPLE_PAIRS];
    gradyn_tensor output = energies(found);
    assert_int_equal(gradyn_function_run(*state, inputs, (gradyn_tensors){&output, 1}, NULL), GRADYN_OK);
    for (size_t atom = 0; atom < SAMPLE_ATOMS; atom++)
        assert_true(fabs(found[atom] - expected.energies[atom]) < 1e-13);
    gradyn_tensor matrix = {NULL, GRADYN_TYPE_FLOAT64, 2, {SAMPLE_ATOMS, 3 * SAMPLE_PAIRS}, jacobian};
    for (gradyn_mode mode = GRADYN_FORWARD; mode <= GRADYN_REVERSE; mode++) {
        assert_int_equal(gradyn_function_jacobian(*state, inputs, "energies", "vectors", mode, &matrix, NULL),
                         GRADYN_OK);
        double slope = 0;
        for (size_t atom = 0; atom < SAMPLE_ATOMS; atom++)
            for (size_t i = 0; i < 3 * SAMPLE_PAIRS; i++) slope += jacobian[atom][i] * cos((double)i);
        assert_true(fabs(slope - expected.slope) < 1e-12);
    }
    size_t allocations = allocator_count();
    assert_int_equal(gradyn_function_run(*state, inputs, (gradyn_tensors){&output, 1}, NULL), GRADYN_OK);
    assert_int_equal(allocator_count(), allocations);
}

static void expect_refusal(gradyn_status status, const gradyn_error *error, const char *words) {
    assert_int_equal(status, GRADYN_BAD_ARGUMENT);
    if (!strstr(error->message, words)) fail_msg("\"%s\" lacks \"%s\"", error->message, words);
}

static void bad_calls(void **state) {
    gradyn_error error;
    double found[SAMPLE_ATOMS];
    const struct {
        gradyn_tensor output;
        const char *words;
    } cases[] = {{{NULL, GRADYN_TYPE_FLOAT64, 1, {SAMPLE_ATOMS}, found}, "name is NULL"},
                 {{"energies", GRADYN_TYPE_FLOAT64, 1, {SAMPLE_ATOMS}, NULL}, "are NULL"},
                 {{"energies", GRADYN_TYPE_FLOAT64, 1, {4}, found}, "must have the shape [5], not [4]"},
                 {{"energies", GRADYN_TYPE_FLOAT64, 1, {-1}, found}, "impossible extent"},
                 {{"energies", GRADYN_TYPE_FLOAT64, 13, {1}, found}, "more than 12 axes"},
                 {{"energies", GRADYN_TYPE_INT64, 1, {SAMPLE_ATOMS}, found}, "must be of type"},
                 {{"energies", (gradyn_type)10, 1, {SAMPLE_ATOMS}, found}, "unknown type"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(gradyn_function_run(*state, inputs, (gradyn_tensors){&cases[i].output, 1}, &error),
                       &error, cases[i].words);
    gradyn_tensor output = energies(found);
    gradyn_tensors outputs = {&output, 1};
    expect_refusal(gradyn_function_run(NULL, inputs, outputs, &error), &error, "NULL");
    expect_refusal(gradyn_function_run(*state, (gradyn_tensors){sample, 3}, outputs, &error), &error,
                   "'neighbors' is missing");
    expect_refusal(gradyn_function_jvp(*state, inputs, inputs, outputs, &error), &error, "has no tangent");
    expect_refusal(
        gradyn_function_jacobian(*state, inputs, "energies", "vectors", GRADYN_FORWARD, &output, &error),
        &error, "must have the shape [5, 27]");
}

static gradyn_status load_and_differentiate(OnnxFile file) {
    double ones[SAMPLE_ATOMS] = {1, 1, 1, 1, 1}, slopes[SAMPLE_PAIRS][3];
    gradyn_tensor cotangent = energies(ones), gradient = sample[0];
    gradient.data = slopes;
    gradyn_function *function;
    gradyn_status status = load(file, &function, NULL);
    if (!status)
        status = gradyn_function_vjp(function, inputs, (gradyn_tensors){&cotangent, 1},
                                     (gradyn_tensors){&gradient, 1}, NULL);
    gradyn_function_free(function);
    return status;
}

/* A cache entry that cannot be read is compiled again, which is no failure. */
static void every_allocation_may_fail(void **state) {
    (void)state;
    OnnxFile file = onnx_write(source);
    assert_int_equal(load_and_differentiate(file), GRADYN_OK);
    size_t failures = 0, index = 0;
    for (;; index++) {
        allocator_fail_at(index);
        gradyn_status status = load_and_differentiate(file);
        if (!allocator_disarm()) break;
        assert_true(status == GRADYN_NO_MEMORY || status == GRADYN_OK);
        failures += status == GRADYN_NO_MEMORY;
    }
    assert_true(failures + 4 >= index);
    free(file.bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_and_jacobians),
        cmocka_unit_test(bad_calls),
        cmocka_unit_test(every_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, setup, teardown);
}
