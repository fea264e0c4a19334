/* A loaded ONNX function. A *form* says which axes of its inputs are rows, whose number may vary between
 * calls, fixes the other extents, and says which initializers are promoted to inputs. The function keeps each
 * form that it has been traced in, with the programs compiled for it. */
#ifndef API_FUNCTION_FUNCTION_H
#define API_FUNCTION_FUNCTION_H

#include "compiler/front/function/function.h"
#include "jit/calls.h"

/* One form, and its programs. */
typedef struct Variant {
    struct Variant *next;
    Kept *kept;
    FunctionForm form;
    JitProgram *programs;      /* Their links are a FunctionProgram. */
    const char *fixed_because; /* Why it serves some sizes only, or NULL. */
} Variant;

struct gradyn_function {
    Callable call;
    Signature signature;
    Variant *variants;          /* Newest first. */
    gradyn_error fixed_because; /* Why the graph is traced for some sizes only, if its status is set. */
    gradyn_tensor *stored;      /* By input: an initializer's value in the file, once it has been needed. */
    /* The call under way. */
    bool *promoted; /* By input. */
    Variant *variant;
    Invocation invocation;
    Port ports[ARRAY_COUNT];
    Block arrays[ARRAY_COUNT]; /* Their memory. */
};

/* forms.c */

/* Traces the graph as it is declared, and completes the description of its outputs. */
gradyn_status function_first_variant(gradyn_function *function, gradyn_error *error);
/* Begins a call: checks the inputs, and sets the variant that serves them and the rows of its domains. Of the
 * other tensors it reads only the names. */
gradyn_status function_begin(gradyn_function *function, DerivativeMode mode,
                             const gradyn_tensors given[CALL_ROLES], gradyn_error *error);
/* As Callable.expect. */
gradyn_status function_expect(const Callable *callable, bool output, size_t number, gradyn_tensor *like,
                              gradyn_error *error);
/* Frees the variant and all that follow it. */
void function_free_variants(Variant *variant);

/* initializers.c */

/* Refuses a call that names a constant where an input belongs: an integer initializer, or a bound input. */
gradyn_status function_check_names(const gradyn_function *function, DerivativeMode mode,
                                   const gradyn_tensors given[CALL_ROLES], gradyn_error *error);
/* Once the call's inputs are taken, marks the initializers that it names as promoted. Those that it gives no
 * value get the stored one. */
gradyn_status function_promote(gradyn_function *function, const gradyn_tensors given[CALL_ROLES],
                               gradyn_error *error);

/* function.c */

/* The program for the call under way. */
gradyn_status function_program(gradyn_function *function, JitProgram **program, gradyn_error *error);

#endif
