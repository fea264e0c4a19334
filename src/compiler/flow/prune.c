/* Removes the statements that no output depends on.
 *
 * Cells are followed backwards through the control, since one cell often holds unrelated values in turn. The
 * walk is repeated until nothing more turns out to be live. */
#include "compiler/flow/flow.h"

typedef struct {
    Flow *flow;
    Arena *scratch;
    size_t words;           /* In a set of cells. */
    uint64_t **at_loops;    /* By id: the cells that are live at the top of a loop. */
    LIST(uint64_t *) spare; /* A set for each depth. */
    bool *keys;
    bool bound, changed;
} FlowPruner;

static void switch_on(FlowPruner *pass, bool *flag) {
    pass->changed |= !*flag;
    *flag = true;
}

static bool has_effect(const FlowPruner *pass, const Statement *statement, const uint64_t *cells) {
    if (statement->action == DO_SET) return cells[statement->subject / 64] >> statement->subject % 64 & 1;
    if (statement->action != DO_STORE && statement->action != DO_ATOMIC)
        return statement->action == DO_COPY || statement->action == DO_CLEAR ||
               (statement->action >= DO_TRAP && statement->action <= DO_WARP_BARRIER);
    if (!pass->bound) return true;
    const FlowRegion *region = &pass->flow->regions.items[statement->subject];
    return statement->key ? pass->keys[statement->key] : region->is_output || region->loaded;
}

static void note_access(FlowPruner *pass, const Statement *access) {
    FlowRegion *region = &pass->flow->regions.items[access->subject];
    if (access->action == DO_STORE) region->stored = true;
    if (access->action == DO_ATOMIC) region->added = true;
    if (access->action == DO_LOAD && access->key) switch_on(pass, &pass->keys[access->key]);
    if (access->action == DO_LOAD || (access->action == DO_ATOMIC && access->type))
        switch_on(pass, &region->loaded);
}

static bool unite(const FlowPruner *pass, uint64_t *cells, const uint64_t *more) {
    uint64_t news = 0;
    for (size_t i = 0; i < pass->words; i++) {
        news |= more[i] & ~cells[i];
        cells[i] |= more[i];
    }
    return news;
}

static bool mark_body(FlowPruner *pass, FlowBody body, uint64_t *cells, size_t depth);

static bool mark_control(FlowPruner *pass, Statement *statement, uint64_t *cells, size_t depth) {
    if (depth == pass->spare.count)
        PUSH(pass->scratch, pass->spare, NEW(pass->scratch, uint64_t, pass->words));
    uint64_t *other = memcpy(pass->spare.items[depth], cells, pass->words * sizeof *cells);
    if (statement->action == DO_IF) {
        bool any = mark_body(pass, statement->bodies[0], cells, depth + 1);
        any |= mark_body(pass, statement->bodies[1], other, depth + 1);
        unite(pass, cells, other);
        return any;
    }
    uint64_t **top = &pass->at_loops[statement->id];
    if (!*top) *top = NEW(pass->scratch, uint64_t, pass->words);
    unite(pass, other, *top);
    if (!mark_body(pass, statement->bodies[1], other, depth + 1)) return false;
    unite(pass, cells, other);
    statement->args[0]->live = true;
    mark_body(pass, statement->bodies[0], cells, depth + 1);
    pass->changed |= unite(pass, *top, cells);
    return true;
}

/* `cells` are those that are live after the body, and then before it. Returns whether any statement is. */
static bool mark_body(FlowPruner *pass, FlowBody body, uint64_t *cells, size_t depth) {
    bool any = false;
    for (size_t i = body.count; i-- > 0;) {
        Statement *statement = body.items[i];
        bool is_control = statement->action == DO_IF || statement->action == DO_WHILE;
        statement->live |=
            is_control ? mark_control(pass, statement, cells, depth) : has_effect(pass, statement, cells);
        if (!statement->live) continue;
        any = true;
        for (int arg = 0; arg < 3; arg++)
            if (statement->args[arg]) statement->args[arg]->live = true;
        if (flow_is_wait(statement->action))
            statement->live_cells = arena_copy(pass->flow->arena, cells, pass->words, sizeof *cells);
        uint64_t bit = (uint64_t)1 << statement->subject % 64;
        if (statement->action == DO_SET) cells[statement->subject / 64] &= ~bit;
        if (statement->action == DO_GET) cells[statement->subject / 64] |= bit;
        if (pass->bound && flow_is_access(statement->action)) note_access(pass, statement);
    }
    return any;
}

static void sweep(FlowBody *body) {
    size_t kept = 0;
    FLOW_EACH(statement, *body) {
        if (!statement->live) continue;
        for (int i = 0; i < 2; i++) sweep(&statement->bodies[i]);
        body->items[kept++] = statement;
    }
    body->count = kept;
}

static void reset(void *context, Statement *statement) {
    FlowPruner *pass = context;
    statement->live = false;
    if (flow_is_access(statement->action) && statement->args[0]->type == FLOW_POINTER) pass->bound = false;
}

bool *flow_prune(Flow *flow) {
    FlowPruner pass = {flow, arena_create(arena_trap(flow->arena)), flow->cells.count / 64 + 1,
                       .keys = NEW(flow->arena, bool, flow->keys + 1), .bound = true};
    pass.at_loops = NEW(pass.scratch, uint64_t *, flow->count);
    flow_visit(flow->body, reset, &pass);
    for (size_t i = 0; i < flow->regions.count; i++) {
        FlowRegion *region = &flow->regions.items[i];
        region->loaded = region->stored = region->added = false;
    }
    do {
        pass.changed = false;
        mark_body(&pass, flow->body, NEW(pass.scratch, uint64_t, pass.words), 0);
    } while (pass.changed);
    sweep(&flow->body);
    arena_clear(pass.scratch);
    return pass.keys;
}
