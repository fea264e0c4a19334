/* Values that depend on nothing but the element of an atom, or the two elements of a pair, as tables. */
#ifndef TENSOR_ELEMENTS_H
#define TENSOR_ELEMENTS_H

#include "tensor/map.h"

/* [row of keys[0]][row of keys[1]][lane]. A key that is absent has one row. */
typedef struct {
    Value keys[2];
    size_t rows; /* Of both keys together. */
    const double *numbers;
} ElementTable;

/* The table of a scalar. It has no numbers if the scalar depends on anything else. */
ElementTable elements_tabulate(const Lowering *lowering, Value value);
Value elements_look_up(const Lowering *lowering, ElementTable table, uint32_t width);

#endif
