/* Trainers: a potential whose weights can change, with a loss on labelled structures and its gradient. */
#ifndef GRADYN_TRAINER_H
#define GRADYN_TRAINER_H

#include "evaluator.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A structure with the results that a model should give for it. A label that is NULL is missing. */
typedef struct {
    size_t struct_size;
    gradyn_structure structure;
    const double *energy;
    const double *forces;        /* [atoms][3] */
    const double *stress;        /* [3][3], in eV/Å^3 and signed as in gradyn_result. */
    const double *charge, *spin; /* For a model that takes them. NULL is the default. */
} gradyn_labelled;

typedef struct {
    size_t struct_size;
    /* Shell patterns that commas separate. They pick the real initializers that may change. NULL takes those
     * that the model's metadata `parameters` names. */
    const char *train;
    /* The atomic numbers that structures may hold. Fewer make a step cheaper. NULL is all of the model's. */
    const int32_t *elements;
    size_t element_count;
    int threads; /* As for an evaluator. */
} gradyn_trainer_options;

/* A trainer is compiled once, and belongs to one thread at a time. Its *weights* are the numbers of the
 * initializers that it trains, in float64, one initializer after another in the file's order. */
typedef struct gradyn_trainer gradyn_trainer;

/* The model is an ONNX file, a compiled model that holds one, or a name from the catalogue. Either options
 * may be NULL. A model with `coulomb_width`, and one that is the text of a kernel, are refused. */
GRADYN_API gradyn_status gradyn_trainer_load(const char *path, const gradyn_options *options,
                                             const gradyn_trainer_options *training, gradyn_trainer **trainer,
                                             gradyn_error *error);
GRADYN_API gradyn_status gradyn_trainer_load_bytes(const char *name, const void *bytes, size_t size,
                                                   const gradyn_options *options,
                                                   const gradyn_trainer_options *training,
                                                   gradyn_trainer **trainer, gradyn_error *error);
GRADYN_API void gradyn_trainer_free(gradyn_trainer *trainer);

/* One initializer that is trained. Its numbers are `count` weights from `first` on, in row-major order. */
typedef struct {
    const char *name;
    size_t first, count, rank;
    const int64_t *shape;
} gradyn_parameter;

typedef struct {
    size_t struct_size;
    size_t weights;
    const gradyn_parameter *parameters; /* They live as long as the trainer. */
    size_t parameter_count;
    uint64_t source_checksum; /* As in gradyn_model_info. */
    size_t compiles;          /* Those that the cache did not spare. */
    size_t peak_bytes;        /* Of the work spaces, which grow with the largest structure. */
} gradyn_trainer_info;

GRADYN_API gradyn_status gradyn_trainer_describe(const gradyn_trainer *trainer, gradyn_trainer_info *info,
                                                 gradyn_error *error);
/* `count` is the trainer's number of weights. One that is not finite is GRADYN_NOT_FINITE. */
GRADYN_API gradyn_status gradyn_trainer_get_weights(const gradyn_trainer *trainer, size_t count,
                                                    double *weights, gradyn_error *error);
GRADYN_API gradyn_status gradyn_trainer_set_weights(gradyn_trainer *trainer, size_t count,
                                                    const double *weights, gradyn_error *error);
/* From now on adds `shift` to the energy of each atom of this element, in place of any earlier shift. */
GRADYN_API gradyn_status gradyn_trainer_set_shift(gradyn_trainer *trainer, int32_t number, double shift,
                                                  gradyn_error *error);

/* As gradyn_evaluate, with the present weights and shifts. The labels are not read. */
GRADYN_API gradyn_status gradyn_trainer_evaluate(gradyn_trainer *trainer, const gradyn_labelled *frame,
                                                 gradyn_result *result, gradyn_error *error);

/* The loss of a batch is a weighted sum of three mean squared errors: of the energy per atom, of the
 * components of the forces, and of the nine of the stress. Each mean is over the frames with that label. */
typedef struct {
    size_t struct_size;
    double energy_weight, force_weight, stress_weight; /* The caller sets these, and `gradient`. */
    double *gradient; /* [weights], overwritten; or NULL for the loss alone. */
    double loss;
    double energy_error, force_error, stress_error; /* The three means; 0 where no frame has the label. */
    size_t failed_frame;                            /* After a failure: which frame was at fault. */
} gradyn_loss;

/* The bits of the results do not depend on the number of threads. A label that is not finite, and a stress
 * for a structure that has none, are GRADYN_BAD_STRUCTURE. */
GRADYN_API gradyn_status gradyn_trainer_loss(gradyn_trainer *trainer, const gradyn_labelled *frames,
                                             size_t count, gradyn_loss *loss, gradyn_error *error);

/* Writes the model as an ONNX file, whole or not at all, with the present weights and shifts. The shifts go
 * into the initializer that holds each element's energy. A graph that has none gains one, and the nodes that
 * add it. The file that the trainer was loaded from is refused as the path. */
GRADYN_API gradyn_status gradyn_trainer_save(const gradyn_trainer *trainer, const char *path,
                                             gradyn_error *error);

#ifdef __cplusplus
}
#endif

#endif
