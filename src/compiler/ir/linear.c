/* The builder of `linear`, a matrix product. It multiplies constants and lookups into the matrix, so a
 * product with a one-hot vector of elements becomes a matrix that is picked by the element. */
#include "compiler/ir/ir.h"

Linear ir_linear_of(const Graph *graph, Value value) {
    const Node *node = ir_node(graph, value);
    Value key = ir_key(graph, node);
    size_t first = key.id ? 1 : 0;
    return (Linear){key, node->args + first, node->arity - first, ir_data(graph, node), node->width};
}

size_t ir_linear_depth(const Graph *graph, Linear linear) {
    size_t depth = 0;
    for (size_t i = 0; i < linear.count; i++) depth += ir_width(graph, linear.inputs[i]);
    return depth;
}

/* An input as the product of a computed value and a known one; either may be absent. */
typedef struct {
    Value computed, known;
    size_t first; /* Its first row in the matrix. */
    uint32_t width;
} Part;

static bool is_known_by(const Graph *graph, Value value, Value key) {
    const Node *node = ir_node(graph, value);
    return node->op == OP_CONSTANT || (node->op == OP_LOOKUP && node->args[0].id == key.id);
}

/* A known factor of `value`, with the other factor in `rest`. */
static Value known_factor(const Graph *graph, Value value, Value *rest) {
    const Node *node = ir_node(graph, value);
    for (int i = 0; node->op == OP_MUL && i < 2; i++)
        if (ir_node(graph, node->args[i])->op == OP_LOOKUP) {
            *rest = node->args[1 - i];
            return node->args[i];
        }
    return (Value){0};
}

/* The key that picks the matrix. A linear without one takes one on if several inputs are the same value times
 * different lookups: with the lookups in the matrix, they become one input. */
static Value choose_key(const Graph *graph, Linear linear) {
    if (linear.key.id) return linear.key;
    Value earlier = {0};
    for (size_t i = 0; i < linear.count; i++) {
        Value rest, factor = known_factor(graph, linear.inputs[i], &rest);
        if (!factor.id) continue;
        if (rest.id == earlier.id) return ir_node(graph, factor)->args[0];
        earlier = rest;
    }
    return (Value){0};
}

static Part split_input(const Graph *graph, Value input, Value key, size_t first) {
    const Node *node = ir_node(graph, input);
    Part part = {
        .computed = node->op == OP_SPLAT ? node->args[0] : input, .first = first, .width = node->width};
    Value rest, factor = known_factor(graph, part.computed, &rest);
    const Node *bare = ir_node(graph, part.computed);
    if (is_known_by(graph, part.computed, key) || (!key.id && bare->op == OP_LOOKUP)) {
        part.known = part.computed;
        part.computed = (Value){0};
    } else if (factor.id && is_known_by(graph, factor, key)) {
        part.known = factor;
        part.computed = rest;
    }
    return part;
}

/* Adds a part's rows of the matrix, times its known factor, into `into`: [rows][depth][width], where the
 * part has `lanes` rows. */
static void add_part(const Graph *graph, Linear linear, Part part, size_t rows, size_t depth, size_t lanes,
                     double *into) {
    const Node *known = part.known.id ? ir_node(graph, part.known) : NULL;
    size_t width = linear.width, source_depth = ir_linear_depth(graph, linear);
    for (size_t row = 0; row < rows; row++)
        for (size_t lane = 0; lane < part.width; lane++) {
            double factor = known ? ir_known_at(graph, known, row, lane) : 1;
            const double *from =
                linear.matrix + ((linear.key.id ? row * source_depth : 0) + part.first + lane) * width;
            double *to = into + (row * depth + (lanes > 1 ? lane : 0)) * width;
            for (size_t column = 0; factor != 0 && column < width; column++)
                to[column] = folds_multiply_add(graph->folds, factor, from[column], to[column]);
        }
}

static bool has_zero_rows(const Graph *graph, Linear linear, Part part) {
    size_t depth = ir_linear_depth(graph, linear);
    for (size_t row = 0; row < ir_key_rows(graph, linear.key); row++) {
        const double *from = linear.matrix + (row * depth + part.first) * linear.width;
        for (size_t i = 0; i < (size_t)part.width * linear.width; i++)
            if (from[i] != 0) return false;
    }
    return true;
}

static Value known_product(Graph *graph, Arena *arena, Linear linear, Part part) {
    Value key = linear.key.id ? linear.key : ir_key(graph, ir_node(graph, part.known));
    size_t rows = ir_key_rows(graph, key);
    double *table = NEW(arena, double, rows *linear.width);
    add_part(graph, linear, part, rows, 1, 1, table);
    return ir_lookup(graph, key, table, linear.width);
}

/* The node for the parts that have a computed factor, each of which becomes one input. */
static Value computed_product(Graph *graph, Arena *arena, Linear linear, Value key, const Part *parts,
                              size_t count) {
    Interner distinct = {.arena = arena};
    size_t *first = NEW(arena, size_t, count), depth = 0, rows = ir_key_rows(graph, key);
    Values args = {0};
    if (key.id) PUSH(arena, args, key);
    for (size_t i = 0; i < count; i++) {
        size_t seen = distinct.keys.count;
        if (intern(&distinct, &parts[i].computed, sizeof(Value)) < seen) continue;
        PUSH(arena, args, parts[i].computed);
        first[seen] = depth;
        depth += ir_width(graph, parts[i].computed);
    }
    double *matrix = arena_allocate(arena, rows * depth, linear.width * sizeof *matrix);
    for (size_t i = 0; i < count; i++)
        add_part(graph, linear, parts[i], rows, depth, ir_width(graph, parts[i].computed),
                 matrix + first[intern(&distinct, &parts[i].computed, sizeof(Value))] * linear.width);
    return ir_add_node(graph, (Node){.op = OP_LINEAR,
                                     .domain = ir_node(graph, parts[0].computed)->domain,
                                     .width = linear.width,
                                     .detail = ir_add_data(graph, matrix, rows * depth * linear.width),
                                     .arity = (uint32_t)args.count,
                                     .args = args.items});
}

Value ir_linear(Graph *graph, Linear linear) {
    Arena *arena = arena_create(graph->trap);
    Value key = choose_key(graph, linear);
    LIST(Part) parts = {0};
    Values terms = {0};
    size_t first = 0;
    for (size_t i = 0; i < linear.count; i++) {
        if (ir_node(graph, linear.inputs[i])->target)
            trap_raise(graph->trap, GRADYN_BAD_MODEL, "it multiplies a count or an index by a matrix");
        Part part = split_input(graph, linear.inputs[i], key, first);
        first += part.width;
        if (has_zero_rows(graph, linear, part)) continue;
        if (part.computed.id)
            PUSH(arena, parts, part);
        else
            PUSH(arena, terms, known_product(graph, arena, linear, part));
    }
    if (parts.count)
        PUSH(arena, terms, computed_product(graph, arena, linear, key, parts.items, parts.count));
    Value result = ir_splat(graph, ir_combine(graph, terms.items, NULL, terms.count), linear.width);
    arena_clear(arena);
    return result;
}
