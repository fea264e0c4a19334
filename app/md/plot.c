/* Draws panels of lines over one axis of time, and below them what the run has gathered. No text of the
 * user's reaches the picture. */
#include "md/plot.h"

#include "support/chart.h"

#include <math.h>

/* Pixels. */
enum { WIDTH = 860, LEFT = 96, RIGHT = WIDTH - 28, TOP = 66, PANEL = 160, GAP = 42, LABEL = 24 };
enum { MOST_CURVES = CHART_COLOURS };

typedef struct {
    const char *title;
    Series first, last;
} Panel;

static const Panel panels[] = {{"Energy (eV)", SERIES_POTENTIAL, SERIES_TOTAL},
                               {"Temperature (K)", SERIES_TEMPERATURE, SERIES_TEMPERATURE},
                               {"Pressure (GPa)", SERIES_PRESSURE, SERIES_PRESSURE},
                               {"Volume (Å³)", SERIES_VOLUME, SERIES_VOLUME}};

/* The colours stay apart for the colour-blind. */
static const struct {
    const char *name, *colour;
} lines[SERIES_COUNT] = {{"potential", "#0072b2"},
                         {"total", "#222222"},
                         {"temperature", "#d55e00"},
                         {"pressure", "#009e73"},
                         {"volume", "#b0578d"}};

static Axis fit_axis(const History *history, const Panel *panel, int top) {
    double low = INFINITY, high = -INFINITY;
    for (size_t i = 0, count = history_samples(history); i < count; i++) {
        for (Series series = panel->first; series <= panel->last; series++) {
            low = fmin(low, history->samples[i][series]);
            high = fmax(high, history->samples[i][series]);
        }
    }
    /* A flat line needs a range too, and one that labels can tell apart. */
    double margin = fmax(0.06 * (high - low), 1e-7 * fmax(fabs(low), 10));
    return chart_axis(low - margin, high + margin, 6, top + PANEL, top);
}

static void write_panel(FILE *stream, const History *history, const Panel *panel, Axis time, double spacing,
                        int top) {
    Axis axis = fit_axis(history, panel, top);
    chart_box(stream, time, axis, panel->title);
    for (Series series = panel->first; series <= panel->last; series++) {
        if (panel->first != panel->last)
            fprintf(stream, "<text x='%d' y='%d' text-anchor='end' fill='%s'>— %s</text>\n",
                    RIGHT - 64 * (int)(panel->last - series), top - 7, lines[series].colour,
                    lines[series].name);
        fprintf(
            stream,
            "<polyline id='%s' fill='none' stroke='%s' stroke-width='1.2' stroke-linejoin='round' points='",
            lines[series].name, lines[series].colour);
        for (size_t i = 0, count = history_samples(history); i < count; i++)
            fprintf(stream, "%s%.1f,%.1f", i ? " " : "", chart_place(time, (double)i * spacing),
                    chart_place(axis, history->samples[i][series]));
        fputs("'/>\n", stream);
    }
}

/* Lines over one axis that starts at 0. */
typedef struct {
    const char *id, *title, *label;
    size_t count, points;
    char names[MOST_CURVES][ANALYSIS_NAME_SIZE];
    double across[ANALYSIS_BINS], up[MOST_CURVES][ANALYSIS_BINS];
} Curves;

_Static_assert((int)ANALYSIS_LAGS <= (int)ANALYSIS_BINS, "a curve has room for every lag");

