/* Choosing which arrays are stored. All others are fused into the kernels that read them.
 *
 * An array is fused if that computes each of its entries about once. So it must have one *context*: one
 * kernel, and one way in which that kernel's indices reach it. An array that grows faster than every input
 * and output, such as one of atoms x atoms, is fused even if that repeats work, since memory would run out
 * first. */
#include "compiler/array/kernels.h"

/* The longest chain of arrays in one kernel. */
enum { MOST_FUSED = 120 };

#define MANY_CONTEXTS UINT32_MAX

/* What a node's readers ask of it. */
typedef struct {
    uint32_t context; /* 0 if it has no reader. */
    int depth;
    bool repeated; /* Entries are read more than once. */
    bool strided;  /* A matrix product needs it in memory, or as a view of what is. */
    bool forced;
} Readers;

typedef struct {
    ArrayDraft *draft;
    const Arrays *arrays;
    Interner contexts, places;
    Readers *readers;
    bool *heavy; /* It is too large to store, but is made from something as large that is stored anyway. */
    FusedScope scope;
} Fusing;

static uint32_t place_of(const Fusing *fusing, Array a) { return intern_find(&fusing->places, &a, sizeof a); }

static uint32_t context_within(Fusing *fusing, uint32_t outer, Array a) {
    uint32_t key[] = {outer, a.id};
    return outer == MANY_CONTEXTS ? outer : 1 + intern(&fusing->contexts, key, sizeof key);
}

static void ask(Fusing *fusing, Array a, Readers wanted) {
    uint32_t place = place_of(fusing, a);
    if (place == INTERN_ABSENT) return;
    Readers *own = &fusing->readers[place];
    fusing->draft->uses[a.id]++;
    own->context = own->context && own->context != wanted.context ? MANY_CONTEXTS : wanted.context;
    if (wanted.depth >= own->depth) own->depth = wanted.depth + 1;
    own->repeated |= wanted.repeated;
    own->strided |= wanted.strided;
    own->forced |= wanted.forced;
}

static bool is_tiny(const Arrays *arrays, Expr extent) {
    int64_t count;
    return expr_is_integer(arrays->exprs, extent, &count) && count <= ARRAY_TINY;
}

static bool is_huge(const Fusing *fusing, const ArrayNode *node) {
    return expr_degree(fusing->arrays->exprs, dims_size(fusing->arrays, &node->dims)) > fusing->draft->degree;
}

static bool merges_axes(const Arrays *arrays, const ArrayNode *node) {
    int ends[ARRAY_RANK];
    return node->kind == ARRAY_RESHAPE &&
           !array_only_splits(arrays, &array_node(arrays, node->args[0])->dims, &node->dims, ends);
}

/* Whether a matrix product can read through it. */
static bool has_strides(const Arrays *arrays, const ArrayNode *node) {
    bool fixed = node->kind == ARRAY_READ && node->access & ACCESS_AFFINE;
    for (uint32_t i = 1; fixed && i < node->operands; i++) fixed = !array_node(arrays, node->args[i])->varies;
    return fixed || node->kind == ARRAY_VIEW || node->kind == ARRAY_RESHAPE;
}

/* Whether computing it again costs about as little as loading it. */
static bool is_light(const Arrays *arrays, const ArrayNode *node) {
    if (node->kind != ARRAY_APPLY) return node->kind != ARRAY_REDUCE;
    int changing = 0;
    for (uint32_t i = 0; i < node->operands; i++) changing += !array_uniform(arrays, node->args[i]).id;
    /* Indices must stay formulas, so that kernels see how they step. */
    return node->type != TYPE_REAL || (changing < 2 && expr_ops[node->op].cost < 2);
}

static bool should_store(const Fusing *fusing, uint32_t place) {
    const Arrays *arrays = fusing->arrays;
    const ArrayNode *node = array_node(arrays, fusing->scope.nodes.items[place]);
    const Readers *wanted = &fusing->readers[place];
    if (node->kind == ARRAY_CONSTANT) return false;
    if (array_needs_memory(arrays, node) || wanted->forced || product_is_large(arrays, node) ||
        (wanted->strided && !has_strides(arrays, node)))
        return true;
    if (wanted->depth > MOST_FUSED && node->operands && node->kind != ARRAY_VIEW) return true;
    if (is_light(arrays, node) || (is_huge(fusing, node) && !fusing->heavy[place])) return false;
    return wanted->context == MANY_CONTEXTS || wanted->repeated;
}

