/* The public functions of a motion, and its memory. */
#include "api/motion/motion.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/float_mode.h"
#include "base/structs.h"

enum { ARRAYS = 11 };
/* Fewer atoms than this are not worth waking a CPU's thread for. */
enum { SMALLEST_PART = 512 };

static const size_t scalar = sizeof(double), vector = 3 * sizeof(double), matrix = 9 * sizeof(double);

typedef struct {
    Memory *memory;
    size_t bytes;
} MotionArray;

static void list_arrays(gradyn_motion *motion, MotionArray arrays[ARRAYS]) {
    size_t atoms = motion->atoms;
    *arrays++ = (MotionArray){&motion->numbers, atoms * sizeof(int32_t)};
    *arrays++ = (MotionArray){&motion->mobilities, atoms * scalar};
    *arrays++ = (MotionArray){&motion->freedom, motion->constrained ? atoms * matrix : matrix};
    for (int side = 0; side < 2; side++) {
        Moment *moment = side ? &motion->next : &motion->now;
        *arrays++ = (MotionArray){&moment->positions, atoms * vector};
        *arrays++ = (MotionArray){&moment->velocities, atoms * vector};
        *arrays++ = (MotionArray){&moment->forces, atoms * vector};
        *arrays++ = (MotionArray){&moment->energies, atoms * scalar};
    }
}

static gradyn_status reserve(gradyn_motion *motion, MotionArray array, gradyn_error *error) {
    if (motion->gpu.state)
        queue_reserve(&motion->gpu.state->queue, array.memory, array.bytes, 1);
    else if (!(array.memory->handle = malloc(array.bytes)))
        return fail(error, GRADYN_NO_MEMORY, "out of memory for the motion of %zu atoms", motion->atoms);
    return motion_wait(motion, error);
}

static gradyn_status put(gradyn_motion *motion, Memory to, const void *from, size_t bytes,
                         gradyn_error *error) {
    if (motion->gpu.state)
        queue_upload(&motion->gpu.state->queue, to, from, bytes);
    else
        memcpy(to.handle, from, bytes);
    return motion_wait(motion, error);
}

static void get(gradyn_motion *motion, void *to, Memory from, size_t bytes_by_atom) {
    if (!to) return;
    if (motion->gpu.state)
        queue_download(&motion->gpu.state->queue, to, from, motion->atoms * bytes_by_atom);
    else
        memcpy(to, from.handle, motion->atoms * bytes_by_atom);
}

void gradyn_motion_free(gradyn_motion *motion) {
    if (!motion) return;
    MotionArray arrays[ARRAYS];
    list_arrays(motion, arrays);
    GpuState *gpu = motion->gpu.state;
    motion_wait(motion, NULL);
    if (gpu) motion_gpu_close(motion);
    for (int i = 0; i < ARRAYS; i++)
        gpu ? queue_release(&gpu->queue, arrays[i].memory) : free(arrays[i].memory->handle);
    free(motion);
}

static gradyn_status enter(gradyn_motion *motion, const gradyn_motion_state *state, gradyn_error *error) {
    Moment *next = &motion->next;
    next->step = state->step;
    memcpy(next->cell, state->cell, sizeof next->cell);
    next->strain_rate = state->strain_rate;
    memcpy(next->strain_rates, state->strain_rates, sizeof next->strain_rates);
    next->heat = state->heat;
    size_t bytes = motion->atoms * vector;
    gradyn_status status = put(motion, next->positions, state->positions, bytes, error);
    if (!status) status = put(motion, next->velocities, state->velocities, bytes, error);
    return status ? status : motion_enter(motion, error);
}

/* `scratch` has four numbers for each atom. */
static gradyn_status set_up(gradyn_motion *motion, const gradyn_structure *structure,
                            const gradyn_motion_options *options, double *scratch, gradyn_error *error) {
    size_t atoms = motion->atoms;
    gradyn_motion_state first = {.positions = (double *)structure->positions, .velocities = scratch + atoms};
    memcpy(first.cell, structure->cell, sizeof first.cell);
    gradyn_status status =
        motion_prepare(motion, options, structure->numbers, scratch, first.velocities, error);
    if (!status && options->ensemble == GRADYN_NPT)
        status = motion_prepare_piston(motion, structure, options->freedom, error);
    if (!status && motion->gpu.state) motion_gpu_open(motion);
    MotionArray arrays[ARRAYS];
    list_arrays(motion, arrays);
    for (int i = 0; !status && i < ARRAYS; i++) status = reserve(motion, arrays[i], error);
    if (!status) status = put(motion, motion->numbers, structure->numbers, atoms * sizeof(int32_t), error);
    if (!status) status = put(motion, motion->mobilities, scratch, atoms * scalar, error);
    if (!status && motion->constrained)
        status = put(motion, motion->freedom, options->freedom, atoms * matrix, error);
    return status ? status : enter(motion, &first, error);
}

