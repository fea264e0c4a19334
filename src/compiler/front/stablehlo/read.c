/* Reading MLIR's text into statements.
 *
 * Each operation may print itself in a form of its own. But a statement ends with its line, and a region
 * opens with a brace at the end of a line, so one rule reads them all, those that gradyn does not know
 * included. */
#include <ctype.h>

#include "compiler/front/stablehlo/stablehlo.h"
#include "compiler/front/stablehlo/text.h"

typedef enum {
    HLO_END,
    HLO_NEWLINE,
    HLO_VALUE,
    HLO_SYMBOL,
    HLO_STRING,
    HLO_WORD,
    HLO_TYPE,
    HLO_LITERAL,
    HLO_MARK
} HloTokenKind;

typedef struct {
    HloTokenKind kind;
    Bytes text;
} HloToken;

typedef struct {
    Arena *arena;
    const char *next, *end;
    size_t line, tokens, statements;
    HloToken token; /* The one that has not been taken yet. */
} HloReader;

static _Noreturn void refuse(const HloReader *reader, const char *cause) {
    trap_place(arena_trap(reader->arena), "line %zu", reader->line);
    HLO_REFUSE(reader->arena, "%s", cause);
}

static bool is_in_word(char letter) {
    return isalnum((unsigned char)letter) || (letter && strchr("_.$#!^+-", letter));
}
static bool starts_with(const char *at, const char *end, const char *text) {
    return (size_t)(end - at) >= strlen(text) && !memcmp(at, text, strlen(text));
}

static void skip_string(HloReader *reader) {
    for (reader->next++; reader->next < reader->end && *reader->next != '"' && *reader->next != '\n';
         reader->next++)
        reader->next += *reader->next == '\\' && reader->next + 1 < reader->end;
    if (reader->next == reader->end || *reader->next != '"') refuse(reader, "a string does not end");
    reader->next++;
}

/* From an opening bracket to past the one that closes it. */
static Bytes skip_brackets(HloReader *reader, char open, char close) {
    const char *first = reader->next + 1;
    for (size_t depth = 0; reader->next < reader->end && *reader->next != '\n';) {
        char letter = *reader->next;
        if (letter == '"') {
            skip_string(reader);
            continue;
        }
        reader->next++;
        depth += letter == open;
        if (letter == close && !--depth) return (Bytes){first, (size_t)(reader->next - 1 - first)};
    }
    refuse(reader, "a bracket does not close; is the file cut short?");
}

static void skip_blanks(HloReader *reader) {
    for (;;) {
        while (reader->next < reader->end && *reader->next != '\n' && isspace((unsigned char)*reader->next))
            reader->next++;
        if (starts_with(reader->next, reader->end, "//")) {
            while (reader->next < reader->end && *reader->next != '\n') reader->next++;
        } else if (starts_with(reader->next, reader->end, "loc(")) {
            reader->next += 3;
            skip_brackets(reader, '(', ')');
        } else {
            return;
        }
    }
}

static HloToken read_word(HloReader *reader) {
    const char *start = reader->next++;
    while (reader->next < reader->end && is_in_word(*reader->next) &&
           !starts_with(reader->next, reader->end, "->"))
        reader->next++;
    Bytes word = {start, (size_t)(reader->next - start)};
    if (*start == '%' || *start == '@') return (HloToken){*start == '%' ? HLO_VALUE : HLO_SYMBOL, word};
    if (!starts_with(reader->next, reader->end, "<") ||
        !(bytes_equal(word, "tensor") || bytes_equal(word, "dense")))
        return (HloToken){HLO_WORD, word};
    return (HloToken){*start == 't' ? HLO_TYPE : HLO_LITERAL, skip_brackets(reader, '<', '>')};
}

static HloToken take(HloReader *reader) {
    HloToken taken = reader->token;
    reader->line += taken.kind == HLO_NEWLINE;
    if (++reader->tokens > HLO_TOKEN_LIMIT)
        refuse(reader, "the module is too large: it has more than 16,000,000 tokens");
    skip_blanks(reader);
    const char *start = reader->next;
    HloTokenKind kind = start == reader->end ? HLO_END : *start == '\n' ? HLO_NEWLINE : HLO_MARK;
    if (starts_with(start, reader->end, "\"") || starts_with(start, reader->end, "@\"")) {
        kind = *start == '@' ? HLO_SYMBOL : HLO_STRING;
        reader->next += kind == HLO_SYMBOL;
        skip_string(reader);
    } else if (starts_with(start, reader->end, "->")) {
        reader->next += 2;
    } else if (kind == HLO_MARK && (is_in_word(*start) || *start == '%' || *start == '@')) {
        reader->token = read_word(reader);
        return taken;
    } else {
        reader->next += kind != HLO_END;
    }
    reader->token = (HloToken){kind, {start, (size_t)(reader->next - start)}};
    return taken;
}

static bool is_mark(HloToken token, const char *mark) {
    return token.kind == HLO_MARK && bytes_equal(token.text, mark);
}

static bool accept(HloReader *reader, const char *mark) {
    bool found = is_mark(reader->token, mark);
    if (found) take(reader);
    return found;
}

static void read_results(HloReader *reader, HloStatement *statement) {
    while (reader->token.kind == HLO_VALUE) {
        Bytes name = take(reader).text;
        if (accept(reader, ":")) {
            if (reader->token.kind != HLO_WORD) refuse(reader, "a count of results is missing");
            name.size = (size_t)(reader->next - name.bytes);
            take(reader);
        }
        PUSH(reader->arena, statement->results, name);
        if (!accept(reader, ",") && !accept(reader, "="))
            refuse(reader, "a result is followed by neither a comma nor '='");
    }
}

