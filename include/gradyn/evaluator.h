/* Evaluators: energies, forces, stress and Hessians of structures. */
#ifndef GRADYN_EVALUATOR_H
#define GRADYN_EVALUATOR_H

#include "model.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gradyn_evaluator gradyn_evaluator;

typedef struct {
    size_t struct_size;
    int threads; /* 0: OMP_NUM_THREADS, else one for each core that the process may use. Results do not
                    depend on it. */
    double skin; /* Å. The search is repeated only when atoms have moved far enough to use it up.
                    0: search on every call. Results do not depend on it. */
    gradyn_cancel cancel; /* Serves evaluations, Hessians and motions. */
} gradyn_evaluator_options;

/* An evaluator holds the threads, the neighbour list and the work space. `options` may be NULL. */
GRADYN_API gradyn_status gradyn_evaluator_create(const gradyn_model *model,
                                                 const gradyn_evaluator_options *options,
                                                 gradyn_evaluator **evaluator, gradyn_error *error);
GRADYN_API void gradyn_evaluator_free(gradyn_evaluator *evaluator);

/* Sets a further input for all later calls of the evaluator, Hessians and motions included. The `count`
 * values are copied: one that serves every system, or one for each system of a batch. A count of 0 restores
 * the default. A name that the model does not take is GRADYN_BAD_ARGUMENT. A value outside the model's range
 * makes an evaluation fail with GRADYN_BAD_STRUCTURE. */
GRADYN_API gradyn_status gradyn_evaluator_set_input(gradyn_evaluator *evaluator, const char *name,
                                                    size_t count, const double *values, gradyn_error *error);
/* Copies a further output of the evaluator's last evaluation, which must have succeeded, to the host's
 * memory. `count` is the port's width times the atoms, ghosts included, or times the systems. A ghost's row
 * is 0. */
GRADYN_API gradyn_status gradyn_evaluator_get_output(gradyn_evaluator *evaluator, const char *name,
                                                     size_t count, double *values, gradyn_error *error);

typedef struct {
    size_t struct_size;
    size_t atoms;
    const int32_t *numbers;  /* [atoms] atomic numbers. */
    const double *positions; /* [atoms][3]; they need not lie inside the cell. */
    double cell[3][3];       /* Rows are lattice vectors. One that is not periodic may be zero. */
    int periodic[3];
} gradyn_structure;

/* A pair list that the host supplies: every ordered pair within the cutoff, periodic images included.
 * Pairs may come in any order, and those at or beyond the cutoff are dropped. */
typedef struct {
    size_t struct_size;
    size_t atoms;
    const int32_t *numbers; /* [atoms] */
    size_t pairs;
    const int32_t *centers;   /* [pairs] */
    const int32_t *neighbors; /* [pairs] */
    const double *vectors;    /* [pairs][3], from the centre to the neighbour's image. */
    double volume;            /* Å³, for the stress; 0 if there is none. */
} gradyn_pair_list;

/* The caller points the arrays at its own memory, or leaves them NULL. The call sets the rest.
 * After a failure the contents of all of them are unspecified. */
typedef struct {
    size_t struct_size;
    double *energies; /* [atoms] */
    double *forces;   /* [atoms][3] */
    double *virials;  /* [atoms][3][3]. Each pair gives half of its virial to either atom. */
    double energy;
    double virial[3][3];    /* -sym(sum over pairs of vector ⊗ dE/dvector), in eV. */
    double stress[3][3];    /* -virial / volume, in eV/Å³: ASE's sign. Zero without has_stress. */
    int has_stress;         /* 0 where nothing is periodic or the cell has no volume. */
    size_t pairs;           /* Ordered pairs within the cutoff. */
    double *pair_gradients; /* For a pair list only: [its pairs][3], dE/dvector; zero for a dropped pair. */
} gradyn_result;

