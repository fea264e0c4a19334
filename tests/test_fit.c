/* Scoring and fitting: Adam against its definition, the shifts, the order of frames, and a fit that is
 * cancelled or short of memory at every point. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/fit/batches.h"
#include "api/fit/optimizer.h"
#include "api/fit/shifts.h"
#include "base/files.h"
#include "support/failing_allocator.h"
#include "support/onnx_writer.h"

#include "support/checks.h"

enum { FRAMES = 7, ATOMS = 3, WEIGHTS = 3 };

static void test_adam_follows_its_definition(void **state) {
    (void)state;
    enum { COUNT = 7 };
    Optimizer optimizer;
    assert_int_equal(optimizer_create(&optimizer, COUNT, NULL), GRADYN_OK);
    double weights[COUNT] = {0}, average[COUNT] = {0}, mean[COUNT] = {0}, square[COUNT] = {0};
    for (int time = 1; time <= 60; time++) {
        double length = 0, kept = fmin(0.8, (time - 1.0) / (time + 8));
        for (int i = 0; i < COUNT; i++)
            length = hypot(length, optimizer.gradient[i] = i * sin(0.2 * time + i) * (time % 9 ? 0.01 : 50));
        assert_int_equal(optimizer_step(&optimizer, (OptimizerStep){0.1, 2, 0.8}, NULL), GRADYN_OK);
        for (int i = 0; i < COUNT; i++) {
            double slope = optimizer.gradient[i] * fmin(1, 2 / length);
            mean[i] = 0.9 * mean[i] + 0.1 * slope;
            square[i] = 0.999 * square[i] + 0.001 * slope * slope;
            weights[i] -=
                0.1 * mean[i] / (1 - pow(0.9, time)) / (sqrt(square[i] / (1 - pow(0.999, time))) + 1e-8);
            average[i] = kept * average[i] + (1 - kept) * weights[i];
        }
    }
    optimizer.gradient[COUNT - 1] = NAN;
    assert_int_equal(optimizer_step(&optimizer, (OptimizerStep){0.1, 2, 0.8}, NULL), GRADYN_NOT_FINITE);
    assert_int_equal(optimizer.steps, 60);
    expect_close("weights", optimizer.weights, weights, COUNT, 1e-6, 0);
    expect_close("average", optimizer.average, average, COUNT, 1e-6, 0);
    optimizer_free(&optimizer);
    double rates[] = {optimizer_schedule(0.025), optimizer_schedule(0.05), optimizer_schedule(0.525),
                      optimizer_schedule(1)};
    expect_close("rates", rates, (double[]){0.5, 1, 0.505, 0.01}, 4, 1e-12, 0);
}

static void test_each_pass_deals_every_card_in_a_new_order(void **state) {
    (void)state;
    enum { CARDS = 50 };
    Deck deck;
    size_t dealt[2][CARDS];
    assert_int_equal(deck_create(&deck, CARDS, 5, 0, NULL), GRADYN_OK);
    for (size_t pass = 0; pass < 2; pass++) {
        uint64_t seen = 0;
        for (size_t i = 0; i < CARDS; i++)
            seen |= UINT64_C(1) << (dealt[pass][i] = deck_draw(&deck, pass * CARDS + i));
        assert_int_equal(seen, (UINT64_C(1) << CARDS) - 1);
    }
    assert_memory_not_equal(dealt[0], dealt[1], sizeof dealt[0]);
    assert_int_equal(deck_draw(&deck, 7), dealt[0][7]);
    deck_free(&deck);
}

/* Small clusters. Each read overwrites the arrays of the one before, as a file's reader would. */
typedef struct {
    int32_t numbers[FRAMES][ATOMS];
    double energies[FRAMES], forces[FRAMES][3 * ATOMS];
    size_t unreadable; /* From 1, or 0. */
    struct {
        int32_t numbers[ATOMS];
        double positions[3 * ATOMS], forces[3 * ATOMS], energy;
    } last;
} Clusters;

