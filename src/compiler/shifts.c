/* Storing a shift of each element's energy in an ONNX potential. The field numbers are those of onnx.proto.
 */
#include <math.h>
#include <stdlib.h>

#include "compiler/front/onnx/metadata.h"
#include "compiler/front/onnx/protobuf_write.h"
#include "compiler/training.h"

/* In an initializer that the graph has */

typedef struct {
    Bytes file;
    const double *shifts;
    TrainedWeights *weights; /* One initializer. Its numbers are changed. */
    bool served;
} ShiftTrial;

/* Moves the weight that an element's energy depends on most. */
static void move_weight(const Folds *folds, Arena *arena, const double *slots, uint32_t slot, double shift,
                        double *weights) {
    double *slopes = NEW(arena, double, folds->weight_count + folds->steps.count);
    slopes[slot] = 1;
    folds_run_back(folds_program(folds), slots, slopes);
    uint32_t steepest = 0;
    for (uint32_t i = 1; i < folds->weight_count; i++)
        if (fabs(slopes[i]) > fabs(slopes[steepest])) steepest = i;
    if (slopes[steepest] != 0) weights[steepest] += shift / slopes[steepest];
}

/* It serves if it reaches nothing but the energies of the elements, and can move each by its shift. */
static void try_candidate(Trap *trap, void *context) {
    ShiftTrial *candidate = context;
    Imported imported = onnx_import_for_training(trap, candidate->file, candidate->weights, NULL);
    Graph *graph = imported.potential.graph;
    double energies[LAST_ELEMENT] = {0};
    const Value others[] = {compile_take_element_energies(&imported, energies), imported.keep,
                            imported.charges};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (ir_node(graph, others[i])->learned) return;
    uint32_t slots[LAST_ELEMENT];
    for (uint32_t i = 0; i < imported.element_count; i++) slots[i] = folds_slot(graph->folds, energies[i]);
    const double *before = folds_present(graph->folds, graph->arena);
    for (uint32_t i = 0; i < imported.element_count; i++)
        move_weight(graph->folds, graph->arena, before, slots[i], candidate->shifts[imported.elements[i]],
                    candidate->weights->numbers);
    const double *after = folds_present(graph->folds, graph->arena);
    candidate->served = true;
    for (uint32_t i = 0; i < imported.element_count; i++) {
        double wanted = before[slots[i]] + candidate->shifts[imported.elements[i]];
        candidate->served &=
            fabs(after[slots[i]] - wanted) <= 1e-12 * (1 + fabs(wanted) + fabs(before[slots[i]]));
    }
}

/* Whether it could be a list by element or by atomic number. */
static bool could_list_elements(Arena *arena, Bytes file, Bytes encoded, size_t elements) {
    enum { LARGEST = 4096 };
    if (encoded.size > LARGEST || !weights_are_real(arena, file, encoded)) return false;
    OnnxTensor tensor = wire_read_tensor(arena, file, encoded);
    bool is_list = false;
    for (size_t axis = 0; axis < tensor.dims.count; axis++)
        is_list |= tensor.dims.items[axis] == (double)tensor.numbers.count;
    for (size_t i = 0; i < tensor.numbers.count; i++) is_list &= isfinite(tensor.numbers.items[i]) != 0;
    return is_list && tensor.numbers.count >= elements && tensor.numbers.count <= LAST_ELEMENT + 2;
}

/* No bytes if there is no such initializer. Element energies come late in a graph, so the last is tried
 * first. */
static Bytes shift_in_place(Arena *arena, Bytes file, const OnnxModel *model, const double *shifts) {
    enum { MOST_CANDIDATES = 12 };
    double present[LAST_ELEMENT + 1] = {0};
    metadata_elements((Metadata){arena, model}, "elements", false, present);
    size_t elements = 0, tried = 0;
    for (int number = 1; number <= LAST_ELEMENT; number++) elements += present[number] > 0;
    bool *chosen = NEW(arena, bool, model->initializers.count);
    for (size_t i = model->initializers.count; i-- > 0 && tried < MOST_CANDIDATES;) {
        if (!could_list_elements(arena, file, model->initializers.items[i].bytes, elements)) continue;
        chosen[i] = true;
        TrainedWeights weights = weights_take(arena, file, model, chosen);
        chosen[i] = false;
        tried++;
        /* An import fails if the graph needs the candidate as a constant. */
        ShiftTrial candidate = {file, shifts, &weights, false};
        gradyn_error error;
        if (trap_run("the model", COMPILE_MEMORY_LIMIT, try_candidate, &candidate, &error) ==
            GRADYN_NO_MEMORY)
            trap_throw(arena_trap(arena), &error);
        if (candidate.served) return weights_write(arena, file, &weights);
    }
    return (Bytes){0};
}

/* In a new initializer */

enum { MODEL_GRAPH = 7, GRAPH_NODE = 1, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11 };
enum { NODE_INPUT = 1, NODE_OUTPUT, NODE_OPERATOR = 4 };

typedef struct {
    Arena *arena;
    const char *prefix; /* Of the new names. */
    int64_t type;       /* Of the energies. */
    bool has_numbers;
    const double *shifts;
} Addition;

static const char *new_name(const Addition *addition, const char *ending) {
    return text_format(addition->arena, "%s%s", addition->prefix, ending);
}

