/* Descriptors from C: known values, the agreement of their derivatives, refusals and failed allocations. */
#include <math.h>
#include <string.h>

#include "gradyn.h"
#include "support/failing_allocator.h"

#include "support/checks.h"

enum { ATOMS = 3, COORDINATES = 3 * ATOMS, MOST = 64 };

static const int32_t species[] = {8, 1}, numbers[ATOMS] = {8, 1, 1};
static const double positions[COORDINATES] = {0, 0, 0, 1, 0, 0, 0, 1, 0};
static const gradyn_structure water = {sizeof water, ATOMS, numbers, .positions = positions};

typedef struct {
    gradyn_descriptor_options options;
    double parameters[10];
} Case;

#define COMMON sizeof(gradyn_descriptor_options), .threads = 1, .species_count = 2, .species = species
static const Case behler = {{COMMON, .kind = GRADYN_BEHLER, .g2 = 1, .g3 = 1, .g4 = 1, .g5 = 1},
                            {3, 2, 0.5, 1.5, 0.1, 2, 1, 0.2, 1, -1}};
static const Case soap = {{COMMON, .kind = GRADYN_SOAP, .n_max = 2, .l_max = 2}, {3, 0.5}};
static const Case bispectrum = {{COMMON, .kind = GRADYN_BISPECTRUM, .twojmax = 2, .switchflag = 1},
                                {3, 0.9, 0.1, 0.5, 0.4, 1, 0.7}};

static gradyn_error error;

static void expect_ok(gradyn_status status) {
    if (status) fail_msg("%s", error.message);
}

static gradyn_descriptor *create(const Case *given) {
    gradyn_descriptor *descriptor;
    expect_ok(gradyn_descriptor_create(NULL, &given->options, &descriptor, &error));
    return descriptor;
}

static double dot(const double *a, const double *b, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}

static void a_right_angle_has_the_values_of_the_formulas(void **state) {
    (void)state;
    gradyn_descriptor *descriptor = create(&behler);
    double values[ATOMS][12], near = 0.75, far = 0.5 + 0.5 * cos(M_PI * sqrt(2) / 3);
    expect_ok(gradyn_descriptor_evaluate(descriptor, &water, behler.parameters, values[0], &error));
    double expected[12] = {2 * near, 2 * near * exp(-0.5),
                           2 * near * cos(1.5), [6] = 0.5 * exp(-0.4) * near * near * far,
                           exp(-0.4) * near * near};
    expect_close("oxygen's features", values[0], expected, 12, 1e-14, 0);
    gradyn_descriptor_free(descriptor);
}

static void compare_modes(const Case *given) {
    gradyn_descriptor *descriptor = create(given);
    gradyn_descriptor_info info = {.struct_size = sizeof info};
    expect_ok(gradyn_descriptor_describe(descriptor, &info, &error));
    size_t features = info.features, size = ATOMS * features;
    assert_in_range(features, 1, MOST);
    double seeds[ATOMS * MOST], changes[ATOMS * MOST], dense[ATOMS * COORDINATES * MOST];
    for (size_t i = 0; i < ATOMS * (size_t)MOST; i++) seeds[i] = sin((double)(i * i + 1));

    double gradient[COORDINATES + 9 + 10], contracted[COORDINATES] = {0};
    gradyn_descriptor_variation tangents = {sizeof tangents, seeds, seeds + COORDINATES,
                                            seeds + COORDINATES + 9};
    gradyn_descriptor_variation gradients = {sizeof gradients, gradient, gradient + COORDINATES,
                                             gradient + COORDINATES + 9};
    expect_ok(gradyn_descriptor_jvp(descriptor, &water, given->parameters, &tangents, changes, &error));
    expect_ok(gradyn_descriptor_vjp(descriptor, &water, given->parameters, seeds, &gradients, &error));
    double forward = dot(seeds, changes, size),
           reverse = dot(seeds, gradient, COORDINATES + 9 + info.parameters);
    expect_close("both modes", &reverse, &forward, 1, 1e-11, 0);

    gradyn_descriptor_derivatives derivatives = {sizeof derivatives, .dense = dense};
    expect_ok(gradyn_descriptor_jacobian(descriptor, &water, given->parameters, &derivatives, &error));
    for (size_t row = 0; row < ATOMS * (size_t)COORDINATES; row++)
        contracted[row % COORDINATES] +=
            dot(dense + row * features, seeds + row / COORDINATES * features, features);
    expect_close("the Jacobian", contracted, gradient, COORDINATES, 1e-11, 0);
    gradyn_descriptor_free(descriptor);
}

static void forward_reverse_and_the_jacobian_agree(void **state) {
    (void)state;
    compare_modes(&behler);
    compare_modes(&soap);
    compare_modes(&bispectrum);
}

