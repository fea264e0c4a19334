/* The front end's entry: picks a kernel from a file, binds its parameters, and lowers it to a nest. */
#include "compiler/front/cuda/lower.h"

bool lang_recognise(const void *bytes, size_t size) {
    const unsigned char *text = bytes;
    for (size_t i = 0; i < size; i++)
        if (text[i] < ' ' && (text[i] < '\t' || text[i] > '\r')) return false;
    return memmem(bytes, size, "__global__", 10) || memmem(bytes, size, "gradyn cutoff", 13);
}

static bool takes_energies(const FileItem *item) {
    for (const Token *at = item->name; at->kind != TOKEN_END && !token_is(at, "{"); at++)
        if (token_is(at, "energies")) return true;
    return false;
}

static const Syntax *choose_kernel(Unit *unit, const char *name, bool is_potential) {
    FileItem *chosen = NULL;
    for (FileItem *item = unit->items.items; item < unit->items.items + unit->items.count; item++) {
        if (item->kind != ITEM_KERNEL || (name && !token_is(item->name, name)) ||
            (is_potential && !takes_energies(item)))
            continue;
        if (chosen)
            UNIT_REFUSE(unit, item->name,
                        is_potential ? "this is a second kernel that takes 'energies'; give their order in "
                                       "'#pragma gradyn launches'"
                                     : "this is a second kernel, so one must be named");
        chosen = item;
    }
    if (chosen) return unit_parse(unit, chosen);
    trap_raise(arena_trap(unit->arena), GRADYN_BAD_MODEL, "it has no __global__ function%s%.80s%s",
               name           ? " named '"
               : is_potential ? " that takes 'energies'"
                              : "",
               name ? name : "", name ? "'" : "");
}

/* Whether the function that begins here uses one of the words. */
static bool mentions(const Token *at, const char *words) {
    for (size_t nesting = 0; at->kind != TOKEN_END; at++) {
        if (token_is_among(at, words)) return true;
        nesting += token_is(at, "{");
        if (token_is(at, "}") && !--nesting) break;
    }
    return false;
}

/* A kernel that never mentions blockIdx or gridDim runs as one block, so threadIdx.x is the thread's
 * number. Any other gets symbols for the four, which check_launch requires to have cancelled. */
static void number_threads(Lowerer *lowering, const Syntax *const *kernels, size_t count) {
    const Unit *unit = lowering->unit;
    bool blocks = false;
    for (size_t i = 0; i < count; i++) blocks |= mentions(kernels[i]->token, "blockIdx gridDim");
    for (const FileItem *item = unit->items.items; item < unit->items.items + unit->items.count; item++)
        blocks |= item->kind == ITEM_FUNCTION && mentions(item->name, "blockIdx gridDim");
    for (int i = 0; blocks && i < LAUNCH_VARIABLES; i++)
        lowering->launch[i] =
            ir_input(lowering->graph, (Input){"launch", ROLE_SEED, .domain = DOMAIN_LAUNCH});
    if ((lowering->nest->spans_blocks = blocks)) return;
    lowering->launch[LAUNCH_THREAD] = lowering->nest->thread;
    lowering->launch[LAUNCH_BLOCK_SIZE] = lowering->nest->threads;
}

/* The kernels of a potential share the parameters of its contract. */
static uint32_t add_parameter(Lowerer *lowering, const Syntax *parameter, Given given) {
    Nest *nest = lowering->nest;
    Spelled type = parameter->type;
    uint32_t number = 0;
    while (number < nest->parameters.count && (!given || nest->parameters.items[number].given != given))
        number++;
    if (number == nest->parameters.count) {
        nest_add_array(nest, (NestArray){NEST_ARGUMENT, number, type.base});
        PUSH(lowering->arena, nest->parameters,
             (Parameter){parameter->token->text, type.base, given, type.pointer, .read = !type.pointer});
    }
    if (nest->parameters.items[number].type != type.base)
        lower_refuse(lowering, parameter->token, "'%s' has another type in an earlier kernel",
                     parameter->token->text);
    return number;
}

