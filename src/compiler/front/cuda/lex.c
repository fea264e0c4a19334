/* Cutting C text into tokens. It takes any C++, since a file may hold host code that is never parsed. */
#include "compiler/front/cuda/source.h"

typedef struct {
    Arena *arena;
    const Source *source;
    size_t at;
} Lexer;

static char peek(const Lexer *lexer, size_t ahead) {
    return (char)(lexer->at + ahead < lexer->source->size ? lexer->source->text[lexer->at + ahead] : 0);
}

static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_letter(char c) { return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
static bool is_one_of(char c, const char *set) { return c && strchr(set, c); }
static bool has_more(const Lexer *lexer) { return lexer->at < lexer->source->size; }

static bool skip(Lexer *lexer, const char *text) {
    size_t length = strlen(text);
    for (size_t i = 0; i < length; i++)
        if (peek(lexer, i) != text[i]) return false;
    lexer->at += length;
    return true;
}

static bool skip_splice(Lexer *lexer) { return skip(lexer, "\\\n") || skip(lexer, "\\\r\n"); }

/* Returns whether a line ended. */
static bool skip_blanks(Lexer *lexer) {
    for (bool ended = false;;) {
        Token opening = {.offset = (uint32_t)lexer->at};
        if (is_one_of(peek(lexer, 0), " \t\r\n\f\v")) {
            ended |= peek(lexer, 0) == '\n';
            lexer->at++;
        } else if (skip(lexer, "//")) {
            while (has_more(lexer) && peek(lexer, 0) != '\n') lexer->at += !skip_splice(lexer);
        } else if (skip(lexer, "/*")) {
            for (; !skip(lexer, "*/"); lexer->at++)
                if (!has_more(lexer))
                    source_refuse(arena_trap(lexer->arena), lexer->source, &opening,
                                  "this comment does not end");
        } else if (!skip_splice(lexer)) {
            return ended;
        }
    }
}

static bool is_alphanumeric(char c) { return is_letter(c) || is_digit(c); }

/* A quote between digits only groups them, as in 1'000. */
static void skip_number(Lexer *lexer) {
    for (;;) {
        char here = peek(lexer, 0), next = peek(lexer, 1);
        if (!is_alphanumeric(here) && here != '.' && !(here == '\'' && is_alphanumeric(next))) return;
        lexer->at += is_one_of(here, "eEpP") && is_one_of(next, "+-") ? 2 : 1;
    }
}

/* R"tag(...)tag" may hold quotes, brackets and line ends. Returns false if none begins here. */
static bool skip_raw_string(Lexer *lexer) {
    enum { LONGEST_TAG = 16 };
    Lexer raw = *lexer;
    if (!skip(&raw, "u8")) raw.at += is_one_of(peek(&raw, 0), "uUL");
    if (!skip(&raw, "R\"")) return false;
    char closing[LONGEST_TAG + 3] = ")";
    size_t length = 1;
    for (; !skip(&raw, "("); raw.at++) {
        if (length > LONGEST_TAG || peek(&raw, 0) <= ' ') return false;
        closing[length++] = peek(&raw, 0);
    }
    closing[length] = '"';
    for (; !skip(&raw, closing); raw.at++)
        if (!has_more(&raw))
            source_refuse(arena_trap(lexer->arena), lexer->source, &(Token){.offset = (uint32_t)lexer->at},
                          "this string does not end");
    *lexer = raw;
    return true;
}

static TokenKind skip_token(Lexer *lexer) {
    static const char *const marks[] = {
        "<<=", ">>=", "++", "--", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=",
        "<<",  ">>",  "<=", ">=", "==", "!=", "&&", "||", "->", "::", "##"};
    char first = peek(lexer, 0);
    if (skip_raw_string(lexer)) return TOKEN_QUOTED;
    if (is_letter(first)) {
        while (is_alphanumeric(peek(lexer, 0))) lexer->at++;
        return TOKEN_WORD;
    }
    if (is_digit(first) || (first == '.' && is_digit(peek(lexer, 1)))) {
        skip_number(lexer);
        return TOKEN_NUMBER;
    }
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (skip(lexer, marks[i])) return TOKEN_MARK;
    lexer->at++;
    if (first != '"' && first != '\'') return TOKEN_MARK;
    while (has_more(lexer) && peek(lexer, 0) != '\n' && !skip(lexer, (char[]){first, 0}))
        lexer->at += peek(lexer, 0) == '\\' && peek(lexer, 1) ? 2 : 1;
    return TOKEN_QUOTED;
}

Tokens lang_lex(Arena *arena, const Source *source) {
    if (source->size > SOURCE_BYTE_LIMIT)
        trap_raise(arena_trap(arena), GRADYN_BAD_MODEL, "the text is longer than the limit of %d bytes",
                   SOURCE_BYTE_LIMIT);
    Lexer lexer = {arena, source, 0};
    Tokens tokens = {0};
    skip(&lexer, "\xef\xbb\xbf");
    for (bool more = true; more;) {
        size_t before = lexer.at;
        Token token = {.begins_line = skip_blanks(&lexer) || !tokens.count};
        token.offset = (uint32_t)lexer.at;
        token.follows_blank = lexer.at > before;
        more = has_more(&lexer);
        if (more) token.kind = skip_token(&lexer);
        token.begins_line |= !more;
        char *text = NEW(arena, char, lexer.at - token.offset + 1);
        token.text = text;
        for (size_t i = token.offset; i < lexer.at; i++)
            if (token.kind != TOKEN_NUMBER || source->text[i] != '\'') *text++ = source->text[i];
        PUSH(arena, tokens, token);
    }
    return tokens;
}
