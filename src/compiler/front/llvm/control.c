/* From a function's jumps to nested `if` and `while`.
 *
 * A jump to a block that is not placed right there sets that block's flag. Such blocks follow in order, each
 * under its flag, and a loop repeats while its header's flag is set. A flag is not tested if no other jump
 * can be under way, which gives back the plain `if` and `for` of the source. */
#include "compiler/front/llvm/lower.h"

/* Stands for a return among the blocks that jumps are under way to. */
enum { LEAVES = NO_BLOCK };

static void lower_block(LlvmFrame *frame, uint32_t number, BlockNumbers *outside);

static void add_pending(const LlvmFrame *frame, BlockNumbers *pending, uint32_t block) {
    for (size_t i = 0; i < pending->count; i++)
        if (pending->items[i] == block) return;
    PUSH(frame->lowerer->flow->arena, *pending, block);
}

static void remove_pending(BlockNumbers *pending, uint32_t block) {
    for (size_t i = 0; i < pending->count; i++)
        if (pending->items[i] == block) pending->items[i] = pending->items[--pending->count];
}

static void set_flag(LlvmFrame *frame, uint32_t block, bool value) {
    Flow *flow = frame->lowerer->flow;
    flow_set(flow, frame->flags[block], flow_integer(flow, FLOW_BOOL, value));
}

static void feed_phis(LlvmFrame *frame, uint32_t from, uint32_t to) {
    LlvmLowerer *lowerer = frame->lowerer;
    const LlvmFunction *function = frame->function;
    const LlvmBlock *block = &function->blocks.items[to];
    for (LlvmAt line = llvm_next_instruction(block->label); line->kind == '%' && llvm_is(line + 2, "phi");
         line = llvm_next_instruction(line)) {
        LlvmAt at = line + 3;
        const LlvmType *type = llvm_type(lowerer->module, &at);
        LlvmValue *phi = &frame->values[llvm_local(lowerer, function, line)];
        if (!phi->incoming) phi->incoming = 1 + flow_cell(lowerer->flow, type->scalar);
        for (; at->kind == '['; at = llvm_skip(at), llvm_accept(&at, ",")) {
            LlvmAt value = at + 1;
            if (function->names.items[llvm_local(lowerer, function, llvm_skip(at) - 2)].block != from)
                continue;
            frame->block = NO_BLOCK;
            flow_set(lowerer->flow, phi->incoming - 1, llvm_operand(frame, &value, type).value);
        }
    }
}

static void jump(LlvmFrame *frame, uint32_t from, uint32_t to, BlockNumbers *pending) {
    feed_phis(frame, from, to);
    if (to > from && frame->function->blocks.items[to].is_inlined) {
        lower_block(frame, to, pending);
    } else {
        set_flag(frame, to, true);
        add_pending(frame, pending, to);
    }
}

static Statement *read_condition(LlvmFrame *frame, LlvmAt at) {
    Statement *condition = llvm_typed_operand(frame, &at).value;
    if (condition->type != FLOW_BOOL) llvm_unexpected(frame->lowerer->module, at);
    return condition;
}

/* The successors of a switch are its default and then its cases. Each case is tested beside the others and
 * not inside them, so that a long switch is not deep. */
static void lower_switch(LlvmFrame *frame, uint32_t number, LlvmAt at, BlockNumbers *pending) {
    Flow *flow = frame->lowerer->flow;
    const LlvmModule *module = frame->lowerer->module;
    BlockNumbers successors = frame->function->blocks.items[number].successors;
    Statement *value = llvm_typed_operand(frame, &at).value, *any = flow_integer(flow, FLOW_BOOL, 0);
    if (!(at = llvm_find(at, "[")) || value->type > FLOW_I64) llvm_unexpected(module, module->tokens);
    for (size_t i = 1; i <= successors.count; i++) {
        Statement *taken = flow_not(flow, any);
        if (i < successors.count) {
            while (at->kind == LLVM_LINE_END) at++;
            llvm_type(frame->lowerer->module, &at);
            taken = flow_binary(flow, DO_EQUAL, value, llvm_scalar(module, &at, value->type));
            any = flow_binary(flow, DO_OR, any, taken);
            at = llvm_next_instruction(at);
        }
        FlowScope scope = flow_open(flow, DO_IF, taken);
        jump(frame, number, successors.items[i % successors.count], pending);
        flow_close(flow, scope);
    }
}

