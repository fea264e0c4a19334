/* The processor's part in a cache key. */
#ifndef DEVICE_CC_TARGET_H
#define DEVICE_CC_TARGET_H

#include "base/sha256.h"

/* Adds all that a compiler may learn from this processor when it builds for "native". */
void cc_identify_target(Sha256 *key);

#endif
