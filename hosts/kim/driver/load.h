/* Loads a portable model from its two parameter files: the settings, and the model file. */
#ifndef HOSTS_KIM_LOAD_H
#define HOSTS_KIM_LOAD_H

#include "gradyn.h"

#include <stdbool.h>

typedef struct {
    gradyn_model *model; /* Compiled for a halo. The caller frees it, even after a failure. */
    gradyn_model_info info;
    int threads;
} Loaded;

bool load_model(const char *settings_path, const char *model_path, Loaded *loaded, gradyn_error *error);

#endif
