/* Writes an ONNX graph, with the field numbers of onnx.proto. */
#include "api/distill/sketch.h"

enum { IR_VERSION = 8, OPERATOR_SET = 17 };

enum { MODEL_IR_VERSION = 1, MODEL_PRODUCER = 2, MODEL_GRAPH = 7, MODEL_OPSET = 8, MODEL_METADATA = 14 };
enum { OPSET_VERSION = 2, ENTRY_KEY = 1, ENTRY_VALUE = 2 };
enum { GRAPH_NODE = 1, GRAPH_NAME = 2, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_OPERATION = 4, NODE_ATTRIBUTE = 5 };
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_INTEGER = 3, ATTRIBUTE_TEXT = 4, ATTRIBUTE_KIND = 20 };
enum { KIND_INTEGER = 2, KIND_TEXT = 3 };
enum { TENSOR_EXTENT = 1, TENSOR_TYPE = 2, TENSOR_INTEGER = 7, TENSOR_NAME = 8, TENSOR_RAW = 9 };
enum { VALUE_NAME = 1, VALUE_TYPE = 2, TYPE_TENSOR = 1, TYPE_ENTRY = 1, TYPE_SHAPE = 2 };
enum { SHAPE_AXIS = 1, AXIS_EXTENT = 1, AXIS_NAME = 2 };

static Text empty(const Sketch *sketch) { return (Text){.arena = sketch->arena}; }

static Blob new_name(Sketch *sketch) { return text_format(sketch->arena, "t%zu", sketch->names++); }

Sketch sketch_begin(Arena *arena) {
    return (Sketch){.arena = arena, .graph = {.arena = arena}, .metadata = {.arena = arena}};
}

static Text describe_value(const Sketch *sketch, const char *name, OnnxType entry, const char *rows,
                           int64_t columns) {
    Text first = empty(sketch), second = first, shape = first, tensor = first, type = first, value = first;
    protobuf_put_string(&first, AXIS_NAME, rows);
    protobuf_put_message(&shape, SHAPE_AXIS, first);
    if (columns) {
        protobuf_put_integer(&second, AXIS_EXTENT, columns);
        protobuf_put_message(&shape, SHAPE_AXIS, second);
    }
    protobuf_put_integer(&tensor, TYPE_ENTRY, entry);
    protobuf_put_message(&tensor, TYPE_SHAPE, shape);
    protobuf_put_message(&type, TYPE_TENSOR, tensor);
    protobuf_put_string(&value, VALUE_NAME, name);
    protobuf_put_message(&value, VALUE_TYPE, type);
    return value;
}

Blob sketch_input(Sketch *sketch, const char *name, OnnxType type, const char *rows, int64_t columns) {
    protobuf_put_message(&sketch->graph, GRAPH_INPUT, describe_value(sketch, name, type, rows, columns));
    return name;
}

static Blob put_node(Sketch *sketch, Blob output, const char *operation, NodeSetting setting,
                     const Blob *inputs) {
    Text node = empty(sketch), attribute = node;
    for (; *inputs; inputs++) protobuf_put_string(&node, NODE_INPUT, *inputs);
    protobuf_put_string(&node, NODE_OUTPUT, output);
    protobuf_put_string(&node, NODE_OPERATION, operation);
    if (setting.name) {
        protobuf_put_string(&attribute, ATTRIBUTE_NAME, setting.name);
        if (setting.text)
            protobuf_put_string(&attribute, ATTRIBUTE_TEXT, setting.text);
        else
            protobuf_put_integer(&attribute, ATTRIBUTE_INTEGER, setting.integer);
        protobuf_put_integer(&attribute, ATTRIBUTE_KIND, setting.text ? KIND_TEXT : KIND_INTEGER);
        protobuf_put_message(&node, NODE_ATTRIBUTE, attribute);
    }
    protobuf_put_message(&sketch->graph, GRAPH_NODE, node);
    return output;
}

Blob sketch_node(Sketch *sketch, const char *operation, NodeSetting setting, const Blob *inputs) {
    return put_node(sketch, new_name(sketch), operation, setting, inputs);
}

void sketch_output(Sketch *sketch, const char *name, Blob value, const char *rows) {
    put_node(sketch, name, "Identity", (NodeSetting){0}, (const Blob[]){value, NULL});
    protobuf_put_message(&sketch->graph, GRAPH_OUTPUT, describe_value(sketch, name, ONNX_FLOAT, rows, 0));
}

static Text begin_tensor(const Sketch *sketch, Blob name, OnnxType type, ShortList shape) {
    Text tensor = empty(sketch);
    for (size_t axis = 0; axis < shape.count; axis++)
        protobuf_put_integer(&tensor, TENSOR_EXTENT, shape.items[axis]);
    protobuf_put_integer(&tensor, TENSOR_TYPE, type);
    protobuf_put_string(&tensor, TENSOR_NAME, name);
    return tensor;
}

Blob sketch_reals(Sketch *sketch, const char *name, ShortList shape, const double *numbers) {
    if (!name) name = new_name(sketch);
    size_t count = 1;
    for (size_t axis = 0; axis < shape.count; axis++) count *= (size_t)shape.items[axis];
    Text tensor = begin_tensor(sketch, name, ONNX_FLOAT, shape);
    protobuf_put_reals(&tensor, TENSOR_RAW, numbers, count, sizeof(float));
    protobuf_put_message(&sketch->graph, GRAPH_INITIALIZER, tensor);
    return name;
}

Blob sketch_real(Sketch *sketch, double number) {
    return sketch_reals(sketch, NULL, (ShortList){0}, &number);
}

Blob sketch_integers(Sketch *sketch, ShortList integers) {
    Blob name = new_name(sketch);
    Text tensor = begin_tensor(sketch, name, ONNX_INT64, SHORT_LIST((int64_t)integers.count));
    for (size_t i = 0; i < integers.count; i++)
        protobuf_put_integer(&tensor, TENSOR_INTEGER, integers.items[i]);
    protobuf_put_message(&sketch->graph, GRAPH_INITIALIZER, tensor);
    return name;
}

void sketch_metadata(Sketch *sketch, const char *key, const char *value) {
    Text entry = empty(sketch);
    protobuf_put_string(&entry, ENTRY_KEY, key);
    protobuf_put_string(&entry, ENTRY_VALUE, value);
    protobuf_put_message(&sketch->metadata, MODEL_METADATA, entry);
}

Bytes sketch_finish(Sketch *sketch, const char *name) {
    Text model = empty(sketch), operators = model;
    protobuf_put_string(&sketch->graph, GRAPH_NAME, name);
    protobuf_put_integer(&operators, OPSET_VERSION, OPERATOR_SET);
    protobuf_put_integer(&model, MODEL_IR_VERSION, IR_VERSION);
    protobuf_put_string(&model, MODEL_PRODUCER, "gradyn");
    protobuf_put_message(&model, MODEL_GRAPH, sketch->graph);
    protobuf_put_message(&model, MODEL_OPSET, operators);
    protobuf_put_raw(&model, (Bytes){sketch->metadata.bytes, sketch->metadata.size});
    return (Bytes){model.bytes, model.size};
}