static void ask_through_view(Fusing *fusing, Array a, Readers wanted) {
    const ArrayNode *node = array_node(fusing->arrays, a);
    Dims source = array_dims(fusing->arrays, node->args[0]);
    uint32_t filled = 0;
    bool in_order = true, adds = false;
    for (int axis = 0; axis < source.rank; axis++) {
        if (node->axes[axis] < 0 || is_tiny(fusing->arrays, source.at[axis])) continue;
        in_order &= !(filled >> node->axes[axis]);
        filled |= 1U << node->axes[axis];
    }
    for (int axis = 0; axis < node->dims.rank; axis++)
        adds |= !(filled >> axis & 1) && !is_tiny(fusing->arrays, node->dims.at[axis]);
    if (adds || !in_order) wanted.context = context_within(fusing, wanted.context, a);
    wanted.repeated |= adds;
    ask(fusing, node->args[0], wanted);
}

/* What a node asks of its first operand, where that is read at other indices than its own. */
static Readers wanted_of_source(Fusing *fusing, Array a, Readers wanted) {
    const Arrays *arrays = fusing->arrays;
    const ArrayNode *node = array_node(arrays, a), *source = array_node(arrays, node->args[0]);
    bool stays = node->kind == ARRAY_REDUCE;
    for (int axis = 0; stays && axis < source->dims.rank; axis++)
        stays = !(node->detail >> axis & 1) || is_tiny(arrays, source->dims.at[axis]);
    if (node->kind == ARRAY_READ) {
        stays = node->detail && is_tiny(arrays, source->dims.at[node->detail - 1]) &&
                is_tiny(arrays, node->dims.at[node->detail - 1]);
        /* A part of a short axis is read through an index that is held at its ends. */
        bool is_part = node->detail && array_is_short(arrays, node->dims.at[node->detail - 1]);
        wanted.repeated |= !is_part && !(node->access & ACCESS_UNIQUE);
    }
    if (!stays) wanted.context = context_within(fusing, wanted.context, a);
    /* Fused, it would divide for every entry. */
    uint32_t place = place_of(fusing, node->args[0]);
    wanted.forced = merges_axes(arrays, node) && (source->varies || wanted.strided) &&
                    place != INTERN_ABSENT &&
                    (wanted.strided || !is_huge(fusing, source) || fusing->heavy[place]);
    return wanted;
}

static void ask_operands(Fusing *fusing, Array a, Readers wanted) {
    const ArrayNode *node = array_node(fusing->arrays, a);
    if (node->kind == ARRAY_VIEW) {
        ask_through_view(fusing, a, wanted);
        return;
    }
    for (uint32_t i = 0; i < node->operands; i++) {
        Readers own = wanted;
        if (node->kind == ARRAY_REDUCE || (!i && (node->kind == ARRAY_READ || node->kind == ARRAY_RESHAPE)))
            own = wanted_of_source(fusing, a, wanted);
        else
            own.strided = false;
        if (node->kind == ARRAY_WRITE && i == WRITE_BASE)
            own.context = context_within(fusing, own.context, a);
        own.forced |= node->kind == ARRAY_MEASURE;
        ask(fusing, node->args[i], own);
    }
}

static bool *live_of(Fusing *fusing, Array loop) {
    FusedScope *scope = &fusing->scope;
    for (size_t i = 0; i < scope->loops.count; i++)
        if (scope->loops.items[i].loop.id == loop.id) return scope->loops.items[i].live;
    bool *live = NEW(fusing->draft->arena, bool, array_node(fusing->arrays, loop)->loop->count);
    PUSH(fusing->draft->arena, scope->loops, (LiveCarries){loop, live});
    return live;
}

