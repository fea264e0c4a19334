/* Prints a flow as one function, in the words of embedded/flow_*.h. */
#include "compiler/emit/flow.h"

#include "base/block.h"
#include "embedded.h"

/* A larger local array lies in scratch memory, since a stack may be small. */
enum { LARGEST_ON_STACK = 2048, ALL_ON_STACK = 32768 };

typedef struct {
    uint32_t slot;
    uint32_t kinds; /* A bit for each kind of access, as flow_watch.h numbers them. */
    uint32_t grain;
    FlowType type; /* Of its accesses. */
    bool is_punned, on_stack;
    size_t start; /* In the thread's scratch memory. */
} PrintedRegion;

/* Statements are counted in the order of the text. */
typedef struct {
    uint32_t first, last; /* Where it is set, and how long it is needed. For a loop, where it ends. */
    uint32_t saved;       /* Its place in the thread's scratch memory plus 1, if it outlasts a wait. */
} PrintedValue;

typedef LIST(Statement *) StatementList;

typedef struct {
    Flow *flow;
    Arena *arena;
    Text text;
    bool checks;
    GridCode code;
    PrintedRegion *regions;
    PrintedValue *values;
    uint32_t *saved_cells; /* As PrintedValue.saved. */
    bool *has_cell;
    StatementList all, waits, loops; /* `loops` are those around the statement at hand. */
    uint32_t sites;
} FlowPrinter;

#define OUT(...) text_add(&printer->text, __VA_ARGS__)
#define VALUE(value) emit_flow_value(printer->arena, value)

static int kind_of(const Statement *access) {
    return access->action == DO_STORE ? 0 : access->action == DO_LOAD ? 1 : 2;
}
static FlowType type_moved(const Statement *access) {
    return access->action == DO_LOAD ? access->type : access->args[1]->type;
}

/* What has to be known beforehand */

static void note_access(FlowPrinter *printer, const Statement *access) {
    PrintedRegion *region = &printer->regions[access->subject];
    FlowRegionKind kind = printer->flow->regions.items[access->subject].kind;
    FlowType type = type_moved(access);
    region->is_punned |= region->type && region->type != type;
    region->type = type;
    region->kinds |= 1U << kind_of(access);
    if (!region->grain || flow_size(type) < region->grain) region->grain = flow_size(type);
    printer->code.waits |= kind == REGION_SHARED;
    printer->code.adds |= access->action == DO_ATOMIC && kind <= REGION_VALUE;
}

static void list_statements(FlowPrinter *printer, FlowBody body) {
    FLOW_EACH(statement, body) {
        PrintedValue *value = &printer->values[statement->id];
        value->first = (uint32_t)printer->all.count;
        // NOLINTNEXTLINE(bugprone-sizeof-expression)
        PUSH(printer->arena, printer->all, statement);
        for (int i = 0; i < 2; i++) list_statements(printer, statement->bodies[i]);
        value->last = (uint32_t)printer->all.count - 1;
        // NOLINTNEXTLINE(bugprone-sizeof-expression)
        if (flow_is_wait(statement->action)) PUSH(printer->arena, printer->waits, statement);
        if (flow_is_access(statement->action)) note_access(printer, statement);
        if (statement->action == DO_GET || statement->action == DO_SET)
            printer->has_cell[statement->subject] = true;
        printer->code.loops |= statement->action == DO_WHILE;
    }
}

/* A value that a loop uses, and that was set before the loop, is needed to the loop's end. */
static void extend_lives(FlowPrinter *printer, FlowBody body) {
    FLOW_EACH(statement, body) {
        bool is_loop = statement->action == DO_WHILE;
        for (int i = 0; i < 3; i++) {
            if (!statement->args[i] || statement->args[i]->action <= DO_INDEX) continue;
            PrintedValue *used = &printer->values[statement->args[i]->id],
                         own = printer->values[statement->id];
            uint32_t until = is_loop && used->first < own.first ? own.last + 1 : own.first;
            for (size_t depth = printer->loops.count; depth-- > 0;) {
                PrintedValue loop = printer->values[printer->loops.items[depth]->id];
                if (loop.first > used->first) until = loop.last + 1;
            }
            if (until > used->last) used->last = until;
        }
        // NOLINTNEXTLINE(bugprone-sizeof-expression)
        if (is_loop) PUSH(printer->arena, printer->loops, statement);
        for (int i = 0; i < 2; i++) extend_lives(printer, statement->bodies[i]);
        printer->loops.count -= is_loop;
    }
}

