/* The CPU's loops.
 *
 * A wide kernel fills its vectors with lanes. On pairs it takes a block of lanes through one centre after
 * another, so that sums into the centre stay in registers and that block of the tables in the cache. A scalar
 * kernel fills its vectors with rows, which it copies in and out of small arrays. */
#include "emit/emit.h"

enum {
    /* The compiler's time grows faster than a function's size, so a longer body is cut into pieces. */
    LONGEST_BODY = 2000,
    PIECE = 700,
    /* What a block of lanes may read again for each pair: a good part of the first-level cache. */
    BLOCK_BYTES = 32 << 10,
    MOST_UNROLLED = 4,
    WORKING_REGISTERS = 8, /* That hold no running sum. */
    /* Spilled values live on the stack. */
    MOST_SPILLED_BYTES = 1 << 20
};

typedef struct {
    Printer *printer;
    const Graph *graph;
    const Kernel *kernel;
    uint32_t lanes, padded, block;
    bool in_pieces, unrolled;
    size_t spilled;  /* Vectors in the array `t` that the pieces share. */
    Interner inputs; /* Of a scalar kernel: the nodes that it copies in. */
} Loop;

static Reduction reduction_of(const Loop *loop, size_t root) {
    return root_reduction(loop->graph, loop->kernel->roots.items[root]);
}
static bool is_lane_root(const Loop *loop, size_t root) { return reduction_of(loop, root) == REDUCE_LANES; }
static bool is_sorted_root(const Loop *loop, size_t root) {
    return reduction_of(loop, root) == REDUCE_SORTED;
}
static bool is_maximum(const Loop *loop, size_t root) {
    return root_is_maximum(loop->graph, loop->kernel->roots.items[root]);
}

/* Pieces */

static size_t piece_of(const Loop *loop, size_t instruction) {
    return loop->in_pieces ? instruction / PIECE : 0;
}

/* Moves the variables that more than one piece touches into `t`. */
static void spill_shared(Loop *loop) {
    Printer *printer = loop->printer;
    size_t *first_piece = NEW(printer->arena, size_t, loop->graph->nodes.count);
    for (size_t i = 0; loop->in_pieces && i < printer->order.instructions.count; i++) {
        const Instruction *instruction = &printer->order.instructions.items[i];
        for (uint32_t j = 0; j <= instruction->operand_count; j++) {
            uint32_t id =
                j < instruction->operand_count ? instruction->operands[j].id : instruction->value.id;
            if (!first_piece[id]) first_piece[id] = piece_of(loop, i) + 1;
            if (first_piece[id] != piece_of(loop, i) + 1 && !printer->names[id] &&
                printer->order.forms[id] == FORM_VARIABLE)
                printer->names[id] = text_format(printer->arena, "t[%zu]", loop->spilled++);
        }
    }
}

/* The instructions, or calls of the pieces that hold them, which are appended to `outside`. */
static const char *print_body(Loop *loop, Text *outside, const char *name, const char *parameters,
                              const char *arguments) {
    Printer *printer = loop->printer;
    Text body = {.arena = printer->arena};
    size_t count = printer->order.instructions.count;
    if (!loop->in_pieces) {
        printer_instructions(printer, &body, 0, count);
        return body.bytes;
    }
    for (size_t first = 0; first < count; first += PIECE) {
        Text piece = {.arena = printer->arena};
        printer_instructions(printer, &piece, first, first + PIECE < count ? first + PIECE : count);
        const char *per_call = access_take(printer, &printer->per_call),
                   *per_row = access_take(printer, &printer->per_row);
        text_add(outside, "OUTLINE void %s_%zu(vec *restrict t, %s) {\n%s%s%s}\n", name, first / PIECE,
                 parameters, per_call, per_row, piece.bytes);
        text_add(&body, "%s_%zu(t, %s);\n", name, first / PIECE, arguments);
    }
    return body.bytes;
}

