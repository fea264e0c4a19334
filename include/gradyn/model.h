/* Models: loading and compiling a potential, and the catalogue of published ones. */
#ifndef GRADYN_MODEL_H
#define GRADYN_MODEL_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gradyn_model gradyn_model;

typedef enum { GRADYN_FLOAT32 = 0, GRADYN_FLOAT64 = 1 } gradyn_precision;

typedef enum {
    GRADYN_PROGRESS = 0, /* A step of a compile that the cache could not spare. */
    GRADYN_WARNING = 1,  /* The load goes on, but the user should know. */
    GRADYN_NOTE = 2      /* A step in fetching a model of the catalogue. It can take minutes, so show it. */
} gradyn_notice;

typedef struct {
    size_t struct_size;
    const char *device; /* "cpu", the default, or "cuda", "hip" or "opencl", with ":N" for device N. */
    gradyn_precision precision;
    int exact;         /* Nonzero: use no spline tables. */
    const char *cache; /* The cache folder; the default is $GRADYN_CACHE, then $XDG_CACHE_HOME/gradyn. */
    /* Called on the loading thread, during the load only. */
    void (*notify)(void *context, gradyn_notice notice, const char *text);
    void *notify_context;
    int hessians; /* Nonzero: compile second derivatives too, for gradyn_hessian. */
    int halo;     /* Nonzero: compile for a halo of ghosts. See gradyn_ghosts. */
    /* Serves the load. A function, a kernel or a descriptor keeps it for its calls; an evaluator has its own.
     */
    gradyn_cancel cancel;
    const char
        *outputs; /* The further outputs to compute, such as "charges,magmoms". See gradyn_port_info. */
    /* Bytes. Products are computed twice, in place of being stored, as far as it takes to fit an atom of a
     * typical solid into this. 0: gradyn's choice. */
    size_t memory_per_atom;
    const char *python; /* The Python that fetches a model; the default is gradyn_find_python's. */
    /* For a model with `coulomb_width`: the relative error of periodic sums, from 1e-14 to 1e-2.
     * 0: 1e-7 in float32, and 1e-10 in float64. */
    double coulomb_accuracy;
} gradyn_options;

/* Reads an ONNX model or the text of a kernel and compiles it, or finds it in the cache; or reads a compiled
 * model, whose machine code is run and so must be trusted. `options` may be NULL. No other device than theirs
 * is ever used. External data must lie in the model's folder. `path` may be a name from the catalogue, as for
 * gradyn_model_find.
 *
 * A compiled model keeps its own precision and exactness unless the options ask for more. Then, or if another
 * build of gradyn wrote it, it is rebuilt with a warning. One for another target is GRADYN_BAD_MODEL. */
GRADYN_API gradyn_status gradyn_model_load(const char *path, const gradyn_options *options,
                                           gradyn_model **model, gradyn_error *error);

/* The same for a model in memory, which is not needed after the call. `name` appears in messages. */
GRADYN_API gradyn_status gradyn_model_load_bytes(const char *name, const void *bytes, size_t size,
                                                 const gradyn_options *options, gradyn_model **model,
                                                 gradyn_error *error);

/* Writes a compiled model, which loads where there is no compiler. It holds machine code, and its source.
 * `path` is a model or a compiled one. `arch` is NULL for the device of `options`, or names a
 * target, which need not be present and implies the device: "x86-64-v2", "x86-64-v3" or "x86-64-v4"
 * for the CPU, or a GPU architecture ("sm_90", "gfx942"). A failure leaves an existing `output` as it was. */
GRADYN_API gradyn_status gradyn_compile(const char *path, const gradyn_options *options, const char *arch,
                                        const char *output, gradyn_error *error);

/* The ONNX graph that a potential in StableHLO is run as. `size` gets its bytes, and `graph` is filled if it
 * has that much `room`. `name` begins messages, and may be NULL. */
