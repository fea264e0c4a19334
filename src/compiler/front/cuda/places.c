/* Reading, setting and adding to variables, and to whatever a pointer leads to. */
#include "compiler/front/cuda/lower.h"

/* Returns a scalar of the current path, and records the use if it comes from an outer loop. */
static Scalar *use_scalar(Lowerer *lowering, ScalarName name, UseKind kind, const Token *token) {
    Scalar *scalar = state_scalar(lowering, &lowering->state, name);
    if (scalar->domain < lower_domain(lowering))
        PUSH(lowering->arena, lowering->uses, (Use){name, kind, scalar->domain, .token = token});
    if (name.is_cached) scalar->touched = lower_number(lowering, 1);
    return scalar;
}

/* Returns no value if the scalar was never set. */
static Value read_if_set(Lowerer *lowering, ScalarName name, const Token *token) {
    const Scalar *scalar = use_scalar(lowering, name, USED_READ, token);
    if (scalar->lost)
        lower_refuse(lowering, token,
                     "this reads what a loop with computed bounds has set; such a loop may only add to a "
                     "variable that outlasts it");
    if (!name.is_cached) return scalar->value;
    CachedElement *cached = &lowering->cache.items[name.number];
    double written = 0;
    if (scalar->written.id && ir_is_number(lowering->graph, scalar->written, &written) && written != 0)
        return scalar->value;
    if (!cached->read) cached->read = token;
    lowering->updated[cached->parameter] = true;
    Value initial = array_initial(lowering, cached);
    return scalar->written.id ? truth_select(lower_site(lowering), scalar->written, scalar->value, initial)
                              : initial;
}

Rvalue scalar_read(Lowerer *lowering, ScalarName name, gradyn_type type, const Token *token) {
    Value value = read_if_set(lowering, name, token);
    if (!value.id) lower_refuse(lowering, token, "this is read before it is set");
    return (Rvalue){type, .value = value};
}

void scalar_set(Lowerer *lowering, ScalarName name, Value value, const Token *token) {
    Scalar *scalar = use_scalar(lowering, name, USED_SET, token);
    scalar->value = value;
    scalar->domain = lower_domain(lowering);
    scalar->lost = NULL;
    if (!name.is_cached) return;
    scalar->written = lower_number(lowering, 1);
    if (!lowering->cache.items[name.number].stored) lowering->cache.items[name.number].stored = token;
}

void scalar_add(Lowerer *lowering, ScalarName name, gradyn_type type, Rvalue addend, const Token *token) {
    if (state_scalar(lowering, &lowering->state, name)->domain == lower_domain(lowering)) {
        Rvalue sum = lower_binary(lowering, "+", scalar_read(lowering, name, type, token), addend, token);
        scalar_set(lowering, name, lower_convert(lowering, sum, type, token).value, token);
        return;
    }
    /* The scalar is an outer loop's, so this is a reduction: it collects in `delta` until the loop ends. */
    if (type == GRADYN_TYPE_BOOL || (!type_is_real(type) && type_is_real(addend.type)))
        lower_refuse(lowering, token,
                     "a loop with computed bounds cannot round after each addition to an outer variable");
    gradyn_type sum_type = type_is_real(type) ? type_common(type, addend.type) : GRADYN_TYPE_INT64;
    Value share =
        ir_lift(lowering->graph, lower_convert(lowering, addend, sum_type, token).value, lowering->loop);
    Scalar *scalar = use_scalar(lowering, name, USED_ADD, token);
    scalar->delta =
        !scalar->delta.id ? share
        : type_is_real(type)
            ? ir_add(lowering->graph, ir_lift(lowering->graph, scalar->delta, lowering->loop), share)
            : integer_add(lower_site(lowering), scalar->delta, share, 1);
    lowering->uses.items[lowering->uses.count - 1].type = type;
}

/* The elements of a local array or table that an offset may name. A computed offset may name any, so an
 * access through it becomes a chain of selects. */
typedef struct {
    size_t first, end;
    bool computed;
} Reach;

static Reach reach_of(Lowerer *lowering, Rvalue address, const Token *token) {
    const Object *object = address.object;
    if (!object->table && object->number + object->size > lowering->state.locals.count)
        lower_refuse(lowering, token, "this points to '%s', which no longer exists", object->name);
    if (object->is_by_atom &&
        integer_shift(lower_site(lowering), address.value, 0).id != lowering->nest->thread.id)
        lower_refuse(lowering, token, "thread i of a potential may use only %s[i], its own atom's element",
                     object->name);
    if (object->is_by_atom) return (Reach){0, 1, false};
    double offset;
    if (ir_is_number(lowering->graph, address.value, &offset) && offset >= 0 && offset < (double)object->size)
        return (Reach){(size_t)offset, (size_t)offset + 1, false};
    Site site = lower_site(lowering);
    Value inside = integer_within(site, address.value, lower_number(lowering, 0),
                                  lower_number(lowering, (double)object->size));
    if (ir_is_zero(site.graph, inside) && ir_is_number(site.graph, lowering->state.mask, &offset) &&
        offset != 0)
        lower_refuse(lowering, token, "this index is outside '%s', which has %zu elements", object->name,
                     object->size);
    lower_check(lowering, truth_not(site, inside), FAULT_OUTSIDE_LOCAL, token, 0);
    lower_charge(lowering, token, 8 * object->size);
    return (Reach){0, object->size, true};
}