static void lower_terminator(LlvmFrame *frame, uint32_t number, BlockNumbers *pending) {
    Flow *flow = frame->lowerer->flow;
    const LlvmBlock *block = &frame->function->blocks.items[number];
    LlvmAt at = block->terminator;
    size_t ways = block->successors.count;
    if (llvm_accept(&at, "ret") || llvm_accept(&at, "unreachable")) {
        if (llvm_is(at - 1, "unreachable"))
            flow_add(flow, (Statement){.action = DO_TRAP});
        else if (frame->function->result->scalar)
            flow_set(flow, frame->result, llvm_typed_operand(frame, &at).value);
        add_pending(frame, pending, LEAVES);
    } else if (ways && llvm_accept(&at, "switch")) {
        lower_switch(frame, number, at, pending);
    } else if (!llvm_accept(&at, "br") || ways < 1 || ways > 2) {
        llvm_unexpected(frame->lowerer->module, block->terminator);
    } else if (ways == 1) {
        jump(frame, number, block->successors.items[0], pending);
    } else {
        FlowScope scope = flow_open(flow, DO_IF, read_condition(frame, at));
        for (int i = 0; i < 2; i++, flow_else(flow, scope))
            jump(frame, number, block->successors.items[i], pending);
        flow_close(flow, scope);
    }
}

static void lower_instructions(LlvmFrame *frame, uint32_t number) {
    const LlvmBlock *block = &frame->function->blocks.items[number];
    frame->block = number;
    for (LlvmAt at = llvm_next_instruction(block->label); at < block->terminator;
         at = llvm_next_instruction(at))
        llvm_lower_instruction(frame, at);
    llvm_locate(frame->lowerer, block->terminator);
}

static void clear_flags(LlvmFrame *frame, BlockNumbers blocks) {
    for (size_t i = 0; i < blocks.count; i++) set_flag(frame, blocks.items[i], false);
}

static void lower_each(LlvmFrame *frame, BlockNumbers blocks, BlockNumbers *pending, uint32_t *last);

/* Lowers a block that is no header, or one turn of a loop. With `inside`, the turn begins by jumping there.
 * A last follower that is sure to run is left to the caller, which spares a recursion for each `if` in a row.
 */
static uint32_t lower_turn(LlvmFrame *frame, uint32_t number, uint32_t inside, BlockNumbers *pending) {
    const LlvmBlock *block = &frame->function->blocks.items[number];
    clear_flags(frame, block->followers);
    if (inside == NO_BLOCK) {
        lower_instructions(frame, number);
        lower_terminator(frame, number, pending);
    } else {
        jump(frame, number, inside, pending);
    }
    uint32_t last = NO_BLOCK;
    lower_each(frame, block->followers, pending, &last);
    return last;
}

static void lower_each(LlvmFrame *frame, BlockNumbers blocks, BlockNumbers *pending, uint32_t *last) {
    Flow *flow = frame->lowerer->flow;
    for (size_t i = 0; i < blocks.count; i++) {
        uint32_t block = blocks.items[i];
        remove_pending(pending, block);
        if (!pending->count && i + 1 == blocks.count) {
            *last = block;
        } else if (!pending->count) {
            lower_block(frame, block, pending);
        } else {
            FlowScope scope = flow_open(flow, DO_IF, flow_get(flow, frame->flags[block]));
            lower_block(frame, block, pending);
            flow_close(flow, scope);
        }
    }
}

static bool holds(const LlvmBlock *blocks, uint32_t header, uint32_t block) {
    uint32_t loop = blocks[block].loop;
    while (loop != header && loop != NO_BLOCK) loop = blocks[loop].outer;
    return loop == header;
}

