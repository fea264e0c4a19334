/* Tests the GPU's neighbour search against the host's, on OpenCL or on $GRADYN_TEST_DEVICE's GPU. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/failing_allocator.h"
#include "support/gpu_searcher.h"

#define CUTOFF 4.0

enum { MAX_ATOMS = 140000, MAX_SYSTEMS = 600 };

static SearchDevice device;
static uint64_t seed;

static double positions[MAX_ATOMS][3], cells[MAX_SYSTEMS][3][3];
static int periodic[MAX_SYSTEMS][3];
static size_t offsets[MAX_SYSTEMS + 1];
static gradyn_batch batch = {.struct_size = sizeof batch,
                             .offsets = offsets,
                             .cells = (const double *)cells,
                             .periodic = (const int *)periodic,
                             .positions = (const double *)positions};

static double uniform(double low, double high) {
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return low + (high - low) * (double)(seed >> 11) / 0x1p53;
}

static int pick(int low, int high) { return (int)floor(uniform(low, high + 1)); }

static size_t atom_count(void) { return offsets[batch.systems]; }

/* Appends atoms at random in a cube of this edge, which is also the cell. Returns the system. */
static size_t add_cube(size_t atoms, double edge, int is_periodic) {
    size_t system = batch.systems++;
    offsets[system + 1] = offsets[system] + atoms;
    memset(cells[system], 0, sizeof cells[system]);
    for (int axis = 0; axis < 3; axis++) {
        cells[system][axis][axis] = edge;
        periodic[system][axis] = is_periodic;
        for (size_t atom = offsets[system]; atom < offsets[system + 1]; atom++)
            positions[atom][axis] = uniform(0, edge);
    }
    return system;
}

static void set_cube(size_t atoms, double edge, int is_periodic) {
    batch.systems = 0;
    add_cube(atoms, edge, is_periodic);
}

static void transform(double vector[3], double matrix[3][3]) {
    double x = vector[0], y = vector[1], z = vector[2];
    for (int axis = 0; axis < 3; axis++)
        vector[axis] = x * matrix[0][axis] + y * matrix[1][axis] + z * matrix[2][axis];
}

static void deform(size_t system, double matrix[3][3]) {
    for (int row = 0; row < 3; row++) transform(cells[system][row], matrix);
    for (size_t atom = offsets[system]; atom < offsets[system + 1]; atom++)
        transform(positions[atom], matrix);
}

static void add_multiple(double sum[3], double factor, const double vector[3]) {
    for (int axis = 0; axis < 3; axis++) sum[axis] += factor * vector[axis];
}

/* Of either hand, with any periodic directions, perhaps in a skewed basis and with its atoms far away. */
static void add_awkward(size_t atoms) {
    size_t system = add_cube(atoms, 1, 0);
    double shape[3][3], (*cell)[3] = cells[system];
    for (int row = 0; row < 3; row++) {
        double edge = exp(uniform(atoms > 8 ? 1.4 : 0, 3.2));
        for (int axis = 0; axis < 3; axis++)
            shape[row][axis] = edge * (axis == row ? pick(0, 1) * 2 - 1 : uniform(-0.3, 0.3));
        periodic[system][row] = pick(0, 3);
    }
    deform(system, shape);
    for (int turn = pick(0, 1) * 6; turn > 0; turn--) {
        int row = pick(0, 2), other = (row + pick(1, 2)) % 3;
        if (periodic[system][other]) add_multiple(cell[row], pick(-4, 4), cell[other]);
    }
    for (int row = 0, range = pick(0, 2) ? 1 : 200; row < 3; row++) {
        if (!periodic[system][row] && pick(0, 1)) memset(cell[row], 0, sizeof cell[row]);
        for (size_t atom = offsets[system]; atom < atom_count() && periodic[system][row]; atom++)
            add_multiple(positions[atom], pick(-range, range), cell[row]);
    }
}

static void rattle(double distance) {
    for (size_t atom = 0; atom < atom_count(); atom++)
        for (int axis = 0; axis < 3; axis++) positions[atom][axis] += uniform(-distance, distance);
}

static void expect_match(Searcher *searcher) {
    if (searcher_compare(searcher, &batch)) fail_msg("%s", searcher->queue.error.message);
}

static void expect_refusal(Searcher *searcher, size_t system, const char *words) {
    assert_int_equal(searcher_compare(searcher, &batch), GRADYN_BAD_STRUCTURE);
    assert_int_equal(searcher->failed_system, system);
    if (!strstr(searcher->queue.error.message, words)) fail_msg("%s", searcher->queue.error.message);
}

