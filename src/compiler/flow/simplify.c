/* Carries the values of cells forward through a flow, and unrolls the loops that keep arrays out of cells. */
#include "compiler/flow/flow.h"

/* A loop is unrolled if it has at most so many turns, and they make at most so many statements. */
enum { MOST_TURNS = 64, MOST_UNROLLED = 6000, LARGEST_UNROLLED_ARRAY = 512 };

typedef struct {
    uint32_t cell;
    Statement *value;
} CellValue;

typedef LIST(CellValue) CellValues;

typedef struct {
    Flow *flow;
    Statement **known; /* By cell: the value that it holds, or NULL. */
    CellValues trail;  /* What `known` held before each change. */
    bool *is_small;    /* By tag: it is a short array of the thread. NULL if nothing is to be unrolled. */
    bool unrolled, found;
} Simplifier;

static void learn(Simplifier *pass, uint32_t cell, Statement *value) {
    if (pass->known[cell] == value) return;
    PUSH(pass->flow->arena, pass->trail, (CellValue){cell, pass->known[cell]});
    pass->known[cell] = value;
}

static void undo(Simplifier *pass, size_t mark) {
    while (pass->trail.count > mark) {
        CellValue old = pass->trail.items[--pass->trail.count];
        pass->known[old.cell] = old.value;
    }
}

static bool same(const Statement *a, const Statement *b) {
    return a == b || (a && b && a->action == DO_CONSTANT && b->action == DO_CONSTANT &&
                      a->integer == b->integer && a->real == b->real);
}

static void simplify_body(Simplifier *pass, FlowBody body);

/* After an `if`, a cell is known if both sides leave the same value in it. */
static void simplify_if(Simplifier *pass, const Statement *old) {
    Flow *flow = pass->flow;
    Statement *condition = flow_copy_of(old->args[0]);
    if (condition->action == DO_CONSTANT) {
        simplify_body(pass, old->bodies[!condition->integer]);
        return;
    }
    size_t mark = pass->trail.count;
    FlowScope scope = flow_open(flow, DO_IF, condition);
    simplify_body(pass, old->bodies[0]);
    CellValues merged = {0};
    for (size_t i = mark; i < pass->trail.count; i++) {
        uint32_t cell = pass->trail.items[i].cell;
        PUSH(flow->arena, merged, (CellValue){cell, pass->known[cell]});
    }
    undo(pass, mark);
    flow_else(flow, scope);
    simplify_body(pass, old->bodies[1]);
    flow_close(flow, scope);
    for (size_t i = 0; i < merged.count; i++)
        if (!same(merged.items[i].value, pass->known[merged.items[i].cell])) merged.items[i].value = NULL;
    for (size_t i = mark, end = pass->trail.count; i < end; i++) learn(pass, pass->trail.items[i].cell, NULL);
    for (size_t i = 0; i < merged.count; i++) learn(pass, merged.items[i].cell, merged.items[i].value);
}

static void forget(void *context, Statement *statement) {
    if (statement->action == DO_SET) learn(context, statement->subject, NULL);
}

static void find_indexed_array(void *context, Statement *statement) {
    Simplifier *pass = context;
    if (statement->action != DO_OFFSET || statement->args[0]->action != DO_CONSTANT) return;
    int64_t tag = flow_tag_of(statement->args[0]->integer);
    pass->found |= tag > 0 && tag <= pass->flow->tags && pass->is_small[tag];
}

static bool try_unrolling(Simplifier *pass, const Statement *old) {
    Flow *flow = pass->flow;
    pass->found = false;
    if (pass->is_small) flow_visit(old->bodies[1], find_indexed_array, pass);
    if (!pass->found) return false;
    size_t mark = pass->trail.count, length = flow->at->count;
    uint32_t first = flow->count;
    bool unrolled = pass->unrolled;
    for (int turn = 0; turn <= MOST_TURNS && flow->count - first < MOST_UNROLLED; turn++) {
        simplify_body(pass, old->bodies[0]);
        const Statement *condition = flow_copy_of(old->args[0]);
        if (condition->action != DO_CONSTANT) break;
        if (!condition->integer) return pass->unrolled = true;
        simplify_body(pass, old->bodies[1]);
    }
    undo(pass, mark);
    flow->at->count = length;
    flow->count = first;
    pass->unrolled = unrolled;
    return false;
}

/* The turn reads its cells again, since the reverse pass repeats turns without their conditions. */
static void simplify_while(Simplifier *pass, const Statement *old) {
    if (try_unrolling(pass, old)) return;
    Flow *flow = pass->flow;
    for (int i = 0; i < 2; i++) flow_visit(old->bodies[i], forget, pass);
    size_t mark = pass->trail.count;
    flow->place = old->place;
    FlowScope scope = flow_open(flow, DO_WHILE, NULL);
    simplify_body(pass, old->bodies[0]);
    undo(pass, mark);
    flow_begin_turn(flow, scope, flow_copy_of(old->args[0]));
    simplify_body(pass, old->bodies[1]);
    undo(pass, mark);
    flow_close(flow, scope);
}

static void simplify_body(Simplifier *pass, FlowBody body) {
    Flow *flow = pass->flow;
    FLOW_EACH(old, body) {
        flow->place = old->place;
        if (old->action == DO_IF) {
            simplify_if(pass, old);
        } else if (old->action == DO_WHILE) {
            simplify_while(pass, old);
        } else if (old->action == DO_GET && pass->known[old->subject]) {
            old->copy = pass->known[old->subject];
        } else {
            old->copy = flow_add(flow, flow_translate(flow, old));
            if (old->action == DO_GET) learn(pass, old->subject, old->copy);
            if (old->action == DO_SET) learn(pass, old->subject, old->copy->args[0]);
        }
    }
}

bool flow_simplify(Flow *flow, bool unroll) {
    Simplifier pass = {flow, .known = NEW(flow->arena, Statement *, flow->cells.count)};
    if (unroll) pass.is_small = NEW(flow->arena, bool, flow->tags + 1);
    for (size_t i = 0; unroll && i < flow->regions.count; i++) {
        const FlowRegion *region = &flow->regions.items[i];
        pass.is_small[region->tag] = region->kind == REGION_LOCAL && region->bytes <= LARGEST_UNROLLED_ARRAY;
    }
    simplify_body(&pass, flow_restart(flow));
    return pass.unrolled;
}
