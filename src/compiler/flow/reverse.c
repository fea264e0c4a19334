/* Reverse mode: a thread runs forward, and then through the transposes of its statements in reverse order.
 *
 * Outside loops, the values of the forward run are still at hand. A loop's turns are *replayed* one by one,
 * the last first, each just before its transpose. A replay stores nothing and waits for nobody. It needs:
 * - the cells at the turn's start. A counter is computed from the turn's number, and the others come from
 *   *checkpoints* on a stack. These thin out as the loop goes on, and the turns between two are run again, so
 *   the stack grows only with the logarithm of the number of turns;
 * - what the turn read from memory that changes, or from other lanes. The first run writes that to a *log*.
 *
 * Most of this is never needed. So the flow is built twice: first with everything, to let flow_prune find
 * which keys are read back, and then with only those. */
#include "compiler/flow/flow.h"

/* The gap to the next checkpoint grows by one turn for every 2^THINNING turns gone by. */
enum { THINNING = 9, CHECKPOINT_SLOT = 8 };

typedef enum { CELL_UNUSED, CELL_READ, CELL_COUNTER, CELL_CARRIED } LoopCellRole;

typedef struct {
    uint32_t cell, key;
    LoopCellRole role;
    Statement *step;           /* Of a counter: what a turn adds, as an old statement. */
    uint32_t step_cell;        /* If the loop itself computes that, the forward run leaves it here. Else 0. */
    Statement *first, *stride; /* The values at the loop's start. */
} LoopCell;

typedef struct {
    LIST(LoopCell) cells;
    uint32_t key;  /* Of the turn's number in a checkpoint. */
    int64_t frame; /* The bytes of a checkpoint, or 0 if none is needed. */
    Statement *turns;
} ReversedLoop;

typedef struct {
    Flow *flow;
    FlowActivity activity;
    size_t old_cells;
    uint32_t *shadows;
    bool *changes;                            /* By region: the kernel writes it. */
    bool *keeps;                              /* By region: a store need not clear its adjoint. */
    const bool *wanted;                       /* By key, or NULL for all. */
    uint32_t *keys;                           /* By id: the key of a logged value, or the first of a loop. */
    bool *matters;                            /* By id: it has a transpose. */
    uint32_t *value_adjoints, *cell_adjoints; /* Cells. */
    ReversedLoop **loops;
    uint32_t log, stack;   /* Regions. */
    uint32_t log_end, top; /* Cells: offsets into those. */
    int64_t log_slot;
} Reverser;

typedef struct {
    bool replays; /* It is not the first run. */
    bool in_loop;
    bool records; /* The transpose of this very copy follows. */
} CopyMode;

static bool is_wanted(const Reverser *pass, uint32_t key) {
    return key && (!pass->wanted || pass->wanted[key]);
}

static bool is_unrepeatable(const Reverser *pass, const Statement *old) {
    return old->type && (old->action == DO_LOAD ? pass->changes[old->subject]
                                                : old->action == DO_ATOMIC || flow_is_wait(old->action));
}

/* Gives out keys and adjoints. Returns whether anything in the body has a transpose. */
static bool prepare(Reverser *pass, FlowBody body) {
    Flow *flow = pass->flow;
    bool any = false;
    FLOW_EACH(old, body) {
        bool matters = pass->activity.values[old->id];
        if (matters) pass->value_adjoints[old->id] = flow_cell(flow, old->type);
        if (is_unrepeatable(pass, old)) pass->keys[old->id] = ++flow->keys;
        for (int i = 0; i < 2; i++) matters |= prepare(pass, old->bodies[i]);
        if (old->action == DO_SET) matters = pass->activity.cells[old->subject];
        if (old->action == DO_STORE || old->action == DO_ATOMIC)
            matters = flow->regions.items[old->subject].varies;
        any |= pass->matters[old->id] =
            matters || old->action == DO_BARRIER || old->action == DO_WARP_BARRIER;
    }
    return any;
}

static Statement *number(const Reverser *pass, int64_t value) {
    return flow_integer(pass->flow, FLOW_I64, value);
}

