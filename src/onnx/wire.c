/* A bounded reader of ONNX's protobuf messages. The field numbers are those of onnx.proto. */
#include "onnx/wire.h"

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };

typedef struct {
    Arena *arena;
    const char *origin;
    Bytes rest;
    /* The field last read. */
    uint64_t field, integer;
    int encoding;
    Bytes bytes;
} Reader;

static _Noreturn void damaged(const Reader *reader, const char *cause) {
    trap_raise(arena_trap(reader->arena), GRADYN_BAD_MODEL,
               "not an ONNX model, or a truncated or damaged one: %s at byte %zu", cause,
               (size_t)(reader->rest.bytes - reader->origin));
}

static Bytes take(Reader *reader, uint64_t size) {
    if (size > reader->rest.size) damaged(reader, "a field runs past the end");
    Bytes taken = {reader->rest.bytes, size};
    reader->rest = (Bytes){taken.bytes + size, reader->rest.size - size};
    return taken;
}

static uint64_t take_varint(Reader *reader) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint8_t byte = (uint8_t)take(reader, 1).bytes[0];
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return value;
    }
    damaged(reader, "a number is too long");
}

static uint64_t little_endian(const char *bytes, size_t size) {
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++) value |= (uint64_t)(uint8_t)bytes[i] << (8 * i);
    return value;
}

static uint64_t take_scalar(Reader *reader, int encoding) {
    if (encoding == VARINT) return take_varint(reader);
    if (encoding != FIXED32 && encoding != FIXED64) damaged(reader, "a field has an unknown encoding");
    size_t size = encoding == FIXED32 ? 4 : 8;
    return little_endian(take(reader, size).bytes, size);
}

static bool next_field(Reader *reader) {
    if (!reader->rest.size) return false;
    uint64_t tag = take_varint(reader);
    reader->field = tag >> 3;
    reader->encoding = (int)(tag & 7);
    if (!reader->field) damaged(reader, "a field has no number");
    bool delimited = reader->encoding == DELIMITED;
    reader->integer = delimited ? 0 : take_scalar(reader, reader->encoding);
    reader->bytes = take(reader, delimited ? take_varint(reader) : 0);
    return true;
}

static Bytes field_bytes(const Reader *reader) {
    if (reader->encoding != DELIMITED) damaged(reader, "a field is of the wrong kind");
    return reader->bytes;
}

static Reader enter(const Reader *reader) {
    return (Reader){.arena = reader->arena, .origin = reader->origin, .rest = field_bytes(reader)};
}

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
    case ONNX_DOUBLE: return wide.number;
    case ONNX_INT8: return (int8_t)bits;
    case ONNX_INT16: return (int16_t)bits;
    case ONNX_INT32: return (int32_t)bits;
    case ONNX_INT64: return (double)(int64_t)bits;
    default: return (double)bits;
    }
}

/* A repeated field, packed or not. */
static void add_numbers(const Reader *reader, Numbers *numbers, int64_t type) {
    int encoding = type == ONNX_FLOAT ? FIXED32 : type == ONNX_DOUBLE ? FIXED64 : VARINT;
    if (reader->encoding == encoding) {
        PUSH(reader->arena, *numbers, decode(reader->integer, type));
        return;
    }
    for (Reader packed = enter(reader); packed.rest.size;)
        PUSH(reader->arena, *numbers, decode(take_scalar(&packed, encoding), type));
}

static size_t size_of_type(int64_t type) {
    static const uint8_t sizes[] = {[ONNX_FLOAT] = 4,  [ONNX_UINT8] = 1,  [ONNX_INT8] = 1,  [ONNX_UINT16] = 2,
                                    [ONNX_INT16] = 2,  [ONNX_INT32] = 4,  [ONNX_INT64] = 8, [ONNX_BOOL] = 1,
                                    [ONNX_DOUBLE] = 8, [ONNX_UINT32] = 4, [ONNX_UINT64] = 8};
    return type >= 0 && (size_t)type < sizeof sizes ? sizes[type] : 0;
}