/* A parameter's member is loaded once for all threads. */
static bool is_hoisted(const FlowPrinter *printer, const Statement *load) {
    if (load->action != DO_LOAD || load->args[0]->action != DO_CONSTANT) return false;
    const FlowRegion *region = &printer->flow->regions.items[load->subject];
    int64_t offset = load->args[0]->integer;
    return region->kind == REGION_VALUE && region->plane < PLANE_ADJOINT && offset >= 0 &&
           offset % flow_size(load->type) == 0 && (size_t)offset + flow_size(load->type) <= region->bytes;
}

static bool outlasts(const FlowPrinter *printer, const Statement *value, const Statement *wait) {
    uint32_t at = printer->values[wait->id].first;
    return value->type && printer->values[value->id].first < at && at < printer->values[value->id].last &&
           !is_hoisted(printer, value);
}

static bool is_live(const Statement *wait, size_t cell) {
    return wait->live_cells[cell / 64] >> cell % 64 & 1;
}

static uint32_t take_scratch(FlowPrinter *printer, size_t bytes) {
    size_t start = printer->code.thread_bytes;
    printer->code.thread_bytes += size_round_up(bytes, 8);
    if (printer->code.thread_bytes >> 30)
        flow_refuse(printer->flow, printer->flow->place, "a thread's arrays are too large");
    return (uint32_t)start;
}

static void place_values(FlowPrinter *printer) {
    extend_lives(printer, printer->flow->body);
    FLOW_EACH(wait, printer->waits) {
        trap_poll(arena_trap(printer->arena));
        FLOW_EACH(value, printer->all) {
            uint32_t *saved = &printer->values[value->id].saved;
            if (!*saved && outlasts(printer, value, wait)) *saved = 1 + take_scratch(printer, 8);
        }
        for (size_t cell = 0; cell < printer->flow->cells.count; cell++)
            if (is_live(wait, cell) && !printer->saved_cells[cell])
                printer->saved_cells[cell] = 1 + take_scratch(printer, 8);
    }
}

static void place_regions(FlowPrinter *printer) {
    static const GridSlotKind kinds[] = {
        [REGION_SHARED] = SLOT_OF_BLOCK, [REGION_LOCAL] = SLOT_OF_THREAD, [REGION_TAPE] = SLOT_OF_TAPE};
    LIST(GridSlot) slots = {0};
    size_t on_stack = 0;
    for (size_t i = 0; i < printer->flow->regions.count; i++) {
        const FlowRegion *region = &printer->flow->regions.items[i];
        PrintedRegion *own = &printer->regions[i];
        if (!own->kinds) continue;
        own->slot = (uint32_t)slots.count;
        bool changes = region->stored || region->added;
        if (!printer->checks || !changes || region->kind == REGION_LOCAL) own->grain = 0;
        own->is_punned &= changes;
        for (uint32_t member = 0; member < region->members; member++)
            PUSH(printer->arena, slots,
                 (GridSlot){kinds[region->kind], region->name, region->buffer + member, region->plane,
                            region->bytes, own->grain, changes});
        if (region->kind != REGION_LOCAL) continue;
        own->on_stack = !printer->code.waits && region->bytes <= LARGEST_ON_STACK &&
                        (on_stack += region->bytes) <= ALL_ON_STACK;
        if (!own->on_stack) own->start = take_scratch(printer, region->bytes);
    }
    printer->code.slots = slots.items;
    printer->code.slot_count = slots.count;
}

/* Statements */

/* The type of an access. Volatile keeps accesses of different types in their order. */
static const char *qualified(const FlowPrinter *printer, uint32_t region, FlowType type) {
    const PrintedRegion *own = &printer->regions[region];
    return text_format(printer->arena, "%s%s%s", own->is_punned ? "volatile " : "",
                       own->on_stack ? "" : "GLOBAL ", emit_flow_type(type));
}