static void advance(Flow *flow, uint32_t cell, int64_t step) {
    flow_set(flow, cell, flow_step(flow, flow_get(flow, cell), step));
}

static void write_tape(Flow *flow, uint32_t region, Statement *offset, uint32_t key, Statement *value) {
    flow_add(flow,
             (Statement){DO_STORE, .subject = region, .key = key, .guarded = true, .args = {offset, value}});
}

static Statement *read_tape(Flow *flow, uint32_t region, Statement *offset, uint32_t key, FlowType type) {
    return flow_add(flow, (Statement){DO_LOAD, type, .subject = region, .key = key, .args = {offset}});
}

/* What a loop does with each cell */

typedef struct {
    const Reverser *pass;
    uint32_t *sets; /* By cell: how many statements set it. */
    bool *reads;    /* By cell. */
    bool *inside;   /* By id. */
    int64_t logged;
} LoopSurvey;

static void survey(void *context, Statement *old) {
    LoopSurvey *found = context;
    found->inside[old->id] = true;
    if (old->action == DO_SET) found->sets[old->subject]++;
    if (old->action == DO_GET) found->reads[old->subject] = true;
    found->logged += old->action != DO_WHILE && is_wanted(found->pass, found->pass->keys[old->id]);
}

static bool is_invariant(const LoopSurvey *found, const Statement *old, int depth) {
    if (!old || !found->inside[old->id]) return true;
    if (old->action == DO_GET) return !found->sets[old->subject];
    if (depth > 6 ||
        !(flow_is_pure(old->action) || (old->action == DO_LOAD && !found->pass->changes[old->subject])))
        return false;
    for (int i = 0; i < 3; i++)
        if (!is_invariant(found, old->args[i], depth + 1)) return false;
    return true;
}

/* What every turn adds to an integer cell, if that is the same each time. */
static Statement *step_of(const LoopSurvey *found, FlowBody turn, uint32_t cell) {
    FLOW_EACH(old, turn) {
        if (old->action != DO_SET || old->subject != cell) continue;
        Statement *sum = old->args[0];
        if (found->sets[cell] > 1 || sum->action != DO_ADD || sum->type <= FLOW_BOOL ||
            flow_is_real(sum->type))
            return NULL;
        const Statement *before = sum->args[0];
        bool counts = before->action == DO_GET && before->subject == cell && found->inside[before->id];
        return counts && is_invariant(found, sum->args[1], 0) ? sum->args[1] : NULL;
    }
    return NULL;
}

static ReversedLoop *plan_loop(Reverser *pass, const Statement *old) {
    Flow *flow = pass->flow;
    Arena *scratch = arena_create(arena_trap(flow->arena));
    LoopSurvey found = {pass, NEW(scratch, uint32_t, pass->old_cells), NEW(scratch, bool, pass->old_cells),
                        .inside = NEW(scratch, bool, flow->count)};
    for (int i = 0; i < 2; i++) flow_visit(old->bodies[i], survey, &found);
    ReversedLoop *loop = NEW(flow->arena, ReversedLoop, 1);
    bool is_first = !pass->keys[old->id];
    if (is_first) pass->keys[old->id] = flow->keys + 1;
    uint32_t key = loop->key = pass->keys[old->id];
    for (uint32_t cell = 0; cell < pass->old_cells; cell++) {
        if (!found.reads[cell]) continue;
        LoopCell use = {cell, ++key, found.sets[cell] ? CELL_CARRIED : CELL_READ,
                        .step = found.sets[cell] ? step_of(&found, old->bodies[1], cell) : NULL};
        if (use.step) use.role = CELL_COUNTER;
        PUSH(flow->arena, loop->cells, use);
    }
    /* The end of the log is a counter if every turn logs the same. */
    int64_t always = 0;
    FLOW_EACH(inner, old->bodies[1])
    always += inner->action != DO_WHILE && is_wanted(pass, pass->keys[inner->id]);
    LoopCell log = {pass->log_end, ++key, CELL_CARRIED, .step = NULL};
    if (always == found.logged) log.role = CELL_COUNTER, log.step = number(pass, always * pass->log_slot);
    if (found.logged) PUSH(flow->arena, loop->cells, log);
    if (is_first) flow->keys = key;
    for (LoopCell *use = loop->cells.items; use < loop->cells.items + loop->cells.count; use++) {
        if (use->role == CELL_CARRIED && !is_wanted(pass, use->key)) use->role = CELL_UNUSED;
        if (use->role == CELL_CARRIED) loop->frame += loop->frame ? CHECKPOINT_SLOT : 2 * CHECKPOINT_SLOT;
        if (use->step && use->step->action > DO_INDEX && found.inside[use->step->id])
            use->step_cell = flow_cell(flow, use->step->type);
    }
    arena_clear(scratch);
    return loop;
}