static gradyn_status create(gradyn_evaluator *evaluator, const gradyn_structure *structure,
                            gradyn_motion_options options, gradyn_motion **result, gradyn_error *error) {
    gradyn_status status = motion_check_options(&options, structure, error);
    if (status) return status;
    gradyn_motion *motion = calloc(1, sizeof *motion);
    if (!motion) return fail(error, GRADYN_NO_MEMORY, "out of memory for a motion");
    motion->evaluator = evaluator;
    if (evaluator->model->device->driver) motion->gpu.state = (GpuState *)evaluator->workspace;
    size_t part = motion->gpu.state ? GPU_GROUP : SMALLEST_PART;
    motion->parts = size_min((structure->atoms + part - 1) / part, MOTION_PARTS);
    motion->options = options;
    motion->options.masses = motion->options.velocities = motion->options.freedom = NULL;
    motion->atoms = structure->atoms;
    memcpy(motion->periodic, structure->periodic, sizeof motion->periodic);
    double *scratch = malloc(motion->atoms * (scalar + vector));
    status = scratch ? set_up(motion, structure, &options, scratch, error)
                     : fail(error, GRADYN_NO_MEMORY, "out of memory for %zu velocities", motion->atoms);
    free(scratch);
    if (status)
        gradyn_motion_free(motion);
    else
        *result = motion;
    return status;
}

gradyn_status gradyn_motion_create(gradyn_evaluator *evaluator, const gradyn_structure *their_structure,
                                   const gradyn_motion_options *their_options, gradyn_motion **result,
                                   gradyn_error *error) {
    if (!evaluator || !result) return fail(error, GRADYN_BAD_ARGUMENT, "the evaluator or the motion is NULL");
    *result = NULL;
    gradyn_structure structure;
    gradyn_motion_options options;
    gradyn_status status = STRUCT_READ(gradyn_structure, periodic, &structure, their_structure, error);
    if (!status) status = STRUCT_READ(gradyn_motion_options, freedom, &options, their_options, error);
    if (status) return status;
    fenv_t host = float_mode_enter();
    status = create(evaluator, &structure, options, result, error);
    float_mode_leave(host);
    return status;
}

gradyn_status gradyn_motion_advance(gradyn_motion *motion, uint64_t steps, gradyn_error *error) {
    if (!motion) return fail(error, GRADYN_BAD_ARGUMENT, "the motion is NULL");
    gradyn_status status = GRADYN_OK;
    fenv_t host = float_mode_enter();
    for (; !status && steps; steps--) status = motion_step(motion, error);
    float_mode_leave(host);
    return status;
}

static gradyn_status take_state(const gradyn_motion *motion, gradyn_motion_state *ours,
                                const gradyn_motion_state *theirs, gradyn_error *error) {
    gradyn_status status = STRUCT_READ(gradyn_motion_state, stress, ours, theirs, error);
    return status || motion ? status : fail(error, GRADYN_BAD_ARGUMENT, "the motion is NULL");
}

gradyn_status gradyn_motion_read(gradyn_motion *motion, gradyn_motion_state *theirs, gradyn_error *error) {
    gradyn_motion_state state;
    gradyn_status status = take_state(motion, &state, theirs, error);
    if (status) return status;
    get(motion, state.positions, motion->now.positions, vector);
    get(motion, state.velocities, motion->now.velocities, vector);
    get(motion, state.forces, motion->now.forces, vector);
    get(motion, state.energies, motion->now.energies, scalar);
    bool copies = state.positions || state.velocities || state.forces || state.energies;
    if (copies && (status = motion_wait(motion, error))) return status;
    fenv_t host = float_mode_enter();
    motion_measure(motion, &state);
    float_mode_leave(host);
    return STRUCT_WRITE(gradyn_motion_state, stress, theirs, &state, error);
}

gradyn_status gradyn_motion_restore(gradyn_motion *motion, const gradyn_motion_state *theirs,
                                    gradyn_error *error) {
    gradyn_motion_state state;
    gradyn_status status = take_state(motion, &state, theirs, error);
    if (status) return status;
    if (!state.positions || !state.velocities)
        return fail(error, GRADYN_BAD_ARGUMENT, "the positions or the velocities are NULL");
    bool is_finite = isfinite(state.strain_rate) && isfinite(state.heat);
    for (int i = 0; i < 9; i++) is_finite &= isfinite(state.strain_rates[i / 3][i % 3]) != 0;
    if (!is_finite) return fail(error, GRADYN_BAD_ARGUMENT, "the strain rate or the heat is not finite");
    fenv_t host = float_mode_enter();
    status = motion_check_velocities(state.velocities, motion->atoms, error);
    if (!status) status = enter(motion, &state, error);
    float_mode_leave(host);
    return status;
}
