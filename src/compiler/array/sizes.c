/* Sizes as steps that the host evaluates in each call, and as text. */
#include "base/text.h"
#include "compiler/array/expr.h"

/* A size is a short formula. This bounds the recursion over one, and its text. */
enum { LARGEST_FORMULA = 2000 };

static bool is_plain(const Exprs *exprs, Expr expr, int *room) {
    const ExprNode *node = expr_node(exprs, expr);
    bool on_bits = node->sort == SORT_INTEGER && (node->op == EXPR_AND || node->op == EXPR_OR ||
                                                  node->op == EXPR_XOR || node->op == EXPR_WRAP);
    if (node->sort == SORT_REAL || node->loads || node->loops || on_bits || --*room < 0) return false;
    for (uint32_t i = 0; i < node->arity; i++)
        if (!is_plain(exprs, node->args[i], room)) return false;
    return true;
}

bool sizes_can_evaluate(const Exprs *exprs, Expr expr) {
    return is_plain(exprs, expr, &(int){LARGEST_FORMULA});
}

SizeProgram sizes_begin(Exprs *exprs, Arena *arena) {
    SizeProgram program = {exprs, arena, .compiled.arena = arena};
    for (size_t i = 0; i < exprs->symbols.count; i++)
        PUSH(arena, program.steps, (SizeStep){SIZE_SYMBOL, .measures = exprs->symbols.items[i].measure});
    return program;
}

static uint32_t constant(SizeProgram *program, int64_t number) {
    return sizes_add(program, expr_integer(program->exprs, number));
}

static uint32_t step(SizeProgram *program, SizeOp op, uint32_t a, uint32_t b) {
    uint32_t measures = program->steps.items[a].measures | program->steps.items[b].measures;
    PUSH(program->arena, program->steps, (SizeStep){op, a, b, .measures = measures});
    return (uint32_t)program->steps.count - 1;
}

static uint32_t negate(SizeProgram *program, uint32_t truth) {
    return step(program, SIZE_EQUAL, truth, constant(program, 0));
}

static uint32_t add_polynomial(SizeProgram *program, const ExprNode *node) {
    if (!node->arity) {
        PUSH(program->arena, program->steps, (SizeStep){SIZE_CONSTANT, .constant = node->constant});
        return (uint32_t)program->steps.count - 1;
    }
    bool is_product = node->op == EXPR_MONOMIAL;
    uint32_t whole = node->constant ? constant(program, node->constant) : ARRAY_ABSENT;
    for (uint32_t i = 0; i < node->arity; i++) {
        uint32_t term = sizes_add(program, node->args[i]);
        if (!is_product && node->coefficients[i] != 1)
            term = step(program, SIZE_MUL, term, constant(program, node->coefficients[i]));
        whole = whole == ARRAY_ABSENT ? term : step(program, is_product ? SIZE_MUL : SIZE_ADD, whole, term);
    }
    return whole;
}

static uint32_t add_operation(SizeProgram *program, const ExprNode *node) {
    static const SizeOp plain[EXPR_COUNT] = {
        [EXPR_ADD] = SIZE_ADD,   [EXPR_MUL] = SIZE_MUL,     [EXPR_DIV] = SIZE_DIV,
        [EXPR_REM] = SIZE_REM,   [EXPR_MAX] = SIZE_MAX_OF,  [EXPR_MIN] = SIZE_MIN_OF,
        [EXPR_LESS] = SIZE_LESS, [EXPR_EQUAL] = SIZE_EQUAL, [EXPR_AND] = SIZE_MIN_OF,
        [EXPR_OR] = SIZE_MAX_OF};
    uint32_t args[3] = {0};
    for (uint32_t i = 0; i < node->arity; i++) args[i] = sizes_add(program, node->args[i]);
    switch (node->op) {
    case EXPR_NUMBER: return constant(program, node->number != 0);
    case EXPR_SYMBOL: return node->detail;
    case EXPR_NOT: return negate(program, args[0]);
    case EXPR_XOR: return negate(program, step(program, SIZE_EQUAL, args[0], args[1]));
    case EXPR_LESS_EQUAL: return negate(program, step(program, SIZE_LESS, args[1], args[0]));
    case EXPR_SELECT: {
        uint32_t yes = step(program, SIZE_MUL, args[0], args[1]);
        return step(program, SIZE_ADD, yes, step(program, SIZE_MUL, negate(program, args[0]), args[2]));
    }
    default:
        if (!plain[node->op])
            trap_raise(program->exprs->trap, GRADYN_INTERNAL_ERROR, "a size is computed by %s",
                       expr_ops[node->op].name);
        return step(program, plain[node->op], args[0], args[1]);
    }
}

uint32_t sizes_add(SizeProgram *program, Expr size) {
    uint32_t known = intern_find(&program->compiled, &size, sizeof size);
    if (known != INTERN_ABSENT) return program->places.items[known];
    const ExprNode *node = expr_node(program->exprs, size);
    uint32_t place = node->op == EXPR_POLYNOMIAL || node->op == EXPR_MONOMIAL ? add_polynomial(program, node)
                                                                              : add_operation(program, node);
    intern(&program->compiled, &size, sizeof size);
    PUSH(program->arena, program->places, place);
    return place;
}

static void print(const Exprs *exprs, Text *text, Expr size) {
    const ExprNode *node = expr_node(exprs, size);
    bool is_sum = node->op == EXPR_POLYNOMIAL, is_call = !is_sum && node->op != EXPR_MONOMIAL;
    if (text->size > 200) return;
    if (node->op == EXPR_SYMBOL) {
        text_add(text, "%.80s", exprs->symbols.items[node->detail].name);
        return;
    }
    if (is_call) text_add(text, "%s(", expr_ops[node->op].name);
    for (uint32_t i = 0; i < node->arity; i++) {
        if (i) text_add(text, is_sum ? " + " : is_call ? ", " : "*");
        if (is_sum && node->coefficients[i] != 1) text_add(text, "%lld*", (long long)node->coefficients[i]);
        print(exprs, text, node->args[i]);
    }
    if (is_call) text_add(text, ")");
    if (is_sum && (node->constant || !node->arity))
        text_add(text, node->arity ? " + %lld" : "%lld", (long long)node->constant);
}

const char *sizes_text(const Exprs *exprs, Arena *arena, Expr size) {
    Text text = {.arena = arena};
    print(exprs, &text, size);
    return text.bytes;
}
