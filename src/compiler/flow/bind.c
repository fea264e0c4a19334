/* From pointers to regions: copies are split into scalars, a thread's variables become cells where their
 * addresses are constant, and each access that is left gets its region. */
#include "compiler/flow/flow.h"

/* A longer copy becomes a loop. A larger variable stays in memory. */
enum { LONGEST_SPLIT_COPY = 256, LARGEST_PROMOTED = 8192, MOST_ROUNDS = 24 };

/* A scalar in a local region. Its type is that of the first real access to it, or else of the first. */
typedef struct {
    FlowType type;
    bool is_inside; /* This byte is a later one of a scalar. */
    uint32_t cell;  /* Plus 1. */
} LocalByte;

typedef struct {
    Flow *flow;
    const FlowPointers *pointers;
    LocalByte **bytes; /* By region. */
    bool *stays;       /* By region: it cannot become cells. */
    bool changed;
} FlowBinder;

static FlowRegion *region_at(const FlowBinder *pass, uint32_t number) {
    return &pass->flow->regions.items[number];
}

/* How much a layout says about the bytes of a copy. A real that was moved as an integer would lose its
 * derivative, and a pointer its region, so those win. */
static int trust(const FlowLayout *layout, const Statement *bytes, bool is_hint) {
    FlowType uniform = flow_uniform_type(layout);
    uint32_t unit = uniform ? flow_size(uniform) : layout ? layout->size : 0;
    if (!unit || !layout->pieces.count) return 0;
    /* The padding at a struct's end may be left out. */
    const FlowPiece *last = &layout->pieces.items[layout->pieces.count - 1];
    if (bytes->action == DO_CONSTANT && bytes->integer % unit &&
        bytes->integer != last->offset + flow_size(last->type))
        return 0;
    return !uniform ? 4 + is_hint : uniform >= FLOW_F32 ? 3 - is_hint : 1;
}

static const FlowLayout *choose_layout(const FlowBinder *pass, const Statement *old, const Statement *bytes) {
    const FlowLayout *best = NULL;
    int most = 0;
    for (int end = 0; end < 2 && old->args[end]; end++) {
        FlowTargets targets = flow_targets(pass->pointers, old->args[end]);
        for (size_t i = 0; i <= targets.count; i++) {
            const FlowLayout *layout = i ? region_at(pass, targets.regions[i - 1])->layout : old->hints[end];
            int score = trust(layout, bytes, !i);
            if (score > most) most = score, best = layout;
        }
    }
    return best;
}

/* All loads come before all stores, as the two ends may be the same. */
static void copy_elements(Flow *flow, Statement *const ends[2], const FlowLayout *layout, size_t elements) {
    size_t each = layout->pieces.count, count = each * elements;
    Statement **values = NEW(flow->arena, Statement *, count);
    FlowType uniform = flow_uniform_type(layout);
    for (size_t step = 0; step < 2 * count; step++) {
        // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a layout that is chosen has pieces
        size_t i = step % count;
        const FlowPiece *piece = &layout->pieces.items[i % each];
        Statement *end = ends[step < count];
        if (!end) {
            values[i] = flow_integer(flow, piece->type, 0);
            continue;
        }
        Statement *offset = flow_integer(flow, FLOW_I64, (int64_t)(i / each * layout->size + piece->offset)),
                  *address = flow_binary(flow, DO_OFFSET, end, offset);
        Statement access = {DO_LOAD, piece->type, .blind = uniform && uniform < FLOW_F32, .args = {address}};
        if (step >= count) access.action = DO_STORE, access.type = FLOW_VOID, access.args[1] = values[i];
        values[i] = flow_add(flow, access);
    }
}