static void begin_kernel(Loop *loop, Text *text, const char *name, size_t vectors) {
    if ((loop->spilled + vectors) * loop->lanes * loop->printer->schedule->target.real_size >
        MOST_SPILLED_BYTES)
        trap_raise(loop->graph->trap, GRADYN_BAD_MODEL,
                   "the model is too large: a kernel holds %zu values at once", loop->spilled + vectors);
    text_add(text, "WIDE void %s(const Launch *launch) {\nALIGN_STACK;\n%s", name,
             access_take(loop->printer, &loop->printer->per_call));
    if (loop->in_pieces) text_add(text, "vec t[%zu];\n", loop->spilled + 1);
}

/* Scalar kernels */

static const char *read_scalar(Printer *printer, Value value) {
    Loop *loop = printer->loop;
    if (ir_node(loop->graph, value)->op == OP_CONSTANT)
        return text_format(printer->arena, "splat(%s)", access_read(printer, value));
    return text_format(printer->arena, "load(in + %u)",
                       intern(&loop->inputs, &value, sizeof value) * loop->lanes);
}

static void write_scalar(Printer *printer, Text *text, uint32_t root, const char *operand) {
    text_add(text, "store(out + %u, %s);\n", root * ((Loop *)printer->loop)->lanes, operand);
}

static void print_scalar_kernel(Loop *loop, Text *text, const char *name) {
    Printer *printer = loop->printer;
    static const LoopShape shape = {read_scalar, write_scalar};
    printer->shape = &shape;
    const char *body = print_body(loop, text, name, "const real *in, real *out", "in, out");
    Text in = {.arena = printer->arena}, out = {.arena = printer->arena};
    text_add(&in, "%s", "");
    for (size_t i = 0; i < loop->inputs.keys.count; i++)
        text_add(&in, "in[%zu + i] = %s;\n", i * loop->lanes,
                 access_read(printer, *(const Value *)loop->inputs.keys.items[i].bytes));
    const char *before_in = access_take(printer, &printer->per_row);
    for (size_t root = 0; root < loop->kernel->roots.count; root++) {
        const char *address = access_root(printer, loop->kernel->roots.items[root]);
        Reduction reduction = reduction_of(loop, root);
        if (is_maximum(loop, root))
            text_add(&out, "*(%s) = larger(*(%s), out[%zu + i]);\n", address, address, root * loop->lanes);
        else
            text_add(&out, "*(%s) %s out[%zu + i];\n", address, reduction ? "+=" : "=", root * loop->lanes);
    }
    begin_kernel(loop, text, name, loop->inputs.keys.count + loop->kernel->roots.count);
    text_add(
        text,
        "for (long first = launch->begin[%u], end = launch->end[%u]; first < end; first += LANES) {\n"
        "real in[%zu * LANES], out[%zu * LANES];\n"
        "for (long i = 0; i < LANES; i++) {\nconst long row = first + i < end ? first + i : first;\n%s%s}\n%s"
        "for (long i = 0, row = first; i < LANES && row < end; i++, row++) {\n%s%s}\n}\n}\n",
        loop->kernel->domain, loop->kernel->domain, loop->inputs.keys.count + 1, loop->kernel->roots.count,
        before_in, in.bytes, body, access_take(printer, &printer->per_row), out.bytes);
}

/* Wide kernels */

static const char *read_wide(Printer *printer, Value value) {
    const char *read = access_read(printer, value);
    return ir_width(printer->schedule->graph, value) > 1 ? read
                                                         : text_format(printer->arena, "splat(%s)", read);
}

static void write_wide(Printer *printer, Text *text, uint32_t root, const char *operand) {
    const Loop *loop = printer->loop;
    Reduction reduction = reduction_of(loop, root);
    const char *sum = printer->accumulators[root];
    if (is_lane_root(loop, root) && loop->padded > loop->kernel->width)
        operand = text_format(printer->arena, "first_lanes(%s, %u - lane, %s)", operand, loop->kernel->width,
                              is_maximum(loop, root) ? "-inf" : "0");
    const char *address = sum ? NULL : access_root(printer, loop->kernel->roots.items[root]);
    if (reduction)
        operand = text_format(printer->arena, is_maximum(loop, root) ? "op_max(%s, %s)" : "%s + %s",
                              sum ? sum : text_format(printer->arena, "load(%s)", address), operand);
    text_add(text, sum ? "%s = %s;\n" : "store(%s, %s);\n", sum ? sum : address, operand);
}