static int read_cluster(void *context, size_t index, gradyn_labelled *frame) {
    Clusters *clusters = context;
    double step = 0.15 * (double)index;
    memcpy(clusters->last.positions, (double[]){0, 0, 0, 1.2 + step, 0, 0, 0.3, 2.4 - step, 0.5},
           sizeof clusters->last.positions);
    memcpy(clusters->last.numbers, clusters->numbers[index], sizeof clusters->last.numbers);
    memcpy(clusters->last.forces, clusters->forces[index], sizeof clusters->last.forces);
    clusters->last.energy = clusters->energies[index];
    frame->structure.atoms = ATOMS;
    frame->structure.numbers = clusters->last.numbers;
    frame->structure.positions = clusters->last.positions;
    frame->energy = index == 1 ? NULL : &clusters->last.energy;
    frame->forces = index == 2 ? NULL : clusters->last.forces;
    return index + 1 == clusters->unreadable;
}

static gradyn_frames frames_of(Clusters *clusters) {
    return (gradyn_frames){sizeof(gradyn_frames), FRAMES, read_cluster, clusters, "clusters", 1};
}

static const Clusters mixed = {
    .numbers = {{1, 6, 14}, {1, 1, 6}, {14, 14, 14}, {6, 6, 1}, {14, 1, 1}, {6, 14, 6}, {1, 6, 14}}};

static gradyn_status predict_zero(void *model, const gradyn_labelled *frame, gradyn_result *result,
                                  gradyn_error *error) {
    (void)model, (void)error;
    memset(result->forces, 0, 3 * frame->structure.atoms * sizeof(double));
    return GRADYN_OK;
}

static void expect_shifts(Clusters clusters, const double expected[3]) {
    for (size_t i = 0; i < FRAMES; i++)
        for (size_t atom = 0; atom < ATOMS; atom++) clusters.energies[i] -= pow(clusters.numbers[i][atom], 3);
    gradyn_frames frames = frames_of(&clusters);
    double shifts[GRADYN_ELEMENT_SLOTS];
    assert_int_equal(
        shifts_find((Predictor){predict_zero, NULL}, (ScoringJob){&frames, .count = FRAMES}, shifts, NULL),
        GRADYN_OK);
    expect_close("shifts", (double[]){shifts[1], shifts[6], shifts[14]}, expected, 3, 1e-12, 0);
    assert_true(shifts[2] == 0);
}

static void test_shifts_are_exact_or_else_the_smallest(void **state) {
    (void)state;
    expect_shifts(mixed, (double[]){-1, -216, -2744});
    Clusters alike = {0};
    for (size_t i = 0; i < FRAMES; i++)
        memcpy(alike.numbers[i], (int32_t[]){1, 1, 6}, sizeof alike.numbers[i]);
    expect_shifts(alike, (double[]){-218 * 2 / 5.0, -218 / 5.0, 0});
}

typedef struct {
    gradyn_trainer *trainer;
    gradyn_model *model;
    gradyn_evaluator *evaluator;
    Clusters clusters;
    gradyn_frames frames;
    char folder[200], checkpoint[256];
} FitRig;

static const double start[WEIGHTS] = {3, -1, 0.2}, truth[WEIGHTS] = {2.8, -1.2, 0.1};

static int set_up(void **state) {
    FitRig *rig = *state = calloc(1, sizeof *rig);
    OnnxFile file = onnx_write(
        (OnnxSource){.program = "r = ReduceL2(vectors, [1]); gap = Sub(4.0, r);"
                                "basis = Mul(Exp(Mul(r, [-2.0, -1.5, -1.0])), Mul(gap, gap));"
                                "energies = segment_sum(ReduceSum(Mul(basis, w), [1], keepdims=0), centers);",
                     .weights = (OnnxWeights[]){{"w", {WEIGHTS}, start}, {0}}});
    gradyn_options options = {sizeof options, .precision = GRADYN_FLOAT64, .exact = 1};
    gradyn_trainer_options training = {sizeof training, .train = "w", .threads = 1};
    gradyn_error error;
    if (gradyn_trainer_load_bytes("pairs", file.bytes, file.size, &options, &training, &rig->trainer,
                                  &error) ||
        gradyn_model_load_bytes("pairs", file.bytes, file.size, &options, &rig->model, &error) ||
        gradyn_evaluator_create(rig->model, NULL, &rig->evaluator, &error) ||
        gradyn_trainer_set_weights(rig->trainer, WEIGHTS, truth, &error) ||
        files_make_temporary(rig->folder, sizeof rig->folder, &error))
        fail_msg("%s", error.message);
    free(file.bytes);
    snprintf(rig->checkpoint, sizeof rig->checkpoint, "%s/checkpoint", rig->folder);
    rig->clusters = mixed;
    rig->frames = frames_of(&rig->clusters);
    for (size_t i = 0; i < FRAMES; i++) {
        gradyn_labelled frame = {sizeof frame, .structure.struct_size = sizeof frame.structure};
        gradyn_result result = {sizeof result, .forces = rig->clusters.forces[i]};
        read_cluster(&rig->clusters, i, &frame);
        assert_int_equal(gradyn_trainer_evaluate(rig->trainer, &frame, &result, NULL), GRADYN_OK);
        rig->clusters.energies[i] = result.energy - 30;
    }
    return 0;
}

