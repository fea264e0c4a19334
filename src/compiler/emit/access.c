/* Expressions that read and address memory. */
#include "base/numbers.h"
#include "compiler/emit/printer.h"

const char *access_take(Printer *printer, Declarations *declarations) {
    const char *text = declarations->text.bytes;
    *declarations = (Declarations){{.arena = printer->arena}, {.arena = printer->arena}};
    return text ? text : "";
}

/* Names a value, once in the scope. */
static const char *declare(Printer *printer, Declarations *scope, const char *type, const char *value) {
    size_t seen = scope->made.keys.count;
    uint32_t number = intern(&scope->made, value, strlen(value));
    const char *name = text_format(printer->arena, "%c%u", scope == &printer->per_call ? 'b' : 'p', number);
    const Dialect *dialect = printer->emitter->dialect;
    bool pointer = type[strlen(type) - 1] == '*';
    if (number == seen)
        text_add(&scope->text, "%s%s%sconst %s = %s;\n", pointer ? dialect->global : "", type,
                 scope == &printer->per_call ? dialect->unaliased : "", name, value);
    return name;
}

uint32_t access_buffer_number(const Emitter *emitter, uint32_t number) {
    return number < ARRAY_COUNT ? number : emitter->first_buffer + number;
}

static const char *buffer(Printer *printer, uint32_t number) {
    const Dialect *dialect = printer->emitter->dialect;
    return declare(printer, &printer->per_call, "real *",
                   number == ARRAY_EXACT ? dialect->exact_buffer
                                         : text_format(printer->arena, "%s(%u)", dialect->buffer,
                                                       access_buffer_number(printer->emitter, number)));
}

const char *access_index_array(Printer *printer, uint32_t array) {
    return declare(printer, &printer->per_call, "const int *",
                   text_format(printer->arena, "%s(%u)", printer->emitter->dialect->index_array, array));
}

static const char *constants(Printer *printer) {
    return declare(printer, &printer->per_call, "const real *", printer->emitter->dialect->constants);
}

static const char *row_start(Printer *printer, const char *type, const char *base, const char *row,
                             uint32_t stride) {
    return declare(printer, &printer->per_row, type,
                   text_format(printer->arena, "%s + %s * %u", base, row, stride));
}

const char *access_spell(const Printer *printer, Spot spot, bool wide) {
    if (!wide) return text_format(printer->arena, "%s + %zu", spot.start, spot.column);
    if (printer->at_lane)
        return text_format(printer->arena, "%s(%s, lane * %u) + %zu", printer->at_lane, spot.start,
                           spot.spread, spot.column);
    return text_format(printer->arena, "%s + lane * %u + %zu", spot.start, spot.spread, spot.column);
}

static Spot on_row(Printer *printer, Place place, const char *row) {
    return (Spot){row_start(printer, "real *", buffer(printer, place.buffer), row, place.stride),
                  place.column, place.spread, place.stride % 4 == 0};
}

static const char *follow(Printer *printer, uint32_t array, const char *row) {
    return declare(printer, &printer->per_row, "long ",
                   text_format(printer->arena, "%s[%s]", access_index_array(printer, array), row));
}

const char *access_index(Printer *printer, Value index) {
    const Graph *graph = printer->schedule->graph;
    const char *row = "row";
    for (bool first = true;; first = false) {
        const Node *node = ir_node(graph, index);
        const Input *input = ir_input_of(graph, node->op == OP_GATHER ? node->args[1] : index);
        row = first && input->role == ROLE_SORTED && printer->walks_parents
                  ? "parent"
                  : follow(printer, input->array, row);
        if (node->op != OP_GATHER) return row;
        index = node->args[0];
    }
}

Place access_place_of(const Schedule *schedule, Value value) {
    if (ir_node(schedule->graph, value)->op != OP_INPUT)
        return schedule->storage[schedule_holder(schedule, value).id].place;
    const Input *input = ir_input_of(schedule->graph, value);
    return (Place){input->array, input->stride, input->column, 1};
}

/* Scalars are declared before the loop's body and stay in registers, so only a loop's first few are. */
enum { MOST_ROW_DECLARATIONS = 64 };

static const char *fetch(Printer *printer, Spot spot, bool wide) {
    printer->misaligned |= wide && (!spot.aligned || spot.column % 4);
    if (wide || !printer->scalar_fours || !spot.aligned ||
        printer->per_row.made.keys.count > MOST_ROW_DECLARATIONS)
        return text_format(printer->arena, wide ? "load(%s)" : "*(%s)", access_spell(printer, spot, wide));
    const char *four = text_format(printer->arena, "load_four(%s + %zu)", spot.start, spot.column / 4 * 4);
    return text_format(printer->arena, "LANE(%s, %zu)", declare(printer, &printer->per_row, "lanes4 ", four),
                       spot.column % 4);
}

