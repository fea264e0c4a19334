/* Tests kernels' values against the C compiler, and their derivatives against finite differences.
 *
 * $GRADYN_TEST_DEVICE=opencl runs all of them on that device. $GRADYN_TEST_SEEDS=500 runs that many random
 * ones. */
#include "support/compiled_program.h"
#include "support/kernel_rig.h"

#include <stdlib.h>

#define GUARDED RIG_KERNEL " {\n" RIG_THREAD "if (i >= n) return;\n"

static const Rig rigs[] = {
    /* Loops with computed bounds, in which a sum is used after its loop; atomic adds; a shared scalar. */
    {GUARDED "double total = 0, weight;\n"
             "for (int p = index[i] % 9; p < 8; p++) {\n"
             "  if (x[p] > 0.7) continue;\n"
             "  double order = 1;\n"
             "  for (int q = p + 1; q < i % 11; q += 2) order = order + x[q] * x[q] * a * a;\n"
             "  weight = pow(order, -0.3);\n"
             "  total += weight * x[p + i];\n"
             "  atomicAdd(z + index[p], weight);\n"
             "}\n"
             "y[i] = total * total;\n}",
     .jacobians = true},
    /* Stencils, whose transposes are gathers, with a NaN in the branch that is not taken. */
    {GUARDED "y[i] = (i ? x[i - 1] : 0) - 2 * x[i] * x[i + n] + (x[i] > 0 ? sqrt(x[i]) * log(x[i]) : a);\n"
             "if (i + 1 < n) z[i] = x[i + 1] * y[i];\n}",
     .jacobians = true},
    /* A sum with a term in both branches, which GCC 12 can vectorise wrongly for AVX-512. */
    {.text = RIG_KERNEL " {\n" RIG_THREAD "double own = x[i], first = 0.1, total = 0.1;\n"
                        "for (int j = i % 5; j > 1; j -= 2) first += 0.3 * tanh(x[min(j + 1, n)]);\n"
                        "y[2 * i] = y[2 * i] * 0.5 + sin(first);\n"
                        "for (int j = i; j <= i + i % 3; ++j) {\n"
                        "  double term = x[i + 1] * x[2] / (2 + cos(fmax(x[i + 1], 0.123)));\n"
                        "  total = total + 0.3 * (own * 0.41 / 2.2);\n"
                        "  if (fmax(term, 0.123) < 0.137) continue;\n"
                        "  total += 0.3 * term;\n"
                        "}\n"
                        "y[2 * i] = y[2 * i] * 0.5 + sin(total);\n"
                        "z[i] = a;\n}"},
    /* Grid-stride loops and updates in place, directly and through pointers. */
    {RIG_KERNEL
     " {\n"
     "for (size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {\n"
     "  double *own = y + 3 * i;\n"
     "  for (int k = 0; k < 3; k++) own[k] *= a + own[(k + 1) % 3];\n"
     "  z[i] += x[i] * *own;\n"
     "  z[i + n] = z[i + n] * z[i];\n"
     "}\n}",
     .threads = 8},
    /* Rows of a matrix: set, then added to at computed places. A scalar is summed over all threads. */
    {.text = GUARDED "int m = n / 9;\n"
                     "for (int k = 0; k < m; k++) y[i * m + k] = a * k;\n"
                     "for (int p = 0; p < i % 6; p++) y[i * m + index[p] % m] += x[p] * x[i];\n"
                     "atomicAdd(&z[1], x[i] * x[i] * a);\n}"},
    /* Local arrays, computed indices, tables, macros, functions with pointers, and jumps in unrolled loops.
     */
    {.text = "#define SIZE 3\n#ifndef SIZE\n#error\n#elif SIZE > 2 && defined(SIZE)\n#define MIX(p, q) ((p) "
             "* 0.5 + (q))\n#endif\n"
             "typedef double real; // A comment \\\n   goes on.\n"
             "__constant__ real turn[SIZE][2] = {{0.6, -0.8}, {0.8}, 0.1, 0.2};\n"
             "__device__ static int first_above(const real *v, real limit, real *sum) {\n"
             "  for (int k = 0; k < SIZE; k++) {\n    if (v[k] > limit) return k;\n    *sum += v[k];\n  }\n  "
             "return -1;\n}\n" GUARDED "real v[SIZE] = {x[i], x[i + 1]}, bins[4] = {0}, sum = 0, w = a;\n"
             "int found = first_above(v, 0.3, &sum), k;\n"
             "for (int p = 0; p < index[i] % 7; p++) bins[index[p] & 3] += x[p] * turn[p % 3][i % 2];\n"
             "v[i % SIZE] = bins[(i + 1) % 4];\n"
             "for (k = 0; k < 5 && w < 0.9; k++) {\n  w = MIX(w, v[k % SIZE] * v[0]);\n  if (w < -0.5) "
             "break;\n}\n"
             "y[i] = w + k + sum * found;\nz[2 * i] = bins[0] * v[2];\n}"},
    /* C's integers. */
    {.text = GUARDED
     "unsigned u = index[i] - 70;\nuint64_t h = (i + 1) * 0x9E3779B97F4A7C15ull;\nh ^= h >> 29;\n"
     "signed char c = index[i] * 3;\nshort s = -c * 999;\nlong l = -7L * i;\nbool b = x[i];\nint t = x[i] * "
     "49 / 7.0;\n"
     "y[4 * i] = u / 1e9 + (u > i) + (-1 < u) + h % 1000 + h / 1e19 + (h > 5) + (~u >> 28);\n"
     "y[4 * i + 1] = c + s / 100 + l / 4 + l % 4 + (l >> 2) + b + t + (i << 31 < 0) + abs(c) + max(i, 20);\n"
     "int j = i;\nz[i] = j++ * a;\nz[i] += --j;\nz[i] += (j %= 5, j);\n}"},
    /* A long constant loop that only sums, and one that must be unrolled. */
    {.text = GUARDED
     "double sum = 0, v = x[i];\nfor (int k = 0; k < 5000; k++) sum += sin(k * x[i] * 1e-3) * 1e-3;\n"
     "for (int k = 0; k < 70; k++) v += 0.01 * (a - v * x[i + 1]);\ny[i] = sum;\nz[i] = v;\n}"},
    /* The library. */
    {.text = GUARDED
     "double v = 0.8 * x[i], w = 1.5 + x[i + n];\n"
     "y[i] = tan(v) + asin(v) + acos(v) + atan(v) + sinh(v) + cosh(v) + asinh(v) + acosh(w + 1) + atanh(v) + "
     "exp2(v) + expm1(v) +\n"
     "       log2(w) + log10(w) + log1p(v) + erf(v) + erfc(w) + cbrt(w) + fabs(v) + M_PI * fma(v, w, a);\n"
     "z[i] = hypot(v, w) + fmod(7 * v, w) + copysign(w, v) + pow(w, v) + fmin(v, a) + atan2(v, a) + isnan(v) "
     "+ isfinite(v) +\n"
     "       v * (ceil(3 * w) + floor(3 * w) + trunc(4 * v) + round(5 * v) + rint(5 * w) + lround(9 * "
     "v));\n}"},
    /* Floats among doubles are rounded where C rounds them. */
    {GUARDED "float f = x[i], g = f * 0.1f + 3;\ny[i] = sinf(f) * g + a;\nz[i] = (double)f / 3;\n}",
     .tolerance = 1e-6},
};

