/* Tests that tensors lower to few, wide nodes, and that the ways of writing one layer agree. */
#include "support/onnx_sample.h"

/* After the project's headers, as cmocka defines a macro `fail`. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <math.h>
#include <stdio.h>

enum { CHANNELS = 16, ELEMENTS = 3 };

static double weights[ELEMENTS * CHANNELS * CHANNELS], couplings[3][3][3];

/* Defines `g` [pairs, 16], its sum `h` [atoms, 16], `kind` [atoms] and `hot` [atoms, 3]. The program defines
 * `y` [atoms, 16], from the weights `w` [3, 16, 16] and the cross product's `couplings` [3, 3, 3]. */
static SampleResult run(const char *program) {
    for (size_t i = 0; i < COUNT_OF(weights); i++) weights[i] = sin((double)(i * i + 1)) / 4;
    for (int i = 0; i < 3; i++) {
        couplings[i][(i + 1) % 3][(i + 2) % 3] = M_SQRT1_2;
        couplings[i][(i + 2) % 3][(i + 1) % 3] = -M_SQRT1_2;
    }
    char text[2048];
    snprintf(text, sizeof text,
             "g = Cos(Sub(ReduceL2(vectors, [1]), Range(0.0, 16.0, 1.0))); h = segment_sum(g, centers);"
             "kind = Div(numbers, 6); hot = OneHot(kind, 3, [0.0, 1]);"
             "%s; energies = ReduceSum(Tanh(y), [1], keepdims=0)",
             program);
    const OnnxWeights named[] = {
        {"w", {ELEMENTS, CHANNELS, CHANNELS}, weights}, {"couplings", {3, 3, 3}, &couplings[0][0][0]}, {0}};
    SampleResult result = sample_run((OnnxSource){.program = text, .weights = named});
    if (result.status) fail_msg("%s: %s", program, result.error.message);
    assert_true(fabs(result.slope - result.difference) <= 1e-6 * (1 + fabs(result.slope)));
    return result;
}

static double basis(int pair, int channel) {
    const double *v = sample_vectors[pair];
    return cos(sqrt(v[0] * v[0] + v[1] * v[1] + v[2] * v[2]) - channel);
}

/* Compares with the energies that follow from `y`, given as the share of each pair in its centre's row. */
static void expect_energies(const SampleResult *result, double (*share)(int pair, int channel)) {
    for (int atom = 0; atom < SAMPLE_ATOMS; atom++) {
        double energy = 0;
        for (int channel = 0; channel < CHANNELS; channel++) {
            double y = 0;
            for (int pair = 0; pair < SAMPLE_PAIRS; pair++)
                y += sample_centers[pair] == atom ? share(pair, channel) : 0;
            energy += tanh(y);
        }
        assert_true(fabs(result->energies[atom] - energy) < 1e-12);
    }
}

static double layer(int matrix, int pair, int channel) {
    double sum = 0;
    for (int k = 0; k < CHANNELS; k++)
        sum += basis(pair, k) * weights[(matrix * CHANNELS + k) * CHANNELS + channel];
    return sum;
}

static double shared_layer(int pair, int channel) { return layer(0, pair, channel); }
static double layer_by_center(int pair, int channel) {
    return layer(sample_numbers[sample_centers[pair]] / 6, pair, channel);
}
static double layer_by_neighbor(int pair, int channel) {
    return layer(sample_numbers[sample_neighbors[pair]] / 6, pair, channel);
}

static void a_basis_with_a_centre_at_zero_stays_whole(void **state) {
    (void)state;
    SampleResult result = run("y = h");
    expect_energies(&result, basis);
    assert_int_equal(result.nodes[OP_COS], 1);
    assert_int_equal(result.nodes[OP_SEGMENT_SUM], 1);
}

