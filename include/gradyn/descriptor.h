/* Descriptors: features of each atom's surroundings, in float64, with their derivatives. */
#ifndef GRADYN_DESCRIPTOR_H
#define GRADYN_DESCRIPTOR_H

#include "evaluator.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    /* Symmetry functions. The parameters are the cutoff, then (eta, shift) for each G2, kappa for each G3,
     * and (eta, zeta, lambda) for each G4 and then each G5. */
    GRADYN_BEHLER = 0,
    /* The power spectrum in Gaussian-type orbitals. The parameters are the cutoff and sigma. */
    GRADYN_SOAP = 1,
    /* SNAP's bispectrum, as LAMMPS's compute sna/atom. The parameters are rcutfac, rfac0, rmin0, then a
     * radius for each species and then a weight for each, both in the order of `species`. */
    GRADYN_BISPECTRUM = 2
} gradyn_descriptor_kind;

/* The fields of the other kinds must be 0. */
typedef struct {
    size_t struct_size;
    gradyn_descriptor_kind kind;
    int threads; /* Of the CPU, as for an evaluator. */
    size_t species_count;
    const int32_t *species; /* Atomic numbers, in any order. Features follow their ascending order. */
    size_t g2, g3, g4, g5;  /* How many there are of each. There is always one G1. */
    size_t n_max, l_max;    /* SOAP's number of radial functions, and its highest degree. */
    size_t twojmax;         /* The bispectrum's band limit. */
    int switchflag, bzeroflag, bnormflag; /* As in LAMMPS, where they are 1, 1 and 0 unless given. */
} gradyn_descriptor_options;

/* A descriptor belongs to one thread at a time. Its parameters come with each call, and cost no compile. */
typedef struct gradyn_descriptor gradyn_descriptor;

/* `options` may be NULL. `notify` may be called until the descriptor is freed. */
GRADYN_API gradyn_status gradyn_descriptor_create(const gradyn_options *options,
                                                  const gradyn_descriptor_options *descriptor_options,
                                                  gradyn_descriptor **descriptor, gradyn_error *error);
GRADYN_API void gradyn_descriptor_free(gradyn_descriptor *descriptor);

typedef struct {
    size_t struct_size;
    size_t features; /* Of one atom. */
    size_t parameters;
} gradyn_descriptor_info;

GRADYN_API gradyn_status gradyn_descriptor_describe(const gradyn_descriptor *descriptor,
                                                    gradyn_descriptor_info *info, gradyn_error *error);

/* `values` is [atoms][features]. */
GRADYN_API gradyn_status gradyn_descriptor_evaluate(gradyn_descriptor *descriptor,
                                                    const gradyn_structure *structure,
                                                    const double *parameters, double *values,
                                                    gradyn_error *error);

/* Tangents of, or gradients by, what the values depend on. NULL is a tangent of zero, or a gradient that is
 * not wanted. */
typedef struct {
    size_t struct_size;
    double *positions;  /* [atoms][3]. An atom's images move with it. */
    double *strain;     /* [3][3]: atoms and cell move from the row x to x (1 + strain). */
    double *parameters; /* [parameters] */
} gradyn_descriptor_variation;

/* `value_tangents` and `cotangents` are [atoms][features]. */
GRADYN_API gradyn_status gradyn_descriptor_jvp(gradyn_descriptor *descriptor,
                                               const gradyn_structure *structure, const double *parameters,
                                               const gradyn_descriptor_variation *tangents,
                                               double *value_tangents, gradyn_error *error);
GRADYN_API gradyn_status gradyn_descriptor_vjp(gradyn_descriptor *descriptor,
                                               const gradyn_structure *structure, const double *parameters,
                                               const double *cotangents,
                                               const gradyn_descriptor_variation *gradients,
                                               gradyn_error *error);

/* The derivatives of every feature by the positions. */
typedef struct {
    size_t struct_size;
    /* The caller's [atoms][atoms][3][features]: of the first atom's features, by the second's position. If it
     * is NULL, the call sets the rest instead, whose arrays last until the descriptor's next call. */
    double *dense;
    size_t pairs;
    const int32_t *centers, *neighbors; /* [pairs], sorted by row. */
    const double *vectors;              /* [pairs][3], from the centre to the neighbour's image. */
    const double *by_vectors;           /* [pairs][3][features]: of the centre's features, by that vector. */
    const int32_t
        *rows; /* [pairs]: the centre's row of values. For one whole structure, the centre itself. */
} gradyn_descriptor_derivatives;

GRADYN_API gradyn_status gradyn_descriptor_jacobian(gradyn_descriptor *descriptor,
                                                    const gradyn_structure *structure,
                                                    const double *parameters,
                                                    gradyn_descriptor_derivatives *derivatives,
                                                    gradyn_error *error);

/* Several structures, or only some centres of each. */
typedef struct {
    size_t struct_size;
    size_t count;
    const gradyn_structure *const *structures; /* [count] */
    const size_t *center_counts;               /* [count], or NULL if every atom is a centre. */
    const int32_t *const *centers; /* [count]: each structure's centres, in any order, from its own atom 0. */
} gradyn_descriptor_list;

/* The same four calls for a list. Values, their tangents and cotangents have a row for each centre, one
 * structure after another. Atoms are numbered through all the structures, `positions` has them all, and
 * `strain` is [count][3][3]. The gradient by the parameters is the sum over the structures. A dense Jacobian
 * holds [centres][atoms][3][features] for one structure after another. */
GRADYN_API gradyn_status gradyn_descriptor_evaluate_list(gradyn_descriptor *descriptor,
                                                         const gradyn_descriptor_list *list,
                                                         const double *parameters, double *values,
                                                         gradyn_error *error);
GRADYN_API gradyn_status gradyn_descriptor_jvp_list(gradyn_descriptor *descriptor,
                                                    const gradyn_descriptor_list *list,
                                                    const double *parameters,
                                                    const gradyn_descriptor_variation *tangents,
                                                    double *value_tangents, gradyn_error *error);
GRADYN_API gradyn_status gradyn_descriptor_vjp_list(gradyn_descriptor *descriptor,
                                                    const gradyn_descriptor_list *list,
                                                    const double *parameters, const double *cotangents,
                                                    const gradyn_descriptor_variation *gradients,
                                                    gradyn_error *error);
GRADYN_API gradyn_status gradyn_descriptor_jacobian_list(gradyn_descriptor *descriptor,
                                                         const gradyn_descriptor_list *list,
                                                         const double *parameters,
                                                         gradyn_descriptor_derivatives *derivatives,
                                                         gradyn_error *error);

#ifdef __cplusplus
}
#endif

#endif
