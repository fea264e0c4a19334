/* Tests the generated elementwise functions against libm, over their whole range and in both precisions.
 *
 * Each atom has one pair, whose vector is a query: x and y number two arguments in a list, and z names a
 * function and a part of its result. Results that are not finite cannot leave a model, so the parts are a
 * class and a value. */
#include "support/compiled_program.h"

#include <float.h>
#include <math.h>

enum { FUNCTIONS = OP_COUNT - OP_MUL, ARGUMENTS = 700, SPECIAL = 19, PARTS = 2 };
enum { SMALL, LARGE, PLUS_INFINITY, MINUS_INFINITY, NOT_A_NUMBER };

/* Å for each unit of a query. A LARGE value is scaled, so that the total energy stays finite. */
static const double UNIT = 1.0 / 1024, SHRINK = 0x1p-20;

typedef struct {
    const Device *device;
    gradyn_precision precision;
    double ulps;
} Case;

static double *make_arguments(Bench *bench, bool wide) {
    double largest = wide ? DBL_MAX : FLT_MAX, smallest = wide ? DBL_MIN : FLT_MIN;
    const double special[SPECIAL] = {NAN,
                                     INFINITY,
                                     -INFINITY,
                                     0,
                                     1,
                                     -1,
                                     2,
                                     -2,
                                     0.5,
                                     -3,
                                     largest,
                                     -largest,
                                     smallest,
                                     -smallest,
                                     log(largest) - 1e-4,
                                     log(largest) + 1e-4,
                                     log(smallest) + 1e-4,
                                     20,
                                     -20};
    double *arguments = NEW(bench->arena, double, ARGUMENTS);
    for (size_t i = 0; i < ARGUMENTS; i++) {
        const double ranges[] = {1, 4, 25, 1.1 * log(largest)};
        double value = bench_between(bench, -1, 1);
        if (i % 6 < COUNT_OF(ranges))
            value *= ranges[i % 6];
        else
            value = copysign(pow(i % 6 == 4 ? 1e8 : largest / 8, bench_between(bench, -1, 1)), value);
        if (i < SPECIAL) value = special[i];
        arguments[i] = wide ? value : (float)value;
    }
    return arguments;
}

static Value is(Graph *graph, Value value, double number) {
    return ir_binary(graph, OP_EQUAL, value, ir_number(graph, number));
}

static Value argument_at(Bench *bench, const double *arguments, Value query) {
    Graph *graph = bench->graph;
    double places[ARGUMENTS];
    for (int i = 0; i < ARGUMENTS; i++) places[i] = i * UNIT;
    Value chosen = ir_binary(graph, OP_EQUAL, query, ir_constant(graph, places, ARGUMENTS));
    return ir_reduce_lanes(
        graph, OP_LANE_SUM,
        ir_select(graph, chosen, ir_constant(graph, arguments, ARGUMENTS), ir_number(graph, 0)));
}

static Value make_energies(Bench *bench, const double *arguments) {
    Graph *graph = bench->graph;
    const Value *query = bench->potential.vector;
    Value a = argument_at(bench, arguments, query[0]), b = argument_at(bench, arguments, query[1]),
          result = a;
    Value half = ir_scale(graph, query[2], 1 / (PARTS * UNIT)), function = ir_unary(graph, OP_FLOOR, half);
    for (int i = 0; i < FUNCTIONS; i++)
        result = ir_select(graph, is(graph, function, i + 1), ir_apply(graph, OP_MUL + i, (Value[]){a, b, a}),
                           result);
    Value size = ir_unary(graph, OP_ABS, result), class = ir_number(graph, NOT_A_NUMBER);
    Value small = ir_binary(graph, OP_LESS, size, ir_number(graph, 1e30));
    Value finite = ir_binary(graph, OP_LESS, size, ir_number(graph, INFINITY));
    class = ir_select(graph, is(graph, result, -INFINITY), ir_number(graph, MINUS_INFINITY), class);
    class = ir_select(graph, is(graph, result, INFINITY), ir_number(graph, PLUS_INFINITY), class);
    class = ir_select(graph, small, ir_number(graph, SMALL),
                      ir_select(graph, finite, ir_number(graph, LARGE), class));
    Value value = ir_select(graph, small, result,
                            ir_select(graph, finite, ir_scale(graph, result, SHRINK), ir_number(graph, 0)));
    Value answer = ir_select(graph, ir_binary(graph, OP_EQUAL, half, function), class, value);
    return ir_segment(graph, OP_SEGMENT_SUM, answer, bench->potential.centers);
}

