/* A libFuzzer target that takes StableHLO or ONNX as an array program, and writes the kernels of its value or
 * of a derivative. tests/fuzz/run_arrays.sh builds and runs it. */
#include <stdlib.h>

#include "compiler/front/function/array_form.h"
#include "compiler/front/stablehlo/stablehlo.h"
#include "trapped.h"

enum { MEMORY_LIMIT = 32 << 20 };

/* In place of the C compiler. */
Plan *compile_sections(const Settings *settings, Arena *arena, const Plan *head,
                       const void *const sections[SECTION_COUNT], Texts sources) {
    (void)settings, (void)arena, (void)head, (void)sections;
    if (!sources.count) abort();
    return NULL;
}

const char embedded_launch[] = "", embedded_cpu_prelude[] = "", embedded_cpu_symbols[] = "",
           embedded_gpu_dialects[] = "", embedded_gpu_frame[] = "", embedded_nest_gpu[] = "",
           embedded_array_scalars[] = "", embedded_array_cpu[] = "", embedded_array_gpu[] = "",
           embedded_array_product[] = "";

typedef struct {
    Bytes file;
    Signature signature;
} Subject;

static void translate_potential(Trap *trap, void *context) {
    const Subject *subject = context;
    if (stablehlo_recognise(subject->file)) stablehlo_translate(arena_create(trap), subject->file, true);
}

/* The file's length chooses the derivative and the device. */
static void compile_function(Trap *trap, void *context) {
    Subject *subject = context;
    const Signature *signature = &subject->signature;
    signature_read(trap, &subject->signature, subject->file, (gradyn_tensors){0});
    if (!signature_has_shapes(signature)) return;
    Arena *arena = arena_create(trap);
    ArrayForm form = {.promoted = NEW(arena, bool, signature->argument_count)};
    array_form_trace(trap, signature, &form, &subject->signature.kept);
    size_t count = signature->argument_count + signature->output_count, choice = subject->file.size;
    Derivative derivative =
        derivative_over((DerivativeMode)(choice % 4), false, NEW(arena, bool, DERIVATIVE_SETS *count), count);
    for (size_t i = 0; i < signature->output_count; i++) derivative.of[i] = form.outputs[i].type == TYPE_REAL;
    for (size_t i = 0; i < signature->input_count; i++)
        derivative.by[i] = derivative.products[i] = form.inputs[i].type == TYPE_REAL;
    Settings settings = {.target = {.real_size = 4, .lanes = 8, .lanes_are_threads = choice / 4 % 4 == 0}};
    array_form_compile(trap, &settings, signature, &form, &derivative);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    Subject subject = {.file = {(const char *)bytes, size}};
    run_trapped(MEMORY_LIMIT, translate_potential, &subject);
    run_trapped(MEMORY_LIMIT, compile_function, &subject);
    kept_free(subject.signature.kept);
    return 0;
}
