/* The slopes of the pure statements, which forward and reverse mode share.
 *
 * As in diff/diff.h: `fabs`, `sqrt` and `hypot` have slope 0 at 0, and a seed of 0 gives 0 even where the
 * slope is infinite, so that a value which goes unused adds nothing. */
#include <math.h>

#include "compiler/flow/flow.h"

#define NUMBER(number) flow_real(flow, x->type, number)
#define ADD(a, b) flow_binary(flow, DO_ADD, a, b)
#define SUBTRACT(a, b) flow_binary(flow, DO_SUBTRACT, a, b)
#define TIMES(a, b) flow_binary(flow, DO_MULTIPLY, a, b)
#define OVER(a, b) flow_binary(flow, DO_DIVIDE, a, b)
#define MINUS(a) flow_cast(flow, DO_NEGATE, x->type, a)
#define CALL(name, a) flow_math(flow, FLOW_MATH_##name, a, NULL)

/* The value, or 0 where x is 0. */
static Statement *unless_zero(Flow *flow, Statement *x, Statement *value) {
    Statement *zero = NUMBER(0);
    return flow_select(flow, flow_binary(flow, DO_EQUAL, x, zero), zero, value);
}

static Statement *sign(Flow *flow, Statement *x) { return flow_math(flow, FLOW_MATH_copysign, NUMBER(1), x); }

static Statement *square_plus(Flow *flow, Statement *x, double number) {
    Statement *square = TIMES(x, x);
    return ADD(square, NUMBER(number));
}

/* dy/dx for y = f(x), or NULL for a function that is constant between its steps. */
static Statement *slope_of_unary(Flow *flow, FlowMath function, Statement *x, Statement *y) {
    Statement *one = NUMBER(1);
    switch (function) {
    case FLOW_MATH_sqrt: return unless_zero(flow, y, OVER(NUMBER(0.5), y));
    case FLOW_MATH_cbrt: return OVER(NUMBER(1.0 / 3), TIMES(y, y));
    case FLOW_MATH_fabs: return unless_zero(flow, x, sign(flow, x));
    case FLOW_MATH_exp: return y;
    case FLOW_MATH_exp2: return TIMES(y, NUMBER(M_LN2));
    case FLOW_MATH_expm1: return CALL(exp, x);
    case FLOW_MATH_log: return OVER(one, x);
    case FLOW_MATH_log2: return OVER(NUMBER(M_LOG2E), x);
    case FLOW_MATH_log10: return OVER(NUMBER(M_LOG10E), x);
    case FLOW_MATH_log1p: return OVER(one, ADD(x, one));
    case FLOW_MATH_erf: return TIMES(NUMBER(M_2_SQRTPI), CALL(exp, MINUS(TIMES(x, x))));
    case FLOW_MATH_erfc: return MINUS(slope_of_unary(flow, FLOW_MATH_erf, x, y));
    case FLOW_MATH_sin: return CALL(cos, x);
    case FLOW_MATH_cos: return MINUS(CALL(sin, x));
    case FLOW_MATH_tan: return square_plus(flow, y, 1);
    case FLOW_MATH_asin: return OVER(one, CALL(sqrt, SUBTRACT(one, TIMES(x, x))));
    case FLOW_MATH_acos: return MINUS(slope_of_unary(flow, FLOW_MATH_asin, x, y));
    case FLOW_MATH_atan: return OVER(one, square_plus(flow, x, 1));
    case FLOW_MATH_sinh: return CALL(cosh, x);
    case FLOW_MATH_cosh: return CALL(sinh, x);
    case FLOW_MATH_tanh: return SUBTRACT(one, TIMES(y, y));
    case FLOW_MATH_asinh: return OVER(one, CALL(sqrt, square_plus(flow, x, 1)));
    case FLOW_MATH_acosh: return OVER(one, CALL(sqrt, square_plus(flow, x, -1)));
    case FLOW_MATH_atanh: return OVER(one, SUBTRACT(one, TIMES(x, x)));
    default: return NULL;
    }
}

static Statement *slope_of_binary(Flow *flow, FlowMath function, int by, Statement *const args[3],
                                  Statement *y) {
    Statement *x = args[0], *other = args[1];
    switch (function) {
    case FLOW_MATH_pow:
        if (by) return flow_binary(flow, DO_SCALE, y, CALL(log, x));
        return flow_binary(
            flow, DO_SCALE, other,
            flow_math(flow, FLOW_MATH_pow, x,
                      other->action == DO_CONSTANT ? NUMBER(other->real - 1) : SUBTRACT(other, NUMBER(1))));
    case FLOW_MATH_atan2: {
        Statement *length = flow_math(flow, FLOW_MATH_hypot, x, other), *side = by ? MINUS(x) : other;
        return OVER(OVER(side, length), length);
    }
    case FLOW_MATH_hypot: return unless_zero(flow, y, OVER(args[by], y));
    case FLOW_MATH_fmod: return by ? CALL(rint, OVER(SUBTRACT(y, x), other)) : NUMBER(1);
    case FLOW_MATH_copysign: {
        if (by) return NULL;
        Statement *own = slope_of_unary(flow, FLOW_MATH_fabs, x, y);
        return TIMES(own, sign(flow, other));
    }
    default: return by == 2 ? NUMBER(1) : args[!by]; /* fma */
    }
}

/* A factor that is a quotient or a function's value is the likeliest to be infinite where it is not used. */
static Statement *scale(Flow *flow, Statement *seed, Statement *factor) {
    bool is_risky = factor->action == DO_DIVIDE || factor->action == DO_MATH || factor->action == DO_SELECT ||
                    factor->action == DO_SCALE || factor->action == DO_NEGATE;
    return flow_binary(flow, is_risky ? DO_SCALE : DO_MULTIPLY, seed, factor);
}

static Statement *choose(Flow *flow, Statement *condition, bool when, Statement *seed) {
    Statement *zero = flow_real(flow, seed->type, 0);
    return flow_select(flow, condition, when ? seed : zero, when ? zero : seed);
}

Statement *flow_slope(Flow *flow, const Statement *statement, int by, Statement *seed, Statement *result,
                      Statement *const args[3]) {
    Statement *x = seed;
    switch (statement->action) {
    case DO_SUBTRACT: return by ? MINUS(seed) : seed;
    case DO_NEGATE: return MINUS(seed);
    case DO_MULTIPLY: return scale(flow, seed, args[!by]);
    case DO_SCALE:
        return by ? flow_binary(flow, DO_SCALE, args[0], seed) : flow_binary(flow, DO_SCALE, seed, args[1]);
    case DO_DIVIDE: {
        Statement *inverse = OVER(NUMBER(1), args[1]);
        return scale(flow, seed, by ? MINUS(TIMES(result, inverse)) : inverse);
    }
    case DO_SELECT: return choose(flow, args[0], by == 1, seed);
    case DO_MATH: break;
    default: return seed;
    }
    FlowMath function = statement->subject;
    /* At a tie the first operand is the one that counts. */
    if (function == FLOW_MATH_fmin || function == FLOW_MATH_fmax)
        return choose(flow, flow_binary(flow, DO_EQUAL, result, args[0]), !by, seed);
    Statement *slope = args[1] ? slope_of_binary(flow, function, by, args, result)
                               : slope_of_unary(flow, function, args[0], result);
    return slope ? scale(flow, seed, slope) : NULL;
}
