/* Giving stored values their places, listing the steps, and letting buffers share memory by lifetime. */
#include "compiler/schedule/schedule.h"

/* In waves for the scope of a tile; in phases for that of the system, since tiles do not keep in step. */
typedef struct {
    uint32_t first, last;
} Lifetime;

typedef LIST(PlanStep) Steps;

typedef struct {
    Schedule *schedule;
    uint32_t *last_read; /* By node: a kernel. */
    /* By kernel: the first and last of those that run strip by strip with it, or itself. */
    Lifetime *stripped;
    LIST(Lifetime) lifetimes; /* By buffer. */
    bool *shared; /* By node: it is read on neighbours or reverse pairs, which other ranks may hold. */
    /* Steps that wait: for the kernel; for the end of the section, since they wait for earlier tiles; and for
     * the barrier. */
    Steps local_merges, merges, exchanges;
} Allocator;

static uint32_t end_of_phase(const Schedule *schedule, uint32_t number) {
    const Kernel *kernels = schedule->kernels.items;
    while (number + 1 < schedule->kernels.count && kernels[number + 1].phase == kernels[number].phase)
        number++;
    return number;
}

/* A section is the kernels of a phase that are directed, or those that are not. */
static bool ends_section(const Schedule *schedule, uint32_t number) {
    const Kernel *kernel = &schedule->kernels.items[number];
    return end_of_phase(schedule, number) == number || kernel[1].directed != kernel->directed;
}

static bool fits_strip(const Graph *graph, const Kernel *kernel) {
    return !kernel->directed && !kernel->deposits &&
           (graph->domains[kernel->domain].parent.id ||
            (kernel->domain == DOMAIN_ATOMS && !kernel->siblings));
}

/* Strips are for deep products on pairs and the loops around them. Other loops gain from a whole tile, which
 * they take through one part of a table at a time. */
static void find_strips(const Allocator *allocator) {
    const Schedule *schedule = allocator->schedule;
    const Graph *graph = schedule->graph;
    const Kernel *kernels = schedule->kernels.items;
    for (uint32_t first = 0, end; first < schedule->kernels.count; first = end) {
        bool deep = false;
        for (end = first; end <= end_of_phase(schedule, first) && fits_strip(graph, &kernels[end]); end++)
            deep |= kernels[end].siblings &&
                    ir_linear_depth(graph, ir_linear_of(graph, kernels[end].roots.items[0].value)) >=
                        IR_DEEP_PRODUCT;
        end += end == first;
        for (uint32_t i = first; i < end; i++)
            allocator->stripped[i] =
                deep && schedule->target.caches_tile ? (Lifetime){first, end - 1} : (Lifetime){i, i};
    }
}

/* What all directions share must outlast them. */
static void note_read(const Allocator *allocator, Value value, uint32_t number) {
    const Schedule *schedule = allocator->schedule;
    bool lasts = schedule->kernels.items[number].directed && !ir_node(schedule->graph, value)->directed;
    allocator->last_read[schedule_holder(schedule, value).id] =
        lasts ? end_of_phase(schedule, number) : number;
}

static void note_reads(const Allocator *allocator, uint32_t number) {
    const Schedule *schedule = allocator->schedule;
    const Kernel *kernel = &schedule->kernels.items[number];
    for (size_t i = 0; i < kernel->roots.count; i++) {
        const Root *root = &kernel->roots.items[i];
        const Node *node = ir_node(schedule->graph, root->value);
        if (!root->output) note_read(allocator, root->value, number);
        for (uint32_t j = 0; (kernel->siblings || kernel->deposits) && j < node->arity; j++)
            note_read(allocator, node->args[j], number);
    }
    for (size_t i = 0; i < kernel->body.count; i++) {
        Value value = kernel->body.items[i];
        const Node *node = ir_node(schedule->graph, value);
        if (schedule_loads(schedule, number, value)) {
            note_read(allocator, value, number);
        } else if (node->op == OP_GATHER) {
            while (schedule_passes_on(schedule, node->args[0]))
                node = ir_node(schedule->graph, node->args[0]);
            note_read(allocator, node->args[0], number);
            allocator->shared[schedule_holder(schedule, node->args[0]).id] |=
                ir_is_general(schedule->graph, node) &&
                ir_node(schedule->graph, node->args[0])->domain != DOMAIN_SYSTEMS;
        }
    }
}

