/* Collecting the like terms of polynomials.
 *
 * A contraction with a symmetric tensor computes every permutation of each monomial, once for each weight.
 * Expanded, the weights fold into one lookup for each distinct monomial. Plain sums of variables are never
 * expanded, so no cancellation is introduced that the model did not have. */
#include <stdlib.h>

#include "compiler/opt/opt.h"

enum { HIGHEST_DEGREE = 6, MOST_TERMS = 1 << 16, MOST_TERMS_IN_ALL = 1 << 22 };

typedef struct {
    uint32_t variables[HIGHEST_DEGREE]; /* Nodes, descending, then zeros. */
    Value known;                        /* A constant or lookup factor, if any. */
    double coefficient;
} Monomial;

typedef LIST(Monomial) Monomials;

typedef struct {
    Monomials terms;
    bool expanded;             /* Otherwise the node is a variable or a known factor. */
    bool root;                 /* Something that is not expanded needs it. */
    uint32_t region;           /* Another node of its connected region, or itself. */
    size_t old_cost, new_cost; /* Of the whole region, at the node that stands for it. */
    Value replacement;
} Polynomial;

typedef struct {
    Graph *graph;
    Arena *arena;
    Polynomial *of; /* By node. */
    size_t budget;
} Expander;

static int compare_monomials(const Monomial *left, const Monomial *right) {
    for (int i = 0; i < HIGHEST_DEGREE; i++)
        if (left->variables[i] != right->variables[i])
            return left->variables[i] < right->variables[i] ? -1 : 1;
    return 0;
}

static int compare_terms(const void *a, const void *b) {
    const Monomial *left = a, *right = b;
    int order = compare_monomials(left, right);
    if (!order) order = (left->known.id > right->known.id) - (left->known.id < right->known.id);
    return order ? order
                 : (left->coefficient > right->coefficient) - (left->coefficient < right->coefficient);
}

static void collect(Monomials *terms) {
    qsort(terms->items, terms->count, sizeof(Monomial), compare_terms);
    size_t kept = 0;
    for (size_t i = 0; i < terms->count; i++) {
        Monomial *term = &terms->items[i], *last = kept ? &terms->items[kept - 1] : NULL;
        if (last && !compare_monomials(last, term) && last->known.id == term->known.id)
            last->coefficient += term->coefficient;
        else
            terms->items[kept++] = *term;
    }
    terms->count = kept;
}

/* False if the degree is too high, or both have a known factor, whose products would be too many to fold. */
static bool multiply(const Monomial *a, const Monomial *b, Monomial *product) {
    *product = (Monomial){.known = a->known.id ? a->known : b->known,
                          .coefficient = a->coefficient * b->coefficient};
    int left = 0, right = 0;
    for (int i = 0; i < HIGHEST_DEGREE; i++)
        product->variables[i] =
            a->variables[left] >= b->variables[right] ? a->variables[left++] : b->variables[right++];
    bool fits =
        (left == HIGHEST_DEGREE || !a->variables[left]) && (right == HIGHEST_DEGREE || !b->variables[right]);
    return fits && !(a->known.id && b->known.id);
}

static bool expand(Expander *expander, const Node *node, Monomials *terms) {
    if (node->width == 1 || (node->op != OP_MUL && node->op != OP_COMBINE)) return false;
    size_t count = node->op == OP_MUL;
    bool plain = node->op == OP_COMBINE;
    for (uint32_t i = 0; i < node->arity; i++) {
        const Polynomial *arg = &expander->of[node->args[i].id];
        count = node->op == OP_MUL ? count * arg->terms.count : count + arg->terms.count;
        plain &= !arg->expanded;
    }
    if (plain || count > MOST_TERMS || count > expander->budget) return false;
    expander->budget -= count;
    *terms = (Monomials){NEW(expander->arena, Monomial, count), 0, count};
    for (uint32_t i = 0; node->op == OP_COMBINE && i < node->arity; i++) {
        const Monomials *arg = &expander->of[node->args[i].id].terms;
        for (size_t j = 0; j < arg->count; j++) {
            terms->items[terms->count] = arg->items[j];
            terms->items[terms->count++].coefficient *= node->coefficients[i];
        }
    }
    for (; terms->count < count; terms->count++) {
        const Monomials *left = &expander->of[node->args[0].id].terms,
                        *right = &expander->of[node->args[1].id].terms;
        if (!multiply(&left->items[terms->count / right->count], &right->items[terms->count % right->count],
                      &terms->items[terms->count]))
            return false;
    }
    collect(terms);
    return true;
}

