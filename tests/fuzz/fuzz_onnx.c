/* A libFuzzer target that imports an ONNX file as a potential and as a function, and differentiates both.
 * tests/fuzz/run_onnx.sh builds and runs it. */
#include <stdlib.h>

#include "compiler/diff/diff.h"
#include "compiler/front/function/function.h"
#include "compiler/front/onnx/contract.h"
#include "compiler/ir/verify.h"
#include "trapped.h"

enum { MEMORY_LIMIT = 16 << 20, FIXED_SIZE = 3 };

static void import_potential(Trap *trap, void *context) {
    const Bytes *file = context;
    Imported model = onnx_import_potential(trap, file->bytes, file->size, NULL);
    const Node *energies = ir_node(model.potential.graph, model.energies);
    if (energies->width != 1 || energies->target || (energies->domain && energies->domain != DOMAIN_ATOMS))
        abort();
    Value gradients[3];
    diff_gradient(model.potential.graph, model.energies, model.potential.vector, gradients, 3);
}

typedef struct {
    Bytes file;
    Signature signature;
    FunctionProgram program;
} Subject;

/* The first dynamic axis of each input is rows, of one of two sizes. */
static FunctionForm choose_form(Arena *arena, const Signature *signature) {
    FunctionForm form = {NEW(arena, bool, signature->argument_count),
                         NEW(arena, Shape, signature->argument_count),
                         .size_count = 2,
                         {"one", "other"}};
    for (size_t i = 0; i < signature->input_count; i++) {
        Shape *shape = &form.inputs[i];
        *shape = (Shape){.rank = (int)signature->inputs[i].rank, .inner = 1};
        for (int axis = 0; axis < shape->rank; axis++) {
            int64_t extent = signature->inputs[i].shape[axis];
            shape->dims[axis] = extent >= 0 ? (size_t)extent : shape->domain ? FIXED_SIZE : 1;
            if (extent >= 0 || shape->domain) continue;
            shape->domain = DOMAIN_FIRST_FREE + signature->declared[i].sizes[axis] % 2;
            shape->axis = axis;
        }
    }
    return form;
}

static void import_function(Trap *trap, void *context) {
    Subject *subject = context;
    const Signature *signature = &subject->signature;
    signature_read(trap, &subject->signature, subject->file, (gradyn_tensors){0});
    Arena *arena = arena_create(trap);
    FunctionForm form = choose_form(arena, signature);
    Trace *trace = trace_function(trap, signature, &form);
    size_t tensors = signature->argument_count + signature->output_count;
    bool *all = memset(NEW(arena, bool, tensors), true,
                       signature->input_count < signature->output_count ? signature->input_count
                                                                        : signature->output_count);
    subject->program.kept = &subject->signature.kept;
    subject->program.derivative = (Derivative){subject->file.size % 3, false, tensors, all, all, all};
    const OutputList *stages =
        program_build(&subject->program, trace, signature,
                      (Target){.real_size = 4, .lanes = 8, .registers = 16, .running_sums = 8});
    Values results = {0};
    for (size_t stage = 0; stage < subject->program.stage_count; stage++)
        for (size_t i = 0; i < stages[stage].count; i++) PUSH(arena, results, stages[stage].items[i].value);
    ir_verify(trace->frame.graph, results.items, results.count, "tracing");
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    Subject subject = {.file = {(const char *)bytes, size}};
    run_trapped(MEMORY_LIMIT, import_potential, &subject.file);
    run_trapped(MEMORY_LIMIT, import_function, &subject);
    kept_free(subject.signature.kept);
    return 0;
}
