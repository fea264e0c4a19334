/* ONNX's elementwise operators. */
#include <math.h>

#include "onnx/call.h"

static Tensor number(const Call *call, double value) { return tensor_number(call->lowering, value); }
static Tensor unary(const Call *call, Op op, Tensor a) { return tensor_unary(call->lowering, op, a); }
static Tensor binary(const Call *call, Op op, Tensor a, Tensor b) {
    return tensor_binary(call->lowering, op, a, b);
}
static Tensor scale(const Call *call, Tensor a, double factor) {
    return tensor_scale(call->lowering, a, factor);
}
static Tensor mul(const Call *call, Tensor a, Tensor b) { return binary(call, OP_MUL, a, b); }
static Tensor add(const Call *call, Tensor a, Tensor b) { return binary(call, OP_COMBINE, a, b); }
static Tensor sub(const Call *call, Tensor a, Tensor b) { return add(call, a, scale(call, b, -1)); }
static Tensor shift(const Call *call, Tensor a, double amount) { return add(call, a, number(call, amount)); }

static Tensor as_boolean(Tensor tensor) {
    tensor.type = TENSOR_BOOLEAN;
    return tensor;
}

static Tensor is_zero(const Call *call, Tensor a) {
    return as_boolean(binary(call, OP_EQUAL, a, number(call, 0)));
}

/* `above` where x is positive, else `below`. */
static Tensor by_sign(const Call *call, Tensor x, Tensor above, Tensor below) {
    return tensor_apply(call->lowering, OP_SELECT,
                        (Tensor[]){binary(call, OP_LESS, number(call, 0), x), above, below});
}

static Tensor toward_zero(const Call *call, Tensor x) {
    return mul(call, unary(call, OP_SIGN, x), unary(call, OP_FLOOR, unary(call, OP_ABS, x)));
}

/* Where `exact` holds a whole multiple of a count of rows, that replaces `rounded`: it can still be an
 * extent. */
static Tensor keep_counts(const Call *call, Tensor rounded, Tensor exact) {
    size_t size = shape_size(&rounded.shape);
    Entry *entries = arena_copy(call->lowering->arena, rounded.entries, size, sizeof *entries);
    for (size_t i = 0; i < size; i++) {
        Entry entry = exact.entries[i];
        bool countable = !entry.value.id || map_counted_domain(call->lowering->graph, entry);
        if (countable && entry.coefficient == floor(entry.coefficient)) entries[i] = entry;
    }
    rounded.entries = entries;
    return rounded;
}

static Tensor cast(const Call *call, TensorType type) {
    Tensor x = call->inputs[0];
    if (type == TENSOR_BOOLEAN && x.type != type) x = is_zero(call, is_zero(call, x));
    if (type == TENSOR_INTEGER && x.type == TENSOR_REAL) x = toward_zero(call, x);
    if (type == TENSOR_REAL && x.type == TENSOR_INTEGER) x = tensor_count_rows(call->lowering, x);
    x.type = type;
    return x;
}

static Tensor lower_cast(const Call *call) {
    return cast(call, onnx_tensor_type(call->lowering, call_integer(call, "to", 0)));
}
static Tensor lower_cast_like(const Call *call) { return cast(call, call->inputs[1].type); }
static Tensor lower_unary(const Call *call) { return unary(call, call->operator->op, call->inputs[0]); }

/* Takes any number of inputs. */
static Tensor lower_fold(const Call *call) {
    Tensor result = call->inputs[0];
    for (size_t i = 1; i < call->node->inputs.count; i++)
        if (call_has_input(call, i)) result = binary(call, call->operator->op, result, call->inputs[i]);
    return result;
}

static Tensor lower_mean(const Call *call) {
    return scale(call, lower_fold(call), 1 / (double)call->node->inputs.count);
}
static Tensor lower_compare(const Call *call) { return as_boolean(lower_fold(call)); }

static Tensor lower_compare_swapped(const Call *call) {
    return as_boolean(binary(call, call->operator->op, call->inputs[1], call->inputs[0]));
}

