/* Gathering the computation of what is stored into kernels, and putting those in order. */
#include <stdlib.h>

#include "compiler/schedule/schedule.h"

#define PENDING UINT32_MAX

/* Work is taken in this order. The dearest loops wait longest, so that most is fused into them. */
typedef enum { PRODUCTS, SCALAR_LOOPS, WIDE_LOOPS, WIDE_CHILD_LOOPS, DEPOSITS, PRIORITIES } Priority;

typedef struct {
    Root root;
    uint32_t domain, width; /* Of its loop. */
    Priority priority;
    bool directed, done;
} Task;

typedef struct {
    Schedule *schedule;
    Values live; /* Ascending. */
    LIST(Task) tasks;
    bool *ready;     /* By node: a kernel of this phase could compute it now. */
    uint32_t *marks; /* By node: the last walk that met it. */
    uint32_t *maker; /* By node: one more than the last loop that computed it, or 0. */
    uint32_t phase, walks;
    bool directed; /* The phase has come to its directed tasks. */
} Scheduler;

static uint32_t loop_domain(const Graph *graph, const Node *node) {
    return ir_kind(node) == KIND_SEGMENT ? ir_node(graph, node->args[1])->domain : node->domain;
}

static void add_task(Scheduler *scheduler, Root root, uint32_t domain, uint32_t width) {
    const Graph *graph = scheduler->schedule->graph;
    Priority priority = !root.output && ir_node(graph, root.value)->op == OP_LINEAR ? PRODUCTS
                        : width == 1                                                ? SCALAR_LOOPS
                        : graph->domains[domain].parent.id                          ? WIDE_CHILD_LOOPS
                                                                                    : WIDE_LOOPS;
    if (ir_kind(ir_node(graph, root.value)) == KIND_DEPOSIT) priority = DEPOSITS;
    bool directed = root.output ? root.output->directed : ir_node(graph, root.value)->directed;
    PUSH(scheduler->schedule->arena, scheduler->tasks,
         (Task){root, domain, width, priority, directed, false});
}

/* Whether a loop of this width could use the value now. It may be stored by that same loop. */
static bool is_usable(const Scheduler *scheduler, Value value, uint32_t width) {
    value = schedule_holder(scheduler->schedule, value);
    const Storage *storage = &scheduler->schedule->storage[value.id];
    const Node *node = ir_node(scheduler->schedule->graph, value);
    if (!storage->stored) return scheduler->ready[value.id];
    if (storage->kernel != PENDING) return node->phase <= scheduler->phase;
    return node->width == width && !node_reduces(node) && node->op != OP_LINEAR && scheduler->ready[value.id];
}

static void find_ready(const Scheduler *scheduler) {
    const Graph *graph = scheduler->schedule->graph;
    for (size_t i = 0; i < scheduler->live.count; i++) {
        const Node *node = ir_node(graph, scheduler->live.items[i]);
        uint32_t width = node_reads_memory(node) || node->op == OP_GATHER ? 0 : node_loop_width(graph, node);
        bool ready = ir_run_phase(graph, node) <= scheduler->phase;
        for (uint32_t j = 0; ready && node->op != OP_SPLINE && j < node->arity; j++)
            ready = is_usable(scheduler, node->args[j], width);
        scheduler->ready[scheduler->live.items[i].id] = ready;
    }
}

static bool is_due(const Scheduler *scheduler, const Task *task, Priority priority) {
    if (task->done || task->priority != priority || task->directed != scheduler->directed) return false;
    return task->root.output ? is_usable(scheduler, task->root.value, task->width)
                             : scheduler->ready[task->root.value.id];
}

static void meet(Scheduler *scheduler, Values *body, Value value) {
    if (scheduler->marks[value.id] == scheduler->walks || ir_node(scheduler->schedule->graph, value)->target)
        return;
    scheduler->marks[value.id] = scheduler->walks;
    PUSH(scheduler->schedule->arena, *body, value);
}

/* Has an earlier loop of the phase store a dear value that it computes anyway. A directed loop may not run,
 * so it stores nothing else. */
static void store_if_dear(const Scheduler *scheduler, Value value) {
    Schedule *schedule = scheduler->schedule;
    Storage *storage = &schedule->storage[value.id];
    if (!storage->dear || !scheduler->maker[value.id] || storage->stored) return;
    Kernel *maker = &schedule->kernels.items[scheduler->maker[value.id] - 1];
    if (maker->phase != scheduler->phase || maker->directed != ir_node(schedule->graph, value)->directed)
        return;
    storage->stored = true;
    storage->kernel = scheduler->maker[value.id] - 1;
    PUSH(schedule->arena, maker->roots, (Root){value, NULL});
}

