/* Distilling: a small model for one system, which learns from a larger one. */
#ifndef GRADYN_DISTILL_H
#define GRADYN_DISTILL_H

#include "fit.h"

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __cplusplus
}
#endif

#endif
