/* The blocks of a function: their order, dominators and loops, and where each one's code belongs. */
#include "compiler/front/llvm/lower.h"

enum { MOST_BLOCKS = 20000 };

uint32_t llvm_local(const LlvmLowerer *lowerer, const LlvmFunction *function, LlvmAt name) {
    size_t sigil = name->kind == '%';
    uint32_t number = intern_find(&function->locals, name->text + sigil, strlen(name->text) - sigil);
    if (number == INTERN_ABSENT) llvm_unexpected(lowerer->module, name);
    return number;
}

LlvmAt llvm_next_instruction(LlvmAt at) {
    while (!llvm_ends_line(at)) at = llvm_skip(at);
    while (at->kind == LLVM_LINE_END) at++;
    return at;
}

static void add_name(LlvmLowerer *lowerer, LlvmFunction *function, LlvmAt name, uint32_t block) {
    size_t sigil = name->kind == '%';
    if (intern(&function->locals, name->text + sigil, strlen(name->text) - sigil) < function->names.count)
        llvm_unexpected(lowerer->module, name);
    PUSH(lowerer->flow->arena, function->names, (LlvmName){.block = block});
}

/* Lists the blocks in the order of the text. */
static void read_body(LlvmLowerer *lowerer, LlvmFunction *function) {
    LlvmAt end = llvm_skip(function->parameters);
    for (LlvmAt at = function->parameters + 1; at < end; at = llvm_skip(at))
        if (at->kind == '%' && (at[1].kind == ',' || at[1].kind == ')')) add_name(lowerer, function, at, 0);
    LlvmAt at = llvm_find(end, "{");
    if (!at) llvm_unexpected(lowerer->module, end);
    for (at = llvm_next_instruction(at); at->kind != '}'; at = llvm_next_instruction(at)) {
        uint32_t count = (uint32_t)function->blocks.count;
        if (!at->kind || (at[1].kind != ':' && !count) || count > MOST_BLOCKS)
            llvm_unexpected(lowerer->module, at);
        if (at[1].kind == ':') {
            add_name(lowerer, function, at, count);
            PUSH(lowerer->flow->arena, function->blocks, (LlvmBlock){at, .terminator = at});
            continue;
        }
        if (at->kind == '%') add_name(lowerer, function, at, count - 1);
        function->blocks.items[count - 1].terminator = at;
    }
    if (!function->blocks.count) llvm_unexpected(lowerer->module, at);
    for (LlvmBlock *block = function->blocks.items; block < function->blocks.items + function->blocks.count;
         block++)
        for (at = block->terminator, end = llvm_next_instruction(at); at < end; at++)
            if (llvm_is(at, "label"))
                PUSH(lowerer->flow->arena, block->successors,
                     function->names.items[llvm_local(lowerer, function, at + 1)].block);
}

/* Renumbers the blocks in reverse postorder, and drops those that cannot be reached. */
static void order_blocks(Arena *arena, LlvmFunction *function) {
    size_t count = function->blocks.count, depth = 1, finished = 0;
    LlvmBlock *old = function->blocks.items;
    uint32_t *stack = NEW(arena, uint32_t, count), *visits = NEW(arena, uint32_t, count),
             *rank = NEW(arena, uint32_t, count);
    visits[0] = 1;
    while (depth) {
        uint32_t top = stack[depth - 1];
        if (visits[top] > old[top].successors.count) {
            rank[top] = (uint32_t)++finished;
            depth--;
            continue;
        }
        uint32_t next = old[top].successors.items[old[top].successors.count - visits[top]++];
        if (!visits[next]) visits[stack[depth++] = next] = 1;
    }
    for (size_t i = 0; i < count; i++) rank[i] = rank[i] ? (uint32_t)finished - rank[i] : NO_BLOCK;
    LlvmBlock *blocks = function->blocks.items = NEW(arena, LlvmBlock, finished);
    function->blocks.count = finished;
    for (size_t i = 0; i < count; i++)
        if (rank[i] != NO_BLOCK) blocks[rank[i]] = old[i];
    for (uint32_t i = 0; i < finished; i++)
        for (size_t edge = 0; edge < blocks[i].successors.count; edge++) {
            uint32_t *next = &blocks[i].successors.items[edge];
            *next = rank[*next];
            PUSH(arena, blocks[*next].predecessors, i);
        }
    for (size_t i = 0; i < function->names.count; i++)
        function->names.items[i].block = rank[function->names.items[i].block];
}

static uint32_t common_dominator(const LlvmBlock *blocks, uint32_t a, uint32_t b) {
    while (a != b)
        if (a > b)
            a = blocks[a].dominator;
        else
            b = blocks[b].dominator;
    return a;
}