/* Checkpoints */

/* Pushes a checkpoint for a turn, or with `turn` NULL restores the topmost. Returns its turn. */
static Statement *move_checkpoint(const Reverser *pass, const ReversedLoop *loop, Statement *turn) {
    Flow *flow = pass->flow;
    Statement *start = flow_step(flow, flow_get(flow, pass->top), turn ? 0 : -loop->frame);
    int64_t offset = 0;
    for (const LoopCell *use = loop->cells.items; use < loop->cells.items + loop->cells.count; use++) {
        if (use->role != CELL_CARRIED) continue;
        Statement *at = flow_step(flow, start, offset += CHECKPOINT_SLOT);
        if (turn)
            write_tape(flow, pass->stack, at, use->key, flow_get(flow, use->cell));
        else
            flow_set(flow, use->cell,
                     read_tape(flow, pass->stack, at, use->key, flow->cells.items[use->cell]));
    }
    if (!turn) return read_tape(flow, pass->stack, start, loop->key, FLOW_I64);
    write_tape(flow, pass->stack, start, loop->key, turn);
    advance(flow, pass->top, loop->frame);
    return turn;
}

/* Takes a checkpoint if the turn is the one in the cell `next`, and chooses the one after it. The run began
 * at `first`, and must have a checkpoint at `last` if that is not NULL. */
static void offer_checkpoint(const Reverser *pass, const ReversedLoop *loop, Statement *turn, uint32_t next,
                             Statement *first, Statement *last) {
    Flow *flow = pass->flow;
    FlowScope scope = flow_open(flow, DO_IF, flow_binary(flow, DO_EQUAL, turn, flow_get(flow, next)));
    move_checkpoint(pass, loop, turn);
    Statement *gone = flow_binary(flow, DO_SUBTRACT, turn, first),
              *gap = flow_step(flow, flow_binary(flow, DO_SHIFT_RIGHT, gone, number(pass, THINNING)), 1),
              *later = flow_binary(flow, DO_ADD, turn, gap);
    flow_set(flow, next,
             last ? flow_select(flow, flow_binary(flow, DO_LESS, later, last), later, last) : later);
    flow_close(flow, scope);
}

static void set_counters(Flow *flow, const ReversedLoop *loop, Statement *turn) {
    for (const LoopCell *use = loop->cells.items; use < loop->cells.items + loop->cells.count; use++) {
        if (use->role != CELL_COUNTER) continue;
        Statement *gone =
            flow_binary(flow, DO_MULTIPLY, flow_cast(flow, DO_CONVERT, use->first->type, turn), use->stride);
        flow_set(flow, use->cell, flow_binary(flow, DO_ADD, use->first, gone));
    }
}

/* The forward runs */

static void copy_body(Reverser *pass, FlowBody body, CopyMode mode);

static Statement *copy_statement(const Reverser *pass, const Statement *old, CopyMode mode) {
    Flow *flow = pass->flow;
    uint32_t key = pass->keys[old->id];
    bool is_logged = mode.in_loop && is_wanted(pass, key);
    bool runs = !mode.replays || (!key && old->action <= DO_LOAD);
    Statement *value = runs ? flow_add(flow, flow_translate(flow, old)) : NULL;
    if (!is_logged) return value || !old->type ? value : flow_integer(flow, old->type, 0);
    Statement *end = flow_get(flow, pass->log_end);
    if (mode.replays)
        value = read_tape(flow, pass->log, end, key, old->type);
    else
        write_tape(flow, pass->log, end, key, value);
    advance(flow, pass->log_end, pass->log_slot);
    return value;
}

