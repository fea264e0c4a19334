/* Draws a panel of losses, and one for the error of each kind of label, over the epochs. */
#include "fit/curves.h"

#include "fit/scores.h"
#include "support/chart.h"

#include <math.h>

/* Pixels. */
enum { WIDTH = 860, LEFT = 96, RIGHT = WIDTH - 28, TOP = 66, PANEL = 160, GAP = 42 };
enum { MOST_POINTS = 1000 };

/* The errors of the labels come first, under the numbers of their kinds. */
enum { CURVE_TRAINING = LABEL_COUNT, CURVE_VALIDATION };

typedef struct {
    const gradyn_epoch *epochs;
    size_t count, best;
    Axis across;
} LearningChart;

/* Not finite where there is nothing to draw. */
static double height_of(const gradyn_epoch *epoch, int curve) {
    if (curve >= LABEL_COUNT) return log10(curve == CURVE_TRAINING ? epoch->loss : epoch->validation_loss);
    return log10(scores_errors(&epoch->scores, (LabelKind)curve).rmse * scores_styles[curve].error_scale);
}

/* Over less than a factor of twenty, ticks at powers of ten would be too few, so the axis is linear. */
static Axis fit_axis(const LearningChart *chart, int first, int last, int top) {
    double low = INFINITY, high = -INFINITY;
    for (size_t i = 0; i < chart->count; i++) {
        for (int curve = first; curve <= last; curve++) {
            double height = height_of(&chart->epochs[i], curve);
            if (isfinite(height)) low = fmin(low, height), high = fmax(high, height);
        }
    }
    if (low > high) low = high = 0;
    if (high - low < 1.3) return chart_axis(0, 1.06 * pow(10, high), 6, top + PANEL, top);
    Axis axis = chart_axis(floor(low), ceil(high), 6, top + PANEL, top);
    axis.tick = fmax(axis.tick, 1);
    axis.is_logarithmic = true;
    return axis;
}

static void write_panel(FILE *stream, const LearningChart *chart, int first, int last, const char *title,
                        int top) {
    Axis up = fit_axis(chart, first, last, top);
    chart_box(stream, chart->across, up, title);
    fprintf(stream, "<path d='M%.1f %dv%d' stroke='#222222' stroke-dasharray='3'/>\n",
            chart_place(chart->across, (double)chart->best), top, PANEL);
    for (int curve = first; curve <= last; curve++) {
        const char *colour = chart_colours[curve == CURVE_TRAINING];
        const char *name = curve < LABEL_COUNT       ? scores_styles[curve].name
                           : curve == CURVE_TRAINING ? "training"
                                                     : "validation";
        if (first != last)
            fprintf(stream, "<text x='%d' y='%d' text-anchor='end' fill='%s'>— %s</text>\n",
                    RIGHT - 90 * (last - curve), top - 7, colour, name);
        fprintf(stream, "<polyline id='%s' fill='none' stroke='%s' stroke-width='1.5' points='", name,
                colour);
        for (size_t i = 0; i < chart->count; i += chart->count / MOST_POINTS + 1) {
            double height = height_of(&chart->epochs[i], curve);
            if (isfinite(height))
                fprintf(stream, "%.1f,%.1f ", chart_place(chart->across, (double)i),
                        chart_place(up, up.is_logarithmic ? height : pow(10, height)));
        }
        fputs("'/>\n", stream);
    }
}

void curves_write(FILE *stream, const gradyn_epoch *epochs, size_t count, size_t best) {
    LearningChart chart = {epochs, count, best, chart_axis(0, fmax((double)count - 1, 1), 10, LEFT, RIGHT)};
    chart.across.tick = fmax(chart.across.tick, 1);
    int panels = 1, top = TOP;
    for (LabelKind kind = 0; kind < LABEL_COUNT; kind++)
        panels += scores_errors(&epochs->scores, kind).frames > 0;
    chart_begin(stream, WIDTH, TOP + panels * (PANEL + GAP) + 4);
    fprintf(stream,
            "<text x='%d' y='28' font-size='16'>A fit of %zu epoch%s, whose best is epoch %zu</text>\n", LEFT,
            count - 1, count == 2 ? "" : "s", best);
    write_panel(stream, &chart, CURVE_TRAINING, CURVE_VALIDATION, "Loss", top);
    for (int kind = 0; kind < LABEL_COUNT; kind++) {
        if (!scores_errors(&epochs->scores, (LabelKind)kind).frames) continue;
        char title[64];
        snprintf(title, sizeof title, "RMSE of the %s (%s)", scores_styles[kind].name,
                 scores_styles[kind].error_unit);
        write_panel(stream, &chart, kind, kind, title, top += PANEL + GAP);
    }
    chart_label(stream, chart.across, top + PANEL, "Epoch");
    fputs("</svg>\n", stream);
}
