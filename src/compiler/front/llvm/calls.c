/* Lowers calls: of the module's functions, of math.h, and of what the CUDA prelude leaves to gradyn. */
#include <stdlib.h>

#include "base/text.h"
#include "compiler/front/llvm/lower.h"

typedef LIST(LlvmValue) LlvmArguments;

static bool begins(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

void llvm_refuse_undefined(const LlvmLowerer *lowerer, const char *symbol) {
    const Translation *translation = lowerer->translation;
    /* A mangled name has each part after its length, and the function's own is the last before its types. */
    const char *name = symbol;
    for (const char *at = symbol + strspn(symbol, "_ZNLK");
         begins(symbol, "_Z") && *at > '0' && *at <= '9';) {
        char *end;
        size_t length = strtoul(at, &end, 10);
        if (length > strlen(end)) break;
        name = text_format(lowerer->flow->arena, "%.*s", (int)length, end);
        at = symbol[2] == 'N' ? end + length + (end[length] == 'L') : "";
    }
    for (size_t i = 0; i < translation->rejection_count; i++) {
        if (strcmp(translation->rejections[i].name, name) != 0) continue;
        gradyn_error error;
        fail(&error, GRADYN_BAD_MODEL, "%s", translation->rejections[i].message);
        trap_throw(arena_trap(lowerer->flow->arena), &error);
    }
    flow_refuse(lowerer->flow, lowerer->flow->place,
                "'%.80s' is not defined as device code in this file or its headers", name);
}

/* Takes sqrt, sqrtf and llvm.sqrt.f32 alike. */
static int find_math(const char *name, FlowType type) {
    static const char *const aliases[][2] = {
        {"minnum", "fmin"}, {"maxnum", "fmax"}, {"fmuladd", "fma"}, {"nearbyint", "rint"}};
    bool is_intrinsic = begins(name, "llvm.");
    name += is_intrinsic ? 5 : 0;
    size_t length = is_intrinsic ? strcspn(name, ".") : strlen(name);
    if (!is_intrinsic && type == FLOW_F32 && (!length || name[--length] != 'f')) return -1;
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        if (length == strlen(aliases[i][0]) && begins(name, aliases[i][0]))
            length = strlen(name = aliases[i][1]);
    for (int i = 0; i < FLOW_MATH_COUNT; i++)
        if (length == strlen(flow_maths[i].name) && begins(name, flow_maths[i].name)) return i;
    return -1;
}

/* Whether the operands have these types: a pointer, an int, a long, a boolean, or the type of the result. */
static bool has_operands(const Statement *call, const char *letters) {
    for (int i = 0; i < 3; i++, letters += *letters != 0) {
        FlowType wanted = *letters == 'p'   ? FLOW_POINTER
                          : *letters == 'i' ? FLOW_I32
                          : *letters == 'l' ? FLOW_I64
                          : *letters == 'b' ? FLOW_BOOL
                          : *letters        ? call->type
                                            : FLOW_VOID;
        if ((call->args[i] ? call->args[i]->type : FLOW_VOID) != wanted || (*letters && !wanted))
            return false;
    }
    return true;
}

/* Makes `call` what a function without a definition does. Returns false if it is unknown. */
static bool recognise(Flow *flow, const char *name, Statement *call, LlvmArguments arguments) {
    static const struct {
        const char *name, *operands;
        FlowAction action;
        bool has_result;
    } known[] = {
        {"gradyn_barrier", "", DO_BARRIER, false},  {"gradyn_warp_barrier", "i", DO_WARP_BARRIER, false},
        {"gradyn_ballot", "ib", DO_BALLOT, true},   {"gradyn_shuffle_", "iri", DO_SHUFFLE, true},
        {"gradyn_atomic_", "prr", DO_ATOMIC, true}, {"llvm.trap", "", DO_TRAP, false},
        {"gradyn_trap", "", DO_TRAP, false},        {"llvm.memcpy.", "ppl", DO_COPY, false},
        {"llvm.memmove.", "ppl", DO_COPY, false}};
    if (begins(name, "llvm.memset.") && arguments.count == 4 && call->args[0]->type == FLOW_POINTER) {
        if (call->args[1]->action != DO_CONSTANT || call->args[1]->integer)
            flow_refuse(flow, flow->place, "memset is supported only with the constant 0");
        *call =
            (Statement){DO_CLEAR, .args = {call->args[0], NULL, call->args[2]}, .hints = {call->hints[0]}};
        return call->args[2]->type == FLOW_I64;
    }
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (!begins(name, known[i].name)) continue;
        call->action = known[i].action;
        if (call->action == DO_ATOMIC) {
            call->integer = strtol(name + strlen(known[i].name), NULL, 10);
            if (call->integer < 0 || call->integer >= (flow_is_real(call->type) ? 1 : ATOMIC_KINDS))
                return false;
        }
        if (begins(name, "llvm.memmove.") &&
            !(has_operands(call, "ppl") && call->args[2]->action == DO_CONSTANT &&
              call->args[2]->integer <= 256))
            return false;
        return known[i].has_result
                   ? call->type >= FLOW_I32 && call->type <= FLOW_F64 && has_operands(call, known[i].operands)
                   : !call->type && has_operands(call, known[i].operands);
    }
    int function = flow_is_real(call->type) ? find_math(name, call->type) : -1;
    call->action = DO_MATH;
    call->subject = (uint32_t)function;
    return function >= 0 && has_operands(call, &"rrr"[3 - flow_maths[function].arity]);
}