static Statement *split_copy(void *context, Statement *old) {
    const FlowBinder *pass = context;
    Flow *flow = pass->flow;
    Statement copy = flow_translate(flow, old), *bytes = copy.args[2];
    if (old->action != DO_COPY && old->action != DO_CLEAR) return flow_add(flow, copy);
    const FlowLayout *layout = choose_layout(pass, old, bytes);
    FlowPiece piece = {.type = layout                                      ? flow_uniform_type(layout)
                               : bytes->integer && bytes->integer % 4 == 0 ? FLOW_I32
                                                                           : FLOW_I8};
    FlowLayout scalar = {flow_size(piece.type), {&piece, 1, 1}};
    if (piece.type) layout = &scalar;
    if (bytes->action == DO_CONSTANT && bytes->integer >= 0 &&
        (bytes->integer <= LONGEST_SPLIT_COPY || bytes->integer <= layout->size)) {
        copy_elements(flow, copy.args, layout, ((size_t)bytes->integer + layout->size - 1) / layout->size);
        return NULL;
    }
    Statement *unit = flow_integer(flow, FLOW_I64, layout->size), *zero = flow_integer(flow, FLOW_I64, 0);
    Statement *rest = flow_binary(flow, DO_REMAINDER_UNSIGNED, bytes, unit);
    FlowScope scope = flow_open(flow, DO_IF, flow_binary(flow, DO_LESS_UNSIGNED, zero, rest));
    flow_add(flow, (Statement){.action = DO_TRAP});
    flow_close(flow, scope);
    uint32_t done = flow_cell(flow, FLOW_I64);
    flow_set(flow, done, zero);
    scope = flow_open(flow, DO_WHILE, NULL);
    flow_begin_turn(flow, scope, flow_binary(flow, DO_LESS_UNSIGNED, flow_get(flow, done), bytes));
    Statement *offset = flow_get(flow, done), *ends[2] = {0};
    for (int end = 0; end < 2 && copy.args[end]; end++)
        ends[end] = flow_binary(flow, DO_OFFSET, copy.args[end], offset);
    copy_elements(flow, ends, layout, 1);
    flow_set(flow, done, flow_binary(flow, DO_ADD, offset, unit));
    flow_close(flow, scope);
    return NULL;
}

static FlowType type_moved(const Statement *access) {
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a store has a value
    return access->action == DO_LOAD ? access->type : access->args[1]->type;
}

static bool fits(const FlowRegion *region, int64_t offset, FlowType type) {
    return offset >= 0 && (size_t)offset + flow_size(type) <= region->bytes;
}

/* Enters an access at a constant address among a region's scalars. Fails if it overlaps another in part. */
static bool enter_scalar(LocalByte *first, FlowType type) {
    if (first->is_inside || (first->type && flow_size(first->type) != flow_size(type))) return false;
    if (first->type < FLOW_F32) first->type = type;
    for (uint32_t i = 1; i < flow_size(type); i++) {
        if (first[i].type) return false;
        first[i].is_inside = true;
    }
    return true;
}

static void survey(void *context, Statement *access) {
    FlowBinder *pass = context;
    if (!flow_is_access(access->action)) return;
    const Statement *address = access->args[0];
    FlowTargets targets = flow_targets(pass->pointers, address);
    for (size_t i = 0; i < targets.count; i++) {
        uint32_t number = targets.regions[i];
        const FlowRegion *region = region_at(pass, number);
        int64_t offset = flow_offset_of(address->integer);
        FlowType type = type_moved(access);
        pass->stays[number] |= region->kind != REGION_LOCAL || region->bytes > LARGEST_PROMOTED ||
                               address->action != DO_CONSTANT || access->action == DO_ATOMIC ||
                               !fits(region, offset, type);
        if (pass->stays[number]) continue;
        if (!pass->bytes[number]) pass->bytes[number] = NEW(pass->flow->arena, LocalByte, region->bytes);
        pass->stays[number] = !enter_scalar(&pass->bytes[number][offset], type);
    }
}

