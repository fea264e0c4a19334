/* Lowers operands, and the instructions other than calls and jumps. */
#include "compiler/front/llvm/lower.h"

enum { MOST_WORK = 2000000, LARGEST_LOCAL = 1 << 19 };

static LlvmValue plain(Statement *value) { return (LlvmValue){.value = value}; }

static _Noreturn void unexpected(const LlvmFrame *frame, LlvmAt at) {
    llvm_unexpected(frame->lowerer->module, at);
}

static LlvmType *read_type(const LlvmFrame *frame, LlvmAt *at) {
    return llvm_type(frame->lowerer->module, at);
}

static void comma(const LlvmFrame *frame, LlvmAt *at) { llvm_expect(frame->lowerer->module, at, ","); }

void llvm_locate(const LlvmLowerer *lowerer, LlvmAt at) {
    uint64_t line = (uint64_t)llvm_number_field(lowerer->module, llvm_find(at, "!dbg"), "line");
    if (line < lowerer->translation->line_count && lowerer->translation->lines[line].file)
        lowerer->flow->place = (uint32_t)line;
}

static LlvmValue *local(const LlvmFrame *frame, LlvmAt name) {
    return &frame->values[llvm_local(frame->lowerer, frame->function, name)];
}

void llvm_define(LlvmFrame *frame, LlvmAt name, LlvmValue value) {
    Flow *flow = frame->lowerer->flow;
    uint32_t number = llvm_local(frame->lowerer, frame->function, name);
    if (!value.variable && (!value.value || !value.value->type)) unexpected(frame, name);
    value.cell = value.incoming = 0;
    if (value.value && value.value->action > DO_INDEX && frame->function->names.items[number].crosses) {
        value.cell = 1 + flow_cell(flow, value.value->type);
        flow_set(flow, value.cell - 1, value.value);
    }
    value.incoming = frame->values[number].incoming;
    frame->values[number] = value;
}

static LlvmValue lower_address(LlvmFrame *frame, LlvmAt *at) {
    Flow *flow = frame->lowerer->flow;
    LlvmType *type = read_type(frame, at);
    llvm_layout(frame->lowerer->module, type);
    comma(frame, at);
    Statement *pointer = llvm_typed_operand(frame, at).value;
    if (pointer->type != FLOW_POINTER) unexpected(frame, *at);
    for (bool first = true; (*at)->kind == ',' && (*at)[1].kind == LLVM_WORD; first = false) {
        ++*at;
        Statement *index = llvm_typed_operand(frame, at).value, *bytes;
        if (index->type > FLOW_I64) unexpected(frame, *at);
        if (first || type->element) {
            if (!first) type = type->element;
            bytes = flow_add(flow, (Statement){DO_MULTIPLY, FLOW_I64,
                                               .args = {flow_cast(flow, DO_CONVERT, FLOW_I64, index),
                                                        flow_integer(flow, FLOW_I64, (int64_t)type->size)}});
        } else {
            if (index->action != DO_CONSTANT || (uint64_t)index->integer >= type->fields.count)
                unexpected(frame, *at);
            bytes = flow_integer(flow, FLOW_I64, (int64_t)type->offsets.items[index->integer]);
            type = type->fields.items[index->integer];
        }
        pointer = flow_binary(flow, DO_OFFSET, pointer, bytes);
    }
    return (LlvmValue){pointer, .pointee = type};
}

typedef struct {
    const char *word;
    FlowAction action;
    bool swaps, negates;
} LlvmOperation;

static const LlvmOperation *find_operation(const LlvmOperation *table, LlvmAt word) {
    while (table->word && !llvm_is(word, table->word)) table++;
    return table->word ? table : NULL;
}

