/* Giving stored values their places, listing the steps, and letting buffers share memory by lifetime. */
#include "schedule/schedule.h"

/* In waves for the scope of a tile; in phases for that of the system, since tiles do not keep in step. */
typedef struct {
    uint32_t first, last;
} Lifetime;

typedef struct {
    Schedule *schedule;
    uint32_t *last_read;      /* By node: a kernel. */
    LIST(Lifetime) lifetimes; /* By buffer. */
    LIST(PlanStep) merges;    /* Of this phase. They come last, as they wait for earlier tiles. */
} Allocator;

static void note_read(const Allocator *allocator, Value value, uint32_t number) {
    allocator->last_read[schedule_holder(allocator->schedule, value).id] = number;
}

static void note_reads(const Allocator *allocator, uint32_t number) {
    const Schedule *schedule = allocator->schedule;
    const Kernel *kernel = &schedule->kernels.items[number];
    for (size_t i = 0; i < kernel->roots.count; i++) {
        const Root *root = &kernel->roots.items[i];
        const Node *node = ir_node(schedule->graph, root->value);
        if (!root->output) note_read(allocator, root->value, number);
        for (uint32_t j = 0; kernel->siblings && j < node->arity; j++)
            note_read(allocator, node->args[j], number);
    }
    for (size_t i = 0; i < kernel->body.count; i++) {
        Value value = kernel->body.items[i];
        const Node *node = ir_node(schedule->graph, value);
        if (schedule_loads(schedule, number, value))
            note_read(allocator, value, number);
        else if (node->op == OP_GATHER)
            note_read(allocator, node->args[0], number);
    }
}

/* `lifetime` is given in kernels. */
static uint32_t add_buffer(Allocator *allocator, PlanBuffer buffer, Lifetime lifetime) {
    Schedule *schedule = allocator->schedule;
    PUSH(schedule->arena, schedule->buffers, buffer);
    const Kernel *first = &schedule->kernels.items[lifetime.first],
                 *last = &schedule->kernels.items[lifetime.last];
    PUSH(schedule->arena, allocator->lifetimes,
         buffer.scope == SCOPE_TILE ? (Lifetime){first->wave, last->wave}
                                    : (Lifetime){first->phase, last->phase});
    return (uint32_t)(ARRAY_COUNT + schedule->buffers.count - 1);
}

static uint32_t end_of_phase(const Schedule *schedule, uint32_t number) {
    const Kernel *kernels = schedule->kernels.items;
    while (number + 1 < schedule->kernels.count && kernels[number + 1].phase == kernels[number].phase)
        number++;
    return number;
}

/* Roots that agree in all of this share a buffer. */
typedef struct {
    uint32_t op; /* A reduction, or OP_KEEP for a plain store. */
    uint32_t domain, index, scope, last_phase;
} Class;

/* Lane reductions are stored a vector at a time, so they stay together. So do a product's siblings. */
static bool are_bound(const Schedule *schedule, const Kernel *kernel, size_t a, size_t b) {
    if (kernel->siblings) return a / kernel->siblings == b / kernel->siblings;
    const Root *roots = kernel->roots.items;
    return a == b || (!roots[b].output && ir_node(schedule->graph, roots[a].value)->op == OP_LANE_SUM &&
                      ir_node(schedule->graph, roots[b].value)->op == OP_LANE_SUM);
}

static Class classify(const Allocator *allocator, const Kernel *kernel, size_t root) {
    const Schedule *schedule = allocator->schedule;
    const Node *node = ir_node(schedule->graph, kernel->roots.items[root].value);
    bool segment = ir_kind(node) == KIND_SEGMENT;
    Class class = {segment || ir_kind(node) == KIND_LANES ? node->op : OP_KEEP, node->domain,
                   segment ? node->args[1].id : 0, SCOPE_TILE, kernel->phase};
    for (size_t other = 0; other < kernel->roots.count; other++) {
        if (!are_bound(schedule, kernel, root, other)) continue;
        uint32_t phase =
            schedule->kernels.items[allocator->last_read[kernel->roots.items[other].value.id]].phase;
        if (phase > class.last_phase) class.last_phase = phase;
        if (phase > kernel->phase) class.scope = SCOPE_SYSTEM;
    }
    return class;
}

/* Gives the members their columns, and returns the stride. */
static uint32_t lay_out(const Schedule *schedule, const Kernel *kernel, Class class, const uint32_t *members,
                        size_t count) {
    const Target *target = &schedule->target;
    uint32_t column = 0;
    for (size_t i = 0; i < count; i++) {
        Value value = kernel->roots.items[members[i]].value;
        uint32_t width = ir_width(schedule->graph, value);
        schedule->storage[value.id].place.column = column;
        column += width;
        if (kernel->siblings ? (i + 1) % kernel->siblings == 0 : width > 1)
            column = target_pad(target, column);
    }
    if (class.op == OP_LANE_SUM && !target->gpu) return target_pad(target, column);
    /* Rows a large power of two apart would compete for the same few sets of the cache. */
    return target->gpu || column * target->real_size % 1024 ? column : column + target->lanes;
}

