/* Compiling a row program as a model, and comparing it with the interpreter. */
#include "compiler/diff/diff.h"
#include "jit/jit.h"

#include "support/compiled_program.h"

#include <stdlib.h>

void compiled_require(const Device *device) {
    const char *only = getenv("GRADYN_TEST_DEVICE");
    int count = 0;
    if ((only && strcmp(only, device->name) != 0) || device->count(device, &count, NULL) || !count) skip();
}

Compiled compiled_create(Bench *bench, Value energies, Build build) {
    return compiled_create_with(bench, energies, build, (Extras){0});
}

Settings compiled_settings(Bench *bench, Build build, Extras extras) {
    const Device *device = build.device;
    gradyn_error error;
    DeviceFacts *facts = NEW(bench->arena, DeviceFacts, 1);
    if (device->probe(device, 0, facts, &error)) fail_msg("%s", error.message);
    Settings settings = {.device = device,
                         .arch = facts->arch,
                         .target = compile_target(device, NULL, build.precision),
                         .exact = build.exact,
                         .hessians = extras.hessians,
                         .halo = extras.halo,
                         .dump = getenv("GRADYN_DUMP")};
    if (build.vector_bytes) {
        settings.target.lanes = build.vector_bytes / settings.target.real_size;
        settings.target.registers = build.vector_bytes == 64 ? 32 : 16;
        settings.target.running_sums = settings.target.registers - WORKING_REGISTERS;
    }
    return settings;
}

Imported compiled_import(Bench *bench, Value energies) {
    Imported imported = {.potential = bench->potential,
                         .energies = energies,
                         .cutoff = ROW_CUTOFF,
                         .element_count = ROW_ELEMENTS};
    memcpy(imported.elements, row_elements, sizeof row_elements);
    const uint32_t *uses = ir_count_uses(bench->graph, bench->arena, &energies, 1);
    if (uses[bench->potential.first.id] || uses[bench->potential.second.id])
        imported.triplet_cutoff = ROW_TRIPLET_CUTOFF;
    return imported;
}

Compiled compiled_create_with(Bench *bench, Value energies, Build build, Extras extras) {
    Settings settings = compiled_settings(bench, build, extras);
    Imported imported = compiled_import(bench, energies);
    gradyn_error error;
    Compiled compiled = {.model = calloc(1, sizeof(gradyn_model))};
    gradyn_evaluator_options options = {.struct_size = sizeof options, .threads = 2};
    if (executable_load(compiled.model, &(Choice){.device = build.device},
                        compile_potential(&settings, &imported), &error) ||
        gradyn_evaluator_create(compiled.model, &options, &compiled.evaluator, &error))
        fail_msg("seed %llu: %s", (unsigned long long)bench->seed, error.message);
    return compiled;
}

void compiled_free(Compiled compiled) {
    gradyn_evaluator_free(compiled.evaluator);
    gradyn_model_free(compiled.model);
}

gradyn_pair_list compiled_list(const Rows *rows) {
    return (gradyn_pair_list){sizeof(gradyn_pair_list),
                              rows->atoms,
                              rows->numbers,
                              rows->pairs,
                              rows->centers,
                              rows->neighbors,
                              rows->vectors,
                              0};
}

Outcome compiled_evaluate(Bench *bench, Compiled compiled, const Rows *rows, const char *subject) {
    Outcome outcome = {
        NEW(bench->arena, double, rows->atoms), NEW(bench->arena, double, 3 * rows->atoms), {0}};
    gradyn_pair_list list = compiled_list(rows);
    gradyn_result result = {
        .struct_size = sizeof result, .energies = outcome.energies, .forces = outcome.forces};
    gradyn_error error;
    if (gradyn_evaluate_pairs(compiled.evaluator, &list, &result, &error))
        fail_msg("%s: %s", subject, error.message);
    assert_int_equal(result.pairs, rows->pairs);
    memcpy(outcome.virial, result.virial, sizeof outcome.virial);
    return outcome;
}

Outcome outcome_interpret(Bench *bench, Value energies, const Rows *rows) {
    Value results[4] = {energies};
    diff_gradient(bench->graph, energies, bench->potential.vector, results + 1, 3);
    Binding binding = rows_binding(rows);
    double **values = ir_interpret(bench->graph, bench->arena, &binding, results, COUNT_OF(results));
    Outcome outcome = {
        NEW(bench->arena, double, rows->atoms), NEW(bench->arena, double, 3 * rows->atoms), {0}};
    for (size_t atom = 0; atom < rows->atoms; atom++)
        outcome.energies[atom] = values[0][ir_node(bench->graph, energies)->domain ? atom : 0];
    for (size_t pair = 0; pair < rows->pairs; pair++)
        for (size_t b = 0; b < 3; b++) {
            double slope = values[1 + b][ir_node(bench->graph, results[1 + b])->domain ? pair : 0];
            outcome.forces[3 * (size_t)rows->centers[pair] + b] += slope;
            outcome.forces[3 * (size_t)rows->neighbors[pair] + b] -= slope;
            for (size_t a = 0; a < 3; a++) {
                outcome.virial[3 * a + b] -= rows->vectors[3 * pair + a] * slope / 2;
                outcome.virial[3 * b + a] -= rows->vectors[3 * pair + a] * slope / 2;
            }
        }
    return outcome;
}