static const LlvmOperation casts[] = {{"trunc", .action = DO_CONVERT},
                                      {"sext", .action = DO_CONVERT},
                                      {"zext", .action = DO_CONVERT_UNSIGNED},
                                      {"fptrunc", .action = DO_CONVERT},
                                      {"fpext", .action = DO_CONVERT},
                                      {"sitofp", .action = DO_CONVERT},
                                      {"fptosi", .action = DO_CONVERT},
                                      {"uitofp", .action = DO_CONVERT_UNSIGNED},
                                      {"fptoui", .action = DO_CONVERT_UNSIGNED},
                                      {"bitcast", .action = DO_REINTERPRET},
                                      {"ptrtoint", .action = DO_CONVERT},
                                      {"inttoptr", .action = DO_CONVERT_UNSIGNED},
                                      {"addrspacecast", .action = DO_REINTERPRET},
                                      {0}};

static const LlvmOperation binaries[] = {{"add", .action = DO_ADD},
                                         {"fadd", .action = DO_ADD},
                                         {"sub", .action = DO_SUBTRACT},
                                         {"fsub", .action = DO_SUBTRACT},
                                         {"mul", .action = DO_MULTIPLY},
                                         {"fmul", .action = DO_MULTIPLY},
                                         {"sdiv", .action = DO_DIVIDE},
                                         {"fdiv", .action = DO_DIVIDE},
                                         {"udiv", .action = DO_DIVIDE_UNSIGNED},
                                         {"srem", .action = DO_REMAINDER},
                                         {"urem", .action = DO_REMAINDER_UNSIGNED},
                                         {"and", .action = DO_AND},
                                         {"or", .action = DO_OR},
                                         {"xor", .action = DO_XOR},
                                         {"shl", .action = DO_SHIFT_LEFT},
                                         {"ashr", .action = DO_SHIFT_RIGHT},
                                         {"lshr", .action = DO_SHIFT_RIGHT_UNSIGNED},
                                         {0}};

static const LlvmOperation integer_tests[] = {{"eq", DO_EQUAL, false, false},
                                              {"ne", DO_EQUAL, false, true},
                                              {"slt", DO_LESS, false, false},
                                              {"sgt", DO_LESS, true, false},
                                              {"sle", DO_AT_MOST, false, false},
                                              {"sge", DO_AT_MOST, true, false},
                                              {"ult", DO_LESS_UNSIGNED, false, false},
                                              {"ugt", DO_LESS_UNSIGNED, true, false},
                                              {"ule", DO_AT_MOST_UNSIGNED, false, false},
                                              {"uge", DO_AT_MOST_UNSIGNED, true, false},
                                              {0}};

static const LlvmOperation real_tests[] = {{"oeq", DO_EQUAL, false, false},
                                           {"une", DO_EQUAL, false, true},
                                           {"olt", DO_LESS, false, false},
                                           {"ogt", DO_LESS, true, false},
                                           {"ole", DO_AT_MOST, false, false},
                                           {"oge", DO_AT_MOST, true, false},
                                           {0}};

static LlvmValue lower_cast(LlvmFrame *frame, LlvmAt *at, FlowAction action) {
    LlvmValue from = llvm_typed_operand(frame, at);
    llvm_expect(frame->lowerer->module, at, "to");
    LlvmType *type = read_type(frame, at);
    llvm_layout(frame->lowerer->module, type);
    if (!type->scalar || (action == DO_REINTERPRET && type->size != flow_size(from.value->type)))
        unexpected(frame, *at);
    return (LlvmValue){flow_cast(frame->lowerer->flow, action, type->scalar, from.value),
                       .pointee = from.pointee};
}

