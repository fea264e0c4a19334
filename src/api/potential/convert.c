/* A potential in StableHLO as an ONNX file, for the exporter. */
#include "compiler/compile.h"
#include "compiler/front/stablehlo/stablehlo.h"

typedef struct {
    Bytes text;
    void *graph;
    size_t room, *size;
} Conversion;

static void convert(Trap *trap, void *context) {
    const Conversion *conversion = context;
    if (!stablehlo_recognise(conversion->text))
        trap_raise(trap, GRADYN_BAD_MODEL, "it is not the text of a StableHLO module");
    Bytes graph = stablehlo_translate(arena_create(trap), conversion->text, true);
    if ((*conversion->size = graph.size) <= conversion->room)
        memcpy(conversion->graph, graph.bytes, graph.size);
}

gradyn_status gradyn_stablehlo_to_onnx(const char *name, const void *text, size_t text_size, void *graph,
                                       size_t room, size_t *size, gradyn_error *error) {
    if (!text || !size || (room && !graph))
        return fail(error, GRADYN_BAD_ARGUMENT, "the text, the graph or its size is NULL");
    return trap_run(name ? name : "the model", COMPILE_MEMORY_LIMIT, convert,
                    &(Conversion){{text, text_size}, graph, room, size}, error);
}