static Tensor lower_sub(const Call *call) { return sub(call, call->inputs[0], call->inputs[1]); }
static Tensor lower_neg(const Call *call) { return scale(call, call->inputs[0], -1); }
static Tensor lower_not(const Call *call) { return is_zero(call, call->inputs[0]); }
static Tensor lower_xor(const Call *call) { return is_zero(call, lower_fold(call)); }
static Tensor lower_where(const Call *call) { return tensor_apply(call->lowering, OP_SELECT, call->inputs); }

static Tensor lower_is_nan(const Call *call) {
    return is_zero(call, binary(call, OP_EQUAL, call->inputs[0], call->inputs[0]));
}

static Tensor lower_is_inf(const Call *call) {
    Tensor found = number(call, 0);
    for (int sign = -1; sign <= 1; sign += 2) {
        bool wanted = call_integer(call, sign < 0 ? "detect_negative" : "detect_positive", 1);
        Tensor equal = binary(call, OP_EQUAL, call->inputs[0], number(call, (double)sign * INFINITY));
        found = add(call, found, scale(call, equal, wanted));
    }
    return as_boolean(found);
}

/* Integers may be scaled by a rounded reciprocal, so they are divided half a unit further from zero. */
static Tensor whole_quotient(const Call *call, Tensor a, Tensor b) {
    Tensor further = add(call, a, scale(call, unary(call, OP_SIGN, a), 0.5));
    return keep_counts(call, toward_zero(call, binary(call, OP_DIV, further, b)), binary(call, OP_DIV, a, b));
}

/* The remainder has the sign of the dividend with `fmod`, and otherwise that of the divisor. */
static Tensor lower_mod(const Call *call) {
    Tensor a = call->inputs[0], b = call->inputs[1];
    Tensor quotient =
        a.type == TENSOR_REAL ? toward_zero(call, binary(call, OP_DIV, a, b)) : whole_quotient(call, a, b);
    Tensor rest = sub(call, a, mul(call, quotient, b));
    if (call_integer(call, "fmod", 0)) return rest;
    return add(call, rest, mul(call, binary(call, OP_LESS, mul(call, rest, b), number(call, 0)), b));
}

/* Halves go to the even neighbour. */
static Tensor lower_round(const Call *call) {
    Tensor raised = shift(call, call->inputs[0], 0.5), up = unary(call, OP_FLOOR, raised);
    Tensor odd = sub(call, up, scale(call, unary(call, OP_FLOOR, scale(call, up, 0.5)), 2));
    return sub(call, up, mul(call, odd, binary(call, OP_EQUAL, up, raised)));
}

static Tensor lower_div(const Call *call) {
    if (call->inputs[0].type == TENSOR_REAL) return lower_fold(call);
    return whole_quotient(call, call->inputs[0], call->inputs[1]);
}

/* A square is a product, which keeps its factor outside: a length is then recognised in any unit. */
static Tensor lower_pow(const Call *call) {
    Tensor base = call->inputs[0], exponent = call->inputs[1];
    bool square = shape_size(&exponent.shape) == 1 && !exponent.shape.domain &&
                  exponent.shape.rank <= base.shape.rank && !exponent.entries[0].value.id &&
                  exponent.entries[0].coefficient == 2;
    Tensor power = square ? mul(call, base, base) : lower_fold(call);
    return base.type == TENSOR_REAL || square ? power : toward_zero(call, power);
}

static Tensor lower_reciprocal(const Call *call) {
    return binary(call, OP_DIV, number(call, 1), call->inputs[0]);
}

static Tensor lower_ceil(const Call *call) { return scale(call, unary(call, OP_FLOOR, lower_neg(call)), -1); }

static Tensor lower_tan(const Call *call) {
    return binary(call, OP_DIV, unary(call, OP_SIN, call->inputs[0]), unary(call, OP_COS, call->inputs[0]));
}

static Tensor lower_asin(const Call *call) { return shift(call, scale(call, lower_unary(call), -1), M_PI_2); }

static Tensor lower_cosh(const Call *call) {
    return scale(call, add(call, unary(call, OP_EXP, call->inputs[0]), unary(call, OP_EXP, lower_neg(call))),
                 0.5);
}

