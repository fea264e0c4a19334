/* The builders of all operations but `linear`. Each folds constants and simplifies before it adds a node. A
 * *known* value is a constant or a lookup: one whose numbers the compiler has. */
#include <math.h>
#include <stdlib.h>

#include "compiler/ir/scalar.h"

enum { LARGEST_UNROLLED_POWER = 32 };

static Value unsplat(const Graph *graph, Value value) {
    const Node *node = ir_node(graph, value);
    return node->op == OP_SPLAT ? node->args[0] : value;
}

/* The domain and width of a lane-by-lane operation on these values. */
static Node join(const Graph *graph, Op op, const Value *args, size_t count) {
    Node joined = {.op = op, .width = 1, .arity = (uint32_t)count, .args = args};
    for (size_t i = 0; i < count; i++) {
        const Node *arg = ir_node(graph, args[i]);
        if (arg->target)
            trap_raise(graph->trap, GRADYN_BAD_MODEL,
                       "it does arithmetic on a count or an index of '%s', which may only shape, gather and "
                       "scatter",
                       graph->domains[arg->target].name);
        if ((arg->domain && joined.domain && arg->domain != joined.domain) ||
            (arg->width > 1 && joined.width > 1 && arg->width != joined.width))
            trap_raise(graph->trap, GRADYN_INTERNAL_ERROR, "the arguments of %s do not match",
                       ir_ops[op].name);
        if (arg->domain) joined.domain = arg->domain;
        if (arg->width > 1) joined.width = arg->width;
    }
    return joined;
}

Value ir_number(Graph *graph, double number) {
    if (number == 0) number = 0; /* Turns -0 into 0, so that there is one node for zero. */
    return ir_add_node(graph,
                       (Node){.op = OP_CONSTANT, .width = 1, .detail = ir_add_data(graph, &number, 1)});
}

Value ir_constant(Graph *graph, const double *lanes, uint32_t width) {
    bool uniform = true;
    for (uint32_t lane = 1; lane < width; lane++) uniform &= folds_same(lanes[lane], lanes[0]);
    if (uniform) return ir_splat(graph, ir_number(graph, lanes[0]), width);
    return ir_add_node(graph,
                       (Node){.op = OP_CONSTANT, .width = width, .detail = ir_add_data(graph, lanes, width)});
}

Value ir_lookup(Graph *graph, Value key, const double *table, uint32_t width) {
    size_t size = (size_t)ir_key_rows(graph, key) * width, same = width;
    while (same < size && folds_same(table[same], table[same - width])) same++;
    if (same == size) return ir_constant(graph, table, width);
    return ir_add_node(graph, (Node){.op = OP_LOOKUP,
                                     .domain = ir_node(graph, key)->domain,
                                     .width = width,
                                     .detail = ir_add_data(graph, table, size),
                                     .arity = 1,
                                     .args = &key});
}

Value ir_splat(Graph *graph, Value value, uint32_t width) {
    if (ir_width(graph, value) == width) return value;
    Node node = join(graph, OP_SPLAT, &value, 1);
    node.width = width;
    return ir_add_node(graph, node);
}

Value ir_keep(Graph *graph, Value value, uint32_t phase) {
    Node node = join(graph, OP_KEEP, &value, 1);
    const Node *arg = ir_node(graph, value);
    if (!node.domain || (arg->op == OP_KEEP && arg->phase >= phase)) return value;
    node.order = phase > arg->phase ? phase : 0;
    return ir_add_node(graph, node);
}

/* Sums */

typedef struct {
    Value value;
    double coefficient;
} Term;

static int compare_terms(const void *a, const void *b) {
    const Term *left = a, *right = b;
    if (left->value.id != right->value.id) return left->value.id < right->value.id ? -1 : 1;
    return (left->coefficient > right->coefficient) - (left->coefficient < right->coefficient);
}

/* Sorts the terms, adds up those of one value and drops zeros. Returns how many are left. */
static size_t collect_terms(const Graph *graph, Term *terms, size_t count) {
    qsort(terms, count, sizeof *terms, compare_terms);
    size_t kept = 0;
    for (size_t i = 0; i < count;) {
        Term term = terms[i++];
        while (i < count && terms[i].value.id == term.value.id) term.coefficient += terms[i++].coefficient;
        if (term.coefficient != 0 && !ir_is_zero(graph, term.value)) terms[kept++] = term;
    }
    return kept;
}