static LlvmValue read_operand(LlvmFrame *frame, LlvmAt *at, FlowType type) {
    LlvmLowerer *lowerer = frame->lowerer;
    LlvmAt token = *at;
    if (token->kind == '@') return llvm_global(lowerer, (*at)++);
    if (token->kind == '%') {
        uint32_t number = llvm_local(lowerer, frame->function, (*at)++);
        LlvmValue value = frame->values[number];
        if (value.cell && frame->function->names.items[number].block != frame->block)
            value.value = flow_get(lowerer->flow, value.cell - 1);
        return value;
    }
    const LlvmOperation *cast = find_operation(casts, token);
    if (!cast && !llvm_is(token, "getelementptr")) return plain(llvm_scalar(lowerer->module, at, type));
    llvm_descend(lowerer->module);
    while ((*at)->kind == LLVM_WORD) ++*at;
    llvm_expect(lowerer->module, at, "(");
    LlvmValue value = cast ? lower_cast(frame, at, cast->action) : lower_address(frame, at);
    llvm_expect(lowerer->module, at, ")");
    lowerer->module->depth--;
    return value;
}

LlvmValue llvm_operand(LlvmFrame *frame, LlvmAt *at, const LlvmType *type) {
    if (type->is_unsupported) llvm_layout(frame->lowerer->module, (LlvmType *)type);
    llvm_skip_attributes(at);
    LlvmAt first = *at;
    LlvmValue value = read_operand(frame, at, type->scalar);
    if (!value.value || value.value->type != type->scalar) unexpected(frame, first);
    return value;
}

LlvmValue llvm_typed_operand(LlvmFrame *frame, LlvmAt *at) {
    return llvm_operand(frame, at, read_type(frame, at));
}

static Statement *lower_binary(LlvmFrame *frame, LlvmAt at, const LlvmOperation *operation, bool on_reals) {
    Flow *flow = frame->lowerer->flow;
    bool no_wrap = llvm_is(at, "nsw");
    const LlvmType *type = read_type(frame, &at);
    Statement *args[2] = {llvm_operand(frame, &at, type).value};
    comma(frame, &at);
    args[1] = llvm_operand(frame, &at, type).value;
    bool compares = operation->action >= DO_EQUAL;
    if (flow_is_real(type->scalar) != on_reals || (type->scalar == FLOW_POINTER && !compares))
        unexpected(frame, at);
    Statement *result =
        flow_add(flow, (Statement){operation->action, compares ? FLOW_BOOL : type->scalar, .no_wrap = no_wrap,
                                   .args = {args[operation->swaps], args[!operation->swaps]}});
    return operation->negates ? flow_not(flow, result) : result;
}

static Statement *add_local(LlvmLowerer *lowerer, LlvmType *type) {
    Flow *flow = lowerer->flow;
    if (type->size > LARGEST_LOCAL)
        flow_refuse(flow, flow->place, "a local variable has more than %d bytes", LARGEST_LOCAL);
    FlowRegion region = {REGION_LOCAL, "a local array", llvm_layout(lowerer->module, type),
                         .bytes = type->size};
    return flow_address(flow, flow_region(flow, region));
}

Statement *llvm_local_copy(LlvmLowerer *lowerer, Statement *from, LlvmType *type) {
    Flow *flow = lowerer->flow;
    Statement *to = add_local(lowerer, type);
    flow_add(flow, (Statement){DO_COPY, .args = {to, from, flow_integer(flow, FLOW_I64, (int64_t)type->size)},
                               .hints = {type->layout}});
    return to;
}

/* A scalar whose address is not taken is a cell from the start. */
static LlvmValue lower_alloca(LlvmFrame *frame, LlvmAt name, LlvmAt at) {
    LlvmLowerer *lowerer = frame->lowerer;
    LlvmType *type = read_type(frame, &at);
    if (at->kind == ',' && at[1].text[0] == 'i')
        flow_refuse(lowerer->flow, lowerer->flow->place, "the length of a local array must be a constant");
    if (type->scalar && !frame->function->names.items[llvm_local(lowerer, frame->function, name)].escapes)
        return (LlvmValue){.variable = 1 + flow_cell(lowerer->flow, type->scalar)};
    return (LlvmValue){add_local(lowerer, type), .pointee = type};
}

