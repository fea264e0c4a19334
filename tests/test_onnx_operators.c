/* Tests the values and slopes of ONNX operators in potentials, against numbers that are worked out directly.
 * tests/onnx makes sure that every operator has a case. */
#include "support/onnx_sample.h"

/* After the project's headers, as cmocka defines a macro `fail`. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <math.h>
#include <stdio.h>

enum { WIDEST = 24 };

/* Weighs the columns of `y`, so that an error in any of them reaches the energies. */
static double probe(size_t column) { return 1 + sqrt((double)column + 0.5); }

static void check(const char *program, bool on_pairs, size_t width, double (*expected)[WIDEST]) {
    double probes[WIDEST], energies[SAMPLE_ATOMS] = {0};
    for (size_t column = 0; column < width; column++) probes[column] = probe(column);
    for (size_t row = 0; row < (on_pairs ? SAMPLE_PAIRS : SAMPLE_ATOMS); row++)
        for (size_t column = 0; column < width; column++)
            energies[on_pairs ? (size_t)sample_centers[row] : row] += probe(column) * expected[row][column];

    char text[4096];
    snprintf(text, sizeof text,
             "v = vectors; a, b, c = Split(v, axis=1, num_outputs=3); s = segment_sum(v, centers);"
             "zi = Gather(numbers, centers); zj = Gather(numbers, neighbors); %s;"
             "e = MatMul(Cast(Reshape(y, [-1, %zu]), to=11), probes); energies = %s",
             program, width, on_pairs ? "segment_sum(e, centers)" : "e");
    SampleResult result =
        sample_run((OnnxSource){.program = text,
                                .triplet_cutoff = "4",
                                .weights = (OnnxWeights[]){{"probes", {width}, probes}, {0}}});
    if (result.status) fail_msg("%s: %s", program, result.error.message);
    for (size_t atom = 0; atom < SAMPLE_ATOMS; atom++)
        if (!(fabs(result.energies[atom] - energies[atom]) <= 1e-12 * (1 + fabs(energies[atom]))))
            fail_msg("%s: atom %zu has %.17g, not %.17g", program, atom, result.energies[atom],
                     energies[atom]);
    if (!(fabs(result.slope - result.difference) <= 1e-6 * (1 + fabs(result.slope))))
        fail_msg("%s: the slope is %.10g, not %.10g", program, result.slope, result.difference);
}

/* Component k of the sum of an atom's vectors: the tensor `s`. */
static double summed(int atom, int k) {
    double sum = 0;
    for (int pair = 0; pair < SAMPLE_PAIRS; pair++)
        sum += sample_centers[pair] == atom ? sample_vectors[pair][k] : 0;
    return sum;
}

/* What the expected value of column k may be written in. `x` runs through the vector's components. */
#define NAME_PAIR(pair)                                                                                      \
    const double *v = sample_vectors[pair], a = v[0], b = v[1], c = v[2], x = v[k % 3];                      \
    const int i = sample_centers[pair], j = sample_neighbors[pair], zi = sample_numbers[i],                  \
              zj = sample_numbers[j];                                                                        \
    (void)a, (void)b, (void)c, (void)x, (void)zi, (void)zj

/* The program defines `y`, which has `width` columns on each pair. */
#define ON_PAIRS(program, width, ...)                                                                        \
    do {                                                                                                     \
        double expected[SAMPLE_PAIRS][WIDEST] = {{0}};                                                       \
        for (int pair = 0; pair < SAMPLE_PAIRS; pair++)                                                      \
            for (int k = 0; k < (width); k++) {                                                              \
                NAME_PAIR(pair);                                                                             \
                expected[pair][k] = (__VA_ARGS__);                                                           \
            }                                                                                                \
        check(program, true, width, expected);                                                               \
    } while (0)

/* `y` is on atoms: `total` starts at `start` and becomes the last argument for each pair in turn. */
#define ON_ATOMS(program, width, start, ...)                                                                 \
    do {                                                                                                     \
        double expected[SAMPLE_ATOMS][WIDEST] = {{0}};                                                       \
        for (int atom = 0; atom < SAMPLE_ATOMS; atom++)                                                      \
            for (int k = 0; k < (width); k++) {                                                              \
                double total = (start);                                                                      \
                for (int pair = 0; pair < SAMPLE_PAIRS; pair++) {                                            \
                    NAME_PAIR(pair);                                                                         \
                    total = (__VA_ARGS__);                                                                   \
                }                                                                                            \
                expected[atom][k] = total;                                                                   \
            }                                                                                                \
        check(program, false, width, expected);                                                              \
    } while (0)

