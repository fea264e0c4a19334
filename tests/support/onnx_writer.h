/* Writes a potential as an ONNX file in memory, from a few lines of text:
 *
 *     r = ReduceL2(vectors, [1]);
 *     h = MatMul(Exp(Mul(r, random(8))), random(8, 4));
 *     a, b = Split(segment_sum(h, centers), axis=1, num_outputs=2);
 *     energies = ReduceSum(Mul(a, b), [1], keepdims=0);
 *
 * The inputs numbers, centers, neighbors and vectors are always declared. An argument is one of:
 *
 *     a name or a call       `domain.Op(...)` names an operator of another domain
 *     3, [1, 2], [[1], [2]]  an int64 constant, or a float64 one if any of its numbers has a point
 *     _                      an input that is left out
 *     key=value              an attribute: a number, a list of integers, or 'text'
 *     random(2, 3)           float64 weights of that shape in [-1, 1), seeded by their place in the text;
 * their names begin with w segment_sum(x, index)  the rows of x, added into the atoms that the index names
 *
 * A mistake in the text fails the running test. */
#ifndef SUPPORT_ONNX_WRITER_H
#define SUPPORT_ONNX_WRITER_H

#include <stddef.h>

/* A float64 initializer that the program can name. Its shape ends at the first zero. */
typedef struct {
    const char *name;
    size_t dims[4];
    const double *numbers;
} OnnxWeights;

typedef struct {
    const char *program;
    const char *cutoff, *elements; /* NULL for "4" and "1,6,14"; "" leaves the key out. */
    const OnnxWeights *weights;    /* NULL, or a list that ends with one that has no name. */
    const char *triplet_cutoff;    /* Unless NULL, first and second are declared. "" leaves the key out. */
    const char *extra_input;       /* One more int64 input to declare. */
    int opset;                     /* 0 for 18. */
    int fixed_atoms;               /* Declares `numbers` with this length, unless it is 0. */
    /* Lists that end with NULL, or NULL: more inputs of the contract, more outputs, and keys with their
     * values. */
    const char *const *inputs, *const *outputs, *const *metadata;
} OnnxSource;

/* The caller frees `bytes`. */
typedef struct {
    char *bytes;
    size_t size;
} OnnxFile;

OnnxFile onnx_write(OnnxSource source);

#endif
