/* Draws a square panel for each kind of label, in which a perfect model would lie on the diagonal. */
#include "fit/parity.h"

#include "fit/scores.h"
#include "support/chart.h"
#include "support/checksum.h"

#include <math.h>

/* Pixels. */
enum { LEFT = 84, TOP = 66, SIDE = 300, RIGHT = 28, BELOW = 48, LINE = 15 };

/* Reservoir sampling, with a hash of the point's number in place of a random one. */
static void add_point(ParitySample *sample, ParityPoint point) {
    if (fabs(point.found - point.label) >= fabs(sample->worst.found - sample->worst.label))
        sample->worst = point;
    uint64_t place = sample->seen++;
    if (place >= PARITY_POINTS)
        place = (checksum_add(CHECKSUM_START, &place, sizeof place) >> 16) % sample->seen;
    if (place < PARITY_POINTS) sample->points[place] = point;
}

void parity_add(void *context, size_t index, const gradyn_labelled *frame, const gradyn_result *result) {
    (void)index;
    ParitySample *samples = ((Parity *)context)->samples;
    double atoms = (double)frame->structure.atoms, scale = scores_styles[LABEL_STRESS].scale;
    if (frame->energy)
        add_point(&samples[LABEL_ENERGY], (ParityPoint){*frame->energy / atoms, result->energy / atoms, 0});
    for (size_t i = 0; frame->forces && i < 3 * frame->structure.atoms; i++)
        add_point(&samples[LABEL_FORCES],
                  (ParityPoint){frame->forces[i], result->forces[i], frame->structure.numbers[i / 3]});
    for (size_t i = 0; frame->stress && i < 9; i++)
        if (i / 3 <= i % 3)
            add_point(&samples[LABEL_STRESS],
                      (ParityPoint){scale * frame->stress[i], scale * result->stress[i / 3][i % 3], 0});
}

/* Gives each element a colour and names it in a corner, unless there are more elements than colours. */
static void write_legend(FILE *stream, const gradyn_scores *scores, int left,
                         int colours[GRADYN_ELEMENT_SLOTS]) {
    int count = 0, shown = 0;
    for (int32_t number = 0; number < GRADYN_ELEMENT_SLOTS; number++)
        count += scores->elements[number].force.frames > 0;
    for (int32_t number = 0; count <= CHART_COLOURS && number < GRADYN_ELEMENT_SLOTS; number++) {
        if (!scores->elements[number].force.frames) continue;
        colours[number] = shown++;
        fprintf(stream, "<text x='%d' y='%d' fill='%s'>● %s</text>\n", left + SIDE - 38,
                TOP + SIDE - 8 - LINE * (count - shown), chart_colours[colours[number]],
                gradyn_element_symbol(number));
    }
}

static void write_panel(FILE *stream, const ParitySample *sample, LabelKind kind, const gradyn_scores *scores,
                        int left) {
    const LabelStyle *style = &scores_styles[kind];
    size_t count = sample->seen <= PARITY_POINTS ? sample->seen : PARITY_POINTS + 1;
    double low = INFINITY, high = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        ParityPoint point = i < PARITY_POINTS ? sample->points[i] : sample->worst;
        low = fmin(low, fmin(point.label, point.found));
        high = fmax(high, fmax(point.label, point.found));
    }
    double margin = fmax(0.06 * (high - low), 1e-5 * fmax(fabs(low), 10));
    Axis across = chart_axis(low - margin, high + margin, 5, left, left + SIDE), up = across;
    up.from = TOP + SIDE, up.to = TOP;
    chart_box(stream, across, up, style->title);
    chart_label(stream, across, up.from, "Label");
    fprintf(stream, "<path d='M%d %dl%d -%d' stroke='#777777'/>\n<g id='%s' fill-opacity='0.55'>\n", left,
            TOP + SIDE, SIDE, SIDE, style->name);
    int colours[GRADYN_ELEMENT_SLOTS] = {0};
    if (kind == LABEL_FORCES) write_legend(stream, scores, left, colours);
    for (size_t i = 0; i < count; i++) {
        ParityPoint point = i < PARITY_POINTS ? sample->points[i] : sample->worst;
        fprintf(stream, "<circle cx='%.1f' cy='%.1f' r='2' fill='%s'/>\n", chart_place(across, point.label),
                chart_place(up, point.found), chart_colours[colours[point.number]]);
    }
    fprintf(stream, "</g>\n<text x='%d' y='%d'>RMSE %.4g %s</text>\n", left + 8, TOP + 18,
            scores_errors(&scores->all, kind).rmse * style->error_scale, style->error_unit);
}

void parity_write(FILE *stream, const Parity *parity, const gradyn_scores *scores) {
    int panels = 0, drawn = 0;
    for (LabelKind kind = 0; kind < LABEL_COUNT; kind++) panels += parity->samples[kind].seen > 0;
    chart_begin(stream, panels * (LEFT + SIDE) + RIGHT, TOP + SIDE + BELOW);
    fprintf(stream, "<text x='%d' y='28' font-size='16'>The model against %zu labelled frame%s</text>\n",
            LEFT, scores->all.frames, scores->all.frames == 1 ? "" : "s");
    for (LabelKind kind = 0; kind < LABEL_COUNT; kind++)
        if (parity->samples[kind].seen)
            write_panel(stream, &parity->samples[kind], kind, scores, LEFT + drawn++ * (LEFT + SIDE));
    fputs("</svg>\n", stream);
}