#define EACH(call, ...) ON_PAIRS("y = " call, 3, __VA_ARGS__)
#define ONE(call, ...) ON_PAIRS("y = " call, 1, __VA_ARGS__)
#define COLUMNS(call, width, ...) ON_PAIRS("y = " call, width, (double[width]){__VA_ARGS__}[k])

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static double clip(double x, double low, double high) { return fmin(fmax(x, low), high); }

static void functions(void **state) {
    (void)state;
    EACH("Abs(v)", fabs(x));
    EACH("Acos(v)", acos(x));
    EACH("Acosh(Add(v, 3.0))", acosh(x + 3));
    EACH("Asin(v)", asin(x));
    EACH("Asinh(Mul(v, 1.0e6))", asinh(1e6 * x));
    EACH("Atan(v)", atan(x));
    EACH("Atanh(v)", atanh(x));
    EACH("Ceil(Mul(v, 3.0))", ceil(3 * x));
    EACH("Cos(v)", cos(x));
    EACH("Cosh(v)", cosh(x));
    EACH("Erf(v)", erf(x));
    EACH("Exp(v)", exp(x));
    EACH("Floor(Mul(v, 3.0))", floor(3 * x));
    EACH("Log(Abs(v))", log(fabs(x)));
    EACH("Neg(v)", -x);
    EACH("Reciprocal(v)", 1 / x);
    EACH("Round(Mul(v, 3.0))", rint(3 * x));
    EACH("Mul(a, Round([0.5, 1.5, -2.5]))", a * rint(k == 2 ? -2.5 : k + 0.5));
    EACH("Sign(v)", copysign(1, x));
    EACH("Sin(v)", sin(x));
    EACH("Sinh(v)", sinh(x));
    EACH("Sqrt(Abs(v))", sqrt(fabs(x)));
    EACH("Tan(v)", tan(x));
    EACH("Tanh(v)", tanh(x));
}

static void activations(void **state) {
    (void)state;
    EACH("Celu(v, alpha=2.0)", x > 0 ? x : 2 * expm1(x / 2));
    EACH("Clip(v, -0.3, 0.5)", clip(x, -0.3, 0.5));
    EACH("Clip(v, _, 0.5)", fmin(x, 0.5));
    EACH("Dropout(v, 0.5)", x);
    EACH("Elu(v, alpha=0.5)", x > 0 ? x : 0.5 * expm1(x));
    EACH("Gelu(v)", x * (1 + erf(x / sqrt(2))) / 2);
    EACH("Gelu(v, approximate='tanh')", x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2);
    EACH("HardSigmoid(Mul(v, 4.0))", clip(0.2F * 4 * x + 0.5, 0, 1));
    EACH("HardSwish(Mul(v, 4.0))", 4 * x * clip(4 * x / 6 + 0.5, 0, 1));
    EACH("LeakyRelu(v)", x > 0 ? x : 0.01F * x);
    EACH("Mish(v)", x * tanh(log1p(exp(x))));
    EACH("PRelu(v, [1.0, 2, 3])", x > 0 ? x : (k + 1) * x);
    EACH("Relu(v)", fmax(x, 0));
    EACH("Selu(v)", 1.05070102214813232421875 * (x > 0 ? x : 1.67326319217681884765625 * expm1(x)));
    EACH("Sigmoid(v)", sigmoid(x));
    EACH("Softplus(v)", log1p(exp(x)));
    EACH("Softsign(v)", x / (1 + fabs(x)));
    EACH("Swish(v, alpha=2.0)", x * sigmoid(2 * x));
}

static void arithmetic(void **state) {
    (void)state;
    EACH("Sub(Mul(v, a), Div(b, Add(v, 2.0)))", x * a - b / (x + 2));
    EACH("Sum(v, a, 1.0)", x + a + 1);
    EACH("Mean(v, a, b)", (x + a + b) / 3);
    EACH("Max(v, a, 0.1)", fmax(fmax(x, a), 0.1));
    EACH("Min(v, a, 0.1)", fmin(fmin(x, a), 0.1));
    EACH("Pow(v, [2.0, 3, -2])", pow(x, k == 2 ? -2 : k + 2));
    EACH("Pow(Abs(v), a)", pow(fabs(x), a));
    EACH("Mod(v, 0.35, fmod=1)", fmod(x, 0.35));
    EACH("CastLike(Cast(Mul(v, 3.0), to=7), v)", trunc(3 * x));
    EACH("Cast(Relu(v), to=9)", x > 0);
}

