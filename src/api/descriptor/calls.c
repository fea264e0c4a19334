/* A descriptor's calls: passing between the caller's arrays and those of a slice. */
#include <math.h>
#include <string.h>

#include "api/descriptor/descriptor.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "base/structs.h"

typedef struct {
    gradyn_descriptor *descriptor;
    SliceCall kind;
    double *features; /* By row: the values, their tangents or cotangents, or the dense Jacobian. */
    gradyn_descriptor_variation variation;
} DescriptorCall;

static gradyn_status check_finite(const DescriptorCall *call, const double *numbers, size_t count,
                                  gradyn_error *error) {
    for (size_t i = 0; i < count; i++)
        if (!isfinite(numbers[i]))
            return fail(error, GRADYN_NOT_FINITE, "the descriptor's %s are not finite%s",
                        call->kind.mode == DERIVE_NONE ? "values" : "derivatives",
                        call->descriptor->g4 + call->descriptor->g5
                            ? ": a lambda outside [-1, 1] can cause this"
                            : "");
    return GRADYN_OK;
}

/* A pair of the slice, with the places of its atoms among the positions and of its structure's strain. */
typedef struct {
    const DescriptorRow *row;
    const double *vector;
    size_t from, to, strain;
} SlicePair;

static SlicePair pair_of(const gradyn_descriptor *descriptor, size_t number) {
    const DescriptorRows *rows = &descriptor->rows;
    size_t pair = descriptor->slice.first_pair + number;
    const DescriptorRow *row = descriptor_row(descriptor, (size_t)((const int32_t *)rows->owners.data)[pair]);
    return (SlicePair){row, (const double *)rows->vectors.data + 3 * pair, 3 * (size_t)row->atom,
                       3 * (size_t)((const int32_t *)rows->neighbors.data)[pair], 9 * (size_t)row->structure};
}

/* The tangent of each pair's vector, from the tangents of the positions and the strain. */
static void seed_vectors(const gradyn_descriptor *descriptor, const gradyn_descriptor_variation *tangents) {
    double(*changes)[3] = (double(*)[3])descriptor->slice.changes;
    const double *positions = tangents->positions;
    for (size_t i = 0; i < (size_t)descriptor->slice.pairs; i++) {
        SlicePair pair = pair_of(descriptor, i);
        for (size_t axis = 0; axis < 3; axis++) {
            double change = positions ? positions[pair.to + axis] - positions[pair.from + axis] : 0;
            for (size_t k = 0; tangents->strain && k < 3; k++)
                change += pair.vector[k] * tangents->strain[pair.strain + 3 * k + axis];
            changes[i][axis] = change;
        }
    }
}

static void seed_settings(const gradyn_descriptor *descriptor, const double *tangents) {
    double *changes = descriptor->setting_changes;
    const double *slopes = descriptor->slopes;
    size_t count = descriptor->parameter_count;
    for (size_t i = 0; i < descriptor->setting_count; i++)
        changes[i] = i < count ? tangents[i] : slopes[i - count] * tangents[0];
}

/* Copies the slice's features from the places where its chain has them, or with `back` to there. */
static void move_features(const gradyn_descriptor *descriptor, double *features, bool back) {
    const Slice *slice = &descriptor->slice;
    const uint32_t *places = descriptor->places;
    size_t count = (size_t)descriptor->features, width = slice->output_length / (size_t)slice->rows;
    if (back) memset(slice->output, 0, slice->output_length * sizeof *slice->output);
    for (double *own = slice->output; own < slice->output + slice->output_length;
         own += width, features += count)
        if (back)
            for (size_t i = 0; i < count; i++) own[places[i]] = features[i];
        else
            for (size_t i = 0; i < count; i++) features[i] = own[places[i]];
}

