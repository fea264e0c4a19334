/* Integer expressions as polynomials: their arithmetic, and proofs that one is at most another. */
#include <math.h>

#include "compiler/array/expr.h"

/* Larger polynomials are left unexpanded. */
enum { MOST_TERMS = 48, MOST_FACTORS = 12, PROOF_STEPS = 200 };

/* The terms ascend by their expressions' numbers. */
typedef struct {
    int64_t constant;
    uint32_t count;
    Expr terms[2 * MOST_TERMS];
    int64_t coefficients[2 * MOST_TERMS];
} Expansion;

typedef struct {
    uint32_t count;
    Expr atoms[2 * MOST_FACTORS];
} Factors;

static int64_t times(int64_t a, int64_t b) { return (int64_t)((uint64_t)a * (uint64_t)b); }
static int64_t plus(int64_t a, int64_t b) { return (int64_t)((uint64_t)a + (uint64_t)b); }

/* No expression stands for 1. */
static void add_term(Expansion *sum, int64_t coefficient, Expr term) {
    if (!term.id) sum->constant = plus(sum->constant, coefficient);
    if (!term.id || !coefficient) return;
    uint32_t at = 0;
    while (at < sum->count && sum->terms[at].id < term.id) at++;
    if (at == sum->count || !expr_same(sum->terms[at], term)) {
        for (uint32_t i = sum->count++; i > at; i--) {
            sum->terms[i] = sum->terms[i - 1];
            sum->coefficients[i] = sum->coefficients[i - 1];
        }
        sum->terms[at] = term;
        sum->coefficients[at] = 0;
    }
    sum->coefficients[at] = plus(sum->coefficients[at], coefficient);
}

/* The terms of any integer, of which number `count` is the constant. */
typedef struct {
    const ExprNode *node;
    Expr whole;
    uint32_t count;
} TermList;

static TermList terms_of(const Exprs *exprs, Expr expr) {
    const ExprNode *node = expr_node(exprs, expr);
    return (TermList){node, expr, node->op == EXPR_POLYNOMIAL ? node->arity : 1};
}

static Expr term_at(TermList list, uint32_t i) {
    return i == list.count ? (Expr){0} : list.node->op == EXPR_POLYNOMIAL ? list.node->args[i] : list.whole;
}

static int64_t coefficient_at(TermList list, uint32_t i) {
    if (list.node->op != EXPR_POLYNOMIAL) return i < list.count;
    return i == list.count ? list.node->constant : list.node->coefficients[i];
}

static Expr finish(Exprs *exprs, Expansion *sum) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < sum->count; i++) {
        if (!sum->coefficients[i]) continue;
        sum->terms[kept] = sum->terms[i];
        sum->coefficients[kept++] = sum->coefficients[i];
    }
    if (kept == 1 && !sum->constant && sum->coefficients[0] == 1) return sum->terms[0];
    return expr_add_node(exprs, (ExprNode){EXPR_POLYNOMIAL, SORT_INTEGER, 0, kept, sum->constant,
                                           .args = sum->terms, .coefficients = sum->coefficients});
}

static Expr unexpanded(Exprs *exprs, ExprOp op, Expr a, Expr b) {
    return expr_add_node(exprs, (ExprNode){op, SORT_INTEGER, 0, 2, .args = (Expr[]){a, b}});
}

Expr expr_add_multiple(Exprs *exprs, Expr a, int64_t factor, Expr b) {
    TermList first = terms_of(exprs, a), second = terms_of(exprs, b);
    if (first.count + second.count > MOST_TERMS)
        return unexpanded(exprs, EXPR_ADD, a, expr_add_multiple(exprs, expr_integer(exprs, 0), factor, b));
    Expansion sum = {0};
    for (uint32_t i = 0; i <= first.count; i++) add_term(&sum, coefficient_at(first, i), term_at(first, i));
    for (uint32_t i = 0; i <= second.count; i++)
        add_term(&sum, times(factor, coefficient_at(second, i)), term_at(second, i));
    return finish(exprs, &sum);
}

Expr expr_shift(Exprs *exprs, Expr a, int64_t amount) {
    return expr_add(exprs, a, expr_integer(exprs, amount));
}

static void add_factors(const Exprs *exprs, Factors *factors, Expr term) {
    const ExprNode *node = expr_node(exprs, term);
    bool is_product = node->op == EXPR_MONOMIAL;
    for (uint32_t i = 0; term.id && i < (is_product ? node->arity : 1); i++) {
        Expr atom = is_product ? node->args[i] : term;
        uint32_t at = factors->count++;
        for (; at && factors->atoms[at - 1].id > atom.id; at--) factors->atoms[at] = factors->atoms[at - 1];
        factors->atoms[at] = atom;
    }
}

static Factors factors_of(const Exprs *exprs, Expr term) {
    Factors factors = {0};
    add_factors(exprs, &factors, term);
    return factors;
}