static void copy_loop(Reverser *pass, Statement *old, CopyMode mode) {
    Flow *flow = pass->flow;
    ReversedLoop none = {0}, *loop = &none;
    if (mode.records && pass->matters[old->id]) loop = pass->loops[old->id] = plan_loop(pass, old);
    LoopCell *uses = loop->cells.items;
    uint32_t turns = flow_cell(flow, FLOW_I64), next = flow_cell(flow, FLOW_I64);
    for (size_t i = 0; i < loop->cells.count; i++) uses[i].first = flow_get(flow, uses[i].cell);
    flow_set(flow, turns, number(pass, 0));
    flow_set(flow, next, number(pass, 0));
    mode = (CopyMode){mode.replays, .in_loop = true};
    FlowScope scope = flow_open(flow, DO_WHILE, NULL);
    copy_body(pass, old->bodies[0], mode);
    flow_begin_turn(flow, scope, flow_copy_of(old->args[0]));
    if (loop->frame) offer_checkpoint(pass, loop, flow_get(flow, turns), next, number(pass, 0), NULL);
    copy_body(pass, old->bodies[1], mode);
    for (size_t i = 0; i < loop->cells.count; i++)
        if (uses[i].step_cell) flow_set(flow, uses[i].step_cell, uses[i].step->copy);
    advance(flow, turns, 1);
    flow_close(flow, scope);
    loop->turns = flow_get(flow, turns);
    for (size_t i = 0; i < loop->cells.count; i++)
        uses[i].stride = uses[i].step_cell ? flow_get(flow, uses[i].step_cell) : flow_copy_of(uses[i].step);
}

static void copy_body(Reverser *pass, FlowBody body, CopyMode mode) {
    Flow *flow = pass->flow;
    FLOW_EACH(old, body) {
        flow->place = old->place;
        if (old->action == DO_WHILE) {
            copy_loop(pass, old, mode);
        } else if (old->action == DO_IF) {
            FlowScope scope = flow_open(flow, DO_IF, flow_copy_of(old->args[0]));
            for (int i = 0; i < 2; i++, flow_else(flow, scope)) copy_body(pass, old->bodies[i], mode);
            flow_close(flow, scope);
        } else {
            old->copy = copy_statement(pass, old, mode);
        }
    }
}

/* The transposes */

static void clear(Flow *flow, uint32_t cell) {
    flow_set(flow, cell, flow_real(flow, flow->cells.items[cell], -0.0));
}

static void add_to(Flow *flow, uint32_t cell, Statement *term) {
    term = flow_cast(flow, DO_CONVERT, flow->cells.items[cell], term);
    flow_set(flow, cell, flow_binary(flow, DO_ADD, flow_get(flow, cell), term));
}

static void pass_back(const Reverser *pass, const Statement *old, Statement *term) {
    if (term && pass->activity.values[old->id]) add_to(pass->flow, pass->value_adjoints[old->id], term);
}

static void transpose_access(const Reverser *pass, const Statement *old, Statement *adjoint) {
    Flow *flow = pass->flow;
    Statement *offset = flow_copy_of(old->args[0]);
    Statement access = {DO_LOAD, .subject = pass->shadows[old->subject], .guarded = old->guarded,
                        .args = {offset}};
    if (old->action == DO_LOAD) {
        /* All threads add to the adjoint of a parameter, so each 4 bytes of it have a double. */
        if (flow->regions.items[old->subject].kind == REGION_VALUE) {
            access.args[0] = flow_binary(flow, DO_ADD, offset, offset);
            adjoint = flow_cast(flow, DO_CONVERT, FLOW_F64, adjoint);
        }
        access.action = DO_ATOMIC;
        access.args[1] = adjoint;
        flow_add(flow, access);
        return;
    }
    access.type = old->args[1]->type;
    pass_back(pass, old->args[1], flow_add(flow, access));
    if (old->action == DO_ATOMIC || pass->keeps[old->subject]) return;
    access.action = DO_STORE;
    access.args[1] = flow_integer(flow, access.type, 0);
    access.type = FLOW_VOID;
    flow_add(flow, access);
}

