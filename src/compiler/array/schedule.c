/* The steps of an array program: a launch for each stored array, and the turns of its loops. */
#include "compiler/array/kernels.h"

static void launch(ArrayDraft *draft, ArrayJob job, Array a, uint32_t buffer) {
    const ArrayNode *node = array_node(draft->arrays, a);
    if (job == JOB_COPY && node->kind == ARRAY_UNSET) return;
    if (job == JOB_COPY || !product_is_large(draft->arrays, node) || !product_launch(draft, a, buffer)) {
        ArrayKernel kernel = nest_arrange(draft, job, a, buffer);
        print_launch(draft, &kernel);
    }
    arena_clear(draft->scratch);
}

static size_t add_step(ArrayDraft *draft, ArrayOrder order, Expr size, uint32_t buffer) {
    ArrayStep step = {order, .size = size.id ? sizes_add(&draft->sizes, size) : ARRAY_ABSENT,
                      .buffer = buffer ? memory_touch(draft, buffer) : ARRAY_ABSENT};
    PUSH(draft->arena, draft->steps, step);
    return draft->steps.count - 1;
}

/* What was found of entries holds only while the same arrays are stored. */
static void forget_entries(ArrayDraft *draft) {
    Arena *arena = draft->entries.asked.arena;
    arena_clear(arena);
    draft->entries = (Entries){draft->arrays, draft->stored, .asked.arena = arena};
}

/* A writing takes over the buffer of a base that nothing else reads. */
static uint32_t buffer_for_writing(ArrayDraft *draft, Array a) {
    const ArrayNode *node = array_node(draft->arrays, a),
                    *base = array_node(draft->arrays, node->args[WRITE_BASE]);
    uint32_t id = node->args[WRITE_BASE].id;
    if (draft->stored[id] && draft->uses[id] == 1 && base->operands && array_depth(base) == array_depth(node))
        return draft->buffer_of[id];
    uint32_t buffer = memory_new(draft, a);
    launch(draft, JOB_COPY, node->args[WRITE_BASE], buffer);
    return buffer;
}

static void schedule_loop(ArrayDraft *draft, const ArrayLoop *loop, const bool *live, uint32_t *buffers);

/* Nodes with no uses are left to whoever took those away. */
static void schedule_scope(ArrayDraft *draft, const FusedScope *scope) {
    uint32_t **results = NEW(draft->arena, uint32_t *, scope->loops.count);
    forget_entries(draft);
    for (const Array *a = scope->nodes.items; a < scope->nodes.items + scope->nodes.count; a++) {
        const ArrayNode *node = array_node(draft->arrays, *a);
        bool is_given = node->kind == ARRAY_INPUT || node->kind == ARRAY_CARRY || node->kind == ARRAY_UNSET;
        if (!draft->stored[a->id] || !draft->uses[a->id] || is_given) continue;
        size_t loop = 0;
        if (node->kind == ARRAY_LOOP || node->kind == ARRAY_RESULT)
            while (scope->loops.items[loop].loop.id != (node->loop ? a : node->args)->id) loop++;
        if (node->kind == ARRAY_LOOP) {
            results[loop] = NEW(draft->arena, uint32_t, node->loop->count);
            schedule_loop(draft, node->loop, scope->loops.items[loop].live, results[loop]);
        } else if (node->kind == ARRAY_RESULT) {
            /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): its loop has come before it. */
            draft->buffer_of[a->id] = results[loop][node->detail];
        } else if (node->kind == ARRAY_MEASURE) {
            add_step(draft, ORDER_MEASURE, node->expr, memory_of(draft, node->args[0]));
        } else {
            uint32_t buffer =
                node->kind == ARRAY_WRITE ? buffer_for_writing(draft, *a) : memory_new(draft, *a);
            launch(draft, JOB_COMPUTE, *a, buffer);
            draft->buffer_of[a->id] = buffer;
        }
    }
}