/* A struct that is passed by value is the callee's to change. Clang has mostly made a temporary already. */
static LlvmValue read_argument(LlvmFrame *frame, LlvmAt *at) {
    LlvmModule *module = frame->lowerer->module;
    const LlvmType *type = llvm_type(module, at);
    LlvmAt attributes = *at;
    llvm_skip_attributes(at);
    LlvmAt first = *at;
    LlvmValue value = llvm_operand(frame, at, type);
    for (; attributes < first && !begins(first->text, "%agg.tmp"); attributes++) {
        if (!llvm_is(attributes, "byval") || attributes[1].kind != '(' || type->scalar != FLOW_POINTER)
            continue;
        LlvmAt inner = attributes + 2;
        value.pointee = llvm_type(module, &inner);
        value.value = llvm_local_copy(frame->lowerer, value.value, value.pointee);
    }
    return value;
}

Statement *llvm_lower_call(LlvmFrame *frame, LlvmAt at) {
    LlvmLowerer *lowerer = frame->lowerer;
    Flow *flow = lowerer->flow;
    const LlvmType *result = llvm_type(lowerer->module, &at);
    if (at->kind == '(') at = llvm_skip(at);
    if (llvm_is(at, "asm")) flow_refuse(flow, flow->place, "inline assembly is not supported");
    if (at->kind != '@')
        flow_refuse(flow, flow->place, "calls through pointers to functions are not supported");
    LlvmAt callee = at++;
    const char *name = callee->text + 1;
    if (begins(name, "llvm.dbg.") || begins(name, "llvm.lifetime.") || begins(name, "llvm.assume"))
        return NULL;
    if (begins(name, "llvm.stacksave"))
        flow_refuse(flow, flow->place, "the length of a local array must be a constant");
    LlvmArguments arguments = {0};
    for (llvm_expect(lowerer->module, &at, "("); !llvm_accept(&at, ")"); llvm_accept(&at, ",")) {
        LlvmValue argument = read_argument(frame, &at);
        PUSH(flow->arena, arguments, argument);
    }
    LlvmFunction *function = llvm_function(lowerer, callee);
    if (function) return llvm_inline(lowerer, function, arguments.items, arguments.count);
    Statement call = {.type = result->scalar};
    for (size_t i = 0; i < arguments.count && i < 3; i++) call.args[i] = arguments.items[i].value;
    for (size_t i = 0; i < arguments.count && i < 2; i++)
        if (arguments.items[i].pointee)
            call.hints[i] = llvm_layout(lowerer->module, arguments.items[i].pointee);
    if (!recognise(flow, name, &call, arguments)) llvm_refuse_undefined(lowerer, name);
    return flow_add(flow, call);
}
