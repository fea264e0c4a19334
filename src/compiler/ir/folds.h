/* Arithmetic on the numbers of constants, lookups and matrices, which may depend on weights that will change.
 *
 * Such a *learned* number is not known when a model is compiled. It is held as a signalling NaN that names a
 * slot (see plan/training.h). So code that only moves or compares bytes needs to know nothing of it, and it
 * equals neither zero nor any other number. Arithmetic on it must go through these functions, which record a
 * step. Ordinary arithmetic would make it a quiet NaN, which folds_scan refuses. */
#ifndef COMPILER_IR_FOLDS_H
#define COMPILER_IR_FOLDS_H

#include "base/arena.h"
#include "plan/training.h"

/* Every function takes NULL for a model with no learned numbers, unless it makes one. */
typedef struct {
    Arena *arena;
    const double *weights; /* As they are now. */
    uint32_t weight_count;
    LIST(PlanFold) steps;
    uint32_t *table; /* A hash table of the steps, so that equal folds give equal numbers. */
    size_t table_size, hashed;
} Folds;

#define FOLDS_MARK 0x7ff4a5a5U

static inline uint64_t folds_bits(double number) {
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static inline double folds_number(uint32_t slot) {
    uint64_t bits = (uint64_t)FOLDS_MARK << 32 | slot;
    double number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

static inline bool folds_is_learned(const Folds *folds, double number) {
    return folds && folds_bits(number) >> 32 == FOLDS_MARK;
}

static inline bool folds_same(double a, double b) { return a == b || folds_bits(a) == folds_bits(b); }

/* folds.c */

/* A known number gets a slot too. */
uint32_t folds_slot(Folds *folds, double number);
/* Returns the first of so many new slots, which the trainer fills. */
uint32_t folds_reserve(Folds *folds, size_t count);
double folds_record_multiply_add(Folds *folds, double a, double b, double c);
/* A product of two matrices of weights takes one step for each result, and not one for each term. */
double folds_dot(Folds *folds, const double *a, const double *b, size_t count);
/* `op` is an elementwise Op. */
double folds_apply(Folds *folds, uint32_t op, double a, double b, double c);
/* Whether any of the numbers is learned. */
bool folds_scan(const Folds *folds, const double *numbers, size_t count);

static inline double folds_multiply_add(Folds *folds, double a, double b, double c) {
    return folds ? folds_record_multiply_add(folds, a, b, c) : c + a * b;
}

typedef LIST(PlanBinding) Bindings;

/* Notes that the real `at` goes with a learned number. */
void folds_bind(Arena *arena, Bindings *bindings, size_t at, double number);
/* Drops the steps that neither a binding nor one of the `needed` slots comes from, and gives the others new
 * slots, in the bindings too. Returns those, by old slot. Nothing can be recorded afterwards. */
const uint32_t *folds_compact(Folds *folds, Bindings *lists, size_t list_count, const uint32_t *needed,
                              size_t count);

/* folds_run.c: what a trainer does with the steps */

typedef struct {
    const PlanFold *steps;
    size_t count, weights;
} FoldProgram;

/* Fills the slots that follow the weights. Those that are given stay as they are. */
void folds_run(FoldProgram program, double *slots);
/* Adds the gradient by each slot to those of the slots that it comes from. */
void folds_run_back(FoldProgram program, const double *slots, double *gradients);

static inline FoldProgram folds_program(const Folds *folds) {
    return (FoldProgram){folds->steps.items, folds->steps.count, folds->weight_count};
}

/* All slots, for the weights as they are now. */
double *folds_present(const Folds *folds, Arena *arena);

#endif
