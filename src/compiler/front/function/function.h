/* An ONNX graph as a plain function, and not a potential: from its inputs and outputs to row programs, and to
 * *links*, which say where the entries of a caller's tensors lie in those programs' arrays.
 *
 * Each dynamic size is a domain, and tensors that have none lie on the one row of DOMAIN_SYSTEMS. The host,
 * which here is the C code around the kernels, packs the inputs into one array for each domain, and unpacks
 * the outputs. Transposes and reshapes at either end thus cost no code. Cotangents and gradients follow the
 * same links backwards. */
#ifndef COMPILER_FRONT_FUNCTION_FUNCTION_H
#define COMPILER_FRONT_FUNCTION_FUNCTION_H

#include "compiler/compile.h"
#include "compiler/diff/derivative.h"
#include "compiler/front/function/values.h"
#include "compiler/front/onnx/wire.h"
#include "compiler/front/tensor/host.h"

/* signature.c: what the graph declares */

/* One of the graph's inputs or real initializers. */
typedef struct {
    size_t port;  /* Its number among the graph's inputs, constants included, or among its initializers. */
    Bytes stored; /* An initializer's tensor, still encoded. */
    bool has_shape;
    uint32_t sizes[GRADYN_MAX_RANK]; /* The number of each dynamic extent. Equal names have equal numbers. */
    const char *size_names[GRADYN_MAX_RANK];
} Declared;

/* One of the graph's inputs that the caller has bound to a constant. */
typedef struct {
    size_t port;
    gradyn_tensor tensor; /* Of the declared type, but its data are doubles. */
} Bound;

/* A real initializer is an input that a call may leave out. It is *promoted* in the programs of calls that
 * name it: there it is an input of fixed shape, and in all others a constant. */
typedef struct {
    Kept *kept;
    Bytes file;       /* ONNX. */
    bool is_from_jax; /* It was translated from StableHLO. */
    /* As gradyn_function_info has them. The real initializers follow the inputs, and whatever goes "by input"
     * has a place for them too. */
    gradyn_tensor *inputs, *outputs;
    gradyn_tensor *unlisted; /* The name and type of each other initializer, for messages. */
    Declared *declared;      /* By input. */
    Bound *constants;
    size_t input_count, output_count, constant_count, unlisted_count;
    size_t argument_count; /* The inputs and the real initializers. */
} Signature;

/* Fills a zeroed signature, whose `kept` must be freed even after a failure. It copies the file. */
void signature_read(Trap *trap, Signature *signature, Bytes file, gradyn_tensors constants);

static inline bool signature_is_dynamic(const Signature *signature, size_t input, size_t axis) {
    return !signature->declared[input].has_shape || signature->inputs[input].shape[axis] < 0;
}

/* Whether any input has a dynamic axis, and whether all declare their shapes. */
bool signature_has_sizes(const Signature *signature);
bool signature_has_shapes(const Signature *signature);

/* trace.c: the graph as a row program */

/* A form says which axes of the inputs are rows, fixes the extents of the others, and says which initializers
 * are promoted. A graph is traced once for each form. */
typedef struct {
    bool *promoted; /* By input. An initializer that is not has no shape here. */
    Shape *inputs, *outputs;
    TensorType *output_types;
    uint32_t size_count; /* Its sizes are the first free domains. */
    const char *size_names[DOMAIN_LIMIT];
} FunctionForm;

/* Some entries of one of the function's inputs, as the lanes of one input of the row program. The IR has no
 * slice, so each choice of lanes is a new piece, which the host packs. */
typedef struct {
    Value value;
    size_t tensor;
    const uint32_t *entries; /* By lane. */
} InputPiece;

typedef struct {
    Potential frame;
    Host host;
    Lowering lowering;
    Tensor *outputs;
    LIST(InputPiece) pieces;
    Interner piece_keys, piece_values; /* Both number the pieces. */
} Trace;

/* Lowers the graph for the form's inputs. */
Trace *trace_function(Trap *trap, const Signature *signature, const FunctionForm *form);
/* NULL if the value is no piece. Valid until lanes are chosen again. */
const InputPiece *trace_piece(const Trace *trace, Value value);

/* program.c: the arrays and stages of a value or a derivative */

/* Entries of a tensor's row, from `entry` on, are `coefficient` times the columns of an array's row, from
 * `column` on. Without an array they are `coefficient`. */
typedef struct {
    double coefficient;
    uint32_t entry, count, array, column;
} Link;

typedef LIST(Link) Links;

typedef struct {
    uint32_t domain, stride; /* The domain is DOMAIN_NONE for an array that is not in use. */
    bool is_index, directed;
} HostArray;

/* Where an index comes from: an entry of an input, a constant, or a column that a stage has written. */
typedef struct {
    Link source;
    size_t input;    /* SIZE_MAX unless it is an entry of one. */
    size_t stages;   /* How many must have run. */
    uint32_t array;  /* To fill. */
    uint32_t target; /* The domain that it names rows of, unless it is a key. */
    size_t key_rows;
    const char *place;
} IndexSource;

/* A call fails with the message unless `faults` is zero. */
typedef struct {
    Link faults;
    const char *message;
} Condition;

typedef struct {
    Kept **kept; /* Where all of it is allocated. */
    Derivative derivative;
    gradyn_precision precision;
    HostArray arrays[ARRAY_COUNT];
    Links *inputs;          /* By input. */
    Links *seeds, *results; /* By input or output, as the mode has it. */
    Links *cotangents;      /* By output, for a Hessian, whose seeds are the tangents. */
    Link positions[DOMAIN_LIMIT];
    IndexSource *indices;
    Condition *conditions;
    size_t index_count, condition_count;
    /* All stages but the last compute indices, which the host checks before the next one uses them. */
    size_t stage_count;
} FunctionProgram;

/* Whether the traced function must be computed in float64, for the sake of its integers. */
bool program_needs_float64(const Trace *trace, const Signature *signature);
/* Fills a program whose memory, derivative and precision are set, and returns the outputs of each stage. */
const OutputList *program_build(FunctionProgram *program, Trace *trace, const Signature *signature,
                                Target target);

#endif
