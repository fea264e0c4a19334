/* Gradients by weights, for random programs in which every fraction is a weight, against finite differences.
 *
 * $GRADYN_TEST_SEEDS=500 runs that many, from $GRADYN_TEST_FIRST_SEED. */
#include "api/trainer/learner.h"
#include "compiler/training.h"

#include "support/compiled_program.h"
#include "support/random_program.h"

#include <math.h>
#include <stdlib.h>

enum { ATOMS = 14, DIRECTIONS = 3 };

typedef struct {
    Graph *graph;
    Arena *arena;
    LIST(double) weights;
    double **learned; /* By data, so that what the program shares stays shared. */
} Learning;

/* Whole numbers are masks, exponents and padding. */
static Value learn(void *context, Value value, const Value *args) {
    Learning *learning = context;
    Graph *graph = learning->graph;
    const Node *node = ir_node(graph, value);
    if (!ir_is_known(node) && node->op != OP_LINEAR) return ir_rebuild(graph, value, args);
    double **numbers = &learning->learned[node->detail];
    size_t count = *numbers ? 0 : graph->data.keys.items[node->detail].size / sizeof(double);
    if (count) *numbers = arena_copy(learning->arena, ir_data(graph, node), count, sizeof(double));
    for (size_t i = 0; i < count; i++) {
        if ((*numbers)[i] == floor((*numbers)[i])) continue;
        PUSH(learning->arena, learning->weights, (*numbers)[i]);
        (*numbers)[i] = folds_number((uint32_t)learning->weights.count - 1);
    }
    if (ir_is_known(node)) return ir_lookup(graph, node->arity ? args[0] : (Value){0}, *numbers, node->width);
    Linear linear = ir_linear_of(graph, value);
    return ir_linear(graph, (Linear){linear.key.id ? args[0] : linear.key, args + node->arity - linear.count,
                                     linear.count, *numbers, linear.width});
}

typedef struct {
    Build build;
    const Blueprint *blueprint; /* NULL for a random one. */
    size_t *compared, *skipped;
} Case;

typedef struct {
    Learner learner;
    gradyn_labelled frame;
    ResultGradient by;
    double *weights;
    size_t count;
} Trial;

#define OK(call)                                                                                             \
    do {                                                                                                     \
        gradyn_error error;                                                                                  \
        if (call) fail_msg("%s", error.message);                                                             \
    } while (0)

/* The loss is linear in the results. */
static double loss_at(Bench *bench, Trial *trial, const double *direction, double step) {
    double *moved = NEW(bench->arena, double, trial->count), forces[3 * ATOMS];
    for (size_t i = 0; i < trial->count; i++) moved[i] = trial->weights[i] + step * direction[i];
    trial->learner.is_current = false;
    OK(learner_take_weights(&trial->learner, moved, &error));
    gradyn_result result = {sizeof result, .forces = forces};
    OK(learner_evaluate(&trial->learner, &trial->frame, &result, &error));
    double loss = trial->by.energy * result.energy;
    for (size_t i = 0; i < COUNT_OF(forces); i++) loss += trial->by.forces[i] * forces[i];
    for (size_t i = 0; i < 9; i++) loss += trial->by.virial[i / 3][i % 3] * result.virial[i / 3][i % 3];
    return loss;
}

static double slope_along(Bench *bench, Trial *trial, const double *direction, double step) {
    return (8 * (loss_at(bench, trial, direction, step) - loss_at(bench, trial, direction, -step)) -
            (loss_at(bench, trial, direction, 2 * step) - loss_at(bench, trial, direction, -2 * step))) /
           (12 * step);
}

/* A direction is passed over if two steps disagree on it, as they do across a jump. So it is if the loss
 * jumps at the point itself: the rod's atoms are evenly spaced and can tie in a maximum, where rounding picks
 * the forces. */
static void compare_slopes(Bench *bench, Trial *trial, const double *gradient) {
    const Case *chosen = bench->context;
    for (int i = 0; i < DIRECTIONS; i++) {
        const double *direction = bench_numbers(bench, trial->count, 1);
        double found = 0, size = 1e-2 * (1 + fabs(loss_at(bench, trial, direction, 0)));
        for (size_t j = 0; j < trial->count; j++) {
            found += gradient[j] * direction[j];
            size = hypot(size, gradient[j]);
        }
        double coarse = slope_along(bench, trial, direction, 4e-5),
               fine = slope_along(bench, trial, direction, 1e-5);
        double bend = loss_at(bench, trial, direction, 1e-7) + loss_at(bench, trial, direction, -1e-7) -
                      2 * loss_at(bench, trial, direction, 0);
        bool smooth = fabs(coarse - fine) < 2e-8 * size && fabs(bend) < 1e-7 * size;
        ++*(smooth ? chosen->compared : chosen->skipped);
        if (smooth)
            expect_close(text_format(bench->arena, "seed %llu", (unsigned long long)bench->seed), &found,
                         &fine, 1, 1e-7, size);
    }
}

