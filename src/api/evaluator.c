/* Evaluators: checking a call, and passing it to the device. */
#include <math.h>
#include <stdlib.h>

#include "api/model.h"
#include "api/structs.h"
#include "base/error.h"
#include "neighbors/neighbors.h"

struct gradyn_evaluator {
    const gradyn_model *model;
    Workspace *workspace;
};

gradyn_status gradyn_evaluator_create(const gradyn_model *model, const gradyn_evaluator_options *given,
                                      gradyn_evaluator **result, gradyn_error *error) {
    if (!model || !result) return fail(error, GRADYN_BAD_ARGUMENT, "the model or the evaluator is NULL");
    *result = NULL;
    gradyn_evaluator_options options = {0};
    gradyn_status status = GRADYN_OK;
    if (given)
        status = structs_read(&options, sizeof options, given, SIZE_THROUGH(gradyn_evaluator_options, skin),
                              "gradyn_evaluator_options", error);
    if (status) return status;
    if (options.threads < 0 || !(options.skin >= 0 && isfinite(options.skin)))
        return fail(error, GRADYN_BAD_ARGUMENT,
                    "the threads (%d) and the skin (%g) must be finite and not negative", options.threads,
                    options.skin);
    gradyn_evaluator *evaluator = calloc(1, sizeof *evaluator);
    if (!evaluator) return fail(error, GRADYN_NO_MEMORY, "out of memory for an evaluator");
    evaluator->model = model;
    if ((status = model->device->create(model->loaded, &options, &evaluator->workspace, error)))
        free(evaluator);
    else
        *result = evaluator;
    return status;
}

void gradyn_evaluator_free(gradyn_evaluator *evaluator) {
    if (!evaluator) return;
    evaluator->model->device->destroy(evaluator->workspace);
    free(evaluator);
}

/* Evaluates one system, as a batch of one. */
static gradyn_status run(gradyn_evaluator *evaluator, Job job, size_t atoms, double volume,
                         gradyn_result *theirs, gradyn_error *error) {
    if (!evaluator) return fail(error, GRADYN_BAD_ARGUMENT, "the evaluator is NULL");
    if (atoms >= INT32_MAX)
        return fail(error, GRADYN_BAD_STRUCTURE, "%zu atoms are more than the limit of %d", atoms,
                    INT32_MAX - 1);
    if (atoms && !job.batch.numbers) return fail(error, GRADYN_BAD_ARGUMENT, "the atomic numbers are NULL");
    const size_t oldest = SIZE_THROUGH(gradyn_result, pairs), offsets[] = {0, atoms};
    gradyn_result result;
    gradyn_status status = structs_read(&result, sizeof result, theirs, oldest, "gradyn_result", error);
    if (status) return status;
    job.batch.systems = 1;
    job.batch.offsets = offsets;
    double virial[9];
    gradyn_batch_result all = {.energies = result.energies,
                               .forces = result.forces,
                               .virials = result.virials,
                               .energy = &result.energy,
                               .virial = virial,
                               .pairs = &result.pairs};
    if ((status = evaluator->model->device->evaluate(evaluator->workspace, &job, &all, error))) return status;
    result.has_stress = volume > 0;
    for (int i = 0; i < 9; i++) {
        result.virial[i / 3][i % 3] = virial[i];
        result.stress[i / 3][i % 3] = result.has_stress ? (0 - virial[i]) / volume : 0;
    }
    return structs_write(theirs, &result, sizeof result, oldest, "gradyn_result", error);
}

gradyn_status gradyn_evaluate(gradyn_evaluator *evaluator, const gradyn_structure *given,
                              gradyn_result *result, gradyn_error *error) {
    gradyn_structure structure;
    gradyn_status status = structs_read(&structure, sizeof structure, given,
                                        SIZE_THROUGH(gradyn_structure, periodic), "gradyn_structure", error);
    if (status) return status;
    if (structure.atoms && !structure.positions)
        return fail(error, GRADYN_BAD_ARGUMENT, "the positions are NULL");
    Job job = {.batch = {.cells = (const double *)structure.cell,
                         .periodic = structure.periodic,
                         .numbers = structure.numbers,
                         .positions = structure.positions}};
    return run(evaluator, job, structure.atoms, neighbors_volume(&structure), result, error);
}

gradyn_status gradyn_evaluate_pairs(gradyn_evaluator *evaluator, const gradyn_pair_list *given,
                                    gradyn_result *result, gradyn_error *error) {
    gradyn_pair_list list;
    gradyn_status status = structs_read(&list, sizeof list, given, SIZE_THROUGH(gradyn_pair_list, volume),
                                        "gradyn_pair_list", error);
    if (status) return status;
    if (list.pairs && !(list.centers && list.neighbors && list.vectors))
        return fail(error, GRADYN_BAD_ARGUMENT, "the centers, neighbors or vectors are NULL");
    if (!(list.volume >= 0 && isfinite(list.volume)))
        return fail(error, GRADYN_BAD_STRUCTURE, "%g is not a volume", list.volume);
    return run(evaluator, (Job){{.numbers = list.numbers}, &list}, list.atoms, list.volume, result, error);
}

gradyn_status gradyn_evaluator_describe(const gradyn_evaluator *evaluator, gradyn_evaluator_info *info,
                                        gradyn_error *error) {
    if (!evaluator) return fail(error, GRADYN_BAD_ARGUMENT, "the evaluator is NULL");
    gradyn_evaluator_info ours = {0};
    evaluator->model->device->describe(evaluator->workspace, &ours);
    return structs_write(info, &ours, sizeof ours, SIZE_THROUGH(gradyn_evaluator_info, searches),
                         "gradyn_evaluator_info", error);
}
