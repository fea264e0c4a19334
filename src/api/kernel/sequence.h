/* A kernel that came through clang: one launch or several, on buffers that they share by name.
 *
 * A *step* is one launch. An *entry* is a function that some steps launch. A *buffer* is the memory of a
 * parameter, and each of its fields is a tensor to the caller. */
#ifndef API_KERNEL_SEQUENCE_H
#define API_KERNEL_SEQUENCE_H

#include "compiler/front/llvm/llvm.h"
#include "jit/calls.h"
#include "runtime/grid.h"

typedef struct {
    KernelBuffer declared; /* Its flags are those of all steps together. */
    size_t first_field;    /* Among the call's inputs. */
    bool is_plain;         /* It is one tensor, which needs no packing. */
} SequenceBuffer;

/* What is kept of an entry's FlowKernel. */
typedef struct {
    size_t buffer_count;
    bool *writes;      /* By its own buffers. */
    const char **tags; /* The same: the `initial` of a struct with pointers, or NULL. */
    FlowSteering steering;
    uint32_t place;
    bool waits, uses_blocks, uses_threads;
} SequenceEntry;

typedef struct {
    size_t entry;
    uint32_t *buffers; /* By the entry's own. */
} SequenceStep;

typedef enum { RUN_CHECK, RUN_VALUE, RUN_TANGENT, RUN_LAST_TANGENT, RUN_ADJOINT, RUN_CURVATURE } RunKind;

typedef struct SequenceProgram {
    struct SequenceProgram *next;
    size_t entry;
    RunKind kind;
    bool *varies, *varies_after; /* By the entry's buffers. */
    Executable executable;
    GridProgram grid;
    Kept *kept;
} SequenceProgram;

/* One plane of a buffer, in the run under way. */
typedef struct {
    GridArray array;
    bool is_used, changes;
    bool is_borrowed; /* It is the caller's own memory. */
} BufferPlane;

typedef struct {
    SequenceProgram *forward, *backward; /* Either may be NULL. */
    gradyn_launch launch;
    int64_t saved; /* Where in the heap the arrays are that it overwrites. */
} StepRun;

typedef struct {
    Callable call;
    Jit checker; /* For the CPU. */
    Translation translation;
    gradyn_tensors written;
    size_t buffer_count, entry_count, step_count;
    SequenceBuffer *buffers;
    SequenceEntry *entries;
    SequenceStep *steps;
    uint32_t *buffer_of; /* By input. */
    SequenceProgram *programs;
    Executable mover;
    GridMachine machine, check_machine;
    /* The call under way. */
    bool on_device;
    size_t *counts; /* By buffer: its elements. */
    StepRun *runs;
    BufferPlane (*planes)[PLANE_COUNT];
    bool *varies;
    const void **mirrors; /* By buffer: a copy on the host of an argument that is on the device. */
    Block packed, arrays, mirrored;
    /* What the last checked run vouches for: the launches, and the arguments that steer them. */
    Block checked;
    size_t checked_bytes;
} Sequence;

/* sequence.c */

/* Whether a kernel's name is more than one plain name. */
bool sequence_is_named(const char *name);
/* `jit` is open, and lends its options. */
gradyn_status sequence_create(const Jit *jit, Source source, const char *name,
                              const gradyn_kernel_options *options, Sequence **result, gradyn_error *error);
void sequence_free(Sequence *sequence);

/* programs.c */

/* The program of the step with this number. `varies` is by the sequence's buffers, and gains those that vary
 * after the step. */
gradyn_status sequence_program(Sequence *sequence, size_t number, RunKind kind, bool *varies,
                               SequenceProgram **result, gradyn_error *error);
gradyn_status sequence_open_machine(Sequence *sequence, bool for_checks, gradyn_error *error);

/* sequence_calls.c */

gradyn_status sequence_call(Sequence *sequence, DerivativeMode mode, const gradyn_kernel_setup *setup,
                            const gradyn_tensors given[CALL_ROLES], gradyn_error *error);
gradyn_status sequence_jacobian(Sequence *sequence, const gradyn_kernel_setup *setup,
                                gradyn_tensors arguments, const char *of, const char *by, gradyn_mode mode,
                                const gradyn_tensor *tensor, gradyn_error *error);

/* Whether a buffer's tensors are on the device in this call. */
static inline bool sequence_is_remote(const Sequence *sequence, const SequenceBuffer *buffer) {
    return sequence->on_device && buffer->is_plain && !buffer->declared.bytes;
}

/* sequence_run.c */

/* Runs the call under way, whose tensors have been checked; or with `checks` its checked run, which changes
 * none of them. */
gradyn_status sequence_run(Sequence *sequence, bool checks, gradyn_error *error);

/* sequence_check.c */

/* Makes a checked run, unless the last one vouches for this call too. */
gradyn_status sequence_check(Sequence *sequence, gradyn_error *error);
gradyn_status sequence_word_fault(const Sequence *sequence, size_t step, const GridCode *code,
                                  GridFault fault, gradyn_error *error);

/* calls.c */

/* Converts a tensor of one element. */
gradyn_status kernel_read_scalar(const gradyn_tensor *tensor, gradyn_type type, void *scalar,
                                 gradyn_error *error);
bool kernel_overlap(const gradyn_tensor *a, const gradyn_tensor *b);

#endif
