/* Draws how a fit's loss and errors fall from epoch to epoch. */
#ifndef APP_FIT_CURVES_H
#define APP_FIT_CURVES_H

#include "gradyn.h"

#include <stdio.h>

/* Writes SVG. `epochs` begin with epoch 0. The caller checks the stream for errors. */
void curves_write(FILE *stream, const gradyn_epoch *epochs, size_t count, size_t best);

#endif