/* Replaces the constants, and the lookups by the first key, with their sum. */
static void fold_known_terms(Graph *graph, Arena *arena, Term *terms, size_t count) {
    Value key = {0};
    uint32_t width = 1;
    LIST(size_t) known = {0};
    for (size_t i = 0; i < count; i++) {
        const Node *node = ir_node(graph, terms[i].value);
        if (!ir_is_known(node)) continue;
        if (!key.id) key = ir_key(graph, node);
        if (node->op == OP_LOOKUP && node->args[0].id != key.id) continue;
        if (node->width > width) width = node->width;
        PUSH(arena, known, i);
    }
    if (!known.count ||
        (known.count == 1 && (terms[known.items[0]].coefficient == 1 || (key.id && count > 1))))
        return;
    size_t rows = ir_key_rows(graph, key);
    double *table = NEW(arena, double, rows *width);
    for (size_t i = 0; i < known.count; i++) {
        Term *term = &terms[known.items[i]];
        const Node *node = ir_node(graph, term->value);
        for (size_t row = 0; row < rows; row++)
            for (size_t lane = 0; lane < width; lane++)
                table[row * width + lane] =
                    folds_multiply_add(graph->folds, term->coefficient, ir_known_at(graph, node, row, lane),
                                       table[row * width + lane]);
        term->coefficient = 0;
    }
    terms[known.items[0]] = (Term){unsplat(graph, ir_lookup(graph, key, table, width)), 1};
}

Value ir_combine(Graph *graph, const Value *values, const double *coefficients, size_t count) {
    uint32_t width = join(graph, OP_COMBINE, values, count).width;
    Arena *arena = graph->scratch;
    Term *terms = NEW(arena, Term, count);
    for (size_t i = 0; i < count; i++) {
        terms[i] = (Term){unsplat(graph, values[i]), coefficients ? coefficients[i] : 1};
        const Node *node = ir_node(graph, terms[i].value);
        if (node->op == OP_COMBINE && node->arity == 1)
            terms[i] = (Term){node->args[0], terms[i].coefficient * node->coefficients[0]};
    }
    count = collect_terms(graph, terms, count);
    fold_known_terms(graph, arena, terms, count);
    count = collect_terms(graph, terms, count);
    Value result = count ? terms[0].value : ir_number(graph, 0);
    if (count > 1 || (count == 1 && terms[0].coefficient != 1)) {
        Value *args = NEW(arena, Value, count);
        double *factors = NEW(arena, double, count);
        for (size_t i = 0; i < count; i++) {
            args[i] = terms[i].value;
            factors[i] = terms[i].coefficient;
        }
        Node node = join(graph, OP_COMBINE, args, count);
        node.coefficients = factors;
        result = ir_add_node(graph, node);
    }
    arena_clear(arena);
    return ir_splat(graph, result, width);
}

Value ir_scale(Graph *graph, Value value, double factor) {
    return factor == 1 ? value : ir_combine(graph, &value, &factor, 1);
}

Value ir_add(Graph *graph, Value a, Value b) { return ir_combine(graph, (Value[]){a, b}, NULL, 2); }

Value ir_sub(Graph *graph, Value a, Value b) {
    return ir_combine(graph, (Value[]){a, b}, (double[]){1, -1}, 2);
}

/* Elementwise operations */

/* The result, if all arguments are constants or lookups by one key. */
static Value fold_known(Graph *graph, const Node *node) {
    Value key = {0};
    const Node *args[3];
    for (uint32_t i = 0; i < 3; i++) {
        args[i] = ir_node(graph, node->args[i < node->arity ? i : 0]);
        if (!key.id) key = ir_key(graph, args[i]);
        if (!ir_is_known(args[i]) || (args[i]->op == OP_LOOKUP && args[i]->args[0].id != key.id))
            return (Value){0};
    }
    size_t rows = ir_key_rows(graph, key);
    double *table = NEW(graph->scratch, double, rows * node->width);
    for (size_t row = 0; row < rows; row++)
        for (size_t lane = 0; lane < node->width; lane++)
            table[row * node->width + lane] =
                folds_apply(graph->folds, node->op, ir_known_at(graph, args[0], row, lane),
                            ir_known_at(graph, args[1], row, lane), ir_known_at(graph, args[2], row, lane));
    Value result = ir_lookup(graph, key, table, node->width);
    arena_clear(graph->scratch);
    return result;
}

