/* Chooses the declarations that clang gets, writes them out, and takes out those that it rejects. */
#include "compiler/front/llvm/slice.h"

#include <stdlib.h>

static CppDeclaration *declaration_of(const CppFile *file, const CppToken *token) {
    return token->declaration ? &file->declarations.items[token->declaration - 1] : NULL;
}

static bool is_written(const CppFile *file, uint32_t token) {
    const CppDeclaration *declaration = declaration_of(file, &file->tokens.items[token]);
    for (; declaration;
         declaration = declaration->parent ? &file->declarations.items[declaration->parent - 1] : NULL)
        if (declaration->state != SLICE_KEPT &&
            (declaration->state != SLICE_DECLARED || token >= declaration->body))
            return false;
    return true;
}

static bool is_prelude(const CppFile *file, uint32_t line) {
    return line < file->first_entry && !file->lines.items[line].file;
}

static const char *located(const CppFile *file, uint32_t line, const char *cause) {
    LineOrigin origin = file->lines.items[line];
    return origin.file ? text_format(file->arena, "%.300s:%u: %.400s", origin.file, origin.line, cause)
                       : cause;
}

/* A member that is defined outside its class cannot be declared there too. */
static void take_out(CppFile *file, CppDeclaration *declaration, bool only_body, const char *message) {
    const CppToken *name = &file->tokens.items[declaration->name];
    bool is_qualified = declaration->name > 1 &&
                        (cpp_is(name - 1, "::") || (cpp_is(name - 1, "~") && cpp_is(name - 2, "::")));
    declaration->state = only_body && !is_qualified ? SLICE_DECLARED : SLICE_DROPPED;
    if (message && declaration->name)
        PUSH(file->arena, file->rejections,
             (Rejection){text_format(file->arena, "%.*s", (int)name->length, name->text), message});
}

static void keep(CppFile *file, CppDeclaration *declaration, bool only_device) {
    declaration->state = SLICE_KEPT;
    if (!declaration->body || is_prelude(file, file->tokens.items[declaration->first].line)) return;
    if (only_device && !declaration->is_device) {
        take_out(file, declaration, true, NULL);
        return;
    }
    for (const CppToken *at = file->tokens.items + declaration->body;
         at < file->tokens.items + declaration->end; at++)
        if (cpp_is(at, "asm") || cpp_is(at, "__asm__") || cpp_is(at, "__asm")) {
            take_out(file, declaration, true, located(file, at->line, "inline assembly is not supported"));
            return;
        }
}

/* Whether each entry names a __global__ function, which can call no host code. */
static bool has_only_kernels(const CppFile *file, Buckets by_name) {
    for (const CppToken *at = file->tokens.items; at->length; at++) {
        if (at->line < file->first_entry || !cpp_is(at, "&")) continue;
        while (at[1].is_word || cpp_is(at + 1, "::")) at++;
        bool is_kernel = false;
        for (uint32_t i = by_name.starts[at->name]; i < by_name.starts[at->name + 1]; i++)
            is_kernel |=
                file->declarations.items[file->declared.items[by_name.members[i]].declaration].is_kernel;
        if (!is_kernel) return false;
    }
    return true;
}

void slice_choose(CppFile *file, const char *name, uint32_t line) {
    CppDeclaration *first = file->declarations.items, *end = first + file->declarations.count;
    size_t count = 0;
    uint32_t chosen = line;
    for (const CppDeclaration *at = first; at < end; at++) {
        const CppToken *own = &file->tokens.items[at->name];
        if (!at->is_kernel || !at->body || !cpp_is(own, name)) continue;
        if (!count++ && !line) chosen = file->lines.items[own->line].line;
    }
    for (CppDeclaration *at = first; (line || count > 1) && at < end; at++) {
        const CppToken *own = &file->tokens.items[at->name];
        if (at->is_kernel && cpp_is(own, name) && file->lines.items[own->line].line != chosen)
            at->state = SLICE_DROPPED;
    }
    if (!line && count > 1)
        text_add(&file->warnings,
                 "; %zu kernels are named %.80s, and the first is taken: write \"%.80s:%u\", with its line, "
                 "to choose one",
                 count, name, name, chosen);
}

