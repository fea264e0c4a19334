/* A loaded model. */
#ifndef API_MODEL_H
#define API_MODEL_H

#include "device/device.h"

struct gradyn_model {
    const Device *device;
    Plan *plan;
    Loaded *loaded;
    bool from_cache;
    int32_t species[LAST_ELEMENT + 1]; /* By atomic number. -1 for an element that the model lacks. */
};

/* Takes over the plan, even if it fails. */
gradyn_status model_from_plan(const Device *device, Plan *plan, gradyn_model **model, gradyn_error *error);

#endif
