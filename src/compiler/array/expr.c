/* Building expressions, and folding them on the way. */
#include "compiler/array/expr.h"

#include <math.h>

const ExprInfo expr_ops[EXPR_COUNT] = {
#define EXPR(name, text, arity, cost) {text, arity, cost},
#define MATH(name, function) {#function, 1, 16},
#include "compiler/array/expr.def"
};

Exprs *exprs_create(Trap *trap) {
    Arena *arena = arena_create(trap);
    Exprs *exprs = NEW(arena, Exprs, 1);
    *exprs = (Exprs){trap, arena, .keys.arena = arena};
    /* Number 0 is no expression. */
    expr_add_node(exprs, (ExprNode){.op = EXPR_COUNT});
    return exprs;
}

Expr expr_add_node(Exprs *exprs, ExprNode node) {
    enum { HEAD = 4, ROOM = 64 };
    int64_t room[ROOM];
    size_t words = HEAD + node.arity + (node.arity + 1) / 2;
    int64_t *key = words <= ROOM ? room : NEW(exprs->arena, int64_t, words);
    memset(key, 0, words * sizeof *key);
    key[0] = node.op * 4 + node.sort;
    key[1] = node.detail;
    key[2] = node.constant;
    memcpy(key + 3, &node.number, sizeof node.number);
    if (node.coefficients && node.arity) memcpy(key + HEAD, node.coefficients, node.arity * sizeof *key);
    if (node.arity) memcpy(key + HEAD + node.arity, node.args, node.arity * sizeof *node.args);
    Expr expr = {intern(&exprs->keys, key, words * sizeof *key)};
    if (expr.id < exprs->nodes.count) return expr;
    if (expr.id > EXPR_LIMIT)
        trap_raise(exprs->trap, GRADYN_BAD_MODEL, "the model is too large: it has more than %d expressions",
                   EXPR_LIMIT);
    const int64_t *own = exprs->keys.keys.items[expr.id].bytes;
    node.coefficients = own + HEAD;
    node.args = (const Expr *)(own + HEAD + node.arity);
    for (uint32_t i = 0; node.op != EXPR_INDEX && i < node.arity; i++) {
        const ExprNode *arg = expr_node(exprs, node.args[i]);
        node.loops |= arg->loops;
        node.measures |= arg->measures;
        node.sizes |= arg->sizes;
        node.loads |= arg->loads;
    }
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): the list holds pointers. */
    PUSH(exprs->arena, exprs->nodes, arena_copy(exprs->arena, &node, 1, sizeof node));
    return expr;
}

Expr expr_real(Exprs *exprs, double number) {
    return expr_add_node(exprs, (ExprNode){EXPR_NUMBER, SORT_REAL, .number = isnan(number) ? NAN : number});
}

Expr expr_truth(Exprs *exprs, bool truth) {
    return expr_add_node(exprs, (ExprNode){EXPR_NUMBER, SORT_TRUTH, .number = truth});
}

Expr expr_integer(Exprs *exprs, int64_t integer) {
    return expr_add_node(exprs, (ExprNode){EXPR_POLYNOMIAL, SORT_INTEGER, .constant = integer});
}

Expr expr_number(Exprs *exprs, ExprSort sort, double number) {
    if (sort == SORT_REAL) return expr_real(exprs, number);
    if (sort == SORT_TRUTH) return expr_truth(exprs, number != 0);
    return expr_integer(exprs, isnan(number)       ? 0
                               : number >= 0x1p63  ? INT64_MAX
                               : number <= -0x1p63 ? INT64_MIN
                                                   : (int64_t)number);
}

Expr expr_symbol(Exprs *exprs, SizeSymbol symbol) {
    PUSH(exprs->arena, exprs->symbols, symbol);
    return expr_add_node(exprs, (ExprNode){EXPR_SYMBOL, SORT_INTEGER, (uint32_t)exprs->symbols.count - 1,
                                           .measures = symbol.measure, .sizes = true});
}

Expr expr_index(Exprs *exprs, uint32_t loop, Expr extent) {
    if (expr_equals(exprs, extent, 1)) return expr_integer(exprs, 0);
    return expr_add_node(exprs,
                         (ExprNode){EXPR_INDEX, SORT_INTEGER, loop, 1, .args = &extent, .loops = 1U << loop});
}

