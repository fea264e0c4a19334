/* Lowers `for`: by unrolling, or as a child domain, whose iterations must not depend on one another. */
#include "compiler/front/cuda/lower.h"

/* A constant count up to ALWAYS_UNROLLED is unrolled; a larger one only if the loop cannot be a domain.
 * MOST_UNDECIDED limits the iterations of an unrolled loop whose exit depends on data. */
enum { ALWAYS_UNROLLED = 64, MOST_UNROLLED = 1 << 14, MOST_UNDECIDED = 256 };

/* A loop of the form for (...; variable < bound; variable += step). */
typedef struct {
    const Syntax *tree, *bound, *step; /* A NULL step means 1. */
    ScalarName variable;
    Value start, stride, count;
} Counted;

/* The step of `i++`, `i -= s` or `i = i + s`: sets counted->step and returns its sign, or 0 for any other
 * form. */
static int match_step(const Syntax *tree, const Token *variable, Counted *counted) {
    if (!tree || !tree->a || tree->a->kind != SYNTAX_NAME || !token_is(tree->a->token, variable->text))
        return 0;
    if (tree->kind == SYNTAX_ASSIGN && token_is(tree->token, "=") && tree->b->kind == SYNTAX_BINARY)
        return token_is_among(tree->b->token, "+ -") ? match_step(tree->b, variable, counted) : 0;
    counted->step = tree->b;
    bool steps = token_is_among(tree->token, "++ -- += -=") || tree != counted->tree->c;
    return !steps ? 0 : tree->token->text[0] == '+' ? 1 : -1;
}

static Value count_iterations(Lowerer *lowering, Counted *counted, Value bound, bool upward, bool inclusive) {
    Site site = lower_site(lowering);
    Value zero = lower_number(lowering, 0),
          span = integer_add(site, upward ? bound : counted->start, upward ? counted->start : bound, -1);
    Value size = integer_add(site, zero, counted->stride, upward ? 1 : -1), threads = lowering->nest->threads;
    span = integer_shift(site, span, inclusive);
    /* A grid-stride loop with as many items as threads runs exactly once. */
    if (size.id == threads.id && span.id == integer_add(site, threads, lowering->nest->thread, -1).id)
        return lower_number(lowering, 1);
    if (size.id != threads.id)
        lower_check(lowering,
                    truth_and(site, integer_below(site, zero, span),
                              integer_below(site, size, lower_number(lowering, 1))),
                    FAULT_ENDLESS, counted->tree->token, 0);
    if (size.id == lower_number(lowering, 1).id) return span;
    Value count =
        integer_apply(site, OP_QUOTIENT, 0, integer_add(site, integer_shift(site, span, -1), size, 1), size);
    return truth_select(site, integer_below(site, zero, size), count, zero);
}

static bool has_effects(const Syntax *tree, int depth) {
    for (; tree; tree = tree->next)
        if (depth > 64 || tree->kind == SYNTAX_ASSIGN || token_is_among(tree->token, "++ -- &") ||
            has_effects(tree->a, depth + 1) || has_effects(tree->b, depth + 1) ||
            has_effects(tree->c, depth + 1))
            return true;
    return false;
}

static bool match_counted(Lowerer *lowering, const Syntax *tree, Counted *counted) {
    const Syntax *test = tree->b;
    *counted = (Counted){.tree = tree};
    if (!test || test->kind != SYNTAX_BINARY || !token_is_among(test->token, "< <= > >= !=")) return false;
    int sign = test->a->kind == SYNTAX_NAME ? match_step(tree->c, test->a->token, counted) : 0;
    bool swapped = !sign;
    if (swapped && test->b->kind == SYNTAX_NAME) sign = match_step(tree->c, test->b->token, counted);
    const Syntax *name = swapped ? test->b : test->a;
    counted->bound = swapped ? test->a : test->b;
    if (!sign || has_effects(counted->bound, 0) || has_effects(counted->step, 0) ||
        (token_is(test->token, "!=") && counted->step))
        return false;
    Lvalue place = lower_place(lowering, name);
    Rvalue start = lower_expression(lowering, name), bound = lower_expression(lowering, counted->bound);
    Rvalue step = counted->step ? lower_expression(lowering, counted->step) : lower_int(lowering, 1);
    gradyn_type type = type_common(start.type, bound.type);
    if (start.object || place.address.object->size != 1 || place.address.constant || type_is_real(type) ||
        type_is_real(step.type))
        return false;
    counted->variable = (ScalarName){false, place.address.object->number};
    counted->start = start.value;
    Site site = lower_site(lowering);
    counted->stride = integer_add(site, lower_number(lowering, 0),
                                  lower_need_number(lowering, step, tree->token).value, sign);
    Value limit = lower_convert(lowering, bound, type, tree->token).value;
    if (!type_is_signed(type)) {
        Value zero = lower_number(lowering, 0);
        lower_check(lowering,
                    truth_or(site, integer_below(site, start.value, zero), integer_below(site, limit, zero)),
                    FAULT_ENDLESS, tree->token, 0);
    }
    bool upward = token_is(test->token, "!=") ? sign > 0 : (test->token->text[0] == '<') != swapped;
    counted->count = count_iterations(lowering, counted, limit, upward, token_is_among(test->token, "<= >="));
    return true;
}