static void ask_for_loop(Fusing *fusing, Array a) {
    Arena *arena = fusing->draft->arena;
    const ArrayLoop *loop = array_node(fusing->arrays, a)->loop;
    bool *live = live_of(fusing, a);
    live[loop->condition] |= loop->condition != 0;
    Array *roots = NEW(arena, Array, loop->count);
    ArrayList outside = {0};
    for (bool grew = true; grew;) {
        for (uint32_t i = 0; i < loop->count; i++) roots[i] = live[i] ? loop->carries[i].next : (Array){0};
        outside.count = 0;
        ArrayList body = array_scope(fusing->arrays, arena, loop->depth, roots, loop->count, &outside);
        grew = false;
        for (const Array *read = body.items; read < body.items + body.count; read++)
            for (uint32_t i = 0; array_node(fusing->arrays, *read)->kind == ARRAY_CARRY && i < loop->count;
                 i++)
                if (!live[i] && loop->carries[i].variable.id == read->id) live[i] = grew = true;
    }
    for (size_t i = 0; i < outside.count; i++)
        ask(fusing, outside.items[i], (Readers){MANY_CONTEXTS, .repeated = true});
    for (uint32_t i = 0; i < loop->count; i++)
        if (live[i])
            ask(fusing, loop->carries[i].first,
                (Readers){.context = context_within(fusing, 0, loop->carries[i].variable)});
}

static void find_heavy(Fusing *fusing) {
    const Arrays *arrays = fusing->arrays;
    for (size_t place = 0; place < fusing->scope.nodes.count; place++) {
        const ArrayNode *node = array_node(arrays, fusing->scope.nodes.items[place]);
        if (!is_huge(fusing, node)) continue;
        bool heavy = array_needs_memory(arrays, node) || product_is_large(arrays, node);
        for (uint32_t i = 0; i < node->operands; i++) {
            uint32_t operand = place_of(fusing, node->args[i]);
            heavy |= operand != INTERN_ABSENT && fusing->heavy[operand];
        }
        fusing->heavy[place] = heavy;
    }
}

static void decide(Fusing *fusing, uint32_t place) {
    Array a = fusing->scope.nodes.items[place];
    const ArrayNode *node = array_node(fusing->arrays, a);
    Readers wanted = fusing->readers[place];
    if ((fusing->draft->stored[a.id] = should_store(fusing, place)))
        wanted = (Readers){context_within(fusing, 0, a), .strided = product_is_large(fusing->arrays, node)};
    if (node->kind == ARRAY_RESULT) live_of(fusing, node->args[0])[node->detail] = true;
    if (node->kind == ARRAY_LOOP)
        ask_for_loop(fusing, a);
    else
        ask_operands(fusing, a, wanted);
    for (uint32_t i = node->operands; i < node->arity; i++)
        ask(fusing, node->args[i], (Readers){.context = MANY_CONTEXTS});
}

FusedScope fusion_plan(ArrayDraft *draft, int depth, const Array *roots, size_t count) {
    Arena *arena = draft->arena;
    ArrayList all = array_scope(draft->arrays, arena, depth, roots, count, NULL);
    Fusing fusing = {draft,
                     draft->arrays,
                     {.arena = arena},
                     {.arena = arena},
                     NEW(arena, Readers, all.count),
                     NEW(arena, bool, all.count),
                     {.nodes = all}};
    for (size_t i = 0; i < all.count; i++) {
        intern(&fusing.places, &all.items[i], sizeof(Array));
        draft->uses[all.items[i].id] = draft->buffer_of[all.items[i].id] = 0;
    }
    find_heavy(&fusing);
    /* A loop's next values go straight into its variables. */
    for (size_t i = 0; i < count; i++)
        if (roots[i].id)
            ask(&fusing, roots[i],
                (Readers){context_within(&fusing, (uint32_t)i, (Array){0}), .forced = !depth});
    for (size_t place = all.count; place-- > 0;)
        if (fusing.readers[place].context) decide(&fusing, (uint32_t)place);
    size_t needed = 0;
    for (size_t place = 0; place < all.count; place++)
        if (fusing.readers[place].context) all.items[needed++] = all.items[place];
    fusing.scope.nodes.count = needed;
    return fusing.scope;
}
