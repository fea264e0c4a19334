/* Choosing what is stored, and what a kernel reads rather than computes.
 *
 * Only matrix operands, sources of gathers, reductions and the scalars of wide loops are stored. All else is
 * computed by each kernel that needs it, unless it is dear. */
#include "compiler/schedule/schedule.h"

/* A triplet finds what its pair gathers from the centre at the centre itself. That spares a copy for each
 * pair. */
static bool reads_through(const Graph *graph, const Node *gather) {
    const Node *source = ir_node(graph, gather->args[0]);
    return !ir_is_general(graph, gather) && source->op == OP_GATHER && ir_is_sorted(graph, source);
}

bool schedule_passes_on(const Schedule *schedule, Value source) {
    return ir_node(schedule->graph, source)->op == OP_GATHER && !schedule->storage[source.id].stored;
}

static void choose_stored(Schedule *schedule, Value value) {
    const Graph *graph = schedule->graph;
    const Node *node = ir_node(graph, value);
    if (node_reduces(node) || node->op == OP_LINEAR || node->op == OP_KEEP)
        schedule->storage[value.id].stored = true;
    if (node->op == OP_GATHER && ir_is_general(graph, node))
        schedule->storage[schedule_holder(schedule, node->args[0]).id].travels = true;
    for (uint32_t i = 0; node->op != OP_SPLINE && i < node->arity; i++) {
        const Node *arg = ir_node(graph, node->args[i]);
        if (arg->target || ir_kind(arg) == KIND_LEAF) continue;
        bool broadcast = node_loop_width(graph, node) > arg->width && ir_kind(arg) != KIND_READ;
        if (broadcast || node_reads_memory(node) || (node->op == OP_GATHER && !reads_through(graph, node)))
            schedule->storage[node->args[i].id].stored = true;
        if (node->op == OP_GATHER) schedule->storage[node->args[i].id].gathered = true;
    }
}

static void choose_holder(Schedule *schedule, Value value, const uint32_t *uses) {
    const Node *node = ir_node(schedule->graph, value);
    schedule->storage[value.id].factor = 1;
    if (node->op != OP_COMBINE || node->arity != 1 || uses[node->args[0].id] != 1) return;
    const Node *arg = ir_node(schedule->graph, node->args[0]);
    bool summed = arg->op == OP_SEGMENT_SUM && arg->width > 1 && ir_is_sorted(schedule->graph, arg);
    if (arg->op != OP_LINEAR && !summed) return;
    schedule->storage[value.id].holder = node->args[0];
    schedule->storage[node->args[0].id].factor = node->coefficients[0];
}

/* A value on pairs is dear if it takes a math function since the last stored values. */
static bool is_dear(const Schedule *schedule, Value value) {
    const Node *node = ir_node(schedule->graph, value);
    if (!schedule->target.caches_tile || !schedule->graph->domains[node->domain].parent.id ||
        schedule->storage[value.id].stored || (ir_kind(node) != KIND_ELEMENTWISE && node->op != OP_COMBINE))
        return false;
    bool dear = ir_has(node->op, MATH_FUNCTION);
    for (uint32_t i = 0; i < node->arity; i++) dear |= schedule->storage[node->args[i].id].dear;
    return dear;
}

static void note_choices(Schedule *schedule, Value pick, const uint32_t *uses) {
    const Graph *graph = schedule->graph;
    const Node *node = ir_node(graph, pick);
    for (uint32_t i = 1; i < node->arity; i++) {
        Value source = node->args[i];
        while (uses[source.id] == 1 && ir_node(graph, source)->op == OP_GATHER &&
               ir_is_sorted(graph, ir_node(graph, source)))
            source = ir_node(graph, source)->args[0];
        if (uses[source.id] > 1) continue;
        Storage *storage = &schedule->storage[schedule_holder(schedule, source).id];
        storage->pick = pick;
        storage->choice = i - 1;
    }
}

void schedule_storage(Schedule *schedule, const uint32_t *uses) {
    const Graph *graph = schedule->graph;
    for (uint32_t id = 1; id < graph->nodes.count; id++) {
        if (!uses[id]) continue;
        choose_stored(schedule, (Value){id});
        choose_holder(schedule, (Value){id}, uses);
        if (graph->nodes.items[id]->op == OP_PICK) note_choices(schedule, (Value){id}, uses);
    }
    for (uint32_t id = 1; id < graph->nodes.count; id++)
        schedule->storage[id].dear = uses[id] && is_dear(schedule, (Value){id});
}

bool schedule_loads(const Schedule *schedule, uint32_t number, Value value) {
    value = schedule_holder(schedule, value);
    const Storage *storage = &schedule->storage[value.id];
    if (!storage->stored || storage->kernel >= number) return false;
    /* A wide value of pairs from an earlier phase is cheaper to compute again than to keep for all pairs. */
    const Node *node = ir_node(schedule->graph, value);
    bool bulky = node->width > 1 && schedule->graph->domains[node->domain].parent.id;
    return !bulky || storage->gathered || node_reduces(node) || node->op == OP_LINEAR ||
           node->op == OP_KEEP ||
           schedule->kernels.items[storage->kernel].phase == schedule->kernels.items[number].phase;
}
