/* Prints a flow as C, for the CPU or a GPU. */
#ifndef COMPILER_EMIT_FLOW_H
#define COMPILER_EMIT_FLOW_H

#include "base/text.h"
#include "compiler/flow/flow.h"

/* With `checks`, which is for the CPU, the code tests every index and looks for races. `code` is set to what
 * the runtime must know of it. The flow has just been pruned. */
Text emit_flow(Flow *flow, bool for_gpu, bool checks, GridCode *code);

/* flow_values.c */

const char *emit_flow_type(FlowType type);
/* The name of a value, or the text of a constant. */
const char *emit_flow_value(Arena *arena, const Statement *value);
/* The expression of a pure statement. With `wraps`, even signed integers do. */
const char *emit_flow_pure(Arena *arena, const Statement *statement, bool wraps);
/* What an atomic on integers stores, given `old`. */
const char *emit_flow_update(Arena *arena, const Statement *atomic);

#endif
