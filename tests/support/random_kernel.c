/* Seeded random kernels. No call has two arguments that draw random numbers, as C leaves their order open. */
#include "base/text.h"

#include "support/kernel_rig.h"

/* What may be read and written at a point of the text. Reals are r0..., sums s0... and integers j0.... */
typedef struct {
    uint32_t reals, integers;
    uint32_t first_own; /* Earlier reals belong to a loop further out. */
    uint32_t loops;     /* With computed bounds, around this point. */
    bool may_continue;
} Scope;

typedef struct {
    Bench *bench;
    Text text;
} Maker;

static uint32_t below(const Maker *maker, size_t limit) { return bench_below(maker->bench, limit); }

/* From 0 up to RIG_LENGTH. */
static void put_index(Maker *maker, Scope scope) {
    static const char *const forms[] = {"j%u",
                                        "index[j%u]",
                                        "j%u / 2 + 3",
                                        "(j%u * 7 + 1) %% (4 * n)",
                                        "(j%u ^ 5) & 63",
                                        "4 * i + j%u %% 4",
                                        "(unsigned char)(j%u * 29) / 2",
                                        "min(j%u + 1, n)",
                                        "j%u > 9 ? i + 1 : 3 * i",
                                        "(j%u * 2654435761u >> 7) %% 100"};
    const char *form = forms[below(maker, COUNT_OF(forms))];
    text_add(&maker->text, form, below(maker, scope.integers));
}

static void put_real(Maker *maker, Scope scope, uint32_t depth);

static void put_condition(Maker *maker, Scope scope, uint32_t depth) {
    uint32_t choice = below(maker, depth ? 5 : 3);
    if (!choice) {
        text_add(&maker->text, "j%u %% 3 != 1", below(maker, scope.integers));
    } else if (choice < 3) {
        put_real(maker, scope, 1);
        text_add(&maker->text, choice == 1 ? " < 0.137" : " >= -0.291");
    } else {
        text_add(&maker->text, "(");
        put_condition(maker, scope, depth - 1);
        text_add(&maker->text, choice == 3 ? " && !(" : " || (");
        put_condition(maker, scope, depth - 1);
        text_add(&maker->text, "))");
    }
}

/* In a form, @ is a real, # an index and ` a condition. */
static void put_form(Maker *maker, Scope scope, const char *form, uint32_t depth) {
    for (; *form; form++) {
        if (*form == '@')
            put_real(maker, scope, depth);
        else if (*form == '#')
            put_index(maker, scope);
        else if (*form == '`')
            put_condition(maker, scope, depth > 0);
        else
            text_add(&maker->text, "%c", *form);
    }
}

static void put_real(Maker *maker, Scope scope, uint32_t depth) {
    static const char *const leaves[] = {"x[#]", "x[i]", "x[i + 1]",     "a",
                                         "x[2]", "0.41", "((#) * 0.01)", "table[(#) % 3]"};
    static const char *const forms[] = {
        "(@ * @)",     "(0.5 * (@ - @))",    "(@ / (2 + cos(@)))",   "sin(@ + @)",     "tanh(@)",
        "(` ? @ : @)", "sqrt(1.5 + sin(@))", "atan2(@, 2 + sin(@))", "fmax(@, 0.123)", "exp(-square(@))",
        "clip(@)"};
    if (depth && below(maker, 5))
        put_form(maker, scope, forms[below(maker, COUNT_OF(forms))], depth - 1);
    else if (below(maker, 2))
        text_add(&maker->text, "r%u", below(maker, scope.reals));
    else
        put_form(maker, scope, leaves[below(maker, COUNT_OF(leaves))], 0);
}

static void put_block(Maker *maker, Scope scope, uint32_t depth);

