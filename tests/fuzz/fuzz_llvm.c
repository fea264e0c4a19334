/* A libFuzzer target for the reader of LLVM's text, and for all that follows it up to generated code. See
 * run_llvm.sh. */
#include <stdlib.h>

#include "compiler/emit/flow.h"
#include "compiler/front/llvm/llvm.h"

static void compile(Trap *trap, void *context) {
    const Translation *translation = context;
    size_t choice = translation->size;
    Flow *flow = llvm_read_kernel(trap, translation, 0, choice % 5 == 0)->flow;
    for (size_t i = 0; i < flow->regions.count; i++)
        flow->regions.items[i].varies = flow->regions.items[i].kind <= REGION_VALUE;
    if (choice & 1) flow_reverse(flow);
    if (choice & 2) flow_forward(flow);
    flow_prune(flow);
    emit_flow(flow, choice & 4, choice % 8 == 0, &(GridCode){0});
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static const LineOrigin lines[] = {{0}, {"fuzz.cu", 1}};
    Translation translation = {"fuzz.cu", (const char *)bytes, size, lines, .line_count = COUNT_OF(lines)};
    gradyn_error error;
    if (trap_run("fuzz.cu", (size_t)1 << 29, compile, &translation, &error) == GRADYN_INTERNAL_ERROR) abort();
    return 0;
}