static const char *table_base(Printer *printer, const Table *table, const char *pair) {
    if (!table->by_couple) return constants(printer);
    const char *all =
        declare(printer, &printer->per_call, "const real *", printer->emitter->dialect->couple_tables);
    return text_format(printer->arena, "%s + %s * %zu", all, follow(printer, ARRAY_COUPLES, pair),
                       printer->emitter->tables.couple_reals);
}

/* A pair that no table covers has its value and derivatives in rows of scratch, and weights that pick them.
 */
static const char *read_spline(Printer *printer, const Node *node) {
    Arena *arena = printer->arena;
    const Function *function = schedule_function(printer->schedule, node);
    const Table *table = &printer->schedule->tables.items[function->table];
    const char *exact = buffer(printer, table->exact_buffers[printer->kernel->phase]);
    const char *pair = node->domain == DOMAIN_KEPT ? follow(printer, ARRAY_KEPT, "row") : "row";
    const char *first = follow(printer, ARRAY_SPLINE_ROWS, pair);
    bool wide = node->width > 1;
    uint32_t orders = printer->schedule->orders, support = printer->schedule->support;
    if (!printer->emitter->tables.offsets) {
        const char *start = row_start(printer, "const real *", exact, text_format(arena, "~%s", first),
                                      orders * table->stride);
        return fetch(printer,
                     (Spot){start, function->column + node->order * table->stride, function->spread, true},
                     wide);
    }
    const char *start =
        declare(printer, &printer->per_row, "const real *",
                text_format(arena, "%s < 0 ? %s + ~%s * %u : %s + %zu + %s * %u", first, exact, first,
                            orders * table->stride, table_base(printer, table, pair),
                            printer->emitter->tables.offsets[function->table], first, table->stride));
    Text sum = {.arena = arena};
    /* The value begins with its coefficient, whose weight is 1. A derivative has none. */
    for (uint32_t i = node->order > 0; i < support; i++) {
        const char *rows = start;
        /* An exact pair has a row for each order, and then reads zeros: a weight of zero would not cancel a
         * NaN of the next pair's. */
        if (i >= orders)
            rows = text_format(arena, "%s < 0 ? %s + %zu : %s", first, constants(printer),
                               printer->emitter->tables.zeros, start);
        else if (i != spline_row(i))
            rows = text_format(arena, "%s - (%s < 0 ? %u : 0)", start, first,
                               (spline_row(i) - i) * table->stride);
        if (rows != start) rows = declare(printer, &printer->per_row, "const real *", rows);
        if (i) {
            Place weight = {ARRAY_SPLINE_WEIGHTS, orders * support, node->order * support + i, 1};
            const char *factor = fetch(printer, on_row(printer, weight, pair), false);
            text_add(&sum, "%s%s * ", sum.size ? " + " : "",
                     declare(printer, &printer->per_row, "real ", factor));
        }
        text_add(&sum, "%s",
                 fetch(printer,
                       (Spot){rows, function->column + spline_row(i) * table->stride, function->spread, true},
                       wide));
    }
    return sum.bytes;
}

static Spot find_known(Printer *printer, const Node *node) {
    ConstantPlace place = constants_find(printer->emitter->constants, node);
    const char *start = constants(printer);
    if (node->op == OP_LOOKUP)
        start = row_start(printer, "const real *", start, access_index(printer, node->args[0]), place.stride);
    return (Spot){start, place.offset, place.spread, place.stride % 4 == 0};
}

/* Returns the place that a gather reads, and sets the row. */
static Place follow_gather(Printer *printer, const Node *node, const char **row) {
    const Schedule *schedule = printer->schedule;
    *row = access_index(printer, node->args[1]);
    while (schedule_passes_on(schedule, node->args[0])) {
        node = ir_node(schedule->graph, node->args[0]);
        *row = follow(printer, ir_input_of(schedule->graph, node->args[1])->array, *row);
    }
    return access_place_of(schedule, node->args[0]);
}

static Spot find_gathered(Printer *printer, const Node *node) {
    const char *row;
    Place place = follow_gather(printer, node, &row);
    return on_row(printer, place, row);
}

/* A GPU's kernel has no room for a table that is read at a computed place. */
static void describe_slots(Printer *printer, const Place *places, size_t count, uint32_t name) {
    const Emitter *emitter = printer->emitter;
    text_add(&printer->per_call.text,
             "GLOBAL const Slot *const b%u = (GLOBAL const Slot *)(descriptions + %zu);\n", name,
             printer->words->count);
    for (size_t i = 0; i < count; i++) {
        const uint32_t slot[] = {access_buffer_number(emitter, places[i].buffer), places[i].stride,
                                 places[i].column};
        for (size_t j = 0; j < COUNT_OF(slot); j++)
            PUSH(emitter->constants->arena, *printer->words, (int32_t)slot[j]);
    }
}

