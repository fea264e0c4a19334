/* A function as an array program: what its calls must know of the graph, and the program for a derivative. */
#ifndef COMPILER_FRONT_FUNCTION_ARRAY_FORM_H
#define COMPILER_FRONT_FUNCTION_ARRAY_FORM_H

#include "compiler/front/function/function.h"

/* Each extent is the number of a size. */
typedef struct {
    gradyn_type type;
    size_t rank;
    uint32_t extents[GRADYN_MAX_RANK];
} ArrayShape;

typedef struct {
    uint32_t truth, fault;
    bool is_guess;
} FormDemand;

typedef struct {
    const bool *promoted; /* By input, as in FunctionForm. */
    const gradyn_tensor
        *fixed; /* By input: the only shapes that it serves. NULL if it serves those declared. */
    /* The rest is set by array_form_trace. */
    SizeStep *sizes;
    int64_t *values; /* By size, for the call under way. */
    size_t size_count;
    ArrayShape *inputs, *outputs;
    FormDemand *demands; /* Those that depend on no measure. */
    size_t demand_count;
    const char **faults;
    bool has_measured_outputs;
    bool is_large;    /* A row program would unroll much of it. */
    bool needs_loops; /* No row program can run it. Set even if the trace fails. */
} ArrayForm;

void array_form_trace(Trap *trap, const Signature *signature, ArrayForm *form, Kept **kept);

/* A program's inputs are the function's by their numbers, then the tangent of each, and then the cotangent of
 * each output. Its outputs are a fault's number, and then the results that the derivative asks for, in their
 * order. */
static inline size_t array_form_input(const Signature *signature, CallRole role, size_t number) {
    return role * signature->argument_count + number;
}

/* Whether the result of that number is among those. */
bool array_form_gives(const Signature *signature, const Derivative *derivative, size_t number);
Plan *array_form_compile(Trap *trap, const Settings *settings, const Signature *signature,
                         const ArrayForm *form, const Derivative *derivative);

#endif
