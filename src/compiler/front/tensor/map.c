/* Elementwise operations, gathers and segment reduces on entries. */
#include "compiler/front/tensor/map.h"

#include <math.h>

#include "compiler/front/tensor/host.h"

void map_charge(const Lowering *lowering, size_t entries) {
    if (lowering->work && (*lowering->work += entries) > MAP_WORK_LIMIT)
        REFUSE(lowering, "the model is too large: its operators work through more than %d entries",
               MAP_WORK_LIMIT);
}

Entry *map_new(const Lowering *lowering, size_t count) {
    if (count > MAP_ENTRY_LIMIT)
        REFUSE(lowering, "it needs %zu entries for one row, and the limit is %d", count, MAP_ENTRY_LIMIT);
    map_charge(lowering, count);
    return NEW(lowering->arena, Entry, count);
}

Entry *map_numbers(const Lowering *lowering, const double *numbers, size_t count) {
    Entry *entries = map_new(lowering, count);
    for (size_t i = 0; i < count; i++) entries[i] = entry_number(numbers[i]);
    return entries;
}

Entry map_entry(const Graph *graph, Value value, uint32_t lane) {
    double coefficient = 1;
    const Node *node = ir_node(graph, value);
    while (node->op == OP_SPLAT || (node->op == OP_COMBINE && node->arity == 1)) {
        if (node->op == OP_COMBINE) coefficient *= node->coefficients[0];
        value = node->args[0];
        node = ir_node(graph, value);
    }
    if (node->width == 1) lane = 0;
    if (node->op == OP_CONSTANT && !folds_is_learned(graph->folds, ir_data(graph, node)[lane]))
        return entry_number(coefficient * ir_data(graph, node)[lane]);
    return (Entry){coefficient, value, lane};
}

Entry *map_known(const Lowering *lowering, const double *numbers, size_t count) {
    if (!folds_scan(lowering->graph->folds, numbers, count)) return map_numbers(lowering, numbers, count);
    Entry *entries = map_new(lowering, count);
    for (size_t first = 0; first < count; first += IR_WIDTH_LIMIT) {
        uint32_t width = (uint32_t)(count - first < IR_WIDTH_LIMIT ? count - first : IR_WIDTH_LIMIT);
        Value constant = ir_constant(lowering->graph, numbers + first, width);
        for (uint32_t lane = 0; lane < width; lane++)
            entries[first + lane] = map_entry(lowering->graph, constant, lane);
    }
    return entries;
}

double map_number_of(const Graph *graph, Entry entry, size_t row) {
    if (!entry.value.id) return entry.coefficient;
    return folds_multiply_add(graph->folds, entry.coefficient,
                              ir_known_at(graph, ir_node(graph, entry.value), row, entry.lane), 0);
}

Value map_scalar(const Lowering *lowering, Entry entry) {
    double coefficient;
    Value value = runs_operand(lowering, &entry, 1, &coefficient);
    return ir_scale(lowering->graph, value, coefficient);
}

Value map_system_index(const Lowering *lowering, uint32_t domain) {
    if (lowering->host) return lowering->host->system_index[domain];
    Graph *graph = lowering->graph;
    Value parent = graph->domains[domain].parent;
    if (!parent.id) return lowering->potential->systems;
    return ir_gather(graph, map_system_index(lowering, ir_node(graph, parent)->target), parent);
}

Value map_lift(const Lowering *lowering, Value value, uint32_t domain) {
    if (ir_node(lowering->graph, value)->domain != DOMAIN_SYSTEMS || domain == DOMAIN_SYSTEMS || !domain)
        return value;
    return ir_gather(lowering->graph, value, map_system_index(lowering, domain));
}

uint32_t map_counted_domain(const Graph *graph, Entry entry) {
    const Node *node = ir_node(graph, entry.value);
    return node->op == OP_INPUT && ir_input_of(graph, entry.value)->role == ROLE_COUNT ? node->target
                                                                                       : DOMAIN_NONE;
}

Value map_count(const Lowering *lowering, uint32_t domain) {
    Graph *graph = lowering->graph;
    return ir_segment(graph, OP_SEGMENT_SUM, ir_number(graph, 1), map_system_index(lowering, domain));
}

