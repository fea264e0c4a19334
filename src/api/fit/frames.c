/* Reads a caller's labelled frames, and says which one is at fault. */
#include "api/fit/frames.h"

#include <math.h>

#include "base/cancel.h"
#include "base/structs.h"

gradyn_status frames_take(gradyn_frames *frames, const gradyn_frames *given, const char *role,
                          gradyn_error *error) {
    if (!given) return fail(error, GRADYN_BAD_ARGUMENT, "%s are NULL", role);
    gradyn_status status = STRUCT_READ(gradyn_frames, first, frames, given, error);
    if (status) return status;
    if (!frames->name) frames->name = role;
    if (!frames->count)
        return fail(error, GRADYN_BAD_ARGUMENT, "there are no frames in %.400s", frames->name);
    return frames->read ? GRADYN_OK : fail(error, GRADYN_BAD_ARGUMENT, "the `read` of %s is NULL", role);
}

static gradyn_status name_frame(const gradyn_frames *frames, size_t index, gradyn_status status,
                                gradyn_error *error) {
    if (!error) return status;
    gradyn_error cause = *error;
    return fail(error, status, "%.400s, frame %zu: %s", frames->name, frames->first + index, cause.message);
}

gradyn_status frames_blame(const gradyn_frames *frames, size_t index, gradyn_status status,
                           gradyn_error *error) {
    bool is_at_fault = status == GRADYN_BAD_STRUCTURE || status == GRADYN_NOT_FINITE;
    return is_at_fault ? name_frame(frames, index, status, error) : status;
}

static gradyn_status check_frame(const gradyn_labelled *frame, gradyn_error *error) {
    const gradyn_structure *structure = &frame->structure;
    if (!structure->atoms) return fail(error, GRADYN_BAD_STRUCTURE, "it has no atoms");
    if (!structure->numbers || !structure->positions)
        return fail(error, GRADYN_BAD_ARGUMENT, "its numbers or positions are NULL");
    if (!frame->energy && !frame->forces && !frame->stress)
        return fail(error, GRADYN_BAD_STRUCTURE, "it has no label: no energy, forces or stress");
    for (size_t atom = 0; atom < structure->atoms; atom++)
        if (!gradyn_element_symbol(structure->numbers[atom]))
            return fail(error, GRADYN_BAD_STRUCTURE,
                        "atom %zu has the atomic number %d, which is no element's", atom,
                        (int)structure->numbers[atom]);
    if (frame->energy && !isfinite(*frame->energy))
        return fail(error, GRADYN_BAD_STRUCTURE, "its energy is not finite");
    for (size_t i = 0; frame->forces && i < 3 * structure->atoms; i++)
        if (!isfinite(frame->forces[i]))
            return fail(error, GRADYN_BAD_STRUCTURE, "the force on atom %zu is not finite", i / 3);
    for (size_t i = 0; frame->stress && i < 9; i++)
        if (!isfinite(frame->stress[i])) return fail(error, GRADYN_BAD_STRUCTURE, "its stress is not finite");
    return GRADYN_OK;
}

gradyn_status frames_read(const gradyn_frames *frames, size_t index, gradyn_labelled *frame,
                          gradyn_error *error) {
    *frame =
        (gradyn_labelled){.struct_size = sizeof *frame, .structure.struct_size = sizeof frame->structure};
    gradyn_status status = frames->read(frames->context, index, frame)
                               ? fail(error, GRADYN_IO_ERROR, "it cannot be read")
                               : check_frame(frame, error);
    /* A reader may have copied a whole struct of its own over this one. */
    frame->struct_size = sizeof *frame;
    frame->structure.struct_size = sizeof frame->structure;
    return status ? name_frame(frames, index, status, error) : GRADYN_OK;
}

static void hash_reals(Sha256 *hash, const double *values, size_t count) {
    sha256_add(hash, &(uint64_t){values ? count : 0}, sizeof(uint64_t));
    if (values) sha256_add(hash, values, count * sizeof *values);
}

static void hash_frame(Sha256 *hash, const gradyn_labelled *frame) {
    const gradyn_structure *structure = &frame->structure;
    hash_reals(hash, structure->positions, 3 * structure->atoms);
    sha256_add(hash, structure->numbers, structure->atoms * sizeof *structure->numbers);
    sha256_add(hash, structure->cell, sizeof structure->cell);
    sha256_add(hash, structure->periodic, sizeof structure->periodic);
    hash_reals(hash, frame->energy, 1);
    hash_reals(hash, frame->forces, 3 * structure->atoms);
    hash_reals(hash, frame->stress, 9);
    hash_reals(hash, frame->charge, 1);
    hash_reals(hash, frame->spin, 1);
}

gradyn_status frames_survey(const gradyn_frames *frames, const gradyn_cancel *cancel, FrameSurvey *survey,
                            gradyn_error *error) {
    *survey = (FrameSurvey){0};
    Sha256 hash;
    sha256_begin(&hash);
    for (size_t index = 0; index < frames->count; index++) {
        gradyn_labelled frame;
        gradyn_status status = cancel_check(cancel, error);
        if (status || (status = frames_read(frames, index, &frame, error))) return status;
        hash_frame(&hash, &frame);
        survey->has_energy |= frame.energy != NULL;
        survey->has_forces |= frame.forces != NULL;
        survey->has_stress |= frame.stress != NULL;
        if (!survey->first_charged && frame.charge && *frame.charge != 0) survey->first_charged = index + 1;
        if (!survey->first_with_spin && frame.spin && *frame.spin != 0 && *frame.spin != 1)
            survey->first_with_spin = index + 1;
        for (size_t atom = 0; atom < frame.structure.atoms; atom++) {
            size_t *first = &survey->first_with[frame.structure.numbers[atom]];
            if (!*first) *first = index + 1;
        }
    }
    sha256_end(&hash, survey->digest);
    return GRADYN_OK;
}
