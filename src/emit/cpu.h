/* C source for the CPU's loop shape. */
#ifndef EMIT_CPU_H
#define EMIT_CPU_H

#include "emit/printer.h"

extern const Dialect emit_c_dialect;

typedef LIST(Text) Texts;

/* Sources that link into one library, whose `exports` list the schedules' kernels in order. */
Texts emit_cpu(const Emitter *emitter, Arena *arena, const Schedule *const *schedules, size_t count);

/* Each appends the definition of `name`, and whatever only it uses. */
void emit_cpu_loop(Text *text, Printer *printer, const char *name);
void emit_cpu_product(Text *text, const Emitter *emitter, const Schedule *schedule, const Kernel *kernel,
                      const char *name);

/* The vectors in a panel of packed weights: six rows of them leave some registers over. */
static inline uint32_t emit_cpu_panel(const Target *target) { return target->registers >= 32 ? 4 : 2; }

#endif
