/* Vectorisation: among many scalar applications of one operation, finding those that can be the lanes of one
 * node. This decides which values are wide. */
#include <math.h>
#include <stdlib.h>

#include "compiler/front/tensor/map.h"

enum {
    /* So many variants of the same scalars, differing in constants only, become lanes: a radial basis. */
    FEWEST_WIDE_VARIANTS = 8,
    /* An argument with this many lanes in use is channels, not scalars such as one for each head. */
    FEWEST_CHANNELS = 16
};

typedef struct {
    uint32_t item, rank;
} Member;

typedef struct {
    const Lowering *lowering;
    Op op;
    const Item *items; /* The distinct ones. */
    Entry *results;    /* By distinct item, without its factor. */
} Runs;

Value runs_operand(const Lowering *lowering, const Entry *entries, uint32_t count, double *coefficient) {
    Graph *graph = lowering->graph;
    uint32_t *lanes = NEW(lowering->arena, uint32_t, count);
    double *factors = NEW(lowering->arena, double, count);
    bool one_lane = true, one_factor = true;
    for (uint32_t i = 0; i < count; i++) {
        lanes[i] = entries[i].lane;
        factors[i] = entries[i].coefficient;
        one_lane &= lanes[i] == lanes[0];
        one_factor &= factors[i] == factors[0];
    }
    *coefficient = 1;
    if (!entries[0].value.id) return ir_constant(graph, factors, one_factor ? 1 : count);
    uint32_t counted = map_counted_domain(graph, entries[0]);
    Value value = counted ? map_count(lowering, counted)
                          : ir_lanes(graph, entries[0].value, lanes, one_lane ? 1 : count);
    if (!one_factor) return ir_mul(graph, value, ir_constant(graph, factors, count));
    *coefficient = factors[0];
    return value;
}

/* Divides a sum by its largest coefficient and returns that, for the entries to carry, so that multiples of
 * one sum share a node. Where that would make fractions of whole coefficients it takes only the sign, since
 * sums of integers must be exact. */
static double normalize(const Graph *graph, const Value *values, double *coefficients, uint32_t arity) {
    double largest = 0;
    bool whole = true, alike = true;
    for (uint32_t j = 0; j < arity; j++) {
        if (ir_node(graph, values[j])->domain && fabs(coefficients[j]) > fabs(largest))
            largest = coefficients[j];
        whole &= coefficients[j] == floor(coefficients[j]);
        alike &= fabs(coefficients[j]) == fabs(coefficients[0]);
    }
    if (!(fabs(largest) >= 1e-6 && fabs(largest) <= 1e6)) return 1;
    if (whole && !alike) largest = copysign(1, largest);
    for (uint32_t j = 0; j < arity; j++) coefficients[j] /= largest;
    return largest;
}

static void emit_run(const Runs *runs, const Member *members, uint32_t width) {
    const Lowering *lowering = runs->lowering;
    Graph *graph = lowering->graph;
    uint32_t arity = runs->items[members[0].item].arity, domain = DOMAIN_NONE;
    Value *values = NEW(lowering->arena, Value, arity);
    double *coefficients = NEW(lowering->arena, double, arity), factor = 1;
    Entry *column = map_new(lowering, width);
    for (uint32_t j = 0; j < arity; j++) {
        for (uint32_t lane = 0; lane < width; lane++) column[lane] = runs->items[members[lane].item].args[j];
        values[j] = runs_operand(lowering, column, width, &coefficients[j]);
        if (!domain || domain == DOMAIN_SYSTEMS) domain = ir_node(graph, values[j])->domain;
    }
    for (uint32_t j = 0; j < arity; j++) {
        values[j] = map_lift(lowering, values[j], domain);
        if (runs->op != OP_COMBINE) values[j] = ir_scale(graph, values[j], coefficients[j]);
    }
    if (runs->op == OP_COMBINE) factor = normalize(graph, values, coefficients, arity);
    Value result = runs->op == OP_COMBINE ? ir_combine(graph, values, coefficients, arity)
                                          : ir_apply(graph, runs->op, values);
    for (uint32_t lane = 0; lane < width; lane++)
        runs->results[members[lane].item] = entry_scale(map_entry(graph, result, lane), factor);
}