/* Each test gets a searcher with a skin of 1 Å. */
static int set_up(void **state) {
    static Searcher searcher;
    searcher_open(&searcher, &device, CUTOFF, 1);
    seed = 1;
    batch.systems = 0;
    *state = &searcher;
    return 0;
}

static int tear_down(void **state) {
    searcher_close(*state);
    return 0;
}

static void test_random_batches(void **state) {
    (void)state;
    static const double skins[] = {0, 0.7, 100};
    for (size_t skin = 0; skin < sizeof skins / sizeof *skins; skin++) {
        Searcher searcher;
        searcher_open(&searcher, &device, CUTOFF, skins[skin]);
        for (int round = 0; round < 12; round++) {
            batch.systems = 0;
            for (int system = pick(1, 12); system > 0 || !atom_count(); system--)
                add_awkward((size_t)pick(0, pick(0, 3) ? 5 : 60));
            expect_match(&searcher);
            rattle(0.1);
            expect_match(&searcher);
        }
        assert_int_equal(search_count(searcher.search), skins[skin] ? 12 : 24);
        searcher_close(&searcher);
    }
}

static void test_many_small_cells(void **state) {
    for (int system = 0; system < 512; system++) add_cube(system % 100 ? 8 : 0, uniform(3.8, 4.6), 1);
    add_cube(0, 0.01, 1);
    expect_match(*state);
}

/* More chunks than a group has threads. */
static void test_large_system(void **state) {
    set_cube(MAX_ATOMS, 250, 1);
    expect_match(*state);
}

static void test_vacuum_takes_no_memory(void **state) {
    Searcher *searcher = *state;
    for (int is_periodic = 0; is_periodic < 2; is_periodic++) {
        set_cube(200, 9e8, is_periodic);
        for (size_t atom = 1; atom < 200; atom += 2)
            for (int axis = 0; axis < 3; axis++)
                positions[atom][axis] = positions[atom - 1][axis] + uniform(-3, 3);
        expect_match(searcher);
        assert_true(searcher->queue.tally.peak < 200000);
    }
}

static void test_pairs_at_the_cutoff(void **state) {
    static const double gaps[] = {0, 1e-9, -1e-9, 4e-16, -4e-16};
    for (size_t gap = 0; gap < sizeof gaps / sizeof *gaps; gap++) {
        add_cube(1, CUTOFF + gaps[gap], 1);
        for (int turn = 0; turn < 40; turn++) {
            size_t first = offsets[add_cube(2, 9, 1)];
            double angle = turn * 0.37, direction[3] = {0.6 * cos(angle), 0.6 * sin(angle), 0.8};
            memcpy(positions[first + 1], positions[first], sizeof positions[first]);
            positions[first + 1][0] -= 9;
            add_multiple(positions[first + 1], CUTOFF + gaps[gap], direction);
        }
    }
    expect_match(*state);
}

/* Each atom has nearly the most neighbours allowed, in one, two and three periodic directions. */
static void test_most_neighbors(void **state) {
    (void)state;
    static const double edges[] = {CUTOFF / 10000.5, 0.0504, 0.239};
    Searcher searcher;
    searcher_open(&searcher, &device, CUTOFF, CUTOFF);
    for (int rank = 1; rank <= 3; rank++) {
        size_t system = add_cube(1, edges[rank - 1], 0);
        for (int axis = 0; axis < rank; axis++) periodic[system][2 - axis] = 1;
    }
    add_cube(600, 3, 0);
    expect_match(&searcher);
    searcher_close(&searcher);
}

