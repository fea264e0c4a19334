/* Moving atoms: molecular dynamics and relaxation. */
#ifndef GRADYN_MOTION_H
#define GRADYN_MOTION_H

#include "evaluator.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Motion: molecular dynamics on the evaluator's device. Times are in fs, temperatures in K, pressures in GPa
 * and masses in daltons. */

typedef struct gradyn_motion gradyn_motion;

typedef enum {
    GRADYN_NVE = 0, /* Velocity Verlet. */
    GRADYN_NVT = 1, /* With a thermostat. */
    GRADYN_NPT = 2  /* And a barostat: a Langevin piston that strains the cell. */
} gradyn_ensemble;

/* The second is stochastic velocity rescaling, which leaves diffusion alone. It always holds the centre. */
typedef enum { GRADYN_LANGEVIN = 0, GRADYN_CSVR = 1 } gradyn_thermostat;
/* The lattice vectors change their lengths by one factor; by one each; or their angles too. */
typedef enum { GRADYN_ISO = 0, GRADYN_ANISO = 1, GRADYN_FULL = 2 } gradyn_barostat;

/* The arrays are the host's, and are copied. */
typedef struct {
    size_t struct_size;
    gradyn_ensemble ensemble;
    double timestep;        /* Must be above 0. */
    double temperature;     /* Of the thermostat, and of drawn velocities. */
    double pressure;        /* Of the barostat. */
    double thermostat_time; /* The inverse of the friction. 0: 100 fs. */
    double barostat_time;   /* Sets the piston's mass. 0: 1000 fs. */
    double max_move;        /* Å. An atom fast enough to move further in a step is a blow-up. 0: 1 Å. */
    uint64_t seed;          /* A random number depends on nothing but this, the step and the atom. */
    const double *masses;   /* [atoms]. NULL: the standard ones. */
    /* [atoms][3], Å/fs. NULL: drawn, and scaled to exactly `temperature`. */
    const double *velocities;
    /* [atoms][3][3]: the orthogonal projection on the directions in which each atom may move, such as 0 for a
     * fixed atom. NULL: all are free. A barostat carries fixed atoms along with the cell. */
    const double *freedom;
    /* Nonzero: the thermostat leaves the centre of mass at rest, if no atom is held. Otherwise it diffuses.
     */
    int hold_center;
    gradyn_thermostat thermostat;
    gradyn_barostat barostat;
    /* Nonzero: the barostat leaves this lattice vector as it is. One that is not periodic must be held for
     * GRADYN_ISO, and is otherwise held anyway. */
    int hold_axes[3];
    /* Unless 0, the thermostat goes linearly to `final_temperature` in so many steps, and stays there. */
    uint64_t ramp_steps;
    double final_temperature;
} gradyn_motion_options;

/* The caller points the arrays at the host's memory, or leaves them NULL. */
typedef struct {
    size_t struct_size;
    double *positions;  /* [atoms][3], never wrapped. */
    double *velocities; /* [atoms][3], Å/fs. */
    uint64_t step;
    double cell[3][3];
    double strain_rate; /* Of the cell's lengths, per fs. */
    double heat;        /* eV that the thermostat has put in. */
    /* The rest follows from the above. */
    double *energies; /* [atoms] */
    double *forces;   /* [atoms][3], on fixed atoms too. */
    double potential, kinetic;
    double conserved; /* The energy, with the barostat's and less the heat. Its drift is the run's error. */
    double temperature;
    size_t degrees_of_freedom; /* Three are left out where the momentum is conserved. */
    double volume;             /* 0 where there is no stress. */
    double pressure;           /* With the kinetic part. 0 where there is no stress. */
    double stress[3][3];       /* As in gradyn_result: without the kinetic part, in eV/Å³. */
    double target_temperature; /* The thermostat's, at this step. */
    /* In place of `strain_rate`, where the cell changes its shape: d(cell)/dt = cell · strain_rates. */
    double strain_rates[3][3];
} gradyn_motion_state;

/* Evaluates the structure as step 0. The evaluator must outlive the motion, and is faster with a skin. It may
 * serve other calls in between, on the same thread. */
GRADYN_API gradyn_status gradyn_motion_create(gradyn_evaluator *evaluator, const gradyn_structure *structure,
                                              const gradyn_motion_options *options, gradyn_motion **motion,
                                              gradyn_error *error);
GRADYN_API void gradyn_motion_free(gradyn_motion *motion);

