/* What the forward and the reverse derivative share: which arrays have one, and the slopes of the operations.
 *
 * At kinks the rules are those of the row IR: see diff/diff.h. */
#include <math.h>

#include "compiler/array/array.h"

bool activity_of(const Activity *activity, Array a) {
    return a.id < activity->active.count && activity->active.items[a.id];
}

void activity_set(Activity *activity, Array a, bool active) {
    while (activity->active.count <= a.id) PUSH(activity->arena, activity->active, false);
    activity->active.items[a.id] = active && array_type(activity->arrays, a) == TYPE_REAL;
}

void activity_spread(Activity *activity, ArrayList scope) {
    for (size_t i = 0; i < scope.count; i++) {
        const ArrayNode *node = array_node(activity->arrays, scope.items[i]);
        bool active = false;
        for (uint32_t j = 0; j < node->operands; j++) active |= activity_of(activity, node->args[j]);
        if (node->operands)
            activity_set(activity, scope.items[i], active && !(node->kind == ARRAY_PIN && node->detail));
    }
}

ArrayList activity_enter(Activity *activity, const ArrayLoop *loop, ArrayList *outside) {
    Array *roots = NEW(activity->arena, Array, loop->count);
    for (uint32_t i = 0; i < loop->count; i++) {
        roots[i] = loop->carries[i].next;
        activity_set(activity, loop->carries[i].variable, activity_of(activity, loop->carries[i].first));
    }
    ArrayList body = array_scope(activity->arrays, activity->arena, loop->depth, roots, loop->count, outside);
    for (bool grew = true; grew;) {
        activity_spread(activity, body);
        grew = false;
        for (const Carry *carry = loop->carries; carry < loop->carries + loop->count; carry++) {
            if (activity_of(activity, carry->variable) || !activity_of(activity, carry->next)) continue;
            activity_set(activity, carry->variable, true);
            grew = true;
        }
        trap_poll(activity->arrays->trap);
    }
    return body;
}

Array rule_sum(Arrays *arrays, Array a, Array b) {
    return !a.id ? b : !b.id ? a : array_binary(arrays, EXPR_ADD, a, b);
}

Array rule_or_zeros(Arrays *arrays, Array a, Array like) {
    return a.id ? a : array_fill(arrays, TYPE_REAL, array_dims(arrays, like), 0);
}

static Array real(Arrays *arrays, double number) { return array_number(arrays, TYPE_REAL, number); }
static Array times(Arrays *arrays, Array a, Array b) { return array_binary(arrays, EXPR_MUL, a, b); }
static Array inverse(Arrays *arrays, Array a) { return array_binary(arrays, EXPR_DIV, real(arrays, 1), a); }

/* sign * a * a + addend. */
static Array square_plus(Arrays *arrays, double sign, Array a, double addend) {
    return array_binary(arrays, sign > 0 ? EXPR_ADD : EXPR_SUB, real(arrays, addend), times(arrays, a, a));
}

static Array inverse_root(Arrays *arrays, Array a) {
    return inverse(arrays, array_unary(arrays, EXPR_SQRT, a));
}

static Array unless_zero(Arrays *arrays, Array test, Array value) {
    return array_select(arrays, array_with_number(arrays, EXPR_EQUAL, test, 0), real(arrays, 0), value);
}

/* The derivative of y = op(x), or no array for a step. */
static Array slope(Arrays *arrays, ExprOp op, Array x, Array y) {
    switch (op) {
    case EXPR_ABS: return array_unary(arrays, EXPR_SIGN, x);
    case EXPR_SQRT: return unless_zero(arrays, y, array_binary(arrays, EXPR_DIV, real(arrays, 0.5), y));
    case EXPR_EXP: return y;
    case EXPR_EXPM1: return array_unary(arrays, EXPR_EXP, x);
    case EXPR_LOG: return inverse(arrays, x);
    case EXPR_LOG1P: return inverse(arrays, array_with_number(arrays, EXPR_ADD, x, 1));
    case EXPR_SIGMOID: return times(arrays, y, array_binary(arrays, EXPR_SUB, real(arrays, 1), y));
    case EXPR_SOFTPLUS: return array_unary(arrays, EXPR_SIGMOID, x);
    case EXPR_ERF:
        return array_with_number(arrays, EXPR_MUL,
                                 array_unary(arrays, EXPR_EXP, square_plus(arrays, -1, x, 0)), M_2_SQRTPI);
    case EXPR_SIN: return array_unary(arrays, EXPR_COS, x);
    case EXPR_COS: return array_unary(arrays, EXPR_NEG, array_unary(arrays, EXPR_SIN, x));
    case EXPR_TAN: return square_plus(arrays, 1, y, 1);
    case EXPR_ASIN: return inverse_root(arrays, square_plus(arrays, -1, x, 1));
    case EXPR_ACOS: return array_unary(arrays, EXPR_NEG, inverse_root(arrays, square_plus(arrays, -1, x, 1)));
    case EXPR_ATAN: return inverse(arrays, square_plus(arrays, 1, x, 1));
    case EXPR_SINH: return array_unary(arrays, EXPR_COSH, x);
    case EXPR_COSH: return array_unary(arrays, EXPR_SINH, x);
    case EXPR_TANH: return square_plus(arrays, -1, y, 1);
    case EXPR_ASINH: return inverse_root(arrays, square_plus(arrays, 1, x, 1));
    case EXPR_ACOSH: return inverse_root(arrays, square_plus(arrays, 1, x, -1));
    case EXPR_ATANH: return inverse(arrays, square_plus(arrays, -1, x, 1));
    default: return (Array){0};
    }
}