/* For the values or their tangents. */
static gradyn_status run_forward(const DescriptorCall *call, gradyn_error *error) {
    gradyn_descriptor *descriptor = call->descriptor;
    const Slice *slice = &descriptor->slice;
    size_t features = (size_t)descriptor->features;
    double *results = call->features + slice->first_row * features,
           *output = descriptor->places ? slice->output : results;
    if (!descriptor->places) memset(output, 0, slice->output_length * sizeof *output);
    if (call->kind.by_vectors) seed_vectors(descriptor, &call->variation);
    if (call->kind.by_settings) seed_settings(descriptor, call->variation.parameters);
    gradyn_status status = slice_run(descriptor, call->kind, output, error);
    if (status) return status;
    if (descriptor->places) move_features(descriptor, results, false);
    return check_finite(call, results, (size_t)slice->rows * features, error);
}

/* The transpose of seed_vectors: from the gradient by the vectors to those by the positions and the
 * strain. */
static void collect_vectors(const gradyn_descriptor *descriptor,
                            const gradyn_descriptor_variation *gradients) {
    double(*changes)[3] = (double(*)[3])descriptor->slice.changes;
    for (size_t i = 0; i < (size_t)descriptor->slice.pairs; i++) {
        SlicePair pair = pair_of(descriptor, i);
        for (size_t axis = 0; gradients->positions && axis < 3; axis++) {
            gradients->positions[pair.to + axis] += changes[i][axis];
            gradients->positions[pair.from + axis] -= changes[i][axis];
        }
        for (size_t k = 0; gradients->strain && k < 9; k++)
            gradients->strain[pair.strain + k] += pair.vector[k / 3] * changes[i][k % 3];
    }
}

static void collect_settings(const gradyn_descriptor *descriptor, double *gradients) {
    const double *changes = descriptor->setting_changes, *slopes = descriptor->slopes;
    size_t count = descriptor->parameter_count;
    for (size_t i = 0; i < count; i++) gradients[i] += changes[i];
    for (size_t i = count; i < descriptor->setting_count; i++) gradients[0] += slopes[i - count] * changes[i];
}

static gradyn_status run_reverse(const DescriptorCall *call, gradyn_error *error) {
    gradyn_descriptor *descriptor = call->descriptor;
    const Slice *slice = &descriptor->slice;
    double *cotangents = call->features + slice->first_row * (size_t)descriptor->features;
    if (descriptor->places) move_features(descriptor, cotangents, true);
    gradyn_status status =
        slice_run(descriptor, call->kind, descriptor->places ? slice->output : cotangents, error);
    if (!status && call->kind.by_vectors)
        status = check_finite(call, slice->changes, 3 * (size_t)slice->pairs, error);
    if (!status && call->kind.by_settings)
        status = check_finite(call, descriptor->setting_changes, descriptor->setting_count, error);
    if (status) return status;
    collect_vectors(descriptor, &call->variation);
    if (call->kind.by_settings) collect_settings(descriptor, call->variation.parameters);
    return GRADYN_OK;
}

static void collect_shares(const DescriptorCall *call, size_t axis) {
    const gradyn_descriptor *descriptor = call->descriptor;
    size_t features = (size_t)descriptor->features;
    const Slice *slice = &descriptor->slice;
    for (size_t i = 0; i < (size_t)slice->pairs; i++) {
        const double *share = slice->output + (axis * (size_t)slice->pairs + i) * features;
        if (!call->features) {
            memcpy((double *)descriptor->by_vectors.data + (3 * (slice->first_pair + i) + axis) * features,
                   share, features * sizeof *share);
            continue;
        }
        SlicePair pair = pair_of(descriptor, i);
        size_t own = 3 * (size_t)pair.row->first_atom;
        double *by_atoms = call->features + (3 * pair.row->first_dense + axis) * features;
        for (size_t k = 0; k < features; k++) by_atoms[(pair.to - own) * features + k] += share[k];
        for (size_t k = 0; k < features; k++) by_atoms[(pair.from - own) * features + k] -= share[k];
    }
}