static int tear_down(void **state) {
    FitRig *rig = *state;
    files_remove_temporary(rig->folder);
    gradyn_trainer_free(rig->trainer);
    gradyn_evaluator_free(rig->evaluator);
    gradyn_model_free(rig->model);
    free(rig);
    return 0;
}

typedef struct {
    double squares[GRADYN_ELEMENT_SLOTS], terms[GRADYN_ELEMENT_SLOTS];
} ForceSums;

static void add_forces(void *context, size_t index, const gradyn_labelled *frame,
                       const gradyn_result *result) {
    (void)index;
    ForceSums *sums = context;
    for (size_t i = 0; frame->forces && i < 3 * frame->structure.atoms; i++) {
        sums->squares[frame->structure.numbers[i / 3]] += pow(result->forces[i] - frame->forces[i], 2);
        sums->terms[frame->structure.numbers[i / 3]]++;
    }
}

static void test_scores_by_element(void **state) {
    FitRig *rig = *state;
    ForceSums sums = {0};
    gradyn_score_row rows[GRADYN_ELEMENT_SLOTS];
    gradyn_scores scores = {sizeof scores, .elements = rows};
    gradyn_score_options options = {sizeof options, add_forces, &sums};
    assert_int_equal(gradyn_score(rig->evaluator, &rig->frames, &options, &scores, NULL), GRADYN_OK);
    for (const int *number = (int[]){1, 6, 14, 0}; *number; number++)
        expect_close("rmse", &rows[*number].force.rmse,
                     &(double){sqrt(sums.squares[*number] / sums.terms[*number])}, 1, 1e-12, 0);
    assert_true(scores.all.frames == FRAMES && scores.all.energy.frames == FRAMES - 1);
    assert_true(rows[14].frames == 5 && rows[14].atoms == 7 && rows[14].force.frames == 4);
    assert_true(isnan(scores.all.stress.mae) && !rows[2].frames);
}

static void test_bad_frames_are_named(void **state) {
    FitRig *rig = *state;
    static const char *const messages[] = {
        "clusters, frame 4: it cannot be read", "frame 4: its energy is not",
        "frame 4: the force on atom 1 is not", "frame 4: atom 2 has the atomic"};
    for (size_t fault = 0; fault < 4; fault++) {
        Clusters clusters = rig->clusters;
        gradyn_frames frames = frames_of(&clusters);
        if (fault == 0) clusters.unreadable = 4;
        if (fault == 1) clusters.energies[3] = NAN;
        if (fault == 2) clusters.forces[3][4] = INFINITY;
        if (fault == 3) clusters.numbers[3][2] = 500;
        gradyn_error scoring, fitting;
        gradyn_scores scores = {.struct_size = sizeof scores};
        gradyn_fit_options options = {sizeof options, .data = &rig->frames, .replay = &frames};
        assert_int_not_equal(gradyn_score(rig->evaluator, &frames, NULL, &scores, &scoring), GRADYN_OK);
        assert_int_equal(gradyn_fit_trainer(rig->trainer, &options, NULL, &fitting), scoring.status);
        assert_non_null(strstr(scoring.message, messages[fault]));
        assert_string_equal(scoring.message, fitting.message);
    }
}

