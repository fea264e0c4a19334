/* Tokens, types and constants of LLVM's text. */
#include "compiler/front/llvm/module.h"

#include <stdlib.h>

#include "base/block.h"
#include "base/numbers.h"

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static bool is_in_name(char c) {
    return is_digit(c) || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '.' || c == '$' ||
           c == '-';
}

static const char *token_end(const char *at, const char *end, char *kind) {
    *kind = *at;
    if (*at == '%' || *at == '@' || *at == '!' || *at == '#')
        at++;
    else if (is_in_name(*at))
        *kind = is_digit(*at) || *at == '-' ? LLVM_NUMBER : LLVM_WORD;
    else if (*at != '"')
        return at + 1;
    if (at < end && *at == '"') {
        const char *quote = memchr(at + 1, '"', (size_t)(end - at - 1));
        return quote ? quote + 1 : end;
    }
    while (at < end && (is_in_name(*at) || (*at == '+' && *kind == LLVM_NUMBER))) at++;
    return at;
}

static void index_line(LlvmModule *module, LlvmAt line) {
    if (line->kind == LLVM_WORD && llvm_is(line, "define")) {
        LlvmAt name = line;
        while (!llvm_ends_line(name) && name->kind != '@') name++;
        if (name->kind == '@') module->definitions[name->name] = line;
    } else if (line->kind && line[1].kind == '=' && (line->kind != '%' || llvm_is(line + 2, "type"))) {
        module->definitions[line->name] = line + 2;
    }
}

LlvmModule *llvm_open(Flow *flow, const char *text, size_t size) {
    Arena *arena = flow->arena;
    LlvmModule *module = NEW(arena, LlvmModule, 1);
    *module = (LlvmModule){flow, .names.arena = arena};
    LIST(LlvmToken) tokens = {0};
    LIST(const char *) texts = {0};
    for (const char *at = text, *end = text + size, *next; at < end; at = next) {
        LlvmToken token;
        next = token_end(at, end, &token.kind);
        while (*at == ';' && next < end && *next != '\n') next++;
        if (*at == ';' || (*at != '\n' && (unsigned char)*at <= ' ')) continue;
        size_t length = (size_t)(next - at);
        token.name = intern(&module->names, at, length);
        if (token.name == texts.count) PUSH(arena, texts, memcpy(NEW(arena, char, length + 1), at, length));
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a name that is not new has its text
        token.text = texts.items[token.name];
        PUSH(arena, tokens, token);
    }
    /* A parser may look a few tokens ahead. */
    uint32_t nothing = intern(&module->names, "", 0);
    for (int i = 0; i < 4; i++) PUSH(arena, tokens, (LlvmToken){LLVM_END, nothing, ""});
    module->tokens = tokens.items;
    module->definitions = NEW(arena, LlvmAt, nothing + 1);
    module->types = NEW(arena, LlvmType *, nothing + 1);
    for (LlvmAt at = tokens.items; at->kind; at++)
        if (at == tokens.items || at[-1].kind == LLVM_LINE_END) index_line(module, at);
    return module;
}

void llvm_unexpected(const LlvmModule *module, LlvmAt at) {
    flow_refuse(module->flow, module->flow->place,
                "clang made something of this that is not supported, at '%.60s'",
                llvm_ends_line(at) ? "the end of a line" : at->text);
}

bool llvm_accept(LlvmAt *at, const char *text) {
    bool found = llvm_is(*at, text);
    *at += found;
    return found;
}

void llvm_expect(const LlvmModule *module, LlvmAt *at, const char *text) {
    if (!llvm_accept(at, text)) llvm_unexpected(module, *at);
}

int64_t llvm_integer(const LlvmModule *module, LlvmAt *at) {
    char *end;
    int64_t number = strtoll((*at)->text, &end, 10);
    if ((*at)->kind != LLVM_NUMBER || *end) llvm_unexpected(module, *at);
    ++*at;
    return number;
}

LlvmAt llvm_skip(LlvmAt at) {
    size_t depth = 0;
    for (; at->kind; at++) {
        if (at->kind == '(' || at->kind == '[' || at->kind == '{') depth++;
        if (depth && (at->kind == ')' || at->kind == ']' || at->kind == '}')) depth--;
        if (!depth) return at + 1;
    }
    return at;
}

LlvmAt llvm_find(LlvmAt at, const char *text) {
    for (; !llvm_ends_line(at); at = llvm_skip(at))
        if (llvm_is(at, text)) return at + 1;
    return NULL;
}

void llvm_descend(LlvmModule *module) {
    if (++module->depth > LLVM_DEEPEST)
        flow_refuse(module->flow, module->flow->place, "this is nested too deeply");
}

/* Types */