/* Sums into the centre want as many vectors of lanes as leave them in registers, since those share the pair's
 * scalars. Sums over lanes are finished once for each block, so they want the largest block whose reads of
 * the centre and of the tables stay in the cache. */
static uint32_t choose_block(Loop *loop) {
    bool lanes = false, sorted = false, whole = !loop->graph->domains[loop->kernel->domain].parent.id;
    for (size_t root = 0; root < loop->kernel->roots.count; root++) {
        lanes |= is_lane_root(loop, root);
        sorted |= is_sorted_root(loop, root);
        whole |= is_lane_root(loop, root) && is_maximum(loop, root);
    }
    if (whole || (!lanes && !sorted)) return loop->padded;
    size_t reads = 0, vectors = loop->padded / loop->lanes, block = vectors;
    if (!lanes) {
        size_t room =
            (loop->printer->schedule->target.registers - WORKING_REGISTERS) / loop->kernel->roots.count;
        block = loop->in_pieces || !room ? 1 : room < MOST_UNROLLED ? room : MOST_UNROLLED;
        loop->unrolled = true;
    }
    for (size_t i = 0; i < loop->kernel->body.count; i++) {
        const Node *node = ir_node(loop->graph, loop->kernel->body.items[i]);
        if (node->width > 1)
            reads += node->op == OP_GATHER ? 1 : node->op == OP_SPLINE && !node->order ? SPLINE_SUPPORT : 0;
    }
    size_t bytes = reads * loop->lanes * loop->printer->schedule->target.real_size;
    while (block > 1 && (vectors % block || block * bytes > BLOCK_BYTES)) block--;
    return (uint32_t)block * loop->lanes;
}

/* Names each accumulator, and returns the declarations of those that are not in `t`. */
static const char *name_accumulators(Loop *loop, size_t *vectors) {
    Printer *printer = loop->printer;
    Text text = {.arena = printer->arena};
    text_add(&text, "%s", "");
    for (size_t root = 0; root < loop->kernel->roots.count; root++) {
        if (!is_lane_root(loop, root) && !is_sorted_root(loop, root)) continue;
        uint32_t count = is_lane_root(loop, root) ? 1 : loop->block / loop->lanes;
        const char *index = count > 1 ? "part" : "0";
        if (loop->in_pieces) {
            printer->accumulators[root] = text_format(printer->arena, "t[%zu + %s]", loop->spilled, index);
            loop->spilled += count;
        } else {
            printer->accumulators[root] = text_format(printer->arena, "a%zu[%s]", root, index);
            text_add(&text, "vec a%zu[%u];\n", root, count);
            *vectors += count;
        }
    }
    return text.bytes;
}

static const char *print_resets(const Loop *loop, bool (*chosen)(const Loop *loop, size_t root)) {
    Text text = {.arena = loop->printer->arena};
    text_add(&text, "%s", "");
    for (size_t root = 0; root < loop->kernel->roots.count; root++)
        if (chosen(loop, root))
            text_add(&text, "%s = splat(%s);\n", loop->printer->accumulators[root],
                     is_maximum(loop, root) ? "-inf" : "0");
    return text.bytes;
}

/* Sums up to a vector of accumulators at once, each into one lane. */
static void print_folds(const Loop *loop, Text *text, const char **names, size_t count, const char *address) {
    text_add(text, "{\n");
    for (size_t span = loop->lanes, next = 0; span > 1; span /= 2, count = (count + 1) / 2)
        for (size_t i = 0; i < count; i += 2) {
            text_add(text, "const vec f%zu = fold(%s, %s);\n", next, names[i],
                     names[i + 1 < count ? i + 1 : i]);
            names[i / 2] = text_format(text->arena, "f%zu", next++);
        }
    if (loop->block < loop->padded)
        text_add(text, "store(%s, block ? load(%s) + %s : %s);\n}\n", address, address, names[0], names[0]);
    else
        text_add(text, "store(%s, %s);\n}\n", address, names[0]);
}