static void logic(void **state) {
    (void)state;
    EACH("Less(v, a)", x < a);
    EACH("LessOrEqual(v, a)", x <= a);
    EACH("Greater(v, a)", x > a);
    EACH("GreaterOrEqual(v, a)", x >= a);
    EACH("Not(Equal(v, a))", k != 0);
    EACH("And(Less(v, 0.0), Less(a, b))", x < 0 && a < b);
    EACH("Or(Less(v, 0.0), Less(a, b))", x < 0 || a < b);
    EACH("Xor(Less(v, 0.0), Less(a, b))", (x < 0) != (a < b));
    EACH("IsNaN(Log(v))", x < 0);
    EACH("IsInf(Exp(Mul(v, 1.0e6)))", x > 0);
    EACH("Where(Greater(v, 0.0), Log(v), a)", x > 0 ? log(x) : a);
}

static void integers_are_exact(void **state) {
    (void)state;
    ONE("Div(Sub(zi, 7), 3)", trunc((zi - 7) / 3.0));
    ONE("Div(Mul(zi, 49), Mul(zj, 49))", trunc((double)zi / zj));
    ONE("Mod(Sub(zj, 7), 4)", (zj + 1) % 4);
    ONE("Mod(Sub(zj, 7), 4, fmod=1)", (zj - 7) % 4);
    ONE("Floor(Div(Cast(Mul(zi, 49), to=11), 49.0))", zi);
    for (int stride = 2; stride < 60; stride++) {
        char program[200];
        snprintf(program, sizeof program, "y = Equal(Sub(Add(Mul(zi, %d), zj), zj), Mul(zi, %d))", stride,
                 stride);
        double ones[SAMPLE_PAIRS][WIDEST] = {{1}, {1}, {1}, {1}, {1}, {1}, {1}, {1}, {1}};
        check(program, true, 1, ones);
    }
}

static void reductions(void **state) {
    (void)state;
    ONE("ReduceSum(v, [1])", a + b + c);
    ONE("ReduceMean(v, axes=[-1], keepdims=0)", (a + b + c) / 3);
    ONE("ReduceMax(v, [1])", fmax(a, fmax(b, c)));
    ONE("ReduceMin(v, [1])", fmin(a, fmin(b, c)));
    ONE("ReduceProd(v, [1])", a * b * c);
    ONE("ReduceL1(v, [1])", fabs(a) + fabs(b) + fabs(c));
    ONE("ReduceL2(v, [1])", sqrt(a * a + b * b + c * c));
    ONE("ReduceSumSquare(v, [1])", a * a + b * b + c * c);
    ONE("ReduceLogSum(Abs(v), [1])", log(fabs(a) + fabs(b) + fabs(c)));
    ONE("ReduceLogSumExp(v, [1])", log(exp(a) + exp(b) + exp(c)));
    ONE("ArgMax(v, axis=1)", a > fmax(b, c) ? 0 : b > c ? 1 : 2);
    ONE("ArgMin(Concat(a, b, a, axis=1), axis=1, select_last_index=1)", a < b ? 2 : 1);
    ONE("Where(ReduceMax(Less(Slice(v, [0], [0], [1]), 0.0), [1]), a, b)", b);
    EACH("ReduceSum(v, noop_with_empty_axes=1)", x);
    COLUMNS("CumSum(v, 1)", 3, a, a + b, a + b + c);
    COLUMNS("CumSum(v, -1, exclusive=1, reverse=1)", 3, b + c, c, 0);
}

static double standardized(const double *v, int k, double epsilon) {
    double mean = (v[0] + v[1] + v[2]) / 3, variance = 0;
    for (int i = 0; i < 3; i++) variance += (v[i] - mean) * (v[i] - mean) / 3;
    return (v[k] - mean) / sqrt(variance + epsilon);
}