/* Direction d moves every vector along axis d. */
static gradyn_status run_jacobian(const DescriptorCall *call, gradyn_error *error) {
    const Slice *slice = &call->descriptor->slice;
    size_t length = 3 * (size_t)slice->pairs;
    for (size_t i = 0; i < 3 * length; i++) slice->changes[i] = i % 3 == i / length;
    gradyn_status status = slice_run(call->descriptor, call->kind, slice->output, error);
    if (!status)
        status = check_finite(call, slice->output, length * (size_t)call->descriptor->features, error);
    for (size_t axis = 0; !status && axis < 3; axis++) collect_shares(call, axis);
    return status;
}

static gradyn_status settle(gradyn_descriptor *descriptor, const double *parameters, double *reach,
                            gradyn_error *error) {
    for (size_t i = 0; i < descriptor->parameter_count; i++)
        if (!isfinite(parameters[i]))
            return fail(error, GRADYN_BAD_ARGUMENT, "parameter %zu is %g", i, parameters[i]);
    memcpy(descriptor->settings, parameters, descriptor->parameter_count * sizeof *parameters);
    return descriptor->method->settle(descriptor, reach, error);
}

/* Clears what the slices add into, and makes room for what the descriptor keeps. */
static gradyn_status prepare_results(const DescriptorCall *call, gradyn_error *error) {
    gradyn_descriptor *descriptor = call->descriptor;
    const gradyn_descriptor_variation *gradients = &call->variation;
    const DescriptorRows *rows = &descriptor->rows;
    if (rows->count && !call->features && call->kind.chain == CHAIN_VALUES)
        return fail(error, GRADYN_BAD_ARGUMENT, "the array of features is NULL");
    if (call->kind.mode == DERIVE_REVERSE) {
        if (gradients->positions) memset(gradients->positions, 0, rows->atoms * sizeof(double[3]));
        if (gradients->strain) memset(gradients->strain, 0, rows->structures * sizeof(double[9]));
        if (gradients->parameters)
            memset(gradients->parameters, 0, descriptor->parameter_count * sizeof(double));
    }
    if (call->kind.chain != CHAIN_SHARES) return GRADYN_OK;
    size_t row = (size_t)descriptor->features * sizeof(double[3]);
    if (!call->features)
        return block_reserve(&descriptor->by_vectors, rows->pairs, row, &descriptor->tally, error);
    memset(call->features, 0, rows->dense * row);
    return GRADYN_OK;
}

static gradyn_status run_slices(const DescriptorCall *call, gradyn_error *error) {
    gradyn_descriptor *descriptor = call->descriptor;
    gradyn_status status = prepare_results(call, error);
    for (size_t first = 0; !status && first < descriptor->rows.count; first += (size_t)descriptor->slice.rows)
        if (!(status = slice_take(descriptor, call->kind.chain, first, error)))
            status = call->kind.chain == CHAIN_SHARES    ? run_jacobian(call, error)
                     : call->kind.mode == DERIVE_REVERSE ? run_reverse(call, error)
                                                         : run_forward(call, error);
    return status;
}

static gradyn_status perform(DescriptorCall *call, const gradyn_descriptor_list *given,
                             const double *parameters, gradyn_error *error) {
    if (!call->descriptor || !parameters)
        return fail(error, GRADYN_BAD_ARGUMENT, "the descriptor or its parameters are NULL");
    gradyn_descriptor_list list = {0};
    gradyn_status status = STRUCT_READ(gradyn_descriptor_list, centers, &list, given, error);
    if (status) return status;
    fenv_t host = float_mode_enter();
    double reach = 0;
    status = settle(call->descriptor, parameters, &reach, error);
    if (!status) status = descriptor_find_rows(call->descriptor, &list, reach, error);
    if (!status) status = run_slices(call, error);
    float_mode_leave(host);
    return status;
}

static gradyn_status read_variation(DescriptorCall *call, const gradyn_descriptor_variation *given,
                                    gradyn_error *error) {
    gradyn_status status =
        STRUCT_READ(gradyn_descriptor_variation, parameters, &call->variation, given, error);
    call->kind.by_vectors = call->variation.positions || call->variation.strain;
    call->kind.by_settings = call->variation.parameters;
    return status;
}

