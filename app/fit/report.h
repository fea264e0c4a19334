/* Shows a fit as it goes: a line for each epoch, the progress line and the plot. */
#ifndef APP_FIT_REPORT_H
#define APP_FIT_REPORT_H

#include "support/buffer.h"
#include "support/console.h"
#include "support/options.h"

/* Set `options` and `progress`, and zero the rest. */
typedef struct {
    const Options *options;
    Progress progress;
    double last_shown, last_plot; /* By console_clock. */
    Buffer epochs;                /* Array of gradyn_epoch. Empty until the fit has begun. */
    size_t best, steps;
} FitReport;

/* The `progress` of gradyn_fit_options, with a FitReport as its context. */
void fit_report_observe(void *context, const gradyn_fit_progress *progress);

/* Writes the plot, if there is one and the fit has begun. */
bool fit_report_plot(const FitReport *report, Failure *failure);
/* Says which epoch has been written. */
void fit_report_summary(const FitReport *report);

#endif
