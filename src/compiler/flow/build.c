/* Building flows, with constants folded on the way. */
#include <math.h>

#include "compiler/flow/flow.h"

const FlowMathInfo flow_maths[FLOW_MATH_COUNT] = {
#define MATH(name, arity) {#name, arity},
#include "compiler/flow/math.def"
};

void flow_refuse(const Flow *flow, uint32_t place, const char *format, ...) {
    gradyn_error cause;
    va_list arguments;
    va_start(arguments, format);
    fail_list(&cause, GRADYN_BAD_MODEL, format, arguments);
    va_end(arguments);
    if (flow->refuse) flow->refuse(flow->context, place, cause.message);
    trap_throw(arena_trap(flow->arena), &cause);
}

FlowType flow_uniform_type(const FlowLayout *layout) {
    if (!layout || !layout->pieces.count) return FLOW_VOID;
    FlowType type = layout->pieces.items[0].type;
    for (size_t i = 1; i < layout->pieces.count; i++)
        if (layout->pieces.items[i].type != type) return FLOW_VOID;
    return layout->pieces.count * flow_size(type) == layout->size ? type : FLOW_VOID;
}

uint32_t flow_cell(Flow *flow, FlowType type) {
    PUSH(flow->arena, flow->cells, type);
    return (uint32_t)flow->cells.count - 1;
}

uint32_t flow_region(Flow *flow, FlowRegion region) {
    if (!region.members) region.members = 1;
    /* Tag 0 is the null pointer's. */
    region.tag = flow->tags + 1;
    if ((flow->tags += region.members) >> 22)
        flow_refuse(flow, flow->place, "the kernel has too many arrays");
    PUSH(flow->arena, flow->regions, region);
    return (uint32_t)flow->regions.count - 1;
}

static Statement *create(Flow *flow, Statement statement) {
    if (flow->count >= FLOW_MOST_STATEMENTS)
        flow_refuse(flow, flow->place, "the kernel is too long once its calls are inlined");
    statement.id = flow->count++;
    statement.place = flow->place;
    return arena_copy(flow->arena, &statement, 1, sizeof statement);
}

static int bits_of(FlowType type) { return type == FLOW_BOOL ? 1 : 8 * (int)flow_size(type); }

static uint64_t unsigned_value(const Statement *constant) {
    return (uint64_t)constant->integer & UINT64_MAX >> (64 - bits_of(constant->type));
}

Statement *flow_integer(Flow *flow, FlowType type, int64_t number) {
    if (flow_is_real(type)) return flow_real(flow, type, (double)number);
    int spare = 64 - bits_of(type);
    number = type == FLOW_BOOL ? number & 1 : (int64_t)((uint64_t)number << spare) >> spare;
    return create(flow, (Statement){DO_CONSTANT, type, .integer = number});
}

Statement *flow_real(Flow *flow, FlowType type, double number) {
    return create(flow, (Statement){DO_CONSTANT, type, .real = type == FLOW_F32 ? (float)number : number});
}

Statement *flow_address(Flow *flow, uint32_t region) {
    return flow_integer(flow, FLOW_POINTER, (int64_t)flow->regions.items[region].tag << FLOW_TAG_SHIFT);
}

Statement *flow_decode(Flow *flow, FlowType type, const void *bytes) {
    union {
        int64_t integer;
        float single;
        double real;
    } value = {0};
    memcpy(&value, bytes, flow_size(type));
    if (!flow_is_real(type)) return flow_integer(flow, type, value.integer);
    return flow_real(flow, type, type == FLOW_F32 ? value.single : value.real);
}

static bool is_constant(const Statement *value) { return value && value->action == DO_CONSTANT; }

static bool equals(const Statement *value, int number) {
    return is_constant(value) &&
           (flow_is_real(value->type) ? value->real == number : value->integer == number);
}

