/* Calls a StableHLO function from C, as a user's program would, with one output and a first input of reals.
 *
 * Usage: call_function FILE DEVICE < cases > results. A case is each input, a tangent of the first and a
 * cotangent. A tensor is its rank and its extents, as int64, and then its data. The results are the value,
 * the jvp and the vjp of each case as float32, and last the number of compiles. */
#include <gradyn.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_INPUTS = 8, WORD = 4 };

static size_t entries(const gradyn_tensor *tensor) {
    size_t count = 1;
    for (size_t axis = 0; axis < tensor->rank; axis++) count *= (size_t)tensor->shape[axis];
    return count;
}

static gradyn_tensor with_memory(gradyn_tensor tensor) {
    tensor.data = malloc(WORD * entries(&tensor) + 1);
    if (!tensor.data) exit(2);
    return tensor;
}

static gradyn_tensor read_like(gradyn_tensor tensor) {
    int64_t rank;
    if (fread(&rank, sizeof rank, 1, stdin) != 1 ||
        fread(tensor.shape, sizeof rank, tensor.rank, stdin) != (size_t)rank)
        exit(2);
    tensor = with_memory(tensor);
    if (fread(tensor.data, WORD, entries(&tensor), stdin) != entries(&tensor)) exit(2);
    return tensor;
}

static gradyn_tensors one(const gradyn_tensor *tensor) { return (gradyn_tensors){tensor, 1}; }

static gradyn_status run_case(gradyn_function *function, const gradyn_function_info *info,
                              gradyn_error *error) {
    gradyn_tensor given[MOST_INPUTS] = {0}, output = {.name = "result0"};
    for (size_t i = 0; i < info->inputs.count; i++) given[i] = read_like(info->inputs.items[i]);
    gradyn_tensors inputs = {given, info->inputs.count};
    gradyn_tensor tangent = read_like(given[0]), cotangent = read_like(info->outputs.items[0]);
    gradyn_status status = gradyn_function_shape(function, inputs, &output, error);
    gradyn_tensor results[] = {with_memory(output), with_memory(output), with_memory(given[0])};
    if (!status) status = gradyn_function_run(function, inputs, one(&results[0]), error);
    if (!status) status = gradyn_function_jvp(function, inputs, one(&tangent), one(&results[1]), error);
    if (!status) status = gradyn_function_vjp(function, inputs, one(&cotangent), one(&results[2]), error);
    for (int i = 0; i < 3; i++) {
        fwrite(results[i].data, WORD, entries(&results[i]), stdout);
        free(results[i].data);
    }
    for (size_t i = 0; i < info->inputs.count; i++) free(given[i].data);
    free(tangent.data);
    free(cotangent.data);
    return status;
}

int main(int count, char **arguments) {
    if (count != 3) return 2;
    gradyn_options options = {.struct_size = sizeof options, .device = arguments[2]};
    gradyn_function_info info = {.struct_size = sizeof info};
    gradyn_function *function;
    gradyn_error error;
    gradyn_status status = gradyn_function_load(arguments[1], &options, NULL, &function, &error);
    if (!status) status = gradyn_function_describe(function, &info, &error);
    for (int next; !status && (next = getchar()) != EOF;) {
        ungetc(next, stdin);
        status = run_case(function, &info, &error);
    }
    if (!status) status = gradyn_function_describe(function, &info, &error);
    gradyn_function_free(function);
    if (status) return fprintf(stderr, "%s\n", error.message), 1;
    fwrite(&(float){(float)info.compiles}, WORD, 1, stdout);
    return 0;
}