OnnxTensor wire_read_tensor(Arena *arena, Bytes file, Bytes bytes) {
    Reader reader = {.arena = arena, .origin = file.bytes, .rest = bytes};
    OnnxTensor tensor = {0};
    Bytes raw = {0};
    bool external = false;
    while (next_field(&reader)) {
        switch (reader.field) {
        case 1: add_numbers(&reader, &tensor.dims, ONNX_INT64); break;
        case 2: tensor.type = (int64_t)reader.integer; break;
        case 4: add_numbers(&reader, &tensor.numbers, ONNX_FLOAT); break;
        case 5:
        case 7: add_numbers(&reader, &tensor.numbers, ONNX_INT64); break;
        case 8: tensor.name = field_bytes(&reader); break;
        case 9: raw = field_bytes(&reader); break;
        case 10: add_numbers(&reader, &tensor.numbers, ONNX_DOUBLE); break;
        case 11: add_numbers(&reader, &tensor.numbers, ONNX_UINT64); break;
        case 14: external = reader.integer != 0; break;
        default: break;
        }
    }
    size_t size = size_of_type(tensor.type);
    if (external || !size)
        trap_raise(arena_trap(arena), GRADYN_BAD_MODEL, "tensor '%.*s' %s", BYTES_TEXT(tensor.name),
                   external ? "is stored in another file; export the model with external_data=False"
                            : "is not of float32, float64, an integer type or bool");
    if (raw.size % size) damaged(&reader, "a tensor's data is cut short");
    if (raw.size) {
        size_t count = raw.size / size;
        tensor.numbers = (Numbers){NEW(arena, double, count), count, count};
        for (size_t i = 0; i < count; i++)
            tensor.numbers.items[i] = decode(little_endian(raw.bytes + i * size, size), tensor.type);
    }
    return tensor;
}

/* The last occurrence of a delimited field, or nothing. */
static Reader find(Reader reader, uint64_t field) {
    Reader found = {.arena = reader.arena, .origin = reader.origin};
    while (next_field(&reader))
        if (reader.field == field) found = enter(&reader);
    return found;
}

static OnnxAttribute read_attribute(Reader reader) {
    OnnxAttribute attribute = {0};
    while (next_field(&reader)) {
        switch (reader.field) {
        case 1: attribute.name = field_bytes(&reader); break;
        case 2:
        case 7: add_numbers(&reader, &attribute.numbers, ONNX_FLOAT); break;
        case 3:
        case 8: add_numbers(&reader, &attribute.numbers, ONNX_INT64); break;
        case 4: attribute.text = field_bytes(&reader); break;
        case 5: attribute.tensor = field_bytes(&reader); break;
        default: break;
        }
    }
    return attribute;
}

static OnnxNode read_node(Reader reader) {
    OnnxNode node = {0};
    while (next_field(&reader)) {
        switch (reader.field) {
        case 1: PUSH(reader.arena, node.inputs, field_bytes(&reader)); break;
        case 2: PUSH(reader.arena, node.outputs, field_bytes(&reader)); break;
        case 3: node.name = field_bytes(&reader); break;
        case 4: node.op = field_bytes(&reader); break;
        case 5: PUSH(reader.arena, node.attributes, read_attribute(enter(&reader))); break;
        case 7: node.domain = field_bytes(&reader); break;
        default: break;
        }
    }
    return node;
}

static int64_t find_integer(Reader reader, uint64_t field, int64_t fallback) {
    while (next_field(&reader))
        if (reader.field == field) fallback = (int64_t)reader.integer;
    return fallback;
}

static OnnxPort read_port(Reader reader) {
    Reader type = find(find(reader, 2), 1), shape = find(type, 2);
    OnnxPort port = {.name = find(reader, 1).rest,
                     .type = find_integer(type, 1, 0),
                     .has_shape = shape.rest.bytes != NULL};
    while (next_field(&shape))
        if (shape.field == 1) PUSH(reader.arena, port.dims, (double)find_integer(enter(&shape), 1, -1));
    return port;
}

static void read_graph(Reader reader, OnnxModel *model) {
    while (next_field(&reader)) {
        switch (reader.field) {
        case 1: PUSH(reader.arena, model->nodes, read_node(enter(&reader))); break;
        case 5:
            PUSH(reader.arena, model->initializers, (OnnxNamed){find(enter(&reader), 8).rest, reader.bytes});
            break;
        case 11: PUSH(reader.arena, model->inputs, read_port(enter(&reader))); break;
        case 12: PUSH(reader.arena, model->outputs, read_port(enter(&reader))); break;
        default: break;
        }
    }
}

OnnxModel wire_read_model(Arena *arena, Bytes file) {
    Reader reader = {.arena = arena, .origin = file.bytes, .rest = file};
    OnnxModel model = {0};
    bool has_graph = false;
    while (next_field(&reader)) {
        if (reader.field == 7) {
            read_graph(enter(&reader), &model);
            has_graph = true;
        } else if (reader.field == 8) {
            Bytes domain = find(enter(&reader), 1).rest;
            if (!domain.size || bytes_equal(domain, "ai.onnx"))
                model.opset = find_integer(enter(&reader), 2, 0);
        } else if (reader.field == 14) {
            PUSH(arena, model.metadata,
                 (OnnxNamed){find(enter(&reader), 1).rest, find(enter(&reader), 2).rest});
        }
    }
    if (!has_graph || !model.opset)
        damaged(&reader, has_graph ? "it ends with no operator set" : "it ends with no graph");
    return model;
}
