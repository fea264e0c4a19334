/* Expressions that read and address memory. */
#include "base/numbers.h"
#include "emit/printer.h"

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

static const char *within_row(const Printer *printer, const char *start, size_t column, uint32_t spread,
                              bool wide) {
    if (!wide) return text_format(printer->arena, "%s + %zu", start, column);
    return text_format(printer->arena, "%s + lane * %u + %zu", start, spread, column);
}

const char *access_place(Printer *printer, Place place, const char *row, bool wide) {
    const char *start = row_start(printer, "real *", buffer(printer, place.buffer), row, place.stride);
    return within_row(printer, start, place.column, place.spread, wide);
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

static const char *fetch(const Printer *printer, const char *address, bool wide) {
    return text_format(printer->arena, wide ? "load(%s)" : "*(%s)", address);
}

static const char *table_base(Printer *printer, const Table *table) {
    if (!table->by_couple) return constants(printer);
    const char *all =
        declare(printer, &printer->per_call, "const real *", printer->emitter->dialect->couple_tables);
    return text_format(printer->arena, "%s + %s * %zu", all, follow(printer, ARRAY_COUPLE_SLOTS, "row"),
                       printer->emitter->tables.couple_reals);
}

/* A pair that no table covers has its value and slope in two rows of scratch, and weights that pick them. */
static const char *read_spline(Printer *printer, const Node *node) {
    Arena *arena = printer->arena;
    const Function *function = schedule_function(printer->schedule, node);
    const Table *table = &printer->schedule->tables.items[function->table];
    const char *exact = buffer(printer, table->exact_buffers[printer->kernel->phase]);
    const char *first = follow(printer, ARRAY_SPLINE_ROWS, "row");
    bool wide = node->width > 1;
    if (!printer->emitter->tables.offsets) {
        const char *start = row_start(printer, "const real *", exact, text_format(arena, "~%s", first),
                                      printer->schedule->orders * table->stride);
        return fetch(printer,
                     within_row(printer, start, function->column + node->order * table->stride,
                                function->spread, wide),
                     wide);
    }
    const char *start =
        declare(printer, &printer->per_row, "const real *",
                text_format(arena, "%s < 0 ? %s + ~%s * %u : %s + %zu + %s * %u", first, exact, first,
                            SPLINE_ORDERS * table->stride, table_base(printer, table),
                            printer->emitter->tables.offsets[function->table], first, table->stride));
    /* An exact pair reads its own rows again: weight zero would not cancel a NaN of the next pair's. */
    const char *starts[SPLINE_SUPPORT / SPLINE_ORDERS] = {
        start,
        declare(printer, &printer->per_row, "const real *",
                text_format(arena, "%s + (%s < 0 ? 0 : %u)", start, first, SPLINE_ORDERS * table->stride))};
    Text sum = {.arena = arena};
    for (uint32_t i = 0; i < SPLINE_SUPPORT; i++) {
        Place weight = {ARRAY_SPLINE_WEIGHTS, SPLINE_ORDERS * SPLINE_SUPPORT,
                        node->order * SPLINE_SUPPORT + i, 1};
        const char *factor = fetch(printer, access_place(printer, weight, "row", false), false);
        text_add(
            &sum, "%s%s * %s", i ? " + " : "", declare(printer, &printer->per_row, "real ", factor),
            fetch(printer,
                  within_row(printer, starts[i / SPLINE_ORDERS],
                             function->column + i % SPLINE_ORDERS * table->stride, function->spread, wide),
                  wide));
    }
    return sum.bytes;
}

static const char *read_known(Printer *printer, const Node *node) {
    if (node->op == OP_CONSTANT && node->width == 1)
        return text_format(printer->arena, "(real)%s",
                           numbers_write(ir_data(printer->schedule->graph, node)[0]).text);
    ConstantPlace place = constants_find(printer->emitter->constants, node);
    const char *start = constants(printer);
    if (node->op == OP_LOOKUP)
        start = row_start(printer, "const real *", start, access_index(printer, node->args[0]), place.stride);
    return fetch(printer, within_row(printer, start, place.offset, place.spread, node->width > 1),
                 node->width > 1);
}

const char *access_read(Printer *printer, Value value) {
    const Schedule *schedule = printer->schedule;
    const Node *node = ir_node(schedule->graph, value);
    const char *row = "row";
    if (!schedule_loads(schedule, (uint32_t)(printer->kernel - schedule->kernels.items), value)) {
        if (node->op == OP_SPLINE) return read_spline(printer, node);
        if (node->op == OP_CONSTANT || node->op == OP_LOOKUP) return read_known(printer, node);
        if (node->op == OP_GATHER) {
            row = access_index(printer, node->args[1]);
            for (value = node->args[0]; schedule_passes_on(schedule, value); value = node->args[0]) {
                node = ir_node(schedule->graph, value);
                row = follow(printer, ir_input_of(schedule->graph, node->args[1])->array, row);
            }
        }
    }
    return fetch(printer, access_place(printer, access_place_of(schedule, value), row, node->width > 1),
                 node->width > 1);
}

const char *access_root(Printer *printer, Root root) {
    const Graph *graph = printer->schedule->graph;
    const Node *node = ir_node(graph, root.value);
    const Storage *storage = &printer->schedule->storage[root.value.id];
    bool wide = node->width > 1;
    if (root.output) return access_place(printer, root.output->place, "row", wide);
    if (ir_kind(node) != KIND_SEGMENT) return access_place(printer, storage->place, "row", wide);
    if (!storage->slots.buffer)
        return access_place(printer, storage->place, access_index(printer, node->args[1]), wide);
    const char *slot = printer->schedule->target.gpu
                           ? "row"
                           : follow(printer, ir_input_of(graph, node->args[1])->array + 1, "row");
    return access_place(printer, storage->slots, slot, wide);
}
