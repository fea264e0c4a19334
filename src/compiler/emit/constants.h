/* The constants of a plan, in its precision and in the layouts that kernels read. */
#ifndef COMPILER_EMIT_CONSTANTS_H
#define COMPILER_EMIT_CONSTANTS_H

#include "compiler/schedule/schedule.h"

/* Lanes from l of row r begin at offset + r * stride + l * spread. */
typedef struct {
    size_t offset;
    uint32_t stride, spread;
} ConstantPlace;

typedef struct {
    Arena *arena;
    Target target;
    void *reals;
    size_t count, capacity;
    Interner known; /* What has been placed. */
    LIST(ConstantPlace) places;
    /* For training. A learned number is left at zero, and gets a binding. */
    Folds *folds;
    Bindings *bindings;
} Constants;

/* Whether the node is a number that is written in the source, and needs no place. */
static inline bool constants_is_literal(const Node *node) {
    return node->op == OP_CONSTANT && node->width == 1 && !node->has_weights;
}

Constants constants_create(Arena *arena, Target target);
/* Room for zeroed reals, from the start of a cache line. */
size_t constants_reserve(Constants *constants, size_t count);
/* Writes `width` numbers as lanes of one row of a place. */
void constants_write(Constants *constants, ConstantPlace place, size_t row, const double *numbers,
                     uint32_t width);

/* Places the constants and lookups of a kernel's body that have no place yet. */
void constants_add_body(Constants *constants, const Graph *graph, const Kernel *kernel);
ConstantPlace constants_find(const Constants *constants, const Node *node);

/* Packs a product's matrices side by side, in panels of so many vectors, and returns their offset. */
size_t constants_add_weights(Constants *constants, const Graph *graph, const Kernel *product, uint32_t panel);

#endif