static bool read_scalar_type(LlvmAt word, LlvmType *type) {
    static const char *const names[] = {"void", "i1", "i8", "i16", "i32", "i64", "float", "double", "ptr"};
    for (FlowType i = 0; i < COUNT_OF(names); i++) {
        if (!llvm_is(word, names[i])) continue;
        *type = (LlvmType){i, .size = flow_size(i), size_max(flow_size(i), 1)};
        return true;
    }
    *type = (LlvmType){.is_unsupported = true, .alignment = 1};
    return (word->text[0] == 'i' && is_digit(word->text[1])) || llvm_is(word, "half") ||
           llvm_is(word, "bfloat") || llvm_is(word, "opaque") || llvm_is(word, "metadata") ||
           strstr(word->text, "fp128");
}

static void read_fields(LlvmModule *module, LlvmAt *at, LlvmType *type, bool packed) {
    Arena *arena = module->flow->arena;
    for (; !llvm_accept(at, "}"); llvm_accept(at, ",")) {
        LlvmType *field = llvm_type(module, at);
        size_t alignment = packed ? 1 : field->alignment, offset = size_round_up(type->size, alignment);
        // NOLINTNEXTLINE(bugprone-sizeof-expression)
        PUSH(arena, type->fields, field);
        PUSH(arena, type->offsets, offset);
        type->size = offset + field->size;
        type->alignment = size_max(type->alignment, alignment);
        type->is_unsupported |= field->is_unsupported;
        if (type->size > LLVM_LARGEST_TYPE) llvm_unexpected(module, *at);
    }
    type->size = size_round_up(type->size, type->alignment);
}

static void read_array(LlvmModule *module, LlvmAt *at, LlvmType *type, const char *closer) {
    uint64_t count = (uint64_t)llvm_integer(module, at);
    llvm_expect(module, at, "x");
    LlvmType *element = type->element = llvm_type(module, at);
    llvm_expect(module, at, closer);
    if (count > LLVM_LARGEST_TYPE || count * element->size > LLVM_LARGEST_TYPE)
        flow_refuse(module->flow, module->flow->place, "an array has more than %d bytes", LLVM_LARGEST_TYPE);
    type->size = count * element->size;
    type->alignment = element->alignment;
    type->is_unsupported = element->is_unsupported || *closer == '>';
}

static LlvmType *named_type(LlvmModule *module, LlvmAt name) {
    LlvmAt at = module->definitions[name->name];
    if (!at) llvm_unexpected(module, name);
    if (!module->types[name->name]) module->types[name->name] = llvm_type(module, &at);
    return module->types[name->name];
}

/* Past `addrspace(n)`, or the parameters of a function's type, if a star follows. */
static LlvmAt past_pointer(LlvmAt at) {
    LlvmAt star = at + llvm_is(at, "addrspace");
    if (star->kind == '(') star = llvm_skip(star);
    return star->kind == '*' ? star + 1 : NULL;
}

LlvmType *llvm_type(LlvmModule *module, LlvmAt *at) {
    llvm_descend(module);
    LlvmType own = {.alignment = 1}, *type = NULL;
    while ((*at)->kind == LLVM_NUMBER || ((*at)->kind == LLVM_WORD && !read_scalar_type(*at, &own)))
        *at = (*at)[1].kind == '(' ? llvm_skip(*at + 1) : *at + 1;
    LlvmAt first = *at;
    if (first->kind != LLVM_WORD) own = (LlvmType){.alignment = 1};
    if (llvm_ends_line(first)) llvm_unexpected(module, first);
    ++*at;
    if (first->kind == '%') {
        /* A struct may point to itself. */
        if (!past_pointer(*at)) type = named_type(module, first);
    } else if (first->kind == '{' || (first->kind == '<' && llvm_accept(at, "{"))) {
        read_fields(module, at, &own, first->kind == '<');
        if (first->kind == '<') llvm_expect(module, at, ">");
    } else if (first->kind == '[' || first->kind == '<') {
        read_array(module, at, &own, first->kind == '[' ? "]" : ">");
    } else if (first->kind != LLVM_WORD) {
        llvm_unexpected(module, first);
    }
    for (; past_pointer(*at); *at = past_pointer(*at), type = NULL)
        own = (LlvmType){FLOW_POINTER, .size = 8, 8};
    module->depth--;
    return type ? type : arena_copy(module->flow->arena, &own, 1, sizeof own);
}

/* `budget` also counts the types that hold no scalars. */
static void add_pieces(LlvmModule *module, FlowLayout *layout, const LlvmType *type, size_t offset,
                       size_t *budget) {
    if (!--*budget) flow_refuse(module->flow, module->flow->place, "a struct has too many members");
    llvm_descend(module);
    if (type->scalar)
        PUSH(module->flow->arena, layout->pieces, (FlowPiece){(uint32_t)offset, .type = type->scalar});
    for (size_t i = 0; i < type->fields.count; i++)
        add_pieces(module, layout, type->fields.items[i], offset + type->offsets.items[i], budget);
    for (size_t i = 0; type->element && i < type->size; i += type->element->size)
        add_pieces(module, layout, type->element, offset + i, budget);
    module->depth--;
}