/* How a variable gets its next value at the end of a turn: by writings in place, or else by a copy. */
typedef struct {
    const Carry *carry;
    uint32_t buffer;
    ArrayList writings; /* From the last to the first. */
    bool is_pending, is_safe;
    LIST(uint32_t) held; /* Where its operands have been saved, once it is safe. */
} Update;

static void find_writings(ArrayDraft *draft, Update *update) {
    const ArrayNode *variable = array_node(draft->arrays, update->carry->variable);
    Array a = update->carry->next;
    for (const ArrayNode *node; (node = array_node(draft->arrays, a))->kind == ARRAY_WRITE &&
                                draft->uses[a.id] == 1 && array_depth(node) == array_depth(variable);
         a = node->args[WRITE_BASE])
        PUSH(draft->arena, update->writings, a);
    if (a.id != update->carry->variable.id) update->writings.count = 0;
    for (size_t i = 0; i < update->writings.count; i++) draft->uses[update->writings.items[i].id] = 0;
    update->is_pending = update->carry->next.id != update->carry->variable.id;
}

/* The arrays that an update reads. */
static ArrayList operands_of(const ArrayDraft *draft, const Update *update) {
    ArrayList operands = {0};
    if (!update->writings.count) PUSH(draft->scratch, operands, update->carry->next);
    for (size_t i = 0; i < update->writings.count; i++) {
        const ArrayNode *node = array_node(draft->arrays, update->writings.items[i]);
        for (uint32_t j = WRITE_VALUES; j < node->operands; j++)
            PUSH(draft->scratch, operands, node->args[j]);
    }
    return operands;
}

/* Whether a kernel for `root` would load the variable. With `elsewhere`, only loads at other places than the
 * one that is being computed count. */
static bool loads_variable(const ArrayDraft *draft, Array root, Array variable, bool elsewhere) {
    Interner seen = {.arena = draft->scratch};
    intern(&seen, (uint32_t[]){root.id, !elsewhere}, 2 * sizeof(uint32_t));
    for (size_t next = 0; next < seen.keys.count; next++) {
        const uint32_t *key = seen.keys.items[next].bytes;
        const ArrayNode *node = array_node(draft->arrays, (Array){key[0]});
        if (key[0] == variable.id && key[1]) return true;
        for (uint32_t i = 0; !draft->stored[key[0]] && key[0] > variable.id && i < node->operands; i++)
            intern(&seen, (uint32_t[]){node->args[i].id, key[1] || node->kind != ARRAY_APPLY},
                   2 * sizeof(uint32_t));
    }
    return false;
}

static bool reads(const ArrayDraft *draft, const Update *reader, const Update *written) {
    if (!reader->is_pending || reader->is_safe) return false;
    ArrayList operands = operands_of(draft, reader);
    bool found = false;
    for (size_t i = 0; !found && i < operands.count; i++)
        found = loads_variable(draft, operands.items[i], written->carry->variable,
                               reader == written && !reader->writings.count);
    arena_clear(draft->scratch);
    return found;
}

/* Saves what an update reads, so that variables may change before it runs. */
static void make_safe(ArrayDraft *draft, Update *update) {
    ArrayList operands = operands_of(draft, update);
    Array *copy = arena_copy(draft->arena, operands.items, operands.count, sizeof *copy);
    for (size_t i = 0; i < operands.count; i++) {
        uint32_t buffer = array_node(draft->arrays, copy[i])->depths ? memory_new(draft, copy[i]) : 0;
        if (buffer) launch(draft, JOB_COPY, copy[i], buffer);
        PUSH(draft->arena, update->held, buffer);
    }
    update->is_safe = true;
}