static Tensor lower_sinh(const Call *call) {
    return mul(call, unary(call, OP_TANH, call->inputs[0]), lower_cosh(call));
}

static Tensor log_of_sum_with_root(const Call *call, Tensor x, double under_root) {
    return unary(call, OP_LOG, add(call, x, unary(call, OP_SQRT, shift(call, mul(call, x, x), under_root))));
}

/* By its odd symmetry, as the sum would cancel for negative values. */
static Tensor lower_asinh(const Call *call) {
    Tensor x = call->inputs[0], sign = by_sign(call, x, number(call, 1), number(call, -1));
    return mul(call, sign, log_of_sum_with_root(call, mul(call, sign, x), 1));
}

static Tensor lower_acosh(const Call *call) { return log_of_sum_with_root(call, call->inputs[0], -1); }

static Tensor lower_atanh(const Call *call) {
    Tensor ratio = binary(call, OP_DIV, shift(call, call->inputs[0], 1), shift(call, lower_neg(call), 1));
    return scale(call, unary(call, OP_LOG, ratio), 0.5);
}

/* On a bound the value counts as inside, as in PyTorch. */
static Tensor clip(const Call *call, Tensor x, const Tensor *low, const Tensor *high) {
    if (low) x = binary(call, OP_MAX, *low, x);
    return high ? binary(call, OP_MIN, *high, x) : x;
}

static Tensor lower_clip(const Call *call) {
    return clip(call, call->inputs[0], call_has_input(call, 1) ? &call->inputs[1] : NULL,
                call_has_input(call, 2) ? &call->inputs[2] : NULL);
}

static Tensor hard_sigmoid(const Call *call, double slope, double offset) {
    Tensor low = number(call, 0), high = number(call, 1);
    return clip(call, shift(call, scale(call, call->inputs[0], slope), offset), &low, &high);
}

static Tensor lower_hard_sigmoid(const Call *call) {
    return hard_sigmoid(call, call_number(call, "alpha", 0.2F), call_number(call, "beta", 0.5));
}

static Tensor lower_hard_swish(const Call *call) {
    return mul(call, call->inputs[0], hard_sigmoid(call, 1.0 / 6, 0.5));
}
static Tensor lower_relu(const Call *call) { return binary(call, OP_MAX, call->inputs[0], number(call, 0)); }

static Tensor lower_leaky_relu(const Call *call) {
    Tensor x = call->inputs[0];
    return by_sign(call, x, x, scale(call, x, call_number(call, "alpha", 0.01F)));
}

static Tensor lower_prelu(const Call *call) {
    Tensor x = call->inputs[0];
    return by_sign(call, x, x, mul(call, x, call->inputs[1]));
}

static Tensor elu(const Call *call, double alpha, double rate) {
    Tensor x = call->inputs[0];
    return by_sign(call, x, x,
                   scale(call, shift(call, unary(call, OP_EXP, scale(call, x, rate)), -1), alpha));
}

static Tensor lower_elu(const Call *call) { return elu(call, call_number(call, "alpha", 1), 1); }

static Tensor lower_celu(const Call *call) {
    double alpha = call_number(call, "alpha", 1);
    return elu(call, alpha, 1 / alpha);
}

static Tensor lower_selu(const Call *call) {
    return scale(call, elu(call, call_number(call, "alpha", 1.6732632F), 1),
                 call_number(call, "gamma", 1.050701F));
}

static Tensor lower_softsign(const Call *call) {
    return binary(call, OP_DIV, call->inputs[0], shift(call, unary(call, OP_ABS, call->inputs[0]), 1));
}

static Tensor lower_mish(const Call *call) {
    return mul(call, call->inputs[0], unary(call, OP_TANH, unary(call, OP_SOFTPLUS, call->inputs[0])));
}

static Tensor lower_swish(const Call *call) {
    Tensor x = call->inputs[0];
    return mul(call, x, unary(call, OP_SIGMOID, scale(call, x, call_number(call, "alpha", 1))));
}