/* Inner loops come first, so a block keeps the first header that claims it. */
static void find_loop(LlvmLowerer *lowerer, LlvmBlock *blocks, uint32_t header) {
    Arena *arena = lowerer->flow->arena;
    BlockNumbers work = {0};
    for (size_t i = 0; i < blocks[header].predecessors.count; i++) {
        uint32_t from = blocks[header].predecessors.items[i];
        if (from < header) continue;
        llvm_locate(lowerer, blocks[from].terminator);
        if (common_dominator(blocks, from, header) != header)
            flow_refuse(lowerer->flow, lowerer->flow->place,
                        "a jump into the middle of this loop is not supported");
        PUSH(arena, work, from);
        blocks[header].is_header = true;
        blocks[header].loop = header;
    }
    while (work.count) {
        uint32_t block = work.items[--work.count];
        if (blocks[block].loop != NO_BLOCK) block = blocks[block].loop;
        while (blocks[block].outer != NO_BLOCK) block = blocks[block].outer;
        if (block == header) continue;
        *(blocks[block].is_header ? &blocks[block].outer : &blocks[block].loop) = header;
        for (size_t i = 0; i < blocks[block].predecessors.count; i++)
            PUSH(arena, work, blocks[block].predecessors.items[i]);
    }
}

/* A block with one way in goes into that branch. Any other follows its dominator, or else the outermost loop
 * that holds its dominator and not itself. */
static void place_block(Arena *arena, LlvmBlock *blocks, uint32_t number) {
    LlvmBlock *block = &blocks[number];
    uint32_t around = block->is_header ? block->outer : block->loop, left = NO_BLOCK;
    for (uint32_t loop = blocks[block->dominator].loop; loop != around && loop != NO_BLOCK;
         loop = blocks[loop].outer)
        left = loop;
    size_t ways = 0;
    for (size_t i = 0; i < block->predecessors.count; i++) ways += block->predecessors.items[i] < number;
    if (left != NO_BLOCK)
        PUSH(arena, blocks[left].exits, number);
    else if (ways > 1)
        PUSH(arena, blocks[block->dominator].followers, number);
    else
        block->is_inlined = true;
}

static void find_uses(LlvmFunction *function, uint32_t number) {
    LlvmBlock *block = &function->blocks.items[number];
    block->is_plain = true;
    for (LlvmAt line = llvm_next_instruction(block->label), end; line <= block->terminator; line = end) {
        end = llvm_next_instruction(line);
        LlvmAt word = line + 2 * (line->kind == '%');
        bool is_access = llvm_is(word, "load") || llvm_is(word, "store"), is_phi = llvm_is(word, "phi");
        if (word->kind == '#' || (llvm_is(word, "call") && !strncmp(word[2].text, "@llvm.dbg", 9))) continue;
        if (llvm_is(word, "store") || llvm_find(word, "call") || llvm_is(word, "alloca"))
            block->is_plain = false;
        for (LlvmAt at = word; at < end; at++) {
            uint32_t local = at->kind == '%'
                                 ? intern_find(&function->locals, at->text + 1, strlen(at->text) - 1)
                                 : INTERN_ABSENT;
            if (local == INTERN_ABSENT || llvm_is(at - 1, "label") || (is_phi && at[1].kind == ']')) continue;
            LlvmName *name = &function->names.items[local];
            name->crosses |= name->block != number || is_phi;
            name->escapes |= !is_access || at[1].kind != ',' || !llvm_is(at + 2, "align");
        }
    }
}

static void analyse(LlvmLowerer *lowerer, LlvmFunction *function) {
    Arena *arena = lowerer->flow->arena;
    order_blocks(arena, function);
    LlvmBlock *blocks = function->blocks.items;
    uint32_t count = (uint32_t)function->blocks.count, place = lowerer->flow->place;
    for (uint32_t i = 0; i < count; i++) {
        blocks[i].loop = blocks[i].outer = NO_BLOCK;
        const BlockNumbers *from = &blocks[i].predecessors;
        if (!i && from->count) llvm_unexpected(lowerer->module, blocks->label);
        for (size_t edge = 0; edge < from->count && from->items[edge] < i; edge++)
            blocks[i].dominator =
                edge ? common_dominator(blocks, blocks[i].dominator, from->items[edge]) : from->items[0];
        find_uses(function, i);
    }
    for (uint32_t i = count; i-- > 0;) find_loop(lowerer, blocks, i);
    for (uint32_t i = 1; i < count; i++) place_block(arena, blocks, i);
    for (size_t i = 0; i < function->names.count; i++)
        if (function->names.items[i].crosses && function->names.items[i].block != NO_BLOCK)
            blocks[function->names.items[i].block].is_plain = false;
    lowerer->flow->place = place;
}

LlvmFunction *llvm_function(LlvmLowerer *lowerer, LlvmAt name) {
    LlvmAt at = lowerer->module->definitions[name->name];
    if (name->kind != '@' || !at || !llvm_is(at, "define")) return NULL;
    LlvmFunction **function = &lowerer->functions[name->name];
    if (*function) return *function;
    Arena *arena = lowerer->flow->arena;
    *function = NEW(arena, LlvmFunction, 1);
    LlvmType *result = llvm_type(lowerer->module, &at);
    if (at->kind != '@' || at[1].kind != '(') llvm_unexpected(lowerer->module, at);
    **function = (LlvmFunction){at, at + 1, result, .locals.arena = arena};
    read_body(lowerer, *function);
    analyse(lowerer, *function);
    return *function;
}