static void write_curves(FILE *stream, const Curves *curves, int top) {
    double highest = 1e-9;
    for (size_t i = 0; i < curves->count * curves->points; i++)
        highest = fmax(highest, curves->up[i / curves->points][i % curves->points]);
    Axis across = chart_axis(0, curves->across[curves->points - 1], 10, LEFT, RIGHT);
    Axis up = chart_axis(0, 1.06 * highest, 6, top + PANEL, top);
    chart_box(stream, across, up, curves->title);
    for (size_t curve = 0; curve < curves->count; curve++) {
        fprintf(stream, "<text x='%d' y='%d' text-anchor='end' fill='%s'>— %s</text>\n",
                RIGHT - 60 * (int)(curves->count - 1 - curve), top - 7, chart_colours[curve],
                curves->names[curve]);
        fprintf(stream, "<polyline id='%s-%s' fill='none' stroke='%s' stroke-width='1.2' points='",
                curves->id, curves->names[curve], chart_colours[curve]);
        for (size_t i = 0; i < curves->points; i++)
            fprintf(stream, "%s%.1f,%.1f", i ? " " : "", chart_place(across, curves->across[i]),
                    chart_place(up, curves->up[curve][i]));
        fputs("'/>\n", stream);
    }
    chart_label(stream, across, up.from, curves->label);
}

static void write_displacements(FILE *stream, const Analysis *analysis, int top) {
    Curves curves = {.id = "msd", .title = "MSD (Å²)", .label = "Lag (ps)"};
    for (; curves.count < analysis->element_count && curves.count < MOST_CURVES; curves.count++) {
        snprintf(curves.names[curves.count], ANALYSIS_NAME_SIZE, "%s",
                 gradyn_element_symbol(analysis->elements[curves.count]));
        curves.points = diffusion_curve(analysis, curves.count, curves.across, curves.up[curves.count]);
    }
    for (size_t i = 0; i < curves.points; i++) curves.across[i] /= 1000;
    write_curves(stream, &curves, top);
}

/* With more couples of elements than colours, it draws that of all atoms together. */
static void write_distributions(FILE *stream, const Analysis *analysis, int top) {
    Curves curves = {.id = "rdf", .title = "g(r)", .label = "Distance (Å)", .points = ANALYSIS_BINS};
    size_t couples = radial_couples(analysis);
    radial_distances(analysis, curves.across);
    for (size_t couple = couples <= MOST_CURVES ? 0 : couples; couple < couples || !curves.count;
         couple++, curves.count++)
        radial_curve(analysis, couple, curves.names[curves.count], curves.up[curves.count]);
    write_curves(stream, &curves, top);
}

void plot_write(FILE *stream, const History *history, const Analysis *analysis, const Options *options) {
    static const char *const names[] = {[GRADYN_NVE] = "NVE", [GRADYN_NVT] = "NVT", [GRADYN_NPT] = "NPT"};
    bool has_volume = history->samples[0][SERIES_VOLUME] > 0;
    int count = options->ensemble == GRADYN_NPT ? 4 : has_volume ? 3 : 2;
    bool has_msd = analysis->diffusion.samples > 1, has_rdf = analysis->radial.samples > 0;
    int below = TOP + count * (PANEL + GAP), height = below + (has_msd + has_rdf) * (LABEL + PANEL + GAP) + 4;
    size_t atoms = analysis->frame->atoms;
    double steps = fmax((double)history->step, 1);
    bool in_ps = steps * options->timestep >= 1000;
    double timestep = in_ps ? options->timestep / 1000 : options->timestep;

    chart_begin(stream, WIDTH, height);
    fprintf(stream,
            "<text x='%d' y='28' font-size='16'>%s dynamics of %zu atom%s, in steps of %g fs</text>\n", LEFT,
            names[options->ensemble], atoms, atoms == 1 ? "" : "s", options->timestep);
    Axis time = chart_axis(0, steps * timestep, 10, LEFT, RIGHT);
    for (int i = 0; i < count; i++)
        write_panel(stream, history, &panels[i], time, (double)history_stride(history) * timestep,
                    TOP + i * (PANEL + GAP));
    chart_label(stream, time, below - GAP, in_ps ? "Time (ps)" : "Time (fs)");
    if (has_msd) write_displacements(stream, analysis, below + LABEL);
    if (has_rdf) write_distributions(stream, analysis, below + LABEL + has_msd * (LABEL + PANEL + GAP));
    fputs("</svg>\n", stream);
}