static int compare_members(const void *a, const void *b) {
    const Member *left = a, *right = b;
    if (left->rank != right->rank) return left->rank < right->rank ? -1 : 1;
    return (left->item > right->item) - (left->item < right->item);
}

/* Items whose arguments have the same values, and what is known of each argument. */
typedef struct {
    const uint32_t *items;
    uint32_t count, arity;
    uint32_t *lanes_used;
    uint32_t **counters; /* For each argument, by lane. */
    bool *scalar;        /* The argument keeps to one lane within a run. */
    uint32_t lead;       /* The argument whose lanes order a run. */
} Group;

static uint32_t lane_of(const Runs *runs, uint32_t item, uint32_t arg) {
    return runs->items[item].args[arg].lane;
}

static const Node *node_of(const Runs *runs, const Group *group, uint32_t arg) {
    return ir_node(runs->lowering->graph, runs->items[group->items[0]].args[arg].value);
}

static bool is_lookup(const Runs *runs, const Group *group, uint32_t arg) {
    return node_of(runs, group, arg)->op == OP_LOOKUP;
}

/* Its lanes can be put in any order at no cost. */
static bool is_table(const Runs *runs, const Group *group, uint32_t arg) {
    const Node *node = node_of(runs, group, arg);
    return node->op == OP_LOOKUP || (node->op == OP_CONSTANT && node->has_weights);
}

/* Chooses which arguments are broadcast, one lane at a time, and which one leads. In an outer product one
 * side must be broadcast. A lookup is the better choice, as its lanes cost nothing to take apart, and
 * `linear` can then recognise a one-hot vector. Otherwise the narrower side is. */
static void choose_scalars(const Runs *runs, Group *group) {
    uint32_t widest = 0;
    for (uint32_t j = 0; j < group->arity; j++) {
        uint32_t used = group->lanes_used[j], best = group->lanes_used[widest];
        bool outer = used > 1 && best > 1 && (size_t)used * best == group->count;
        bool differ = is_lookup(runs, group, j) != is_lookup(runs, group, widest);
        if (outer && differ ? is_lookup(runs, group, widest) : used >= best) widest = j;
    }
    group->lead = widest;
    for (uint32_t j = 0; j < group->arity; j++) {
        size_t used = group->lanes_used[j];
        bool outer = used * group->lanes_used[widest] == group->count;
        group->scalar[j] =
            j != widest && (used == 1 || outer || (used < FEWEST_CHANNELS && used * used <= group->count));
        if (!group->scalar[j] && is_table(runs, group, group->lead) && !is_table(runs, group, j))
            group->lead = j;
    }
}

static Group survey(const Runs *runs, const uint32_t *items, uint32_t count) {
    Arena *arena = runs->lowering->arena;
    uint32_t arity = runs->items[items[0]].arity;
    Group group = {items,
                   count,
                   arity,
                   NEW(arena, uint32_t, arity),
                   NEW(arena, uint32_t *, arity),
                   NEW(arena, bool, arity),
                   0};
    for (uint32_t j = 0; j < arity; j++) {
        uint32_t width = ir_width(runs->lowering->graph, runs->items[items[0]].args[j].value);
        map_charge(runs->lowering, width);
        uint32_t *seen = group.counters[j] = NEW(arena, uint32_t, width);
        for (uint32_t i = 0; i < count; i++) group.lanes_used[j] += !seen[lane_of(runs, items[i], j)]++;
    }
    choose_scalars(runs, &group);
    return group;
}

/* Splits items that agree in their scalar arguments into runs, none of which uses a lane of a wide argument
 * twice. */
