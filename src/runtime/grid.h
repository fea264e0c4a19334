/* Runs the code of flows on any device, and moves the arrays that they work in.
 *
 * An array is known by its *start*: an address on the CPU, and on a GPU an offset into one heap. A failure is
 * sticky: later calls do nothing, and grid_finish reports it. */
#ifndef RUNTIME_GRID_H
#define RUNTIME_GRID_H

#include "base/pool.h"
#include "plan/grid.h"
#include "runtime/device.h"
#include "runtime/gpu/queue.h"

/* All zero is closed. */
typedef struct {
    Pool *pool;  /* On the CPU. */
    Queue queue; /* Its driver is NULL on the CPU, where only its error is used. */
    void *own_stream, *move;
    Watch watch;
    Tally tally;
    Block heap, scratch, frame;
    Memory gpu_heap, gpu_scratch, gpu_frame, gpu_fault, staging;
} GridMachine;

typedef struct {
    GridCode code;
    const DeviceCode *loaded;
    void *function;     /* On a GPU, once it has run. */
    size_t *tape_bytes; /* By slot: how long each thread's tape has had to be. */
} GridProgram;

typedef struct {
    int64_t start;
    size_t bytes;
} GridArray;

/* `mover` is the code of flow_move.h on a GPU, beside which all programs are loaded; or NULL for the CPU. */
gradyn_status grid_open(GridMachine *machine, const DeviceCode *mover, int threads, gradyn_cancel cancel,
                        gradyn_error *error);
void grid_close(GridMachine *machine);
void grid_forget(GridMachine *machine, GridProgram *program);

static inline bool grid_failed(const GridMachine *machine) { return machine->queue.error.status; }
/* Waits for the device, and hands over any failure, after which the machine is usable again. */
gradyn_status grid_finish(GridMachine *machine, gradyn_error *error);

/* Makes the heap so long, and returns its start. What it held may be lost. */
int64_t grid_reserve(GridMachine *machine, size_t bytes);
/* With `on_device`, `data` is the caller's memory on the GPU. NULL stands for zeros. The host's memory is
 * free again when these return. */
void grid_put(GridMachine *machine, GridArray to, const void *data, bool on_device);
void grid_get(GridMachine *machine, void *data, GridArray from, bool on_device);
void grid_copy(GridMachine *machine, int64_t to, GridArray from);

/* Runs one launch to its end. `arrays` are by slot, of which only the call's are read. The fault has
 * `happened` 0 if there is none. One in a tape has made that tape longer for the next try. */
GridFault grid_launch(GridMachine *machine, GridProgram *program, const gradyn_launch *launch,
                      const GridArray *arrays);

#endif
