/* Prints a model's errors against labels, as JSON or as columns of a table. */
#include "fit/scores.h"

#include "support/units.h"

const LabelStyle scores_styles[LABEL_COUNT] = {
    [LABEL_ENERGY] = {"energy", "Energy (eV/atom)", 1, "meV/atom", 1000},
    [LABEL_FORCES] = {"force", "Force (eV/Å)", 1, "meV/Å", 1000},
    [LABEL_STRESS] = {"stress", "Stress (GPa)", GIGAPASCALS_PER_UNIT, "GPa", GIGAPASCALS_PER_UNIT}};

gradyn_errors scores_errors(const gradyn_score_row *row, LabelKind kind) {
    return kind == LABEL_ENERGY ? row->energy : kind == LABEL_FORCES ? row->force : row->stress;
}

void scores_print_json(Json *json, const gradyn_score_row *row) {
    json_count(json, "frames", row->frames);
    json_count(json, "atoms", row->atoms);
    for (LabelKind kind = 0; kind < LABEL_COUNT; kind++) {
        const LabelStyle *style = &scores_styles[kind];
        gradyn_errors errors = scores_errors(row, kind);
        char key[32];
        snprintf(key, sizeof key, "%s_frames", style->name);
        json_count(json, key, errors.frames);
        snprintf(key, sizeof key, "%s_rmse", style->name);
        json_real(json, key, errors.rmse * style->scale);
        snprintf(key, sizeof key, "%s_mae", style->name);
        json_real(json, key, errors.mae * style->scale);
    }
}

void scores_print_heads(const char *first, const char *second) {
    printf("%s     energy (meV/atom)         force (meV/Å)          stress (GPa)\n%s", first, second);
    for (LabelKind kind = 0; kind < LABEL_COUNT; kind++) printf(" %10s %10s", "RMSE", "MAE");
    putchar('\n');
}

void scores_print_columns(const gradyn_score_row *row) {
    for (LabelKind kind = 0; kind < LABEL_COUNT; kind++) {
        gradyn_errors errors = scores_errors(row, kind);
        double scale = scores_styles[kind].error_scale;
        if (errors.frames)
            printf(" %10.4g %10.4g", errors.rmse * scale, errors.mae * scale);
        else
            printf(" %10s %10s", "-", "-");
    }
}
