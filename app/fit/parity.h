/* Draws a model's results against their labels. */
#ifndef APP_FIT_PARITY_H
#define APP_FIT_PARITY_H

#include "fit/labels.h"

enum { PARITY_POINTS = 3000 };

typedef struct {
    double label, found;
    int32_t number; /* The element of a force's atom; else 0. */
} ParityPoint;

/* A sample of the points of one kind of label, and the worst of them, which a sample would likely miss. */
typedef struct {
    uint64_t seen;
    ParityPoint worst, points[PARITY_POINTS];
} ParitySample;

/* All zero is empty. */
typedef struct {
    ParitySample samples[LABEL_COUNT];
} Parity;

/* The `each` of gradyn_score_options, with a Parity as its context. */
void parity_add(void *context, size_t index, const gradyn_labelled *frame, const gradyn_result *result);

/* Writes SVG. The scores have rows by element. The caller checks the stream for errors. */
void parity_write(FILE *stream, const Parity *parity, const gradyn_scores *scores);

#endif
