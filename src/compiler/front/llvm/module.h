/* The text of an LLVM module, as clang writes it without optimising.
 *
 * The text is only split into tokens and indexed by name. Types, constants, functions and debug records are
 * parsed when a kernel reaches them. Releases from 14 on differ mainly in whether pointers have types, which
 * are skipped. */
#ifndef COMPILER_FRONT_LLVM_MODULE_H
#define COMPILER_FRONT_LLVM_MODULE_H

#include "base/intern.h"
#include "compiler/flow/flow.h"

enum { LLVM_DEEPEST = 200, LLVM_LARGEST_TYPE = 1 << 30, LLVM_MOST_PIECES = 1 << 18 };

/* The kind of a mark is its character. Names keep their sigil, which is also their kind. */
enum { LLVM_END = 0, LLVM_LINE_END = '\n', LLVM_WORD = 'a', LLVM_NUMBER = '0', LLVM_STRING = '"' };

typedef struct {
    char kind;
    uint32_t name; /* Equal texts have equal numbers. */
    const char *text;
} LlvmToken;

/* A cursor never moves past LLVM_END. */
typedef const LlvmToken *LlvmAt;

typedef struct LlvmType LlvmType;

struct LlvmType {
    FlowType scalar; /* FLOW_VOID for all else. */
    bool is_unsupported;
    size_t size, alignment;
    LlvmType *element; /* Of an array. */
    LIST(LlvmType *) fields;
    LIST(size_t) offsets;
    const FlowLayout *layout; /* Once it has been asked for. */
};

typedef struct {
    Flow *flow; /* Its arena and its refusals serve. */
    LlvmAt tokens;
    Interner names;
    LlvmAt
        *definitions; /* By name: of a type, a global or a debug record, after its `=`; or of a function. */
    LlvmType **types; /* By name. */
    int depth;
} LlvmModule;

/* module.c */

LlvmModule *llvm_open(Flow *flow, const char *text, size_t size);
_Noreturn void llvm_unexpected(const LlvmModule *module, LlvmAt at);
static inline bool llvm_is(LlvmAt at, const char *text) { return !strcmp(at->text, text); }
static inline bool llvm_ends_line(LlvmAt at) { return at->kind == LLVM_LINE_END || at->kind == LLVM_END; }
bool llvm_accept(LlvmAt *at, const char *text);
void llvm_expect(const LlvmModule *module, LlvmAt *at, const char *text);
int64_t llvm_integer(const LlvmModule *module, LlvmAt *at);
/* Past one token, or past all that it brackets. */
LlvmAt llvm_skip(LlvmAt at);
/* The token after the first one with this text in the rest of the line, outside brackets; or NULL. */
LlvmAt llvm_find(LlvmAt at, const char *text);
/* Guards a recursion. The caller lowers `depth` again. */
void llvm_descend(LlvmModule *module);

/* Skips any attributes before the type. */
LlvmType *llvm_type(LlvmModule *module, LlvmAt *at);
/* That of the type's elements, if it is an array. */
const FlowLayout *llvm_layout(LlvmModule *module, LlvmType *type);
/* Skips the attributes before a value. */
void llvm_skip_attributes(LlvmAt *at);
/* A number, or a word that stands for zero or one. */
Statement *llvm_scalar(const LlvmModule *module, LlvmAt *at, FlowType type);
/* Writes a constant into zeroed bytes. */
void llvm_constant(LlvmModule *module, LlvmAt *at, const LlvmType *type, char *bytes);

/* A field of the debug record that a token names; or NULL, also if `record` is. */
LlvmAt llvm_field(const LlvmModule *module, LlvmAt record, const char *name);
/* The same for a number, which is 0 if absent. */
int64_t llvm_number_field(const LlvmModule *module, LlvmAt record, const char *name);

#endif
