/* Holding a kernel against the same text built by the C compiler, and against finite differences of that. */
#ifndef SUPPORT_KERNEL_RIG_H
#define SUPPORT_KERNEL_RIG_H

#include "gradyn.h"

#include "support/row_program.h"

/* Every array has RIG_LENGTH elements, and `index` holds numbers below that, with repeats. */
enum { RIG_ITEMS = 37, RIG_LENGTH = 4 * RIG_ITEMS };

#define RIG_KERNEL                                                                                           \
    "__global__ void k(double *y, double *z, const double *x, const int *index, double a, int n)"
#define RIG_THREAD "int i = blockIdx.x * blockDim.x + threadIdx.x;\n"

typedef struct {
    const char *text; /* Defines RIG_KERNEL, and is valid C. */
    const char *device;
    size_t threads;   /* 0: a few more than there are items. */
    double tolerance; /* 0: that of doubles. */
    bool jacobians;
} Rig;

/* Checks the value, jvp, vjp and hvp by y, z, x and a, and on request both Jacobians of y by x. */
void rig_check(Bench *bench, Rig rig);

/* Fails the test unless the kernel can be created. */
gradyn_kernel *rig_kernel(const char *text, const char *device);
gradyn_tensor rig_array(const char *name, gradyn_type type, size_t count, const void *data);

/* The text of a seeded kernel for rig_check, whose values stay of order one. */
const char *rig_random_kernel(Bench *bench);

#endif
