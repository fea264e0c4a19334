/* Prints a model's errors against labels, in the units that users see. */
#ifndef APP_FIT_SCORES_H
#define APP_FIT_SCORES_H

#include "fit/labels.h"
#include "support/json.h"

/* How one kind of label is shown. */
typedef struct {
    const char *name;       /* As in the keys of JSON. */
    const char *title;      /* With the unit of JSON and of parity plots, */
    double scale;           /* which this turns the library's into. */
    const char *error_unit; /* That of tables, */
    double error_scale;     /* likewise. */
} LabelStyle;

extern const LabelStyle scores_styles[LABEL_COUNT];

gradyn_errors scores_errors(const gradyn_score_row *row, LabelKind kind);

/* Adds `frames`, `atoms`, and for each label its `_frames`, `_rmse` and `_mae`. */
void scores_print_json(Json *json, const gradyn_score_row *row);

/* The two lines that head a table's columns of errors. `first` and `second` head the caller's own. */
void scores_print_heads(const char *first, const char *second);
/* Those columns, with no end of line. */
void scores_print_columns(const gradyn_score_row *row);

#endif