static gradyn_status fit_anew(FitRig *rig, const gradyn_fit_options *options, double weights[WEIGHTS]) {
    gradyn_status status = gradyn_trainer_set_weights(rig->trainer, WEIGHTS, start, NULL);
    if (!status) status = gradyn_fit_trainer(rig->trainer, options, NULL, NULL);
    return status ? status : gradyn_trainer_get_weights(rig->trainer, WEIGHTS, weights, NULL);
}

static gradyn_fit_options short_fit(FitRig *rig) {
    return (gradyn_fit_options){sizeof(gradyn_fit_options), .data = &rig->frames, .replay = &rig->frames,
                                .validation_share = 0.3,    .epochs = 2,          .batch = 2,
                                .energy_weight = 0.1,       .learning_rate = 0.01};
}

static int count_down(void *context) { return --*(int *)context < 0; }

static void test_a_fit_that_is_cancelled_anywhere_resumes_to_the_same_bits(void **state) {
    FitRig *rig = *state;
    gradyn_fit_options options = short_fit(rig);
    double whole[WEIGHTS], found[WEIGHTS];
    assert_int_equal(fit_anew(rig, &options, whole), GRADYN_OK);
    assert_memory_not_equal(whole, start, sizeof whole);
    options.checkpoint = rig->checkpoint;
    options.resume = 1;
    int resumed = 0;
    for (int patience = 0, left = -1; left < 0; patience++) {
        unlink(rig->checkpoint);
        left = patience;
        options.cancel = (gradyn_cancel){count_down, &left};
        gradyn_status status = fit_anew(rig, &options, found);
        assert_int_equal(status, left < 0 ? GRADYN_CANCELLED : GRADYN_OK);
        resumed += access(rig->checkpoint, F_OK) == 0;
        options.cancel.asked = NULL;
        assert_int_equal(fit_anew(rig, &options, found), GRADYN_OK);
        assert_memory_equal(found, whole, sizeof whole);
    }
    assert_in_range(resumed, 10, 100);
}

static void test_replayed_energies_may_have_another_zero(void **state) {
    FitRig *rig = *state;
    Clusters other = rig->clusters;
    gradyn_frames replay = frames_of(&other);
    gradyn_fit_options options = short_fit(rig);
    double same[WEIGHTS], shifted[WEIGHTS], without[WEIGHTS];
    assert_int_equal(fit_anew(rig, &options, same), GRADYN_OK);
    for (size_t i = 0; i < FRAMES; i++)
        for (size_t atom = 0; atom < ATOMS; atom++) other.energies[i] += 100 * other.numbers[i][atom];
    options.replay = &replay;
    assert_int_equal(fit_anew(rig, &options, shifted), GRADYN_OK);
    expect_close("weights", shifted, same, WEIGHTS, 1e-7, 0);
    options.replay = NULL;
    assert_int_equal(fit_anew(rig, &options, without), GRADYN_OK);
    assert_true(fabs(without[0] - same[0]) > 1e-5);
}

static void test_every_allocation_may_fail(void **state) {
    FitRig *rig = *state;
    gradyn_fit_options options = short_fit(rig);
    double weights[WEIGHTS];
    options.checkpoint = rig->checkpoint;
    for (options.resume = 0; options.resume < 2; options.resume++) {
        for (size_t index = 0;; index++) {
            allocator_fail_at(index);
            gradyn_status status = fit_anew(rig, &options, weights);
            bool has_failed = allocator_disarm();
            assert_int_equal(status, has_failed ? GRADYN_NO_MEMORY : GRADYN_OK);
            if (!has_failed) break;
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_adam_follows_its_definition),
        cmocka_unit_test(test_each_pass_deals_every_card_in_a_new_order),
        cmocka_unit_test(test_shifts_are_exact_or_else_the_smallest),
        cmocka_unit_test(test_scores_by_element),
        cmocka_unit_test(test_bad_frames_are_named),
        cmocka_unit_test(test_a_fit_that_is_cancelled_anywhere_resumes_to_the_same_bits),
        cmocka_unit_test(test_replayed_energies_may_have_another_zero),
        cmocka_unit_test(test_every_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
