/* A bounded reader of ONNX's protobuf messages. The field numbers are those of onnx.proto. */
#include "compiler/front/onnx/wire.h"

#include <math.h>

static double decode(uint64_t bits, int64_t type) {
    union {
        uint64_t bits;
        double number;
    } wide = {bits};
    union {
        uint32_t bits;
        float number;
    } narrow = {(uint32_t)bits};
    switch (type) {
    case ONNX_FLOAT: return narrow.number;
    case ONNX_DOUBLE: return isnan(wide.number) ? NAN : wide.number; /* Some NaNs stand for weights. */
    case ONNX_INT8: return (int8_t)bits;
    case ONNX_INT16: return (int16_t)bits;
    case ONNX_INT32: return (int32_t)bits;
    case ONNX_INT64: return (double)(int64_t)bits;
    default: return (double)bits;
    }
}

static void check_count(const ProtobufReader *reader, size_t count) {
    if (count > WIRE_NUMBER_LIMIT)
        trap_raise(arena_trap(reader->arena), GRADYN_BAD_MODEL,
                   "the model is too large: a constant has more than %d entries", WIRE_NUMBER_LIMIT);
}

static void add_number(const ProtobufReader *reader, Numbers *numbers, double number) {
    check_count(reader, numbers->count + 1);
    PUSH(reader->arena, *numbers, number);
}

/* A repeated field, packed or not. */
static void add_numbers(const ProtobufReader *reader, Numbers *numbers, int64_t type) {
    int encoding = type == ONNX_FLOAT    ? PROTOBUF_FIXED32
                   : type == ONNX_DOUBLE ? PROTOBUF_FIXED64
                                         : PROTOBUF_VARINT;
    if (reader->encoding == encoding) {
        add_number(reader, numbers, decode(reader->integer, type));
        return;
    }
    for (ProtobufReader packed = protobuf_enter(reader); packed.rest.size;)
        add_number(reader, numbers, decode(protobuf_take_scalar(&packed, encoding), type));
}

size_t wire_type_size(int64_t type) {
    static const uint8_t sizes[] = {[ONNX_FLOAT] = 4,  [ONNX_UINT8] = 1,  [ONNX_INT8] = 1,  [ONNX_UINT16] = 2,
                                    [ONNX_INT16] = 2,  [ONNX_INT32] = 4,  [ONNX_INT64] = 8, [ONNX_BOOL] = 1,
                                    [ONNX_DOUBLE] = 8, [ONNX_UINT32] = 4, [ONNX_UINT64] = 8};
    return type >= 0 && (size_t)type < sizeof sizes ? sizes[type] : 0;
}

OnnxTensor wire_read_tensor(Arena *arena, Bytes file, Bytes bytes) {
    ProtobufReader reader = {.arena = arena, .origin = file.bytes, .rest = bytes};
    OnnxTensor tensor = {0};
    Bytes raw = {0};
    bool external = false;
    while (protobuf_next(&reader)) {
        switch (reader.field) {
        case 1: add_numbers(&reader, &tensor.dims, ONNX_INT64); break;
        case 2: tensor.type = (int64_t)reader.integer; break;
        case 4: add_numbers(&reader, &tensor.numbers, ONNX_FLOAT); break;
        case 5:
        case 7: add_numbers(&reader, &tensor.numbers, ONNX_INT64); break;
        case 8: tensor.name = protobuf_bytes(&reader); break;
        case 9: raw = protobuf_bytes(&reader); break;
        case 10: add_numbers(&reader, &tensor.numbers, ONNX_DOUBLE); break;
        case 11: add_numbers(&reader, &tensor.numbers, ONNX_UINT64); break;
        case 14: external = reader.integer != 0; break;
        default: break;
        }
    }
    size_t size = wire_type_size(tensor.type);
    if (external || !size)
        trap_raise(arena_trap(arena), GRADYN_BAD_MODEL, "tensor '%.*s' %s", BYTES_TEXT(tensor.name),
                   external ? "is stored in another file, so the model must be loaded by its path"
                            : "is not of float32, float64, an integer type or bool");
    if (raw.size % size) protobuf_damaged(&reader, "a tensor's data is cut short");
    if (raw.size) {
        size_t count = raw.size / size;
        check_count(&reader, count);
        tensor.numbers = (Numbers){NEW(arena, double, count), count, count};
        for (size_t i = 0; i < count; i++)
            tensor.numbers.items[i] = decode(protobuf_little_endian(raw.bytes + i * size, size), tensor.type);
    }
    return tensor;
}

static OnnxAttribute read_attribute(ProtobufReader reader) {
    OnnxAttribute attribute = {0};
    while (protobuf_next(&reader)) {
        switch (reader.field) {
        case 1: attribute.name = protobuf_bytes(&reader); break;
        case 2:
        case 7: add_numbers(&reader, &attribute.numbers, ONNX_FLOAT); break;
        case 3:
        case 8: add_numbers(&reader, &attribute.numbers, ONNX_INT64); break;
        case 4: attribute.text = protobuf_bytes(&reader); break;
        case 5: attribute.tensor = protobuf_bytes(&reader); break;
        case 6: attribute.graph = protobuf_bytes(&reader); break;
        case 9:
            check_count(&reader, attribute.texts.count + 1);
            PUSH(reader.arena, attribute.texts, protobuf_bytes(&reader));
            break;
        case 21: attribute.reference = protobuf_bytes(&reader); break;
        default: break;
        }
    }
    return attribute;
}

/* As protobuf_next, but it counts the field against a budget, since each may take a place in a list. */
static bool next_listed(ProtobufReader *reader, size_t *budget) {
    if (!protobuf_next(reader)) return false;
    if (!(*budget)--)
        trap_raise(arena_trap(reader->arena), GRADYN_BAD_MODEL,
                   "the model is too large: its graph has more than %d nodes, names and attributes",
                   WIRE_FIELD_LIMIT);
    return true;
}

