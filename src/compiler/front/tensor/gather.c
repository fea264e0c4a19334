/* Reading and writing a tensor at addresses. */
#include <math.h>

#include "compiler/front/tensor/tensor.h"

/* Whether the address stays on the row that holds it. */
static bool stays(const Graph *graph, Value row) { return !row.id || ir_is_own_row(graph, row); }

/* The IR cannot index lanes at run time, so a computed position becomes a select for each amount that its
 * shift can have. This is one amount, and a value that is 1 where the shift has it. */
typedef struct {
    size_t amount;
    Entry taken;
} Case;

typedef struct {
    Value shift;
    LIST(Case) list;
} Cases;

/* Makes `cases`, which may be empty or those of an earlier address, the cases of this one's shift. */
static void find_cases(const Lowering *lowering, Address address, Cases *cases) {
    Value shift = address.shift;
    if (cases->list.count && cases->shift.id == shift.id) return;
    Graph *graph = lowering->graph;
    cases->shift = shift;
    cases->list.count = 0;
    if (!shift.id) shift = ir_number(graph, 0);
    ElementTable table = elements_tabulate(lowering, shift);
    Interner seen = {.arena = lowering->arena};
    size_t count = table.numbers ? table.rows : address.reach / address.step + 1;
    map_charge(lowering, count);
    for (size_t i = 0; i < count; i++) {
        double amount = table.numbers ? table.numbers[i] : (double)(i * address.step);
        if (intern(&seen, &amount, sizeof amount) < cases->list.count) continue;
        Value taken = ir_binary(graph, OP_EQUAL, shift, ir_number(graph, amount));
        PUSH(lowering->arena, cases->list, (Case){(size_t)amount, map_entry(graph, taken, 0)});
    }
}

static void check_cases(const Lowering *lowering, size_t count) {
    if (count > MAP_ENTRY_LIMIT)
        REFUSE(lowering, "its indices have more than %d cases in one row", MAP_ENTRY_LIMIT);
}

static Entry *gather_cases(const Lowering *lowering, Tensor data, const Address *addresses, size_t count);

/* Constants picked by keys: the addresses that share a shift become the lanes of one lookup. */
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
        Value shift = addresses[members[0]].shift;
        ElementTable table = elements_tabulate(lowering, shift.id ? shift : ir_number(graph, 0));
        if (!table.numbers) return gather_cases(lowering, data, addresses, count);
        map_charge(lowering, table.rows * width);
        double *numbers = arena_allocate(lowering->arena, table.rows, width * sizeof *numbers);
        for (size_t row = 0; row < table.rows; row++)
            for (uint32_t lane = 0; lane < width; lane++)
                numbers[row * width + lane] = map_number_of(
                    graph, data.entries[addresses[members[lane]].offset + (size_t)table.numbers[row]], 0);
        table.numbers = numbers;
        Value lookup = elements_look_up(lowering, table, width);
        for (uint32_t lane = 0; lane < width; lane++) entries[members[lane]] = map_entry(graph, lookup, lane);
    }
    return entries;
}

static Entry read_entry(const Lowering *lowering, Tensor data, size_t offset, Value row) {
    return row.id ? map_through(lowering, OP_GATHER, data.entries[offset], row) : data.entries[offset];
}

/* Any other values picked by a shift: the sum over the cases. */
static Entry *gather_cases(const Lowering *lowering, Tensor data, const Address *addresses, size_t count) {
    LIST(Entry) taken = {0}, values = {0};
    size_t *starts = NEW(lowering->arena, size_t, count + 1);
    Cases cases = {0};
    for (size_t i = 0; i < count; i++) {
        find_cases(lowering, addresses[i], &cases);
        for (size_t j = 0; j < cases.list.count; j++) {
            size_t offset = addresses[i].offset + cases.list.items[j].amount;
            PUSH(lowering->arena, taken, cases.list.items[j].taken);
            PUSH(lowering->arena, values, read_entry(lowering, data, offset, addresses[i].row));
        }
        starts[i + 1] = taken.count;
        check_cases(lowering, taken.count);
    }
    const Entry *args[] = {taken.items, values.items, map_new(lowering, taken.count)};
    return map_reduce(lowering, OP_COMBINE, map_apply(lowering, OP_SELECT, args, taken.count), starts, count);
}

static bool is_fixed(const Graph *graph, Tensor tensor) {
    for (size_t i = 0, size = shape_size(&tensor.shape); i < size; i++)
        if (!entry_is_fixed(graph, tensor.entries[i])) return false;
    return true;
}

Tensor tensor_gather(const Lowering *lowering, Tensor data, Addresses places) {
    size_t count = shape_size(&places.shape);
    bool shifted = false;
    for (size_t i = 0; i < count; i++) shifted |= places.addresses[i].shift.id != 0;
    if (shifted)
        return (Tensor){places.shape, data.type,
                        (is_fixed(lowering->graph, data) ? gather_table : gather_cases)(
                            lowering, data, places.addresses, count)};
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
    Cases cases = {0};
    for (size_t i = 0; i < shape_size(&places.shape); i++) {
        find_cases(lowering, places.addresses[i], &cases);
        for (size_t j = 0; j < cases.list.count; j++) {
            size_t offset = places.addresses[i].offset + cases.list.items[j].amount;
            PUSH(lowering->arena, writes.taken, cases.list.items[j].taken);
            PUSH(lowering->arena, writes.values, updates.entries[i]);
            PUSH(lowering->arena, writes.offsets, (uint32_t)offset);
            PUSH(lowering->arena, writes.rows, places.addresses[i].row);
        }
        check_cases(lowering, writes.taken.count);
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
                         Op op) {
    bool sum = op == OP_COMBINE;
    size_t count = writes->values.count, done = 0;
    Shape flat = {.rank = 1, .dims = {count}};
    const Entry *neutral = tensor_fill(lowering, flat, TENSOR_REAL,
                                       entry_number(sum            ? 0
                                                    : op == OP_MUL ? 1
                                                                   : -INFINITY))
                               .entries;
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
    return map_reduce(lowering, op, terms, starts, by_place.count);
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
    /* If all updates are one constant, the order of the writes does not matter, only whether a place gets
     * any. */
    bool one_constant = tensor_is_filled(updates);
    for (size_t i = 0; i < writes.rows.count; i++) {
        Value *row = &writes.rows.items[i];
        if (places.shape.domain && !data.shape.domain) *row = map_system_index(lowering, places.shape.domain);
        if (how == SCATTER_ADD || how == SCATTER_MAX || stays(lowering->graph, *row)) continue;
        if (how == SCATTER_MUL) REFUSE(lowering, "a product over several rows is not supported");
        if (!one_constant)
            REFUSE(
                lowering,
                "it assigns several rows of '%s' to one place, so the result is not defined. PyTorch exports "
                "scatter_reduce with 'mean' that way, and without dynamo=True also index_add and index_put: "
                "use scatter_add",
                lowering->graph->domains[places.shape.domain].name);
        writes.taken.items[i] = map_through(lowering, OP_SEGMENT_SUM, writes.taken.items[i], *row);
    }
    Buckets by_place =
        buckets_sort(lowering->arena, writes.offsets.items, writes.offsets.count, shape_size(&data.shape));
    static const Op reductions[] = {
        [SCATTER_ADD] = OP_COMBINE, [SCATTER_MUL] = OP_MUL, [SCATTER_MAX] = OP_MAX};
    data.entries = how == SCATTER_ASSIGN ? assign(lowering, data, &writes, by_place)
                                         : accumulate(lowering, data, &writes, by_place, reductions[how]);
    return data;
}
