/* One StableHLO statement on its way to ONNX nodes: what the operations see. */
#ifndef COMPILER_FRONT_STABLEHLO_TRANSLATE_H
#define COMPILER_FRONT_STABLEHLO_TRANSLATE_H

#include "compiler/array/expr.h"
#include "compiler/front/onnx/protobuf_write.h"
#include "compiler/front/stablehlo/text.h"

/* The name of a tensor in the ONNX graph. */
typedef const char *OnnxName;

enum { HLO_MOST_ENTRIES = 2 * HLO_RANK };

typedef struct {
    OnnxName name;
    HloType type;
    /* For a short list of integers or truths that follows from the sizes of the arguments: its entries. Else
     * NULL. */
    const Expr *entries;
    const Expr *sizes; /* For an argument of the module: its dynamic extents, by axis. */
    bool is_data;      /* It depends on more than those sizes and constants. */
    bool is_number;    /* It is `number` throughout. */
    double number;
    int iota; /* One more than the axis along which it counts, or 0. */
} HloValue;

/* The values that a function's names stand for. */
typedef struct {
    Interner names;
    LIST(HloValue) values;
} HloFrame;

typedef struct {
    Arena *arena;
    Exprs *exprs;
    bool is_potential;
    Interner function_names;
    LIST(const HloStatement *) functions;
    HloFrame *frame;
    const char *place; /* The statement at hand. */
    size_t work;
    int nesting;
    LIST(uint32_t) size_names; /* By symbol: an earlier one that it must equal, or itself. */

    /* The graph so far. Nodes go to the innermost nested graph, and initializers to the outermost. */
    Text nodes, initializers;
    uint32_t graph, graphs;
    int64_t opset;
    Interner written;
    size_t names, constants;
    Interner
        literals; /* The statements of constants, each of which is read once however often it is called. */
    LIST(HloValue) literal_values;
} HloTranslation;

typedef struct {
    HloTranslation *translation;
    Arena *arena;
    const HloStatement *statement;
    const char *onnx; /* From the operation's row. */
    const HloValue *operands;
    size_t operand_count;
    /* Their types are set, and whether they are data. An operation with one result returns its name. */
    HloValue *results;
    size_t result_count;
} HloCall;

typedef struct {
    const char *name; /* Without its dialect. */
    size_t operands;  /* At least. */
    OnnxName (*translate)(const HloCall *call);
    const char *onnx;
} HloOperation;

/* Each table ends with a row that has no name. */
extern const HloOperation hlo_control_operations[], hlo_index_operations[], hlo_plain_operations[],
    hlo_reduce_operations[];

/* graph.c: writing the ONNX graph */

/* Attributes, each of which returns the list with itself added. */
Text onnx_no_attributes(const HloCall *call);
Text onnx_with_integer(Text attributes, const char *name, int64_t integer);
Text onnx_with_list(Text attributes, const char *name, HloList list);
Text onnx_with_text(Text attributes, const char *name, const char *text);
Text onnx_with_graph(Text attributes, const char *name, Text graph);
/* A node with one output. One that the graph has already is not written again. */
OnnxName onnx_node(const HloCall *call, Text attributes, const char *op, const OnnxName *inputs,
                   size_t count);
/* A node with any number of outputs, whose names it gives. */
void onnx_node_with_outputs(HloTranslation *translation, Text attributes, const char *op,
                            const OnnxName *inputs, size_t input_count, OnnxName *outputs, size_t count);
#define ONNX_INPUTS(...)                                                                                     \
    (const OnnxName[]){__VA_ARGS__}, sizeof((const OnnxName[]){__VA_ARGS__}) / sizeof(OnnxName)