static void run_update(ArrayDraft *draft, Update *update) {
    ArrayList operands = operands_of(draft, update);
    Array *copy = arena_copy(draft->arena, operands.items, operands.count, sizeof *copy);
    uint32_t *buffers = NEW(draft->arena, uint32_t, operands.count);
    bool *stored = NEW(draft->arena, bool, operands.count);
    for (size_t i = 0; i < update->held.count; i++) {
        buffers[i] = draft->buffer_of[copy[i].id];
        stored[i] = draft->stored[copy[i].id];
        if (!update->held.items[i]) continue;
        draft->buffer_of[copy[i].id] = update->held.items[i];
        draft->stored[copy[i].id] = true;
    }
    if (update->is_safe) forget_entries(draft);
    if (!update->writings.count) launch(draft, JOB_COPY, update->carry->next, update->buffer);
    for (size_t i = update->writings.count; i-- > 0;)
        launch(draft, JOB_COMPUTE, update->writings.items[i], update->buffer);
    for (size_t i = update->held.count; i-- > 0;) {
        draft->buffer_of[copy[i].id] = buffers[i];
        draft->stored[copy[i].id] = stored[i];
    }
    if (update->is_safe) forget_entries(draft);
    update->is_pending = false;
}

/* A variable is updated once nothing else has to read it. Where updates wait for each other, one is made
 * safe. */
static void run_updates(ArrayDraft *draft, Update *updates, size_t count) {
    for (;;) {
        Update *blocker = NULL;
        bool moved = false;
        for (Update *update = updates; update < updates + count; update++) {
            if (!update->is_pending) continue;
            Update *reader = updates;
            while (reader < updates + count && !reads(draft, reader, update)) reader++;
            if (reader == updates + count) {
                run_update(draft, update);
                moved = true;
            } else if (!blocker || reads(draft, update, update)) {
                blocker = reads(draft, update, update) ? update : reader;
            }
        }
        if (!blocker) return;
        if (!moved) make_safe(draft, blocker);
    }
}

static void schedule_loop(ArrayDraft *draft, const ArrayLoop *loop, const bool *live, uint32_t *buffers) {
    Array *roots = NEW(draft->arena, Array, loop->count);
    LIST(Update) updates = {0};
    for (uint32_t i = 0; i < loop->count; i++) {
        if (!live[i]) continue;
        roots[i] = loop->carries[i].next;
        buffers[i] = memory_new(draft, loop->carries[i].variable);
        launch(draft, JOB_COPY, loop->carries[i].first, buffers[i]);
        PUSH(draft->arena, updates, (Update){&loop->carries[i], .buffer = buffers[i]});
    }
    size_t open = add_step(draft, ORDER_OPEN, loop->turns, 0);
    size_t test = add_step(draft, ORDER_TEST, (Expr){0}, loop->condition ? buffers[loop->condition] : 0);
    FusedScope body = fusion_plan(draft, loop->depth, roots, loop->count);
    for (Update *update = updates.items; update < updates.items + updates.count; update++) {
        draft->buffer_of[update->carry->variable.id] = memory_touch(draft, update->buffer);
        find_writings(draft, update);
    }
    schedule_scope(draft, &body);
    run_updates(draft, updates.items, updates.count);
    memory_close_loop(draft, open);
    size_t repeat = add_step(draft, ORDER_REPEAT, (Expr){0}, 0);
    draft->steps.items[repeat].first = (uint32_t)test;
    draft->steps.items[test].first = (uint32_t)draft->steps.count;
    forget_entries(draft);
}

void schedule_arrays(ArrayDraft *draft, const Array *outputs, size_t count) {
    FusedScope scope = fusion_plan(draft, 0, outputs, count);
    schedule_scope(draft, &scope);
    uint32_t *buffers = NEW(draft->arena, uint32_t, count);
    for (size_t i = 0; i < count; i++) buffers[i] = memory_of(draft, outputs[i]);
    for (size_t i = 0; i < count; i++) add_step(draft, ORDER_OUTPUT, (Expr){0}, buffers[i]);
    for (size_t i = 0; i < count; i++) memory_touch(draft, buffers[i]);
}
