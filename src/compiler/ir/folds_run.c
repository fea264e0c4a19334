/* Running the recorded folds, forwards for new weights and backwards for a gradient. */
#include <math.h>

#include "compiler/ir/ir.h"

static double dot(FoldProgram program, const PlanFold *step, const double *slots) {
    const uint32_t *strides = program.steps[step->args[2] - program.weights].args;
    double sum = 0;
    for (size_t i = 0; i < strides[0]; i++)
        sum += slots[step->args[0] + i * strides[1]] * slots[step->args[1] + i * strides[2]];
    return sum;
}

static void dot_back(FoldProgram program, const PlanFold *step, double gradient, const double *slots,
                     double *gradients) {
    const uint32_t *strides = program.steps[step->args[2] - program.weights].args;
    for (size_t i = 0, a = step->args[0], b = step->args[1]; i < strides[0];
         i++, a += strides[1], b += strides[2]) {
        gradients[a] += gradient * slots[b];
        gradients[b] += gradient * slots[a];
    }
}

void folds_run(FoldProgram program, double *slots) {
    double *result = slots + program.weights;
    for (const PlanFold *step = program.steps; step < program.steps + program.count; step++, result++) {
        const uint32_t *args = step->args;
        if (step->op == FOLD_MULTIPLY_ADD)
            *result = slots[args[0]] * slots[args[1]] + slots[args[2]];
        else if (step->op == FOLD_NUMBER)
            memcpy(result, &(uint64_t){(uint64_t)args[1] << 32 | args[0]}, sizeof *result);
        else if (step->op == FOLD_DOT)
            *result = dot(program, step, slots);
        else if (fold_reads_slots(step))
            *result =
                ir_evaluate(step->op - FOLD_ELEMENTWISE, slots[args[0]], slots[args[1]], slots[args[2]]);
    }
}

/* The slopes of y = op(a, b, c) by its arguments, which are zero to begin with. At kinks they follow diff.h.
 */
static void find_slopes(Op op, double a, double b, double y, double slopes[3]) {
    switch (op) {
    case OP_GUARDED_MUL: slopes[0] = b, slopes[1] = a; break;
    case OP_DIV: slopes[0] = 1 / b, slopes[1] = -y / b; break;
    case OP_POW: slopes[0] = b == 0 ? 0 : b * pow(a, b - 1), slopes[1] = y == 0 ? 0 : y * log(a); break;
    case OP_MAX: slopes[!(b < a)] = 1; break;
    case OP_MIN: slopes[!(a < b)] = 1; break;
    case OP_SELECT: slopes[a != 0 ? 1 : 2] = 1; break;
    case OP_ABS: *slopes = (a > 0) - (a < 0); break;
    case OP_SQRT: *slopes = y == 0 ? 0 : 0.5 / y; break;
    case OP_EXP: *slopes = y; break;
    case OP_LOG: *slopes = 1 / a; break;
    case OP_SIN: *slopes = cos(a); break;
    case OP_COS: *slopes = -sin(a); break;
    case OP_ACOS: *slopes = -1 / sqrt(1 - a * a); break;
    case OP_ATAN: *slopes = 1 / (1 + a * a); break;
    case OP_TANH: *slopes = 1 - y * y; break;
    case OP_ERF: *slopes = M_2_SQRTPI * exp(-a * a); break;
    case OP_SIGMOID: *slopes = y * (1 - y); break;
    case OP_SOFTPLUS: *slopes = ir_evaluate(OP_SIGMOID, a, 0, 0); break;
    default: break; /* Steps and comparisons. */
    }
}

void folds_run_back(FoldProgram program, const double *slots, double *gradients) {
    for (size_t i = program.count; i-- > 0;) {
        const PlanFold *step = &program.steps[i];
        double gradient = gradients[program.weights + i];
        if (!fold_reads_slots(step) || gradient == 0) continue;
        if (step->op == FOLD_DOT) {
            dot_back(program, step, gradient, slots, gradients);
            continue;
        }
        double a = slots[step->args[0]], b = slots[step->args[1]], slopes[3] = {b, a, 1};
        if (step->op != FOLD_MULTIPLY_ADD)
            find_slopes(step->op - FOLD_ELEMENTWISE, a, b, slots[program.weights + i],
                        memset(slopes, 0, sizeof slopes));
        for (int j = 0; j < 3; j++) gradients[step->args[j]] += gradient * slopes[j];
    }
}

double *folds_present(const Folds *folds, Arena *arena) {
    double *slots = NEW(arena, double, folds->weight_count + folds->steps.count);
    memcpy(slots, folds->weights, folds->weight_count * sizeof *slots);
    folds_run(folds_program(folds), slots);
    return slots;
}
