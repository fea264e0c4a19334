/* Finds what depends on the arguments that are differentiated by, and refuses a flow in which a derivative
 * would be lost: one that turns the bits of such a real into another real by way of integers. */
#include "compiler/flow/flow.h"

/* Whether an integer is made from the bits of a real that varies. Shared memory whose size the launch gives
 * has no types, so an integer from there only may be. */
typedef enum { BITS_NONE, BITS_MAYBE, BITS_SURE } RealBits;

typedef struct {
    Flow *flow;
    FlowActivity activity;
    uint8_t *value_bits, *cell_bits, *region_bits;
    bool *has_real_loads; /* By region. */
    bool changed;
} ActivityFinder;

static void activate(ActivityFinder *pass, bool *flag, bool value) {
    pass->changed |= value && !*flag;
    *flag |= value;
}

static void carry(ActivityFinder *pass, uint8_t *bits, uint8_t more) {
    pass->changed |= more > *bits;
    if (more > *bits) *bits = more;
}

static _Noreturn void refuse_bits(const ActivityFinder *pass, const Statement *statement) {
    flow_refuse(pass->flow, statement->place,
                "this makes a real from the bits of another, by way of integers, so it has no derivative");
}

/* Whether a real is accessed where the region has reals of the other width. */
static bool has_other_width(const FlowLayout *layout, const Statement *offset, FlowType type) {
    bool is_exact, has_own = false, has_other = false;
    int64_t at = layout ? flow_place_in_element(offset, layout->size, &is_exact) : 0;
    for (size_t i = 0; layout && i < layout->pieces.count; i++) {
        const FlowPiece *piece = &layout->pieces.items[i];
        if (is_exact &&
            (at >= piece->offset + flow_size(piece->type) || at + flow_size(type) <= piece->offset))
            continue;
        has_own |= piece->type == type;
        has_other |= flow_is_real(piece->type) && piece->type != type;
    }
    return has_other && !has_own;
}

static void follow_access(ActivityFinder *pass, const Statement *access) {
    Flow *flow = pass->flow;
    FlowRegion *region = &flow->regions.items[access->subject];
    FlowType type = access->action == DO_LOAD ? access->type : access->args[1]->type,
             declared = flow_uniform_type(region->layout);
    bool is_plain = flow_is_real(type) || flow_meets_integer(flow, access);
    if (region->varies && flow_is_real(type) && has_other_width(region->layout, access->args[0], type))
        flow_refuse(flow, access->place, "'%.80s' is used as floats and as doubles, so it has no derivative",
                    region->name);
    if (access->action != DO_STORE && flow_is_real(access->type)) {
        if (access->action == DO_ATOMIC && region->varies)
            flow_refuse(
                flow, access->place,
                "what this atomic returns depends on the order of the threads, so it has no derivative");
        activate(pass, &pass->activity.values[access->id], region->varies);
        activate(pass, &pass->has_real_loads[access->subject], true);
    } else if (access->action != DO_STORE) {
        carry(pass, &pass->value_bits[access->id], pass->region_bits[access->subject]);
        if (region->varies && !is_plain)
            carry(pass, &pass->value_bits[access->id],
                  region->layout || access->blind ? BITS_SURE : BITS_MAYBE);
    }
    if (access->action == DO_LOAD) return;
    activate(pass, &region->varies, pass->activity.values[access->args[1]->id]);
    if (access->action == DO_ATOMIC && region->varies && !is_plain && region->layout)
        refuse_bits(pass, access);
    uint8_t bits = pass->value_bits[access->args[1]->id];
    bool is_read_as_real =
        region->layout
            ? flow_is_real(declared) || (!is_plain && (!declared || pass->has_real_loads[access->subject]))
            : bits == BITS_SURE;
    if (bits && is_read_as_real) refuse_bits(pass, access);
    carry(pass, &pass->region_bits[access->subject], bits);
}

static void follow(void *context, Statement *statement) {
    ActivityFinder *pass = context;
    const FlowActivity *activity = &pass->activity;
    if (flow_is_access(statement->action)) {
        follow_access(pass, statement);
        return;
    }
    bool varies = statement->action == DO_GET && activity->cells[statement->subject];
    uint8_t bits = statement->action == DO_GET ? pass->cell_bits[statement->subject] : BITS_NONE;
    for (int i = 0; i < 3; i++) {
        const Statement *arg = statement->args[i];
        if (!arg || (flow_is_wait(statement->action) && i != 1)) continue;
        varies |= activity->values[arg->id];
        if (pass->value_bits[arg->id] > bits) bits = pass->value_bits[arg->id];
    }
    if (statement->action == DO_SET) {
        activate(pass, &activity->cells[statement->subject], varies);
        carry(pass, &pass->cell_bits[statement->subject], bits);
    } else if (flow_is_real(statement->type)) {
        if (bits == BITS_SURE || (bits && statement->action == DO_REINTERPRET)) refuse_bits(pass, statement);
        activate(pass, &activity->values[statement->id], varies);
    } else if (statement->type > FLOW_BOOL) {
        carry(pass, &pass->value_bits[statement->id],
              varies && statement->action == DO_REINTERPRET ? BITS_SURE : bits);
    }
}

FlowActivity flow_find_activity(Flow *flow) {
    Arena *arena = flow->arena;
    ActivityFinder pass = {flow,
                           {NEW(arena, bool, flow->count), NEW(arena, bool, flow->cells.count)},
                           NEW(arena, uint8_t, flow->count),
                           NEW(arena, uint8_t, flow->cells.count),
                           NEW(arena, uint8_t, flow->regions.count),
                           .has_real_loads = NEW(arena, bool, flow->regions.count)};
    do {
        pass.changed = false;
        trap_poll(arena_trap(arena));
        flow_visit(flow->body, follow, &pass);
    } while (pass.changed);
    return pass.activity;
}

uint32_t *flow_add_shadows(Flow *flow, GridPlane plane) {
    size_t count = flow->regions.count;
    uint32_t *shadows = NEW(flow->arena, uint32_t, count);
    for (size_t i = 0; i < count; i++) {
        FlowRegion shadow = flow->regions.items[i];
        if (!shadow.varies) continue;
        shadow.plane |= plane;
        shadow.is_output = shadow.kind <= REGION_VALUE;
        shadow.varies = false;
        shadows[i] = flow_region(flow, shadow);
    }
    return shadows;
}