GRADYN_API gradyn_status gradyn_evaluate(gradyn_evaluator *evaluator, const gradyn_structure *structure,
                                         gradyn_result *result, gradyn_error *error);
GRADYN_API gradyn_status gradyn_evaluate_pairs(gradyn_evaluator *evaluator, const gradyn_pair_list *list,
                                               gradyn_result *result, gradyn_error *error);

/* Searches a structure with no model, and calls `use` once with its pairs, which last for that call. */
GRADYN_API gradyn_status gradyn_find_pairs(const gradyn_structure *structure, double cutoff,
                                           void (*use)(void *context, const gradyn_pair_list *list),
                                           void *context, gradyn_error *error);

/* Ghosts: the atoms of a pair list from `owned` on belong to other ranks, or are images. Only owned atoms
 * count towards the energy. Forces and virials land on ghosts too, for the host to add into their owners.
 *
 * With an exchange, only owned atoms are centres, and ghosts reach one cutoff. Every rank makes the same
 * calls in the same order, even with no atoms. `values` is [atoms][width] in the model's precision and in
 * the host's memory. A function that returns nonzero ends the evaluation with GRADYN_BAD_ARGUMENT.
 *
 * With `share` and `collect` NULL the ghosts are a halo of depth * cutoff, and the model must be loaded with
 * `halo`. Then ghosts within (depth - 1) * cutoff of an owned atom are centres too, and a model that reads
 * reverse pairs needs every pair in both directions. */
typedef struct {
    size_t struct_size;
    size_t owned;
    /* Copies the row of each owner to its ghosts. */
    int (*share)(void *context, void *values, size_t width);
    /* Adds the row of each ghost into its owner's, or with `maximum` keeps the larger of each two. */
    int (*collect)(void *context, void *values, size_t width, int maximum);
    void *context;
    /* For a model that `is_global`. `values` is one row: replaces it by its sum over all ranks, or with
     * `maximum` by the largest. */
    int (*reduce)(void *context, void *values, size_t width, int maximum);
    /* For an exchange with a model that `uses_reverse`. `values` has a row for each pair of the list whose
     * neighbour is a ghost, in the list's order, pairs beyond the cutoff included. Replaces each by the row
     * of the pair that leads back, which the ghost's owner has; or by zeros if that rank lists no such pair.
     */
    int (*swap)(void *context, void *values, size_t width);
    /* For a model that `has_d3` or `has_coulomb`, and only with an exchange. `whole` is the structure that
     * all ranks share, in which this rank's owned atoms are those from `first` on. `gather` is given [whole's
     * atoms][width] with this rank's rows filled, and fills those of the other ranks. */
    const gradyn_structure *whole;
    size_t first;
    int (*gather)(void *context, double *values, size_t width);
} gradyn_ghosts;

/* The result's arrays have a row for every atom of the list. A ghost's energy is 0. */
GRADYN_API gradyn_status gradyn_evaluate_with_ghosts(gradyn_evaluator *evaluator,
                                                     const gradyn_pair_list *list,
                                                     const gradyn_ghosts *ghosts, gradyn_result *result,
                                                     gradyn_error *error);

/* Second derivatives of the energy by the positions, in eV/Å², for a model loaded with `hessians`. An atom's
 * images move with it. The work space does not grow with the number of directions. */

/* `directions` and `products` are [count][atoms][3]. */
GRADYN_API gradyn_status gradyn_hessian_product(gradyn_evaluator *evaluator,
                                                const gradyn_structure *structure, size_t count,
                                                const double *directions, double *products,
                                                gradyn_error *error);
/* `hessian` is [atoms][3][atoms][3], and exactly symmetric. */
GRADYN_API gradyn_status gradyn_hessian(gradyn_evaluator *evaluator, const gradyn_structure *structure,
                                        double *hessian, gradyn_error *error);

/* Many structures in one call, with their atoms one after another. A system may have no atoms, and a batch
 * no systems. */
