/* Trainers through the C interface: gradients by every parameter of ONNX models, saving, and refusals. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "gradyn.h"
#include "support/failing_allocator.h"
#include "support/onnx_writer.h"
#include "support/scratch.h"

#include "support/checks.h"

#define OK(call)                                                                                             \
    do {                                                                                                     \
        gradyn_error error;                                                                                  \
        if (call) fail_msg("%s", error.message);                                                             \
    } while (0)
#define REFUSED(call, expected, words)                                                                       \
    do {                                                                                                     \
        gradyn_error error;                                                                                  \
        assert_int_equal(call, expected);                                                                    \
        if (!strstr(error.message, words)) fail_msg("%s", error.message);                                    \
    } while (0)
#define NAMES(...)                                                                                           \
    (const char *const[]) { __VA_ARGS__, NULL }
#define LENGTHS "r = ReduceL2(vectors, [1]); envelope = Pow(Sub(1., Div(r, 4.)), 2.);"

/* Weights in a table, in a product of weights, behind functions, picked by the element, and as its energy. */
static const OnnxSource layers = {
    .program =
        LENGTHS "radial = Mul(envelope, MatMul(Sin(Mul(r, random(8))), MatMul(random(8, 3), random(3, 20))));"
                "x = segment_sum(Mul(Gather(Gather(random(15, 20), numbers), neighbors), radial), centers);"
                "y = Tanh(Add(MatMul(Mul(x, Softplus(random(20))), Div(random(20, 12), 9.)), random(12)));"
                "z = Squeeze(MatMul(Unsqueeze(y, [1]), Gather(random(15, 12, 9), numbers)), [1]);"
                "own = Squeeze(MatMul(Mul(z, z), random(9, 1)), [1]);"
                "energies = Add(Mul(own, Exp(random(1))), Mul(Gather(random(15), numbers), 2.))"};

/* Pruning that depends on weights, tables on the kept pairs, attention, reverse pairs and a charge. */
static const OnnxSource lists = {
    LENGTHS
    "reach = Add(3.2, Mul(0.2, Gather(random(15, 1), numbers)));"
    "limit = Mul(0.5, Add(Gather(reach, centers), Gather(reach, neighbors)));"
    "keep = Squeeze(Less(r, limit), [1]); w = Gather(Pow(Sub(1., Div(r, limit)), 3.), kept);"
    "x = Mul(w, Tanh(MatMul(Cos(Mul(ReduceL2(Gather(vectors, kept), [1]), random(8))), random(8, 16))));"
    "p = Tanh(ReduceSum(Mul(Gather(MatMul(x, random(16, 16)), queries), Gather(x, keys)), [1]));"
    "y = ScatterND(Mul(x, 0.), Unsqueeze(queries, [1]), Mul(p, Gather(x, keys)), reduction='add');"
    "a = segment_sum(Mul(x, Add(Gather(y, reverse), Mul(charge, random(16)))), Gather(centers, kept));"
    "energies = Mul(100., ReduceSum(Mul(a, ReduceMean(Cos(a), [0])), [1], keepdims=0))",
    .inputs = NAMES("kept", "reverse", "queries", "keys", "charge"), .outputs = NAMES("keep")};

static const OnnxSource small = {
    .program = LENGTHS
    "energies = ReduceSum(segment_sum(Mul(envelope, Sin(Mul(r, random(8)))), centers), [1], keepdims=0)"};

enum { ATOMS = 30, FRAMES = 3 };

typedef struct {
    int32_t numbers[ATOMS];
    double positions[ATOMS][3], forces[3 * ATOMS], stress[9], energy, charge;
    gradyn_labelled frames[FRAMES];
} Data;