static Expr monomial(Exprs *exprs, const Factors *factors) {
    if (factors->count < 2) return factors->count ? factors->atoms[0] : (Expr){0};
    return expr_add_node(exprs,
                         (ExprNode){EXPR_MONOMIAL, SORT_INTEGER, 0, factors->count, .args = factors->atoms});
}

static bool remove_factor(Factors *factors, Expr atom) {
    for (uint32_t i = 0; i < factors->count; i++) {
        if (!expr_same(factors->atoms[i], atom)) continue;
        memmove(factors->atoms + i, factors->atoms + i + 1, (--factors->count - i) * sizeof atom);
        return true;
    }
    return false;
}

int expr_degree(const Exprs *exprs, Expr polynomial) {
    TermList list = terms_of(exprs, polynomial);
    uint32_t most = 0;
    for (uint32_t i = 0; i < list.count; i++) {
        uint32_t count = factors_of(exprs, term_at(list, i)).count;
        if (count > most) most = count;
    }
    return (int)most;
}

Expr expr_mul(Exprs *exprs, Expr a, Expr b) {
    TermList first = terms_of(exprs, a), second = terms_of(exprs, b);
    if (!first.count) return expr_add_multiple(exprs, expr_integer(exprs, 0), first.node->constant, b);
    if (!second.count) return expr_add_multiple(exprs, expr_integer(exprs, 0), second.node->constant, a);
    if ((first.count + 1) * (second.count + 1) > MOST_TERMS ||
        expr_degree(exprs, a) + expr_degree(exprs, b) > MOST_FACTORS)
        return unexpanded(exprs, EXPR_MUL, a, b);
    Expansion sum = {0};
    for (uint32_t i = 0; i <= first.count; i++)
        for (uint32_t j = 0; j <= second.count; j++) {
            Factors factors = factors_of(exprs, term_at(first, i));
            add_factors(exprs, &factors, term_at(second, j));
            add_term(&sum, times(coefficient_at(first, i), coefficient_at(second, j)),
                     monomial(exprs, &factors));
        }
    return finish(exprs, &sum);
}

Expr expr_divide_terms(Exprs *exprs, Expr dividend, Expr divisor) {
    TermList list = terms_of(exprs, dividend), by = terms_of(exprs, divisor);
    int64_t factor = coefficient_at(by, 0);
    if (factor > 0 && expr_same(dividend, divisor)) return expr_integer(exprs, 1);
    if (factor <= 0 || by.count > 1 || (by.count && coefficient_at(by, 1))) return (Expr){0};
    Factors removed = factors_of(exprs, term_at(by, 0));
    Expansion quotient = {0};
    for (uint32_t i = 0; i <= list.count; i++) {
        if (!coefficient_at(list, i)) continue;
        if (coefficient_at(list, i) % factor) return (Expr){0};
        Factors factors = factors_of(exprs, term_at(list, i));
        for (uint32_t j = 0; j < removed.count; j++)
            if (!remove_factor(&factors, removed.atoms[j])) return (Expr){0};
        add_term(&quotient, coefficient_at(list, i) / factor, monomial(exprs, &factors));
    }
    return finish(exprs, &quotient);
}

bool expr_split(Exprs *exprs, Expr polynomial, Expr atom, Expr *slope, Expr *rest) {
    TermList list = terms_of(exprs, polynomial);
    Expansion parts[2] = {0};
    for (uint32_t i = 0; i <= list.count; i++) {
        Factors factors = factors_of(exprs, term_at(list, i));
        bool holds = remove_factor(&factors, atom);
        if (holds && remove_factor(&factors, atom)) return false;
        add_term(&parts[holds], coefficient_at(list, i), monomial(exprs, &factors));
    }
    *rest = finish(exprs, &parts[0]);
    *slope = finish(exprs, &parts[1]);
    return true;
}

bool expr_is_affine(Exprs *exprs, Expr polynomial, Expr index, Expr *slope, Expr *rest) {
    return expr_split(exprs, polynomial, index, slope, rest) &&
           !((expr_node(exprs, *slope)->loops | expr_node(exprs, *rest)->loops) &
             expr_node(exprs, index)->loops);
}

/* Proofs. An atom at a time is replaced by its bound, until a number is left. */

typedef struct {
    Exprs *exprs;
    int steps;
} Proof;

/* The sum of the sizes of the coefficients, to tell when arithmetic on them might wrap. */
static double magnitude(const Exprs *exprs, Expr polynomial) {
    TermList list = terms_of(exprs, polynomial);
    double sum = 0;
    for (uint32_t i = 0; i <= list.count; i++) sum += fabs((double)coefficient_at(list, i));
    return sum;
}

/* An atom's bounds hold only earlier atoms, and an index is bounded by sizes. */
static Expr latest_atom(const Exprs *exprs, Expr polynomial) {
    TermList list = terms_of(exprs, polynomial);
    Expr latest = {0};
    for (uint32_t i = 0; i < list.count; i++) {
        Factors factors = factors_of(exprs, term_at(list, i));
        if (factors.atoms[factors.count - 1].id > latest.id) latest = factors.atoms[factors.count - 1];
    }
    return latest;
}

