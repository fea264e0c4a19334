/* From schedules to source text, in one of the two loop shapes. */
#ifndef COMPILER_EMIT_EMIT_H
#define COMPILER_EMIT_EMIT_H

#include "compiler/emit/printer.h"
#include "compiler/loops/nest.h"
#include "plan/gpu.h"

typedef LIST(Text) Texts;

typedef struct {
    Texts sources;
    /* For a GPU, by kernel, and the descriptions of its products. */
    LIST(PlanLaunch) launches;
    Words words;
} Emitted;

/* The schedules' kernels are numbered through, in order. */
typedef struct {
    Arena *arena;
    Constants *constants;
    TablePlaces tables;
    const Schedule *schedules;
    size_t count;
    bool is_potential;
    Passes passes; /* Of nests. Their code follows that of the schedules. */
} Programs;

/* Sources that link into one library, whose `exports` list the kernels. */
Emitted emit_cpu(const Programs *programs);
/* One source for each module, which CUDA, HIP and OpenCL all take. */
Emitted emit_gpu(const Programs *programs);

/* sources.c */

/* Where the next loop goes: sources from number `first` on each begin with `prelude` and stay small, so
 * that they can be compiled in parallel. */
Text *emit_source_for_loop(Arena *arena, Texts *sources, size_t first, const char *prelude);

/* cpu_loop.c and cpu_product.c: each appends the definition of `name`, and whatever only it uses */

void emit_cpu_loop(Text *text, Printer *printer, const char *name);
void emit_cpu_product(Text *text, Printer *printer, uint32_t panel, const char *name);
/* cpu_blocks.c: the same, if all roots of the loop are block sums. Otherwise it returns false. */
bool emit_cpu_blocks(Text *text, const Printer *printer, const char *name);

enum { EMIT_GPU_BATCH = 16 };

/* nest.c */

/* Appends the function `name`. If it `peels`, the threads in the interior get a loop of their own. */
void emit_pass(Text *text, Arena *arena, const Pass *pass, bool peels, const char *name);

/* deposit.c */

/* Appends the words that describe a kernel's deposits, as embedded/deposit_layout.h declares them. Returns
 * how many numbers they add to, for one key. */
size_t emit_deposits(const Emitter *emitter, const Schedule *schedule, const Kernel *kernel, Words *words);

/* product.c */

enum { EMIT_KEY_DEPTH = 4, EMIT_WEIGHT_UNIT = 8, EMIT_PRODUCT_WORDS = 7 + EMIT_KEY_DEPTH };

/* Appends how many index arrays lead from a row to its key, and which. */
void emit_key(Arena *arena, const Graph *graph, Value key, Words *words);
/* Packs a product's weights in panels of so many vectors, and appends the words that describe it: a
 * `Product` and its `Operand`s, as the embedded routines declare them. */
void emit_product(const Emitter *emitter, const Schedule *schedule, const Kernel *kernel, uint32_t panel,
                  Words *words);

#endif
