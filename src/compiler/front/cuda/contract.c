/* A kernel as a potential: its pragmas, its parameters, and what a thread may read of them. */
#include <math.h>

#include "base/numbers.h"
#include "compiler/front/cuda/lower.h"

static const double LARGEST_CUTOFF = 1000;

static const Token *read_cutoff(const Unit *unit, const Token *at, Contract *contract) {
    const char *end = "";
    bool bracket = token_is(at, "(");
    at += bracket;
    if (at->kind == TOKEN_NUMBER) contract->cutoff = numbers_read(arena_trap(unit->arena), at->text, &end);
    if (at->kind != TOKEN_NUMBER || end[strspn(end, "fF")] ||
        !(contract->cutoff > 0 && contract->cutoff <= LARGEST_CUTOFF) || (bracket && !token_is(at + 1, ")")))
        UNIT_REFUSE(unit, at, "the cutoff must be a plain number above 0 and up to %g Å", LARGEST_CUTOFF);
    return at + 1 + bracket;
}

static const Token *read_elements(const Unit *unit, const Token *at, bool *present) {
    for (; !at->begins_line; at++) {
        const char *end = "";
        double number = at->kind == TOKEN_NUMBER ? numbers_read(arena_trap(unit->arena), at->text, &end)
                                                 : gradyn_element_number(at->text);
        if (token_is(at, ",")) continue;
        if (*end || number < 1 || number > LAST_ELEMENT || number != floor(number))
            UNIT_REFUSE(unit, at, "'%.20s' is no element", at->text);
        present[(int)number] = true;
    }
    return at;
}

static const Token *read_launches(const Unit *unit, const Token *at, Contract *contract) {
    if (contract->launches || at->begins_line)
        UNIT_REFUSE(unit, at - 1, "one line must name all kernels, in their order");
    for (contract->launches = at; !at->begins_line; at++, contract->launch_count++) {
        const FileItem *item = unit_find(unit, at->text);
        if (!item || item->kind != ITEM_KERNEL)
            UNIT_REFUSE(unit, at, "there is no __global__ function named '%.80s'", at->text);
    }
    return at;
}

Contract contract_read(const Unit *unit) {
    Contract contract = {0};
    bool present[LAST_ELEMENT + 1] = {0};
    for (const Token *at = unit->tokens.pragmas.items; at->kind != TOKEN_END;) {
        if (!at->begins_line || !token_is_among(at, "cutoff elements launches"))
            UNIT_REFUSE(unit, at,
                        "expected '#pragma gradyn cutoff 6.0' or '#pragma gradyn elements Si C', or '#pragma "
                        "gradyn launches first second'");
        at = token_is(at, "cutoff")     ? read_cutoff(unit, at + 1, &contract)
             : token_is(at, "launches") ? read_launches(unit, at + 1, &contract)
                                        : read_elements(unit, at + 1, present);
    }
    for (int32_t number = 1; number <= LAST_ELEMENT; number++)
        if (present[number]) contract.elements[contract.element_count++] = number;
    if (!(contract.cutoff > 0) || !contract.element_count)
        trap_raise(arena_trap(unit->arena), GRADYN_BAD_MODEL,
                   "a potential needs a line such as '#pragma gradyn %s'",
                   contract.cutoff > 0 ? "elements Si C" : "cutoff 6.0");
    return contract;
}

Given contract_match(const Lowerer *lowering, const Syntax *parameter) {
    static const char *const names[GIVEN_COUNT] = {"",        "energies",  "vectors", "offsets",
                                                   "centers", "neighbors", "numbers", "atoms"};
    Given given = GIVEN_ENERGIES;
    while (given < GIVEN_COUNT && !token_is(parameter->token, names[given])) given++;
    if (given == GIVEN_COUNT && lowering->contract->launch_count > 1 && parameter->type.pointer)
        return GIVEN_BY_CALLER;
    if (given == GIVEN_COUNT)
        lower_refuse(lowering, parameter->token,
                     "a potential's parameters are among energies, vectors, offsets, centers, neighbors, "
                     "numbers and atoms");
    bool real = given <= GIVEN_VECTORS;
    if (parameter->type.pointer != (given != GIVEN_ATOMS) ||
        (real ? !type_is_real(parameter->type.base) : parameter->type.base != GRADYN_TYPE_INT32) ||
        (given == GIVEN_ENERGIES && parameter->type.constant))
        lower_refuse(lowering, parameter->token, "'%s' must be %s", names[given],
                     real                   ? "a pointer to float or double"
                     : given == GIVEN_ATOMS ? "an int"
                                            : "a pointer to int");
    return given;
}