static void transpose_statement(const Reverser *pass, const Statement *old) {
    Flow *flow = pass->flow;
    Statement like = flow_translate(flow, old);
    Statement *adjoint =
        pass->activity.values[old->id] ? flow_get(flow, pass->value_adjoints[old->id]) : NULL;
    if (flow_is_access(old->action)) {
        transpose_access(pass, old, adjoint);
    } else if (old->action == DO_SET) {
        pass_back(pass, old->args[0], flow_get(flow, pass->cell_adjoints[old->subject]));
        clear(flow, pass->cell_adjoints[old->subject]);
    } else if (!adjoint) {
        flow_add(flow, like);
    } else if (old->action == DO_GET) {
        add_to(flow, pass->cell_adjoints[old->subject], adjoint);
    } else if (old->action == DO_SHUFFLE) {
        like.action = DO_UNSHUFFLE;
        like.args[1] = adjoint;
        pass_back(pass, old->args[1], flow_add(flow, like));
    } else {
        for (int i = 0; i < 3; i++)
            if (old->args[i] && pass->activity.values[old->args[i]->id])
                pass_back(pass, old->args[i], flow_slope(flow, old, i, adjoint, old->copy, like.args));
    }
}

/* Brings the carried cells to the start of a turn, from the last checkpoint before it. That turn's own
 * checkpoint is then dropped. */
static void seek_turn(Reverser *pass, const Statement *old, const ReversedLoop *loop, Statement *goal) {
    Flow *flow = pass->flow;
    CopyMode mode = {.replays = true, .in_loop = true};
    uint32_t turn = flow_cell(flow, FLOW_I64), next = flow_cell(flow, FLOW_I64);
    Statement *first = move_checkpoint(pass, loop, NULL);
    flow_set(flow, turn, first);
    flow_set(flow, next, flow_step(flow, first, 1));
    FlowScope scope = flow_open(flow, DO_WHILE, NULL);
    flow_begin_turn(flow, scope, flow_binary(flow, DO_LESS, flow_get(flow, turn), goal));
    set_counters(flow, loop, flow_get(flow, turn));
    for (int i = 2; i-- > 0;) copy_body(pass, old->bodies[i], mode);
    advance(flow, turn, 1);
    offer_checkpoint(pass, loop, flow_get(flow, turn), next, first, goal);
    flow_close(flow, scope);
    advance(flow, pass->top, -loop->frame);
}

static void transpose_body(Reverser *pass, FlowBody body);

static void transpose_loop(Reverser *pass, const Statement *old) {
    Flow *flow = pass->flow;
    const ReversedLoop *loop = pass->loops[old->id];
    for (const LoopCell *use = loop->cells.items; use < loop->cells.items + loop->cells.count; use++)
        if (use->role == CELL_READ) flow_set(flow, use->cell, use->first);
    uint32_t left = flow_cell(flow, FLOW_I64);
    flow_set(flow, left, loop->turns);
    FlowScope scope = flow_open(flow, DO_WHILE, NULL);
    flow_begin_turn(flow, scope, flow_binary(flow, DO_LESS, number(pass, 0), flow_get(flow, left)));
    advance(flow, left, -1);
    Statement *turn = flow_get(flow, left);
    if (loop->frame) seek_turn(pass, old, loop, turn);
    set_counters(flow, loop, turn);
    copy_body(pass, old->bodies[1], (CopyMode){true, true, true});
    transpose_body(pass, old->bodies[1]);
    flow_close(flow, scope);
}

