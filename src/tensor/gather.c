/* Reading and writing a tensor at addresses. */
#include <math.h>

#include "tensor/tensor.h"

/* Whether the address stays on the row that holds it. */
static bool stays(const Graph *graph, Value row) { return !row.id || ir_is_own_row(graph, row); }

/* The offsets that an address can take, and for each a value that is 1 where it does. */
typedef struct {
    size_t offset;
    Entry taken;
} Case;

typedef LIST(Case) Cases;

static Cases cases_of(const Lowering *lowering, Address address) {
    Graph *graph = lowering->graph;
    Cases cases = {0};
    if (!address.shift.id) {
        PUSH(lowering->arena, cases, (Case){address.offset, entry_number(1)});
        return cases;
    }
    const Node *node = ir_node(graph, address.shift);
    Interner seen = {.arena = lowering->arena};
    for (size_t row = 0; row < ir_key_rows(graph, node->args[0]); row++) {
        double shift = ir_data(graph, node)[row];
        if (intern(&seen, &shift, sizeof shift) < cases.count) continue;
        Value taken = ir_binary(graph, OP_EQUAL, address.shift, ir_number(graph, shift));
        PUSH(lowering->arena, cases, (Case){address.offset + (size_t)shift, map_entry(graph, taken, 0)});
    }
    return cases;
}

static bool is_constant(Tensor tensor) {
    for (size_t i = 0; i < shape_size(&tensor.shape); i++)
        if (tensor.entries[i].value.id) return false;
    return true;
}

/* Constants picked by element: the addresses that share a shift become the lanes of one lookup. */
static Entry *gather_table(const Lowering *lowering, Tensor data, const Address *addresses, size_t count) {
    Graph *graph = lowering->graph;
    Interner shifts = {.arena = lowering->arena};
    uint32_t *shift_of = NEW(lowering->arena, uint32_t, count);
    for (size_t i = 0; i < count; i++) shift_of[i] = intern(&shifts, &addresses[i].shift, sizeof(Value));
    Buckets groups = buckets_sort(lowering->arena, shift_of, count, shifts.keys.count);
    Entry *entries = map_new(lowering, count);
    for (size_t group = 0; group < groups.count; group++) {
        const uint32_t *members = groups.members + groups.starts[group];
        uint32_t width = groups.starts[group + 1] - groups.starts[group];
        const Node *shift = ir_node(graph, addresses[members[0]].shift);
        if (shift->op != OP_LOOKUP) {
            for (uint32_t lane = 0; lane < width; lane++)
                entries[members[lane]] = data.entries[addresses[members[lane]].offset];
            continue;
        }
        size_t rows = ir_key_rows(graph, shift->args[0]);
        double *table = NEW(lowering->arena, double, rows *width);
        for (size_t row = 0; row < rows; row++)
            for (uint32_t lane = 0; lane < width; lane++)
                table[row * width + lane] =
                    data.entries[addresses[members[lane]].offset + (size_t)ir_data(graph, shift)[row]]
                        .coefficient;
        Value lookup = ir_lookup(graph, shift->args[0], table, width);
        for (uint32_t lane = 0; lane < width; lane++) entries[members[lane]] = map_entry(graph, lookup, lane);
    }
    return entries;
}

static Entry read_entry(const Lowering *lowering, Tensor data, size_t offset, Value row) {
    return row.id ? map_through(lowering, OP_GATHER, data.entries[offset], row) : data.entries[offset];
}

/* Computed values picked by element: the sum over the cases. */
static Entry *gather_cases(const Lowering *lowering, Tensor data, const Address *addresses, size_t count) {
    LIST(Entry) taken = {0}, values = {0};
    size_t *starts = NEW(lowering->arena, size_t, count + 1);
    for (size_t i = 0; i < count; i++) {
        Cases cases = cases_of(lowering, addresses[i]);
        for (size_t j = 0; j < cases.count; j++) {
            PUSH(lowering->arena, taken, cases.items[j].taken);
            PUSH(lowering->arena, values,
                 read_entry(lowering, data, cases.items[j].offset, addresses[i].row));
        }
        starts[i + 1] = taken.count;
    }
    const Entry *args[] = {taken.items, values.items, map_new(lowering, taken.count)};
    return map_reduce(lowering, OP_COMBINE, map_apply(lowering, OP_SELECT, args, taken.count), starts, count);
}

Tensor tensor_gather(const Lowering *lowering, Tensor data, Addresses places) {
    size_t count = shape_size(&places.shape);
    bool shifted = false;
    for (size_t i = 0; i < count; i++) shifted |= places.addresses[i].shift.id != 0;
    if (shifted)
        return (Tensor){
            places.shape, data.type,
            (is_constant(data) ? gather_table : gather_cases)(lowering, data, places.addresses, count)};
    Entry *entries = map_new(lowering, count);
    for (size_t i = 0; i < count; i++)
        entries[i] = read_entry(lowering, data, places.addresses[i].offset, places.addresses[i].row);
    return (Tensor){places.shape, data.type, entries};
}