static Value integer_power(Graph *graph, Value base, int exponent) {
    Value result = ir_number(graph, 1);
    for (int rest = abs(exponent); rest; rest /= 2) {
        if (rest % 2) result = ir_mul(graph, result, base);
        if (rest > 1) base = ir_mul(graph, base, base);
    }
    return exponent < 0 ? ir_binary(graph, OP_DIV, ir_number(graph, 1), result) : result;
}

/* A negation is moved out of a product, since it costs nothing in the sum that the product usually ends in.
 * The factors are sorted, so that a * b and b * a are one node. */
static Value fold_mul(Graph *graph, const Value *args) {
    double number;
    for (int i = 0; i < 2; i++) {
        const Node *node = ir_node(graph, args[i]);
        if (ir_is_number(graph, args[i], &number)) return ir_scale(graph, args[1 - i], number);
        if (node->op == OP_COMBINE && node->arity == 1 && node->coefficients[0] == -1)
            return ir_scale(graph, ir_mul(graph, node->args[0], args[1 - i]), -1);
    }
    return args[0].id > args[1].id ? ir_mul(graph, args[1], args[0]) : (Value){0};
}

/* A simpler form of the operation, or no value. */
static Value simplify(Graph *graph, Op op, const Value *args) {
    double number;
    switch (op) {
    case OP_MUL: return fold_mul(graph, args);
    case OP_GUARDED_MUL:
        if (ir_is_number(graph, args[0], &number) ||
            (ir_is_number(graph, args[1], &number) && isfinite(number)))
            return ir_mul(graph, args[0], args[1]);
        break;
    case OP_DIV:
        if (ir_is_number(graph, args[1], &number) && number != 0 &&
            (!graph->divides_exactly || fabs(frexp(number, &(int){0})) == 0.5))
            return ir_scale(graph, args[0], 1 / number);
        /* One division serves all lanes. */
        if (ir_width(graph, args[1]) < ir_width(graph, args[0]))
            return ir_mul(graph, args[0], ir_binary(graph, OP_DIV, ir_number(graph, 1), args[1]));
        break;
    case OP_POW:
        if (!ir_is_number(graph, args[1], &number)) break;
        if (number == 0.5) return ir_unary(graph, OP_SQRT, args[0]);
        if (number == floor(number) && fabs(number) <= LARGEST_UNROLLED_POWER)
            return integer_power(graph, args[0], (int)number);
        break;
    case OP_SELECT:
        if (ir_is_number(graph, args[0], &number)) return number != 0 ? args[1] : args[2];
        if (args[1].id == args[2].id) return args[1];
        break;
    default: break;
    }
    return (Value){0};
}

Value ir_apply(Graph *graph, Op op, const Value *args) {
    Value bare[3] = {{0}};
    size_t arity = (size_t)ir_ops[op].arity;
    if (ir_ops[op].kind != KIND_ELEMENTWISE || arity > COUNT_OF(bare))
        trap_raise(graph->trap, GRADYN_INTERNAL_ERROR, "%s is not elementwise", ir_ops[op].name);
    uint32_t width = join(graph, op, args, arity).width;
    for (size_t i = 0; i < arity; i++) bare[i] = unsplat(graph, args[i]);
    Node node = join(graph, op, bare, arity);
    Value result = fold_known(graph, &node);
    if (!result.id) result = simplify(graph, op, bare);
    if (!result.id) result = ir_add_node(graph, node);
    return ir_splat(graph, result, width);
}

Value ir_unary(Graph *graph, Op op, Value a) { return ir_apply(graph, op, (Value[]){a, a, a}); }
Value ir_binary(Graph *graph, Op op, Value a, Value b) { return ir_apply(graph, op, (Value[]){a, b, b}); }
Value ir_mul(Graph *graph, Value a, Value b) { return ir_binary(graph, OP_MUL, a, b); }

Value ir_select(Graph *graph, Value condition, Value yes, Value no) {
    return ir_apply(graph, OP_SELECT, (Value[]){condition, yes, no});
}

/* Reductions and reads */

/* The derivative of a maximum finds the winner by comparing with the source for equality. The source is
 * therefore stored: computed a second time, it might round differently. */
static Value reduced_operand(Graph *graph, Op op, Value value) {
    return op == OP_LANE_MAX || op == OP_SEGMENT_MAX ? ir_keep(graph, value, 0) : value;
}

