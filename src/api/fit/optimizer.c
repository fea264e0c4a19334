/* Adam, by Kingma and Ba (2015). A step reads the gradient once for its length, and then makes one pass. */
#include "api/fit/optimizer.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/float_mode.h"

static const double mean_decay = 0.9, square_decay = 0.999, epsilon = 1e-8;
static const double warm_up = 0.05, last_rate = 0.01;
/* The square of a longer gradient might not fit a float. */
static const double longest_gradient = 1e18;

gradyn_status optimizer_create(Optimizer *optimizer, size_t count, gradyn_error *error) {
    *optimizer = (Optimizer){.count = count,
                             .weights = calloc(count + 1, sizeof(double)),
                             .average = calloc(count + 1, sizeof(double)),
                             .mean = calloc(count + 1, sizeof(float)),
                             .square = calloc(count + 1, sizeof(float)),
                             .gradient = calloc(count + 1, sizeof(double))};
    if (optimizer->weights && optimizer->average && optimizer->mean && optimizer->square &&
        optimizer->gradient)
        return GRADYN_OK;
    return fail(error, GRADYN_NO_MEMORY, "out of memory for the optimizer of %zu weights", count);
}

void optimizer_free(Optimizer *optimizer) {
    free(optimizer->weights);
    free(optimizer->average);
    free(optimizer->mean);
    free(optimizer->square);
    free(optimizer->gradient);
    *optimizer = (Optimizer){0};
}

/* Four sums, so that no addition waits for the one before it. */
static double length_of(const double *values, size_t count) {
    double sums[4] = {0};
    size_t at = 0;
    for (; at + 4 <= count; at += 4)
        for (size_t lane = 0; lane < 4; lane++) sums[lane] += values[at + lane] * values[at + lane];
    for (; at < count; at++) sums[0] += values[at] * values[at];
    return sqrt(sums[0] + sums[1] + sums[2] + sums[3]);
}

gradyn_status optimizer_step(Optimizer *optimizer, OptimizerStep step, gradyn_error *error) {
    double length = length_of(optimizer->gradient, optimizer->count);
    if (!isfinite(length)) return fail(error, GRADYN_NOT_FINITE, "the gradient is not finite");
    double clip = step.clip > 0 ? fmin(step.clip, longest_gradient) : longest_gradient;
    double scale = length > clip ? clip / length : 1, time = (double)++optimizer->steps;
    /* The moments start at zero, which makes them too small at first. The rate and epsilon make up for it. */
    double root = sqrt(1 - pow(square_decay, time)), rate = step.rate * root / (1 - pow(mean_decay, time));
    float least = (float)(epsilon * root);
    double kept = fmin(step.averaging, (time - 1) / (time + 8));

    double *restrict weights = optimizer->weights, *restrict average = optimizer->average;
    float *restrict mean = optimizer->mean, *restrict square = optimizer->square;
    const double *restrict gradient = optimizer->gradient;
    /* The moments of a weight that no batch uses decay into subnormal numbers, which are slow. */
    unsigned mode = float_mode_flush();
    for (size_t i = 0, count = optimizer->count; i < count; i++) {
        float slope = (float)(scale * gradient[i]);
        mean[i] += (float)(1 - mean_decay) * (slope - mean[i]);
        square[i] += (float)(1 - square_decay) * (slope * slope - square[i]);
        weights[i] -= rate * (mean[i] / (sqrtf(square[i]) + least));
        average[i] = weights[i] + kept * (average[i] - weights[i]);
    }
    float_mode_restore(mode);
    return GRADYN_OK;
}

double optimizer_schedule(double done) {
    if (done < warm_up) return done / warm_up;
    double angle = M_PI * fmin((done - warm_up) / (1 - warm_up), 1);
    return last_rate + (1 - last_rate) * 0.5 * (1 + cos(angle));
}
