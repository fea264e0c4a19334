/* Tests gradyn_evaluate_batch and the names of devices, on the CPU. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "gradyn.h"
#include "support/failing_allocator.h"
#include "support/onnx_writer.h"

enum { SYSTEMS = 5, ATOMS = 7 };

static const OnnxSource source = {
    .program = "r = ReduceL2(vectors, [1], keepdims=0); energies = segment_sum(Exp(Neg(r)), centers);"};

/* An empty system, a crystal, a molecule, another empty one, and a slab with no third vector. */
typedef struct {
    size_t offsets[SYSTEMS + 1];
    double cells[SYSTEMS][9];
    int periodic[SYSTEMS][3];
    int32_t numbers[ATOMS];
    double positions[ATOMS][3];
} Systems;

static const Systems sample = {
    .offsets = {0, 0, 2, 5, 5, 7},
    .cells = {{0}, {3, 0, 0, 0.5, 3, 0, 0, 0, -3}, {0}, {2, 0, 0, 0, 2, 0, 0, 0, 2}, {3, 0, 0, 0, 3, 0}},
    .periodic = {{0}, {1, 1, 1}, {0}, {1, 1, 1}, {1, 1, 0}},
    .numbers = {14, 6, 6, 1, 1, 14, 14},
    .positions = {{0, 0, 0}, {1, 1.2, 0.9}, {0, 0, 0}, {1, 0, 0}, {0, 1.1, 0}, {0, 0, 0}, {1, 1, 1}}};

typedef struct {
    double energies[ATOMS], forces[3 * ATOMS], virials[9 * ATOMS];
    double energy[SYSTEMS], virial[9 * SYSTEMS], stress[9 * SYSTEMS];
    int has_stress[SYSTEMS];
    size_t pairs[SYSTEMS];
} Results;

static gradyn_batch batch_of(const Systems *systems) {
    return (gradyn_batch){.struct_size = sizeof(gradyn_batch),
                          .systems = SYSTEMS,
                          .offsets = systems->offsets,
                          .cells = (const double *)systems->cells,
                          .periodic = (const int *)systems->periodic,
                          .numbers = systems->numbers,
                          .positions = (const double *)systems->positions};
}

static gradyn_batch_result result_in(Results *results) {
    memset(results, 0xff, sizeof *results);
    return (gradyn_batch_result){.struct_size = sizeof(gradyn_batch_result),
                                 .energies = results->energies,
                                 .forces = results->forces,
                                 .virials = results->virials,
                                 .energy = results->energy,
                                 .virial = results->virial,
                                 .stress = results->stress,
                                 .has_stress = results->has_stress,
                                 .pairs = results->pairs};
}

static gradyn_status load(const char *device, gradyn_model **model, gradyn_error *error) {
    OnnxFile file = onnx_write(source);
    gradyn_options options = {.struct_size = sizeof options, .device = device};
    gradyn_status status = gradyn_model_load_bytes("pairs", file.bytes, file.size, &options, model, error);
    free(file.bytes);
    return status;
}

static gradyn_model *model;

static int load_model(void **state) {
    (void)state;
    return (int)load(NULL, &model, NULL);
}

static int free_model(void **state) {
    (void)state;
    gradyn_model_free(model);
    return 0;
}

static int create_evaluator(void **state) {
    gradyn_evaluator_options options = {.struct_size = sizeof options, .threads = 1};
    return (int)gradyn_evaluator_create(model, &options, (gradyn_evaluator **)state, NULL);
}

static int free_evaluator(void **state) {
    gradyn_evaluator_free(*state);
    return 0;
}