static ScalarName name_of(Rvalue address, size_t element) {
    return (ScalarName){false, address.object->number + (uint32_t)element};
}

static Value is_element(const Lowerer *lowering, Rvalue address, size_t element) {
    return integer_same(lower_site(lowering), address.value, lower_number(lowering, (double)element));
}

static Rvalue read_local(Lowerer *lowering, Rvalue address, const Token *token) {
    Reach reach = reach_of(lowering, address, token);
    Value result = {0};
    for (size_t i = reach.first; i < reach.end; i++) {
        Value own = address.object->table ? address.object->table[i]
                                          : read_if_set(lowering, name_of(address, i), token);
        if (own.id)
            result = result.id
                         ? truth_select(lower_site(lowering), is_element(lowering, address, i), own, result)
                         : own;
    }
    if (!result.id) lower_refuse(lowering, token, "'%s' is read before it is set", address.object->name);
    return (Rvalue){address.type, .value = result};
}

Rvalue place_read(Lowerer *lowering, Lvalue place, const Token *token) {
    if (place.is_array) return place.address;
    Rvalue read = place.address.object->is_parameter ? array_read(lowering, place.address, token)
                                                     : read_local(lowering, place.address, token);
    lowering->needs_wide |= read.type == GRADYN_TYPE_FLOAT64 && ir_node(lowering->graph, read.value)->domain;
    if (!place.target) return read;
    Rvalue pointer = *place.target;
    pointer.value = read.value;
    return pointer;
}

static void need_assignable(const Lowerer *lowering, Lvalue place, const Token *token) {
    if (place.is_array || place.address.constant)
        lower_refuse(lowering, token, "'%s' is %s, and cannot be assigned to", place.address.object->name,
                     place.is_array ? "an array" : "const");
}

/* Points a pointer variable. Its object must never change, so that every access has a known array. */
static Rvalue aim(const Lowerer *lowering, Rvalue *target, Rvalue pointer, const Token *token) {
    if (!pointer.object || pointer.type != target->type || pointer.rank != target->rank)
        lower_refuse(lowering, token, "a pointer to the same type belongs here");
    if (target->object && target->object != pointer.object)
        lower_refuse(lowering, token, "a pointer must always lead into the same array");
    pointer.constant |= target->constant;
    return *target = pointer;
}

Rvalue place_set(Lowerer *lowering, Lvalue place, Rvalue operand, const Token *token) {
    need_assignable(lowering, place, token);
    operand = place.target ? aim(lowering, place.target, operand, token)
                           : lower_convert(lowering, operand, place.address.type, token);
    if (place.address.object->is_parameter) {
        array_set(lowering, place.address, operand.value, token);
        return operand;
    }
    Reach reach = reach_of(lowering, place.address, token);
    for (size_t i = reach.first; i < reach.end; i++) {
        Value old = reach.computed ? read_if_set(lowering, name_of(place.address, i), token) : (Value){0};
        Value value = old.id ? truth_select(lower_site(lowering), is_element(lowering, place.address, i),
                                            operand.value, old)
                             : operand.value;
        scalar_set(lowering, name_of(place.address, i), value, token);
    }
    return operand;
}

void place_add(Lowerer *lowering, Lvalue place, Rvalue addend, const Token *token) {
    need_assignable(lowering, place, token);
    lower_need_number(lowering, addend, token);
    if (place.target) {
        place_set(lowering, place,
                  lower_binary(lowering, "+", place_read(lowering, place, token), addend, token), token);
    } else if (place.address.object->is_parameter) {
        array_add(lowering, place.address, addend, false, token);
    } else {
        Reach reach = reach_of(lowering, place.address, token);
        for (size_t i = reach.first; i < reach.end; i++) {
            Rvalue share = addend;
            if (reach.computed && !lowering->state.locals.items[name_of(place.address, i).number].value.id)
                continue;
            if (reach.computed)
                share.value = truth_select(lower_site(lowering), is_element(lowering, place.address, i),
                                           addend.value, lower_number(lowering, 0));
            scalar_add(lowering, name_of(place.address, i), place.address.type, share, token);
        }
    }
}