static double decode(const double parts[PARTS]) {
    const double values[] = {[SMALL] = parts[1],
                             [LARGE] = parts[1] / SHRINK,
                             [PLUS_INFINITY] = INFINITY,
                             [MINUS_INFINITY] = -INFINITY,
                             [NOT_A_NUMBER] = NAN};
    assert_in_range((int)parts[0], SMALL, NOT_A_NUMBER);
    return values[(int)parts[0]];
}

/* Subnormal results may be flushed to zero. */
static bool agrees(const Case *chosen, double found, double expected) {
    bool wide = chosen->precision == GRADYN_FLOAT64;
    if (!wide && fabs(expected) > FLT_MAX * (1 + 0x1p-25)) expected = copysign(INFINITY, expected);
    if (!isfinite(expected)) return isnan(expected) ? isnan(found) : found == expected;
    return fabs(found - expected) <=
           chosen->ulps * (wide ? DBL_EPSILON : FLT_EPSILON) * fabs(expected) + (wide ? DBL_MIN : FLT_MIN);
}

/* Every argument comes first once, and then every couple of special ones. */
static void check_functions(Bench *bench) {
    enum { QUERIES = ARGUMENTS + SPECIAL * SPECIAL, PAIRS = PARTS * QUERIES };
    const Case *chosen = bench->context;
    const double *arguments = make_arguments(bench, chosen->precision == GRADYN_FLOAT64);
    Compiled compiled = compiled_create(bench, make_energies(bench, arguments),
                                        (Build){chosen->device, chosen->precision, true, 0});
    Rows rows = rows_of_lengths(bench, NEW(bench->arena, double, PAIRS), PAIRS);
    size_t first[QUERIES], second[QUERIES], failures = 0;
    for (size_t i = 0; i < QUERIES; i++) {
        first[i] = i < ARGUMENTS ? i : (i - ARGUMENTS) / SPECIAL;
        second[i] = i < ARGUMENTS ? bench_below(bench, ARGUMENTS) : (i - ARGUMENTS) % SPECIAL;
    }
    for (Op op = OP_MUL; op < OP_COUNT; op++) {
        for (size_t pair = 0; pair < PAIRS; pair++) {
            size_t query[] = {first[pair / PARTS], second[pair / PARTS],
                              (size_t)PARTS * (op - OP_MUL + 1) + pair % PARTS};
            for (size_t axis = 0; axis < 3; axis++)
                rows.vectors[3 * pair + axis] = (double)query[axis] * UNIT;
        }
        const double *parts = compiled_evaluate(bench, compiled, &rows, ir_ops[op].name).energies;
        for (size_t i = 0; i < QUERIES; i++) {
            double a = arguments[first[i]], b = arguments[second[i]], found = decode(parts + PARTS * i);
            if (!agrees(chosen, found, ir_evaluate(op, a, b, a)) && failures++ < 20)
                print_error("%s of %.17g (and %.17g) is %.17g, not %.17g\n", ir_ops[op].name, a, b, found,
                            ir_evaluate(op, a, b, a));
        }
    }
    compiled_free(compiled);
    assert_int_equal(failures, 0);
}

static void functions_agree_with_libm(void **state) {
    compiled_require(((const Case *)*state)->device);
    bench_run(check_functions, seed_range(1).first, *state);
}

int main(void) {
    /* OpenCL allows its own functions 16 units in the last place. */
    const struct CMUnitTest tests[] = {
        {"cpu, float32", functions_agree_with_libm, NULL, NULL, &(Case){&device_cpu, GRADYN_FLOAT32, 3}},
        {"cpu, float64", functions_agree_with_libm, NULL, NULL, &(Case){&device_cpu, GRADYN_FLOAT64, 3}},
        {"opencl, float32", functions_agree_with_libm, NULL, NULL,
         &(Case){&device_opencl, GRADYN_FLOAT32, 16}},
        {"opencl, float64", functions_agree_with_libm, NULL, NULL,
         &(Case){&device_opencl, GRADYN_FLOAT64, 16}},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