void slice_reach(CppFile *file) {
    Arena *arena = file->arena;
    uint32_t *labels = NEW(arena, uint32_t, file->declared.count);
    for (size_t i = 0; i < file->declared.count; i++) labels[i] = file->declared.items[i].name;
    Buckets by_name = buckets_sort(arena, labels, file->declared.count, file->names.keys.count);
    bool only_device = has_only_kernels(file, by_name), *reached = NEW(arena, bool, file->names.keys.count);
    LIST(uint32_t) work = {0};
    for (uint32_t i = 0; i < file->declarations.count; i++) {
        CppDeclaration *declaration = &file->declarations.items[i];
        if (declaration->parent)
            keep(file, declaration, only_device);
        else if (declaration->is_always_kept ||
                 file->tokens.items[declaration->first].line >= file->first_entry)
            PUSH(arena, work, i);
    }
    while (work.count) {
        CppDeclaration *declaration = &file->declarations.items[work.items[--work.count]];
        if (declaration->state != SLICE_UNREACHED) continue;
        keep(file, declaration, only_device);
        for (uint32_t at = declaration->first; at < declaration->end; at++) {
            uint32_t name = file->tokens.items[at].name;
            if (reached[name] || !is_written(file, at)) continue;
            reached[name] = true;
            for (uint32_t i = by_name.starts[name]; i < by_name.starts[name + 1]; i++)
                PUSH(arena, work, file->declared.items[by_name.members[i]].declaration);
        }
    }
    uint32_t half = intern_find(&file->names, "gradyn_half", 11);
    if (half != INTERN_ABSENT && reached[half])
        text_add(&file->warnings, "; half and bfloat16 are taken as float, in arrays and in sizeof too");
}

/* __shared__ implies `static`, unless the declaration says that or `extern` itself. */
static bool has_storage_class(const CppToken *first, const CppToken *at) {
    while (at > first && !strchr(";{}", *at[-1].text)) at--;
    for (; at->length && !strchr(";=", *at->text); at++)
        if (cpp_is(at, "static") || cpp_is(at, "extern")) return true;
    return false;
}

/* What stands for a token, or NULL for itself. A member that is taken out leaves a mark, so that the struct's
 * layout is not trusted. */
static const char *replacement(const CppFile *file, uint32_t number) {
    const CppToken *token = &file->tokens.items[number];
    if (is_written(file, number)) {
        if (cpp_is(token, "gradyn_static"))
            return has_storage_class(file->tokens.items, token) ? "" : "static";
        return cpp_is(token, "__global__") || cpp_is(token, "__device__") ? "" : NULL;
    }
    const CppDeclaration *own = declaration_of(file, token);
    if (own->parent && !is_written(file, file->declarations.items[own->parent - 1].end - 1)) return "";
    if (own->state == SLICE_DECLARED && number == own->body) return ";";
    bool is_member = own->parent && own->is_data && !own->is_function && number == own->first;
    return is_member ? text_format(file->arena, "gradyn_unknown gradyn_unknown_%u;", number) : "";
}

Text slice_write(CppFile *file) {
    Text text = {.arena = file->arena};
    size_t line_start = 0;
    uint32_t line = 1;
    for (CppToken *token = file->tokens.items; token->length; token++) {
        const char *other = replacement(file, (uint32_t)(token - file->tokens.items));
        token->column = 0;
        if (other && !*other) continue;
        for (; line < token->line; line++, line_start = text.size) text_add(&text, "\n");
        if (text.size > line_start && (token->follows_blank || other || !token[-1].column))
            text_add(&text, " ");
        token->column = (uint32_t)(text.size - line_start + 1);
        text_add(&text, "%.*s", (int)(other ? strlen(other) : token->length), other ? other : token->text);
        for (uint32_t i = 0; !other && i < token->length; i++) line += token->text[i] == '\n';
    }
    text_add(&text, "\n");
    return text;
}

