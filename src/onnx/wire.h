/* The parts of an ONNX file that gradyn uses, read from protobuf's wire format.
 *
 * The reader checks every length against the file and never descends into nested graphs. What it returns
 * points into the file's bytes. */
#ifndef ONNX_WIRE_H
#define ONNX_WIRE_H

#include "base/arena.h"

typedef struct {
    const char *bytes;
    size_t size;
} Bytes;

/* For "%.*s". Long names are cut. */
#define BYTES_TEXT(text) (int)((text).size < 80 ? (text).size : 80), (text).size ? (text).bytes : ""

static inline bool bytes_equal(Bytes text, const char *other) {
    return text.size == strlen(other) && (!text.size || !memcmp(text.bytes, other, text.size));
}

typedef LIST(double) Numbers;
typedef LIST(Bytes) Names;

typedef enum {
    ONNX_FLOAT = 1,
    ONNX_UINT8,
    ONNX_INT8,
    ONNX_UINT16,
    ONNX_INT16,
    ONNX_INT32,
    ONNX_INT64,
    ONNX_BOOL = 9,
    ONNX_DOUBLE = 11,
    ONNX_UINT32,
    ONNX_UINT64
} OnnxType;

typedef struct {
    Bytes name;
    int64_t type;
    Numbers dims, numbers;
} OnnxTensor;

typedef struct {
    Bytes name, text, tensor; /* The tensor is still encoded. */
    Numbers numbers;          /* Any integers or floats. */
} OnnxAttribute;

typedef struct {
    Bytes name, op, domain;
    Names inputs, outputs;
    LIST(OnnxAttribute) attributes;
} OnnxNode;

typedef struct {
    Bytes name;
    int64_t type;
    bool has_shape;
    Numbers dims; /* -1 where the extent is not a number. */
} OnnxPort;

typedef struct {
    Bytes name, bytes;
} OnnxNamed;

typedef struct {
    int64_t opset;
    LIST(OnnxNode) nodes;
    LIST(OnnxPort) inputs, outputs;
    LIST(OnnxNamed) initializers; /* Encoded tensors. */
    LIST(OnnxNamed) metadata;
} OnnxModel;

OnnxModel wire_read_model(Arena *arena, Bytes file);
/* `file` is for the positions in messages. */
OnnxTensor wire_read_tensor(Arena *arena, Bytes file, Bytes bytes);

#endif
