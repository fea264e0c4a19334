/* Expressions: the scalar formulas for an array's extents and for one of its entries.
 *
 * They are folded and interned as they are built. Integers are kept as expanded polynomials, so two sizes or
 * two addresses that are equal by the rules of arithmetic are one expression. Integers have 64 bits, and
 * wrap.
 */
#ifndef COMPILER_ARRAY_EXPR_H
#define COMPILER_ARRAY_EXPR_H

#include "base/intern.h"
#include "plan/arrays.h"

typedef enum {
#define EXPR(name, text, arity, cost) EXPR_##name,
#define MATH(name, function) EXPR_##name,
#include "compiler/array/expr.def"
    EXPR_COUNT
} ExprOp;

typedef struct {
    const char *name;
    int arity, cost;
} ExprInfo;

extern const ExprInfo expr_ops[EXPR_COUNT];

typedef enum { SORT_REAL, SORT_INTEGER, SORT_TRUTH } ExprSort;

/* 0 is no expression. */
typedef struct {
    uint32_t id;
} Expr;

typedef struct {
    ExprOp op;
    ExprSort sort;
    uint32_t detail, arity;
    int64_t constant;
    double number;
    const Expr *args;
    const int64_t *coefficients;
    /* What it depends on: loops and measured sizes as bits, any size, and any array. */
    uint32_t loops, measures;
    bool sizes, loads;
} ExprNode;

/* A size that is known only in a call: an extent of an input, or a *measure*, which the program computes. */
typedef struct {
    const char *name;
    int64_t least;
    uint32_t measure; /* A measure's own bit, or 0. */
} SizeSymbol;

enum { EXPR_LIMIT = 4000000 };

typedef struct {
    Trap *trap;
    Arena *arena;
    LIST(const ExprNode *) nodes;
    Interner keys;
    LIST(SizeSymbol) symbols;
} Exprs;

/* expr.c */

Exprs *exprs_create(Trap *trap);
/* Interns a node as it is. For the builders. */
Expr expr_add_node(Exprs *exprs, ExprNode node);
static inline const ExprNode *expr_node(const Exprs *exprs, Expr expr) { return exprs->nodes.items[expr.id]; }
static inline bool expr_same(Expr a, Expr b) { return a.id == b.id; }

Expr expr_real(Exprs *exprs, double number);
Expr expr_truth(Exprs *exprs, bool truth);
Expr expr_integer(Exprs *exprs, int64_t integer);
/* A number of any sort. An integer is the nearest of 64 bits. */
Expr expr_number(Exprs *exprs, ExprSort sort, double number);
Expr expr_symbol(Exprs *exprs, SizeSymbol symbol);
Expr expr_index(Exprs *exprs, uint32_t loop, Expr extent);
Expr expr_load(Exprs *exprs, ExprSort sort, uint32_t array, Expr address);
/* `detail` is as for EXPR_WRAP. */
Expr expr_wrap(Exprs *exprs, Expr integer, uint32_t detail);
Expr expr_apply(Exprs *exprs, ExprOp op, const Expr *args);
Expr expr_binary(Exprs *exprs, ExprOp op, Expr a, Expr b);
Expr expr_select(Exprs *exprs, Expr condition, Expr yes, Expr no);

bool expr_is_integer(const Exprs *exprs, Expr expr, int64_t *integer);
bool expr_is_number(const Exprs *exprs, Expr expr, double *number);
/* Whether it is that number, of whatever sort. */
bool expr_equals(const Exprs *exprs, Expr expr, double number);

/* polynomials.c: integers */

/* a + factor * b. */
Expr expr_add_multiple(Exprs *exprs, Expr a, int64_t factor, Expr b);
static inline Expr expr_add(Exprs *exprs, Expr a, Expr b) { return expr_add_multiple(exprs, a, 1, b); }
static inline Expr expr_sub(Exprs *exprs, Expr a, Expr b) { return expr_add_multiple(exprs, a, -1, b); }
Expr expr_shift(Exprs *exprs, Expr a, int64_t amount);
Expr expr_mul(Exprs *exprs, Expr a, Expr b);
/* The quotient, if the divisor has one term and divides each of the dividend's. Else no expression. */
Expr expr_divide_terms(Exprs *exprs, Expr dividend, Expr divisor);
/* Writes a polynomial as slope * atom + rest. An *atom* is any integer but a polynomial or a monomial. Fails
 * if the atom is raised to a power. Other atoms may still hold it. */
bool expr_split(Exprs *exprs, Expr polynomial, Expr atom, Expr *slope, Expr *rest);
/* The same for a loop's index, on which neither part may depend. */
bool expr_is_affine(Exprs *exprs, Expr polynomial, Expr index, Expr *slope, Expr *rest);
/* The most factors that any term has. */
int expr_degree(const Exprs *exprs, Expr polynomial);
/* Whether a <= b for all sizes and indices. False also if that cannot be shown quickly. */
bool expr_proves_order(Exprs *exprs, Expr a, Expr b);

/* sizes.c: formulas that the host evaluates */

typedef struct {
    Exprs *exprs;
    Arena *arena;
    LIST(SizeStep) steps; /* The first give the symbols, in their order. */
    Interner compiled;
    LIST(uint32_t) places;
} SizeProgram;

/* Whether the host could evaluate it: it reads no array and computes with no real. */
bool sizes_can_evaluate(const Exprs *exprs, Expr expr);
SizeProgram sizes_begin(Exprs *exprs, Arena *arena);
/* The number of the step that gives it. */
uint32_t sizes_add(SizeProgram *program, Expr size);
/* Such as "3*batch + 1". */
const char *sizes_text(const Exprs *exprs, Arena *arena, Expr size);

#endif
