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
    "energies = Tanh(Mul(gain, segment_sum(Mul(Gather(h, " index "), r), centers)))"

static const OnnxWeights weights[] = {{"gain", {1}, (const double[]){0.5}}, {0}};

/* Its index is computed, and counts from the end. */
static const OnnxSource source = {.program = PROGRAM("Sub(neighbors, Size(numbers))"), .weights = weights};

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
    SampleResult expected = sample_run((OnnxSource){.program = PROGRAM("neighbors"), .weights = weights});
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

static gradyn_tensor gain(double *data) { return (gradyn_tensor){"gain", GRADYN_TYPE_FLOAT64, 1, {1}, data}; }

static void initializers_are_listed_and_read(void **state) {
    gradyn_function_info info = {.struct_size = sizeof info};
    assert_int_equal(gradyn_function_describe(*state, &info, NULL), GRADYN_OK);
    assert_int_equal(info.inputs.count, COUNT_OF(sample));
    size_t listed = 0;
    for (size_t i = 0; i < info.initializers.count; i++)
        listed += !strcmp(info.initializers.items[i].name, "gain");
    assert_int_equal(listed, 1);
    float stored;
    gradyn_tensor value = {"gain", GRADYN_TYPE_FLOAT32, 1, {1}, &stored};
    assert_int_equal(gradyn_function_initializer(*state, &value, NULL), GRADYN_OK);
    assert_true(stored == 0.5);
    gradyn_error error;
    value.rank = 0;
    expect_refusal(gradyn_function_initializer(*state, &value, &error), &error,
                   "must have the shape [1], not []");
    expect_refusal(gradyn_function_initializer(*state, NULL, &error), &error, "NULL");

    gradyn_function_info older = {.struct_size = offsetof(gradyn_function_info, initializers)};
    assert_int_equal(gradyn_function_describe(*state, &older, NULL), GRADYN_OK);
    assert_null(older.initializers.items);
}

/* An energy is tanh(gain * s), so its second derivative by the gain follows from its value. */
static void hessians_by_a_changing_initializer(void **state) {
    double found[SAMPLE_ATOMS], ones[SAMPLE_ATOMS] = {1, 1, 1, 1, 1}, value, product;
    gradyn_tensor output = energies(found), cotangent = energies(ones), tangent = gain(ones),
                  result = gain(&product);
    assert_int_equal(gradyn_function_run(*state, inputs, (gradyn_tensors){&output, 1}, NULL), GRADYN_OK);
    gradyn_tensor given[] = {sample[0], sample[1], gain(&value), sample[2], sample[3]};
    for (int turn = 0; turn < 3; turn++) {
        value = 0.3 - turn;
        size_t allocations = allocator_count();
        assert_int_equal(gradyn_function_hvp(*state, (gradyn_tensors){given, COUNT_OF(given)},
                                             (gradyn_tensors){&cotangent, 1}, (gradyn_tensors){&tangent, 1},
                                             (gradyn_tensors){&result, 1}, NULL),
                         GRADYN_OK);
        if (turn) assert_int_equal(allocator_count(), allocations);
        double expected = 0;
        for (size_t atom = 0; atom < SAMPLE_ATOMS; atom++) {
            double s = atanh(found[atom]) / 0.5, y = tanh(value * s);
            expected -= 2 * s * s * y * (1 - y * y);
        }
        assert_true(fabs(expected) > 1e-3 && fabs(product - expected) < 1e-11);
    }
}

static gradyn_status load_and_differentiate(OnnxFile file) {
    double ones[SAMPLE_ATOMS] = {1, 1, 1, 1, 1}, slopes[SAMPLE_PAIRS][3], by_gain;
    gradyn_tensor cotangent = energies(ones), gradients[] = {sample[0], gain(&by_gain)};
    gradients[0].data = slopes;
    gradyn_function *function;
    gradyn_status status = load(file, &function, NULL);
    if (!status)
        status = gradyn_function_vjp(function, inputs, (gradyn_tensors){&cotangent, 1},
                                     (gradyn_tensors){gradients, 2}, NULL);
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
        cmocka_unit_test(initializers_are_listed_and_read),
        cmocka_unit_test(hessians_by_a_changing_initializer),
        cmocka_unit_test(every_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, setup, teardown);
}