gradyn_status gradyn_descriptor_evaluate_list(gradyn_descriptor *descriptor,
                                              const gradyn_descriptor_list *list, const double *parameters,
                                              double *values, gradyn_error *error) {
    DescriptorCall call = {descriptor, .features = values};
    return perform(&call, list, parameters, error);
}

gradyn_status gradyn_descriptor_jvp_list(gradyn_descriptor *descriptor, const gradyn_descriptor_list *list,
                                         const double *parameters,
                                         const gradyn_descriptor_variation *tangents, double *value_tangents,
                                         gradyn_error *error) {
    DescriptorCall call = {descriptor, {.mode = DERIVE_FORWARD}, .features = value_tangents};
    gradyn_status status = read_variation(&call, tangents, error);
    return status ? status : perform(&call, list, parameters, error);
}

gradyn_status gradyn_descriptor_vjp_list(gradyn_descriptor *descriptor, const gradyn_descriptor_list *list,
                                         const double *parameters, const double *cotangents,
                                         const gradyn_descriptor_variation *gradients, gradyn_error *error) {
    DescriptorCall call = {descriptor, {.mode = DERIVE_REVERSE}, .features = (double *)cotangents};
    gradyn_status status = read_variation(&call, gradients, error);
    return status ? status : perform(&call, list, parameters, error);
}

gradyn_status gradyn_descriptor_jacobian_list(gradyn_descriptor *descriptor,
                                              const gradyn_descriptor_list *list, const double *parameters,
                                              gradyn_descriptor_derivatives *derivatives,
                                              gradyn_error *error) {
    gradyn_descriptor_derivatives ours;
    gradyn_status status = STRUCT_READ(gradyn_descriptor_derivatives, by_vectors, &ours, derivatives, error);
    DescriptorCall call = {
        descriptor, {CHAIN_SHARES, DERIVE_FORWARD, .by_vectors = true}, .features = ours.dense};
    if (!status) status = perform(&call, list, parameters, error);
    if (status || ours.dense) return status;
    const DescriptorRows *rows = &descriptor->rows;
    ours = (gradyn_descriptor_derivatives){.pairs = rows->pairs,
                                           .centers = rows->centers.data,
                                           .neighbors = rows->neighbors.data,
                                           .vectors = rows->vectors.data,
                                           .by_vectors = descriptor->by_vectors.data,
                                           .rows = rows->owners.data};
    return STRUCT_WRITE(gradyn_descriptor_derivatives, by_vectors, derivatives, &ours, error);
}

#define LIST_OF_ONE(structure)                                                                               \
    (&(gradyn_descriptor_list){sizeof(gradyn_descriptor_list), 1, .structures = &(structure)})

gradyn_status gradyn_descriptor_evaluate(gradyn_descriptor *descriptor, const gradyn_structure *structure,
                                         const double *parameters, double *values, gradyn_error *error) {
    return gradyn_descriptor_evaluate_list(descriptor, LIST_OF_ONE(structure), parameters, values, error);
}

gradyn_status gradyn_descriptor_jvp(gradyn_descriptor *descriptor, const gradyn_structure *structure,
                                    const double *parameters, const gradyn_descriptor_variation *tangents,
                                    double *value_tangents, gradyn_error *error) {
    return gradyn_descriptor_jvp_list(descriptor, LIST_OF_ONE(structure), parameters, tangents,
                                      value_tangents, error);
}

gradyn_status gradyn_descriptor_vjp(gradyn_descriptor *descriptor, const gradyn_structure *structure,
                                    const double *parameters, const double *cotangents,
                                    const gradyn_descriptor_variation *gradients, gradyn_error *error) {
    return gradyn_descriptor_vjp_list(descriptor, LIST_OF_ONE(structure), parameters, cotangents, gradients,
                                      error);
}

gradyn_status gradyn_descriptor_jacobian(gradyn_descriptor *descriptor, const gradyn_structure *structure,
                                         const double *parameters, gradyn_descriptor_derivatives *derivatives,
                                         gradyn_error *error) {
    return gradyn_descriptor_jacobian_list(descriptor, LIST_OF_ONE(structure), parameters, derivatives,
                                           error);
}
