/* What a back end provides. It sees plans, and never the IR. */
#ifndef DEVICE_DEVICE_H
#define DEVICE_DEVICE_H

#include "device/cc.h"
#include "plan/plan.h"

/* A plan's code and constants, ready on the device; and an evaluator's work space there. */
typedef struct Loaded Loaded;
typedef struct Workspace Workspace;

/* One evaluation: of a structure, or else of a host's pair list. */
typedef struct {
    const int32_t *species;
    const gradyn_structure *structure;
    const gradyn_pair_list *list;
} Job;

typedef struct {
    const char *name;
    CcTarget (*target)(void);
    /* Adds to a cache key all that decides the machine code. */
    gradyn_status (*identify)(Sha256 *key, gradyn_error *error);
    /* As cc_build. */
    gradyn_status (*build)(const CcSource *sources, size_t count,
                           void (*progress)(void *context, size_t done, size_t count), void *context,
                           void **code, size_t *size, gradyn_error *error);
    /* The plan must outlive what is loaded, and that its work spaces. */
    gradyn_status (*load)(const Plan *plan, Loaded **loaded, gradyn_error *error);
    void (*unload)(Loaded *loaded);
    gradyn_status (*create)(const Loaded *loaded, const gradyn_evaluator_options *options,
                            Workspace **workspace, gradyn_error *error);
    void (*destroy)(Workspace *workspace);
    /* Fills all of the result but the stress. */
    gradyn_status (*evaluate)(Workspace *workspace, const Job *job, gradyn_result *result,
                              gradyn_error *error);
    void (*describe)(const Workspace *workspace, gradyn_evaluator_info *info);
} Device;

extern const Device device_cpu;

#endif