/* What a load from a constant address gives, if that is known now. */
static Statement *fold_load(Flow *flow, const FlowRegion *region, int64_t offset, FlowType type) {
    if (region->kind == REGION_TABLE && fits(region, offset, type) && type != FLOW_POINTER)
        return flow_decode(flow, type, region->data + offset);
    for (size_t i = 0; type == FLOW_POINTER && region->layout && i < region->layout->pieces.count; i++) {
        const FlowPiece *piece = &region->layout->pieces.items[i];
        if (piece->tag && piece->offset == offset)
            return flow_integer(flow, FLOW_POINTER, (int64_t)piece->tag << FLOW_TAG_SHIFT);
    }
    return NULL;
}

static Statement *promote(void *context, Statement *old) {
    FlowBinder *pass = context;
    Flow *flow = pass->flow;
    Statement statement = flow_translate(flow, old);
    FlowTargets targets = {0};
    if (flow_is_access(old->action) && old->args[0]->action == DO_CONSTANT)
        targets = flow_targets(pass->pointers, old->args[0]);
    if (!targets.count) return flow_add(flow, statement);
    uint32_t number = targets.regions[0];
    int64_t offset = flow_offset_of(old->args[0]->integer);
    if (pass->stays[number]) {
        Statement *folded =
            old->action == DO_LOAD ? fold_load(flow, region_at(pass, number), offset, old->type) : NULL;
        pass->changed |= folded != NULL;
        return folded ? folded : flow_add(flow, statement);
    }
    pass->changed = true;
    LocalByte *scalar = &pass->bytes[number][offset];
    if (!scalar->cell) scalar->cell = 1 + flow_cell(flow, scalar->type);
    if (old->action == DO_LOAD)
        return flow_cast(flow, DO_REINTERPRET, old->type, flow_get(flow, scalar->cell - 1));
    flow_set(flow, scalar->cell - 1, flow_cast(flow, DO_REINTERPRET, scalar->type, statement.args[1]));
    return NULL;
}

static Statement *bind_to(Flow *flow, Statement access, uint32_t number) {
    const FlowRegion *region = &flow->regions.items[number];
    if (access.action != DO_LOAD && region->kind == REGION_TABLE)
        flow_refuse(flow, flow->place, "this may write to '%.80s', which is constant", region->name);
    if (type_moved(&access) == FLOW_POINTER && region->kind == REGION_ARRAY &&
        (access.action != DO_LOAD || !region->bytes))
        flow_refuse(flow, flow->place,
                    "'%.80s' holds pointers, which are supported only in a struct that is passed by value",
                    region->name);
    Statement *pointer = access.args[0];
    int64_t start = (int64_t)region->tag << FLOW_TAG_SHIFT;
    /* The copy of a pointer is an integer, in which an offset is an addition. */
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): an access has an address
    bool has_root = pointer->action == DO_ADD && pointer->args[0]->action == DO_CONSTANT;
    uint64_t root = has_root ? (uint64_t)pointer->args[0]->integer : 0;
    access.args[0] =
        flow_step(flow, has_root ? pointer->args[1] : pointer, (int64_t)(root - (uint64_t)start));
    access.subject = number;
    if (access.type == FLOW_POINTER) access.type = FLOW_I64;
    return flow_add(flow, access);
}

/* A pointer with several targets is told apart by its tag. Tags ascend with the regions. */
static Statement *bind_access(Flow *flow, Statement access, FlowTargets targets) {
    if (targets.count == 1) return bind_to(flow, access, targets.regions[0]);
    FlowType type = access.type == FLOW_POINTER ? FLOW_I64 : access.type;
    if (!targets.count) {
        flow_add(flow, (Statement){DO_TRAP, .integer = GRID_FAULT_NULL});
        return type ? flow_integer(flow, type, 0) : NULL;
    }
    uint32_t result = type ? flow_cell(flow, type) : 0;
    size_t half = targets.count / 2;
    int64_t middle = (2 * (int64_t)flow->regions.items[targets.regions[half]].tag - 1)
                     << (FLOW_TAG_SHIFT - 1);
    FlowScope scope = flow_open(
        flow, DO_IF, flow_binary(flow, DO_LESS, access.args[0], flow_integer(flow, FLOW_I64, middle)));
    for (int side = 0; side < 2; side++, flow_else(flow, scope)) {
        FlowTargets part = {targets.regions + side * half, side ? targets.count - half : half};
        Statement *value = bind_access(flow, access, part);
        if (type) flow_set(flow, result, value);
    }
    flow_close(flow, scope);
    return type ? flow_get(flow, result) : NULL;
}