static Statement *fold_integers(Flow *flow, const Statement *s) {
    int64_t a = s->args[0]->integer, b = s->args[1]->integer;
    uint64_t x = unsigned_value(s->args[0]), y = unsigned_value(s->args[1]), result;
    int shift = (int)(y & (uint64_t)(bits_of(s->args[0]->type) - 1));
    if (flow_is_division(s->action) && (b == 0 || b == -1)) return NULL;
    switch (s->action) {
    case DO_ADD:
    case DO_OFFSET: result = x + y; break;
    case DO_SUBTRACT: result = x - y; break;
    case DO_MULTIPLY: result = x * y; break;
    case DO_DIVIDE: result = (uint64_t)(a / b); break;
    case DO_DIVIDE_UNSIGNED: result = x / y; break;
    case DO_REMAINDER: result = (uint64_t)(a % b); break;
    case DO_REMAINDER_UNSIGNED: result = x % y; break;
    case DO_AND: result = x & y; break;
    case DO_OR: result = x | y; break;
    case DO_XOR: result = x ^ y; break;
    case DO_SHIFT_LEFT: result = x << shift; break;
    case DO_SHIFT_RIGHT: result = (uint64_t)(a >> shift); break;
    case DO_SHIFT_RIGHT_UNSIGNED: result = x >> shift; break;
    case DO_EQUAL: result = x == y; break;
    case DO_LESS: result = a < b; break;
    case DO_AT_MOST: result = a <= b; break;
    case DO_LESS_UNSIGNED: result = x < y; break;
    case DO_AT_MOST_UNSIGNED: result = x <= y; break;
    default: return NULL;
    }
    return flow_integer(flow, s->type, (int64_t)result);
}

static Statement *fold_conversion(Flow *flow, const Statement *s) {
    Statement *a = s->args[0];
    if (a->type == s->type) return a;
    /* A boolean that has been through a variable. */
    if (s->type == FLOW_BOOL && a->action == DO_CONVERT_UNSIGNED && a->args[0]->type == FLOW_BOOL)
        return a->args[0];
    if (!is_constant(a) || s->type == FLOW_POINTER || a->type == FLOW_POINTER) return NULL;
    if (flow_is_real(a->type)) return flow_is_real(s->type) ? flow_real(flow, s->type, a->real) : NULL;
    bool is_signed = s->action == DO_CONVERT;
    int64_t number = !is_signed             ? (int64_t)unsigned_value(a)
                     : a->type == FLOW_BOOL ? -a->integer
                                            : a->integer;
    /* A long integer would be rounded twice on its way through a double. */
    if (flow_is_real(s->type) && (number >> 52 > 0 || number >> 52 < -is_signed)) return NULL;
    return flow_integer(flow, s->type, number);
}

/* Keeps a pointer in the form constant + rest, so that its region and its member can be read off. */
static Statement *fold_offset(Flow *flow, Statement *pointer, Statement *bytes) {
    if (equals(bytes, 0)) return pointer;
    if (pointer->action != DO_OFFSET || !is_constant(pointer->args[0])) return NULL;
    Statement *root = pointer->args[0], *rest = pointer->args[1];
    if (is_constant(bytes))
        return flow_binary(flow, DO_OFFSET, flow_binary(flow, DO_OFFSET, root, bytes), rest);
    return flow_binary(flow, DO_OFFSET, root, flow_binary(flow, DO_ADD, rest, bytes));
}

/* Adding minus zero changes no real, so that is what sums of derivatives start from. */
static bool is_neutral(const Statement *value) {
    return equals(value, 0) && (!flow_is_real(value->type) || signbit(value->real));
}

static Statement *fold(Flow *flow, const Statement *s) {
    Statement *a = s->args[0], *b = s->args[1], *folded;
    if (s->action <= DO_INDEX || !flow_is_pure(s->action)) return NULL;
    if (is_constant(a) && is_constant(b) && !flow_is_real(a->type) && (folded = fold_integers(flow, s)))
        return folded;
    switch (s->action) {
    case DO_ADD: return is_neutral(b) ? a : is_neutral(a) ? b : NULL;
    case DO_SUBTRACT: return !flow_is_real(s->type) && equals(b, 0) ? a : NULL;
    case DO_MULTIPLY: return equals(b, 1) ? a : equals(a, 1) ? b : NULL;
    case DO_SCALE: return equals(a, 0) || equals(b, 1) ? a : NULL;
    case DO_NEGATE: return is_constant(a) ? flow_real(flow, s->type, -a->real) : NULL;
    case DO_SELECT: return is_constant(a) ? s->args[a->integer ? 1 : 2] : b == s->args[2] ? b : NULL;
    case DO_CONVERT:
    case DO_CONVERT_UNSIGNED: return fold_conversion(flow, s);
    case DO_REINTERPRET:
        if (a->type == s->type) return a;
        if (is_constant(a) && a->type <= FLOW_I64 && (flow_is_real(s->type) || !a->integer)) {
            /* The bits of a NaN would not survive as a number. */
            folded = flow_decode(flow, s->type, &a->integer);
            return isnan(folded->real) ? NULL : folded;
        }
        return a->action == DO_REINTERPRET && a->args[0]->type == s->type ? a->args[0] : NULL;
    case DO_OFFSET: return fold_offset(flow, a, b);
    default: return NULL;
    }
}

