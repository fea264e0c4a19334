/* What a CPU kernel is given. The runtime and the generated code both compile this text. */
#ifndef EMIT_EMBEDDED_LAUNCH_H
#define EMIT_EMBEDDED_LAUNCH_H

enum { LAUNCH_DOMAINS = 16 };

typedef struct {
    /* The address of each buffer's row 0, even if the buffer holds only this tile's rows. */
    void *const *buffers;
    const void *constants;
    long begin[LAUNCH_DOMAINS], end[LAUNCH_DOMAINS]; /* The tile's rows. */
} Launch;

typedef void (*CpuKernel)(const Launch *launch);
/* Adds row i of `from` to row rows[i] of `to`, or keeps the larger. */
typedef void (*CpuMerge)(void *to, const void *from, const int *rows, long count, long stride, int maximum);

/* What a compiled library exports, under the name `exports`. */
typedef struct {
    const CpuKernel *kernels;
    CpuMerge merge;
} CpuExports;

#endif