/* After a failure the motion stays at the last good step. A blow-up is GRADYN_UNSTABLE, and its message names
 * the step and the atom. The bits do not depend on how a run is divided into calls. */
GRADYN_API gradyn_status gradyn_motion_advance(gradyn_motion *motion, uint64_t steps, gradyn_error *error);

/* Without arrays this does not touch the device. */
GRADYN_API gradyn_status gradyn_motion_read(gradyn_motion *motion, gradyn_motion_state *state,
                                            gradyn_error *error);
/* Takes the state's fields from `positions` to `heat`, and `strain_rates`. With the structure, options, model
 * and device of the run that they were read from, the motion goes on with that run's bits. A failure changes
 * nothing. */
GRADYN_API gradyn_status gradyn_motion_restore(gradyn_motion *motion, const gradyn_motion_state *state,
                                               gradyn_error *error);

/* Relaxation: a queue of structures on their way to the nearest minimum. A GPU takes many in one batch, and a
 * CPU gives each thread its own. A result depends on neither, nor on the other structures. */

typedef struct gradyn_relaxer gradyn_relaxer;

typedef enum { GRADYN_LBFGS = 0, GRADYN_FIRE = 1 } gradyn_method;

typedef struct {
    size_t struct_size;
    gradyn_method method;
    int cell;           /* Nonzero: the periodic vectors relax too, */
    double pressure;    /* under this many GPa. */
    double fmax;        /* eV/Å. The largest force that counts as converged. 0: 0.01. */
    size_t evaluations; /* The most for one structure, which is one more than its steps. 0: 1001. */
    double symprec;     /* Å. Unless 0, the space group that spglib finds to this tolerance is kept. */
} gradyn_relax_options;

/* What goes with one structure. Each may be NULL. */
typedef struct {
    size_t struct_size;
    const double *freedom;       /* As in gradyn_motion_options. */
    const double *charge, *spin; /* One number each, for a model that takes it. */
} gradyn_relax_start;

typedef struct {
    size_t struct_size;
    size_t held;  /* Structures in the queue. */
    int has_room; /* Nonzero while one more would keep the device busier, and memory bounded. */
    /* The rest is of the oldest structure. Pointers last until the next advance or drop. */
    int finished, converged;
    const char *error; /* Why it failed, or NULL. */
    size_t steps;
    int space_group; /* The number of the one that is kept, or 0. */
    /* Its last good point. The arrays are NULL if it has none, or has collapsed. */
    const double *positions, *energies, *forces;
    double cell[3][3], stress[3][3];
    int has_stress;
    double first_energy, energy, enthalpy;
    double fmax; /* The largest force, or row of the cell's, that remains. */
} gradyn_relax_state;

/* A relaxer has evaluators of its own, and belongs to one thread at a time. Both kinds of options may be
 * NULL. */
GRADYN_API gradyn_status gradyn_relaxer_create(const gradyn_model *model,
                                               const gradyn_evaluator_options *evaluator_options,
                                               const gradyn_relax_options *options, gradyn_relaxer **relaxer,
                                               gradyn_error *error);
GRADYN_API void gradyn_relaxer_free(gradyn_relaxer *relaxer);

/* Copies a structure to the end of the queue. `start` may be NULL. One that cannot be relaxed is no failure
 * of any call: it finishes with an `error`. */
GRADYN_API gradyn_status gradyn_relaxer_add(gradyn_relaxer *relaxer, const gradyn_structure *structure,
                                            const gradyn_relax_start *start, gradyn_error *error);
/* Takes steps for about 0.2 s, or until there is room. */
GRADYN_API gradyn_status gradyn_relaxer_advance(gradyn_relaxer *relaxer, gradyn_error *error);
GRADYN_API gradyn_status gradyn_relaxer_read(const gradyn_relaxer *relaxer, gradyn_relax_state *state,
                                             gradyn_error *error);
/* As gradyn_evaluator_get_output, at the oldest structure's last good point. */
GRADYN_API gradyn_status gradyn_relaxer_get_output(const gradyn_relaxer *relaxer, const char *name,
                                                   size_t count, double *values, gradyn_error *error);
/* Removes the oldest structure, finished or not. */
GRADYN_API gradyn_status gradyn_relaxer_drop(gradyn_relaxer *relaxer, gradyn_error *error);

#ifdef __cplusplus
}
#endif

#endif
