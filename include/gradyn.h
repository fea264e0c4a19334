/* gradyn: compiles an energy-only interatomic potential and evaluates it with its derivatives.
 *
 * Units are Å and eV. Every call that can fail returns a status and, if `error` is not NULL,
 * describes the failure there. The library never exits, aborts or prints.
 *
 * A struct that begins with `struct_size` may grow in later releases. Zero it and set that field:
 *
 *     gradyn_options options = {.struct_size = sizeof options};
 *
 * Zero is the default of every other field.
 *
 * A model is immutable and may be shared between threads. An evaluator belongs to one thread at a time.
 */
#ifndef GRADYN_H
#define GRADYN_H

#define GRADYN_VERSION "0.1.0"

#include "gradyn/base.h"
#include "gradyn/descriptor.h"
#include "gradyn/distill.h"
#include "gradyn/evaluator.h"
#include "gradyn/fit.h"
#include "gradyn/function.h"
#include "gradyn/kernel.h"
#include "gradyn/model.h"
#include "gradyn/motion.h"
#include "gradyn/trainer.h"

#endif
