/* Choosing which dense layers on pairs are stored, and which a later phase computes again.
 *
 * A value that crosses phases needs memory for every pair of the system. Lane-by-lane values are computed
 * anew by each kernel anyway. This pass gives a `linear` a copy in each phase that reads it: always if it is
 * shallow, and otherwise only as far as it takes to fit a memory budget. */
#include "compiler/opt/opt.h"

#include <math.h>
#include <stdlib.h>

/* The budget should hold in a dense solid, which has more pairs than a typical one, and buffers do not pack
 * perfectly. */
static const double HEADROOM = 1.4;

typedef struct {
    uint32_t phase;
    Value value;
} Version;

typedef struct {
    LIST(Version) versions;
    uint32_t origin; /* The first phase after 0 with a `linear` among its wide sources, or 0. */
    uint32_t last;   /* The latest phase that reads it. */
    bool movable;    /* Each phase that reads it computes it. */
    bool compared;   /* The source of a maximum, whose derivative needs the very same bits. */
} Copies;

typedef struct {
    Graph *graph;
    Arena *arena;
    Copies *of; /* By node. */
    const Value *results;
    size_t count;
    uint32_t phases;
} Recomputer;

static size_t depth_of(const Graph *graph, uint32_t id) {
    return ir_linear_depth(graph, ir_linear_of(graph, (Value){id}));
}

/* A layer that builds on those of earlier phases is not movable at first, or the work would grow with the
 * square of the model's depth. */
static void classify(const Recomputer *recomputer, uint32_t id) {
    const Node *node = recomputer->graph->nodes.items[id];
    Copies *copies = &recomputer->of[id];
    if (node->op == OP_LANE_MAX || node->op == OP_SEGMENT_MAX)
        recomputer->of[node->args[0].id].compared = true;
    if (node->width == 1 || !recomputer->graph->domains[node->domain].parent.id) return;
    copies->origin = node->op == OP_LINEAR ? node->phase : 0;
    for (uint32_t i = 0; i < node->arity; i++) {
        uint32_t origin = recomputer->of[node->args[i].id].origin;
        if (origin && (!copies->origin || origin < copies->origin)) copies->origin = origin;
    }
    copies->movable = node->op == OP_LINEAR
                          ? copies->origin == node->phase && depth_of(recomputer->graph, id) < IR_DEEP_PRODUCT
                          : node->op == OP_COMBINE || ir_kind(node) == KIND_ELEMENTWISE ||
                                (node->op == OP_GATHER && !ir_is_general(recomputer->graph, node));
}

/* The version that a user in `phase` reads, which is added if it is new. */
static Version *version_for(const Recomputer *recomputer, Value value, uint32_t phase) {
    Copies *copies = &recomputer->of[value.id];
    if (phase > copies->last) copies->last = phase;
    if (!copies->movable) phase = ir_run_phase(recomputer->graph, ir_node(recomputer->graph, value));
    for (size_t i = 0; i < copies->versions.count; i++)
        if (copies->versions.items[i].phase == phase) return &copies->versions.items[i];
    PUSH(recomputer->arena, copies->versions, (Version){phase, {0}});
    return &copies->versions.items[copies->versions.count - 1];
}

/* What is gathered from other tiles is stored for the whole system in any case. */
static Version *argument_for(const Recomputer *recomputer, const Node *node, uint32_t i, uint32_t phase) {
    bool crosses = node->op == OP_GATHER && ir_is_general(recomputer->graph, node);
    return version_for(recomputer, node->args[i],
                       crosses ? ir_node(recomputer->graph, node->args[i])->phase : phase);
}

static void find_versions(const Recomputer *recomputer) {
    const Graph *graph = recomputer->graph;
    for (uint32_t id = 1; id < graph->nodes.count; id++)
        recomputer->of[id].versions.count = recomputer->of[id].last = 0;
    for (const Value *result = recomputer->results; result < recomputer->results + recomputer->count;
         result++)
        version_for(recomputer, *result, ir_node(graph, *result)->phase);
    for (uint32_t id = (uint32_t)graph->nodes.count - 1; id > 0; id--) {
        const Node *node = graph->nodes.items[id];
        for (size_t v = 0; v < recomputer->of[id].versions.count; v++)
            for (uint32_t i = 0; i < node->arity; i++)
                argument_for(recomputer, node, i, recomputer->of[id].versions.items[v].phase);
    }
}

/* Finds the versions, and returns the reals for each atom that are stored across phases, in the phase that
 * has most. */
static double measure(const Recomputer *recomputer) {
    const Graph *graph = recomputer->graph;
    find_versions(recomputer);
    double *changes = NEW(graph->scratch, double, recomputer->phases + 1), held = 0, most = 0;
    for (uint32_t id = 1; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        const Copies *copies = &recomputer->of[id];
        uint32_t phase = ir_run_phase(graph, node);
        if (copies->movable || copies->last <= phase || ir_kind(node) == KIND_LEAF ||
            ir_kind(node) == KIND_READ)
            continue;
        double reals = node->width *
                       (node->domain == DOMAIN_ATOMS ? 1 : HEADROOM * graph->domains[node->domain].typical);
        changes[phase] += reals;
        changes[copies->last + 1] -= reals;
    }
    for (uint32_t phase = 0; phase < recomputer->phases; phase++) most = fmax(most, held += changes[phase]);
    arena_clear(graph->scratch);
    return most;
}