/* Runs the body once. `to_break` is 0 where the loop cannot be left. */
static void lower_iteration(Lowerer *lowering, const Syntax *tree, uint32_t to_break) {
    CallFrame outer = lowering->frame;
    Landing landing = landing_open(lowering);
    lowering->frame.to_break = to_break;
    lowering->frame.to_continue = landing.target;
    lower_scoped(lowering, tree->d);
    landing_close(lowering, landing, tree->token);
    lowering->frame = outer;
}

/* A test that is not constant ends the loop for some threads only, so it is lowered as a `break`. */
static void unroll(Lowerer *lowering, const Syntax *tree) {
    Landing landing = landing_open(lowering);
    for (size_t done = 0, undecided = 0; !lower_is_dead(lowering); done++) {
        Value goes_on = tree->b ? lower_truth(lowering, lower_expression(lowering, tree->b), tree->token)
                                : lower_number(lowering, 1);
        if (ir_is_zero(lowering->graph, goes_on)) break;
        undecided += ir_node(lowering->graph, goes_on)->domain || lowering->exits.count > landing.exits;
        if (done == MOST_UNROLLED ||
            (undecided > MOST_UNDECIDED && (!tree->b || ir_node(lowering->graph, goes_on)->domain)))
            lower_refuse(
                lowering, tree->token,
                "this loop cannot be unrolled, nor counted as 'for (int k = first; k < end; k += step)' can");
        if (ir_node(lowering->graph, goes_on)->domain) {
            Fork fork = fork_begin(lowering, goes_on, tree->token);
            fork_else(lowering, &fork);
            landing_jump(lowering, landing.target, (Rvalue){0}, tree->token);
            fork_end(lowering, &fork);
        }
        lower_iteration(lowering, tree, landing.target);
        if (tree->c && !lower_is_dead(lowering)) lower_discard(lowering, tree->c);
    }
    landing_close(lowering, landing, tree->token);
}

/* How a loop's body used an outer scalar. It may read, add or set, but any two make a dependence. */
typedef struct {
    const Token *tokens[USED_SET + 1];
    gradyn_type type;
} Summary;

static bool outlasts(const Lowerer *lowering, const PathState *outer, ScalarName name) {
    return name.is_cached ? !lowering->cache.items[name.number].closed : name.number < outer->locals.count;
}

/* Returns a summary for each outer local, followed by one for each cached element. */
static Summary *summarize(Lowerer *lowering, const PathState *outer, size_t first_use) {
    Summary *summaries = NEW(lowering->arena, Summary, outer->locals.count + lowering->cache.count);
    for (size_t i = first_use; i < lowering->uses.count; i++) {
        const Use *use = &lowering->uses.items[i];
        if (use->domain >= lower_domain(lowering) || !outlasts(lowering, outer, use->scalar)) continue;
        Summary *summary = &summaries[use->scalar.number + (use->scalar.is_cached ? outer->locals.count : 0)];
        if (!summary->tokens[use->kind]) summary->tokens[use->kind] = use->token;
        if (use->kind == USED_ADD) summary->type = use->type;
        const Token *const *seen = summary->tokens;
        if ((seen[USED_READ] != NULL) + (seen[USED_ADD] != NULL) + (seen[USED_SET] != NULL) > 1)
            lower_refuse(lowering, seen[USED_READ] ? seen[USED_READ] : use->token,
                         "this carries a value from one iteration to the next; a loop with computed bounds "
                         "may only add to outer "
                         "variables, and read the sums after it");
    }
    return summaries;
}

/* Applies a finished loop's effect on an outer scalar: adds are summed, and a plain store poisons it. */
static void take_result(Lowerer *lowering, ScalarName name, const Summary *summary, const Scalar *inner,
                        Value loop) {
    if (summary->tokens[USED_SET])
        state_scalar(lowering, &lowering->state, name)->lost = summary->tokens[USED_SET];
    if (name.is_cached && inner->touched.id)
        state_scalar(lowering, &lowering->state, name)->touched = lower_number(lowering, 1);
    if (!summary->tokens[USED_ADD] || !inner->delta.id) return;
    Value sum = ir_sum_up(lowering->graph, inner->delta, loop, lower_domain(lowering));
    scalar_add(lowering, name, summary->type,
               (Rvalue){type_is_real(summary->type) ? summary->type : GRADYN_TYPE_INT64, .value = sum},
               summary->tokens[USED_ADD]);
}