static Statement *bind(void *context, Statement *old) {
    const FlowBinder *pass = context;
    Flow *flow = pass->flow;
    Statement statement = flow_translate(flow, old);
    if (old->type == FLOW_POINTER && (old->action == DO_REINTERPRET || old->action == DO_CONVERT_UNSIGNED))
        flow_refuse(flow, old->place, "a pointer is made from a number, so its array is not known");
    for (int i = 0; i < 3; i++)
        if (statement.args[i] && statement.args[i]->type == FLOW_POINTER)
            statement.args[i] = flow_integer(flow, FLOW_I64, statement.args[i]->integer);
    if (flow_is_access(old->action))
        return bind_access(flow, statement, flow_targets(pass->pointers, old->args[0]));
    if (statement.type == FLOW_POINTER) statement.type = FLOW_I64;
    if (statement.action == DO_OFFSET) statement.action = DO_ADD;
    return flow_add(flow, statement);
}

static void drop_unused_result(void *context, Statement *statement) {
    const bool *used = context;
    if (statement->action == DO_ATOMIC && !used[statement->id]) statement->type = FLOW_VOID;
}

static void note_uses(void *context, Statement *statement) {
    for (int i = 0; i < 3; i++)
        if (statement->args[i]) ((bool *)context)[statement->args[i]->id] = true;
}

void flow_bind(Flow *flow) {
    flow_simplify(flow, false);
    FlowBinder pass = {flow, .pointers = flow_trace(flow), .changed = true};
    flow_rewrite(flow, flow_restart(flow), split_copy, &pass);
    /* Each round can reveal the addresses that the variables of the last one held. */
    for (int round = 0; pass.changed && round < MOST_ROUNDS; round++) {
        pass.changed = flow_simplify(flow, true);
        flow_prune(flow);
        pass.pointers = flow_trace(flow);
        pass.bytes = NEW(flow->arena, LocalByte *, flow->regions.count);
        pass.stays = NEW(flow->arena, bool, flow->regions.count);
        flow_visit(flow->body, survey, &pass);
        flow_rewrite(flow, flow_restart(flow), promote, &pass);
    }
    flow_prune(flow);
    pass.pointers = flow_trace(flow);
    for (size_t i = 0; i < flow->cells.count; i++)
        if (flow->cells.items[i] == FLOW_POINTER) flow->cells.items[i] = FLOW_I64;
    flow_rewrite(flow, flow_restart(flow), bind, &pass);
    flow_simplify(flow, false);
    flow_prune(flow);
    bool *used = NEW(flow->arena, bool, flow->count);
    flow_visit(flow->body, note_uses, used);
    flow_visit(flow->body, drop_unused_result, used);
    flow_prune(flow);
}

static Statement *widen(void *context, Statement *old) {
    Flow *flow = context;
    Statement statement = flow_translate(flow, old);
    bool keeps_types = flow_is_access(old->action) || old->action == DO_REINTERPRET;
    for (int i = 0; i < 3; i++)
        if (old->args[i] && old->args[i]->type == FLOW_F32)
            statement.args[i] =
                flow_cast(flow, DO_CONVERT, keeps_types ? FLOW_F32 : FLOW_F64, statement.args[i]);
    if (old->type == FLOW_F32 && !keeps_types) statement.type = FLOW_F64;
    Statement *made = flow_add(flow, statement);
    return old->type == FLOW_F32 ? flow_cast(flow, DO_CONVERT, FLOW_F64, made) : made;
}

void flow_widen(Flow *flow) {
    for (size_t i = 0; i < flow->cells.count; i++)
        if (flow->cells.items[i] == FLOW_F32) flow->cells.items[i] = FLOW_F64;
    flow_rewrite(flow, flow_restart(flow), widen, flow);
}