/* A crystal of several tiles with all labels, a molecule with forces alone, and a slab with no forces. */
static const gradyn_labelled *make_data(Data *data) {
    static const int32_t elements[] = {6, 14, 1, 14};
    for (int atom = 0; atom < ATOMS; atom++) {
        const int point[] = {atom % 3, atom / 3 % 2, atom / 6};
        data->numbers[atom] = elements[atom % 4];
        for (int axis = 0; axis < 3; axis++) {
            data->positions[atom][axis] = 2.3 * point[axis] + 0.4 * sin(7.1 * atom + 2.3 * axis);
            data->forces[3 * atom + axis] = cos(1.7 * atom + axis);
        }
    }
    for (int i = 0; i < 9; i++) data->stress[i] = 0.1 * sin(i);
    data->energy = -40, data->charge = 1;
    gradyn_structure crystal = {sizeof crystal,
                                ATOMS,
                                data->numbers,
                                *data->positions,
                                {{6.9, 0, 0}, {0.4, 4.6, 0}, {0, 0.3, 11.5}},
                                {1, 1, 1}},
                     molecule = {sizeof molecule, 7, data->numbers, .positions = *data->positions},
                     slab = crystal;
    slab.atoms = 6, slab.periodic[2] = 0;
    size_t size = sizeof(gradyn_labelled);
    data->frames[0] = (gradyn_labelled){size, crystal, &data->energy, data->forces, .stress = data->stress};
    data->frames[1] = (gradyn_labelled){size, molecule, .forces = data->forces, .charge = &data->charge};
    data->frames[2] = (gradyn_labelled){size, slab, &data->energy, .stress = data->stress};
    return data->frames;
}

static gradyn_status try_load(OnnxSource source, gradyn_options options, gradyn_trainer_options training,
                              gradyn_trainer **trainer, gradyn_error *error) {
    OnnxFile file = onnx_write(source);
    options.struct_size = sizeof options;
    training.struct_size = sizeof training;
    gradyn_status status =
        gradyn_trainer_load_bytes("model", file.bytes, file.size, &options, &training, trainer, error);
    free(file.bytes);
    return status;
}

static gradyn_trainer *load(OnnxSource source, gradyn_options options, int threads) {
    gradyn_trainer *trainer;
    OK(try_load(source, options, (gradyn_trainer_options){.train = "w*", .threads = threads}, &trainer,
                &error));
    return trainer;
}

static const gradyn_options in_float64 = {.precision = GRADYN_FLOAT64};

static gradyn_trainer_info describe(const gradyn_trainer *trainer) {
    gradyn_trainer_info info = {.struct_size = sizeof info};
    OK(gradyn_trainer_describe(trainer, &info, &error));
    return info;
}

/* The caller frees this and the next. */
static double *weights_of(const gradyn_trainer *trainer) {
    double *weights = calloc(describe(trainer).weights, sizeof *weights);
    OK(gradyn_trainer_get_weights(trainer, describe(trainer).weights, weights, &error));
    return weights;
}

static double loss_of(gradyn_trainer *trainer, const gradyn_labelled *frames, double *gradient) {
    gradyn_loss loss = {sizeof loss, 0.5, 1, 20, .gradient = gradient};
    OK(gradyn_trainer_loss(trainer, frames, FRAMES, &loss, &error));
    return loss.loss;
}

static double *gradient_of(gradyn_trainer *trainer, const gradyn_labelled *frames) {
    double *gradient = calloc(describe(trainer).weights, sizeof *gradient);
    loss_of(trainer, frames, gradient);
    return gradient;
}

/* Along one direction within each parameter. */
static void expect_differences(gradyn_trainer *trainer, const gradyn_labelled *frames) {
    gradyn_trainer_info info = describe(trainer);
    double *weights = weights_of(trainer), *moved = weights_of(trainer),
           *gradient = gradient_of(trainer, frames);
    for (const gradyn_parameter *each = info.parameters; each < info.parameters + info.parameter_count;
         each++) {
        static const double step = 1e-4, steps[] = {1, -1, 2, -2, 0}, factors[] = {8, -8, -1, 1, 0};
        double found = 0, size = 0, expected = 0;
        for (size_t i = each->first; i < each->first + each->count; i++) {
            found += gradient[i] * cos((double)i);
            size = hypot(size, gradient[i]);
        }
        for (size_t point = 0; point < 5; point++) {
            for (size_t i = each->first; i < each->first + each->count; i++)
                moved[i] = weights[i] + step * steps[point] * cos((double)i);
            OK(gradyn_trainer_set_weights(trainer, info.weights, moved, &error));
            expected += factors[point] * loss_of(trainer, frames, NULL) / (12 * step);
        }
        assert_true(size > 0);
        expect_close(each->name, &found, &expected, 1, 1e-7, size);
    }
    free(weights), free(moved), free(gradient);
}

