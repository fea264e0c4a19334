/* The expressions of a flow's pure statements, in the C that all dialects share. */
#include <math.h>

#include "base/numbers.h"
#include "compiler/emit/flow.h"

const char *emit_flow_type(FlowType type) {
    static const char *const names[] = {"void", "int",   "signed char", "short", "int",
                                        "long", "float", "double",      "long"};
    return names[type];
}

static const char *unsigned_type(FlowType type) {
    return type == FLOW_I8        ? "unsigned char"
           : type == FLOW_I16     ? "unsigned short"
           : flow_size(type) == 8 ? "unsigned long"
                                  : "unsigned";
}

static const char *real_text(Arena *arena, FlowType type, double number) {
    if (!isfinite(number))
        return text_format(arena, "(%s)int_as_float(%d)", emit_flow_type(type),
                           isnan(number) ? 0x7fc00000
                           : number > 0  ? 0x7f800000
                                         : -0x800000);
    NumberText digits = numbers_write(number);
    return text_format(arena, "(%s%s%s)", digits.text, strpbrk(digits.text, ".e") ? "" : ".0",
                       type == FLOW_F32 ? "f" : "");
}

const char *emit_flow_value(Arena *arena, const Statement *value) {
    static const char *const indices[] = {"thread", "block", "size", "grid"};
    if (value->action == DO_INDEX)
        return text_format(arena, "%s_%c", indices[value->subject / 3], 'x' + value->subject % 3);
    if (value->action != DO_CONSTANT) return text_format(arena, "v%u", value->id);
    if (flow_is_real(value->type)) return real_text(arena, value->type, value->real);
    if (value->integer == INT64_MIN) return "(-9223372036854775807L - 1)";
    return text_format(arena, "((%s)%lldL)", emit_flow_type(value->type), (long long)value->integer);
}

/* In a pattern, A, B and C are the operands, T is the result's type, S the first operand's, U that one's
 * unsigned kin, W an unsigned type that is not promoted, and M its bits less one. */
static const char *expand(Arena *arena, const char *pattern, const Statement *statement, FlowType type) {
    Text text = {.arena = arena};
    for (const char *at = pattern; *at; at++) {
        if (*at >= 'A' && *at <= 'C')
            text_add(&text, "%s", emit_flow_value(arena, statement->args[*at - 'A']));
        else if (*at == 'T' || *at == 'S')
            text_add(&text, "%s", emit_flow_type(*at == 'T' ? statement->type : type));
        else if (*at == 'U' || *at == 'W')
            text_add(&text, "%s", unsigned_type(*at == 'W' && type < FLOW_I32 ? FLOW_I32 : type));
        else if (*at == 'M')
            text_add(&text, "%u", 8 * flow_size(type) - 1);
        else
            text_add(&text, "%c", *at);
    }
    return text.bytes;
}

static const char *math_text(Arena *arena, const Statement *call) {
    /* These are calls into libm otherwise. */
    if (call->subject == FLOW_MATH_fmin) return expand(arena, "A <= B || B != B ? A : B", call, call->type);
    if (call->subject == FLOW_MATH_fmax) return expand(arena, "A >= B || B != B ? A : B", call, call->type);
    const FlowMathInfo *function = &flow_maths[call->subject];
    static const char *const lists[] = {"", "A", "A, B", "A, B, C"};
    return text_format(arena, "MATH_%s(%s)(%s)", emit_flow_type(call->type), function->name,
                       expand(arena, lists[function->arity], call, call->type));
}

const char *emit_flow_pure(Arena *arena, const Statement *statement, bool wraps) {
    static const char *const patterns[DO_MATH][2] = {[DO_ADD] = {"A + B", "(T)((W)A + (W)B)"},
                                                     [DO_SUBTRACT] = {"A - B", "(T)((W)A - (W)B)"},
                                                     [DO_MULTIPLY] = {"A * B", "(T)((W)A * (W)B)"},
                                                     [DO_SCALE] = {"A == 0 ? A : A * B"},
                                                     [DO_DIVIDE] = {"A / B"},
                                                     [DO_DIVIDE_UNSIGNED] = {"(T)((U)A / (U)B)"},
                                                     [DO_REMAINDER] = {"A % B"},
                                                     [DO_REMAINDER_UNSIGNED] = {"(T)((U)A % (U)B)"},
                                                     [DO_AND] = {"A & B"},
                                                     [DO_OR] = {"A | B"},
                                                     [DO_XOR] = {"A ^ B"},
                                                     [DO_SHIFT_LEFT] = {"(T)((W)A << (B & M))"},
                                                     [DO_SHIFT_RIGHT] = {"A >> (B & M)"},
                                                     [DO_SHIFT_RIGHT_UNSIGNED] = {"(T)((U)A >> (B & M))"},
                                                     [DO_EQUAL] = {"A == B"},
                                                     [DO_LESS] = {"A < B"},
                                                     [DO_AT_MOST] = {"A <= B"},
                                                     [DO_LESS_UNSIGNED] = {"(U)A < (U)B"},
                                                     [DO_AT_MOST_UNSIGNED] = {"(U)A <= (U)B"},
                                                     [DO_NEGATE] = {"-A"},
                                                     [DO_SELECT] = {"A ? B : C"},
                                                     [DO_CONVERT] = {"(T)A"},
                                                     [DO_CONVERT_UNSIGNED] = {"(T)(U)A"},
                                                     [DO_REINTERPRET] = {"S_as_T(A)"}};
    if (statement->action == DO_MATH) return math_text(arena, statement);
    FlowType type = statement->args[0]->type;
    const char *const *choices = patterns[statement->action];
    const char *pattern = choices[choices[1] && !flow_is_real(type) && (wraps || !statement->no_wrap)];
    if (statement->action == DO_CONVERT && (statement->type == FLOW_BOOL || type == FLOW_BOOL))
        pattern = type == FLOW_BOOL ? "(T)-A" : "(T)A & 1";
    if (statement->action == DO_CONVERT_UNSIGNED && flow_is_real(type)) {
        pattern = "(T)(U)A";
        type = statement->type;
    }
    return expand(arena, pattern, statement, type);
}

const char *emit_flow_update(Arena *arena, const Statement *atomic) {
    static const char *const patterns[ATOMIC_KINDS] = {
        [ATOMIC_ADD] = "(S)((W)old + (W)B)",
        [ATOMIC_MIN] = "B < old ? B : old",
        [ATOMIC_MAX] = "B > old ? B : old",
        [ATOMIC_MIN_UNSIGNED] = "(U)B < (U)old ? B : old",
        [ATOMIC_MAX_UNSIGNED] = "(U)B > (U)old ? B : old",
        [ATOMIC_AND] = "old & B",
        [ATOMIC_OR] = "old | B",
        [ATOMIC_XOR] = "old ^ B",
        [ATOMIC_EXCHANGE] = "B",
        [ATOMIC_EXCHANGE_IF] = "old == C ? B : old",
        [ATOMIC_INCREMENT] = "(U)old >= (U)B ? 0 : (S)((W)old + 1)",
        [ATOMIC_DECREMENT] = "old == 0 || (U)old > (U)B ? B : (S)((W)old - 1)"};
    return expand(arena, patterns[atomic->integer], atomic, atomic->args[1]->type);
}