/* `lifetime` is given in kernels. */
static uint32_t add_buffer(Allocator *allocator, PlanBuffer buffer, Lifetime lifetime) {
    Schedule *schedule = allocator->schedule;
    PUSH(schedule->arena, schedule->buffers, buffer);
    /* One strip runs all its kernels before the next strip runs any. */
    if (buffer.scope != SCOPE_STRIP)
        lifetime =
            (Lifetime){allocator->stripped[lifetime.first].first, allocator->stripped[lifetime.last].last};
    const Kernel *first = &schedule->kernels.items[lifetime.first],
                 *last = &schedule->kernels.items[lifetime.last];
    PUSH(schedule->arena, allocator->lifetimes,
         buffer.scope & SCOPE_SYSTEM ? (Lifetime){first->phase, last->phase}
                                     : (Lifetime){first->wave, last->wave});
    return (uint32_t)(ARRAY_COUNT + schedule->buffers.count - 1);
}

/* Roots that agree in all of this share a buffer. */
typedef struct {
    uint32_t op; /* A reduction, or OP_KEEP for a plain store. */
    uint32_t domain, index, scope, last_phase, shared;
    /* Their kernel. It is 0 for what ranks exchange, since one buffer for a whole wave takes one exchange. */
    uint32_t owner;
} Class;

/* A root of one of a wave's kernels. */
typedef struct {
    const Kernel *kernel;
    uint32_t root;
} WaveRoot;

static Value value_of(WaveRoot member) { return member.kernel->roots.items[member.root].value; }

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
    Class class = {segment || ir_kind(node) == KIND_LANES ? node->op : OP_KEEP,
                   node->domain,
                   segment ? node->args[1].id : 0,
                   kernel->directed ? SCOPE_DIRECTED : SCOPE_TILE,
                   kernel->phase,
                   false,
                   0};
    Lifetime strips = allocator->stripped[kernel - schedule->kernels.items];
    bool stays = strips.first < strips.last && !ir_is_general(schedule->graph, node);
    for (size_t other = 0; other < kernel->roots.count; other++) {
        if (!are_bound(schedule, kernel, root, other)) continue;
        Value value = kernel->roots.items[other].value;
        stays &= allocator->last_read[value.id] <= strips.last;
        uint32_t phase = schedule->kernels.items[allocator->last_read[value.id]].phase;
        if (phase > class.last_phase) class.last_phase = phase;
        if (phase > kernel->phase) class.scope |= SCOPE_SYSTEM;
        class.shared |= allocator->shared[value.id];
    }
    if (stays) class.scope = SCOPE_STRIP;
    if (!class.shared && !(segment && ir_is_general(schedule->graph, node)))
        class.owner = (uint32_t)(kernel - schedule->kernels.items) + 1;
    return class;
}

/* Gives the members their columns, and returns the stride. */
static uint32_t lay_out(const Schedule *schedule, Class class, const WaveRoot *members, size_t count) {
    const Target *target = &schedule->target;
    uint32_t column = 0;
    for (size_t i = 0; i < count; i++) {
        const Kernel *kernel = members[i].kernel;
        uint32_t width = ir_width(schedule->graph, value_of(members[i]));
        if (i && kernel != members[i - 1].kernel && width > 1) column = target_pad(target, column);
        schedule->storage[value_of(members[i]).id].place.column = column;
        column += width;
        if (kernel->siblings ? (members[i].root + 1) % kernel->siblings == 0 : width > 1)
            column = target_pad(target, column);
    }
    /* A thread reads four reals at a time. */
    if (target->lanes_are_threads) return column > 2 ? (column + 3) / 4 * 4 : column;
    if (class.op == OP_LANE_SUM && target->shuffles) return target_pad(target, column);
    /* Rows a large power of two apart would compete for the same few sets of the cache. */
    return !target->caches_tile || column * target->real_size % 1024 ? column : column + target->lanes;
}