/* Layers with the same inputs. They are given up together, as the inputs must then last in their place. */
typedef struct {
    Values layers;
    size_t depth, width, number;
} LayerGroup;

/* The shallowest are the cheapest to compute again. Of those the widest go first, so that narrow ones stay as
 * checkpoints. */
static int compare_groups(const void *a, const void *b) {
    const LayerGroup *left = a, *right = b;
    if (left->depth != right->depth) return left->depth < right->depth ? -1 : 1;
    if (left->width != right->width) return left->width > right->width ? -1 : 1;
    return left->number < right->number ? -1 : 1;
}

static void set_movable(const Recomputer *recomputer, Values values, bool movable) {
    for (size_t i = 0; i < values.count; i++) recomputer->of[values.items[i].id].movable = movable;
}

/* Computes the values again if that needs less memory than `needed`. Returns what is needed then. */
static double try_moving(const Recomputer *recomputer, Values values, double needed) {
    trap_poll(recomputer->graph->trap);
    set_movable(recomputer, values, true);
    double without = measure(recomputer);
    set_movable(recomputer, values, without < needed);
    return fmin(needed, without);
}

/* The layers and stored sums on pairs of one phase that could still be computed again. They are tried
 * together: without the sum its layers would be stored in its place, and without the layers the sum would
 * stay. */
static Values stored_in_phase(const Recomputer *recomputer, uint32_t phase) {
    const Graph *graph = recomputer->graph;
    Values values = {0};
    for (uint32_t id = 1; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        if ((node->op == OP_LINEAR || node->op == OP_KEEP) && node->phase == phase && node->width > 1 &&
            graph->domains[node->domain].parent.id && !recomputer->of[id].movable &&
            !recomputer->of[id].compared)
            PUSH(recomputer->arena, values, (Value){id});
    }
    return values;
}

static double fit_budget(const Recomputer *recomputer, double budget) {
    const Graph *graph = recomputer->graph;
    double needed = measure(recomputer);
    if (needed <= budget) return needed;
    Interner inputs = {.arena = recomputer->arena};
    LIST(LayerGroup) groups = {0};
    for (uint32_t id = 1; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        if (node->op != OP_LINEAR || recomputer->of[id].movable || !recomputer->of[id].versions.count ||
            !graph->domains[node->domain].parent.id)
            continue;
        uint32_t number = intern(&inputs, node->args, node->arity * sizeof *node->args);
        if (number == groups.count)
            PUSH(recomputer->arena, groups, (LayerGroup){.depth = depth_of(graph, id), .number = number});
        PUSH(recomputer->arena, groups.items[number].layers, (Value){id});
        groups.items[number].width += node->width;
    }
    if (groups.count) qsort(groups.items, groups.count, sizeof *groups.items, compare_groups);
    for (const LayerGroup *group = groups.items; needed > budget && group < groups.items + groups.count;
         group++)
        needed = try_moving(recomputer, group->layers, needed);
    for (uint32_t phase = 0; needed > budget && phase < recomputer->phases; phase++)
        needed = try_moving(recomputer, stored_in_phase(recomputer, phase), needed);
    return measure(recomputer);
}

/* A `keep` of its inputs holds a `linear` back until the phase. */
static Value build(const Recomputer *recomputer, Value value, uint32_t phase) {
    Graph *graph = recomputer->graph;
    const Node *node = ir_node(graph, value);
    Value *args = NEW(recomputer->arena, Value, node->arity);
    bool held =
        (node->op == OP_LINEAR || node->op == OP_DEPOSIT_MATRIX) && graph->domains[node->domain].parent.id;
    for (uint32_t i = 0; i < node->arity; i++) {
        args[i] = argument_for(recomputer, node, i, phase)->value;
        const Node *arg = ir_node(graph, args[i]);
        if (held && arg->phase < phase && !arg->target && (arg->width > 1 || i == node->arity - 1))
            args[i] = ir_keep(graph, args[i], phase);
    }
    return ir_rebuild(graph, value, args);
}

double opt_recompute(const Potential *potential, Value *results, size_t count, double budget) {
    Graph *graph = potential->graph;
    Arena *arena = arena_create(graph->trap);
    uint32_t nodes = (uint32_t)graph->nodes.count;
    Recomputer recomputer = {graph, arena, NEW(arena, Copies, nodes), results, count, 1};
    for (uint32_t id = 1; id < nodes; id++) {
        classify(&recomputer, id);
        if (graph->nodes.items[id]->phase >= recomputer.phases)
            recomputer.phases = graph->nodes.items[id]->phase + 1;
    }
    double needed = fit_budget(&recomputer, budget);
    for (uint32_t id = 1; id < nodes; id++)
        for (size_t v = 0; v < recomputer.of[id].versions.count; v++) {
            Version *version = &recomputer.of[id].versions.items[v];
            version->value = build(&recomputer, (Value){id}, version->phase);
        }
    for (size_t i = 0; i < count; i++)
        results[i] = version_for(&recomputer, results[i], ir_node(graph, results[i])->phase)->value;
    arena_clear(arena);
    return needed;
}