/* A product does not wait for a slot, but makes use of one that is at hand. */
static void meet_slot(Scheduler *scheduler, uint32_t number, Value product) {
    Schedule *schedule = scheduler->schedule;
    Value pick = schedule->storage[product.id].pick;
    if (!pick.id) return;
    Value slot = ir_node(schedule->graph, pick)->args[0];
    if (ir_node(schedule->graph, slot)->op == OP_LOOKUP || schedule_loads(schedule, number, slot))
        meet(scheduler, &schedule->kernels.items[number].body, slot);
}

/* Appends the kernel, and finds its body. */
static void add_kernel(Scheduler *scheduler, Kernel draft) {
    Schedule *schedule = scheduler->schedule;
    uint32_t number = (uint32_t)schedule->kernels.count;
    PUSH(schedule->arena, schedule->kernels, draft);
    Kernel *kernel = &schedule->kernels.items[number];
    kernel->directed = scheduler->directed;
    kernel->wave = draft.wave ? draft.wave : number + 1;
    scheduler->walks++;
    for (size_t i = 0; i < kernel->roots.count; i++) {
        if (!kernel->roots.items[i].output)
            schedule->storage[kernel->roots.items[i].value.id].kernel = number;
        if (kernel->siblings)
            meet_slot(scheduler, number, kernel->roots.items[i].value);
        else if (!kernel->deposits)
            meet(scheduler, &kernel->body, kernel->roots.items[i].value);
    }
    for (size_t i = 0; i < kernel->body.count; i++) {
        const Node *node = ir_node(schedule->graph, kernel->body.items[i]);
        store_if_dear(scheduler, kernel->body.items[i]);
        if (ir_kind(node) == KIND_READ || schedule_loads(schedule, number, kernel->body.items[i])) continue;
        for (uint32_t j = 0; j < node->arity; j++) meet(scheduler, &kernel->body, node->args[j]);
    }
    if (kernel->body.count) qsort(kernel->body.items, kernel->body.count, sizeof(Value), ir_compare_values);
}

/* Whether a loop reads what a kernel of the wave stores. */
static bool reads_wave(const Schedule *schedule, uint32_t number, uint32_t wave) {
    const Kernel *kernel = &schedule->kernels.items[number];
    for (size_t i = 0; i < kernel->body.count; i++) {
        Value value = kernel->body.items[i];
        if (!schedule_loads(schedule, number, value)) {
            if (ir_node(schedule->graph, value)->op != OP_GATHER) continue;
            do value = ir_node(schedule->graph, value)->args[0];
            while (schedule_passes_on(schedule, value));
        }
        const Storage *storage = &schedule->storage[schedule_holder(schedule, value).id];
        if (storage->kernel < number && schedule->kernels.items[storage->kernel].wave == wave) return true;
    }
    return false;
}

static void join_previous_loop(const Schedule *schedule, uint32_t number) {
    Kernel *kernel = &schedule->kernels.items[number];
    if (schedule->target.joins_kernels && number && !kernel[-1].siblings && !kernel[-1].deposits &&
        kernel[-1].phase == kernel->phase && kernel[-1].directed == kernel->directed &&
        !reads_wave(schedule, number, kernel[-1].wave))
        kernel->wave = kernel[-1].wave;
}

static void add_loop(Scheduler *scheduler, Kernel whole) {
    Schedule *schedule = scheduler->schedule;
    add_kernel(scheduler, whole);
    uint32_t number = (uint32_t)schedule->kernels.count - 1, parts;
    const uint32_t *part_of = schedule_split(schedule, &schedule->kernels.items[number], number, &parts);
    schedule->kernels.count -= parts > 1;
    for (uint32_t part = 0; parts > 1 && part < parts; part++) {
        Kernel kernel = {.phase = whole.phase, .domain = whole.domain, .width = whole.width};
        for (size_t i = 0; i < whole.roots.count; i++)
            if (part_of[i] == part) PUSH(schedule->arena, kernel.roots, whole.roots.items[i]);
        add_kernel(scheduler, kernel);
    }
    for (uint32_t part = number; part < schedule->kernels.count; part++) join_previous_loop(schedule, part);
    for (; number < schedule->kernels.count; number++)
        for (size_t i = 0; i < schedule->kernels.items[number].body.count; i++)
            scheduler->maker[schedule->kernels.items[number].body.items[i].id] = number + 1;
}

/* Threads that add into slots are arranged by the index of those sums, so their loop does nothing else. */
static uint32_t arrangement(const Schedule *schedule, const Task *task) {
    bool apart = schedule->target.lanes_are_threads && root_is_slot_sum(schedule->graph, task->root);
    return apart ? ir_node(schedule->graph, task->root.value)->args[1].id : 0;
}

