/* What a plan holds beyond a potential's when its weights can change.
 *
 * The compiler folds weights into its constants: it scales, transposes and multiplies them. For training it
 * records those folds as a list of scalar steps, whose results lie in *slots*. The first slots are the
 * weights themselves, and step i fills the slot that follows them by i. *Bindings* copy slots into the
 * constants.
 *
 * The gradient takes the same way back. A program adds *deposits*, the gradients by its constants, into an
 * array; bindings add those to the slots' gradients; and the steps are run in reverse. */
#ifndef PLAN_TRAINING_H
#define PLAN_TRAINING_H

#include "plan/plan.h"

/* Any other `op` is an elementwise operation of the IR, plus FOLD_ELEMENTWISE. */
enum {
    FOLD_MULTIPLY_ADD, /* a * b + c */
    FOLD_NUMBER,       /* The double whose bits are in the first two arguments. */
    FOLD_GIVEN,        /* The trainer fills the slot: it is an entry of a table. */
    FOLD_DOT,     /* The dot product of two runs of weights, which begin at a and b. c is the slot of their
                     strides. */
    FOLD_STRIDES, /* No number, but the length of those runs and the distance between the weights of each. */
    FOLD_ELEMENTWISE
};

typedef struct {
    uint32_t op, args[3]; /* Earlier slots. */
} PlanFold;

static inline bool fold_reads_slots(const PlanFold *step) {
    return step->op != FOLD_NUMBER && step->op != FOLD_GIVEN && step->op != FOLD_STRIDES;
}

/* `count` reals from `at` on go with the slots from `slot` on, which are `step` apart. */
typedef struct {
    uint32_t at, count, slot;
    int32_t step;
} PlanBinding;

/* The plan itself gives energies and forces, and holds the others in the sections from SECTION_LOSS_PLAN on.
 */
typedef enum {
    STAGE_FORCES,
    STAGE_LOSS,      /* The deposits of a loss, from its gradient by the energy, the forces and the stress. */
    STAGE_KNOTS,     /* In float64: the tabulated functions that depend on weights, at given distances. */
    STAGE_KNOT_LOSS, /* In float64: their deposits, from the gradient by those values. */
    STAGE_COUNT
} TrainingStage;

static inline Section training_section(TrainingStage stage) {
    return (Section)(SECTION_LOSS_PLAN + stage - STAGE_LOSS);
}

typedef struct {
    uint32_t first, count; /* In SECTION_BINDINGS. */
} BindingRange;

/* SECTION_TRAINING. SECTION_FUNCTIONS gives the width and the column of each function of STAGE_KNOTS. */
typedef struct {
    uint32_t weights;
    BindingRange constants[STAGE_COUNT], deposits[STAGE_COUNT];
    /* The tables of those functions are [row][lane], from this slot on. A lane is one of their columns. */
    uint32_t first_table_slot, table_lanes;
    uint32_t element_energies[LAST_ELEMENT]; /* Slots, by species. */
} PlanTraining;

/* The arrays of STAGE_LOSS follow those of the ports. The loss's gradient is that of: the energy times a
 * factor, plus the energy's change when the atoms move and the cell is strained. */
enum {
    ARRAY_MOVES = ARRAY_FIRST_FREE + 4, /* real [atoms][3] */
    ARRAY_STRAIN,                       /* real [10]: the strain, and then the factor. */
    ARRAY_DEPOSITS                      /* One row. Its first real counts the pairs that no table covered. */
};

/* Whether it adds up a gradient by weights. */
static inline bool plan_has_deposits(const Plan *plan) { return plan->arrays[ARRAY_DEPOSITS].use == USE_ADD; }

enum { STRAIN_FACTOR = 9, STRAIN_REALS };

#endif