/* Prints an access's checks, and returns its pointer. */
static const char *print_place(FlowPrinter *printer, const Statement *access) {
    Arena *arena = printer->arena;
    const FlowRegion *region = &printer->flow->regions.items[access->subject];
    const PrintedRegion *own = &printer->regions[access->subject];
    uint32_t size = flow_size(type_moved(access)), place = access->place;
    bool tests = access->guarded || printer->checks;
    const char *offset = VALUE(access->args[0]), *slot = text_format(arena, "%u", own->slot),
               *start = text_format(arena, "r%u", access->subject),
               *bytes = text_format(arena, "n%u", access->subject);
    if (region->members > 1) {
        const char *member = text_format(arena, "(((%s >> %d) + 1) >> 1)", offset, FLOW_TAG_SHIFT - 1);
        if (tests)
            OUT("FAIL_IF((unsigned long)%s >= %u, GRID_FAULT_NULL, %u, 0, 0)\n", member, region->members,
                place);
        offset = text_format(arena, "(%s - (%s << %d))", offset, member, FLOW_TAG_SHIFT);
        slot = text_format(arena, "%s + %s", slot, member);
        start = text_format(arena, "HEAP(SLOT(%s)[SLOT_START])", slot);
        bytes = text_format(arena, "SLOT(%s)[SLOT_BYTES]", slot);
    }
    if (tests)
        OUT("FAIL_IF(%s < 0 || %s > %s - %u, GRID_FAULT_OUTSIDE, %u, %s, %s)\n", offset, offset, bytes, size,
            place, slot, offset);
    if (tests && region->kind != REGION_TAPE)
        OUT("FAIL_IF(%s & %u, GRID_FAULT_MISALIGNED, %u, %s, %s)\n", offset, size - 1, place, slot, offset);
    const char *pointer = text_format(arena, "(%s *)(%s + %s)",
                                      qualified(printer, access->subject, type_moved(access)), start, offset);
    if (!own->grain) return pointer;
    const Statement *value = access->action == DO_STORE ? access->args[1] : NULL;
    bool may_repeat = value && (!flow_is_real(value->type) || value->action == DO_CONSTANT);
    OUT("FAIL_IF((race = watch(SLOT(%s), %s, %u, %u, %d, %u, %d, %s, thread)), race, %u, %s, %s)\n", slot,
        offset, size, own->grain, kind_of(access), own->kinds, region->kind == REGION_SHARED,
        may_repeat ? text_format(arena, "*%s == %s", pointer, VALUE(value)) : "0", place, slot, offset);
    return pointer;
}

static void print_atomic(FlowPrinter *printer, const Statement *atomic, const char *pointer) {
    FlowType moved = type_moved(atomic);
    const char *type = emit_flow_type(moved), *value = VALUE(atomic->args[1]),
               *result = atomic->type ? text_format(printer->arena, "v%u = ", atomic->id) : "";
    if (printer->flow->regions.items[atomic->subject].kind == REGION_LOCAL)
        OUT("{ const %s old = %s*%s; *%s = %s; }\n", type, result, pointer, pointer,
            flow_is_real(moved) ? text_format(printer->arena, "old + %s", value)
                                : emit_flow_update(printer->arena, atomic));
    else if (flow_is_real(moved) && !atomic->type)
        OUT("ADD_REAL(%s, %s, %s);\n", type, pointer, value);
    else if (atomic->integer == ATOMIC_ADD)
        OUT("%sadd_%s(%s, %s);\n", result, type, pointer, value);
    else
        OUT("for (%s old = *%s, seen; (seen = %sswap_%s_if(%s, old, (%s)(%s))) != old;) old = seen;\n", type,
            pointer, result, type, pointer, type, emit_flow_update(printer->arena, atomic));
}

static const char *saved_at(const FlowPrinter *printer, FlowType type, uint32_t saved) {
    return text_format(printer->arena, "*(GLOBAL %s *)(own + %u)", emit_flow_type(type), saved - 1);
}

static void print_wait(FlowPrinter *printer, const Statement *wait) {
    static const char *const states[] = {"AT_BARRIER", "AT_WARP_BARRIER", "AT_BALLOT", "AT_SHUFFLE",
                                         "AT_UNSHUFFLE"};
    const Flow *flow = printer->flow;
    const char *field = flow_is_real(wait->type) ? "real" : "bits";
    for (size_t cell = 0; cell < flow->cells.count; cell++)
        if (is_live(wait, cell))
            OUT("%s = c%zu;\n", saved_at(printer, flow->cells.items[cell], printer->saved_cells[cell]), cell);
    const char *const fields[] = {"mask", field, "lane"};
    for (int i = 0; i < 3 && wait->args[i]; i++) OUT("self->%s = %s;\n", fields[i], VALUE(wait->args[i]));
    uint32_t site = ++printer->sites;
    OUT("self->state = %s, self->site = %u, self->place = %u;\ngoto next;\nsite_%u:;\n",
        states[wait->action - DO_BARRIER], site, wait->place, site);
    for (size_t cell = 0; cell < flow->cells.count; cell++)
        if (is_live(wait, cell))
            OUT("c%zu = %s;\n", cell, saved_at(printer, flow->cells.items[cell], printer->saved_cells[cell]));
    FLOW_EACH(value, printer->all)
    if (outlasts(printer, value, wait))
        OUT("v%u = %s;\n", value->id, saved_at(printer, value->type, printer->values[value->id].saved));
    if (wait->type) OUT("v%u = (%s)self->got_%s;\n", wait->id, emit_flow_type(wait->type), field);
}