/* Loads offsets[thread], the thread's first pair; or with `after`, offsets[thread + 1]. */
static Value pair_bound(const Lowerer *lowering, bool after, const Token *token) {
    const Nest *nest = lowering->nest;
    Site site = lower_site(lowering);
    for (uint32_t i = 0; i < nest->parameters.count; i++)
        if (nest->parameters.items[i].given == GIVEN_OFFSETS)
            return nest_load(site, i, integer_shift(site, nest->thread, after), lower_number(lowering, 1));
    lower_refuse(lowering, token, "a potential needs the parameter 'offsets' to find its atom's pairs");
}

Value contract_allows(Lowerer *lowering, uint32_t parameter, Value index, const Token *token) {
    const Nest *nest = lowering->nest;
    Site site = lower_site(lowering);
    Given given = nest->parameters.items[parameter].given;
    if (given == GIVEN_VECTORS || given == GIVEN_CENTERS || given == GIVEN_NEIGHBORS) {
        Value each = lower_number(lowering, given == GIVEN_VECTORS ? 3 : 1);
        Value low = integer_multiply(site, pair_bound(lowering, false, token), each);
        return integer_within(site, index, low,
                              integer_multiply(site, pair_bound(lowering, true, token), each));
    }
    const Node *node = ir_node(site.graph, index);
    Given source = node->op == OP_LOAD ? nest->parameters.items[node->detail].given : GIVEN_BY_CALLER;
    if (index.id != nest->thread.id &&
        !(given == GIVEN_OFFSETS && index.id == integer_shift(site, nest->thread, 1).id) &&
        !(given == GIVEN_NUMBERS && (source == GIVEN_CENTERS || source == GIVEN_NEIGHBORS)))
        lower_refuse(lowering, token,
                     "thread i of a potential may use only energies[i], offsets[i], offsets[i + 1], its own "
                     "pairs, and the "
                     "numbers of their atoms");
    return lower_number(lowering, 1);
}

Rvalue contract_between(Lowerer *lowering, const Syntax *parameter) {
    const char *name = parameter->token->text;
    Rvalue *array = lowering->between.items, *end = array + lowering->between.count;
    while (array < end && strcmp(array->object->name, name) != 0) array++;
    if (array < end && array->type != parameter->type.base)
        lower_refuse(lowering, parameter->token, "'%s' has another type in an earlier kernel", name);
    if (array < end) return *array;
    if (parameter->type.constant)
        lower_refuse(lowering, parameter->token,
                     "'%s' is no name of the contract, and no earlier kernel writes it", name);
    Object object = {name, .number = (uint32_t)lowering->state.locals.count, .size = 1, .is_by_atom = true};
    Value zero = lower_number(lowering, 0);
    PUSH(lowering->arena, lowering->state.locals, (Scalar){zero, .domain = lower_domain(lowering)});
    PUSH(lowering->arena, lowering->between,
         (Rvalue){parameter->type.base, zero,
                  .object = arena_copy(lowering->arena, &object, 1, sizeof object)});
    return lowering->between.items[lowering->between.count - 1];
}

Value contract_load(Lowerer *lowering, uint32_t parameter, Value index, Value safe) {
    Site site = lower_site(lowering);
    const Parameter *described = &lowering->nest->parameters.items[parameter];
    if (described->given == GIVEN_ENERGIES) return lower_number(lowering, 0);
    Value loaded = nest_load(site, parameter, index, safe);
    if (described->given != GIVEN_NUMBERS) return loaded;
    /* The runtime passes indices into the model's list of elements, and the kernel expects atomic numbers. */
    Value number = lower_number(lowering, lowering->contract->elements[0]);
    for (uint32_t i = 1; i < lowering->contract->element_count; i++)
        number = truth_select(site, integer_same(site, loaded, lower_number(lowering, i)),
                              lower_number(lowering, lowering->contract->elements[i]), number);
    return number;
}