Value ir_reduce_lanes(Graph *graph, Op op, Value value) {
    const Node *arg = ir_node(graph, value);
    if (arg->width == 1) return value;
    if (arg->op == OP_SPLAT) return ir_scale(graph, arg->args[0], op == OP_LANE_SUM ? arg->width : 1);
    if (ir_is_known(arg)) {
        size_t rows = ir_key_rows(graph, ir_key(graph, arg));
        double *table = NEW(graph->arena, double, rows);
        for (size_t row = 0; row < rows; row++) {
            table[row] = ir_known_at(graph, arg, row, 0);
            for (size_t lane = 1; lane < arg->width; lane++) {
                double next = ir_known_at(graph, arg, row, lane);
                table[row] = op == OP_LANE_SUM ? folds_multiply_add(graph->folds, 1, next, table[row])
                                               : folds_apply(graph->folds, OP_MAX, table[row], next, 0);
            }
        }
        return ir_lookup(graph, ir_key(graph, arg), table, 1);
    }
    if (op == OP_LANE_SUM && arg->op == OP_COMBINE && arg->arity == 1)
        return ir_scale(graph, ir_reduce_lanes(graph, op, arg->args[0]), arg->coefficients[0]);
    value = reduced_operand(graph, op, value);
    Node node = join(graph, op, &value, 1);
    node.width = 1;
    return ir_add_node(graph, node);
}

static bool is_reverse(const Graph *graph, Value index) {
    return ir_node(graph, index)->op == OP_INPUT && ir_input_of(graph, index)->role == ROLE_REVERSE;
}

static bool is_kept(const Graph *graph, Value index) {
    return ir_node(graph, index)->domain == DOMAIN_KEPT && ir_node(graph, index)->target == DOMAIN_PAIRS;
}

/* The value on the reverse row, if that takes no gather through `reverse`. */
static Value fold_reverse(Graph *graph, Value value) {
    const Node *node = ir_node(graph, value);
    if (node->op == OP_INPUT) return ir_input_of(graph, value)->mirror;
    if (node->op != OP_GATHER) return (Value){0};
    if (is_reverse(graph, node->args[1])) return node->args[0];
    if (is_kept(graph, node->args[1])) {
        Value source = fold_reverse(graph, node->args[0]);
        return source.id ? ir_gather(graph, source, node->args[1]) : source;
    }
    Value mirror = ir_input_of(graph, node->args[1])->mirror;
    return mirror.id ? ir_gather(graph, node->args[0], mirror) : mirror;
}

/* The value on the kept pairs, if that takes no gather through `kept`. */
static Value fold_kept(Graph *graph, Value value) {
    const Node *node = ir_node(graph, value);
    if (node->op == OP_INPUT) return ir_input_of(graph, value)->on_kept;
    Value index = node->op == OP_GATHER ? ir_input_of(graph, node->args[1])->on_kept : (Value){0};
    return index.id ? ir_gather(graph, node->args[0], index) : index;
}

Value ir_gather(Graph *graph, Value value, Value index) {
    const Node *source = ir_node(graph, value), *through = ir_node(graph, index);
    if (!source->domain || ir_is_own_row(graph, index)) return value;
    if (source->domain != through->target)
        trap_raise(graph->trap, GRADYN_INTERNAL_ERROR, "a gather's index points to another domain");
    if (ir_is_own_row(graph, value)) return index;
    if (through->op == OP_GATHER)
        return ir_gather(graph, ir_gather(graph, value, through->args[0]), through->args[1]);
    Value folded = is_reverse(graph, index) ? fold_reverse(graph, value)
                   : is_kept(graph, index)  ? fold_kept(graph, value)
                                            : (Value){0};
    if (folded.id) return folded;
    if (source->op == OP_SPLAT)
        return ir_splat(graph, ir_gather(graph, source->args[0], index), source->width);
    if (source->op == OP_LOOKUP)
        return ir_lookup(graph, ir_gather(graph, source->args[0], index), ir_data(graph, source),
                         source->width);
    return ir_add_node(graph, (Node){.op = OP_GATHER,
                                     .domain = through->domain,
                                     .target = source->target,
                                     .width = source->width,
                                     .arity = 2,
                                     .args = (Value[]){value, index}});
}