static void a_list_has_a_row_for_each_chosen_centre(void **state) {
    (void)state;
    gradyn_descriptor *descriptor = create(&behler);
    const gradyn_descriptor_list list = {sizeof list, 3, (const gradyn_structure *[]){&water, &water, &water},
                                         (size_t[]){1, 0, 2},
                                         (const int32_t *[]){(int32_t[]){2}, NULL, (int32_t[]){1, 0}}};
    double whole[ATOMS][12], chosen[ATOMS][12];
    expect_ok(gradyn_descriptor_evaluate(descriptor, &water, behler.parameters, whole[0], &error));
    expect_ok(gradyn_descriptor_evaluate_list(descriptor, &list, behler.parameters, chosen[0], &error));
    for (int row = 0; row < ATOMS; row++) expect_close("a row", chosen[row], whole[2 - row], 12, 0, 0);
    gradyn_descriptor_derivatives found = {.struct_size = sizeof found};
    expect_ok(gradyn_descriptor_jacobian_list(descriptor, &list, behler.parameters, &found, &error));
    assert_int_equal(found.pairs, 6);
    assert_memory_equal(found.rows, ((int32_t[]){0, 0, 1, 1, 2, 2}), sizeof(int32_t[6]));
    assert_memory_equal(found.centers, ((int32_t[]){2, 2, 7, 7, 6, 6}), sizeof(int32_t[6]));
    assert_memory_equal(found.neighbors, ((int32_t[]){0, 1, 6, 8, 7, 8}), sizeof(int32_t[6]));
    gradyn_descriptor_free(descriptor);
}

static void expect_refusal(gradyn_status status, const char *words) {
    assert_int_equal(status, GRADYN_BAD_ARGUMENT);
    if (!strstr(error.message, words)) fail_msg("'%s' lacks '%s'", error.message, words);
}

static void wrong_calls_are_refused(void **state) {
    (void)state;
    gradyn_descriptor *descriptor;
    gradyn_descriptor_options options = soap.options;
    expect_refusal(gradyn_descriptor_create(NULL, NULL, &descriptor, &error), "NULL");
    options.g2 = 1;
    expect_refusal(gradyn_descriptor_create(NULL, &options, &descriptor, &error), "SOAP has no G2");
    options.kind = GRADYN_BEHLER;
    expect_refusal(gradyn_descriptor_create(NULL, &options, &descriptor, &error), "no n_max");
    options = (gradyn_descriptor_options){COMMON, .twojmax = 2};
    expect_refusal(gradyn_descriptor_create(NULL, &options, &descriptor, &error), "no twojmax");
    options.species = (const int32_t[]){8, 8};
    expect_refusal(gradyn_descriptor_create(NULL, &options, &descriptor, &error), "O is listed twice");
    assert_null(descriptor);

    descriptor = create(&behler);
    double values[ATOMS * MOST];
    expect_refusal(gradyn_descriptor_evaluate(descriptor, &water, NULL, values, &error), "NULL");
    expect_refusal(gradyn_descriptor_evaluate(descriptor, &water, behler.parameters, NULL, &error), "NULL");
    expect_refusal(gradyn_descriptor_vjp(descriptor, &water, behler.parameters, values, NULL, &error),
                   "NULL");
    gradyn_descriptor_list list = {sizeof list, 2, .structures = (const gradyn_structure *[]){&water, NULL}};
    expect_refusal(gradyn_descriptor_evaluate_list(descriptor, &list, behler.parameters, values, &error),
                   "structure 1: ");
    list.center_counts = (size_t[]){1, 1};
    expect_refusal(gradyn_descriptor_evaluate_list(descriptor, &list, behler.parameters, values, &error),
                   "structure 0: the centres are NULL");
    gradyn_descriptor_free(descriptor);
}

/* The kernels are compiled first, so this sweeps the search and the work space as both grow. */
static void a_failed_allocation_leaves_the_descriptor_usable(void **state) {
    (void)state;
    gradyn_structure crystal = water;
    for (int axis = 0; axis < 3; axis++) {
        crystal.cell[axis][axis] = 2;
        crystal.periodic[axis] = 1;
    }
    const gradyn_descriptor_list list = {sizeof list, 2, (const gradyn_structure *[]){&crystal, &crystal},
                                         (size_t[]){1, 3},
                                         (const int32_t *[]){(int32_t[]){2}, (int32_t[]){0, 1, 2}}};
    for (size_t index = 0, failed = 1; failed; index++) {
        gradyn_descriptor *descriptor = create(&behler);
        gradyn_descriptor_derivatives found = {.struct_size = sizeof found};
        expect_ok(gradyn_descriptor_jacobian(descriptor, &water, behler.parameters, &found, &error));
        assert_int_equal(found.pairs, 6);
        allocator_fail_at(index);
        gradyn_status status =
            gradyn_descriptor_jacobian_list(descriptor, &list, behler.parameters, &found, &error);
        failed = allocator_disarm();
        assert_int_equal(status, failed ? GRADYN_NO_MEMORY : GRADYN_OK);
        assert_true(failed || index);
        expect_ok(gradyn_descriptor_jacobian(descriptor, &water, behler.parameters, &found, &error));
        assert_int_equal(found.pairs, 6);
        gradyn_descriptor_free(descriptor);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_right_angle_has_the_values_of_the_formulas),
        cmocka_unit_test(forward_reverse_and_the_jacobian_agree),
        cmocka_unit_test(a_list_has_a_row_for_each_chosen_centre),
        cmocka_unit_test(wrong_calls_are_refused),
        cmocka_unit_test(a_failed_allocation_leaves_the_descriptor_usable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
