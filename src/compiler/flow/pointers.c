/* Traces each pointer of a flow to the regions that it may point into, whatever the order of the statements.
 */
#include "base/intern.h"
#include "compiler/flow/flow.h"

/* A set of regions is the number of its interned list. Set 0 is empty. */
struct FlowPointers {
    Flow *flow;
    Interner sets;
    uint32_t *values, *cells;
    uint32_t *contents; /* By region: where the pointers that are stored in it point. */
    uint32_t *tags;     /* By tag: the set of its one region. */
    uint32_t *merged;   /* Room for a list. */
    bool changed;
};

static FlowTargets members(const FlowPointers *pointers, uint32_t set) {
    const InternKey *key = &pointers->sets.keys.items[set];
    return (FlowTargets){key->bytes, key->size / sizeof(uint32_t)};
}

static uint32_t set_of(const FlowPointers *pointers, const Statement *pointer) {
    if (pointer->action != DO_CONSTANT) return pointers->values[pointer->id];
    int64_t tag = flow_tag_of(pointer->integer);
    return pointer->type == FLOW_POINTER && tag > 0 && tag <= pointers->flow->tags ? pointers->tags[tag] : 0;
}

FlowTargets flow_targets(const FlowPointers *pointers, const Statement *pointer) {
    return members(pointers, set_of(pointers, pointer));
}

static void include(FlowPointers *pointers, uint32_t *set, uint32_t more) {
    if (!more || *set == more) return;
    FlowTargets a = members(pointers, *set), b = members(pointers, more);
    size_t count = 0;
    for (size_t i = 0, j = 0; i < a.count || j < b.count;) {
        uint32_t left = i < a.count ? a.regions[i] : UINT32_MAX,
                 right = j < b.count ? b.regions[j] : UINT32_MAX;
        pointers->merged[count++] = left < right ? left : right;
        i += left <= right;
        j += right <= left;
    }
    if (count == a.count) return;
    *set = intern(&pointers->sets, pointers->merged, count * sizeof(uint32_t));
    pointers->changed = true;
}

/* The pointer that a load of an argument's member must give, or one in the same array of pointers; else 0. */
static uint32_t member_tag(const FlowRegion *region, const Statement *address) {
    const Statement *root = address->action == DO_OFFSET ? address->args[0] : address;
    if (region->kind == REGION_LOCAL || !region->layout || root->action != DO_CONSTANT) return 0;
    for (size_t i = 0; i < region->layout->pieces.count; i++) {
        const FlowPiece *piece = &region->layout->pieces.items[i];
        if (piece->offset == flow_offset_of(root->integer) && (root == address || piece->tags > 1))
            return piece->tag;
    }
    return 0;
}

static void include_contents(FlowPointers *pointers, uint32_t *set, const Statement *address, bool whole) {
    FlowTargets sources = flow_targets(pointers, address);
    for (size_t i = 0; i < sources.count; i++) {
        uint32_t source = sources.regions[i],
                 tag = whole ? 0 : member_tag(&pointers->flow->regions.items[source], address);
        include(pointers, set, tag ? pointers->tags[tag] : pointers->contents[source]);
    }
}

static void trace(void *context, Statement *statement) {
    FlowPointers *pointers = context;
    Statement *const *args = statement->args;
    uint32_t *own = &pointers->values[statement->id];
    if (statement->action == DO_SET) {
        include(pointers, &pointers->cells[statement->subject], set_of(pointers, args[0]));
    } else if (statement->action == DO_STORE || statement->action == DO_COPY) {
        FlowTargets targets = flow_targets(pointers, args[0]);
        for (size_t i = 0; i < targets.count; i++) {
            uint32_t *contents = &pointers->contents[targets.regions[i]];
            if (statement->action == DO_COPY)
                include_contents(pointers, contents, args[1], true);
            else
                include(pointers, contents, set_of(pointers, args[1]));
        }
    } else if (statement->type != FLOW_POINTER) {
        return;
    } else if (statement->action == DO_GET) {
        include(pointers, own, pointers->cells[statement->subject]);
    } else if (statement->action == DO_LOAD) {
        include_contents(pointers, own, args[0], false);
    } else {
        for (int i = 0; i < 3; i++)
            if (args[i]) include(pointers, own, set_of(pointers, args[i]));
    }
}

FlowPointers *flow_trace(Flow *flow) {
    Arena *arena = flow->arena;
    FlowPointers *pointers = NEW(arena, FlowPointers, 1);
    *pointers = (FlowPointers){flow,
                               {.arena = arena},
                               NEW(arena, uint32_t, flow->count),
                               NEW(arena, uint32_t, flow->cells.count),
                               NEW(arena, uint32_t, flow->regions.count),
                               NEW(arena, uint32_t, flow->tags + 1),
                               .merged = NEW(arena, uint32_t, flow->regions.count)};
    intern(&pointers->sets, "", 0);
    for (uint32_t i = 0; i < flow->regions.count; i++)
        for (uint32_t member = 0; member < flow->regions.items[i].members; member++)
            pointers->tags[flow->regions.items[i].tag + member] = intern(&pointers->sets, &i, sizeof i);
    for (size_t i = 0; i < flow->regions.count; i++) {
        const FlowLayout *layout = flow->regions.items[i].layout;
        for (size_t piece = 0; layout && piece < layout->pieces.count; piece++)
            include(pointers, &pointers->contents[i], pointers->tags[layout->pieces.items[piece].tag]);
    }
    do {
        pointers->changed = false;
        trap_poll(arena_trap(arena));
        flow_visit(flow->body, trace, pointers);
    } while (pointers->changed);
    return pointers;
}