static Tensor lower_gelu(const Call *call) {
    Tensor x = call->inputs[0], step;
    if (call_text_is(call, "approximate", "tanh")) {
        Tensor cubic = add(call, x, scale(call, mul(call, x, mul(call, x, x)), 0.044715));
        step = unary(call, OP_TANH, scale(call, cubic, sqrt(M_2_PI)));
    } else {
        step = unary(call, OP_ERF, scale(call, x, M_SQRT1_2));
    }
    return scale(call, mul(call, x, shift(call, step, 1)), 0.5);
}

const Operator onnx_math_operators[] = {
    {"Abs", 1, lower_unary, OP_ABS},
    {"Acos", 1, lower_unary, OP_ACOS},
    {"Acosh", 1, lower_acosh, 0},
    {"Add", 2, lower_fold, OP_COMBINE},
    {"And", 2, lower_fold, OP_MUL},
    {"Asin", 1, lower_asin, OP_ACOS},
    {"Asinh", 1, lower_asinh, 0},
    {"Atan", 1, lower_unary, OP_ATAN},
    {"Atanh", 1, lower_atanh, 0},
    {"Cast", 1, lower_cast, 0},
    {"CastLike", 2, lower_cast_like, 0},
    {"Ceil", 1, lower_ceil, 0},
    {"Celu", 1, lower_celu, 0},
    {"Clip", 1, lower_clip, 0},
    {"Cos", 1, lower_unary, OP_COS},
    {"Cosh", 1, lower_cosh, 0},
    {"Div", 2, lower_div, OP_DIV},
    {"Elu", 1, lower_elu, 0},
    {"Equal", 2, lower_compare, OP_EQUAL},
    {"Erf", 1, lower_unary, OP_ERF},
    {"Exp", 1, lower_unary, OP_EXP},
    {"Floor", 1, lower_unary, OP_FLOOR},
    {"Gelu", 1, lower_gelu, 0},
    {"Greater", 2, lower_compare_swapped, OP_LESS},
    {"GreaterOrEqual", 2, lower_compare_swapped, OP_LESS_EQUAL},
    {"HardSigmoid", 1, lower_hard_sigmoid, 0},
    {"HardSwish", 1, lower_hard_swish, 0},
    {"IsInf", 1, lower_is_inf, 0},
    {"IsNaN", 1, lower_is_nan, 0},
    {"LeakyRelu", 1, lower_leaky_relu, 0},
    {"Less", 2, lower_compare, OP_LESS},
    {"LessOrEqual", 2, lower_compare, OP_LESS_EQUAL},
    {"Log", 1, lower_unary, OP_LOG},
    {"Max", 1, lower_fold, OP_MAX},
    {"Mean", 1, lower_mean, OP_COMBINE},
    {"Min", 1, lower_fold, OP_MIN},
    {"Mish", 1, lower_mish, 0},
    {"Mod", 2, lower_mod, 0},
    {"Mul", 2, lower_fold, OP_MUL},
    {"Neg", 1, lower_neg, 0},
    {"Not", 1, lower_not, 0},
    {"Or", 2, lower_fold, OP_MAX},
    {"PRelu", 2, lower_prelu, 0},
    {"Pow", 2, lower_pow, OP_POW},
    {"Reciprocal", 1, lower_reciprocal, 0},
    {"Relu", 1, lower_relu, 0},
    {"Round", 1, lower_round, 0},
    {"Selu", 1, lower_selu, 0},
    {"Sigmoid", 1, lower_unary, OP_SIGMOID},
    {"Sign", 1, lower_unary, OP_SIGN},
    {"Sin", 1, lower_unary, OP_SIN},
    {"Sinh", 1, lower_sinh, 0},
    {"Softplus", 1, lower_unary, OP_SOFTPLUS},
    {"Softsign", 1, lower_softsign, 0},
    {"Sqrt", 1, lower_unary, OP_SQRT},
    {"Sub", 2, lower_sub, 0},
    {"Sum", 1, lower_fold, OP_COMBINE},
    {"Swish", 1, lower_swish, 0},
    {"Tan", 1, lower_tan, 0},
    {"Tanh", 1, lower_unary, OP_TANH},
    {"Where", 3, lower_where, 0},
    {"Xor", 2, lower_xor, OP_EQUAL},
    {0},
};