static void add_loops(Scheduler *scheduler, Task *const *tasks, size_t count) {
    for (size_t first = 0; first < count; first++) {
        if (tasks[first]->done) continue;
        Kernel kernel = {
            .phase = scheduler->phase, .domain = tasks[first]->domain, .width = tasks[first]->width};
        for (size_t i = first; i < count; i++) {
            if (tasks[i]->domain != kernel.domain || tasks[i]->width != kernel.width ||
                arrangement(scheduler->schedule, tasks[i]) != arrangement(scheduler->schedule, tasks[first]))
                continue;
            PUSH(scheduler->schedule->arena, kernel.roots, tasks[i]->root);
            tasks[i]->done = true;
        }
        add_loop(scheduler, kernel);
    }
}

typedef struct {
    const Node *node;
    Value value;
    bool travels;
} Sibling;

/* By inputs; then the widest first, so that they stay aligned; then by matrix, alike in every member. */
static int compare_siblings(const void *a, const void *b) {
    const Node *left = ((const Sibling *)a)->node, *right = ((const Sibling *)b)->node;
    if (left->arity != right->arity) return left->arity < right->arity ? -1 : 1;
    int order = memcmp(left->args, right->args, left->arity * sizeof(Value));
    if (!order) order = ((const Sibling *)a)->travels - ((const Sibling *)b)->travels;
    if (order) return order;
    if (left->width != right->width) return left->width > right->width ? -1 : 1;
    return (left->detail > right->detail) - (left->detail < right->detail);
}

static void add_products(Scheduler *scheduler, Task *const *tasks, size_t count) {
    const Graph *graph = scheduler->schedule->graph;
    Arena *arena = scheduler->schedule->arena;
    Sibling *all = NEW(arena, Sibling, count);
    for (size_t i = 0; i < count; i++) {
        Value value = tasks[i]->root.value;
        all[i] = (Sibling){ir_node(graph, value), value, scheduler->schedule->storage[value.id].travels};
        tasks[i]->done = true;
    }
    qsort(all, count, sizeof *all, compare_siblings);
    Interner signatures = {.arena = arena};
    LIST(Kernel) products = {0};
    for (size_t first = 0, end; first < count; first = end) {
        const Node *node = all[first].node;
        LIST(uint32_t) signature = {0};
        PUSH(arena, signature, node->domain);
        PUSH(arena, signature, ir_key(graph, node).id);
        PUSH(arena, signature, node->arity);
        for (uint32_t i = 0; i < node->arity; i++) PUSH(arena, signature, ir_width(graph, node->args[i]));
        uint32_t width = 0;
        for (end = first;
             end < count && all[end].node->args == node->args && all[end].travels == all[first].travels;
             end++) {
            PUSH(arena, signature, all[end].node->detail);
            width += all[end].node->width;
        }
        uint32_t product = intern(&signatures, signature.items, signature.count * sizeof(uint32_t));
        if (product >= products.count)
            PUSH(arena, products,
                 (Kernel){.phase = scheduler->phase,
                          .domain = node->domain,
                          .width = width,
                          .siblings = (uint32_t)(end - first)});
        for (size_t i = first; i < end; i++)
            PUSH(arena, products.items[product].roots, (Root){all[i].value, NULL});
    }
    /* A GPU runs them in one launch, as each alone would leave most of it idle on a small system. */
    uint32_t wave =
        scheduler->schedule->target.joins_kernels ? (uint32_t)scheduler->schedule->kernels.count + 1 : 0;
    for (size_t i = 0; i < products.count; i++) {
        products.items[i].wave = wave;
        add_kernel(scheduler, products.items[i]);
    }
}

static int compare_places(const void *a, const void *b) {
    const ScheduledOutput *left = ((const Root *)a)->output, *right = ((const Root *)b)->output;
    if (left->place.column != right->place.column) return left->place.column < right->place.column ? -1 : 1;
    return (left > right) - (left < right);
}

/* Kernels of one phase may run at once, on different tiles, so no two may add to the same numbers. */
static void check_owners(const Schedule *schedule, const Kernel *kernels, size_t count) {
    Interner places = {.arena = schedule->arena};
    for (size_t i = 0; i < count; i++) {
        size_t taken = places.keys.count;
        for (size_t j = 0; j < kernels[i].roots.count; j++) {
            uint32_t column = kernels[i].roots.items[j].output->place.column;
            if (intern(&places, &column, sizeof column) < taken)
                trap_raise(schedule->graph->trap, GRADYN_INTERNAL_ERROR, "two kernels share a deposit");
        }
    }
}

/* Deposits with one key share a kernel, which sorts its rows by that key once. On a CPU tiles take turns in
 * such a kernel, so each matrix and each width of the others has its own, and threads can work on several at
 * once. */
