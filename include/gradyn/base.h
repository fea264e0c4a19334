/* Statuses, errors and devices. */
#ifndef GRADYN_BASE_H
#define GRADYN_BASE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define GRADYN_API __attribute__((visibility("default")))
#else
#define GRADYN_API
#endif

/* Two atoms closer than this (Å) are on one spot, which is an error. */
#define GRADYN_MIN_DISTANCE 1e-6
/* A structure is refused when one atom has more neighbours than this within the cutoff. */
#define GRADYN_MAX_NEIGHBORS 20000
/* The same within the cutoff of triplets. */
#define GRADYN_MAX_TRIPLET_NEIGHBORS 2000

typedef enum {
    GRADYN_OK = 0,
    GRADYN_BAD_ARGUMENT = 1,    /* The call itself is wrong: a NULL, an unknown option. */
    GRADYN_BAD_MODEL = 2,       /* The model is damaged, breaks the contract or is not supported. */
    GRADYN_BAD_STRUCTURE = 3,   /* The atoms, the cell or the pair list cannot be evaluated. */
    GRADYN_IO_ERROR = 4,        /* A file cannot be read or written. */
    GRADYN_NO_MEMORY = 5,       /* Memory or threads ran out. */
    GRADYN_COMPILER_FAILED = 6, /* The device's compiler is missing or rejected the generated code. */
    GRADYN_NO_DEVICE = 7,       /* The device asked for is not available, or failed. */
    GRADYN_NOT_FINITE = 8,      /* The model gave NaN or infinity for this structure. */
    GRADYN_INTERNAL_ERROR = 9,  /* A fault in gradyn. */
    GRADYN_UNSTABLE = 10,       /* A run of dynamics blew up, or a fit diverged. */
    GRADYN_CANCELLED = 11       /* The caller's cancel hook asked to stop. */
} gradyn_status;

typedef struct {
    gradyn_status status;
    /* One line, always terminated. Atoms are counted from 0. A fault in a kernel's text adds two more: the
     * line of that text, and a caret. */
    char message[1020];
} gradyn_error;

/* Lets a caller stop a long call. `asked` is called many times a second, on the calling thread only. If it
 * returns nonzero the call ends with GRADYN_CANCELLED, and every object stays usable. It may be NULL. */
typedef struct {
    int (*asked)(void *context);
    void *context;
} gradyn_cancel;

/* The version of the library in use, which may be later than this header's GRADYN_VERSION. */
GRADYN_API const char *gradyn_version(void);

/* The symbol of an atomic number from 1 to 118, or NULL. */
GRADYN_API const char *gradyn_element_symbol(int32_t number);
/* The atomic number of a symbol in any letter case, or 0. */
GRADYN_API int32_t gradyn_element_number(const char *symbol);
/* The standard atomic mass in daltons, which is ASE's default, or 0 if the number is no element's. */
GRADYN_API double gradyn_element_mass(int32_t number);

/* Devices */

typedef struct {
    size_t struct_size;
    const char *device;      /* As gradyn_options takes it: "cpu", "cuda:0"; or "hip" if there is none. */
    int available;           /* If 0, `description` says why not. */
    const char *description; /* The product's name. */
    const char *arch;        /* "x86_64", "sm_90", "gfx942". Empty for OpenCL, or if not available. */
    size_t memory_bytes;
} gradyn_device_info;

/* Calls `each` for every device, and once for every kind that has none. The strings last for that call. */
GRADYN_API gradyn_status gradyn_list_devices(void (*each)(void *context, const gradyn_device_info *info),
                                             void *context, gradyn_error *error);

#ifdef __cplusplus
}
#endif

#endif