Statement *flow_add(Flow *flow, Statement statement) {
    Statement *made = fold(flow, &statement);
    if (made) return made;
    made = create(flow, statement);
    // NOLINTNEXTLINE(bugprone-sizeof-expression)
    if (made->action > DO_INDEX) PUSH(flow->arena, *flow->at, made);
    return made;
}

Statement *flow_binary(Flow *flow, FlowAction action, Statement *a, Statement *b) {
    bool compares = action >= DO_EQUAL && action <= DO_AT_MOST_UNSIGNED;
    return flow_add(flow, (Statement){action, compares ? FLOW_BOOL : a->type, .args = {a, b}});
}

Statement *flow_cast(Flow *flow, FlowAction action, FlowType type, Statement *a) {
    return flow_add(flow, (Statement){action, type, .args = {a}});
}

Statement *flow_select(Flow *flow, Statement *condition, Statement *yes, Statement *no) {
    return flow_add(flow, (Statement){DO_SELECT, yes->type, .args = {condition, yes, no}});
}

Statement *flow_not(Flow *flow, Statement *condition) {
    return flow_binary(flow, DO_XOR, condition, flow_integer(flow, FLOW_BOOL, 1));
}

Statement *flow_math(Flow *flow, FlowMath function, Statement *a, Statement *b) {
    return flow_add(flow, (Statement){DO_MATH, a->type, .subject = function, .args = {a, b}});
}

Statement *flow_get(Flow *flow, uint32_t cell) {
    return flow_add(flow, (Statement){DO_GET, flow->cells.items[cell], .subject = cell});
}

void flow_set(Flow *flow, uint32_t cell, Statement *value) {
    flow_add(flow, (Statement){DO_SET, .subject = cell, .args = {value}});
}

Statement *flow_step(Flow *flow, Statement *value, int64_t step) {
    return flow_binary(flow, DO_ADD, value, flow_integer(flow, value->type, step));
}

FlowScope flow_open(Flow *flow, FlowAction action, Statement *condition) {
    FlowScope scope = {flow_add(flow, (Statement){action, .args = {condition}}), flow->at};
    flow->at = &scope.statement->bodies[0];
    return scope;
}

void flow_else(Flow *flow, FlowScope scope) { flow->at = &scope.statement->bodies[1]; }

void flow_begin_turn(Flow *flow, FlowScope scope, Statement *condition) {
    scope.statement->args[0] = condition;
    flow_else(flow, scope);
}

void flow_close(Flow *flow, FlowScope scope) { flow->at = scope.outside; }

FlowBody flow_restart(Flow *flow) {
    FlowBody old = flow->body;
    flow->body = (FlowBody){0};
    flow->at = &flow->body;
    return old;
}

Statement flow_translate(Flow *flow, const Statement *old) {
    Statement statement = *old;
    for (int i = 0; i < 3; i++) statement.args[i] = flow_copy_of(old->args[i]);
    statement.live = false;
    flow->place = old->place;
    return statement;
}

void flow_rewrite(Flow *flow, FlowBody body, FlowRewrite rewrite, void *context) {
    FLOW_EACH(old, body) {
        flow->place = old->place;
        if (old->action != DO_IF && old->action != DO_WHILE) {
            old->copy = rewrite(context, old);
            continue;
        }
        FlowScope scope = flow_open(flow, old->action, NULL);
        flow_rewrite(flow, old->bodies[0], rewrite, context);
        flow_begin_turn(flow, scope, flow_copy_of(old->args[0]));
        flow_rewrite(flow, old->bodies[1], rewrite, context);
        flow_close(flow, scope);
    }
}

void flow_visit(FlowBody body, void (*visit)(void *context, Statement *statement), void *context) {
    FLOW_EACH(statement, body) {
        visit(context, statement);
        for (int i = 0; i < 2; i++) flow_visit(statement->bodies[i], visit, context);
    }
}
