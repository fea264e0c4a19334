/* ONNX's elementwise operators, as arrays. */
#include "compiler/front/arrays/node.h"

static Array lower_unary(const NodeCall *call) { return of(call, call->op, call->inputs[0]); }

/* Takes any number of inputs. */
static Array lower_fold(const NodeCall *call) {
    Array result = call->inputs[0];
    for (size_t i = 1; i < call->node->inputs.count; i++)
        if (call->inputs[i].id) result = meet(call, call->op, result, call->inputs[i]);
    return result;
}

static Array lower_mean(const NodeCall *call) {
    return with(call, EXPR_DIV, lower_fold(call), (double)call->node->inputs.count);
}
static Array lower_swapped(const NodeCall *call) {
    return meet(call, call->op, call->inputs[1], call->inputs[0]);
}
static Array lower_where(const NodeCall *call) {
    return array_apply(call->arrays, EXPR_SELECT, call->inputs);
}
static Array is_negative(const NodeCall *call, Array x) { return with(call, EXPR_LESS, x, 0); }

static Array cast(const NodeCall *call, gradyn_type type) {
    Array x = call->inputs[0], result = as_type(call, x, type);
    if (array_sort(type) != SORT_INTEGER || type_of(call, x) == TYPE_TRUTH ||
        call->scope->import->is_from_jax)
        return result;
    Array whole = as_type(call, x, TYPE_INDEX);
    if (type_of(call, x) == TYPE_REAL)
        node_require(call, with(call, EXPR_LESS, of(call, EXPR_ABS, x), 0x1p62),
                     "a real is too large for an integer, or is NaN");
    result = as_type(call, whole, type);
    if (wire_type_size(type) == sizeof(int32_t) && array_node(call->arrays, x)->varies)
        node_require(call, meet(call, EXPR_EQUAL, as_type(call, result, TYPE_INDEX), whole),
                     "an integer overflows its type");
    return result;
}

static Array lower_cast(const NodeCall *call) {
    return cast(call, arrays_type_of(call->arrays, node_integer(call, "to", 0)));
}
static Array lower_cast_like(const NodeCall *call) { return cast(call, type_of(call, call->inputs[1])); }

static Array lower_divide(const NodeCall *call) {
    if (type_of(call, call->inputs[1]) != TYPE_REAL)
        node_require(call, of(call, EXPR_NOT, with(call, EXPR_EQUAL, call->inputs[1], 0)),
                     "an integer is divided by zero");
    return lower_fold(call);
}

/* The remainder has the sign of the dividend with `fmod`, and otherwise that of the divisor. */
static Array lower_mod(const NodeCall *call) {
    Array rest = lower_divide(call), divisor = call->inputs[1];
    if (node_integer(call, "fmod", 0)) return rest;
    Array opposed = meet(call, EXPR_XOR, is_negative(call, rest), is_negative(call, divisor));
    return either(call, meet(call, EXPR_AND, opposed, as_type(call, rest, TYPE_TRUTH)),
                  plus(call, rest, divisor), rest);
}

static Array lower_is_nan(const NodeCall *call) {
    return of(call, EXPR_NOT, meet(call, EXPR_EQUAL, call->inputs[0], call->inputs[0]));
}

static Array lower_is_inf(const NodeCall *call) {
    Array x = call->inputs[0];
    return meet(call, EXPR_OR,
                with(call, EXPR_EQUAL, x, node_integer(call, "detect_negative", 1) ? -INFINITY : NAN),
                with(call, EXPR_EQUAL, x, node_integer(call, "detect_positive", 1) ? INFINITY : NAN));
}

static Array lower_reciprocal(const NodeCall *call) {
    return meet(call, EXPR_DIV, like(call, call->inputs[0], 1), call->inputs[0]);
}
static Array lower_ceil(const NodeCall *call) {
    return of(call, EXPR_NEG, of(call, EXPR_FLOOR, of(call, EXPR_NEG, call->inputs[0])));
}

/* On a bound the value counts as inside, as in PyTorch. */
static Array clip(const NodeCall *call, Array x, Array low, Array high) {
    if (low.id) x = meet(call, EXPR_MAX, low, x);
    return high.id ? meet(call, EXPR_MIN, high, x) : x;
}

static Array lower_clip(const NodeCall *call) {
    return clip(call, call->inputs[0], call->inputs[1], call->inputs[2]);
}

