/* Splits preprocessed C++ into declarations, and notes the names that each one declares. It knows only
 * brackets and a few keywords, and errs on the side of too many names. */
#include <stdlib.h>

#include "compiler/front/llvm/slice.h"

enum { DEEPEST_CLASS = 64 };

static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_letter(char c) {
    return ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '$' || (c & 128);
}

static const char *literal_end(const char *at) {
    char quote = *at++;
    while (*at && *at != quote && *at != '\n') at += 1 + (*at == '\\' && at[1]);
    return at + (*at == quote);
}

static const char *raw_string_end(Arena *arena, const char *quote) {
    const char *closer = text_format(arena, ")%.*s\"", (int)strcspn(quote + 1, "(\n"), quote + 1),
               *end = strstr(quote, closer);
    return end ? end + strlen(closer) : literal_end(quote);
}

static const char *token_end(Arena *arena, const char *at) {
    if (*at == '"' || *at == '\'') return literal_end(at);
    if (!is_letter(*at) && !is_digit(*at)) return at + 1 + (at[0] == ':' && at[1] == ':');
    bool is_number = is_digit(*at);
    while (is_letter(*at) || is_digit(*at) || (is_number && (*at == '.' || *at == '\''))) at++;
    return at[-1] == 'R' && *at == '"' ? raw_string_end(arena, at) : at;
}

/* The path in a line marker, in which clang has escaped quotes, backslashes and bytes beyond ASCII. */
static const char *read_path(Arena *arena, const char *quote) {
    const char *end = literal_end(quote) - 1;
    char *path = NEW(arena, char, (size_t)(end - quote) + 1), *next = path;
    for (const char *at = quote + 1; at < end; at++) {
        bool is_octal = *at == '\\' && end - at > 3 && is_digit(at[1]);
        at += *at == '\\';
        *next++ = (char)(is_octal ? strtol((char[]){at[0], at[1], at[2], 0}, NULL, 8) : *at);
        at += 2 * is_octal;
    }
    return path;
}

static void read_tokens(CppFile *file, const char *text, const char *const paths[3]) {
    Arena *arena = file->arena;
    LineOrigin origin = {0};
    for (int i = 0; i < 2; i++) PUSH(arena, file->lines, origin);
    for (const char *at = text, *end; *at; at = end) {
        bool is_directive = *at == '#' && (at == text || at[-1] == '\n');
        end = is_directive ? at + strcspn(at, "\n") : token_end(arena, at);
        if (is_directive && at[1] == ' ' && is_digit(at[2])) {
            char *quote;
            origin.line = (uint32_t)strtoul(at + 2, &quote, 10) - 1;
            const char *path = *quote == ' ' && quote[1] == '"' ? read_path(arena, quote + 1) : "<";
            origin.file = !strcmp(path, paths[0])                   ? paths[1]
                          : !strcmp(path, paths[2]) || *path == '<' ? NULL
                                                                    : path;
        } else if ((unsigned char)*at > ' ' && (!is_directive || !strncmp(at, "#pragma pack", 12))) {
            size_t length = (size_t)(end - at);
            PUSH(arena, file->tokens,
                 (CppToken){at, (uint32_t)length, intern(&file->names, at, length),
                            (uint32_t)file->lines.count - 1, .is_word = is_letter(*at),
                            .follows_blank = at > text && (unsigned char)at[-1] <= ' '});
        }
        for (; at < end; at++)
            if (*at == '\n') {
                origin.line++;
                PUSH(arena, file->lines, origin);
            }
    }
    PUSH(arena, file->tokens,
         (CppToken){"", .name = intern(&file->names, "", 0), .line = (uint32_t)file->lines.count - 1});
}

static bool is_mark(const CppToken *token, const char *marks) {
    return token->length == 1 && strchr(marks, *token->text);
}

static bool is_among(const CppToken *token, const char *const *words) {
    while (*words && !cpp_is(token, *words)) words++;
    return *words;
}

#define IS_AMONG(token, ...) is_among(token, (const char *const[]){__VA_ARGS__, NULL})

/* Past one token, or past all that it brackets. */
static CppToken *skip(CppToken *at) {
    for (size_t depth = 0; at->length; at++) {
        depth += is_mark(at, "([{");
        depth -= depth && is_mark(at, ")]}");
        if (!depth) return at + 1;
    }
    return at;
}

/* Past the arguments of a template, if they begin here. */
static CppToken *skip_angles(CppToken *first) {
    size_t depth = 0;
    for (CppToken *at = first; is_mark(first, "<") && at->length && !is_mark(at, ";{}"); at = skip(at)) {
        depth += is_mark(at, "<");
        if (is_mark(at, ">") && !--depth) return at + 1;
    }
    return first;
}

/* One declaration, as it is being read. */
typedef struct {
    CppFile *file;
    CppDeclaration found;
    uint32_t number;
    bool is_class, is_enum, has_initializer;
} CppReading;

static uint32_t index_of(const CppReading *reading, const CppToken *token) {
    return (uint32_t)(token - reading->file->tokens.items);
}

static void declare(CppReading *reading, const CppToken *name) {
    if (!reading->found.name || reading->found.is_function) reading->found.name = index_of(reading, name);
    if (!reading->found.parent)
        PUSH(reading->file->arena, reading->file->declared, (CppName){name->name, reading->number});
}

