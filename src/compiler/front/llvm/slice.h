/* Cuts the declarations that a kernel reaches out of a preprocessed file.
 *
 * Real files mix kernels with host code, whose headers are not at hand. Declarations are therefore kept only
 * if something that is kept uses their name, and what clang still rejects is taken out before it is asked
 * again. A function whose body is taken out stays declared, so that no call can go to another overload
 * instead. */
#ifndef COMPILER_FRONT_LLVM_SLICE_H
#define COMPILER_FRONT_LLVM_SLICE_H

#include "base/intern.h"
#include "base/text.h"
#include "compiler/front/llvm/llvm.h"

typedef struct {
    const char *text;
    uint32_t length, name;
    uint32_t line, column; /* The column is that in the text last written, or 0 if it was left out. */
    uint32_t declaration;  /* The innermost that holds it, plus 1. */
    bool is_word, follows_blank;
} CppToken;

typedef enum { SLICE_UNREACHED, SLICE_KEPT, SLICE_DECLARED, SLICE_DROPPED } SliceState;

typedef struct {
    uint32_t first, end; /* Tokens. */
    uint32_t body;       /* The token with which a function's body, or a constructor's initializers, begin. */
    uint32_t name;       /* A token. */
    uint32_t parent;     /* The class that it is a member of, plus 1. */
    bool is_function, is_data, is_always_kept;
    bool is_device, is_kernel;
    SliceState state;
} CppDeclaration;

typedef struct {
    uint32_t name, declaration;
} CppName;

typedef struct {
    Arena *arena;
    Interner names;
    LIST(CppToken) tokens; /* The last is empty. */
    LIST(LineOrigin) lines;
    LIST(CppDeclaration) declarations;
    LIST(CppName) declared;
    LIST(Rejection) rejections;
    Text warnings;
    uint32_t first_entry; /* The line where the entries begin. */
} CppFile;

static inline bool cpp_is(const CppToken *token, const char *text) {
    return token->length == strlen(text) && !memcmp(token->text, text, token->length);
}

/* declarations.c */

/* Lines from `main` are said to be from `shown`, and those from `prelude` from no file. */
CppFile *cpp_read(Arena *arena, const char *text, const char *main, const char *shown, const char *prelude);

/* slice.c */

/* Of several kernels with this name, leaves only the one defined on that line; or with line 0, the first. */
void slice_choose(CppFile *file, const char *name, uint32_t line);
/* Keeps what the declarations from `first_entry` on reach. */
void slice_reach(CppFile *file);
/* What is kept, on its own lines. */
Text slice_write(CppFile *file);
/* Takes out what clang's log finds fault with. Returns NULL, or a message if that cannot help. */
const char *slice_mend(CppFile *file, char *log, const char *path);

#endif