static OnnxNode read_node(ProtobufReader reader, size_t *budget) {
    OnnxNode node = {0};
    while (next_listed(&reader, budget)) {
        switch (reader.field) {
        case 1: PUSH(reader.arena, node.inputs, protobuf_bytes(&reader)); break;
        case 2: PUSH(reader.arena, node.outputs, protobuf_bytes(&reader)); break;
        case 3: node.name = protobuf_bytes(&reader); break;
        case 4: node.op = protobuf_bytes(&reader); break;
        case 5: PUSH(reader.arena, node.attributes, read_attribute(protobuf_enter(&reader))); break;
        case 7: node.domain = protobuf_bytes(&reader); break;
        case 8: node.overload = protobuf_bytes(&reader); break;
        default: break;
        }
    }
    return node;
}

static OnnxPort read_port(ProtobufReader reader, size_t *budget) {
    ProtobufReader type = protobuf_find(protobuf_find(reader, 2), 1), shape = protobuf_find(type, 2);
    OnnxPort port = {.name = protobuf_find(reader, 1).rest,
                     .type = protobuf_find_integer(type, 1, 0),
                     .has_shape = shape.rest.bytes != NULL};
    while (next_listed(&shape, budget)) {
        if (shape.field != 1) continue;
        PUSH(reader.arena, port.dims, (double)protobuf_find_integer(protobuf_enter(&shape), 1, -1));
        PUSH(reader.arena, port.sizes, protobuf_find(protobuf_enter(&shape), 2).rest);
    }
    return port;
}

static void read_graph(ProtobufReader reader, OnnxModel *model, size_t *budget) {
    Arena *arena = reader.arena;
    while (next_listed(&reader, budget)) {
        switch (reader.field) {
        case 1: PUSH(arena, model->nodes, read_node(protobuf_enter(&reader), budget)); break;
        case 5:
            PUSH(arena, model->initializers,
                 (OnnxNamed){protobuf_find(protobuf_enter(&reader), 8).rest, reader.bytes});
            break;
        case 11: PUSH(arena, model->inputs, read_port(protobuf_enter(&reader), budget)); break;
        case 12: PUSH(arena, model->outputs, read_port(protobuf_enter(&reader), budget)); break;
        default: break;
        }
    }
}

OnnxModel wire_read_graph(Arena *arena, Bytes file, Bytes bytes) {
    OnnxModel graph = {0};
    read_graph((ProtobufReader){.arena = arena, .origin = file.bytes, .rest = bytes}, &graph,
               &(size_t){WIRE_FIELD_LIMIT});
    return graph;
}

static void read_opset(ProtobufReader reader, OnnxModel *model) {
    Bytes domain = protobuf_find(reader, 1).rest;
    if (!domain.size || bytes_equal(domain, "ai.onnx")) model->opset = protobuf_find_integer(reader, 2, 0);
}

int64_t wire_read_opset(Arena *arena, Bytes file) {
    OnnxModel model = {0};
    for (ProtobufReader reader = {.arena = arena, .origin = file.bytes, .rest = file};
         protobuf_next(&reader);)
        if (reader.field == 8) read_opset(protobuf_enter(&reader), &model);
    return model.opset;
}

static const OnnxFunction *read_function(ProtobufReader reader, size_t *budget) {
    Arena *arena = reader.arena;
    OnnxFunction *function = NEW(arena, OnnxFunction, 1);
    OnnxModel *body = &function->body;
    while (next_listed(&reader, budget)) {
        switch (reader.field) {
        case 1: function->name = protobuf_bytes(&reader); break;
        case 4: PUSH(arena, body->inputs, (OnnxPort){.name = protobuf_bytes(&reader)}); break;
        case 5: PUSH(arena, body->outputs, (OnnxPort){.name = protobuf_bytes(&reader)}); break;
        case 7: PUSH(arena, body->nodes, read_node(protobuf_enter(&reader), budget)); break;
        case 9: read_opset(protobuf_enter(&reader), body); break;
        case 10: function->domain = protobuf_bytes(&reader); break;
        case 11: PUSH(arena, function->defaults, read_attribute(protobuf_enter(&reader))); break;
        case 13: function->overload = protobuf_bytes(&reader); break;
        default: break;
        }
    }
    return function;
}

OnnxModel wire_read_model(Arena *arena, Bytes file) {
    ProtobufReader reader = {.arena = arena, .origin = file.bytes, .rest = file};
    OnnxModel model = {0};
    bool has_graph = false, has_opset = false;
    size_t budget = WIRE_FIELD_LIMIT;
    while (next_listed(&reader, &budget)) {
        has_graph |= reader.field == 7;
        has_opset |= reader.field == 8;
        switch (reader.field) {
        case 7: read_graph(protobuf_enter(&reader), &model, &budget); break;
        case 8: read_opset(protobuf_enter(&reader), &model); break;
        case 14: {
            ProtobufReader entry = protobuf_enter(&reader);
            PUSH(arena, model.metadata,
                 (OnnxNamed){protobuf_find(entry, 1).rest, protobuf_find(entry, 2).rest});
            break;
        }
        /* NOLINTNEXTLINE(bugprone-sizeof-expression): the list holds pointers. */
        case 25: PUSH(arena, model.functions, read_function(protobuf_enter(&reader), &budget)); break;
        default: break;
        }
    }
    if (!has_graph || !has_opset)
        protobuf_damaged(&reader, has_graph ? "it ends with no operator set" : "it ends with no graph");
    return model;
}