/* Every case of every update. */
typedef struct {
    LIST(Entry) taken, values;
    LIST(uint32_t) offsets;
    Values rows;
} Writes;

static Writes list_writes(const Lowering *lowering, Addresses places, Tensor updates) {
    Writes writes = {0};
    for (size_t i = 0; i < shape_size(&places.shape); i++) {
        Cases cases = cases_of(lowering, places.addresses[i]);
        for (size_t j = 0; j < cases.count; j++) {
            PUSH(lowering->arena, writes.taken, cases.items[j].taken);
            PUSH(lowering->arena, writes.values, updates.entries[i]);
            PUSH(lowering->arena, writes.offsets, (uint32_t)cases.items[j].offset);
            PUSH(lowering->arena, writes.rows, places.addresses[i].row);
        }
    }
    return writes;
}

/* Later writes win, so each round does the next write to every place. */
static Entry *assign(const Lowering *lowering, Tensor data, const Writes *writes, Buckets by_place) {
    Entry *entries = arena_copy(lowering->arena, data.entries, by_place.count, sizeof *entries);
    Entry *taken = map_new(lowering, by_place.count), *values = map_new(lowering, by_place.count);
    for (uint32_t round = 0;; round++) {
        bool any = false;
        for (size_t place = 0; place < by_place.count; place++) {
            uint32_t next = by_place.starts[place] + round;
            bool written = next < by_place.starts[place + 1];
            taken[place] = written ? writes->taken.items[by_place.members[next]] : entry_number(0);
            if (written) values[place] = writes->values.items[by_place.members[next]];
            any |= written;
        }
        if (!any) return entries;
        entries = map_apply(lowering, OP_SELECT, (const Entry *[]){taken, values, entries}, by_place.count);
    }
}

static Entry *accumulate(const Lowering *lowering, Tensor data, const Writes *writes, Buckets by_place,
                         bool sum) {
    size_t count = writes->values.count, done = 0;
    Shape flat = {.rank = 1, .dims = {count}};
    const Entry *neutral =
        tensor_fill(lowering, flat, TENSOR_REAL, entry_number(sum ? 0 : -INFINITY)).entries;
    const Entry *values = map_apply(
        lowering, OP_SELECT, (const Entry *[]){writes->taken.items, writes->values.items, neutral}, count);
    Entry *terms = map_new(lowering, by_place.count + count);
    size_t *starts = NEW(lowering->arena, size_t, by_place.count + 1);
    for (size_t place = 0; place < by_place.count; starts[++place] = done) {
        terms[done++] = data.entries[place];
        for (uint32_t i = by_place.starts[place]; i < by_place.starts[place + 1]; i++) {
            Entry value = values[by_place.members[i]];
            Value row = writes->rows.items[by_place.members[i]];
            terms[done++] =
                row.id ? map_through(lowering, sum ? OP_SEGMENT_SUM : OP_SEGMENT_MAX, value, row) : value;
        }
    }
    return map_reduce(lowering, sum ? OP_COMBINE : OP_MAX, terms, starts, by_place.count);
}

Tensor tensor_scatter(const Lowering *lowering, Tensor data, Addresses places, Tensor updates, Scatter how) {
    if (how == SCATTER_MIN) {
        Tensor negated = tensor_scatter(lowering, tensor_scale(lowering, data, -1), places,
                                        tensor_scale(lowering, updates, -1), SCATTER_MAX);
        return tensor_scale(lowering, negated, -1);
    }
    Shape joint = shape_broadcast(lowering, &places.shape, &updates.shape);
    if (shape_size(&joint) != shape_size(&places.shape) || joint.domain != places.shape.domain)
        REFUSE(lowering, "updates of shape %s do not fit their indices",
               shape_text(lowering, &updates.shape));
    Writes writes = list_writes(lowering, places, tensor_expand(lowering, updates, places.shape));
    for (size_t i = 0; i < writes.rows.count; i++) {
        bool onto_fixed = places.shape.domain && !data.shape.domain;
        if (how == SCATTER_ASSIGN && (onto_fixed || !stays(lowering->graph, writes.rows.items[i])))
            REFUSE(lowering,
                   "it assigns several rows of '%s' to one place; only add, max and min can combine them",
                   lowering->graph->domains[places.shape.domain].name);
        if (onto_fixed) writes.rows.items[i] = map_system_index(lowering, places.shape.domain);
    }
    Buckets by_place =
        buckets_sort(lowering->arena, writes.offsets.items, writes.offsets.count, shape_size(&data.shape));
    data.entries = how == SCATTER_ASSIGN ? assign(lowering, data, &writes, by_place)
                                         : accumulate(lowering, data, &writes, by_place, how == SCATTER_ADD);
    return data;
}