Expr expr_load(Exprs *exprs, ExprSort sort, uint32_t array, Expr address) {
    return expr_add_node(exprs, (ExprNode){EXPR_LOAD, sort, array, 1, .args = &address, .loads = true});
}

bool expr_is_integer(const Exprs *exprs, Expr expr, int64_t *integer) {
    const ExprNode *node = expr_node(exprs, expr);
    *integer = node->constant;
    return node->op == EXPR_POLYNOMIAL && !node->arity;
}

bool expr_is_number(const Exprs *exprs, Expr expr, double *number) {
    const ExprNode *node = expr_node(exprs, expr);
    *number = node->op == EXPR_NUMBER ? node->number : (double)node->constant;
    return node->op == EXPR_NUMBER || (node->op == EXPR_POLYNOMIAL && !node->arity);
}

bool expr_equals(const Exprs *exprs, Expr expr, double number) {
    double own;
    return expr_is_number(exprs, expr, &own) && own == number;
}

/* Whether it is taken to fit 32 bits: an extent, or an index moved by extents. */
static bool is_like_an_extent(const Exprs *exprs, const ExprNode *node) {
    if (node->loads || node->constant > INT32_MAX / 2 || node->constant < INT32_MIN / 2) return false;
    if (!node->loops || node->op == EXPR_INDEX) return node->sizes || node->loops;
    for (uint32_t i = 0; node->op == EXPR_POLYNOMIAL && i < node->arity; i++) {
        const ExprNode *term = expr_node(exprs, node->args[i]);
        bool is_step = term->op == EXPR_INDEX && (node->coefficients[i] == 1 || node->coefficients[i] == -1);
        if (term->loops && !is_step) return false;
    }
    return node->op == EXPR_POLYNOMIAL;
}

Expr expr_wrap(Exprs *exprs, Expr integer, uint32_t detail) {
    const ExprNode *node = expr_node(exprs, integer);
    uint32_t bits = detail / 2;
    int64_t low = detail % 2 ? -((int64_t)1 << (bits - 1)) : 0, period = (int64_t)1 << bits, number;
    if (expr_is_integer(exprs, integer, &number))
        return expr_integer(exprs, (int64_t)(((uint64_t)number - (uint64_t)low) % (uint64_t)period) + low);
    if ((node->op == EXPR_WRAP && node->detail == detail) ||
        (low == INT32_MIN && is_like_an_extent(exprs, node)) ||
        (expr_proves_order(exprs, expr_integer(exprs, low), integer) &&
         expr_proves_order(exprs, integer, expr_integer(exprs, low + period - 1))))
        return integer;
    return expr_add_node(exprs, (ExprNode){EXPR_WRAP, SORT_INTEGER, detail, 1, .args = &integer});
}

static double evaluate(ExprOp op, double a, double b) {
    switch (op) {
        /* clang-format off */
#define EXPR(name, text, arity, cost)
#define MATH(name, function) case EXPR_##name: return function(a);
#include "compiler/array/expr.def"
        /* clang-format on */
    case EXPR_ADD: return a + b;
    case EXPR_SUB: return a - b;
    case EXPR_MUL: return a * b;
    case EXPR_NEG: return -a;
    case EXPR_GUARDED_MUL: return a == 0 ? 0 : a * b;
    case EXPR_DIV: return a / b;
    case EXPR_REM: return fmod(a, b);
    case EXPR_MAX: return a > b || isnan(a) ? a : b;
    case EXPR_MIN: return a < b || isnan(a) ? a : b;
    case EXPR_LESS: return a < b;
    case EXPR_LESS_EQUAL: return a <= b;
    case EXPR_EQUAL: return a == b;
    case EXPR_AND: return a != 0 && b != 0;
    case EXPR_OR: return a != 0 || b != 0;
    case EXPR_XOR: return a != b;
    case EXPR_NOT: return a == 0;
    case EXPR_ABS: return fabs(a);
    case EXPR_SIGN: return a > 0 ? 1 : a < 0 ? -1 : a;
    case EXPR_FLOOR: return floor(a);
    case EXPR_ROUND: return rint(a);
    case EXPR_POW: return pow(a, b);
    case EXPR_SIGMOID: return 1 / (1 + exp(-a));
    case EXPR_SOFTPLUS: return (a > 0 ? a : 0) + log1p(exp(-fabs(a)));
    default: return a;
    }
}

