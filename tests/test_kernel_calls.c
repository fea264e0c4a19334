/* Tests what a kernel's caller sees: exact Jacobians, refusals with their places, and faults that change
 * nothing. */
#include "base/text.h"

#include "support/compiled_program.h"
#include "support/kernel_rig.h"

#include <stdio.h>
#include <stdlib.h>

#define HEAD "__global__ void k(float *y, const float *x, const int *at, int n) {\n" RIG_THREAD

static const char DIFFUSION[] =
    HEAD "if (i < n) y[i] = (i > 0 ? x[i - 1] : 0) + (i < n - 1 ? x[i + 1] : 0) - 2 * x[i];\n}";

enum { LENGTH = 1000 };

typedef struct {
    float y[LENGTH], x[LENGTH];
    int32_t at[LENGTH];
    int64_t n;
    gradyn_tensor tensors[4];
} Arguments;

static gradyn_tensors fill(Arguments *arguments, size_t length) {
    for (int i = 0; i < LENGTH; i++) {
        arguments->y[i] = 7;
        arguments->x[i] = (float)(i % 13);
        arguments->at[i] = i / 2;
    }
    arguments->n = (int64_t)length;
    arguments->tensors[0] = rig_array("y", GRADYN_TYPE_FLOAT32, length, arguments->y);
    arguments->tensors[1] = rig_array("x", GRADYN_TYPE_FLOAT32, length, arguments->x);
    arguments->tensors[2] = rig_array("at", GRADYN_TYPE_INT32, length, arguments->at);
    arguments->tensors[3] = rig_array("n", GRADYN_TYPE_INT64, 1, &arguments->n);
    return (gradyn_tensors){arguments->tensors, 4};
}

static void expect_words(const gradyn_error *error, gradyn_status status, const char *words,
                         const char *subject) {
    if (error->status != status || !strstr(error->message, words))
        fail_msg("%s\nexpected \"%s\", not %d: %s", subject, words, error->status, error->message);
}

static void a_stencil_has_its_exact_jacobian(void **state) {
    compiled_require(*state);
    gradyn_kernel *kernel = rig_kernel(DIFFUSION, ((const Device *)*state)->name);
    float *matrix = malloc(sizeof *matrix * LENGTH * LENGTH);
    const size_t lengths[] = {LENGTH, 0, 1, 2, 131};
    for (size_t i = 0; i < 2 * COUNT_OF(lengths); i++) {
        size_t n = lengths[i / 2];
        Arguments arguments;
        gradyn_tensor jacobian = {NULL,
                                  GRADYN_TYPE_FLOAT32,
                                  2,
                                  {(int64_t)n, (int64_t)n},
                                  memset(matrix, 1, sizeof *matrix * n * n)};
        assert_int_equal(
            gradyn_kernel_jacobian(kernel, n + 24, fill(&arguments, n), "y", "x", i % 2, &jacobian, NULL),
            GRADYN_OK);
        for (size_t at = 0; at < n * n; at++) {
            long apart = labs((long)(at / n) - (long)(at % n));
            assert_true(matrix[at] == (apart ? apart == 1 : -2));
        }
        assert_true(arguments.y[0] == 7);
    }
    gradyn_kernel_info info = {.struct_size = sizeof info};
    assert_int_equal(gradyn_kernel_describe(kernel, &info, NULL), GRADYN_OK);
    assert_true(info.compiles <= 2 && info.parameters.count == 4 && info.outputs.count == 1);
    assert_string_equal(info.outputs.items[0].name, "y");
    free(matrix);
    gradyn_kernel_free(kernel);
}