bool map_is_index(const Graph *graph, Entry entry) {
    return ir_node(graph, entry.value)->target && ir_node(graph, entry.value)->domain;
}

/* An index with an offset is held as a combine. The node keeps the index's target, so the builders refuse it,
 * and it never becomes part of a program. */
static Entry join_index(const Lowering *lowering, SplitIndex index) {
    if (ir_is_zero(lowering->graph, index.offset)) return (Entry){index.stride, index.row, 0};
    const Node *row = ir_node(lowering->graph, index.row);
    Node sum = {.op = OP_COMBINE,
                .domain = row->domain,
                .target = row->target,
                .width = 1,
                .arity = 2,
                .args = (Value[]){index.row, index.offset},
                .coefficients = (double[]){index.stride, 1}};
    return (Entry){1, ir_add_node(lowering->graph, sum), 0};
}

SplitIndex map_split_index(const Lowering *lowering, Entry index) {
    Graph *graph = lowering->graph;
    const Node *node = ir_node(graph, index.value);
    if (node->op != OP_COMBINE) return (SplitIndex){index.value, index.coefficient, ir_number(graph, 0)};
    return (SplitIndex){node->args[0], index.coefficient * node->coefficients[0],
                        ir_scale(graph, node->args[1], index.coefficient)};
}

static Entry shift_index(const Lowering *lowering, Entry index, Entry amount) {
    SplitIndex parts = map_split_index(lowering, index);
    uint32_t domain = ir_node(lowering->graph, parts.row)->domain;
    parts.offset =
        ir_add(lowering->graph, parts.offset, map_lift(lowering, map_scalar(lowering, amount), domain));
    return join_index(lowering, parts);
}

/* Takes an entry's coefficient out of a product and returns it, so that multiples of one value share a node.
 * An extreme coefficient stays in, since the product of the unscaled values could overflow float32. A trained
 * weight that has decayed to almost nothing is no such case: it is only tiny beside those of the other
 * channels, and keeping it in would split its lane from theirs. */
static double take_factor(const Graph *graph, Entry *entry, const double *largest) {
    enum { FEWEST_CHANNELS = 16 };
    double factor = entry->coefficient, size = largest && ir_width(graph, entry->value) >= FEWEST_CHANNELS
                                                   ? fmax(fabs(factor), fmin(largest[entry->value.id], 1))
                                                   : fabs(factor);
    if (!(size >= 1e-6 && size <= 1e6)) return 1;
    entry->coefficient = 1;
    return factor;
}

/* For each node, the largest factor that it has among the arguments of a product. NULL if none is tiny. */
static const double *find_largest(const Lowering *lowering, const Entry *const *args, size_t count) {
    double *largest = NULL;
    for (size_t i = 0; !largest && i < 2 * count; i++)
        if (args[i % 2][i / 2].value.id && fabs(args[i % 2][i / 2].coefficient) < 1e-6)
            largest = NEW(lowering->arena, double, lowering->graph->nodes.count);
    for (size_t i = 0; largest && i < 2 * count; i++) {
        Entry entry = args[i % 2][i / 2];
        largest[entry.value.id] = fmax(largest[entry.value.id], fabs(entry.coefficient));
    }
    return largest;
}