static void place_class(Allocator *allocator, uint32_t number, Class class, const uint32_t *members,
                        size_t count) {
    Schedule *schedule = allocator->schedule;
    const Kernel *kernel = &schedule->kernels.items[number];
    uint32_t stride = lay_out(schedule, kernel, class, members, count), last = number;
    for (size_t i = 0; i < count; i++)
        if (allocator->last_read[kernel->roots.items[members[i]].value.id] > last)
            last = allocator->last_read[kernel->roots.items[members[i]].value.id];
    uint32_t buffer =
        add_buffer(allocator, (PlanBuffer){class.scope, class.domain, stride, 0}, (Lifetime){number, last});
    uint32_t slots = 0, maximum = class.op == OP_SEGMENT_MAX;
    const Input *index = class.index ? ir_input_of(schedule->graph, (Value){class.index}) : NULL;
    if (index && index->role == ROLE_GENERAL) {
        slots = add_buffer(allocator,
                           (PlanBuffer){SCOPE_TILE,
                                        schedule->target.gpu ? index->domain : ROWS_SLOTS + index->array,
                                        stride, 0},
                           (Lifetime){number, end_of_phase(schedule, number)});
        PUSH(schedule->arena, allocator->merges,
             (PlanStep){STEP_MERGE, index->array, slots, buffer, maximum});
    }
    /* On the CPU, rows that name one target share a slot, and only a wide loop keeps the sums of a sorted
     * index in registers. On a GPU no reduction works in memory. */
    if (!schedule->target.gpu && (slots || (index && kernel->width == 1)))
        PUSH(schedule->arena, schedule->steps, (PlanStep){STEP_CLEAR, 0, slots ? slots : buffer, 0, maximum});
    for (size_t i = 0; i < count; i++) {
        Storage *storage = &schedule->storage[kernel->roots.items[members[i]].value.id];
        storage->place = (Place){buffer, stride, storage->place.column, 1};
        storage->slots = (Place){slots, stride, storage->place.column, 1};
    }
}

static void place_roots(Allocator *allocator, uint32_t number) {
    Schedule *schedule = allocator->schedule;
    const Kernel *kernel = &schedule->kernels.items[number];
    Interner classes = {.arena = schedule->arena};
    uint32_t *class_of = NEW(schedule->arena, uint32_t, kernel->roots.count);
    intern(&classes, "", 0); /* Outputs have their places already. */
    for (size_t i = 0; i < kernel->roots.count; i++) {
        if (kernel->roots.items[i].output) continue;
        Class class = classify(allocator, kernel, i);
        class_of[i] = intern(&classes, &class, sizeof class);
    }
    Buckets groups = buckets_sort(schedule->arena, class_of, kernel->roots.count, classes.keys.count);
    for (size_t group = 1; group < groups.count; group++)
        place_class(allocator, number, *(const Class *)classes.keys.items[group].bytes,
                    groups.members + groups.starts[group], groups.starts[group + 1] - groups.starts[group]);
}

static void place_exact_rows(Allocator *allocator, uint32_t number) {
    Schedule *schedule = allocator->schedule;
    const Kernel *kernel = &schedule->kernels.items[number];
    for (size_t i = 0; i < kernel->body.count; i++) {
        const Node *node = ir_node(schedule->graph, kernel->body.items[i]);
        if (node->op != OP_SPLINE) continue;
        uint32_t table = schedule_function(schedule, node)->table;
        uint32_t *buffer = &schedule->tables.items[table].exact_buffers[kernel->phase];
        if (*buffer) continue;
        *buffer = add_buffer(
            allocator,
            (PlanBuffer){SCOPE_TILE, ROWS_EXACT, SPLINE_ORDERS * schedule->tables.items[table].stride, 0},
            (Lifetime){number, end_of_phase(schedule, number)});
        PUSH(schedule->arena, schedule->steps, (PlanStep){STEP_EXACT, table, *buffer, 0, 0});
    }
}

/* Each buffer takes the lowest offset that is free for its lifetime. */
static void assign_offsets(const Allocator *allocator) {
    Schedule *schedule = allocator->schedule;
    PlanBuffer *buffers = schedule->buffers.items;
    const Lifetime *lifetimes = allocator->lifetimes.items;
    for (size_t i = 0; i < allocator->lifetimes.count; i++) {
        PlanBuffer *buffer = &buffers[i];
        for (size_t j = 0; j < i;) {
            bool clash = buffers[j].scope == buffer->scope && buffers[j].rows == buffer->rows &&
                         lifetimes[j].last >= lifetimes[i].first &&
                         buffers[j].offset < buffer->offset + buffer->stride &&
                         buffer->offset < buffers[j].offset + buffers[j].stride;
            if (clash) buffer->offset = buffers[j].offset + buffers[j].stride;
            j = clash ? 0 : j + 1;
        }
        uint32_t *region = &schedule->region[buffer->scope][buffer->rows];
        if (buffer->offset + buffer->stride > *region) *region = buffer->offset + buffer->stride;
    }
}

void schedule_buffers(Schedule *schedule) {
    Allocator allocator = {.schedule = schedule,
                           .last_read = NEW(schedule->arena, uint32_t, schedule->graph->nodes.count)};
    for (uint32_t number = 0; number < schedule->kernels.count; number++) note_reads(&allocator, number);
    for (uint32_t number = 0; number < schedule->kernels.count; number++) {
        place_exact_rows(&allocator, number);
        place_roots(&allocator, number);
        PUSH(schedule->arena, schedule->steps, (PlanStep){.kind = STEP_KERNEL, .subject = number});
        if (end_of_phase(schedule, number) != number) continue;
        for (size_t i = 0; i < allocator.merges.count; i++)
            PUSH(schedule->arena, schedule->steps, allocator.merges.items[i]);
        allocator.merges.count = 0;
        PUSH(schedule->arena, schedule->steps, (PlanStep){.kind = STEP_BARRIER});
    }
    assign_offsets(&allocator);
}