/* One kernel holds them all, and `n` picks the fault. */
static void faults_name_their_place_and_change_nothing(void **state) {
    static const char *const words[] = {("test.cu:4:17: thread 99 uses an index outside 'x', which has 100 "
                                         "elements\n  if (n == 0) v = x[i + 1];\n                  ^"),
                                        "test.cu:5:17: thread 0 uses an index outside 'x'",
                                        "thread 6 uses an index outside this array",
                                        "thread 7 divides an integer by zero",
                                        "would not end this loop",
                                        "is set a second time",
                                        "use atomicAdd",
                                        "reads an element that another thread"};
    compiled_require(*state);
    gradyn_kernel *kernel = rig_kernel(HEAD "float v = 1, t[3] = {1, 2, 3};\n"
                                            "if (n == 0) v = x[i + 1];\n"
                                            "if (n == 1) v = x[at[i] - 1];\n"
                                            "if (n == 2) v = t[at[i]];\n"
                                            "if (n == 3) v = 5 / (i - 7);\n"
                                            "if (n == 4) for (int k = 0; k < 9; k += at[i]) v += 1;\n"
                                            "int j = n == 5 || n == 7 ? at[i] : i;\n"
                                            "if (n == 7) v = y[j];\n"
                                            "if (n != 7 || i % 2) y[j] = v;\n}",
                                       ((const Device *)*state)->name);
    gradyn_kernel *adder = rig_kernel(HEAD "y[at[i]] += x[i];\n}", ((const Device *)*state)->name);
    for (size_t fault = 0; fault <= COUNT_OF(words); fault++) {
        Arguments arguments;
        gradyn_tensors tensors = fill(&arguments, 100);
        arguments.n = (int64_t)fault;
        gradyn_error error = {0};
        gradyn_kernel_run(fault == 6 ? adder : kernel, 100, tensors, &error);
        bool sound = fault == COUNT_OF(words);
        expect_words(&error, sound ? GRADYN_OK : GRADYN_BAD_ARGUMENT, sound ? "" : words[fault], "a run");
        for (size_t i = 0; i < LENGTH; i++) assert_true(arguments.y[i] == (sound && i < 100 ? 1 : 7));
        if (fault > 1) continue;
        gradyn_tensor gradient = rig_array("x", GRADYN_TYPE_FLOAT32, 100, arguments.y + 100);
        gradyn_kernel_vjp(kernel, 100, tensors, (gradyn_tensors){tensors.items, 1},
                          (gradyn_tensors){&gradient, 1}, &error);
        expect_words(&error, GRADYN_BAD_ARGUMENT, words[fault], "a gradient");
    }
    gradyn_kernel_free(adder);
    gradyn_kernel_free(kernel);
}

static void wrong_arguments_are_refused(void **state) {
    (void)state;
    static const char *const words[] = {"'n' is missing",
                                        "'x' is float64, but its parameter is float32",
                                        "'y' and the argument 'x' overlap",
                                        "cannot hold",
                                        "'z' is not among",
                                        "must be one number",
                                        "not aligned",
                                        "more than the limit"};
    gradyn_kernel *kernel = rig_kernel(DIFFUSION, "cpu");
    Arguments arguments;
    gradyn_error error;
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        gradyn_tensors tensors = fill(&arguments, 10);
        tensors.count -= i == 0;
        if (i == 1) arguments.tensors[1].type = GRADYN_TYPE_FLOAT64;
        if (i == 2) arguments.tensors[1].data = arguments.y + 9;
        if (i == 3) arguments.n = (int64_t)1 << 31;
        if (i == 4) arguments.tensors[0].name = "z";
        if (i == 5) arguments.tensors[3].shape[0] = 0;
        if (i == 6) arguments.tensors[1].data = (char *)arguments.x + 1;
        gradyn_kernel_run(kernel, i == 7 ? SIZE_MAX : 10, tensors, &error);
        expect_words(&error, GRADYN_BAD_ARGUMENT, words[i], "arguments");
    }
    gradyn_tensors tensors = fill(&arguments, 10), none = {0};
    gradyn_kernel_vjp(kernel, 10, tensors, none, (gradyn_tensors){tensors.items + 2, 1}, &error);
    expect_words(&error, GRADYN_BAD_ARGUMENT, "integers", "a gradient");
    gradyn_kernel_vjp(kernel, 10, tensors, (gradyn_tensors){tensors.items + 1, 1}, none, &error);
    expect_words(&error, GRADYN_BAD_ARGUMENT, "does not write", "a cotangent");
    gradyn_kernel_vjp(kernel, 10, tensors, none, (gradyn_tensors){tensors.items + 1, 1}, &error);
    expect_words(&error, GRADYN_BAD_ARGUMENT, "and the result 'x' overlap", "a gradient");
    gradyn_kernel_free(kernel);
}

