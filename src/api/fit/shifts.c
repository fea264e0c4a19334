/* Solves the normal equations of the shifts through their eigenvectors, which Jacobi's rotations find. */
#include "api/fit/shifts.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#include "base/error.h"

enum { SLOTS = GRADYN_ELEMENT_SLOTS, MOST_SWEEPS = 50 };

/* An eigenvalue below this share of the trace is rounding: no frame tells of that direction. */
static const double least_eigenvalue = 1e-11;

typedef struct {
    double matrix[SLOTS][SLOTS], right[SLOTS];
    double vectors[SLOTS][SLOTS]; /* Rows. */
} NormalEquations;

static void add_frame(void *context, size_t index, const gradyn_labelled *frame,
                      const gradyn_result *result) {
    (void)index;
    if (!frame->energy) return;
    NormalEquations *equations = context;
    double counts[SLOTS] = {0}, atoms = (double)frame->structure.atoms;
    for (size_t atom = 0; atom < frame->structure.atoms; atom++) counts[frame->structure.numbers[atom]]++;
    for (size_t i = 0; i < SLOTS; i++) {
        if (counts[i] == 0) continue;
        equations->right[i] += counts[i] * (*frame->energy - result->energy) / (atoms * atoms);
        for (size_t j = 0; j < SLOTS; j++) equations->matrix[i][j] += counts[i] * counts[j] / (atoms * atoms);
    }
}

static void turn(double *a, double *b, double cosine, double sine) {
    double old = *a;
    *a = cosine * old - sine * *b;
    *b = sine * old + cosine * *b;
}

/* Rotates in the plane of two axes so that the item between them vanishes. */
static void rotate(NormalEquations *equations, size_t p, size_t q) {
    double(*matrix)[SLOTS] = equations->matrix;
    double angle = 0.5 * atan(2 * matrix[p][q] / (matrix[q][q] - matrix[p][p]));
    double cosine = cos(angle), sine = sin(angle);
    for (size_t i = 0; i < SLOTS; i++) turn(&matrix[i][p], &matrix[i][q], cosine, sine);
    for (size_t i = 0; i < SLOTS; i++) {
        turn(&matrix[p][i], &matrix[q][i], cosine, sine);
        turn(&equations->vectors[p][i], &equations->vectors[q][i], cosine, sine);
    }
    matrix[p][q] = matrix[q][p] = 0;
}

static void solve(NormalEquations *equations, double shifts[SLOTS]) {
    double trace = 0;
    for (size_t i = 0; i < SLOTS; i++) {
        trace += equations->matrix[i][i];
        equations->vectors[i][i] = 1;
        shifts[i] = 0;
    }
    bool has_rotated = true;
    for (int sweep = 0; has_rotated && sweep < MOST_SWEEPS; sweep++) {
        has_rotated = false;
        for (size_t p = 0; p < SLOTS; p++) {
            for (size_t q = p + 1; q < SLOTS; q++) {
                if (fabs(equations->matrix[p][q]) <= 1e-18 * trace) continue;
                rotate(equations, p, q);
                has_rotated = true;
            }
        }
    }
    for (size_t k = 0; k < SLOTS; k++) {
        double value = equations->matrix[k][k], along = 0;
        if (!(value > least_eigenvalue * trace)) continue;
        for (size_t i = 0; i < SLOTS; i++) along += equations->vectors[k][i] * equations->right[i];
        for (size_t i = 0; i < SLOTS; i++) shifts[i] += along / value * equations->vectors[k][i];
    }
}

gradyn_status shifts_find(Predictor predictor, ScoringJob job, double shifts[GRADYN_ELEMENT_SLOTS],
                          gradyn_error *error) {
    NormalEquations *equations = calloc(1, sizeof *equations);
    if (!equations) return fail(error, GRADYN_NO_MEMORY, "out of memory for the shifts");
    job.options = (gradyn_score_options){.each = add_frame, .context = equations};
    gradyn_status status = scoring_run(predictor, job, &(Scorecard){0}, error);
    if (!status) solve(equations, shifts);
    free(equations);
    return status;
}