/* The one of several places that `slot` numbers. */
static Spot find_slot(Printer *printer, const Place *places, size_t count, Value slot, const char *row) {
    Text table = {.arena = printer->arena};
    bool aligned = true;
    for (size_t i = 0; i < count; i++) aligned &= places[i].stride % 4 == 0 && places[i].column % 4 == 0;
    for (size_t i = 0; i < count; i++)
        text_add(&table, "%s{%u, %u, %u}", i ? ", " : "{",
                 access_buffer_number(printer->emitter, places[i].buffer), places[i].stride,
                 places[i].column);
    Declarations *scope = &printer->per_call;
    size_t seen = scope->made.keys.count;
    uint32_t number = intern(&scope->made, table.bytes, table.size);
    if (number == seen && printer->words)
        describe_slots(printer, places, count, number);
    else if (number == seen)
        text_add(&scope->text, "static const Slot b%u[] = %s};\n", number, table.bytes);
    const char *chosen = declare(printer, &printer->per_row, "long ", access_read(printer, slot));
    return (Spot){declare(printer, &printer->per_row, "real *",
                          text_format(printer->arena, "SLOT_ROW(b%u[%s], %s)", number, chosen, row)),
                  0, 1, aligned};
}

static Spot find_picked(Printer *printer, const Node *node) {
    Place *places = NEW(printer->arena, Place, node->arity - 1);
    const char *row = NULL;
    for (uint32_t i = 1; i < node->arity; i++)
        places[i - 1] = follow_gather(printer, ir_node(printer->schedule->graph, node->args[i]), &row);
    return find_slot(printer, places, node->arity - 1, node->args[0], row);
}

static Spot find_slot_sum(Printer *printer, const Node *node) {
    const Kernel *kernel = printer->kernel;
    Place *places = NEW(printer->arena, Place, kernel->roots.count);
    size_t count = 0;
    for (size_t i = 0; i < kernel->roots.count; i++) {
        const Node *other = ir_node(printer->schedule->graph, kernel->roots.items[i].value);
        if (kernel->roots.items[i].output || other->op != OP_SLOT_SUM || other->args != node->args) continue;
        places[other->order] = printer->schedule->storage[kernel->roots.items[i].value.id].place;
        count++;
    }
    return find_slot(printer, places, count, node->args[2], access_index(printer, node->args[1]));
}

Spot access_find(Printer *printer, Value value) {
    const Schedule *schedule = printer->schedule;
    const Node *node = ir_node(schedule->graph, value);
    if (node->op == OP_INPUT ||
        schedule_loads(schedule, (uint32_t)(printer->kernel - schedule->kernels.items), value))
        return on_row(printer, access_place_of(schedule, value), "row");
    if (node->op == OP_GATHER) return find_gathered(printer, node);
    if (node->op == OP_PICK) return find_picked(printer, node);
    bool computed = node->op == OP_SPLINE || constants_is_literal(node);
    return computed ? (Spot){0} : find_known(printer, node);
}

const char *access_read(Printer *printer, Value value) {
    const Node *node = ir_node(printer->schedule->graph, value);
    Spot spot = access_find(printer, value);
    if (spot.start) return fetch(printer, spot, node->width > 1);
    if (node->op == OP_SPLINE) return read_spline(printer, node);
    return text_format(printer->arena, "(real)%s",
                       numbers_write(ir_data(printer->schedule->graph, node)[0]).text);
}

Spot access_find_root(Printer *printer, Root root) {
    const Graph *graph = printer->schedule->graph;
    const Node *node = ir_node(graph, root.value);
    const Storage *storage = &printer->schedule->storage[root.value.id];
    if (root.output) return on_row(printer, root.output->place, "row");
    if (ir_kind(node) != KIND_SEGMENT) return on_row(printer, storage->place, "row");
    if (node->op == OP_SLOT_SUM) return find_slot_sum(printer, node);
    if (!storage->partial.buffer)
        return on_row(printer, storage->place, access_index(printer, node->args[1]));
    if (!printer->schedule->target.adds_in_memory) return on_row(printer, storage->partial, "row");
    return on_row(printer, storage->partial,
                  follow(printer, ir_input_of(graph, node->args[1])->array + 1, "row"));
}

const char *access_root(Printer *printer, Root root) {
    Spot spot = access_find_root(printer, root);
    bool wide = ir_width(printer->schedule->graph, root.value) > 1;
    printer->misaligned |= wide && (!spot.aligned || spot.column % 4);
    return access_spell(printer, spot, wide);
}

const char *access_on_parent(Printer *printer, Value value) {
    return access_spell(printer, on_row(printer, access_place_of(printer->schedule, value), "parent"), true);
}