/* A sum belongs to the loop that fills it, and becomes a real after it. */
static void put_computed_loop(Maker *maker, Scope *scope, uint32_t depth) {
    static const char *const heads[] = {"(int j%u = 0; j%u < index[i] %% 4; j%u++)",
                                        "(int j%u = i %% 5; j%u > 1; j%u -= 2)",
                                        "(int j%u = i; j%u <= i + i %% 3; ++j%u)"};
    uint32_t counter = scope->integers;
    text_add(&maker->text, "double s%u = 0.1;\nfor ", scope->loops);
    text_add(&maker->text, heads[below(maker, COUNT_OF(heads))], counter, counter, counter);
    put_block(maker, (Scope){scope->reals, counter + 1, scope->reals, scope->loops + 1, true}, depth - 1);
    text_add(&maker->text, "r%u = sin(s%u);\n", scope->reals, scope->loops);
}

static void put_statement(Maker *maker, Scope *scope, uint32_t depth) {
    uint32_t choice = below(maker, depth ? 11 : 6), own = scope->reals - scope->first_own;
    if (choice < 2 && own) {
        text_add(&maker->text, "r%u ", scope->first_own + below(maker, own));
        put_form(maker, *scope, choice ? "= @;\n" : "*= sin(@);\n", 2);
    } else if (choice < 4 && scope->loops) {
        uint32_t sum = below(maker, scope->loops);
        text_add(&maker->text, choice % 2 ? "s%u -= 0.3 * " : "s%u = s%u + 0.3 * ", sum, sum);
        put_form(maker, *scope, "@;\n", 2);
    } else if (choice < 5) {
        put_form(maker, *scope, "atomicAdd(&z[#], 0.1 * @);\n", 2);
    } else if (choice < 6) {
        put_form(maker, *scope, scope->may_continue ? "if (`) continue;\n" : "if (` && i % 4 == 0) return;\n",
                 1);
    } else if (choice < 8) {
        put_form(maker, *scope, "if (`)", 1);
        put_block(maker, *scope, depth - 1);
        if (below(maker, 2)) return;
        text_add(&maker->text, "else");
        put_block(maker, *scope, depth - 1);
    } else if (choice < 9) {
        text_add(&maker->text, "for (int j%u = 0; j%u < 2; j%u++)", scope->integers, scope->integers,
                 scope->integers);
        put_block(maker, (Scope){scope->reals, scope->integers + 1, scope->first_own, scope->loops, true},
                  depth - 1);
    } else {
        text_add(&maker->text, "double r%u;\n{\n", scope->reals);
        put_computed_loop(maker, scope, depth);
        text_add(&maker->text, "}\n");
        scope->reals++;
    }
    if (!scope->loops && below(maker, 3))
        text_add(&maker->text, "y[2 * i + %u] = y[2 * i] * 0.5 + r%u;\n", choice % 2, scope->reals - 1);
}

static void put_block(Maker *maker, Scope scope, uint32_t depth) {
    text_add(&maker->text, " {\ndouble r%u = ", scope.reals);
    put_form(maker, scope, "@;\n", 2);
    scope.reals++;
    for (uint32_t i = 1 + below(maker, 2) + (depth == 3) * 3; i > 0; i--) put_statement(maker, &scope, depth);
    if (scope.loops) text_add(&maker->text, "s%u += 0.3 * r%u;\n", scope.loops - 1, scope.reals - 1);
    text_add(&maker->text, "}\n");
}

const char *rig_random_kernel(Bench *bench) {
    Maker maker = {bench, {.arena = bench->arena}};
    text_add(
        &maker.text, "%s",
        "__constant__ double table[3] = {0.3, -0.7, 0.9};\n__device__ double square(double v) { return v * "
        "v; }\n"
        "__device__ double clip(double v) {\nif (v > 0.61) return 0.61;\nif (v < -0.43) return v * "
        "0.1;\nreturn v;\n}\n" RIG_KERNEL " {\n" RIG_THREAD
        "if (i >= n) return;\nint j0 = i;\ndouble r0 = x[i];\ny[2 * i] += a;\natomicAdd(&z[0], r0 * 0.1);\n");
    put_block(&maker, (Scope){.reals = 1, .integers = 1}, 3);
    text_add(&maker.text, "}\n");
    return maker.text.bytes;
}
