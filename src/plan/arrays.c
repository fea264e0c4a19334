/* Evaluating the formulas for the sizes of an array program. */
#include "plan/arrays.h"

bool sizes_evaluate(const SizeStep *steps, size_t count, int64_t *values) {
    bool overflows = false;
    for (size_t i = 0; i < count; i++) {
        const SizeStep *step = &steps[i];
        if (step->op == SIZE_CONSTANT) values[i] = step->constant;
        if (step->op == SIZE_CONSTANT || step->op == SIZE_SYMBOL) continue;
        int64_t a = values[step->a], b = values[step->b];
        switch (step->op) {
        case SIZE_ADD: overflows |= __builtin_add_overflow(a, b, &values[i]); break;
        case SIZE_MUL: overflows |= __builtin_mul_overflow(a, b, &values[i]); break;
        case SIZE_DIV: values[i] = !b ? -1 : b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b; break;
        case SIZE_REM: values[i] = !b ? a : b == -1 ? 0 : a % b; break;
        case SIZE_MAX_OF: values[i] = a > b ? a : b; break;
        case SIZE_MIN_OF: values[i] = a < b ? a : b; break;
        case SIZE_LESS: values[i] = a < b; break;
        default: values[i] = a == b; break;
        }
    }
    return !overflows;
}
