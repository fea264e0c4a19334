/* From an array program to kernels, and to the steps that launch them. */
#ifndef COMPILER_ARRAY_KERNELS_H
#define COMPILER_ARRAY_KERNELS_H

#include "base/text.h"
#include "compiler/array/array.h"
#include "compiler/schedule/target.h"

/* An axis of at most so many positions is *tiny*, and is nearly always unrolled. */
enum { ARRAY_TINY = 4 };

typedef struct {
    ArrayBuffer buffer;
    gradyn_type type;
    Expr bytes;
    size_t first, last; /* The steps in which it holds something. */
} DraftBuffer;

/* A constant, as it is or packed in panels for a matrix product. */
typedef struct {
    Array array;
    uint32_t is_packed;
    int64_t offset, depth, width, depth_stride, width_stride;
} ConstantPart;

typedef struct {
    Arrays *arrays;
    Arena *arena, *scratch; /* The second lasts for one kernel. */
    Target target;
    int degree; /* Of the largest input or output, as a polynomial in the sizes. */
    /* By node, for the scopes that are being scheduled. */
    bool *stored;
    uint32_t *buffer_of, *uses;
    Entries entries;

    SizeProgram sizes;
    LIST(ArrayStep) steps;
    LIST(ArrayOperand) operands;
    LIST(DraftBuffer) buffers; /* Number 0 is none. */
    Interner bodies;           /* The text of each kernel. An empty one stands for the matrix product. */
    Interner parts;            /* Of ConstantPart. */
    LIST(uint32_t) part_buffers;
    size_t constant_bytes;
} ArrayDraft;

/* fusion.c */

/* The carries of a loop that are needed, given those whose results are. */
typedef struct {
    Array loop;
    bool *live;
} LiveCarries;

typedef struct {
    ArrayList nodes; /* Those that are needed, ascending. */
    LIST(LiveCarries) loops;
} FusedScope;

/* Finds the nodes of a scope that the roots need, counts their uses, and decides which are stored. Any other
 * is computed by each kernel that reads it. */
FusedScope fusion_plan(ArrayDraft *draft, int depth, const Array *roots, size_t count);

/* schedule.c */

/* Adds the steps that compute the outputs. */
void schedule_arrays(ArrayDraft *draft, const Array *outputs, size_t count);

/* memory.c */

uint32_t memory_new(ArrayDraft *draft, Array like);
/* That of a stored node, an input or a constant. */
uint32_t memory_of(ArrayDraft *draft, Array a);
uint32_t memory_for_constant(ArrayDraft *draft, ConstantPart part);
/* Notes that the next step uses a buffer. */
uint32_t memory_touch(ArrayDraft *draft, uint32_t buffer);
/* Keeps what a loop reads from before its step `open` until its last turn has ended. */
void memory_close_loop(ArrayDraft *draft, size_t open);
/* Shares out the slots. */
ArrayBuffer *memory_finish(ArrayDraft *draft);
const void *memory_constants(const ArrayDraft *draft);

/* nests.c: the loops of one kernel */

typedef enum {
    JOB_COPY,   /* Stores the node's entries, which may be loaded from elsewhere. */
    JOB_COMPUTE /* Does the node's own work. A writing finds its base in place. */
} ArrayJob;

typedef struct {
    Expr index, extent;
    int64_t step;
} ArrayAxis;

typedef struct {
    Expr address, value, mask;
} ArrayStore;

typedef enum {
    STORE_EACH,   /* Each value meets what is in memory under the kernel's operation. */
    STORE_TOTAL,  /* The values of the inner loops meet first. */
    STORE_RUNNING /* The same, and every partial result is stored. */
} StoreKind;

/* The first `outer` loops are shared out among threads. */
typedef struct {
    ArrayAxis loops[ARRAY_RANK];
    int outer, count;
    int vector; /* The loop that runs a vector at a time, or -1. */
    StoreKind kind;
    ExprOp op; /* EXPR_NUMBER assigns. */
    bool is_atomic;
    bool may_repeat; /* Storing an entry twice does no harm. */
    gradyn_type type;
    uint32_t buffer;
    Expr entries; /* Of that buffer. */
    LIST(ArrayStore) stores;
    int64_t cost; /* Of one turn of the innermost loop. */
} ArrayKernel;

ArrayKernel nest_arrange(ArrayDraft *draft, ArrayJob job, Array a, uint32_t buffer);

/* How the lanes of a load are read together. */
typedef struct {
    int64_t step; /* Between them: 1 or 2. With 0 they are read one by one. */
    Expr address;
    ConstantPart turned; /* If it has an array, the address is in this transposed copy of a constant. */
} VectorLoad;

VectorLoad nest_vector_load(const ArrayDraft *draft, const ExprNode *load, Expr index);

/* products.c */

/* Whether a reduction is a product of matrices that are large enough for tiles. */
bool product_is_large(const Arrays *arrays, const ArrayNode *node);
/* Adds the step for one, unless its operands lie in a way that it cannot read. */
bool product_launch(ArrayDraft *draft, Array a, uint32_t buffer);

/* print.c */

void print_launch(ArrayDraft *draft, const ArrayKernel *kernel);
void print_add_size(ArrayDraft *draft, Expr size);
void print_add_buffer(ArrayDraft *draft, uint32_t buffer);
/* Ends a launch, whose operands have been added from `first` on. */
void print_add_step(ArrayDraft *draft, const char *body, size_t first, Expr items, Expr work);

#endif