static void each_system_gets_what_it_would_alone(void **state) {
    Results all, own;
    gradyn_batch batch = batch_of(&sample);
    gradyn_batch_result result = result_in(&all);
    assert_int_equal(gradyn_evaluate_batch(*state, &batch, &result, NULL), GRADYN_OK);
    for (size_t system = 0; system < SYSTEMS; system++) {
        size_t first = sample.offsets[system], atoms = sample.offsets[system + 1] - first;
        gradyn_structure structure = {.struct_size = sizeof structure,
                                      .atoms = atoms,
                                      .numbers = sample.numbers + first,
                                      .positions = sample.positions[first]};
        memcpy(structure.cell, sample.cells[system], sizeof structure.cell);
        memcpy(structure.periodic, sample.periodic[system], sizeof structure.periodic);
        gradyn_result alone = {.struct_size = sizeof alone,
                               .energies = own.energies,
                               .forces = own.forces,
                               .virials = own.virials};
        assert_int_equal(gradyn_evaluate(*state, &structure, &alone, NULL), GRADYN_OK);
        assert_true(all.energy[system] == alone.energy && (atoms ? alone.energy > 0 : alone.energy == 0));
        assert_int_equal(all.pairs[system], alone.pairs);
        assert_int_equal(all.has_stress[system], system == 1 || system == 3);
        assert_memory_equal(all.virial + 9 * system, alone.virial, sizeof alone.virial);
        assert_memory_equal(all.stress + 9 * system, alone.stress, sizeof alone.stress);
        assert_memory_equal(all.energies + first, own.energies, atoms * sizeof(double));
        assert_memory_equal(all.forces + 3 * first, own.forces, 3 * atoms * sizeof(double));
        assert_memory_equal(all.virials + 9 * first, own.virials, 9 * atoms * sizeof(double));
    }
    assert_true(all.virial[9] != 0 && all.stress[9] == -all.virial[9] / 27);
    assert_true(all.virial[36] != 0 && all.stress[36] == 0);
}

static void any_array_may_be_left_out_and_a_steady_call_allocates_nothing(void **state) {
    Results all, some;
    gradyn_batch batch = batch_of(&sample);
    gradyn_batch_result full = result_in(&all), none = {.struct_size = sizeof none};
    gradyn_batch_result stress_only = {.struct_size = sizeof stress_only, .stress = some.stress};
    assert_int_equal(gradyn_evaluate_batch(*state, &batch, &full, NULL), GRADYN_OK);
    assert_int_equal(gradyn_evaluate_batch(*state, &batch, &none, NULL), GRADYN_OK);
    size_t allocations = allocator_count();
    assert_int_equal(gradyn_evaluate_batch(*state, &batch, &stress_only, NULL), GRADYN_OK);
    assert_int_equal(allocator_count(), allocations);
    assert_memory_equal(some.stress, all.stress, sizeof all.stress);
    assert_true(!none.energy && !none.virial && !none.pairs);
}

static void batches_may_be_empty(void **state) {
    Results all;
    gradyn_batch nothing = {.struct_size = sizeof nothing}, no_atoms = batch_of(&sample);
    gradyn_batch_result result = result_in(&all);
    assert_int_equal(gradyn_evaluate_batch(*state, &nothing, &result, NULL), GRADYN_OK);
    no_atoms.systems = 1;
    no_atoms.numbers = NULL;
    no_atoms.positions = NULL;
    assert_int_equal(gradyn_evaluate_batch(*state, &no_atoms, &result, NULL), GRADYN_OK);
    assert_true(all.energy[0] == 0 && all.pairs[0] == 0 && all.has_stress[0] == 0);
}

/* Returns the system at fault. */
static size_t refusal(void **state, gradyn_batch batch, gradyn_status status, const char *cause) {
    gradyn_batch_result result = {.struct_size = sizeof result};
    gradyn_error error;
    assert_int_equal(gradyn_evaluate_batch(*state, &batch, &result, &error), status);
    if (!strstr(error.message, cause)) fail_msg("'%s' lacks '%s'", error.message, cause);
    return result.failed_system;
}

#define REFUSE_WITH(field, value, cause)                                                                     \
    do {                                                                                                     \
        gradyn_batch wrong = batch_of(&sample);                                                              \
        wrong.field = value;                                                                                 \
        refusal(state, wrong, GRADYN_BAD_ARGUMENT, cause);                                                   \
    } while (0)

