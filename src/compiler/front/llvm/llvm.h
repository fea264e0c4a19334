/* The front end through clang: from the text of a CUDA, C++ or C file to the flow of one of its kernels. */
#ifndef COMPILER_FRONT_LLVM_LLVM_H
#define COMPILER_FRONT_LLVM_LLVM_H

#include "compiler/flow/flow.h"
#include "compiler/front/cuda/source.h"

/* Where a line of the preprocessed text came from. The prelude's lines have no file. */
typedef struct {
    const char *file;
    uint32_t line;
} LineOrigin;

/* A function whose body clang rejected, and that was therefore left undefined. */
typedef struct {
    const char *name, *message;
} Rejection;

/* What clang made of a file. Kernel i is what the global `gradyn_entry_i` points to. */
typedef struct {
    const char *file, *module;
    size_t size;
    const LineOrigin *lines; /* By place. */
    size_t line_count;
    const Rejection *rejections;
    size_t rejection_count;
    const char *warning; /* Or NULL. */
} Translation;

typedef struct {
    Source source;
    const char *const *names; /* With any template arguments, or ":line" to choose an overload. One may be
                                 NULL, for the only kernel. */
    size_t count;
    const char *const *include, *const *define; /* These end with NULL, and may be NULL. */
} ClangJob;

/* clang.c */

/* Fails if there is no clang, with the reason alone. `path` has PATH_MAX bytes. */
gradyn_status clang_find(char *path, gradyn_error *error);
/* The result lives in `kept`. */
Translation clang_translate(Trap *trap, Kept **kept, ClangJob job);
/* Fills `error` with "file:line: cause". */
gradyn_status clang_fail(const Translation *translation, uint32_t place, gradyn_error *error,
                         gradyn_status status, const char *cause);

/* A member of a struct, or the whole of an array or a scalar. Members in arrays of structs are gathered: one
 * field holds `x` of all. */
typedef struct {
    const char *name; /* Such as ".box.x", or "". */
    gradyn_type type;
    LIST(uint32_t) offsets; /* In an element. */
    bool is_used;
} KernelField;

/* Memory that a call provides. */
typedef struct {
    const char *name;
    bool is_value;    /* It has exactly one element. Else it has any number, or at most `bytes`. */
    bool is_optional; /* A pointer in a struct, which a call may leave out. */
    bool is_parameter, is_table, has_pointers;
    bool is_read, is_written;
    size_t element, bytes;
    LIST(KernelField) fields;
    const char *initial; /* Its first content, or NULL for zeros: pointers' tags, or an initializer. */
    bool has_default;    /* The initializer serves if a call leaves it out. */
} KernelBuffer;

typedef struct {
    Flow *flow; /* Bound, and with the caller's arrays as its outputs. */
    LIST(KernelBuffer) buffers;
    FlowSteering steering;
    uint32_t place;
    bool waits, uses_blocks, uses_threads;
} FlowKernel;

/* kernel.c */

/* With `promote`, floats are computed as doubles. */
FlowKernel *llvm_read_kernel(Trap *trap, const Translation *translation, size_t entry, bool promote);

#endif
