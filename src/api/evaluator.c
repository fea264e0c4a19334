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
    Tally tally;
    Block species;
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
    block_free(&evaluator->species, &evaluator->tally);
    free(evaluator);
}

static gradyn_status find_species(gradyn_evaluator *evaluator, const int32_t *numbers, size_t atoms,
                                  gradyn_error *error) {
    if (atoms >= INT32_MAX)
        return fail(error, GRADYN_BAD_STRUCTURE, "%zu atoms are more than the limit of %d", atoms,
                    INT32_MAX - 1);
    if (atoms && !numbers) return fail(error, GRADYN_BAD_ARGUMENT, "the atomic numbers are NULL");
    gradyn_status status =
        block_reserve(&evaluator->species, atoms, sizeof(int32_t), &evaluator->tally, error);
    if (status) return status;
    int32_t *species = evaluator->species.data;
    for (size_t atom = 0; atom < atoms; atom++) {
        int32_t number = numbers[atom];
        if (number < 1 || number > LAST_ELEMENT)
            return fail(error, GRADYN_BAD_STRUCTURE, "atom %zu has the atomic number %d, which is no element",
                        atom, number);
        if ((species[atom] = evaluator->model->species[number]) < 0)
            return fail(error, GRADYN_BAD_STRUCTURE, "atom %zu is %s (%d), an element that the model lacks",
                        atom, gradyn_element_symbol(number), number);
    }
    return GRADYN_OK;
}

static gradyn_status run(gradyn_evaluator *evaluator, Job job, gradyn_result *theirs, gradyn_error *error) {
    if (!evaluator) return fail(error, GRADYN_BAD_ARGUMENT, "the evaluator is NULL");
    const size_t oldest = SIZE_THROUGH(gradyn_result, pairs);
    gradyn_result result;
    gradyn_status status = structs_read(&result, sizeof result, theirs, oldest, "gradyn_result", error);
    if (!status)
        status = job.structure ? find_species(evaluator, job.structure->numbers, job.structure->atoms, error)
                               : find_species(evaluator, job.list->numbers, job.list->atoms, error);
    job.species = evaluator->species.data;
    if (status || (status = evaluator->model->device->evaluate(evaluator->workspace, &job, &result, error)))
        return status;
    double volume = job.structure ? neighbors_volume(job.structure) : job.list->volume;
    result.has_stress = volume > 0;
    for (int a = 0; a < 3; a++)
        for (int b = 0; b < 3; b++)
            result.stress[a][b] = result.has_stress ? (0 - result.virial[a][b]) / volume : 0;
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
    return run(evaluator, (Job){.structure = &structure}, result, error);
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
    return run(evaluator, (Job){.list = &list}, result, error);
}

gradyn_status gradyn_evaluator_describe(const gradyn_evaluator *evaluator, gradyn_evaluator_info *info,
                                        gradyn_error *error) {
    if (!evaluator) return fail(error, GRADYN_BAD_ARGUMENT, "the evaluator is NULL");
    gradyn_evaluator_info ours = {0};
    evaluator->model->device->describe(evaluator->workspace, &ours);
    ours.peak_bytes += evaluator->tally.peak;
    return structs_write(info, &ours, sizeof ours, SIZE_THROUGH(gradyn_evaluator_info, searches),
                         "gradyn_evaluator_info", error);
}