static void transpose_body(Reverser *pass, FlowBody body) {
    Flow *flow = pass->flow;
    FLOW_EACH(old, body) if (pass->activity.values[old->id]) clear(flow, pass->value_adjoints[old->id]);
    for (size_t at = body.count; at-- > 0;) {
        const Statement *old = body.items[at];
        flow->place = old->place;
        if (!pass->matters[old->id]) continue;
        if (old->action == DO_WHILE) {
            transpose_loop(pass, old);
        } else if (old->action == DO_IF) {
            FlowScope scope = flow_open(flow, DO_IF, flow_copy_of(old->args[0]));
            for (int i = 0; i < 2; i++, flow_else(flow, scope)) transpose_body(pass, old->bodies[i]);
            flow_close(flow, scope);
        } else {
            transpose_statement(pass, old);
        }
    }
}

/* The whole */

/* A store in a loop counts twice. */
static void count_stores(FlowBody body, uint32_t *stores, uint32_t weight) {
    FLOW_EACH(old, body) {
        if (old->action == DO_STORE || old->action == DO_ATOMIC) stores[old->subject] += weight;
        for (int i = 0; i < 2; i++)
            count_stores(old->bodies[i], stores, old->action == DO_WHILE ? 2 : weight);
    }
}

static void widen_log(void *context, Statement *old) {
    Reverser *pass = context;
    if (flow_size(old->type) > pass->log_slot && is_wanted(pass, pass->keys[old->id]))
        pass->log_slot = flow_size(old->type);
}

static void build(Reverser *pass, FlowBody old) {
    Flow *flow = pass->flow;
    pass->log_slot = sizeof(float);
    flow_visit(old, widen_log, pass);
    flow_restart(flow);
    flow_set(flow, pass->log_end, number(pass, 0));
    flow_set(flow, pass->top, number(pass, 0));
    copy_body(pass, old, (CopyMode){.records = true});
    for (size_t cell = 0; cell < pass->old_cells; cell++)
        if (pass->activity.cells[cell]) clear(flow, pass->cell_adjoints[cell]);
    transpose_body(pass, old);
}

void flow_reverse(Flow *flow) {
    Arena *arena = flow->arena;
    size_t regions = flow->regions.count;
    Reverser pass = {flow,
                     .old_cells = flow->cells.count,
                     .changes = NEW(arena, bool, regions),
                     .keeps = NEW(arena, bool, regions),
                     .keys = NEW(arena, uint32_t, flow->count),
                     .matters = NEW(arena, bool, flow->count),
                     .value_adjoints = NEW(arena, uint32_t, flow->count),
                     .cell_adjoints = NEW(arena, uint32_t, flow->cells.count),
                     .loops = NEW(arena, ReversedLoop *, flow->count)};
    uint32_t *stores = NEW(arena, uint32_t, regions);
    count_stores(flow->body, stores, 1);
    for (size_t i = 0; i < regions; i++) {
        FlowRegion *region = &flow->regions.items[i];
        pass.changes[i] = stores[i];
        /* Nothing reads the adjoint of what was there before such a store. */
        pass.keeps[i] = stores[i] == 1 && !region->loaded && !region->varies;
        region->is_output = false;
    }
    pass.activity = flow_find_activity(flow);
    pass.shadows = flow_add_shadows(flow, PLANE_ADJOINT);
    for (size_t i = 0; i < regions; i++) {
        FlowRegion *shadow = &flow->regions.items[pass.shadows[i]];
        if (pass.shadows[i] && shadow->kind == REGION_VALUE) shadow->layout = NULL, shadow->bytes *= 2;
    }
    pass.log = flow_region(flow, (FlowRegion){REGION_TAPE, .name = "log"});
    pass.stack = flow_region(flow, (FlowRegion){REGION_TAPE, .name = "stack"});
    pass.log_end = flow_cell(flow, FLOW_I64);
    pass.top = flow_cell(flow, FLOW_I64);
    for (size_t cell = 0; cell < pass.old_cells; cell++)
        if (pass.activity.cells[cell]) pass.cell_adjoints[cell] = flow_cell(flow, flow->cells.items[cell]);
    FlowBody old = flow->body;
    prepare(&pass, old);
    build(&pass, old);
    pass.wanted = flow_prune(flow);
    build(&pass, old);
    flow_simplify(flow, false);
    flow_prune(flow);
}
