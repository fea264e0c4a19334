/* A descriptor, such as SOAP. It is computed by CUDA C kernels that run one after another, as a chain. Each
 * kernel gets the arrays and counts that its parameters name.
 *
 * One chain gives the values. The other gives the *shares*: for each pair, a sum whose derivative by that
 * pair's own vector equals the derivative of its centre's values by that vector. Moving all vectors along x,
 * y and z then gives the whole Jacobian in three forward passes.
 *
 * A *row* is one centre that a call asks for. The kernels see only rows and their pairs, whatever structures
 * these come from. */
#ifndef API_DESCRIPTOR_DESCRIPTOR_H
#define API_DESCRIPTOR_DESCRIPTOR_H

#include "api/kernel/kernel.h"
#include "runtime/neighbors/chosen.h"

/* A count of elements or threads: fixed + by_row * rows + by_pair * pairs. */
typedef struct {
    size_t fixed, by_row, by_pair;
} Extent;

/* A kernel, and the one array that it fills. */
typedef struct {
    const char *name, *output;
    Extent size, threads;
} DescriptorStep;

typedef enum { CHAIN_VALUES, CHAIN_SHARES, CHAINS } ChainKind;

typedef struct {
    DescriptorStep steps[CHAIN_MOST_NESTS + 1]; /* They end at the first with no name. */
    int32_t breadth; /* The length of a row in one of its arrays, as its kernels' file says. */
    gradyn_kernel *kernel;
} DescriptorChain;

/* A constant array that the kernels read by its name. The descriptor owns `data`. */
typedef struct {
    const char *name;
    void *data;
    size_t length;
} DescriptorTable;

enum { DESCRIPTOR_MOST_TABLES = 4 };

/* Atoms are numbered through all the structures of a call. */
typedef struct {
    size_t first_pair;
    size_t first_dense; /* Where its part of a dense Jacobian begins, in blocks of [3][features]. */
    int32_t atom, kind; /* The centre, and its place among the species. */
    int32_t structure, first_atom; /* Which one the centre is in, and where that one's atoms begin. */
} DescriptorRow;

/* The rows of a call, and their pairs in the same order. */
typedef struct {
    size_t structures, atoms, count, pairs;
    size_t dense; /* The size of a dense Jacobian, in blocks of [3][features]. */
    Block rows;   /* DescriptorRow[count] */
    Block owners, centers, neighbors,
        kinds;     /* int32_t[pairs]: the row, the atoms, the neighbour's species. */
    Block vectors; /* double[pairs][3] */
} DescriptorRows;

/* The consecutive rows, with their pairs, that one call of a chain works on. They are few enough to bound
 * the memory. Rows and pairs are numbered from the slice's first. */
typedef struct {
    size_t first_row, first_pair;
    int32_t rows, pairs;
    int32_t *offsets, *centers; /* Where each row's pairs begin, and each pair's row. */
    int32_t *own_kinds;         /* The species of each row. */
    /* The pairs by row and then by species, and where each row's species begin there: [rows * species + 1].
     */
    int32_t *sorted, *groups;
    double *changes; /* [3][pairs][3]: up to three tangents of the vectors, or their gradient. */
    /* The chain's last array, unless it is the caller's: the shares [3][pairs][features], or what `places`
     * refers to. */
    double *output;
    size_t output_length; /* Of one direction. */
} Slice;

/* What sets one kind of descriptor apart. */
typedef struct {
    const char *file, *source;
    /* Checks the options, and sets the counts, macros, steps and tables. */
    gradyn_status (*lay_out)(gradyn_descriptor *descriptor, const gradyn_descriptor_options *own,
                             gradyn_error *error);
    /* Checks the parameters, which are finite and begin the settings, and fills the other settings. `reach`
     * is how far neighbours count at most, in Å. */
    gradyn_status (*settle)(gradyn_descriptor *descriptor, double *reach, gradyn_error *error);
    /* NULL, or the nearer cutoff between two species. */
    double (*cutoff)(const gradyn_descriptor *descriptor, int32_t kind, int32_t other);
} DescriptorMethod;

struct gradyn_descriptor {
    const DescriptorMethod *method;
    int32_t features, species, g2, g3, g4, g5, n_max, l_max;
    int32_t kind_of[LAST_ELEMENT + 1]; /* Each element's place among the species, or -1. */
    size_t parameter_count, setting_count;
    char macros[200]; /* Lines for the head of the source: the sizes of the loops that are unrolled. */
    DescriptorChain chains[CHAINS];
    DescriptorTable tables[DESCRIPTOR_MOST_TABLES];
    /* Where each feature lies in a row of the values' last array. NULL if that array holds just the features.
     * With places, the last kernel must set its whole array and not add to it. */
    uint32_t *places;

    /* The caller's parameters, and then what follows from the cutoff: SOAP's basis. */
    double *settings;
    double *setting_changes; /* Their tangents or their gradient. */
    double *slopes;          /* Of the settings after the parameters, by the cutoff. */
    double basis_cutoff;     /* What those settings were made for, or 0. */
    Block slice_block, by_vectors;

    Pool *pool;
    Tally tally;
    Neighbors *neighbors;
    ChosenSearch chosen;
    double reach; /* Å. The cutoff of `neighbors`. */
    DescriptorRows rows;
    Slice slice;
};

extern const DescriptorMethod descriptor_behler, descriptor_soap, descriptor_bispectrum;

/* descriptor.c */

/* Sets the number of features, unless they are too many. */
gradyn_status descriptor_count_features(gradyn_descriptor *descriptor, size_t features, gradyn_error *error);

/* basis.c: SOAP's radial basis, of Gaussian-type orbitals made orthonormal by Löwdin's method */

#define BASIS_MAX_FUNCTIONS 32
/* An orbital has fallen to this at its own radius, and so has an atom's density at the end of its reach. */
#define BASIS_THRESHOLD 1e-3

/* Fills `basis` with the exponents [l][k] and then the matrices [l][n][k], and `slopes` with their
 * derivatives by the cutoff. Fails if the orbitals are too much alike for float64. */
gradyn_status basis_build(double cutoff, size_t n_max, size_t l_max, double *basis, double *slopes,
                          gradyn_error *error);

/* rows.c */

/* Checks the structures and the centres, and lists the rows with their pairs within `reach`. */
gradyn_status descriptor_find_rows(gradyn_descriptor *descriptor, const gradyn_descriptor_list *list,
                                   double reach, gradyn_error *error);
void descriptor_free_rows(gradyn_descriptor *descriptor);

static inline const DescriptorRow *descriptor_row(const gradyn_descriptor *descriptor, size_t row) {
    return (const DescriptorRow *)descriptor->rows.rows.data + row;
}

/* slices.c */

/* Makes a slice of the rows from `first` on whose arrays fit the work space, and at least one. */
gradyn_status slice_take(gradyn_descriptor *descriptor, ChainKind chain, size_t first, gradyn_error *error);

typedef struct {
    ChainKind chain;
    DerivativeMode mode;
    bool by_vectors, by_settings; /* Whose changes are read in forward mode, and written in reverse mode. */
} SliceCall;

/* `output` is the slice's values, which are added to, or their tangents or cotangents, or the tangents of its
 * shares. */
gradyn_status slice_run(gradyn_descriptor *descriptor, SliceCall call, double *output, gradyn_error *error);

#endif
