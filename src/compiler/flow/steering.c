/* Finds which addresses and branches depend on real data.
 *
 * The others depend only on the launch and on the integer arguments. One checked run vouches for them as long
 * as those stay the same, so the runs that follow need no checks there. */
#include "compiler/flow/flow.h"

typedef struct {
    Flow *flow;
    bool *values, *cells, *regions; /* What depends on reals. */
    FlowSteering found;
    bool changed;
} Steerer;

/* An offset's remainder by `size`, or -1 if it may vary. */
static int64_t remainder_of(const Statement *offset, int64_t size, int depth) {
    if (offset->action == DO_CONSTANT) return (offset->integer % size + size) % size;
    if ((offset->action != DO_ADD && offset->action != DO_MULTIPLY) || depth > 8) return -1;
    int64_t a = remainder_of(offset->args[0], size, depth + 1),
            b = remainder_of(offset->args[1], size, depth + 1);
    if (offset->action == DO_MULTIPLY) return a && b ? -1 : 0;
    return a < 0 || b < 0 ? -1 : (a + b) % size;
}

int64_t flow_place_in_element(const Statement *offset, int64_t size, bool *is_exact) {
    int64_t at = remainder_of(offset, size, 0);
    *is_exact = at >= 0;
    const Statement *root = offset->action == DO_ADD ? offset->args[1] : offset;
    return *is_exact || root->action != DO_CONSTANT || root->integer < 0 ? at : root->integer % size;
}

static bool has_reals(const FlowLayout *layout) {
    for (size_t i = 0; layout && i < layout->pieces.count; i++)
        if (flow_is_real(layout->pieces.items[i].type)) return true;
    return !layout;
}

bool flow_meets_integer(const Flow *flow, const Statement *access) {
    const FlowLayout *layout = flow->regions.items[access->subject].layout;
    if (!has_reals(layout) || !layout || flow_uniform_type(layout)) return false;
    int64_t at = flow_place_in_element(access->args[0], layout->size, &(bool){0});
    FlowType type = access->action == DO_LOAD ? access->type : access->args[1]->type;
    for (size_t i = 0; i < layout->pieces.count; i++) {
        const FlowPiece *piece = &layout->pieces.items[i];
        if (piece->offset == at)
            return !flow_is_real(piece->type) && flow_size(piece->type) == flow_size(type);
    }
    return false;
}

static void taint(Steerer *pass, bool *flag, bool value) {
    pass->changed |= value && !*flag;
    *flag |= value;
}

/* Returns whether what it reads depends on reals. */
static bool steer_access(Steerer *pass, Statement *access, bool steered, bool operands) {
    const FlowRegion *region = &pass->flow->regions.items[access->subject];
    bool is_shared = region->kind != REGION_LOCAL && (region->stored || region->added);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): an access has an address
    access->guarded = steered || pass->values[access->args[0]->id];
    pass->found.by_reals |= access->guarded && is_shared;
    bool meets_integer = flow_meets_integer(pass->flow, access);
    if (access->action != DO_LOAD) {
        bool is_integer = !flow_is_real(access->args[1]->type);
        /* What an atomic exchange leaves behind depends on the order of the threads. */
        bool unsure =
            steered || operands || (access->action == DO_ATOMIC && access->integer >= ATOMIC_EXCHANGE);
        if (is_integer || !has_reals(region->layout)) taint(pass, &pass->regions[access->subject], unsure);
        pass->found.writes_integers |=
            unsure && region->kind == REGION_ARRAY && (is_integer || !has_reals(region->layout));
    }
    return access->action == DO_ATOMIC || pass->regions[access->subject] ||
           (has_reals(region->layout) && !meets_integer);
}

static void steer_body(Steerer *pass, FlowBody body, bool steered) {
    FLOW_EACH(statement, body) {
        bool operands = false, own = flow_is_real(statement->type);
        for (int i = 0; i < 3; i++) {
            const Statement *arg = statement->args[i];
            operands |= arg && (pass->values[arg->id] || flow_is_real(arg->type));
        }
        if (statement->action == DO_IF || statement->action == DO_WHILE) {
            for (int i = 0; i < 2; i++) steer_body(pass, statement->bodies[i], steered || operands);
        } else if (statement->action == DO_SET) {
            taint(pass, &pass->cells[statement->subject], steered || operands);
        } else if (statement->action == DO_GET) {
            own = pass->cells[statement->subject];
        } else if (flow_is_access(statement->action)) {
            own |= steer_access(pass, statement, steered, operands);
        } else if (flow_is_wait(statement->action)) {
            for (int i = 0; i < 3; i += 2)
                pass->found.by_reals |=
                    steered || (statement->args[i] && pass->values[statement->args[i]->id]);
            own |= steered;
            pass->found.has_guards |= pass->found.by_reals;
        } else if (statement->action == DO_TRAP || (flow_is_division(statement->action) && !own)) {
            statement->guarded = steered || operands;
        }
        pass->found.has_guards |= statement->guarded;
        taint(pass, &pass->values[statement->id], own || operands);
    }
}

FlowSteering flow_steer(Flow *flow) {
    Steerer pass = {flow, NEW(flow->arena, bool, flow->count), NEW(flow->arena, bool, flow->cells.count),
                    .regions = NEW(flow->arena, bool, flow->regions.count)};
    do {
        pass.changed = false;
        trap_poll(arena_trap(flow->arena));
        steer_body(&pass, flow->body, false);
    } while (pass.changed);
    return pass.found;
}