static void add_deposits(Scheduler *scheduler, Task *const *tasks, size_t count) {
    Schedule *schedule = scheduler->schedule;
    Interner signatures = {.arena = schedule->arena};
    LIST(Kernel) kernels = {0};
    for (size_t i = 0; i < count; i++) {
        const Node *node = ir_node(schedule->graph, tasks[i]->root.value);
        uint32_t part = schedule->target.joins_kernels  ? 0
                        : node->op == OP_DEPOSIT_MATRIX ? node->detail
                                                        : node->width;
        uint32_t signature[] = {node->op, node->domain, ir_key(schedule->graph, node).id, part};
        uint32_t number = intern(&signatures, signature, sizeof signature);
        if (number >= kernels.count)
            PUSH(schedule->arena, kernels,
                 (Kernel){.phase = scheduler->phase,
                          .domain = node->domain,
                          .width = node->width,
                          .deposits = true});
        PUSH(schedule->arena, kernels.items[number].roots, tasks[i]->root);
        tasks[i]->done = true;
    }
    check_owners(schedule, kernels.items, kernels.count);
    for (size_t i = 0; i < kernels.count; i++) {
        qsort(kernels.items[i].roots.items, kernels.items[i].roots.count, sizeof(Root), compare_places);
        add_kernel(scheduler, kernels.items[i]);
    }
}

/* Schedules all due tasks of the first priority that has any, and returns how many. */
static size_t schedule_round(Scheduler *scheduler, Task **due) {
    trap_poll(scheduler->schedule->graph->trap);
    find_ready(scheduler);
    for (Priority priority = 0; priority < PRIORITIES; priority++) {
        size_t count = 0;
        for (size_t i = 0; i < scheduler->tasks.count; i++)
            if (is_due(scheduler, &scheduler->tasks.items[i], priority))
                due[count++] = &scheduler->tasks.items[i];
        if (!count) continue;
        (priority == PRODUCTS   ? add_products
         : priority == DEPOSITS ? add_deposits
                                : add_loops)(scheduler, due, count);
        return count;
    }
    return 0;
}

void schedule_kernels(Schedule *schedule, const ScheduledOutput *outputs, size_t count) {
    const Graph *graph = schedule->graph;
    Arena *arena = schedule->arena;
    size_t nodes = graph->nodes.count;
    Scheduler scheduler = {.schedule = schedule,
                           .ready = NEW(arena, bool, nodes),
                           .marks = NEW(arena, uint32_t, nodes),
                           .maker = NEW(arena, uint32_t, nodes)};
    Value *results = NEW(arena, Value, count);
    for (size_t i = 0; i < count; i++) results[i] = outputs[i].value;
    const uint32_t *uses = ir_count_run_uses(graph, arena, results, count);
    schedule_storage(schedule, uses);
    for (uint32_t id = 1; id < nodes; id++) {
        if (!uses[id]) continue;
        PUSH(arena, scheduler.live, (Value){id});
        const Node *node = graph->nodes.items[id];
        if (node->phase >= schedule->phases) schedule->phases = node->phase + 1;
    }
    schedule_choose_splines(schedule, uses);
    for (uint32_t id = 1; id < nodes; id++) {
        const Node *node = graph->nodes.items[id];
        schedule->storage[id].kernel = PENDING;
        if (schedule->storage[id].stored && !schedule->storage[id].holder.id)
            add_task(&scheduler, (Root){{id}, NULL}, loop_domain(graph, node), node_loop_width(graph, node));
    }
    for (size_t i = 0; i < count; i++)
        add_task(&scheduler, (Root){results[i], &outputs[i]}, outputs[i].domain, ir_width(graph, results[i]));

    Task **due = NEW(arena, Task *, scheduler.tasks.count);
    size_t left = scheduler.tasks.count;
    for (; scheduler.phase < schedule->phases; scheduler.phase++)
        for (int directed = 0; directed < 2; directed++) {
            scheduler.directed = directed;
            for (size_t taken; (taken = schedule_round(&scheduler, due));) left -= taken;
        }
    if (left) trap_raise(graph->trap, GRADYN_INTERNAL_ERROR, "%zu values could not be scheduled", left);
}

Schedule *schedule_program(Arena *arena, const Graph *graph, Target target, const ScheduledOutput *outputs,
                           size_t count) {
    Schedule *schedule = NEW(arena, Schedule, 1);
    *schedule = (Schedule){.graph = graph,
                           .arena = arena,
                           .target = target,
                           .orders = SPLINE_ORDERS,
                           .storage = NEW(arena, Storage, graph->nodes.count)};
    schedule_kernels(schedule, outputs, count);
    schedule_tables(schedule);
    schedule_buffers(schedule);
    return schedule;
}
