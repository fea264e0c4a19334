/* What the compiler and the runtime agree on about an array program: a list of steps that the host takes one
 * by one, launching kernels and turning loops. Every extent is a formula in the sizes of a call. */
#ifndef PLAN_ARRAYS_H
#define PLAN_ARRAYS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SIZE_MOST = INT32_MAX - 1, SIZE_MOST_MEASURES = 32, ARRAY_MOST_DEPTH = 30 };

typedef enum {
    SIZE_SYMBOL, /* Set from outside. */
    SIZE_CONSTANT,
    SIZE_ADD,
    SIZE_MUL,
    SIZE_DIV,
    SIZE_REM,
    SIZE_MAX_OF,
    SIZE_MIN_OF,
    SIZE_LESS,
    SIZE_EQUAL
} SizeOp;

/* One step of the formulas for sizes. `a` and `b` are earlier steps. Truth is 1. */
typedef struct {
    uint32_t op, a, b;
    uint32_t measures; /* Those that it depends on, as bits. A measure is a size that the program computes. */
    int64_t constant;
} SizeStep;

/* Fills in all values but the symbols'. Returns false if one overflows. */
bool sizes_evaluate(const SizeStep *steps, size_t count, int64_t *values);

/* The place of a buffer is fixed, is given by the call, or is a *slot* of the heap. Buffers that are not in
 * use at the same time share a slot. */
typedef enum { SPACE_CONSTANTS, SPACE_INPUTS, SPACE_HEAP } BufferSpace;

typedef struct {
    uint32_t space;
    uint32_t bytes; /* A size. */
    uint64_t place; /* A byte of the constants, an input's number, or a slot. */
} ArrayBuffer;

/* What a kernel is told: a size's value, or where a buffer lies. */
typedef struct {
    uint32_t is_buffer, number;
} ArrayOperand;

typedef enum {
    ORDER_LAUNCH,  /* Runs kernel `subject` on `size` items, with the operands from `first` on. */
    ORDER_OPEN,    /* Begins a loop, which has at most `size` turns. */
    ORDER_TEST,    /* Goes to step `first` if no turn is left, or the truth in `buffer` is false. */
    ORDER_REPEAT,  /* Goes back to step `first`. */
    ORDER_MEASURE, /* Sets the symbol `size` to the integer of 64 bits in `buffer`. */
    ORDER_REQUIRE, /* Fails with the fault `subject` unless `size` is true. It stands before all others. */
    ORDER_OUTPUT   /* Says that `buffer` is the next output. It stands after all others. */
} ArrayOrder;

#define ARRAY_ABSENT UINT32_MAX

typedef struct {
    uint32_t order, subject, first;
    uint32_t size, buffer; /* Either may be absent. */
    uint32_t work;         /* A size: about the instructions of one item. */
} ArrayStep;

/* On the CPU, an item of a matrix product is a block of so many rows and panels. A panel is two vectors wide.
 */
enum { PRODUCT_ROWS = 6, PRODUCT_BLOCK_ROWS = 192, PRODUCT_BLOCK_PANELS = 12, PRODUCT_BATCH_AXES = 4 };

#endif