Value ir_segment(Graph *graph, Op op, Value value, Value index) {
    const Node *source = ir_node(graph, value), *through = ir_node(graph, index);
    if (ir_is_own_row(graph, index) || (op == OP_SEGMENT_SUM && ir_is_zero(graph, value))) return value;
    uint32_t domain = join(graph, op, &value, 1).domain;
    if (domain && domain != through->domain)
        trap_raise(graph->trap, GRADYN_INTERNAL_ERROR, "a segment's index lives on another domain");
    if (through->op == OP_GATHER)
        return ir_segment(graph, op, ir_segment(graph, op, value, through->args[1]), through->args[0]);
    if (is_reverse(graph, index)) return ir_gather(graph, value, index);
    if (source->op == OP_SPLAT)
        return ir_splat(graph, ir_segment(graph, op, source->args[0], index), source->width);
    return ir_add_node(graph, (Node){.op = op,
                                     .domain = through->target,
                                     .width = source->width,
                                     .arity = 2,
                                     .args = (Value[]){reduced_operand(graph, op, value), index}});
}

Value ir_slot_sum(Graph *graph, Value value, Value index, Value slot, uint32_t place) {
    return ir_add_node(graph, (Node){.op = OP_SLOT_SUM,
                                     .domain = ir_node(graph, index)->target,
                                     .width = ir_width(graph, value),
                                     .order = place,
                                     .arity = 3,
                                     .args = (Value[]){value, index, slot}});
}

Value ir_pick(Graph *graph, Value slot, const Value *choices, size_t count) {
    Value *args = NEW(graph->scratch, Value, count + 1);
    args[0] = slot;
    memcpy(args + 1, choices, count * sizeof *args);
    Value pick = ir_add_node(graph, join(graph, OP_PICK, args, count + 1));
    arena_clear(graph->scratch);
    return pick;
}

Value ir_spline(Graph *graph, Value distance, Value definition, uint32_t function, uint32_t order) {
    if (!ir_node(graph, definition)->domain) return definition;
    return ir_add_node(graph, (Node){.op = OP_SPLINE,
                                     .domain = ir_node(graph, distance)->domain,
                                     .width = ir_width(graph, definition),
                                     .detail = function,
                                     .order = order,
                                     .arity = 2,
                                     .args = (Value[]){distance, definition}});
}

Value ir_deposit(Graph *graph, Node deposit, Value cotangent, Value input, Value key) {
    Value args[3] = {cotangent};
    deposit.args = args;
    deposit.arity = 1;
    deposit.width = ir_width(graph, cotangent);
    if (input.id) args[deposit.arity++] = input;
    if (key.id) args[deposit.arity++] = key;
    return ir_add_node(graph, deposit);
}

Value ir_rebuild(Graph *graph, Value value, const Value *args) {
    const Node *node = ir_node(graph, value);
    if (!node->arity || !memcmp(args, node->args, node->arity * sizeof *args)) return value;
    switch (node->op) {
    case OP_LOOKUP: return ir_lookup(graph, args[0], ir_data(graph, node), node->width);
    case OP_GATHER: return ir_gather(graph, args[0], args[1]);
    case OP_SPLINE: return ir_spline(graph, args[0], args[1], node->detail, node->order);
    case OP_SPLAT: return ir_splat(graph, args[0], node->width);
    case OP_KEEP: return ir_keep(graph, args[0], node->order);
    case OP_COMBINE: return ir_combine(graph, args, node->coefficients, node->arity);
    case OP_LANE_SUM:
    case OP_LANE_MAX: return ir_reduce_lanes(graph, node->op, args[0]);
    case OP_SEGMENT_SUM:
    case OP_SEGMENT_MAX: return ir_segment(graph, node->op, args[0], args[1]);
    case OP_SLOT_SUM: return ir_slot_sum(graph, args[0], args[1], args[2], node->order);
    case OP_PICK: return ir_pick(graph, args[0], args + 1, node->arity - 1);
    case OP_DEPOSIT:
    case OP_DEPOSIT_MATRIX:
    case OP_DEPOSIT_TABLE: {
        Node deposit = *node;
        deposit.args = args;
        return ir_add_node(graph, deposit);
    }
    case OP_LINEAR: {
        Linear linear = ir_linear_of(graph, value);
        if (linear.key.id) linear.key = args[0];
        linear.inputs = args + node->arity - linear.count;
        return ir_linear(graph, linear);
    }
    default:
        return ir_kind(node) == KIND_SCALAR ? ir_rebuild_scalar(graph, node, args)
                                            : ir_apply(graph, node->op, args);
    }
}
