/* A loaded function. A *form* says which extents of its inputs may vary between calls, and which initializers
 * are promoted to inputs. It is a row program's or an array program's. The function keeps each form that it
 * has been traced in, with the programs compiled for it. */
#ifndef API_FUNCTION_FUNCTION_H
#define API_FUNCTION_FUNCTION_H

#include "compiler/front/function/array_form.h"
#include "jit/calls.h"
#include "runtime/arrays/machine.h"

/* One form, and its programs. */
typedef struct Variant {
    struct Variant *next;
    Kept *kept;
    FunctionForm form;
    ArrayForm *arrays;         /* If this is not NULL, `form` only says which are promoted. */
    JitProgram *programs;      /* For a row program their links are a FunctionProgram. */
    const char *fixed_because; /* Why it serves some sizes only, or NULL. */
} Variant;

struct gradyn_function {
    Callable call;
    Signature signature;
    Variant *variants;          /* Newest first. */
    gradyn_error fixed_because; /* Why the graph is traced for some sizes only, if its status is set. */
    gradyn_tensor *stored;      /* By input: an initializer's value in the file, once it has been needed. */
    bool prefers_arrays, needs_arrays; /* With the second no row program is tried. */
    /* The call under way. */
    bool *promoted; /* By input. */
    Variant *variant;
    Invocation invocation;
    Port ports[ARRAY_COUNT];
    Block arrays[ARRAY_COUNT]; /* Their memory. */
    /* The same for an array program. */
    ArrayMachine machine;
    int64_t *symbols;
    Block converted, seed;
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
/* Puts it at the head of the list. The oldest variants beyond a limit are dropped. */
void function_add_variant(gradyn_function *function, Variant *variant);
/* Frees the variant and all that follow it. */
void function_free_variants(Variant *variant);

/* rows.c */

/* Adds the row program for the declared sizes, or else sets `fixed_because`. Fails if an operator is not
 * supported. */
gradyn_status function_first_rows(gradyn_function *function, gradyn_error *error);
/* Once `fixed_because` is set: whether no call could succeed either. */
bool function_rows_never_serve(gradyn_function *function);
/* Adds a row program for the call under way. */
gradyn_status function_add_rows(gradyn_function *function, gradyn_error *error);
/* Whether the form fits the shapes of these inputs. If so, `rows` gets the number of rows of each domain. */
bool function_rows_serve(const FunctionForm *form, const gradyn_tensor *const *inputs, size_t count,
                         size_t *rows);
/* Sets the extents of the whole tensor, where the domains have so many rows. */
void function_row_shape(const Shape *shape, const size_t *rows, gradyn_tensor *tensor);

/* arrays.c */

/* Traces the graph as an array program, with the initializers that the function has marked as promoted: for
 * the shapes of these inputs, or with NULL for those declared. */
gradyn_status function_trace_arrays(gradyn_function *function, const gradyn_tensor *const *inputs,
                                    const char *fixed_because, Variant **made, gradyn_error *error);
/* Evaluates a form's sizes for the call under way. If a guess of the form fails, it does not serve, and
 * `error` says why. Any other demand that fails is the call's failure. */
gradyn_status function_arrays_serve(const gradyn_function *function, const ArrayForm *form, bool *serves,
                                    gradyn_error *error);
/* The shape in the call under way, or as it is described, with -1 for what only a call knows. */
void function_array_shape(const ArrayForm *form, const ArrayShape *shape, bool is_described,
                          gradyn_tensor *tensor);

/* array_calls.c */

/* Runs the call whose tensors have been taken. `jacobian` is NULL for any other call. */
gradyn_status function_run_arrays(gradyn_function *function, const Jacobian *jacobian, gradyn_error *error);
/* Runs the value of a call that has just begun, to learn the extents of its outputs that depend on values. */
gradyn_status function_measure_outputs(gradyn_function *function, gradyn_error *error);

/* initializers.c */

/* Refuses a call that names a constant where an input belongs: an integer initializer, or a bound input. */
gradyn_status function_check_names(const gradyn_function *function, DerivativeMode mode,
                                   const gradyn_tensors given[CALL_ROLES], gradyn_error *error);
/* Once the call's inputs are taken, marks the initializers that it names as promoted. Those that it gives no
 * value get the stored one. */
gradyn_status function_promote(gradyn_function *function, const gradyn_tensors given[CALL_ROLES],
                               gradyn_error *error);

/* function.c */

/* Tells the user if a variant that is being compiled serves some sizes only. */
void function_warn_of_sizes(const Settings *settings, const Variant *variant);
/* The row program for the call under way. */
gradyn_status function_program(gradyn_function *function, JitProgram **program, gradyn_error *error);

#endif