static void test_trajectory(void **state) {
    Searcher *searcher = *state;
    set_cube(150, 12, 1);
    for (int step = 0; step < 60; step++) {
        double strain[3][3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
        strain[pick(0, 2)][pick(0, 2)] += step < 20 ? 0 : uniform(-0.03, 0.02);
        deform(0, strain);
        rattle(0.08);
        expect_match(searcher);
        assert_int_equal(search_count(searcher->search), neighbors_searches(searcher->reference));
    }
    assert_in_range(search_count(searcher->search), 3, 20);
}

/* The reduced basis and the bins change under a list that still holds. */
static void test_skin_outlives_the_basis(void **state) {
    Searcher *searcher = *state;
    set_cube(8, 5, 1);
    cells[0][1][0] = 2.54;
    expect_match(searcher);
    cells[0][1][0] = 2.57;
    cells[0][2][2] = 4.98;
    expect_match(searcher);
    assert_int_equal(search_count(searcher->search), 1);
}

static void test_changes_end_the_skin(void **state) {
    Searcher *searcher = *state;
    add_cube(30, 8, 1);
    add_cube(30, 8, 1);
    for (size_t change = 0; change < 7; change++) {
        if (change == 1) offsets[1] = 20;
        if (change == 2) offsets[2] = 50;
        if (change == 3) periodic[1][2] = 0;
        if (change == 4) cells[1][0][0] = 6;
        if (change == 5) positions[49][1] += 8;
        if (change == 6) add_cube(0, 1, 0);
        expect_match(searcher);
        expect_match(searcher);
        assert_int_equal(search_count(searcher->search), change + 1);
    }
}

static void test_steady_step(void **state) {
    Searcher *searcher = *state;
    set_cube(216, 13, 1);
    expect_match(searcher);
    size_t allocations = allocator_count(), held = searcher->queue.tally.held;
    for (int step = 0; step < 20; step++) {
        rattle(0.2);
        cells[0][0][0] += 0.001;
        assert_int_equal(searcher_step(searcher, &batch), GRADYN_OK);
        assert_false(searcher->queue.changed);
        assert_int_equal(searcher->attempts, 1);
    }
    assert_int_equal(allocator_count(), allocations);
    assert_int_equal(searcher->queue.tally.held, held);
    offsets[1]--;
    expect_match(searcher);
    assert_true(searcher->queue.changed);
}

static void test_room_follows_the_need(void **state) {
    Searcher *searcher = *state;
    for (int edge = 20; edge > 8; edge -= 4) {
        set_cube(400, edge, 1);
        expect_match(searcher);
        assert_int_equal(searcher->attempts, 2);
        assert_true(searcher->queue.changed);
    }
    set_cube(4, 12, 1);
    expect_match(searcher);
    assert_true(search_pairs(searcher->search)->capacity < 100);
}

/* A shell of a crystal crosses the cutoff, while the skin holds. */
static void test_pairs_outgrow_their_room(void **state) {
    Searcher *searcher = *state;
    for (int system = 0; system < 100; system++) add_cube(1, CUTOFF + 0.01, 1);
    expect_match(searcher);
    for (int system = 0; system < 100; system++) cells[system][0][0] = CUTOFF - 0.01;
    expect_match(searcher);
    assert_int_equal(searcher->attempts, 2);
    assert_int_equal(search_count(searcher->search), 1);
}

static void test_faulty_atoms(void **state) {
    Searcher *searcher = *state;
    static const struct {
        double value;
        const char *words;
    } faults[] = {
        {NAN, "atom 3 has"}, {-INFINITY, "not finite"}, {1e300, "beyond the limit"}, {2e9, "beyond"}};
    add_cube(20, 7, 1);
    add_cube(0, 7, 1);
    add_cube(20, 7, 1);
    for (size_t fault = 0; fault < sizeof faults / sizeof *faults; fault++) {
        positions[23][1] = faults[fault].value;
        expect_refusal(searcher, 2, faults[fault].words);
        searcher_expect_none(searcher, atom_count());
        positions[23][1] = 1;
        expect_match(searcher);
    }
    memcpy(positions[5], positions[4], sizeof positions[5]);
    positions[5][0] += 7.1;
    expect_match(searcher);
    positions[5][0] -= 0.1;
    expect_refusal(searcher, 0, "atoms 4 and 5 are on one spot");
    searcher_expect_none(searcher, atom_count());
    positions[23][1] = NAN;
    expect_refusal(searcher, 0, "one spot");

    set_cube(2, 7, 1);
    cells[0][1][0] = 7000;
    positions[1][1] = 9e8;
    expect_refusal(searcher, 0, "too far outside");
}

static void test_too_many_neighbors(void **state) {
    Searcher *searcher = *state;
    static const struct {
        size_t atoms;
        double edge;
        int periodic;
    } crowds[] = {{2, 0.25, 1}, {30000, 1, 0}, {30000, 0, 0}, {2, CUTOFF / 5000.6, 0}};
    for (size_t crowd = 0; crowd < sizeof crowds / sizeof *crowds; crowd++) {
        set_cube(3, 5, 1);
        add_cube(crowds[crowd].atoms, crowds[crowd].edge, crowds[crowd].periodic);
        periodic[1][0] |= crowds[crowd].atoms == 2;
        expect_refusal(searcher, 1, "more than the limit");
        searcher_expect_none(searcher, atom_count());
    }
    batch.systems = 1;
    expect_match(searcher);
}

static void test_faulty_cells(void **state) {
    Searcher *searcher = *state;
    static const struct {
        double edge;
        const char *words;
    } faults[] = {{0.01, "too small"}, {0, "singular"}, {NAN, "not finite"}, {1e10, "beyond the limit"}};
    for (size_t fault = 0; fault < sizeof faults / sizeof *faults; fault++) {
        set_cube(3, 5, 1);
        add_cube(1, 5, 1);
        for (int axis = 0; axis < 3; axis++) cells[1][axis][axis] = faults[fault].edge;
        expect_refusal(searcher, 1, faults[fault].words);
        expect_refusal(searcher, 1, faults[fault].words);
        assert_int_equal(searcher->queue.tally.held, searcher->positions.bytes);
    }
    batch.systems = 1;
    expect_match(searcher);
}

/* A list that lacks reverse pairs, between two steps that the skin would otherwise join. */
static void test_adopt(void **state) {
    Searcher *searcher = *state;
    static const int32_t firsts[] = {0, 3, 3, 4, 5}, centers[] = {0, 0, 0, 2, 3},
                         neighbors[] = {3, 1, 3, 1, 0};
    static const double vectors[][3] = {{1, 0, 0}, {0, 2, 0}, {0, 0, 3}, {1, 1, 0}, {0, 1, 1}};
    const Pairs lists[] = {{4, 5, firsts, centers, neighbors, vectors, NULL}, {.offsets = firsts}};
    add_cube(1, 3, 1);
    add_cube(3, 3, 1);
    for (size_t list = 0; list < 2; list++) {
        expect_match(searcher);
        search_adopt(searcher->search, &lists[list]);
        assert_int_equal(searcher->queue.error.status, GRADYN_OK);
        searcher_expect_pairs(searcher, &lists[list], (const size_t[]){0, lists[list].atoms}, 1);
    }
    expect_match(searcher);
}

static void test_failing_allocations(void **state) {
    (void)state;
    set_cube(2, 5, 1);
    for (size_t index = 0;; index++) {
        Searcher searcher;
        searcher_open(&searcher, &device, CUTOFF, 1);
        positions[0][0] = NAN;
        allocator_fail_at(index);
        Search *second = search_create(&searcher.queue, device.module, CUTOFF, 1);
        gradyn_status status = second ? searcher_step(&searcher, &batch) : searcher.queue.error.status;
        bool failed = allocator_disarm();
        assert_int_equal(status, failed ? GRADYN_NO_MEMORY : GRADYN_BAD_STRUCTURE);
        positions[0][0] = 0;
        expect_match(&searcher);
        search_free(second);
        searcher_close(&searcher);
        if (!failed) break;
    }
}

static size_t allocations_left;

static gradyn_status allocate_or_fail(Gpu *gpu, size_t bytes, void **memory, gradyn_error *error) {
    if (allocations_left--) return device.driver->allocate(gpu, bytes, memory, error);
    return error->status = GRADYN_NO_MEMORY;
}

/* The failure strikes a step that outgrows an earlier one, to which the search then returns. */
static void test_exhausted_device(void **state) {
    (void)state;
    Driver driver = *device.driver;
    driver.allocate = allocate_or_fail;
    add_cube(10, 7, 1);
    add_cube(100, 9, 1);
    gradyn_status status = GRADYN_NO_MEMORY;
    for (size_t index = 0; status == GRADYN_NO_MEMORY; index++) {
        Searcher searcher;
        searcher_open(&searcher, &(SearchDevice){&driver, device.gpu, device.module}, CUTOFF, 1);
        allocations_left = SIZE_MAX;
        batch.systems = 1;
        expect_match(&searcher);
        allocations_left = index;
        batch.systems = 2;
        status = searcher_step(&searcher, &batch);
        allocations_left = SIZE_MAX;
        batch.systems = 1 + index % 2;
        expect_match(&searcher);
        searcher_close(&searcher);
    }
    assert_int_equal(status, GRADYN_OK);
}

static int open_device(void **state) {
    (void)state;
    const Driver *driver = &driver_opencl, *const others[] = {&driver_cuda};
    const char *name = getenv("GRADYN_TEST_DEVICE");
    for (size_t other = 0; name && other < sizeof others / sizeof others[0]; other++)
        if (strcmp(name, others[other]->name) == 0) driver = others[other];
    search_device_open(&device, driver);
    return 0;
}

static int close_device(void **state) {
    (void)state;
    search_device_close(&device);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_random_batches),
        TEST(test_many_small_cells),
        TEST(test_large_system),
        TEST(test_vacuum_takes_no_memory),
        TEST(test_pairs_at_the_cutoff),
        TEST(test_most_neighbors),
        TEST(test_trajectory),
        TEST(test_skin_outlives_the_basis),
        TEST(test_changes_end_the_skin),
        TEST(test_steady_step),
        TEST(test_room_follows_the_need),
        TEST(test_pairs_outgrow_their_room),
        TEST(test_faulty_atoms),
        TEST(test_too_many_neighbors),
        TEST(test_faulty_cells),
        TEST(test_adopt),
        TEST(test_failing_allocations),
        TEST(test_exhausted_device),
    };
    return cmocka_run_group_tests(tests, open_device, close_device);
}