/* The place is marked with a dollar sign. */
static void what_is_outside_the_subset_is_refused(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {HEAD "$__shared__ float t[32];\n}", "shared memory"},
        {HEAD "extern $__shared__ float t[];\n}", "shared memory"},
        {HEAD "y[i] = 1; $__syncthreads();\n}", "barriers"},
        {HEAD "\t$while (i < n) i++;\n}", "a while loop"},
        {"__device__ int f(int v) { return v ? $f(v - 1) : 0; }\n" HEAD "y[i] = f(n);\n}", "recursion"},
        {HEAD "y[i] = $y[i + 1];\n}", "another thread"},
        {HEAD "y[i] = $y[at[i]];\n}", "another thread"},
        {HEAD "y[i] = $y[0];\n}", "another thread"},
        {HEAD "atomicAdd(y + at[i], 1); float v = $y[i];\n}", "add to"},
        {HEAD "y[i] = $atomicMax(y, 1);\n}", "atomicAdd is"},
        {HEAD "float v = 1; for (int k = 0; k < n; k++) $v *= x[k]; y[i] = v;\n}",
         "from one iteration to the next"},
        {HEAD "float v = 1; for (int k = 0; k < n; k++) v += $v * x[k]; y[i] = v;\n}",
         "from one iteration to the next"},
        {HEAD
         "float v = 1, s = 0; for (int k = 0; k < n; k++) { if (x[k] > 0) v = 2; s += $v; } y[i] = s;\n}",
         "to the next"},
        {HEAD "float v = 1; for (int k = 0; k < n; k++) v = x[k]; y[i] = $v;\n}", "may only add"},
        {HEAD "for (int k = 0; k < $n; k++) n--;\n}", "to the next"},
        {HEAD "$for (int k = 0; k < n; k++) k++;\n}", "only its step"},
        {HEAD "for (int k = 0; k < n; k++) if (x[k] > 0) $break;\n}", "cannot break"},
        {HEAD "for (int k = 0; k < n; k++) if (x[k] > 0) $return;\n}", "left by return"},
        {HEAD "$for (int k = 1; k < n; k *= 2) y[i] += 1;\n}", "cannot be unrolled"},
        {HEAD "$for (;;) {}\n}", "cannot be unrolled"},
        {"__global__ void k(float *y) { y[$blockIdx.x] = 1; }", "size of a block"},
        {HEAD "y[threadIdx.$y] = 1;\n}", "along x"},
        {HEAD "$x[i] = 1;\n}", "const"},
        {HEAD "float v; y[i] = $v;\n}", "before it is set"},
        {HEAD "float v[2] = {0}; y[i] = $v[2];\n}", "outside 'v'"},
        {HEAD "float v[$n];\n}", "must be a constant"},
        {HEAD "$float3 v;\n}", "vector types"},
        {HEAD "y[i] = $j0(1);\n}", "'j0' is no __device__ function"},
        {HEAD "y[i] = $scale;\n}", "not declared"},
        {"__constant__ float scale;\n" HEAD "y[i] = $scale;\n}", "make it a parameter"},
        {HEAD "y[i] = x[i] $% 2;\n}", "only integers"},
        {HEAD "y[i] = 1\n$}", "expected ';'"},
        {HEAD "$/* y[i] = 1;\n}", "does not end"},
        {"#define F(a, b) a\n" HEAD "y[i] = $F(1);\n}", "takes 2 arguments"},
        {"#$if A\n" HEAD "}", "no #endif"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[400], place[40], caret[200];
        const char *mark = strchr(cases[i][0], '$'), *line = cases[i][0];
        int number = 1;
        for (const char *at = line; at < mark; at++)
            if (*at == '\n') number++, line = at + 1;
        snprintf(text, sizeof text, "%.*s%s", (int)(mark - cases[i][0]), cases[i][0], mark + 1);
        snprintf(place, sizeof place, "<kernel>:%d:%d: ", number, (int)(mark - line) + 1);
        snprintf(caret, sizeof caret, "\n  %*s^", (int)(mark - line), "");
        gradyn_kernel *kernel;
        gradyn_error error = {0};
        gradyn_kernel_create(text, "k", NULL, NULL, &kernel, &error);
        const char *wanted[] = {cases[i][1], place, caret};
        for (size_t j = 0; j < COUNT_OF(wanted); j++) expect_words(&error, GRADYN_BAD_MODEL, wanted[j], text);
    }
}

