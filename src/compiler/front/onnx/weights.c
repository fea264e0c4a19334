/* The initializers of an ONNX file that are trained. The field numbers are those of onnx.proto. */
#include "compiler/front/onnx/weights.h"

#include <float.h>
#include <fnmatch.h>
#include <math.h>

#include "compiler/front/onnx/metadata.h"
#include "compiler/front/onnx/protobuf_write.h"

enum { MODEL_GRAPH = 7, GRAPH_INITIALIZER = 5 };
enum { TENSOR_TYPE = 2, TENSOR_FLOATS = 4, TENSOR_RAW = 9, TENSOR_DOUBLES = 10 };
enum { NAMES_SHOWN = 6 };

static int64_t type_of(Arena *arena, Bytes file, Bytes encoded) {
    return protobuf_find_integer((ProtobufReader){arena, file.bytes, .rest = encoded}, TENSOR_TYPE, 0);
}

bool weights_are_real(Arena *arena, Bytes file, Bytes encoded) {
    int64_t type = type_of(arena, file, encoded);
    return type == ONNX_FLOAT || type == ONNX_DOUBLE;
}

/* The largest are the likeliest to be weights. */
static const char *name_largest(Arena *arena, Bytes file, const OnnxModel *model) {
    const OnnxNamed *all = model->initializers.items;
    bool *named = NEW(arena, bool, model->initializers.count);
    Text names = {.arena = arena};
    for (int shown = 0; shown < NAMES_SHOWN; shown++) {
        const OnnxNamed *largest = NULL;
        for (const OnnxNamed *each = all; each < all + model->initializers.count; each++)
            if (!named[each - all] && (!largest || each->bytes.size > largest->bytes.size) &&
                weights_are_real(arena, file, each->bytes))
                largest = each;
        if (!largest) break;
        named[largest - all] = true;
        text_add(&names, "%s%.*s", shown ? ", " : "its largest are ", BYTES_TEXT(largest->name));
    }
    return names.size ? names.bytes : "it has none";
}

TrainedWeights weights_choose(Arena *arena, Bytes file, const char *patterns) {
    Trap *trap = arena_trap(arena);
    OnnxModel model = wire_read_model(arena, file);
    const char *list = patterns ? patterns : metadata_find((Metadata){arena, &model}, "parameters");
    if (!list || (!patterns && !*list))
        trap_raise(trap, GRADYN_BAD_MODEL,
                   "it has no metadata 'parameters' to say which initializers are weights, so pick them "
                   "with `train`, such as '*weight'; %s",
                   name_largest(arena, file, &model));
    bool *chosen = NEW(arena, bool, model.initializers.count);
    do {
        list += strspn(list, " ");
        Bytes item = {list, strcspn(list, ",")};
        const char *pattern = bytes_string(arena, item);
        bool found = false;
        for (size_t i = 0; i < model.initializers.count; i++) {
            const OnnxNamed *each = &model.initializers.items[i];
            if ((bytes_same(each->name, item) ||
                 (patterns && !fnmatch(pattern, bytes_string(arena, each->name), 0))) &&
                weights_are_real(arena, file, each->bytes))
                found = chosen[i] = true;
        }
        if (!found)
            trap_raise(trap, patterns ? GRADYN_BAD_ARGUMENT : GRADYN_BAD_MODEL,
                       "%s '%.80s' matches no real initializer; %s",
                       patterns ? "the pattern" : "in its metadata 'parameters',", pattern,
                       name_largest(arena, file, &model));
        list += item.size;
    } while (*list++);
    return weights_take(arena, file, &model, chosen);
}