static Expr fold_division(Exprs *exprs, ExprOp op, Expr a, Expr b) {
    int64_t values[3];
    if (expr_is_integer(exprs, a, &values[0]) && expr_is_integer(exprs, b, &values[1])) {
        const SizeStep steps[3] = {[2] = {op == EXPR_DIV ? SIZE_DIV : SIZE_REM, .a = 0, .b = 1}};
        sizes_evaluate(steps, 3, values);
        return expr_integer(exprs, values[2]);
    }
    Expr zero = expr_integer(exprs, 0);
    /* Data may have wrapped, or be a divisor of zero. */
    bool is_exact = expr_equals(exprs, b, 1) ||
                    !(expr_node(exprs, a)->loads || expr_node(exprs, b)->loads || expr_node(exprs, b)->loops);
    Expr quotient = is_exact ? expr_divide_terms(exprs, a, b) : (Expr){0};
    if (quotient.id) return op == EXPR_DIV ? quotient : zero;
    if (expr_proves_order(exprs, zero, a) && expr_proves_order(exprs, expr_shift(exprs, a, 1), b))
        return op == EXPR_DIV ? zero : a;
    return (Expr){0};
}

/* The answer to a < b, if that is known. */
static Expr fold_less(Exprs *exprs, Expr a, Expr b, bool negated) {
    if (expr_proves_order(exprs, b, a)) return expr_truth(exprs, negated);
    int64_t number;
    if (expr_is_integer(exprs, a, &number) && number == INT64_MAX) return expr_truth(exprs, negated);
    return expr_proves_order(exprs, expr_shift(exprs, a, 1), b) ? expr_truth(exprs, !negated) : (Expr){0};
}

static Expr fold_integers(Exprs *exprs, ExprOp op, Expr a, Expr b) {
    int64_t x, y;
    bool known = expr_is_integer(exprs, a, &x) && expr_is_integer(exprs, b, &y);
    switch (op) {
    case EXPR_ADD: return expr_add(exprs, a, b);
    case EXPR_SUB: return expr_sub(exprs, a, b);
    case EXPR_MUL: return expr_mul(exprs, a, b);
    case EXPR_NEG: return expr_sub(exprs, expr_integer(exprs, 0), a);
    case EXPR_NOT: return expr_sub(exprs, expr_integer(exprs, -1), a);
    case EXPR_DIV:
    case EXPR_REM: return fold_division(exprs, op, a, b);
    case EXPR_MAX: return expr_proves_order(exprs, a, b) ? b : expr_proves_order(exprs, b, a) ? a : (Expr){0};
    case EXPR_MIN: return expr_proves_order(exprs, a, b) ? a : expr_proves_order(exprs, b, a) ? b : (Expr){0};
    case EXPR_LESS: return fold_less(exprs, a, b, false);
    case EXPR_LESS_EQUAL: return fold_less(exprs, b, a, true);
    case EXPR_EQUAL:
        if (expr_same(a, b) || known) return expr_truth(exprs, expr_same(a, b));
        return expr_equals(exprs, fold_less(exprs, a, b, false), 1) ||
                       expr_equals(exprs, fold_less(exprs, b, a, false), 1)
                   ? expr_truth(exprs, false)
                   : (Expr){0};
    case EXPR_AND: return known ? expr_integer(exprs, x & y) : (Expr){0};
    case EXPR_OR: return known ? expr_integer(exprs, x | y) : (Expr){0};
    case EXPR_XOR: return known ? expr_integer(exprs, x ^ y) : (Expr){0};
    default: return expr_is_integer(exprs, a, &x) ? expr_real(exprs, (double)x) : (Expr){0};
    }
}