static void expect_same_gradients(gradyn_trainer *trainer, gradyn_trainer *reference,
                                  const gradyn_labelled *frames, double tolerance) {
    gradyn_trainer_info info = describe(reference);
    double *found = gradient_of(trainer, frames), *expected = gradient_of(reference, frames);
    for (const gradyn_parameter *each = info.parameters; each < info.parameters + info.parameter_count;
         each++)
        expect_close(each->name, found + each->first, expected + each->first, each->count, tolerance, 0);
    free(found), free(expected);
    gradyn_trainer_free(trainer);
}

static void gradients_agree_with_differences(void **state) {
    const OnnxSource *source = *state;
    Data data;
    gradyn_trainer *trainer = load(*source, in_float64, 1);
    size_t compiles = describe(trainer).compiles;
    expect_differences(trainer, make_data(&data));
    assert_int_equal(describe(trainer).compiles, compiles);
    expect_same_gradients(load(*source, in_float64, 3), trainer, data.frames, 0);
    expect_same_gradients(load(*source, (gradyn_options){0}, 2), trainer, data.frames, 1e-4);
    gradyn_trainer_free(trainer);
}

static void a_gpu_agrees(void **state) {
    (void)state;
    Data data;
    gradyn_trainer *gpu, *cpu;
    gradyn_error cause;
    gradyn_status status = try_load(lists, (gradyn_options){.device = "opencl"},
                                    (gradyn_trainer_options){.train = "w*"}, &gpu, &cause);
    if (status == GRADYN_NO_DEVICE) skip();
    if (status) fail_msg("%s", cause.message);
    cpu = load(lists, in_float64, 1);
    loss_of(gpu, make_data(&data), NULL);
    double *weights = weights_of(cpu);
    for (size_t i = 0; i < describe(cpu).weights; i++) weights[i] *= 0.9;
    OK(gradyn_trainer_set_weights(cpu, describe(cpu).weights, weights, &error));
    OK(gradyn_trainer_set_weights(gpu, describe(cpu).weights, weights, &error));
    expect_same_gradients(gpu, cpu, data.frames, 1e-4);
    gradyn_trainer_free(cpu);
    free(weights);
}

static void count_warnings(void *context, gradyn_notice notice, const char *text) {
    *(int *)context += notice == GRADYN_WARNING && strstr(text, "no tables");
}

static void steps_that_tables_cannot_serve_are_exact(void **state) {
    (void)state;
    for (int drifts = 0; drifts < 2; drifts++) {
        Data data;
        make_data(&data);
        int warnings = 0;
        gradyn_trainer *trainer =
            load(small,
                 (gradyn_options){
                     .precision = GRADYN_FLOAT64, .notify = count_warnings, .notify_context = &warnings},
                 1);
        free(gradient_of(trainer, data.frames));
        assert_int_equal(warnings, 0);
        if (drifts)
            OK(gradyn_trainer_set_weights(trainer, 8, (double[]){1, 2, 3, 40, 5, 6, 7, 8}, &error));
        else
            memcpy(data.positions[20], data.positions[21], 2 * sizeof(double)),
                data.positions[20][2] = data.positions[21][2] + 0.3;
        expect_differences(trainer, data.frames);
        assert_int_equal(warnings, 1);
        gradyn_trainer_free(trainer);
    }
}