static void check_rig(Bench *bench) { rig_check(bench, *(const Rig *)bench->context); }

static void check_random(Bench *bench) {
    rig_check(bench, (Rig){rig_random_kernel(bench), .device = bench->context});
}

/* PoCL takes seconds for each program. */
static void written_kernels(void **state) {
    const Device *device = *state;
    compiled_require(device);
    for (size_t i = 0; i < (device->driver && !getenv("GRADYN_TEST_DEVICE") ? 1 : COUNT_OF(rigs)); i++) {
        Rig rig = rigs[i];
        rig.device = device->name;
        bench_run(check_rig, i, &rig);
    }
}

static void random_kernels(void **state) {
    const Device *device = *state;
    compiled_require(device);
    SeedRange seeds = seed_range(device->driver ? 1 : 4);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) bench_run(check_random, seed, device->name);
}

int main(void) {
    /* These are tests of gradyn's own parser, whose refusals clang would take over. */
    setenv("GRADYN_CLANG", "no-such-program", 1);
    if (getenv("GRADYN_TEST_SEEDS")) cmocka_set_test_filter("random*");
    const struct CMUnitTest tests[] = {
        {"written kernels, cpu", written_kernels, NULL, NULL, (void *)&device_cpu},
        {"random kernels, cpu", random_kernels, NULL, NULL, (void *)&device_cpu},
        {"written kernels, opencl", written_kernels, NULL, NULL, (void *)&device_opencl},
        {"random kernels, opencl", random_kernels, NULL, NULL, (void *)&device_opencl},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