static void enter(Lowerer *lowering, const Counted *counted) {
    const Token *token = counted->tree->token;
    Site site = lower_site(lowering);
    if (lower_domain(lowering) + 1 == DOMAIN_LIMIT)
        lower_refuse(lowering, token, "at most %d loops with computed bounds can be nested",
                     DOMAIN_LIMIT - 1 - DOMAIN_THREADS);
    Value count = truth_select(site, lowering->state.mask, counted->count, lower_number(lowering, 0));
    site.loop = lowering->loop = ir_loop(site.graph, ir_lift(site.graph, count, site.loop), site.loop);
    PathState *state = &lowering->state;
    state->mask = lower_number(lowering, 1);
    for (size_t i = 0; i < state->locals.count; i++) state->locals.items[i].delta = (Value){0};
    for (size_t i = 0; i < state->cache.count; i++) state->cache.items[i].delta = (Value){0};
    /* Reading the bound and the step again records them as uses, so a body that changes them is refused. */
    size_t effects = lowering->nest->effects.count;
    lower_expression(lowering, counted->bound);
    if (counted->step) lower_expression(lowering, counted->step);
    lowering->nest->effects.count = effects;
    Value counter = ir_scalar(site.graph, OP_COUNTER, 0, site.loop, (Value){0});
    *state_scalar(lowering, state, counted->variable) =
        (Scalar){integer_add(site, counted->start, integer_multiply(site, counted->stride, counter), 1),
                 .domain = lower_domain(lowering)};
}

static void lower_child(Lowerer *lowering, const Counted *counted) {
    const Token *token = counted->tree->token;
    PathState outer = state_copy(lowering, token);
    size_t first_use = lowering->uses.count, first_cached = lowering->cache.count;
    enter(lowering, counted);
    Value loop = lowering->loop,
          variable = state_scalar(lowering, &lowering->state, counted->variable)->value;
    lower_iteration(lowering, counted->tree, 0);
    bool carried = state_scalar(lowering, &lowering->state, counted->variable)->value.id != variable.id;
    for (size_t i = first_use; i < lowering->uses.count; i++) {
        const Use *use = &lowering->uses.items[i];
        if (!use->scalar.is_cached && use->scalar.number == counted->variable.number)
            carried |= use->kind != USED_READ || use->domain < lower_domain(lowering);
    }
    if (carried)
        lower_refuse(lowering, token,
                     "only its step may change the variable of a loop with computed bounds, and its bound "
                     "must not depend on it");
    array_close_cache(lowering, first_cached);
    lower_charge(lowering, token, lowering->uses.count - first_use);
    const Summary *summary = summarize(lowering, &outer, first_use);

    PathState inner = lowering->state;
    lowering->state = outer;
    lowering->loop = ir_parent(lowering->graph, loop);
    for (ScalarName name = {false, 0}; name.number < outer.locals.count; name.number++)
        take_result(lowering, name, summary++, state_scalar(lowering, &inner, name), loop);
    for (ScalarName name = {true, 0}; name.number < lowering->cache.count; name.number++, summary++)
        if (outlasts(lowering, &outer, name))
            take_result(lowering, name, summary, state_scalar(lowering, &inner, name), loop);
    Site site = lower_site(lowering);
    Value zero = lower_number(lowering, 0),
          count = truth_select(site, integer_below(site, zero, counted->count), counted->count, zero);
    scalar_set(lowering, counted->variable,
               integer_add(site, counted->start, integer_multiply(site, counted->stride, count), 1), token);
}

/* Tries the loop as a domain. If it is refused, rolls everything back and returns false. */
static bool try_child(Lowerer *lowering, const Counted *counted) {
    size_t bytes = sizeof *lowering;
    Lowerer *before = arena_copy(lowering->arena, lowering, 1, bytes);
    before->state = state_copy(lowering, counted->tree->token);
    lower_charge(lowering, counted->tree->token, bytes / sizeof(Scalar) + 2 * lowering->cache.count);
    before->cache.items =
        arena_copy(lowering->arena, lowering->cache.items, lowering->cache.count, sizeof(CachedElement));
    before->cache.capacity = lowering->cache.count;
    size_t effects = lowering->nest->effects.count;
    jmp_buf retreat;
    if (setjmp(retreat)) {
        before->work = lowering->work;
        before->cache_keys = lowering->cache_keys;
        before->newest_cached = lowering->newest_cached;
        *lowering = *before;
        lowering->nest->effects.count = effects;
        return false;
    }
    lowering->retreat = &retreat;
    lower_child(lowering, counted);
    lowering->retreat = before->retreat;
    return true;
}

void lower_for(Lowerer *lowering, const Syntax *tree) {
    lower_statement(lowering, tree->a);
    Counted counted;
    double count = 0;
    if (match_counted(lowering, tree, &counted) &&
        (!ir_is_number(lowering->graph, counted.count, &count) || count > MOST_UNROLLED))
        lower_child(lowering, &counted);
    else if (count <= ALWAYS_UNROLLED || !try_child(lowering, &counted))
        unroll(lowering, tree);
}