static void layout_leaves_no_trace(void **state) {
    (void)state;
    SampleResult result =
        run("t = Transpose(Reshape(g, [-1, 2, 8]), perm=[2, 0, 1]);"
            "p, q = Split(t, axis=0, num_outputs=2);"
            "y = segment_sum(Flatten(Transpose(Concat(p, q, axis=0), perm=[1, 2, 0])), centers)");
    expect_energies(&result, basis);
    SampleResult plain = run("y = h");
    assert_memory_equal(result.nodes, plain.nodes, sizeof plain.nodes);
}

static void expect_one_linear(const char *program, double (*share)(int pair, int channel), size_t picked) {
    SampleResult result = run(program);
    expect_energies(&result, share);
    if (result.nodes[OP_LINEAR] != 1 || result.picked_linears != picked || result.nodes[OP_COS] != 1)
        fail_msg("%s: %zu linear nodes, %zu of them picked", program, result.nodes[OP_LINEAR],
                 result.picked_linears);
    assert_int_equal(result.narrowest[OP_LINEAR], CHANNELS);
}

static void a_dense_layer_is_one_linear(void **state) {
    (void)state;
    expect_one_linear("y = MatMul(h, Gather(w, 0))", shared_layer, 0);
    expect_one_linear("y = segment_sum(MatMul(g, Gather(w, 0)), centers)", shared_layer, 0);
    expect_one_linear("y = Transpose(Gemm(Gather(w, 0), h, transA=1, transB=1))", shared_layer, 0);
    expect_one_linear("y = ReduceSum(Mul(Unsqueeze(h, [2]), Gather(w, 0)), [1], keepdims=0)", shared_layer,
                      0);
}

static void weights_by_element_are_one_picked_linear(void **state) {
    (void)state;
    static const char *const spellings[] = {
        "y = Squeeze(MatMul(Unsqueeze(h, [1]), Gather(w, kind)), [1])",
        "y = MatMul(Flatten(Einsum(hot, h, equation='ne,nu->neu')), Reshape(w, [-1, 16]))",
        "y = Einsum(h, hot, w, equation='nu,ne,euv->nv')",
        "y = Einsum(h, Reshape(MatMul(hot, Flatten(w)), [-1, 16, 16]), equation='nu,nuv->nv')",
        "y = ReduceSum(Mul(Unsqueeze(h, [2]), Gather(w, kind)), [1], keepdims=0)",
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++) expect_one_linear(spellings[i], layer_by_center, 1);
    expect_one_linear(
        "y = segment_sum(Einsum(g, Gather(w, Gather(kind, neighbors)), equation='pu,puv->pv'), centers)",
        layer_by_neighbor, 1);
}

static double coupled(int pair, int channel) {
    const double *v = sample_vectors[pair];
    double sum = 0;
    for (int i = 0; i < 27; i++) {
        int left = i / 9, right = i / 3 % 3, out = i % 3;
        sum += couplings[left][right][out] * basis(pair, channel) * sin(v[left]) * v[right] * (out + 1);
    }
    return sum;
}

static void sparse_couplings_unroll_over_their_terms(void **state) {
    (void)state;
    SampleResult result =
        run("f = Einsum(g, Sin(vectors), equation='pu,pi->pui');"
            "m = Einsum(Einsum(f, vectors, equation='pui,pj->puij'), couplings, equation='puij,ijk->puk');"
            "y = MatMul(segment_sum(m, centers), [1.0, 2, 3])");
    expect_energies(&result, coupled);
    assert_int_equal(result.nodes[OP_LINEAR], 0);
    assert_int_equal(result.nodes[OP_SEGMENT_SUM], 3);
    assert_int_equal(result.narrowest[OP_SEGMENT_SUM], CHANNELS);
    /* Three for the length, three for the features, and six of the couplings' 27. */
    assert_int_equal(result.nodes[OP_MUL], 12);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_basis_with_a_centre_at_zero_stays_whole),
        cmocka_unit_test(layout_leaves_no_trace),
        cmocka_unit_test(a_dense_layer_is_one_linear),
        cmocka_unit_test(weights_by_element_are_one_picked_linear),
        cmocka_unit_test(sparse_couplings_unroll_over_their_terms),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