static void bind_parameters(Lowerer *lowering, const Syntax *kernel) {
    Nest *nest = lowering->nest;
    for (const Syntax *parameter = kernel->a; parameter; parameter = parameter->next) {
        Spelled type = parameter->type;
        const char *name = parameter->token->text;
        if (nest->parameters.count == NEST_MOST_PARAMETERS)
            lower_refuse(lowering, parameter->token, "a kernel has at most %d parameters",
                         NEST_MOST_PARAMETERS);
        if (type.reference || type.automatic || variable_find(lowering, name))
            lower_refuse(lowering, parameter->token,
                         "a kernel's parameter must be a number or a pointer, with a name of its own");
        Given given = lowering->contract ? contract_match(lowering, parameter) : GIVEN_BY_CALLER;
        lowering->needs_wide |= type.base == GRADYN_TYPE_FLOAT64;
        if (lowering->contract && !given) {
            variable_bind(lowering, parameter, contract_between(lowering, parameter), NULL);
            continue;
        }
        uint32_t number = add_parameter(lowering, parameter, given);
        Rvalue argument = {type.base, .value = lower_number(lowering, 0),
                           .constant = type.constant || given > GIVEN_ENERGIES};
        Object array = {name, true, argument.constant, .number = number};
        if (type.pointer)
            argument.object = arena_copy(lowering->arena, &array, 1, sizeof array);
        else
            argument.value =
                given ? nest->threads
                      : nest_load(lower_site(lowering), number, argument.value, lower_number(lowering, 1));
        variable_bind(lowering, parameter, argument, NULL);
    }
}

static void check_launch(const Lowerer *lowering, const Syntax *kernel) {
    const Nest *nest = lowering->nest;
    Values results = nest_results(nest, &(Pass){.effects = nest->effects});
    const uint32_t *uses = ir_count_uses(nest->graph, lowering->arena, results.items, results.count);
    for (int i = LAUNCH_VARIABLES - 1; lowering->launch[LAUNCH_BLOCK].id && i >= 0; i--)
        if (uses[lowering->launch[i].id])
            lower_refuse(lowering, lowering->launch_uses[i] ? lowering->launch_uses[i] : kernel->token,
                         "the result would depend on the size of a block; use only blockIdx.x * blockDim.x + "
                         "threadIdx.x and "
                         "blockDim.x * gridDim.x");
    if (lowering->contract && uses[nest->threads.id] > 1)
        lower_refuse(lowering, kernel->token,
                     "a potential may use the number of atoms only to bound its thread's number");
}

/* A nest has one floating-point type. Lowering assumes float32, and starts again if it meets a double.
 *
 * A potential may be several kernels. A thread of each uses only its own atom's elements, so running all of
 * them thread by thread is the same as launching one after another. */
static Nest *lower_kernels(Unit *unit, const Syntax *const *kernels, size_t count, const Contract *contract,
                           bool promote, bool wide) {
    Nest *nest = nest_create(arena_trap(unit->arena));
    nest->wide = wide;
    Arena *arena = nest->graph->arena;
    Lowerer *lowering = NEW(arena, Lowerer, 1);
    *lowering = (Lowerer){unit,
                          nest,
                          nest->graph,
                          arena,
                          contract,
                          promote,
                          .loop = nest->loop,
                          .state.mask = ir_number(nest->graph, 1),
                          .cache_keys.arena = arena,
                          .file_places = NEW(arena, Lvalue, unit->items.count)};
    number_threads(lowering, kernels, count);
    for (const Syntax *const *kernel = kernels; kernel < kernels + count; kernel++) {
        if ((*kernel)->type.base != TYPE_VOID || (*kernel)->type.pointer)
            lower_refuse(lowering, (*kernel)->token, "a kernel returns void");
        lowering->variables.count = 0;
        bind_parameters(lowering, *kernel);
        if (wide || !lowering->needs_wide) lower_body(lowering, *kernel, 0);
        if (!wide && lowering->needs_wide)
            return lower_kernels(unit, kernels, count, contract, promote, true);
    }
    lower_finish_arrays(lowering);
    check_launch(lowering, *kernels);
    return nest;
}

Nest *lang_read_kernel(Trap *trap, const Source *source, const char *name, bool promote) {
    Unit *unit = unit_read(arena_create(trap), source);
    const Syntax *kernel = choose_kernel(unit, name, false);
    return lower_kernels(unit, &kernel, 1, NULL, promote, promote);
}

Nest *lang_read_potential(Trap *trap, const Source *source, bool promote, Contract *contract) {
    Unit *unit = unit_read(arena_create(trap), source);
    *contract = contract_read(unit);
    size_t count = contract->launches ? contract->launch_count : 1;
    const Syntax **kernels = NEW(unit->arena, const Syntax *, count);
    for (size_t i = 0; i < count; i++)
        kernels[i] =
            choose_kernel(unit, contract->launches ? contract->launches[i].text : NULL, !contract->launches);
    return lower_kernels(unit, kernels, count, contract, promote, promote);
}