static void normalisations(void **state) {
    (void)state;
    EACH("Softmax(v)", exp(x) / (exp(a) + exp(b) + exp(c)));
    EACH("LogSoftmax(v)", x - log(exp(a) + exp(b) + exp(c)));
    EACH("LpNormalization(v)", x / sqrt(a * a + b * b + c * c));
    EACH("LpNormalization(v, p=1)", x / (fabs(a) + fabs(b) + fabs(c)));
    EACH("LayerNormalization(v, [1.0, 2, 3], [0.0, 1, 2])", standardized(v, k, 1e-5F) * (k + 1) + k);
    EACH("RMSNormalization(v, [1.0, 2, 3], epsilon=0.5)",
         (k + 1) * x / sqrt((a * a + b * b + c * c) / 3 + 0.5));
    EACH("InstanceNormalization(Unsqueeze(v, [1]), [2.0], [1.0], epsilon=0.5)",
         2 * standardized(v, k, 0.5) + 1);
    EACH("BatchNormalization(v, [1.0, 2, 3], [0.0, 1, 2], [0.5, 0.5, 0.5], [3.0, 3, 3], epsilon=1.0)",
         (x - 0.5) / 2 * (k + 1) + k);
}

static void products(void **state) {
    (void)state;
    COLUMNS("MatMul(v, [[1.0, 2], [3, 4], [5, 0]])", 2, a + 3 * b + 5 * c, 2 * a + 4 * b);
    COLUMNS("Gemm(v, [[1.0, 2, 3], [4, 5, 6]], [1.0, 2], transB=1, alpha=2.0, beta=3.0)", 2,
            2 * (a + 2 * b + 3 * c) + 3, 2 * (4 * a + 5 * b + 6 * c) + 6);
    ON_PAIRS("y = MatMul(Unsqueeze(v, [2]), Unsqueeze(Sin(v), [1]))", 9, v[k / 3] * sin(x));
    ON_PAIRS("y = Einsum(v, Sin(v), equation='...j,...i')", 9, sin(v[k / 3]) * x);
    ONE("Einsum(Einsum(v, Sin(v), equation='pi,pj->pij'), equation='pii->p')",
        a * sin(a) + b * sin(b) + c * sin(c));
    ON_PAIRS("w = Range(0.0, 8.0, 1.0); h = Sin(Mul(a, w));"
             "y = MatMul(h, Cast(Equal(Mod(Unsqueeze(w, [1]), 4.0, fmod=1), Range(0.0, 4.0, 1.0)), to=11))",
             4, sin(k * a) + sin((k + 4) * a));
}

static void layouts(void **state) {
    (void)state;
    COLUMNS("Concat(c, Identity(v), a, axis=-1)", 5, c, a, b, c, a);
    COLUMNS("Slice(v, [-1], [-9], [1], [-2])", 2, c, a);
    COLUMNS("Tile(v, [1, 2])", 6, a, b, c, a, b, c);
    COLUMNS("Flatten(Expand(Unsqueeze(v, [-1]), [1, 1, 2]))", 6, a, a, b, b, c, c);
    COLUMNS("Transpose(Reshape(Concat(v, Neg(v), axis=1), [0, 2, 3]), perm=[0, 2, 1])", 6, a, -a, b, -b, c,
            -c);
    COLUMNS("Pad(v, [0, 2, 0, -1], 7.0)", 4, 7, 7, a, b);
    COLUMNS("Gather(v, [2, -3], axis=1)", 2, c, a);
    COLUMNS("GatherElements(v, Expand([[1, 1, 0]], Shape(v)), axis=1)", 3, b, b, a);
    COLUMNS("ScatterElements(v, Expand([[2]], Shape(a)), a, axis=1)", 3, a, b, a);
    ON_PAIRS("p, y = Split(v, [1, 2], axis=1)", 2, v[k + 1]);
    ON_PAIRS("y = Trilu(Tile(Unsqueeze(v, [1]), [1, 3, 1]), 1)", 9, k % 3 > k / 3 ? x : 0);
    ON_PAIRS("y = Trilu(Tile(Unsqueeze(v, [1]), [1, 3, 1]), upper=0)", 9, k % 3 <= k / 3 ? x : 0);
    ON_PAIRS("y = Mul(Unsqueeze(v, [1]), EyeLike(ConstantOfShape([2, 3]), k=1))", 6,
             k % 3 == k / 3 + 1 ? x : 0);
    ONE("Mul(Squeeze(a, [1]), Constant(value_float=2.5))", 2.5 * a);
    ON_PAIRS("y = OneHot(Sub(zj, 2), 13, [0.5, 2])", 13, k == (zj + 11) % 13 ? 2 : 0.5);
}