static void emit_matchings(const Runs *runs, const Group *group, const uint32_t *places, uint32_t count) {
    Arena *arena = runs->lowering->arena;
    uint32_t *run_of = NEW(arena, uint32_t, count), run_count = 0;
    for (uint32_t i = 0; i < count; i++)
        for (uint32_t j = 0; j < group->arity; j++)
            group->counters[j][lane_of(runs, group->items[places[i]], j)] = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t item = group->items[places[i]];
        for (uint32_t j = 0; j < group->arity; j++)
            if (!group->scalar[j] && group->counters[j][lane_of(runs, item, j)] > run_of[i])
                run_of[i] = group->counters[j][lane_of(runs, item, j)];
        for (uint32_t j = 0; j < group->arity; j++)
            group->counters[j][lane_of(runs, item, j)] = run_of[i] + 1;
        if (run_of[i] >= run_count) run_count = run_of[i] + 1;
    }
    Buckets by_run = buckets_sort(arena, run_of, count, run_count);
    Member *members = NEW(arena, Member, count);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t item = group->items[places[by_run.members[i]]];
        members[i] = (Member){item, lane_of(runs, item, group->lead)};
    }
    for (uint32_t run = 0; run < run_count; run++) {
        uint32_t width = by_run.starts[run + 1] - by_run.starts[run];
        qsort(members + by_run.starts[run], width, sizeof *members, compare_members);
        emit_run(runs, members + by_run.starts[run], width);
    }
}

/* A function's fixed tensors have one row, so the size of their code matters more than repeated lanes, and
 * the host can supply any choice of lanes. All items then make one run. */
static bool is_one_row(const Runs *runs, const Group *group) {
    const Item *item = &runs->items[group->items[0]];
    bool fixed = runs->lowering->host && group->count <= IR_WIDTH_LIMIT;
    for (uint32_t j = 0; fixed && j < item->arity; j++) {
        uint32_t domain = ir_node(runs->lowering->graph, item->args[j].value)->domain;
        fixed = !domain || domain == DOMAIN_SYSTEMS;
    }
    return fixed;
}

static void emit_group(const Runs *runs, const uint32_t *items, uint32_t count) {
    Arena *arena = runs->lowering->arena;
    Group group = survey(runs, items, count);
    if ((group.lanes_used[group.lead] == 1 && count >= FEWEST_WIDE_VARIANTS) || is_one_row(runs, &group)) {
        Member *members = NEW(arena, Member, count);
        for (uint32_t i = 0; i < count; i++)
            members[i] = (Member){items[i], lane_of(runs, items[i], group.lead)};
        qsort(members, count, sizeof *members, compare_members);
        emit_run(runs, members, count);
        return;
    }
    Interner choices = {.arena = arena};
    uint32_t *choice_of = NEW(arena, uint32_t, count), *lanes = NEW(arena, uint32_t, group.arity);
    for (uint32_t i = 0; i < count; i++) {
        for (uint32_t j = 0; j < group.arity; j++)
            lanes[j] = group.scalar[j] ? lane_of(runs, items[i], j) : 0;
        choice_of[i] = intern(&choices, lanes, group.arity * sizeof *lanes);
    }
    Buckets by_choice = buckets_sort(arena, choice_of, count, choices.keys.count);
    for (size_t choice = 0; choice < by_choice.count; choice++)
        emit_matchings(runs, &group, by_choice.members + by_choice.starts[choice],
                       by_choice.starts[choice + 1] - by_choice.starts[choice]);
}

void runs_emit(const Lowering *lowering, Op op, Items items) {
    if (!items.count) return;
    Arena *arena = lowering->arena;
    Interner distinct = {.arena = arena}, signatures = {.arena = arena};
    uint32_t *distinct_of = NEW(arena, uint32_t, items.count), *group_of = NEW(arena, uint32_t, items.count);
    Item *kept = NEW(arena, Item, items.count);
    Values signature = {0};
    for (size_t i = 0; i < items.count; i++) {
        Item item = items.items[i];
        size_t seen = distinct.keys.count;
        distinct_of[i] = intern(&distinct, item.args, item.arity * sizeof *item.args);
        if (distinct_of[i] < seen) continue;
        kept[seen] = item;
        signature.count = 0;
        for (uint32_t j = 0; j < item.arity; j++) PUSH(arena, signature, item.args[j].value);
        group_of[seen] = intern(&signatures, signature.items, signature.count * sizeof(Value));
    }
    Runs runs = {lowering, op, kept, map_new(lowering, distinct.keys.count)};
    Buckets groups = buckets_sort(arena, group_of, distinct.keys.count, signatures.keys.count);
    for (size_t group = 0; group < groups.count; group++)
        emit_group(&runs, groups.members + groups.starts[group],
                   groups.starts[group + 1] - groups.starts[group]);
    for (size_t i = 0; i < items.count; i++)
        *items.items[i].result = entry_scale(runs.results[distinct_of[i]], items.items[i].factor);
}
