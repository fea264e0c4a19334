/* The CPU's scalar loops, which fill their vectors with rows.
 *
 * Rows are copied into the array `in` and out of `out`. Adjacent columns travel together, and are turned in
 * registers: see embedded/cpu_columns.h. */
#include <stdlib.h>

#include "compiler/emit/cpu_loop.h"

enum { MOST_COLUMNS = 4 };

/* What is copied in or out. Its place in the sorted list is its vector of the array. */
typedef struct {
    Spot spot;
    uint32_t owner; /* A node, or a root. */
} MovedColumn;

typedef struct {
    const CpuLoop *loop;
    Printer copier; /* Has declarations of its own, which pieces of the body must not take. */
    LIST(MovedColumn) inputs;
    uint32_t *input_of, *output_of; /* By node, and by root. */
} Scalars;

static int compare_columns(const void *a, const void *b) {
    const MovedColumn *left = a, *right = b;
    int order = strcmp(left->spot.start ? left->spot.start : "", right->spot.start ? right->spot.start : "");
    if (order) return order;
    if (left->spot.column != right->spot.column) return left->spot.column < right->spot.column ? -1 : 1;
    return (left->owner > right->owner) - (left->owner < right->owner);
}

/* Sorts the columns, and returns each owner's place among them. */
static uint32_t *sort_columns(Arena *arena, MovedColumn *columns, size_t count, size_t owners) {
    if (count) qsort(columns, count, sizeof *columns, compare_columns);
    uint32_t *places = NEW(arena, uint32_t, owners);
    for (uint32_t i = 0; i < count; i++) places[columns[i].owner] = i;
    return places;
}

/* How many of the first columns travel together: a power of two. */
static size_t run_length(const MovedColumn *columns, size_t count) {
    size_t length = 1;
    while (columns->spot.start && length < count && length < MOST_COLUMNS &&
           !strcmp(columns[length].spot.start, columns->spot.start) &&
           columns[length].spot.column == columns->spot.column + length)
        length++;
    return length == 3 ? 2 : length;
}

static const char *read_scalar(Printer *printer, Value value) {
    const Scalars *scalars = printer->loop;
    if (constants_is_literal(ir_node(scalars->loop->graph, value)))
        return text_format(printer->arena, "splat(%s)", access_read(printer, value));
    return text_format(printer->arena, "load(in + %u * LANES)", scalars->input_of[value.id]);
}

static void write_scalar(Printer *printer, Text *text, uint32_t root, const char *operand) {
    text_add(text, "store(out + %u * LANES, %s);\n", ((const Scalars *)printer->loop)->output_of[root],
             operand);
}

static const char *print_inputs(Scalars *scalars) {
    const CpuLoop *loop = scalars->loop;
    Printer *copier = &scalars->copier;
    for (size_t i = 0; i < loop->kernel->body.count; i++) {
        Value value = loop->kernel->body.items[i];
        if (copier->order.forms[value.id] == FORM_READ && !constants_is_literal(ir_node(loop->graph, value)))
            PUSH(copier->arena, scalars->inputs, (MovedColumn){access_find(copier, value), value.id});
    }
    const MovedColumn *inputs = scalars->inputs.items;
    size_t count = scalars->inputs.count;
    scalars->input_of = sort_columns(copier->arena, scalars->inputs.items, count, loop->graph->nodes.count);
    Text copies = {.arena = copier->arena}, turns = {.arena = copier->arena};
    text_add(&copies, "%s", "");
    text_add(&turns, "%s", "");
    for (size_t i = 0, length; i < count; i += length) {
        length = run_length(inputs + i, count - i);
        if (length == 1) {
            text_add(&copies, "in[%zu * LANES + i] = %s;\n", i,
                     access_read(copier, (Value){inputs[i].owner}));
            continue;
        }
        text_add(&copies, "copy_columns(in + %zu * LANES + row_place(i, %zu), %s, %zu);\n", i, length,
                 access_spell(copier, inputs[i].spot, false), length);
        text_add(&turns, "unzip(in + %zu * LANES, %zu);\n", i, length);
    }
    return text_format(copier->arena,
                       "for (long i = 0; i < LANES; i++) {\n"
                       "const long row = first + i < end ? first + i : first;\n%s%s}\n%s",
                       access_take(copier, &copier->per_row), copies.bytes, turns.bytes);
}

/* A sum into the parent runs on in a register, which `running` declares, and is only stored to memory. */
static const char *print_outputs(Scalars *scalars, Text *running) {
    const CpuLoop *loop = scalars->loop;
    Printer *copier = &scalars->copier;
    size_t count = loop->kernel->roots.count;
    MovedColumn *outputs = NEW(copier->arena, MovedColumn, count);
    for (uint32_t root = 0; root < count; root++)
        outputs[root] = (MovedColumn){access_find_root(copier, loop->kernel->roots.items[root]), root};
    scalars->output_of = sort_columns(copier->arena, outputs, count, count);
    Text copies = {.arena = copier->arena}, turns = {.arena = copier->arena};
    text_add(&turns, "%s", "");
    for (size_t i = 0, length; i < count; i += length) {
        length = run_length(outputs + i, count - i);
        const char *columns = text_format(copier->arena, "%s, out + %zu * LANES + row_place(i, %zu), %zu",
                                          access_spell(copier, outputs[i].spot, false), i, length, length);
        Reduction reduction = cpu_loop_reduction(loop, outputs[i].owner);
        bool maximum = cpu_loop_is_maximum(loop, outputs[i].owner);
        if (length > 1) text_add(&turns, "zip(out + %zu * LANES, %zu);\n", i, length);
        if (reduction == REDUCE_SORTED) {
            text_add(running, "Running r%zu = {0};\n", i);
            text_add(&copies, "run_columns(%s, %d, &r%zu);\n", columns, maximum, i);
        } else if (reduction) {
            text_add(&copies, "reduce_columns(%s, %d);\n", columns, maximum);
        } else {
            text_add(&copies, "copy_columns(%s);\n", columns);
        }
    }
    return text_format(copier->arena,
                       "%sfor (long i = 0, row = first; i < LANES && row < end; i++, row++) {\n%s%s}\n",
                       turns.bytes, access_take(copier, &copier->per_row), copies.bytes);
}

void cpu_loop_scalar(CpuLoop *loop, Text *text, const char *name) {
    static const LoopShape shape = {read_scalar, write_scalar};
    Printer *printer = loop->printer;
    Scalars scalars = {.loop = loop, .copier = *printer};
    printer->shape = &shape;
    printer->loop = &scalars;
    Text running = {.arena = printer->arena};
    text_add(&running, "%s", "");
    const char *inputs = print_inputs(&scalars), *outputs = print_outputs(&scalars, &running);
    const char *body = cpu_loop_body(loop, text, name, "const real *in, real *out", "in, out");
    printer->loop = NULL;
    cpu_loop_begin(loop, text, name, access_take(&scalars.copier, &scalars.copier.per_call),
                   scalars.inputs.count + loop->kernel->roots.count);
    text_add(text,
             "%sfor (long first = launch->begin[%u], end = launch->end[%u]; first < end; first += LANES) {\n"
             "real in[%zu * LANES], out[%zu * LANES];\n%s%s%s}\n}\n",
             running.bytes, loop->kernel->domain, loop->kernel->domain, scalars.inputs.count + 1,
             loop->kernel->roots.count, inputs, body, outputs);
}