/* Returns how much larger the saved file is. */
static long save_and_compare(const char *folder, OnnxSource source) {
    Data data;
    char path[SCRATCH_PATH_BYTES];
    gradyn_trainer *trainer = load(source, in_float64, 1);
    double *weights = weights_of(trainer), forces[2][3 * ATOMS], energies[2][ATOMS];
    for (size_t i = 0; i < describe(trainer).weights; i++) weights[i] += 0.05 * sin((double)i);
    OK(gradyn_trainer_set_weights(trainer, describe(trainer).weights, weights, &error));
    double before = loss_of(trainer, make_data(&data), NULL);
    OK(gradyn_trainer_set_shift(trainer, 14, -1000.25, &error));
    OK(gradyn_trainer_set_shift(trainer, 1, 3, &error));
    assert_true(loss_of(trainer, data.frames, NULL) > before + 1e4);
    OK(gradyn_trainer_save(trainer, scratch_path(path, folder, "fitted.onnx"), &error));
    gradyn_model *model;
    gradyn_evaluator *evaluator;
    OK(gradyn_model_load(path, &(gradyn_options){sizeof(gradyn_options), .precision = GRADYN_FLOAT64}, &model,
                         &error));
    OK(gradyn_evaluator_create(model, NULL, &evaluator, &error));
    gradyn_result results[] = {{sizeof *results, .energies = energies[0], .forces = forces[0]},
                               {sizeof *results, .energies = energies[1], .forces = forces[1]}};
    OK(gradyn_trainer_evaluate(trainer, data.frames, &results[0], &error));
    OK(gradyn_evaluate(evaluator, &data.frames->structure, &results[1], &error));
    expect_close("energies", energies[1], energies[0], ATOMS, 1e-12, 0);
    expect_close("energy", &results[1].energy, &results[0].energy, 1, 1e-12, 0);
    expect_close("forces", forces[1], forces[0], 3 * (size_t)ATOMS, 1e-9, 0);
    gradyn_evaluator_free(evaluator);
    gradyn_model_free(model);
    gradyn_trainer_free(trainer);

    OK(gradyn_trainer_load(path, NULL,
                           &(gradyn_trainer_options){sizeof(gradyn_trainer_options), .train = "w*"}, &trainer,
                           &error));
    REFUSED(gradyn_trainer_save(trainer, path, &error), GRADYN_BAD_ARGUMENT, "is the model itself");
    gradyn_trainer_free(trainer);
    void *bytes;
    size_t size;
    OK(files_read(path, 1 << 24, &bytes, &size, &error));
    OnnxFile file = onnx_write(source);
    free(bytes), free(weights), free(file.bytes);
    return (long)size - (long)file.size;
}

static void a_saved_model_has_the_weights_and_shifts(void **state) {
    assert_true(save_and_compare(*state, layers) <= 0);
    assert_true(save_and_compare(*state, small) > 900); /* It has no energies by element. */
}

static void bad_choices_are_refused(void **state) {
    (void)state;
    gradyn_trainer *trainer;
    const gradyn_options usual = {0};
    const gradyn_trainer_options all = {.train = "w*"}, listed = {0};
    REFUSED(try_load(small, usual, listed, &trainer, &error), GRADYN_BAD_MODEL, "no metadata 'parameters'");
    REFUSED(try_load(small, usual, (gradyn_trainer_options){.train = "w*,bias"}, &trainer, &error),
            GRADYN_BAD_ARGUMENT, "the pattern 'bias' matches no real initializer; its largest are w");
    OnnxSource source = small;
    source.metadata = NAMES("parameters", "w*");
    REFUSED(try_load(source, usual, listed, &trainer, &error), GRADYN_BAD_MODEL, "'w*' matches no");
    REFUSED(try_load(small, usual, (gradyn_trainer_options){.train = "w*", (int32_t[]){6, 8}, 2}, &trainer,
                     &error),
            GRADYN_BAD_STRUCTURE, "does not know the element O");
    source = (OnnxSource){
        LENGTHS "energies = Squeeze(segment_sum(Mul(r, random(1)), centers), [1]); charges = Sin(energies)",
        .outputs = NAMES("charges"), .metadata = NAMES("coulomb_width", "0.5")};
    REFUSED(try_load(source, usual, all, &trainer, &error), GRADYN_BAD_MODEL,
            "`coulomb_width` cannot be trained");
    REFUSED(try_load(small, (gradyn_options){.hessians = 1}, all, &trainer, &error), GRADYN_BAD_ARGUMENT,
            "hessians");
    assert_null(trainer);
}

