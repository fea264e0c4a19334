/* Runs an array program on any device: see plan/arrays.h. */
#ifndef RUNTIME_ARRAYS_MACHINE_H
#define RUNTIME_ARRAYS_MACHINE_H

#include "plan/arrays.h"
#include "runtime/device.h"

/* The host's memory for calls, which programs may share. All zero is empty. */
typedef struct {
    Tally tally;
    Block heap, words, staging;
} ArrayMachine;

/* In the type that kernels store it in. */
typedef struct {
    const void *data;
    size_t bytes;
} ArrayData;

typedef struct {
    const Device *device;
    DeviceState *state;
    int64_t *symbols; /* The sizes of the inputs. The call fills in the measures. */
    const ArrayData *inputs;
    size_t input_count;
    ArrayData *outputs; /* Set by the call. They last until the machine's next. */
    /* By buffer, and zero at first: the bytes that measures have asked for. It is kept from call to call. */
    size_t *room;
    uint32_t fault; /* Set if the sizes fail a demand, and the outputs are then not. */
} ArrayCall;

gradyn_status machine_run(ArrayMachine *machine, ArrayCall *call, gradyn_error *error);
void machine_clear(ArrayMachine *machine);

#endif