/* Adds the steps around a segment reduction into `buffer`. Returns its buffer of partial sums, or 0.
 *
 * A tile may not write to another's rows, so a sum through a general index is left as partial sums, which a
 * merge step adds up. Where a tile can add in memory, its rows that name one target share a partial sum, a
 * local index needs none, and a wide loop keeps the sums of a sorted index in registers. Elsewhere each row
 * has its own. */
static uint32_t place_reduction(Allocator *allocator, uint32_t number, Class class, uint32_t buffer) {
    Schedule *schedule = allocator->schedule;
    const Kernel *kernel = &schedule->kernels.items[number];
    const Input *index = ir_input_of(schedule->graph, (Value){class.index});
    bool adds = schedule->target.adds_in_memory, general = index->role == ROLE_GENERAL;
    PlanStep step = {STEP_MERGE, index->array, .target = buffer, .maximum = class.op == OP_SEGMENT_MAX,
                     .directed = kernel->directed};
    if (general || (!adds && index->role == ROLE_LOCAL)) {
        PlanBuffer partial = {class.scope & SCOPE_DIRECTED,
                              adds ? ROWS_PARTIAL + index->array : index->domain,
                              schedule->buffers.items[buffer - ARRAY_COUNT].stride, 0};
        step.buffer = add_buffer(allocator, partial,
                                 (Lifetime){number, general ? end_of_phase(schedule, number) : number});
        Steps *waiting = general ? &allocator->merges : &allocator->local_merges;
        PUSH(schedule->arena, *waiting, step);
    }
    if (adds && (index->role != ROLE_SORTED || kernel->width == 1))
        PUSH(schedule->arena, schedule->steps,
             (PlanStep){STEP_CLEAR, 0, general ? step.buffer : buffer, 0, step.maximum, step.directed});
    if (general)
        PUSH(schedule->arena, allocator->exchanges,
             (PlanStep){index->target == DOMAIN_SYSTEMS ? STEP_REDUCE : STEP_COLLECT, 0, buffer, 0,
                        step.maximum, step.directed});
    return step.buffer;
}

/* `number` is the wave's first kernel. */
static void place_class(Allocator *allocator, uint32_t number, Class class, const WaveRoot *members,
                        size_t count) {
    Schedule *schedule = allocator->schedule;
    const Kernel *kernel = &schedule->kernels.items[number];
    uint32_t stride = lay_out(schedule, class, members, count), last = number;
    for (size_t i = 0; i < count; i++)
        if (allocator->last_read[value_of(members[i]).id] > last)
            last = allocator->last_read[value_of(members[i]).id];
    uint32_t buffer =
        add_buffer(allocator, (PlanBuffer){class.scope, class.domain, stride, 0}, (Lifetime){number, last});
    uint32_t partial = 0;
    if (class.op == OP_SLOT_SUM)
        PUSH(schedule->arena, schedule->steps,
             (PlanStep){STEP_CLEAR, .buffer = buffer, .directed = kernel->directed});
    else if (class.index)
        partial = place_reduction(allocator, number, class, buffer);
    if (class.shared)
        PUSH(schedule->arena, allocator->exchanges,
             (PlanStep){class.domain == DOMAIN_ATOMS ? STEP_SHARE : STEP_SWAP, .buffer = buffer,
                        .directed = kernel->directed});
    for (size_t i = 0; i < count; i++) {
        Storage *storage = &schedule->storage[value_of(members[i]).id];
        storage->place = (Place){buffer, stride, storage->place.column, 1};
        storage->partial = (Place){partial, stride, storage->place.column, 1};
    }
}

static void place_roots(Allocator *allocator, uint32_t first, uint32_t end) {
    Schedule *schedule = allocator->schedule;
    Arena *arena = schedule->arena;
    Interner classes = {.arena = arena};
    LIST(WaveRoot) roots = {0};
    LIST(uint32_t) class_of = {0};
    LIST(Class) distinct = {0};
    for (const Kernel *kernel = schedule->kernels.items + first; kernel < schedule->kernels.items + end;
         kernel++)
        for (uint32_t i = 0; i < kernel->roots.count; i++) {
            if (kernel->roots.items[i].output) continue; /* It has its place already. */
            Class class = classify(allocator, kernel, i);
            PUSH(arena, roots, (WaveRoot){kernel, i});
            uint32_t number = intern(&classes, &class, sizeof class);
            PUSH(arena, class_of, number);
            if (number == distinct.count) PUSH(arena, distinct, class);
        }
    Buckets groups = buckets_sort(arena, class_of.items, roots.count, classes.keys.count);
    WaveRoot *sorted = NEW(arena, WaveRoot, roots.count);
    for (size_t i = 0; i < roots.count; i++) sorted[i] = roots.items[groups.members[i]];
    for (size_t group = 0; group < distinct.count; group++)
        place_class(allocator, first, distinct.items[group], sorted + groups.starts[group],
                    groups.starts[group + 1] - groups.starts[group]);
}