/* A load of this type, or with a value a store. */
static Statement *lower_access(LlvmFrame *frame, LlvmAt at, FlowType type, Statement *value) {
    Flow *flow = frame->lowerer->flow;
    comma(frame, &at);
    const LlvmType *pointer = read_type(frame, &at);
    if (!type || pointer->scalar != FLOW_POINTER) unexpected(frame, at);
    uint32_t variable = at->kind == '%' ? local(frame, at)->variable : 0;
    if (!variable)
        return flow_add(flow, (Statement){value ? DO_STORE : DO_LOAD, value ? FLOW_VOID : type,
                                          .args = {llvm_operand(frame, &at, pointer).value, value}});
    FlowType own = flow->cells.items[variable - 1];
    if (flow_size(own) != flow_size(type))
        flow_refuse(flow, flow->place, "a variable is used as a type of another size");
    if (!value) return flow_cast(flow, DO_REINTERPRET, type, flow_get(flow, variable - 1));
    flow_set(flow, variable - 1, flow_cast(flow, DO_REINTERPRET, own, value));
    return NULL;
}

static Statement *lower_select(LlvmFrame *frame, LlvmAt at) {
    Statement *args[3];
    for (int i = 0; i < 3; i++, llvm_accept(&at, ",")) args[i] = llvm_typed_operand(frame, &at).value;
    if (args[0]->type != FLOW_BOOL || args[1]->type != args[2]->type) unexpected(frame, at);
    return flow_select(frame->lowerer->flow, args[0], args[1], args[2]);
}

static LlvmValue lower_value(LlvmFrame *frame, LlvmAt name, LlvmAt word) {
    Flow *flow = frame->lowerer->flow;
    LlvmAt at = word + (word->kind != LLVM_END);
    const LlvmOperation *operation;
    if (llvm_is(word, "load")) {
        LlvmType *type = read_type(frame, &at);
        llvm_layout(frame->lowerer->module, type);
        return plain(lower_access(frame, at, type->scalar, NULL));
    }
    if (llvm_is(word, "store")) {
        Statement *value = llvm_typed_operand(frame, &at).value;
        return plain(lower_access(frame, at, value->type, value));
    }
    if (llvm_is(word, "getelementptr")) return lower_address(frame, &at);
    if ((operation = find_operation(binaries, word)))
        return plain(lower_binary(frame, at, operation, word->text[0] == 'f'));
    if ((operation = find_operation(casts, word))) return lower_cast(frame, &at, operation->action);
    if (llvm_is(word, "icmp") || llvm_is(word, "fcmp")) {
        bool on_reals = word->text[0] == 'f';
        if (!(operation = find_operation(on_reals ? real_tests : integer_tests, at))) unexpected(frame, at);
        return plain(lower_binary(frame, at + 1, operation, on_reals));
    }
    if (llvm_is(word, "fneg")) {
        Statement *value = llvm_typed_operand(frame, &at).value;
        return plain(flow_cast(flow, DO_NEGATE, value->type, value));
    }
    if (llvm_is(word, "select")) return plain(lower_select(frame, at));
    if (name && llvm_is(word, "alloca")) return lower_alloca(frame, name, at);
    if (name && llvm_is(word, "phi") && local(frame, name)->incoming)
        return plain(flow_get(flow, local(frame, name)->incoming - 1));
    if (!(at = llvm_find(word, "call"))) unexpected(frame, word);
    return plain(llvm_lower_call(frame, at));
}

void llvm_lower_instruction(LlvmFrame *frame, LlvmAt at) {
    if (at->kind == '#') return; /* A debug record. */
    LlvmLowerer *lowerer = frame->lowerer;
    llvm_locate(lowerer, at);
    if (++lowerer->work > MOST_WORK)
        flow_refuse(lowerer->flow, lowerer->flow->place, "the kernel is too long once its calls are inlined");
    LlvmAt name = at->kind == '%' ? at : NULL;
    LlvmValue value = lower_value(frame, name, name ? at + 2 : at);
    if (name) llvm_define(frame, name, value);
}
