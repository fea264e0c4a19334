/* A learner: the stages of one compiled plan for training, with the memory to run them. plan/training.h
 * explains the stages and their slots. */
#ifndef API_TRAINER_LEARNER_H
#define API_TRAINER_LEARNER_H

#include "api/potential/evaluator.h"
#include "compiler/front/onnx/weights.h"
#include "plan/spline_fit.h"

typedef struct {
    Plan *plan; /* NULL for a stage that the model does not need. */
    DeviceCode *loaded;
    DeviceState *workspace;
    Block deposits;
} LearnerStage;

/* All zero is empty. */
typedef struct {
    Executable model;
    gradyn_evaluator *evaluator; /* Of STAGE_FORCES, which borrows its code and work space from these two. */
    LearnerStage stages[STAGE_COUNT];
    const PlanTraining *training;
    FoldProgram folds;
    double *slots, *gradients; /* By slot. */

    /* For the tables that depend on weights. */
    SplineGrid grid;
    double *distances; /* The grid's sites, and then the middle of each interval. */
    double *values;    /* [distance][lane] */
    double *checks;    /* Room for an error and a size in each interval. */

    bool is_current;  /* Its constants are those of the trainer's weights. */
    bool has_drifted; /* With those weights its tables miss their functions. */
    Block moves;      /* ARRAY_MOVES, and then ARRAY_STRAIN. */
    Tally tally;
} Learner;

/* learner.c */

/* Completes a learner whose `model` is loaded. After a failure it must still be cleared. */
void learner_prepare(Trap *trap, Jit *jit, Learner *learner);
void learner_clear(Learner *learner);
size_t learner_peak_bytes(const Learner *learner);

gradyn_status learner_take_weights(Learner *learner, const double *weights, gradyn_error *error);
/* Without the trainer's shifts. */
gradyn_status learner_evaluate(Learner *learner, const gradyn_labelled *frame, gradyn_result *result,
                               gradyn_error *error);

/* The gradient of a loss by the results of one structure. */
typedef struct {
    double energy;
    const double *forces; /* [atoms][3] */
    double virial[3][3];
} ResultGradient;

void learner_begin_gradient(Learner *learner);
/* Adds the share of the structure that was last evaluated. Clears `*covered`, and spoils the gradient, if it
 * has a pair that no table covers. */
gradyn_status learner_add_gradient(Learner *learner, const gradyn_structure *structure,
                                   const ResultGradient *by, bool *covered, gradyn_error *error);
/* Moves what has been added into float64. */
void learner_take_deposits(Learner *learner, TrainingStage number);
/* Leaves the gradient by the weights at the start of `gradients`. */
gradyn_status learner_finish_gradient(Learner *learner, gradyn_error *error);

/* tables.c: the tables that depend on weights */

void learner_prepare_tables(Trap *trap, Kept **kept, Learner *learner);
/* Fills their slots, and sets `has_drifted`. */
gradyn_status learner_fill_tables(Learner *learner, gradyn_error *error);
/* Turns the gradient by their slots into the deposits of STAGE_KNOT_LOSS. */
gradyn_status learner_tables_back(Learner *learner, gradyn_error *error);

#endif