static HloRegion read_region(HloReader *reader, int nesting);

static void read_value(HloReader *reader, HloStatement *statement, Bytes name, size_t brackets) {
    if (brackets && accept(reader, ":")) {
        PUSH(reader->arena, statement->arguments, name);
        PUSH(reader->arena, statement->argument_types, take(reader).text);
    } else if (accept(reader, "=")) {
        PUSH(reader->arena, statement->arguments, name);
    } else {
        PUSH(reader->arena, statement->operands, name);
        statement->rest = (Bytes){name.bytes + name.size, (size_t)(reader->end - name.bytes) - name.size};
    }
}

/* A loop's and a reduction's regions begin on the next line. */
static bool goes_on(const HloReader *reader, const HloStatement *statement) {
    return !statement->regions.count && reader->token.kind == HLO_WORD &&
           (bytes_equal(reader->token.text, "cond") || bytes_equal(reader->token.text, "reducer"));
}

static void read_body(HloReader *reader, HloStatement *statement, int nesting) {
    Arena *arena = reader->arena;
    for (size_t brackets = 0; reader->token.kind != HLO_END;) {
        HloToken token = take(reader);
        while (token.kind == HLO_NEWLINE && reader->token.kind == HLO_NEWLINE) take(reader);
        if (token.kind == HLO_NEWLINE && !brackets && !goes_on(reader, statement)) return;
        if (token.kind == HLO_VALUE) read_value(reader, statement, token.text, brackets);
        if (token.kind == HLO_SYMBOL && !statement->symbol.size)
            statement->symbol = (Bytes){token.text.bytes + 1, token.text.size - 1};
        if (token.kind == HLO_TYPE) PUSH(arena, statement->types, token.text);
        if (token.kind == HLO_LITERAL && !brackets) statement->literal = token.text;
        if (token.kind == HLO_WORD && is_mark(reader->token, "="))
            PUSH(arena, statement->attributes,
                 (HloAttribute){token.text, {reader->next, (size_t)(reader->end - reader->next)}});
        else if ((token.kind == HLO_WORD || token.kind == HLO_STRING) && !brackets)
            PUSH(arena, statement->words, token.text);
        if (is_mark(token, "{") && reader->token.kind == HLO_NEWLINE) {
            HloRegion region = read_region(reader, nesting + 1);
            if (!region.arguments.count) region.arguments = statement->arguments;
            PUSH(arena, statement->regions, region);
        } else if (token.kind == HLO_MARK && strchr("([{<", *token.text.bytes) && *token.text.bytes) {
            brackets++;
        } else if (token.kind == HLO_MARK && strchr(")]}>", *token.text.bytes) && *token.text.bytes &&
                   !brackets--) {
            refuse(reader, "a bracket closes that was never opened");
        }
    }
}

/* Up to its closing brace, or at the top to the end of the file. */
static HloRegion read_region(HloReader *reader, int nesting) {
    if (nesting > HLO_NESTING_LIMIT) refuse(reader, "the module's regions are nested more than 32 deep");
    HloRegion region = {0};
    for (;;) {
        while (reader->token.kind == HLO_NEWLINE) take(reader);
        if (nesting ? accept(reader, "}") : reader->token.kind == HLO_END) return region;
        if (reader->token.kind == HLO_END) refuse(reader, "a region does not close; is the file cut short?");
        HloStatement statement = {.line = reader->line};
        read_results(reader, &statement);
        if (reader->token.kind != HLO_WORD && reader->token.kind != HLO_STRING)
            refuse(reader, "an operation's name is missing");
        HloToken name = take(reader);
        statement.name =
            name.kind == HLO_STRING ? (Bytes){name.text.bytes + 1, name.text.size - 2} : name.text;
        read_body(reader, &statement, nesting);
        /* A label gives the region's arguments, and a line that begins with # names a place in the source. */
        if (*name.text.bytes == '^') region.arguments = statement.arguments;
        if (*name.text.bytes == '^' || *name.text.bytes == '#') continue;
        if (++reader->statements > HLO_STATEMENT_LIMIT)
            refuse(reader, "the module is too large: it has more than 400,000 statements");
        PUSH(reader->arena, region.statements, statement);
    }
}

static const char bytecode_mark[] = "ML\xefR", byte_order_mark[] = "\xef\xbb\xbf";

static const char *first_letter(Bytes file) {
    return file.bytes + (starts_with(file.bytes, file.bytes + file.size, byte_order_mark) ? 3 : 0);
}

bool stablehlo_recognise(Bytes file) {
    const char *at = first_letter(file), *end = file.bytes + file.size;
    while (at < end && (isspace((unsigned char)*at) || starts_with(at, end, "//"))) {
        const char *line_end = *at == '/' ? memchr(at, '\n', (size_t)(end - at)) : at;
        at = line_end ? line_end + 1 : end;
    }
    return starts_with(at, end, "#loc") || starts_with(at, end, "module ") ||
           starts_with(at, end, "func.func ") || starts_with(at, end, bytecode_mark);
}

HloRegion hlo_read(Arena *arena, Bytes file) {
    HloReader reader = {arena, first_letter(file), file.bytes + file.size, .line = 1};
    if (starts_with(reader.next, reader.end, bytecode_mark))
        HLO_REFUSE(arena, "it is MLIR's bytecode; save the text that mlir_module() gives");
    take(&reader);
    return read_region(&reader, 0);
}