/* A derivative adds up the two sides of a choice, each of which is zero on the other. */
static Expr join_sides(Exprs *exprs, const ExprNode *a, const ExprNode *b) {
    if (a->op != EXPR_SELECT || b->op != EXPR_SELECT || !expr_same(a->args[0], b->args[0])) return (Expr){0};
    if (expr_equals(exprs, a->args[2], 0) && expr_equals(exprs, b->args[1], 0))
        return expr_select(exprs, a->args[0], a->args[1], b->args[2]);
    return expr_equals(exprs, a->args[1], 0) && expr_equals(exprs, b->args[2], 0)
               ? expr_select(exprs, a->args[0], b->args[1], a->args[2])
               : (Expr){0};
}

/* For reals and truth values of which at most one is a number. A product with a constant zero is zero. */
static Expr fold_identities(Exprs *exprs, ExprOp op, Expr a, Expr b) {
    bool first_zero = expr_equals(exprs, a, 0), second_zero = expr_equals(exprs, b, 0);
    bool first_one = expr_equals(exprs, a, 1), second_one = expr_equals(exprs, b, 1);
    const ExprNode *node = expr_node(exprs, a);
    double divisor;
    int exponent;
    switch (op) {
    case EXPR_ADD: return first_zero ? b : second_zero ? a : join_sides(exprs, node, expr_node(exprs, b));
    case EXPR_SUB: return second_zero ? a : first_zero ? expr_apply(exprs, EXPR_NEG, &b) : (Expr){0};
    case EXPR_AND:
    case EXPR_GUARDED_MUL:
    case EXPR_MUL: return first_zero || second_one ? a : second_zero || first_one ? b : (Expr){0};
    case EXPR_OR: return first_one || second_zero ? a : second_one || first_zero ? b : (Expr){0};
    case EXPR_DIV:
        if (expr_is_number(exprs, b, &divisor) && fabs(frexp(divisor, &exponent)) == 0.5 && exponent > -100 &&
            exponent < 100)
            return expr_binary(exprs, EXPR_MUL, a, expr_real(exprs, 1 / divisor));
        return (Expr){0};
    case EXPR_NEG:
    case EXPR_NOT: return node->op == op ? node->args[0] : (Expr){0};
    default: return (Expr){0};
    }
}

Expr expr_select(Exprs *exprs, Expr condition, Expr yes, Expr no) {
    const ExprNode *node = expr_node(exprs, condition);
    if (node->op == EXPR_NUMBER) return node->number != 0 ? yes : no;
    if (expr_same(yes, no)) return yes;
    if (node->op == EXPR_NOT) return expr_select(exprs, node->args[0], no, yes);
    ExprSort sort = expr_node(exprs, yes)->sort;
    if (sort == SORT_TRUTH)
        return expr_binary(exprs, EXPR_OR, expr_binary(exprs, EXPR_AND, condition, yes),
                           expr_binary(exprs, EXPR_AND, expr_apply(exprs, EXPR_NOT, &condition), no));
    return expr_add_node(exprs, (ExprNode){EXPR_SELECT, sort, 0, 3, .args = (Expr[]){condition, yes, no}});
}

Expr expr_apply(Exprs *exprs, ExprOp op, const Expr *args) {
    if (op == EXPR_SELECT) return expr_select(exprs, args[0], args[1], args[2]);
    uint32_t arity = (uint32_t)expr_ops[op].arity;
    Expr a = args[0], b = args[arity - 1], folded;
    ExprSort given = expr_node(exprs, a)->sort, sort = given;
    if (op == EXPR_LESS || op == EXPR_LESS_EQUAL || op == EXPR_EQUAL) sort = SORT_TRUTH;
    if (op == EXPR_TO_REAL) sort = SORT_REAL;
    if (op == EXPR_TO_INTEGER) sort = SORT_INTEGER;
    double x, y;
    if (given == SORT_INTEGER)
        folded = fold_integers(exprs, op, a, b);
    else if (expr_is_number(exprs, a, &x) && expr_is_number(exprs, b, &y))
        folded = expr_number(exprs, sort, evaluate(op, x, y));
    else
        folded = fold_identities(exprs, op, a, b);
    return folded.id ? folded : expr_add_node(exprs, (ExprNode){op, sort, 0, arity, .args = args});
}

Expr expr_binary(Exprs *exprs, ExprOp op, Expr a, Expr b) { return expr_apply(exprs, op, (Expr[]){a, b}); }