typedef struct {
    size_t struct_size;
    size_t systems;
    const size_t *offsets;   /* [systems + 1]: each system's first atom, from 0, and then the total. */
    const double *cells;     /* [systems][3][3] */
    const int *periodic;     /* [systems][3] */
    const int32_t *numbers;  /* [atoms] */
    const double *positions; /* [atoms][3] */
    /* Nonzero: every array by atom, here and in the result, is in the memory of the evaluator's GPU. For
     * OpenCL each is a cl_mem of gradyn_evaluator_info's context. Arrays by system are always the host's. */
    int on_device;
    /* With on_device, the CUDA or HIP stream (NULL: the default one) or the in-order cl_command_queue that
     * the work goes on, after what is already there. The call returns when the results are complete.
     * Without on_device it must be NULL. */
    void *stream;
} gradyn_batch;

/* The caller points the arrays at its own memory, or leaves them NULL. They mean what gradyn_result's do. */
typedef struct {
    size_t struct_size;
    double *energies; /* [atoms] */
    double *forces;   /* [atoms][3] */
    double *virials;  /* [atoms][3][3] */
    double *energy;   /* [systems] */
    double *virial;   /* [systems][3][3] */
    double *stress;   /* [systems][3][3] */
    int *has_stress;  /* [systems] */
    size_t *pairs;    /* [systems] */
    /* After GRADYN_BAD_STRUCTURE or GRADYN_NOT_FINITE, a system at fault, which need not be the first.
     * The message counts atoms within that system. */
    size_t failed_system;
} gradyn_batch_result;

GRADYN_API gradyn_status gradyn_evaluate_batch(gradyn_evaluator *evaluator, const gradyn_batch *batch,
                                               gradyn_batch_result *result, gradyn_error *error);

typedef struct {
    size_t struct_size;
    int threads;
    size_t peak_bytes; /* The most work space held so far, neighbour lists included. */
    size_t searches;   /* How often the neighbour search has run. */
    void *context;     /* OpenCL's cl_context, or CUDA's primary context; else NULL. */
} gradyn_evaluator_info;

GRADYN_API gradyn_status gradyn_evaluator_describe(const gradyn_evaluator *evaluator,
                                                   gradyn_evaluator_info *info, gradyn_error *error);

/* Profiles: where evaluations spend their time. */

typedef struct {
    size_t struct_size;
    /* "loop", "product", "exact", "clear", "merge", "strips", "coulomb", "barrier" or "exchange". Static. */
    const char *kind;
    const char *rows; /* What a kernel runs over, such as "atoms" or "pairs"; or "". Static. */
    int kernel;       /* Its number in the files of GRADYN_DUMP, or -1. */
    size_t width;     /* The kernel's lanes, or 0. */
    /* Totals since the start. The time is the mean over the threads, and 0 for a barrier or an exchange. The
     * others are counted from the program, and are NaN where that cannot tell. */
    double seconds, operations, bytes;
} gradyn_step_info;

typedef struct {
    size_t struct_size;
    double operations_per_second; /* Of multiply-adds in the model's precision, each counted as two. */
    double bytes_per_second;      /* Read and written by a copy that outgrows the caches. */
} gradyn_limits;

/* From now on the evaluator times each of the model's `*steps`, from zero. That slows it, and a GPU most. */
GRADYN_API gradyn_status gradyn_profile_start(gradyn_evaluator *evaluator, size_t *steps,
                                              gradyn_error *error);
GRADYN_API gradyn_status gradyn_profile_step(const gradyn_evaluator *evaluator, size_t step,
                                             gradyn_step_info *info, gradyn_error *error);
/* Measures the device, with the evaluator's threads. It takes about a second, and 512 MB. */
GRADYN_API gradyn_status gradyn_profile_limits(gradyn_evaluator *evaluator, gradyn_limits *limits,
                                               gradyn_error *error);

#ifdef __cplusplus
}
#endif

#endif