/* Computes, before kernel `number`, the exact rows that `kernel` reads. */
static void place_exact_rows(Allocator *allocator, uint32_t number, const Kernel *kernel) {
    Schedule *schedule = allocator->schedule;
    for (size_t i = 0; i < kernel->body.count; i++) {
        const Node *node = ir_node(schedule->graph, kernel->body.items[i]);
        if (node->op != OP_SPLINE) continue;
        uint32_t table = schedule_function(schedule, node)->table;
        uint32_t *buffer = &schedule->tables.items[table].exact_buffers[kernel->phase];
        if (*buffer) continue;
        *buffer = add_buffer(
            allocator,
            (PlanBuffer){SCOPE_TILE, ROWS_EXACT, schedule->orders * schedule->tables.items[table].stride, 0},
            (Lifetime){number, end_of_phase(schedule, number)});
        PUSH(schedule->arena, schedule->steps, (PlanStep){STEP_EXACT, table, .buffer = *buffer});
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

static void release(Schedule *schedule, Steps *waiting) {
    for (size_t i = 0; i < waiting->count; i++) PUSH(schedule->arena, schedule->steps, waiting->items[i]);
    waiting->count = 0;
}

void schedule_buffers(Schedule *schedule) {
    Allocator allocator = {.schedule = schedule,
                           .last_read = NEW(schedule->arena, uint32_t, schedule->graph->nodes.count),
                           .stripped = NEW(schedule->arena, Lifetime, schedule->kernels.count),
                           .shared = NEW(schedule->arena, bool, schedule->graph->nodes.count)};
    const Kernel *kernels = schedule->kernels.items;
    for (uint32_t number = 0; number < schedule->kernels.count; number++) note_reads(&allocator, number);
    find_strips(&allocator);
    size_t header = 0;
    for (uint32_t number = 0, wave_end = 0; number < schedule->kernels.count; number++) {
        bool opens_wave = number == wave_end;
        if (opens_wave) wave_end = schedule_end_of_wave(schedule, number);
        bool directed = kernels[number].directed;
        Lifetime strips = allocator.stripped[number];
        if (number == strips.first && number < strips.last) {
            header = schedule->steps.count;
            PUSH(schedule->arena, schedule->steps,
                 (PlanStep){STEP_STRIPS, .buffer = (uint32_t)(ARRAY_COUNT + schedule->buffers.count)});
        }
        /* All directions share the exact rows, so those come before the first directed kernel. */
        for (uint32_t reader = number; reader <= (directed ? end_of_phase(schedule, number) : wave_end - 1);
             reader++)
            place_exact_rows(&allocator, number, &kernels[reader]);
        if (opens_wave) place_roots(&allocator, number, wave_end);
        PUSH(schedule->arena, schedule->steps,
             (PlanStep){STEP_KERNEL, number, .target = kernels[number].deposits ? ARRAY_DEPOSITS : 0,
                        .directed = directed});
        if (number == strips.last && number > strips.first) {
            schedule->steps.items[header].subject = (uint32_t)(schedule->steps.count - header - 1);
            schedule->steps.items[header].target = (uint32_t)(ARRAY_COUNT + schedule->buffers.count);
        }
        if (number + 1 == wave_end) release(schedule, &allocator.local_merges);
        if (ends_section(schedule, number)) release(schedule, &allocator.merges);
        if (end_of_phase(schedule, number) != number) continue;
        PUSH(schedule->arena, schedule->steps, (PlanStep){.kind = STEP_BARRIER});
        release(schedule, &allocator.exchanges);
    }
    assign_offsets(&allocator);
}