typedef struct {
    const CppToken *token;
    const char *cause;
    bool is_note, is_redefined;
} ClangComplaint;

/* Reads "path:line:column: error: cause". The token is NULL for any other line. */
static ClangComplaint read_complaint(const CppFile *file, char *line, const char *path) {
    ClangComplaint complaint = {0};
    if (strncmp(line, path, strlen(path)) != 0 || line[strlen(path)] != ':') return complaint;
    unsigned long row = strtoul(line + strlen(path) + 1, &line, 10),
                  column = *line ? strtoul(line + 1, &line, 10) : 0;
    complaint.is_note = !strncmp(line, ": note: ", 8);
    const char *cause = strstr(line, complaint.is_note ? "note: " : "error: ");
    for (const CppToken *at = file->tokens.items; cause && at->length && at->line <= row; at++)
        if (at->column && (at->line < row || at->column <= column)) complaint.token = at;
    complaint.cause = cause ? strchr(cause, ' ') + 1 : NULL;
    return complaint;
}

/* An error that names something which was taken out has that one's cause. */
static const char *root_message(const CppFile *file, ClangComplaint complaint) {
    for (size_t i = 0; i < file->rejections.count; i++)
        if (strstr(complaint.cause, text_format(file->arena, "'%s'", file->rejections.items[i].name)) &&
            (strstr(complaint.cause, "un") == complaint.cause || strstr(complaint.cause, "undeclared") ||
             strstr(complaint.cause, " named ")))
            return file->rejections.items[i].message;
    return located(file, complaint.token->line, complaint.cause);
}

/* A fault in a type can cause false ones where the type is used, so the lower rank is mended first. */
static int rank_of(const CppFile *file, const CppToken *token) {
    const CppDeclaration *declaration = declaration_of(file, token);
    if (!declaration || token->line >= file->first_entry) return 3;
    if (declaration->body && token >= file->tokens.items + declaration->body) return 2;
    return declaration->is_function && !declaration->parent;
}

const char *slice_mend(CppFile *file, char *log, const char *path) {
    LIST(ClangComplaint) errors = {0};
    char *rest;
    const char *first_line = "clang failed without a message";
    for (char *line = strtok_r(log, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        ClangComplaint complaint = read_complaint(file, line, path),
                       *last = errors.count ? &errors.items[errors.count - 1] : NULL;
        if (line == log) first_line = text_format(file->arena, "clang failed: %.400s", line);
        if (!complaint.token) continue;
        bool in_prelude = is_prelude(file, complaint.token->line);
        if (!complaint.is_note) PUSH(file->arena, errors, complaint);
        /* The file's own definition replaces the prelude's, and a fault in the prelude's templates is its
         * user's. */
        else if (last && (in_prelude ? !strncmp(complaint.cause, "previous ", 9)
                                     : is_prelude(file, last->token->line) &&
                                           strstr(complaint.cause, "requested here")))
            *last = (ClangComplaint){complaint.token, last->cause, .is_redefined = in_prelude};
    }
    int lowest = 3;
    for (size_t i = 0; i < errors.count; i++)
        if (rank_of(file, errors.items[i].token) < lowest) lowest = rank_of(file, errors.items[i].token);
    if (lowest == 3) return errors.count ? root_message(file, errors.items[0]) : first_line;
    bool mended = false;
    for (const ClangComplaint *error = errors.items; error < errors.items + errors.count; error++) {
        if (rank_of(file, error->token) != lowest) continue;
        /* Without one of the prelude's overloads, a call could go to another. */
        if (lowest < 2 && is_prelude(file, error->token->line) && !error->is_redefined) return error->cause;
        CppDeclaration *declaration = declaration_of(file, error->token);
        if (declaration->state == SLICE_DROPPED || (declaration->state == SLICE_DECLARED && lowest == 2))
            continue;
        take_out(file, declaration, lowest == 2,
                 is_prelude(file, error->token->line) ? NULL : root_message(file, *error));
        mended = true;
    }
    return mended ? NULL : root_message(file, errors.items[0]);
}