static Array hard_sigmoid(const NodeCall *call, double slope, double offset) {
    Array x = call->inputs[0];
    return clip(call, with(call, EXPR_ADD, with(call, EXPR_MUL, x, slope), offset), like(call, x, 0),
                like(call, x, 1));
}

static Array lower_hard_sigmoid(const NodeCall *call) {
    return hard_sigmoid(call, node_number(call, "alpha", 0.2F), node_number(call, "beta", 0.5));
}
static Array lower_hard_swish(const NodeCall *call) {
    return times(call, call->inputs[0], hard_sigmoid(call, 1.0 / 6, 0.5));
}
static Array lower_relu(const NodeCall *call) { return with(call, EXPR_MAX, call->inputs[0], 0); }

/* The input where it exceeds the threshold, and else `below`. */
static Array above(const NodeCall *call, double threshold, Array below) {
    Array x = call->inputs[0];
    return either(call, meet(call, EXPR_LESS, like(call, x, threshold), x), x, below);
}

static Array lower_leaky_relu(const NodeCall *call) {
    return above(call, 0, with(call, EXPR_MUL, call->inputs[0], node_number(call, "alpha", 0.01F)));
}
static Array lower_thresholded_relu(const NodeCall *call) {
    return above(call, node_number(call, "alpha", 1), like(call, call->inputs[0], 0));
}
static Array lower_prelu(const NodeCall *call) {
    return above(call, 0, times(call, call->inputs[0], call->inputs[1]));
}

static Array elu(const NodeCall *call, double alpha, double rate) {
    Array grown = of(call, EXPR_EXP, with(call, EXPR_MUL, call->inputs[0], rate));
    return above(call, 0, with(call, EXPR_MUL, with(call, EXPR_SUB, grown, 1), alpha));
}

static Array lower_elu(const NodeCall *call) { return elu(call, node_number(call, "alpha", 1), 1); }
static Array lower_celu(const NodeCall *call) {
    return elu(call, node_number(call, "alpha", 1), 1 / node_number(call, "alpha", 1));
}
static Array lower_selu(const NodeCall *call) {
    return with(call, EXPR_MUL, elu(call, node_number(call, "alpha", 1.6732632F), 1),
                node_number(call, "gamma", 1.050701F));
}

static Array lower_softsign(const NodeCall *call) {
    return meet(call, EXPR_DIV, call->inputs[0],
                with(call, EXPR_ADD, of(call, EXPR_ABS, call->inputs[0]), 1));
}

static Array lower_mish(const NodeCall *call) {
    return times(call, call->inputs[0], of(call, EXPR_TANH, of(call, EXPR_SOFTPLUS, call->inputs[0])));
}

/* With a second input it is gated by that. */
static Array gated(const NodeCall *call, Array step) {
    Array result = times(call, call->inputs[0], step);
    return call->inputs[1].id ? times(call, result, call->inputs[1]) : result;
}

static Array lower_swish(const NodeCall *call) {
    return gated(
        call, of(call, EXPR_SIGMOID, with(call, EXPR_MUL, call->inputs[0], node_number(call, "alpha", 1))));
}

static Array lower_gelu(const NodeCall *call) {
    Array x = call->inputs[0],
          cubic = plus(call, x, with(call, EXPR_MUL, with(call, EXPR_POW, x, 3), 0.044715));
    Array odd = node_text_is(call, "approximate", "tanh")
                    ? of(call, EXPR_TANH, with(call, EXPR_MUL, cubic, sqrt(M_2_PI)))
                    : of(call, EXPR_ERF, with(call, EXPR_MUL, x, M_SQRT1_2));
    return gated(call, with(call, EXPR_MUL, with(call, EXPR_ADD, odd, 1), 0.5));
}