#define ONNX_WITH(call, attributes, op, ...) onnx_node(call, attributes, op, ONNX_INPUTS(__VA_ARGS__))
#define ONNX(call, op, ...) ONNX_WITH(call, onnx_no_attributes(call), op, __VA_ARGS__)
#define ONNX_SET(call, name, integer) onnx_with_integer(onnx_no_attributes(call), name, integer)
OnnxName onnx_new_name(HloTranslation *translation);
/* `is_weight` gives it a name by which it can be trained. */
OnnxName onnx_initializer(HloTranslation *translation, const HloType *type, Bytes raw, bool is_weight);
OnnxName onnx_number(const HloCall *call, int64_t element, double number);
OnnxName onnx_list(const HloCall *call, HloList list);
/* Appends an input or an output to a graph. `sizes` names its dynamic extents, and may be NULL. */
void onnx_put_port(Text *graph, bool is_output, OnnxName name, const HloType *type, const char *const *sizes);

/* These work on integers of 64 bits. */
static inline OnnxName onnx_index(const HloCall *call, int64_t index) {
    return onnx_number(call, ONNX_INT64, (double)index);
}
OnnxName onnx_cast(const HloCall *call, const HloValue *value, int64_t element);
OnnxName onnx_extent(const HloCall *call, const HloValue *value, int axis);
/* An entry of a list, as a scalar. */
OnnxName onnx_entry(const HloCall *call, const HloValue *list, int position);
/* A list of scalars. */
OnnxName onnx_stack(const HloCall *call, const OnnxName *scalars, int count);
OnnxName onnx_range(const HloCall *call, OnnxName count);
/* Puts an axis of extent 1 at each set bit. */
OnnxName onnx_unsqueeze(const HloCall *call, OnnxName name, uint32_t axes);
OnnxName onnx_transpose(const HloCall *call, OnnxName name, HloList order);

/* translate.c */

/* The list of an attribute, checked to name axes below `rank` once each. `bits` may be NULL. */
HloList hlo_check_axes(const HloCall *call, HloList axes, int rank, uint32_t *bits);
HloList hlo_axes(const HloCall *call, const char *key, int rank, uint32_t *bits);
int hlo_axis(const HloCall *call, const char *key, int rank);
/* A list with `count` numbers, which are all `fallback` if it is missing. */
HloList hlo_list_of(const HloCall *call, const char *key, int count, int64_t fallback);
/* NULL if there is none. */
const HloValue *hlo_find(const HloTranslation *translation, Bytes name);
const HloStatement *hlo_function(const HloCall *call, Bytes symbol);
/* Translates a region's statements, and returns the `count` values that it returns. */
HloValue *hlo_run(const HloCall *call, const HloRegion *region, const HloValue *arguments,
                  size_t argument_count, size_t count);
/* The same in a frame of its own. */
HloValue *hlo_call(const HloCall *call, const HloStatement *function, const HloValue *arguments,
                   size_t argument_count, size_t count);
void hlo_translate_statement(HloTranslation *translation, const HloStatement *statement);
/* By its name without a dialect. NULL if there is none. */
const HloOperation *hlo_operation(Bytes name);
Bytes hlo_short_name(Bytes name);

/* plain_operations.c */

/* Pads with lists of amounts, of which `gaps` go between the entries and are numbers. */
OnnxName hlo_pad(const HloCall *call, const HloValue *value, OnnxName filler, OnnxName low, OnnxName high,
                 HloList gaps);

/* An operand that must be a list of so many constants. */
HloList hlo_known_list(const HloCall *call, size_t number, int count);

/* control_operations.c */

/* The function that an attribute names. */
const HloStatement *hlo_named_function(const HloCall *call, const char *key);
/* Fails the calls whose sizes make a truth false. */
void hlo_assert(const HloCall *call, OnnxName truth, const char *cause);

/* reduce_operations.c */

/* The name of the one operation that a region applies to its two arguments, without its dialect. "" if it
 * returns the second. */
const char *hlo_combiner(const HloCall *call, const HloRegion *region);
/* What leaves any number as it is under a combiner. */
double hlo_neutral(const char *combiner, int64_t element);

static inline bool hlo_is_real(const HloType *type) {
    return type->element == ONNX_FLOAT || type->element == ONNX_DOUBLE;
}

#endif