static void rows_on_other_axes(void **state) {
    (void)state;
    COLUMNS("Transpose(MatMul([[1.0, 2, 3], [0, 1, 0]], Transpose(v)))", 2, a + 2 * b + 3 * c, b);
    EACH("Transpose(Gather(Transpose(s), neighbors, axis=1))", summed(j, k));
    EACH("Gather(s, Gather(Concat(Unsqueeze(centers, [0]), Unsqueeze(neighbors, [0]), axis=0), 1))",
         summed(j, k));
    EACH("Sin(Reshape(v, [-1]))", sin(x));
    EACH("Add(ConstantOfShape(Mul(Shape(centers), 3)), Reshape(v, [-1]))", x);
    EACH("Transpose(Reshape(Add(ConstantOfShape(Mul(Shape(zi), 3)), Reshape(Transpose(v), [-1])), [3, -1]))",
         x);
    EACH("Reshape(v, Concat(Div(Unsqueeze(Size(v), [0]), 3), [3], axis=0))", x);
    ON_PAIRS("y = MatMul(Reshape(v, [-1, 1]), [[1.0, 2]])", 6, v[k / 2] * (k % 2 + 1));
    ON_PAIRS("p, y = Split(Concat(v, Sin(v), axis=0), axis=0, num_outputs=2)", 3, sin(x));
}

#define ZEROS(width) "ConstantOfShape(Concat(Shape(numbers), [" #width "], axis=0))"
#define KIND(z) "Gather([0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 2], " z ")"

static int kind(int number) { return (number > 1) + (number > 6); }

static void gathers_and_scatters(void **state) {
    (void)state;
    EACH("GatherND(s, Unsqueeze(neighbors, [1]))", summed(j, k));
    EACH("GatherElements(s, Expand(Unsqueeze(centers, [1]), [1, 3]))", summed(i, k));
    ON_ATOMS("y = segment_sum(v, neighbors)", 3, 0, total + (j == atom ? x : 0));
#define SCATTER(updates, how)                                                                                \
    "y = ScatterElements(Add(" ZEROS(3) ", 0.1), Expand(Unsqueeze(centers, [1]), [1, 3]), " updates          \
                                        ", reduction='" how "')"
    ON_ATOMS(SCATTER("v", "add"), 3, 0.1, total + (i == atom ? x : 0));
    ON_ATOMS(SCATTER("Neg(v)", "max"), 3, 0.1, i == atom ? fmax(total, -x) : total);
    ON_ATOMS(SCATTER("v", "min"), 3, 0.1, i == atom ? fmin(total, x) : total);
    ON_ATOMS(SCATTER("Expand(7.0, Shape(v))", "none"), 3, 0.1, i == atom ? 7 : total);
    ON_PAIRS("row = Unsqueeze(Range(0, Size(centers), 1), [1]);"
             "y = ScatterND(v, Concat(row, Expand(1, Shape(row)), axis=1), Squeeze(c))",
             3, k ? c : a);
}

static void indices_by_element(void **state) {
    (void)state;
    ONE("GatherElements(v, Unsqueeze(" KIND("zj") ", [1]), axis=1)", v[kind(zj)]);
    ONE("Gather(Sqrt(Range(0.0, 300.0, 1.0)), Add(Mul(zi, 17), zj))", sqrt(17 * zi + zj));
    ONE("Gather(Sqrt(Range(0.0, 15.0, 1.0)), Min(zi, zj))", sqrt(fmin(zi, zj)));
    ON_PAIRS("y = GatherND(Reshape(Sqrt(Range(0.0, 450.0, 1.0)), [15, 15, 2]),"
             "Concat(Unsqueeze(zi, [1]), Unsqueeze(zj, [1]), axis=1))",
             2, sqrt(30 * zi + 2 * zj + k));
    ON_PAIRS("y = OneHot(Add(Mul(" KIND("zi") ", 3), " KIND("zj") "), 9, [0.0, 1])", 9,
             k == 3 * kind(zi) + kind(zj));
    ONE("Gather(Reshape(s, [-1]), Add(Mul(neighbors, 3), " KIND("zi") "))", summed(j, kind(zi)));
    ONE("Gather(Reshape(s, [-1]), Gather(Add(Mul(Range(0, Size(numbers), 1), 3), " KIND(
            "numbers") "), neighbors))",
        summed(j, kind(zj)));
    ON_ATOMS(
        "slot = Add(Mul(centers, 3), " KIND(
            "zj") ");"
                  "y = ScatterND(Reshape(" ZEROS(9) ", [-1, 3]), Unsqueeze(slot, [1]), v, reduction='add')",
        9, 0, total + (i == atom && kind(zj) == k / 3 ? x : 0));
}