GRADYN_API gradyn_status gradyn_stablehlo_to_onnx(const char *name, const void *text, size_t text_size,
                                                  void *graph, size_t room, size_t *size,
                                                  gradyn_error *error);

typedef enum {
    GRADYN_TERM_MODEL = 0, /* Another model or kernel, whose energy is added. */
    /* A model that forms a committee with the first, and has the same elements. Their mean takes the first's
     * place, and the model gains the further output `force_deviation`. */
    GRADYN_TERM_MEMBER = 1,
    GRADYN_TERM_D3 = 2 /* Two-body D3 dispersion. */
} gradyn_term_kind;

typedef enum { GRADYN_DAMPING_BJ = 0, GRADYN_DAMPING_ZERO = 1 } gradyn_damping;

typedef struct {
    size_t struct_size;
    gradyn_term_kind kind;
    /* A model's path, or its name in messages if `bytes` is set. For D3 a functional, such as "pbe", or its
     * parameters in atomic units: "s6=1,s8=0.7875,a1=0.4289,a2=4.4407", or with zero damping s6, s8, rs6 and
     * rs8. s6 and rs8 may be left out, and are then 1. */
    const char *name;
    const void *bytes;
    size_t size;
    /* For D3. */
    gradyn_damping damping;
    double pair_cutoff, coordination_cutoff; /* Å. 0: 60 and 40 bohr. */
} gradyn_term;

/* Loads a term into a model that has no evaluator yet, and is not yet shared between threads. Give the
 * options that the model was loaded with. From then on every result is the sum of all terms. A failure leaves
 * the model as it was. */
GRADYN_API gradyn_status gradyn_model_add(gradyn_model *model, const gradyn_term *term,
                                          const gradyn_options *options, gradyn_error *error);

/* Free a model after its evaluators. NULL is allowed. */
GRADYN_API void gradyn_model_free(gradyn_model *model);

/* Pointers in these two structs live as long as the model. With terms, `cutoff` is the largest among the
 * models, and `elements` are those that all of them know. */
typedef struct {
    size_t struct_size;
    double cutoff;
    size_t element_count;
    const int32_t *elements; /* Atomic numbers, ascending. */
    const char *device;      /* "cpu", or with its number: "cuda:0". */
    gradyn_precision precision;
    int from_cache;       /* Nonzero if this load started no compiler. */
    size_t kernel_count;  /* Generated kernels in one evaluation. */
    size_t product_count; /* Dense matrix products in one evaluation. */
    size_t table_count;
    double triplet_cutoff; /* 0 for a model that takes no triplets. */
    int uses_reverse; /* Nonzero if it reads reverse pairs, so that an exchange of ghosts needs `swap`. */
    int is_global;    /* Nonzero if it reduces over all atoms, so that ghosts need `reduce`. */
    size_t depth;     /* An atom's energy depends on atoms up to depth * cutoff away. */
    size_t exchange_calls; /* Of gradyn_ghosts' functions, in one evaluation. */
    size_t exchange_width; /* The most reals for each atom in one of those calls. */
    size_t exchange_total; /* The reals for each atom in all of them together. */
    size_t port_count;     /* Further inputs and outputs. */
    size_t max_neighbors;  /* The model's cap on the pairs of one centre, or 0. */
    /* The same for a model and its compiled forms, on every device and in every release. Terms count too. */
    uint64_t source_checksum;
    size_t added;   /* Terms of the kind GRADYN_TERM_MODEL. */
    size_t members; /* Of its committee, the first model included; or 0. */
    /* Nonzero if it has that term. Each reaches beyond any pair list, so ghosts then need `whole`. */
    int has_d3, has_coulomb;
    size_t launches; /* Of one steady step of the first model on a GPU. 0 for the CPU. */
} gradyn_model_info;

