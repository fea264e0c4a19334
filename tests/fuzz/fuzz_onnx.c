/* A libFuzzer target that imports and differentiates an ONNX file. With a few small models in CORPUS:
 *
 *     clang -std=c11 -D_GNU_SOURCE -g -O1 -Isrc -Iinclude -fno-sanitize-recover=all \
 *         -fsanitize=fuzzer,address,undefined tests/fuzz/fuzz_onnx.c -o fuzz_onnx -lm \
 *         src/base/{arena,intern,text,numbers,error}.c $(find src/{ir,diff,tensor,onnx} -name '*.c')
 *     ./fuzz_onnx -max_len=16384 -timeout=10 -max_total_time=300 CORPUS
 */
#include <stdio.h>
#include <stdlib.h>

#include "diff/diff.h"
#include "onnx/contract.h"
#include "onnx/wire.h"

enum { MEMORY_LIMIT = 32 << 20 };

static void import(Trap *trap, void *context) {
    const Bytes *file = context;
    Imported model = onnx_import_potential(trap, file->bytes, file->size);
    const Node *energies = ir_node(model.potential.graph, model.energies);
    if (energies->width != 1 || energies->target || (energies->domain && energies->domain != DOMAIN_ATOMS))
        abort();
    Value gradients[3];
    diff_gradient(model.potential.graph, model.energies, model.potential.vector, gradients, 3);
}

/* No file may lead to an internal error. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    gradyn_error error;
    gradyn_status status =
        trap_run("model", MEMORY_LIMIT, import, &(Bytes){(const char *)bytes, size}, &error);
    if (status == GRADYN_OK || status == GRADYN_BAD_MODEL) return 0;
    fprintf(stderr, "%s\n", error.message);
    abort();
}