static Text rename_energies(const Addition *addition, ProtobufReader reader) {
    Text node = {.arena = reader.arena};
    for (const char *start = reader.rest.bytes; protobuf_next(&reader); start = reader.rest.bytes) {
        if (reader.field <= NODE_OUTPUT && bytes_equal(reader.bytes, "energies"))
            protobuf_put_string(&node, reader.field, new_name(addition, ".before"));
        else
            protobuf_put_raw(&node, protobuf_last_field(&reader, start));
    }
    return node;
}

static void add_node(Text *graph, const char *op, const char *first, const char *second, const char *output) {
    Text node = {.arena = graph->arena};
    protobuf_put_string(&node, NODE_INPUT, first);
    if (second) protobuf_put_string(&node, NODE_INPUT, second);
    protobuf_put_string(&node, NODE_OUTPUT, output);
    protobuf_put_string(&node, NODE_OPERATOR, op);
    protobuf_put_message(graph, GRAPH_NODE, node);
}

/* Puts a message into a field of a new one. */
static Text wrap(uint64_t field, Text child) {
    Text parent = {.arena = child.arena};
    protobuf_put_message(&parent, field, child);
    return parent;
}

/* Declares `numbers` as int64 [atoms]. */
static void add_numbers_input(Text *graph) {
    Text extent = {.arena = graph->arena}, input = {.arena = graph->arena};
    protobuf_put_string(&extent, 2, "atoms");
    Text tensor = wrap(2, wrap(1, extent));
    protobuf_put_integer(&tensor, 1, ONNX_INT64);
    protobuf_put_string(&input, 1, "numbers");
    protobuf_put_message(&input, 2, wrap(1, tensor));
    protobuf_put_message(graph, GRAPH_INPUT, input);
}

static Text extend_graph(const Addition *addition, ProtobufReader reader) {
    Text graph = {.arena = reader.arena}, table = {.arena = reader.arena};
    for (const char *start = reader.rest.bytes; protobuf_next(&reader); start = reader.rest.bytes) {
        if (reader.field == GRAPH_NODE)
            protobuf_put_message(&graph, GRAPH_NODE, rename_energies(addition, protobuf_enter(&reader)));
        else
            protobuf_put_raw(&graph, protobuf_last_field(&reader, start));
    }
    if (!addition->has_numbers) add_numbers_input(&graph);
    protobuf_put_integer(&table, 1, LAST_ELEMENT + 1);
    protobuf_put_integer(&table, 2, addition->type);
    protobuf_put_string(&table, 8, addition->prefix);
    protobuf_put_reals(&table, 9, addition->shifts, LAST_ELEMENT + 1, wire_type_size(addition->type));
    protobuf_put_message(&graph, GRAPH_INITIALIZER, table);
    const char *before = new_name(addition, ".before"), *listed = new_name(addition, ".by_atom"),
               *shape = new_name(addition, ".shape"), *shaped = new_name(addition, ".shaped");
    add_node(&graph, "Gather", addition->prefix, "numbers", listed);
    add_node(&graph, "Shape", before, NULL, shape);
    add_node(&graph, "Reshape", listed, shape, shaped);
    add_node(&graph, "Add", before, shaped, "energies");
    return graph;
}

static bool is_in_use(const OnnxModel *model, const char *prefix) {
    size_t length = strlen(prefix);
    bool used = false;
    for (size_t i = 0; i < model->initializers.count; i++)
        used |= bytes_equal(model->initializers.items[i].name, prefix);
    for (const OnnxNode *node = model->nodes.items; node < model->nodes.items + model->nodes.count; node++)
        for (const Bytes *name = node->outputs.items; name < node->outputs.items + node->outputs.count;
             name++)
            used |= name->size >= length && !memcmp(name->bytes, prefix, length);
    return used;
}

static Bytes add_shifts(Arena *arena, Bytes file, const OnnxModel *model, const double *shifts) {
    Addition addition = {arena, "element_shifts", ONNX_FLOAT, .shifts = shifts};
    while (is_in_use(model, addition.prefix))
        addition.prefix = text_format(arena, "more_%s", addition.prefix);
    for (size_t i = 0; i < model->inputs.count; i++)
        addition.has_numbers |= bytes_equal(model->inputs.items[i].name, "numbers");
    for (size_t i = 0; i < model->outputs.count; i++)
        if (bytes_equal(model->outputs.items[i].name, "energies") &&
            model->outputs.items[i].type == ONNX_DOUBLE)
            addition.type = ONNX_DOUBLE;
    Text copy = {.arena = arena};
    ProtobufReader reader = {arena, file.bytes, .rest = file};
    for (const char *start = file.bytes; protobuf_next(&reader); start = reader.rest.bytes) {
        if (reader.field == MODEL_GRAPH)
            protobuf_put_message(&copy, MODEL_GRAPH, extend_graph(&addition, protobuf_enter(&reader)));
        else
            protobuf_put_raw(&copy, protobuf_last_field(&reader, start));
    }
    return (Bytes){copy.bytes, copy.size};
}

Bytes compile_shift_energies(Arena *arena, Bytes file, const double shifts[LAST_ELEMENT + 1]) {
    OnnxModel model = wire_read_model(arena, file);
    Bytes shifted = shift_in_place(arena, file, &model, shifts);
    return shifted.bytes ? shifted : add_shifts(arena, file, &model, shifts);
}