static Polynomial *region_of(const Expander *expander, uint32_t id) {
    Polynomial *of = expander->of;
    while (of[id].region != id) id = of[id].region = of[of[id].region].region;
    return &of[id];
}

static void analyze(Expander *expander, Value value) {
    const Node *node = ir_node(expander->graph, value);
    Polynomial *polynomial = &expander->of[value.id];
    polynomial->region = value.id;
    polynomial->expanded = expand(expander, node, &polynomial->terms);
    if (!polynomial->expanded) {
        bool known = ir_is_known(node);
        polynomial->terms = (Monomials){0};
        PUSH(expander->arena, polynomial->terms,
             (Monomial){{known ? 0 : value.id}, known ? value : (Value){0}, 1});
    }
    polynomial->old_cost = node->op == OP_MUL ? 1 : node->arity;
    for (uint32_t i = 0; i < node->arity; i++) {
        Polynomial *arg = &expander->of[node->args[i].id];
        arg->root |= !polynomial->expanded;
        if (!polynomial->expanded || !arg->expanded) continue;
        Polynomial *other = region_of(expander, node->args[i].id);
        if (other == polynomial) continue;
        other->region = value.id;
        polynomial->old_cost += other->old_cost;
    }
}

/* A product and a sum for each distinct monomial. */
static size_t cost_of(const Monomials *terms) {
    size_t monomials = 0;
    for (size_t i = 0; i < terms->count; i++)
        monomials += !i || compare_monomials(&terms->items[i - 1], &terms->items[i]);
    return 2 * monomials;
}

/* Horner's form of terms that agree in their first `depth` variables, without those. */
static Value horner(const Expander *expander, const Monomial *terms, size_t count, int depth) {
    Graph *graph = expander->graph;
    Values values = {0};
    LIST(double) coefficients = {0};
    for (size_t first = 0, end; first < count; first = end) {
        uint32_t variable = depth < HIGHEST_DEGREE ? terms[first].variables[depth] : 0;
        for (end = first + 1; variable && end < count && terms[end].variables[depth] == variable;) end++;
        Value known = terms[first].known.id ? terms[first].known : ir_number(graph, 1);
        PUSH(expander->arena, values,
             variable ? ir_mul(graph, expander->of[variable].replacement,
                               horner(expander, terms + first, end - first, depth + 1))
                      : known);
        PUSH(expander->arena, coefficients, variable ? 1 : terms[first].coefficient);
    }
    return ir_combine(graph, values.items, coefficients.items, values.count);
}

static Value replace(void *context, Value value, const Value *args) {
    const Expander *expander = context;
    Polynomial *polynomial = &expander->of[value.id];
    const Polynomial *region = region_of(expander, value.id);
    if (polynomial->expanded && polynomial->root && 2 * region->new_cost < region->old_cost)
        polynomial->replacement =
            ir_splat(expander->graph, horner(expander, polynomial->terms.items, polynomial->terms.count, 0),
                     ir_width(expander->graph, value));
    else
        polynomial->replacement = ir_rebuild(expander->graph, value, args);
    return polynomial->replacement;
}

void opt_polynomials(const Potential *potential, Value *results, size_t count) {
    Graph *graph = potential->graph;
    Arena *arena = arena_create(graph->trap);
    size_t nodes = graph->nodes.count;
    Expander expander = {graph, arena, NEW(arena, Polynomial, nodes), MOST_TERMS_IN_ALL};
    const uint32_t *uses = ir_count_uses(graph, arena, results, count);
    for (uint32_t id = 1; id < nodes; id++)
        if (uses[id]) analyze(&expander, (Value){id});
    for (size_t i = 0; i < count; i++) expander.of[results[i].id].root = true;
    for (uint32_t id = 1; id < nodes; id++)
        if (expander.of[id].expanded && expander.of[id].root)
            region_of(&expander, id)->new_cost += cost_of(&expander.of[id].terms);
    ir_rewrite(graph, results, count, replace, &expander);
    arena_clear(arena);
}