const ArrayOperator arrays_math_operators[] = {
    {"Abs", 1, lower_unary, EXPR_ABS, 1},
    {"Acos", 1, lower_unary, EXPR_ACOS, 0},
    {"Acosh", 1, lower_unary, EXPR_ACOSH, 0},
    {"Add", 2, lower_fold, EXPR_ADD, 3},
    {"And", 2, lower_fold, EXPR_AND, 0},
    {"Asin", 1, lower_unary, EXPR_ASIN, 0},
    {"Asinh", 1, lower_unary, EXPR_ASINH, 0},
    {"Atan", 1, lower_unary, EXPR_ATAN, 0},
    {"Atanh", 1, lower_unary, EXPR_ATANH, 0},
    {"BitwiseAnd", 2, lower_fold, EXPR_AND, 0},
    {"BitwiseNot", 1, lower_unary, EXPR_NOT, 0},
    {"BitwiseOr", 2, lower_fold, EXPR_OR, 0},
    {"BitwiseXor", 2, lower_fold, EXPR_XOR, 0},
    {"Cast", 1, lower_cast, 0, 0},
    {"CastLike", 2, lower_cast_like, 0, 0},
    {"Ceil", 1, lower_ceil, 0, 0},
    {"Celu", 1, lower_celu, 0, 0},
    {"Clip", 1, lower_clip, 0, 0},
    {"Cos", 1, lower_unary, EXPR_COS, 0},
    {"Cosh", 1, lower_unary, EXPR_COSH, 0},
    {"Div", 2, lower_divide, EXPR_DIV, 3},
    {"Elu", 1, lower_elu, 0, 0},
    {"Equal", 2, lower_fold, EXPR_EQUAL, 0},
    {"Erf", 1, lower_unary, EXPR_ERF, 0},
    {"Exp", 1, lower_unary, EXPR_EXP, 0},
    {"Expm1", 1, lower_unary, EXPR_EXPM1, 0},
    {"Floor", 1, lower_unary, EXPR_FLOOR, 0},
    {"GeGLU", 2, lower_gelu, 0, 0},
    {"Gelu", 1, lower_gelu, 0, 0},
    {"Greater", 2, lower_swapped, EXPR_LESS, 0},
    {"GreaterOrEqual", 2, lower_swapped, EXPR_LESS_EQUAL, 0},
    {"HardSigmoid", 1, lower_hard_sigmoid, 0, 0},
    {"HardSwish", 1, lower_hard_swish, 0, 0},
    {"IsInf", 1, lower_is_inf, 0, 0},
    {"IsNaN", 1, lower_is_nan, 0, 0},
    {"LeakyRelu", 1, lower_leaky_relu, 0, 0},
    {"Less", 2, lower_fold, EXPR_LESS, 0},
    {"LessOrEqual", 2, lower_fold, EXPR_LESS_EQUAL, 0},
    {"Log", 1, lower_unary, EXPR_LOG, 0},
    {"Log1p", 1, lower_unary, EXPR_LOG1P, 0},
    {"Max", 1, lower_fold, EXPR_MAX, 0},
    {"Mean", 1, lower_mean, EXPR_ADD, 0},
    {"Min", 1, lower_fold, EXPR_MIN, 0},
    {"Mish", 1, lower_mish, 0, 0},
    {"Mod", 2, lower_mod, EXPR_REM, 0},
    {"Mul", 2, lower_fold, EXPR_MUL, 3},
    {"Neg", 1, lower_unary, EXPR_NEG, 1},
    {"Not", 1, lower_unary, EXPR_NOT, 0},
    {"Or", 2, lower_fold, EXPR_OR, 0},
    {"PRelu", 2, lower_prelu, 0, 3},
    {"Pow", 2, lower_fold, EXPR_POW, 1},
    {"Reciprocal", 1, lower_reciprocal, 0, 0},
    {"Relu", 1, lower_relu, 0, 0},
    {"Round", 1, lower_unary, EXPR_ROUND, 0},
    {"Selu", 1, lower_selu, 0, 0},
    {"Sigmoid", 1, lower_unary, EXPR_SIGMOID, 0},
    {"Sign", 1, lower_unary, EXPR_SIGN, 0},
    {"Sin", 1, lower_unary, EXPR_SIN, 0},
    {"Sinh", 1, lower_unary, EXPR_SINH, 0},
    {"Softplus", 1, lower_unary, EXPR_SOFTPLUS, 0},
    {"Softsign", 1, lower_softsign, 0, 0},
    {"Sqrt", 1, lower_unary, EXPR_SQRT, 0},
    {"Sub", 2, lower_fold, EXPR_SUB, 3},
    {"Sum", 1, lower_fold, EXPR_ADD, ~0U},
    {"SwiGLU", 2, lower_swish, 0, 0},
    {"Swish", 1, lower_swish, 0, 0},
    {"Tan", 1, lower_unary, EXPR_TAN, 0},
    {"Tanh", 1, lower_unary, EXPR_TANH, 0},
    {"ThresholdedRelu", 1, lower_thresholded_relu, 0, 0},
    {"Where", 3, lower_where, 0, 0},
    {"Xor", 2, lower_fold, EXPR_XOR, 0},
    {0},
};