static void whole_systems(void **state) {
    (void)state;
    ON_ATOMS("y = Sub(s, ReduceMean(s, [0]))", 3, summed(atom, k), total - x / SAMPLE_ATOMS);
    ON_ATOMS("y = Expand(ReduceMax(v, [0]), Shape(s))", 3, -INFINITY, fmax(total, x));
    ON_ATOMS("y = Expand(Einsum(v, v, equation='pk,pk->k'), Shape(s))", 3, 0, total + x * x);
    EACH("Div(v, Cast(Sub(Size(numbers), 1), to=11))", x / (SAMPLE_ATOMS - 1));
    EACH("Mul(v, Cast(Div(Size(centers), 2), to=11))", x * floor(SAMPLE_PAIRS / 2.0));
}

/* `y` is on atoms: the last argument is what each triplet adds, whose pairs are `p` and `q`. */
#define ON_TRIPLETS(program, width, ...)                                                                     \
    do {                                                                                                     \
        double expected[SAMPLE_ATOMS][WIDEST] = {{0}};                                                       \
        for (int triplet = 0; triplet < SAMPLE_TRIPLETS; triplet++)                                          \
            for (int k = 0; k < (width); k++) {                                                              \
                const int p = sample_first[triplet], q = sample_second[triplet];                             \
                const int zk = sample_numbers[sample_neighbors[q]];                                          \
                NAME_PAIR(p);                                                                                \
                (void)zk;                                                                                    \
                expected[i][k] += (__VA_ARGS__);                                                             \
            }                                                                                                \
        check("owner = Gather(centers, first); z1 = Gather(zj, first); z2 = Gather(zj, second);"             \
              "t = Mul(Gather(Squeeze(a, [1]), first), Gather(Squeeze(b, [1]), second));" program,           \
              false, width, expected);                                                                       \
    } while (0)

static void triplets(void **state) {
    (void)state;
#define PRODUCT (a * sample_vectors[q][1])
    ON_TRIPLETS("y = segment_sum(t, owner)", 1, PRODUCT);
    ON_TRIPLETS("y = segment_sum(Mul(t, Gather(Sqrt(Range(0.0, 3375.0, 1.0)),"
                "Add(Mul(Gather(zi, first), 225), Add(Mul(z1, 15), z2)))), owner)",
                1, PRODUCT * sqrt(225 * zi + 15 * zj + zk));
    ON_TRIPLETS("couple = Gather([0, 1, 2, 1, 3, 4, 2, 4, 5], Add(Mul(" KIND("z1") ", 3), " KIND(
                    "z2") "));"
                          "y = ScatterElements(Reshape(" ZEROS(
                              6) ", [-1]), Add(Mul(owner, 6), couple), t, reduction='add')",
                6, k == (int[]){0, 1, 2, 1, 3, 4, 2, 4, 5}[3 * kind(zj) + kind(zk)] ? PRODUCT : 0);
    ON_TRIPLETS("y = segment_sum(Mul(t, ReduceSum(Expand(1.0, Shape(t)))), owner)", 1,
                SAMPLE_TRIPLETS * PRODUCT);
}

/* As JAX writes a gather and a segment sum. */
static void range_checks_fold(void **state) {
    (void)state;
    EACH("Gather(s, Where(Less(Cast(neighbors, to=6), 0), Add(neighbors, Size(numbers)), neighbors))",
         summed(j, k));
    EACH("Gather(s, Clip(neighbors, 0, Sub(Size(numbers), 1)))", summed(j, k));
    ON_ATOMS("kept = Reshape(NonZero(And(GreaterOrEqual(centers, 0), LessOrEqual(centers, Sub(Size(numbers), "
             "1)))),"
             "[-1]); y = segment_sum(Gather(v, kept), Gather(centers, kept))",
             3, 0, total + (i == atom ? x : 0));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions),
        cmocka_unit_test(activations),
        cmocka_unit_test(arithmetic),
        cmocka_unit_test(logic),
        cmocka_unit_test(integers_are_exact),
        cmocka_unit_test(reductions),
        cmocka_unit_test(normalisations),
        cmocka_unit_test(products),
        cmocka_unit_test(layouts),
        cmocka_unit_test(rows_on_other_axes),
        cmocka_unit_test(gathers_and_scatters),
        cmocka_unit_test(indices_by_element),
        cmocka_unit_test(whole_systems),
        cmocka_unit_test(triplets),
        cmocka_unit_test(range_checks_fold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