static CppToken *read_word(CppReading *reading, CppToken *at) {
    CppDeclaration *found = &reading->found;
    if (IS_AMONG(at, "__attribute__", "alignas", "decltype", "noexcept", "__declspec"))
        return is_mark(at + 1, "(") ? skip(at + 1) : at + 1;
    if (cpp_is(at, "template")) return skip_angles(at + 1);
    found->is_kernel |= cpp_is(at, "__global__");
    found->is_device |= IS_AMONG(at, "__global__", "__device__", "constexpr");
    found->is_data &= !IS_AMONG(at, "static", "typedef", "using", "friend", "static_assert");
    if (found->is_function || reading->has_initializer) return at + 1;
    reading->is_enum |= cpp_is(at, "enum");
    reading->is_class |= IS_AMONG(at, "struct", "class", "union");
    found->is_always_kept |= cpp_is(at, "operator") || (cpp_is(at, "namespace") && !is_mark(at + 2, "="));
    if (cpp_is(at, "operator")) {
        found->is_function = true;
        found->name = index_of(reading, at);
        while (at->length && !is_mark(at, "(;")) at++;
        return at;
    }
    CppToken *next = skip_angles(at + 1);
    bool is_pointer = is_mark(next, "(") && is_mark(next + 1, "*&");
    if (is_pointer && next[2].is_word) declare(reading, next + 2);
    if (is_pointer) return skip(next);
    found->is_function = is_mark(next, "(");
    if (is_mark(next, "(;,=[{:") || IS_AMONG(next, "final", "__attribute__")) declare(reading, at);
    return next;
}

static CppToken *read_declarations(CppFile *file, CppToken *at, uint32_t parent, int depth);

/* Returns the token after the declaration. */
static CppToken *read_declaration(CppReading *reading, CppToken *at, int depth) {
    CppDeclaration *found = &reading->found;
    while (at->length && !is_mark(at, ";}")) {
        bool is_brace = is_mark(at, "{");
        if (found->is_function && !reading->has_initializer && (is_brace || is_mark(at, ":"))) {
            /* Among a constructor's initializers, a brace that follows a name is not yet the body. */
            if (is_brace && (!found->body || is_mark(at - 1, ")}."))) {
                if (!found->body) found->body = index_of(reading, at);
                return skip(at);
            }
            if (!found->body) found->body = index_of(reading, at);
        } else if (is_brace && reading->is_enum) {
            for (CppToken *name = at + 1, *end = skip(at); name < end; name = skip(name))
                if (name->is_word && is_mark(name - 1, "{,")) declare(reading, name);
            found->is_data = reading->is_enum = reading->is_class = false;
        } else if (is_brace && reading->is_class && !reading->has_initializer && depth < DEEPEST_CLASS) {
            CppToken *end = read_declarations(reading->file, at + 1, reading->number + 1, depth + 1);
            at = end + (end->length != 0);
            reading->is_class = false;
            found->is_data &= !is_mark(at, ";");
            continue;
        }
        if (is_mark(at, "=,")) reading->has_initializer = is_mark(at, "=");
        at = at->is_word ? read_word(reading, at) : skip(at);
    }
    return at + is_mark(at, ";");
}

/* The tokens that open a namespace or label members belong to no declaration of their own. */
static CppToken *skip_frame(CppToken *at, bool in_class) {
    if (*at->text == '#' || is_mark(at, in_class ? ";" : ";}")) return at + 1;
    if (in_class) return IS_AMONG(at, "public", "private", "protected") && is_mark(at + 1, ":") ? at + 2 : at;
    if (cpp_is(at, "extern") && *at[1].text == '"' && is_mark(at + 2, "{")) return at + 3;
    CppToken *end = at + cpp_is(at, "inline");
    if (!cpp_is(end, "namespace")) return at;
    while (end->is_word || cpp_is(end, "::")) end++;
    return is_mark(end, "{") ? end + 1 : at;
}

static CppToken *read_declarations(CppFile *file, CppToken *at, uint32_t parent, int depth) {
    while (at->length && !(parent && is_mark(at, "}"))) {
        CppToken *end = skip_frame(at, parent);
        if (end == at) {
            CppReading reading = {
                file, {.parent = parent, .is_data = true}, .number = (uint32_t)file->declarations.count};
            PUSH(file->arena, file->declarations, reading.found);
            end = read_declaration(&reading, at, depth);
            reading.found.first = index_of(&reading, at);
            reading.found.end = index_of(&reading, end);
            file->declarations.items[reading.number] = reading.found;
            for (; at < end; at++)
                if (!at->declaration) at->declaration = reading.number + 1;
        }
        at = end;
    }
    return at;
}

CppFile *cpp_read(Arena *arena, const char *text, const char *main, const char *shown, const char *prelude) {
    CppFile *file = NEW(arena, CppFile, 1);
    *file = (CppFile){arena, .names.arena = arena, .warnings.arena = arena};
    read_tokens(file, text, (const char *const[]){main, shown, prelude});
    /* The reader looks a few tokens ahead. */
    CppToken last = file->tokens.items[file->tokens.count - 1];
    for (int i = 0; i < 3; i++) PUSH(arena, file->tokens, last);
    read_declarations(file, file->tokens.items, 0, 0);
    return file;
}
