/* What the compiler and the runtime agree on about the code of a flow, which runs on a grid of blocks. */
#ifndef PLAN_GRID_H
#define PLAN_GRID_H

#include <stdbool.h>

#include "gradyn.h"
#include "plan/embedded/grid_frame.h"

/* An array has up to four planes of the same layout. The last is the tangent of the adjoint. */
typedef enum { PLANE_VALUE, PLANE_TANGENT, PLANE_ADJOINT, PLANE_CURVATURE, PLANE_COUNT } GridPlane;

typedef enum {
    SLOT_OF_CALL, /* One plane of one of the kernel's buffers. */
    SLOT_OF_BLOCK,
    SLOT_OF_THREAD, /* The code places these itself. */
    SLOT_OF_TAPE
} GridSlotKind;

typedef struct {
    GridSlotKind kind;
    const char *name;
    uint32_t buffer;
    GridPlane plane;
    size_t bytes;   /* Or 0 for the shared memory that the launch gives. */
    uint32_t grain; /* The bytes that one mark stands for, or 0 if it needs none. */
    bool changes;
} GridSlot;

typedef struct {
    const GridSlot *slots;
    size_t slot_count;
    size_t thread_bytes; /* Of scratch memory, before the tapes. */
    bool waits;          /* The threads of a block take turns. */
    bool checks;         /* It tests every index, and looks for races. */
    bool loops;
    bool adds; /* Blocks may add to the same element, so on the CPU they run one after another. */
} GridCode;

#endif
