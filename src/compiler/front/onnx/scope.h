/* A scope: the named tensors of one ONNX graph while it is lowered. The graph is a model's, a function's or a
 * nested one. */
#ifndef COMPILER_FRONT_ONNX_SCOPE_H
#define COMPILER_FRONT_ONNX_SCOPE_H

#include "compiler/front/onnx/call.h"

/* What all scopes of a model share. */
typedef struct {
    Trap *trap;
    Arena *arena;
    const OnnxModel *model;
    Bytes file;
    Interner function_names;
    LIST(size_t) functions; /* By name: the number among the model's. */
    LIST(Tensor) items;     /* Of all sequences. */
    size_t work, nodes;
} Importer;

/* A named tensor. Its entries have an arena of their own, which is cleared after the last use. */
typedef struct {
    Tensor tensor;
    Arena *arena;
    Bytes stored; /* An initializer that has not been decoded yet. */
    size_t uses;
    size_t product; /* One more than the number of the Mul that defines it, or 0. */
} NamedTensor;

struct Scope {
    Importer *importer;
    const OnnxModel *graph;
    Scope *outer; /* Whose names this one can read, or NULL. */
    int64_t opset;
    int depth;
    const char *within;         /* Begins the place in messages. */
    Attributes given, defaults; /* Of the function call that the graph is part of. */
    Lowering lowering;
    Interner names;
    LIST(NamedTensor) tensors;
};

/* scope.c */

/* Valid until a new name is met. */
NamedTensor *scope_named(Scope *scope, Bytes name);
void scope_store(const Scope *scope, NamedTensor *named, Tensor tensor);
Tensor scope_fetch(Scope *scope, Bytes name);
/* Counts a node against the model's limit. */
void scope_count_node(const Scope *scope);
void scope_check_depth(const Scope *scope, int depth);
/* The nodes to lower, in the scope's arena: references to attributes are resolved, and products fused.
 * Counts the uses of each name. `operators` gets the operator of each node that the outputs need. */
const OnnxNode *scope_plan(Scope *scope, const Bytes *outputs, size_t count, const Operator **operators);
/* Names a node in later messages, and returns that text. */
const char *scope_name_place(const Scope *scope, Arena *arena, size_t number);
/* The model's function that a node calls, or NULL. */
const OnnxFunction *scope_function(const Scope *scope, const OnnxNode *node);
void scope_index_functions(Importer *importer);

/* These serve the import as an array program too. */

const OnnxFunction *onnx_find_function(const Importer *importer, Arena *arena, const OnnxNode *node);
/* A node's attributes within a function. A reference to one that is neither given nor has a default is
 * dropped. */
Attributes onnx_resolve_attributes(Arena *arena, Attributes own, Attributes given, Attributes defaults);
/* Refuses an operator that had another meaning in this operator set. */
void onnx_check_opset(Trap *trap, int64_t opset, const OnnxNode *node);

/* import.c */

/* Lowers a graph within a node, whose outputs come in the call's arena. `inner` has its `graph` and, for a
 * function, its attributes; `outer` is set if it can read the names around the node. */
void scope_lower_within(const Call *call, Scope inner, const Tensor *inputs, Tensor *outputs);

#endif