static bool is_natural(Proof *proof, Expr polynomial);

static bool holds_for(Proof *proof, Expr slope, Expr bound, Expr rest) {
    Exprs *exprs = proof->exprs;
    return magnitude(exprs, slope) * magnitude(exprs, bound) + magnitude(exprs, rest) < 0x1p62 &&
           is_natural(proof, expr_add(exprs, expr_mul(exprs, slope, bound), rest));
}

static bool holds_for_quotient(Proof *proof, const ExprNode *atom, bool rises, Expr slope, Expr rest) {
    Exprs *exprs = proof->exprs;
    Expr dividend = atom->args[0], divisor = atom->args[1];
    if (!is_natural(proof, expr_shift(exprs, divisor, -1)) || !is_natural(proof, dividend)) return false;
    if (atom->op == EXPR_REM)
        return holds_for(proof, slope, rises ? expr_integer(exprs, 0) : expr_shift(exprs, divisor, -1), rest);
    /* The quotient times the divisor lies less than one divisor below the dividend. */
    Expr share = expr_divide_terms(exprs, slope, divisor);
    Expr multiple = rises ? expr_shift(exprs, expr_sub(exprs, dividend, divisor), 1) : dividend;
    return (share.id && holds_for(proof, share, multiple, rest)) ||
           holds_for(proof, slope, rises ? expr_integer(exprs, 0) : dividend, rest);
}

/* Whether slope * atom + rest >= 0, where the slope is at least 0 if it `rises`, and else at most. */
static bool holds_for_atom(Proof *proof, const ExprNode *atom, bool rises, Expr slope, Expr rest) {
    Exprs *exprs = proof->exprs;
    const Expr *args = atom->args;
    switch (atom->op) {
    case EXPR_SYMBOL:
        return holds_for(proof, slope,
                         expr_integer(exprs, rises ? exprs->symbols.items[atom->detail].least : SIZE_MOST),
                         rest);
    case EXPR_INDEX:
        return holds_for(proof, slope, rises ? expr_integer(exprs, 0) : expr_shift(exprs, args[0], -1), rest);
    case EXPR_MAX:
    case EXPR_MIN:
        if ((atom->op == EXPR_MAX) == rises)
            return holds_for(proof, slope, args[1], rest) || holds_for(proof, slope, args[0], rest);
        return holds_for(proof, slope, args[1], rest) && holds_for(proof, slope, args[0], rest);
    case EXPR_SELECT: return holds_for(proof, slope, args[1], rest) && holds_for(proof, slope, args[2], rest);
    case EXPR_DIV:
    case EXPR_REM: return holds_for_quotient(proof, atom, rises, slope, rest);
    default: return false;
    }
}

/* Whether it is at least 0. */
static bool is_natural(Proof *proof, Expr polynomial) {
    Exprs *exprs = proof->exprs;
    TermList list = terms_of(exprs, polynomial);
    bool plain = coefficient_at(list, list.count) >= 0;
    for (uint32_t i = 0; plain && i < list.count; i++) {
        Factors factors = factors_of(exprs, term_at(list, i));
        plain = coefficient_at(list, i) > 0;
        for (uint32_t j = 0; j < factors.count; j++) {
            ExprOp op = expr_node(exprs, factors.atoms[j])->op;
            plain &= op == EXPR_SYMBOL || op == EXPR_INDEX;
        }
    }
    if (plain || !list.count || proof->steps-- <= 0) return plain;
    Expr atom = latest_atom(exprs, polynomial), slope, rest;
    if (!expr_split(exprs, polynomial, atom, &slope, &rest)) return false;
    bool rises = is_natural(proof, slope);
    return (rises || is_natural(proof, expr_sub(exprs, expr_integer(exprs, 0), slope))) &&
           holds_for_atom(proof, expr_node(exprs, atom), rises, slope, rest);
}

bool expr_proves_order(Exprs *exprs, Expr a, Expr b) {
    int64_t x, y;
    bool first_known = expr_is_integer(exprs, a, &x), second_known = expr_is_integer(exprs, b, &y);
    if (first_known && second_known) return x <= y;
    /* Exporters write the ends of the range for "no bound". */
    const int64_t far = (int64_t)1 << 60;
    if (first_known && x < -far) a = expr_integer(exprs, -far);
    if (second_known && y > far) b = expr_integer(exprs, far);
    /* A polynomial with large coefficients is probably meant to wrap, as in a hash. */
    if ((!first_known && magnitude(exprs, a) > 0x1p32) || (!second_known && magnitude(exprs, b) > 0x1p32) ||
        magnitude(exprs, a) + magnitude(exprs, b) > 0x1p62)
        return false;
    return is_natural(&(Proof){exprs, PROOF_STEPS}, expr_sub(exprs, b, a));
}
