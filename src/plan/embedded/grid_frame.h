/* What the code of a flow is given for one launch. The runtime and the generated code both compile this. */
#ifndef PLAN_EMBEDDED_GRID_FRAME_H
#define PLAN_EMBEDDED_GRID_FRAME_H

/* The frame is an array of longs. A *worker* is a thread of the CPU or a group of a GPU, and takes one block
 * at a time. Its scratch memory holds a GridWaiting for each thread if they wait for each other, then the
 * shared arrays, and then a part for each thread. */
enum {
    FRAME_BLOCK_SIZE = 0, /* This and the next have three words. */
    FRAME_GRID_SIZE = 3,
    FRAME_THREADS = 6, /* In a block. */
    FRAME_BLOCKS,
    FRAME_WORKER_BYTES,
    FRAME_SHARED_START,
    FRAME_THREAD_START,
    FRAME_THREAD_BYTES,
    FRAME_SYNCED, /* For a checked run: room for 32 longs for each thread of a block. */
    FRAME_SLOTS
};

/* Each array has these words. It starts at an address on the CPU, or at an offset into a GPU's heap, or into
 * the scratch memory of the worker or the thread. A checked run has three planes of GridMarks for it. */
enum { SLOT_START, SLOT_BYTES, SLOT_MARKS, SLOT_WORDS };

enum {
    GRID_FAULT_TRAP,
    GRID_FAULT_NULL,
    GRID_FAULT_OUTSIDE,
    GRID_FAULT_MISALIGNED,
    GRID_FAULT_DIVISION,
    GRID_FAULT_BARRIER,
    GRID_FAULT_WARP,
    GRID_FAULT_LANE,
    GRID_FAULT_READS_WRITTEN,
    GRID_FAULT_WRITES_WRITTEN,
    GRID_FAULT_WRITES_READ
};

/* The first fault of a launch. */
typedef struct {
    int happened, kind, place, slot;
    long thread, block, offset;
} GridFault;

/* Where a thread stands, and what it hands to the other lanes of its warp. */
typedef struct {
    int state, site, place, lane;
    unsigned mask, spare;
    long bits, got_bits;
    double real, got_real;
} GridWaiting;

/* Who has used an element: some lanes of one warp of a block, or with `warp` -1 several warps. */
typedef struct {
    long time;
    int warp;
    unsigned lanes;
} GridMark;

enum { GRID_WARP = 32, GRID_LARGEST_BLOCK = 1024 };

#endif
