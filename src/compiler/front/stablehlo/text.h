/* The text of an MLIR module as a tree of statements. It points into the file. */
#ifndef COMPILER_FRONT_STABLEHLO_TEXT_H
#define COMPILER_FRONT_STABLEHLO_TEXT_H

#include "compiler/front/onnx/wire.h"

enum {
    HLO_RANK = GRADYN_MAX_RANK,
    HLO_NESTING_LIMIT = 32,
    HLO_STATEMENT_LIMIT = 400000,
    HLO_TOKEN_LIMIT = 16000000
};

typedef struct {
    int64_t element; /* An OnnxType, or 0 if gradyn has none for it. */
    int rank;
    int64_t dims[HLO_RANK]; /* -1 for "?". */
} HloType;

/* `value` runs on to the end of the file. */
typedef struct {
    Bytes key, value;
} HloAttribute;

typedef struct HloStatement HloStatement;

typedef struct {
    Names arguments;
    LIST(HloStatement) statements;
} HloRegion;

/* Every form is read by one rule, which sorts its tokens into these lists. */
struct HloStatement {
    size_t line;
    Bytes name, symbol; /* Such as stablehlo.add, and the first @name without its @. */
    Names results;      /* The one name of several results has their number after a colon. */
    Names operands, words;
    Names arguments, argument_types; /* Of its regions. Those of a loop have no types. */
    Names types;                     /* Those of its results come last. */
    Bytes literal;                   /* What lies within dense<>. */
    Bytes rest;                      /* What follows its last operand. */
    LIST(HloAttribute) attributes;   /* From any depth of brackets. */
    LIST(HloRegion) regions;
};

/* read.c */

HloRegion hlo_read(Arena *arena, Bytes file);

/* values.c: the parts of a statement, read when they are needed */

typedef struct {
    int count;
    int64_t at[2 * HLO_RANK];
} HloList;

#define HLO_REFUSE(arena, ...) trap_raise(arena_trap(arena), GRADYN_BAD_MODEL, __VA_ARGS__)

/* Refuses an element type that gradyn does not have. */
HloType hlo_type(Arena *arena, Bytes text);
/* The value has no bytes if there is no such attribute. */
Bytes hlo_attribute(const HloStatement *statement, const char *key);
/* The integers of one number, or of a list in any of MLIR's spellings, however nested. `true` is 1. `text` is
 * moved past them. */
HloList hlo_read_list(Arena *arena, Bytes *text);
/* Empty if there is no such attribute. */
HloList hlo_list(Arena *arena, const HloStatement *statement, const char *key);
/* A quoted string without its escapes, or a bare word. */
const char *hlo_string(Arena *arena, Bytes value);
/* A constant's entries as ONNX's raw data. A constant that is the same throughout may have only one. */
Bytes hlo_literal(Arena *arena, Bytes literal, const HloType *type);
/* The product of the extents, or -1 if one is dynamic. */
double hlo_size(const HloType *type);

#endif
