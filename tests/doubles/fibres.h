/* Runs the threads of a launch in turn on one host thread, switching between them at barriers. */
#ifndef DOUBLES_FIBRES_H
#define DOUBLES_FIBRES_H

#include <stdbool.h>

#include "doubles/module.h"

enum { FIBRES_MOST_THREADS = 256 };

/* One launch at a time. Returns false if the threads of a group did not reach the same barrier. */
bool fibres_launch(const DoubleModule *module, const DoubleKernel *kernel, const unsigned long *arguments,
                   unsigned groups, unsigned threads, bool backwards);

#endif
