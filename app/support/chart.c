/* Draws the frames of charts in SVG. */
#include "support/chart.h"

#include "support/output.h"
#include "support/span.h"

#include <math.h>
#include <string.h>

const char *const chart_colours[CHART_COLOURS] = {"#0072b2", "#d55e00", "#009e73", "#b0578d", "#222222",
                                                  "#e69f00", "#56b4e9", "#882255", "#999933", "#777777"};

Axis chart_axis(double low, double high, int ticks, double from, double to) {
    double rough = (high - low) / ticks, power = pow(10, floor(log10(rough)));
    double tick = power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
    return (Axis){.low = low, .high = high, .tick = tick, .from = from, .to = to};
}

double chart_place(Axis axis, double value) {
    return axis.from + (value - axis.low) / (axis.high - axis.low) * (axis.to - axis.from);
}

void chart_begin(FILE *stream, int width, int height) {
    fprintf(stream,
            "<?xml version='1.0' encoding='UTF-8'?>\n"
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
            "font-family='sans-serif' font-size='12' fill='#222222'>\n"
            "<rect width='%d' height='%d' fill='white'/>\n",
            width, height, width, height, width, height);
}

/* The grid lines of one axis, with their labels. */
static void write_ticks(FILE *stream, Axis axis, Axis other, bool is_across) {
    double first = ceil(axis.low / axis.tick);
    for (int i = 0; i < 12 && (first + i) * axis.tick <= axis.high + 1e-6 * axis.tick; i++) {
        double value = (first + i) * axis.tick + 0, at = chart_place(axis, value);
        if (is_across)
            fprintf(stream,
                    "<path d='M%.1f %gv%g' stroke='#e4e4e4'/><text x='%.1f' y='%g' text-anchor='middle'>", at,
                    other.to, other.from - other.to, at, other.from + 15);
        else
            fprintf(stream,
                    "<path d='M%g %.1fH%g' stroke='#e4e4e4'/><text x='%g' y='%.1f' text-anchor='end'>",
                    other.from, at, other.to, other.from - 6, at + 4);
        if (axis.is_logarithmic)
            fprintf(stream, "%g</text>\n", pow(10, value));
        else
            fprintf(stream, "%.10g</text>\n", value);
    }
}

void chart_box(FILE *stream, Axis across, Axis up, const char *title) {
    write_ticks(stream, across, up, true);
    write_ticks(stream, up, across, false);
    fprintf(stream, "<rect x='%g' y='%g' width='%g' height='%g' fill='none' stroke='#777777'/>\n",
            across.from, up.to, across.to - across.from, up.from - up.to);
    fprintf(stream, "<text x='%g' y='%g' font-weight='bold'>%s</text>\n", across.from, up.to - 7, title);
}

void chart_label(FILE *stream, Axis across, double bottom, const char *label) {
    fprintf(stream, "<text x='%g' y='%g' text-anchor='middle' font-weight='bold'>%s</text>\n",
            (across.from + across.to) / 2, bottom + 34, label);
}

bool chart_check_name(const char *path, Failure *failure) {
    if (!path || output_is_stream(path)) return true;
    const char *dot = strrchr(path, '.');
    return (dot && span_equals_any_case(span_of(dot), ".svg")) ||
           FAIL_USAGE(failure, "--plot draws SVG, so '%s' must end in .svg", path);
}