static void bad_frames_are_refused(void **state) {
    (void)state;
    Data data;
    make_data(&data);
    gradyn_trainer *trainer = load(small, in_float64, 1);
    double before = loss_of(trainer, data.frames, NULL);
    gradyn_loss loss = {sizeof loss, 1, .force_weight = 1};
    data.frames[1].stress = data.stress;
    REFUSED(gradyn_trainer_loss(trainer, data.frames, FRAMES, &loss, &error), GRADYN_BAD_STRUCTURE,
            "no periodic cell");
    assert_int_equal(loss.failed_frame, 1);
    data.forces[4] = NAN;
    REFUSED(gradyn_trainer_loss(trainer, data.frames, 1, &loss, &error), GRADYN_BAD_STRUCTURE,
            "forces is not finite");
    make_data(&data);
    data.numbers[3] = 79;
    REFUSED(gradyn_trainer_loss(trainer, data.frames, 1, &loss, &error), GRADYN_BAD_STRUCTURE, "Au");
    REFUSED(gradyn_trainer_set_weights(trainer, 8, (double[8]){[7] = INFINITY}, &error), GRADYN_NOT_FINITE,
            "a weight of 'w");
    REFUSED(gradyn_trainer_set_weights(trainer, 2, (double[2]){0}, &error), GRADYN_BAD_ARGUMENT,
            "has 8 weights");
    REFUSED(gradyn_trainer_set_shift(trainer, 79, 1, &error), GRADYN_BAD_ARGUMENT, "79");
    assert_true(loss_of(trainer, make_data(&data), NULL) == before);
    gradyn_trainer_free(trainer);
}

static void every_allocation_may_fail(void **state) {
    Data data;
    char path[SCRATCH_PATH_BYTES];
    gradyn_trainer_free(load(small, in_float64, 1));
    OnnxFile file = onnx_write(small);
    const gradyn_options options = {sizeof options, .precision = GRADYN_FLOAT64};
    const gradyn_trainer_options training = {sizeof training, "w*", .threads = 1};
    for (size_t index = 0;; index++) {
        gradyn_trainer *trainer;
        gradyn_loss loss = {sizeof loss, 1, 1, 1, .gradient = (double[8]){0}};
        allocator_fail_at(index);
        gradyn_status status =
            gradyn_trainer_load_bytes(NULL, file.bytes, file.size, &options, &training, &trainer, NULL);
        if (!status) status = gradyn_trainer_loss(trainer, make_data(&data), FRAMES, &loss, NULL);
        if (!status) status = gradyn_trainer_set_shift(trainer, 6, 1, NULL);
        if (!status) status = gradyn_trainer_save(trainer, scratch_path(path, *state, "fitted.onnx"), NULL);
        gradyn_trainer_free(trainer);
        bool failed = allocator_disarm();
        /* A cache entry that cannot be read is compiled again. */
        assert_true(status == GRADYN_OK || (failed && status == GRADYN_NO_MEMORY));
        if (!failed) break;
    }
    free(file.bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(gradients_agree_with_differences, (void *)&layers),
        cmocka_unit_test_prestate(gradients_agree_with_differences, (void *)&lists),
        cmocka_unit_test(a_gpu_agrees),
        cmocka_unit_test(steps_that_tables_cannot_serve_are_exact),
        cmocka_unit_test_setup_teardown(a_saved_model_has_the_weights_and_shifts, scratch_setup,
                                        scratch_teardown),
        cmocka_unit_test(bad_choices_are_refused),
        cmocka_unit_test(bad_frames_are_refused),
        cmocka_unit_test_setup_teardown(every_allocation_may_fail, scratch_setup, scratch_teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
