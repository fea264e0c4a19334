/* Scoring a potential against labelled structures, and fitting it to them. */
#ifndef GRADYN_FIT_H
#define GRADYN_FIT_H

#include "trainer.h"

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __cplusplus
}
#endif

#endif
