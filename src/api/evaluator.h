/* An evaluator. */
#ifndef API_EVALUATOR_H
#define API_EVALUATOR_H

#include "api/model.h"
#include "base/block.h"

struct gradyn_evaluator {
    const gradyn_model *model;
    Workspace *workspace;
    Block by_system; /* Stands in for the arrays by system that a caller leaves NULL. */
    Tally tally;
};

#endif