static void print_division_check(FlowPrinter *printer, const Statement *division) {
    const char *a = VALUE(division->args[0]), *b = VALUE(division->args[1]);
    bool is_signed = division->action == DO_DIVIDE || division->action == DO_REMAINDER;
    OUT("FAIL_IF(%s == 0 || (%d && %s == -1 && %s == %s), GRID_FAULT_DIVISION, %u, 0, 0)\n", b, is_signed, b,
        a, division->type == FLOW_I64 ? "-9223372036854775807L - 1" : "-2147483647 - 1", division->place);
}

static void print_body(FlowPrinter *printer, FlowBody body);

static void print_control(FlowPrinter *printer, const Statement *control) {
    const char *condition = VALUE(control->args[0]);
    bool is_loop = control->action == DO_WHILE;
    OUT(is_loop ? "for (;;) {\n" : "if (%s) {\n", condition);
    print_body(printer, control->bodies[0]);
    if (is_loop) OUT("if (!%s) break;\n", condition);
    if (!is_loop && control->bodies[1].count) OUT("} else {\n");
    print_body(printer, control->bodies[1]);
    OUT("}\n");
}

static void print_statement(FlowPrinter *printer, const Statement *statement) {
    uint32_t id = statement->id;
    if (flow_is_division(statement->action) && !flow_is_real(statement->type) &&
        (statement->guarded || printer->checks))
        print_division_check(printer, statement);
    const char *pointer = flow_is_access(statement->action) ? print_place(printer, statement) : NULL;
    switch (statement->action) {
    case DO_GET: OUT("v%u = c%u;\n", id, statement->subject); break;
    case DO_SET: OUT("c%u = %s;\n", statement->subject, VALUE(statement->args[0])); break;
    case DO_LOAD: OUT("v%u = *%s;\n", id, pointer); break;
    case DO_STORE: OUT("*%s = %s;\n", pointer, VALUE(statement->args[1])); break;
    case DO_ATOMIC: print_atomic(printer, statement, pointer); break;
    case DO_TRAP: OUT("FAIL_IF(1, %d, %u, 0, 0)\n", (int)statement->integer, statement->place); break;
    case DO_IF:
    case DO_WHILE: print_control(printer, statement); break;
    default:
        if (flow_is_wait(statement->action))
            print_wait(printer, statement);
        else
            OUT("v%u = %s;\n", id, emit_flow_pure(printer->arena, statement, printer->checks));
    }
    if (printer->values[id].saved)
        OUT("%s = v%u;\n", saved_at(printer, statement->type, printer->values[id].saved), id);
}

static void print_body(FlowPrinter *printer, FlowBody body) {
    FLOW_EACH(statement, body) if (!is_hoisted(printer, statement)) print_statement(printer, statement);
}

/* The function */

static void print_common(FlowPrinter *printer) {

    for (uint32_t i = 0; i < printer->flow->regions.count; i++) {
        const FlowRegion *region = &printer->flow->regions.items[i];
        uint32_t slot = printer->regions[i].slot;
        if (!printer->regions[i].kinds) continue;
        if (region->kind == REGION_LOCAL)
            OUT("const long n%u = %zu;\n", i, region->bytes);
        else
            OUT("const long n%u = SLOT(%u)[SLOT_BYTES], s%u = SLOT(%u)[SLOT_START];\n", i, slot, i, slot);
        if (region->kind <= REGION_SHARED)
            OUT("GLOBAL char *const r%u = %s(s%u);\n", i,
                region->kind == REGION_SHARED ? "scratch + " : "HEAP", i);
    }
    FLOW_EACH(load, printer->all) {
        if (!is_hoisted(printer, load)) continue;
        const char *type = emit_flow_type(load->type);
        OUT("const %s v%u = *(GLOBAL %s *)(r%u + %s);\n", type, load->id, type, load->subject,
            VALUE(load->args[0]));
    }
}

