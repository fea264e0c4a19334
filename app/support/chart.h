/* Draws the frames of charts in SVG: axes, grids and titles. Texts go in as they are, so none may be a
 * user's. */
#ifndef APP_SUPPORT_CHART_H
#define APP_SUPPORT_CHART_H

#include "support/failure.h"

#include <stdio.h>

enum { CHART_COLOURS = 10 };

/* They stay apart for the colour-blind. */
extern const char *const chart_colours[CHART_COLOURS];

typedef struct {
    double low, high, tick;
    double from, to;     /* The pixels of `low` and `high`. */
    bool is_logarithmic; /* The values are logarithms to base 10, and the labels their powers. */
} Axis;

/* Ticks are 1, 2 or 5 times a power of ten, and there are up to `ticks` spaces between them. */
Axis chart_axis(double low, double high, int ticks, double from, double to);
/* The pixel of a value. */
double chart_place(Axis axis, double value);

/* Opens the picture. The caller writes the closing </svg>. */
void chart_begin(FILE *stream, int width, int height);
/* A panel's grid, border and title. */
void chart_box(FILE *stream, Axis across, Axis up, const char *title);
/* Names the axis across a panel whose lower edge is at `bottom`. */
void chart_label(FILE *stream, Axis across, double bottom, const char *label);

/* Refuses a --plot whose name promises another format. `path` may be NULL. */
bool chart_check_name(const char *path, Failure *failure);

#endif