static void wrong_calls_are_refused(void **state) {
    const size_t late[] = {1, 1, 2, 5, 5, 7}, falling[] = {0, 0, 5, 2, 5, 7};
    REFUSE_WITH(struct_size, 0, "struct_size");
    REFUSE_WITH(systems, SIZE_MAX, "systems");
    REFUSE_WITH(offsets, NULL, "offsets");
    REFUSE_WITH(offsets, late, "begin at 1");
    REFUSE_WITH(offsets, falling, "at system 2");
    REFUSE_WITH(cells, NULL, "cells");
    REFUSE_WITH(periodic, NULL, "periodic");
    REFUSE_WITH(numbers, NULL, "numbers");
    REFUSE_WITH(positions, NULL, "positions");
    REFUSE_WITH(on_device, 1, "cpu");
    REFUSE_WITH(stream, state, "on_device");
    gradyn_batch batch = batch_of(&sample);
    gradyn_batch_result result = {.struct_size = sizeof result};
    assert_int_equal(gradyn_evaluate_batch(NULL, &batch, &result, NULL), GRADYN_BAD_ARGUMENT);
    assert_int_equal(gradyn_evaluate_batch(*state, NULL, &result, NULL), GRADYN_BAD_ARGUMENT);
    assert_int_equal(gradyn_evaluate_batch(*state, &batch, NULL, NULL), GRADYN_BAD_ARGUMENT);
}

static void a_fault_names_its_system_and_counts_that_system_s_atoms(void **state) {
    Systems systems = sample;
    systems.numbers[3] = 88;
    assert_int_equal(refusal(state, batch_of(&systems), GRADYN_BAD_STRUCTURE, "atom 1 is Ra"), 2);
    systems = sample;
    systems.positions[6][0] = NAN;
    assert_int_equal(refusal(state, batch_of(&systems), GRADYN_BAD_STRUCTURE, "atom 1"), 4);
    systems = sample;
    systems.cells[1][8] = 0;
    assert_int_equal(refusal(state, batch_of(&systems), GRADYN_BAD_STRUCTURE, "cell"), 1);
    systems = sample;
    systems.offsets[4] = systems.offsets[5] = INT32_MAX;
    assert_int_equal(refusal(state, batch_of(&systems), GRADYN_BAD_STRUCTURE, "limit"), 3);
    each_system_gets_what_it_would_alone(state);
}

static void any_allocation_may_fail(void **state) {
    gradyn_batch batch = batch_of(&sample);
    for (size_t index = 0;; index++) {
        free_evaluator(state);
        assert_int_equal(create_evaluator(state), 0);
        gradyn_batch_result result = {.struct_size = sizeof result};
        allocator_fail_at(index);
        gradyn_status status = gradyn_evaluate_batch(*state, &batch, &result, NULL);
        bool failed = allocator_disarm();
        assert_int_equal(status, failed ? GRADYN_NO_MEMORY : GRADYN_OK);
        if (!failed) break;
        assert_int_equal(gradyn_evaluate_batch(*state, &batch, &result, NULL), GRADYN_OK);
    }
}

static void only_a_device_s_own_name_finds_it(void **state) {
    (void)state;
    const char *names[] = {"",     "gpu",    "CPU",    "cpux",  "cp",
                           "cpu:", "cpu:-0", "cpu:0x", "cpu:1", "cuda:4294967296"};
    gradyn_model *other;
    gradyn_error error;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        assert_int_equal(load(names[i], &other, &error), GRADYN_NO_DEVICE);
        assert_null(other);
        assert_non_null(strstr(error.message, names[i]));
    }
    gradyn_model_info info = {.struct_size = sizeof info};
    assert_int_equal(load("cpu:0", &other, NULL), GRADYN_OK);
    assert_int_equal(gradyn_model_describe(other, &info, NULL), GRADYN_OK);
    assert_string_equal(info.device, "cpu");
    gradyn_model_free(other);
}

static void listing_needs_a_function(void **state) {
    (void)state;
    assert_int_equal(gradyn_list_devices(NULL, NULL, NULL), GRADYN_BAD_ARGUMENT);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, create_evaluator, free_evaluator)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(each_system_gets_what_it_would_alone),
        TEST(any_array_may_be_left_out_and_a_steady_call_allocates_nothing),
        TEST(batches_may_be_empty),
        TEST(wrong_calls_are_refused),
        TEST(a_fault_names_its_system_and_counts_that_system_s_atoms),
        TEST(any_allocation_may_fail),
        cmocka_unit_test(only_a_device_s_own_name_finds_it),
        cmocka_unit_test(listing_needs_a_function),
    };
    return cmocka_run_group_tests(tests, load_model, free_model);
}