static void print_variables(FlowPrinter *printer) {
    const Flow *flow = printer->flow;
    for (uint32_t i = 0; i < flow->regions.count; i++) {
        const PrintedRegion *own = &printer->regions[i];
        FlowType type = own->is_punned ? FLOW_I64 : own->type;
        if (own->on_stack)
            OUT("%s a%u[%zu];\nchar *const r%u = (char *)a%u;\n", emit_flow_type(type), i,
                flow->regions.items[i].bytes / flow_size(type) + 1, i, i);
        else if (own->kinds && flow->regions.items[i].kind == REGION_LOCAL)
            OUT("GLOBAL char *const r%u = own + %zu;\n", i, own->start);
        else if (own->kinds && flow->regions.items[i].kind == REGION_TAPE)
            OUT("GLOBAL char *const r%u = own + s%u;\n", i, i);
    }
    for (size_t cell = 0; cell < flow->cells.count; cell++)
        if (printer->has_cell[cell]) OUT("%s c%zu = 0;\n", emit_flow_type(flow->cells.items[cell]), cell);
    FLOW_EACH(value, printer->all)
    if (value->type && !is_hoisted(printer, value))
        OUT("%s v%u = 0;\n", emit_flow_type(value->type), value->id);
    if (printer->checks) OUT("int race;\n");
}

/* Integers start as zeros so that every run takes the same indices, and derivatives because they are summed.
 */
static void print_zeroing(FlowPrinter *printer) {
    for (uint32_t i = 0; i < printer->flow->regions.count; i++) {
        const FlowRegion *region = &printer->flow->regions.items[i];
        const PrintedRegion *own = &printer->regions[i];
        if (!own->kinds || region->kind != REGION_LOCAL ||
            (!region->plane && !own->is_punned && flow_is_real(own->type)))
            continue;
        FlowType type = own->is_punned ? FLOW_I64 : own->type;
        OUT("for (int i = 0; i < %zu; i++) ((%s *)r%u)[i] = 0;\n",
            (region->bytes + flow_size(type) - 1) / flow_size(type), qualified(printer, i, type), i);
    }
}

Text emit_flow(Flow *flow, bool for_gpu, bool checks, GridCode *code) {
    Arena *arena = flow->arena;
    FlowPrinter *printer = &(FlowPrinter){flow,
                                          arena,
                                          {.arena = arena},
                                          checks,
                                          .regions = NEW(arena, PrintedRegion, flow->regions.count),
                                          .values = NEW(arena, PrintedValue, flow->count),
                                          .saved_cells = NEW(arena, uint32_t, flow->cells.count),
                                          .has_cell = NEW(arena, bool, flow->cells.count)};
    list_statements(printer, flow->body);
    bool waits = printer->code.waits |= printer->waits.count > 0;
    printer->code.checks = checks;
    place_values(printer);
    place_regions(printer);
    OUT("#define WAITS %d\n#define CHECKS %d\n%s%s%s%s%s", waits, checks,
        for_gpu ? embedded_gpu_dialects : embedded_launch, embedded_grid_frame,
        for_gpu ? embedded_flow_gpu : embedded_flow_cpu, embedded_flow_watch, embedded_flow_blocks);
    bool is_apart = waits && for_gpu;
    OUT(is_apart ? "OPEN_TURN\n" : "OPEN_KERNEL\nOPEN_FRAME;\n");
    print_common(printer);
    if (!is_apart) OUT(waits ? "OPEN_TURNS\n" : "OPEN_THREADS\n");
    print_variables(printer);
    if (waits) OUT("switch (self->site) {\n");
    for (size_t site = 1; site <= printer->waits.count; site++) OUT("case %zu: goto site_%zu;\n", site, site);
    if (waits) OUT("}\n");
    print_zeroing(printer);
    print_body(printer, flow->body);
    if (waits) OUT("self->state = HAS_ENDED;\nnext:;\n");
    if (is_apart) OUT("}\nOPEN_KERNEL\nOPEN_FRAME;\nOPEN_TURNS\nTAKE_TURN;\n");
    OUT("%s\nCLOSE_KERNEL\n", waits ? "CLOSE_TURNS" : "CLOSE_THREADS");
    *code = printer->code;
    return printer->text;
}