/* The value must be that of the program as it was built. */
static void compare_energy(Bench *bench, Trial *trial, const Rows *rows, Value original) {
    const double *energies = rows_interpret(bench, rows, original, DOMAIN_ATOMS);
    double expected = 0;
    for (size_t atom = 0; atom < ATOMS; atom++) expected += energies[atom];
    gradyn_result result = {.struct_size = sizeof result};
    OK(learner_evaluate(&trial->learner, &trial->frame, &result, &error));
    expect_close(text_format(bench->arena, "seed %llu, energy", (unsigned long long)bench->seed),
                 &result.energy, &expected, 1, 1e-10, ATOMS);
}

static void compare(Bench *bench) {
    const Case *chosen = bench->context;
    Graph *graph = bench->graph;
    Value original = random_program(bench, chosen->blueprint ? *chosen->blueprint : random_blueprint(bench)),
          energies = original;
    /* The slots of folds follow those of the weights, so there is room for all numbers to become weights. */
    Folds folds = {.arena = graph->arena};
    for (size_t i = 0; i < graph->data.keys.count; i++)
        folds.weight_count += (uint32_t)(graph->data.keys.items[i].size / sizeof(double));
    graph->folds = &folds;
    Learning learning = {graph, bench->arena, .learned = NEW(bench->arena, double *, graph->data.keys.count)};
    ir_rewrite(graph, &energies, 1, learn, &learning);
    while (learning.weights.count < folds.weight_count) PUSH(bench->arena, learning.weights, 0);
    folds.weights = learning.weights.items;

    Settings settings = compiled_settings(bench, chosen->build, (Extras){0});
    Imported imported = compiled_import(bench, energies);
    Rows rows = rows_of_rod(bench, ATOMS, 0.8 * ATOMS);
    Trial trial = {
        .frame.structure = {sizeof(gradyn_structure), ATOMS, rows.numbers, .positions = rows.positions},
        .weights = learning.weights.items,
        .count = folds.weight_count,
        .by = {
            0.3, bench_numbers(bench, 3 * (size_t)ATOMS, 1), {{0.1, -0.2, 0}, {0.05, 0, 0.1}, {0, 0, -0.1}}}};
    Jit jit = {.threads = 2, .choice.device = settings.device};
    Learner *learner = &trial.learner;
    OK(executable_load(&learner->model, &jit.choice, compile_training(&settings, &imported), &error));
    learner_prepare(graph->trap, &jit, learner);
    OK(learner_take_weights(learner, trial.weights, &error));
    compare_energy(bench, &trial, &rows, original);
    bool covered = true;
    learner_begin_gradient(learner);
    OK(learner_add_gradient(learner, &trial.frame.structure, &trial.by, &covered, &error));
    OK(learner_finish_gradient(learner, &error));
    if (covered && !learner->has_drifted)
        compare_slopes(bench, &trial,
                       arena_copy(bench->arena, learner->gradients, trial.count, sizeof(double)));
    else
        *chosen->skipped += DIRECTIONS;
    learner_clear(learner);
    kept_free(jit.kept);
}

static Build build_for(const Device *device, uint64_t number) {
    static const uint32_t vector_bytes[] = {0, 32, 16, 64};
    return (Build){device, GRADYN_FLOAT64, number % 3 == 2, device->driver ? 0 : vector_bytes[number % 4]};
}

static void random_operations(void **state) {
    const Device *device = *state;
    compiled_require(device);
    size_t compared = 0, skipped = 0;
    SeedRange seeds = seed_range(device->driver ? 1 : 2);
    for (uint64_t seed = seeds.first + 1; seed <= seeds.end; seed++)
        bench_run(compare, seed, &(Case){build_for(device, seed), NULL, &compared, &skipped});
    print_message("%zu directions compared, %zu skipped\n", compared, skipped);
    /* About half of the programs have a jump nearby, or a function that no table can follow. */
    assert_true(2 * compared > skipped);
}

static void motifs_with_weights(void **state) {
    (void)state;
    compiled_require(&device_cpu);
    static const uint32_t motifs[] = {1U << MOTIF_PICKED | 1U << MOTIF_POLYNOMIAL,
                                      1U << MOTIF_PAIR_STREAM | 1U << MOTIF_SLOTS,
                                      1U << MOTIF_ANGLES | 1U << MOTIF_GATED_BONDS};
    for (uint64_t i = 0; i < COUNT_OF(motifs); i++) {
        size_t compared = 0, skipped = 0;
        bench_run(
            compare, i,
            &(Case){build_for(&device_cpu, i), &(Blueprint){0, motifs[i], {8, 20}}, &compared, &skipped});
        assert_true(compared > 0);
    }
}

int main(void) {
    if (getenv("GRADYN_TEST_SEEDS")) cmocka_set_test_filter("random_operations");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(motifs_with_weights),
        cmocka_unit_test_prestate(random_operations, (void *)&device_cpu),
        cmocka_unit_test_prestate(random_operations, (void *)&device_opencl),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