const FlowLayout *llvm_layout(LlvmModule *module, LlvmType *type) {
    if (type->is_unsupported)
        flow_refuse(module->flow, module->flow->place,
                    "halves, long doubles, 128-bit integers and SIMD types are not supported");
    while (type->element) type = type->element;
    if (type->layout) return type->layout;
    FlowLayout *layout = NEW(module->flow->arena, FlowLayout, 1);
    layout->size = (uint32_t)size_max(type->size, 1);
    add_pieces(module, layout, type, 0, &(size_t){LLVM_MOST_PIECES});
    return type->layout = layout;
}

/* Constants */

static bool is_zero_word(LlvmAt at) {
    return llvm_is(at, "zeroinitializer") || llvm_is(at, "undef") || llvm_is(at, "poison") ||
           llvm_is(at, "null") || llvm_is(at, "false");
}

void llvm_skip_attributes(LlvmAt *at) {
    static const char *const values[] = {"true",          "getelementptr", "bitcast",
                                         "addrspacecast", "ptrtoint",      "inttoptr"};
    while ((*at)->kind == LLVM_WORD && !is_zero_word(*at)) {
        for (size_t i = 0; i < COUNT_OF(values); i++)
            if (llvm_is(*at, values[i])) return;
        *at = llvm_is(*at, "align") || (*at)[1].kind == '(' ? llvm_skip(*at + 1) : *at + 1;
    }
}

Statement *llvm_scalar(const LlvmModule *module, LlvmAt *at, FlowType type) {
    Flow *flow = module->flow;
    LlvmAt token = *at;
    if (!type) llvm_unexpected(module, token);
    if (is_zero_word(token) || llvm_is(token, "true"))
        return flow_integer(flow, type, llvm_is((*at)++, "true"));
    if (type <= FLOW_I64) return flow_integer(flow, type, llvm_integer(module, at));
    if (token->kind != LLVM_NUMBER || type == FLOW_POINTER) llvm_unexpected(module, token);
    ++*at;
    double number;
    const char *end;
    if (token->text[1] == 'x') { /* The bits of a double, whatever the type. */
        uint64_t bits = strtoull(token->text, (char **)&end, 16);
        memcpy(&number, &bits, sizeof number);
    } else {
        number = numbers_read(arena_trap(flow->arena), token->text, &end);
    }
    if (*end) llvm_unexpected(module, token);
    return flow_real(flow, type, number);
}

static void read_string(const LlvmModule *module, LlvmAt *at, char *bytes, size_t size) {
    if ((*at)->kind != LLVM_STRING) llvm_unexpected(module, *at);
    const char *text = (*at)++->text + 1;
    for (size_t i = 0; i < size && *text && *text != '"'; i++) {
        bool is_escape = text[0] == '\\' && text[1] && text[2], is_code = is_escape && text[1] != '\\';
        bytes[i] = (char)(is_code ? strtol((char[]){text[1], text[2], 0}, NULL, 16) : *text);
        text += 1 + is_escape + is_code;
    }
}

void llvm_constant(LlvmModule *module, LlvmAt *at, const LlvmType *type, char *bytes) {
    if (is_zero_word(*at)) {
        ++*at;
    } else if (type->scalar == FLOW_POINTER) {
        flow_refuse(module->flow, module->flow->place, "constants that hold pointers are not supported");
    } else if (type->scalar) {
        const Statement *value = llvm_scalar(module, at, type->scalar);
        float single = (float)value->real;
        memcpy(bytes,
               type->scalar == FLOW_F32   ? (const void *)&single
               : type->scalar == FLOW_F64 ? (const void *)&value->real
                                          : &value->integer,
               type->size);
    } else if (llvm_accept(at, "c")) {
        read_string(module, at, bytes, type->size);
    } else {
        llvm_descend(module);
        bool packed = llvm_accept(at, "<");
        llvm_expect(module, at, type->element ? "[" : "{");
        for (size_t i = 0; !llvm_accept(at, type->element ? "]" : "}"); i++, llvm_accept(at, ",")) {
            if (type->element ? (i + 1) * type->element->size > type->size : i >= type->fields.count)
                llvm_unexpected(module, *at);
            llvm_type(module, at);
            if (type->element)
                llvm_constant(module, at, type->element, bytes + i * type->element->size);
            else
                llvm_constant(module, at, type->fields.items[i], bytes + type->offsets.items[i]);
        }
        if (packed) llvm_expect(module, at, ">");
        module->depth--;
    }
}

/* Debug records */

LlvmAt llvm_field(const LlvmModule *module, LlvmAt record, const char *name) {
    LlvmAt at = record && record->kind == '!' ? module->definitions[record->name] : NULL;
    for (; at && !llvm_ends_line(at); at++)
        if (at[1].kind == ':' && llvm_is(at, name)) return at + 2;
    return NULL;
}

int64_t llvm_number_field(const LlvmModule *module, LlvmAt record, const char *name) {
    LlvmAt at = llvm_field(module, record, name);
    return at && at->kind == LLVM_NUMBER ? llvm_integer(module, &at) : 0;
}
