/* What the parts that lower an LLVM function to a flow share. Every call is inlined. */
#ifndef COMPILER_FRONT_LLVM_LOWER_H
#define COMPILER_FRONT_LLVM_LOWER_H

#include "compiler/front/llvm/llvm.h"
#include "compiler/front/llvm/module.h"

typedef LIST(uint32_t) BlockNumbers;

/* Blocks are numbered in reverse postorder, so an edge to a lower number closes a loop. */
typedef struct {
    LlvmAt label; /* Its instructions follow. */
    LlvmAt terminator;
    BlockNumbers successors, predecessors;
    BlockNumbers followers; /* The blocks whose code is placed after this one's, or after its loop. */
    BlockNumbers exits;
    uint32_t dominator;
    uint32_t loop, outer; /* The header of the innermost loop that holds it, and of the one around that. */
    bool is_header, is_inlined;
    bool is_plain; /* It has no effect, and no other block reads its values. */
} LlvmBlock;

enum { NO_BLOCK = UINT32_MAX };

typedef struct {
    uint32_t block; /* That defines it, or that it labels. */
    bool crosses;   /* Another block uses it. */
    bool escapes;   /* It is used other than as the address of a load or a store. */
} LlvmName;

typedef struct {
    LlvmAt name, parameters;
    LlvmType *result;
    Interner locals; /* From the module's names to this function's. */
    LIST(LlvmName) names;
    LIST(LlvmBlock) blocks;
    bool is_running;
} LlvmFunction;

typedef struct {
    Statement *value;
    LlvmType *pointee; /* What a pointer was declared to point to, if that is plain to see. */
    uint32_t cell;     /* Plus 1: carries the value to other blocks. */
    uint32_t variable; /* Plus 1: the cell that this pointer stands for. */
    uint32_t incoming; /* Plus 1: the cell of a phi. */
} LlvmValue;

typedef struct {
    LlvmModule *module;
    Flow *flow;
    const Translation *translation;
    FlowKernel *kernel;
    LlvmFunction **functions; /* By name. */
    uint32_t *globals;        /* By name: its region, plus 1. */
    FlowBody preamble;        /* Runs before the kernel's body. */
    uint32_t dynamic_shared;  /* A region, plus 1. */
    size_t work;
} LlvmLowerer;

/* One inlined call. */
typedef struct {
    LlvmLowerer *lowerer;
    const LlvmFunction *function;
    LlvmValue *values;
    uint32_t *flags; /* By block: the cell that says whether it is to run. */
    uint32_t block;  /* The one being lowered. */
    uint32_t result; /* A cell. */
} LlvmFrame;

/* blocks.c */

/* NULL if the module does not define it. */
LlvmFunction *llvm_function(LlvmLowerer *lowerer, LlvmAt name);
uint32_t llvm_local(const LlvmLowerer *lowerer, const LlvmFunction *function, LlvmAt name);
/* The instruction after this one, which may span lines. */
LlvmAt llvm_next_instruction(LlvmAt at);

/* control.c */

/* Returns the result, or NULL. */
Statement *llvm_inline(LlvmLowerer *lowerer, LlvmFunction *function, const LlvmValue *arguments,
                       size_t count);

/* instructions.c */

LlvmValue llvm_operand(LlvmFrame *frame, LlvmAt *at, const LlvmType *type);
LlvmValue llvm_typed_operand(LlvmFrame *frame, LlvmAt *at);
void llvm_define(LlvmFrame *frame, LlvmAt name, LlvmValue value);
/* Sets the flow's place to that of the line at hand, unless that is in the prelude. */
void llvm_locate(const LlvmLowerer *lowerer, LlvmAt at);
void llvm_lower_instruction(LlvmFrame *frame, LlvmAt at);
/* A new local region that holds a copy of what a pointer points to. */
Statement *llvm_local_copy(LlvmLowerer *lowerer, Statement *from, LlvmType *type);

/* calls.c */

Statement *llvm_lower_call(LlvmFrame *frame, LlvmAt at);
_Noreturn void llvm_refuse_undefined(const LlvmLowerer *lowerer, const char *symbol);

/* signature.c */

/* Adds the buffers and the region for a parameter or a variable, given the debug record of its type. */
uint32_t llvm_declare(LlvmLowerer *lowerer, const char *name, LlvmAt type, bool is_parameter);
/* A debug record's name, or NULL. */
const char *llvm_name_of(const LlvmLowerer *lowerer, LlvmAt record);
/* Whether a parameter of this type points to an array. */
bool llvm_is_pointer(const LlvmLowerer *lowerer, LlvmAt type);
uint32_t llvm_declare_result(LlvmLowerer *lowerer, LlvmAt type);

/* kernel.c */

LlvmValue llvm_global(LlvmLowerer *lowerer, LlvmAt name);

#endif
