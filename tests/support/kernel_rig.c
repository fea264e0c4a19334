/* Holding a kernel against the same text built by the C compiler. */
#include "base/text.h"
#include "runtime/cpu/cc.h"

#include "support/kernel_rig.h"

#include <stdlib.h>

/* y, z, x and a, one after another. The first two are the outputs. */
enum { OUTPUTS = 2 * RIG_LENGTH, REALS = 3 * RIG_LENGTH + 1, BLOCK = 4 };

static const char HOST[] =
    "#include <math.h>\n#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n"
    "#define __global__ static\n#define __device__\n#define __host__\n#define __constant__ static const\n"
    "#define __forceinline__\n#define atomicAdd(place, value) (*(place) += (value))\n"
    "#define min(a, b) ((a) < (b) ? (a) : (b))\n#define max(a, b) ((a) > (b) ? (a) : (b))\n#define abs "
    "__builtin_abs\n"
    "static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;\n";
static const char DRIVER[] =
    "\nvoid launch(double *v, const int *index, unsigned threads) {\n"
    "blockDim.x = %d, gridDim.x = threads / blockDim.x;\n"
    "for (unsigned t = 0; t < threads; t++) {\nblockIdx.x = t / blockDim.x, threadIdx.x = t %% blockDim.x;\n"
    "k(v, v + %d, v + %d, index, v[%d], %d);\n}\n}\n";

typedef struct {
    Bench *bench;
    Rig rig;
    void (*launch)(double *reals, const int32_t *index, unsigned threads);
    gradyn_kernel *kernel;
    int32_t index[RIG_LENGTH], items;
} Check;

#define OK(call)                                                                                             \
    do {                                                                                                     \
        gradyn_error error;                                                                                  \
        if (call) fail_msg("seed %d: %s\n%s", (int)check->bench->seed, error.message, check->rig.text);      \
    } while (0)

gradyn_kernel *rig_kernel(const char *text, const char *device) {
    gradyn_options options = {.struct_size = sizeof options, .device = device};
    gradyn_kernel_options own = {sizeof own, 2, .file = "test.cu"};
    gradyn_kernel *kernel;
    gradyn_error error;
    if (gradyn_kernel_create(text, NULL, &options, &own, &kernel, &error))
        fail_msg("%s\n%s", error.message, text);
    return kernel;
}

gradyn_tensor rig_array(const char *name, gradyn_type type, size_t count, const void *data) {
    return (gradyn_tensor){name, type, 1, {(int64_t)count}, (void *)data};
}

/* The first `count` of y, z, x, a, index and n. */
static gradyn_tensors tensors(const Check *check, const double *reals, size_t count) {
    static const char *const names[] = {"y", "z", "x", "a"};
    gradyn_tensor *items = NEW(check->bench->arena, gradyn_tensor, 6);
    for (size_t i = 0; i < 4 && i < count; i++)
        items[i] = rig_array(names[i], GRADYN_TYPE_FLOAT64, i < 3 ? RIG_LENGTH : 1, reals + i * RIG_LENGTH);
    items[4] = rig_array("index", GRADYN_TYPE_INT32, RIG_LENGTH, check->index);
    items[5] = rig_array("n", GRADYN_TYPE_INT32, 1, &check->items);
    return (gradyn_tensors){items, count};
}

static double *moved(const Check *check, const double *reals, const double *direction, double step) {
    double *result = NEW(check->bench->arena, double, REALS);
    for (size_t i = 0; i < REALS; i++) result[i] = reals[i] + step * direction[i];
    return result;
}

static double *by_c(const Check *check, double *reals) {
    check->launch(reals, check->index, (unsigned)check->rig.threads);
    return reals;
}

/* Results begin as noise, so that an element that is left out shows. */
static double *gradient(const Check *check, const double *reals, const double *cotangents) {
    double *result = bench_numbers(check->bench, REALS, 100);
    OK(gradyn_kernel_vjp(check->kernel, check->rig.threads, tensors(check, reals, 6),
                         tensors(check, cotangents, 2), tensors(check, result, 4), &error));
    return result;
}

static double *difference(const double *plus, double *minus, double step) {
    for (size_t i = 0; i < REALS; i++) minus[i] = (plus[i] - minus[i]) / (2 * step);
    return minus;
}

static void expect(const Check *check, const char *what, const double *found, const double *expected,
                   size_t count, double tolerance) {
    expect_close(text_format(check->bench->arena, "seed %d, %s on %s", (int)check->bench->seed, what,
                             check->rig.device),
                 found, expected, count, tolerance, 1);
}