/* Finds the result if it needs no node. Otherwise moves what factors it can into `*factor`. */
static bool shortcut(const Lowering *lowering, Op op, Entry *args, const double *largest, double *factor,
                     Entry *result) {
    const Graph *graph = lowering->graph;
    bool same = args[0].value.id == args[1].value.id && args[0].lane == args[1].lane;
    bool identical = entry_equal(args[0], args[1]);
    switch (op) {
    case OP_MAX:
    case OP_MIN: *result = args[0]; return identical || bounds_settle(lowering, op, args, result);
    case OP_MUL:
        if (!args[0].value.id || !args[1].value.id) {
            int known = args[0].value.id ? 1 : 0;
            *result = entry_scale(args[1 - known], args[known].coefficient);
            return true;
        }
        *factor = take_factor(graph, &args[0], largest) * take_factor(graph, &args[1], largest);
        return false;
    case OP_DIV:
        if (!args[1].value.id && !entry_is_zero(args[1])) {
            /* A table is divided exactly, so that a whole quotient stays whole. */
            if (ir_node(graph, args[0].value)->op == OP_LOOKUP) return false;
            double quotient = args[0].coefficient / args[1].coefficient;
            *result = quotient == 0 ? entry_number(0) : (Entry){quotient, args[0].value, args[0].lane};
            return true;
        }
        if (same && map_counted_domain(graph, args[0])) {
            *result = entry_number(args[0].coefficient / args[1].coefficient);
            return true;
        }
        *factor = take_factor(graph, &args[0], NULL) / take_factor(graph, &args[1], NULL);
        return false;
    case OP_SELECT: *result = args[entry_is_zero(args[0]) ? 2 : 1]; return !args[0].value.id;
    case OP_LESS:
    case OP_LESS_EQUAL:
    case OP_EQUAL:
        *result = entry_number(op != OP_LESS);
        return (identical && ir_node(graph, args[0].value)->target) ||
               bounds_settle(lowering, op, args, result);
    default: return false;
    }
}

static Entry *add(const Lowering *lowering, const Entry *const *args, size_t count) {
    Entry *terms = map_new(lowering, 2 * count);
    size_t *starts = NEW(lowering->arena, size_t, count + 1);
    for (size_t i = 0; i < count; i++) {
        Entry a = args[0][i], b = args[1][i];
        bool left = map_is_index(lowering->graph, a), right = map_is_index(lowering->graph, b);
        terms[2 * i] = left == right ? a : shift_index(lowering, left ? a : b, left ? b : a);
        terms[2 * i + 1] = left == right ? b : entry_number(0);
        starts[i + 1] = 2 * i + 2;
    }
    return map_reduce(lowering, OP_COMBINE, terms, starts, count);
}

Entry *map_apply(const Lowering *lowering, Op op, const Entry *const *args, size_t count) {
    if (op == OP_COMBINE) return add(lowering, args, count);
    Entry *results = map_new(lowering, count);
    uint32_t arity = (uint32_t)ir_ops[op].arity;
    const double *largest = op == OP_MUL ? find_largest(lowering, args, count) : NULL;
    Items items = {0};
    for (size_t i = 0; i < count; i++) {
        Entry own[3] = {{0}};
        for (uint32_t j = 0; j < arity; j++) own[j] = args[j][i];
        double factor = 1;
        if (!own[0].value.id && !own[1].value.id && !own[2].value.id)
            results[i] =
                entry_number(ir_evaluate(op, own[0].coefficient, own[1].coefficient, own[2].coefficient));
        else if (!shortcut(lowering, op, own, largest, &factor, &results[i]))
            PUSH(lowering->arena, items,
                 (Item){arena_copy(lowering->arena, own, arity, sizeof *own), arity, factor, &results[i]});
    }
    runs_emit(lowering, op, items);
    return results;
}

Entry map_through(const Lowering *lowering, Op op, Entry entry, Value index) {
    Graph *graph = lowering->graph;
    if (op == OP_GATHER && (!entry.value.id || ir_node(graph, entry.value)->domain == DOMAIN_SYSTEMS))
        return entry;
    if (op == OP_GATHER && map_is_index(graph, entry)) {
        SplitIndex parts = map_split_index(lowering, entry);
        parts.row = ir_gather(graph, parts.row, index);
        parts.offset = ir_gather(graph, parts.offset, index);
        return join_index(lowering, parts);
    }
    if (op == OP_SEGMENT_SUM && entry_is_zero(entry)) return entry;
    Value value = entry.value.id ? entry.value : ir_number(graph, 1);
    if (op == OP_SEGMENT_MAX && entry.coefficient <= 0) {
        value = ir_scale(graph, value, entry_is_zero(entry) ? 0 : -1);
        entry.coefficient = entry_is_zero(entry) ? 1 : -entry.coefficient;
    }
    value = op == OP_GATHER
                ? ir_gather(graph, value, index)
                : ir_segment(graph, op, map_lift(lowering, value, ir_node(graph, index)->domain), index);
    return entry_scale(map_entry(graph, value, entry.lane), entry.coefficient);
}