/* The derivative of y = op(a, b) by one operand. */
static Array partial(Arrays *arrays, ExprOp op, const Array *args, Array y, uint32_t operand) {
    Array a = args[0], b = args[1];
    switch (op) {
    case EXPR_MUL: return args[1 - operand];
    case EXPR_DIV:
        return operand ? array_unary(arrays, EXPR_NEG, times(arrays, y, inverse(arrays, b)))
                       : inverse(arrays, b);
    case EXPR_REM:
        return array_unary(arrays, EXPR_ROUND,
                           array_binary(arrays, EXPR_DIV, array_binary(arrays, EXPR_SUB, y, a), b));
    default:
        if (operand) return unless_zero(arrays, y, times(arrays, y, array_unary(arrays, EXPR_LOG, a)));
        return unless_zero(
            arrays, b,
            times(arrays, b, array_binary(arrays, EXPR_POW, a, array_with_number(arrays, EXPR_SUB, b, 1))));
    }
}

static Array one_side(Arrays *arrays, Array condition, bool side, Array change) {
    return array_select(arrays, condition, side ? change : real(arrays, 0), side ? real(arrays, 0) : change);
}

Array rule_apply(Arrays *arrays, Array result, uint32_t operand, Array change, bool guarded) {
    const ArrayNode *node = array_node(arrays, result);
    const Array *args = node->args;
    if (node->op == EXPR_ADD || (!operand && (node->op == EXPR_SUB || node->op == EXPR_REM))) return change;
    switch (node->op) {
    case EXPR_SUB:
    case EXPR_NEG: return array_unary(arrays, EXPR_NEG, change);
    case EXPR_MAX:
        return one_side(arrays, array_binary(arrays, EXPR_LESS, args[1], args[0]), !operand, change);
    case EXPR_MIN:
        return one_side(arrays, array_binary(arrays, EXPR_LESS, args[0], args[1]), !operand, change);
    case EXPR_SELECT: return one_side(arrays, args[0], operand == 1, change);
    case EXPR_GUARDED_MUL:
        return array_binary(arrays, node->op, operand ? args[0] : change, operand ? change : args[1]);
    default: break;
    }
    Array factor = node->operands == 1 ? slope(arrays, node->op, args[0], result)
                                       : partial(arrays, node->op, args, result, operand);
    double number;
    if (!factor.id) return factor;
    bool is_finite =
        expr_is_number(arrays->exprs, array_uniform(arrays, factor), &number) && fabs(number) < 1e30;
    return array_binary(arrays, guarded && !is_finite ? EXPR_GUARDED_MUL : EXPR_MUL, change, factor);
}

Writing rule_writing(const ArrayNode *node) {
    Writing writing = {node->op, node->args[WRITE_BASE], node->args[WRITE_VALUES], node->args[WRITE_MASK],
                       .access = node->access};
    memcpy(writing.indices, node->args + WRITE_INDICES, (size_t)node->dims.rank * sizeof *writing.indices);
    return writing;
}

static Array wins(Arrays *arrays, Array candidate, Array best) {
    return array_convert(arrays, array_binary(arrays, EXPR_EQUAL, candidate, best), TYPE_REAL);
}

/* The candidates are pinned. Two kernels may round one formula differently, and then no candidate would win.
 */
Array rule_shares(Arrays *arrays, Array result, Array *base_share) {
    const ArrayNode *node = array_node(arrays, result);
    if (node->kind == ARRAY_REDUCE) {
        Array x = array_pin(arrays, node->args[0]);
        Dims dims = array_dims(arrays, x);
        Array won =
            wins(arrays, x,
                 array_spread(arrays, array_reduce(arrays, node->op, x, node->detail), dims, node->detail));
        Array share = inverse(arrays, array_reduce(arrays, EXPR_ADD, won, node->detail));
        return times(arrays, won, array_spread(arrays, share, dims, node->detail));
    }
    Writing writing = rule_writing(node);
    writing.base = array_pin(arrays, writing.base);
    writing.values = array_pin(arrays, writing.values);
    Dims dims = array_dims(arrays, writing.values);
    Array best = array_write(arrays, writing);
    writing.op = EXPR_ADD;
    writing.base = wins(arrays, writing.base, best);
    writing.values =
        one_side(arrays, writing.mask, true,
                 wins(arrays, writing.values, array_gather(arrays, best, dims, writing.indices)));
    Array share = inverse(arrays, array_write(arrays, writing));
    *base_share = times(arrays, writing.base, share);
    return times(arrays, writing.values, array_gather(arrays, share, dims, writing.indices));
}