static void check_jacobians(const Check *check, const double *reals, const double *direction) {
    double *product = NEW(check->bench->arena, double, RIG_LENGTH);
    gradyn_tensors seeds = tensors(check, direction, 3);
    OK(gradyn_kernel_jvp(check->kernel, check->rig.threads, tensors(check, reals, 6),
                         (gradyn_tensors){seeds.items + 2, 1}, tensors(check, product, 1), &error));
    for (gradyn_mode mode = GRADYN_FORWARD; mode <= GRADYN_REVERSE; mode++) {
        double *matrix = bench_numbers(check->bench, (size_t)RIG_LENGTH * RIG_LENGTH, 100),
               found[RIG_LENGTH] = {0};
        gradyn_tensor jacobian = {NULL, GRADYN_TYPE_FLOAT64, 2, {RIG_LENGTH, RIG_LENGTH}, matrix};
        OK(gradyn_kernel_jacobian(check->kernel, check->rig.threads, tensors(check, reals, 6), "y", "x", mode,
                                  &jacobian, &error));
        for (size_t i = 0; i < (size_t)RIG_LENGTH * RIG_LENGTH; i++)
            found[i / RIG_LENGTH] += matrix[i] * direction[OUTPUTS + i % RIG_LENGTH];
        expect(check, "Jacobian", found, product, RIG_LENGTH, 1e-12);
    }
}

static void check_derivatives(const Check *check, const double *reals) {
    /* Differences of floats need a long step, and are rough. */
    const double step = check->rig.tolerance ? 3e-4 : 1e-7,
                 rough = check->rig.tolerance ? 1e3 * check->rig.tolerance : 1e-6;
    const double *direction = bench_numbers(check->bench, REALS, 1),
                 *cotangents = bench_numbers(check->bench, REALS, 1);
    double *tangents = bench_numbers(check->bench, REALS, 100),
           *products = bench_numbers(check->bench, REALS, 100);
    size_t threads = check->rig.threads;
    OK(gradyn_kernel_jvp(check->kernel, threads, tensors(check, reals, 6), tensors(check, direction, 4),
                         tensors(check, tangents, 2), &error));
    const double *plus = by_c(check, moved(check, reals, direction, step));
    expect(check, "jvp", tangents, difference(plus, by_c(check, moved(check, reals, direction, -step)), step),
           OUTPUTS, rough);

    const double *gradients = gradient(check, reals, cotangents);
    double forward = 0, reverse = 0;
    for (size_t i = 0; i < REALS; i++) {
        forward += i < OUTPUTS ? cotangents[i] * tangents[i] : 0;
        reverse += gradients[i] * direction[i];
    }
    expect(check, "vjp", &reverse, &forward, 1, 1e-11);

    OK(gradyn_kernel_hvp(check->kernel, threads, tensors(check, reals, 6), tensors(check, cotangents, 2),
                         tensors(check, direction, 4), tensors(check, products, 4), &error));
    plus = gradient(check, moved(check, reals, direction, step), cotangents);
    expect(check, "hvp", products,
           difference(plus, gradient(check, moved(check, reals, direction, -step), cotangents), step), REALS,
           rough);
    if (check->rig.jacobians) check_jacobians(check, reals, direction);
}

void rig_check(Bench *bench, Rig rig) {
    if (!rig.threads) rig.threads = (size_t)(RIG_ITEMS / BLOCK + 2) * BLOCK;
    Check own = {bench, rig, .kernel = rig_kernel(rig.text, rig.device), .items = RIG_ITEMS}, *check = &own;
    Text source = {.arena = bench->arena};
    text_add(&source, "%s%s", HOST, rig.text);
    text_add(&source, DRIVER, BLOCK, RIG_LENGTH, OUTPUTS, REALS - 1, RIG_ITEMS);
    void *code;
    size_t size;
    CcLibrary *library;
    OK(cc_compile((CcJob){.sources = &(CcSource){source.bytes, source.size}, .count = 1}, &code, &size,
                  &error));
    OK(cc_load(code, size, &library, &error));
    free(code);
    void *symbol = cc_symbol(library, "launch");
    memcpy((void *)&check->launch, (const void *)&symbol, sizeof symbol);

    for (size_t i = 0; i < RIG_LENGTH; i++) check->index[i] = (int32_t)bench_below(bench, RIG_LENGTH);
    const double *reals = bench_numbers(bench, REALS, 1), *before = moved(check, reals, reals, 0);
    double *found = moved(check, reals, reals, 0);
    OK(gradyn_kernel_run(check->kernel, rig.threads, tensors(check, found, 6), &error));
    expect(check, "value", found, by_c(check, moved(check, reals, reals, 0)), REALS,
           rig.tolerance ? rig.tolerance : 1e-13);
    check_derivatives(check, reals);
    assert_memory_equal(reals, before, REALS * sizeof *reals);
    gradyn_kernel_free(check->kernel);
    cc_unload(library);
}