/* The lane sums lie side by side in one buffer, in the order of their roots. */
static const char *print_lane_results(const Loop *loop) {
    Printer *printer = loop->printer;
    Text text = {.arena = printer->arena};
    text_add(&text, "%s", "");
    const char **names = NEW(printer->arena, const char *, loop->lanes), *address = NULL;
    size_t count = 0;
    for (size_t root = 0; root < loop->kernel->roots.count; root++) {
        if (!is_lane_root(loop, root)) continue;
        const char *own = access_root(printer, loop->kernel->roots.items[root]);
        if (is_maximum(loop, root)) {
            text_add(&text, "*(%s) = largest_lane(%s);\n", own, printer->accumulators[root]);
            continue;
        }
        if (!count) address = own;
        names[count++] = printer->accumulators[root];
        if (count < loop->lanes) continue;
        print_folds(loop, &text, names, count, address);
        count = 0;
    }
    if (count) print_folds(loop, &text, names, count, address);
    return text.bytes;
}

static const char *print_sorted_results(const Loop *loop) {
    Printer *printer = loop->printer;
    Text text = {.arena = printer->arena};
    text_add(&text, "%s", "");
    for (size_t root = 0; root < loop->kernel->roots.count; root++)
        if (is_sorted_root(loop, root))
            text_add(&text, "store(%s, %s);\n", access_root(printer, loop->kernel->roots.items[root]),
                     printer_scaled(printer, loop->kernel->roots.items[root], printer->accumulators[root]));
    return text_format(printer->arena, "%s%s", access_take(printer, &printer->per_row), text.bytes);
}

static void print_wide_kernel(Loop *loop, Text *text, const char *name) {
    Printer *printer = loop->printer;
    static const LoopShape shape = {read_wide, write_wide};
    printer->shape = &shape;
    printer->walks_parents = true;
    loop->block = choose_block(loop);
    size_t vectors = 0;
    const char *accumulators = name_accumulators(loop, &vectors);
    const char *body =
        print_body(loop, text, name, "const Launch *launch, long parent, long row, long part, long lane",
                   "launch, parent, row, part, lane");
    const char *lane_results = print_lane_results(loop), *per_row = access_take(printer, &printer->per_row);
    const char *sorted_results = print_sorted_results(loop);
    const char *each_lane = text_format(printer->arena,
                                        "#pragma GCC unroll %d\nfor (long part = 0; part < %u; part++) {\n"
                                        "const long lane = block + part * LANES;\n",
                                        loop->unrolled ? MOST_UNROLLED : 1, loop->block / loop->lanes);
    Value index = loop->graph->domains[loop->kernel->domain].parent;
    uint32_t outer = index.id ? ir_node(loop->graph, index)->target : loop->kernel->domain;
    const char *offsets =
        index.id ? access_index_array(printer, ir_input_of(loop->graph, index)->array + 1) : NULL;

    begin_kernel(loop, text, name, vectors);
    text_add(text, "for (long block = 0; block < %u; block += %u)\n", loop->padded, loop->block);
    text_add(text, "for (long parent = launch->begin[%u], end = launch->end[%u]; parent < end; parent++) {\n",
             outer, outer);
    text_add(text, "%s%s%s}\n", accumulators, each_lane, print_resets(loop, is_sorted_root));
    if (offsets)
        text_add(text, "for (long row = %s[parent], last = %s[parent + 1]; row < last; row++) {\n", offsets,
                 offsets);
    else
        text_add(text, "{\nconst long row = parent;\n");
    text_add(text, "%s%s%s%s}\n%s}\n%s%s}\n}\n}\n", per_row, print_resets(loop, is_lane_root), each_lane,
             body, lane_results, each_lane, sorted_results);
}

void emit_cpu_loop(Text *text, Printer *printer, const char *name) {
    const Target *target = &printer->schedule->target;
    Loop loop = {.printer = printer,
                 .graph = printer->schedule->graph,
                 .kernel = printer->kernel,
                 .lanes = target->lanes,
                 .padded = target_pad(target, printer->kernel->width),
                 .in_pieces = printer->order.instructions.count > LONGEST_BODY,
                 .inputs = {.arena = printer->arena}};
    printer->loop = &loop;
    spill_shared(&loop);
    text_add(text, "\n/* Phase %u, width %u, %zu operations. */\n", loop.kernel->phase, loop.kernel->width,
             printer->order.instructions.count);
    (loop.kernel->width == 1 ? print_scalar_kernel : print_wide_kernel)(&loop, text, name);
    printer->loop = NULL;
}