TrainedWeights weights_take(Arena *arena, Bytes file, const OnnxModel *model, const bool *chosen) {
    size_t most = model->initializers.count;
    TrainedWeights weights = {NEW(arena, gradyn_parameter, most), .stored = NEW(arena, const char *, most)};
    OnnxTensor *tensors = NEW(arena, OnnxTensor, most);
    for (size_t i = 0; i < most; i++) {
        if (!chosen[i]) continue;
        Bytes encoded = model->initializers.items[i].bytes;
        OnnxTensor tensor = tensors[weights.parameter_count] = wire_read_tensor(arena, file, encoded);
        int64_t *shape = NEW(arena, int64_t, tensor.dims.count);
        for (size_t axis = 0; axis < tensor.dims.count; axis++)
            shape[axis] = (int64_t)fmin(tensor.dims.items[axis], WIRE_NUMBER_LIMIT);
        weights.stored[weights.parameter_count] = encoded.bytes;
        weights.parameters[weights.parameter_count++] = (gradyn_parameter){
            bytes_string(arena, tensor.name), weights.count, tensor.numbers.count, tensor.dims.count, shape};
        weights.count += tensor.numbers.count;
    }
    weights.numbers = NEW(arena, double, weights.count);
    for (size_t i = 0; i < weights.parameter_count; i++)
        for (size_t j = 0; j < tensors[i].numbers.count; j++)
            if (!isfinite(weights.numbers[weights.parameters[i].first + j] = tensors[i].numbers.items[j]))
                trap_raise(
                    arena_trap(arena), GRADYN_BAD_MODEL,
                    "the initializer '%.80s' holds a number that is not finite, so it cannot be trained",
                    weights.parameters[i].name);
    return weights;
}

const gradyn_parameter *weights_find(const TrainedWeights *weights, Bytes encoded) {
    for (size_t i = 0; weights && i < weights->parameter_count; i++)
        if (weights->stored[i] == encoded.bytes) return &weights->parameters[i];
    return NULL;
}

static Text write_tensor(ProtobufReader reader, const gradyn_parameter *parameter, const double *numbers) {
    Text tensor = {.arena = reader.arena};
    size_t size = wire_type_size(protobuf_find_integer(reader, TENSOR_TYPE, 0));
    for (size_t i = 0; size == sizeof(float) && i < parameter->count; i++)
        if (fabs(numbers[i]) > FLT_MAX)
            trap_raise(arena_trap(reader.arena), GRADYN_NOT_FINITE,
                       "a weight of '%.80s' is %g, which its float32 cannot hold", parameter->name,
                       numbers[i]);
    for (const char *start = reader.rest.bytes; protobuf_next(&reader); start = reader.rest.bytes)
        if (reader.field != TENSOR_FLOATS && reader.field != TENSOR_RAW && reader.field != TENSOR_DOUBLES)
            protobuf_put_raw(&tensor, protobuf_last_field(&reader, start));
    protobuf_put_reals(&tensor, TENSOR_RAW, numbers, parameter->count, size);
    return tensor;
}

static Text write_graph(ProtobufReader reader, const TrainedWeights *weights) {
    Text graph = {.arena = reader.arena};
    for (const char *start = reader.rest.bytes; protobuf_next(&reader); start = reader.rest.bytes) {
        const gradyn_parameter *parameter =
            reader.field == GRAPH_INITIALIZER ? weights_find(weights, reader.bytes) : NULL;
        if (parameter)
            protobuf_put_message(
                &graph, GRAPH_INITIALIZER,
                write_tensor(protobuf_enter(&reader), parameter, weights->numbers + parameter->first));
        else
            protobuf_put_raw(&graph, protobuf_last_field(&reader, start));
    }
    return graph;
}

Bytes weights_write(Arena *arena, Bytes file, const TrainedWeights *weights) {
    Text model = {.arena = arena};
    ProtobufReader reader = {arena, file.bytes, .rest = file};
    for (const char *start = file.bytes; protobuf_next(&reader); start = reader.rest.bytes) {
        if (reader.field == MODEL_GRAPH)
            protobuf_put_message(&model, MODEL_GRAPH, write_graph(protobuf_enter(&reader), weights));
        else
            protobuf_put_raw(&model, protobuf_last_field(&reader, start));
    }
    return (Bytes){model.bytes, model.size};
}