/* The successor by which the header alone leaves its loop, if the header only computes that condition. */
static int plain_exit(const LlvmFunction *function, uint32_t header) {
    const LlvmBlock *blocks = function->blocks.items;
    if (!blocks[header].is_plain || !llvm_is(blocks[header].terminator, "br") ||
        blocks[header].successors.count != 2)
        return -1;
    int side = -1;
    for (uint32_t i = header; i < function->blocks.count; i++)
        for (size_t edge = 0; holds(blocks, header, i) && edge < blocks[i].successors.count; edge++) {
            if (holds(blocks, header, blocks[i].successors.items[edge])) continue;
            if (i != header) return -1;
            side = (int)edge;
        }
    return side;
}

static uint32_t lower_loop(LlvmFrame *frame, uint32_t header, BlockNumbers *pending) {
    Flow *flow = frame->lowerer->flow;
    const LlvmBlock *block = &frame->function->blocks.items[header];
    int side = plain_exit(frame->function, header);
    clear_flags(frame, block->exits);
    set_flag(frame, header, true);
    FlowScope scope = flow_open(flow, DO_WHILE, NULL);
    if (side >= 0) {
        lower_instructions(frame, header);
        Statement *condition = read_condition(frame, block->terminator + 1);
        flow_begin_turn(flow, scope, side ? condition : flow_not(flow, condition));
    } else {
        flow_begin_turn(flow, scope, flow_get(flow, frame->flags[header]));
        set_flag(frame, header, false);
    }
    uint32_t last = lower_turn(frame, header, side < 0 ? NO_BLOCK : block->successors.items[!side], pending);
    if (last != NO_BLOCK) lower_block(frame, last, pending);
    flow_close(flow, scope);
    remove_pending(pending, header);
    if (side >= 0) jump(frame, header, block->successors.items[side], pending);
    last = NO_BLOCK;
    lower_each(frame, block->exits, pending, &last);
    return last;
}

/* Lowers a block and all that it dominates, and adds the jumps that leave those to `outside`. */
static void lower_block(LlvmFrame *frame, uint32_t number, BlockNumbers *outside) {
    const LlvmBlock *blocks = frame->function->blocks.items;
    llvm_descend(frame->lowerer->module);
    BlockNumbers pending = {0};
    while (number != NO_BLOCK) {
        const LlvmBlock *block = &blocks[number];
        uint32_t next = block->successors.count == 1 ? block->successors.items[0] : 0;
        if (block->is_header) {
            number = lower_loop(frame, number, &pending);
        } else if (next > number && blocks[next].is_inlined && llvm_is(block->terminator, "br")) {
            lower_instructions(frame, number);
            feed_phis(frame, number, next);
            number = next;
        } else {
            number = lower_turn(frame, number, NO_BLOCK, &pending);
        }
    }
    for (size_t i = 0; i < pending.count; i++) add_pending(frame, outside, pending.items[i]);
    frame->lowerer->module->depth--;
}

Statement *llvm_inline(LlvmLowerer *lowerer, LlvmFunction *function, const LlvmValue *arguments,
                       size_t count) {
    Flow *flow = lowerer->flow;
    if (function->is_running) flow_refuse(flow, flow->place, "recursion is not supported");
    if (function->result->size && !function->result->scalar) llvm_unexpected(lowerer->module, function->name);
    function->is_running = true;
    uint32_t place = flow->place;
    LlvmFrame frame = {lowerer, function, NEW(flow->arena, LlvmValue, function->names.count),
                       NEW(flow->arena, uint32_t, function->blocks.count),
                       .result = flow_cell(flow, function->result->scalar)};
    for (size_t i = 0; i < function->blocks.count; i++)
        if (!function->blocks.items[i].is_inlined || function->blocks.items[i].is_header)
            frame.flags[i] = flow_cell(flow, FLOW_BOOL);
    size_t taken = 0;
    for (LlvmAt at = function->parameters + 1, end = llvm_skip(function->parameters); at < end;
         at = llvm_skip(at)) {
        if (at->kind != '%' || (at[1].kind != ',' && at[1].kind != ')')) continue;
        if (taken == count) llvm_unexpected(lowerer->module, at);
        llvm_define(&frame, at, arguments[taken++]);
    }
    lower_block(&frame, 0, &(BlockNumbers){0});
    function->is_running = false;
    flow->place = place;
    return function->result->scalar ? flow_get(flow, frame.result) : NULL;
}