static void huge_texts_are_refused(Bench *bench) {
    static const char *const cases[][4] = {
        {HEAD "y[i] = ", "(", "1", "nested more deeply"},
        {HEAD "y[i] = 1", " + x[i]", ";}", "nested more deeply"},
        {HEAD "float v = x[i];", "for (int k = 0; k < 60; k++) v = sin(v);", "y[i] = v;}", "too large"},
        {"#define A(x) x x x x\n#define B(x) A(A(A(A(x))))\n", "B(B(B(;)))", "", "tokens"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Text text = {.arena = bench->arena};
        for (int part = 0; part < 5002; part++) text_add(&text, "%s", cases[i][(part > 0) + (part > 5000)]);
        for (int part = 0; !i && part <= 5000; part++) text_add(&text, part < 5000 ? ")" : ";}");
        gradyn_kernel *kernel;
        gradyn_error error = {0};
        gradyn_kernel_create(text.bytes, NULL, NULL, NULL, &kernel, &error);
        expect_words(&error, GRADYN_BAD_MODEL, cases[i][3], cases[i][1]);
    }
}

static void host_code_and_both_spellings_are_taken(void **state) {
    (void)state;
    static const char text[] =
        "\xef\xbb\xbf#include <hip/hip_runtime.h>\r\nusing real = float;\r\nstruct Unused { int a; };\r\n"
        "template <class T> T twice(T v) { return v + v; }\r\nnamespace lib {\r\nconstexpr real HALF = "
        "0.5f;\r\n"
        "__device__ __forceinline__ void halve(real &v, const real &by = HALF);\r\n"
        "__host__ __device__ void halve(real &v, const real &by) { v *= by; }\r\n}\r\n"
        "__global__ void other() {}\r\n"
        "extern \"C\" __global__ void __launch_bounds__(256) k(real *__restrict__ y, const real x[], const "
        "int *at, int n) {\r\n"
        "  const auto i = hipBlockDim_x * hipBlockIdx_x + hipThreadIdx_x;\r\n  real s, c;\r\n  sincosf(0, "
        "&s, &c);\r\n"
        "  if (i < n) halve(y[i], HALF * static_cast<real>(__ldg(x + i)) + s * c);\r\n}\r\n"
        "int main() { k<<<1, 2>>>(0, 0, 0, '}'); puts(\"{\"); }\r\n";
    gradyn_kernel *kernel;
    gradyn_error error = {0};
    gradyn_kernel_create(text, NULL, NULL, NULL, &kernel, &error);
    expect_words(&error, GRADYN_BAD_MODEL, "one must be named", text);
    if (gradyn_kernel_create(text, "k", NULL, NULL, &kernel, &error)) fail_msg("%s", error.message);
    Arguments arguments;
    assert_int_equal(gradyn_kernel_run(kernel, 16, fill(&arguments, 9), NULL), GRADYN_OK);
    assert_true(arguments.y[8] == 28 && arguments.y[9] == 7);
    gradyn_kernel_free(kernel);
}

int main(void) {
    /* These are tests of gradyn's own parser, whose refusals clang would take over. */
    setenv("GRADYN_CLANG", "no-such-program", 1);
    const struct CMUnitTest tests[] = {
        {"exact Jacobian, cpu", a_stencil_has_its_exact_jacobian, NULL, NULL, (void *)&device_cpu},
        {"exact Jacobian, opencl", a_stencil_has_its_exact_jacobian, NULL, NULL, (void *)&device_opencl},
        {"exact Jacobian, cuda", a_stencil_has_its_exact_jacobian, NULL, NULL, (void *)&device_cuda},
        {"faults, cpu", faults_name_their_place_and_change_nothing, NULL, NULL, (void *)&device_cpu},
        {"faults, opencl", faults_name_their_place_and_change_nothing, NULL, NULL, (void *)&device_opencl},
        cmocka_unit_test(wrong_arguments_are_refused),
        cmocka_unit_test(what_is_outside_the_subset_is_refused),
        BENCH_TEST(huge_texts_are_refused),
        cmocka_unit_test(host_code_and_both_spellings_are_taken),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