/* A further input of a potential, such as `charge`, or a further output, such as `magmoms`. */
typedef struct {
    size_t struct_size;
    const char *name;
    int is_output;
    int is_computed;      /* Nonzero for an output that gradyn_options asked for. */
    int by_atom;          /* Nonzero if it has a row for each atom. Otherwise it has one for each system. */
    size_t rank;          /* Of one row: 0 for a number. */
    const size_t *shape;  /* Unless it is computed, a size that the file does not declare is 0. */
    size_t width;         /* The numbers in one row. */
    double default_value; /* Of an input that is not set. */
} gradyn_port_info;

typedef struct {
    size_t struct_size;
    size_t functions; /* Functions of the distance that the table holds. */
    size_t intervals;
    size_t bytes;
    double start;       /* Å. Shorter pairs are computed exactly. */
    double value_error; /* The largest found between the knots, relative to the functions' size. */
    double slope_error;
    size_t exact_intervals; /* Those that failed the verification. Their pairs are computed exactly. */
    int by_couple; /* Nonzero if there is one such table for each couple of elements, filled when first met.
                    */
} gradyn_table_info;

GRADYN_API gradyn_status gradyn_model_describe(const gradyn_model *model, gradyn_model_info *info,
                                               gradyn_error *error);
GRADYN_API gradyn_status gradyn_model_describe_table(const gradyn_model *model, size_t table,
                                                     gradyn_table_info *info, gradyn_error *error);
GRADYN_API gradyn_status gradyn_model_describe_port(const gradyn_model *model, size_t port,
                                                    gradyn_port_info *info, gradyn_error *error);

/* Errors are shares of the largest value of their kind. */
typedef struct {
    size_t struct_size;
    int passed;
    size_t structures;
    double energy_error, force_error, stress_error;
} gradyn_check_result;

/* Loads a model as gradyn_model_load does, and compares its results on small, hard structures with those of
 * the float64 interpreter. A device that disagrees gives GRADYN_OK, with `passed` 0. */
GRADYN_API gradyn_status gradyn_check(const char *path, const gradyn_options *options,
                                      gradyn_check_result *result, gradyn_error *error);

/* The catalogue of published models */

/* No string is NULL; what is not known or not needed is "". docs/catalogue.md describes each. */
typedef struct {
    size_t struct_size;
    const char *name;
    const char *description;
    const char *licence;
    const char *terms;  /* Of a non-commercial or gated licence: what the user must accept. */
    const char *source; /* The authors' page. */
    const char *path;   /* Where its file is kept, or will be. */
    int present;        /* Nonzero if that file exists. */
    /* How the file is made. */
    const char *family, *weights, *packaged, *sha256, *options, *needs, *packages;
} gradyn_catalogue_entry;

/* Calls `each` for every model of the catalogue. The strings last for that call. */
GRADYN_API gradyn_status gradyn_list_models(void (*each)(void *context, const gradyn_catalogue_entry *entry),
                                            void *context, gradyn_error *error);

/* Stores the path of the file that a model's name stands for. An existing file, or a name with a slash,
 * stands for itself. Any other name must be in the catalogue, and its first use fetches it by running
 * gradyn's Python package, which can take minutes. Processes that ask together fetch it once. A licence that
 * must be accepted is never accepted here. Of `options`, which may be NULL, only `notify`, `cancel` and
 * `python` count. */
GRADYN_API gradyn_status gradyn_model_find(const char *name, const gradyn_options *options, char *path,
                                           size_t capacity, gradyn_error *error);

/* Stores the path of a file that pip has installed beside gradyn, or in $PYTHONPATH, $VIRTUAL_ENV or
 * $CONDA_PREFIX. `pattern` is a shell's pattern relative to site-packages, such as "ziglang/zig". */
GRADYN_API gradyn_status gradyn_find_in_packages(const char *pattern, char *path, size_t capacity,
                                                 gradyn_error *error);
/* Stores the path of $GRADYN_PYTHON, or else of the Python that gradyn was installed for, or of python3. */
GRADYN_API gradyn_status gradyn_find_python(char *path, size_t capacity, gradyn_error *error);

#ifdef __cplusplus
}
#endif

#endif
