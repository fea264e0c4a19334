/* Accesses to array parameters. Writable elements are cached in scalars; adds that may collide are
 * effects. */
#include "compiler/front/cuda/lower.h"

typedef struct {
    uint32_t parameter;
    Value index, safe;
} Access;

static Access check_access(Lowerer *lowering, Rvalue address, const Token *token) {
    Site site = lower_site(lowering);
    Access access = {address.object->number, integer_shift(site, address.value, 0), {0}};
    access.safe = lowering->contract
                      ? contract_allows(lowering, access.parameter, access.index, token)
                      : integer_within(site, access.index, lower_number(lowering, 0),
                                       nest_word(lowering->nest, WORD_LENGTHS + access.parameter));
    lower_check(lowering, truth_not(site, access.safe), FAULT_OUTSIDE, token, access.parameter);
    return access;
}

static Value load(Lowerer *lowering, Access access) {
    if (lowering->contract) return contract_load(lowering, access.parameter, access.index, access.safe);
    lowering->nest->parameters.items[access.parameter].read = true;
    return nest_load(lower_site(lowering), access.parameter, access.index, access.safe);
}

Value array_initial(Lowerer *lowering, const CachedElement *cached) {
    return load(lowering, (Access){cached->parameter, cached->index, cached->safe});
}

static uint32_t *newest_cached(Lowerer *lowering, Access access) {
    uint32_t key[] = {access.parameter, access.index.id},
             number = intern(&lowering->cache_keys, key, sizeof key);
    while (lowering->newest_cached.count <= number)
        PUSH(lowering->arena, lowering->newest_cached, UINT32_MAX);
    return &lowering->newest_cached.items[number];
}

/* The entry is checked, because a loop that was tried as a domain and rolled back leaves stale numbers. */
static bool find_cached(Lowerer *lowering, Access access, ScalarName *name) {
    *name = (ScalarName){true, *newest_cached(lowering, access)};
    const CachedElement *cached =
        name->number < lowering->cache.count ? &lowering->cache.items[name->number] : NULL;
    return cached && !cached->closed && cached->parameter == access.parameter &&
           cached->index.id == access.index.id;
}

static ScalarName add_cached(Lowerer *lowering, Access access, Value loop) {
    PUSH(lowering->arena, lowering->cache,
         (CachedElement){access.parameter, access.index, access.safe, .loop = loop});
    return (ScalarName){true, *newest_cached(lowering, access) = (uint32_t)lowering->cache.count - 1};
}

/* The outermost loop in which the index stays the same. */
static Value home_of(const Lowerer *lowering, Value index) {
    uint32_t domain = ir_node(lowering->graph, index)->domain;
    return ir_enclosing(lowering->graph, lowering->loop, domain > DOMAIN_THREADS ? domain : DOMAIN_THREADS);
}

Rvalue array_read(Lowerer *lowering, Rvalue address, const Token *token) {
    Access access = check_access(lowering, address, token);
    if (lowering->first_adds[access.parameter])
        lower_refuse(lowering, token,
                     "this reads '%s', which threads or iterations add to; use a second kernel",
                     address.object->name);
    if (address.object->is_constant) return (Rvalue){address.type, .value = load(lowering, access)};
    ScalarName name;
    if (!find_cached(lowering, access, &name))
        name = add_cached(lowering, access, home_of(lowering, access.index));
    return scalar_read(lowering, name, address.type, token);
}

void array_set(Lowerer *lowering, Rvalue address, Value value, const Token *token) {
    Access access = check_access(lowering, address, token);
    if (lowering->first_adds[access.parameter])
        lower_refuse(lowering, token,
                     "'%s' is set after it was added to; set it first, or use a second kernel",
                     address.object->name);
    ScalarName name;
    if (!find_cached(lowering, access, &name)) name = add_cached(lowering, access, lowering->loop);
    if (lowering->cache.items[name.number].loop.id != lowering->loop.id)
        lower_refuse(
            lowering, token,
            "each iteration of a loop with computed bounds would set this element; it may only add to it");
    scalar_set(lowering, name, value, token);
}

void array_add(Lowerer *lowering, Rvalue address, Rvalue addend, bool atomic, const Token *token) {
    Access access = check_access(lowering, address, token);
    Site site = lower_site(lowering);
    ScalarName name;
    bool held = find_cached(lowering, access, &name);
    /* An array is either updated in cached elements or added to by effects, never both. So once it is
     * updated, a plain add is an update whatever its index, and races.c checks at run time that no two meet.
     */
    bool *updated = &lowering->updated[access.parameter];
    if (!atomic && !lowering->first_adds[access.parameter] &&
        (held || *updated || integer_affine(site, access.index).stride != 0)) {
        *updated |= !held;
        scalar_add(lowering, held ? name : add_cached(lowering, access, home_of(lowering, access.index)),
                   address.type, addend, token);
        return;
    }
    if (!type_is_real(address.type) && (type_is_real(addend.type) || address.type == GRADYN_TYPE_BOOL))
        lower_refuse(lowering, token, "only an integer can be added to '%s' at a computed index",
                     address.object->name);
    if (atomic && type_bits(address.type) < 32)
        lower_refuse(lowering, token, "there is no atomicAdd for this type");
    if (!lowering->first_adds[access.parameter]) lowering->first_adds[access.parameter] = token;
    Value value =
        lower_convert(lowering, addend,
                      type_is_real(address.type) ? type_common(address.type, addend.type) : GRADYN_TYPE_INT64,
                      token)
            .value;
    nest_add_effect(lowering->nest, &lowering->nest->effects,
                    (Effect){EFFECT_ADD, site.loop, access.parameter, access.index, value,
                             truth_and(site, lowering->state.mask, access.safe),
                             lower_add_fault(lowering, FAULT_ADDED_TWICE, token, access.parameter), atomic});
}

void array_close_cache(Lowerer *lowering, size_t first) {
    for (ScalarName name = {true, (uint32_t)first}; name.number < lowering->cache.count; name.number++) {
        CachedElement *cached = &lowering->cache.items[name.number];
        if (cached->closed || cached->loop.id != lowering->loop.id) continue;
        cached->last = *state_scalar(lowering, &lowering->state, name);
        cached->closed = true;
    }
}
